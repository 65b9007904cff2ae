import { fail } from "../../../core/errors.ts";
import type {
  FillMethod,
  IntoTarget,
  Page,
  SelectItem,
  TreeSelect,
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
  refused,
  refusedEach,
  rule,
  type Syntax,
  token,
  when,
} from "../syntax.ts";
import { WHERE } from "./condition.ts";
import { objectName, pattern } from "./names.ts";
import { sortItems } from "./operators.ts";
import { treeExpression } from "./tree-expression.ts";
import { groupBy } from "./tree-groups.ts";
import { count, duration, literalSyntax } from "./values.ts";

const item = choice<SelectItem>(
  when(
    (peek) => /^(?!FROM$|AS$)\w/.test(peek(2)),
    refused(
      "DISTINCT",
      "DISTINCT in the tree dialect",
      "Use it in the table dialect, on a view of these series (CREATE VIEW … AS root.path.**).",
    ),
  ),
  rule([treeExpression, optional(after("AS", objectName))], (expression, alias) => ({
    expression,
    alias,
  })),
);

const written = rule([token("path")], ({ text }) => text);
const target = rule(
  [flag("ALIGNED"), written, parenthesized(list(written))],
  (aligned, device, measurements): IntoTarget => ({ device, measurements, aligned }),
);

const fill = choice<FillMethod>(
  rule(["PREVIOUS", optional(after(",", duration))], (bound) => ({ kind: "previous", bound })),
  rule(["LINEAR"], () => ({ kind: "linear" })),
  rule([literalSyntax("tree")], (literal) => ({ kind: "constant", literal })),
);
const filled = optional(after("FILL", parenthesized(fill)));

type Paging = Partial<Record<"limit" | "offset" | "slimit" | "soffset", number | null>>;

const paging = rule(
  [
    many(
      choice<Paging>(
        rule(["LIMIT", choice(count, phrases({ ALL: null }))], (limit) => ({ limit })),
        rule(["OFFSET", count, flag("ROW|ROWS")], (offset) => ({ offset })),
        rule(["SLIMIT", count], (slimit) => ({ slimit })),
        rule(["SOFFSET", count], (soffset) => ({ soffset })),
      ),
    ),
  ],
  (clauses): Page & { columnPage: Page } => {
    const given: Paging = Object.assign({}, ...clauses);
    if (Object.keys(given).length < clauses.length) {
      fail("SQL_SEMANTIC", "LIMIT, OFFSET, SLIMIT and SOFFSET may each be given once.");
    }
    if (given.limit === 0 || given.slimit === 0)
      fail("SQL_SEMANTIC", "LIMIT and SLIMIT must be greater than 0.");
    return {
      limit: given.limit ?? null,
      offset: given.offset ?? 0,
      columnPage: { limit: given.slimit ?? null, offset: given.soffset ?? 0 },
    };
  },
);

export const treeSelect: Syntax<TreeSelect> = rule(
  [
    "SELECT",
    flag("LAST", (peek) => !["FROM", ",", "(", "AS", "+", "-", "/"].includes(peek(2))),
    list(item),
    optional(after("INTO", list(target))),
    "FROM",
    list(pattern),
    WHERE.tree,
    groupBy,
    optional(after("HAVING", treeExpression)),
    filled,
    sortItems(treeExpression),
    filled,
    paging,
    optional(
      choice(
        after("ALIGN BY", phrases({ DEVICE: true, TIME: false })),
        ...refusedEach("DISABLE ALIGN", "Query each series by itself."),
        ...refusedEach("WITHOUT NULL", "Test with IS NOT NULL in WHERE."),
      ),
    ),
  ],
  (last, items, into, from, where, grouping, having, before, orderBy, later, pages, byDevice) => {
    if (before && later) fail("SQL_SEMANTIC", "FILL may be given once.");
    return {
      kind: "select",
      model: "tree",
      last,
      // The time comes first in any case.
      items: items.filter(({ expression }) => expression.kind !== "time"),
      into,
      from,
      where,
      ...grouping,
      having,
      fill: before ?? later,
      orderBy,
      ...pages,
      alignByDevice: byDevice === true,
    };
  },
);
