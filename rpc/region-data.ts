import type { Database, DeviceSchema } from "../core/catalog/schema.ts";
import type { SeriesOptions, SeriesPage } from "../core/catalog/series.ts";
import type { DataSource } from "../core/data-source.ts";
import { compareDevices, treeDeviceId } from "../core/device.ts";
import { fail, isDamage } from "../core/errors.ts";
import { shareOf } from "../core/growth.ts";
import type { LogEntry } from "../core/log-entry.ts";
import { ALL_PATHS } from "../core/pattern/path-pattern.ts";
import type { RegionRef } from "../core/region.ts";
import { regionRefs } from "../core/region.ts";
import { settingsOf } from "../core/settings.ts";
import { ALL_TIME } from "../core/time.ts";
import { decodeEntry, splitEntries } from "../formats/log-entry.ts";
import type { Env } from "../platform/env.ts";
import { type RegionPages, RegionSource, type RegionView } from "../storage/scan/region-source.ts";
import { regionAt } from "./region.ts";

// How other objects and the Worker read a region's data. They do the decoding, not the region.

type SeriesLister = (
  patterns: readonly string[],
  after: string | null,
  options: SeriesOptions,
) => Promise<SeriesPage | null>;

const NAMED_DEVICES_PER_CALL = 1000;

/** Finds a region's tree devices among its series. */
export function treeDevicesOf(list: SeriesLister): RegionPages["treeDevices"] {
  return async function* (from, paths) {
    for (let after = paths ? null : from; after !== null; ) {
      const page: SeriesPage | null = await list([ALL_PATHS], after, { order: "device" });
      yield* page?.devices ?? [];
      after = page?.after ?? null;
    }
    const inOrder = (a: string, b: string): number =>
      compareDevices(treeDeviceId(a), treeDeviceId(b));
    for (const left = paths?.toSorted(inOrder) ?? []; left.length > 0; ) {
      const patterns = left.splice(0, NAMED_DEVICES_PER_CALL).map((path) => `${path}.*`);
      const found = await allPages((after) => list(patterns, after, {}));
      yield* found.sort((a, b) => inOrder(a.device, b.device));
    }
  };
}

export function pagesOf(env: Env, region: RegionRef): RegionPages {
  const stub = regionAt(env, region);
  const refuse = (): never => fail("UNAVAILABLE", "The database was dropped meanwhile. Try again.");
  return {
    filePage: async (query) => (await stub.filePage(region, query)) ?? refuse(),
    devicePage: async (query) => (await stub.devicePage(region, query)) ?? refuse(),
    treeDevices: treeDevicesOf((...query) => stub.series(region, ...query)),
  };
}

/** Reads what a region has handed over, and tells the region of any damage that it meets. */
export function sourceOf(
  env: Env,
  { region, regionCount }: { region: RegionRef; regionCount: number },
  contents: Omit<RegionView, "bucket" | "precision" | "now" | "onReadFailure" | "own">,
): RegionSource {
  const { database } = contents;
  return new RegionSource({
    ...contents,
    own: database.earlierCounts && shareOf(database, regionCount, region.number),
    bucket: env.FILES,
    precision: settingsOf(env).precision,
    now: Date.now(),
    onReadFailure: (error) => reportDamage(env, region, error),
  });
}

/** Decodes the entries that a snapshot has brought, whose `indexes` these are. */
export function entriesOf(
  region: RegionRef,
  entries: Uint8Array,
  indexes: readonly number[],
): LogEntry[] {
  return splitEntries(entries).map((bytes, at) => decodeEntry(bytes, region.id, indexes[at]));
}

/** The region's data as it is now; null when its database is gone. */
export async function openSource(
  env: Env,
  region: RegionRef,
  { version: catalogVersion, regionCount }: Pick<Database, "version" | "regionCount">,
  { stamps = false } = {},
): Promise<{ source: DataSource; database: Database } | null> {
  const stub = regionAt(env, region);
  const contents = (await stub.snapshot(region, { catalogVersion, regionCount, range: ALL_TIME }))
    ?.contents;
  if (!contents?.files) return null;
  const { manifest, database } = contents.files;
  const source = sourceOf(
    env,
    { region, regionCount },
    {
      manifest,
      database,
      unflushed: entriesOf(region, contents.entries, contents.indexes),
      ...pagesOf(env, region),
      stamps,
    },
  );
  return { source, database };
}

/** Tells the region if `error` is about one of its files. The reader still has its error to raise. */
async function reportDamage(env: Env, region: RegionRef, error: unknown): Promise<void> {
  const fileId = isDamage(error) && error.details?.fileId;
  if (typeof fileId !== "number") return;
  await regionAt(env, region)
    .noteDamagedFile(region, fileId)
    .catch(() => {});
}

/** Gives what a read of the region's files gives, and lets the region know of damage that it meets. */
export function watchForDamage<T>(env: Env, region: RegionRef, read: Promise<T>): Promise<T> {
  return read.catch(async (error) => {
    await reportDamage(env, region, error);
    throw error;
  });
}

export function seriesIn(
  env: Env,
  region: RegionRef,
  patterns: readonly string[],
  options?: SeriesOptions,
): Promise<DeviceSchema[]> {
  return allPages((after) => regionAt(env, region).series(region, patterns, after, options));
}

/** With those whose drop is still in the log. They are asked for last, so that none slips between. */
export async function seriesEverIn(
  env: Env,
  region: RegionRef,
  patterns: readonly string[],
): Promise<DeviceSchema[]> {
  const living = await seriesIn(env, region, patterns);
  return living.concat(
    await allPages((after) => regionAt(env, region).droppedSeries(region, patterns, after)),
  );
}

async function allPages(
  read: (after: string | null) => Promise<SeriesPage | null>,
): Promise<DeviceSchema[]> {
  const pages: (readonly DeviceSchema[])[] = [];
  for (let after: string | null = null; ; ) {
    const page: SeriesPage | null = await read(after);
    pages.push(page?.devices ?? []);
    if (!page?.after) return pages.flat();
    after = page.after;
  }
}

/** The regions that have been given devices of this one since its log index `after`. */
export async function regionsFedBy(
  env: Env,
  region: RegionRef,
  after = 0,
): Promise<{ regions: RegionRef[]; isDropped: boolean }> {
  const view = await regionAt(env, region).switches(region);
  if (!view) return { regions: [], isDropped: true };
  const { database, switches, isDropped } = view;
  const later = switches.filter(({ from, index }) => region.number < from && index > after);
  return { regions: later.flatMap(({ from, to }) => regionRefs(database, from, to)), isDropped };
}

/** The series that `find` gives for a region, and for those that its devices have moved to. */
export async function seriesSince(
  env: Env,
  region: RegionRef,
  find: (region: RegionRef) => Promise<DeviceSchema[]>,
): Promise<DeviceSchema[]> {
  const own = await find(region);
  const { regions } = await regionsFedBy(env, region);
  return own.concat(...(await Promise.all(regions.map(find))));
}
