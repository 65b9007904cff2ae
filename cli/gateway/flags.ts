/** The flags that `serve` and `gateway` share. */
import type { Command } from "commander";
import { EXIT, parsePort, parseText } from "../common.ts";

export interface PortFlags {
  readonly thriftPort?: number;
  readonly mqttPort?: number;
  readonly tlsCert?: string;
  readonly tlsKey?: string;
}

const PROTOCOL_NAMES: Readonly<Record<string, string>> = { thrift: "Thrift", mqtt: "MQTT" };

export function addPortFlags(command: Command): Command {
  return command
    .option("--thrift-port <number>", "take IoTDB's clients and pipes, usually on 6667", parsePort)
    .option("--mqtt-port <number>", "take MQTT devices, usually on 1883", parsePort)
    .option("--tls-cert <file>", "a PEM certificate: those ports then take only TLS", parseText)
    .option("--tls-key <file>", "its PEM key", parseText);
}

/** Whether a port is asked for. Ends the command if the flags do not go together. */
export function wantsPorts(command: Command): boolean {
  const { thriftPort, mqttPort, tlsCert, tlsKey } = command.opts<PortFlags>();
  const isWanted = thriftPort !== undefined || mqttPort !== undefined;
  const refuse = (message: string): never =>
    command.error(`error: ${message}`, { exitCode: EXIT.usage });
  if ((tlsCert === undefined) !== (tlsKey === undefined))
    refuse("Give both --tls-cert and --tls-key.");
  if (tlsCert !== undefined && !isWanted)
    refuse("--tls-cert is for --thrift-port and --mqtt-port. For HTTPS, put a proxy in front.");
  return isWanted;
}

/** A line for each open port. */
export function describePorts(
  ports: Readonly<Record<string, number>>,
  { host, tlsCert }: PortFlags & { host: string },
): string[] {
  const address = host.includes(":") ? `[${host}]` : host;
  return Object.entries(ports).map(
    ([name, port]) =>
      `${PROTOCOL_NAMES[name]} is on ${address}:${port}${tlsCert ? ", with TLS" : ""}.`,
  );
}
