/**
 * Gathers the messages of many connections into few batches, since those are what is billed. A
 * connection is in one batch at a time, so its messages are stored in order. A share that fails is
 * sent again as it was, in a later batch, for as long as its connection wants that.
 */
import { retryDelayMs } from "../../core/retry.ts";
import {
  BATCH_BYTES,
  BATCH_MESSAGES,
  type Failure,
  failureOf,
  type Message,
  type Origin,
  type Publish,
  type Share,
  type Verdict,
  weightOf,
} from "./contract.ts";
import { Numbering } from "./numbering.ts";
import { Pace } from "./pace.ts";

/** One is being stored while the next is being parsed, and a slow one does not hold up all. */
const WRITES_MAX = 3;
const RETRY_MS_MAX = 5000;

/** A connection. */
export interface Source<M extends Message> extends Origin {
  /** Those that are not settled, in order. */
  readonly messages: readonly M[];
  /** Whether it sends no more until some of its messages are settled. */
  readonly isFull: boolean;
  /** For how long, from its first failure, a share is sent again. Asked before each try. */
  patienceMs(failure: Failure): number;
  /** For its first `count` messages. With a failure, they have been given up. */
  settle(count: number, verdict: Verdict): void;
}

interface Retry<M extends Message> {
  readonly share: Share<M>;
  readonly failure: Failure;
  readonly failures: number;
  readonly since: number;
}

export class Gatherer<M extends Message> {
  readonly pace = new Pace();
  readonly #publish: Publish<M>;
  readonly #numbering = new Numbering();
  /** In order of arrival, with how many messages each had when last offered. */
  readonly #waiting = new Map<Source<M>, number>();
  /** In a write, or waiting to try one again. */
  readonly #busy = new Set<Source<M>>();
  readonly #retries = new Map<Source<M>, Retry<M>>();
  #lastBatch = new Set<Source<M>>();
  #waitingMessages = 0;
  #isUrgent = false;
  #writes = 0;
  #sharesInWrites = 0;
  #timer: { readonly handle: ReturnType<typeof setTimeout>; readonly dueAt: number } | null = null;
  #isStopped = false;

  constructor(publish: Publish<M>) {
    this.#publish = publish;
  }

  /** To be called whenever `source` may have more messages. */
  offer(source: Source<M>): void {
    const { length } = source.messages;
    if (length === 0 || this.#busy.has(source)) return;
    const offered = this.#waiting.get(source);
    this.#waitingMessages += length - (offered ?? 0);
    this.#waiting.set(source, length);
    if (offered === undefined) {
      const unanswered = this.#waiting.size + this.#sharesInWrites;
      this.pace.noteSender(Date.now(), unanswered, !this.#lastBatch.has(source));
    }
    this.#isUrgent ||= source.isFull;
    this.#schedule();
  }

  /** Starts no further write. */
  stop(): void {
    this.#isStopped = true;
  }

  #schedule(): void {
    if (this.#waiting.size === 0 || this.#writes >= WRITES_MAX) return;
    const now = Date.now();
    const isFull = this.#isUrgent || this.#waitingMessages >= BATCH_MESSAGES;
    const delayMs = isFull ? 0 : this.pace.delayMs(now, this.#waiting.size);
    const dueAt = delayMs > 0 ? now + delayMs : 0;
    if (this.#timer && this.#timer.dueAt <= dueAt) return;
    if (this.#timer) clearTimeout(this.#timer.handle);
    this.#timer = { dueAt, handle: setTimeout(() => void this.#write(delayMs > 0), delayMs) };
  }

  #takeBatch(): [Source<M>, Share<M>][] {
    const batch: [Source<M>, Share<M>][] = [];
    const number = this.#numbering.begin();
    let [count, bytes] = [0, 0];
    const isFull = (): boolean => count >= BATCH_MESSAGES || bytes >= BATCH_BYTES;
    for (const [source, offered] of this.#waiting) {
      const earlier = this.#retries.get(source)?.share;
      const [messages, bytesBefore] = [[] as M[], bytes];
      for (const message of earlier?.messages ?? source.messages) {
        if (isFull()) break;
        messages.push(message);
        [count, bytes] = [count + 1, bytes + weightOf(message)];
      }
      // A share is sent again whole. It has fitted a batch before, so it will as the next one's first.
      if (messages.length < (earlier?.messages.length ?? 1)) break;
      const { ticket, clientId, address } = source;
      const share = earlier ?? {
        ticket,
        clientId,
        address,
        messages,
        numbers: number(bytes - bytesBefore),
      };
      batch.push([source, share]);
      this.#waiting.delete(source);
      this.#waitingMessages -= offered;
      this.#busy.add(source);
    }
    this.#isUrgent = this.#waiting.size > 0;
    return batch;
  }

  async #write(hasWaited: boolean): Promise<void> {
    this.#timer = null;
    if (this.#isStopped) return;
    const batch = this.#takeBatch();
    this.#lastBatch = new Set(batch.map(([source]) => source));
    this.pace.noteBatch(Date.now(), batch.length, hasWaited);
    this.#writes++;
    this.#sharesInWrites += batch.length;
    this.#schedule();
    const verdicts = await this.#publish(batch.map(([, share]) => share)).catch(
      (error): Verdict[] => Array(batch.length).fill({ failure: failureOf(error) }),
    );
    this.#writes--;
    this.#sharesInWrites -= batch.length;
    const byDelay = new Map<number, Source<M>[]>();
    // One draw for all, so that shares which failed together are sent again together.
    const [now, draw] = [Date.now(), Math.random()];
    for (const [at, [source, share]] of batch.entries()) {
      const { failure } = verdicts[at];
      const { failures = 0, since = now } = this.#retries.get(source) ?? {};
      const leftMs = failure ? since + source.patienceMs(failure) - now : 0;
      if (!failure || leftMs <= 0) {
        this.#settle(source, share, verdicts[at]);
        continue;
      }
      this.#retries.set(source, { share, failure, failures: failures + 1, since });
      const delayMs = Math.min(retryDelayMs(failures + 1, draw), RETRY_MS_MAX, leftMs);
      if (!byDelay.get(delayMs)?.push(source)) byDelay.set(delayMs, [source]);
    }
    for (const [delayMs, sources] of this.#isStopped ? [] : byDelay)
      setTimeout(() => this.#retry(sources), delayMs);
    this.#schedule();
  }

  #retry(sources: readonly Source<M>[]): void {
    for (const source of sources) {
      const { share, failure } = this.#retries.get(source) as Retry<M>;
      this.#busy.delete(source);
      if (source.patienceMs(failure) > 0) this.offer(source);
      else this.#settle(source, share, { failure });
    }
  }

  #settle(source: Source<M>, { messages, numbers }: Share<M>, verdict: Verdict): void {
    if (numbers) this.#numbering.release(numbers);
    this.#retries.delete(source);
    this.#busy.delete(source);
    source.settle(messages.length, verdict);
  }
}
