/**
 * Growth: a database gets more regions while it is written, queried and read. A device stays or
 * moves to a new region, and at every moment exactly one region answers for it.
 *
 * 1. The catalog notes the new count, and tells the old regions.
 * 2. Each of them copies its leaving devices to the new regions: their series or attributes, the
 *    cells of its files, and then its log for as long as that grows. The copy is in the new regions'
 *    own logs, so their replicas get it too. No reader is shown those entries.
 * 3. When all have caught up, the catalog has them hold their writes and copy the last entries.
 * 4. One transaction in the catalog is the switch. It changes the count, gives the new regions the
 *    readers of the old ones, and is a barrier in the log of every region.
 * 5. At that barrier an old region hides the devices that have left, and refuses whoever routes by
 *    the old count. A new region begins to serve, and its readers start there.
 *
 * Deletions and changes of schema go on throughout, as barriers in old and new regions alike. What
 * an old region sends has all its barriers applied, and a new one takes it only at the same barrier.
 *
 * A crash before step 4 repeats a batch, which its number gives away, or leaves writes held until
 * the region has asked the catalog. After it, the catalog's notices finish the work.
 * `delivery/handover.ts` tells how readers keep a device's order, and
 * `durable-objects/region/growth/earlier-writes.ts` how a write that is repeated across the switch is stored once.
 */

import type { Database, DeviceSchema, SeriesChange } from "../core/catalog/schema.ts";
import type { CopyProgress, FormerShare, Switch } from "../core/growth.ts";
import type { WrittenRange } from "../core/reader.ts";
import type { RegionRef } from "../core/region.ts";
import type { WriteOnce } from "../core/write/once.ts";
import type { MovingCells } from "../storage/moving-cells.ts";

/** One step of the copy, for one new region. */
export interface CopyBatch {
  readonly region: RegionRef;
  /** The old region's number. */
  readonly source: number;
  /** Rises with each step. A repeat has the same cells. */
  readonly sequence: number;
  /** The last that this region has acknowledged, by which either is noticed to have been put back. */
  readonly after: number;
  readonly barrierVersion: number;
  readonly catalogVersion: number;
  /** The old region's, which the new one's stamps and entries must follow. */
  readonly clock: number;
  readonly writtenAt: number;
  /** Changes of type, with their indexes in the old region. They apply to the cells of earlier batches. */
  readonly retypes: readonly { readonly index: number; readonly change: SeriesChange }[];
  /** As they are now. */
  readonly devices: readonly DeviceSchema[];
  readonly cells: readonly MovingCells[];
}

export type CopyResult =
  | { readonly status: "stored" }
  /** The sender has yet to pass a barrier that this region has. */
  | { readonly status: "stale" }
  | { readonly status: "mismatch"; readonly sequence: number };

/** The new regions have all that an old one held at this barrier and this reading of its clock. */
export interface CopyEnd {
  readonly barrierVersion: number;
  readonly clock: number;
}

export interface RegionSwitches {
  readonly database: Database;
  readonly switches: readonly Switch[];
  readonly isDropped: boolean;
}

/** Somebody who numbers their writes. */
export interface Writer {
  readonly kind: "producer" | "stream";
  readonly name: string;
}

/** A producer's sequence or a stream's position. -1 and "" come before all. */
export type WriterBound = number | string;

/** A write's share that an old region has stored. */
export interface StoredShare extends FormerShare {
  readonly range: WrittenRange;
}

export interface RegionGrowth {
  /** These two are about the time before the switch from `regionCount` regions. */
  storedBefore(
    region: RegionRef,
    regionCount: number,
    once: WriteOnce,
  ): Promise<StoredShare | null>;
  boundsBefore(
    region: RegionRef,
    regionCount: number,
    writers: readonly Writer[],
  ): Promise<WriterBound[] | null>;
  /** On a new region. Null when its database is gone. */
  takeCopy(batch: CopyBatch): Promise<CopyResult | null>;
  /** Null unless it is copying. */
  copyProgress(region: RegionRef): Promise<CopyProgress | null>;
  /** Copies the rest of the log. With `isFinal`, it first holds its writes as `fence` does. */
  finishCopy(region: RegionRef, isFinal: boolean): Promise<CopyEnd | null>;
  /** Those in its log, once it has all that the catalog has made. */
  switches(region: RegionRef): Promise<RegionSwitches | null>;
}

/** What a reader's owner is told while a growth concerns that reader. */
export interface ReaderGrowth {
  /** For `settleReader`. */
  readonly token: string;
  /** The ids of the regions that a switch has just given it. */
  readonly added: readonly string[];
}

export interface GrowthCatalog {
  /** An old region has caught up with its log, so a switch may be possible. */
  noteCopied(databaseId: number): Promise<void>;
  /** All of the reader's tasks are as the registration with this token asked. */
  settleReader(readerId: string, token: string): Promise<void>;
  /** Why the last attempt at the switch has failed, if it has. */
  growthObstacle(databaseId: number): Promise<string | null>;
}
