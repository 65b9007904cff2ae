import { fail } from "../errors.ts";
import { fromOpaque, toOpaque } from "../opaque.ts";
import type { WrittenRange } from "../reader.ts";

/** Where a write is: for each region's id, its entries in that log. */
export type Receipt = ReadonlyMap<string, WrittenRange>;

/** The same receipt always gives the same text, so that a repeated write gets its first reply. */
export function printReceipt(receipt: Receipt): string {
  const parts = Array.from(receipt, ([region, { first, last, writtenAt, clock }]) => [
    region,
    ...[first, last, writtenAt, clock].filter((number) => number !== undefined),
  ]);
  return toOpaque(parts.sort(([a], [b]) => (a < b ? -1 : 1)));
}

export function parseReceipt(text: string): Receipt {
  const isPart = (part: unknown): part is [string, number, number, number?, number?] =>
    Array.isArray(part) &&
    typeof part[0] === "string" &&
    Number.isSafeInteger(part[1]) &&
    Number.isSafeInteger(part[2]) &&
    Number.isSafeInteger(part[3] ?? 0) &&
    Number.isSafeInteger(part[4] ?? 0) &&
    1 <= part[1] &&
    part[1] <= part[2];
  const parts = fromOpaque(text);
  if (!Array.isArray(parts) || !parts.every(isPart)) {
    fail(
      "INVALID_REQUEST",
      'This is not a receipt. Give the "receipt" of a write\'s reply as it is.',
    );
  }
  return new Map(
    parts.map(([region, first, last, writtenAt, clock]) => [
      region,
      { first, last, writtenAt, clock },
    ]),
  );
}

export function uniteRanges(a: WrittenRange, b: WrittenRange): WrittenRange {
  if (a.first === b.first && a.last === b.last && a.clock === b.clock) return b;
  const { last, writtenAt } = b.last >= a.last ? b : a;
  return { first: Math.min(a.first, b.first), last, writtenAt };
}

/** A receipt that stands for all of the writes, and for whatever lies between them. */
export function uniteReceipts(a: Receipt, b: Receipt): Receipt {
  const united = new Map(a);
  for (const [region, range] of b) {
    const other = united.get(region);
    united.set(region, other ? uniteRanges(other, range) : range);
  }
  return united;
}

export interface Written {
  readonly points: number;
  readonly receipt: Receipt;
  /** Rows that had outlived their TTL and were left out, if any were. */
  readonly expiredRows?: number;
}
