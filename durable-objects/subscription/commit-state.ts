import type { Lease, Ticket, Verdict } from "../../core/commit/lease.ts";
import { committedIndex, remainingHistory } from "../../core/commit/window.ts";
import { fail, HeadraceError, type Outcome, outcomeOf } from "../../core/errors.ts";
import { retryDelayMs } from "../../core/pipe/backoff.ts";
import type { DeliveryState, IndexRange } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { armBy, earliest } from "../common/alarm.ts";
import { Serial, Wakeup } from "../common/async.ts";
import { loadDocument, saveDocument } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { logFailure } from "../common/log.ts";
import { StoredObject } from "../common/stored-object.ts";
import { Feed } from "../feed/feed.ts";
import type { Offer } from "../feed/roles.ts";
import type { SeekTarget } from "../region/contract.ts";
import type { CommitSpec, CommitStatus, ParkedPage, PollRequest, PollResult } from "./contract.ts";
import { Lookout } from "./lookout.ts";
import { type FileSource, parcelOf } from "./parcel.ts";
import { Pusher } from "./pusher.ts";
import { Queue } from "./queue.ts";

const SPEC = "spec";
/** Progress is reported in batches, since each report is a billed call and a row. */
const REPORT_DELAY_MS = 2000;
/** A consumer that is busy with its last poll will be back, so offers are taken this much longer. */
const READING_GRACE_MS = 2000;
/** One that is slower than this fetches from the log, which costs less than an offer for each write. */
const OFFERS_AHEAD_MAX = 2;
const MEMBER_MS = 60_000;
const WAITING_POLLS_MAX = 1000;

/** One subscription's progress in one region, and the door to its messages. */
export class CommitState extends StoredObject {
  readonly #serial = new Serial();
  readonly #wakeup = new Wakeup();
  readonly #polledAt = new Map<string, number>();
  readonly #lookout = new Lookout(this.env);
  #queue: Queue | null = null;
  #pusher: Pusher | null = null;
  #polls = 0;
  #readingUntil = 0;
  #offersAhead = 0;
  #failures = 0;

  constructor(ctx: DurableObjectState, env: Env) {
    super(ctx, env);
    const spec = loadDocument<CommitSpec>(ctx.storage, SPEC);
    const feed = spec && Feed.resume<Lease>(ctx.storage, env, spec);
    if (feed) this.#start(feed);
  }

  /** Creates it, or brings it up to date. Once its reader is dropped, this does nothing. */
  configure(spec: CommitSpec): Promise<Outcome<void>> {
    return outcomeOf(() =>
      this.#serial.run(async () => {
        if (this.#queue && this.#queue.spec.revision > spec.revision) return;
        if (this.#queue) await this.#queue.change(spec);
        else {
          const feed = await Feed.begin<Lease>(this.ctx.storage, this.env, spec);
          if (!feed) return;
          this.#start(feed);
        }
        saveDocument(this.ctx.storage, SPEC, spec);
        this.#wake();
        await this.#arm();
      }),
    );
  }

  /** Frees all its state, unless `keepParked` and it holds messages. Gives whether it did. */
  close(keepParked: boolean): Promise<boolean> {
    return this.#serial.run(async () => {
      const contents = this.#queue?.contents;
      if (keepParked && contents && (contents.counts.parked > 0 || contents.holdsUndelivered)) {
        return false;
      }
      this.#pusher?.close();
      this.#pusher = null;
      this.#queue?.feed.tail.retain([]);
      this.#queue = null;
      this.#wakeup.wakeAll();
      await this.ctx.storage.deleteAlarm();
      await this.ctx.storage.deleteAll();
      return true;
    });
  }

  async offer(offer: Offer): Promise<boolean> {
    const tail = this.#queue?.feed.tail;
    if (!tail) return this.#lookout.hear();
    const isExpectedBack =
      Date.now() < this.#readingUntil && ++this.#offersAhead <= OFFERS_AHEAD_MAX;
    const isReading = this.#polls > 0 || isExpectedBack || this.#pusher?.isHungry === true;
    const wantsMore = tail.accept(offer, isReading);
    this.#wake();
    // The region will not tell of these entries again, so the alarm takes over what a stream is owed.
    await armBy(this.ctx.storage, this.#pusher?.dueAt ?? null);
    return wantsMore;
  }

  /** A stream has opened, closed or been given credit. */
  streamsChanged(): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      await this.#pusher?.refresh();
      await this.#arm();
    });
  }

  async releaseStream(stream: string): Promise<void> {
    this.#queue?.releaseStream(stream);
    this.#wake();
    await this.#arm();
  }

  isDone(): boolean {
    return this.#queue?.isDone ?? false;
  }

  /** For tails, which all use one CommitState that has no subscription. */
  readLog(region: RegionRef, from: number): Promise<Outcome<Offer | null>> {
    return outcomeOf(() => this.#lookout.read(region, from));
  }

  awaitLog(
    region: RegionRef,
    index: number,
    waitMs: number,
    ended: () => Promise<void>,
  ): Promise<Outcome<void>> {
    return outcomeOf(() => this.#lookout.wait(region, index, waitMs, ended));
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
          const lookedAt = Date.now();
          const result = await this.#serial.run(() => (hasEnded ? EMPTY : this.#take(request)));
          const now = Date.now();
          if (result.status !== "empty" || hasEnded || now >= deadline) return result;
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
          const wakeAt =
            earliest(deadline, this.#queue?.nextChangeAfter(lookedAt) ?? null) ?? deadline;
          await this.#wakeup.wait(since, this.#queue?.isSkipping ? 0 : wakeAt - now, ending);
        }
      } finally {
        this.#polls--;
        this.#readingUntil = Date.now() + READING_GRACE_MS;
        this.#offersAhead = 0;
      }
    });
  }

  /** Gives whether each ticket was accepted; null when there is no such subscription here. */
  judge(tickets: readonly Ticket[], verdict: Verdict): Promise<Outcome<boolean[] | null>> {
    return outcomeOf(async () => {
      const queue = this.#queue;
      if (!queue) return null;
      const accepted = queue.judge(tickets, verdict);
      this.#wake();
      await this.#arm();
      if (verdict.kind === "nack") await this.#with((it) => this.#park(it));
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
        const { parked, owed } = queue.contents.counts;
        const holders = queue.holders();
        const streaming = this.#pusher?.consumers ?? [];
        const recent = [...this.#polledAt].filter(([, at]) => at > Date.now() - MEMBER_MS);
        return {
          region: queue.spec.region.id,
          committedIndex: committed,
          lastIndex,
          inFlight: holders.length,
          // History whose log is trimmed has no entries to count, so it counts by its files.
          lagEntries: Math.max(lastIndex - committed, historyFiles) + owed,
          historyFiles,
          parked,
          consumers: [...new Set([...holders, ...streaming, ...recent.map(([name]) => name)])],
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
      await this.#with(async (queue) => {
        await queue.feed.locate(target);
        if (dryRun) return;
        await queue.seek(target);
        this.#wake();
      });
    });
  }

  parked(after: number, limit: number, maxBytes: number): Promise<Outcome<ParkedPage | null>> {
    return outcomeOf(() =>
      this.#with(async (queue) => {
        await this.#park(queue);
        return queue.parked(after, limit, maxBytes);
      }),
    );
  }

  redrive(tickets: readonly Ticket[] | null): Promise<Outcome<string[] | null>> {
    return outcomeOf(() =>
      this.#with(async (queue) => {
        await queue.parkExhausted();
        const ids = queue.redrive(tickets);
        this.#wake();
        return ids;
      }),
    );
  }

  file(source: FileSource): Promise<Outcome<Uint8Array | null>> {
    return outcomeOf(() => this.#with((queue) => queue.contents.fileBytes(source)));
  }

  override async alarm(): Promise<void> {
    try {
      await this.#pusher?.resume();
      await this.#with(async (queue) => {
        await this.#park(queue);
        await queue.feed.report();
      });
      this.#failures = 0;
    } catch (error) {
      logFailure("report failed", error, { subscription: this.#queue?.spec.reader.name });
      await armBy(this.ctx.storage, Date.now() + retryDelayMs(++this.#failures));
    }
  }

  #start(feed: Feed<Lease>): void {
    this.#queue = new Queue(this.ctx, this.env, feed);
    this.#pusher = new Pusher(this.ctx.storage, this.env, this.#queue, {
      withQueue: (work) => this.#serial.run(() => (this.#queue ? work() : null)),
      changed: (leasesCameBack) => {
        if (leasesCameBack) this.#wakeup.wakeAll();
        return this.#arm();
      },
    });
  }

  /** Something may have become due. */
  #wake(): void {
    this.#wakeup.wakeAll();
    this.#pusher?.kick();
  }

  async #park(queue: Queue): Promise<void> {
    if (await queue.parkExhausted()) this.#wake();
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
    const look = { fresh, watch: !fresh };
    await this.#park(queue);
    const messages = await queue.lease(request, look);
    const isReady = request.maxMessages > 0 ? messages.length > 0 : await queue.hasDue(look);
    await this.#arm();
    return { status: isReady ? "ready" : queue.isDone ? "done" : "empty", messages };
  }

  /** Gives the reason when it cannot, since status must still answer then. */
  async #catchUp(queue: Queue): Promise<string | null> {
    try {
      await this.#park(queue);
      await queue.feed.catchUp(queue.gathering, (item) => !parcelOf(queue.spec, item, ""));
      // Should a wake-up have been lost with its alarm, asking for status makes up for it.
      this.#pusher?.kick();
      return queue.feed.stalls.error ?? queue.damage;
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
    await armBy(this.ctx.storage, earliest(reportAt, parkingAt, this.#pusher?.dueAt ?? null));
  }
}

const EMPTY: PollResult = { status: "empty", messages: [] };
