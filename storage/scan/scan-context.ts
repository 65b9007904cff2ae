import { Semaphore } from "async-mutex";
import type { Reads } from "../../core/data-source.ts";
import { KIB, MIB } from "../../core/limits.ts";
import { BlockReader } from "./blocks.ts";
import { ScanCache } from "./cache.ts";
import { AT_ONCE } from "./device-walk.ts";
import type { KeptPieces } from "./windows.ts";

/** For the blocks of the files that are being opened, and of stamps. */
const KEPT_BLOCK_BYTES = MIB;
/** A scan goes device by device, and so keeps its place in the index of every file. */
const PLACES_BYTES = 2 * MIB;
const PLACE_BYTES_MIN = KIB;
/** The rest is for indexes, and for reading ahead. */
const KEPT_SHARE_MAX = 0.75;
/** For a reader that shares no cache. */
const OWN_CACHE = { listBytes: 2 * MIB, dataBytes: 6 * MIB };

/** What the regions of one query share. It holds promises, so it serves one request. */
export class ScanContext {
  readonly cache: ScanCache;
  readonly blocks: BlockReader;
  readonly reads: Reads = { regions: 0, files: 0, fileBytes: 0, logBytes: 0 };
  readonly gets = new Semaphore(AT_ONCE);
  readonly keptPieces: KeptPieces = new Map();
  /** How many files its scans may come to read side by side. */
  files = 0;
  /** How much of the cache it has used. */
  cachedBytes = 0;

  constructor(bucket: R2Bucket, cache = new ScanCache(OWN_CACHE)) {
    this.cache = cache;
    this.blocks = new BlockReader(bucket, KEPT_BLOCK_BYTES);
    this.blocks.shared = cache.data;
  }

  /** What it may hold of each file's directory, and as much of its index entries. */
  get placeBytes(): number {
    return Math.max(PLACE_BYTES_MIN, Math.floor(PLACES_BYTES / this.files));
  }

  /**
   * A scan that is larger than the cache would push out its own start, and so find nothing there the
   * next time. What it reads from here on is not kept.
   */
  get outgrowsCache(): boolean {
    return this.cachedBytes > KEPT_SHARE_MAX * this.cache.dataRoom;
  }

  /** Chunks that are read ahead wait in the cache, and must not push each other out. */
  get aheadBytes(): number {
    return this.cache.dataRoom / 2 / this.files;
  }
}
