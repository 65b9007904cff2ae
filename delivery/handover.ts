/**
 * Keeps a device's order for one reader when the device moves to a new region. The reader's task
 * there delivers nothing until its task in each old region has settled all that lies before the switch.
 * 1. The new task asks each old one. One that is not that far notes who asked.
 * 2. When it is, it sets aside what its processor remembers of the devices that have left, waits for
 *    what it still has open, stores that it has handed over, and wakes those who asked.
 * 3. The new task asks again, takes those states a page at a time, and stores that it has them.
 *
 * The old task never stops for this, and nobody polls. After a crash a step is repeated, and taking a
 * state twice does no harm, since the new task's processor has had no input yet.
 */

import type { Database } from "../core/catalog/schema.ts";
import type { Switch } from "../core/growth.ts";
import { isInShare, shareOf } from "../core/growth.ts";
import type { RegionRef } from "../core/region.ts";
import { allSettled } from "../platform/async.ts";
import { Document } from "../platform/documents.ts";
import type { Env } from "../platform/env.ts";
import type { MovedStates } from "../rpc/readers.ts";
import { taskOf } from "../rpc/readers.ts";
import { regionAt } from "../rpc/region.ts";
import type { Feed } from "./feed/feed.ts";
import type { Processing } from "./processing.ts";
import { isSettledBefore } from "./progress/window.ts";

type FeedView = Pick<Feed<unknown>, "spec" | "window">;

export interface HandoverHost {
  /** Whether it has yet to send the schema of a history that began before the log index. */
  owesSchema(index: number): boolean;
  processing(): Processing | null;
  /** Learns where the log ends, and passes over what it would not deliver. */
  catchUp(): Promise<unknown>;
}

/** One switch of the task's region. */
interface Giving extends Pick<Switch, "from" | "to" | "index"> {
  /** The regions whose tasks have asked, and have not been told yet. */
  readonly waiting: readonly RegionRef[];
  readonly isDone?: true;
}

/** The switch by which a successor was added, and the schema that tells which devices it has. */
interface View {
  readonly at: Pick<Switch, "from" | "to" | "index">;
  readonly database: Database | null;
}

export const NO_STATES: MovedStates = { heading: "", states: [], after: null };

export class Handover {
  readonly #env: Env;
  readonly #feed: FeedView;
  readonly #host: HandoverHost;
  readonly #givings: Document<readonly Giving[]>;
  /** The numbers of the sources that have handed over to this task. */
  readonly #received: Document<readonly number[]>;
  /** By log index of the switch: what was handed out under a lower sequence may be of moved devices. */
  readonly #openBefore = new Map<number, number>();

  constructor(storage: DurableObjectStorage, env: Env, feed: FeedView, host: HandoverHost) {
    this.#env = env;
    this.#feed = feed;
    this.#host = host;
    this.#givings = new Document<readonly Giving[]>(storage, "handovers", []);
    this.#received = new Document<readonly number[]>(storage, "handed-over", []);
  }

  /** Whether a source has yet to hand over. */
  get isWaiting(): boolean {
    return this.#awaited.length > 0;
  }

  /** Whether `wakeSuccessors` has work. */
  get isDue(): boolean {
    return this.#givings.value.some(
      (it) => it.waiting.length > 0 && (it.isDone || this.#mayAdvance(it)),
    );
  }

  /** As a successor. After a no, the task is woken when it is worth asking again. */
  async mayDeliver(): Promise<boolean> {
    const { reader, region } = this.#feed.spec;
    for (const source of this.#awaited) {
      let after: string | null = null;
      do {
        const page: MovedStates | null = await taskOf(this.#env, reader, source).handOver(
          region,
          after,
        );
        if (!page) return false;
        this.#processing?.adopt(page);
        after = page.after;
      } while (after !== null);
      this.#received.set([...this.#received.value, source.number]);
    }
    return true;
  }

  /** For after the task has gone back in its log, so that all of it happens again. */
  forget(): void {
    this.#openBefore.clear();
    if (this.#received.value.length > 0) this.#received.set([]);
    if (this.#givings.value.some(({ isDone }) => isDone))
      this.#givings.set(this.#givings.value.map(({ isDone: _, ...giving }) => giving));
  }

  /** As a source. Null when its region is gone. This and the next two may be called at any moment. */
  async viewFor({ addedTo }: RegionRef): Promise<View | null> {
    const known = this.#givings.value.find(({ from }) => from === addedTo);
    if (known && !(known.isDone && this.#processing)) return { at: known, database: null };
    const { region } = this.#feed.spec;
    const view = await regionAt(this.#env, region).switches(region);
    const at = view?.switches.find(({ from }) => from === addedTo);
    return view && at ? { at, database: view.database } : null;
  }

  /** Gives whether it has handed over. If not, the successor will be woken. */
  request(successor: RegionRef, { at: { from, to, index } }: View): boolean {
    let giving = this.#givings.value.find((it) => it.from === from) ?? {
      from,
      to,
      index,
      waiting: [],
    };
    if (giving.isDone) return true;
    if (!giving.waiting.some(({ id }) => id === successor.id)) {
      giving = { ...giving, waiting: [...giving.waiting, successor] };
      this.#put(giving);
    }
    // Between a processor's steps, progress may be ahead of the output that is stored.
    return !this.#processing && this.#settle(giving);
  }

  statesFor(
    successor: RegionRef,
    { at, database }: View,
    after: string | null,
  ): MovedStates | null {
    const giving = this.#givings.value.find(({ from }) => from === at.from);
    const processing = this.#processing;
    // It was not done when the schema was asked for, so the successor is yet to be woken.
    if (!giving?.isDone || (processing && !database)) return null;
    const waiting = giving.waiting.filter(({ id }) => id !== successor.id);
    if (waiting.length < giving.waiting.length) this.#put({ ...giving, waiting });
    if (!processing || !database) return NO_STATES;
    const own = shareOf(database, at.from, this.#feed.spec.region.number);
    const theirs = shareOf(database, at.to, successor.number);
    return processing.setAsideStates(
      database,
      after,
      (it) => isInShare(own, it) && isInShare(theirs, it),
    );
  }

  /** The owner runs this and the next one between the job's steps. */
  async catchUp(): Promise<void> {
    const isBehind = (it: Giving): boolean => !it.isDone && !this.#hasPassed(it);
    if (this.#givings.value.some(isBehind)) await this.#host.catchUp();
    await this.#advance();
  }

  async wakeSuccessors(): Promise<void> {
    if (!this.isDue) return;
    await this.#advance();
    const { reader } = this.#feed.spec;
    for (const { from, isDone, waiting } of this.#givings.value) {
      if (!isDone || waiting.length === 0) continue;
      await allSettled(waiting.map((it) => taskOf(this.#env, reader, it).wake()));
      const now = this.#givings.value.find((it) => it.from === from) as Giving;
      this.#put({ ...now, waiting: now.waiting.filter((it) => !waiting.includes(it)) });
    }
  }

  get #awaited(): RegionRef[] {
    return (
      this.#feed.spec.sources?.filter(({ number }) => !this.#received.value.includes(number)) ?? []
    );
  }

  /** A snapshot's history is all in the region that it began in, so its processor keeps its states. */
  get #processing(): Processing | null {
    return this.#feed.spec.reader.followsLog ? this.#host.processing() : null;
  }

  #put(giving: Giving): void {
    this.#givings.set([...this.#givings.value.filter(({ from }) => from !== giving.from), giving]);
  }

  #hasPassed({ index }: Giving): boolean {
    const { window, spec } = this.#feed;
    return isSettledBefore(window, index, spec.reader.followsLog) && !this.#host.owesSchema(index);
  }

  #mayAdvance(giving: Giving): boolean {
    // The states that it hands on may be ones that it has yet to be given.
    if (!this.#hasPassed(giving) || (this.#processing && this.isWaiting)) return false;
    const before = this.#openBefore.get(giving.index) ?? 0;
    return this.#feed.window.open.every(({ sequence }) => sequence >= before);
  }

  async #advance(): Promise<void> {
    for (const giving of this.#givings.value.filter((it) => !it.isDone && this.#mayAdvance(it))) {
      const { region } = this.#feed.spec;
      const processing = this.#openBefore.has(giving.index) ? null : this.#processing;
      const database = processing && (await regionAt(this.#env, region).switches(region))?.database;
      if (database) {
        const kept = shareOf(database, giving.to, region.number);
        processing.setAside(database, (device) => !isInShare(kept, device));
      }
      this.#settle(this.#givings.value.find(({ from }) => from === giving.from) ?? giving);
    }
  }

  /** Gives whether it is done. A processor's states must have been set aside. */
  #settle(giving: Giving): boolean {
    if (!this.#hasPassed(giving)) return false;
    if (!this.#openBefore.has(giving.index))
      this.#openBefore.set(giving.index, this.#feed.window.nextSequence);
    if (!this.#mayAdvance(giving)) return false;
    this.#put({ ...giving, isDone: true });
    return true;
  }
}
