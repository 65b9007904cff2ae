/** The conditions of UPDATE and DELETE DEVICES, from IoTDB's two internal forms back to SQL. */
import { quoteName, quoteString } from "../../sql/print.ts";
import { DEPTH_MAX, type PipeReader, unsupported } from "./reader.ts";
import type { Condition } from "./steps.ts";

const FILTER = {
  and: 5,
  tag: 7,
  attribute: 8,
  or: 9,
  not: 10,
  equal: 11,
  in: 12,
  like: 13,
  compare: 14,
};
const EXPRESSION = {
  like: 3,
  list: 4,
  isNotNull: 5,
  isNull: 6,
  identifier: 8,
  between: 11,
  in: 12,
  logical: 13,
  not: 14,
  compare: 15,
  boolean: 17,
  null: 22,
  string: 23,
  symbol: 24,
};
const INEQUALITIES = ["<>", "<", "<=", ">", ">="];
const COMPARISONS = ["=", ...INEQUALITIES, "IS DISTINCT FROM"];
const REMEDY = "Make the change at both ends, and leave schema.table.alter out of the pipe";

function joined(terms: readonly Condition[], word: string): Condition {
  return ["(", ...terms.flatMap((term, at) => (at > 0 ? [` ${word} `, ...term] : term)), ")"];
}

function allOf(terms: readonly Condition[]): Condition {
  return terms.length > 0 ? joined(terms, "AND") : ["TRUE"];
}

/** A filter that names a column holds one that tests it. `subject` reads on to that name. */
function readFilter(from: PipeReader, depth: number): (subject: Condition) => Condition {
  if (depth > DEPTH_MAX) from.refuse("nests too deep");
  const child = (): ((subject: Condition) => Condition) => readFilter(from, depth + 1);
  const testing =
    (test: string) =>
    (subject: Condition): Condition => [...subject, ` ${test}`];
  const kind = from.i16();
  switch (kind) {
    case FILTER.and:
    case FILTER.or: {
      const terms = from.items(child);
      const word = kind === FILTER.and ? "AND" : "OR";
      return (subject) =>
        joined(
          terms.map((term) => term(subject)),
          word,
        );
    }
    case FILTER.not: {
      const term = child();
      return (subject) => ["NOT (", ...term(subject), ")"];
    }
    case FILTER.tag:
    case FILTER.attribute: {
      const term = child();
      const subject = kind === FILTER.tag ? from.i32() : quoteName(from.text());
      return () => term([subject]);
    }
    case FILTER.equal: {
      const value = from.textOrNull();
      return testing(value === null ? "IS NULL" : `= ${quoteString(value)}`);
    }
    case FILTER.in:
      return testing(`IN (${from.items(() => quoteString(from.text())).join(", ")})`);
    case FILTER.like: {
      const pattern = quoteString(from.text());
      return testing(`LIKE ${pattern}${from.flag() ? ` ESCAPE ${quoteString(from.text())}` : ""}`);
    }
    case FILTER.compare: {
      const operator = INEQUALITIES[from.i32()] ?? from.refuse("holds an unknown comparison");
      return testing(`${operator} ${quoteString(from.text())}`);
    }
    default:
      return unsupported(`a filter of kind ${kind} on devices`, REMEDY);
  }
}

/** A device passes when it passes all the filters of any one list. */
export function readFilters(from: PipeReader): Condition {
  const lists = from.items(() => allOf(from.items(() => readFilter(from, 0)([]))));
  return lists.length > 0 ? joined(lists, "OR") : ["FALSE"];
}

function readExpression(from: PipeReader, depth: number): string {
  if (depth > DEPTH_MAX) from.refuse("nests too deep");
  const operand = (): string => readExpression(from, depth + 1);
  const kind = from.i16();
  switch (kind) {
    case EXPRESSION.like:
      return `(${operand()} LIKE ${operand()}${from.flag() ? ` ESCAPE ${operand()}` : ""})`;
    case EXPRESSION.list:
      return `(${from.items(operand).join(", ")})`;
    case EXPRESSION.isNotNull:
      return `(${operand()} IS NOT NULL)`;
    case EXPRESSION.isNull:
      return `(${operand()} IS NULL)`;
    case EXPRESSION.between:
      return `(${operand()} BETWEEN ${operand()} AND ${operand()})`;
    case EXPRESSION.in:
      return `(${operand()} IN ${operand()})`;
    case EXPRESSION.logical: {
      const word = from.i32() === 0 ? " AND " : " OR ";
      return `(${from.items(operand).join(word)})`;
    }
    case EXPRESSION.not:
      return `(NOT ${operand()})`;
    case EXPRESSION.compare: {
      const operator = COMPARISONS[from.i32()] ?? from.refuse("holds an unknown comparison");
      return `(${operand()} ${operator} ${operand()})`;
    }
    case EXPRESSION.boolean:
      return from.flag() ? "TRUE" : "FALSE";
    case EXPRESSION.null:
      return "NULL";
    case EXPRESSION.string:
      return quoteString(readLiteral(from));
    default:
      return quoteName(readName(from, kind));
  }
}

function readLiteral(from: PipeReader): string {
  const value = from.text();
  from.i32();
  return value;
}

function readName(from: PipeReader, kind: number): string {
  if (kind !== EXPRESSION.symbol && kind !== EXPRESSION.identifier)
    unsupported("a condition on devices that calls a function or computes a value", REMEDY);
  const name = from.text();
  if (kind === EXPRESSION.identifier) from.flag();
  return name;
}

/** `filters`, and the rest of the condition, which is followed by the columns that it may name. */
export function readRest(from: PipeReader, filters: Condition): Condition {
  const rest = from.flag() ? [[readExpression(from, 0)]] : [];
  from.items(() => {
    from.text();
    from.i32();
    if (from.flag()) from.text();
  });
  return allOf([filters, ...rest]);
}

export function readAssignment(from: PipeReader): [name: string, value: string] {
  const name = readName(from, from.i16());
  if (from.i16() === EXPRESSION.string) return [name, readLiteral(from)];
  unsupported("an UPDATE that sets an attribute to null or to a computed value", REMEDY);
}
