import { isLess, wordsOf } from "./hot-loops.ts";
import { pickStamps, type Stamps, sliceStamps } from "./stamp.ts";
import { TIME_MAX, TIME_MIN, type TimeRange } from "./time.ts";

export type Model = "tree" | "table";

/** How each type's values are held. DATE is the integer yyyymmdd; BOOLEAN is 0 or 1. */
export interface ValuesByType {
  BOOLEAN: Uint8Array;
  INT32: Int32Array;
  INT64: BigInt64Array;
  FLOAT: Float32Array;
  DOUBLE: Float64Array;
  TEXT: string[];
  TIMESTAMP: BigInt64Array;
  DATE: Int32Array;
  BLOB: Uint8Array[];
  STRING: string[];
}

export type DataType = keyof ValuesByType;
export type Values = ValuesByType[DataType];
/** One element of `Values`. */
export type Value = number | bigint | string | Uint8Array;

export const DATA_TYPES: readonly DataType[] = [
  "BOOLEAN",
  "INT32",
  "INT64",
  "FLOAT",
  "DOUBLE",
  "TEXT",
  "TIMESTAMP",
  "DATE",
  "BLOB",
  "STRING",
];

export function isText(type: DataType): boolean {
  return type === "TEXT" || type === "STRING";
}

/** Its values have no fixed width. */
export function isTextOrBlob(type: DataType): boolean {
  return isText(type) || type === "BLOB";
}

export const CATEGORIES = ["TAG", "FIELD", "ATTRIBUTE"] as const;
export type Category = (typeof CATEGORIES)[number];

/** Every column of the tree model is a FIELD. TAG and ATTRIBUTE columns are STRING. */
export interface ColumnSchema {
  readonly name: string;
  readonly type: DataType;
  readonly category: Category;
}

export interface Column extends ColumnSchema {
  /** A slot for every row. The slot of a null row holds nothing of meaning. */
  readonly values: Values;
  /** A byte per row, 1 where the row is null. May be null when no row is. */
  readonly nulls: Uint8Array | null;
  /** Of its cells, where they are not all those of their rows. */
  readonly stamps?: Stamps;
}

/** Typed columns over a time column. Never changed once it has been handed on. */
export interface Rows {
  readonly timestamps: BigInt64Array;
  readonly columns: readonly Column[];
  /** Absent until a region has stamped them, and where the reader has no use for stamps. */
  readonly stamps?: Stamps;
}

/** Names are canonical: paths as `core/path.ts` spells them, table-model names in lower case. */
export type Target =
  | { readonly model: "tree"; readonly device: string; readonly aligned: boolean }
  | { readonly model: "table"; readonly database: string; readonly table: string };

/** Rows may be unsorted and may repeat a time: the later row wins, and a null erases nothing. */
export type Tablet = Target & Rows;
export type TreeTablet = Extract<Tablet, { model: "tree" }>;
export type TableTablet = Extract<Tablet, { model: "table" }>;

/** What the binary form tells about a tablet without decoding a value. */
export type TabletHeader = Target & {
  readonly columns: readonly ColumnSchema[];
  readonly rowCount: number;
  /** Non-null FIELD cells. */
  readonly points: number;
  readonly range: TimeRange;
};

const NO_BYTES = new Uint8Array(0);

export function allocateValues(type: DataType, length: number): Values {
  switch (type) {
    case "BOOLEAN":
      return new Uint8Array(length);
    case "INT32":
    case "DATE":
      return new Int32Array(length);
    case "INT64":
    case "TIMESTAMP":
      return new BigInt64Array(length);
    case "FLOAT":
      return new Float32Array(length);
    case "DOUBLE":
      return new Float64Array(length);
    case "TEXT":
    case "STRING":
      return new Array<string>(length).fill("");
    case "BLOB":
      return new Array<Uint8Array>(length).fill(NO_BYTES);
  }
}

/** The caller vouches that `value` is of the kind that `values` holds. */
export function setValue(values: Values, row: number, value: Value): void {
  (values as Value[])[row] = value;
}

export function cellAt(column: Column, row: number): Value | null {
  return column.nulls?.[row] ? null : column.values[row];
}

export function columnOf(schema: ColumnSchema, cells: readonly (Value | null)[]): Column {
  const values = allocateValues(schema.type, cells.length);
  let nulls: Uint8Array | null = null;
  for (let row = 0; row < cells.length; row++) {
    const cell = cells[row];
    if (cell !== null) setValue(values, row, cell);
    else {
      nulls ??= new Uint8Array(cells.length);
      nulls[row] = 1;
    }
  }
  return { name: schema.name, type: schema.type, category: schema.category, values, nulls };
}

/** Rows `start` up to but not including `end`. Fixed-width values are shared, not copied. */
export function sliceRows<T extends Rows>(rows: T, start: number, end: number): T {
  const columns = rows.columns.map((column) => ({
    ...column,
    values: Array.isArray(column.values)
      ? column.values.slice(start, end)
      : column.values.subarray(start, end),
    nulls: column.nulls?.subarray(start, end) ?? null,
    ...(column.stamps && { stamps: sliceStamps(column.stamps, start, end) }),
  }));
  const stamps = rows.stamps && { stamps: sliceStamps(rows.stamps, start, end) };
  return { ...rows, timestamps: rows.timestamps.subarray(start, end), columns, ...stamps };
}

/** The rows at `picks`, in that order. */
export function pickRows<T extends Rows>(rows: T, picks: ArrayLike<number>): T {
  const pick = <V extends Values>(from: V, into: V): V => {
    for (let row = 0; row < picks.length; row++) setValue(into, row, from[picks[row]]);
    return into;
  };
  const columns = rows.columns.map((column) => ({
    ...column,
    values: pick(column.values, allocateValues(column.type, picks.length)),
    nulls: column.nulls && pick(column.nulls, new Uint8Array(picks.length)),
    ...(column.stamps && { stamps: pickStamps(column.stamps, picks) }),
  }));
  const timestamps = pick(rows.timestamps, new BigInt64Array(picks.length));
  const stamps = rows.stamps && { stamps: pickStamps(rows.stamps, picks) };
  return { ...rows, timestamps, columns, ...stamps };
}

export function filterRows<T extends Rows>(rows: T, keep: (row: number) => boolean): T {
  const picks: number[] = [];
  for (let row = 0; row < rows.timestamps.length; row++) if (keep(row)) picks.push(row);
  return picks.length === rows.timestamps.length ? rows : pickRows(rows, picks);
}

/** The stamps of one column's cells. */
export function stampsIn(rows: Rows, column: Column): Stamps | undefined {
  return column.stamps ?? rows.stamps;
}

/** Those of the rows, and those of each column that has its own. */
export function allStampsOf({ stamps, columns }: Rows): (Stamps | undefined)[] {
  return [stamps, ...columns.map((column) => column.stamps)];
}

export function countValues(column: Column): number {
  const { nulls } = column;
  let count = column.values.length;
  if (nulls) for (let row = 0; row < nulls.length; row++) count -= nulls[row];
  return count;
}

export function countPoints(rows: Rows): number {
  let points = 0;
  for (const column of rows.columns) if (column.category === "FIELD") points += countValues(column);
  return points;
}

/** Compares 32-bit words, since holding the least time so far would make a BigInt of each. */
export function timeRangeOf(timestamps: BigInt64Array): TimeRange {
  if (timestamps.length === 0) return { start: TIME_MAX, end: TIME_MIN };
  const words = wordsOf(timestamps);
  let least = 0;
  let most = 0;
  for (let at = 2; at < words.length; at += 2) {
    if (isLess(words[most + 1], words[most], words[at + 1], words[at])) most = at;
    else if (isLess(words[at + 1], words[at], words[least + 1], words[least])) least = at;
  }
  return { start: timestamps[least / 2], end: timestamps[most / 2] };
}

export function sameValue(a: Value, b: Value | null): boolean {
  if (!(a instanceof Uint8Array && b instanceof Uint8Array)) return Object.is(a, b);
  return a.length === b.length && a.every((byte, at) => byte === b[at]);
}
