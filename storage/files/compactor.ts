import { Mutex } from "async-mutex";
import { ttlsOf } from "../../core/catalog/ttl.ts";
import { isDamage } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import { withJitter } from "../../core/retry.ts";
import { ticksOf } from "../../core/time.ts";
import { logFailure } from "../../platform/log.ts";
import { r2Failed } from "../bucket.ts";
import { readBlocks } from "../scan/blocks.ts";
import { bestRun, ttlSettingsOf } from "./compaction-plan.ts";
import { CompactionSchedule } from "./compaction-schedule.ts";
import type { FileJobs } from "./file-jobs.ts";
import type { CommittedEntry, Inspection } from "./file-table.ts";
import { type FileRecord, positionOf } from "./manifest.ts";
import { holdsDeadData, mergeFiles, type Snapshot } from "./merge-files.ts";
import { OUTPUT_BYTES_MAX } from "./outputs.ts";
import { deletableAt, isPendingFor, startOf, type VersionSet } from "./version-set.ts";

/** Automatic work that found no room, or failed, is due again after this. */
const RETRY_MS = 5000;
/** It waits for its turn this long, or the flushes of busy regions would never leave it room. */
const TURN_WAIT_MS = 2000;
/** Blocks, decoded pieces and a window, while files are merged. */
const MERGE_WORKING_BYTES = 6 * MIB;
/** R2's ceiling on one bulk delete. */
const DELETE_KEYS_MAX = 1000;
/** The next to be deleted is among the first few that fell out of use, or not much sooner. */
const UNUSED_LOOKED_AT = 16;
/** COMPACT lets other calls in after this many windows of files. */
const WINDOWS_PER_TURN = 16;

function mayHoldDeadData(entry: CommittedEntry, snapshot: Snapshot): boolean {
  const { tombstones, database, precision, now } = snapshot;
  const start = BigInt(entry.file.range.start);
  return (
    !entry.damaged &&
    (tombstones.some((tombstone) => isPendingFor(entry, tombstone)) ||
      ttlsOf(database).some((ttl) => start < ticksOf(now - ttl, precision)))
  );
}

/** Looks after the files that a region has: merges them, drops dead data, and deletes the unused. */
export class Compactor {
  readonly #jobs: FileJobs;
  readonly #versions: VersionSet;
  readonly #schedule: CompactionSchedule;
  readonly #queue = new Mutex();
  #due: { revision: number; version: number; at: number; until: number } | undefined;
  #retryAt = 0;

  constructor(jobs: FileJobs) {
    this.#jobs = jobs;
    this.#versions = jobs.versions;
    this.#schedule = new CompactionSchedule(jobs);
  }

  /** Settles once the work under way has ended. */
  idle(): Promise<void> {
    return this.#queue.runExclusive(() => {});
  }

  /** Compaction passes over the file until `compact` finds it restored. */
  noteDamage(id: number): void {
    const entry = this.#jobs.platform.store.files.find(id);
    if (entry?.file && entry.removed === undefined && !entry.damaged)
      this.#versions.annotate(id, { damaged: true });
  }

  /** Merges all that can be merged, and folds in pending deletions and expired data. */
  compact(): Promise<void> {
    return this.#queue.runExclusive(async () => {
      const versions = this.#versions;
      // A damaged file may have been restored.
      for (const entry of this.#jobs.platform.store.files.damaged()) {
        await this.#passingOverDamage(async () => {
          await readBlocks(this.#jobs.options.bucket, entry.file);
          this.#schedule.readmit(entry);
          versions.annotate(entry.id, { damaged: false });
          return true;
        });
      }
      if (this.#jobs.isClosed) return;
      // Files and deletions that come meanwhile are left for later, so that this ends.
      const { lastVersion, flushedIndex } = versions.state();
      for (let from: number | null = 0, windows = 1; from !== null; windows++) {
        from = await this.#compactWindow(from, lastVersion);
        if (windows % WINDOWS_PER_TURN === 0) await this.#jobs.platform.sleep(0);
      }
      this.#schedule.noteClear(flushedIndex);
    });
  }

  /** Further files move into the window as it is merged. Gives the start of the next one. */
  async #compactWindow(from: number, lastVersion: number): Promise<number | null> {
    const jobs = this.#jobs;
    const inspected = new Set<number>();
    for (let first = from; ; ) {
      const { entries, next } = this.#versions.window(first);
      first = startOf(entries, first);
      const candidates = entries.filter(({ file }) => file.version <= lastVersion);
      const run = bestRun(candidates, Infinity, jobs.options.tuning.mergeGenerations);
      if (run) {
        await jobs.force((waitMs) => this.#rewrite(run.files, waitMs));
        continue;
      }
      // Counted by position, which a file that is written anew keeps.
      const snapshot = jobs.snapshot();
      const doubtful = candidates.filter(
        (it) => !inspected.has(positionOf(it.file)) && mayHoldDeadData(it, snapshot),
      );
      if (doubtful.length === 0) return next;
      for (const { file } of doubtful) {
        inspected.add(positionOf(file));
        await jobs.force((waitMs) => this.#inspect(file, waitMs));
      }
    }
  }

  /** When `maintain` next has something to do. */
  dueAt(): number | null {
    if (this.#jobs.isClosed) return null;
    const { revision } = this.#jobs;
    const { version } = this.#jobs.options.database();
    const now = this.#jobs.platform.now();
    if (
      this.#due?.revision !== revision ||
      this.#due.version !== version ||
      this.#due.until <= now
    ) {
      const until = this.#schedule.foldingAfter(now) ?? Infinity;
      const unused = this.#jobs.unused(UNUSED_LOOKED_AT);
      const at = Math.min(until, this.#schedule.dueAt(now), ...unused.map(deletableAt));
      this.#due = { revision, version, at, until };
    }
    return this.#due.at === Infinity ? null : Math.max(this.#due.at, this.#retryAt);
  }

  /** One bounded step of what is due: a bulk delete, a merge, or a look at one file. */
  maintain(): Promise<void> {
    return this.#queue.runExclusive(async () => {
      if (this.#jobs.isClosed) return;
      let done = false;
      try {
        done = await this.#maintainOnce(this.#jobs.platform.now());
      } finally {
        this.#retryAt = done ? 0 : this.#jobs.platform.now() + withJitter(RETRY_MS);
      }
    });
  }

  async #maintainOnce(now: number): Promise<boolean> {
    const spent = this.#jobs.unused(DELETE_KEYS_MAX).filter((it) => deletableAt(it) <= now);
    if (spent.length > 0) {
      await this.#jobs.options.bucket.delete(spent.map(({ key }) => key)).catch(r2Failed);
      this.#versions.forget(spent);
      return true;
    }
    const work = this.#schedule.next(now);
    if (!work) return true;
    return "merge" in work ? this.#rewrite(work.merge) : this.#inspect(work.inspect);
  }

  /** What holds for a file once all that is dead as of `snapshot` is known to be out of it. */
  #inspectionAt({ tombstones, database, now }: Snapshot): Inspection {
    const deletionsThrough = Math.max(this.#versions.flushedIndex, tombstones.at(-1)?.index ?? 0);
    return { deletionsThrough, ttlSettings: ttlSettingsOf(database), at: now };
  }

  #inspect(file: FileRecord, waitMs = TURN_WAIT_MS): Promise<boolean> {
    const snapshot = this.#jobs.snapshot();
    const inspection = this.#inspectionAt(snapshot);
    return this.#passingOverDamage(async () => {
      if (await holdsDeadData(snapshot, file)) return this.#rewrite([file], waitMs);
      this.#versions.annotate(file.id, { inspection });
      return true;
    });
  }

  #rewrite(inputs: readonly FileRecord[], waitMs = TURN_WAIT_MS): Promise<boolean> {
    const snapshot = this.#jobs.snapshot();
    const inspection = this.#inspectionAt(snapshot);
    const bytes = inputs.reduce((sum, file) => sum + file.bytes, 0);
    const memory = MERGE_WORKING_BYTES + 2 * Math.min(bytes, OUTPUT_BYTES_MAX);
    return this.#passingOverDamage(() =>
      this.#jobs.withMemory(memory, waitMs, () =>
        this.#jobs.withOutputs(inspection.deletionsThrough, async (outputs) => {
          await mergeFiles(snapshot, inputs, outputs);
          this.#versions.commitRewrite(
            inputs,
            await outputs.finish(),
            inspection,
            this.#jobs.platform.now(),
          );
        }),
      ),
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
}
