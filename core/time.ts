export const PRECISIONS = ["ms", "us", "ns"] as const;
export type Precision = (typeof PRECISIONS)[number];

export const TIME_MIN = -(2n ** 63n);
export const TIME_MAX = 2n ** 63n - 1n;

/** Inclusive at both ends; empty when `start > end`. */
export interface TimeRange {
  readonly start: bigint;
  readonly end: bigint;
}

/** A range as it is stored: JSON numbers would round, so the ends are decimal strings. */
export interface StoredRange {
  readonly start: string;
  readonly end: string;
}

export const ALL_TIME: TimeRange = { start: TIME_MIN, end: TIME_MAX };

export const TICKS_PER_MS: Record<Precision, bigint> = { ms: 1n, us: 1000n, ns: 1_000_000n };

export function ticksOf(epochMs: number, precision: Precision): bigint {
  return BigInt(epochMs) * TICKS_PER_MS[precision];
}

export function storeRange(range: TimeRange): StoredRange {
  return { start: range.start.toString(), end: range.end.toString() };
}

export function loadRange(range: StoredRange): TimeRange {
  return { start: BigInt(range.start), end: BigInt(range.end) };
}

export function overlaps(a: TimeRange, b: TimeRange): boolean {
  return a.start <= b.end && b.start <= a.end;
}

export function covers(outer: TimeRange, inner: TimeRange): boolean {
  return outer.start <= inner.start && inner.end <= outer.end;
}

export function intersectRanges(a: TimeRange, b: TimeRange): TimeRange {
  return { start: a.start > b.start ? a.start : b.start, end: a.end < b.end ? a.end : b.end };
}

export const DAY_MS = 86_400_000;
