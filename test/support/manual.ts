/** Runs the manual's examples as they are printed. */
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { PROJECT_DIR } from "../../cli/serve/config.ts";

const PRINTED_HOST = "127.0.0.1:8787";
/** Any command that fails ends the script, and a status of 400 or more counts as curl's failure. */
const STRICT = `set -euo pipefail
curl() { command curl --noproxy '*' --fail-with-body --write-out '\\n' "$@"; }`;

export function readPage(page: string): string {
  return readFileSync(join(PROJECT_DIR, page), "utf8");
}

/** The page's code blocks in that language, addressed to the service at `url`. */
export function examplesOf(page: string, language: string, url: string): string[] {
  const blocks = readPage(page).matchAll(/^( *)```(\w*)\n(.*?)^\1```$/gms);
  return Array.from(blocks)
    .filter((block) => block[2] === language)
    .map((block) => block[3].replaceAll(PRINTED_HOST, new URL(url).host));
}

/** Gives what the script printed. */
export function runShell(script: string, cwd: string): Promise<string> {
  return promisify(execFile)("bash", ["-c", `${STRICT}\n${script}`], { cwd }).then(
    ({ stdout }) => stdout,
    (error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)),
  );
}
