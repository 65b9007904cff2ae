import { fail } from "../../core/errors.ts";
import { QUERY_MS_MAX } from "../../core/limits.ts";
import type { Governor } from "../../query/context.ts";
import type { QueryMemory } from "./query-memory.ts";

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

export function refuseCancelled(signal: AbortSignal | undefined): void {
  if (signal?.aborted)
    fail("QUERY_CANCELLED", "The query was cancelled, since its client went away.");
}

export class QueryGovernor implements Governor {
  readonly #memory: QueryMemory;
  readonly #startedAt = Date.now();
  readonly #timeoutMs: number;
  readonly #signal: AbortSignal | undefined;
  #resumedAt = this.#startedAt;
  #sliceSteps = FIRST_STEPS;
  #steps = 0;

  constructor(memory: QueryMemory, timeoutMs = QUERY_MS_MAX, signal?: AbortSignal) {
    this.#memory = memory;
    this.#timeoutMs = timeoutMs;
    this.#signal = signal;
  }

  get elapsedMs(): number {
    return Date.now() - this.#startedAt;
  }

  pace(cells = 0): Promise<void> | undefined {
    this.#steps += 1 + cells / STEP_CELLS;
    return this.#memory.cover() ?? (this.#steps < this.#sliceSteps ? undefined : this.#pause());
  }

  async #pause(): Promise<void> {
    const steps = this.#steps;
    this.#steps = 0;
    await scheduler.wait(0);
    refuseCancelled(this.#signal);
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

  holdPieces(bytes: number): number {
    this.#memory.pieceBytes += bytes;
    return this.#memory.pieceBytes;
  }

  hold(bytes: number, holder: string): void {
    this.#memory.holdForOperator(bytes, holder);
  }
}
