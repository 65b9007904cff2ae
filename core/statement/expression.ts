import { fail } from "../errors.ts";
import { EXPRESSION_DEPTH_MAX, TOKENS_MAX } from "../limits.ts";
import type { Comparison, Expression } from "./select.ts";

/** `a OP b` is `b MIRRORED[OP] a`. */
export const MIRRORED: Readonly<Record<Comparison, Comparison>> = {
  "=": "=",
  "!=": "!=",
  "<": ">",
  "<=": ">=",
  ">": "<",
  ">=": "<=",
};

export function isComparison(operator: string): operator is Comparison {
  return Object.hasOwn(MIRRORED, operator);
}

export function operandsOf(expression: Expression): readonly Expression[] {
  return "operands" in expression ? expression.operands : [];
}

/** The expression and all within it, outer ones first. It does not look into subqueries. */
export function partsOf(expression: Expression, into: Expression[] = []): Expression[] {
  into.push(expression);
  for (const operand of operandsOf(expression)) partsOf(operand, into);
  return into;
}

/** A copy in which `replace` has had its say on each part, outer ones first. */
export function replaceParts(
  expression: Expression,
  replace: (part: Expression) => Expression | undefined,
): Expression {
  const replaced = replace(expression);
  if (replaced || !("operands" in expression)) return replaced ?? expression;
  return { ...expression, operands: expression.operands.map((it) => replaceParts(it, replace)) };
}

interface Extent {
  readonly depth: number;
  readonly parts: number;
}

const extents = new WeakMap<Expression, Extent>();

function extentOf(expression: Expression): Extent {
  if (!("operands" in expression)) return { depth: 1, parts: 1 };
  const known = extents.get(expression);
  if (known) return known;
  const own = expression.operands.map(extentOf);
  // BETWEEN, IN and `nullif` test their first operand more than once.
  const repeats = expression.operands.slice(1).filter(({ kind }) => kind !== "literal").length;
  const operator =
    expression.kind === "operation"
      ? expression.operator
      : "name" in expression
        ? expression.name
        : "";
  const copies =
    operator === "in" ? repeats : operator === "between" || operator === "nullif" ? 1 : 0;
  const extent = {
    depth: 1 + own.reduce((most, { depth }) => Math.max(most, depth), 0),
    parts: own.reduce((sum, { parts }) => sum + parts, 1 + copies * (own[0]?.parts ?? 0)),
  };
  extents.set(expression, extent);
  return extent;
}

/**
 * A chain such as `a + b + c` nests without any parenthesis, and an alias or the subject of a CASE
 * is repeated without being written again. So the count of tokens bounds neither.
 */
export function requireBounded(expression: Expression): Expression {
  const { depth, parts } = extentOf(expression);
  if (depth <= EXPRESSION_DEPTH_MAX && parts <= TOKENS_MAX) return expression;
  fail(
    "TOO_LARGE",
    `An expression is at most ${EXPRESSION_DEPTH_MAX} operators deep, and has at most ${TOKENS_MAX} parts.`,
  );
}
