/** Gives a written expression its types. Whoever plans the clause says what its names mean. */

import { fail, quoted } from "../../core/errors.ts";
import { PLANNED_PARTS_MAX } from "../../core/limits.ts";
import { isComparison } from "../../core/statement/expression.ts";
import type { Expression, Operation } from "../../core/statement/select.ts";
import { arithmetic, negation, shiftByMonths } from "../functions/arithmetic.ts";
import type { Environment } from "../functions/call.ts";
import { cast } from "../functions/cast.ts";
import { among, compare, isDistinct, isNull, not } from "../functions/comparison.ts";
import { choose, condition } from "../functions/conditional.ts";
import { callScalar } from "../functions/index.ts";
import { like, matches } from "../functions/patterns.ts";
import { constantOf } from "./literals.ts";
import { type Call, type Column, constant, logic, type Typed } from "./typed.ts";

export interface Binder extends Environment {
  /** Asked first about every part. It answers for names, aggregates and subqueries. */
  resolve(expression: Expression): Typed | undefined;
  /** The time of the one table that `value` comes from, where a join has several times. */
  ownTime?(value: Typed): Column | undefined;
}

function bindOperation({ operator, operands }: Operation, binder: Binder): Typed {
  const [subject, shift] = operands;
  if (
    (operator === "+" || operator === "-") &&
    shift.kind === "duration" &&
    shift.duration.months > 0
  ) {
    return shiftByMonths(bind(subject, binder), operator, shift.duration, binder);
  }
  const args = operands.map((operand) => bind(operand, binder));
  const [left, right, third] = args;
  if (isComparison(operator)) return compare(operator, left, right, binder);
  switch (operator) {
    case "and":
    case "or":
      return logic(
        operator,
        args.map((arg) => condition(arg, operator.toUpperCase())),
      );
    case "not":
      return not(condition(left, "NOT"));
    case "negate":
      return negation(left);
    case "between":
      return logic("and", [compare(">=", left, right, binder), compare("<=", left, third, binder)]);
    case "in":
      return among(left, args.slice(1), binder);
    case "like":
      return like(left, right, third, binder);
    case "regexp":
      return matches(left, right, "part");
    case "is null":
      return isNull(left);
    case "is distinct":
      return isDistinct(left, right, binder);
    case "||":
      return callScalar({ name: "concat", written: "||", options: [] }, args, binder);
    default:
      return arithmetic(operator, left, right, binder);
  }
}

function bindPart(expression: Expression, binder: Binder): Typed {
  const resolved = binder.resolve(expression);
  if (resolved) return resolved;
  const all = (operands: readonly Expression[]): Typed[] => operands.map((it) => bind(it, binder));
  switch (expression.kind) {
    case "literal":
      return constantOf(expression.literal, binder.dialect);
    case "duration": {
      const { months, ticks } = expression.duration;
      if (months === 0) return constant("INT64", ticks);
      return fail("SQL_SEMANTIC", "Months and years can only be added to a time or taken from it.");
    }
    case "operation": {
      const typed = bindOperation(expression, binder);
      return expression.isNegated ? not(typed) : typed;
    }
    case "case":
      return choose(all(expression.operands), binder);
    case "cast":
      return cast(bind(expression.operands[0], binder), expression.type, binder, expression.isTry);
    case "call": {
      const [first, ...rest] = expression.operands;
      if (expression.isDistinct || expression.over) {
        fail(
          "SQL_SEMANTIC",
          `${quoted(expression.written)} is neither an aggregate nor a window function.`,
        );
      }
      // An interval with months has no value, so it goes to the function as it is.
      if (first?.kind !== "duration" || !expression.name.startsWith("date_bin")) {
        return callScalar(expression, all(expression.operands), binder);
      }
      return callScalar({ ...expression, interval: first.duration }, all(rest), binder);
    }
    case "word":
      return fail("SQL_SEMANTIC", `${quoted(expression.word)} cannot stand here.`);
    default:
      fail("SQL_SEMANTIC", `A ${expression.kind} cannot stand here.`);
  }
}

export function requireFewParts(parts: number): void {
  if (parts <= PLANNED_PARTS_MAX) return;
  fail(
    "TOO_LARGE",
    `A query's expressions have at most ${PLANNED_PARTS_MAX} parts, counting an alias, a view, a WITH or an operand anew at each use.`,
  );
}

const sizes = new WeakMap<Call, number>();

/** An argument that is shared counts each time, as it does for whatever walks the tree. */
function sizeOf(typed: Typed): number {
  if (typed.kind !== "call") return 1;
  const size = sizes.get(typed) ?? typed.args.reduce((sum, arg) => sum + sizeOf(arg), 1);
  sizes.set(typed, size);
  return size;
}

export function bind(expression: Expression, binder: Binder): Typed {
  const typed = bindPart(expression, binder);
  requireFewParts(sizeOf(typed));
  return typed;
}

/** For WHERE, HAVING and ON, which `clause` names. */
export function bindCondition(expression: Expression, binder: Binder, clause: string): Typed {
  return condition(bind(expression, binder), clause);
}
