import type { WindowFrame } from "../../core/statement/select.ts";
import { type Batch, type Cell, cellOf, vectorIn } from "../batch.ts";
import { comparatorOf, firstWhere, orderCells, type SortKey } from "../order.ts";
import type { Partition, Ranges } from "./functions.ts";

/** Negative before the current row. Null is unbounded. */
export type Offset = number | bigint | null;

export interface Frame {
  readonly unit: WindowFrame["unit"];
  readonly start: Offset;
  readonly end: Offset;
}

export const WHOLE_PARTITION: Frame = { unit: "rows", start: null, end: null };
export const UP_TO_PEERS: Frame = { unit: "range", start: null, end: 0 };

function peersOf(rows: Batch, order: readonly SortKey[]): Ranges {
  const compare = comparatorOf(order, rows);
  const [starts, ends] = [new Int32Array(rows.length), new Int32Array(rows.length)];
  for (let from = 0, to = 1; to <= rows.length; to++) {
    if (to < rows.length && compare(from, to) === 0) continue;
    starts.fill(from, from, to);
    ends.fill(to, from, to);
    from = to;
  }
  return { starts, ends };
}

function moved(value: Cell, offset: number | bigint): Cell {
  if (value === null) return null;
  return typeof value === "bigint" && typeof offset === "bigint"
    ? value + offset
    : Number(value) + Number(offset);
}

/** For each row, the first row of its frame or, with `isEnd`, the first one after it. */
function edgesOf(
  rows: Batch,
  order: readonly SortKey[],
  { unit }: Frame,
  offset: Offset,
  isEnd: boolean,
  peers: () => Ranges,
): Int32Array {
  const { length } = rows;
  const edges = new Int32Array(length);
  const step = Number(offset) + Number(isEnd);
  if (offset === null) return edges.fill(isEnd ? length : 0);
  if (unit === "rows") return edges.map((_, row) => Math.max(0, Math.min(length, row + step)));
  if (Number(offset) === 0) return isEnd ? peers().ends : peers().starts;
  if (unit === "groups") {
    const firsts = peers().starts.filter((start, row) => start === row);
    let group = -1;
    return edges.map((_, row) => {
      if (firsts[group + 1] === row) group++;
      return firsts[Math.max(0, group + step)] ?? length;
    });
  }
  const [key] = order;
  const values = vectorIn(rows, key.column);
  return edges.map((_, row) => {
    const bound = moved(cellOf(values, row), key.descending ? -offset : offset);
    return firstWhere(
      0,
      length,
      (at) => orderCells(cellOf(values, at), bound, key) >= Number(isEnd),
    );
  });
}

/** `rows` are all of one partition, in `order`. */
export function partitionOf(rows: Batch, order: readonly SortKey[], frame: Frame): Partition {
  let known: Ranges | undefined;
  const peers = (): Ranges => {
    known ??= peersOf(rows, order);
    return known;
  };
  const frames = (): Ranges => {
    const starts = edgesOf(rows, order, frame, frame.start, false, peers);
    const ends = edgesOf(rows, order, frame, frame.end, true, peers);
    return { starts, ends: ends.map((end, row) => Math.max(end, starts[row])) };
  };
  return { length: rows.length, peers, frames };
}
