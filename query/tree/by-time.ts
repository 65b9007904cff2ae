/** A query whose series are joined on time, each in a column headed by its full path. */

import { fail, quoted } from "../../core/errors.ts";
import type { Expression, TreeSelect } from "../../core/statement/select.ts";
import { headingOf } from "../../formats/sql/print-expression.ts";
import { ascending } from "../order.ts";
import { sort } from "../plan/build.ts";
import { levelPooling } from "./pooling.ts";
import {
  emptyResult,
  finish,
  isEndTime,
  isWord,
  type Named,
  type Output,
  outputsOf,
  pagedColumns,
  type TreeQuery,
} from "./result.ts";
import type { TreeScope } from "./rows.ts";
import { expandToOne, planSection } from "./section.ts";
import type { SeriesIndex } from "./series.ts";
import { type Expansion, expand } from "./wildcards.ts";

function sortExpression(
  written: Expression,
  outputs: readonly Output[],
  expansion: Expansion,
): Expression {
  const found =
    expandToOne(written, expansion, "ORDER BY") ??
    outputs.find(({ heading }) => heading === headingOf(written))?.expression;
  if (found) return found;
  if (isWord(written, "device")) fail("SQL_SEMANTIC", "ORDER BY DEVICE needs ALIGN BY DEVICE.");
  if (isWord(written, "timeseries")) fail("SQL_SEMANTIC", "ORDER BY TIMESERIES needs SELECT LAST.");
  fail("SQL_SEMANTIC", `${quoted(headingOf(written))} in ORDER BY matches no series.`);
}

export function planByTime(select: TreeSelect, index: SeriesIndex, scope: TreeScope): TreeQuery {
  const { names } = scope;
  const { pooling, orderBy } = select;
  const pool =
    pooling?.kind === "level"
      ? levelPooling(
          pooling.levels,
          select.from.map((path) => index.below([path])),
        )
      : undefined;
  const outputs = select.items
    .filter((item) => !isEndTime(item))
    .flatMap((item) => outputsOf(item, expand(item.expression, { names, pool })));
  const selected = pagedColumns(outputs, select);
  if (selected.length === 0) return emptyResult();
  // No two rows share a time, so keys after it decide nothing.
  const timeAt = orderBy.findIndex(({ expression }) => expression.kind === "time");
  const byValues = timeAt < 0 ? orderBy : orderBy.slice(0, timeAt);
  const expressions = [
    ...selected.map(({ expression }) => expression),
    ...byValues.map(({ expression }) => sortExpression(expression, outputs, { names, pool })),
  ];
  const isLatestFirst = orderBy[timeAt]?.descending ?? false;
  const section = planSection(select, expressions, scope, {
    descending: timeAt === 0 && isLatestFirst,
    pool,
  });
  const keys = byValues.map(({ descending, nullsFirst }, at) => ({
    column: section.values[selected.length + at],
    descending,
    nullsFirst,
  }));
  const ties =
    keys.length > 0 && section.time
      ? [{ ...ascending(section.time), descending: isLatestFirst }]
      : [];
  const values = selected.map(({ heading }, at): Named => [heading, section.values[at]]);
  return {
    ...finish(
      sort(section.plan, [...keys, ...ties]),
      select,
      { ...section, keys: [], values },
      scope.clock,
    ),
    selected,
  };
}
