import { type NamedRegion, predecessorsOf } from "../../core/commit/succession.ts";
import { retryDelayMs } from "../../core/pipe/backoff.ts";
import type { RegionRef } from "../../core/region.ts";
import { allSettled } from "../common/async.ts";
import { Document } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { regionAt, taskOf } from "../common/stubs.ts";
import type { Feed } from "./feed.ts";

type FeedView = Pick<Feed<unknown>, "spec" | "isBehind" | "isSettled">;

/** What a task has beside its feed. */
export interface SuccessionHost {
  /** Whether it has nothing of its own left to deliver, such as a processor's output. */
  isEmpty(): boolean;
  /** Learns where the log ends, and passes over what it would not deliver. */
  catchUp(): Promise<unknown>;
}

/**
 * Does `work` for every region, and for a region's predecessors first. Tasks are made in this
 * order, so a predecessor that has no task has been closed, and is not just late.
 */
export async function inSuccession(
  regions: readonly NamedRegion[],
  work: (region: NamedRegion, predecessors: NamedRegion[]) => Promise<void>,
): Promise<void> {
  const started = new Map<string, Promise<void>>();
  for (const region of regions.toSorted((a, b) => a.databaseId - b.databaseId)) {
    const predecessors = predecessorsOf(region, regions);
    const ready = Promise.all(predecessors.map(({ id }) => started.get(id)));
    started.set(
      region.id,
      ready.then(() => work(region, predecessors)),
    );
  }
  await allSettled([...started.values()]);
}

/**
 * Keeps a dropped database's values ahead of its successor's. The successor's task, the heir, asks
 * its predecessors before it delivers; one that is not drained stores the heir, and wakes it when
 * it is. So nobody asks by the clock. The owner runs the asynchronous methods one at a time.
 */
export class Succession {
  readonly #env: Env;
  readonly #feed: FeedView;
  readonly #host: SuccessionHost;
  readonly #heirs: Document<readonly RegionRef[]>;
  readonly #drained = new Set<string>();
  #knowsEnd = false;
  #failures = 0;
  #retryAt = 0;

  constructor(storage: DurableObjectStorage, env: Env, feed: FeedView, host: SuccessionHost) {
    this.#env = env;
    this.#feed = feed;
    this.#host = host;
    this.#heirs = new Document<readonly RegionRef[]>(storage, "heirs", []);
  }

  /** Whether a predecessor has yet to say that it is drained. */
  get isWaiting(): boolean {
    return this.#awaited.length > 0;
  }

  /** When `wakeHeirs` has work. */
  get dueAt(): number | null {
    return this.#heirs.value.length > 0 && this.#seemsDrained ? this.#retryAt : null;
  }

  /** As an heir. After a no, the task is woken when it is worth asking again. */
  async mayDeliver(): Promise<boolean> {
    const { reader, region } = this.#feed.spec;
    for (const predecessor of this.#awaited) {
      if (!(await taskOf(this.#env, reader, predecessor).isDrainedFor(region))) return false;
      this.#drained.add(predecessor.id);
    }
    return true;
  }

  /** For after a seek, which may have given the predecessors work again. */
  forget(): void {
    this.#drained.clear();
  }

  /** As a predecessor. The caller then arms the alarm by `dueAt`. */
  async isDrainedFor(heir: RegionRef): Promise<boolean> {
    if (await this.#isDrained()) return true;
    const heirs = this.#heirs.value;
    if (!heirs.some(({ id }) => id === heir.id)) this.#heirs.set([...heirs, heir]);
    return false;
  }

  async wakeHeirs(): Promise<void> {
    if ((this.dueAt ?? Number.POSITIVE_INFINITY) > Date.now()) return;
    try {
      if (!(await this.#isDrained())) return;
      const { reader } = this.#feed.spec;
      await allSettled(this.#heirs.value.map((heir) => taskOf(this.#env, reader, heir).wake()));
      this.#heirs.set([]);
    } catch (error) {
      this.#retryAt = Date.now() + retryDelayMs(++this.#failures);
      throw error;
    }
  }

  get #awaited(): RegionRef[] {
    return this.#feed.spec.predecessors?.filter(({ id }) => !this.#drained.has(id)) ?? [];
  }

  /** As far as it knows the log. */
  get #seemsDrained(): boolean {
    return this.#feed.isSettled && !this.#feed.isBehind && this.#host.isEmpty();
  }

  async #isDrained(): Promise<boolean> {
    if (!this.#knowsEnd) {
      // The region takes writes from stale caches until it has heard of the drop.
      const { region } = this.#feed.spec;
      await regionAt(this.#env, region).sync(region);
    }
    if (!this.#knowsEnd || (this.#feed.isSettled && this.#feed.isBehind)) {
      await this.#host.catchUp();
    }
    this.#knowsEnd = true;
    return this.#seemsDrained;
  }
}
