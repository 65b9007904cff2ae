/** The product's own code under a seeded scheduler, held against a model. See docs/reliability.md. */
import { availableParallelism } from "node:os";
import { inspect } from "node:util";
import { Command } from "commander";
import { tallyLines, violationLines, wholeNumber } from "../workload/report.ts";
import { BUGS, type Bug } from "./planted.ts";
import { setupOf } from "./setup.ts";
import { simulate } from "./simulate.ts";
import { Simulator } from "./simulator.ts";
import { programFor } from "./variants.ts";

const PROGRESS_EVERY = 500;

interface Options {
  seeds: number;
  from: number;
  jobs: number;
  replay?: number;
  planted?: true;
}

/** Has `jobs` simulators share the work on `items`. */
async function share<T>(
  items: readonly T[],
  jobs: number,
  work: (simulator: Simulator, item: T) => Promise<void>,
): Promise<void> {
  const queue = items.values();
  const simulators = Array.from({ length: Math.max(1, jobs) }, () => new Simulator());
  const drain = async (simulator: Simulator): Promise<void> => {
    for (const item of queue) await work(simulator, item);
  };
  await Promise.all(simulators.map(drain)).finally(() => {
    for (const simulator of simulators) simulator.stop();
  });
}

async function search(seeds: number[], jobs: number): Promise<boolean> {
  const tally = new Map<string, number>();
  let [done, failed] = [0, 0];
  await share(seeds, jobs, async (simulator, seed) => {
    const verdict = await simulator.run({ seed });
    for (const [what, count] of verdict.tally) tally.set(what, (tally.get(what) ?? 0) + count);
    if (verdict.violations.length > 0) {
      failed++;
      console.log([`Seed ${seed} failed.`, ...violationLines(verdict.violations)].join("\n  "));
    }
    if (++done % PROGRESS_EVERY === 0) console.log(`${done} of ${seeds.length} seeds`);
  });
  console.log([...tallyLines(tally), `${done} seeds, ${failed} failed`].join("\n"));
  return failed === 0;
}

async function hunt(seeds: number[], jobs: number): Promise<boolean> {
  let caught = 0;
  await share(BUGS, jobs, async (simulator, bug: Bug) => {
    for (const [tried, seed] of seeds.filter((it) => bug.needs(setupOf(it))).entries()) {
      const { violations } = await simulator.run({ seed, planted: bug });
      if (!violations.some(({ kind }) => kind === bug.shows)) continue;
      // Only the bug is to blame if the same seed is sound without it.
      if ((await simulator.run({ seed })).violations.length > 0) continue;
      caught++;
      return console.log(`${bug.name}: "${bug.shows}" in run ${tried + 1}, seed ${seed}`);
    }
    console.log(`Not caught: ${bug.name}`);
  });
  console.log(`${caught} of ${BUGS.length} planted bugs caught`);
  return caught === BUGS.length;
}

async function replay(seed: number): Promise<boolean> {
  const style = {
    depth: 8,
    breakLength: Number.POSITIVE_INFINITY,
    compact: true,
    maxStringLength: 4000,
  };
  const lines: string[] = [];
  const { violations, digest } = await simulate(await programFor(seed), seed, (line, details) =>
    lines.push(
      details === undefined
        ? line
        : `${line} ${inspect(details, style).replace(/Uint8Array\((\d+)\) \[[^\]]*\]/g, "<$1 bytes>")}`,
    ),
  );
  console.log([...lines, ...violationLines(violations), `Digest ${digest}`].join("\n"));
  return violations.length === 0;
}

const options = new Command("sim")
  .option("--seeds <count>", "how many seeds to run", wholeNumber, 1000)
  .option("--from <seed>", "the first of them", wholeNumber, 1)
  .option("--jobs <count>", "how many to run at once", wholeNumber, availableParallelism())
  .option("--replay <seed>", "runs one seed, and prints all that happens in it", wholeNumber)
  .option("--planted", "plants each known bug in turn, and runs seeds until one catches it")
  .parse()
  .opts<Options>();

const seeds = Array.from({ length: options.seeds }, (_, at) => options.from + at);
const hasPassed = await (options.replay === undefined
  ? (options.planted ? hunt : search)(seeds, options.jobs)
  : replay(options.replay));
process.exitCode = hasPassed ? 0 : 1;
