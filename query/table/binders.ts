/** Binds the expressions of one SELECT, and gathers the subqueries within them. */
import { fail } from "../../core/errors.ts";
import type { Expression, FunctionCall, Subquery as Written } from "../../core/statement/select.ts";
import { AGGREGATES } from "../aggregates/index.ts";
import { type Binder, bind, requireFewParts } from "../expression/bind.ts";
import { constant, newColumn, outerValue, type Typed } from "../expression/typed.ts";
import { cast } from "../functions/cast.ts";
import { comparable } from "../functions/comparison.ts";
import { assign, extend } from "../plan/build.ts";
import type { Plan, Subquery } from "../plan/plan.ts";
import { commonType, isInteger, isNumeric } from "../types.ts";
import { WINDOW_FUNCTIONS } from "../windows/functions.ts";
import {
  type Enclosing,
  type Field,
  ownTimeOf,
  resolveColumn,
  type Scope,
  timeOf,
} from "./scope.ts";

export function isAggregateCall(expression: Expression): boolean {
  return expression.kind === "call" && !expression.over && AGGREGATES.table.has(expression.name);
}

export function isWindowCall(expression: Expression): boolean {
  return (
    expression.kind === "call" &&
    (expression.over !== undefined || WINDOW_FUNCTIONS.has(expression.name))
  );
}

export class Binders {
  readonly fields: readonly Field[];
  readonly #scope: Scope;
  readonly #first: Subquery[] = [];

  constructor(fields: readonly Field[], scope: Scope) {
    this.fields = fields;
    this.#scope = scope;
  }

  /**
   * Subqueries that must run for each row go to `applies`. `ofCalls` binds aggregates and window
   * functions, and without it they are refused in the name of the `clause`.
   */
  binder(
    clause: string,
    applies: Subquery[] | null,
    ofCalls?: (call: FunctionCall) => Typed | undefined,
  ): Binder {
    const { environment, catalog, database, counts } = this.#scope;
    const resolve = (expression: Expression): Typed | undefined => {
      requireFewParts(++counts.parts);
      if (expression.kind === "column") return resolveColumn(expression, this.fields, this.#scope);
      if (expression.kind === "subquery")
        return this.#subquery(expression, binder, applies, clause);
      if (expression.kind !== "call") return undefined;
      if (expression.name === "current_user") return constant("STRING", catalog.user);
      if (expression.name === "current_database") return constant("STRING", database);
      if (!isAggregateCall(expression) && !isWindowCall(expression)) return undefined;
      return (
        ofCalls?.(expression) ??
        fail("SQL_SEMANTIC", `${expression.written}() cannot stand in ${clause}.`)
      );
    };
    const binder: Binder = {
      ...environment,
      time: timeOf(this.fields),
      resolve,
      ownTime: (value) => ownTimeOf(value, this.fields),
    };
    return binder;
  }

  #subquery(
    { query, use, operands }: Written,
    binder: Binder,
    applies: Subquery[] | null,
    clause: string,
  ): Typed {
    const scope = this.#scope;
    const outer: Enclosing = { fields: this.fields, parent: scope.outer, used: new Set() };
    const { plan, fields } = scope.plan(query, { ...scope, outer });
    if (use !== "exists" && fields.length !== 1) {
      fail(
        "SQL_SEMANTIC",
        `A subquery in an expression has one column, and this one has ${fields.length}.`,
      );
    }
    const output = fields[0].column;
    const result = newColumn("subquery", use === "scalar" ? output.type : "BOOLEAN");
    const shared = { outer: [...outer.used], result };
    if (typeof use === "string" && outer.used.size === 0) {
      this.#first.push({ ...shared, plan, output, use });
      return outerValue(result);
    }
    if (!applies)
      fail("NOT_SUPPORTED", `A subquery that depends on the row is not supported in ${clause}.`);
    if (typeof use === "string") applies.push({ ...shared, plan, output, use });
    else {
      const [operand] = comparable(bind(operands[0], binder), output, binder);
      // FLOAT would round a wide integer.
      const mixesKinds =
        isNumeric(operand.type) && isInteger(operand.type) !== isInteger(output.type);
      const shares = commonType(operand.type, output.type);
      const type = shares === null || (mixesKinds && shares === "FLOAT") ? "DOUBLE" : shares;
      const member = assign(cast(output, type, binder));
      applies.push({
        ...shared,
        plan: extend(plan, [member]),
        output: member[0],
        use: { ...use, operand: cast(operand, type, binder) },
      });
    }
    return result;
  }

  /** The finished plan, after the subqueries that depend on none of its rows. */
  finish(plan: Plan): Plan {
    return this.#first.reduce((input, subquery): Plan => ({ kind: "let", input, subquery }), plan);
  }
}

/** It empties `applies`. */
export function applied(plan: Plan, applies: Subquery[]): Plan {
  return applies
    .splice(0)
    .reduce((input, subquery): Plan => ({ kind: "apply", input, subquery }), plan);
}
