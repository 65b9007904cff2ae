import type { DeviceAttributes, DeviceId } from "../../core/device.ts";
import type { Stamp } from "../../core/stamp.ts";
import type { FileRecord, Tombstone } from "./manifest.ts";
import type { Marks, WatermarkRow } from "./watermarks.ts";

/** Counters that never go back. */
export interface FileState {
  /** The format of everything in the store. */
  readonly format: 1;
  /** Counts the changes to the sets of files and tombstones. */
  readonly edition: number;
  readonly flushedIndex: number;
  readonly lastId: number;
  readonly lastVersion: number;
  readonly lastTime: number;
}

/** Part of each edition from `added` up to but not including `removed`. */
export interface Lifetime {
  readonly added: number;
  readonly removed?: number;
}

/** What has been found to take nothing from a file, so that nobody looks again. */
export interface Inspection {
  readonly deletionsThrough: number;
  /** A hash of the TTL settings under which nothing in the file had expired `at` that time. */
  readonly ttlSettings: number;
  readonly at: number;
}

/** A key that may exist in R2. Without `file`, its put has not been committed. */
export interface FileEntry extends Lifetime {
  readonly id: number;
  readonly key: string;
  readonly file?: FileRecord;
  /** When the key was reserved, or the file last stopped being current or pinned. */
  readonly releasedAt: number;
  readonly inspection?: Inspection;
  readonly damaged?: boolean;
}

export type CommittedEntry = FileEntry & { readonly file: FileRecord };

export interface TombstoneEntry extends Lifetime {
  readonly tombstone: Tombstone;
  readonly recordedAt: number;
}

export interface Pin {
  readonly id: string;
  readonly edition: number;
  readonly flushedIndex: number;
}

export type AttributeStamps = readonly (readonly [deviceAndName: string, stamp: Stamp])[];

/** What a region keeps about its files. Every method is synchronous and durable. */
export interface FileStore {
  /** All of `work` or none of it. May be nested. */
  transaction<T>(work: () => T): T;
  state(): FileState | undefined;
  putState(state: FileState): void;
  files(): FileEntry[];
  putFile(entry: FileEntry): void;
  deleteFile(id: number): void;
  /** In log order. */
  tombstones(): TombstoneEntry[];
  /** The first that is not removed. */
  oldestTombstone(): TombstoneEntry | undefined;
  putTombstone(entry: TombstoneEntry): void;
  deleteTombstone(index: number): void;
  pins(): Pin[];
  putPin(pin: Pin): void;
  deletePin(id: string): void;
  watermarks(bucket: number, partition: string): Marks;
  putWatermarks(row: WatermarkRow): void;
  device(device: DeviceId): DeviceAttributes | undefined;
  devices(table: string): DeviceAttributes[];
  putDevice(device: DeviceAttributes): void;
  deleteDevice(device: DeviceId): void;
  deleteDevices(table: string): void;
  attributeStamps(bucket: number): AttributeStamps;
  putAttributeStamps(bucket: number, stamps: AttributeStamps): void;
}
