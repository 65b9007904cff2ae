import { fail } from "../../core/errors.ts";
import { TIME_MAX, TIME_MIN } from "../../core/time.ts";
import { type Batch, type Batches, batchOf, batchRows, type Cell, vectorIn } from "../batch.ts";
import { timeRangeOf } from "../expression/bounds.ts";
import { substitute } from "../expression/typed.ts";
import { binOf } from "../functions/time.ts";
import { cellsAt, keyOfCells } from "../order.ts";
import type { GapFill } from "../plan/plan.ts";
import { columnsOf } from "../plan/shape.ts";
import type { Run } from "./run.ts";

/** Each group that has any row gets one for every bin of the range. */
export async function* executeGapFill(
  { input, time, groups, bins, within }: GapFill,
  run: Run,
): Batches {
  const range = timeRangeOf(substitute(within.condition, run.outer), within.time);
  if (range.start > range.end) return;
  if (range.start === TIME_MIN || range.end === TIME_MAX) {
    fail(
      "SQL_SEMANTIC",
      "date_bin_gapfill() needs both ends of the time range in WHERE, joined to the rest by AND.",
    );
  }
  const columns = columnsOf(input);
  const timeAt = columns.findIndex(({ id }) => id === time.id);
  const isKey = columns.map(({ id }) => groups.some((group) => group.id === id));
  const rows: Cell[][] = [];
  let group: { key: unknown; empty: Cell[]; next: bigint } | undefined;

  function* add(row: Cell[]): Generator<Batch> {
    if (rows.push(row) >= batchRows(columns.length)) yield batchOf(columns, rows.splice(0));
  }
  function* fillUpTo(end: bigint): Generator<Batch> {
    for (; group && group.next <= end; group.next = binOf(group.next, bins, run.context)[1]) {
      yield* add(group.empty.with(timeAt, group.next));
    }
  }

  for await (const batch of run.execute(input)) {
    const vectors = columns.map((column) => vectorIn(batch, column));
    for (let at = 0; at < batch.length; at++) {
      const row = cellsAt(vectors, at);
      const empty = row.map((cell, column) => (isKey[column] ? cell : null));
      const key = keyOfCells(empty);
      if (!group || group.key !== key) {
        yield* fillUpTo(range.end);
        group = { key, empty, next: binOf(range.start, bins, run.context)[0] };
      }
      yield* fillUpTo((row[timeAt] as bigint) - 1n);
      yield* add(row);
      group.next = binOf(row[timeAt] as bigint, bins, run.context)[1];
    }
  }
  yield* fillUpTo(range.end);
  if (rows.length > 0) yield batchOf(columns, rows);
}
