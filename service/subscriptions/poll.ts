import { z } from "zod";
import { MIB, WAIT_MS_MAX } from "../../core/limits.ts";
import type { Message, PollReply } from "../../core/message.ts";
import type { RegionRef } from "../../core/region.ts";
import {
  CONSUMER,
  DEFAULT_LEASE_MS,
  LEASE_MS,
} from "../../delivery/subscriptions/consumer-input.ts";
import type { PollResult } from "../../delivery/subscriptions/contract.ts";
import { sizeOf } from "../../delivery/subscriptions/message-body.ts";
import { isolateMemory } from "../../platform/budget.ts";
import type { Connection } from "../caller.ts";
import { type Listener, RegionWatches } from "./region-watches.ts";
import type { Subscription } from "./subscription.ts";

export const WAIT_MS = z
  .number()
  .int()
  .min(0)
  .overwrite((ms) => Math.min(ms, WAIT_MS_MAX))
  .default(0);

const NOTHING: PollReply = { messages: [], done: false };

export const POLL_OPTIONS = z
  .object({
    consumer: CONSUMER,
    waitMs: WAIT_MS,
    maxMessages: z.number().int().min(1).default(16),
    leaseMs: LEASE_MS.default(DEFAULT_LEASE_MS),
  })
  .brand<"checked">();

export type PollOptions = z.infer<typeof POLL_OPTIONS>;

/** One poll, as each of its rounds sees it. */
type Poll = PollOptions & Omit<Listener, "fail"> & { readonly deadline: number };

/** A reply stops growing here. As JSON it is a few times larger, and still fits an isolate. */
export const REPLY_BYTES = 4 * MIB;
/** A reply is copied several times on its way out, so it is kept to this while others lack memory. */
const SPARING_REPLY_BYTES = MIB;

/**
 * Answers as soon as any region has a message, and leases only what its client is there to take. A
 * protocol that then fails to send the reply calls `release`.
 */
export async function poll(
  subscription: Subscription,
  options: PollOptions,
  connection: Connection,
): Promise<{ reply: PollReply; release(): Promise<void> }> {
  const { signal, waitUntil } = connection;
  const deadline = Date.now() + options.waitMs;
  const reply = await gather({ ...options, subscription, deadline, waitUntil }, signal);
  const release = async (): Promise<void> => {
    const ids = reply.messages.map(({ id }) => id);
    if (ids.length > 0) await subscription.acknowledge(ids, { kind: "release" });
  };
  try {
    if (options.waitMs > 0) await connection.reauthenticate();
  } catch (error) {
    await release();
    throw error;
  }
  if (signal.aborted) await release();
  return { reply, release };
}

async function gather(poll: Poll, disconnected: AbortSignal): Promise<PollReply> {
  const { subscription, deadline } = poll;
  let unreachable: readonly string[] = [];
  while (!disconnected.aborted) {
    const round = new Round(poll);
    const { reader, regions: all } = subscription.view;
    const regions = all.filter(({ id }) => !unreachable.includes(id));
    disconnected.addEventListener("abort", round.end);
    try {
      if (regions.length > 0) await round.run(regions);
      else if (await subscription.refresh(reader.followsLog ? round.waitMs : 0, round.ended)) {
        unreachable = [];
        continue;
      }
    } finally {
      disconnected.removeEventListener("abort", round.end);
      round.end();
    }
    const { messages, stale } = round;
    if (messages.length > 0) {
      // Only one region tells of a new one, and the others may never run out of messages. What is
      // leased must be delivered, so a failure here is left to the next poll.
      if (stale.length > 0) await subscription.refresh().catch(() => {});
      return { messages, done: false };
    }
    if (stale.length > 0) {
      // A region that is still being set up must not hold up the others.
      unreachable = (await subscription.refresh()) ? [] : [...unreachable, ...stale];
      continue;
    }
    const done = !reader.followsLog && round.done.size === all.length;
    // A snapshot gains no region later, so it has none to wait for.
    const isHopeless = !reader.followsLog && regions.every(({ id }) => round.done.has(id));
    if (done || isHopeless || Date.now() >= deadline) return { messages, done };
  }
  return NOTHING;
}

/**
 * One attempt of a poll, with one view of the subscription. It takes from one region at a time,
 * and never more than the reply has room for, so it leases only what it returns.
 */
class Round {
  readonly messages: Message[] = [];
  readonly stale: string[] = [];
  /** The regions of a snapshot that have delivered everything. */
  readonly done = new Set<string>();
  readonly #poll: Poll;
  readonly #errors: unknown[] = [];
  #settleEnding: () => void = () => {};
  readonly #ending = new Promise<void>((resolve) => {
    this.#settleEnding = resolve;
  });
  #hasEnded = false;
  readonly #bytesMax = isolateMemory.isShort ? SPARING_REPLY_BYTES : REPLY_BYTES;
  #bytes = 0;

  constructor(poll: Poll) {
    this.#poll = poll;
  }

  /** Stops its waits, here and in the objects. */
  readonly end = (): void => {
    this.#hasEnded = true;
    this.#settleEnding();
  };

  readonly ended = (): Promise<void> => this.#ending;

  get waitMs(): number {
    return Math.max(0, this.#poll.deadline - Date.now());
  }

  get #room(): number {
    return this.#bytes < this.#bytesMax ? this.#poll.maxMessages - this.messages.length : 0;
  }

  get #hasNews(): boolean {
    return this.messages.length + this.stale.length + this.#errors.length > 0;
  }

  async run(regions: readonly RegionRef[]): Promise<void> {
    if (regions.length === 1) await this.#ask(regions[0], this.#room, this.waitMs);
    else {
      // Starting anywhere gives every region its turn.
      const start = Math.floor(Math.random() * regions.length);
      await this.#gather([...regions.slice(start), ...regions.slice(0, start)]);
    }
    // What is leased must be delivered, so one failing region shows only when there is nothing.
    if (this.messages.length === 0 && this.#errors.length > 0) throw this.#errors[0];
  }

  async #gather(regions: readonly RegionRef[]): Promise<void> {
    if (this.waitMs > 0) await this.#listen(regions);
    // A signal may be on its way or lost, so every region is asked before an empty answer.
    if (this.messages.length + this.stale.length > 0 || this.#hasEnded) return;
    await this.#sweep(regions);
  }

  /** Takes from the regions that have signalled, and waits for one if that gives nothing. */
  async #listen(regions: readonly RegionRef[]): Promise<void> {
    const watches = RegionWatches.of(this.#poll.subscription);
    const listener = { ...this.#poll, fail: (error: unknown) => void this.#errors.push(error) };
    const open = new Set(regions.map(({ id }) => id));
    while (!this.#hasNews && !this.#hasEnded && this.waitMs > 0 && open.size > 0) {
      watches.watch(
        regions.filter(({ id }) => open.has(id)),
        listener,
      );
      const asked = new Set<string>();
      const isWanted = ({ id }: RegionRef): boolean => open.has(id) && !asked.has(id);
      while (this.#room > 0) {
        const region = watches.answer(isWanted);
        if (!region) break;
        asked.add(region.id);
        const status = await this.#ask(region, this.#room);
        if (status === "failed") watches.signal(region);
        if (status === "stale") watches.tellStale(region);
        if (status === "done") open.delete(region.id);
      }
      if (asked.size > 0) continue;
      const { lastStale: before } = watches;
      await watches.wait(this.waitMs, this.#ending);
      const { lastStale } = watches;
      if (lastStale && lastStale !== before && open.has(lastStale.id))
        this.stale.push(lastStale.id);
    }
  }

  /** Asks every region, unless the first fills the reply, as it does under load. */
  async #sweep([first, ...others]: readonly RegionRef[]): Promise<void> {
    await this.#ask(first, this.#room);
    if (this.#room <= 0) return;
    const statuses = await Promise.all(others.map((region) => this.#ask(region, 0)));
    for (const [at, region] of others.entries()) {
      if (statuses[at] === "ready" && this.#room > 0) await this.#ask(region, this.#room);
    }
  }

  async #ask(
    region: RegionRef,
    maxMessages: number,
    waitMs = 0,
  ): Promise<PollResult["status"] | "failed"> {
    const { subscription, consumer, leaseMs } = this.#poll;
    const request = {
      revision: subscription.view.revision,
      consumer,
      leaseMs,
      maxMessages,
      maxBytes: this.#bytesMax - this.#bytes,
      waitMs,
      fresh: this.#poll.waitMs === 0,
    };
    try {
      const ended = waitMs > 0 ? this.ended : undefined;
      const result = await subscription.at(region).poll(request, ended);
      this.#note(region, result);
      return result.status;
    } catch (error) {
      this.#errors.push(error);
      return "failed";
    }
  }

  #note({ id }: RegionRef, result: PollResult): void {
    if (result.status === "done") this.done.add(id);
    else this.done.delete(id);
    if (result.status === "stale") this.stale.push(id);
    else {
      this.messages.push(...result.messages);
      for (const message of result.messages) this.#bytes += sizeOf(message);
    }
  }
}
