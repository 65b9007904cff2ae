import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { examplesOf, expectQuotes, follow } from "../../support/manual.ts";
import { CLI, launch, scratch } from "../cli/run.ts";

const PAGE = "docs/tutorial.md";
const START_MS = 45_000;

/** Does what the block's `npm start` does, but on a free port and with its data out of the way. */
async function start(block: string, name: string): Promise<string> {
  const [, printed = ""] = /^npm start(?: -- (.*))?$/m.exec(block);
  const flags = [...printed.split(" ").filter(Boolean), "--port", "0"];
  const run = launch("", "serve", ...flags, "--data", join(scratch, name));
  await eventually(() => expect(run.stdout, run.stderr).toMatch(/listening on \S+\n/), START_MS);
  const [, url] = /listening on (\S+)/.exec(run.stdout);
  expectQuotes(block.replace(/http:\S+/, url), run.stdout);
  return url;
}

test("the tutorial gives what it says, from start to end", async () => {
  const starts = examplesOf(PAGE, "sh", "http://127.0.0.1:8787").filter((block) =>
    block.startsWith("npm start"),
  );
  expect(starts).toHaveLength(2);
  const [url, second] = await Promise.all(starts.map((block, at) => start(block, `site${at}`)));
  const standIns = { "http://127.0.0.1:8788": second, "/tmp/pumps.csv": "pumps.csv" };
  await follow(PAGE, { url, standIns, cli: CLI, cwd: scratch });
}, 120_000);
