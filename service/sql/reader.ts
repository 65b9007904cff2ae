import { requireDatabase } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource, DeviceScan, QueryReader, Reads } from "../../core/data-source.ts";
import { compareDevices, type DeviceId, deviceKey, treeDeviceId } from "../../core/device.ts";
import { isUnder } from "../../core/path.ts";
import { type RegionRef, regionOf } from "../../core/region.ts";
import type { TimeRange } from "../../core/time.ts";
import type { Env } from "../../platform/env.ts";
import { QueriedRegions } from "../../rpc/region-queries.ts";
import { inDeviceOrder } from "../../storage/scan/device-walk.ts";
import { regionsOf } from "../regions.ts";

/** A region is not told of more devices than this, and then sends what it has of all. */
const NAMED_DEVICES_MAX = 1000;

const NO_DATA: DeviceScan = { async *stretches() {} };

/** The regions that hold any of `devices`, each with its own. */
function byRegion<T extends { readonly id: DeviceId }>(
  regions: readonly RegionRef[],
  database: Database,
  devices: readonly T[],
): { region: RegionRef; own: T[] }[] {
  const shares = new Map(regions.map((region) => [region.number, { region, own: [] as T[] }]));
  for (const device of devices) shares.get(regionOf(device.id, database))?.own.push(device);
  return [...shares.values()].filter(({ own }) => own.length > 0);
}

/** Opens the regions that one query needs, all at once. Close it when the query has ended. */
export class RegionReader implements QueryReader {
  readonly reads: Readonly<Reads>;
  readonly #env: Env;
  readonly #databases: readonly Database[];
  readonly #replica: string | undefined;
  readonly #regions: QueriedRegions;

  constructor(env: Env, databases: readonly Database[], replica?: string) {
    this.#env = env;
    this.#databases = databases;
    this.#replica = replica;
    this.#regions = new QueriedRegions(env);
    this.reads = this.#regions.context.reads;
  }

  async table(
    name: string,
    table: string,
    devices: readonly DeviceId[] | null,
    range: TimeRange,
  ): Promise<DataSource> {
    const database = requireDatabase(this.#databases, "table", name);
    const regions = await regionsOf(this.#env, database, this.#replica);
    const request = { catalogVersion: database.version, table, range };
    const named = devices && new Map(devices.map((id) => [deviceKey(id), { id }]));
    const sources = await this.#regions.open(
      named
        ? byRegion(regions, database, [...named.values()]).map(({ region, own }) => ({
            ...request,
            region,
            devices:
              own.length > NAMED_DEVICES_MAX
                ? undefined
                : own.map(({ id }) => id).sort(compareDevices),
          }))
        : regions.map((region) => ({ ...request, region })),
    );
    return {
      async *devices(scan) {
        const accepts = (id: DeviceId): boolean =>
          (named?.has(deviceKey(id)) ?? true) && scan.accepts(id);
        const request = { table, accepts, range: scan.range };
        const lists = sources.flatMap((source) => source?.tableDevices(request) ?? []);
        for (const device of inDeviceOrder(await Promise.all(lists))) yield device;
      },
    };
  }

  async tree(paths: readonly string[], range: TimeRange): Promise<(path: string) => DeviceScan> {
    const devices = [...new Set(paths)].map((path) => ({ path, id: treeDeviceId(path) }));
    const ofDatabases = this.#databases.map(async (database) => {
      const own =
        database.model === "tree" ? devices.filter(({ path }) => isUnder(path, database.name)) : [];
      const regions = own.length > 0 ? await regionsOf(this.#env, database, this.#replica) : [];
      return byRegion(regions, database, own).map((share) => ({ ...share, database }));
    });
    const shares = (await Promise.all(ofDatabases)).flat();
    const sources = await this.#regions.open(
      shares.map(({ region, own, database }) => ({
        region,
        catalogVersion: database.version,
        paths: own.length > NAMED_DEVICES_MAX ? undefined : own.map(({ path }) => path),
        range,
      })),
    );
    const scans = new Map<string, () => DeviceScan>();
    shares.forEach(({ own }, at) => {
      const scanOf = sources[at]?.treeScans({ range, accepts: () => true });
      if (scanOf) for (const { path, id } of own) scans.set(path, () => scanOf(id));
    });
    return (path) => scans.get(path)?.() ?? NO_DATA;
  }

  close(): void {
    this.#regions.close();
  }
}
