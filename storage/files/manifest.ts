import type { Deletion } from "../../core/deletion.ts";
import { compareDevices, type DeviceId } from "../../core/device.ts";
import type { DeviceShare } from "../../core/growth.ts";
import type { Origin } from "../../core/log-entry.ts";
import { DEFAULT_TUNING } from "../../core/settings.ts";
import type { Stamp } from "../../core/stamp.ts";
import type { DataType } from "../../core/tablet.ts";
import type { StoredRange, TimeRange } from "../../core/time.ts";
import { ALL_TIME, loadRange, overlaps, storeRange } from "../../core/time.ts";

/** A region's record of one of its TsFiles. Plain JSON. */
export interface FileRecord {
  /** Unique in the region and never used again, unlike the name. */
  readonly id: number;
  /** Its key in R2. */
  readonly key: string;
  /** The four parts of the name `{time}-{version}-{inner}-{cross}.tsfile`. */
  readonly time: number;
  readonly version: number;
  readonly inner: number;
  readonly cross: number;
  readonly sequence: boolean;
  /** The greatest log index that went into it. */
  readonly progressIndex: number;
  /** Deletions up to this log index are already applied to its bytes; later ones are pending. */
  readonly deletionsThrough: number;
  readonly range: StoredRange;
  readonly origin: Origin;
  readonly bytes: number;
  readonly points: number;
  /** Epoch milliseconds at which these bytes were written. */
  readonly sealedAt: number;
  /** The CRC32 of each 64 KiB block, four little-endian bytes apiece, in base64. */
  readonly checksums: string;
  /** The first and the last table that it declares, by name. Absent in the tree model. */
  readonly tables?: readonly [first: string, last: string];
  /** The first and the last device in it. Absent when they are long, and in a file of release 0.1.0. */
  readonly devices?: readonly [first: DeviceId, last: DeviceId];
  /** No stamp in it has a greater clock. Absent in a file of release 0.1.0, which holds no stamps. */
  readonly clock?: number;
}

/** A deletion that some file or unflushed entry has not had applied yet. */
export interface Tombstone {
  readonly index: number;
  readonly deletion: Deletion;
  readonly origin: Origin;
  /** Absent in one of release 0.1.0. */
  readonly stamp?: Stamp;
  /** Cells with a greater stamp may lie before it in the log, and stay. */
  readonly contested?: true;
  /**
   * When set, nothing is deleted: the one series or column that `deletion` names has been given
   * this type, and its earlier cells are converted to it.
   */
  readonly into?: DataType;
  /** When set, `deletion` names nothing. All devices but these go whole, having moved to other regions. */
  readonly keeps?: DeviceShare;
}

/** Takes every device outside `share` from all that lies before `index`, in either model. */
export function tombstoneKeeping(share: DeviceShare, index: number): Tombstone {
  const deletion = { model: "tree", patterns: [], range: storeRange(ALL_TIME) } as const;
  return { index, deletion, origin: [], keeps: share };
}

/** A region's files at one moment. They hold exactly the log up to `flushedIndex`. */
export interface Manifest {
  /** Names the moment, for the pages of its files and devices. */
  readonly edition: number;
  readonly flushedIndex: number;
  readonly fileCount: number;
  /** In flush order. Null when they are many, and so are to be read in pages. */
  readonly files: readonly FileRecord[] | null;
  readonly tombstones: readonly Tombstone[];
}

/** By "start" the earliest come first, and by "end" the latest. */
export type FileOrder = "flush" | "progress" | "start" | "end";

/** A file's place in an order: integers as decimal text, the last of them its id. */
export type FileKey = readonly string[];

export interface FileQuery {
  /** Absent for the files of the present. */
  readonly edition?: number;
  readonly order: FileOrder;
  readonly after: FileKey | null;
  /** How many files to look at. A page has those of them that pass `table` and `overriding`. */
  readonly limit: number;
  /** Only in an order of time: the files that overlap it. */
  readonly range?: TimeRange;
  readonly table?: string;
  readonly overriding?: Pick<FileRecord, "sequence" | "version">;
}

export interface FilePage {
  readonly edition: number;
  readonly files: readonly FileRecord[];
  /** The next page's `after`; null when there is none. */
  readonly next: FileKey | null;
}

export const PAGE_FILES_MAX = DEFAULT_TUNING.pageFiles;

/** A place in a file's (device, time) order, from which reading can resume. Plain JSON. */
export interface FileCursor {
  /** The device's rank in the file. */
  readonly device: number;
  /** The first time not yet read, as a decimal string. */
  readonly time: string;
}

export function fileName(file: FileRecord): string {
  return `${file.time}-${file.version}-${file.inner}-${file.cross}.tsfile`;
}

export function mayHoldTable(file: FileRecord, table: string): boolean {
  return file.tables === undefined || (file.tables[0] <= table && table <= file.tables[1]);
}

export function mayHoldDevice({ devices }: FileRecord, id: DeviceId): boolean {
  return !devices || (compareDevices(devices[0], id) <= 0 && compareDevices(id, devices[1]) <= 0);
}

/** Beyond every version. The index of files in `schema/region-files.ts` has the same number. */
export const FIRST_UNSEQUENCE_POSITION = 2 ** 40;

/** Rises in flush order. Files that share one come of one merge, and share no cell. */
export function positionOf({
  sequence,
  version,
}: Pick<FileRecord, "sequence" | "version">): number {
  return version + (sequence ? 0 : FIRST_UNSEQUENCE_POSITION);
}

export function fileKeyOf(file: FileRecord, order: FileOrder): FileKey {
  const inFlush = [positionOf(file), file.id];
  if (order === "flush") return inFlush.map(String);
  if (order === "progress") return [file.progressIndex, ...inFlush].map(String);
  return [file.range[order], String(file.id)];
}

function compareFlushOrder(a: FileRecord, b: FileRecord): number {
  return (
    Number(b.sequence) - Number(a.sequence) ||
    a.time - b.time ||
    a.version - b.version ||
    a.inner - b.inner ||
    a.cross - b.cross ||
    Number(a.key > b.key) - Number(a.key < b.key)
  );
}

/**
 * Sequence files before unsequence files, then by file time, version, compaction counts and path.
 * Where two files hold the same cell, the later one in this order holds the value that wins.
 */
export function inFlushOrder(files: readonly FileRecord[]): FileRecord[] {
  return files.toSorted(compareFlushOrder);
}

/** The order in which deletions can be placed among files. It may put a winning value first. */
export function inProgressOrder(files: readonly FileRecord[]): FileRecord[] {
  return files.toSorted((a, b) => a.progressIndex - b.progressIndex || compareFlushOrder(a, b));
}

/** A sequence file overwrites nothing, and files that share a version share no cell. */
export function mayOverride(
  other: FileRecord,
  file: NonNullable<FileQuery["overriding"]>,
): boolean {
  return !other.sequence && positionOf(other) > positionOf(file);
}

/** Those of `files` that may hold a later value for a cell of `file`. */
export function filesThatOverride(file: FileRecord, files: readonly FileRecord[]): FileRecord[] {
  const range = loadRange(file.range);
  return files.filter((it) => mayOverride(it, file) && overlaps(range, loadRange(it.range)));
}
