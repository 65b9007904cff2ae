/** A model of a month's bill on Workers Paid, from counted work and list prices in US dollars. */
import type { Bill } from "./billed.ts";
import { sumOf } from "./contender.ts";

const MONTH_SECONDS = 30 * 86_400;
const PLAN_DOLLARS = 5;
const OBJECT_GB = 0.128;
/** A region is planned at this share of the rate that it was measured at. */
const REGION_LOAD = 0.5;
/** The write, the poll and the commit. */
const WORKER_REQUESTS_PER_BATCH = 3;
/** The region, and its CommitState, in which a poll or a watch waits whether or not it has data. */
const AWAKE_OBJECTS_PER_REGION = 2;

/** What the plan includes in a month, and the price of a million more. */
const PRICES = {
  workerRequests: [10e6, 0.3],
  workerCpuMs: [30e6, 0.02],
  objectRequests: [1e6, 0.15],
  objectGbSeconds: [400e3, 12.5],
  rowsWritten: [50e6, 1],
  rowsRead: [25e9, 0.001],
  r2ClassA: [1e6, 4.5],
  r2ClassB: [10e6, 0.36],
  r2Megabytes: [10e3, 15],
} as const;

export interface Workload {
  readonly pointsPerSecond: number;
  readonly batchPoints: number;
  readonly perBatch: Bill;
  /** A batch's share of the time in objects that are not awake all the time. */
  readonly keyShardMs: number;
  /** The calls that a batch costs more once polls must find it among several regions. */
  readonly fanOutCalls: number;
  readonly fileBytesPerPoint: number;
  /** Points per second through one region and its Worker, which locally share one thread. */
  readonly regionRate: number;
}

function dollars(meter: keyof typeof PRICES, used: number): number {
  const [included, perMillion] = PRICES[meter];
  return (Math.max(0, used - included) * perMillion) / 1e6;
}

export function monthOf(workload: Workload): Record<string, number> {
  const { pointsPerSecond, perBatch, regionRate } = workload;
  const points = pointsPerSecond * MONTH_SECONDS;
  const batches = points / workload.batchPoints;
  const regions = Math.ceil(pointsPerSecond / (REGION_LOAD * regionRate));
  const fanOutCalls = regions > 1 ? workload.fanOutCalls : 0;
  const awakeSeconds =
    regions * AWAKE_OBJECTS_PER_REGION * MONTH_SECONDS + (batches * workload.keyShardMs) / 1000;
  const counted = (...meters: (keyof Bill & keyof typeof PRICES)[]): number =>
    sumOf(meters.map((meter) => dollars(meter, batches * perBatch[meter])));
  const costs = {
    Workers:
      PLAN_DOLLARS +
      dollars("workerRequests", batches * WORKER_REQUESTS_PER_BATCH) +
      dollars("workerCpuMs", (1000 * points) / regionRate),
    requests: dollars("objectRequests", batches * (perBatch.objectRequests + fanOutCalls)),
    duration: dollars("objectGbSeconds", awakeSeconds * OBJECT_GB),
    "SQLite rows": counted("rowsWritten", "rowsRead"),
    "R2 calls": counted("r2ClassA", "r2ClassB"),
    "R2 storage": dollars("r2Megabytes", (points * workload.fileBytesPerPoint) / 1e6),
  };
  return { regions, ...costs, "in all": sumOf(Object.values(costs)) };
}
