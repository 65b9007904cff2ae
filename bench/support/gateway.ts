import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PROJECT_DIR } from "../../cli/serve/config.ts";
import { withWorker } from "./contender.ts";

/** A Worker with no data yet, and before it a gateway in a process of its own. */
export function withGateway<T>(work: (url: string, thriftPort: number) => Promise<T>): Promise<T> {
  return withWorker({}, async (url) => {
    const command = [
      join(PROJECT_DIR, "cli", "main.ts"),
      "gateway",
      "--json",
      "--url",
      url,
      "--thrift-port",
      "0",
    ];
    const child = spawn(process.execPath, ["--import", "tsx", ...command], {
      cwd: PROJECT_DIR,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const ended = once(child, "close");
    try {
      for await (const line of createInterface({ input: child.stdout }))
        return await work(url, JSON.parse(line).ports.thrift);
      throw new Error("The gateway did not start.");
    } finally {
      child.kill();
      await ended;
    }
  });
}
