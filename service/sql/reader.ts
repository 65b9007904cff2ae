import { requireDatabase } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource, DeviceScan, QueryReader, Reads } from "../../core/data-source.ts";
import { type DeviceId, deviceKey, treeDeviceId } from "../../core/device.ts";
import { type TagValues, tagValuesOf } from "../../core/device-order.ts";
import { isUnder } from "../../core/path.ts";
import { type RegionRef, regionOf } from "../../core/region.ts";
import type { TimeRange } from "../../core/time.ts";
import type { Env } from "../../platform/env.ts";
import type { SnapshotRequest } from "../../rpc/region.ts";
import { QueriedRegions } from "../../rpc/region-queries.ts";
import { inDeviceOrder } from "../../storage/scan/device-walk.ts";
import { acrossGrowth, type Read, regionsOf } from "../regions.ts";

/** A region is not told of more tree devices than this, and then sends the log of all. */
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

function expectedOf(database: Database): Pick<SnapshotRequest, "catalogVersion" | "regionCount"> {
  return { catalogVersion: database.version, regionCount: database.regionCount };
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
    tags?: TagValues,
  ): Promise<DataSource> {
    const named = devices && new Map(devices.map((id) => [deviceKey(id), { id }]));
    const filter = tags?.some((values) => values) ? tags : undefined;
    const known = [requireDatabase(this.#databases, "table", name)];
    const { queries, sources } = await this.#across(known, async ([database], replica) => {
      const regions = await regionsOf(this.#env, database, replica);
      const request = { ...expectedOf(database), table, range };
      const queries = named
        ? byRegion(regions, database, [...named.values()]).map(({ region, own }) => ({
            ...request,
            region,
            tags: tagValuesOf(own.map(({ id }) => id)),
          }))
        : regions.map((region) => ({ ...request, region, tags: filter }));
      return { queries, sources: await this.#regions.open(queries) };
    });
    return {
      devices(scan) {
        const accepts = (id: DeviceId): boolean =>
          (named?.has(deviceKey(id)) ?? true) && scan.accepts(id);
        const lists = sources.flatMap(
          (source, at) =>
            source?.devices({ table, accepts, range: scan.range, tags: queries[at].tags }) ?? [],
        );
        return lists.length === 1 ? lists[0] : inDeviceOrder(lists);
      },
    };
  }

  tree(paths: readonly string[], range: TimeRange): Promise<(path: string) => DeviceScan> {
    return this.#across(this.#databases, (databases, replica) =>
      this.#tree(databases, replica, paths, range),
    );
  }

  async #tree(
    databases: readonly Database[],
    replica: string | undefined,
    paths: readonly string[],
    range: TimeRange,
  ): Promise<(path: string) => DeviceScan> {
    const devices = [...new Set(paths)].map((path) => ({ path, id: treeDeviceId(path) }));
    const ofDatabases = databases.map(async (database) => {
      const own =
        database.model === "tree" ? devices.filter(({ path }) => isUnder(path, database.name)) : [];
      const regions = own.length > 0 ? await regionsOf(this.#env, database, replica) : [];
      return byRegion(regions, database, own).map((share) => ({ ...share, database }));
    });
    const shares = (await Promise.all(ofDatabases)).flat();
    const sources = await this.#regions.open(
      shares.map(({ region, own, database }) => ({
        region,
        ...expectedOf(database),
        paths: own.length > NAMED_DEVICES_MAX ? undefined : own.map(({ path }) => path),
        range,
      })),
    );
    const scans = new Map<string, () => DeviceScan>();
    shares.forEach(({ own }, at) => {
      const scanOf = sources[at]?.treeScans(
        range,
        own.map(({ path }) => path),
      );
      if (scanOf) for (const { path, id } of own) scans.set(path, () => scanOf(id));
    });
    return (path) => scans.get(path)?.() ?? NO_DATA;
  }

  /** As `tree`, for any device of `databases`, so that no list of them need be held. */
  wholeTree(
    databases: readonly Database[],
    range: TimeRange,
  ): Promise<(path: string, database: Database) => DeviceScan> {
    return this.#across(databases, async (latest, replica) => {
      const ofDatabases = latest.map(async (database) =>
        (await regionsOf(this.#env, database, replica)).map((region) => ({
          ...expectedOf(database),
          region,
          range,
        })),
      );
      const queries = (await Promise.all(ofDatabases)).flat();
      const sources = await this.#regions.open(queries);
      const scans = new Map(
        queries.map(({ region }, at) => [region, sources[at]?.treeScans(range)]),
      );
      const regions = [...scans.keys()];
      return (path, database) => {
        const id = treeDeviceId(path);
        const own = regions.filter(({ databaseId }) => databaseId === database.id);
        const [share] = byRegion(own, latest.find((it) => it.id === database.id) ?? database, [
          { id },
        ]);
        return (share && scans.get(share.region)?.(id)) ?? NO_DATA;
      };
    });
  }

  #across<T>(databases: readonly Database[], read: Read<T>): Promise<T> {
    return acrossGrowth(this.#env, databases, this.#replica, read);
  }

  close(): void {
    this.#regions.close();
  }
}
