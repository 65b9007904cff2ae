/**
 * Hosts a Durable Object class. The runtime sees the host, which makes an instance of the real
 * class on demand and can drop it, as hibernation does, while storage and WebSockets stay.
 */
import { DurableObject } from "cloudflare:workers";
import { type Env, wrapBindings } from "./bindings.ts";
import { realNow, tick } from "./clock.ts";
import { bytesOf, countersOf } from "./counters.ts";
import { FIRST_DEPTH, meantBy } from "./depth.ts";
import { platformError, rpcFaults } from "./faults.ts";
import type { ObjectName, SqlParameter, SqlRow } from "./protocol.ts";
import { type Method, Scope, scopes, wrap } from "./scope.ts";
import { wrapStorage } from "./storage.ts";

type ObjectClass = new (state: DurableObjectState, env: Env) => object;

/** One instance of the real class, from its constructor to its eviction. */
interface Life {
  scope: Scope;
  instance: Record<string, Method>;
  /** Fails the calls that are under way. */
  interrupts: Set<(error: Error) => void>;
}

export class Host extends DurableObject<Env> {
  readonly #hosted: ObjectClass;
  readonly #name: ObjectName;
  readonly #moveAlarm: () => Promise<void>;
  readonly #late: (() => unknown)[] = [];
  #life: Life | null = null;
  /** The latest `blockConcurrencyWhile`, which the call that ran the constructor must wait for. */
  #blocked: Promise<unknown> = Promise.resolve();
  #callsUnderWay = 0;
  #activeSince = 0;

  constructor(state: DurableObjectState, env: Env, className: string, hosted: ObjectClass) {
    super(state, env);
    this.#hosted = hosted;
    this.#name = { className, name: state.id.name ?? "" };
    wrapBindings(env);
    this.#moveAlarm = wrapStorage(state.storage, () => countersOf(this.#name));
    scopes.exit(() => state.blockConcurrencyWhile(() => this.#register()));
    wrap(state, "blockConcurrencyWhile", (block, work) => {
      const scope = scopes.getStore();
      this.#blocked = block(scope === undefined ? work : () => scopes.run(scope, work));
      return this.#blocked;
    });
  }

  /** Node keeps the list of objects, which outlives this process, and names one woken by id. */
  async #register(): Promise<void> {
    const response = await (this.env.HARNESS as Fetcher).fetch("http://harness/", {
      method: "POST",
      body: JSON.stringify({ ...this.#name, id: this.ctx.id.toString() }),
    });
    this.#name.name = await response.text();
  }

  /** Gives a class to export in place of `hosted`, with the same methods. */
  static of(className: string, hosted: ObjectClass): ObjectClass {
    class Hosting extends Host {
      constructor(state: DurableObjectState, env: Env) {
        super(state, env, className, hosted);
      }
    }
    for (const method of methodsOf(hosted.prototype)) {
      Reflect.set(Hosting.prototype, method, function (this: Host, ...args: unknown[]) {
        return this.#receive(FIRST_DEPTH + Number(method === "fetch"), method, args);
      });
    }
    return Hosting;
  }

  harnessCall(depth: number, method: string, args: unknown[]): Promise<unknown> {
    return this.#receive(depth, method, args);
  }

  async #receive(depth: number, called: string, args: unknown[]): Promise<unknown> {
    tick();
    const [method] = meantBy(called, args);
    const { className, name } = this.#name;
    const counters = countersOf(this.#name);
    if (method === "alarm") counters.alarms++;
    else counters.calls[method] = (counters.calls[method] ?? 0) + 1;
    counters.depth = Math.max(counters.depth, depth);
    if (this.#callsUnderWay++ === 0) this.#activeSince = realNow();
    try {
      const result = await rpcFaults.apply(
        (fault) =>
          (fault.className ?? className) === className &&
          (fault.name ?? name) === name &&
          (fault.method ?? method) === method,
        () => this.#invoke(depth, called, args),
        this.#late,
      );
      if (called === "receive") counters.bytes += bytesOf([args, result]);
      return result;
    } finally {
      if (--this.#callsUnderWay === 0) counters.activeMs += realNow() - this.#activeSince;
    }
  }

  #invoke(depth: number, method: string, args: unknown[]): Promise<unknown> {
    this.#life ??= this.#construct();
    const { scope, instance, interrupts } = this.#life;
    scope.renew();
    return new Promise((resolve, reject) => {
      interrupts.add(reject);
      this.#blocked
        .then(() => {
          scope.depth = depth;
          return scopes.run(scope, () => instance[method](...args));
        })
        .then(resolve, reject)
        .finally(() => interrupts.delete(reject));
    });
  }

  #construct(): Life {
    const scope = new Scope();
    const instance = scopes.run(scope, () => new this.#hosted(this.ctx, this.env));
    return { scope, instance: instance as Life["instance"], interrupts: new Set() };
  }

  harnessEvict(): void {
    if (this.#life === null) return;
    this.#life.scope.ended = true;
    for (const interrupt of this.#life.interrupts) {
      interrupt(platformError("Durable Object reset because it was evicted.", "retryable"));
    }
    this.#life = null;
  }

  harnessMoveAlarm(): Promise<void> {
    return this.#moveAlarm();
  }

  harnessLoseAlarm(): Promise<void> {
    return this.ctx.storage.deleteAlarm();
  }

  async harnessDeliverLate(): Promise<void> {
    for (const call of this.#late.splice(0)) await call();
  }

  harnessPut(key: string, value: unknown): void {
    this.ctx.storage.kv.put(key, value);
  }

  harnessSql(query: string, parameters: SqlParameter[]): SqlRow[] {
    return this.ctx.storage.sql.exec(query, ...parameters).toArray() as SqlRow[];
  }
}

function methodsOf(prototype: object): string[] {
  if (prototype === DurableObject.prototype || prototype === Object.prototype) return [];
  const own = Object.entries(Object.getOwnPropertyDescriptors(prototype))
    .filter(([name, { value }]) => name !== "constructor" && typeof value === "function")
    .map(([name]) => name);
  return [...own, ...methodsOf(Object.getPrototypeOf(prototype))];
}
