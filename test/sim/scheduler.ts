/** The only source of time and order in a simulation. It runs one turn of one actor at a time. */
import { promiseHooks } from "node:v8";
import type { Isolate } from "./isolates.ts";

/** A failure of the platform, as a stub throws it. */
export function platformError(message: string, kind: "retryable" | "overloaded"): Error {
  return Object.assign(new Error(message), { [kind]: true });
}

/** What the actors of one deployment share. */
export interface Machine {
  readonly url: string;
  /** How far its wall clock is ahead of the scheduler's. */
  skewMs: number;
}

/** Whatever can stop dead: one life of an object, or one request in a Worker. */
export class Actor {
  readonly name: string;
  /** Whether the product must bear this actor's calls coming twice, or after it has given them up. */
  readonly isRepeatable: boolean;
  /** Where its code runs. Null for what is no part of the product. */
  readonly isolate: Isolate | null;
  readonly machine: Machine | null;
  isAlive = true;
  lastTurnAt = 0;
  /** How many calls deep its newest request is. */
  depth = 0;
  /** Called after each of its turns, which is wherever it awaits something. */
  afterTurn: () => void = () => {};
  readonly #interrupts = new Set<(error: Error) => void>();

  constructor(
    name: string,
    isRepeatable: boolean,
    isolate: Isolate | null,
    machine: Machine | null,
  ) {
    this.name = name;
    this.isRepeatable = isRepeatable;
    this.isolate = isolate;
    this.machine = machine;
  }

  get isServing(): boolean {
    return this.#interrupts.size > 0;
  }

  /** Settles as `work` does, unless this actor ends first. */
  serve<T>(work: () => T | Promise<T>): Promise<T> {
    if (!this.isAlive) return Promise.reject(this.#ended());
    return new Promise((resolve, reject) => {
      this.#interrupts.add(reject);
      new Promise<T>((start) => start(work()))
        .then(resolve, reject)
        .finally(() => this.#interrupts.delete(reject));
    });
  }

  /** None of its timers fires and no reply reaches it, so not even a `finally` runs. */
  end(): void {
    this.isAlive = false;
    for (const interrupt of this.#interrupts) interrupt(this.#ended());
    this.#interrupts.clear();
  }

  #ended(): Error {
    return platformError(`${this.name} was reset.`, "retryable");
  }
}

export interface Turn {
  readonly at: number;
  readonly actor: Actor;
  readonly run: () => void;
}

/** Lets every promise that can settle do so: the tick queue waits for the last microtask. */
const promisesSettled = (): Promise<void> => new Promise((resolve) => process.nextTick(resolve));

const OWNER = Symbol("owner");
type Owned = Promise<unknown> & { [OWNER]?: Actor };

export class Scheduler {
  /** Clients, the network and storage services, which never end. */
  readonly outside = new Actor("outside", false, null, null);
  now: number;
  turns = 0;
  /** The latest first, so that the next is taken from the end. */
  readonly #queue: Turn[] = [];
  #current: Actor = this.outside;
  /** Whose turn it is. */
  #turnTaker: Actor = this.outside;

  constructor(now: number) {
    this.now = now;
  }

  /** Whose code is running. */
  get current(): Actor {
    return this.#current;
  }

  set current(actor: Actor) {
    this.#current = actor;
    actor.isolate?.enter();
  }

  after(ms: number, run: () => void, actor = this.outside): Turn {
    const turn = { at: this.now + Math.max(0, Math.ceil(ms || 0)), actor, run };
    let place = this.#queue.length;
    while (place > 0 && this.#queue[place - 1].at <= turn.at) place--;
    this.#queue.splice(place, 0, turn);
    return turn;
  }

  cancel(turn: Turn | null | undefined): void {
    const place = turn ? this.#queue.lastIndexOf(turn) : -1;
    if (place >= 0) this.#queue.splice(place, 1);
  }

  /** Has the rest of this turn belong to `actor`. */
  enter<T>(actor: Actor, work: () => T | Promise<T>): Promise<T> {
    const caller = this.current;
    this.current = actor;
    this.#turnTaker = actor;
    const result = actor.serve(work);
    this.current = caller;
    return result;
  }

  /** Gives what `main` does. Throws if it waits for nothing, or is not done within `turnsMax`. */
  async run<T>(main: () => Promise<T>, turnsMax: number): Promise<T> {
    // One request may settle a promise that another awaits, and what follows is still the other's.
    const stopHooks = promiseHooks.createHook({
      init: (promise: Owned) => {
        promise[OWNER] = this.current;
      },
      before: (promise: Owned) => {
        this.current = promise[OWNER] ?? this.outside;
      },
    });
    try {
      const result = main();
      await this.#takeTurnsUntil(result, turnsMax);
      return await result;
    } finally {
      stopHooks();
    }
  }

  async #takeTurnsUntil(end: Promise<unknown>, turnsMax: number): Promise<void> {
    let isDone = false;
    void Promise.allSettled([end]).then(() => {
      isDone = true;
    });
    await Promise.resolve();
    for (await promisesSettled(); !isDone; await promisesSettled()) {
      this.#turnTaker.lastTurnAt = this.now;
      this.#turnTaker.afterTurn();
      this.#turnTaker = this.outside;
      const turn = this.#queue.pop();
      if (!turn) throw new Error("Everything is waiting, and nothing is due.");
      if (!turn.actor.isAlive) continue;
      if (++this.turns > turnsMax) throw new Error(`It is still busy after ${turnsMax} turns.`);
      this.now = turn.at;
      this.current = turn.actor;
      this.#turnTaker = turn.actor;
      turn.run();
      this.current = this.outside;
    }
  }
}
