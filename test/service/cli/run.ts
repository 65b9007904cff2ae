/** Runs the real command in a process of its own. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { afterAll, onTestFinished } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";

export const scratch = mkdtempSync(join(tmpdir(), "headrace-cli-"));
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

// Bundled once, since compiling at each start costs more than most commands do. The directory is
// as deep as cli/serve/, so that PROJECT_DIR is the same from either.
mkdirSync(join(PROJECT_DIR, ".cache"), { recursive: true });
const bundled = mkdtempSync(join(PROJECT_DIR, ".cache", "cli-"));
afterAll(() => rmSync(bundled, { recursive: true, force: true }));
await build({
  entryPoints: [join(PROJECT_DIR, "cli", "main.ts")],
  outdir: bundled,
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  packages: "external",
});

/** The command's entry, for Node to run. */
export const CLI = join(bundled, "main.js");

export function launch(url: string, ...args: string[]) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("HEADRACE_"));
  const child = spawn(process.execPath, [CLI, ...args], {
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
