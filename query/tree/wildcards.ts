/** Multiplies out the wildcards of an expression, into expressions over single series. */
import { fail } from "../../core/errors.ts";
import { COLUMNS_MAX, FILTER_TESTS_MAX } from "../../core/limits.ts";
import { operandsOf } from "../../core/statement/expression.ts";
import type { Expression, FunctionCall } from "../../core/statement/select.ts";
import { AGGREGATES } from "../aggregates/index.ts";
import type { Names } from "./series.ts";

const MISSING: Expression = { kind: "literal", literal: { kind: "null", text: "null" } };

/** An aggregate under the name of its column. Under LEVEL or TAGS, several `members` add to it. */
export interface PooledCall extends FunctionCall {
  readonly members?: readonly FunctionCall[];
}

export interface Expansion {
  readonly names: Names;
  /** What an aggregate stands for, in place of one call for each series. */
  pool?(call: FunctionCall): readonly PooledCall[];
}

export function isAggregate(expression: Expression): expression is PooledCall {
  return expression.kind === "call" && AGGREGATES.tree.has(expression.name);
}

function combinations(
  expression: Expression,
  choices: readonly (readonly Expression[])[],
): Expression[] {
  const counts = choices.map(({ length }) => length);
  if (
    counts.filter((count) => count > 1).length > 1 &&
    counts.reduce((a, b) => a * b) > FILTER_TESTS_MAX
  ) {
    fail(
      "TOO_LARGE",
      `The wildcards of one expression multiply out to over ${FILTER_TESTS_MAX} combinations. Name fewer series.`,
    );
  }
  // A long list of constants, as in IN, is copied once for each combination and no more often.
  const total = counts.reduce((a, b) => a * b, 1);
  return Array.from({ length: total }, (_, index) => {
    let rest = total;
    const operands = choices.map((choice) => {
      rest /= choice.length;
      return choice[Math.floor(index / rest) % choice.length];
    });
    return { ...expression, operands } as Expression;
  });
}

/** Empty if a name matches no series, unless such a name is to be `missing` instead. */
export function expand(
  expression: Expression,
  expansion: Expansion,
  missing?: Expression,
): readonly Expression[] {
  const orMissing = (found: readonly Expression[]): readonly Expression[] =>
    found.length === 0 && missing ? [missing] : found;
  if (expression.kind === "path")
    return orMissing(
      expansion.names.expand(expression.path).map((path) => ({ kind: "path", path })),
    );
  if (!("operands" in expression)) return [expression];
  if (!isAggregate(expression))
    return combinations(
      expression,
      expression.operands.map((it) => expand(it, expansion, missing)),
    );
  if (expansion.pool) return orMissing(expansion.pool(expression));
  const choices = expression.operands.map((it) => expand(it, expansion));
  // It counts the times of all its series together.
  if (expression.name === "count_time")
    return orMissing(choices[0].length > 0 ? [{ ...expression, operands: choices.flat() }] : []);
  return orMissing(combinations(expression, choices));
}

/** A test must hold for all the series that it names. One that does not exist is null. */
export function expandCondition(condition: Expression, expansion: Expansion): Expression {
  let tests = 0;
  const expanded = (part: Expression): Expression => {
    if (part.kind === "operation" && (part.operator === "and" || part.operator === "or")) {
      return { ...part, operands: operandsOf(part).map(expanded) };
    }
    const operands = expand(part, expansion, MISSING);
    tests += operands.length;
    if (tests > FILTER_TESTS_MAX)
      fail(
        "TOO_LARGE",
        `A condition has at most ${FILTER_TESTS_MAX} comparisons once its wildcards are multiplied out.`,
      );
    return operands.length === 1 ? operands[0] : { kind: "operation", operator: "and", operands };
  };
  return expanded(condition);
}

export function requireColumnCount(count: number): void {
  if (count <= COLUMNS_MAX) return;
  fail(
    "TOO_LARGE",
    `A result has at most ${COLUMNS_MAX} columns beside the time. Use SLIMIT or ALIGN BY DEVICE, or name fewer series.`,
  );
}
