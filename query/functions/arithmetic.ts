import { fail } from "../../core/errors.ts";
import {
  addDuration,
  type Duration,
  dateOf,
  multiplyDuration,
  startOfDate,
} from "../../core/local-time.ts";
import type { Arithmetic } from "../../core/statement/select.ts";
import type { DataType } from "../../core/tablet.ts";
import { TICKS_PER_MS } from "../../core/time.ts";
import { nullsOfAny } from "../batch.ts";
import { adapt } from "../expression/literals.ts";
import { isNullLiteral, type Kernel, type Typed } from "../expression/typed.ts";
import { commonType, isInteger, isTime } from "../types.ts";
import { callOf, doublesOf, type Environment, eachRow, requireKind } from "./call.ts";
import { cast } from "./cast.ts";

const DIVISION_BY_ZERO = 751;

export function checkedInteger(value: bigint, type: DataType): bigint | number {
  const bits = type === "INT32" ? 32 : 64;
  if (BigInt.asIntN(bits, value) === value) return bits === 32 ? Number(value) : value;
  fail(
    "ARITHMETIC_ERROR",
    `The result ${value} is beyond ${type}. CAST an operand to a wider type.`,
  );
}

function divisor(value: bigint): bigint {
  if (value !== 0n) return value;
  fail("ARITHMETIC_ERROR", "An integer is divided by zero.", { iotdbCode: DIVISION_BY_ZERO });
}

const INTEGERS: Readonly<Record<Arithmetic, (a: bigint, b: bigint) => bigint>> = {
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / divisor(b),
  "%": (a, b) => a % divisor(b),
};

function integerKernel(operator: Arithmetic, type: DataType): Kernel {
  const apply = INTEGERS[operator];
  return eachRow(type, (a, b) => checkedInteger(apply(BigInt(a), BigInt(b)), type));
}

/** A double holds the exact result of two floats closely enough that rounding it again is right. */
function floatKernel(operator: Arithmetic, type: DataType): Kernel {
  return (args, length) => {
    const [a, b] = args.map(doublesOf);
    const [i, j] = args.map(({ mask }) => mask);
    const out = new Float64Array(length);
    if (operator === "+") for (let row = 0; row < length; row++) out[row] = a[row & i] + b[row & j];
    if (operator === "-") for (let row = 0; row < length; row++) out[row] = a[row & i] - b[row & j];
    if (operator === "*") for (let row = 0; row < length; row++) out[row] = a[row & i] * b[row & j];
    if (operator === "/") for (let row = 0; row < length; row++) out[row] = a[row & i] / b[row & j];
    if (operator === "%") for (let row = 0; row < length; row++) out[row] = a[row & i] % b[row & j];
    const values = type === "FLOAT" ? new Float32Array(out) : out;
    return { type, values, nulls: nullsOfAny(args, length), mask: -1 };
  };
}

/** A time or a date, plus or minus a number; null for any other operands. */
function timeArithmetic(
  operator: "+" | "-",
  left: Typed,
  right: Typed,
  clock: Environment,
): Typed | null {
  if (operator === "+" && isInteger(left.type) && !isInteger(right.type)) {
    return timeArithmetic(operator, right, left, clock);
  }
  const args = [left, right];
  if (operator === "-" && isTime(left.type) && right.type === "TIMESTAMP") {
    return callOf(operator, "INT64", args, integerKernel(operator, "INT64"));
  }
  if (!isInteger(right.type)) return null;
  if (left.type === "TIMESTAMP") {
    return callOf(operator, left.type, args, integerKernel(operator, left.type), {
      isRising: true,
    });
  }
  if (left.type !== "DATE") return null;
  // As in IoTDB, what is added to a date is milliseconds.
  const shift = (date: number, ms: number | bigint): number =>
    dateOf(
      INTEGERS[operator](startOfDate(date, clock), BigInt(ms) * TICKS_PER_MS[clock.precision]),
      clock,
    );
  return callOf(operator, "DATE", args, eachRow("DATE", shift));
}

export function arithmetic(
  operator: Arithmetic,
  first: Typed,
  second: Typed,
  environment: Environment,
): Typed {
  const isTree = environment.dialect === "tree";
  const [left, right] = [first, second].map((arg) => {
    if (isNullLiteral(arg)) return adapt(arg, "INT32", environment);
    return isTree && arg.type === "TIMESTAMP" ? cast(arg, "INT64", environment) : arg;
  });
  const ofTimes =
    (operator === "+" || operator === "-") && timeArithmetic(operator, left, right, environment);
  if (ofTimes) return ofTimes;
  for (const arg of [left, right]) requireKind(operator, arg, "number");
  const wider = commonType(left.type, right.type) as DataType;
  const divides = operator === "/" || operator === "%";
  const type = !isTree ? wider : divides && isInteger(wider) ? "INT64" : "DOUBLE";
  if (isInteger(type)) return callOf(operator, type, [left, right], integerKernel(operator, type));
  const args = [left, right].map((arg) => cast(arg, type, environment));
  return callOf(operator, type, args, floatKernel(operator, type));
}

export function negation(given: Typed): Typed {
  const { type } = given.type === "TIMESTAMP" ? given : requireKind("-", given, "number");
  const negate = (value: number | bigint): number | bigint =>
    isTime(type) ? checkedInteger(-BigInt(value), type) : -value;
  return callOf("negate", type, [given], eachRow(type, negate));
}

export function shiftByMonths(
  time: Typed,
  operator: "+" | "-",
  duration: Duration,
  clock: Environment,
): Typed {
  const shift = multiplyDuration(duration, operator === "+" ? 1 : -1);
  const arg = requireKind(`${operator} with months`, adapt(time, "TIMESTAMP", clock), "time");
  const add = (value: number | bigint): number | bigint =>
    checkedInteger(addDuration(BigInt(value), shift, clock), "TIMESTAMP");
  return callOf("add_months", "TIMESTAMP", [arg], eachRow("TIMESTAMP", add), {
    detail: `${shift.months} months ${shift.ticks}`,
  });
}
