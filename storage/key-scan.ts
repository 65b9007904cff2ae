import type { Seek } from "../core/device-order.ts";

/** Bounds one call's time and billed rows when few of the rows are wanted. */
const ROWS_PER_SCAN_MAX = 8192;
/** About the most text that one page holds, and that one read brings. */
export const PAGE_CHARACTERS_MAX = 512 * 1024;
const BATCH_ROWS_MIN = 4;
const BATCH_ROWS_MAX = 256;
const BATCH_GROWTH = 4;

export interface KeyScan<Row extends { readonly key: string }> {
  readonly from: string;
  /** Rows in the order of their keys, the first of them at `from` or beyond. */
  read(from: string, limit: number): Row[];
  charactersOf(row: Row): number;
  readonly seek: Seek;
  /** Where the rows that follow one with this key start. */
  after(key: string): string;
  /** Is given each wanted row. False ends the scan after it. */
  take(row: Row): boolean;
}

/**
 * Goes through an index, and skips by a new search what is not wanted. Reads grow while they are of
 * use. Gives where to go on, or null at the end.
 */
export function scanKeys<Row extends { readonly key: string }>(scan: KeyScan<Row>): string | null {
  let next: string | null = scan.from;
  for (let limit = BATCH_ROWS_MIN, total = 0; total < ROWS_PER_SCAN_MAX; ) {
    const rows = scan.read(next, limit);
    let [characters, wanted] = [0, 0];
    for (const row of rows) {
      characters += scan.charactersOf(row);
      next = scan.seek(row.key);
      if (next === null) return null;
      if (next !== row.key) continue;
      wanted++;
      next = scan.after(row.key);
      if (!scan.take(row)) return row === rows.at(-1) && rows.length < limit ? null : next;
    }
    if (rows.length < limit) return null;
    total += limit;
    const fitting = Math.ceil((limit * PAGE_CHARACTERS_MAX) / characters);
    const useful = 2 * wanted > limit ? BATCH_GROWTH * limit : BATCH_ROWS_MIN;
    limit = Math.min(BATCH_ROWS_MAX, fitting, useful);
  }
  return next;
}
