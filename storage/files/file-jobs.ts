import type { Arena } from "../../core/arena.ts";
import type { Database } from "../../core/catalog/schema.ts";
import { fail } from "../../core/errors.ts";
import { FILE_WORK_BYTES_MAX } from "../../core/limits.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import type { Tuning } from "../../core/settings.ts";
import { type Precision, storeRange } from "../../core/time.ts";
import type { MemoryBudget } from "../../platform/budget.ts";
import { r2Failed } from "../bucket.ts";
import { checksumsOf } from "../scan/blocks.ts";
import type { UnusedEntry } from "./file-table.ts";
import type { Snapshot } from "./merge-files.ts";
import { Outputs } from "./outputs.ts";
import type { FileStore } from "./store.ts";
import { VersionSet } from "./version-set.ts";

/** How long work that has been asked for waits for other flushes and merges in its isolate. */
const ROOM_WAIT_MS = 20_000;

/** Longer names of its first and last device are left out of a file's record. */
const DEVICES_CHARACTERS_MAX = 500;

export interface FileOptions {
  readonly bucket: R2Bucket;
  /** The prefix of every R2 key. */
  readonly prefix: string;
  readonly precision: Precision;
  readonly tuning: Tuning;
  /** The current schema, which is no older than any entry in the log. */
  database(): Database;
  /** The memory that the entries from `from` to `through` take once they are read. */
  logBytes(from: number, through: number): number;
  /** What it unpacks may lie in `arena`. */
  readLog(from: number, maxBytes: number, arena: Arena): readonly LogEntry[];
}

export interface Platform {
  readonly store: FileStore;
  readonly memory: MemoryBudget;
  now(): number;
  sleep(ms: number): Promise<void>;
}

/** What flushes and merges share: the versions, the budget, and the way in which a file gets to R2. */
export class FileJobs {
  readonly options: FileOptions;
  readonly platform: Platform;
  readonly versions: VersionSet;
  /** Reserved keys that a step under way may yet commit. */
  readonly #writing = new Set<number>();
  #stepsEnded = 0;
  /** Once it is set, no further step starts. */
  isClosed = false;

  constructor(options: FileOptions, platform: Platform) {
    this.options = options;
    this.platform = platform;
    this.versions = new VersionSet(platform.store, options.tuning);
  }

  /** Rises whenever the files, or those that are unused, may have changed. */
  get revision(): number {
    return this.versions.revision + this.#stepsEnded;
  }

  /** The `limit` or so that have been so for longest. */
  unused(limit: number): UnusedEntry[] {
    const writing = this.#writing;
    const found = this.platform.store.files.unused(limit + writing.size);
    return found.filter(({ id }) => !writing.has(id)).slice(0, limit);
  }

  snapshot(): Snapshot {
    const { bucket, precision } = this.options;
    const tombstones = this.versions.currentTombstones().map(({ tombstone }) => tombstone);
    const database = this.options.database();
    return { bucket, tombstones, database, precision, now: this.platform.now() };
  }

  /** False when the budget has had no room for the work within `waitMs`. */
  async withMemory(bytes: number, waitMs: number, work: () => Promise<void>): Promise<boolean> {
    const grant = this.platform.memory.grant("files").keepAlive();
    if (!(await grant.awaitResize(Math.min(bytes, FILE_WORK_BYTES_MAX), waitMs))) return false;
    await work().finally(grant.release);
    return true;
  }

  /** For a step that someone waits for. */
  async force(step: (waitMs: number) => Promise<boolean>): Promise<void> {
    if (await step(ROOM_WAIT_MS)) return;
    fail("OVERLOADED", "There is no memory to spare for writing files. Try again shortly.");
  }

  /** Runs work that writes files and commits them. */
  async withOutputs(
    deletionsThrough: number,
    work: (outputs: Outputs) => Promise<void>,
  ): Promise<void> {
    const { bucket, prefix, tuning } = this.options;
    const reserved: number[] = [];
    const outputs = new Outputs(
      tuning.groupCells,
      async ({ bytes, range, points, tables, devices, clock }, source) => {
        const { id, key } = this.versions.reserve(prefix, this.platform.now());
        reserved.push(id);
        this.#writing.add(id);
        const checksums = checksumsOf(bytes);
        // A local R2 answers without workerd looking at its sockets, so a long COMPACT would keep
        // every request waiting. A timer lets them in.
        await this.platform.sleep(0);
        await bucket.put(key, bytes).catch(r2Failed);
        const sealedAt = this.platform.now();
        const contents = { range: storeRange(range), points, bytes: bytes.length, checksums };
        return {
          id,
          key,
          ...source,
          deletionsThrough,
          ...contents,
          ...(tables && { tables }),
          ...(JSON.stringify(devices).length <= DEVICES_CHARACTERS_MAX && { devices }),
          clock,
          sealedAt,
        };
      },
    );
    try {
      await work(outputs);
    } finally {
      for (const id of reserved) this.#writing.delete(id);
      this.#stepsEnded++;
    }
  }
}
