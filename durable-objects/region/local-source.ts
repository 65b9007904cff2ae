import type { Database } from "../../core/catalog/schema.ts";
import type { DataSource } from "../../core/data-source.ts";
import { fail } from "../../core/errors.ts";
import { FLUSH_BYTES, READ_BYTES_MAX } from "../../core/limits.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Settings } from "../../core/settings.ts";
import { treeDevicesOf } from "../../rpc/region-data.ts";
import type { FileRecord, Tombstone } from "../../storage/files/manifest.ts";
import { RegionSource } from "../../storage/scan/region-source.ts";
import type { RegionContents } from "./conflict-check.ts";
import type { SeriesStore } from "./series.ts";

export interface CellsHost extends RegionContents {
  readonly ref: RegionRef;
  readonly settings: Settings;
  readonly series: SeriesStore;
  readonly unflushedBytes: number;
}

/** They are read into memory together. A region with more is behind on its flush. */
const UNFLUSHED_BYTES_MAX = 3 * FLUSH_BYTES;

/**
 * A region's reading of its own log and of the files that it `takes`. Given a `tombstone`, that is
 * applied, and the log is read only up to it.
 */
export function localSource(
  state: CellsHost,
  database: Database,
  takes: (file: FileRecord) => boolean,
  tombstone?: Tombstone,
): DataSource {
  const { files, log, settings } = state;
  if (state.unflushedBytes > UNFLUSHED_BYTES_MAX) {
    fail("UNAVAILABLE", `Region ${state.ref.id} is behind on its flush. Try again.`);
  }
  const manifest = files.manifest();
  const end = tombstone?.index ?? Number.POSITIVE_INFINITY;
  const unflushed: LogEntry[] = [];
  for (let next = manifest.flushedIndex + 1; next <= Math.min(log.lastIndex, end); ) {
    const entries = log.readForFlush(next, READ_BYTES_MAX);
    for (const entry of entries) if (entry.index < end) unflushed.push(entry);
    next += entries.length;
  }
  return new RegionSource({
    bucket: files.bucket,
    manifest: {
      ...manifest,
      files: manifest.files?.filter(takes) ?? null,
      tombstones: [...manifest.tombstones, ...(tombstone ? [tombstone] : [])],
    },
    database,
    precision: settings.precision,
    now: Date.now(),
    unflushed,
    async filePage(query) {
      const page = files.page(query);
      return { ...page, files: page.files.filter(takes) };
    },
    devicePage: async (query) => files.devices(query),
    treeDevices: treeDevicesOf(async (...query) => state.series.list(...query)),
    stamps: tombstone !== undefined,
  });
}
