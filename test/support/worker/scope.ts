/** Whose code is running: one request of the stateless Worker, or one life of an object. */
import { AsyncLocalStorage } from "node:async_hooks";
import { deeper, FIRST_DEPTH } from "./depth.ts";

/** The default on Workers Paid, which only an import may need to pass. An object's count starts again at each incoming event. */
const SUBREQUESTS_MAX = 10_000;
const D1_QUERIES_MAX = 1000;
const CONNECTIONS_MAX = 6;

export class Scope {
  #subrequests = 0;
  #queries = 0;
  #connections = 0;
  readonly #queued: (() => void)[] = [];
  /** Set when the object is evicted. Nothing that it was waiting for comes back after that. */
  ended = false;
  /** Of the request, or of the object's newest one. */
  depth: number;

  constructor(depth = FIRST_DEPTH) {
    this.depth = depth;
  }

  renew(): void {
    this.#subrequests = 0;
    this.#queries = 0;
  }

  depthOfCallTo(target: string): number {
    return deeper(this.depth, target, (line) => console.error(line));
  }

  countSubrequest(): void {
    if (++this.#subrequests > SUBREQUESTS_MAX) throw new Error("Too many subrequests.");
  }

  /** Runs a call to the outside once it is among the few that may await their reply. */
  async connect<T>(work: () => T | Promise<T>): Promise<T> {
    if (this.#connections < CONNECTIONS_MAX) this.#connections++;
    else await new Promise<void>((resolve) => this.#queued.push(resolve));
    try {
      return await work();
    } finally {
      const next = this.#queued.shift();
      if (next) next();
      else this.#connections--;
    }
  }

  countQuery(): void {
    if (++this.#queries > D1_QUERIES_MAX) {
      throw new Error("Too many API requests by single worker invocation.");
    }
  }
}

/** Empty while the harness does work of its own, which no limit or counter sees. */
export const scopes = new AsyncLocalStorage<Scope>();

// biome-ignore lint/suspicious/noExplicitAny: the methods wrapped have every signature there is.
export type Method = (...args: any[]) => any;

/** Replaces a method in place, so that every holder of `target` gets the wrapped one. */
export function wrap(
  target: object,
  name: string,
  wrapper: (original: Method, ...args: Parameters<Method>) => unknown,
): void {
  const original: Method = Reflect.get(target, name);
  Object.defineProperty(target, name, {
    configurable: true,
    writable: true,
    value(this: unknown, ...args: unknown[]) {
      return wrapper(original.bind(this), ...args);
    },
  });
}
