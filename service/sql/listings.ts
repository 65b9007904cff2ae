/** SHOW and COUNT of the tree's series, devices and nodes. Each shows what the user has READ_SCHEMA on. */

import { seesDatabase, treeScope } from "../../core/auth/checks.ts";
import type { SeriesSchema } from "../../core/catalog/schema.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import { ttlOfPath } from "../../core/catalog/ttl.ts";
import { fail } from "../../core/errors.ts";
import { QUERY_SERIES_MAX } from "../../core/limits.ts";
import { partPath, splitPath } from "../../core/path.ts";
import { compilePattern, narrowPattern } from "../../core/pattern/path-pattern.ts";
import { scopeCovers } from "../../core/pattern/scope.ts";
import type { ResultSet } from "../../core/result.ts";
import type { Page } from "../../core/statement/select.ts";
import type { ListingStatement, SchemaFilter } from "../../core/statement.ts";
import type { DataType } from "../../core/tablet.ts";
import { ALL_TIME, TIME_MIN } from "../../core/time.ts";
import { DEFAULT_ENCODINGS } from "../../formats/tsfile/encodings/values.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { type FoundDevice, keepSeries } from "../regions.ts";
import { type SeriesSearch, seriesPages } from "../series-pages.ts";
import { refuseCancelled } from "./governor.ts";
import { lastTimes } from "./last-times.ts";
import { type Executors, listing, type Session, ttlText } from "./session.ts";
import { withViewTypes } from "./view-types.ts";

const SERIES_COLUMNS =
  "Timeseries Alias Database DataType Encoding Compression Tags Attributes Deadband DeadbandParameters ViewType".split(
    " ",
  );
const VIEW_COLUMNS = "Timeseries Database DataType Tags Attributes ViewType Source".split(" ");

/** What IoTDB shows for a series that declares none. */
const SHOWN_ENCODINGS: Record<DataType, string> = { ...DEFAULT_ENCODINGS, BOOLEAN: "RLE" };

export function shownStorage({
  type,
  encoding,
  compression,
  view,
}: SeriesSchema): (string | null)[] {
  return view ? [null, null] : [encoding ?? SHOWN_ENCODINGS[type], compression ?? "LZ4"];
}

function shownLabels({ tags, attributes }: SeriesSchema): (string | null)[] {
  return [tags, attributes].map((values) => (values ? JSON.stringify(values) : null));
}

function templateOf({ database, device }: FoundDevice): string | null {
  return mountOf(database, device)?.template.name ?? null;
}

/** Some devices at a time. */
export async function* visibleSeries(
  { env, principal, replica, signal }: Session,
  patterns: readonly string[],
  search: SeriesSearch = {},
): AsyncGenerator<FoundDevice[]> {
  const scope = treeScope(principal, "READ_SCHEMA");
  const databases = (await schemaCatalog(env).databases()).filter(({ model, name }) =>
    scope.mayTouch(model, name),
  );
  for await (const found of seriesPages(env, databases, patterns, { ...search, replica })) {
    refuseCancelled(signal);
    yield keepSeries(found, ({ name }, { device }) => scope.hasSeries(device, name));
  }
}

/** `pathOf` gives what CONTAINS looks in, which ignores case. */
async function filtered(
  session: Session,
  found: FoundDevice[],
  filter: SchemaFilter | null,
  pathOf: (device: string, name: string) => string,
): Promise<FoundDevice[]> {
  switch (filter?.kind) {
    case undefined:
      return found;
    case "path": {
      const wanted = filter.contains.toLowerCase();
      return keepSeries(found, ({ name }, { device }) =>
        pathOf(device, name).toLowerCase().includes(wanted),
      );
    }
    case "type":
      return keepSeries(found, ({ type }) => type === filter.type);
    case "tag":
      return keepSeries(found, ({ tags = {} }) => {
        if (!Object.hasOwn(tags, filter.key)) return false;
        return filter.isExact
          ? tags[filter.key] === filter.value
          : tags[filter.key].includes(filter.value);
      });
    case "template":
      return found.filter((device) => {
        const name = templateOf(device);
        // As a comparison with null, `!=` does not hold for a device without a template.
        return filter.isEqual ? name === filter.name : name !== null && name !== filter.name;
      });
    case "time": {
      const times = await lastTimes(session, found, filter.range);
      return keepSeries(found, ({ name }, { device }) => times.has(`${device}.${name}`));
    }
  }
}

type Listed = { pattern: string; filter: SchemaFilter | null } & Partial<Page>;

interface ListedSeries {
  readonly path: string;
  readonly database: string;
  readonly series: SeriesSchema;
}

/** How many rows it goes through, up to the last that it shows. */
function endOf({ offset = 0, limit = null }: Partial<Page>): number {
  return offset + (limit ?? Number.POSITIVE_INFINITY);
}

export function requireRows(
  count: number,
  remedy = "Narrow its path, or page with LIMIT and OFFSET.",
): void {
  if (count <= QUERY_SERIES_MAX) return;
  fail("TOO_LARGE", `A listing holds at most ${QUERY_SERIES_MAX} rows. ${remedy}`);
}

/** It holds nothing before the offset, and asks for nothing after the limit. */
async function pageOf<T>(all: AsyncIterable<readonly T[]>, page: Partial<Page>): Promise<T[]> {
  const kept: T[] = [];
  let seen = 0;
  for await (const some of all) {
    const from = Math.max(0, (page.offset ?? 0) - seen);
    for (const item of some.slice(from, endOf(page) - seen)) kept.push(item);
    requireRows(kept.length);
    seen += some.length;
    if (seen >= endOf(page)) break;
  }
  return kept;
}

async function* mapped<T, R>(all: AsyncIterable<T>, change: (item: T) => R): AsyncGenerator<R> {
  for await (const item of all) yield change(item);
}

async function* listedSeries(
  session: Session,
  listed: Listed,
  order?: SeriesSearch["order"],
): AsyncGenerator<FoundDevice[]> {
  const search = { byAlias: true, order, limit: endOf(listed) };
  for await (const page of visibleSeries(session, [listed.pattern], search)) {
    const found = await withViewTypes(session, page);
    yield await filtered(session, found, listed.filter, (device, name) => `${device}.${name}`);
  }
}

async function* devicePages(session: Session, listed: Listed): AsyncGenerator<FoundDevice[]> {
  const { pattern, filter } = listed;
  const compiled = compilePattern(pattern);
  for await (const page of visibleSeries(session, [`${pattern}.*`], { limit: endOf(listed) })) {
    const found = page.filter(({ device }) => compiled.matches(device));
    yield await filtered(session, found, filter, (device) => device);
  }
}

/** Without their series. */
export function listedDevices(session: Session, listed: Listed): Promise<FoundDevice[]> {
  const bare = (found: FoundDevice[]): FoundDevice[] => found.map((it) => ({ ...it, series: [] }));
  return pageOf(mapped(devicePages(session, listed), bare), listed);
}

function eachSeries(found: readonly FoundDevice[]): ListedSeries[] {
  return found.flatMap(({ device, database, series: all }) =>
    all.map((series) => ({ path: `${device}.${series.name}`, database: database.name, series })),
  );
}

/** Those that were written to last come first. */
async function latestSeries(session: Session, listed: Listed): Promise<ListedSeries[]> {
  let best: (ListedSeries & { time: bigint })[] = [];
  for await (const found of listedSeries(session, { ...listed, limit: null })) {
    const times = await lastTimes(session, found, ALL_TIME);
    const timed = eachSeries(found).map((it) => ({
      ...it,
      time: times.get(it.path) ?? TIME_MIN - 1n,
    }));
    best = [...best, ...timed].sort((a, b) => Number(b.time - a.time)).slice(0, endOf(listed));
    requireRows(best.length);
  }
  return best.slice(listed.offset);
}

/** The nodes that match `pattern`, in order, each with IoTDB's word for what it is. */
async function nodesMatching(
  session: Session,
  pattern: string,
): Promise<[path: string, type: string][]> {
  const { env, principal } = session;
  const compiled = compilePattern(pattern);
  const nodes = new Map<string, string>();
  const passed = new Set<string>();
  const add = (path: string, type: string, above: string): void => {
    if (compiled.matches(path) && nodes.get(path) !== "DATABASE") nodes.set(path, type);
    for (
      let [parent] = partPath(path);
      parent !== "" && !passed.has(parent);
      [parent] = partPath(parent)
    ) {
      passed.add(parent);
      if (!nodes.has(parent) && compiled.matches(parent)) nodes.set(parent, above);
    }
  };
  const databases = (await schemaCatalog(env).databases()).filter(
    ({ model, name }) => model === "tree" && seesDatabase(principal, model, name),
  );
  for (const { name } of databases) add(name, "DATABASE", "SG INTERNAL");
  const scope = treeScope(principal, "READ_SCHEMA");
  for (const path of databases.flatMap(({ templates = [] }) =>
    templates.flatMap(({ paths }) => paths),
  )) {
    if (scopeCovers(scope, `${path}.**`)) add(path, "INTERNAL", "INTERNAL");
  }
  // Only a database that the pattern reaches into is asked for its series.
  const inner = databases.flatMap(({ name }) => narrowPattern(pattern, name));
  const patterns = inner.flatMap((it) => [it, `${it}.**`]);
  for await (const found of visibleSeries(session, patterns)) {
    for (const { device } of found) add(device, "DEVICE", "INTERNAL");
    for (const { path } of eachSeries(found))
      if (compiled.matches(path)) nodes.set(path, "TIMESERIES");
    requireRows(nodes.size, "Narrow its path.");
    passed.clear();
  }
  return [...nodes].sort(([a], [b]) => (a < b ? -1 : 1));
}

/** Adds to `counts` how many of `paths` lie at or below each node of `level`. */
function countByLevel(
  paths: readonly string[],
  level: number,
  counts = new Map<string, bigint>(),
): Map<string, bigint> {
  for (const nodes of paths.map(splitPath)) {
    const prefix = nodes.slice(0, level + 1).join(".");
    if (nodes.length > level) counts.set(prefix, (counts.get(prefix) ?? 0n) + 1n);
  }
  return counts;
}

function counted(what: string, count: number): ResultSet {
  return listing([{ name: `count(${what})`, type: "INT64" }], [[BigInt(count)]]);
}

export const listingExecutors: Executors<ListingStatement["kind"]> = {
  async "show-series"(statement, session) {
    const order = statement.order === "descending" ? "descending" : "path";
    const inOrder = (found: FoundDevice[]): ListedSeries[] =>
      found.flatMap((it) => (order === "path" ? eachSeries([it]) : eachSeries([it]).reverse()));
    const all = await (statement.order === "latest"
      ? latestSeries(session, statement)
      : pageOf(mapped(listedSeries(session, statement, order), inOrder), statement));
    const rows = all.map(({ path, database, series }) => [
      path,
      series.alias ?? null,
      database,
      series.type,
      ...shownStorage(series),
      ...shownLabels(series),
      null,
      null,
      series.view ? "VIEW" : "BASE",
    ]);
    return listing(SERIES_COLUMNS, rows);
  },

  async "show-series-views"(statement, session) {
    const pages = mapped(listedSeries(session, statement), (found) =>
      eachSeries(found).flatMap(({ path, database, series }) =>
        series.view
          ? [[path, database, series.type, ...shownLabels(series), "VIEW", series.view]]
          : [],
      ),
    );
    return listing(VIEW_COLUMNS, await pageOf(pages, statement));
  },

  async "show-devices"(statement, session) {
    const { withDatabase } = statement;
    const rows = (await listedDevices(session, statement)).map((it) => [
      it.device,
      ...(withDatabase ? [it.database.name] : []),
      String(it.aligned),
      templateOf(it),
      ttlText(ttlOfPath(it.database.ttlRules, it.device)),
    ]);
    return listing(
      ["Device", ...(withDatabase ? ["Database"] : []), "IsAligned", "Template", "TTL(ms)"],
      rows,
    );
  },

  async "count-series"(statement, session) {
    const { level } = statement;
    const counts = new Map<string, bigint>();
    let total = 0;
    for await (const found of listedSeries(session, statement)) {
      const paths = eachSeries(found).map(({ path }) => path);
      total += paths.length;
      if (level !== null)
        requireRows(countByLevel(paths, level, counts).size, "Give a lower LEVEL.");
    }
    if (level === null) return counted("timeseries", total);
    return listing(["Column", { name: "count(timeseries)", type: "INT64" }], [...counts]);
  },

  async "count-devices"(statement, session) {
    let total = 0;
    for await (const found of devicePages(session, statement)) total += found.length;
    return counted("devices", total);
  },

  "show-child-paths": async ({ pattern }, session) =>
    listing(["ChildPaths", "NodeTypes"], await nodesMatching(session, `${pattern}.*`)),

  async "show-child-nodes"({ pattern }, session) {
    const names = (await nodesMatching(session, `${pattern}.*`)).map(([path]) => partPath(path)[1]);
    return listing(
      ["ChildNodes"],
      [...new Set(names)].sort().map((name) => [name]),
    );
  },

  async "count-nodes"({ pattern, level }, session) {
    const paths = (await nodesMatching(session, pattern)).map(([path]) => path);
    return counted("nodes", countByLevel(paths, level).size);
  },
};
