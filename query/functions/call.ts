/** What every function is made with. */
import { fail, quoted } from "../../core/errors.ts";
import type { Clock, Duration } from "../../core/local-time.ts";
import type { FunctionCall } from "../../core/statement/select.ts";
import {
  allocateValues,
  type DataType,
  isText,
  isTextOrBlob,
  type Model,
  setValue,
  type Value,
} from "../../core/tablet.ts";
import { type Cell, cellOf, nullsOfAny, type Vector } from "../batch.ts";
import { describe } from "../expression/describe.ts";
import {
  type Call,
  type Column,
  constant,
  fold,
  isNullLiteral,
  type Kernel,
  type Typed,
} from "../expression/typed.ts";
import { isInteger, isNumeric, isTime } from "../types.ts";

export interface Environment extends Clock {
  readonly dialect: Model;
  /** The time of each row, where the rows have one. */
  readonly time?: Column;
}

export interface Invocation extends Pick<FunctionCall, "name" | "written" | "options"> {
  /** The first argument of `date_bin`. */
  readonly interval?: Duration;
}

export type ScalarFunction = (
  args: readonly Typed[],
  call: Invocation,
  environment: Environment,
) => Typed;

const KINDS = {
  number: { label: "a number", accepts: isNumeric, ofNull: "DOUBLE" },
  integer: { label: "an integer", accepts: isInteger, ofNull: "INT64" },
  text: { label: "text", accepts: isText, ofNull: "STRING" },
  time: { label: "a time", accepts: isTime, ofNull: "TIMESTAMP" },
  boolean: {
    label: "a BOOLEAN",
    accepts: (type: DataType) => type === "BOOLEAN",
    ofNull: "BOOLEAN",
  },
  bytes: {
    label: "text or a BLOB",
    accepts: isTextOrBlob,
    ofNull: "BLOB",
  },
  any: { label: "a value", accepts: () => true, ofNull: "STRING" },
} as const;

export type Kind = keyof typeof KINDS;
/** With a question mark it may be left out. */
export type Parameter = Kind | `${Kind}?`;

export function subjectOf(typed: Typed): string {
  return `${quoted(describe(typed))} is ${typed.type}`;
}

/** `user` opens the message, as in "sum()". */
export function requireKind(user: string, arg: Typed, kind: Kind): Typed {
  const { label, accepts, ofNull } = KINDS[kind];
  if (isNullLiteral(arg) && kind !== "any") return constant(ofNull, null);
  return accepts(arg.type)
    ? arg
    : fail("SQL_SEMANTIC", `${user} takes ${label}, and ${subjectOf(arg)}.`);
}

export function checkArguments(
  { written }: Pick<Invocation, "written">,
  args: readonly Typed[],
  parameters: readonly Parameter[],
): Typed[] {
  const least = parameters.filter((parameter) => !parameter.endsWith("?")).length;
  if (args.length < least || args.length > parameters.length) {
    const count = least === parameters.length ? least : `${least} to ${parameters.length}`;
    fail(
      "SQL_SEMANTIC",
      `${written}() takes ${count} argument${count === 1 ? "" : "s"}, and is given ${args.length}.`,
    );
  }
  return args.map((arg, at) =>
    requireKind(`${written}()`, arg, parameters[at].replace("?", "") as Kind),
  );
}

export function constantArgument(what: string, arg: Typed): Value {
  if (arg.kind === "constant" && arg.value !== null) return arg.value;
  fail("SQL_SEMANTIC", `${what} must be a constant, and ${quoted(describe(arg))} is none.`);
}

export function optionOf(
  { options }: Pick<Invocation, "options">,
  key: string,
): string | undefined {
  return options.find(([given]) => given.toLowerCase() === key.toLowerCase())?.[1];
}

export function requireOption(call: Invocation, key: string): string {
  return (
    optionOf(call, key) ?? fail("SQL_SEMANTIC", `${call.written}() needs the option '${key}'='…'.`)
  );
}

export function callOf(
  name: string,
  type: DataType,
  args: readonly Typed[],
  kernel: Kernel,
  more: Partial<Call> = {},
): Typed {
  return fold({ kind: "call", type, name, args, kernel: () => kernel, ...more });
}

// biome-ignore lint/suspicious/noExplicitAny: the arguments' types were checked when they were bound.
export type Compute = (...values: any[]) => Cell | boolean;

/** A kernel that works row by row. A null argument gives null, unless it `takesNulls`. */
export function eachRow(type: DataType, compute: Compute, takesNulls = false): Kernel {
  return (args, rows) => {
    const mask = args.some((arg) => arg.mask !== 0) ? -1 : 0;
    const length = mask === 0 ? 1 : rows;
    const values = allocateValues(type, length);
    let nulls = takesNulls ? null : (nullsOfAny(args, length)?.slice() ?? null);
    const cells: Cell[] = args.map(() => null);
    for (let row = 0; row < length; row++) {
      if (nulls?.[row]) continue;
      for (let at = 0; at < args.length; at++) cells[at] = cellOf(args[at], row);
      const value = compute(...cells);
      if (value !== null) setValue(values, row, typeof value === "boolean" ? Number(value) : value);
      else {
        nulls ??= new Uint8Array(length);
        nulls[row] = 1;
      }
    }
    return { type, values, nulls, mask };
  };
}

/** A function of one row's values, which gives null when any is null. */
export function scalar(
  parameters: readonly Parameter[],
  type: DataType,
  compute: Compute,
): ScalarFunction {
  return (args, call) =>
    callOf(call.name, type, checkArguments(call, args, parameters), eachRow(type, compute));
}

/** The slots of a vector of numbers. */
export function doublesOf({ values }: Vector): Float64Array {
  if (values instanceof Float64Array) return values;
  if (!(values instanceof BigInt64Array)) return new Float64Array(values as Int32Array);
  const doubles = new Float64Array(values.length);
  for (let at = 0; at < values.length; at++) doubles[at] = Number(values[at]);
  return doubles;
}
