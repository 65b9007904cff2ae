import type { Comparison, Effort, Section } from "../section.ts";
import { BARE, withBare } from "../support/bare.ts";
import { type Contender, sustainedWrites } from "../support/contender.ts";
import { withHeadrace } from "../support/headrace.ts";
import { binaryTablets, type Digits, jsonTablets, TABLET_ROWS } from "../support/sensors.ts";

async function compare(
  { sustained }: Effort,
  digits: Digits,
): Promise<[json: Comparison, binary: Comparison]> {
  const writing = (sourceOf: typeof jsonTablets) => (contender: Contender) =>
    sustainedWrites(contender, sourceOf(TABLET_ROWS, digits), sustained);
  const against = { name: `${BARE}, JSON`, ...(await withBare(writing(jsonTablets))) };
  const beside = async (form: string, sourceOf: typeof jsonTablets): Promise<Comparison> => ({
    name: `${form} tablets in`,
    unit: "M points/s",
    ours: { name: `Headrace, ${form}`, ...(await withHeadrace(writing(sourceOf))) },
    against,
  });
  return [await beside("JSON", jsonTablets), await beside("binary", binaryTablets)];
}

export const tablets: Section = {
  name: "tablets",
  summary: "tablets of 1,000 rows and 10 doubles, sustained through flushes and compaction",
  async run(effort) {
    const [json, binary] = await compare(effort, "two");
    return [
      { ...json, target: { atLeast: 0.7 } },
      { ...binary, target: { atLeast: 1.5 } },
    ];
  },
};

export const noise: Section = {
  name: "noise",
  summary: "the same tablets with doubles of full precision, which neither pack nor compress",
  fullOnly: true,
  run: (effort) => compare(effort, "all"),
};
