/** Runs the manual's examples as they are printed. */
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect } from "vitest";
import { PROJECT_DIR } from "../../cli/serve/config.ts";
import { eventually } from "./eventually.ts";

const PRINTED_HOST = "127.0.0.1:8787";
/** Any command that fails ends the script, and a status of 400 or more counts as curl's failure. */
const STRICT = `set -euo pipefail
curl() { command curl --noproxy '*' --fail-with-body --write-out '\\n' "$@"; }`;

export function readPage(page: string): string {
  return readFileSync(join(PROJECT_DIR, page), "utf8");
}

/** Every page under `docs/`, as a path from the project's root. */
export const PAGES = readdirSync(join(PROJECT_DIR, "docs"), { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);

function blocksOf(page: string): { language: string; code: string }[] {
  const blocks = readPage(page).matchAll(/^( *)```(\w*)\n(.*?)^\1```$/gms);
  return Array.from(blocks, ([, , language, code]) => ({ language, code }));
}

/** The page's code blocks in that language, addressed to the service at `url`. */
export function examplesOf(page: string, language: string, url: string): string[] {
  return blocksOf(page)
    .filter((block) => block.language === language)
    .map(({ code }) => code.replaceAll(PRINTED_HOST, new URL(url).host));
}

/** Gives what the script printed. */
export function runShell(script: string, cwd: string): Promise<string> {
  return promisify(execFile)("bash", ["-c", `${STRICT}\n${script}`], { cwd }).then(
    ({ stdout }) => stdout,
    (error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)),
  );
}

/** Commands that never end, or that need more than Node. */
const NOT_RUN =
  /\b(npm|npx wrangler|pip|git|mosquitto_pub|influx_inspect|headrace (serve|gateway|relay)) |createServer/;

export interface Setting {
  /** The service that the page means by 127.0.0.1:8787. */
  url: string;
  /** Text of the page, and what stands for it here: other addresses and paths. */
  standIns?: Record<string, string>;
  /** The file that Node runs for `headrace`. */
  cli: string;
  cwd: string;
  /** Blocks that another test runs. */
  skip?: RegExp;
}

/** A comment that starts with an arrow quotes the output, with "..." for what it leaves out. */
export function expectQuotes(block: string, output: string): void {
  for (const [, quote] of block.matchAll(/^# → (.*)$/gm)) {
    const parts = quote.split("...").map((part) => part.replaceAll(/[^\w\s]/g, "\\$&"));
    expect(output, block).toMatch(new RegExp(parts.join(".*")));
  }
}

function commandFor(sql: string): string {
  const dialect = sql.startsWith("-- In the table dialect") ? "table" : "tree";
  return `headrace sql --dialect ${dialect} <<'SQL'\n${sql}SQL\n`;
}

/** Runs the page's shell and SQL blocks in order, as a reader would in one terminal. */
export async function follow(page: string, setting: Setting): Promise<void> {
  const { url, cli, cwd, skip } = setting;
  const standIns = Object.entries({ [PRINTED_HOST]: new URL(url).host, ...setting.standIns });
  const scripts = blocksOf(page)
    .filter(({ language }) => language === "sh" || language === "sql")
    .filter(({ code }) => !NOT_RUN.test(code) && !skip?.test(code))
    .map(({ language, code }) => (language === "sql" ? commandFor(code) : code))
    .map((code) => standIns.reduce((text, [from, to]) => text.replaceAll(from, to), code));
  expect(scripts, `${page} has examples to run`).not.toEqual([]);

  // Each block has a shell of its own, so that it can be retried. A file carries their state on.
  const save = `{ export -p; declare -f; } > "${join(cwd, ".shell")}"`;
  await runShell(
    `export HEADRACE_URL=${url} XDG_STATE_HOME="$PWD"
     headrace() { "${process.execPath}" "${cli}" "$@" 2>&1; }
     ${save}`,
    cwd,
  );
  for (const script of scripts) {
    const run = async () =>
      expectQuotes(script, await runShell(`. ./.shell; set -a\n${script}${save}`, cwd));
    await (script.startsWith("# After a moment") ? eventually(run) : run());
  }
}
