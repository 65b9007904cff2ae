import { assert, fail } from "../../core/errors.ts";
import type { CopyProgress } from "../../core/growth.ts";
import {
  FLUSH_BYTES,
  READ_BYTES_MAX,
  UNFLUSHED_BYTES_HIGH,
  UNFLUSHED_BYTES_MAX,
  WRITE_BYTES_MAX,
} from "../../core/limits.ts";
import { type Backoff, backOff, delayedBy } from "../../core/retry.ts";
import { FLUSH_AGE_MS } from "../../core/settings.ts";
import { earliest } from "../../platform/alarm.ts";
import { logFailure } from "../../platform/log.ts";
import type { CopyEnd } from "../../rpc/growth.ts";
import type { Upkeep } from "./growth/copy-out.ts";
import { mayConcern, type ReaderRecord } from "./readers.ts";
import type { RegionState } from "./state.ts";

/** A writer waits for more log to leave than it can add, but not for a whole outage's backlog. */
const FLUSHES_PER_WRITE_MAX = WRITE_BYTES_MAX / FLUSH_BYTES + 1;
/** How soon an offer that may have been lost is made again. */
const OFFER_AGAIN_MS = 3000;
/** Under steady writing an entry is always just expiring, so trims are gathered. */
const TRIM_INTERVAL_MS = 5000;
/** Reads of the log that one idle subscription may cost in one round. */
const SKIP_READS_MAX = 8;

interface MaintenanceJob {
  readonly name: string;
  dueAt(now: number): number | null;
  run(now: number): void | Promise<void>;
}

/** What a region does by alarm. Each job says when it is due, and none is when nothing happens. */
export class Maintenance {
  readonly #state: RegionState;
  readonly #syncSchema: () => Promise<void>;
  /** Files are written beside the log that they copy, so they would use up a full disk's reserve. */
  readonly #requireRoom: () => Promise<void>;
  readonly #backoffs = new Map<string, Backoff>();
  /** For each subscription, the index of an entry that is known to concern it. */
  readonly #blockedAt = new Map<string, number>();
  #trimmedAt = 0;
  /** Kept here so that a write need not ask. What a crash left is found on waking. */
  #sweepDueAt: number | null;
  #flushing: Promise<void> | null = null;

  readonly #flushJob: MaintenanceJob = {
    name: "flush",
    dueAt: (now) => this.#flushDueAt(now),
    run: () => this.#requireRoom().then(() => this.#flushOldest()),
  };

  readonly #upkeep: Upkeep = { sync: () => this.#syncSchema(), flush: () => this.flush() };
  readonly #copyJob: MaintenanceJob = {
    name: "copy to the new regions",
    dueAt: (now) => this.#state.copyOut.dueAt(now),
    run: () => this.#requireRoom().then(() => this.#state.copyOut.run(this.#upkeep)),
  };
  readonly #jobs: readonly MaintenanceJob[] = [
    this.#flushJob,
    {
      name: "checkpoint of write ids",
      dueAt: (now) => (this.#state.applied.isFull ? now : null),
      run: () => this.#state.applied.checkpoint(),
    },
    {
      name: "delivery of survivors",
      dueAt: (now) => (this.#state.survivors.areOwed ? now : null),
      run: () => this.#syncSchema().then(() => this.#state.survivors.appendSome()),
    },
    this.#copyJob,
    {
      name: "removal of moved devices",
      dueAt: () => this.#state.movedDevices.dueAt(),
      run: () => this.#state.movedDevices.forgetSome(),
    },
    { name: "trim", dueAt: () => this.#trimDueAt(), run: (now) => this.#trim(now) },
    { name: "spill", dueAt: (now) => (this.#canSpill() ? now : null), run: () => this.#spill() },
    { name: "sweep", dueAt: () => this.#sweepDueAt, run: (now) => this.#sweep(now) },
    {
      name: "compaction",
      dueAt: () => this.#state.files.dueAt(),
      run: () => this.#state.files.maintain(),
    },
  ];

  constructor(
    state: RegionState,
    syncSchema: () => Promise<void>,
    requireRoom: () => Promise<void>,
  ) {
    this.#state = state;
    this.#syncSchema = syncSchema;
    this.#requireRoom = requireRoom;
    this.#sweepDueAt = state.log.sweepDueAt();
  }

  /** Why a job that is still to be done has failed. */
  get lastError(): string | null {
    const now = Date.now();
    const failing = this.#jobs.find(
      (job) => this.#backoffs.has(job.name) && job.dueAt(now) !== null,
    );
    return failing ? this.#failureOf(failing) : null;
  }

  get copyProgress(): CopyProgress | null {
    const { progress } = this.#state.copyOut;
    const isDue = this.#copyJob.dueAt(Date.now()) !== null;
    return progress && { ...progress, lastError: isDue ? this.#failureOf(this.#copyJob) : null };
  }

  finishCopy(isFinal: boolean): Promise<CopyEnd> {
    return this.#state.copyOut.finish(this.#upkeep, isFinal);
  }

  #failureOf({ name }: MaintenanceJob): string | null {
    const backoff = this.#backoffs.get(name);
    return backoff ? `The ${name} failed, and will be tried again: ${backoff.message}` : null;
  }

  get isBehind(): boolean {
    return this.#state.unflushedBytes > UNFLUSHED_BYTES_HIGH;
  }

  dueAt(): number | null {
    const now = Date.now();
    const offerAt = this.#state.offers.owed ? now + OFFER_AGAIN_MS : null;
    return earliest(offerAt, ...this.#jobs.map((job) => this.#dueAt(job, now)));
  }

  /** One round. A job that fails backs off by itself and holds up no other. */
  async run(): Promise<void> {
    this.#state.offers.offerAll();
    await this.skipRejected();
    for (const job of this.#jobs) await this.#runIfDue(job);
  }

  /** Slows a writer to the pace of the flush. While that fails, the log takes up the slack. */
  async makeRoom(): Promise<void> {
    for (let flushes = 0; flushes < FLUSHES_PER_WRITE_MAX && this.isBehind; flushes++) {
      await this.#runIfDue(this.#flushJob);
    }
    const { unflushedBytes, ref } = this.#state;
    if (unflushedBytes <= UNFLUSHED_BYTES_MAX) return;
    fail("UNAVAILABLE", `Region ${ref.id} cannot write its files, and its log is full.`);
  }

  async #runIfDue(job: MaintenanceJob): Promise<void> {
    const { name } = job;
    const now = Date.now();
    if ((this.#dueAt(job, now) ?? Number.POSITIVE_INFINITY) > now) return;
    const before = this.#backoffs.get(name);
    try {
      await job.run(now);
      this.#backoffs.delete(name);
    } catch (error) {
      logFailure(`${name} failed`, error, { region: this.#state.ref.id });
      this.#backoffs.set(name, backOff(before, error, Date.now()));
    }
  }

  /** One file's worth, since what lies beyond would make a tiny file. All who wait share it. */
  #flushOldest(): Promise<void> {
    const { log, files } = this.#state;
    this.#flushing ??= this.flush(log.endOfFlush(files.flushedIndex + 1, FLUSH_BYTES)).finally(
      () => {
        this.#flushing = null;
      },
    );
    return this.#flushing;
  }

  /** Puts the log into files: all that is in it now, unless told how far. */
  async flush(through = this.#state.log.lastIndex): Promise<void> {
    const { files, database } = this.#state;
    if (files.flushedIndex >= through) return;
    this.#state.applied.checkpoint();
    // Tables and columns come without a barrier, so the region learns of them only by asking.
    if (database.model === "table") await this.#syncSchema();
    await files.flush(through);
    this.#backoffs.delete(this.#flushJob.name);
  }

  /**
   * Moves subscriptions past entries that their topic rejects. A group that is not reading gets no
   * calls, so without this it would hold log that it does not want.
   */
  async skipRejected(): Promise<void> {
    for (const record of this.#state.readers.following()) {
      if (record.reader.kind !== "subscription" || !record.start) continue;
      await this.#skip(record).catch((error) =>
        logFailure("skip failed", error, { region: this.#state.ref.id }),
      );
    }
  }

  async #skip({ reader, epoch, index: start }: ReaderRecord): Promise<void> {
    const { log, readers } = this.#state;
    let index = start;
    const isBlocked = (): boolean =>
      index >= log.lastIndex || this.#blockedAt.get(reader.id) === index + 1;
    // The next entry usually concerns it, so the first read takes that one alone.
    for (let reads = 0; reads < SKIP_READS_MAX && !isBlocked(); reads++) {
      const bytes = await log.read(index + 1, reads === 0 ? 0 : READ_BYTES_MAX);
      const entries = this.#state.decode(index + 1, bytes);
      const concerning = entries.find(mayConcern(reader));
      if (concerning) this.#blockedAt.set(reader.id, concerning.index);
      index = concerning ? concerning.index - 1 : index + entries.length;
    }
    readers.report(reader.id, epoch, index);
  }

  #dueAt(job: MaintenanceJob, now: number): number | null {
    return delayedBy(this.#backoffs.get(job.name), job.dueAt(now));
  }

  #flushDueAt(now: number): number | null {
    const { log, files, settings } = this.#state;
    const entries = log.lastIndex - files.flushedIndex;
    if (entries === 0) return null;
    // Only flushed log can move to R2, so a small hot budget brings the flush forward.
    const isFull = this.#state.unflushedBytes >= Math.min(FLUSH_BYTES, settings.logHotBytes);
    // What a growth has copied here was in files where it came from.
    if (files.flushedIndex < (this.#state.switches.own?.index ?? 0)) return now;
    const { flushEntries, flushTablets } = settings.tuning;
    const tablets = log.hot.tabletsOf(files.flushedIndex + 1, log.lastIndex);
    if (isFull || entries >= flushEntries || tablets >= flushTablets) return now;
    return log.hot.markOf(files.flushedIndex + 1).writtenAt + FLUSH_AGE_MS;
  }

  #trimDueAt(): number | null {
    const { log, settings, safeDeleteIndex } = this.#state;
    if (safeDeleteIndex < log.firstIndex) return null;
    return Math.max(
      log.oldestWrittenAt() + (this.#startsWithCopy ? 0 : settings.logReplayMs),
      this.#trimmedAt + TRIM_INTERVAL_MS,
    );
  }

  /** Nobody can seek back into what a growth has copied here, so that is not kept for replay. */
  get #startsWithCopy(): boolean {
    return this.#state.log.firstIndex < this.#state.switches.firstOwnIndex;
  }

  #trim(now: number): void {
    const { log, settings, safeDeleteIndex, switches } = this.#state;
    const { firstIndex } = log;
    const finished = this.#startsWithCopy
      ? log.trim(Math.min(safeDeleteIndex, switches.firstOwnIndex - 1), now)
      : log.trim(safeDeleteIndex, now - settings.logReplayMs);
    assert(
      log.firstIndex <= Math.max(firstIndex, safeDeleteIndex + 1),
      "nothing needed is deleted",
    );
    if (finished) this.#trimmedAt = now;
    this.#sweepDueAt = log.sweepDueAt();
  }

  #canSpill(): boolean {
    const { log, files, settings } = this.#state;
    return log.hot.bytes > settings.logHotBytes && files.flushedIndex >= log.hot.firstIndex;
  }

  /** Goes on for as long as there is too much, so that one round catches up with the writers. */
  async #spill(): Promise<void> {
    await this.#requireRoom();
    const { log, files } = this.#state;
    const { flushedIndex } = files;
    try {
      while (this.#canSpill() && log.hot.firstIndex <= flushedIndex) await log.spill(flushedIndex);
    } finally {
      this.#sweepDueAt = log.sweepDueAt();
    }
  }

  async #sweep(now: number): Promise<void> {
    await this.#state.log.sweep(now);
    this.#sweepDueAt = this.#state.log.sweepDueAt();
  }
}
