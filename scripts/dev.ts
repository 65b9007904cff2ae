/**
 * `wrangler dev` with the defaults of a local run. They go in a file beside the data that only
 * this command names, so a deployment cannot pick them up.
 */
import { spawn } from "node:child_process";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { PROJECT_DIR } from "../cli/serve/config.ts";
import { claimDataDir } from "../cli/serve/lock.ts";
import { endWithNpm } from "../cli/serve/npm.ts";
import { localVariables } from "../cli/serve/variables.ts";
import { WRANGLER_BIN, WRANGLER_ENV } from "./wrangler.ts";

/** The format has no escape for a quote, and expands a dollar sign that has none. */
function assignment([name, value]: [string, string]): string {
  const quote = ["'", "`"].find((each) => !value.includes(each));
  if (quote === undefined) throw new Error(`${name} may hold ' or \`, but not both.`);
  return `${name}=${quote}${value.replaceAll("$", "\\$")}${quote}\n`;
}

endWithNpm("dev");
const args = process.argv.slice(2);
const { values } = parseArgs({
  args,
  strict: false,
  options: { ip: { type: "string" }, "persist-to": { type: "string" } },
});
const dataDir = String(values["persist-to"] ?? join(PROJECT_DIR, ".wrangler", "state"));
const { address } = await lookup(String(values.ip ?? "127.0.0.1"));
await claimDataDir(dataDir);

const variablesFile = join(dataDir, "variables.env");
const lines = Object.entries(localVariables(process.env, dataDir, address)).map(assignment);
writeFileSync(variablesFile, lines.join(""), { mode: 0o600 });

const wrangler = spawn(
  process.execPath,
  [
    WRANGLER_BIN,
    "dev",
    ...(values.ip === undefined ? ["--ip", address] : []),
    ...args,
    ...["--env-file", variablesFile],
  ],
  { stdio: "inherit", env: { CLOUDFLARE_CF_FETCH_ENABLED: "false", ...WRANGLER_ENV } },
);
for (const signal of ["SIGINT", "SIGTERM"] as const)
  process.on(signal, () => wrangler.kill(signal));
const [code] = await once(wrangler, "exit");
process.exitCode = code ?? 1;
