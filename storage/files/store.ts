import type { DeviceStore } from "./device-store.ts";
import type { FileTable, Lifetime } from "./file-table.ts";
import type { Tombstone } from "./manifest.ts";
import type { StoredMarks, WatermarkRow } from "./watermarks.ts";

/** What is known of some files without reading their records again. */
export interface Findings {
  /** No tombstone up to this log index is pending for any of them that is sound. */
  readonly clearThrough: number;
  /** When the first of them is to be looked at for expired data, under `ttlSettings`. */
  readonly expiresAt: number | null;
  /** Null when they changed while the files were being gone through. */
  readonly ttlSettings: number | null;
}

/** The files that compaction no longer looks at after every change: see `compaction-schedule.ts`. */
export interface OlderFiles {
  /** The position at which the recent files start, of the sequence and of the unsequence class. */
  readonly before: readonly number[];
  readonly findings: Findings;
  /** When the last pass over them ended. */
  readonly passedAt: number;
  /** The pass under way: where it goes on, and what it has found before there. */
  readonly pass?: { readonly from: number; readonly findings: Findings };
}

/** The one row about a region's files as a whole. */
export interface FileState {
  /** The format of everything in the store. */
  readonly format: 1;
  /** Counts the changes to the sets of files, tombstones and devices. */
  readonly edition: number;
  readonly flushedIndex: number;
  readonly lastId: number;
  readonly lastVersion: number;
  readonly lastTime: number;
  /** Of the current files. */
  readonly fileCount: number;
  readonly fileBytes: number;
  /** An earlier edition has lost some of its files, unless it is pinned. */
  readonly filesKeptFrom?: number;
  /** An earlier edition has lost some of its devices' rows. */
  readonly devicesKeptFrom?: number;
  /** An earlier edition had devices of which no later row is kept either. */
  readonly devicesListedFrom?: number;
  /** Absent while the files are few. */
  readonly older?: OlderFiles;
}

export interface TombstoneEntry extends Lifetime {
  readonly tombstone: Tombstone;
  readonly recordedAt: number;
}

export interface Pin {
  readonly id: string;
  readonly edition: number;
  readonly flushedIndex: number;
  readonly fileCount: number;
  /** When the entry at `flushedIndex` was written. The log may let that go while the pin lasts. */
  readonly flushedAt?: number | null;
}

/** What a region keeps about its files. Every method is synchronous and durable. */
export interface FileStore {
  /** All of `work` or none of it. May be nested. */
  transaction<T>(work: () => T): T;
  state(): FileState | undefined;
  putState(state: FileState): void;
  readonly files: FileTable;
  readonly devices: DeviceStore;
  /** In log order. */
  tombstones(): TombstoneEntry[];
  /** The first that is not removed. */
  oldestTombstone(): TombstoneEntry | undefined;
  putTombstone(entry: TombstoneEntry): void;
  deleteTombstone(index: number): void;
  pins(): Pin[];
  putPin(pin: Pin): void;
  deletePin(id: string): void;
  watermarks(bucket: number, partition: string): StoredMarks | undefined;
  putWatermarks(row: WatermarkRow): void;
}
