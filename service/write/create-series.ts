import { databaseOfPath } from "../../core/catalog/lookup.ts";
import type { Change, Database, DeviceSchema } from "../../core/catalog/schema.ts";
import { isDecorated } from "../../core/catalog/series-edit.ts";
import { treeDeviceId } from "../../core/device.ts";
import { assert, fail, quoted } from "../../core/errors.ts";
import type { Origin } from "../../core/log-entry.ts";
import { isUnder, splitPath } from "../../core/path.ts";
import { regionOf, regionRef } from "../../core/region.ts";
import type { Stamp } from "../../core/stamp.ts";
import { allSettled } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import type { SettleRequest, SettleResult } from "../../rpc/region.ts";
import { type Addressed, type AlterRequest, regionAt } from "../../rpc/region.ts";
import { withFreePaths } from "./free-paths.ts";

/** Each round is caused by someone else's change of the same database at the same moment. */
const ROUNDS_MAX = 8;

function keptChanging(device: string): never {
  fail("UNAVAILABLE", `The database of ${quoted(device)} kept changing. Try again.`);
}

function firstLevel(device: string): string {
  return splitPath(device).slice(0, 2).join(".");
}

/** The shortest path above `device` that overlaps no database. With none, the catalog refuses. */
function freeLevel(device: string, databases: readonly Database[]): string {
  const nodes = splitPath(device);
  for (let length = 2; length < nodes.length; length++) {
    const path = nodes.slice(0, length).join(".");
    if (!databases.some(({ name }) => isUnder(name, path))) return path;
  }
  return device;
}

/**
 * The database of each device, created if need be: at level 1, as in IoTDB, or for what a pipe
 * brings, as deep as it must lie to fit between this deployment's databases.
 */
export async function databasesFor(
  env: Env,
  devices: readonly string[],
  origin: Origin,
  stamp?: Stamp,
): Promise<Database[]> {
  const names = [...new Set(devices.map(firstLevel))].map(
    (name) => ({ model: "tree", name }) as const,
  );
  for (let round = 0; round < ROUNDS_MAX; round++) {
    const databases = await schemaCatalog(env).databases(names);
    const found = devices.map((device) => databaseOfPath(databases, device));
    if (found.every((database) => database !== undefined)) return found;
    const missing = devices
      .filter((_, at) => !found[at])
      .map((device) => (origin.length > 0 ? freeLevel(device, databases) : firstLevel(device)));
    const changes = [...new Set(missing)].map(
      (database): Change => ({ kind: "create-database", model: "tree", database, options: {} }),
    );
    await schemaCatalog(env).change(changes, { origin, stamp, tolerate: ["DATABASE_EXISTS"] });
  }
  keptChanging(devices[0]);
}

export interface SeriesOptions {
  readonly origin?: Origin;
  readonly stamp?: Stamp;
  /** They existed together once already, as a backup's did, so no other region is asked. */
  readonly trustsPaths?: boolean;
}

function addressOf(database: Database, device: string, origin: Origin, stamp?: Stamp): Addressed {
  const region = regionRef(database, regionOf(treeDeviceId(device), database));
  const { version: catalogVersion, barrierVersion, clock = 0 } = database;
  return { region, catalogVersion, barrierVersion, origin, clock, stamp };
}

/** Asks each region once. Gives the devices that differ; a region with one creates nothing. */
async function settle(
  env: Env,
  devices: readonly DeviceSchema[],
  mode: "create" | "ensure",
  { origin = [], stamp, trustsPaths }: SeriesOptions = {},
): Promise<DeviceSchema[]> {
  const paths = devices.map(({ device }) => device);
  for (let round = 0; round < ROUNDS_MAX; round++) {
    const requests = new Map<string, SettleRequest & { devices: DeviceSchema[] }>();
    const spread = new Set<number>();
    for (const [at, database] of (await databasesFor(env, paths, origin, stamp)).entries()) {
      const address = addressOf(database, paths[at], origin, stamp);
      const { region } = address;
      const request = requests.get(region.id) ?? {
        ...address,
        devices: [] as DeviceSchema[],
        mode,
      };
      requests.set(region.id, request);
      request.devices.push(devices[at]);
      if (database.regionCount > 1 && !trustsPaths) spread.add(database.id);
    }
    const all = [...requests.values()];
    const ask = (asked: readonly SettleRequest[]): Promise<SettleResult[]> =>
      allSettled(asked.map((request) => regionAt(env, request.region).settle(request)));
    const shared = all.filter(({ region }) => spread.has(region.databaseId));
    const checks = await ask(shared.map((request) => ({ ...request, mode: "check" })));
    if (checks.some(({ status }) => status === "stale")) continue;
    const wanted = checks.flatMap((check, at) =>
      check.status === "incomplete" ? { address: shared[at], missing: check.missing } : [],
    );
    const results = await withFreePaths(env, wanted, (deadline) =>
      ask(all.map((request) => ({ ...request, deadline }))),
    );
    if (results.some(({ status }) => status === "stale")) continue;
    return results.flatMap((result) => (result.status === "conflict" ? result.devices : []));
  }
  keptChanging(paths[0]);
}

/**
 * Creates a device's series, and its database if need be. With "ensure", those that exist are left
 * as they are. Gives how the device really is where that differs, and then creates nothing.
 */
export async function createSeries(
  env: Env,
  device: DeviceSchema,
  mode: "create" | "ensure",
): Promise<DeviceSchema | null> {
  return (await settle(env, [device], mode))[0] ?? null;
}

/** Creates views, and refuses any whose path is taken. Each region makes its share by itself. */
export async function createViews(env: Env, devices: readonly DeviceSchema[]): Promise<void> {
  const conflicts = await settle(env, devices, "create");
  assert(conflicts.length === 0, "a view that is not refused conflicts with nothing");
}

/** Alters series in their regions. Each region's share is made whole or not at all. */
export async function editSeries(
  env: Env,
  edits: AlterRequest["edits"],
  { origin = [], stamp }: SeriesOptions = {},
): Promise<void> {
  let left = edits;
  for (let round = 0; left.length > 0; round++) {
    if (round === ROUNDS_MAX) keptChanging(left[0].device);
    const names = [...new Set(left.map(({ device }) => firstLevel(device)))];
    const databases = await schemaCatalog(env).databases(
      names.map((name) => ({ model: "tree", name })),
    );
    const requests = new Map<string, AlterRequest & { edits: AlterRequest["edits"][number][] }>();
    for (const one of left) {
      const database = databaseOfPath(databases, one.device);
      if (!database && one.edit.kind === "merge") continue;
      if (!database)
        fail("SERIES_NOT_FOUND", `Series ${quoted(`${one.device}.${one.name}`)} does not exist.`);
      const address = addressOf(database, one.device, origin, stamp);
      const request = requests.get(address.region.id) ?? { ...address, edits: [] };
      requests.set(address.region.id, request);
      request.edits.push(one);
    }
    const all = [...requests.values()];
    const results = await allSettled(all.map((it) => regionAt(env, it.region).alterSeries(it)));
    left = all.flatMap((it, at) => (results[at].status === "stale" ? it.edits : []));
  }
}

/**
 * Creates the series that are missing. One that exists takes what is newer in the given one, and
 * keeps its type unless the other's has been altered. A device keeps its alignment.
 */
export async function mergeSeries(
  env: Env,
  devices: readonly DeviceSchema[],
  options: SeriesOptions,
): Promise<void> {
  await ensureSeries(env, devices, options);
  const edits = devices.flatMap(({ device, series: all }) =>
    all
      .filter(isDecorated)
      .map((series) => ({ device, name: series.name, edit: { kind: "merge", series } as const })),
  );
  await editSeries(env, edits, options);
}

async function ensureSeries(
  env: Env,
  devices: readonly DeviceSchema[],
  options: SeriesOptions,
): Promise<void> {
  let wanted = devices.filter(({ series }) => series.length > 0);
  for (let round = 0; wanted.length > 0; round++) {
    if (round === ROUNDS_MAX) keptChanging(wanted[0].device);
    const conflicts = await settle(env, wanted, "ensure", options);
    if (conflicts.length === 0) return;
    const alignments = new Map(conflicts.map(({ device, aligned }) => [device, aligned]));
    const actual = new Map(
      conflicts.flatMap(({ device, series }) =>
        series.flatMap((it) =>
          [it.name, it.alias ?? it.name].map((name) => [`${device}.${name}`, it] as const),
        ),
      ),
    );
    wanted = wanted.map(({ device, aligned, series }) => ({
      device,
      aligned: alignments.get(device) ?? aligned,
      series: series.map((it) => actual.get(`${device}.${it.name}`) ?? it),
    }));
  }
}
