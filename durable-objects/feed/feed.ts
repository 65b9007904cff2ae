import { readScope } from "../../core/auth/checks.ts";
import { LaneScopes } from "../../core/commit/lane-scopes.ts";
import {
  caughtUpLane,
  compareNames,
  dropEmptyLanes,
  type Followed,
  handOverNames,
  retiredNames,
} from "../../core/commit/lanes.ts";
import {
  committedIndex,
  hasHistoryToRead,
  isInHistory,
  type Lane,
  type LogSpan,
  laneOf,
  pass,
  remainingHistory,
  type Span,
  type Window,
} from "../../core/commit/window.ts";
import { fail } from "../../core/errors.ts";
import type { LogEntry, TabletFrame } from "../../core/log/entry.ts";
import { selectedWithin } from "../../core/pattern/filter.ts";
import { scopeOfNames } from "../../core/pattern/scope.ts";
import { Document, loadDocument, saveDocument } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { type Remote, regionAt } from "../common/stubs.ts";
import type { SeekTarget } from "../region/contract.ts";
import type { Start } from "../region/readers.ts";
import { MAIN_LANE } from "../region/reading.ts";
import type { Region } from "../region/region.ts";
import { HistoryReader, type Pinned, type Place } from "./history.ts";
import type { FeedSpec, Item, Rejected } from "./item.ts";
import { contentOf, cutLog, type Gathering } from "./log-items.ts";
import { LogTail } from "./log-tail.ts";
import { Stalls } from "./stalls.ts";

/** All of a feed's position, in one row. */
interface Position<T> {
  readonly window: Window<T>;
  readonly start: Start;
  readonly epoch: number;
  /** Whatever was handed out under a lower sequence is from before a seek. */
  readonly staleBefore: number;
  readonly nextLane: number;
  /** Lanes whose pins are to be released. */
  readonly unpinning: readonly number[];
  /** What the end of the first history reported; null until then. */
  readonly historyProgress: number | null;
}

export interface Looking {
  /** Asks the region even when it has promised to tell: an offer may be on its way. */
  readonly fresh: boolean;
  /** Asks for offers when it reaches the end of the log. */
  readonly watch: boolean;
  /** The ids of lanes that are to wait. */
  readonly skips?: { has(lane: number): boolean };
  /** `backlog` is how many entries are known to lie ahead. */
  gathering(backlog: number): Gathering;
}

const POSITION = "position";
/** Rejected spans that one look passes over before it lets other work in. */
const PASSES_MAX = 64;

/**
 * One reader's way through one region: pinned files, then the log, filtered, with a commit window.
 * Subscriptions and pipes differ only in who takes the items. The owner runs the asynchronous
 * methods one at a time; it may settle and change open items in `window` at any moment.
 */
export class Feed<T> {
  readonly tail: LogTail;
  readonly stalls = new Stalls();
  readonly #storage: DurableObjectStorage;
  readonly #region: Remote<Region>;
  readonly #history: HistoryReader;
  readonly #followed: Document<readonly Followed[] | null>;
  #spec: FeedSpec;
  #position: Position<T>;
  #saved: Position<T> | null;
  #scopes: LaneScopes | null = null;
  #reported: number | null = null;
  #turn = 0;

  private constructor(
    storage: DurableObjectStorage,
    env: Env,
    spec: FeedSpec,
    position: Position<T>,
  ) {
    this.#storage = storage;
    this.#spec = spec;
    this.#position = position;
    this.#saved = position;
    this.#region = regionAt(env, spec.region);
    this.#history = new HistoryReader(storage, env);
    this.#followed = new Document<readonly Followed[] | null>(storage, "followed", null);
    this.tail = new LogTail(this.#region, spec.region, spec.reader.id);
  }

  /** The feed that this object has stored, if any. */
  static resume<T>(storage: DurableObjectStorage, env: Env, spec: FeedSpec): Feed<T> | null {
    const position = loadDocument<Position<T>>(storage, POSITION);
    return position ? new Feed(storage, env, spec, position) : null;
  }

  /** Attaches to the region. Null when that or the reader is gone, and then nothing is stored. */
  static async begin<T>(
    storage: DurableObjectStorage,
    env: Env,
    spec: FeedSpec,
  ): Promise<Feed<T> | null> {
    const { region, reader, beginning, names } = spec;
    const start = await regionAt(env, region).attach(region, reader, beginning);
    if (!start) return null;
    const pinned = start.hasHistory
      ? await new HistoryReader(storage, env).open(spec, MAIN_LANE, false)
      : null;
    const lane = {
      id: MAIN_LANE,
      next: start.next,
      history:
        pinned && historyAt({ ...pinned, catalogVersion: start.catalogVersion }, start.heldIndex),
    };
    const feed = new Feed<T>(storage, env, spec, {
      window: { lanes: [lane], open: [], nextSequence: 1 },
      start,
      epoch: 0,
      staleBefore: 0,
      nextLane: MAIN_LANE + 1,
      unpinning: [],
      historyProgress: null,
    });
    feed.#followed.set(names?.map((name) => ({ name, lane: MAIN_LANE, since: 0 })) ?? null);
    feed.#saved = null;
    feed.save();
    return feed;
  }

  get spec(): FeedSpec {
    return this.#spec;
  }

  get position(): Omit<Position<T>, "window"> {
    return this.#position;
  }

  get window(): Window<T> {
    return this.#position.window;
  }

  /** In memory only, until `save`. */
  set window(window: Window<T>) {
    if (window !== this.window) this.#position = { ...this.#position, window };
  }

  /** Whether `peek` gave up early and has more to look through. */
  get isBehind(): boolean {
    return this.window.lanes.some((lane) => this.hasMoreIn(lane));
  }

  /** A snapshot that has delivered everything. */
  get isDone(): boolean {
    return !this.#readsLog && remainingHistory(this.window) === 0 && this.window.open.length === 0;
  }

  /** Whether `report` has anything to do. */
  get owesReport(): boolean {
    return (
      this.#position.unpinning.length > 0 ||
      this.#finishedHistories().length > 0 ||
      caughtUpLane(this.window) !== undefined ||
      (this.#readsLog && committedIndex(this.window) !== this.#reported)
    );
  }

  get #readsLog(): boolean {
    return this.#spec.reader.followsLog && !this.tail.gone;
  }

  hasMoreIn(lane: Lane): boolean {
    if (hasHistoryToRead(lane)) return !this.stalls.has(lane.id);
    return this.#readsLog && lane.next <= this.tail.lastIndex;
  }

  save(): void {
    if (this.#position !== this.#saved) saveDocument(this.#storage, POSITION, this.#position);
    this.#saved = this.#position;
  }

  /** The next item, which stays next until `handOut` moves the window past it. */
  async peek(looking: Looking): Promise<Item | null> {
    let { fresh } = looking;
    for (let passes = 0, idle = 0; passes < PASSES_MAX && idle < this.window.lanes.length; ) {
      const { lanes } = this.window;
      // Lanes take turns, so that a backfill and the live tables both move.
      const lane = lanes[this.#turn++ % lanes.length];
      const found = looking.skips?.has(lane.id)
        ? null
        : await this.#cut(lane, { ...looking, fresh });
      if (found?.content) return found;
      if (found) {
        this.window = pass(this.window, found.span);
        passes++;
        idle = 0;
      } else {
        fresh &&= this.tail.lastIndex === 0;
        idle++;
      }
    }
    return null;
  }

  /** Learns where the log ends, and passes over what each lane rejects as far as its next item. */
  async catchUp(
    gathering: Looking["gathering"],
    isUnwanted?: (item: Item) => boolean,
  ): Promise<void> {
    // Reading from beyond the end fetches nothing but where the end is.
    if (this.#readsLog) await this.tail.fill(Number.MAX_SAFE_INTEGER, false, 0);
    for (const { id } of this.window.lanes) {
      for (let passes = 0; passes < PASSES_MAX; passes++) {
        const lane = this.window.lanes.find((it) => it.id === id);
        if (!lane || (!hasHistoryToRead(lane) && lane.next > this.tail.lastIndex)) break;
        const found = await this.#cut(lane, { fresh: false, watch: false, gathering });
        if (!found || (found.content && !isUnwanted?.(found))) break;
        this.window = pass(this.window, found.span);
      }
    }
  }

  /** The content of an open span; null when nothing of it is selected any more. */
  async reread(span: Span): Promise<Item | null> {
    const found = span.kind === "log" ? await this.#rereadLog(span) : await this.#readHistory(span);
    return found?.content ? found : null;
  }

  /** What the reader selects of a history file, while the region still has it. */
  exportFile(fileId: number, lane: number): Promise<Uint8Array | null> {
    const found = this.window.lanes.find(({ id }) => id === lane);
    const scope = found
      ? this.#scopeAt(lane, 0)
      : this.#scopeAt(MAIN_LANE, Number.POSITIVE_INFINITY);
    return this.#history.export(this.#spec, found?.history ? lane : null, fileId, scope);
  }

  /** How history comes is the taker's choice from moment to moment, and no part of the position. */
  wantFiles(wholeFiles: FeedSpec["wholeFiles"]): void {
    if (wholeFiles !== this.#spec.wholeFiles) this.#spec = { ...this.#spec, wholeFiles };
  }

  /** Takes on new attributes, privileges or discovered names. Progress is kept. */
  async change(spec: FeedSpec): Promise<void> {
    const { region, reader, beginning, names } = spec;
    if (JSON.stringify(reader) !== JSON.stringify(this.#spec.reader)) {
      await this.#region.attach(region, reader, beginning);
    }
    this.#spec = spec;
    this.#scopes = null;
    const stored = this.#followed.value;
    const before = stored?.filter(({ until }) => until === undefined);
    const isTree = reader.selection.model === "tree";
    // A reader that gains a discovery has been following everything that it will now list.
    const { kept, added } =
      names && before
        ? compareNames(before, names, MAIN_LANE, isTree)
        : { kept: names?.map((name) => ({ name, lane: MAIN_LANE, since: 0 })) ?? [], added: [] };
    if (added.length === 0 && (names ? kept.length === before?.length : !before)) return;
    const listed = [...kept, ...(await this.#add(added))];
    const followed = [
      ...listed,
      ...(isTree ? retiredNames(stored ?? [], listed, this.window) : []),
    ];
    const window = dropEmptyLanes(this.window, followed);
    const emptied = this.window.lanes.filter(
      (lane) => lane.history && !window.lanes.includes(lane),
    );
    const unpinning = [...this.#position.unpinning, ...emptied.map(({ id }) => id)];
    this.#position = { ...this.#position, window, unpinning };
    this.#follow(names && followed);
  }

  /** Where `seek` would lead; an error if nowhere. */
  async locate(target: SeekTarget): Promise<number | null> {
    const { region, reader } = this.#spec;
    if (!reader.followsLog) {
      fail("NOT_SUPPORTED", "A snapshot has no log to seek in. Subscribe again to start over.");
    }
    return this.#region.seek(region, reader.id, target, null);
  }

  /** Abandons history and all that is open, and goes on from the target with every name. */
  async seek(target: SeekTarget): Promise<void> {
    const { region, reader } = this.#spec;
    // Stored first: after a crash the region must not be left waiting for an epoch that never comes.
    const epoch = this.#position.epoch + 1;
    this.#position = { ...this.#position, epoch };
    this.#reported = null;
    this.save();
    const next = await this.#region.seek(region, reader.id, target, epoch);
    if (next === null) return;
    const { lanes, open, nextSequence } = this.window;
    const pinned = lanes.filter(({ history }) => history).map(({ id }) => id);
    this.#position = {
      ...this.#position,
      window: {
        lanes: [{ id: MAIN_LANE, history: null, next }],
        open: open.filter(({ span }) => span === null),
        nextSequence,
      },
      staleBefore: nextSequence,
      unpinning: [...this.#position.unpinning, ...pinned],
    };
    this.#follow(
      this.#followed.value
        ?.filter(({ until }) => until === undefined)
        .map(({ name }) => ({ name, lane: MAIN_LANE, since: 0 })) ?? null,
    );
  }

  /** Tells the region what it may let go of. Stored first, so that it never gets ahead of this. */
  async report(): Promise<void> {
    const { region, reader } = this.#spec;
    for (const lane of this.#finishedHistories()) {
      const { window, unpinning, historyProgress } = this.#position;
      this.#position = {
        ...this.#position,
        window: {
          ...window,
          lanes: window.lanes.map((it) => (it === lane ? { ...it, history: null } : it)),
        },
        unpinning: [...unpinning, lane.id],
        historyProgress:
          lane.id === MAIN_LANE ? (lane.history?.greatestProgress ?? 0) : historyProgress,
      };
    }
    for (let side = caughtUpLane(this.window); side; side = caughtUpLane(this.window)) {
      const { lanes } = this.window;
      this.window = { ...this.window, lanes: lanes.filter((lane) => lane !== side) };
      this.#follow(handOverNames(this.#followed.value ?? [], side, lanes[0]));
    }
    this.save();
    const index = committedIndex(this.window);
    if (this.#readsLog && index !== this.#reported) {
      await this.#region.report(region, reader.id, this.#position.epoch, index);
      this.#reported = index;
    }
    for (const lane of this.#position.unpinning) {
      this.stalls.forget(lane);
      await this.#history.close(this.#spec, lane);
    }
    if (this.#position.unpinning.length === 0) return;
    this.#position = { ...this.#position, unpinning: [] };
    this.save();
  }

  /** Frees the entries that have been handed out, and starts reading those that come next. */
  readAhead(): void {
    const inLog = this.window.lanes.filter((lane) => !hasHistoryToRead(lane));
    this.tail.retain(inLog.map(({ next }) => next));
    if (this.#readsLog && inLog.length > 0) this.tail.prefetch(inLog[0].next);
  }

  #finishedHistories(): Lane[] {
    return this.window.lanes.filter((lane) => lane.history && !isInHistory(this.window, lane));
  }

  #follow(followed: readonly Followed[] | null): void {
    this.#followed.set(followed);
    this.#scopes = null;
    this.save();
  }

  /** Gives newly listed names a lane with history of its own, or lets the main lane take them from now. */
  async #add(names: readonly string[]): Promise<Followed[]> {
    if (names.length === 0 || !this.#readsLog) return [];
    const { model } = this.#spec.reader.selection;
    // Nothing of them can be here, so this region is spared a flush.
    if (!scopeOfNames(model, names).mayTouch(model, this.#position.start.database)) {
      return names.map((name) => ({ name, lane: MAIN_LANE, since: 0 }));
    }
    if (!this.#spec.backfills) {
      const since = (await this.locate({ to: "latest" })) ?? 0;
      return names.map((name) => ({ name, lane: MAIN_LANE, since }));
    }
    // Listed for release before it is made, so that a crash here leaves no pin behind.
    const { nextLane: id, unpinning } = this.#position;
    this.#position = { ...this.#position, nextLane: id + 1, unpinning: [...unpinning, id] };
    this.save();
    const pinned = await this.#history.open(this.#spec, id, true);
    if (!pinned) return [];
    const lane = { id, next: pinned.handover + 1, history: historyAt(pinned, pinned.handover) };
    const window = { ...this.window, lanes: [...this.window.lanes, lane] };
    this.#position = { ...this.#position, window, unpinning };
    return names.map((name) => ({ name, lane: id, since: 0 }));
  }

  #scopeAt(lane: number, index: number): ReturnType<LaneScopes["at"]> {
    const { reader, principal } = this.#spec;
    this.#scopes ??= new LaneScopes(
      selectedWithin(reader.selection, readScope(principal)),
      reader.selection.model,
      this.#followed.value,
    );
    return this.#scopes.at(lane, index);
  }

  async #cut(lane: Lane, looking: Looking): Promise<Item | Rejected | null> {
    const { id, next } = lane;
    if (hasHistoryToRead(lane)) {
      const { step, cursor: from } = lane.history;
      const read = (): Promise<Item | Rejected> => this.#readHistory({ lane: id, step, from });
      return id === MAIN_LANE ? read() : this.stalls.attempt(id, read);
    }
    if (!this.#readsLog) return null;
    const { tail } = this;
    let entry = tail.at(next);
    if (!entry) {
      if (next > tail.lastIndex && tail.watching && !looking.fresh) return null;
      tail.retain(this.window.lanes.map((it) => it.next));
      const first = await tail.fill(next, looking.watch);
      if (first > next)
        return { span: { kind: "log", lane: id, first: next, last: first - 1 }, content: null };
      entry = tail.at(next);
      if (!entry) return null;
    }
    const gathering = looking.gathering(tail.lastIndex - next + 1);
    return cutLog(
      this.#spec,
      id,
      entry,
      (index) => tail.at(index),
      (index) => this.#scopeAt(id, index),
      gathering,
    );
  }

  #readHistory(place: Place): Promise<Item | Rejected> {
    const { catalogVersion = 0 } = laneOf(this.window, place.lane).history ?? {};
    return this.#history.read(this.#spec, place, this.#scopeAt(place.lane, 0), catalogVersion);
  }

  async #rereadLog(span: LogSpan): Promise<Item | null> {
    const lane = this.window.lanes.some(({ id }) => id === span.lane) ? span.lane : MAIN_LANE;
    const frames: TabletFrame[] = [];
    let item: Item | null = null;
    for (let index = span.first; index <= span.last; index++) {
      const entry = await this.#entry(index, span.first === span.last);
      const content =
        entry &&
        contentOf(this.#spec, entry, this.#scopeAt(lane, lane === span.lane ? index : Infinity));
      if (!entry || !content) continue;
      if (content.kind === "tablets") for (const frame of content.frames) frames.push(frame);
      const earliest: Pick<Item, "origin" | "writtenAt"> = item ?? entry;
      const { origin, writtenAt } = earliest;
      const catalogVersion: number = Math.max(item?.catalogVersion ?? 0, entry.catalogVersion);
      item = {
        span,
        origin,
        catalogVersion,
        writtenAt,
        content: content.kind === "tablets" ? { kind: "tablets", frames } : content,
      };
    }
    return item;
  }

  async #entry(index: number, alone: boolean): Promise<LogEntry | undefined> {
    const atHand = this.tail.at(index);
    if (atHand) return atHand;
    await this.tail.fill(index, false, alone ? 0 : undefined);
    return this.tail.at(index);
  }
}

function historyAt(pinned: Pinned, heldIndex: number): Lane["history"] {
  return { ...pinned, heldIndex, greatestProgress: 0, step: 0, cursor: null };
}
