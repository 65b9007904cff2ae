import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { BUGS } from "../../sim/planted.ts";
import { Simulator } from "../../sim/simulator.ts";
import { violationLines } from "../../workload/report.ts";

const SEEDS = Array.from({ length: 12 }, (_, at) => at + 1);

function simulator() {
  const started = new Simulator();
  onTestFinished(() => started.stop());
  return started;
}

test("the first seeds are sound, and each repeats exactly in another process", {
  timeout: 300_000,
}, async () => {
  const [first, second] = [simulator(), simulator()];
  const verdicts = [];
  for (const seed of SEEDS) verdicts.push(await first.run({ seed }));
  expect(verdicts.flatMap(({ violations }) => violationLines(violations))).toEqual([]);
  expect(new Set(verdicts.map(({ digest }) => digest)).size).toBe(SEEDS.length);
  for (const verdict of verdicts.slice(-3).reverse()) {
    expect(await second.run({ seed: verdict.seed })).toEqual(verdict);
  }
});

test.for([
  { seed: 200292, story: "a site grows while its peer is put back for the second time" },
  { seed: 200901, story: "a deletion comes while a grown database's pipe is being made" },
  { seed: 201069, story: "a pipe is made after two growths, and its tasks begin around a barrier" },
  { seed: 201241, story: "a parked message is redriven in a new region that has had no write" },
])("a seed that once failed is sound: $story", { timeout: 120_000 }, async ({ seed }) => {
  const { violations } = await simulator().run({ seed });
  expect(violationLines(violations)).toEqual([]);
});

test.for(BUGS)("there is one place to plant: $name", ({ file, from }) => {
  expect(readFileSync(file, "utf8").split(from)).toHaveLength(2);
});
