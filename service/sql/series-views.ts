/** Views of the tree model. Their sources are fixed when they are made, wildcards multiplied out. */
import { requirePattern } from "../../core/auth/checks.ts";
import type { DeviceSchema, SeriesSchema } from "../../core/catalog/schema.ts";
import { checkSeriesSize } from "../../core/catalog/series-edit.ts";
import { fail, quoted } from "../../core/errors.ts";
import { partPath, splitPath } from "../../core/path.ts";
import { replaceParts } from "../../core/statement/expression.ts";
import type { SeriesViewStatement } from "../../core/statement.ts";
import { parseTreeExpression } from "../../formats/sql/index.ts";
import { printView } from "../../formats/sql/print-view.ts";
import type { Catalog } from "../../query/context.ts";
import { hasMarks, pathOf } from "../../query/tree/into.ts";
import { viewSources } from "../../query/tree/query.ts";
import { pathsIn } from "../../query/tree/series.ts";
import { requireColumnCount } from "../../query/tree/wildcards.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { findSeries, keepSeries } from "../regions.ts";
import { createViews, editSeries } from "../write/create-series.ts";
import { queryContext } from "./query-context.ts";
import { pathsOf, refuseTemplated } from "./series.ts";
import type { Executors, Session } from "./session.ts";

interface View extends Required<Pick<SeriesSchema, "name" | "type" | "view">> {
  readonly device: string;
}

/** Gives the series that each of `paths` names, also by an alias, since that may change. */
async function realPaths(paths: readonly string[], catalog: Catalog): Promise<Map<string, string>> {
  const real = new Map<string, string>();
  for (const { device, series } of await catalog.series([...new Set(paths)])) {
    for (const { name, alias = name, view } of series) {
      const path = `${device}.${name}`;
      if (view)
        fail("SQL_SEMANTIC", `${quoted(path)} is a view, and views cannot nest. Use its source.`);
      real.set(path, path).set(`${device}.${alias}`, path);
    }
  }
  return real;
}

async function resolve(
  { targets, expressions, from }: SeriesViewStatement,
  catalog: Catalog,
): Promise<View[]> {
  if (expressions.length === 0 || expressions.some((it) => pathsIn(it).length === 0))
    fail("SQL_SEMANTIC", "What a view shows must have a series in it.");
  const sources: Awaited<ReturnType<typeof viewSources>> = [];
  for (const expression of expressions) {
    sources.push(...(await viewSources(expression, from, catalog)));
    requireColumnCount(sources.length);
  }
  if (sources.length === 0)
    fail("SERIES_NOT_FOUND", "No series that you may read matches what the view is to show.");
  const namesAll = targets.length === 1 && hasMarks(targets[0]);
  if (!namesAll && targets.length !== sources.length)
    fail(
      "SQL_SEMANTIC",
      `That names ${targets.length} views for ${sources.length} series. Give each a path, or use a placeholder such as \${2}.`,
    );
  const real = await realPaths(
    sources.flatMap(({ expression }) => pathsIn(expression)),
    catalog,
  );
  return sources.map(({ expression, type }, at) => {
    const [first, ...others] = new Set(pathsIn(expression));
    const target = partPath(targets[namesAll ? 0 : at]);
    const { device, measurement: name } = pathOf(
      ...target,
      others.length > 0 ? [] : splitPath(first),
    );
    const shown = replaceParts(expression, (it) =>
      it.kind === "path" ? { ...it, path: real.get(it.path) ?? it.path } : undefined,
    );
    const view = printView(shown, catalog.precision);
    checkSeriesSize(`${device}.${name}`, { name, type, view });
    // Its parentheses may nest deeper than those that were written.
    parseTreeExpression(view, { precision: catalog.precision, zone: catalog.zone, now: 0n });
    return { device, name, type, view };
  });
}

/** All that can refuse one view is asked about all of them first, since they may lie in several regions. */
async function viewsOf(statement: SeriesViewStatement, session: Session): Promise<View[]> {
  const { env, principal } = session;
  const context = await queryContext(session);
  const views = await resolve(statement, context).finally(context.end);
  const paths = new Set<string>();
  for (const { device, name } of views) {
    const path = `${device}.${name}`;
    requirePattern(principal, "WRITE_SCHEMA", path);
    if (paths.size === paths.add(path).size)
      fail("SQL_SEMANTIC", `Two views would have the path ${quoted(path)}.`);
  }
  const databases = await schemaCatalog(env).databases();
  const found = await findSeries(env, databases, [...paths], undefined, { byAlias: true });
  if (statement.kind === "create-series-views") {
    for (const { device } of views) refuseTemplated(databases, device);
    if (found.length > 0)
      fail("SERIES_EXISTS", `Series ${quoted(pathsOf(found)[0])} already exists.`);
    return views;
  }
  for (const path of pathsOf(keepSeries(found, ({ view }) => view !== undefined)))
    paths.delete(path);
  for (const path of paths) fail("SERIES_NOT_FOUND", `There is no view ${quoted(path)}.`);
  return views;
}

export const seriesViewExecutors: Executors<SeriesViewStatement["kind"]> = {
  async "create-series-views"(statement, session) {
    const devices = new Map<string, DeviceSchema & { series: SeriesSchema[] }>();
    for (const { device, ...series } of await viewsOf(statement, session)) {
      if (!devices.get(device)?.series.push(series))
        devices.set(device, { device, aligned: false, series: [series] });
    }
    await createViews(session.env, [...devices.values()]);
  },

  async "redefine-series-views"(statement, session) {
    const views = await viewsOf(statement, session);
    await editSeries(
      session.env,
      views.map(({ device, name, ...edit }) => ({ device, name, edit: { kind: "view", ...edit } })),
    );
  },
};
