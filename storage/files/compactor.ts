import { Mutex } from "async-mutex";
import { ttlsOf } from "../../core/catalog/ttl.ts";
import { isDamage } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import { withJitter } from "../../core/retry.ts";
import { ticksOf } from "../../core/time.ts";
import { logFailure } from "../../platform/log.ts";
import { r2Failed } from "../bucket.ts";
import { readBlocks } from "../scan/blocks.ts";
import {
  bestRun,
  foldingFrom,
  inspectionSchedule,
  mergeableRuns,
  ttlSettingsOf,
} from "./compaction-plan.ts";
import type { FileJobs } from "./file-jobs.ts";
import type { FileRecord } from "./manifest.ts";
import { holdsDeadData, mergeFiles, type Snapshot } from "./merge-files.ts";
import { OUTPUT_BYTES_MAX } from "./outputs.ts";
import type { CommittedEntry, Inspection } from "./store.ts";
import { deletableAt, isPendingFor, type VersionSet } from "./version-set.ts";

/** Automatic work that found no room, or failed, is due again after this. */
const RETRY_MS = 5000;
/** It waits for its turn this long, or the flushes of busy regions would never leave it room. */
const TURN_WAIT_MS = 2000;
/** Blocks, decoded pieces and a window, while files are merged. */
const MERGE_WORKING_BYTES = 8 * MIB;
/** R2's ceiling on one bulk delete. */
const DELETE_KEYS_MAX = 1000;

/** Looks after the files that a region has: merges them, drops dead data, and deletes the unused. */
export class Compactor {
  readonly #jobs: FileJobs;
  readonly #versions: VersionSet;
  readonly #queue = new Mutex();
  #due: { revision: number; version: number; at: number; until: number } | undefined;
  #retryAt = 0;

  constructor(jobs: FileJobs) {
    this.#jobs = jobs;
    this.#versions = jobs.versions;
  }

  get #generationsMin(): number {
    return this.#jobs.options.tuning.mergeGenerations;
  }

  /** Settles once the work under way has ended. */
  idle(): Promise<void> {
    return this.#queue.runExclusive(() => {});
  }

  /** Compaction passes over the file until `compact` finds it restored. */
  noteDamage(id: number): void {
    const isNews = this.#versions.currentFiles().some((entry) => entry.id === id && !entry.damaged);
    if (isNews) this.#versions.annotate(id, { damaged: true });
  }

  /** Merges all that can be merged, and folds in pending deletions and expired data. */
  compact(): Promise<void> {
    return this.#queue.runExclusive(async () => {
      const versions = this.#versions;
      // A damaged file may have been restored.
      for (const { file } of versions.currentFiles().filter(({ damaged }) => damaged)) {
        await this.#passingOverDamage(async () => {
          await readBlocks(this.#jobs.options.bucket, file);
          versions.annotate(file.id, { damaged: false });
          return true;
        });
      }
      // Files and deletions that come meanwhile are left for later, so that this ends.
      const { lastVersion } = versions.state();
      const candidates = (): CommittedEntry[] =>
        versions.currentFiles().filter(({ file }) => file.version <= lastVersion);
      const mergeAll = async (): Promise<void> => {
        for (
          let run = bestRun(candidates(), Infinity, this.#generationsMin);
          run;
          run = bestRun(candidates(), Infinity, this.#generationsMin)
        ) {
          const { files } = run;
          await this.#jobs.force((waitMs) => this.#rewrite(files, waitMs));
        }
      };
      if (this.#jobs.isClosed) return;
      await mergeAll();
      for (const entry of candidates()) {
        if (this.#mayHoldDeadData(entry))
          await this.#jobs.force((waitMs) => this.#inspect(entry.file, waitMs));
      }
      await mergeAll();
    });
  }

  #mayHoldDeadData(entry: CommittedEntry): boolean {
    const { tombstones, database, precision, now } = this.#jobs.snapshot();
    const start = BigInt(entry.file.range.start);
    return (
      !entry.damaged &&
      (tombstones.some((tombstone) => isPendingFor(entry, tombstone)) ||
        ttlsOf(database).some((ttl) => start < ticksOf(now - ttl, precision)))
    );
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
      const until = this.#foldingAfter(now) ?? Infinity;
      const files = this.#versions.currentFiles();
      let at = files.map(this.#schedule(now)).reduce((a, b) => Math.min(a, b), until);
      for (const run of mergeableRuns(files, this.#generationsMin)) at = Math.min(at, run.dueAt);
      for (const entry of this.#jobs.unused()) at = Math.min(at, deletableAt(entry));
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
    const spent = this.#jobs
      .unused()
      .filter((entry) => deletableAt(entry) <= now)
      .slice(0, DELETE_KEYS_MAX);
    if (spent.length > 0) {
      await this.#jobs.options.bucket.delete(spent.map(({ key }) => key)).catch(r2Failed);
      this.#versions.forget(spent.map(({ id }) => id));
      return true;
    }
    const files = this.#versions.currentFiles();
    const run = bestRun(files, now, this.#generationsMin);
    if (run) return this.#rewrite(run.files);
    const dueAtOf = this.#schedule(now);
    const due = files.find((entry) => dueAtOf(entry) <= now);
    return due ? this.#inspect(due.file) : true;
  }

  /** When deletions first need a look, if that is later than `now`. */
  #foldingAfter(now: number): number | null {
    const from = foldingFrom(this.#jobs.platform.store.oldestTombstone());
    return from > now ? from : null;
  }

  #schedule(now: number): (entry: CommittedEntry) => number {
    const { precision } = this.#jobs.options;
    return inspectionSchedule(
      this.#foldingAfter(now) === null ? this.#versions.currentTombstones() : [],
      this.#jobs.options.database(),
      precision,
    );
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
