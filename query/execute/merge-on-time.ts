/** Reads many inputs side by side, each in the order of its time, holding only a share of each. */

import {
  type Batch,
  type Batches,
  batchRows,
  bytesOf,
  concatenate,
  constantVector,
  pick,
  slice,
  type Vector,
  vectorIn,
} from "../batch.ts";
import { firstWhere } from "../order.ts";
import type { OrderKey, TimeJoin } from "../plan/plan.ts";
import { columnsOf } from "../plan/shape.ts";
import { chainAhead } from "./read-ahead.ts";
import { type Demand, type Held, holding, type Run } from "./run.ts";
import { emitRows, sortAll, sortedRows } from "./sort.ts";

/** Of all the inputs together. */
const CELLS_MAX = 1_200_000;
/** What an open input takes beside its rows. */
const INPUT_BYTES = 2500;
/** With more, each one's share is so small that sorting all rows is better. */
const MERGED_INPUTS_MAX = 4096;
const SHARE_ROWS_MIN = 16;
/** Cloudflare runs six requests at once. */
const AT_ONCE = 6;

interface Inputs {
  readonly count: number;
  /** In one row of each. */
  readonly cells: number;
  open(at: number, share?: number): Batches;
}

interface Head {
  readonly batches: Batches;
  rows: Batch | null;
  isDone: boolean;
}

/** Inputs are topped up before they run out, so that each step moves all of them a good way. */
async function topUp(head: Head, share: number): Promise<void> {
  const parts = head.rows ? [head.rows] : [];
  for (
    let length = head.rows?.length ?? 0;
    !head.isDone && 4 * length < Math.min(share, 4 * batchRows(1));
  ) {
    const next = await head.batches.next();
    if (next.done) head.isDone = true;
    else if (next.value.length > 0) length += parts[parts.push(next.value) - 1].length;
  }
  head.rows = parts.length > 0 ? concatenate(parts) : null;
}

/** Each step has, for every input, all its rows up to one time. Those without any are null. */
async function* inSteps(
  { count, cells, open }: Inputs,
  key: OrderKey,
  held: Held,
): AsyncGenerator<(Batch | null)[]> {
  const share = Math.max(SHARE_ROWS_MIN, Math.floor(CELLS_MAX / Math.max(1, cells)));
  const heads = Array.from(
    { length: count },
    (_, at): Head => ({ batches: open(at, share), rows: null, isDone: false }),
  );
  const timesOf = (rows: Batch): BigInt64Array =>
    vectorIn(rows, key.column).values as BigInt64Array;
  const isAfter = (a: bigint, b: bigint): boolean => (key.descending ? a < b : a > b);
  try {
    for (;;) {
      held.set(INPUT_BYTES * count);
      for (let at = 0; at < count; at += AT_ONCE) {
        const some = heads.slice(at, at + AT_ONCE);
        await Promise.all(some.map((head) => topUp(head, share)));
        for (const { rows } of some) held.add(rows ? bytesOf(rows) : 0);
      }
      if (heads.every(({ rows }) => rows === null)) return;
      let horizon: bigint | undefined;
      for (const { rows, isDone } of heads) {
        const last = rows && !isDone ? timesOf(rows)[rows.length - 1] : undefined;
        if (last !== undefined && (horizon === undefined || isAfter(horizon, last))) horizon = last;
      }
      yield heads.map((head) => {
        const { rows } = head;
        if (!rows) return null;
        const times = timesOf(rows);
        const cut = firstWhere(
          0,
          rows.length,
          (row) => horizon !== undefined && isAfter(times[row], horizon),
        );
        head.rows = cut < rows.length ? slice(rows, cut) : null;
        return cut > 0 ? slice(rows, 0, cut) : null;
      });
    }
  } finally {
    for (const { batches } of heads) await batches.return();
  }
}

/** All rows of inputs with the same columns. Those of one time come in the inputs' order. */
export function mergeOnTime(inputs: Inputs, key: OrderKey, run: Run): Batches {
  return holding(run, "Ordering many devices by time", async function* (held) {
    if (inputs.count > MERGED_INPUTS_MAX) {
      return yield* sortAll(chainAhead(inputs.count, AT_ONCE, inputs.open), [key], run, held);
    }
    for await (const step of inSteps(inputs, key, held)) {
      const parts = step.filter((part) => part !== null);
      if (parts.length === 1) yield parts[0];
      else {
        const rows = concatenate(parts);
        yield* emitRows(rows, await sortedRows(rows, [key], run));
      }
    }
  });
}

function distinctTimes(all: readonly BigInt64Array[], descending: boolean): BigInt64Array {
  const times = new BigInt64Array(all.reduce((sum, { length }) => sum + length, 0));
  let length = 0;
  for (const part of all) {
    times.set(part, length);
    length += part.length;
  }
  times.sort();
  let count = 0;
  for (let at = 0; at < length; at++)
    if (count === 0 || times[at] !== times[count - 1]) times[count++] = times[at];
  return descending ? times.subarray(0, count).reverse() : times.subarray(0, count);
}

export function executeTimeJoin(plan: TimeJoin, run: Run, { range }: Demand): Batches {
  const { inputs, time, descending } = plan;
  const width = columnsOf(plan).length;
  const open = (at: number, share?: number): Batches => run.execute(inputs[at], { range, share });
  const nulls = inputs.map((scan) =>
    scan.columns.map(({ id, type }) => [id, constantVector(type, null)] as const),
  );
  return holding(run, "Joining devices on time", async function* (held) {
    const key = { column: time, descending, nullsFirst: false };
    for await (const step of inSteps(
      { count: inputs.length, cells: width + inputs.length, open },
      key,
      held,
    )) {
      const own = step.map((rows) =>
        rows ? (vectorIn(rows, time).values as BigInt64Array) : new BigInt64Array(0),
      );
      const times = distinctTimes(own, descending);
      const taken = new Int32Array(step.length);
      for (let from = 0; from < times.length; from += batchRows(width)) {
        const values = times.subarray(from, from + batchRows(width));
        const columns = new Map<number, Vector>();
        for (const [at, rows] of step.entries()) {
          const [first, theirs] = [taken[at], own[at]];
          const places = new Int32Array(values.length);
          for (let row = 0; row < values.length; row++) {
            places[row] =
              taken[at] < theirs.length && theirs[taken[at]] === values[row] ? taken[at]++ : -1;
          }
          const isWhole = taken[at] - first === values.length;
          const spread =
            rows && (isWhole ? slice(rows, first, taken[at]) : pick(rows, places, true));
          for (const [id, vector] of spread?.columns ?? nulls[at]) columns.set(id, vector);
        }
        yield {
          length: values.length,
          columns: columns.set(time.id, { type: time.type, values, nulls: null, mask: -1 }),
        };
      }
    }
  });
}
