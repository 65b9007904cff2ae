/** Views of the tree model, each of which is a series. */
import type { SeriesEdit } from "../../../core/catalog/series-edit.ts";
import { fail } from "../../../core/errors.ts";
import type { Expression, Statement, ViewSources } from "../../../core/statement.ts";
import {
  after,
  choice,
  list,
  optional,
  parenthesized,
  rule,
  type Syntax,
  token,
} from "../syntax.ts";
import { labelEdits } from "./labels.ts";
import { pattern, suffix } from "./names.ts";
import { alterSeries } from "./series.ts";
import { treeSelect } from "./tree-select.ts";

/** Paths, of which `root.a(b, c.d)` stands for two. */
function pathsOf(start: Syntax<string>, end: Syntax<string>): Syntax<string[]> {
  const some = rule(
    [start, optional(parenthesized(list(end)))],
    (path, ends) => ends?.map((it) => `${path}.${it}`) ?? [path],
  );
  return rule([list(some)], (all) => all.flat());
}

const paths = pathsOf(pattern, suffix);
const withPlaceholders = rule([token("path")], ({ text }) => text);

const sources = choice<ViewSources>(
  rule([treeSelect], ({ kind, model, items, from, columnPage, orderBy, ...others }) => {
    if ([...Object.values(others), ...Object.values(columnPage), ...orderBy].some(Boolean))
      fail("SQL_SEMANTIC", "The query of a view has only SELECT and FROM.");
    return { expressions: items.map(({ expression }) => expression), from };
  }),
  rule([paths], (given) => ({
    expressions: given.map((path): Expression => ({ kind: "path", path })),
    from: [],
  })),
);

export const seriesViewStatements: Syntax<Statement>[] = [
  rule(
    ["CREATE VIEW", pathsOf(withPlaceholders, withPlaceholders), "AS", sources],
    (targets, given) => ({
      kind: "create-series-views",
      targets,
      ...given,
    }),
  ),
  rule(
    ["ALTER VIEW", paths, choice<ViewSources | SeriesEdit>(after("AS", sources), ...labelEdits())],
    (targets, given) =>
      "kind" in given
        ? alterSeries(targets, given, { ofView: true })
        : { kind: "redefine-series-views", targets, ...given },
  ),
  rule(["DELETE|DROP VIEW", list(pattern)], (patterns) => ({
    kind: "drop-series-views",
    patterns,
  })),
];
