import { MIB } from "../../core/limits.ts";
import { retryDelayMs } from "../../core/pipe/backoff.ts";
import { Serial } from "../common/async.ts";
import { Document } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { logFailure } from "../common/log.ts";
import { groupNamed } from "../common/stubs.ts";
import type { Push, StreamTerms, Taker } from "./contract.ts";
import type { Queue } from "./queue.ts";

/** What a Pusher needs of the object that it lives in. */
export interface PusherHost {
  /** Runs `work` alone among the queue's asynchronous methods; null once the queue is closed. */
  withQueue<T>(work: () => Promise<T>): Promise<T | null>;
  /** Leases have come back, or `dueAt` has changed. */
  changed(leasesCameBack: boolean): Promise<void>;
}

const PUSH_BYTES = 2 * MIB;
/** Pushing that a crash cuts short is taken up by the alarm after this long. */
const WATCHDOG_MS = 2000;

/**
 * Leases one region's messages to the group's streams as they become due, without being asked.
 * The group alone knows the credits: what is known here is a guess that each reply corrects, and
 * whatever is leased beyond them comes back at no cost of an attempt.
 */
export class Pusher {
  readonly #env: Env;
  readonly #queue: Queue;
  readonly #host: PusherHost;
  /** Stored, so that a push after hibernation needs no question first. */
  readonly #streams: Document<readonly StreamTerms[]>;
  /** One exchange with the group at a time, so that its replies are applied in order. */
  readonly #exchanges = new Serial();
  #takers: readonly Taker[];
  #state: "idle" | "running" | "rerun" | "closed" = "idle";
  #turn = 0;
  #lookedAt = 0;
  #failures = 0;
  #retryAt = 0;

  constructor(storage: DurableObjectStorage, env: Env, queue: Queue, host: PusherHost) {
    this.#env = env;
    this.#queue = queue;
    this.#host = host;
    this.#streams = new Document<readonly StreamTerms[]>(storage, "streams", []);
    this.#takers = this.#streams.value.map((terms) => ({ ...terms, credits: 1 }));
  }

  get consumers(): string[] {
    return this.#takers.map(({ consumer }) => consumer);
  }

  get isHungry(): boolean {
    return this.#takers.some(({ credits }) => credits > 0);
  }

  /** When it must look again even if nothing tells it to. Null for a stream that is just idle. */
  get dueAt(): number | null {
    if (this.#takers.length === 0) return null;
    if (this.#state !== "idle") return Date.now() + WATCHDOG_MS;
    if (this.#failures > 0) return this.#retryAt;
    return this.isHungry ? this.#queue.nextChangeAfter(this.#lookedAt) : null;
  }

  /** Something may have become due. The caller then arms the alarm by `dueAt`. */
  kick(): void {
    if (this.#state === "running") this.#state = "rerun";
    if (this.#state !== "idle" || this.#takers.length === 0) return;
    this.#state = "running";
    void this.#run();
  }

  /** For the alarm. It waits for the first look, so that one that finds nothing sets no new alarm. */
  async resume(): Promise<void> {
    this.kick();
    await this.#exchanges.run(() => {});
  }

  /** Learns which streams there are now. The leases of the others run out. */
  async refresh(): Promise<void> {
    await this.#exchanges.run(() => this.#exchange(null));
    this.kick();
  }

  close(): void {
    this.#state = "closed";
    this.#takers = [];
  }

  async #run(): Promise<void> {
    try {
      for (let hasMore = true; hasMore || this.#state === "rerun"; ) {
        if (this.#state === "closed") return;
        this.#state = "running";
        hasMore = await this.#exchanges.run(() => this.#pushOnce());
      }
      this.#failures = 0;
    } catch (error) {
      logFailure("push failed", error, { subscription: this.#queue.spec.reader.name });
      this.#retryAt = Date.now() + retryDelayMs(++this.#failures);
    }
    if (this.#state === "closed") return;
    this.#state = "idle";
    await this.#host.changed(false);
  }

  /** Gives whether there may be more to push. */
  async #pushOnce(): Promise<boolean> {
    const queue = this.#queue;
    const push = queue.pushInDoubt ?? (await this.#host.withQueue(() => this.#lease()));
    if (push) {
      await this.#exchange(push);
      return true;
    }
    if (this.#state === "closed") return false;
    if (queue.isDone) await this.#exchange(null);
    if (!this.isHungry || !queue.isSkipping) return false;
    // Passing over what is at hand takes no I/O, and would keep every other event waiting.
    await scheduler.wait(0);
    return true;
  }

  async #lease(): Promise<Push | null> {
    const hungry = this.#takers.filter(({ credits }) => credits > 0);
    if (hungry.length === 0) return null;
    const { stream, consumer, leaseMs, credits } = hungry[this.#turn % hungry.length];
    this.#lookedAt = Date.now();
    if (await this.#queue.parkExhausted()) await this.#host.changed(true);
    const id = this.#queue.feed.window.nextSequence;
    const messages = await this.#queue.lease(
      { consumer, stream, push: id, leaseMs, maxMessages: credits, maxBytes: PUSH_BYTES },
      { fresh: false, watch: true },
    );
    if (messages.length === 0) return null;
    this.#turn++;
    return { id, stream, messages };
  }

  async #exchange(push: Push | null): Promise<void> {
    const queue = this.#queue;
    const { reader, region } = queue.spec;
    const group = groupNamed(this.#env, reader.group);
    const { sent, takers } = await group.push(reader.id, region.id, push, queue.isDone);
    if (this.#state === "closed") return;
    const cameBack = push !== null && queue.confirmPush(push.id, sent);
    this.#takers = takers;
    const known = this.#streams.value;
    const isSame =
      known.length === takers.length &&
      known.every(({ stream }, at) => stream === takers[at].stream);
    if (!isSame) {
      this.#streams.set(takers.map(({ credits: _, ...terms }) => terms));
      queue.expireAllBut(new Set(takers.map(({ stream }) => stream)));
    }
    if (!isSame || cameBack) await this.#host.changed(true);
  }
}
