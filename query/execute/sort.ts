import type { Value } from "../../core/tablet.ts";
import {
  type Batch,
  type Batches,
  batchRows,
  bytesOf,
  cellOf,
  concatenate,
  constantVector,
  keepMarked,
  pick,
  rowsBetween,
  slice,
  slicesOf,
  vectorIn,
} from "../batch.ts";
import { comparisonKernel } from "../functions/comparison.ts";
import { type Comparator, comparatorOf, type SortKey } from "../order.ts";
import type { Sort } from "../plan/plan.ts";
import { type Held, holding, type Run } from "./run.ts";

/** Rows that are sorted or merged between two chances for others to run. */
const STEP_ROWS = 16_384;
/** Comparing a row takes about as long as computing this many cells. */
const STEP_CELLS = 32 * STEP_ROWS;
/** A top-N looks at this many rows, and then tightens its threshold. */
const TOP_STEP_ROWS = 512;
/** A row's place, in the two arrays that a merge goes between. */
const PLACE_BYTES = 8;

/** A stable merge sort, of our own since a native one could not pause. */
export async function sortPlaces(
  places: Int32Array,
  compare: Comparator,
  run: Run,
): Promise<Int32Array> {
  const { length } = places;
  for (let at = 0; at < length; at += STEP_ROWS) {
    // The sort of an array, unlike that of a typed one, is quick on rows that are nearly in order.
    places.set(Array.from(places.subarray(at, at + STEP_ROWS)).sort(compare), at);
    await run.context.governor.pace(STEP_CELLS);
  }
  let [from, into]: Int32Array[] = [places, new Int32Array(length > STEP_ROWS ? length : 0)];
  for (let width = STEP_ROWS; width < length; width *= 2) {
    for (let start = 0; start < length; start += 2 * width) {
      const [middle, end] = [Math.min(start + width, length), Math.min(start + 2 * width, length)];
      for (let at = start, left = start, right = middle; at < end; at++) {
        const takesLeft = right === end || (left < middle && compare(from[left], from[right]) <= 0);
        into[at] = takesLeft ? from[left++] : from[right++];
        if (at % STEP_ROWS === 0) await run.context.governor.pace(STEP_CELLS);
      }
    }
    [from, into] = [into, from];
  }
  return from;
}

export function sortedRows(rows: Batch, keys: readonly SortKey[], run: Run): Promise<Int32Array> {
  return sortPlaces(rowsBetween(0, rows.length), comparatorOf(keys, rows), run);
}

export function* emitRows(rows: Batch, places: Int32Array): Generator<Batch> {
  const step = batchRows(rows.columns.size);
  for (let at = 0; at < places.length; at += step) yield pick(rows, places.subarray(at, at + step));
}

export async function* sortAll(
  batches: Batches,
  keys: readonly SortKey[],
  run: Run,
  held: Held,
): Batches {
  const parts: Batch[] = [];
  for await (const batch of batches) {
    if (batch.length === 0) continue;
    held.add(bytesOf(batch) + PLACE_BYTES * batch.length);
    parts.push(batch);
  }
  if (parts.length === 0) return;
  const rows = concatenate(parts);
  yield* emitRows(rows, await sortedRows(rows, keys, run));
}

/** Without the rows that the first key alone puts after the threshold. */
function contenders(batch: Batch, key: SortKey, threshold: Value): Batch {
  const vector = vectorIn(batch, key.column);
  const compare = comparisonKernel(key.descending ? "<" : ">");
  const { values, nulls, mask } = compare(
    [vector, constantVector(vector.type, threshold)],
    batch.length,
  );
  const marks = new Uint8Array(batch.length);
  for (let row = 0; row < marks.length; row++) {
    marks[row] = nulls?.[row & mask] ? Number(key.nullsFirst) : (values[row & mask] as number) ^ 1;
  }
  return keepMarked(batch, marks);
}

async function* sortBest({ input, keys }: Sort, limit: number, run: Run, held: Held): Batches {
  const parts: Batch[] = [];
  let length = 0;
  let threshold: Value | undefined;
  const settle = async (): Promise<Batch> => {
    const rows = concatenate(parts);
    const best = pick(rows, (await sortedRows(rows, keys, run)).subarray(0, limit));
    if (best.length === limit)
      threshold = cellOf(vectorIn(best, keys[0].column), limit - 1) ?? undefined;
    parts.push(best);
    length = best.length;
    held.set(bytesOf(best));
    return best;
  };
  for await (const batch of run.execute(input, {
    best: { ...keys[0], threshold: () => threshold },
  })) {
    // Steps grow, since ever fewer rows beat the threshold.
    for (
      let at = 0, step = Math.max(TOP_STEP_ROWS, limit);
      at < batch.length;
      at += step, step *= 2
    ) {
      const part = slice(batch, at, Math.min(at + step, batch.length));
      const rows = threshold === undefined ? part : contenders(part, keys[0], threshold);
      if (rows.length === 0) continue;
      held.add(bytesOf(rows) + PLACE_BYTES * rows.length);
      parts.push(rows);
      length += rows.length;
      if (length >= (limit <= TOP_STEP_ROWS ? limit : 1.5 * limit)) await settle();
    }
  }
  if (length === 0) return;
  yield* slicesOf(await settle());
}

export function executeSort(plan: Sort, run: Run): Batches {
  return holding(run, "Sorting", (held) =>
    plan.limit === null
      ? sortAll(run.execute(plan.input), plan.keys, run, held)
      : sortBest(plan, plan.limit, run, held),
  );
}
