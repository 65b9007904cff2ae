/** What stands after FROM in the table dialect. */
import { fail } from "../../../core/errors.ts";
import { canonicalName } from "../../../core/path.ts";
import type {
  Expression,
  Join,
  Query,
  Relation,
  Renaming,
} from "../../../core/statement/select.ts";
import {
  after,
  choice,
  flag,
  list,
  many,
  notSupported,
  optional,
  type Peek,
  parenthesized,
  phrases,
  recursive,
  refused,
  rule,
  type Syntax,
  token,
  when,
} from "../syntax.ts";
import { columnName, name } from "./names.ts";
import { opensQuery, sortItem } from "./operators.ts";
import { duration } from "./values.ts";

const WINDOWING_FUNCTIONS = ["TUMBLE", "HOP", "CUMULATE", "SESSION", "VARIATION", "CAPACITY"];
/** Keywords that are also names, and that after a table or a value start a clause. */
const CLAUSES = ["LIMIT", "OFFSET", "FILL", "WINDOW", "FETCH", "ASOF", "MATCH_RECOGNIZE"];

export function isAlias(peek: Peek): boolean {
  return !CLAUSES.includes(peek(1)) || peek(2) === "," || peek(2) === "FROM";
}

export const renaming = rule(
  [name, optional(parenthesized(list(columnName)))],
  (written, columns): Renaming => ({ name: canonicalName(written, "table"), columns }),
);

export const namedTable = rule([list(name, ".")], (parts): Relation => {
  if (parts.length > 2) fail("SQL_SEMANTIC", "A table is named as table or database.table.");
  return {
    kind: "table",
    database: parts.length === 2 ? canonicalName(parts[0], "database") : null,
    name: canonicalName(parts[parts.length - 1], "table"),
  };
});

/** Several keys need parentheses, since a comma starts the function's next argument. */
function keys<T>(words: string, key: Syntax<T>): Syntax<T[]> {
  const given = choice(
    parenthesized(list(key)),
    rule([key], (one) => [one]),
  );
  return rule([optional(after(words, given))], (all) => all ?? []);
}

function functionSyntax(
  expression: Syntax<Expression>,
  subquery: Syntax<Relation>,
): Syntax<Relation> {
  const label = optional(
    when(
      (peek) => peek(2) === "=>",
      rule([columnName, "=>"], (it) => it),
    ),
  );
  const setting = rule([",", label, expression], (given, value) => ({ name: given, value }));
  const table = choice(subquery, namedTable);
  const called = rule([token("name")], ({ text }) =>
    WINDOWING_FUNCTIONS.includes(text.toUpperCase())
      ? text.toLowerCase()
      : notSupported(
          `The table function ${text}()`,
          `There are ${WINDOWING_FUNCTIONS.join(", ")}.`,
        ),
  );
  return rule(
    [
      called,
      "(",
      label,
      choice(after("TABLE", parenthesized(choice(subquery, namedTable))), table),
      keys("PARTITION BY", expression),
      keys("ORDER BY", sortItem(expression)),
      many(setting),
      ")",
    ],
    (kind, first, data, partitionBy, orderBy, settings): Relation => {
      if (first !== null && first !== "data")
        fail("SQL_SEMANTIC", "A table function takes DATA first.");
      return { kind: "function", name: kind, data, partitionBy, orderBy, settings };
    },
  );
}

export function fromSyntax(expression: Syntax<Expression>, query: Syntax<Query>): Syntax<Relation> {
  const relation: Syntax<Relation> = recursive((): Syntax<Relation> => joined);
  const subquery = rule([parenthesized(query)], (it): Relation => ({ kind: "query", query: it }));
  const call = functionSyntax(expression, subquery);
  const primary = choice<Relation>(
    when(opensQuery, subquery),
    parenthesized(relation),
    after("TABLE", parenthesized(call)),
    when((peek) => peek(2) === "(", call),
    namedTable,
  );
  const aliased = rule(
    [
      primary,
      optional(when(isAlias, choice(after("AS", renaming), renaming))),
      optional(
        refused(
          "MATCH_RECOGNIZE",
          "Row pattern recognition (MATCH_RECOGNIZE)",
          "To compare a row with its neighbours, use lag() and lead().",
        ),
      ),
    ],
    (inner, alias): Relation => (alias ? { kind: "alias", relation: inner, ...alias } : inner),
  );
  const outer = rule(
    [phrases({ LEFT: "left", RIGHT: "right", FULL: "full" }), flag("OUTER")],
    (it) => it,
  );
  const asOf = rule(
    ["ASOF", optional(parenthesized(after("TOLERANCE", duration)))],
    (tolerance) => ({ tolerance }),
  );
  const criteria = choice<Pick<Join, "on" | "using">>(
    rule(["ON", expression], (on) => ({ on, using: [] })),
    rule(["USING", parenthesized(list(columnName))], (using) => ({ on: null, using })),
  );
  const join = choice<Omit<Join, "left">>(
    rule(["CROSS JOIN", aliased], crossJoin),
    refused("NATURAL", "NATURAL JOIN", "Name the columns with JOIN … USING."),
    rule(
      [
        optional(asOf),
        optional(choice(phrases({ INNER: "inner" }), outer)),
        "JOIN",
        aliased,
        criteria,
      ],
      (nearest, type, right, given) => ({
        kind: "join",
        type: type ?? "inner",
        right,
        asOf: nearest,
        ...given,
      }),
    ),
  );
  const joined = rule([aliased, many(join)], (first, joins) =>
    joins.reduce<Relation>((left, next) => ({ ...next, left }), first),
  );
  return rule([list(relation)], (all) =>
    all.reduce((left, right) => ({ ...crossJoin(right), left })),
  );
}

function crossJoin(right: Relation): Omit<Join, "left"> {
  return { kind: "join", type: "inner", right, on: null, using: [], asOf: null };
}
