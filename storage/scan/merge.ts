import { fail, quoted } from "../../core/errors.ts";
import { keepShapes } from "../../core/hot-loops.ts";
import {
  GROUP_CELLS_MAX,
  hasValues,
  lowerBound,
  withoutEmptyColumns,
  withoutEmptyRows,
} from "../../core/rows.ts";
import {
  greaterStamp,
  isUniform,
  OLDEST,
  type Stamp,
  type Stamps,
  stampAt,
} from "../../core/stamp.ts";
import {
  allocateValues,
  type Column,
  type Rows,
  sliceRows,
  stampsIn,
  type Values,
} from "../../core/tablet.ts";
import { firstDisorder } from "../../formats/tsfile/columns.ts";

/** Some FIELD rows of one device, in any order. */
export interface Part {
  readonly rows: Rows;
  /** Which of `rows`, when they are shared with other devices. */
  readonly picks?: readonly number[];
  /** The number that stands for the origin that wrote them. */
  readonly origin: number;
}

/** Where rows go: the row `sources[at]` of a part lands at `slots[at] - base`. */
interface Moves {
  readonly sources: Int32Array;
  readonly slots: Int32Array;
  readonly low: number;
  readonly high: number;
  readonly base: number;
}

interface Moved {
  readonly rows: Rows;
  readonly moves: Moves;
}

interface MovedColumn {
  readonly nulls: Uint8Array | null;
  readonly stamps: Stamps | undefined;
  readonly moves: Moves;
}

type GrowingColumn = Column & { readonly nulls: Uint8Array };

/** Below this many rows a loop is cheaper than making the views for a block copy. */
const BLOCK_COPY_ROWS_MIN = 16;

/** Writes `count` numbers from `start`: 0, 1, 2 and so on. */
function countUp(into: Int32Array, start: number, count: number): void {
  for (let at = 0; at < count; at++) into[start + at] = at;
}

function distinctTimes(times: BigInt64Array): BigInt64Array {
  const sorted = times.slice().sort();
  let count = 0;
  for (let row = 0; row < sorted.length; row++) {
    if (count === 0 || sorted[row] !== sorted[count - 1]) sorted[count++] = sorted[row];
  }
  return sorted.subarray(0, count);
}

/** Fast path: consecutive rows bound for consecutive slots move as one block. */
function isBlock({ sources, slots, low, high }: Moves): boolean {
  if (high - low < BLOCK_COPY_ROWS_MIN) return false;
  for (let at = low + 1; at < high; at++) {
    if (sources[at] !== sources[at - 1] + 1 || slots[at] !== slots[at - 1] + 1) return false;
  }
  return true;
}

function copyCells(from: Column, into: GrowingColumn, moves: Moves, block: boolean): void {
  const { sources, slots, low, high, base } = moves;
  const { values, nulls } = from;
  if (block && !nulls && !Array.isArray(values)) {
    const [source, slot, count] = [sources[low], slots[low] - base, high - low];
    (into.values as Uint8Array).set(values.subarray(source, source + count) as Uint8Array, slot);
    into.nulls.fill(0, slot, slot + count);
    return;
  }
  const target: Values[number][] = into.values as Values[number][];
  for (let at = low; at < high; at++) {
    if (nulls?.[sources[at]]) continue;
    target[slots[at] - base] = values[sources[at]];
    into.nulls[slots[at] - base] = 0;
  }
}

function clearCells(winner: Column, into: GrowingColumn, moves: Moves): void {
  const { sources, slots, low, high, base } = moves;
  for (let at = low; at < high; at++) {
    if (!winner.nulls?.[sources[at]]) into.nulls[slots[at] - base] = 1;
  }
}

function raiseStamps(from: Stamps | undefined, into: Stamps, moves: Moves): void {
  if (!from) return;
  const { sources, slots, low, high, base } = moves;
  const step = isUniform(from) ? 0 : 2;
  for (let at = low; at < high; at++) {
    const source = step * sources[at];
    const slot = 2 * (slots[at] - base);
    if ((from[source] - into[slot] || from[source + 1] - into[slot + 1]) <= 0) continue;
    into[slot] = from[source];
    into[slot + 1] = from[source + 1];
  }
}

/** Gives every row of `into` the one stamp, by copies that double in length. */
function fillStamps(stamp: Stamp, into: Stamps): void {
  into.set(stamp);
  for (let filled = stamp.length; filled < into.length; filled *= 2)
    into.copyWithin(filled, 0, filled);
}

function copyStamps({ nulls, stamps, moves }: MovedColumn, into: Stamps): void {
  const { sources, slots, low, high, base } = moves;
  const step = !stamps || isUniform(stamps) ? 0 : 2;
  for (let at = low; at < high; at++) {
    if (nulls?.[sources[at]]) continue;
    into[2 * (slots[at] - base)] = stamps?.[step * sources[at]] ?? 0;
    into[2 * (slots[at] - base) + 1] = stamps?.[step * sources[at] + 1] ?? 0;
  }
}

/**
 * Settles the parts of one device: a later part wins per cell, as does a later row within a part,
 * and a null erases nothing. Only times are merged at first. Values are merged a slice at a time,
 * since series that share no time make far more slots than they have values.
 */
export class Merge {
  /** Every time of any part, strictly ascending. */
  readonly timestamps: BigInt64Array;
  readonly #parts: readonly Part[];
  readonly #keepsEmptyRows: boolean;
  readonly #keepsStamps: boolean;
  /** Where each part begins in `#sources` and `#slots`. Within a part, slots never fall. */
  readonly #offsets: number[] = [0];
  readonly #sources: Int32Array;
  readonly #slots: Int32Array;
  readonly #inOrder: boolean;
  readonly #allocate: typeof allocateValues;

  /** A table's row exists even when all its fields are null; a tree's does not. */
  constructor(
    parts: readonly Part[],
    keepsEmptyRows: boolean,
    keepsStamps = false,
    allocate = allocateValues,
  ) {
    this.#allocate = allocate;
    this.#keepsStamps = keepsStamps;
    this.#parts = parts;
    this.#keepsEmptyRows = keepsEmptyRows;
    let total = 0;
    for (const part of parts) {
      total += (part.picks ?? part.rows.timestamps).length;
      this.#offsets.push(total);
    }
    const times = allocate("TIMESTAMP", total) as BigInt64Array;
    const sources = allocate("INT32", total) as Int32Array;
    const slots = allocate("INT32", total) as Int32Array;
    let at = 0;
    for (const { rows, picks } of parts) {
      if (picks) {
        for (const row of picks) {
          times[at] = rows.timestamps[row];
          sources[at++] = row;
        }
      } else {
        times.set(rows.timestamps, at);
        countUp(sources, at, rows.timestamps.length);
        at += rows.timestamps.length;
      }
    }
    this.#sources = sources;
    this.#slots = slots;
    this.#inOrder = firstDisorder(times) < 0;
    this.timestamps = this.#inOrder ? times : distinctTimes(times);
    if (this.#inOrder) countUp(slots, 0, total);
    else this.#findSlots(times);
  }

  #findSlots(times: BigInt64Array): void {
    const { timestamps } = this;
    const [slots, sources] = [this.#slots, this.#sources];
    for (let part = 0; part < this.#parts.length; part++) {
      const [low, high] = [this.#offsets[part], this.#offsets[part + 1]];
      let previous = -1;
      let sorted = true;
      for (let at = low; at < high; at++) {
        const follows = previous + 1 < timestamps.length && timestamps[previous + 1] === times[at];
        const slot = follows ? previous + 1 : lowerBound(timestamps, times[at]);
        if (slot < previous) sorted = false;
        slots[at] = slot;
        previous = slot;
      }
      if (sorted) continue;
      // Packing slot and place into one number gives a native sort that keeps ties in order.
      const count = high - low;
      const packed = new Float64Array(count);
      for (let at = 0; at < count; at++) packed[at] = slots[low + at] * count + at;
      packed.sort();
      const unsorted = sources.slice(low, high);
      for (let at = 0; at < count; at++) {
        slots[low + at] = Math.floor(packed[at] / count);
        sources[low + at] = unsorted[packed[at] % count];
      }
    }
  }

  fieldNames(): string[] {
    const names = new Set<string>();
    for (const { rows } of this.#parts) for (const { name } of rows.columns) names.add(name);
    return [...names];
  }

  origins(): number[] {
    return [...new Set(this.#parts.map((part) => part.origin))];
  }

  /** Cuts `timestamps` into even slices that are no larger than a chunk group. */
  slices(groupCells = GROUP_CELLS_MAX): [start: number, end: number][] {
    const total = this.timestamps.length;
    const most = Math.ceil(groupCells / Math.max(1, this.fieldNames().length));
    const count = Math.ceil(total / most);
    const edge = (slice: number): number => Math.floor((slice * total) / count);
    return Array.from({ length: count }, (_, slice) => [edge(slice), edge(slice + 1)]);
  }

  /**
   * The settled rows of a slice, without empty columns. Given an origin, only the cells whose
   * winning value it wrote, and the empty rows that it wrote last.
   */
  rows(start = 0, end = this.timestamps.length, origin?: number): Rows {
    const [first] = this.#parts;
    if (this.#inOrder && this.#parts.length === 1 && !first.picks) {
      const rows = withoutEmptyColumns(sliceRows(first.rows, start, end));
      return this.#keepsEmptyRows ? rows : withoutEmptyRows(rows);
    }
    const columns = new Map<string, GrowingColumn>();
    const spared = this.#keepsEmptyRows ? new Uint8Array(end - start) : undefined;
    const [slots, sources] = [this.#slots, this.#sources];
    const moved: Moved[] = [];
    for (let at = 0; at < this.#parts.length; at++) {
      const low = lowerBound(slots, start, this.#offsets[at], this.#offsets[at + 1]);
      const high = lowerBound(slots, end, low, this.#offsets[at + 1]);
      if (low === high) continue;
      const part = this.#parts[at];
      const moves = { sources, slots, low, high, base: start };
      moved.push({ rows: part.rows, moves });
      const own = origin === undefined || part.origin === origin;
      const block = isBlock(moves);
      if (spared) for (let row = low; row < high; row++) spared[slots[row] - start] = Number(own);
      for (const column of part.rows.columns) {
        const into = own
          ? columnFor(columns, column, end - start, this.#allocate)
          : columns.get(column.name);
        if (into && own) copyCells(column, into, moves, block);
        else if (into) clearCells(column, into, moves);
      }
    }
    const settled = [...columns.values()]
      .filter(hasValues)
      .map((column) => (column.nulls.includes(1) ? column : { ...column, nulls: null }));
    const timestamps = this.timestamps.subarray(start, end);
    const rows = { timestamps, columns: settled };
    return withoutEmptyRows(this.#keepsStamps ? this.#stamped(rows, moved) : rows, spared);
  }

  /** A row has the greatest stamp that wrote to it, and a cell the stamp of its value. */
  #stamped({ timestamps, columns }: Rows, moved: readonly Moved[]): Rows {
    const stamps = this.#allocate("DOUBLE", 2 * timestamps.length) as Float64Array;
    for (const { rows, moves } of moved) {
      const { low, high, base } = moves;
      const from = rows.stamps;
      // Fast path: many rows of one write, and no other part among them.
      if (this.#inOrder && high - low >= BLOCK_COPY_ROWS_MIN && from && isUniform(from)) {
        fillStamps(
          greaterStamp(stampAt(from, 0), OLDEST),
          stamps.subarray(2 * (low - base), 2 * (high - base)),
        );
      } else raiseStamps(from, stamps, moves);
    }
    const sharesRows = this.#slots.length > this.timestamps.length;
    // Fast path: each row was written once, whole.
    if (!sharesRows && moved.every(({ rows }) => rows.columns.every((it) => !it.stamps))) {
      return { timestamps, columns, stamps };
    }
    const sources = new Map(columns.map(({ name }): [string, MovedColumn[]] => [name, []]));
    for (const { rows, moves } of moved) {
      for (const column of rows.columns) {
        sources
          .get(column.name)
          ?.push({ nulls: column.nulls, stamps: stampsIn(rows, column), moves });
      }
    }
    const stamped = columns.map((column) => {
      const own = stamps.slice();
      for (const source of sources.get(column.name) ?? []) copyStamps(source, own);
      return own.every((value, at) => value === stamps[at]) ? column : { ...column, stamps: own };
    });
    return { timestamps, columns: stamped, stamps };
  }
}

/** Undefined for a column of nulls, whose type means nothing. */
function columnFor(
  columns: Map<string, GrowingColumn>,
  column: Column,
  length: number,
  allocate: typeof allocateValues,
): GrowingColumn | undefined {
  const { name, type } = column;
  const known = columns.get(name);
  if (known?.type === type) return known;
  if (!hasValues(column)) return undefined;
  if (known) fail("TYPE_MISMATCH", `${quoted(name)} has both ${known.type} and ${type} values.`);
  const made: GrowingColumn = {
    name,
    type,
    category: "FIELD",
    values: allocate(type, length),
    nulls: (allocate("BOOLEAN", length) as Uint8Array).fill(1),
  };
  columns.set(name, made);
  return made;
}

keepShapes(new Merge([], false));
