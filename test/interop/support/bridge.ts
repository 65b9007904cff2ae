/** A child process that answers each line of JSON with another, in order. */
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import type { Json } from "../../support/client.ts";

const STDERR_TAIL_CHARS = 4000;

export interface Bridge {
  call(request: unknown): Promise<Json>;
  stop(): Promise<void>;
}

export function startBridge(command: string, args: string[]): Bridge {
  const child = spawn(command, args);
  let stderr = "";
  const note = (text: unknown): void => {
    stderr = `${stderr}${text}`.slice(-STDERR_TAIL_CHARS);
  };
  child.on("error", note);
  child.stdin.on("error", note);
  child.stderr.on("data", note);
  const closed = new Promise<void>((resolve) => child.once("close", () => resolve()));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return {
    async call(request) {
      child.stdin.write(`${JSON.stringify(request)}\n`);
      const line = await lines.next();
      if (line.done) throw new Error(`The bridge in ${command} has ended:\n${stderr}`);
      return JSON.parse(line.value);
    },
    stop() {
      child.kill("SIGKILL");
      return closed;
    },
  };
}

/** Runs statements at an IoTDB's Thrift port; Bridge.java has the form of a call. */
export function startIotdbBridge(classpath: string, port: number): Bridge {
  const source = fileURLToPath(new URL("Bridge.java", import.meta.url));
  const flags = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];
  return startBridge("java", [...flags, "-cp", classpath, source, String(port)]);
}
