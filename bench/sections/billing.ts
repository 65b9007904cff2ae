import type { Counters } from "../../test/support/worker/protocol.ts";
import type { Comparison, Section, Table } from "../section.ts";
import {
  BATCH_BOUNDS,
  BATCHES_PER_SECOND,
  type Bill,
  billOf,
  pollCallsOf,
  requestsOf,
  withMeter,
} from "../support/billed.ts";
import { percentile } from "../support/measure.ts";
import { jsonTablets } from "../support/sensors.ts";

const BATCHES = 1000;
const QUICK_BATCHES = 100;
/** Fewer, since they only show that size does not matter. They share a flush among fewer, too. */
const SMALL_BATCHES = 300;
/** Enough to include compactions: a single one costs far more if its flush happens to set one off. */
const LONE_BATCHES = 16;
const REGIONS = 16;
const DEVICES = 96;
const SPREAD_BATCHES = 5 * DEVICES;

interface Stream {
  readonly perBatch: Bill;
  readonly pollCalls: number;
  readonly lone: Bill;
  readonly idle: Bill;
}

function countStream(rows: number, batches: number): Promise<Stream> {
  const source = jsonTablets(rows);
  return withMeter(1, async (meter) => {
    // The first batch makes the region and its series, which no later one pays for.
    await meter.stream(source, 1);
    const counters = await meter.stream(source, batches);
    return {
      perBatch: billOf(counters, batches),
      pollCalls: pollCallsOf(counters) / batches,
      lone: billOf(await meter.loneBatches(source, LONE_BATCHES), LONE_BATCHES),
      idle: billOf(await meter.idleDay()),
    };
  });
}

function countSpread(batches: number): Promise<Counters> {
  const source = jsonTablets(10);
  return withMeter(REGIONS, async (meter) => {
    await meter.stream(source, DEVICES, DEVICES);
    return meter.stream(source, batches, DEVICES);
  });
}

function callsByObject({ objects }: Counters, batches: number): [Comparison, Table] {
  const byMethod = new Map<string, number[]>();
  for (const { className, calls, alarms } of objects) {
    for (const [method, count] of Object.entries({ ...calls, alarm: alarms })) {
      const name = `${className}.${method}`;
      byMethod.set(name, [...(byMethod.get(name) ?? []), count]);
    }
  }
  const rows = [...byMethod].sort().map(([name, counts]) => {
    const [least, median, most] = [0, 50, 100].map((percent) => percentile(counts, percent));
    return [name, { objects: counts.length, least, median, most }];
  });
  return [
    {
      name: `the busiest object, with ${REGIONS} regions`,
      unit: "requests",
      ours: { name: "that object", samples: [Math.max(...objects.map(requestsOf))] },
      against: { name: "writes, each polled and committed", samples: [batches] },
      target: { atMost: 0.5 },
    },
    { name: "the calls that each object took", rows: Object.fromEntries(rows) },
  ];
}

export const billing: Section = {
  name: "billing",
  summary: `batches written with a key, consumed by one group and trimmed, ${BATCHES_PER_SECOND} a second`,
  fullOnly: true,
  async run(effort) {
    const batches = effort.quick ? QUICK_BATCHES : BATCHES;
    const small = await countStream(10, Math.min(batches, SMALL_BATCHES));
    const large = await countStream(1000, batches);
    const spreadBatches = effort.quick ? DEVICES : SPREAD_BATCHES;
    const spread = await countSpread(spreadBatches);
    const pollCalls = pollCallsOf(spread) / spreadBatches;
    const bounded = (meter: keyof typeof BATCH_BOUNDS, unit: string): Comparison => ({
      name: `${unit} for each batch`,
      unit,
      ours: {
        name: "Headrace, the dearer size",
        samples: [Math.max(small.perBatch[meter], large.perBatch[meter])],
      },
      against: { name: "the bound", samples: [BATCH_BOUNDS[meter]] },
      target: { atMost: 1 },
    });
    return [
      bounded("rowsWritten", "rows written"),
      bounded("objectRequests", "object requests"),
      {
        name: "billed work, on average",
        rows: {
          "a batch of 100 points": { ...small.perBatch },
          "a batch of 10,000 points": { ...large.perBatch },
          [`a batch of 100 points, over ${REGIONS} regions`]: { ...billOf(spread, spreadBatches) },
          "a lone batch, with its own flush": { ...large.lone },
          "an idle day": { ...large.idle },
        },
      },
      {
        name: "polls, watches and reads of the log for each batch",
        unit: "requests",
        ours: { name: `${REGIONS} regions`, samples: [pollCalls] },
        against: { name: "one region", samples: [small.pollCalls] },
        target: { atMost: 1.5 },
      },
      ...callsByObject(spread, spreadBatches),
    ];
  },
};
