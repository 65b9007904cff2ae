/** SHOW and COUNT of the tree's series, devices and nodes. Each shows what the user has READ_SCHEMA on. */

import { seesDatabase, treeScope } from "../../core/auth/checks.ts";
import type { SeriesSchema } from "../../core/catalog/schema.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import { ttlOfPath } from "../../core/catalog/ttl.ts";
import { partPath, splitPath } from "../../core/path.ts";
import { compilePattern, narrowPattern } from "../../core/pattern/path-pattern.ts";
import { scopeCovers } from "../../core/pattern/scope.ts";
import type { ResultSet } from "../../core/result.ts";
import type { ListingStatement, SchemaFilter } from "../../core/statement.ts";
import type { DataType } from "../../core/tablet.ts";
import { ALL_TIME, TIME_MIN } from "../../core/time.ts";
import { DEFAULT_ENCODINGS } from "../../formats/tsfile/encodings/values.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { type FoundDevice, findSeries, keepSeries } from "../regions.ts";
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

export async function visibleSeries(
  { env, principal, replica }: Session,
  patterns: readonly string[],
  { byAlias = false } = {},
): Promise<FoundDevice[]> {
  const scope = treeScope(principal, "READ_SCHEMA");
  const databases = (await schemaCatalog(env).databases()).filter(({ model, name }) =>
    scope.mayTouch(model, name),
  );
  const found = await findSeries(env, databases, patterns, replica, { byAlias });
  return keepSeries(found, ({ name }, { device }) => scope.hasSeries(device, name));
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

type Listed = { pattern: string; filter: SchemaFilter | null };

async function listedSeries(session: Session, { pattern, filter }: Listed): Promise<FoundDevice[]> {
  const found = await withViewTypes(
    session,
    await visibleSeries(session, [pattern], { byAlias: true }),
  );
  return filtered(session, found, filter, (device, name) => `${device}.${name}`);
}

export async function listedDevices(
  session: Session,
  { pattern, filter }: Listed,
): Promise<FoundDevice[]> {
  const compiled = compilePattern(pattern);
  const found = (await visibleSeries(session, [`${pattern}.*`])).filter(({ device }) =>
    compiled.matches(device),
  );
  return filtered(session, found, filter, (device) => device);
}

function eachSeries(
  found: readonly FoundDevice[],
): { path: string; database: string; series: SeriesSchema }[] {
  return found.flatMap(({ device, database, series: all }) =>
    all.map((series) => ({ path: `${device}.${series.name}`, database: database.name, series })),
  );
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
  const found = await visibleSeries(
    session,
    inner.flatMap((it) => [it, `${it}.**`]),
  );
  for (const { device } of found) add(device, "DEVICE", "INTERNAL");
  for (const { path } of eachSeries(found))
    if (compiled.matches(path)) nodes.set(path, "TIMESERIES");
  return [...nodes].sort(([a], [b]) => (a < b ? -1 : 1));
}

/** How many of `paths` lie at or below each node of `level`. */
function countByLevel(paths: readonly string[], level: number): Map<string, bigint> {
  const counts = new Map<string, bigint>();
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
    const found = await listedSeries(session, statement);
    const all = eachSeries(found);
    if (statement.order === "descending") all.reverse();
    if (statement.order === "latest") {
      const times = await lastTimes(session, found, ALL_TIME);
      const timeOf = ({ path }: { path: string }): bigint => times.get(path) ?? TIME_MIN - 1n;
      all.sort((a, b) => Number(timeOf(b) - timeOf(a)));
    }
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
    return listing(SERIES_COLUMNS, rows, statement);
  },

  async "show-series-views"(statement, session) {
    const rows = eachSeries(await listedSeries(session, statement)).flatMap(
      ({ path, database, series }) =>
        series.view
          ? [[path, database, series.type, ...shownLabels(series), "VIEW", series.view]]
          : [],
    );
    return listing(VIEW_COLUMNS, rows, statement);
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
      statement,
    );
  },

  async "count-series"(statement, session) {
    const paths = eachSeries(await listedSeries(session, statement)).map(({ path }) => path);
    if (statement.level === null) return counted("timeseries", paths.length);
    return listing(
      ["Column", { name: "count(timeseries)", type: "INT64" }],
      [...countByLevel(paths, statement.level)],
    );
  },

  "count-devices": async (statement, session) =>
    counted("devices", (await listedDevices(session, statement)).length),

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
