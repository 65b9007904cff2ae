import { once } from "node:events";
import type { Command } from "commander";
import { EXIT, examples, interruption, parseText, report } from "../common.ts";
import { addPortFlags, describePorts, type PortFlags, wantsPorts } from "../gateway/flags.ts";
import { printNote } from "../output.ts";

const PING_MS_MAX = 5000;

export function addGateway(program: Command): void {
  const command = program
    .command("gateway")
    .description("open TCP ports on this machine for the deployment at --url")
    .option("--host <address>", "address to listen on", parseText, "127.0.0.1");
  addPortFlags(command)
    .addHelpText("after", "\nIt takes no credentials: each client logs in as itself.")
    .addHelpText(
      "after",
      examples(
        "gateway --url https://headrace.example.com --thrift-port 6667",
        "gateway --url ... --host 0.0.0.0 --thrift-port 6667 --tls-cert cert.pem --tls-key key.pem",
      ),
    )
    .action(runGateway);
}

async function runGateway(flags: PortFlags & { host: string }, command: Command): Promise<void> {
  if (!wantsPorts(command)) {
    command.error("error: Give --thrift-port, --mqtt-port or both.", { exitCode: EXIT.usage });
  }
  const { url } = command.optsWithGlobals();
  const interrupted = once(interruption(), "abort");
  const { startGateway } = await import("../gateway/gateway.ts");
  const { ports, stop } = await startGateway({
    ...flags,
    url,
    key: process.env.HEADRACE_GATEWAY_KEY,
  });
  report(command, { url, ports }, () =>
    console.log([`The gateway to ${url} is open.`, ...describePorts(ports, flags)].join("\n")),
  );
  // It stays up all the same, since it may well be started before its deployment.
  const ping = await fetch(`${url.replace(/\/$/, "")}/ping`, {
    signal: AbortSignal.timeout(PING_MS_MAX),
  }).catch(() => null);
  if (!ping?.ok) printNote(`warning: ${url} does not answer. Clients are refused until it does.`);
  await interrupted;
  await stop();
}
