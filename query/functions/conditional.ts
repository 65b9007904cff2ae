/** Functions that choose among their arguments. */
import { fail } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import type { DataType } from "../../core/tablet.ts";
import type { Cell } from "../batch.ts";
import { isNullLiteral, NULL, type Typed } from "../expression/typed.ts";
import { orderValues } from "../order.ts";
import { commonType, isNumeric } from "../types.ts";
import {
  callOf,
  checkArguments,
  type Environment,
  eachRow,
  type Invocation,
  requireKind,
  type ScalarFunction,
  subjectOf,
} from "./call.ts";
import { cast } from "./cast.ts";
import { compare } from "./comparison.ts";

export function condition(typed: Typed, user: string): Typed {
  return requireKind(user, typed, "boolean");
}

export function sharedType(user: string, all: readonly Typed[]): DataType {
  const [first = NULL, ...rest] = all.filter((typed) => !isNullLiteral(typed));
  return rest.reduce(
    (type, typed) =>
      commonType(type, typed.type) ??
      fail(
        "SQL_SEMANTIC",
        `${user} needs values of one type, but ${subjectOf(first)} and ${subjectOf(typed)}.`,
      ),
    first.type,
  );
}

function unify(call: Invocation, args: readonly Typed[], clock: Clock): Typed[] {
  if (args.length < 2) fail("SQL_SEMANTIC", `${call.written}() takes at least 2 arguments.`);
  const type = sharedType(`${call.written}()`, args);
  return args.map((arg) => cast(arg, type, clock));
}

/** CASE: each condition and its result, and then any ELSE. */
export function choose(given: readonly Typed[], environment: Environment): Typed {
  const parts = given.length % 2 === 0 ? [...given, NULL] : given;
  const isResult = (_: Typed, at: number): boolean => at % 2 === 1 || at === parts.length - 1;
  const shared = sharedType("CASE", parts.filter(isResult));
  const type = environment.dialect === "tree" && isNumeric(shared) ? "DOUBLE" : shared;
  const args = parts.map((part, at) =>
    isResult(part, at) ? cast(part, type, environment) : condition(part, "WHEN"),
  );
  return { kind: "call", type, name: "case", args };
}

/** Nulls are skipped, and of the others the first is kept that none `beats`. */
function best(beats: (order: number) => boolean): ScalarFunction {
  const keep = (...cells: Cell[]): Cell =>
    cells.reduce((held, cell) =>
      held === null || (cell !== null && beats(orderValues(cell, held))) ? cell : held,
    );
  return (given, call, clock) => {
    const args = unify(call, given, clock);
    return callOf(call.name, args[0].type, args, eachRow(args[0].type, keep, true));
  };
}

export const CONDITIONAL_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  coalesce: best(() => false),
  greatest: best((order) => order > 0),
  least: best((order) => order < 0),
  if: (args, call, environment) =>
    choose(checkArguments(call, args, ["boolean", "any", "any?"]), environment),
  nullif(args, call, environment) {
    const [value, other] = checkArguments(call, args, ["any", "any"]);
    return choose([compare("=", value, other, environment), NULL, value], environment);
  },
};
