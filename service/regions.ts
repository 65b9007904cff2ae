import QuickLRU from "quick-lru";
import type { Database, DeviceSchema, SeriesSchema } from "../core/catalog/schema.ts";
import { type DeviceId, treeDeviceId } from "../core/device.ts";
import { fail, quoted } from "../core/errors.ts";
import { describeGrowth, isOtherCount } from "../core/growth.ts";
import { splitPath } from "../core/path.ts";
import { compilePattern } from "../core/pattern/path-pattern.ts";
import { type RegionRef, regionOf, regionRefs, replicaRef } from "../core/region.ts";
import type { Env } from "../platform/env.ts";
import { growthCatalog, regionCatalog, schemaCatalog } from "../rpc/catalog.ts";
import { regionAt } from "../rpc/region.ts";
import { seriesIn } from "../rpc/region-data.ts";

/** Each round is caused by a growth that has ended meanwhile, or by a replica that is behind one. */
const ROUNDS_MAX = 4;

/** By database id, a count of regions that have all come to life. A region lasts as long as its database. */
const fullyAlive = new QuickLRU<number, number>({ maxSize: 1000 });

async function leadersOf(env: Env, database: Database): Promise<RegionRef[]> {
  const { id, regionCount } = database;
  if (fullyAlive.get(id) === regionCount) return regionRefs(database, 0, regionCount);
  const leaders = (await regionCatalog(env).regions(id))
    .flatMap(({ ref }) => (ref.replica || ref.number >= regionCount ? [] : ref))
    .sort((a, b) => a.number - b.number);
  if (leaders.length === regionCount) fullyAlive.set(id, regionCount);
  return leaders;
}

/** The regions of `database` that have come to life, in order: its leaders, or one replica's followers. */
export async function regionsOf(
  env: Env,
  database: Database,
  replica?: string,
): Promise<RegionRef[]> {
  if (replica !== undefined && !database.replicas.includes(replica)) {
    const known = database.replicas.join(", ") || "none";
    fail(
      "REPLICA_NOT_FOUND",
      `Database ${quoted(database.name)} has no replica ${quoted(replica)}. It has: ${known}.`,
    );
  }
  const leaders = await leadersOf(env, database);
  return replica === undefined ? leaders : leaders.map((leader) => replicaRef(leader, replica));
}

export type Read<T> = (databases: readonly Database[], replica: string | undefined) => Promise<T>;

/**
 * Runs `read`, and again from its start if one of the databases has grown meanwhile, so that it finds
 * each device once. Where a replica has yet to pass the switch, it reads the leaders.
 */
export async function acrossGrowth<T>(
  env: Env,
  databases: readonly Database[],
  replica: string | undefined,
  read: Read<T>,
): Promise<T> {
  for (let round = 1; ; round++) {
    try {
      return await read(databases, replica);
    } catch (error) {
      if (!isOtherCount(error) || round === ROUNDS_MAX) throw error;
    }
    const latest = await schemaCatalog(env).databases(
      databases.map(({ model, name }) => ({ model, name })),
    );
    const now = databases.map((it) => latest.find(({ id }) => id === it.id) ?? it);
    if (now.every((it, at) => it.regionCount === databases[at].regionCount)) replica = undefined;
    databases = now;
  }
}

/** How far a database's growth has got, or null when none is under way. */
export async function growthOf(env: Env, database: Database): Promise<string | null> {
  const { id, regionCount, growingTo } = database;
  if (!growingTo) return null;
  const regions = regionRefs(database, 0, regionCount);
  const [obstacle, ...progress] = await Promise.all([
    growthCatalog(env).growthObstacle(id),
    ...regions.map((region) => regionAt(env, region).copyProgress(region)),
  ]);
  return describeGrowth(growingTo, progress, obstacle);
}

/** Those of `regions` that hold any of `devices`, which are ids or tree paths; all of them for null. */
export function regionsHolding(
  regions: readonly RegionRef[],
  database: Database,
  devices: readonly (DeviceId | string)[] | null,
): RegionRef[] {
  const ids = devices?.map((it) => (typeof it === "string" ? treeDeviceId(it) : it));
  const numbers = ids && new Set(ids.map((id) => regionOf(id, database)));
  return regions.filter(({ number }) => numbers?.has(number) ?? true);
}

/** The tree-model databases in which any of `patterns` can match a series. */
export function databasesMatching(
  databases: readonly Database[],
  patterns: readonly string[],
): Database[] {
  const compiled = patterns.map(compilePattern);
  return databases.filter(
    ({ model, name }) => model === "tree" && compiled.some((it) => it.mayMatchUnder(name)),
  );
}

/** The devices that `patterns` name outright; null when any may match several. */
function devicesNamedBy(patterns: readonly string[]): string[] | null {
  const devices = patterns.map((pattern) => splitPath(pattern).slice(0, -1).join("."));
  const isOutright = (device: string, at: number): boolean =>
    device.includes(".") && !device.includes("*") && !patterns[at].endsWith("**");
  return devices.every(isOutright) ? [...new Set(devices)] : null;
}

export interface FoundDevice extends DeviceSchema {
  readonly database: Database;
}

/** The regions in which any of `patterns` can match a series. */
export async function regionsMatching(
  env: Env,
  databases: readonly Database[],
  patterns: readonly string[],
  replica?: string,
): Promise<{ region: RegionRef; database: Database }[]> {
  const named = devicesNamedBy(patterns);
  const ofDatabases = databasesMatching(databases, patterns).map(async (database) => {
    const regions = regionsHolding(await regionsOf(env, database, replica), database, named);
    return regions.map((region) => ({ region, database }));
  });
  return (await Promise.all(ofDatabases)).flat();
}

/** What a region has listed, each device's series by name. */
export function foundIn(database: Database, devices: readonly DeviceSchema[]): FoundDevice[] {
  return devices.map(({ series, ...device }) => ({
    ...device,
    series: series.toSorted((a, b) => (a.name < b.name ? -1 : 1)),
    database,
  }));
}

/**
 * The series that match any of `patterns`, perhaps `byAlias`, sorted by device and then by name. It
 * holds them all, so what may meet very many takes `seriesPages`.
 */
export async function findSeries(
  env: Env,
  databases: readonly Database[],
  patterns: readonly string[],
  replica?: string,
  { byAlias = false } = {},
): Promise<FoundDevice[]> {
  const found = databasesMatching(databases, patterns).map((database) =>
    acrossGrowth(env, [database], replica, async ([now], from) => {
      const options = { byAlias, regionCount: now.regionCount };
      const regions = await regionsMatching(env, [now], patterns, from);
      const lists = regions.map(({ region }) => seriesIn(env, region, patterns, options));
      return foundIn(database, (await Promise.all(lists)).flat());
    }),
  );
  return (await Promise.all(found)).flat().sort((a, b) => (a.device < b.device ? -1 : 1));
}

/** The devices with those of their series that pass `test`, if any does. */
export function keepSeries(
  devices: readonly FoundDevice[],
  test: (series: SeriesSchema, device: FoundDevice) => boolean,
): FoundDevice[] {
  return devices.flatMap((device) => {
    const series = device.series.filter((one) => test(one, device));
    return series.length > 0 ? { ...device, series } : [];
  });
}
