import { randomUUID } from "node:crypto";
import type { Command } from "commander";
import { parsePort, parseText, report, wantsJson } from "../common.ts";
import { addPortFlags, describePorts, type PortFlags, wantsPorts } from "../gateway/flags.ts";
import type { Gateway } from "../gateway/gateway.ts";
import { endWithNpm } from "../serve/npm.ts";
import type { Server } from "../serve/server.ts";
import { DEFAULT_ROOT_PASSWORD } from "../serve/variables.ts";

interface ServeFlags extends PortFlags {
  port: number;
  host: string;
  data: string;
  demo?: boolean;
}

export function addServe(program: Command): void {
  const command = program
    .command("serve")
    .description("run the service on this machine")
    .option("--port <number>", "port to listen on; 0 takes a free one", parsePort, 8787)
    .option("--host <address>", "address to listen on", parseText, "127.0.0.1")
    .option("--data <directory>", "where all state is kept", parseText, ".headrace")
    .option("--demo", "add a simulated wind farm, with topics, pipes and a consumer");
  addPortFlags(command)
    .addHelpText(
      "after",
      `
Every HEADRACE_* variable of the environment is passed on to the service.

Examples:
  $ headrace serve --demo
  $ headrace serve --thrift-port 6667
  $ headrace serve --port 8788 --data replica
  $ HEADRACE_ROOT_PASSWORD=... headrace serve --host 0.0.0.0`,
    )
    .action(serve);
}

async function start(
  flags: ServeFlags,
  hasPorts: boolean,
): Promise<Server & Pick<Gateway, "ports">> {
  const { port, host, data } = flags;
  const key = process.env.HEADRACE_GATEWAY_KEY || randomUUID();
  // Loaded here, since miniflare would slow down the start of every other command.
  const { startServer } = await import("../serve/server.ts");
  const server = await startServer({
    port,
    host,
    dataDir: data,
    environment: { ...process.env, HEADRACE_GATEWAY_KEY: key },
    handlesSigterm: true,
  });
  if (!hasPorts) return { ...server, ports: {} };
  try {
    const { startGateway } = await import("../gateway/gateway.ts");
    const { ports, finish, stop } = await startGateway({ ...flags, url: server.url, key });
    // The service ends first, so that the calls under way get their replies.
    return { ...server, ports, stop: () => finish().then(server.stop).finally(stop) };
  } catch (error) {
    await server.stop();
    throw error;
  }
}

async function serve(flags: ServeFlags, command: Command): Promise<void> {
  endWithNpm("start");
  const starting = start(flags, wantsPorts(command));
  let stopping: Promise<void> | undefined;
  // The signal may come again, from a supervisor and from npm, and must not cut the first one short.
  process.on("SIGTERM", () => {
    stopping ??= starting.then((server) => server.stop()).then(() => process.exit(0));
  });
  const server = await starting;
  const { url, dataDir, variables, ports } = server;
  report(command, { url, dataDir, pid: server.pid(), ports }, () =>
    console.log(greeting(server, describePorts(ports, flags))),
  );
  if (!flags.demo) return;
  const { runDemo } = await import("../demo/run.ts");
  try {
    await runDemo(url, variables.HEADRACE_ROOT_PASSWORD, wantsJson(command));
  } catch (error) {
    await (stopping ?? server.stop());
    throw error;
  }
}

function greeting({ url, dataDir, variables, pid }: Server, ports: readonly string[]): string {
  const status = [
    `Headrace is listening on ${url}`,
    ...ports,
    `Data is in ${dataDir}; workerd is process ${pid()}.`,
  ].join("\n");
  const password = variables.HEADRACE_ROOT_PASSWORD;
  if (!password) {
    return `${status}\n\nIt refuses every request until you start it with HEADRACE_ROOT_PASSWORD set.`;
  }
  const user =
    password === DEFAULT_ROOT_PASSWORD ? `root:${password}` : '"root:$HEADRACE_ROOT_PASSWORD"';
  const body = JSON.stringify({ dialect: "tree", sql: "SHOW DATABASES" });
  return `${status}\n\n  curl -u ${user} ${url}/v1/sql -H 'Content-Type: application/json' -d '${body}'\n`;
}
