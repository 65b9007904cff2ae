import { fail } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import { MIRRORED } from "../../core/statement/expression.ts";
import type { Comparison } from "../../core/statement/select.ts";
import type { Value } from "../../core/tablet.ts";
import { type Cell, nullsOfAny, type Vector } from "../batch.ts";
import { HOLDS } from "../expression/bounds.ts";
import { describe } from "../expression/describe.ts";
import { adapt, adaptNumber } from "../expression/literals.ts";
import {
  type Constant,
  isFixed,
  isNullLiteral,
  type Kernel,
  logic,
  type Typed,
} from "../expression/typed.ts";
import { compareValues, keyOfCell, orderValues } from "../order.ts";
import { areComparable, commonType } from "../types.ts";
import { callOf, doublesOf, eachRow, subjectOf } from "./call.ts";

// In these loops `less`, `equal` and `greater` are what each order gives, and `flip` turns = into !=,
// which is true of NaN. They have no branch, since readings make one unpredictable.

function compareDoubles(
  a: Vector,
  b: Vector,
  [less, equal, greater, flip]: number[],
  out: Uint8Array,
): void {
  const [x, y, i, j] = [doublesOf(a), doublesOf(b), a.mask, b.mask];
  for (let row = 0; row < out.length; row++) {
    const p = x[row & i];
    const q = y[row & j];
    out[row] = ((+(p < q) & less) | (+(p === q) & equal) | (+(p > q) & greater)) ^ flip;
  }
}

/** The usual filter. A loop for each operator does a third of the work of the one for all. */
const AGAINST_NUMBER: Record<Comparison, (x: Float64Array, q: number, out: Uint8Array) => void> = {
  "<": (x, q, out) => {
    for (let row = 0; row < out.length; row++) out[row] = +(x[row] < q);
  },
  "<=": (x, q, out) => {
    for (let row = 0; row < out.length; row++) out[row] = +(x[row] <= q);
  },
  ">": (x, q, out) => {
    for (let row = 0; row < out.length; row++) out[row] = +(x[row] > q);
  },
  ">=": (x, q, out) => {
    for (let row = 0; row < out.length; row++) out[row] = +(x[row] >= q);
  },
  "=": (x, q, out) => {
    for (let row = 0; row < out.length; row++) out[row] = +(x[row] === q);
  },
  "!=": (x, q, out) => {
    for (let row = 0; row < out.length; row++) out[row] = +(x[row] !== q);
  },
};

function compareLongs(
  a: Vector,
  b: Vector,
  [less, equal, greater, flip]: number[],
  out: Uint8Array,
): void {
  const [x, y, i, j] = [a.values as BigInt64Array, b.values as BigInt64Array, a.mask, b.mask];
  for (let row = 0; row < out.length; row++) {
    const p = x[row & i];
    const q = y[row & j];
    out[row] = ((+(p < q) & less) | (+(p === q) & equal) | (+(p > q) & greater)) ^ flip;
  }
}

export function comparisonKernel(operator: Comparison): Kernel {
  const holds = HOLDS[operator];
  const outcomes = operator === "!=" ? [0, 1, 0, 1] : [+holds(-1), +holds(0), +holds(1), 0];
  const general = eachRow("BOOLEAN", (a: Value, b: Value) => holds(compareValues(a, b)));
  return (args, length) => {
    const [a, b] = args;
    const [isLong, isOtherLong] = args.map(({ values }) => values instanceof BigInt64Array);
    if (Array.isArray(a.values) || isLong !== isOtherLong) return general(args, length);
    const mask = (a.mask | b.mask) as Vector["mask"];
    const values = new Uint8Array(mask === 0 ? 1 : length);
    if (isLong) compareLongs(a, b, outcomes, values);
    else if (b.mask === 0) AGAINST_NUMBER[operator](doublesOf(a), doublesOf(b)[0], values);
    else compareDoubles(a, b, outcomes, values);
    return { type: "BOOLEAN", values, nulls: nullsOfAny(args, values.length), mask };
  };
}

/** Both, with a constant in the form of the other. */
export function comparable(first: Typed, second: Typed, clock: Clock): [Typed, Typed] {
  const adapted = (typed: Typed, other: Typed): Typed =>
    other.kind === "constant" && other.literal && !isNullLiteral(typed)
      ? typed
      : adaptNumber(adapt(typed, other.type, clock), other.type);
  const [left, right] = [adapted(first, second), adapted(second, first)];
  if (areComparable(left.type, right.type)) return [left, right];
  fail("SQL_SEMANTIC", `${subjectOf(left)} and ${subjectOf(right)}, so they cannot be compared.`);
}

export function compare(operator: Comparison, first: Typed, second: Typed, clock: Clock): Typed {
  if (isFixed(first) && !isFixed(second)) {
    return compare(MIRRORED[operator], second, first, clock);
  }
  return callOf(operator, "BOOLEAN", comparable(first, second, clock), comparisonKernel(operator));
}

export function not(condition: Typed): Typed {
  return callOf("not", "BOOLEAN", [condition], ([vector]) => ({
    ...vector,
    values: (vector.values as Uint8Array).map((truth) => truth ^ 1),
  }));
}

export function isNull(arg: Typed): Typed {
  return callOf("is null", "BOOLEAN", [arg], ([{ nulls, mask }]) =>
    nulls
      ? { type: "BOOLEAN", values: nulls, nulls: null, mask }
      : { type: "BOOLEAN", values: Uint8Array.of(0), nulls: null, mask: 0 },
  );
}

export function isDistinct(first: Typed, second: Typed, clock: Clock): Typed {
  const differ = (a: Cell, b: Cell): boolean =>
    a === null || b === null ? a !== b : orderValues(a, b) !== 0;
  return callOf(
    "is distinct",
    "BOOLEAN",
    comparable(first, second, clock),
    eachRow("BOOLEAN", differ, true),
  );
}

export function among(subject: Typed, list: readonly Typed[], clock: Clock): Typed {
  const others = list.map((member) => comparable(subject, member, clock)[1]);
  // A set finds only constants that are held as the subject's values are.
  const isMember = (other: Typed): other is Constant =>
    other.kind === "constant" &&
    (other.type === subject.type || commonType(other.type, subject.type) === "STRING");
  const constants = others.filter(isMember);
  const members = constants.map(({ value }) => value).filter((value) => !Number.isNaN(value));
  const keys = new Set(members.map(keyOfCell));
  const miss = keys.has(null) ? null : false;
  const kernel = eachRow("BOOLEAN", (value: Value) => keys.has(keyOfCell(value)) || miss);
  const detail = JSON.stringify(constants.map(describe));
  return logic("or", [
    ...(constants.length > 0
      ? [callOf("in", "BOOLEAN", [subject], kernel, { members, detail })]
      : []),
    ...others
      .filter((other) => !isMember(other))
      .map((other) => compare("=", subject, other, clock)),
  ]);
}
