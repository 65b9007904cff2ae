/** What a condition tells about rows that have not been read. */
import { isComparison } from "../../core/statement/expression.ts";
import { rangesWhere } from "../../core/statement/instant.ts";
import type { Comparison } from "../../core/statement/select.ts";
import type { Value } from "../../core/tablet.ts";
import { ALL_TIME, intersectRanges, TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";
import type { Cell } from "../batch.ts";
import { compareValues } from "../order.ts";
import type { Call, Column, Typed } from "./typed.ts";

/** What is known of one column over some rows. */
export interface Bounds {
  readonly mayBeNull: boolean;
  readonly mayHaveValue: boolean;
  /** Both are absent when they are not known. */
  readonly min?: Value;
  readonly max?: Value;
}

export const UNBOUNDED: Bounds = { mayBeNull: true, mayHaveValue: true };
export const ALL_NULL: Bounds = { mayBeNull: true, mayHaveValue: false };
export const NO_TIME: TimeRange = { start: TIME_MAX, end: TIME_MIN };

export const HOLDS: Readonly<Record<Comparison, (order: number) => boolean>> = {
  "=": (order) => order === 0,
  "!=": (order) => order !== 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
};

// SQL's three truth values, ordered so that AND is the least and OR the greatest.
const FALSE = 0;
const UNKNOWN = 1;
const TRUE = 2;

type Truths = readonly [least: number, greatest: number];
type BoundsOf = (column: Column) => Bounds;

/** A comparison keeps any constant on its right. */
function comparedWith({ name, args }: Call): { operator: Comparison; value: Cell } | null {
  const [, right] = args;
  return isComparison(name) && right.kind === "constant"
    ? { operator: name, value: right.value }
    : null;
}

function isWithin(value: Value, min: Value, max: Value): boolean {
  return compareValues(min, value) <= 0 && compareValues(value, max) <= 0;
}

/** Every truth value that a test of one column can have for values from `min` to `max`. */
function truthsBetween(test: Call, min: Value, max: Value): readonly number[] {
  if (test.members) {
    const miss = test.members.includes(null) ? UNKNOWN : FALSE;
    return test.members.some((it) => it !== null && isWithin(it, min, max)) ? [miss, TRUE] : [miss];
  }
  const { operator, value } = comparedWith(test) ?? {};
  if (!operator || value === undefined) return [FALSE, TRUE];
  if (value === null) return [UNKNOWN];
  return (isWithin(value, min, max) ? [min, value, max] : [min, max]).map((cell) =>
    HOLDS[operator](compareValues(cell, value)) ? TRUE : FALSE,
  );
}

function truthsOfTest(test: Call, { mayBeNull, mayHaveValue, min, max }: Bounds): Truths {
  if (test.name === "is null") return [mayHaveValue ? FALSE : TRUE, mayBeNull ? TRUE : FALSE];
  if (!test.members && !isComparison(test.name)) return [FALSE, TRUE];
  const isKnown = min !== undefined && max !== undefined;
  const ofValues = isKnown ? truthsBetween(test, min, max) : [FALSE, TRUE];
  const all = [...(mayBeNull ? [UNKNOWN] : []), ...(mayHaveValue ? ofValues : [])];
  return [Math.min(...all), Math.max(...all)];
}

function truthsOf(condition: Typed, boundsOf: BoundsOf): Truths {
  if (condition.kind === "constant") {
    const truth = condition.value === null ? UNKNOWN : condition.value ? TRUE : FALSE;
    return [truth, truth];
  }
  if (condition.kind === "column") {
    return boundsOf(condition).mayHaveValue ? [FALSE, TRUE] : [UNKNOWN, UNKNOWN];
  }
  const { name, args } = condition;
  if (name === "and" || name === "or") {
    const choose = name === "and" ? Math.min : Math.max;
    return args
      .map((arg) => truthsOf(arg, boundsOf))
      .reduce((a, b) => [choose(a[0], b[0]), choose(a[1], b[1])]);
  }
  if (name === "not") {
    const [least, greatest] = truthsOf(args[0], boundsOf);
    return [TRUE - greatest, TRUE - least];
  }
  return args[0]?.kind === "column" ? truthsOfTest(condition, boundsOf(args[0])) : [FALSE, TRUE];
}

/** Which of the rows within these bounds pass. "some" is also the answer where it cannot be told. */
export function rowsPassing(condition: Typed, boundsOf: BoundsOf): "none" | "some" | "all" {
  const [least, greatest] = truthsOf(condition, boundsOf);
  return greatest < TRUE ? "none" : least === TRUE ? "all" : "some";
}

export function hull(ranges: readonly TimeRange[]): TimeRange {
  let { start, end } = NO_TIME;
  for (const range of ranges) {
    if (range.start > range.end) continue;
    if (range.start < start) start = range.start;
    if (range.end > end) end = range.end;
  }
  return { start, end };
}

/** No row whose `time` lies outside this range passes. */
export function timeRangeOf(condition: Typed, time: Column): TimeRange {
  if (condition.kind === "constant") return condition.value ? ALL_TIME : NO_TIME;
  if (condition.kind === "column") return ALL_TIME;
  const { name, args, members } = condition;
  if (name === "and") return args.map((arg) => timeRangeOf(arg, time)).reduce(intersectRanges);
  if (name === "or") return hull(args.map((arg) => timeRangeOf(arg, time)));
  if (args[0]?.kind !== "column" || args[0].id !== time.id) return ALL_TIME;
  if (members)
    return hull(members.flatMap((it) => (typeof it === "bigint" ? { start: it, end: it } : [])));
  const compared = comparedWith(condition);
  if (compared?.value === null) return NO_TIME;
  return typeof compared?.value === "bigint"
    ? hull(rangesWhere(compared.operator, compared.value))
    : ALL_TIME;
}

/** The only values of `column` with which a row can pass; null when it may with any. */
export function valuesAllowed(condition: Typed, column: Column): readonly Cell[] | null {
  if (condition.kind !== "call") return null;
  const { name, args, members } = condition;
  if (name === "and") return args.map((arg) => valuesAllowed(arg, column)).find(Boolean) ?? null;
  if (name === "or") {
    const each = args.map((arg) => valuesAllowed(arg, column));
    return each.every((values) => values !== null) ? each.flat() : null;
  }
  if (args[0]?.kind !== "column" || args[0].id !== column.id) return null;
  if (name === "is null") return [null];
  const compared = comparedWith(condition);
  return members ?? (compared?.operator === "=" ? [compared.value] : null);
}
