import { readScope } from "../../core/auth/checks.ts";
import type { LogEntry, TabletFrame } from "../../core/log-entry.ts";
import { exactPatterns } from "../../core/pattern/exact.ts";
import { selectedWithin } from "../../core/pattern/filter.ts";
import { narrowToScope } from "../../core/pattern/scope.ts";
import { MAIN_LANE } from "../../core/reader.ts";
import { type Backoff, backOff } from "../../core/retry.ts";
import type { Scope } from "../../core/selection.ts";
import { Document } from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import { regionAt } from "../../rpc/region.ts";
import { seriesEverIn, seriesSince } from "../../rpc/region-data.ts";
import { LaneScopes } from "../progress/lane-scopes.ts";
import type { Followed } from "../progress/lanes.ts";
import { pointsAt, type Widening, waitsForOlder } from "../progress/widening.ts";
import {
  hasHistoryToRead,
  type Lane,
  type LogSpan,
  laneOf,
  type Span,
  type Window,
} from "../progress/window.ts";
import { HistoryReader, type Place } from "./history.ts";
import type { Content, FeedSpec, Item, Rejected } from "./item.ts";
import { pointBoundsOf, withPoints } from "./item.ts";
import { type BatchLimits, contentOf, cutLog } from "./log-items.ts";
import { Prefetch } from "./prefetch.ts";

export interface ReadOptions {
  /** Asks the region even when it has promised to tell: an offer may be on its way. */
  readonly fresh: boolean;
  /** Asks for offers when it reaches the end of the log. */
  readonly watch: boolean;
  /** The ids of lanes that are to wait. */
  readonly skips?: { has(lane: number): boolean };
  /** `backlog` is how many entries are known to lie ahead. */
  batchLimits(backlog: number): BatchLimits;
}

/** Reads what each lane selects, from its files or from the log. It never moves the window. */
export class LaneReader {
  readonly prefetch: Prefetch;
  /** By lane: backfills whose files cannot be read. Each waits by itself, so that the others go on. */
  readonly backoffs = new Map<number, Backoff>();
  readonly history: HistoryReader;
  readonly #env: Env;
  readonly #window: () => Window<unknown>;
  readonly #followed: Document<readonly Followed[] | null>;
  readonly #widenings: Document<readonly Widening[]>;
  #spec: FeedSpec;
  #scopes: LaneScopes | null = null;

  constructor(
    storage: DurableObjectStorage,
    env: Env,
    spec: FeedSpec,
    window: () => Window<unknown>,
  ) {
    this.prefetch = new Prefetch(regionAt(env, spec.region), spec.region, spec.reader.id, () =>
      window().lanes.flatMap(({ passed }) => passed ?? []),
    );
    this.history = new HistoryReader(storage, env);
    this.#env = env;
    this.#window = window;
    this.#followed = new Document<readonly Followed[] | null>(storage, "followed", null);
    this.#widenings = new Document<readonly Widening[]>(storage, "widenings", []);
    this.#spec = spec;
  }

  get spec(): FeedSpec {
    return this.#spec;
  }

  /** Which lane carries each discovered name; null without a discovery. */
  get followed(): readonly Followed[] | null {
    return this.#followed.value;
  }

  get widenings(): readonly Widening[] {
    return this.#widenings.value;
  }

  set widenings(widenings: readonly Widening[]) {
    if (widenings !== this.widenings) this.#scopes = null;
    this.#widenings.set(widenings);
  }

  get readsLog(): boolean {
    return this.#spec.reader.followsLog && !this.prefetch.gone;
  }

  hasMoreIn(lane: Lane): boolean {
    if (this.#waits(lane)) return false;
    if (hasHistoryToRead(lane)) return !this.#backsOff(lane.id);
    return this.readsLog && lane.next <= this.prefetch.lastIndex;
  }

  /** Takes on a spec that may select something else. */
  change(spec: FeedSpec): void {
    this.#spec = spec;
    this.#scopes = null;
  }

  wantFiles(wholeFiles: FeedSpec["wholeFiles"]): void {
    if (wholeFiles !== this.#spec.wholeFiles) this.#spec = { ...this.#spec, wholeFiles };
  }

  follow(followed: readonly Followed[] | null): void {
    this.#followed.set(followed);
    this.#scopes = null;
  }

  /** The lane's next span; null when there is none for now. */
  async cut(lane: Lane, options: ReadOptions): Promise<Item | Rejected | null> {
    const { id, next } = lane;
    if (this.#waits(lane)) return null;
    if (hasHistoryToRead(lane)) {
      const { step, cursor: from } = lane.history;
      const place = { lane: id, step, from };
      return id === MAIN_LANE ? this.#readHistory(place) : this.#readBackfill(place);
    }
    if (!this.readsLog) return null;
    const { prefetch } = this;
    let entry = prefetch.at(next);
    if (!entry) {
      if (prefetch.watch.isWaitingFor(next) && !options.fresh) return null;
      prefetch.retain(this.#window().lanes.map((it) => it.next));
      const first = await prefetch.fill(next, options.watch);
      if (first > next)
        return { span: { kind: "log", lane: id, first: next, last: first - 1 }, content: null };
      entry = prefetch.at(next);
      if (!entry) return null;
    }
    const batchLimits = options.batchLimits(prefetch.lastIndex - next + 1);
    const found = cutLog(
      id,
      entry,
      (index) => prefetch.at(index),
      (it) => this.#contentAt(lane, it, it.index),
      batchLimits,
    );
    return found.content ? this.#withExactDeletion(found) : found;
  }

  async reread(span: Span): Promise<Item | null> {
    const found = span.kind === "log" ? await this.#rereadLog(span) : await this.#readHistory(span);
    return found?.content ? found : null;
  }

  exportFile(fileId: number, lane: number): Promise<Uint8Array | null> {
    const found = this.#window().lanes.find(({ id }) => id === lane);
    const spec = found ? this.#specAt(lane, 0) : this.#spec;
    const scope = found
      ? this.#scopeAt(lane, 0)
      : this.#scopeAt(MAIN_LANE, Number.POSITIVE_INFINITY);
    return this.history.export(spec, found?.history ? lane : null, fileId, scope);
  }

  #backsOff(lane: number): boolean {
    return (this.backoffs.get(lane)?.retryAt ?? 0) > Date.now();
  }

  async #readBackfill(place: Place): Promise<Item | Rejected | null> {
    const { lane } = place;
    if (this.#backsOff(lane)) return null;
    try {
      const found = await this.#readHistory(place);
      this.backoffs.delete(lane);
      return found;
    } catch (error) {
      this.backoffs.set(lane, backOff(this.backoffs.get(lane), error, Date.now()));
      return null;
    }
  }

  #waits(lane: Lane): boolean {
    return waitsForOlder(this.widenings, this.#window().lanes, lane, this.readsLog);
  }

  /** What `lane` takes of an entry, with the bounds that it has at `index`. */
  #contentAt({ id, history }: Lane, entry: LogEntry, index: number): Content | null {
    if (entry.kind === "insert" && index <= (history?.handover ?? 0)) return null;
    return contentOf(this.#specAt(id, index), entry, this.#scopeAt(id, index));
  }

  #specAt(lane: number, index: number): FeedSpec {
    const { spec, widenings } = this;
    if (widenings.length === 0) return spec;
    return withPoints(spec, pointsAt(pointBoundsOf(spec), widenings, lane, index));
  }

  #scopeAt(lane: number, index: number): Scope {
    const { reader, principal } = this.#spec;
    this.#scopes ??= new LaneScopes(
      selectedWithin(reader.selection, readScope(principal)),
      reader.selection.model,
      this.#followed.value,
      this.widenings,
    );
    return this.#scopes.at(lane, index);
  }

  #readHistory(place: Place): Promise<Item | Rejected> {
    const { catalogVersion = 0 } = laneOf(this.#window(), place.lane).history ?? {};
    const spec = this.#specAt(place.lane, 0);
    return this.history.read(spec, place, this.#scopeAt(place.lane, 0), catalogVersion);
  }

  async #rereadLog(span: LogSpan): Promise<Item | null> {
    const { lanes } = this.#window();
    const lane = lanes.find(({ id }) => id === span.lane) ?? lanes[0];
    const frames: TabletFrame[] = [];
    let item: Item | null = null;
    for (let index = span.first; index <= span.last; index++) {
      const entry = await this.#entry(index, span.first === span.last);
      const content =
        entry && this.#contentAt(lane, entry, lane.id === span.lane ? index : Infinity);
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
    return item && this.#withExactDeletion(item);
  }

  /** A consumer applies a deletion as it stands, so its patterns must match only what the lane has. */
  async #withExactDeletion(item: Item): Promise<Item> {
    const { content } = item;
    if (this.#spec.changes !== "deletions" || content.kind !== "change") return item;
    const { change, scope } = content;
    if (change.kind !== "delete" || change.deletion.model !== "tree") return item;
    const patterns = await exactPatterns(
      narrowToScope(change.deletion.patterns, scope),
      scope,
      // The consumer may hold points from this region of devices that have since moved.
      (loose) =>
        seriesSince(this.#env, this.#spec.region, (it) => seriesEverIn(this.#env, it, loose)),
    );
    const exact = { ...change, deletion: { ...change.deletion, patterns } };
    return { ...item, content: { ...content, change: exact } };
  }

  async #entry(index: number, alone: boolean): Promise<LogEntry | undefined> {
    const atHand = this.prefetch.at(index);
    if (atHand) return atHand;
    await this.prefetch.fill(index, false, alone ? 0 : undefined);
    return this.prefetch.at(index);
  }
}
