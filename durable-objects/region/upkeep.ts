import { FLUSH_BYTES, READ_BYTES_MAX } from "../../core/limits.ts";
import { retryDelayMs } from "../../core/pipe/backoff.ts";
import { earliest } from "../common/alarm.ts";
import { logFailure } from "../common/log.ts";
import { mayConcern, type ReaderRecord } from "./readers.ts";
import type { RegionState } from "./state.ts";

/** IoTDB's own default: a quiet region still gets its files, and few small ones. */
const FLUSH_AGE_MS = 600_000;
/** Every query reads the unflushed log, and tiny entries cost it more than their bytes. */
const FLUSH_ENTRIES = 10_000;
/** How soon an offer that may have been lost is made again. */
const OFFER_AGAIN_MS = 3000;
/** Under steady writing an entry is always just expiring, so trims are gathered. */
const TRIM_INTERVAL_MS = 5000;
/** Reads of the log that one idle subscription may cost in one round. */
const SKIP_READS_MAX = 8;

interface Chore {
  readonly name: string;
  dueAt(now: number): number | null;
  run(now: number): void | Promise<void>;
}

/** What a region does by alarm. Each chore says when it is due, and none is when nothing happens. */
export class Upkeep {
  readonly #state: RegionState;
  readonly #syncSchema: () => Promise<void>;
  readonly #setbacks = new Map<string, { failures: number; until: number }>();
  /** For each subscription, the index of an entry that is known to concern it. */
  readonly #blockedAt = new Map<string, number>();
  #trimmedAt = 0;
  /** Anything that a crash left is found by the first round after it. */
  #mayHaveDeadSegments: boolean;

  readonly #chores: readonly Chore[] = [
    { name: "flush", dueAt: (now) => this.#flushDueAt(now), run: () => this.flush() },
    { name: "trim", dueAt: () => this.#trimDueAt(), run: (now) => this.#trim(now) },
    { name: "spill", dueAt: (now) => (this.#canSpill() ? now : null), run: () => this.#spill() },
    {
      name: "sweep",
      dueAt: (now) => (this.#mayHaveDeadSegments ? now : null),
      run: () => this.#sweep(),
    },
    {
      name: "files",
      dueAt: () => this.#state.files.dueAt(),
      run: () => this.#state.files.maintain(),
    },
  ];

  constructor(state: RegionState, syncSchema: () => Promise<void>) {
    this.#state = state;
    this.#syncSchema = syncSchema;
    this.#mayHaveDeadSegments = state.log.deadSegments().length > 0;
  }

  dueAt(): number | null {
    const now = Date.now();
    const offerAt = this.#state.offers.owed ? now + OFFER_AGAIN_MS : null;
    return earliest(offerAt, ...this.#chores.map((chore) => this.#dueAt(chore, now)));
  }

  /** One round. A chore that fails backs off by itself and holds up no other. */
  async run(): Promise<void> {
    this.#state.offers.offerAll();
    await this.skipRejected();
    for (const chore of this.#chores) {
      const now = Date.now();
      if ((this.#dueAt(chore, now) ?? Number.POSITIVE_INFINITY) > now) continue;
      try {
        await chore.run(now);
        this.#setbacks.delete(chore.name);
      } catch (error) {
        logFailure(`${chore.name} failed`, error, { region: this.#state.ref.id });
        const failures = (this.#setbacks.get(chore.name)?.failures ?? 0) + 1;
        this.#setbacks.set(chore.name, { failures, until: Date.now() + retryDelayMs(failures) });
      }
    }
  }

  /** Puts all that is in the log now into files. */
  async flush(): Promise<void> {
    const { log, files, database } = this.#state;
    const through = log.lastIndex;
    if (files.flushedIndex >= through) return;
    // Tables and columns come without a barrier, so the region learns of them only by asking.
    if (database.model === "table") await this.#syncSchema();
    await files.flush(through);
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

  #dueAt(chore: Chore, now: number): number | null {
    const due = chore.dueAt(now);
    return due === null ? null : Math.max(due, this.#setbacks.get(chore.name)?.until ?? 0);
  }

  #flushDueAt(now: number): number | null {
    const { log, files, settings } = this.#state;
    const entries = log.lastIndex - files.flushedIndex;
    if (entries === 0) return null;
    // Only flushed log can move to R2, so a small hot budget brings the flush forward.
    const isFull = this.#state.unflushedBytes >= Math.min(FLUSH_BYTES, settings.logHotBytes);
    if (isFull || entries >= FLUSH_ENTRIES) return now;
    return log.hot.markOf(files.flushedIndex + 1).writtenAt + FLUSH_AGE_MS;
  }

  #trimDueAt(): number | null {
    const { log, settings, safeDeleteIndex } = this.#state;
    if (safeDeleteIndex < log.firstIndex) return null;
    return Math.max(
      log.oldestWrittenAt() + settings.logReplayMs,
      this.#trimmedAt + TRIM_INTERVAL_MS,
    );
  }

  #trim(now: number): void {
    const { log, settings, safeDeleteIndex } = this.#state;
    this.#mayHaveDeadSegments ||= log.firstIndex < log.hot.firstIndex;
    const finished = log.trim(safeDeleteIndex, now - settings.logReplayMs);
    if (finished) this.#trimmedAt = now;
  }

  #canSpill(): boolean {
    const { log, files, settings } = this.#state;
    return log.hot.bytes > settings.logHotBytes && files.flushedIndex >= log.hot.firstIndex;
  }

  /** Goes on for as long as there is too much, so that one round catches up with the writers. */
  async #spill(): Promise<void> {
    const { log, files } = this.#state;
    const { flushedIndex } = files;
    try {
      while (this.#canSpill() && log.hot.firstIndex <= flushedIndex) await log.spill(flushedIndex);
    } catch (error) {
      this.#mayHaveDeadSegments = true;
      throw error;
    }
  }

  async #sweep(): Promise<void> {
    await this.#state.log.sweep();
    this.#mayHaveDeadSegments = false;
  }
}
