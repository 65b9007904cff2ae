import { DurableObject } from "cloudflare:workers";
import { type Lease, nextDeadline, type Ticket, type Verdict } from "../../core/commit/lease.ts";
import { committedIndex, remainingHistory } from "../../core/commit/window.ts";
import { fail, HeadraceError, type Outcome, outcomeOf } from "../../core/errors.ts";
import { retryDelayMs } from "../../core/pipe/backoff.ts";
import type { DeliveryState, IndexRange } from "../../core/reader.ts";
import { armBy, earliest } from "../common/alarm.ts";
import { Serial, Wakeup } from "../common/async.ts";
import { loadDocument, saveDocument } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { logFailure } from "../common/log.ts";
import { Feed } from "../feed/feed.ts";
import type { Offer } from "../feed/roles.ts";
import type { SeekTarget } from "../region/contract.ts";
import type { CommitSpec, CommitStatus, ParkedPage, PollRequest, PollResult } from "./contract.ts";
import type { FileSource } from "./parcel.ts";
import { Queue } from "./queue.ts";

const SPEC = "spec";
/** Progress is reported in batches, since each report is a billed call and a row. */
const REPORT_DELAY_MS = 2000;
/** A consumer that is busy with its last poll will be back, so offers are taken this much longer. */
const READING_GRACE_MS = 2000;
const MEMBER_MS = 60_000;
const WAITING_POLLS_MAX = 1000;

/** One subscription's progress in one region, and the door to its messages. */
export class CommitState extends DurableObject<Env> {
  readonly #serial = new Serial();
  readonly #wakeup = new Wakeup();
  readonly #polledAt = new Map<string, number>();
  #queue: Queue | null = this.#resume();
  #polls = 0;
  #readingUntil = 0;
  #failures = 0;

  /** Creates it, or brings it up to date. Once its reader is dropped, this does nothing. */
  configure(spec: CommitSpec): Promise<Outcome<void>> {
    return outcomeOf(() =>
      this.#serial.run(async () => {
        if (this.#queue && this.#queue.spec.revision > spec.revision) return;
        if (this.#queue) await this.#queue.feed.change(spec);
        else {
          const feed = await Feed.begin<Lease>(this.ctx.storage, this.env, spec);
          if (!feed) return;
          this.#queue = new Queue(this.ctx, this.env, feed);
        }
        saveDocument(this.ctx.storage, SPEC, spec);
        this.#wakeup.wakeAll();
        await this.#arm();
      }),
    );
  }

  /** Frees all its state, unless `keepParked` and it holds messages. Gives whether it did. */
  close(keepParked: boolean): Promise<boolean> {
    return this.#serial.run(async () => {
      const { parked = 0, unparked = 0 } = this.#queue?.keptCounts ?? {};
      if (keepParked && parked + unparked > 0) return false;
      this.#queue?.feed.tail.retain([]);
      this.#queue = null;
      this.#wakeup.wakeAll();
      await this.ctx.storage.deleteAlarm();
      await this.ctx.storage.deleteAll();
      return true;
    });
  }

  offer(offer: Offer): boolean {
    const tail = this.#queue?.feed.tail;
    if (!tail) return false;
    const isReading = this.#polls > 0 || Date.now() < this.#readingUntil;
    const hadRoom = tail.accept(isReading ? offer : { ...offer, entries: [] });
    tail.watching = isReading && hadRoom;
    this.#wakeup.wakeAll();
    return tail.watching;
  }

  /**
   * Answers as soon as there is a message. `ended` settles when the caller has stopped listening,
   * so that nothing is leased to a consumer that has gone.
   */
  poll(request: PollRequest, ended?: () => Promise<void>): Promise<Outcome<PollResult>> {
    return outcomeOf(async () => {
      const deadline = Date.now() + request.waitMs;
      let ending: Promise<unknown> | undefined;
      let hasEnded = false;
      this.#noteMember(request.consumer);
      this.#polls++;
      try {
        for (;;) {
          const since = this.#wakeup.count;
          const result = await this.#serial.run(() => (hasEnded ? EMPTY : this.#take(request)));
          const now = Date.now();
          if (result.status !== "empty" || hasEnded || now >= deadline) return result;
          const feed = this.#queue?.feed;
          if (this.#wakeup.waiting >= WAITING_POLLS_MAX) {
            fail(
              "OVERLOADED",
              `${WAITING_POLLS_MAX} polls are waiting on this subscription already.`,
            );
          }
          ending ??=
            ended &&
            Promise.allSettled([ended()]).then(() => {
              hasEnded = true;
            });
          const wakeAt = earliest(deadline, nextDeadline(feed?.window.open ?? [], now)) ?? deadline;
          await this.#wakeup.wait(since, this.#queue?.isSkipping ? 0 : wakeAt - now, ending);
        }
      } finally {
        this.#polls--;
        this.#readingUntil = Date.now() + READING_GRACE_MS;
      }
    });
  }

  /** Gives whether each ticket was accepted; null when there is no such subscription here. */
  judge(tickets: readonly Ticket[], verdict: Verdict): Promise<Outcome<boolean[] | null>> {
    return outcomeOf(async () => {
      const queue = this.#queue;
      if (!queue) return null;
      const accepted = queue.judge(tickets, verdict);
      await this.#arm();
      if (verdict.kind === "nack") await this.#with((it) => it.parkExhausted());
      this.#wakeup.wakeAll();
      return accepted;
    });
  }

  status(): Promise<Outcome<CommitStatus | null>> {
    return outcomeOf(() =>
      this.#with(async (queue) => {
        const { feed } = queue;
        const lastError = await this.#catchUp(queue);
        const committed = committedIndex(feed.window);
        const lastIndex = Math.max(feed.tail.lastIndex, feed.window.lanes[0].next - 1);
        const historyFiles = remainingHistory(feed.window);
        const { parked, unparked } = queue.keptCounts;
        const holders = queue.holders();
        const recent = [...this.#polledAt].filter(([, at]) => at > Date.now() - MEMBER_MS);
        return {
          region: queue.spec.region.id,
          committedIndex: committed,
          lastIndex,
          inFlight: holders.length,
          // History whose log is trimmed has no entries to count, so it counts by its files.
          lagEntries: Math.max(lastIndex - committed, historyFiles) + unparked,
          historyFiles,
          parked,
          consumers: [...new Set([...holders, ...recent.map(([consumer]) => consumer)])],
          lastError,
        };
      }),
    );
  }

  async stateOf(range: IndexRange): Promise<DeliveryState> {
    const state = await this.#with(async (queue) => {
      await this.#catchUp(queue);
      return queue.stateOf(range);
    });
    return state ?? "pending";
  }

  /** With `dryRun`, only checks that the target exists. */
  seek(target: SeekTarget, dryRun: boolean): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      await this.#with(async ({ feed }) => {
        await feed.locate(target);
        if (dryRun) return;
        await feed.seek(target);
        this.#wakeup.wakeAll();
      });
    });
  }

  parked(after: number, limit: number, maxBytes: number): Promise<Outcome<ParkedPage | null>> {
    return outcomeOf(() =>
      this.#with(async (queue) => {
        await queue.parkExhausted();
        return queue.parked(after, limit, maxBytes);
      }),
    );
  }

  redrive(tickets: readonly Ticket[] | null): Promise<Outcome<string[] | null>> {
    return outcomeOf(() =>
      this.#with(async (queue) => {
        await queue.parkExhausted();
        const ids = queue.redrive(tickets);
        this.#wakeup.wakeAll();
        return ids;
      }),
    );
  }

  file(source: FileSource): Promise<Outcome<Uint8Array | null>> {
    return outcomeOf(() => this.#with((queue) => queue.fileBytes(source)));
  }

  override async alarm(): Promise<void> {
    try {
      await this.#with(async (queue) => {
        if (await queue.parkExhausted()) this.#wakeup.wakeAll();
        await queue.feed.report();
      });
      this.#failures = 0;
    } catch (error) {
      logFailure("report failed", error, { subscription: this.#queue?.spec.reader.name });
      await this.ctx.storage.setAlarm(Date.now() + retryDelayMs(++this.#failures));
    }
  }

  #resume(): Queue | null {
    const spec = loadDocument<CommitSpec>(this.ctx.storage, SPEC);
    const feed = spec && Feed.resume<Lease>(this.ctx.storage, this.env, spec);
    return feed ? new Queue(this.ctx, this.env, feed) : null;
  }

  /** Null when there is no such subscription here. */
  #with<T>(work: (queue: Queue) => Promise<T>): Promise<T | null> {
    return this.#serial.run(async () => {
      if (!this.#queue) return null;
      const result = await work(this.#queue);
      await this.#arm();
      return result;
    });
  }

  async #take(request: PollRequest): Promise<PollResult> {
    const queue = this.#queue;
    if (!queue || queue.spec.revision > request.revision) return { status: "stale" };
    // A poll that will not wait cannot count on an offer that is still on its way.
    const fresh = request.waitMs === 0;
    await queue.parkExhausted();
    const messages = await queue.lease(request, fresh);
    const isReady =
      request.maxMessages > 0 ? messages.length > 0 : await queue.hasDue(fresh, !fresh);
    await this.#arm();
    return { status: isReady ? "ready" : queue.isDone ? "done" : "empty", messages };
  }

  /** Gives the reason when it cannot, since status must still answer then. */
  async #catchUp(queue: Queue): Promise<string | null> {
    try {
      if (await queue.parkExhausted()) this.#wakeup.wakeAll();
      await queue.feed.catchUp(queue.gathering);
      return null;
    } catch (error) {
      if (error instanceof HeadraceError && error.code === "DATA_DAMAGED") return error.message;
      throw error;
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

  async #arm(): Promise<void> {
    if (!this.#queue) return;
    const { feed, parkingAt } = this.#queue;
    const reportAt = feed.owesReport ? Date.now() + REPORT_DELAY_MS : null;
    await armBy(this.ctx.storage, earliest(reportAt, parkingAt));
  }
}

const EMPTY: PollResult = { status: "empty", messages: [] };
