/**
 * When a batch of messages leaves. Batches are what is billed, so they are spaced by a millisecond
 * for each connection, up to a limit. But senders that wait for their answers gain no company from
 * that, and are only slowed.
 *
 * No more of those are ever unanswered at once than there are of them. So a batch leaves as soon as
 * it has the expected number of senders. That starts at one, is raised whenever more are seen, and is
 * lowered when waiting has brought nobody new. A sender that was not in the last batch may be one of
 * a fleet, so it is made to wait all the same, unless that has lately proved useless.
 *
 * A region sees only arrivals, and has `core/write/linger.ts`. Knowing the senders, this can space
 * the batches of a sparse fleet too, and need never try a wait on a lone writer.
 */

/** One wait that brought nobody new may be chance. */
const DRY_WAITS_MAX = 2;
/** After those, newcomers pass for this many spacings, so that useless waits take 2% of the time. */
const PAUSE_SPACINGS = 100;

export class Pace {
  /** How many connections there are, and the longest that a message may wait. */
  connections = 0;
  gatherMs = 0;
  #expected = 1;
  #dryWaits = 0;
  #pausedUntil = 0;
  #leftAt = Number.NEGATIVE_INFINITY;
  /** When the open batch last gained a sender that was not in the one before. */
  #newcomerAt: number | null = null;

  get #spacingMs(): number {
    return Math.min(this.connections, this.gatherMs);
  }

  /** A sender has begun to wait, and with it so many are `unanswered`. */
  noteSender(now: number, unanswered: number, isNewcomer: boolean): void {
    if (isNewcomer) this.#newcomerAt = now;
    if (unanswered > this.#expected) this.#expected = 2 * unanswered;
  }

  /** How much longer a batch of so many senders stays open. */
  delayMs(now: number, senders: number): number {
    const mayBeFleet = this.#newcomerAt !== null && now >= this.#pausedUntil;
    if (2 * senders >= this.connections || (senders >= this.#expected && !mayBeFleet)) return 0;
    return Math.max(0, Math.min(this.#leftAt + this.#spacingMs - now, this.#spacingMs));
  }

  noteBatch(now: number, senders: number, hasWaited: boolean): void {
    if (hasWaited) this.#judgeWait(now, senders);
    this.#leftAt = now;
    this.#newcomerAt = null;
  }

  #judgeWait(now: number, senders: number): void {
    const halfway = this.#leftAt + this.#spacingMs / 2;
    const wasUseful = senders > 1 && this.#newcomerAt !== null && this.#newcomerAt >= halfway;
    this.#dryWaits = wasUseful ? 0 : this.#dryWaits + 1;
    if (wasUseful) this.#pausedUntil = 0;
    if (this.#dryWaits < DRY_WAITS_MAX) return;
    this.#dryWaits = 0;
    this.#expected = senders;
    this.#pausedUntil = now + PAUSE_SPACINGS * this.#spacingMs;
  }
}
