/** The rows that operators pass on. Neither a vector nor a batch changes once it is handed on. */
import { type Numbers, wordsOf } from "../core/hot-loops.ts";
import {
  allocateValues,
  type DataType,
  setValue,
  type Value,
  type Values,
} from "../core/tablet.ts";

export interface Vector {
  readonly type: DataType;
  readonly values: Values;
  /** A byte per slot, 1 where it is null. May be null when none is. */
  readonly nulls: Uint8Array | null;
  /** A row's slot is `row & mask`: 0 for one value that all rows share, and otherwise -1. */
  readonly mask: 0 | -1;
}

export interface Batch {
  /** Never 0 between operators. */
  readonly length: number;
  /** By the ids of the plan's columns. */
  readonly columns: ReadonlyMap<number, Vector>;
}

export type Batches = AsyncGenerator<Batch, void>;
export type Cell = Value | null;

/** What an operator that makes new rows puts in one batch. */
const BATCH_ROWS = 8192;
const BATCH_CELLS = 131_072;
const SLOT_BYTES = 8;
const VECTOR_BYTES = 200;
const TEXT_BYTES = 16;

export function batchRows(width: number): number {
  return Math.max(1, Math.min(BATCH_ROWS, Math.floor(BATCH_CELLS / Math.max(1, width))));
}

export function cellOf({ values, nulls, mask }: Vector, row: number): Cell {
  return nulls?.[row & mask] ? null : values[row & mask];
}

export function vectorOf(type: DataType, cells: readonly Cell[]): Vector {
  const values = allocateValues(type, cells.length);
  let nulls: Uint8Array | null = null;
  for (let row = 0; row < cells.length; row++) {
    const cell = cells[row];
    if (cell !== null) setValue(values, row, cell);
    else {
      nulls ??= new Uint8Array(cells.length);
      nulls[row] = 1;
    }
  }
  return { type, values, nulls, mask: -1 };
}

export function constantVector(type: DataType, cell: Cell): Vector {
  const { values, nulls } = vectorOf(type, [cell]);
  return { type, values, nulls, mask: 0 };
}

/** With a slot for every row. */
export function flatten(vector: Vector, length: number): Vector {
  if (vector.mask !== 0) return vector;
  const values = allocateValues(vector.type, length);
  (values as Value[]).fill(vector.values[0]);
  const nulls = vector.nulls?.[0] ? new Uint8Array(length).fill(1) : null;
  return { type: vector.type, values, nulls, mask: -1 };
}

export function vectorIn(batch: Batch, { id }: { readonly id: number }): Vector {
  return batch.columns.get(id) as Vector;
}

export function batchOf(
  columns: readonly { readonly id: number; readonly type: DataType }[],
  rows: readonly (readonly Cell[])[],
): Batch {
  const cellsAt = (at: number): Cell[] => rows.map((row) => row[at]);
  return {
    length: rows.length,
    columns: new Map(columns.map(({ id, type }, at) => [id, vectorOf(type, cellsAt(at))])),
  };
}

export function narrow(batch: Batch, columns: readonly { readonly id: number }[]): Batch {
  return { ...batch, columns: new Map(columns.map((it) => [it.id, vectorIn(batch, it)])) };
}

export function widen(batch: Batch, more: Iterable<readonly [number, Vector]>): Batch {
  return { ...batch, columns: new Map([...batch.columns, ...more]) };
}

function mapVectors(batch: Batch, length: number, change: (vector: Vector) => Vector): Batch {
  const columns = new Map<number, Vector>();
  for (const [id, vector] of batch.columns) columns.set(id, change(vector));
  return { length, columns };
}

export function sliceVector(vector: Vector, from: number, to: number): Vector {
  if (vector.mask === 0) return vector;
  const { type, values, nulls } = vector;
  const part = Array.isArray(values) ? values.slice(from, to) : values.subarray(from, to);
  return { type, values: part, nulls: nulls?.subarray(from, to) ?? null, mask: -1 };
}

/** Shares the memory of `batch`, and so keeps all of it alive. */
export function slice(batch: Batch, from: number, to = batch.length): Batch {
  if (from === 0 && to === batch.length) return batch;
  return mapVectors(batch, to - from, (vector) => sliceVector(vector, from, to));
}

/** Consecutive slices of at most `step` rows. */
export function* slicesOf(batch: Batch, step = batchRows(batch.columns.size)): Generator<Batch> {
  for (let at = 0; at < batch.length; at += step)
    yield slice(batch, at, Math.min(at + step, batch.length));
}

// One loop for each width, so that each sees one kind of array and stays fast.

function pickBytes(from: Uint8Array, rows: Int32Array, into: Uint8Array): void {
  for (let at = 0; at < rows.length; at++) into[at] = rows[at] < 0 ? 1 : from[rows[at]];
}

function pickWords(from: Int32Array, rows: Int32Array, into: Int32Array): void {
  for (let at = 0; at < rows.length; at++) if (rows[at] >= 0) into[at] = from[rows[at]];
}

function pickWordPairs(from: Int32Array, rows: Int32Array, into: Int32Array): void {
  for (let at = 0; at < rows.length; at++) {
    if (rows[at] < 0) continue;
    into[2 * at] = from[2 * rows[at]];
    into[2 * at + 1] = from[2 * rows[at] + 1];
  }
}

function pickObjects(from: readonly Value[], rows: Int32Array, into: Value[]): void {
  for (let at = 0; at < rows.length; at++) if (rows[at] >= 0) into[at] = from[rows[at]];
}

/** A copy of the vector's `rows`. With `hasGaps`, a row of -1 gives a null. */
export function pickVector(vector: Vector, rows: Int32Array, hasGaps = false): Vector {
  if (vector.mask === 0 && !hasGaps) return vector;
  const slots = vector.mask === 0 ? rows.map((row) => Math.min(row, 0)) : rows;
  const from = vector.values;
  const values = allocateValues(vector.type, rows.length);
  if (Array.isArray(from)) pickObjects(from, slots, values as Value[]);
  else if (from instanceof Uint8Array) pickBytes(from, slots, values as Uint8Array);
  else {
    const pick = from.BYTES_PER_ELEMENT === 4 ? pickWords : pickWordPairs;
    pick(wordsOf(from), slots, wordsOf(values as Numbers));
  }
  const nulls = vector.nulls || hasGaps ? new Uint8Array(rows.length) : null;
  if (nulls && vector.nulls) pickBytes(vector.nulls, slots, nulls);
  else if (nulls) for (let at = 0; at < rows.length; at++) nulls[at] = rows[at] >>> 31;
  return { type: vector.type, values, nulls, mask: -1 };
}

export function pick(batch: Batch, rows: Int32Array, hasGaps = false): Batch {
  return mapVectors(batch, rows.length, (vector) => pickVector(vector, rows, hasGaps));
}

/** The rows from `from` up to but not including `to`. */
export function rowsBetween(from: number, to: number): Int32Array {
  const rows = new Int32Array(to - from);
  for (let at = 0; at < rows.length; at++) rows[at] = from + at;
  return rows;
}

/** The rows at which `marks`, each 0 or 1, has a 1. */
export function markedRows(marks: Uint8Array): Int32Array {
  const rows = new Int32Array(marks.length + 1);
  let count = 0;
  for (let row = 0; row < marks.length; row++) {
    rows[count] = row;
    count += marks[row];
  }
  return rows.subarray(0, count);
}

export function keepMarked(batch: Batch, marks: Uint8Array): Batch {
  // Where only rows are counted, nothing needs to be picked.
  if ([...batch.columns.values()].every(({ mask }) => mask === 0)) {
    let length = 0;
    for (let row = 0; row < marks.length; row++) length += marks[row];
    return { length, columns: batch.columns };
  }
  const rows = markedRows(marks);
  return rows.length === batch.length ? batch : pick(batch, rows);
}

/** It empties `batches`, so that their columns can be freed one by one as they are copied. */
export function concatenate(batches: Batch[]): Batch {
  if (batches.length === 1) return batches.pop() as Batch;
  const parts = batches.splice(0).map((it) => ({ ...it, columns: new Map(it.columns) }));
  const length = parts.reduce((sum, part) => sum + part.length, 0);
  const columns = new Map<number, Vector>();
  for (const [id, type] of Array.from(parts[0].columns, ([key, it]) => [key, it.type] as const)) {
    const values = allocateValues(type, length);
    let nulls: Uint8Array | null = null;
    let at = 0;
    for (const part of parts) {
      const vector = flatten(part.columns.get(id) as Vector, part.length);
      if (!Array.isArray(values)) values.set(vector.values as never, at);
      else
        for (let row = 0; row < part.length; row++) setValue(values, at + row, vector.values[row]);
      if (vector.nulls) {
        nulls ??= new Uint8Array(length);
        nulls.set(vector.nulls, at);
      }
      part.columns.delete(id);
      at += part.length;
    }
    columns.set(id, { type, values, nulls, mask: -1 });
  }
  return { length, columns };
}

export function bytesOfCell(cell: Cell): number {
  const isObject = cell !== null && typeof cell !== "number";
  return SLOT_BYTES + (isObject ? TEXT_BYTES + (typeof cell === "bigint" ? 0 : cell.length) : 0);
}

/** About what the batch takes once every column has a slot for every row. */
export function bytesOf({ length, columns }: Batch): number {
  let bytes = 0;
  for (const { values, mask } of columns.values()) {
    bytes +=
      VECTOR_BYTES + length * (Array.isArray(values) ? SLOT_BYTES : values.BYTES_PER_ELEMENT + 1);
    if (!Array.isArray(values) || mask === 0) continue;
    for (const value of values) bytes += TEXT_BYTES + value.length;
  }
  return bytes;
}

/** A byte per row, 1 where any of the vectors is null; null when none can be. */
export function nullsOfAny(vectors: readonly Vector[], length: number): Uint8Array | null {
  const some = vectors.filter(({ nulls }) => nulls);
  if (some.length === 0) return null;
  if (some.length === 1 && some[0].mask !== 0) return some[0].nulls;
  const all = new Uint8Array(length);
  for (const { nulls, mask } of some) {
    for (let row = 0; row < length; row++) all[row] |= (nulls as Uint8Array)[row & mask];
  }
  return all;
}
