/** What the actors of one run share. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Reply, RequestOptions } from "../support/client.ts";
import { stringifyJson } from "../support/json.ts";
import type { Service } from "../support/service.ts";
import type { History } from "./history.ts";

/** Far longer than any request takes on a loaded machine, so that reaching it means a hang. */
const REQUEST_MS_MAX = 60_000;
/** A request that still fails this long after the last fault never will succeed. */
const RECOVERY_MS_MAX = 120_000;

/** Mulberry32. Each actor has its own, so that its choices do not depend on the others' timing. */
export class Random {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
  }

  /** From 0 to `bound - 1`. */
  below(bound: number): number {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) % bound;
  }

  percent(chance: number): boolean {
    return this.below(100) < chance;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }

  pause(msMax: number): Promise<void> {
    return sleep(this.below(msMax));
  }

  fork(): Random {
    return new Random(this.below(2 ** 32));
  }
}

type Request = [method: string, path: string, body?: unknown, options?: RequestOptions];

export class Run {
  readonly history: History = { changes: [], readers: [], stores: [], unrest: [], surprises: [] };
  readonly tally = new Map<string, number>();
  readonly source: Service;
  readonly mirror: Service;
  /** Writers and faults go on in the storm, and consumers until the run is over. */
  phase: "storm" | "calm" | "over" = "storm";
  #giveUpAt = Number.POSITIVE_INFINITY;
  #serial = 0;

  constructor(source: Service, mirror: Service) {
    this.source = source;
    this.mirror = mirror;
  }

  calm(): void {
    this.phase = "calm";
    this.#giveUpAt = Date.now() + RECOVERY_MS_MAX;
  }

  serial(): number {
    return ++this.#serial;
  }

  count(what: string): void {
    this.tally.set(what, (this.tally.get(what) ?? 0) + 1);
  }

  /** One request to the source. Null when its outcome is unknown. */
  async attempt(...[method, path, body, options]: Request): Promise<Reply | null> {
    const signal = AbortSignal.timeout(REQUEST_MS_MAX);
    const reply = await this.source
      .request(method, path, body, { ...options, signal })
      .catch(() => null);
    if (signal.aborted) this.history.surprises.push(`${method} ${path} hung`);
    if (reply?.status === 500) this.count("replies with status 500");
    return reply && reply.status < 500 && reply.status !== 429 ? reply : null;
  }

  /** Repeats a request until it is answered, which must be with 2xx or one of `alsoFine`. */
  async insist(request: Request, alsoFine: number[] = []): Promise<Reply> {
    const described = stringifyJson(request).slice(0, 200);
    do {
      const reply = await this.attempt(...request);
      if (reply) {
        if (reply.status >= 300 && !alsoFine.includes(reply.status))
          this.history.surprises.push(`${described} gave ${stringifyJson(reply.body)}`);
        return reply;
      }
      await sleep(100);
    } while (Date.now() < this.#giveUpAt);
    throw new Error(`${described} still fails, long after the last fault.`);
  }

  /** A POST that is repeated under one idempotency key. */
  keyed(path: string, body: unknown, alsoFine?: number[]): Promise<Reply> {
    const headers = { "Idempotency-Key": `key-${this.serial()}` };
    return this.insist(["POST", path, body, { headers }], alsoFine);
  }

  sql(dialect: string, sql: string, alsoFine?: number[]): Promise<Reply> {
    return this.keyed("/v1/sql", { dialect, sql }, alsoFine);
  }
}
