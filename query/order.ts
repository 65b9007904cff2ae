/** The order and the equality of values. */

import { Buffer } from "node:buffer";
import { wordsOf } from "../core/hot-loops.ts";
import { firstWhere as firstThrough } from "../core/search.ts";
import type { Value } from "../core/tablet.ts";
import { type Batch, type Cell, cellOf, type Vector, vectorIn } from "./batch.ts";

export interface SortKey {
  readonly column: { readonly id: number };
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

/** Negative when the first row comes first. */
export type Comparator = (a: number, b: number) => number;

/** Negative, zero or positive; NaN when either is. Exact also between a number and a bigint. */
export function compareValues(a: Value, b: Value): number {
  if (typeof a === "object") return Buffer.compare(a, b as Uint8Array);
  if (a < b) return -1;
  if (a > b) return 1;
  return a <= b ? 0 : Number.NaN;
}

/** For sorting, where NaN is the greatest number. */
export function orderValues(a: Value, b: Value): number {
  const order = compareValues(a, b);
  return Number.isNaN(order) ? Number(Number.isNaN(a)) - Number(Number.isNaN(b)) : order;
}

export function orderCells(a: Cell, b: Cell, key: Omit<SortKey, "column">): number {
  if (a !== null && b !== null) return key.descending ? orderValues(b, a) : orderValues(a, b);
  return (Number(a === null) - Number(b === null)) * (key.nullsFirst ? -1 : 1);
}

/** Doubles and 64-bit integers have code of their own, which boxes no value. */
function valueComparator(a: Vector, b: Vector): Comparator {
  const [x, y] = [a.values, b.values];
  if (x instanceof BigInt64Array && y instanceof BigInt64Array) {
    return (i, j) => (x[i] < y[j] ? -1 : x[i] > y[j] ? 1 : 0);
  }
  if (x instanceof Float64Array && y instanceof Float64Array) {
    return (i, j) =>
      x[i] < y[j] ? -1 : x[i] > y[j] ? 1 : x[i] === y[j] ? 0 : orderValues(x[i], y[j]);
  }
  return (i, j) => (x[i] === y[j] ? 0 : orderValues(x[i], y[j]));
}

export function vectorComparator(a: Vector, b: Vector, key: Omit<SortKey, "column">): Comparator {
  const compare = valueComparator(a, b);
  const [sign, nullSign] = [key.descending ? -1 : 1, key.nullsFirst ? -1 : 1];
  return (i, j) => {
    const left = a.nulls ? a.nulls[i & a.mask] : 0;
    const right = b.nulls ? b.nulls[j & b.mask] : 0;
    return left | right ? (left - right) * nullSign : sign * compare(i & a.mask, j & b.mask);
  };
}

export function inTurn(comparators: readonly Comparator[]): Comparator {
  if (comparators.length === 1) return comparators[0];
  return (i, j) => {
    for (const compare of comparators) {
      const order = compare(i, j);
      if (order !== 0) return order;
    }
    return 0;
  };
}

/** Compares a row of `a` with one of `b`. */
export function comparatorOf(keys: readonly SortKey[], a: Batch, b = a): Comparator {
  return inTurn(
    keys.map((key) => vectorComparator(vectorIn(a, key.column), vectorIn(b, key.column), key)),
  );
}

export function ascending<C extends { readonly id: number }>(column: C): SortKey & { column: C } {
  return { column, descending: false, nullsFirst: false };
}

/** The first place in `[low, high)` at which `isPast`, which never turns false again, holds. */
export function firstWhere(low: number, high: number, isPast: (at: number) => boolean): number {
  return firstThrough(low, high - 1, isPast);
}

/** Equal in a `Map` exactly when the cells, which are of one type, are equal. */
export function keyOfCell(cell: Cell): string | number | bigint | null {
  return cell instanceof Uint8Array ? Buffer.from(cell).toString("latin1") : cell;
}

export function keyOfCells(cells: readonly Cell[]): string | number | bigint | null {
  if (cells.length === 1) return keyOfCell(cells[0]);
  let key = "";
  for (const cell of cells) {
    const part = keyOfCell(cell);
    key += typeof part === "string" ? `${part.length}:${part}` : `${part},`;
  }
  return key;
}

export function cellsAt(vectors: readonly Vector[], row: number): Cell[] {
  return vectors.map((vector) => cellOf(vector, row));
}

function markChanges({ values, nulls }: Vector, marks: Uint8Array): void {
  if (values instanceof BigInt64Array) {
    const words = wordsOf(values);
    for (let row = 1, at = 2; row < marks.length; row++, at += 2)
      if (((words[at] ^ words[at - 2]) | (words[at + 1] ^ words[at - 1])) !== 0) marks[row] = 1;
  } else {
    for (let row = 1; row < marks.length; row++)
      if (values[row] !== values[row - 1]) marks[row] = 1;
  }
  if (nulls) for (let row = 1; row < marks.length; row++) marks[row] |= nulls[row] ^ nulls[row - 1];
}

/**
 * Visits runs of rows whose keys are all equal. Equal rows may be cut into several runs, as NaNs
 * and blobs are.
 */
export function forEachRun(
  keys: readonly Vector[],
  length: number,
  visit: (from: number, to: number) => void,
): void {
  const varying = keys.filter(({ mask }) => mask !== 0);
  const changes = new Uint8Array(varying.length > 0 ? length : 0);
  for (const key of varying) markChanges(key, changes);
  for (let from = 0; from < length; ) {
    const next = changes[from + 1] ? from + 1 : changes.indexOf(1, from + 1);
    const to = next < 0 ? length : next;
    visit(from, to);
    from = to;
  }
}
