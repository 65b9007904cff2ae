/**
 * A Region: the log, the series and the files of one part of a database.
 *
 * Writing. `append` checks the write against the last barrier and the series' types, and stores its
 * entries and its key or sequence in one transaction. The answer leaves only when that is on disk,
 * so a crash leaves all of a region's share or none of it. A write to several regions first has
 * each `settle` its series, so that none takes a point which another would refuse.
 *
 * Reading. A reader attaches once, which fixes where its history ends and its log begins. It then
 * reads, delivers, stores its own progress, and only then reports it. The region keeps the log from
 * the last report on, so after a crash a reader may deliver something twice, and never misses it.
 *
 * Offers. A reader that has reached the end asks to be told of more. The region stores that wish,
 * and offers new entries without waiting for the answer. Its alarm repeats an offer that may be
 * lost.
 */

import type { Retype } from "../core/catalog/change.ts";
import type { Database, DeviceSchema } from "../core/catalog/schema.ts";
import type { SeriesOptions, SeriesPage } from "../core/catalog/series.ts";
import type { SeriesEdit } from "../core/catalog/series-edit.ts";
import type { Arrival, CountedTraffic } from "../core/cost/traffic.ts";
import type { Deletion } from "../core/deletion.ts";
import type { DeviceAttributes, DeviceId } from "../core/device.ts";
import type { TagValues } from "../core/device-order.ts";
import type { Outcome } from "../core/errors.ts";
import type { CopyProgress, FormerShare } from "../core/growth.ts";
import type { Load } from "../core/load.ts";
import type { Origin } from "../core/log-entry.ts";
import type { Offer, Reader, WrittenRange } from "../core/reader.ts";
import type { RegionRef } from "../core/region.ts";
import type { Held } from "../core/replication/marks.ts";
import type { Stamp } from "../core/stamp.ts";
import type { TimeRange } from "../core/time.ts";
import type { WriteOnce } from "../core/write/once.ts";
import type { DevicePage } from "../formats/device-list.ts";
import type { PackedTablets } from "../formats/log-entry.ts";
import type { Env } from "../platform/env.ts";
import type { DeviceQuery } from "../storage/files/device-store.ts";
import type {
  FilePage,
  FileQuery,
  FileRecord,
  Manifest,
  Tombstone,
} from "../storage/files/manifest.ts";
import type { RegionGrowth, StoredShare } from "./growth.ts";
import { remote } from "./stub.ts";

/** Who is addressed, and what the caller believes about the region's database. */
export interface Addressed {
  readonly region: RegionRef;
  readonly catalogVersion: number;
  readonly barrierVersion: number;
  readonly origin: Origin;
  /** Whatever the region stamps from now on must be above this: the database's, and the write's own. */
  readonly clock: number;
  /** For the series that a change from another site creates. */
  readonly stamp?: Stamp;
}

export interface AppendRequest extends Addressed {
  readonly entries: readonly PackedTablets[];
  /** The least clock in them, when they are stamped already. */
  readonly oldest?: number;
  readonly once?: WriteOnce;
  readonly arrival?: Arrival;
  /** Its key has only just been claimed, so no region can have it from before a switch. */
  readonly isNew?: boolean;
  /** What its sender has had stored before a switch, whose rows the region must leave out. */
  readonly stored?: readonly FormerShare[];
  /** The isolate whose budget of memory counts the entries already. */
  readonly countedIn?: string;
}

export interface SettleRequest extends Addressed {
  readonly devices: readonly DeviceSchema[];
  /**
   * "check" creates nothing, "ensure" what is missing, and "create" refuses what exists. "fit" is
   * about other regions' devices, and refuses those that would lie above or below a series here.
   */
  readonly mode: "check" | "ensure" | "create" | "fit";
  /** Epoch milliseconds after which it is stale, since the claim on its paths may have run out. */
  readonly deadline?: number;
}

export interface AlterRequest extends Addressed {
  /** At most one for each series. */
  readonly edits: readonly { device: string; name: string; edit: SeriesEdit }[];
}

export interface AlterResult {
  readonly status: "stale" | "altered";
}

export type Refusal =
  /** The caller's view of the database is older than the region's last barrier. */
  | { readonly status: "stale" }
  /** These series have other types, or these devices another alignment. */
  | { readonly status: "conflict"; readonly devices: readonly DeviceSchema[] };

/** These series are yet to be created. */
export interface Incomplete {
  readonly status: "incomplete";
  readonly missing: readonly DeviceSchema[];
}

export type AppendResult =
  | Refusal
  | Incomplete
  | ({ readonly status: "stored"; readonly superseded?: number } & WrittenRange & StoredEarlier)
  /** Old regions have all of it. */
  | ({ readonly status: "stored-earlier" } & StoredEarlier);

interface StoredEarlier {
  /** Where old regions had stored the write before these devices moved. */
  readonly earlier?: readonly StoredShare[];
}
export type SettleResult = Refusal | Incomplete | { readonly status: "settled" };

/** "existing" flushes only where the log holds points that are no longer there. */
export type Beginning = "now" | "existing" | "flushed";

/** What a drop from another site would delete. */
export interface FenceQuestion {
  readonly database: Database;
  readonly deletions: readonly Deletion[];
  readonly stamp: Stamp;
}

export interface FenceAnswer {
  readonly clock: number;
  /** For each of the deletions, whether it would take something newer than itself. */
  readonly contested: readonly boolean[];
}

export interface ReadRequest {
  readonly region: RegionRef;
  readonly readerId: string;
  readonly from: number;
  readonly maxBytes: number;
  /** Asks for offers of what comes after this answer's `lastIndex`. */
  readonly watch: boolean;
}

export interface Files {
  readonly manifest: Manifest;
  readonly database: Database;
}

/** A pin lists its files only if they are no more than this, and history is planned so many at a time. */
export const HISTORY_PAGE_FILES = 256;

export interface PinnedFiles extends Files {
  /** When the entry at `manifest.flushedIndex` was written. A pin of release 0.1.0 lacks it. */
  readonly handoverAt?: number;
}

export interface FileView {
  readonly file: FileRecord;
  readonly tombstones: readonly Tombstone[];
  readonly database: Database;
}

/** What a query may read. With neither `table` nor `paths`, that is all in `range`. */
export interface SnapshotRequest {
  /** The oldest schema that will do. */
  readonly catalogVersion: number;
  /** The count that the caller routes by. Any other than the region's own is refused. */
  readonly regionCount: number;
  readonly range: TimeRange;
  readonly table?: string;
  /** Of the table's devices. Absent for all. */
  readonly tags?: TagValues;
  /** How many of them to send, and how many files at most. The rest is read in pages. */
  readonly firstDevices?: number;
  readonly filesMax?: number;
  /** Those of tree devices. */
  readonly paths?: readonly string[];
  /** The edition whose files the caller has, with the table's first devices unless it gives `tags`. */
  readonly held?: string;
  /** The unflushed entries that the caller has, and the `logEdition` that they came with. */
  readonly heldLog?: { readonly edition: string; readonly indexes: readonly number[] };
  readonly logBytesMax?: number;
}

export interface SnapshotContents {
  /** Changes with the region's files, tombstones, flushed devices and schema, and is never reused. */
  readonly edition: string;
  /** Null when the caller holds them. */
  readonly files: Files | null;
  /** The first of the table's flushed devices. Null if held, or without a table. */
  readonly devices: DevicePage | null;
  /** Changes with every flush, and is never reused. */
  readonly logEdition: string;
  /** Of the unflushed entries that may hold something asked for, in order. */
  readonly indexes: readonly number[];
  /** Those of them that the caller does not hold, as stored, end to end. */
  readonly entries: Uint8Array;
}

/** One moment of a region, for a query. */
export interface Snapshot {
  /** About the memory that all its entries take once they are decoded. */
  readonly logBytes: number;
  /** Null when that is over `logBytesMax`. */
  readonly contents: SnapshotContents | null;
}

export interface RegionStatus {
  readonly firstIndex: number;
  readonly lastIndex: number;
  readonly flushedIndex: number;
  readonly safeDeleteIndex: number;
  readonly hotBytes: number;
  /** Of its current files in R2. */
  readonly fileBytes: number;
  /** All that was ever appended to the log. */
  readonly writtenBytes: number;
  readonly dropped: boolean;
  readonly load: Load;
  readonly nearLimit: boolean;
  /** What to run about that. */
  readonly growStatement: string | null;
  /** Null unless its database is growing. */
  readonly growth: CopyProgress | null;
  /** Maintenance that keeps failing, or else damage. */
  readonly lastError: string | null;
  /** The entries that were damaged before they were flushed. */
  readonly lostEntries: readonly number[];
  readonly heldBy: readonly { readonly reader: Reader; readonly index: number }[];
}

export type SeekTarget =
  | { readonly to: "earliest" | "latest" }
  | { readonly writtenAt: number }
  | { readonly index: number };

/** Where a reader begins in a region. Settled once, so that attaching can be repeated. */
export interface Start {
  /** The first log index that it reads. With history, its files hold all before that. */
  readonly next: number;
  /** When the entry before that was written. Release 0.1.0 did not store it. */
  readonly previousAt?: number;
  readonly hasHistory: boolean;
  /** Its progress until it reports any. */
  readonly heldIndex: number;
  /** The name of the region's database. */
  readonly database: string;
  /** That database's version then. Every barrier up to it lies before `next`. */
  readonly catalogVersion: number;
}

/** For the write path and the catalog. */
export interface RegionWrites {
  append(request: AppendRequest): Promise<AppendResult>;
  /** As `append` for each. They are for this one region, and each is stored or refused by itself. */
  appendAll(requests: readonly AppendRequest[]): Promise<Outcome<AppendResult>[]>;
  settle(request: SettleRequest): Promise<SettleResult>;
  alterSeries(request: AlterRequest): Promise<AlterResult>;
  /**
   * Refuses a change of a column's type that a value here would not survive, and gives the log index
   * that it has checked. Given that as `after`, it checks the rest, and then holds writes as `fence`.
   */
  checkRetype(region: RegionRef, retype: Retype, after: number | null): Promise<number | null>;
  /** Where an earlier write with this id was stored. It fails where `append` would. */
  recall(once: WriteOnce): Promise<WrittenRange | null>;
  checkpointOf(stream: string): Promise<Held | null>;
  /** Holds all writes until the catalog has decided on a removal. */
  fence(region: RegionRef, question?: FenceQuestion): Promise<FenceAnswer | null>;
  /** Fetches the barriers that the catalog has for it. */
  sync(region: RegionRef): Promise<void>;
  /** On a follower: takes the leader's entries from `first` on, and gives its own last index. */
  replicate(region: RegionRef, offer: Offer): Promise<number | null>;
}

/** For the task of a pipe or a subscription. Each gives null once the reader or the region is gone. */
export interface RegionReads {
  attach(region: RegionRef, reader: Reader, beginning: Beginning): Promise<Start | null>;
  detach(region: RegionRef, readerId: string): Promise<void>;
  /** Null when the reader or the region is gone. */
  read(request: ReadRequest): Promise<Offer | null>;
  report(region: RegionRef, readerId: string, epoch: number, index: number): Promise<void>;
  /** The index that a seek would read next. */
  locate(region: RegionRef, target: SeekTarget): Promise<number | null>;
  /** As `locate`, and the log is held for the reader from there. */
  seek(
    region: RegionRef,
    readerId: string,
    target: SeekTarget,
    epoch: number,
  ): Promise<number | null>;
  /** The files pinned for a lane. With `flushFirst`, a new pin takes in all that is written. */
  pin(
    region: RegionRef,
    readerId: string,
    lane: number,
    flushFirst: boolean,
  ): Promise<PinnedFiles | null>;
  unpin(region: RegionRef, readerId: string, lane: number): Promise<void>;
  readersOf(region: RegionRef, range: WrittenRange): Promise<Reader[] | null>;
}

export interface TailOffer extends Offer {
  /** The entries before this one were copied here by a growth, and are no writes of their own. */
  readonly firstOwn: number;
}

/** For tails, which the region does not know of. */
export interface RegionTails {
  /** Entries from `from`, or from the earliest that is kept. It holds no log and stores nothing. */
  readLog(region: RegionRef, from: number): Promise<TailOffer | null>;
  /** Waits until the log reaches `index`, `waitMs` is over, or the caller has `ended` its wait. */
  awaitLog(
    region: RegionRef,
    index: number,
    waitMs: number,
    ended: () => Promise<void>,
  ): Promise<void>;
}

/** For queries and operators. */
export interface RegionData {
  series(
    region: RegionRef,
    patterns: readonly string[],
    after: string | null,
    options?: SeriesOptions,
  ): Promise<SeriesPage | null>;
  droppedSeries(
    region: RegionRef,
    patterns: readonly string[],
    after: string | null,
  ): Promise<SeriesPage | null>;
  attributes(region: RegionRef, devices: readonly DeviceId[]): Promise<DeviceAttributes[] | null>;
  /** An edition can be read for as long as a query may take, or of files, while it is pinned. */
  devicePage(region: RegionRef, query: DeviceQuery): Promise<DevicePage | null>;
  filePage(region: RegionRef, query: FileQuery): Promise<FilePage | null>;
  /** Those of `ids` that the edition has. */
  fileRecords(
    region: RegionRef,
    ids: readonly number[],
    edition: number,
  ): Promise<FileRecord[] | null>;
  /** As the region last heard of it. Null once it is dropped. */
  database(region: RegionRef): Promise<Database | null>;
  /** One file with what is needed to hand it out. None if the database has grown since it was listed. */
  file(region: RegionRef, id: number, grownTo?: number): Promise<FileView | null>;
  snapshot(region: RegionRef, request: SnapshotRequest): Promise<Snapshot | null>;
  flush(region: RegionRef): Promise<void>;
  compact(region: RegionRef): Promise<void>;
  /** Others read the files, so it is they who find one damaged. */
  noteDamagedFile(region: RegionRef, id: number): Promise<void>;
  status(region: RegionRef): Promise<RegionStatus | null>;
  traffic(region: RegionRef): Promise<CountedTraffic | null>;
}

export type RegionApi = RegionWrites & RegionReads & RegionTails & RegionData & RegionGrowth;

export function regionAt(env: Env, region: RegionRef): RegionApi {
  return remote(env, "REGION", region.id, region);
}
