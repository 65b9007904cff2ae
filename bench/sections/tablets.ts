import type { Comparison, Rounds, Section } from "../section.ts";
import { BARE, withBare } from "../support/bare.ts";
import { type Contender, sustainedWrites } from "../support/contender.ts";
import { withHeadrace } from "../support/headrace.ts";
import { binaryTablets, type Digits, jsonTablets, TABLET_ROWS } from "../support/sensors.ts";

/** Long enough for every kind of work on files to recur many times. */
const SEVENTY_SECONDS: Rounds = { warmUpMs: 5000, rounds: 7, roundMs: 10_000 };

async function compare(
  rounds: Rounds,
  digits: Digits,
): Promise<[json: Comparison, binary: Comparison]> {
  const writing = (sourceOf: typeof jsonTablets) => (contender: Contender) =>
    sustainedWrites(contender, sourceOf(TABLET_ROWS, digits), rounds);
  const against = { name: `${BARE}, JSON`, ...(await withBare(writing(jsonTablets))) };
  const beside = async (form: string, sourceOf: typeof jsonTablets): Promise<Comparison> => ({
    name: `${form} tablets in`,
    unit: "M points/s",
    ours: { name: `Headrace, ${form}`, ...(await withHeadrace(writing(sourceOf))) },
    against,
  });
  return [await beside("JSON", jsonTablets), await beside("binary", binaryTablets)];
}

async function withTargets(rounds: Rounds): Promise<Comparison[]> {
  const [json, binary] = await compare(rounds, "two");
  return [
    { ...json, target: { atLeast: 0.75 } },
    { ...binary, target: { atLeast: 1.1 } },
  ];
}

export const tablets: Section = {
  name: "tablets",
  summary: "tablets of 1,000 rows and 10 doubles, sustained through flushes and compaction",
  run: (effort) => withTargets(effort.sustained),
};

export const sustained: Section = {
  name: "sustained",
  summary: "the same tablets for 70 seconds",
  fullOnly: true,
  run: () => withTargets(SEVENTY_SECONDS),
};

export const noise: Section = {
  name: "noise",
  summary: "the same tablets with doubles of full precision, which neither pack nor compress",
  fullOnly: true,
  run: (effort) => compare(effort.sustained, "all"),
};
