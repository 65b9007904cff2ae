import type { FieldSummary } from "../../core/data-source.ts";
import { isLess, wordsOf } from "../../core/hot-loops.ts";
import type { DataType, Value, Values } from "../../core/tablet.ts";
import { TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";
import type { ByteReader, ByteWriter } from "./bytes.ts";
import type { SeriesType } from "./codes.ts";

/** What TsFile keeps about the non-null values of a page, a chunk or a series. */
export interface Statistics extends TimeRange, Measures {
  readonly count: number;
}

interface Measures {
  readonly first?: Value;
  readonly last?: Value;
  readonly min?: Value;
  readonly max?: Value;
  /** A bigint for the types whose sum is stored as an integer. */
  readonly sum?: number | bigint;
}

export const NO_STATISTICS: Statistics = { count: 0, start: TIME_MAX, end: TIME_MIN };

type Primitive = "u8" | "i32" | "i64" | "f32" | "f64" | "text";
type Layout = readonly (readonly [keyof Measures, Primitive])[];

const BLANKS: Record<Primitive, Value> = { u8: 0, i32: 0, i64: 0n, f32: 0, f64: 0, text: "" };

const ends = (value: Primitive): Layout => [
  ["first", value],
  ["last", value],
];
const extremes = (value: Primitive): Layout => [
  ["min", value],
  ["max", value],
];
const numeric = (value: Primitive, sum: Primitive): Layout => [
  ...extremes(value),
  ...ends(value),
  ["sum", sum],
];

const LAYOUTS: Record<SeriesType, Layout> = {
  BOOLEAN: [...ends("u8"), ["sum", "i64"]],
  INT32: numeric("i32", "i64"),
  DATE: numeric("i32", "i64"),
  INT64: numeric("i64", "f64"),
  TIMESTAMP: numeric("i64", "f64"),
  FLOAT: numeric("f32", "f64"),
  DOUBLE: numeric("f64", "f64"),
  TEXT: ends("text"),
  STRING: [...ends("text"), ...extremes("text")],
  BLOB: [],
  VECTOR: [],
};

export function writeStatistics(out: ByteWriter, type: SeriesType, statistics: Statistics): void {
  out.uvarint(statistics.count);
  out.i64(statistics.start);
  out.i64(statistics.end);
  for (const [measure, primitive] of LAYOUTS[type]) {
    out[primitive]((statistics[measure] ?? BLANKS[primitive]) as never);
  }
}

const WIDTHS = { u8: 1, i32: 4, i64: 8, f32: 4, f64: 8 };

export function readStatistics(input: ByteReader, type: SeriesType): Statistics {
  const count = input.uvarint();
  const start = input.i64();
  const end = input.i64();
  // The commonest type by far, and a query may read the statistics of thousands of chunks.
  if (type === "DOUBLE") {
    const at = input.take(40);
    const { view } = input;
    return {
      count,
      start,
      end,
      min: view.getFloat64(at),
      max: view.getFloat64(at + 8),
      first: view.getFloat64(at + 16),
      last: view.getFloat64(at + 24),
      sum: view.getFloat64(at + 32),
    };
  }
  const statistics = { count, start, end };
  for (const [measure, primitive] of LAYOUTS[type]) {
    (statistics as Partial<Record<keyof Measures, Value>>)[measure] = input[primitive]();
  }
  return statistics;
}

export function skipStatistics(input: ByteReader, type: SeriesType): void {
  input.uvarint();
  input.take(type === "DOUBLE" ? 56 : 16);
  if (type === "DOUBLE") return;
  for (const [, primitive] of LAYOUTS[type]) {
    input.take(primitive === "text" ? input.i32() : WIDTHS[primitive]);
  }
}

/** The order of UTF-8 bytes, which puts surrogate pairs after every other character. */
function textPrecedes(a: string, b: string): boolean {
  const shared = Math.min(a.length, b.length);
  let at = 0;
  while (at < shared && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) < (b.codePointAt(at) ?? -1);
}

/** Whether `candidate` replaces `held` as the least (or greatest) value. Any value beats a NaN. */
function beats(candidate: Value | undefined, held: Value | undefined, least: boolean): boolean {
  if (candidate === undefined || held === undefined) return false;
  if (typeof candidate === "string" && typeof held === "string") {
    return least ? textPrecedes(candidate, held) : textPrecedes(held, candidate);
  }
  return Number.isNaN(held) || (least ? candidate < held : candidate > held);
}

/** `later` covers times after those of `earlier`. */
export function mergeStatistics(earlier: Statistics, later: Statistics): Statistics {
  if (earlier.count === 0) return later;
  if (later.count === 0) return earlier;
  return {
    count: earlier.count + later.count,
    start: earlier.start,
    end: later.end,
    first: earlier.first,
    last: later.last,
    min: beats(later.min, earlier.min, true) ? later.min : earlier.min,
    max: beats(later.max, earlier.max, false) ? later.max : earlier.max,
    sum:
      typeof earlier.sum === "bigint"
        ? earlier.sum + BigInt(later.sum ?? 0)
        : (earlier.sum ?? 0) + Number(later.sum ?? 0),
  };
}

function measureNumbers(values: Uint8Array | Int32Array | Float32Array | Float64Array): Measures {
  let min = Number.POSITIVE_INFINITY;
  let max = Number.NEGATIVE_INFINITY;
  let sum = 0;
  for (let index = 0; index < values.length; index++) {
    const value = values[index];
    if (value < min) min = value;
    if (value > max) max = value;
    sum += value;
  }
  if (min > max) return { min: Number.NaN, max: Number.NaN, sum };
  // A page's sum of 32-bit integers is far below 2^53, so it is exact.
  const whole = values instanceof Int32Array || values instanceof Uint8Array;
  return { min, max, sum: whole ? BigInt(sum) : sum };
}

function measureLongs(values: BigInt64Array): Measures {
  const words = wordsOf(values);
  let min = 0;
  let max = 0;
  let sum = 0;
  for (let at = 0; at < words.length; at += 2) {
    const low = words[at];
    const high = words[at + 1];
    if (isLess(high, low, words[min + 1], words[min])) min = at;
    if (isLess(words[max + 1], words[max], high, low)) max = at;
    sum += high * 2 ** 32 + (low >>> 0);
  }
  return { min: values[min / 2], max: values[max / 2], sum };
}

function measureTexts(values: readonly string[]): Measures {
  let min = values[0];
  let max = values[0];
  for (const value of values) {
    if (textPrecedes(value, min)) min = value;
    else if (textPrecedes(max, value)) max = value;
  }
  return { min, max };
}

/** The statistics of one page: one or more values, the first at `start` and the last at `end`. */
export function measurePage(
  type: SeriesType,
  values: Values,
  start: bigint,
  end: bigint,
): Statistics {
  const count = values.length;
  if (LAYOUTS[type].length === 0) return { count, start, end };
  let measures: Measures = {};
  if (values instanceof BigInt64Array) measures = measureLongs(values);
  else if (!Array.isArray(values)) measures = measureNumbers(values);
  else if (type === "STRING") measures = measureTexts(values as string[]);
  const { min, max, sum } = measures;
  return { count, start, end, first: values[0], last: values[count - 1], min, max, sum };
}

export function summaryOf(name: string, type: DataType, statistics: Statistics): FieldSummary {
  const { count, start, end, first, last, min, max, sum } = statistics;
  const range = { start, end };
  // A NaN among the values always shows in the sum, and writers differ on its place in the order.
  if (Number.isNaN(sum)) return { name, type, count, range, first, last };
  const total = typeof sum === "bigint" ? Number(sum) : sum;
  return { name, type, count, range, first, last, min, max, sum: total };
}
