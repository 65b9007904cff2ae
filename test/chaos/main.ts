/** Two real deployments under load and faults, held against a model. See docs/reliability.md. */
import { randomInt } from "node:crypto";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { eventually, type Recorder, startRecorder, startService } from "../support/service.ts";
import { check, type Violation } from "./checker.ts";
import { type Extent, storm } from "./faults.ts";
import { everything, query } from "./points.ts";
import { Readers } from "./readers.ts";
import { Random, Run } from "./run.ts";
import { drain, fallSilent } from "./settle.ts";
import { MODELS, prepare, REPLICA, SHARED, startWriters } from "./writers.ts";

/** Small, so that log moves to R2 and is trimmed all through the run. */
const VARS = { HEADRACE_LOG_HOT_BYTES: "8192", HEADRACE_LOG_REPLAY_MS: "2000" };
const EXAMPLES_SHOWN = 3;

async function drive(run: Run, webhook: Recorder, random: Random, extent: Extent): Promise<void> {
  const { source, mirror, history } = run;
  const readers = new Readers(run, random.fork(), webhook);
  await readers.prepare();
  await prepare(run);
  await Promise.all([
    ...startWriters(run, random.fork()),
    ...MODELS.map((model) => readers.operate(model)),
    storm(run, random.fork(), extent).finally(() => run.calm()),
  ]);
  history.unrest.push(...(await drain(source)));
  run.phase = "over";
  await Promise.all(readers.consumers);
  await readers.collectParked();
  history.unrest.push(...(await Promise.all([source, mirror].map(fallSilent))).flat());
  history.stores.push(
    { name: "source", prefix: "", points: await eventually(() => everything(source)) },
    { name: "mirror", prefix: "", points: await eventually(() => everything(mirror)) },
  );
  for (const model of MODELS) {
    const points = await eventually(() => query(source, model, SHARED[model], REPLICA));
    history.stores.push({ name: `${model} replica`, prefix: `${SHARED[model]}.`, points });
  }
}

function report({ tally }: Run, violations: Violation[]): void {
  for (const [what, count] of [...tally].sort()) console.log(String(count).padStart(8), what);
  const heads = violations.map(({ kind, where }) => `${kind}, in ${where}`);
  for (const head of new Set(heads)) {
    const alike = violations.filter((_, at) => heads[at] === head);
    console.log(`${head}: ${alike.length}`);
    for (const { detail } of alike.slice(0, EXAMPLES_SHOWN)) console.log(`  ${detail}`);
  }
  console.log(`${violations.length} violations`);
}

function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

const { seed, ...extent } = new Command("chaos")
  .option("--kills <count>", "how often a deployment is killed", wholeNumber, 100)
  .option("--seed <number>", "repeats a run's choices, not its timing", wholeNumber, randomInt(1e9))
  .option("--seconds <count>", "ends the faults after this long, if that is sooner", wholeNumber)
  .parse()
  .opts<Extent & { seed: number }>();

const directory = await mkdtemp(join(tmpdir(), "headrace-chaos-"));
console.log(`Seed ${seed}`);
const webhook = await startRecorder();
const run = new Run(
  await startService({ vars: VARS, dataDir: join(directory, "source") }),
  await startService({ vars: VARS, dataDir: join(directory, "mirror") }),
);
let hasPassed = false;
try {
  await drive(run, webhook, new Random(seed), extent);
  const violations = check(run.history);
  report(run, violations);
  hasPassed = violations.length === 0;
} catch (error) {
  console.error(error);
}
await Promise.all([run.source.stop(), run.mirror.stop(), webhook.stop()]);
if (hasPassed) {
  await rm(directory, { recursive: true });
} else {
  await writeFile(join(directory, "history.json"), JSON.stringify(run.history));
  for (const name of ["source", "mirror"] as const)
    await writeFile(join(directory, `${name}.log`), run[name].logs.join("\n"));
  console.log(`The history, the logs and the data are in ${directory}`);
}
// After a failure, actors may still be repeating their requests.
process.exit(hasPassed ? 0 : 1);
