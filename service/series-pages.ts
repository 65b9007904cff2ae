import type { Database } from "../core/catalog/schema.ts";
import type { SeriesOptions } from "../core/catalog/series.ts";
import { treeDeviceId } from "../core/device.ts";
import { sortKeyOf } from "../core/device-order.ts";
import { compareTexts } from "../core/pattern/device-seek.ts";
import type { RegionRef } from "../core/region.ts";
import type { Env } from "../platform/env.ts";
import { regionAt } from "../rpc/region.ts";
import {
  acrossGrowth,
  databasesMatching,
  type FoundDevice,
  foundIn,
  regionsMatching,
} from "./regions.ts";

/** What one search holds at a time, over all its regions, and the least that it asks of one. */
const HELD_DEVICES = 8000;
const PAGE_DEVICES_MIN = 64;
const PAGE_GROWTH = 4;
/** Devices are spread by a hash, so a region seldom has more of the first than twice its share and these. */
const SPARE_DEVICES = 8;

export interface SeriesSearch extends SeriesOptions {
  readonly replica?: string;
  /** About how many devices will do. Pages start at that size, and grow if more are asked for. */
  readonly limit?: number;
}

type Keyed = readonly [key: string, device: FoundDevice];

interface Source {
  readonly region: RegionRef;
  readonly database: Database;
  readonly held: Keyed[];
  /** All that comes before it is held or given. Null at the end, and absent at the start. */
  after?: string | null;
  limit: number;
}

function mostOf(regions: number): number {
  return Math.max(PAGE_DEVICES_MIN, Math.floor(HELD_DEVICES / regions));
}

/** The series that match any of `patterns`, some devices at a time, in order over all regions. */
export async function* seriesPages(
  env: Env,
  databases: readonly Database[],
  patterns: readonly string[],
  { replica, limit: wanted = HELD_DEVICES, ...options }: SeriesSearch = {},
): AsyncGenerator<FoundDevice[], void> {
  const { order } = options;
  const sign = order === "descending" ? -1 : 1;
  const compare = (a: string, b: string): number => sign * compareTexts(a, b);
  const keyOf = (path: string): string =>
    order === "device" ? sortKeyOf(treeDeviceId(path)) : path;
  const refill = async (sources: readonly Source[]): Promise<void> => {
    const low = sources.filter(
      ({ after, held, limit }) => after !== null && 2 * held.length < limit,
    );
    await Promise.all(
      low.map(async (source) => {
        const { region, database, after = null, limit } = source;
        const page = await regionAt(env, region).series(region, patterns, after, {
          ...options,
          limit,
          regionCount: database.regionCount,
        });
        const found = foundIn(database, page?.devices ?? []);
        for (const device of found) source.held.push([keyOf(device.device), device]);
        source.after = page?.after ?? null;
        source.limit = Math.min(mostOf(sources.length), PAGE_GROWTH * limit);
      }),
    );
  };
  const matching = databasesMatching(databases, patterns);
  const sources = await acrossGrowth(env, matching, replica, async (latest, from) => {
    const regions = await regionsMatching(env, latest, patterns, from);
    const share = Math.ceil((2 * wanted) / regions.length) + SPARE_DEVICES;
    const limit = Math.max(1, Math.min(mostOf(regions.length), wanted, share));
    const begun = regions.map((it): Source => ({ ...it, held: [], limit }));
    await refill(begun);
    return begun;
  });
  for (;;) {
    // No region can still bring a device before the least of their places. Shapes have no order.
    const first: string | undefined = sources.flatMap(({ after }) => after ?? []).sort(compare)[0];
    const isDue = ([key]: Keyed): boolean =>
      first === undefined || order === "shape" || compare(key, first) < Number(sign < 0);
    const due = sources.flatMap(({ held }) => held.splice(0, held.findLastIndex(isDue) + 1));
    if (due.length > 0) yield due.sort(([a], [b]) => compare(a, b)).map(([, device]) => device);
    if (first === undefined) return;
    await refill(sources);
  }
}

/** The first device, by path, that has a series which matches. */
export async function firstMatch(
  env: Env,
  databases: readonly Database[],
  patterns: readonly string[],
): Promise<FoundDevice | undefined> {
  for await (const [found] of seriesPages(env, databases, patterns, { limit: 1 })) return found;
  return undefined;
}
