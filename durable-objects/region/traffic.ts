import type { CountedTraffic } from "../../core/cost/traffic.ts";
import { DAY_MS } from "../../core/time.ts";
import type { RegionState } from "./state.ts";

/** Over the last day, or over as much of that as the region's SQLite still has the log of. */
export function trafficOf(state: RegionState, sqliteBytes: number): CountedTraffic {
  const { hot } = state.log;
  const now = Date.now();
  const first = hot.indexAtTime(now - DAY_MS);
  const last = hot.last.index;
  // Before a region's first entry there is no time.
  const since = last === 0 ? now : hot.markOf(Math.max(1, first - 1)).writtenAt;
  const seconds = Math.min(DAY_MS, now - since) / 1000;
  const rates = state.traffic.read(now, last, {
    seconds,
    entries: last - first + 1,
    tablets: hot.tabletsOf(first, last),
    logBytes: hot.bytesOf(first, last),
  });
  const readers = state.readers.following().map(({ reader }) => reader);
  const subscriptions = readers.filter(({ kind }) => kind === "subscription").length;
  const replicas = state.database.replicas?.length ?? 0;
  const pipes = Math.max(0, readers.length - subscriptions - replicas);
  return {
    seconds,
    ...rates,
    subscriptions,
    pipes,
    replicas,
    fileBytes: state.files.bytes,
    sqliteBytes,
  };
}
