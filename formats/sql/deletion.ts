import type { Deletion } from "../../core/deletion.ts";
import { fail } from "../../core/errors.ts";
import { DELETE_CLAUSES_MAX } from "../../core/limits.ts";
import type { Clock } from "../../core/local-time.ts";
import { isComparison, MIRRORED } from "../../core/statement/expression.ts";
import { instantOf, rangesWhere } from "../../core/statement/instant.ts";
import type { Comparison, Expression } from "../../core/statement/select.ts";
import type { TableName } from "../../core/statement.ts";
import { ALL_TIME, intersectRanges, storeRange, type TimeRange } from "../../core/time.ts";

const NO_TIME: TimeRange = { start: 1n, end: 0n };

interface Clause {
  readonly tags: ReadonlyMap<string, string | null>;
  readonly range: TimeRange;
}

const EVERYTHING: Clause = { tags: new Map(), range: ALL_TIME };

function refuse(): never {
  fail(
    "SQL_SEMANTIC",
    "The WHERE of a DELETE may only compare the time and, in a table, test tags with =, IN and IS NULL, under AND and OR.",
  );
}

/** As `flatMap`, but it stops at the limit before the clauses are all in memory. */
function gather<T>(items: readonly T[], clausesFor: (item: T) => Clause[]): Clause[] {
  const clauses: Clause[] = [];
  for (const item of items) {
    if (clauses.push(...clausesFor(item)) <= DELETE_CLAUSES_MAX) continue;
    fail(
      "TOO_LARGE",
      `A DELETE has at most ${DELETE_CLAUSES_MAX} alternatives once multiplied out. Split it into several.`,
    );
  }
  return clauses;
}

function both(a: Clause, b: Clause): Clause[] {
  const range = intersectRanges(a.range, b.range);
  const clash = [...b.tags].some(([tag, value]) => a.tags.has(tag) && a.tags.get(tag) !== value);
  return clash || range.start > range.end ? [] : [{ tags: new Map([...a.tags, ...b.tags]), range }];
}

function tagged(tag: string, value: string | null): Clause[] {
  return [{ tags: new Map([[tag, value]]), range: ALL_TIME }];
}

/** "time" for the time, and null for what is no name. */
function nameOf(expression: Expression): string | null {
  if (expression.kind === "time") return "time";
  if (expression.kind === "path") return expression.path;
  return expression.kind === "column" ? expression.name : null;
}

function compared(
  left: Expression,
  operator: Comparison,
  right: Expression,
  clock: Clock,
): Clause[] {
  if (left.kind === "literal" && right.kind !== "literal") {
    return compared(right, MIRRORED[operator], left, clock);
  }
  const name = nameOf(left);
  if (name === null || right.kind !== "literal") refuse();
  if (name === "time") {
    const ranges = rangesWhere(operator, instantOf(right.literal, clock));
    return ranges.map((range) => ({ ...EVERYTHING, range }));
  }
  const { kind, text } = right.literal;
  return operator === "=" && kind === "string" ? tagged(name, text) : refuse();
}

function allOf(factors: readonly Clause[][]): Clause[] {
  return factors.reduce(
    (product, factor) => gather(product, (a) => factor.flatMap((b) => both(a, b))),
    [EVERYTHING],
  );
}

/** The condition as alternatives, without those that nothing can meet. */
function clausesOf(condition: Expression | null, clock: Clock): Clause[] {
  if (condition === null) return [EVERYTHING];
  if (condition.kind !== "operation" || condition.isNegated) refuse();
  const { operator, operands } = condition;
  const [subject, ...others] = operands;
  if (isComparison(operator)) return compared(subject, operator, others[0], clock);
  switch (operator) {
    case "or":
      return gather(operands, (term) => clausesOf(term, clock));
    case "and":
      return allOf(operands.map((term) => clausesOf(term, clock)));
    case "between":
      return allOf([
        compared(subject, ">=", others[0], clock),
        compared(subject, "<=", others[1], clock),
      ]);
    case "in":
      return gather(others, (value) => compared(subject, "=", value, clock));
    case "is null": {
      const name = nameOf(subject);
      return name === null || name === "time" ? refuse() : tagged(name, null);
    }
    default:
      refuse();
  }
}

export function treeDeletion(patterns: string[], where: Expression | null, clock: Clock): Deletion {
  const clauses = clausesOf(where, clock);
  if (clauses.length > 1 || clauses.some((clause) => clause.tags.size > 0)) {
    fail("SQL_SEMANTIC", "A DELETE takes one interval of time, as in time >= 10 AND time < 20.");
  }
  return { model: "tree", patterns, range: storeRange(clauses[0]?.range ?? NO_TIME) };
}

export function tableDeletion(table: TableName, where: Expression | null, clock: Clock): Deletion {
  const clauses = clausesOf(where, clock).map(({ tags, range }) => ({
    tags: [...tags],
    range: storeRange(range),
  }));
  return { model: "table", ...table, clauses };
}
