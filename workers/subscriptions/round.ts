import { MIB } from "../../core/limits.ts";
import type { Message } from "../../core/message.ts";
import type { RegionRef } from "../../core/region.ts";
import type { PollResult } from "../../durable-objects/subscription/contract.ts";
import { sizeOf } from "../../durable-objects/subscription/parcel.ts";
import type { Subscription } from "./subscription.ts";
import { type Listener, Switchboard } from "./switchboard.ts";

export interface PollOptions {
  readonly consumer: string;
  readonly waitMs: number;
  readonly maxMessages: number;
  readonly leaseMs: number;
}

/** One poll, as each of its rounds sees it. */
export interface Poll extends PollOptions, Omit<Listener, "fail"> {
  readonly subscription: Subscription;
  readonly deadline: number;
}

/** A reply stops growing here. As JSON it is a few times larger, and still fits an isolate. */
export const REPLY_BYTES = 4 * MIB;

/**
 * One attempt of a poll, with one view of the subscription. It takes from one region at a time,
 * and never more than the reply has room for, so it leases only what it returns.
 */
export class Round {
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
    return this.#bytes < REPLY_BYTES ? this.#poll.maxMessages - this.messages.length : 0;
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
    // A ring may be on its way or lost, so an empty answer needs the word of every region.
    if (this.messages.length + this.stale.length > 0 || this.#hasEnded) return;
    await this.#sweep(regions);
  }

  /** Takes from the regions that have rung, and waits for one if that gives nothing. */
  async #listen(regions: readonly RegionRef[]): Promise<void> {
    const switchboard = Switchboard.of(this.#poll.subscription);
    const listener = { ...this.#poll, fail: (error: unknown) => void this.#errors.push(error) };
    const open = new Set(regions.map(({ id }) => id));
    while (!this.#hasNews && !this.#hasEnded && this.waitMs > 0 && open.size > 0) {
      switchboard.watch(
        regions.filter(({ id }) => open.has(id)),
        listener,
      );
      const asked = new Set<string>();
      const isWanted = ({ id }: RegionRef): boolean => open.has(id) && !asked.has(id);
      while (this.#room > 0) {
        const region = switchboard.answer(isWanted);
        if (!region) break;
        asked.add(region.id);
        const status = await this.#ask(region, this.#room);
        if (status === "failed") switchboard.ring(region);
        if (status === "stale") switchboard.tellStale(region);
        if (status === "done") open.delete(region.id);
      }
      if (asked.size > 0) continue;
      const { lastStale: before } = switchboard;
      await switchboard.wait(this.waitMs, this.#ending);
      const { lastStale } = switchboard;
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
      maxBytes: REPLY_BYTES - this.#bytes,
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
