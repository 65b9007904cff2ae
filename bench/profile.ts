/** `npm run bench:profile -- WORKLOAD [FILE]`: where the isolate's time goes while it is written to. */
import { writeFile } from "node:fs/promises";
import type { Profiler } from "node:inspector";
import { Argument, Command } from "commander";
import { ROW_WRITERS } from "./sections/rows.ts";
import { TABLET_WRITERS, writeWhile } from "./support/contender.ts";
import { withInspectedHeadrace } from "./support/inspector.ts";
import { binaryTablets, jsonTablets } from "./support/sensors.ts";

const WORKLOADS = {
  rows: { source: jsonTablets(1), writers: ROW_WRITERS },
  json: { source: jsonTablets(), writers: TABLET_WRITERS },
  binary: { source: binaryTablets(), writers: TABLET_WRITERS },
};
const WARM_UP_MS = 3000;
const PROFILE_MS = 10_000;
const FUNCTIONS_SHOWN = 40;

/** Samples by function: those in its own code, and those in it or in what it called. */
function tally({ nodes }: Profiler.Profile): Map<string, { own: number; total: number }> {
  const byId = new Map(nodes.map((node) => [node.id, node]));
  const functions = new Map<string, { own: number; total: number }>();
  const visit = ({ callFrame, hitCount = 0, children = [] }: Profiler.ProfileNode): number => {
    const below = children.flatMap((id) => byId.get(id) ?? []).map(visit);
    const total = below.reduce((sum, count) => sum + count, hitCount);
    const name = `${callFrame.functionName || "(anonymous)"}:${callFrame.lineNumber + 1}`;
    const known = functions.get(name) ?? { own: 0, total: 0 };
    functions.set(name, { own: known.own + hitCount, total: known.total + total });
    return total;
  };
  visit(nodes[0]);
  return functions;
}

const [workload, file] = new Command("npm run bench:profile --")
  .addArgument(new Argument("<workload>").choices(Object.keys(WORKLOADS)))
  .argument("[file]", "where to save a .cpuprofile, which Chrome's DevTools open")
  .parse().args;
const { source, writers } = WORKLOADS[workload as keyof typeof WORKLOADS];

const { profile } = await withInspectedHeadrace(async (headrace, inspect) => {
  await writeWhile(headrace, source, writers, (_, elapsed) => elapsed < WARM_UP_MS);
  await inspect("Profiler.enable");
  await inspect("Profiler.start");
  await writeWhile(headrace, source, writers, (_, elapsed) => elapsed < PROFILE_MS);
  return inspect<Profiler.StopReturnType>("Profiler.stop");
});
if (file) await writeFile(file, JSON.stringify(profile));

const functions = [...tally(profile)].sort(([, a], [, b]) => b.own - a.own);
const samples = functions.reduce((sum, [, { own }]) => sum + own, 0);
const share = (count: number): string => `${((100 * count) / samples).toFixed(1)}%`.padStart(7);
console.log(`    own  total  function:line in the bundle (${samples} samples)`);
for (const [name, { own, total }] of functions.slice(0, FUNCTIONS_SHOWN)) {
  console.log(`${share(own)}${share(total)}  ${name}`);
}
