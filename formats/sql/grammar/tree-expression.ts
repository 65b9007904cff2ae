import { isComparison } from "../../../core/statement/expression.ts";
import type { Expression, FunctionCall } from "../../../core/statement/select.ts";
import { list, optional, type Peek, rule, type Syntax, token, when } from "../syntax.ts";
import { suffix } from "./names.ts";
import { expressionSyntax, spanSyntax } from "./operators.ts";

function optionOf(argument: Expression): [string, string] | null {
  if (argument.kind !== "operation" || argument.operator !== "=") return null;
  const texts = argument.operands.flatMap((it) =>
    it.kind === "literal" && it.literal.kind === "string" ? it.literal.text : [],
  );
  return texts.length === 2 ? [texts[0], texts[1]] : null;
}

/** In `count_if(x, KEEP > 2)`, KEEP names no series. */
function withKeep(argument: Expression): Expression {
  if (argument.kind !== "operation" || !isComparison(argument.operator)) return argument;
  const [left, right] = argument.operands;
  if (left.kind !== "path" || left.path.toLowerCase() !== "keep") return argument;
  return { ...argument, operands: [{ kind: "word", word: left.path }, right] };
}

function callOf(written: string, given: readonly Expression[], hasKeywords: boolean): FunctionCall {
  const name = written.toLowerCase();
  const operands = given
    .filter((argument) => !optionOf(argument))
    .map((argument, at) => (name === "count_if" && at === 1 ? withKeep(argument) : argument));
  const options = given.map(optionOf).filter((option) => option !== null);
  return { kind: "call", name, written, operands, options, hasKeywords };
}

/** A series may be called `5m`, so a duration is one only where it is added or compared. */
function isSeries(peek: Peek): boolean {
  return peek(1) !== "duration" || !(["+", "-"].includes(peek(0)) || isComparison(peek(0)));
}

function terms(expression: Syntax<Expression>): Syntax<Expression>[] {
  const call = rule(
    [token("name"), "(", list(expression), optional(spanSyntax(expression)), ")"],
    ({ text }, given, more) => callOf(text, [...given, ...(more ?? [])], more !== null),
  );
  return [
    when((peek) => peek(2) === "(", call),
    rule(["TIME|TIMESTAMP"], (): Expression => ({ kind: "time" })),
    when(
      isSeries,
      rule([suffix], (path): Expression => ({ kind: "path", path })),
    ),
  ];
}

export const treeExpression = expressionSyntax({ model: "tree", query: null, terms });
