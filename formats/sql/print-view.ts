/** An expression of the tree dialect as a view stores it: text that parses to the same again. */
import { assert } from "../../core/errors.ts";
import type { Expression, Literal, Operation } from "../../core/statement/select.ts";
import { printPath, quoteString } from "../../core/statement/spelling.ts";
import type { Precision } from "../../core/time.ts";

/** Operators that chain from the left without parentheses. */
const CHAINS = [
  ["+", "-"],
  ["*", "/", "%"],
];

function printLiteral({ kind, text }: Literal): string {
  return kind === "string" ? quoteString(text) : kind === "blob" ? `X'${text}'` : text;
}

function printOperation(operation: Operation, print: (part: Expression) => string): string {
  const { operator, operands, isNegated } = operation;
  const chain = CHAINS.find((it) => it.includes(operator));
  const [subject, ...others] = operands.map((it, at) => {
    const isBare = it.kind !== "operation" || (at === 0 && chain?.includes(it.operator));
    return isBare ? print(it) : `(${print(it)})`;
  });
  const not = isNegated ? "NOT " : "";
  switch (operator) {
    case "negate":
      return `-(${print(operands[0])})`;
    case "not":
      return `NOT (${print(operands[0])})`;
    case "is null":
      return `${subject} IS ${not}NULL`;
    case "is distinct":
      return `${subject} IS ${not}DISTINCT FROM ${others[0]}`;
    case "in":
      return `${subject} ${not}IN (${others.join(", ")})`;
    case "between":
      return `${subject} ${not}BETWEEN ${others.join(" AND ")}`;
    case "like":
    case "regexp":
      return `${subject} ${not}${operator.toUpperCase()} ${others.join(" ESCAPE ")}`;
    default:
      return [subject, ...others].join(` ${operator.toUpperCase()} `);
  }
}

/** A date-time or `now()` becomes the integer that it stood for. */
export function printView(expression: Expression, precision: Precision): string {
  const print = (part: Expression): string => printView(part, precision);
  switch (expression.kind) {
    case "literal":
      return printLiteral(expression.literal);
    case "duration": {
      const { months, ticks } = expression.duration;
      return `${months > 0 ? `${months}mo` : ""}${ticks}${precision}`;
    }
    case "path":
      return printPath(expression.path);
    case "operation":
      return printOperation(expression, print);
    case "call": {
      const options = expression.options.map((pair) => pair.map(quoteString).join("="));
      const [subject, ...others] = expression.operands.map(print);
      const given = expression.hasKeywords
        ? [`${subject} FROM ${others.join(" FOR ")}`]
        : [subject, ...others];
      return `${expression.written}(${[...given, ...options].join(", ")})`;
    }
    case "cast":
      return `${expression.isTry ? "TRY_" : ""}CAST(${print(expression.operands[0])} AS ${expression.written})`;
    case "case": {
      const words = expression.operands.map((it, at, { length }) => {
        return `${at % 2 === 1 ? "THEN" : at === length - 1 ? "ELSE" : "WHEN"} ${print(it)}`;
      });
      return `CASE ${words.join(" ")} END`;
    }
    default:
      assert(
        expression.kind === "time",
        "a view has no aggregate and nothing of the table dialect",
      );
      return "time";
  }
}
