/** What all parts of one simulated run share, and the network between them. */
import { createHash } from "node:crypto";
import { deeper } from "../../support/worker/depth.ts";
import type { Random } from "../../workload/random.ts";
import type { Faults, Link, Mishap } from "../faults.ts";
import { platformError, Scheduler } from "../scheduler.ts";
import type { Request, Response } from "./http.ts";

const START = Date.UTC(2027, 0, 1);

export interface Call {
  link: Link;
  /** Who is called. An outage strikes all calls to it. */
  target: string;
  what: string;
  /** Shown in a trace. */
  details?: unknown;
  /** When false, it arrives at most once, and only while its caller still waits. */
  isRepeatable?: boolean;
  signal?: AbortSignal;
  /** One that is certain, in place of one by chance. */
  mishap?: Mishap;
}

export type Tracer = (line: string, details?: unknown) => void;

function errorOf({ link, what }: Call, mishap: Mishap): Error {
  if (link === "R2") return new Error(`${what}: We encountered an internal error. (10001)`);
  if (link === "D1") return new Error("D1_ERROR: Network connection lost.");
  if (link === "HTTP") return new Error("Network connection lost.");
  return mishap === "overloaded"
    ? platformError("Durable Object is overloaded.", "overloaded")
    : platformError("Network connection lost.", "retryable");
}

export class World {
  readonly scheduler = new Scheduler(START);
  readonly faults: Faults;
  /** For the product's own use of chance. */
  readonly random: Random;
  /** By origin. */
  readonly servers = new Map<string, (request: Request, depth?: number) => Promise<Response>>();
  /** The directions in which the network carries nothing, by origin. */
  readonly cuts: [from: string, to: string][] = [];
  /** What the product has logged as a bug of its own. */
  readonly errors: string[] = [];
  /** The last thing that happened, to name what keeps a run busy. */
  latest = { at: 0, line: "" };
  readonly #digest = createHash("sha1");
  readonly #tracer: Tracer | undefined;

  constructor(faults: Faults, random: Random, tracer?: Tracer) {
    this.faults = faults;
    this.random = random;
    this.#tracer = tracer;
  }

  /** Of all that has happened. Equal seeds give equal digests. */
  digest(): string {
    return this.#digest.digest("hex");
  }

  record(line: string, details?: unknown): void {
    const { now } = this.scheduler;
    this.latest = { at: now, line };
    this.#digest.update(`${now} ${line}`);
    this.#tracer?.(`${((now - START) / 1000).toFixed(3)} ${line}`, details);
  }

  partitionBetween(caller: string, target: string): Mishap | undefined {
    if (this.cuts.some(([from, to]) => from === caller && to === target)) return "dropped";
    if (this.cuts.some(([from, to]) => from === target && to === caller)) return "reply lost";
    return undefined;
  }

  /** Carries a request from the current actor to `serve`, and the reply back. */
  exchange<T>(call: Call, serve: (depth: number) => T | Promise<T>): Promise<T> {
    const { scheduler, faults } = this;
    const caller = scheduler.current;
    if (!caller.isAlive) return new Promise(() => {});
    const isRepeatable = call.isRepeatable ?? caller.isRepeatable;
    const mishap =
      call.mishap ?? faults.mishapOf(call.link, call.target, scheduler.now, isRepeatable);
    const label = `${caller.name} > ${call.target} ${call.what}${mishap ? ` (${mishap})` : ""}`;

    return new Promise((resolve, reject) => {
      const depth = deeper(caller.depth, label, (line) => this.errors.push(line));
      const answer = (settle: () => void): void =>
        void scheduler.after(faults.latencyMs(), settle, caller);
      const failWith = (error: unknown): void => answer(() => reject(error));
      const send = (ms: number, isAnswered: boolean): void =>
        void scheduler.after(ms, async () => {
          const isGivenUp = !caller.isAlive || call.signal?.aborted;
          if (isGivenUp && !(isRepeatable && faults.coin())) return;
          this.record(label, call.details);
          try {
            const value = await serve(depth);
            this.#tracer?.(`  answers ${label}`, value);
            if (!isAnswered) return;
            if (mishap === "reply lost") failWith(errorOf(call, mishap));
            else answer(() => resolve(value));
          } catch (error) {
            this.#tracer?.(`  fails ${label}`, String(error));
            if (isAnswered) failWith(error);
          }
        });

      call.signal?.addEventListener("abort", () => reject(call.signal?.reason));
      if (mishap === "repeated" || mishap === "late") send(faults.delayMs(), false);
      if (mishap === null || mishap === "repeated" || mishap === "reply lost") {
        send(faults.latencyMs(), true);
      } else {
        this.#tracer?.(`  fails ${label}`);
        failWith(errorOf(call, mishap));
      }
    });
  }
}
