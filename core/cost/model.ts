/**
 * A model of what a region's traffic uses in a month. The rows and calls of each step are counts of
 * the running product, which `npm run bench -- fleet` sets beside this. Times and sizes are assumed,
 * on the high side, since a local run cannot tell what they are on Cloudflare.
 */
import { FLUSH_BYTES, MIB } from "../limits.ts";
import { FLUSH_AGE_MS, type Settings } from "../settings.ts";
import {
  addUsage,
  MESSAGES_PER_REQUEST,
  MONTH_SECONDS,
  OBJECT_GB,
  scaleUsage,
  type Usage,
} from "./prices.ts";
import type { Traffic } from "./traffic.ts";

export type CostSettings = Pick<Settings, "logReplayMs" | "logHotBytes" | "tuning">;

/** What one of each step uses. */
const STEPS = {
  request: { workerRequests: 1, workerCpuMs: 1 },
  message: { objectRequests: 1 / MESSAGES_PER_REQUEST },
  append: { objectRequests: 1, rowsRead: 1 },
  key: { objectRequests: 1, rowsWritten: 1, rowsRead: 1 },
  /** Inserted, read for the flush, and deleted. */
  entry: { rowsWritten: 2, rowsRead: 3 },
  /** Parsed and checked. */
  megabyte: { workerCpuMs: 40 },
  /** With its share of the merges that follow. */
  flush: { objectRequests: 2, rowsWritten: 40, rowsRead: 100, r2Writes: 1.5, r2Reads: 3 },
  trim: { objectRequests: 1, rowsWritten: 2, rowsRead: 20 },
  segment: { rowsWritten: 6, r2Writes: 1 },
  /** An offer, a poll and a commit. */
  delivery: { workerRequests: 2, workerCpuMs: 2, objectRequests: 3, rowsWritten: 2 },
  /** An offer, and a batch that is stored before and after it is sent. */
  batch: { objectRequests: 1, rowsWritten: 2 },
  /** A reader's alarm, and its call to the region. */
  report: { objectRequests: 2, rowsWritten: 3 },
  /** A long poll that ends empty, and the watch behind it. */
  emptyPoll: { workerRequests: 1, objectRequests: 2 },
  query: {
    workerRequests: 1,
    workerCpuMs: 50,
    objectRequests: 2,
    rowsRead: 1000,
    r2Reads: 10,
  },
  /** An object that is awake for a second. */
  second: { objectGbSeconds: OBJECT_GB },
} satisfies Record<string, Usage>;

type StepRates = Partial<Record<keyof typeof STEPS, number>>;

const REPORT_SECONDS = 2;
const TRIM_SECONDS = 5;
const POLL_SECONDS = 25;
/** An object may sleep, and is not billed, once its calls have ended. */
const AWAKE_SECONDS_PER_CALL = 0.05;
const KEY_SHARDS = 16;
const SEGMENT_BYTES = 4 * MIB;
/** Files of noisy readings. Steady ones take a fraction of it. */
const FILE_BYTES_PER_LOG_BYTE = 0.5;

function perMonth(rates: StepRates): Usage {
  const steps = Object.entries(rates) as [keyof typeof STEPS, number][];
  return addUsage(...steps.map(([step, rate]) => scaleUsage(STEPS[step], rate * MONTH_SECONDS)));
}

/** The share of the time in which an object that takes these calls is awake. */
function awake(calls: number): number {
  return Math.min(1, calls * AWAKE_SECONDS_PER_CALL);
}

/** The rate of a step that follows entries, but no more often than every `seconds`. */
function atMostEvery(seconds: number, { entries }: Traffic): number {
  return Math.min(entries, 1 / seconds);
}

function writing({ requests, messages, appends, keys, logBytes }: Traffic): Usage {
  return perMonth({
    request: requests,
    message: messages,
    append: appends,
    key: keys,
    megabyte: logBytes / 1e6,
    second: awake(messages) + KEY_SHARDS * awake(keys / KEY_SHARDS),
  });
}

/** Files count as they will be at the month's end. */
function storing(traffic: Traffic, { logReplayMs, logHotBytes, tuning }: CostSettings): Usage {
  const { appends, entries, tablets, logBytes } = traffic;
  const keptBytes = (logBytes * Math.max(logReplayMs, FLUSH_AGE_MS)) / 1000;
  const spilledBytes = Math.max(0, keptBytes - logHotBytes);
  const fileBytes = traffic.fileBytes + logBytes * MONTH_SECONDS * FILE_BYTES_PER_LOG_BYTE;
  const flush = Math.max(
    atMostEvery(FLUSH_AGE_MS / 1000, traffic),
    logBytes / FLUSH_BYTES,
    entries / tuning.flushEntries,
    tablets / tuning.flushTablets,
  );
  return addUsage(
    perMonth({
      entry: entries,
      flush,
      trim: atMostEvery(TRIM_SECONDS, traffic),
      segment: spilledBytes > 0 ? logBytes / SEGMENT_BYTES : 0,
      second: awake(appends + traffic.queries),
    }),
    {
      sqliteGb: Math.max(traffic.sqliteBytes, keptBytes - spilledBytes) / 1e9,
      r2Gb: (fileBytes + spilledBytes) / 1e9,
    },
  );
}

/** Each reader is taken to select everything and to keep up, and a group always has a poll waiting. */
function reading(traffic: Traffic): Usage {
  const { entries, subscriptions } = traffic;
  const pipes = traffic.pipes + traffic.replicas;
  return perMonth({
    delivery: subscriptions * entries,
    emptyPoll: subscriptions * Math.max(0, 1 / POLL_SECONDS - entries),
    batch: pipes * entries,
    report: (subscriptions + pipes) * atMostEvery(REPORT_SECONDS, traffic),
    query: traffic.queries,
    second: subscriptions + pipes * awake(2 * entries),
  });
}

export function usageOf(traffic: Traffic, settings: CostSettings): Usage {
  return addUsage(
    writing(traffic),
    scaleUsage(storing(traffic, settings), 1 + traffic.replicas),
    perMonth({ append: traffic.replicas * traffic.entries }),
    reading(traffic),
  );
}
