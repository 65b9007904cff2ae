import { coversPattern, requirePattern } from "../../core/auth/checks.ts";
import { databaseOfPath } from "../../core/catalog/lookup.ts";
import type { Change, Database, DeviceSchema, SeriesKind } from "../../core/catalog/schema.ts";
import { editedSeries } from "../../core/catalog/series-edit.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import { fail, quoted } from "../../core/errors.ts";
import { splitPath } from "../../core/path.ts";
import { compilePattern, narrowPattern } from "../../core/pattern/path-pattern.ts";
import { scopeOfNames } from "../../core/pattern/scope.ts";
import { OLDEST } from "../../core/stamp.ts";
import type { SeriesStatement } from "../../core/statement.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { type FoundDevice, keepSeries } from "../regions.ts";
import { patternsSparing } from "../replication/spare.ts";
import { firstMatch, seriesPages } from "../series-pages.ts";
import { createSeries, editSeries } from "../write/create-series.ts";
import { changeCatalog, type Executors, listing, type Session, ttlText } from "./session.ts";

/** What of `patterns` lies in one database, so that a change never reaches beyond it downstream. */
export function patternsWithin(database: Database, patterns: readonly string[]): string[] {
  return [...new Set(patterns.flatMap((pattern) => narrowPattern(pattern, database.name)))];
}

async function changeTtl(
  session: Session,
  change: Extract<Change, { path: string }>,
): Promise<void> {
  requirePattern(session.principal, "WRITE_SCHEMA", `${change.path}.**`);
  await changeCatalog(session, [change]);
}

/** A region refuses this too, but knows only its own devices. */
async function refuseNesting(
  env: Env,
  databases: readonly Database[],
  { device, series }: DeviceSchema,
): Promise<void> {
  const nodes = splitPath(device);
  const above = nodes.map((_, at) => nodes.slice(0, at + 1).join(".")).slice(2);
  const below = series.map(({ name }) => `${device}.${name}.**`);
  const spread = databases.filter(({ regionCount }) => regionCount > 1);
  const found = await firstMatch(env, spread, [...above, ...below]);
  if (!found) return;
  fail(
    "PATH_CONFLICT",
    `${quoted(`${found.device}.${found.series[0].name}`)} is a series, and one series cannot lie below another. Choose another name.`,
  );
}

/** Keeps a change within one stored row, however long the paths. */
const PATHS_PER_DROP = 200;

/** A template's devices have only its series, as in IoTDB. */
export function refuseTemplated(databases: readonly Database[], device: string): void {
  const database = databaseOfPath(databases, device);
  const mount = database && mountOf(database, device);
  if (!mount) return;
  fail(
    "TEMPLATE_IN_USE",
    `${quoted(device)} has the series of the device template ${quoted(mount.template.name)}, which is set on ${quoted(mount.path)}. Use ALTER DEVICE TEMPLATE.`,
    { iotdbCode: 516 },
  );
}

/** Creates series that no template stands for, and refuses any that exists. */
export async function createNewSeries(
  { env, principal }: Session,
  device: DeviceSchema,
): Promise<void> {
  for (const { name } of device.series)
    requirePattern(principal, "WRITE_SCHEMA", `${device.device}.${name}`);
  const databases = await schemaCatalog(env).databases([{ model: "tree", name: device.device }]);
  refuseTemplated(databases, device.device);
  await refuseNesting(env, databases, device);
  const actual = await createSeries(env, device, "create");
  // As in IoTDB, a device keeps the alignment that it has.
  if (actual && (await createSeries(env, { ...device, aligned: actual.aligned }, "create"))) {
    fail("SERIES_EXISTS", `A series of ${quoted(device.device)} is declared twice.`);
  }
}

export function pathsOf(devices: readonly DeviceSchema[]): string[] {
  return devices.flatMap(({ device, series }) => series.map(({ name }) => `${device}.${name}`));
}

export function dropsOf(
  database: Database,
  patterns: readonly string[],
  kind?: SeriesKind,
): Change[] {
  return Array.from({ length: Math.ceil(patterns.length / PATHS_PER_DROP) }, (_, at) => ({
    kind: "drop-series",
    database: database.name,
    patterns: patterns.slice(at * PATHS_PER_DROP, (at + 1) * PATHS_PER_DROP),
    ...kind,
  }));
}

/** The series that match, and those whose alias an exact path among `patterns` names. */
async function seriesNamed(
  { env, principal }: Session,
  patterns: readonly string[],
  keeps: (device: FoundDevice) => boolean = () => true,
): Promise<FoundDevice[]> {
  for (const pattern of patterns) requirePattern(principal, "WRITE_SCHEMA", pattern);
  const databases = await schemaCatalog(env).databases();
  const [scope, exact] = [scopeOfNames("tree", patterns), new Set(patterns)];
  const kept: FoundDevice[] = [];
  for await (const found of seriesPages(env, databases, patterns, { byAlias: true })) {
    const named = keepSeries(
      found,
      ({ name, alias }, { device }) =>
        scope.hasSeries(device, name) || (!!alias && exact.has(`${device}.${alias}`)),
    );
    if (!principal.root)
      for (const path of pathsOf(named)) requirePattern(principal, "WRITE_SCHEMA", path);
    kept.push(...named.filter(keeps));
  }
  return kept;
}

function refuseNone(what: string, patterns: readonly string[], more = ""): never {
  fail("SERIES_NOT_FOUND", `No ${what} matches ${quoted(patterns.join(", "))}${more}.`);
}

export const seriesExecutors: Executors<SeriesStatement["kind"]> = {
  "create-series": ({ device }, session) => createNewSeries(session, device),

  async "alter-series"({ patterns, edit, ifExists, ofView }, session) {
    const named = await seriesNamed(session, patterns);
    const isOne = edit.kind !== "storage";
    if (isOne) for (const { database, device } of named) refuseTemplated([database], device);
    const found = keepSeries(named, ({ view }, { mount }) =>
      ofView ? !!view : isOne || !(view || mount),
    );
    if (found.length === 0 && !ifExists) refuseNone(ofView ? "view" : "series", patterns);
    const edits = found.flatMap(({ device, series }) =>
      series.map(({ name }) => ({ device, name, edit })),
    );
    // Each region makes its share by itself, so what one would refuse is refused before any does.
    for (const { device, series } of isOne ? [] : found) {
      for (const one of series) editedSeries(`${device}.${one.name}`, one, edit, OLDEST);
    }
    await editSeries(session.env, edits, { origin: session.origin });
  },

  async "drop-series"({ patterns }, session) {
    const scope = scopeOfNames("tree", patterns);
    // The drop goes by its patterns, so of a database without templates one device tells enough.
    const seen = new Set<Database>();
    const matters = ({ database, device, series }: FoundDevice): boolean =>
      seen.size < seen.add(database).size ||
      database.templates !== undefined ||
      series.some(({ name }) => !scope.hasSeries(device, name));
    const all = await seriesNamed(session, patterns, matters);
    const found = all.filter(({ mount }) => !mount);
    if (found.length === 0)
      refuseNone(
        "series",
        patterns,
        all.length > 0 ? ", apart from a template's. Use DEACTIVATE DEVICE TEMPLATE" : "",
      );
    const changes = [...new Set(found.map(({ database }) => database))].flatMap((database) => {
      const own = all.filter((it) => it.database === database);
      const byAlias = keepSeries(own, ({ name }, { device }) => !scope.hasSeries(device, name));
      const mounts = [...new Set(own.flatMap(({ mount }) => (mount ? `${mount}.**` : [])))];
      const within = [...patternsWithin(database, patterns), ...pathsOf(byAlias)];
      if (mounts.length > 0)
        return dropsOf(database, patternsSparing(within, { patterns: mounts, prefixes: [] }, own));
      return { kind: "drop-series", database: database.name, patterns: within } as const;
    });
    await changeCatalog(session, changes, ["DATABASE_NOT_FOUND"]);
  },

  async "drop-series-views"({ patterns }, session) {
    const hasView = ({ series }: FoundDevice): boolean => series.some(({ view }) => view);
    const found = keepSeries(await seriesNamed(session, patterns, hasView), ({ view }) => !!view);
    if (found.length === 0) refuseNone("view", patterns);
    const changes = [...new Set(found.map(({ database }) => database))].flatMap((database) =>
      dropsOf(database, pathsOf(found.filter((it) => it.database === database)), { of: "view" }),
    );
    await changeCatalog(session, changes, ["DATABASE_NOT_FOUND"]);
  },

  "set-ttl": (statement, session) => changeTtl(session, statement),
  "unset-ttl": (statement, session) => changeTtl(session, statement),

  async "show-ttl"({ patterns }, { env, principal }) {
    const rules = await schemaCatalog(env).ttlRules();
    const all = rules.some(({ path }) => path === "root")
      ? rules
      : [{ path: "root", ttlMs: null }, ...rules];
    const asked = patterns?.map(compilePattern);
    const rows = all
      .filter(
        ({ path }) => asked?.some((it) => it.matches(path) || it.coversAllUnder(path)) ?? true,
      )
      .map(({ path, ttlMs }) => [`${path}.**`, ttlText(ttlMs)])
      .filter(([pattern]) => coversPattern(principal, "READ_SCHEMA", pattern));
    return listing(["Device", "TTL(ms)"], rows.sort());
  },
};
