/** The product's own code under a seeded scheduler, held against a model. See docs/internals/reliability.md. */
import { availableParallelism } from "node:os";
import { inspect } from "node:util";
import { Command, Option } from "commander";
import { tallyLines, violationLines, wholeNumber } from "../workload/report.ts";
import { type Outcome, piecesOf, SavedPieces } from "./pieces.ts";
import { BUGS, canMeet } from "./planted.ts";
import { WORKLOADS, type Workload } from "./setup.ts";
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
  workload?: Workload;
  save?: string;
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

async function search(seeds: number[], { jobs, workload, save }: Options): Promise<boolean> {
  const saved = save === undefined ? null : new SavedPieces(save, workload ?? "seeds");
  const tally = new Map<string, number>();
  let [done, failed] = [0, 0];
  const note = ({ seed, violations, tally: counts }: Outcome): void => {
    for (const [what, count] of counts) tally.set(what, (tally.get(what) ?? 0) + count);
    if (violations.length > 0) {
      failed++;
      console.log([`Seed ${seed} failed.`, ...violationLines(violations)].join("\n  "));
    }
    if (++done % PROGRESS_EVERY === 0) console.log(`${done} of ${seeds.length} seeds`);
  };
  await share(saved ? piecesOf(seeds) : seeds.map((it) => [it]), jobs, async (simulator, piece) => {
    const known = saved?.read(piece);
    const outcomes = known ?? [];
    for (const seed of known ? [] : piece) outcomes.push(await simulator.run({ seed, workload }));
    if (!known) saved?.save(piece, outcomes);
    for (const outcome of outcomes) note(outcome);
  });
  const revisions = saved ? `, at ${[...saved.revisions].join(" and ")}` : "";
  console.log([...tallyLines(tally), `${done} seeds, ${failed} failed${revisions}`].join("\n"));
  return failed === 0;
}

async function hunt(seeds: number[], { jobs, workload: only }: Options): Promise<boolean> {
  const bugs = BUGS.filter(({ workload }) => !only || workload === only);
  let caught = 0;
  await share(bugs, jobs, async (simulator, bug) => {
    const { workload } = bug;
    for (const [tried, seed] of seeds.filter((it) => canMeet(bug, it)).entries()) {
      const { violations } = await simulator.run({ seed, workload, planted: bug });
      if (!violations.some(({ kind }) => kind === bug.shows)) continue;
      // Only the bug is to blame if the same seed is sound without it.
      if ((await simulator.run({ seed, workload })).violations.length > 0) continue;
      caught++;
      return console.log(`${bug.name}: "${bug.shows}" in run ${tried + 1}, seed ${seed}`);
    }
    console.log(`Not caught: ${bug.name}`);
  });
  console.log(`${caught} of ${bugs.length} planted bugs caught`);
  return caught === bugs.length;
}

async function replay(seed: number, workload?: Workload): Promise<boolean> {
  const style = {
    depth: 8,
    breakLength: Number.POSITIVE_INFINITY,
    compact: true,
    maxStringLength: 4000,
  };
  const lines: string[] = [];
  const { violations, digest } = await simulate(
    await programFor(seed),
    { seed, workload },
    (line, details) =>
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
  .addOption(new Option("--workload <name>", "gives every seed this one").choices(WORKLOADS))
  .option("--save <directory>", "keeps results there as they come, and runs only what it lacks")
  .parse()
  .opts<Options>();

const seeds = Array.from({ length: options.seeds }, (_, at) => options.from + at);
const hasPassed = await (options.replay === undefined
  ? (options.planted ? hunt : search)(seeds, options)
  : replay(options.replay, options.workload));
process.exitCode = hasPassed ? 0 : 1;
