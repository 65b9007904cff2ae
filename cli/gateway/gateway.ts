/** TCP ports in front of a deployment. The gateway stores nothing, so it may be killed at any time. */

import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { createSecureContext } from "node:tls";
import { messageOf } from "../../core/errors.ts";
import { LOGIN_MS_MAX, OUTAGE_MS_MAX, QUERY_IDLE_MS_MAX, STALL_MS_MAX } from "../../core/limits.ts";
import { Deployment } from "./deployment.ts";
import type { PortFlags } from "./flags.ts";
import { type Listener, type ListenerOptions, listen, type Protocol } from "./listener.ts";
import { Logins } from "./logins.ts";
import { mqttService } from "./mqtt/protocol.ts";
import { Presence } from "./presence.ts";
import { thriftProtocol } from "./thrift/protocol.ts";

/** How long the gateway waits for a client, and for its deployment. Tests lower these. */
const TIMEOUTS = {
  loginMs: LOGIN_MS_MAX,
  stallMs: STALL_MS_MAX,
  queryIdleMs: QUERY_IDLE_MS_MAX,
  retryMs: OUTAGE_MS_MAX,
  /** However fast connections come and go, the deployment hears of them once in this time. */
  reportMs: 5000,
};

export interface GatewayOptions extends PortFlags {
  readonly url: string;
  readonly host: string;
  /** The deployment's `HEADRACE_GATEWAY_KEY`. */
  readonly key?: string;
  readonly timeouts?: Partial<typeof TIMEOUTS>;
}

export interface Gateway {
  /** By protocol, those that are open. */
  readonly ports: Readonly<Record<string, number>>;
  /** Stores the MQTT messages that it holds, while the deployment is still there, and takes no more. */
  finish(): Promise<void>;
  stop(): Promise<void>;
}

function readTls({ tlsCert, tlsKey }: PortFlags): ListenerOptions["tls"] {
  if (tlsCert === undefined || tlsKey === undefined) return undefined;
  try {
    const tls = { cert: readFileSync(tlsCert), key: readFileSync(tlsKey) };
    createSecureContext(tls);
    return tls;
  } catch (error) {
    throw new Error(
      `--tls-cert and --tls-key must be PEM files of a certificate and its key: ${messageOf(error)}`,
    );
  }
}

export async function startGateway(options: GatewayOptions): Promise<Gateway> {
  const timeouts = { ...TIMEOUTS, ...options.timeouts };
  const deployment = new Deployment(options.url, options.key);
  const listeners = new Map<string, Listener>();
  const presence = new Presence(timeouts.reportMs, () => ({
    name: hostname(),
    ports: Array.from(listeners, ([protocol, { port, connections }]) => ({
      protocol,
      port,
      tls: options.tlsCert !== undefined,
      connections,
    })),
  }));
  const shared = {
    host: options.host,
    tls: readTls(options),
    logins: new Logins(deployment),
    loginMs: timeouts.loginMs,
    onChange: () => presence.changed(),
  };
  const mqtt = mqttService(deployment);
  const protocols: [name: string, port: number | undefined, protocol: Protocol][] = [
    ["thrift", options.thriftPort, thriftProtocol(deployment, timeouts)],
    ["mqtt", options.mqttPort, mqtt.protocol],
  ];
  const stop = async (): Promise<void> => {
    presence.stop();
    await mqtt.stop();
    await Promise.all(Array.from(listeners.values(), (listener) => listener.close()));
    deployment.close();
  };
  try {
    for (const [name, port, protocol] of protocols) {
      if (port !== undefined)
        listeners.set(name, await listen({ ...shared, name, port }, protocol));
    }
  } catch (error) {
    await stop();
    throw error;
  }
  if (options.key) presence.start(deployment.url, options.key);
  return {
    ports: Object.fromEntries(Array.from(listeners, ([name, { port }]) => [name, port])),
    finish: mqtt.stop,
    stop,
  };
}
