/** Runs ruff on all Python code, and mypy on the Python client's source. */
import { join } from "node:path";
import { PROJECT_DIR } from "../cli/serve/config.ts";
import { pythonWith, run } from "../test/interop/support/tools.ts";

const CHECKS = [
  { cwd: PROJECT_DIR, args: ["ruff", "check"] },
  { cwd: PROJECT_DIR, args: ["ruff", "format", "--check", "clients/python"] },
  { cwd: join(PROJECT_DIR, "clients", "python"), args: ["mypy"] },
];

const python = await pythonWith("lint", [
  "mypy==2.5.0",
  "pandas-stubs==3.1.2.261202",
  "ruff==0.17.8",
]);
for (const { cwd, args } of CHECKS) {
  process.stdout.write(await run(python, ["-m", ...args], { cwd }));
}
