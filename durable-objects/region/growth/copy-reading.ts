/** Reads what an old region copies to the new ones, a bounded part at a time. */

import { devicesOfChange, isSeriesChange } from "../../../core/catalog/change.ts";
import type { Database, DeviceSchema } from "../../../core/catalog/schema.ts";
import type { DeviceShare } from "../../../core/growth.ts";
import type { LogEntry } from "../../../core/log-entry.ts";
import { EVERYTHING } from "../../../core/pattern/scope.ts";
import type { RegionRef } from "../../../core/region.ts";
import type { Settings } from "../../../core/settings.ts";
import { ALL_TIME } from "../../../core/time.ts";
import { decodeTablet } from "../../../formats/tablet/decode.ts";
import type { FileCursor, FileKey, Manifest, Tombstone } from "../../../storage/files/manifest.ts";
import { fileKeyOf, tombstoneKeeping } from "../../../storage/files/manifest.ts";
import type { MovingDevices } from "../../../storage/moving-cells.ts";
import { readFilePart } from "../../../storage/scan/file-part.ts";
import type { RegionContents } from "../conflict-check.ts";
import type { SeriesStore } from "../series.ts";
import type { DevicePlace } from "./device-pages.ts";
import { devicesAfter } from "./device-pages.ts";

/** In the order in which they are copied, so that a cell's later values come later. */
export type CopyPlace =
  | { readonly stage: "devices"; readonly after: DevicePlace }
  | { readonly stage: "files"; readonly after: FileKey | null; readonly from: FileCursor | null }
  | { readonly stage: "log"; readonly next: number };

export interface CopyHost extends RegionContents {
  readonly ref: RegionRef;
  readonly settings: Settings;
  readonly series: SeriesStore;
  decode(first: number, entries: readonly Uint8Array[]): LogEntry[];
}

/** Given an `end`, a read goes exactly that far. */
export interface CopyBounds {
  readonly maxBytes: number;
  readonly end?: CopyPlace;
}

export interface CopyPart {
  readonly end: CopyPlace;
  /** The size of a file that it has finished. */
  readonly fileBytes: number;
  /** The oldest schema that will do. */
  readonly catalogVersion: number;
  /** Adds its cells, and gives the tree devices whose series it concerns. */
  addTo(moving: MovingDevices): readonly DeviceSchema[];
}

/** The files that the copy began with, and all that has been deleted or converted in or after them. */
export interface CopySource {
  readonly pinned: Manifest;
  readonly tombstones: readonly Tombstone[];
}

export const PIN = "growth";

/** What has expired moves too, since a longer TTL would bring it back. */
function withoutTtls(database: Database): Database {
  const tables = database.tables.map((table) => ({ ...table, ttlMs: null }));
  return { ...database, ttlMs: null, ttlRules: [], tables };
}

/** It is as of the call, so `addTo` must follow with no await between. */
export function readDevices(host: CopyHost, after: DevicePlace): CopyPart {
  const page = devicesAfter(host, after);
  return {
    end:
      page.after === null
        ? { stage: "files", after: null, from: null }
        : { stage: "devices", after: page.after },
    fileBytes: 0,
    catalogVersion: 0,
    addTo(moving) {
      moving.addDevices(page.attributes);
      return page.series;
    },
  };
}

/** Null when no file is left. */
export async function readFiles(
  host: CopyHost,
  { pinned, tombstones }: CopySource,
  leaving: DeviceShare,
  { after, from }: CopyPlace & { stage: "files" },
  { maxBytes, end }: CopyBounds,
): Promise<CopyPart | null> {
  const { files, log, settings, database } = host;
  const [file] = files.page({ edition: pinned.edition, order: "flush", after, limit: 1 }).files;
  if (!file) return null;
  const index = log.lastIndex;
  const { tablets, next } = await readFilePart({
    bucket: files.bucket,
    file,
    // Devices that stay are passed over without being decoded.
    tombstones: [...tombstones, tombstoneKeeping(leaving, Number.MAX_SAFE_INTEGER)],
    database: withoutTtls(database),
    precision: settings.precision,
    now: 0,
    scope: EVERYTHING,
    range: ALL_TIME,
    stamps: true,
    from,
    to: end?.stage === "files" ? end.from : undefined,
    maxBytes,
    attributes: async () => [],
  });
  return {
    end: { stage: "files", after: next ? after : fileKeyOf(file, "flush"), from: next },
    fileBytes: next ? 0 : file.bytes,
    catalogVersion: 0,
    addTo(moving) {
      for (const tablet of tablets) moving.add(tablet, index, file.origin);
      return [];
    },
  };
}

export async function readLog(
  host: CopyHost,
  first: number,
  { maxBytes, end }: CopyBounds,
): Promise<CopyPart> {
  const { log, series } = host;
  const count = end?.stage === "log" ? end.next - first : null;
  const entries: LogEntry[] = [];
  while (entries.length < (count ?? 1) && first + entries.length <= log.lastIndex) {
    const next = first + entries.length;
    const bytes = await log.read(next, maxBytes);
    entries.push(...host.decode(next, bytes.slice(0, (count ?? Infinity) - entries.length)));
  }
  return {
    end: { stage: "log", next: first + entries.length },
    fileBytes: 0,
    catalogVersion: entries.reduce((most, it) => Math.max(most, it.catalogVersion), 0),
    addTo(moving) {
      const paths = new Set<string>();
      for (const entry of entries) {
        if (entry.kind === "insert" && !entry.survivors) {
          for (const frame of entry.frames)
            moving.add(decodeTablet(frame), entry.index, entry.origin);
        } else if (entry.kind === "schema" && isSeriesChange(entry.change)) {
          for (const { device } of devicesOfChange(entry.change)) paths.add(device);
        }
      }
      return [...paths].flatMap((device) => {
        const known = series.find(device);
        return known ? { device, aligned: known.aligned, series: [...known.series.values()] } : [];
      });
    },
  };
}
