import { isUnder } from "../core/path.ts";
import type { Reader } from "../core/reader.ts";
import type { NamedRegion, RegionRef } from "../core/region.ts";
import { allSettled } from "../platform/async.ts";
import { Document } from "../platform/documents.ts";
import type { Env } from "../platform/env.ts";
import type { Registration } from "../rpc/catalog.ts";
import type { TaskPlace } from "../rpc/readers.ts";
import { taskOf } from "../rpc/readers.ts";
import { regionAt } from "../rpc/region.ts";
import type { Feed } from "./feed/feed.ts";
import type { HandoverHost } from "./handover.ts";
import { Handover } from "./handover.ts";

type FeedView = Pick<Feed<unknown>, "spec" | "window" | "isBehind" | "isSettled">;

/** What a task has beside its feed. */
export interface SuccessionHost extends HandoverHost {
  /** Whether it has nothing of its own left to deliver, such as a processor's output. */
  isEmpty(): boolean;
}

/**
 * Does `work` for every region, and for a region's predecessors and sources first. Tasks are made in
 * this order, so one of those that has no task has been closed, and is not just late.
 */
export async function inSuccession(
  regions: readonly NamedRegion[],
  work: (place: Required<TaskPlace>) => Promise<void>,
): Promise<void> {
  const started = new Map<string, Promise<void>>();
  for (const region of regions.toSorted(
    (a, b) => a.databaseId - b.databaseId || a.number - b.number,
  )) {
    const place = placeAmong(region, regions);
    const earlier = [...place.predecessors, ...place.sources].map(({ id }) => started.get(id));
    started.set(
      region.id,
      Promise.all(earlier).then(() => work(place)),
    );
  }
  await allSettled([...started.values()]);
}

function placeAmong(region: NamedRegion, regions: readonly NamedRegion[]): Required<TaskPlace> {
  const { databaseId, addedTo = 0 } = region;
  const sources = regions.filter((it) => it.databaseId === databaseId && it.number < addedTo);
  return { region, predecessors: predecessorsOf(region, regions), sources };
}

/**
 * Starts a reader's tasks in the regions that a growth has just added. Call it before any task is
 * told of a change: what the reader gains by that must be backfilled where the devices are now.
 */
export async function inheritTasks(
  env: Env,
  reader: Pick<Reader, "id" | "kind">,
  { regions, growth }: Registration,
): Promise<void> {
  const added = regions.filter(({ id }) => growth?.added.includes(id));
  const places = added.map((region) => placeAmong(region, regions));
  await allSettled(
    places
      // The others' database has been dropped, and those before them have closed.
      .filter(({ sources }) => sources.length > 0)
      .map((place) => taskOf(env, reader, place.region).inherit(reader, place)),
  );
}

/**
 * Keeps a dropped database's values ahead of its successor's. The successor's task asks
 * its predecessors before it delivers; one that is not drained notes who asked, and wakes it when
 * it is. So nobody polls. The owner runs the asynchronous methods one at a time.
 */
export class Succession {
  /** The same for the regions of one database, when it has grown. */
  readonly handover: Handover;
  readonly #env: Env;
  readonly #feed: FeedView;
  readonly #host: SuccessionHost;
  readonly #successors: Document<readonly RegionRef[]>;
  readonly #drained = new Set<string>();
  #knowsEnd = false;

  constructor(storage: DurableObjectStorage, env: Env, feed: FeedView, host: SuccessionHost) {
    this.#env = env;
    this.#feed = feed;
    this.#host = host;
    this.handover = new Handover(storage, env, feed, host);
    this.#successors = new Document<readonly RegionRef[]>(storage, "heirs", []);
  }

  /** Whether a predecessor has yet to say that it is drained. */
  get isWaiting(): boolean {
    return this.#awaited.length > 0 || this.handover.isWaiting;
  }

  /** When `wakeSuccessors` has work. */
  get dueAt(): number | null {
    return this.#owesWake || this.handover.isDue ? Date.now() : null;
  }

  /** As a successor. After a no, the task is woken when it is worth asking again. */
  async mayDeliver(): Promise<boolean> {
    const { reader, region } = this.#feed.spec;
    for (const predecessor of this.#awaited) {
      if (!(await taskOf(this.#env, reader, predecessor).isDrainedFor(region))) return false;
      this.#drained.add(predecessor.id);
    }
    return this.handover.mayDeliver();
  }

  /** For after a seek, which may have given the predecessors work again. */
  forget(): void {
    this.#drained.clear();
    this.handover.forget();
  }

  /** As a predecessor. The caller then arms the alarm by `dueAt`. */
  async isDrainedFor(successor: RegionRef): Promise<boolean> {
    if (await this.#isDrained()) return true;
    const successors = this.#successors.value;
    if (!successors.some(({ id }) => id === successor.id))
      this.#successors.set([...successors, successor]);
    return false;
  }

  async wakeSuccessors(): Promise<void> {
    await this.handover.wakeSuccessors();
    if (!this.#owesWake || !(await this.#isDrained())) return;
    const { reader } = this.#feed.spec;
    await allSettled(this.#successors.value.map((it) => taskOf(this.#env, reader, it).wake()));
    this.#successors.set([]);
  }

  get #owesWake(): boolean {
    return this.#successors.value.length > 0 && this.#seemsDrained;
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

/**
 * Those of one reader's `regions` that may hold earlier values of the cells of `successor`. Databases
 * whose names are equal or nested cannot exist together, so the one with the lower id is dropped.
 */
export function predecessorsOf(
  successor: NamedRegion,
  regions: readonly NamedRegion[],
): NamedRegion[] {
  const { database: name } = successor;
  return regions.filter(
    ({ databaseId, database }) =>
      databaseId < successor.databaseId && (isUnder(database, name) || isUnder(name, database)),
  );
}

/**
 * Closes a reader's tasks in the regions that it is no longer bound to, and gives the regions in
 * which it has a task from now on. A dropped database's region is gone, but what was parked from it
 * stays within reach: its task then declines to close.
 */
export async function closeLeftOver(
  env: Env,
  reader: Pick<Reader, "id" | "kind">,
  had: readonly NamedRegion[],
  bound: readonly NamedRegion[],
): Promise<NamedRegion[]> {
  const leftOver = had.filter((region) => !bound.some(({ id }) => id === region.id));
  const closed = await allSettled(
    leftOver.map((region) => taskOf(env, reader, region).close(true)),
  );
  return [...bound, ...leftOver.filter((_, at) => !closed[at])];
}

/**
 * The shortest name among `regions` that is `database` or lies above it. The regions at or under it
 * have all their predecessors among them, so their tasks can be set up apart from all others.
 */
export function topmostOver(database: string, regions: readonly { database: string }[]): string {
  return regions.reduce((top, it) => (isUnder(top, it.database) ? it.database : top), database);
}
