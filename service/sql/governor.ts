import { fail } from "../../core/errors.ts";
import { MIB, QUERIES_BYTES_MAX, QUERY_BYTES_MAX, QUERY_MS_MAX } from "../../core/limits.ts";
import type { Governor } from "../../query/context.ts";

// An isolate has one thread, and a local workerd has one for all its objects. It looks at its
// sockets only when a timer makes it, so a query pauses on one after each slice of work.
const SLICE_MS = 10;
// The clock stands still while code runs, so a slice is a count of steps, which each pause corrects
// by how long the last one took.
const FIRST_STEPS = 64;
const STEPS_MIN = 2;
const STEPS_MAX = 1024;
/** So many cells are about as much work as any other step. */
const STEP_CELLS = 2048;

/** A query whose request was torn down never ends itself, and is forgotten after this long. */
const SILENT_MS_MAX = 60_000;

/** Those of the isolate's queries that hold much. */
const running = new Set<QueryGovernor>();

export class QueryGovernor implements Governor {
  readonly #startedAt = Date.now();
  readonly #timeoutMs: number;
  readonly #signal: AbortSignal | undefined;
  #resumedAt = this.#startedAt;
  #sliceSteps = FIRST_STEPS;
  #steps = 0;
  #bytes = 0;
  /** What the isolate's other queries held when it last looked. */
  #othersBytes = 0;
  peakBytes = 0;

  constructor(timeoutMs = QUERY_MS_MAX, signal?: AbortSignal) {
    this.#timeoutMs = timeoutMs;
    this.#signal = signal;
  }

  get elapsedMs(): number {
    return Date.now() - this.#startedAt;
  }

  pace(cells = 0): Promise<void> | undefined {
    this.#steps += 1 + cells / STEP_CELLS;
    return this.#steps < this.#sliceSteps ? undefined : this.#pause();
  }

  async #pause(): Promise<void> {
    const steps = this.#steps;
    this.#steps = 0;
    await scheduler.wait(0);
    if (this.#signal?.aborted)
      fail("QUERY_CANCELLED", "The query was cancelled, since its client went away.");
    const now = Date.now();
    if (now - this.#startedAt > this.#timeoutMs) {
      fail(
        "QUERY_TIMEOUT",
        `The query took longer than its limit of ${this.#timeoutMs} ms. Narrow its time range or its devices.`,
      );
    }
    const fitting = (steps * SLICE_MS) / Math.max(1, now - this.#resumedAt);
    this.#sliceSteps = Math.max(STEPS_MIN, Math.min(STEPS_MAX, fitting));
    this.#resumedAt = now;
  }

  #countOthers(): void {
    this.#othersBytes = 0;
    for (const other of running) {
      if (Date.now() > other.#resumedAt + SILENT_MS_MAX) running.delete(other);
      else if (other !== this) this.#othersBytes += other.#bytes;
    }
    running.add(this);
  }

  hold(bytes: number, holder: string): void {
    const before = this.#bytes;
    this.#bytes += bytes;
    if (bytes <= 0) return;
    this.peakBytes = Math.max(this.peakBytes, this.#bytes);
    if (this.#bytes > QUERY_BYTES_MAX) {
      fail(
        "TOO_LARGE",
        `${holder} takes the query past its ${QUERY_BYTES_MAX / MIB} MiB of memory. Select fewer rows or columns, or add a LIMIT.`,
        { iotdbCode: 719 },
      );
    }
    if (Math.floor(before / MIB) === Math.floor(this.#bytes / MIB)) return;
    this.#countOthers();
    if (this.#bytes + this.#othersBytes > QUERIES_BYTES_MAX) {
      fail("OVERLOADED", "Other queries hold the memory that this one needs. Try again.");
    }
  }

  end(): void {
    running.delete(this);
  }
}
