import { canonicalName } from "../../../core/path.ts";
import type {
  FillMethod,
  Query,
  QueryBody,
  SelectBlock,
  TableFill,
  TableSelect,
} from "../../../core/statement/select.ts";
import {
  after,
  choice,
  flag,
  list,
  many,
  optional,
  parenthesized,
  phrases,
  recursive,
  refused,
  rule,
  type Syntax,
  when,
} from "../syntax.ts";
import { columnName, name } from "./names.ts";
import { sortItems } from "./operators.ts";
import { tableExpression, windowSyntax } from "./table-expression.ts";
import { fromSyntax, isAlias, namedTable, renaming } from "./table-relation.ts";
import { count, duration, literalSyntax, page } from "./values.ts";

const query: Syntax<Query> = recursive((): Syntax<Query> => wholeQuery);
const expression = tableExpression(query);

const item = choice<SelectBlock["items"][number]>(
  rule(["*"], () => ({ allOf: null })),
  when(
    (peek) => peek(2) === "." && peek(3) === "*",
    rule(
      [
        name,
        ". *",
        optional(
          refused("AS", "A list of aliases after a star", "List the columns, each with its alias."),
        ),
      ],
      (table) => ({
        allOf: canonicalName(table, "table"),
      }),
    ),
  ),
  rule([expression, optional(when(isAlias, choice(after("AS", name), name)))], (value, alias) => ({
    expression: value,
    alias,
  })),
);

const AFTER_ALL = ["", ";", ")", "HAVING", "FILL", "ORDER", "LIMIT", "OFFSET", "WINDOW", "UNION"];

const groupBy = choice<SelectBlock["groupBy"]>(
  when(
    (peek) => AFTER_ALL.includes(peek(2)),
    rule(["ALL"], () => "all"),
  ),
  list(expression),
);

const block = rule(
  [
    "SELECT",
    optional(
      when(
        (peek) => !["FROM", ",", "AS"].includes(peek(2)),
        phrases({ DISTINCT: true, ALL: false }),
      ),
    ),
    list(item),
    optional(after("FROM", fromSyntax(expression, query))),
    optional(after("WHERE", expression)),
    optional(after("GROUP BY", groupBy)),
    optional(after("HAVING", expression)),
    optional(
      after(
        "WINDOW",
        list(rule([columnName, "AS", windowSyntax(expression)], (key, it) => [key, it] as const)),
      ),
    ),
  ],
  (isDistinct, items, from, where, keys, having, windows): SelectBlock => ({
    kind: "block",
    isDistinct: isDistinct === true,
    items,
    from,
    where,
    groupBy: keys ?? [],
    having,
    windows: windows ?? [],
  }),
);

const wholeTable = rule(
  ["TABLE", namedTable],
  (from): SelectBlock => ({
    kind: "block",
    isDistinct: false,
    items: [{ allOf: null }],
    from,
    where: null,
    groupBy: [],
    having: null,
    windows: [],
  }),
);

function setOperations(
  operand: Syntax<QueryBody>,
  kinds: Syntax<"union" | "intersect" | "except">,
): Syntax<QueryBody> {
  const step = rule(
    [kinds, optional(phrases({ ALL: true, DISTINCT: false })), operand],
    (kind, all, right) => ({
      kind,
      all: all === true,
      right,
    }),
  );
  return rule([operand, many(step)], (first, steps) =>
    steps.reduce<QueryBody>((left, next) => ({ ...next, left }), first),
  );
}

const body = setOperations(
  setOperations(
    choice<QueryBody>(block, wholeTable, parenthesized(query)),
    phrases({ INTERSECT: "intersect" }),
  ),
  phrases({ UNION: "union", EXCEPT: "except" }),
);

const fillMethod = choice<FillMethod>(
  rule(
    [phrases({ PREVIOUS: "previous", NEXT: "next" }), optional(after("TIME_BOUND", duration))],
    (kind, bound) => ({ kind, bound }),
  ),
  rule(["LINEAR"], () => ({ kind: "linear" })),
  rule(["CONSTANT", literalSyntax("table")], (literal) => ({ kind: "constant", literal })),
);

const fill = rule(
  [
    "FILL METHOD",
    fillMethod,
    optional(after("TIME_COLUMN", count)),
    optional(after("FILL_GROUP", list(count))),
  ],
  (method, timeColumn, groups): TableFill => ({ method, timeColumn, groups: groups ?? [] }),
);

const namedQuery = rule(
  [renaming, "AS", flag("MATERIALIZED"), parenthesized(query)],
  (named, _, inner) => ({ ...named, query: inner }),
);

const withClause = rule(
  [
    "WITH",
    optional(when((peek) => peek(2) !== "AS", refused("RECURSIVE", "WITH RECURSIVE"))),
    list(namedQuery),
  ],
  (_, queries) => queries,
);

const wholeQuery = rule(
  [
    optional(withClause),
    body,
    optional(fill),
    sortItems(expression),
    page,
    optional(refused("FETCH", "FETCH", "Use LIMIT.")),
  ],
  (named, given, filled, orderBy, rows): Query => ({
    kind: "query",
    with: named ?? [],
    body: given,
    fill: filled,
    orderBy,
    ...rows,
  }),
);

export const tableSelect = rule(
  [query],
  (given, { database }): TableSelect => ({
    kind: "select",
    model: "table",
    database: database ?? null,
    query: given,
  }),
);
