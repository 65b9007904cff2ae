import { spawn } from "node:child_process";
import { once } from "node:events";
import { cp, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, onTestFinished } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";
import { run } from "../support/tools.ts";

/** A directory outside the checkout, which is removed after the file's tests. */
export async function scratchDir(): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), "headrace-package-"));
  afterAll(() => rm(directory, { recursive: true, force: true, maxRetries: 5 }));
  return directory;
}

/** Copies what a clone would hold if the working tree were committed. */
export async function copySources(target: string): Promise<void> {
  const list = async (...flags: string[]): Promise<string[]> =>
    (await run("git", ["ls-files", "-z", ...flags], { cwd: PROJECT_DIR })).split("\0");
  const deleted = new Set(await list("--deleted"));
  for (const file of await list("--cached", "--others", "--exclude-standard")) {
    if (!deleted.has(file)) await cp(join(PROJECT_DIR, file), join(target, file));
  }
}

/** Runs a server until the test ends, and gives a view of what it has printed. */
export function launch(
  [command, ...args]: string[],
  cwd: string,
  env: Record<string, string> = {},
): () => string {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("HEADRACE_"));
  // In a process group of its own, since npx passes no signal on to what it starts.
  const child = spawn(command, args, {
    cwd,
    env: { ...Object.fromEntries(inherited), ...env },
    detached: true,
  });
  let output = "";
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (chunk) => {
      output += chunk;
    });
  }
  const closed = once(child, "close");
  onTestFinished(async () => {
    if (child.pid !== undefined && child.exitCode === null) process.kill(-child.pid, "SIGKILL");
    await closed;
  });
  return () => output;
}
