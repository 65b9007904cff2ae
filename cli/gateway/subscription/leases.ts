/**
 * The messages that one connection holds. Their leases are short and renewed from here, so that
 * they soon go to another consumer when the gateway dies.
 */
import { CONSUMER_HOLD_MS_MAX, IDS_MAX } from "../../../core/limits.ts";
import type { Message, PollReply } from "../../../core/message.ts";
import { BINARY_TYPE, decodePoll } from "../../../formats/message.ts";
import { inParts } from "../../../formats/thrift/pipe/plans.ts";
import type { Api } from "../deployment.ts";

const LEASE_MS = 15_000;
const RENEW_EVERY_MS = LEASE_MS / 3;

export interface Lease {
  readonly number: number;
  readonly topic: string;
  readonly since: number;
  /** Its frames go once the consumer has them all. */
  message: Message;
  isHandedOut: boolean;
}

export type Verdict = "commit" | "nack" | "release";

export class Leases {
  readonly #api: Api;
  readonly #group: string;
  readonly #consumer: string;
  readonly #held = new Map<number, Lease>();
  readonly #timer = setInterval(() => this.#renew(), RENEW_EVERY_MS).unref();
  #lastNumber = 0;
  #isClosed = false;

  constructor(api: Api, group: string, consumer: string) {
    this.#api = api;
    this.#group = group;
    this.#consumer = consumer;
  }

  get(number: number): Lease | undefined {
    return this.#held.get(number);
  }

  /** Those that the consumer has not been given yet, in the order in which they came. */
  waiting(topics: readonly string[]): Lease[] {
    return [...this.#held.values()].filter((it) => !it.isHandedOut && topics.includes(it.topic));
  }

  pathOf(topic: string): string {
    return `/v1/groups/${encodeURIComponent(this.#group)}/subscriptions/${encodeURIComponent(topic)}`;
  }

  /** Gives whether a snapshot is done. */
  async take(topic: string, waitMs: number, maxMessages: number): Promise<PollReply["done"]> {
    const { messages, done } = decodePoll(
      await this.#api.bytes({
        method: "POST",
        path: `${this.pathOf(topic)}/poll`,
        body: { consumer: this.#consumer, waitMs, maxMessages, leaseMs: LEASE_MS },
        headers: { accept: BINARY_TYPE },
      }),
    );
    for (const message of messages) {
      const number = ++this.#lastNumber;
      this.#held.set(number, { number, topic, message, since: Date.now(), isHandedOut: false });
    }
    if (this.#isClosed) await this.giveBack("release");
    return done;
  }

  /** Gives the ids that were not stale. They need not be of this connection. */
  async settle(verdict: Verdict, topic: string, ids: readonly string[]): Promise<Set<string>> {
    const stale = await this.#send(verdict, topic, ids);
    this.#forget(new Set(ids));
    return new Set(ids.filter((id) => !stale.has(id)));
  }

  /** What the consumer never saw costs no attempt. If this fails, the leases run out. */
  async giveBack(verdict: Verdict, isMeant: (lease: Lease) => boolean = () => true): Promise<void> {
    const leases = [...this.#held.values()].filter(isMeant);
    for (const { number } of leases) this.#held.delete(number);
    await this.#sendAll(
      verdict,
      leases.filter((it) => it.isHandedOut),
    );
    await this.#sendAll(
      "release",
      leases.filter((it) => !it.isHandedOut),
    );
  }

  close(verdict: Verdict): Promise<void> {
    this.#isClosed = true;
    clearInterval(this.#timer);
    return this.giveBack(verdict);
  }

  async #renew(): Promise<void> {
    const now = Date.now();
    await this.giveBack(
      "nack",
      (it) => now - it.since > (it.isHandedOut ? CONSUMER_HOLD_MS_MAX : RENEW_EVERY_MS),
    );
    await this.#sendAll("extend", [...this.#held.values()]);
  }

  #forget(ids: ReadonlySet<string>): void {
    for (const { number, message } of this.#held.values())
      if (ids.has(message.id)) this.#held.delete(number);
  }

  async #sendAll(action: Verdict | "extend", leases: readonly Lease[]): Promise<void> {
    for (const topic of new Set(leases.map((it) => it.topic))) {
      const ids = leases.filter((it) => it.topic === topic).map(({ message }) => message.id);
      this.#forget(await this.#send(action, topic, ids).catch(() => new Set<string>()));
    }
  }

  /** Gives the stale ones. */
  async #send(
    action: Verdict | "extend",
    topic: string,
    all: readonly string[],
  ): Promise<Set<string>> {
    const stale = new Set<string>();
    for (const ids of inParts(all, IDS_MAX)) {
      const reply = await this.#api.json<{ stale: string[] }>({
        method: "POST",
        path: `${this.pathOf(topic)}/${action}`,
        body: action === "extend" ? { ids, leaseMs: LEASE_MS } : { ids },
      });
      for (const id of reply.stale) stale.add(id);
    }
    return stale;
  }
}
