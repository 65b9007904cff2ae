/** `npm run bench -- [--quick | --long] [--json] [section...]`. A new section is a file and a line here. */

import { mkdir, writeFile } from "node:fs/promises";
import { cpus, loadavg } from "node:os";
import { join } from "node:path";
import { Argument, Command } from "commander";
import { messageOf } from "../core/errors.ts";
import { CACHE_DIR } from "../test/interop/support/tools.ts";
import { printResults, type Result, resultOf } from "./report.ts";
import type { Effort, Rounds, Section } from "./section.ts";
import { billing } from "./sections/billing.ts";
import { catalog } from "./sections/catalog.ts";
import { catchUp } from "./sections/catch-up.ts";
import { devices } from "./sections/devices.ts";
import { fleet, fleetGrowth } from "./sections/fleet.ts";
import { idleGroups } from "./sections/idle-groups.ts";
import { latency } from "./sections/latency.ts";
import { lineProtocol } from "./sections/line-protocol.ts";
import { memory } from "./sections/memory.ts";
import { million } from "./sections/million.ts";
import { mqtt } from "./sections/mqtt.ts";
import { iotdb, jetStream } from "./sections/peers.ts";
import { pipe } from "./sections/pipe.ts";
import { pressure } from "./sections/pressure.ts";
import { push } from "./sections/push.ts";
import { queries, treeQueries } from "./sections/queries.ts";
import { queryFiles, queryScaling } from "./sections/query-scaling.ts";
import { rows } from "./sections/rows.ts";
import { scaling } from "./sections/scaling.ts";
import { noise, sustained, tablets } from "./sections/tablets.ts";
import { thrift, thriftIotdb } from "./sections/thrift.ts";
import { tsFile } from "./tsfile.ts";

const SECTIONS: readonly Section[] = [
  tablets,
  sustained,
  noise,
  thrift,
  thriftIotdb,
  rows,
  latency,
  push,
  pipe,
  catchUp,
  idleGroups,
  lineProtocol,
  mqtt,
  iotdb,
  jetStream,
  queries,
  treeQueries,
  queryScaling,
  queryFiles,
  devices,
  catalog,
  million,
  billing,
  fleet,
  fleetGrowth,
  scaling,
  tsFile,
  memory,
  pressure,
];

const QUICK_ROUNDS: Rounds = { warmUpMs: 500, rounds: 3, roundMs: 500 };
const LONG_ROUNDS: Rounds = { warmUpMs: 5000, rounds: 7, roundMs: 10_000 };
const QUICK: Effort = { quick: true, ...QUICK_ROUNDS, sustained: QUICK_ROUNDS, trips: 40 };
const USUAL: Effort = {
  quick: false,
  warmUpMs: 1000,
  rounds: 5,
  roundMs: 800,
  // The warm-up about fills the hot budget, so that the rounds also move log to R2.
  sustained: { warmUpMs: 5000, rounds: 5, roundMs: 3000 },
  trips: 250,
};
const LONG: Effort = { quick: false, ...LONG_ROUNDS, sustained: LONG_ROUNDS, trips: 1000 };

const names = SECTIONS.map(({ name }) => name);
const command = new Command("npm run bench --")
  .addArgument(new Argument("[sections...]", "all, unless named").choices(names))
  .option("--quick", "short rounds and no outside peers: under a minute")
  .option("--long", "over a minute for each measurement")
  .option("--json", "print the results, with every sample, as JSON")
  .addHelpText("after", `\n${SECTIONS.map((it) => `  ${it.name}: ${it.summary}`).join("\n")}`)
  .parse();
const { quick = false, long, json } = command.opts<Record<string, boolean | undefined>>();
const effort = quick ? QUICK : long ? LONG : USUAL;
const chosen = SECTIONS.filter(({ name, fullOnly }) =>
  command.args.length > 0 ? command.args.includes(name) : !(quick && fullOnly),
);

const machine = {
  cpu: cpus()[0]?.model,
  cores: cpus().length,
  load: loadavg()[0],
  node: process.version,
};
console.error(`${machine.cores} x ${machine.cpu}, load ${machine.load}, Node ${machine.node}`);

// A socket of a section that has failed may still throw, which must not end the others.
process.on("uncaughtException", (error) => {
  console.error(error);
  process.exitCode = 1;
});

/** Each section's last results are kept, so that a long run can be made in pieces. */
async function save(name: string, results: readonly Result[]): Promise<void> {
  const directory = join(CACHE_DIR, "bench");
  await mkdir(directory, { recursive: true });
  const saved = { machine, quick, at: new Date(), results };
  await writeFile(join(directory, `${name}.json`), JSON.stringify(saved, null, 2));
}

const sections: { name: string; results?: Result[]; error?: string }[] = [];
for (const { name, summary, run } of chosen) {
  console.error(`\n${name}: ${summary}`);
  const start = performance.now();
  try {
    const results = (await run(effort)).map(resultOf);
    sections.push({ name, results });
    if (!json) printResults(results);
    await save(name, results);
  } catch (error) {
    // A missed target is a result. Only a section that could not be measured fails the run.
    console.error(error);
    sections.push({ name, error: messageOf(error) });
    process.exitCode = 1;
  }
  console.error(`  (${Math.round((performance.now() - start) / 1000)} s)`);
}
if (json) console.log(JSON.stringify({ machine, quick, sections }, null, 2));
