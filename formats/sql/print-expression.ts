/** An expression of the tree dialect as the heading of its column, spelled as IoTDB spells it. */
import { isComparison } from "../../core/statement/expression.ts";
import type { Expression, FunctionCall, Operation, Operator } from "../../core/statement/select.ts";

const LEAF = 10;
const PRECEDENCE: Readonly<Partial<Record<Operator, number>>> = {
  or: 1,
  and: 2,
  in: 3,
  "is null": 4,
  between: 5,
  like: 6,
  regexp: 6,
  "+": 8,
  "-": 8,
  "*": 9,
  "/": 9,
  "%": 9,
};

function precedenceOf(expression: Expression): number {
  if (expression.kind !== "operation") return LEAF;
  return isComparison(expression.operator) ? 7 : (PRECEDENCE[expression.operator] ?? LEAF);
}

function bare(expression: Expression): string {
  return expression.kind === "literal" ? expression.literal.text : headingOf(expression);
}

function operationHeading(operation: Operation): string {
  const { operator, operands, isNegated } = operation;
  const [subject, ...others] = operands;
  const not = isNegated ? "NOT " : "";
  const enclosed = subject.kind === "operation" ? `(${headingOf(subject)})` : headingOf(subject);
  switch (operator) {
    case "negate":
    case "not":
      return `${operator === "not" ? "!" : "-"}${enclosed}`;
    case "in":
      return `${enclosed} ${not}IN (${[...new Set(others.map(bare))]})`;
    case "is null":
      return `${headingOf(subject)} IS ${not}NULL`;
    case "is distinct":
      return `${enclosed} IS ${not}DISTINCT FROM ${headingOf(others[0])}`;
    case "between":
      return `${headingOf(subject)} ${not}BETWEEN ${others.map(headingOf).join(" AND ")}`;
    case "like":
      return `${headingOf(subject)} ${not}LIKE pattern = ${others.map((it) => `'${bare(it)}'`).join(" escape = ")}`;
    case "regexp":
      return `${headingOf(subject)} ${not}REGEXP '${bare(others[0])}'`;
    default: {
      const symbol = operator === "and" ? "&" : operator === "or" ? "|" : operator;
      const isLower = (operand: Expression): boolean =>
        precedenceOf(operand) < precedenceOf(operation);
      return operands
        .map((it) => (isLower(it) ? `(${headingOf(it)})` : headingOf(it)))
        .join(` ${symbol} `);
    }
  }
}

function callHeading({ name, written, operands, options, hasKeywords }: FunctionCall): string {
  const [subject, ...others] = operands.map(headingOf);
  if (name === "count_time") return `${written}(*)`;
  if (name === "replace")
    return `REPLACE(${[subject, ...operands.slice(1).map((it) => `'${bare(it)}'`)].join(", ")})`;
  if (name === "substring" && hasKeywords)
    return `SUBSTRING(${subject} FROM ${others.join(" FOR ")})`;
  if (name === "substring" || name === "round")
    return `${name.toUpperCase()}(${[subject, ...others]})`;
  const named = options.map(([key, value]) => `"${key}"="${value}"`);
  return `${written}(${[subject, ...others, ...named].join(", ")})`;
}

export function headingOf(expression: Expression): string {
  switch (expression.kind) {
    case "literal": {
      const { kind, text } = expression.literal;
      return kind === "string" ? `"${text}"` : kind === "blob" ? `X'${text}'` : text;
    }
    case "duration":
      return (
        `${expression.duration.months > 0 ? `${expression.duration.months}mo` : ""}${expression.duration.ticks || ""}` ||
        "0"
      );
    case "path":
      return expression.path;
    case "word":
      return expression.word;
    case "operation":
      return operationHeading(expression);
    case "call":
      return callHeading(expression);
    case "cast":
      return `${expression.isTry ? "TRY_" : ""}CAST(${headingOf(expression.operands[0])} AS ${expression.written})`;
    case "case": {
      const { operands } = expression;
      const words = operands.map(
        (it, at) =>
          `${at % 2 === 1 ? "THEN" : at === operands.length - 1 ? "ELSE" : "WHEN"} ${headingOf(it)}`,
      );
      return `CASE ${words.join(" ")} END`;
    }
    default:
      return "Time";
  }
}
