import { type Clock, ticksPerSecond } from "../../core/local-time.ts";
import { ALL_TIME, intersectRanges, type TimeRange } from "../../core/time.ts";

/** A range of one instant has no width to draw in. */
export function widened(range: TimeRange, clock: Clock): TimeRange {
  if (range.start < range.end) return range;
  const minute = 60n * ticksPerSecond(clock);
  return intersectRanges(ALL_TIME, { start: range.start - minute, end: range.end + minute });
}

export function zoomedIn({ start, end }: TimeRange): TimeRange {
  const quarter = (end - start) / 4n;
  return { start: start + quarter, end: end - quarter };
}

export function zoomedOut({ start, end }: TimeRange): TimeRange {
  const half = (end - start) / 2n + 1n;
  return intersectRanges(ALL_TIME, { start: start - half, end: end + half });
}

/** By half its length, and no further than 64 bits reach. */
export function shifted({ start, end }: TimeRange, direction: 1n | -1n): TimeRange {
  const room = direction > 0n ? ALL_TIME.end - end : start - ALL_TIME.start;
  const half = (end - start + 1n) / 2n;
  const by = direction * (half < room ? half : room);
  return { start: start + by, end: end + by };
}
