import type { Database, DeviceSchema } from "../core/catalog/schema.ts";
import type { SeriesPage } from "../core/catalog/series.ts";
import type { DataSource } from "../core/data-source.ts";
import { isDamage } from "../core/errors.ts";
import type { LogEntry } from "../core/log-entry.ts";
import type { RegionRef } from "../core/region.ts";
import { settingsOf } from "../core/settings.ts";
import { ALL_TIME } from "../core/time.ts";
import { decodeEntry, splitEntries } from "../formats/log-entry.ts";
import type { Env } from "../platform/env.ts";
import { RegionSource, type RegionView } from "../storage/scan/region-source.ts";
import { regionAt } from "./region.ts";

// How other objects and the Worker read a region's data. They do the decoding, not the region.

/** Reads what a region has handed over, and tells the region of any damage that it meets. */
export function sourceOf(
  env: Env,
  region: RegionRef,
  contents: Omit<RegionView, "bucket" | "precision" | "now" | "onReadFailure">,
): RegionSource {
  return new RegionSource({
    ...contents,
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
  catalogVersion: number,
  { stamps = false } = {},
): Promise<{ source: DataSource; database: Database } | null> {
  const stub = regionAt(env, region);
  const contents = (await stub.snapshot(region, { catalogVersion, range: ALL_TIME }))?.contents;
  if (!contents?.files) return null;
  const { manifest, database } = contents.files;
  const source = sourceOf(env, region, {
    manifest,
    database,
    unflushed: entriesOf(region, contents.entries, contents.indexes),
    attributes: async (table) => (await stub.attributes(region, table, null)) ?? [],
    stamps,
  });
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
  byAlias = false,
): Promise<DeviceSchema[]> {
  return allPages((after) => regionAt(env, region).series(region, patterns, after, byAlias));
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
