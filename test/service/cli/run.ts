/** Runs the real command in a process of its own. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, onTestFinished } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";

export const scratch = mkdtempSync(join(tmpdir(), "headrace-cli-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

export function launch(url: string, ...args: string[]) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("HEADRACE_"));
  const child = spawn(process.execPath, ["--import", "tsx", "cli/main.ts", ...args], {
    cwd: PROJECT_DIR,
    env: { ...Object.fromEntries(inherited), HEADRACE_URL: url, XDG_STATE_HOME: scratch },
  });
  const run = { child, stdout: "", stderr: "", ended: once(child, "close") };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (text) => {
      run[name] += text;
    });
  }
  onTestFinished(async () => {
    child.kill();
    await run.ended;
  });
  return run;
}

export async function finish(url: string, ...args: string[]) {
  const run = launch(url, ...args);
  const [code] = await run.ended;
  return { code, stdout: run.stdout, stderr: run.stderr };
}
