import { fail } from "../../core/errors.ts";
import type { DataType } from "../../core/tablet.ts";
import { constant, type Kernel } from "../expression/typed.ts";
import { isInteger } from "../types.ts";
import { checkedInteger } from "./arithmetic.ts";
import { callOf, checkArguments, doublesOf, eachRow, type ScalarFunction, scalar } from "./call.ts";

type Integer = number | bigint;

function ofDouble(compute: (value: number) => number): ScalarFunction {
  const kernel: Kernel = ([vector]) => ({
    ...vector,
    type: "DOUBLE",
    values: doublesOf(vector).map((it) => compute(it)),
  });
  return (args, call) =>
    callOf(call.name, "DOUBLE", checkArguments(call, args, ["number"]), kernel);
}

function keepingType(
  ofInteger: (value: bigint) => bigint,
  ofFloat: (value: number) => number,
): ScalarFunction {
  return (given, call) => {
    const args = checkArguments(call, given, ["number"]);
    const { type } = args[0];
    const compute = (value: Integer): Integer =>
      isInteger(type) ? checkedInteger(ofInteger(BigInt(value)), type) : ofFloat(value as number);
    return callOf(call.name, type, args, eachRow(type, compute));
  };
}

function roundToEven(value: number): number {
  const rounded = Math.round(value);
  return rounded - value === 0.5 && rounded % 2 !== 0
    ? Math.sign(value) * Math.abs(rounded - 1)
    : rounded;
}

export const MATH_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  ...Object.fromEntries(
    (
      [
        "sin",
        "cos",
        "tan",
        "asin",
        "acos",
        "atan",
        "sinh",
        "cosh",
        "tanh",
        "ceil",
        "floor",
        "exp",
        "log10",
        "sqrt",
      ] as const
    ).map((name) => [name, ofDouble(Math[name])]),
  ),
  ln: ofDouble(Math.log),
  degrees: ofDouble((radians) => radians * (180 / Math.PI)),
  radians: ofDouble((degrees) => degrees * (Math.PI / 180)),
  abs: keepingType((value) => (value < 0n ? -value : value), Math.abs),
  round: scalar(["number", "integer?"], "DOUBLE", (value: Integer, places: Integer = 0) => {
    const scale = Number(`1e${places}`);
    return roundToEven(Number(value) * scale) / scale;
  }),
  power: scalar(
    ["number", "number"],
    "DOUBLE",
    (base: Integer, exponent: Integer) => Number(base) ** Number(exponent),
  ),
};

/** The tree dialect's constants are given in each row in which any of the arguments has a value. */
function inRowsOf(value: number): ScalarFunction {
  const kernel = eachRow(
    "DOUBLE",
    (...cells) => (cells.some((cell) => cell !== null) ? value : null),
    true,
  );
  return (args, call) => callOf(call.name, "DOUBLE", args, kernel);
}

export const TREE_MATH_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  sign: ofDouble(Math.sign),
  pi: inRowsOf(Math.PI),
  e: inRowsOf(Math.E),
};

function bitwise(compute: (a: bigint, b: bigint) => bigint): ScalarFunction {
  return scalar(["integer", "integer"], "INT64", (a: Integer, b: Integer) =>
    compute(BigInt(a), BigInt(b)),
  );
}

function shift(compute: (value: bigint, by: bigint, bits: number) => bigint): ScalarFunction {
  return (given, call) => {
    const args = checkArguments(call, given, ["integer", "integer"]);
    const type: DataType = args[0].type;
    const bits = type === "INT32" ? 32 : 64;
    const shifted = (value: Integer, by: Integer): Integer => {
      const distance = by < 0 || by > bits ? BigInt(bits) : BigInt(by);
      return checkedInteger(BigInt.asIntN(bits, compute(BigInt(value), distance, bits)), type);
    };
    return callOf(call.name, type, args, eachRow(type, shifted));
  };
}

function countBits(value: Integer, width: Integer): bigint {
  const bits = Number(width);
  if (bits < 2 || bits > 64 || BigInt.asIntN(bits, BigInt(value)) !== BigInt(value)) {
    fail(
      "SQL_SEMANTIC",
      `bit_count() takes 2 to 64 bits that can hold the number, and is given ${value} in ${bits}.`,
    );
  }
  return BigInt(BigInt.asUintN(bits, BigInt(value)).toString(2).replaceAll("0", "").length);
}

function fixed(value: number): ScalarFunction {
  return (args, call) => {
    checkArguments(call, args, []);
    return constant("DOUBLE", value);
  };
}

export const TABLE_MATH_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  sign: keepingType((value) => BigInt(Math.sign(Number(value))), Math.sign),
  pi: fixed(Math.PI),
  e: fixed(Math.E),
  bit_count: scalar(["integer", "integer"], "INT64", countBits),
  bitwise_and: bitwise((a, b) => a & b),
  bitwise_or: bitwise((a, b) => a | b),
  bitwise_xor: bitwise((a, b) => a ^ b),
  bitwise_not: scalar(["integer"], "INT64", (value: Integer) => ~BigInt(value)),
  bitwise_left_shift: shift((value, by) => value << by),
  bitwise_right_shift: shift((value, by, bits) => BigInt.asUintN(bits, value) >> by),
  bitwise_right_shift_arithmetic: shift((value, by) => value >> by),
};
