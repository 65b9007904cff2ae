import type { PollReply } from "../../core/message.ts";
import { HeadraceError } from "./errors.ts";
import { Leases } from "./leases.ts";
import { type Message, receivedMessage } from "./message.ts";
import type { Transport } from "./transport.ts";

/** How long a consumer that is leaving keeps trying to commit and to hand messages back. */
const LEAVING_MS = 5000;

interface Topic {
  readonly name: string;
  readonly transport: Transport;
  readonly leases: Leases;
  state: "idle" | "receiving" | "done";
  /** Its messages in the queue. It is asked for more only when there are none. */
  queued: number;
}

/** One consumer's loop over its topics. The loop's body sets the pace. */
export class Consumer {
  readonly #topics: Topic[];
  readonly #queue: { topic: Topic; message: Message }[] = [];
  readonly #leaving = new AbortController();
  readonly #giveUp = new AbortController();
  #giveUpTimer: ReturnType<typeof setTimeout> | undefined;
  #failure: { error: unknown } | null = null;
  #wake: () => void = () => {};

  constructor(transports: ReadonlyMap<string, Transport>, leaseMs: number) {
    this.#topics = Array.from(transports, ([name, transport]) => {
      const leases = new Leases(transport, leaseMs, this.#giveUp.signal, this.#fail);
      return { name, transport, leases, state: "idle", queued: 0 };
    });
  }

  async *messages(signal: AbortSignal | undefined): AsyncGenerator<Message, void> {
    signal?.addEventListener("abort", this.#leave);
    try {
      while (!signal?.aborted && !this.#failure) {
        for (const topic of this.#topics) {
          if (topic.state === "idle" && topic.queued === 0) this.#receive(topic).catch(this.#fail);
        }
        const next = this.#queue.shift();
        if (next) {
          next.topic.queued--;
          if (next.topic.leases.holds(next.message.id)) yield next.message;
        } else if (this.#topics.every((topic) => topic.state === "done")) break;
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

  async #receive(topic: Topic): Promise<void> {
    topic.state = "receiving";
    const reply: PollReply = await topic.transport.receive(this.#leaving.signal);
    if (this.#leaving.signal.aborted) {
      const ids = reply.messages.map((message) => message.id);
      if (ids.length === 0) return;
      await topic.transport.settle({ action: "release" }, ids, AbortSignal.timeout(LEAVING_MS));
      return;
    }
    for (const wire of reply.messages) {
      topic.leases.hold(wire.id);
      this.#queue.push({ topic, message: receivedMessage(topic.name, wire, topic.leases) });
    }
    topic.queued = reply.messages.length;
    topic.state = reply.done ? "done" : "idle";
    this.#wake();
  }
}
