/** The pinned wrangler is the newest that runs on Node 20. Users may well have a later one. */
import { symlink } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { PROJECT_DIR } from "../../../cli/serve/config.ts";
import { eventually } from "../../support/eventually.ts";
import { follow } from "../../support/manual.ts";
import { startService } from "../../support/service.ts";
import { freePort, run } from "../support/tools.ts";
import { copySources, launch, scratchDir } from "./support.ts";

const START_MS = 90_000;

const scratch = await scratchDir();
const cwd = join(scratch, "sources");
const nodeDir = join(scratch, "node");
const env = {
  PATH: `${join(nodeDir, "bin")}${delimiter}${process.env.PATH}`,
  WRANGLER_BIN: join(scratch, "wrangler/node_modules/wrangler/bin/wrangler.js"),
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
};

beforeAll(async () => {
  const conda = ["create", "--yes", "--prefix", nodeDir, "--channel", "conda-forge", "nodejs=24"];
  await run("micromamba", conda);
  expect(await run("node", ["--version"], { env })).toMatch(/^v24\./);
  const prefix = join(scratch, "wrangler");
  await run("npm", ["install", "--no-audit", "--prefix", prefix, "wrangler@latest"], { env });
  await copySources(cwd);
  await symlink(join(PROJECT_DIR, "node_modules"), join(cwd, "node_modules"));
});

test("it passes the dry run of a deployment", async () => {
  const version = await run("node", [env.WRANGLER_BIN, "--version"], { env });
  const script = ["--import", "tsx", "scripts/deploy.ts", "--dry-run"];
  const output = await run("node", script, { cwd, env });
  expect(output).toContain(version.trim());
  expect(output).toContain("Total Upload");
});

test("its workerd serves the tutorial, and the guide to subscriptions", async () => {
  const port = await freePort();
  const flags = ["--port", String(port), "--inspector-port", String(await freePort())];
  const output = launch(["node", "--import", "tsx", "scripts/dev.ts", ...flags], cwd, env);
  await eventually(() => expect(output()).toContain("Ready on"), START_MS);
  const second = await startService();
  onTestFinished(() => second.stop());
  const setting = {
    url: `http://127.0.0.1:${port}`,
    standIns: { "http://127.0.0.1:8788": second.url, "/tmp/pumps.csv": "pumps.csv" },
    cli: join(PROJECT_DIR, "cli/bin.js"),
    cwd: scratch,
  };
  await follow("docs/tutorial.md", setting);
  await follow("docs/guides/subscriptions.md", setting);
});
