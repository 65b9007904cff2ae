import { messageOf } from "../../core/errors.ts";
import { retryDelayMs } from "../../core/pipe/backoff.ts";

interface Stall {
  readonly failures: number;
  readonly retryAt: number;
  readonly message: string;
}

/** Backfills whose files cannot be read. Each backs off by itself, so that other tables go on. */
export class Stalls {
  readonly #byLane = new Map<number, Stall>();

  get error(): string | null {
    const [first] = this.#byLane.values();
    return first ? `A backfill cannot read its files: ${first.message}` : null;
  }

  has(lane: number): boolean {
    return (this.#byLane.get(lane)?.retryAt ?? 0) > Date.now();
  }

  /** The first retry that falls due after `time`. */
  retryAfter(time: number): number | null {
    const times = Array.from(this.#byLane.values(), ({ retryAt }) => retryAt);
    const later = times.filter((retryAt) => retryAt > time);
    return later.length > 0 ? Math.min(...later) : null;
  }

  forget(lane: number): void {
    this.#byLane.delete(lane);
  }

  /** Null while the lane backs off. */
  async attempt<T>(lane: number, read: () => Promise<T>): Promise<T | null> {
    if (this.has(lane)) return null;
    try {
      const result = await read();
      this.forget(lane);
      return result;
    } catch (error) {
      const failures = (this.#byLane.get(lane)?.failures ?? 0) + 1;
      const retryAt = Date.now() + retryDelayMs(failures);
      this.#byLane.set(lane, { failures, retryAt, message: messageOf(error) });
      return null;
    }
  }
}
