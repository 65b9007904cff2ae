import type { ByteBudget } from "../../../core/budget.ts";
import type { Database } from "../../../core/catalog/schema.ts";
import { ttlsOf } from "../../../core/catalog/ttl.ts";
import type { DeviceId } from "../../../core/device.ts";
import { assert, fail } from "../../../core/errors.ts";
import { FLUSH_BYTES, MIB } from "../../../core/limits.ts";
import type { LogEntry } from "../../../core/log/entry.ts";
import { storeAttributes } from "../../../core/storage/attributes.ts";
import {
  bestRun,
  inspectionSchedule,
  mergeableRuns,
  ttlSettingsOf,
} from "../../../core/storage/compaction-plan.ts";
import { Deletions } from "../../../core/storage/deletions.ts";
import { GRACE_MS, isPendingFor, Ledger } from "../../../core/storage/ledger.ts";
import type {
  DeviceAttributes,
  FileRecord,
  Manifest,
  Tombstone,
} from "../../../core/storage/manifest.ts";
import type {
  CommittedEntry,
  FileEntry,
  FileStore,
  Inspection,
} from "../../../core/storage/store.ts";
import { Watermarks } from "../../../core/storage/watermarks.ts";
import { type Precision, storeRange, ticksOf } from "../../../core/time.ts";
import { checksumsOf, describeDamage, readBlocks } from "../../../storage/blocks.ts";
import { r2Failed } from "../../../storage/bucket.ts";
import { Serial } from "../../common/async.ts";
import { logFailure } from "../../common/log.ts";
import { isDamage } from "../damage.ts";
import { holdsDeadData, mergeFiles, type Snapshot } from "./compaction.ts";
import { writeEntries } from "./flush.ts";
import { OUTPUT_BYTES_MAX, Outputs } from "./outputs.ts";

/** How long forced work waits for room in the budget, and how often it looks. */
const ROOM_WAIT_MS = 20_000;
const ROOM_POLL_MS = 50;
/** A grant outlasts any one step, and lapses soon after an eviction. */
const GRANT_MS = 60_000;
/** Automatic work that found no room, or failed, is due again after this. */
const RETRY_MS = 5000;
/** Blocks, decoded pieces and a window, while files are merged. */
const MERGE_WORKING_BYTES = 12 * MIB;
/** R2's ceiling on one bulk delete. */
const DELETE_KEYS_MAX = 1000;

export interface FileOptions {
  readonly bucket: R2Bucket;
  /** Of every R2 key. */
  readonly prefix: string;
  readonly precision: Precision;
  /** The current schema, which is no older than any entry in the log. */
  database(): Database;
  readLog(from: number, maxBytes: number): readonly LogEntry[];
}

export interface Platform {
  readonly store: FileStore;
  readonly budget: ByteBudget;
  now(): number;
  sleep(ms: number): Promise<void>;
}

function sizeOfEntries(entries: readonly LogEntry[]): number {
  const frames = entries.flatMap((entry) => (entry.kind === "insert" ? entry.frames : []));
  return frames.reduce((sum, frame) => sum + frame.bytes.length, 0);
}

/**
 * Turns a region's log into files and looks after them. A flush only adds newer files and a merge
 * only replaces older ones, so the two run side by side; each is committed in one transaction.
 */
export class FileKeeper {
  readonly #options: FileOptions;
  readonly #platform: Platform;
  readonly #ledger: Ledger;
  readonly #flushes = new Serial();
  readonly #upkeep = new Serial();
  /** Reserved keys that a step under way may yet commit. */
  readonly #writing = new Set<number>();
  #due: { revision: number; version: number; at: number } | undefined;
  #retryAt = 0;
  #destroyed = false;

  constructor(options: FileOptions, platform: Platform) {
    this.#options = options;
    this.#platform = platform;
    this.#ledger = new Ledger(platform.store);
  }

  get flushedIndex(): number {
    return this.#ledger.flushedIndex;
  }

  /** Call it in the transaction that appends the deletion to the log. */
  recordDeletion(tombstone: Tombstone): void {
    this.#ledger.recordDeletion(tombstone, this.#platform.now());
  }

  /** Compaction passes over the file until `compact` finds it restored. */
  noteDamage(id: number): void {
    const isNews = this.#ledger.currentFiles().some((entry) => entry.id === id && !entry.damaged);
    if (isNews) this.#ledger.annotate(id, { damaged: true });
  }

  describeDamage(): string | null {
    const entry = this.#ledger.currentFiles().find(({ damaged }) => damaged);
    return entry ? describeDamage(entry.file, "a read of it failed its check") : null;
  }

  manifest(): Manifest {
    return this.#ledger.manifest();
  }

  /** Keeps today's files and tombstones. The same id gives the same manifest until unpinned. */
  pin(id: string): Manifest {
    return this.#ledger.pin(id);
  }

  unpin(id: string): void {
    this.#ledger.unpin((other) => other === id, this.#platform.now());
  }

  unpinAll(idPrefix: string): void {
    this.#ledger.unpin((id) => id.startsWith(idPrefix), this.#platform.now());
  }

  hasPins(): boolean {
    return this.#platform.store.pins().length > 0;
  }

  /** A current file, or a retired one that is still kept. */
  file(id: number): FileRecord | undefined {
    return this.#ledger.file(id);
  }

  /** As of `flushedIndex`. Null asks for every known device of the table. */
  attributes(table: string, devices: readonly DeviceId[] | null): DeviceAttributes[] {
    const { store } = this.#platform;
    return devices ? devices.flatMap((device) => store.device(device) ?? []) : store.devices(table);
  }

  flush(throughIndex: number): Promise<void> {
    if (this.flushedIndex >= throughIndex) return Promise.resolve();
    return this.#flushes.run(async () => {
      while (this.flushedIndex < throughIndex && !this.#destroyed) {
        await this.#force(() => this.#flushRound(throughIndex));
      }
    });
  }

  #flushRound(throughIndex: number): Promise<boolean> {
    const { store } = this.#platform;
    const from = this.flushedIndex + 1;
    const log = this.#options.readLog(from, FLUSH_BYTES);
    const entries = log.filter(({ index }) => index <= throughIndex);
    assert(entries[0]?.index === from, "the log holds every entry that is not flushed");
    // Deletions after these entries apply too: the schema no longer describes what they dropped.
    const { tombstones, database, precision } = this.#snapshot();
    const deletionsThrough = Math.max(from + entries.length - 1, tombstones.at(-1)?.index ?? 0);
    return this.#step(3 * sizeOfEntries(entries), deletionsThrough, async (outputs) => {
      const marks = new Watermarks(precision, (bucket, part) => store.watermarks(bucket, part));
      const deletions = new Deletions(tombstones);
      const { last, devices } = await writeEntries(entries, database, deletions, marks, outputs);
      this.#ledger.commitFlush(await outputs.finish(), last, this.#platform.now(), () => {
        for (const row of marks.changedRows()) store.putWatermarks(row);
        const flushed = tombstones.filter(({ index }) => index >= from && index <= last);
        if (database.model === "table") storeAttributes(store, flushed, devices);
      });
    });
  }

  /** Merges all that can be merged, and folds in pending deletions and expired data. */
  compact(): Promise<void> {
    return this.#upkeep.run(async () => {
      const ledger = this.#ledger;
      // A damaged file may have been restored.
      for (const { file } of ledger.currentFiles().filter(({ damaged }) => damaged)) {
        await this.#passingOverDamage(async () => {
          await readBlocks(this.#options.bucket, file);
          ledger.annotate(file.id, { damaged: false });
          return true;
        });
      }
      // Files and deletions that come meanwhile are left for later, so that this ends.
      const { lastVersion } = ledger.state();
      const candidates = (): CommittedEntry[] =>
        ledger.currentFiles().filter(({ file }) => file.version <= lastVersion);
      const mergeAll = async (): Promise<void> => {
        for (
          let run = bestRun(candidates(), Infinity);
          run;
          run = bestRun(candidates(), Infinity)
        ) {
          const { files } = run;
          await this.#force(() => this.#rewrite(files));
        }
      };
      if (this.#destroyed) return;
      await mergeAll();
      for (const entry of candidates()) {
        if (this.#mayHoldDeadData(entry)) await this.#force(() => this.#inspect(entry.file));
      }
      await mergeAll();
    });
  }

  #mayHoldDeadData(entry: CommittedEntry): boolean {
    const { tombstones, database, precision, now } = this.#snapshot();
    const start = BigInt(entry.file.range.start);
    return (
      !entry.damaged &&
      (tombstones.some((tombstone) => isPendingFor(entry, tombstone)) ||
        ttlsOf(database).some((ttl) => start < ticksOf(now - ttl, precision)))
    );
  }

  /** When `maintain` next has something to do. */
  dueAt(): number | null {
    if (this.#destroyed) return null;
    const { revision } = this.#ledger;
    const { version } = this.#options.database();
    if (this.#due?.revision !== revision || this.#due.version !== version) {
      const files = this.#ledger.currentFiles();
      let at = files.map(this.#schedule()).reduce((a, b) => Math.min(a, b), Infinity);
      for (const run of mergeableRuns(files)) at = Math.min(at, run.dueAt);
      for (const { releasedAt } of this.#unused()) at = Math.min(at, releasedAt + GRACE_MS);
      this.#due = { revision, version, at };
    }
    return this.#due.at === Infinity ? null : Math.max(this.#due.at, this.#retryAt);
  }

  /** One bounded step of what is due: a bulk delete, a merge, or a look at one file. */
  maintain(): Promise<void> {
    return this.#upkeep.run(async () => {
      if (this.#destroyed) return;
      let done = false;
      try {
        done = await this.#maintainOnce(this.#platform.now());
      } finally {
        this.#retryAt = done ? 0 : this.#platform.now() + RETRY_MS;
      }
    });
  }

  async #maintainOnce(now: number): Promise<boolean> {
    const spent = this.#unused()
      .filter(({ releasedAt }) => releasedAt + GRACE_MS <= now)
      .slice(0, DELETE_KEYS_MAX);
    if (spent.length > 0) {
      await this.#options.bucket.delete(spent.map(({ key }) => key)).catch(r2Failed);
      this.#ledger.forget(spent.map(({ id }) => id));
      return true;
    }
    const files = this.#ledger.currentFiles();
    const run = bestRun(files, now);
    if (run) return this.#rewrite(run.files);
    const dueAtOf = this.#schedule();
    const due = files.find((entry) => dueAtOf(entry) <= now);
    return due ? this.#inspect(due.file) : true;
  }

  #schedule(): (entry: CommittedEntry) => number {
    const { precision } = this.#options;
    return inspectionSchedule(
      this.#ledger.currentTombstones(),
      this.#options.database(),
      precision,
    );
  }

  #unused(): FileEntry[] {
    return this.#ledger.unused().filter(({ id }) => !this.#writing.has(id));
  }

  #snapshot(): Snapshot {
    const { bucket, precision } = this.#options;
    const tombstones = this.#ledger.currentTombstones().map(({ tombstone }) => tombstone);
    const database = this.#options.database();
    return { bucket, tombstones, database, precision, now: this.#platform.now() };
  }

  /** What holds for a file once all that is dead as of `snapshot` is known to be out of it. */
  #inspectionAt({ tombstones, database, now }: Snapshot): Inspection {
    const deletionsThrough = Math.max(this.flushedIndex, tombstones.at(-1)?.index ?? 0);
    return { deletionsThrough, ttlSettings: ttlSettingsOf(database), at: now };
  }

  #inspect(file: FileRecord): Promise<boolean> {
    const snapshot = this.#snapshot();
    const inspection = this.#inspectionAt(snapshot);
    return this.#passingOverDamage(async () => {
      if (await holdsDeadData(snapshot, file)) return this.#rewrite([file]);
      this.#ledger.annotate(file.id, { inspection });
      return true;
    });
  }

  #rewrite(inputs: readonly FileRecord[]): Promise<boolean> {
    const snapshot = this.#snapshot();
    const inspection = this.#inspectionAt(snapshot);
    const bytes = inputs.reduce((sum, file) => sum + file.bytes, 0);
    const memory = MERGE_WORKING_BYTES + 2 * Math.min(bytes, OUTPUT_BYTES_MAX);
    return this.#passingOverDamage(() =>
      this.#step(memory, inspection.deletionsThrough, async (outputs) => {
        await mergeFiles(snapshot, inputs, outputs);
        this.#ledger.commitRewrite(
          inputs,
          await outputs.finish(),
          inspection,
          this.#platform.now(),
        );
      }),
    );
  }

  async #passingOverDamage(work: () => Promise<boolean>): Promise<boolean> {
    try {
      return await work();
    } catch (error) {
      const fileId = isDamage(error) && error.details?.fileId;
      if (typeof fileId !== "number") throw error;
      logFailure("file damaged", error);
      this.noteDamage(fileId);
      return true;
    }
  }

  /** Runs work that writes files and commits them. False when the budget has no room for it. */
  async #step(
    memory: number,
    deletionsThrough: number,
    work: (outputs: Outputs) => Promise<void>,
  ): Promise<boolean> {
    const { bucket, prefix } = this.#options;
    const started = this.#platform.now();
    const release = this.#platform.budget.reserve(memory, started, started + GRANT_MS);
    if (!release) return false;
    const reserved: number[] = [];
    const outputs = new Outputs(async ({ bytes, range, points, tables }, source) => {
      const { id, key } = this.#ledger.reserve(prefix, this.#platform.now());
      reserved.push(id);
      this.#writing.add(id);
      const checksums = checksumsOf(bytes);
      // A local R2 answers without workerd looking at its sockets, so a long COMPACT would keep
      // every request waiting. A timer lets them in.
      await this.#platform.sleep(0);
      await bucket.put(key, bytes).catch(r2Failed);
      const sealedAt = this.#platform.now();
      const contents = { range: storeRange(range), points, bytes: bytes.length, checksums };
      return {
        id,
        key,
        ...source,
        deletionsThrough,
        ...contents,
        ...(tables && { tables }),
        sealedAt,
      };
    });
    try {
      await work(outputs);
      return true;
    } finally {
      release();
      for (const id of reserved) this.#writing.delete(id);
      this.#due = undefined;
    }
  }

  async #force(step: () => Promise<boolean>): Promise<void> {
    for (let waited = 0; !(await step()); waited += ROOM_POLL_MS) {
      if (waited >= ROOM_WAIT_MS) {
        fail("OVERLOADED", "There is no memory to spare for writing files. Try again shortly.");
      }
      await this.#platform.sleep(ROOM_POLL_MS);
    }
  }

  /** Removes every object under the prefix, once the work under way has ended. */
  async destroy(): Promise<void> {
    this.#destroyed = true;
    await Promise.all([this.#flushes, this.#upkeep].map((queue) => queue.run(async () => {})));
    const { bucket, prefix } = this.#options;
    let cursor: string | undefined;
    do {
      const page = await bucket.list({ prefix, cursor }).catch(r2Failed);
      if (page.objects.length > 0)
        await bucket.delete(page.objects.map(({ key }) => key)).catch(r2Failed);
      cursor = page.truncated ? page.cursor : undefined;
    } while (cursor !== undefined);
    this.#ledger.forget();
  }
}
