/**
 * Keeps chains of calls short. Cloudflare refuses a call that is more than 16 deep, and counts an
 * object's calls from its newest incoming request, whatever caused them. So two objects that call
 * each other back go deeper each time, although neither waits for the other.
 *
 * Every call therefore says how deep it is, and each object counts as the platform does. One that is
 * at `CALL_DEPTH_MAX` holds its own calls back:
 * 1. It waits a moment for a shallower request, which a busy object soon gets.
 * 2. Failing that, it sets its alarm for now, since an alarm starts afresh.
 * 3. If an alarm is running, that invocation ends so that the next can start. Its work goes on.
 *
 * This holds for any cycle, so a protocol between objects need not avoid them. A write and its
 * delivery stay well under the bound, and pay nothing. Nothing is stored: after a crash the calls
 * that were held back have failed like any others, and the alarm has at worst nothing to do.
 */

import { CALL_DEPTH_MAX } from "../core/limits.ts";
import { armBy } from "./alarm.ts";
import { Wakeup } from "./async.ts";

/** A Worker's request from outside, an alarm, or a WebSocket's message. */
export const FRESH = 1;

const SHALLOWER_REQUEST_WAIT_MS = 2;
/** The alarm may be lost, or be replaced by the object's own code. */
const ALARM_WAIT_MS = 1000;

/** How deep the code is that makes a call. */
export interface CallDepth {
  readonly value: number;
  /** Null when it may call now. Otherwise await it, and ask again. */
  readonly holdUp: Promise<void> | null;
}

export class ObjectDepth implements CallDepth {
  readonly #storage: DurableObjectStorage;
  readonly #shallower = new Wakeup();
  #value = FRESH;
  #restarting: Promise<void> | null = null;
  #handling: Promise<void> | null = null;
  #nextHandler: (() => unknown) | null = null;
  #endInvocation = (): void => {};

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
  }

  get value(): number {
    return this.#value;
  }

  get holdUp(): Promise<void> | null {
    if (!this.#isAtBound) return null;
    this.#restarting ??= this.#restart().finally(() => {
      this.#restarting = null;
    });
    return this.#restarting;
  }

  /** Call it as each request begins. */
  enter(depth: number): void {
    this.#value = depth;
    if (!this.#isAtBound) this.#shallower.wakeAll();
  }

  /** One invocation of the alarm. Handlers never overlap, even where one outlives its invocation. */
  alarm(handler: () => unknown): Promise<void> {
    this.enter(FRESH);
    const ended = new Promise<void>((resolve) => {
      this.#endInvocation = resolve;
    });
    this.#nextHandler = handler;
    this.#handling ??= this.#runHandlers().finally(() => {
      this.#handling = null;
    });
    return Promise.race([this.#handling, ended]);
  }

  get #isAtBound(): boolean {
    return this.#value >= CALL_DEPTH_MAX;
  }

  async #runHandlers(): Promise<void> {
    for (let handler = this.#nextHandler; handler; handler = this.#nextHandler) {
      this.#nextHandler = null;
      await handler();
    }
  }

  async #restart(): Promise<void> {
    const since = this.#shallower.count;
    await this.#shallower.wait(since, SHALLOWER_REQUEST_WAIT_MS);
    while (since === this.#shallower.count) {
      await armBy(this.#storage, Date.now());
      if (since === this.#shallower.count) this.#endInvocation();
      await this.#shallower.wait(since, ALARM_WAIT_MS);
    }
  }
}

/**
 * The depth of a Worker's request, given the header by which another deployment's pipe tells its
 * own. A Worker has no alarm, so it never holds a call back: the object that it calls does.
 */
export function depthAfter(header: string): CallDepth {
  const sender = Math.min(Number.parseInt(header, 10) || 0, CALL_DEPTH_MAX);
  return { value: Math.max(sender, 0) + 1, holdUp: null };
}
