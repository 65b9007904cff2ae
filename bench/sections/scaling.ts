import type { Comparison, Effort, Section } from "../section.ts";
import { drain, groupOf, writeAndConsume } from "../support/consume.ts";
import { TABLET_WRITERS, writeWhile } from "../support/contender.ts";
import type { Headrace } from "../support/headrace.ts";
import { withInspectedHeadrace } from "../support/inspector.ts";
import { inRounds } from "../support/measure.ts";
import { ISOLATE_MB, peakDuring } from "../support/peak.ts";
import { binaryTablets, SENSORS, type Source } from "../support/sensors.ts";

const FACTOR = 10;
const ROUNDS = 3;
/** With the warm-up, and the round in which memory is watched. */
const ALL_ROUNDS = ROUNDS + 2;
const SERIES_ROWS = 100;
const DEVICES_PER_WRITE = 10;
/** About one flush's worth. */
const SERIES_WRITES = 100;

/** Gives millions of points per second. */
type Round = (ms: number) => Promise<number>;

interface Dimension {
  readonly name: string;
  readonly small: number;
  prepare(headrace: Headrace, size: number): Promise<Round>;
}

/** Each write takes the next few of `devices`, as a gateway's would. */
function gateway(devices: number): Source {
  const source = binaryTablets(SERIES_ROWS);
  let next = 0;
  return () => {
    const parts = Array.from({ length: DEVICES_PER_WRITE }, () => source(next++ % devices));
    const body = Buffer.concat(parts.map((part) => part.body));
    return { ...parts[0], body, points: parts.length * parts[0].points };
  };
}

const DIMENSIONS: readonly Dimension[] = [
  {
    name: "tablets of backlog",
    small: 50,
    async prepare(headrace, tablets) {
      const behind: string[] = [];
      while (behind.length < ALL_ROUNDS)
        behind.push(await headrace.subscribe(`g${behind.length}`, "incremental"));
      await writeWhile(headrace, binaryTablets(), TABLET_WRITERS, (started) => started < tablets);
      await headrace.sql("FLUSH");
      let round = 0;
      return () => drain(headrace, behind[round++]);
    },
  },
  {
    name: "series",
    small: 10_000,
    async prepare(headrace, series) {
      const devices = series / SENSORS;
      const source = gateway(devices);
      await writeWhile(
        headrace,
        source,
        TABLET_WRITERS,
        (started) => started < devices / DEVICES_PER_WRITE,
      );
      // By points and not by time, so that every round has the same number of flushes in it.
      return async () =>
        (await writeWhile(headrace, source, TABLET_WRITERS, (started) => started < SERIES_WRITES)) /
        1e6;
    },
  },
  {
    name: "files",
    small: 10,
    async prepare(headrace, files) {
      const source = binaryTablets();
      for (let file = 0; file < files; file++) {
        await writeWhile(headrace, source, 2, (started) => started < 2);
        await headrace.sql("FLUSH");
      }
      let round = 0;
      return async () => drain(headrace, await headrace.subscribe(`g${round++}`, "live"));
    },
  },
  {
    name: "reading groups",
    small: 2,
    async prepare(headrace, count) {
      const source = binaryTablets();
      await headrace.write(source(0));
      const groups = await Promise.all(
        Array.from({ length: count }, async (_, at) =>
          groupOf(headrace, await headrace.subscribe(`g${at}`, "incremental")),
        ),
      );
      return async (ms) => count * (await writeAndConsume(headrace, source, groups, ms / 4));
    },
  },
];

async function compare({ name, small, prepare }: Dimension, effort: Effort): Promise<Comparison[]> {
  const measure = (size: number) =>
    withInspectedHeadrace(async (headrace, inspect) => {
      const round = await prepare(headrace, size);
      const rates = await inRounds({ ...effort, rounds: ROUNDS }, round);
      const peak = size === small ? 0 : await peakDuring(inspect, () => round(effort.roundMs));
      return { name: `${size} ${name}`, samples: rates.map((rate) => 1000 / rate), peak };
    });
  const { peak: _, ...against } = await measure(small);
  const { peak, ...ours } = await measure(FACTOR * small);
  return [
    { name: `ten times the ${name}`, unit: "ns/point", ours, against, target: { atMost: 1.5 } },
    {
      name: `memory with ${ours.name}`,
      unit: "MB",
      ours: { name: "Headrace", samples: [peak] },
      against: { name: "an isolate's limit", samples: [ISOLATE_MB] },
      target: { atMost: 1 },
    },
  ];
}

export const scaling: Section = {
  name: "scaling",
  summary: "the time for each point that is written or delivered, at ten times the size",
  fullOnly: true,
  async run(effort) {
    const results: Comparison[] = [];
    for (const dimension of DIMENSIONS) results.push(...(await compare(dimension, effort)));
    return results;
  },
};
