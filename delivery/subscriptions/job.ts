/**
 * One subscription's work in one region. Polls take messages from the queue by themselves, so the
 * steps here are those that push messages to the group's WebSockets:
 * 1. Lease messages to a stream, and store the leases as unconfirmed.
 * 2. Give them to the ConsumerGroup, which sends as many as the stream has credit for.
 * 3. Confirm those. The others come back, at no cost of an attempt.
 *
 * The group alone knows the credits: what is known here is a guess that each reply corrects. After
 * a crash in step 2 the push is repeated without its messages, and the group says how many went
 * out.
 */

import { Mutex } from "async-mutex";
import { isDamage } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { DeliveryState, Offer, WrittenRange } from "../../core/reader.ts";
import { earliest } from "../../platform/alarm.ts";
import { Document } from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import { Feed } from "../feed/feed.ts";
import type { Succession } from "../succession.ts";
import { CONTINUE, type Job, type Jobs, REPORT_DELAY_MS, type Step } from "../task.ts";
import {
  type CommitSpec,
  groupNamed,
  type PollRequest,
  type PollResult,
  type Push,
  type StreamCredits,
  type StreamTerms,
} from "./contract.ts";
import type { MessageDeadLetters } from "./dead-letters.ts";
import type { Lease } from "./lease.ts";
import type { Polls } from "./polls.ts";
import { Queue } from "./queue.ts";

const PUSH_BYTES = 2 * MIB;

export class SubscriptionJob implements Job<CommitSpec> {
  readonly queue: Queue;
  readonly polls: Pick<Polls, "wake" | "hearOffer">;
  readonly #env: Env;
  readonly #wake: () => void;
  /** Stored, so that a push after hibernation need not first ask the group for its streams. */
  readonly #streams: Document<readonly StreamTerms[]>;
  /** One exchange with the group at a time, so that its replies are applied in order. */
  readonly #exchanges = new Mutex();
  #credits: readonly StreamCredits[];
  #turn = 0;
  #lookedAt = 0;
  /** The push that is being leased, or waits for its turn to be sent. */
  #unsent: number | undefined;
  #hasToldDone = false;
  #isClosed = false;

  constructor(
    ctx: DurableObjectState,
    env: Env,
    feed: Feed<Lease>,
    polls: Polls,
    wake: () => void,
  ) {
    this.queue = new Queue(ctx, env, feed);
    this.polls = polls;
    this.#env = env;
    this.#wake = wake;
    this.#streams = new Document<readonly StreamTerms[]>(ctx.storage, "streams", []);
    this.#credits = this.#streams.value.map((terms) => ({ ...terms, credits: 1 }));
  }

  get deadLetters(): MessageDeadLetters {
    return this.queue.contents.deadLetters;
  }

  get succession(): Succession {
    return this.queue.succession;
  }

  get owesOutput(): boolean {
    return this.queue.contents.outputDueAt !== null;
  }

  /** The consumers that have a stream. */
  get consumers(): string[] {
    return this.#credits.map(({ consumer }) => consumer);
  }

  change(spec: CommitSpec): Promise<void> {
    return this.queue.change(spec);
  }

  offer(offer: Offer, isSending: boolean): boolean {
    const isWanted = this.polls.hearOffer() || (isSending && this.#withCredit.length > 0);
    return this.queue.feed.prefetch.accept(offer, isWanted);
  }

  async next(): Promise<Step | null> {
    const { queue } = this;
    const push = queue.pushInDoubt ?? (await this.#lease());
    this.#hasToldDone &&= queue.isDone;
    // The group ends a snapshot's streams once every region has said that it is done.
    if (push || (queue.isDone && !this.#hasToldDone))
      return () => this.exchange(push).then(() => () => {});
    if (this.#withCredit.length === 0 || !queue.isSkipping) return null;
    // Skipping prefetched entries takes no I/O, so yield, or other calls would starve.
    return () => scheduler.wait(0).then(CONTINUE);
  }

  dueAt(): number | null {
    return this.#withCredit.length > 0 ? this.queue.nextChangeAfter(this.#lookedAt) : null;
  }

  async checkpoint(): Promise<void> {
    await this.succession.wakeSuccessors();
    await this.park();
    await this.queue.feed.report();
  }

  checkpointAt(): number | null {
    const { feed, parkingAt, succession } = this.queue;
    const reportAt = feed.owesReport ? Date.now() + REPORT_DELAY_MS : null;
    return earliest(reportAt, parkingAt, succession.dueAt);
  }

  async stateOf(range: WrittenRange): Promise<DeliveryState> {
    await this.catchUp();
    const { deadLetters, queue } = this;
    const { window } = queue.feed;
    if (range.clock === undefined) return deadLetters.stateOf(range, window);
    const isOther = (clock = range.clock): boolean => clock !== range.clock;
    const open = window.open.filter(({ clock }) => !isOther(clock));
    return deadLetters.stateOf(range, { ...window, open }, (key) =>
      isOther(deadLetters.find(key)?.details.clock),
    );
  }

  idle(isClosing: boolean): void {
    if (!isClosing) return;
    this.#isClosed = true;
    this.queue.feed.prefetch.retain([]);
    this.polls.wake();
  }

  /** One look for a poll. */
  async poll(request: PollRequest): Promise<PollResult> {
    const { queue } = this;
    if (queue.spec.revision > request.revision) return { status: "stale" };
    const look = { fresh: request.fresh, watch: !request.fresh };
    await this.park();
    const messages = await queue.lease(request, look);
    const isReady = request.maxMessages > 0 ? messages.length > 0 : await queue.hasDue(look);
    this.#wakeIfDone();
    return { status: isReady ? "ready" : queue.isDone ? "done" : "empty", messages };
  }

  /** Parking a message makes room for the next. */
  async park(): Promise<void> {
    if (await this.queue.parkExhausted()) this.#wake();
  }

  /** Brings status up to date, and gives what holds the subscription up, if anything does. */
  async catchUp(): Promise<string | null> {
    const { queue } = this;
    try {
      await this.park();
      await queue.catchUp();
      this.#wakeIfDone();
      return queue.contents.processorError ?? queue.feed.error ?? queue.damage;
    } catch (error) {
      if (isDamage(error)) return error.message;
      throw error;
    }
  }

  /** Sends `push`, if any, and learns which streams there are now. The leases of the others run out. */
  exchange(push: Push | null): Promise<void> {
    return this.#exchanges.runExclusive(async () => {
      const { queue } = this;
      const { spec, isDone } = queue;
      if (push?.id === this.#unsent) this.#unsent = undefined;
      const group = groupNamed(this.#env, spec.reader.group);
      const { sent, streamCredits } = await group.push(
        spec.reader.id,
        spec.region.id,
        push,
        isDone,
      );
      if (this.#isClosed) return;
      const cameBack = push !== null && queue.confirmPush(push.id, sent);
      this.#hasToldDone = isDone;
      this.#credits = streamCredits;
      const ids = streamCredits.map(({ stream }) => stream);
      const isSame = String(ids) === String(this.#streams.value.map(({ stream }) => stream));
      if (!isSame) {
        this.#streams.set(streamCredits.map(({ credits: _, ...terms }) => terms));
        queue.expireAllBut(new Set(ids), this.#unsent);
      }
      if (!isSame || cameBack) this.polls.wake();
    });
  }

  /** Passing over the last of a snapshot ends it too, and its streams must hear of that. */
  #wakeIfDone(): void {
    if (this.#credits.length > 0 && !this.#hasToldDone && this.queue.isDone) this.#wake();
  }

  get #withCredit(): StreamCredits[] {
    return this.#credits.filter(({ credits }) => credits > 0);
  }

  async #lease(): Promise<Push | null> {
    const { queue } = this;
    const streams = this.#withCredit;
    if (streams.length === 0) return null;
    const { stream, consumer, leaseMs, credits } = streams[this.#turn % streams.length];
    this.#lookedAt = Date.now();
    await this.park();
    const id = queue.feed.window.nextSequence;
    this.#unsent = id;
    const request = {
      consumer,
      stream,
      push: id,
      leaseMs,
      maxMessages: credits,
      maxBytes: PUSH_BYTES,
    };
    const messages = await queue.lease(request, { fresh: false, watch: true });
    if (messages.length === 0) return null;
    this.#turn++;
    return { id, stream, messages };
  }
}

export function subscriptionJobs(
  ctx: DurableObjectState,
  env: Env,
  polls: Polls,
): Jobs<CommitSpec, SubscriptionJob> {
  const jobOf = (feed: Feed<Lease> | null, wake: () => void): SubscriptionJob | null =>
    feed && new SubscriptionJob(ctx, env, feed, polls, wake);
  return {
    resume: (spec, wake) => jobOf(Feed.resume(ctx.storage, env, spec), wake),
    begin: async (spec, wake) => jobOf(await Feed.begin(ctx.storage, env, spec), wake),
    revisionOf: ({ revision }) => revision,
    isActive: (_, job) => job.consumers.length > 0,
    failure: "push failed",
    labelsOf: ({ reader }) => ({ subscription: reader.name }),
  };
}
