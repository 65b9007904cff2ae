import { type Backoff, backOff } from "../core/retry.ts";
import { armBy } from "./alarm.ts";
import { allSettled, withTimeout } from "./async.ts";
import { listDocuments, loadDocument, saveDocument } from "./documents.ts";
import { logFailure } from "./log.ts";

const PREFIX = "outbox:";
/** How long the request that recorded a step has to finish it before the alarm tries. */
const HEAD_START_MS = 2000;
const STEP_TIMEOUT_MS = 60_000;

interface Intent<Step> {
  readonly step: Step;
  /** Tells this recording from a later one under the same key, which must still run. */
  readonly token: string;
  readonly dueAt: number;
  readonly backoff?: Backoff;
}

/**
 * Work in other objects that must happen even if this one crashes. A step is recorded in the same
 * transaction as its cause, and is tried until it succeeds, so it must be idempotent.
 */
export class Outbox<Step> {
  readonly #storage: DurableObjectStorage;
  readonly #perform: (step: Step) => Promise<void>;

  constructor(storage: DurableObjectStorage, perform: (step: Step) => Promise<void>) {
    this.#storage = storage;
    this.#perform = perform;
  }

  /** Gives `key` back, for `run` or `arm`, one of which must follow with no await between. */
  record(key: string, step: Step): string {
    const dueAt = Date.now() + HEAD_START_MS;
    this.#save(key, { step, token: crypto.randomUUID(), dueAt });
    return key;
  }

  /** The step as it is recorded now. */
  find(key: string): Step | undefined {
    return this.#load(key)?.step;
  }

  /** Why the step's last attempt has failed, while it is still to be done. */
  failureOf(key: string): string | null {
    return this.#load(key)?.backoff?.message ?? null;
  }

  keys(prefix: string): string[] {
    return listDocuments(this.#storage, PREFIX + prefix).map(([rest]) => prefix + rest);
  }

  /** Leaves what is recorded to the alarm. */
  arm(): Promise<void> {
    const intents = listDocuments<Intent<Step>>(this.#storage, PREFIX);
    const dueAt = intents.reduce((first, [, intent]) => Math.min(first, intent.dueAt), Infinity);
    return armBy(this.#storage, intents.length > 0 ? dueAt : null);
  }

  /** Performs those of `keys` that are still recorded. If this throws, the alarm carries on. */
  async run(keys: readonly string[]): Promise<void> {
    await this.arm();
    await allSettled(keys.map((key) => this.#attempt(key)));
  }

  /** The alarm's work. */
  async runDue(): Promise<void> {
    const now = Date.now();
    const intents = listDocuments<Intent<Step>>(this.#storage, PREFIX);
    const due = intents.filter(([, { dueAt }]) => dueAt <= now);
    await Promise.allSettled(due.map(([key]) => this.#attempt(key)));
    await this.arm();
  }

  async #attempt(key: string): Promise<void> {
    const intent = this.#load(key);
    if (!intent) return;
    const isCurrent = (): boolean => this.#load(key)?.token === intent.token;
    try {
      await withTimeout(this.#perform(intent.step), STEP_TIMEOUT_MS, "A call between objects");
    } catch (error) {
      logFailure("step failed", error, { step: key });
      const backoff = backOff(intent.backoff, error, Date.now());
      if (isCurrent()) this.#save(key, { ...intent, backoff, dueAt: backoff.retryAt });
      throw error;
    }
    if (isCurrent()) this.#storage.kv.delete(PREFIX + key);
  }

  #load(key: string): Intent<Step> | undefined {
    return loadDocument(this.#storage, PREFIX + key);
  }

  #save(key: string, intent: Intent<Step>): void {
    saveDocument(this.#storage, PREFIX + key, intent);
  }
}
