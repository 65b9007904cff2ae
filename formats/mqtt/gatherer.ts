/**
 * Gathers the messages of many connections into few writes, since writes are what is billed. A
 * connection is in one write at a time, so its messages are stored in order.
 */
import { HeadraceError, messageOf } from "../../core/errors.ts";
import { retryDelayMs } from "../../core/retry.ts";
import {
  BATCH_BYTES,
  BATCH_MESSAGES,
  type Failure,
  type Message,
  type Publish,
  type Share,
  type Verdict,
} from "./contract.ts";
import { weightOf } from "./session.ts";

/** One is being stored while the next is being parsed, and a slow one does not hold up all. */
const WRITES_MAX = 3;
const RETRY_MS_MAX = 5000;

export interface Source extends Share {
  /** Whether it sends no more until some of its messages are settled. */
  readonly isFull: boolean;
  settle(count: number, verdict: Verdict): void;
}

export function failureOf(error: unknown): Failure {
  return {
    code: error instanceof HeadraceError ? error.code : "UNAVAILABLE",
    message: messageOf(error),
  };
}

export class Gatherer {
  /** Set by the broker: how many connections there are, and how long a message may wait. */
  connections = 0;
  gatherMs = 0;
  readonly #publish: Publish;
  /** In order of arrival, with how many messages each had when last offered. */
  readonly #waiting = new Map<Source, number>();
  /** In a write, or waiting to try one again. */
  readonly #busy = new Set<Source>();
  readonly #failures = new WeakMap<Source, number>();
  #waitingMessages = 0;
  #isUrgent = false;
  #writes = 0;
  #startedAt = 0;
  #timer: { readonly handle: ReturnType<typeof setTimeout>; readonly dueAt: number } | null = null;
  #isStopped = false;

  constructor(publish: Publish) {
    this.#publish = publish;
  }

  /** To be called whenever `source` may have more messages. */
  offer(source: Source): void {
    const { length } = source.messages;
    if (length === 0 || this.#busy.has(source)) return;
    this.#waitingMessages += length - (this.#waiting.get(source) ?? 0);
    this.#waiting.set(source, length);
    this.#isUrgent ||= source.isFull;
    this.#schedule();
  }

  /** Starts no further write. */
  stop(): void {
    this.#isStopped = true;
  }

  /** Writes are a millisecond apart for each connection, so a lone device never waits for others. */
  #schedule(): void {
    if (this.#waiting.size === 0 || this.#writes >= WRITES_MAX) return;
    const hasEnough =
      this.#isUrgent ||
      this.#waitingMessages >= BATCH_MESSAGES ||
      2 * this.#waiting.size >= this.connections;
    const spacingMs = Math.min(this.connections, this.gatherMs);
    const dueAt = hasEnough ? 0 : this.#startedAt + spacingMs;
    if (this.#timer && this.#timer.dueAt <= dueAt) return;
    if (this.#timer) clearTimeout(this.#timer.handle);
    const delayMs = Math.max(0, Math.min(dueAt - Date.now(), spacingMs));
    this.#timer = { dueAt, handle: setTimeout(() => void this.#write(), delayMs) };
  }

  #takeBatch(): Map<Source, Message[]> {
    const batch = new Map<Source, Message[]>();
    let [count, bytes] = [0, 0];
    const isFull = (): boolean => count >= BATCH_MESSAGES || bytes >= BATCH_BYTES;
    for (const [source, offered] of this.#waiting) {
      const messages: Message[] = [];
      for (const message of source.messages) {
        messages.push(message);
        [count, bytes] = [count + 1, bytes + weightOf(message)];
        if (isFull()) break;
      }
      batch.set(source, messages);
      this.#waiting.delete(source);
      this.#waitingMessages -= offered;
      this.#busy.add(source);
      if (isFull()) break;
    }
    this.#isUrgent = this.#waiting.size > 0;
    return batch;
  }

  async #write(): Promise<void> {
    this.#timer = null;
    if (this.#isStopped) return;
    this.#startedAt = Date.now();
    this.#writes++;
    const batch = [...this.#takeBatch()];
    this.#schedule();
    const shares = batch.map(([{ ticket, clientId, address }, messages]) => ({
      ticket,
      clientId,
      address,
      messages,
    }));
    const verdicts = await this.#publish(shares).catch((error): Verdict[] =>
      Array(shares.length).fill({ failure: failureOf(error) }),
    );
    this.#writes--;
    const retries = new Map<number, Source[]>();
    for (const [at, [source, { length }]] of batch.entries()) {
      const { failure } = verdicts[at];
      if (failure && failure.code !== "CREDENTIALS_WRONG") {
        const failures = (this.#failures.get(source) ?? 0) + 1;
        this.#failures.set(source, failures);
        const alike = retries.get(failures) ?? [];
        retries.set(failures, alike);
        alike.push(source);
        continue;
      }
      this.#failures.delete(source);
      this.#busy.delete(source);
      source.settle(length, verdicts[at]);
    }
    for (const [failures, sources] of retries) this.#retry(sources, failures);
    this.#schedule();
  }

  #retry(sources: readonly Source[], failures: number): void {
    if (this.#isStopped) return;
    const offerAgain = (): void => {
      for (const source of sources) {
        this.#busy.delete(source);
        this.offer(source);
      }
    };
    setTimeout(offerAgain, Math.min(retryDelayMs(failures), RETRY_MS_MAX));
  }
}
