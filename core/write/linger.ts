// How long a batch of writes stays open for more. Storing a batch costs the same however many
// writes it has, so a short wait divides the bill. But a writer that sends only after its last reply
// gains no company by waiting, and is only slowed.
//
// The two are told apart by trying. Writes that go on arriving to the end of a wait do not depend on
// the replies, so the next batch waits too. If they dry up, every writer is in the batch already:
// for a while, batches then close as soon as that many have come.

/** Fewer writes than this are not worth waiting for. */
export const COMPANY_MIN = 4;
/** More company saves little, and with this many writers some are always on their way. */
export const FULL_WRITES = 32;
/** The mean gap between writes follows about this many of them. */
const GAPS_AVERAGED = 8;
/** A first try is given up after a silence of this many mean gaps. */
const TRIAL_GAPS = 3;
/** After a silence of this many longest waits, what was learned of the load no longer holds. */
const IDLE_WAITS = 5;
/** The next try comes this many times later than the last one wasted, so tries cost 2% in the end. */
const PAUSE_FACTORS = [12, 25, 50];
/** Clocks and timers count whole milliseconds. */
const TICK_MS = 1;

/** A batch closes when it has `count` writes, or `waitMs` after its first. */
interface Goal {
  readonly count: number;
  readonly waitMs: number;
}

const NO_WAIT: Goal = { count: 1, waitMs: 0 };

/** Call `add` for each write, close the batch at the time that the last call gave, and call `close`. */
export class Linger {
  readonly #full: Goal;
  #goal = NO_WAIT;
  #count = 0;
  #firstAt = 0;
  #lastAt = Number.NEGATIVE_INFINITY;
  #longestGapMs = 0;
  #meanGapMs = 0;
  /** The last full wait had writes arriving to its end. */
  #isSteady = false;
  #failures = 0;
  /** After a try that failed: the company that it found, and how often since that has stayed away. */
  #pause: { readonly until: number; readonly goal: Goal; misses: number } | null = null;

  /** No write waits longer than `maxMs`, and none waits in a batch of `fullCount`. */
  constructor(maxMs: number, fullCount: number) {
    this.#full = { count: fullCount, waitMs: maxMs };
  }

  /** Notes `count` writes that arrive together, and gives the time at which to close their batch. */
  add(now: number, count = 1): number {
    const gapMs = now - this.#lastAt;
    this.#noteGap(gapMs, count);
    if (this.#count === 0) {
      this.#goal = this.#goalAt(now);
      this.#firstAt = now;
      this.#longestGapMs = 0;
    } else this.#longestGapMs = Math.max(this.#longestGapMs, gapMs);
    this.#count += count;
    this.#lastAt = now;

    if (this.#count >= this.#goal.count) return now;
    const end = Math.min(this.#firstAt, now) + this.#goal.waitMs;
    const isTrial = this.#goal === this.#full && !this.#isSteady && this.#count < COMPANY_MIN;
    return isTrial ? Math.min(end, now + Math.ceil(TRIAL_GAPS * this.#meanGapMs) + TICK_MS) : end;
  }

  /** A batch that `isCutShort`, for a reason of the caller's own, says nothing about the load. */
  close(now: number, isCutShort = false): void {
    const count = this.#count;
    this.#count = 0;
    if (count === 0 || isCutShort) return;
    if (this.#goal === this.#full) this.#judge(now, count);
    else if (this.#pause) {
      this.#pause.misses = 2 * count < this.#goal.count ? this.#pause.misses + 1 : 0;
      if (this.#pause.misses > 1) this.#pause = null;
    }
  }

  #noteGap(gapMs: number, count: number): void {
    const { waitMs } = this.#full;
    if (gapMs > IDLE_WAITS * waitMs || gapMs < 0) {
      this.#meanGapMs = waitMs;
      this.#isSteady = false;
      this.#failures = 0;
      this.#pause = null;
      return;
    }
    const weight = Math.min(1, count / GAPS_AVERAGED);
    this.#meanGapMs += weight * (Math.min(gapMs, waitMs) / count - this.#meanGapMs);
  }

  #goalAt(now: number): Goal {
    if (this.#pause && now < this.#pause.until) return this.#pause.goal;
    this.#pause = null;
    const expectsCompany = COMPANY_MIN * this.#meanGapMs < this.#full.waitMs;
    return this.#isSteady || expectsCompany ? this.#full : NO_WAIT;
  }

  #judge(now: number, count: number): void {
    const silenceMs = Math.max(TICK_MS, now - this.#lastAt);
    const hasDriedUp = count < COMPANY_MIN || silenceMs > 2 * (this.#longestGapMs + TICK_MS);
    const wasSteady = this.#isSteady;
    this.#isSteady = count >= this.#full.count || !hasDriedUp;
    if (this.#isSteady) this.#failures = Math.max(0, this.#failures - 1);
    // One lull in a steady load may be chance, or the end of a burst.
    if (this.#isSteady || wasSteady) return;
    const until = now + PAUSE_FACTORS[this.#failures] * Math.min(silenceMs, this.#full.waitMs);
    this.#failures = Math.min(this.#failures + 1, PAUSE_FACTORS.length - 1);
    const waitMs = this.#lastAt - this.#firstAt + TICK_MS;
    this.#pause = { until, goal: count < COMPANY_MIN ? NO_WAIT : { count, waitMs }, misses: 0 };
  }
}
