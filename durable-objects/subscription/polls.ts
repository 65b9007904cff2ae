import { fail } from "../../core/errors.ts";
import { earliest } from "../common/alarm.ts";
import { Wakeup } from "../common/async.ts";
import type { PollRequest, PollResult, WatchRequest } from "./contract.ts";

/** What Polls needs of the object that it lives in. */
export interface PollsHost {
  /** One look at the queue, in its turn. It is left out if the caller has gone by then. */
  look(request: PollRequest, hasGone: () => boolean): Promise<PollResult>;
  /** When to look again even if nothing happens. `lookedAt` is when the last look began. */
  lookAgainAt(lookedAt: number): number | null;
}

/** Settles when the caller has stopped listening. Asking is a round trip, so only a wait does. */
export type Ended = () => Promise<void>;

/** A consumer that is busy with its last poll will be back, so offers are taken this much longer. */
const READING_GRACE_MS = 2000;
/** One that is slower than this fetches from the log, which costs less than an offer for each write. */
const OFFERS_AHEAD_MAX = 2;
const MEMBER_MS = 60_000;
const WAITING_POLLS_MAX = 1000;

export function requireRoomToWait(waiting: number): void {
  if (waiting < WAITING_POLLS_MAX) return;
  fail("OVERLOADED", `${WAITING_POLLS_MAX} polls are waiting on this subscription already.`);
}

/** How long one call may go on. */
class Patience {
  readonly #deadline: number;
  readonly #ended: Ended | undefined;
  #ending: Promise<unknown> | undefined;
  #hasGone = false;

  constructor(waitMs: number, ended: Ended | undefined) {
    this.#deadline = Date.now() + waitMs;
    this.#ended = ended;
  }

  readonly hasGone = (): boolean => this.#hasGone;

  get isOver(): boolean {
    return this.#hasGone || Date.now() >= this.#deadline;
  }

  wait(wakeup: Wakeup, since: number, until: number | null = null): Promise<void> {
    this.#ending ??=
      this.#ended &&
      Promise.allSettled([this.#ended()]).then(() => {
        this.#hasGone = true;
      });
    const wakeAt = earliest(this.#deadline, until) ?? this.#deadline;
    return wakeup.wait(since, Math.max(0, wakeAt - Date.now()), this.#ending);
  }
}

/** The polls and watches that are under way in one CommitState, and who has polled it lately. */
export class Polls {
  readonly #host: PollsHost;
  readonly #news = new Wakeup();
  /** Wakes the watches that have rung, each time that a poll has come for messages. */
  readonly #visits = new Wakeup();
  readonly #polledAt = new Map<string, number>();
  #looking = 0;
  #readingUntil = 0;
  #offersAhead = 0;

  constructor(host: PollsHost) {
    this.#host = host;
  }

  get consumers(): string[] {
    return [...this.#polledAt].flatMap(([name, at]) => (at > Date.now() - MEMBER_MS ? name : []));
  }

  /** Something may have become due. */
  wake(): void {
    this.#news.wakeAll();
  }

  /** Counts an offer, and gives whether a poll is likely to want its entries. */
  hearOffer(): boolean {
    const isExpectedBack =
      Date.now() < this.#readingUntil && ++this.#offersAhead <= OFFERS_AHEAD_MAX;
    return this.#looking > 0 || isExpectedBack;
  }

  async poll(request: PollRequest, ended?: Ended): Promise<PollResult> {
    this.#noteMember(request.consumer);
    try {
      return await this.#awaitNews(request, new Patience(request.waitMs, ended));
    } finally {
      this.#visits.wakeAll();
    }
  }

  /**
   * Calls `ring` when a poll would find something, and again after each poll that leaves it so. A
   * caller that forgets a ring just before it polls therefore misses nothing.
   */
  async watch(terms: WatchRequest, ring: () => Promise<void> | void, ended: Ended): Promise<void> {
    const request = { ...terms, maxMessages: 0, maxBytes: 0, leaseMs: 0, fresh: false };
    const patience = new Patience(request.waitMs, ended);
    this.#noteMember(request.consumer);
    while (!patience.isOver) {
      const { status } = await this.#awaitNews(request, patience);
      if (status === "empty") return;
      const since = this.#visits.count;
      await ring();
      if (status !== "ready") return;
      await patience.wait(this.#visits, since);
    }
  }

  async #awaitNews(request: PollRequest, patience: Patience): Promise<PollResult> {
    this.#looking++;
    try {
      for (;;) {
        const since = this.#news.count;
        const lookedAt = Date.now();
        const result = await this.#host.look(request, patience.hasGone);
        if (result.status !== "empty" || patience.isOver) return result;
        requireRoomToWait(this.#news.waiting);
        await patience.wait(this.#news, since, this.#host.lookAgainAt(lookedAt));
      }
    } finally {
      this.#looking--;
      this.#readingUntil = Date.now() + READING_GRACE_MS;
      this.#offersAhead = 0;
    }
  }

  #noteMember(consumer: string): void {
    const now = Date.now();
    this.#polledAt.delete(consumer);
    this.#polledAt.set(consumer, now);
    for (const [name, at] of this.#polledAt) {
      if (at > now - MEMBER_MS && this.#polledAt.size <= WAITING_POLLS_MAX) break;
      this.#polledAt.delete(name);
    }
  }
}
