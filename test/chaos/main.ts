/** Two real deployments under load and faults, held against a model. See docs/internals/reliability.md. */
import { randomInt } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command } from "commander";
import { startRecorder, startService } from "../support/service.ts";
import { check } from "../workload/checker.ts";
import { drive } from "../workload/drive.ts";
import { FULL_PLAN } from "../workload/plan.ts";
import { Random } from "../workload/random.ts";
import { tallyLines, violationLines, wholeNumber } from "../workload/report.ts";
import { Run } from "../workload/run.ts";
import type { Extent } from "./faults.ts";
import { RealStage } from "./stage.ts";

/** Small, so that log moves to R2 and is trimmed all through the run. */
const VARS = { HEADRACE_LOG_HOT_BYTES: "8192", HEADRACE_LOG_REPLAY_MS: "2000" };

const { seed, ...extent } = new Command("chaos")
  .option("--kills <count>", "how often a deployment is killed", wholeNumber, 100)
  .option("--seed <number>", "repeats a run's choices, not its timing", wholeNumber, randomInt(1e9))
  .option("--seconds <count>", "ends the faults after this long, if that is sooner", wholeNumber)
  .parse()
  .opts<Extent & { seed: number }>();

const directory = await mkdtemp(join(tmpdir(), "headrace-chaos-"));
console.log(`Seed ${seed}`);
const random = new Random(seed);
const stage = new RealStage(
  await startService({ vars: VARS, dataDir: join(directory, "source") }),
  await startService({ vars: VARS, dataDir: join(directory, "mirror") }),
  await startRecorder(),
  random.fork(),
  extent,
);
const run = new Run(stage, FULL_PLAN);
let hasPassed = false;
try {
  await drive(run, random.fork());
  const violations = check(run.history);
  const lines = [...tallyLines(run.tally), ...violationLines(violations)];
  console.log([...lines, `${violations.length} violations`].join("\n"));
  hasPassed = violations.length === 0;
} catch (error) {
  console.error(error);
}
await Promise.all([stage.source.stop(), stage.mirror.stop(), stage.webhook.stop()]);
if (hasPassed) {
  await rm(directory, { recursive: true });
} else {
  await writeFile(join(directory, "history.json"), JSON.stringify(run.history));
  for (const name of ["source", "mirror"] as const)
    await writeFile(join(directory, `${name}.log`), stage[name].logs.join("\n"));
  console.log(`The history, the logs and the data are in ${directory}`);
}
// After a failure, actors may still be repeating their requests.
process.exit(hasPassed ? 0 : 1);
