import type { PollReply } from "../../core/message.ts";
import { HeadraceError } from "./errors.ts";
import { Leases } from "./leases.ts";
import { type Message, receivedMessage } from "./message.ts";
import type { Inbox, Transport } from "./transport.ts";

/** How long a consumer that is leaving keeps trying to commit and to hand messages back. */
const LEAVING_MS = 5000;

interface Topic {
  readonly name: string;
  readonly transport: Transport;
  readonly leases: Leases;
  readonly inbox: Inbox;
  isDone: boolean;
  /** Its messages in the queue. It is asked for more only when there are none. */
  queued: number;
}

/** One consumer's loop over its topics. The loop's body sets the pace. */
export class Consumer {
  readonly #topics: Topic[];
  #queue: { topic: Topic; message: Message }[] = [];
  readonly #leaving = new AbortController();
  readonly #giveUp = new AbortController();
  #giveUpTimer: ReturnType<typeof setTimeout> | undefined;
  #failure: { error: unknown } | null = null;
  #wake: () => void = () => {};

  constructor(transports: ReadonlyMap<string, Transport>, leaseMs: number) {
    this.#topics = Array.from(transports, ([name, transport]) => {
      const leases = new Leases(transport, leaseMs, this.#giveUp.signal, this.#fail);
      const inbox: Inbox = {
        deliver: (reply) => this.#deliver(topic, reply),
        disown: () => this.#disown(topic),
        fail: this.#fail,
      };
      const topic: Topic = { name, transport, leases, inbox, isDone: false, queued: 0 };
      return topic;
    });
  }

  async *messages(signal: AbortSignal | undefined): AsyncGenerator<Message, void> {
    signal?.addEventListener("abort", this.#leave);
    try {
      while (!signal?.aborted && !this.#failure) {
        for (const { transport, inbox, isDone, queued } of this.#topics) {
          if (!isDone && queued === 0) transport.demand(inbox, this.#leaving.signal);
        }
        const next = this.#queue.shift();
        if (next) {
          next.topic.queued--;
          if (next.topic.leases.holds(next.message.id)) yield next.message;
        } else if (this.#topics.every((topic) => topic.isDone)) break;
        else {
          await new Promise<void>((resolve) => {
            this.#wake = resolve;
          });
        }
      }
    } finally {
      signal?.removeEventListener("abort", this.#leave);
      this.#leave();
      await Promise.all(this.#topics.map((topic) => topic.leases.close()));
      clearTimeout(this.#giveUpTimer);
    }
    if (this.#failure && !signal?.aborted) throw this.#failure.error;
  }

  readonly #fail = (error: unknown): void => {
    this.#failure ??= { error };
    this.#wake();
  };

  readonly #leave = (): void => {
    this.#leaving.abort();
    this.#giveUpTimer ??= setTimeout(() => {
      const message = "The consumer left before the service answered. Its messages may come again.";
      this.#giveUp.abort(new HeadraceError("NETWORK", message));
    }, LEAVING_MS);
    this.#wake();
  };

  #deliver(topic: Topic, { messages, done }: PollReply): void {
    if (topic.leases.isHandedBack) {
      const ids = messages.map((message) => message.id);
      if (ids.length === 0) return;
      topic.transport
        .settle({ action: "release" }, ids, AbortSignal.timeout(LEAVING_MS))
        .catch(this.#fail);
      return;
    }
    for (const wire of messages) {
      // After a failure the service may push one delivery twice.
      if (topic.leases.holds(wire.id)) continue;
      topic.leases.hold(wire.id);
      this.#queue.push({ topic, message: receivedMessage(topic.name, wire, topic.leases) });
      topic.queued++;
    }
    topic.isDone = done;
    this.#wake();
  }

  /** What is still queued will be delivered anew. What the loop has seen may yet be acknowledged. */
  #disown(topic: Topic): void {
    for (const it of this.#queue) if (it.topic === topic) topic.leases.forget(it.message.id);
    this.#queue = this.#queue.filter((it) => it.topic !== topic);
    topic.queued = 0;
    this.#wake();
  }
}
