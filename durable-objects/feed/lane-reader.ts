import { readScope } from "../../core/auth/checks.ts";
import { LaneScopes } from "../../core/commit/lane-scopes.ts";
import type { Followed } from "../../core/commit/lanes.ts";
import {
  hasHistoryToRead,
  type Lane,
  type LogSpan,
  laneOf,
  type Span,
  type Window,
} from "../../core/commit/window.ts";
import type { LogEntry, TabletFrame } from "../../core/log/entry.ts";
import { selectedWithin } from "../../core/pattern/filter.ts";
import type { Scope } from "../../core/selection.ts";
import { Document } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { regionAt } from "../common/stubs.ts";
import { MAIN_LANE } from "../region/reading.ts";
import { HistoryReader, type Place } from "./history.ts";
import type { FeedSpec, Item, Rejected } from "./item.ts";
import { contentOf, cutLog, type Gathering } from "./log-items.ts";
import { LogTail } from "./log-tail.ts";
import { Stalls } from "./stalls.ts";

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

/** Reads what each lane selects, from its files or from the log. It never moves the window. */
export class LaneReader {
  readonly tail: LogTail;
  readonly stalls = new Stalls();
  readonly history: HistoryReader;
  readonly #window: () => Window<unknown>;
  readonly #followed: Document<readonly Followed[] | null>;
  #spec: FeedSpec;
  #scopes: LaneScopes | null = null;

  constructor(
    storage: DurableObjectStorage,
    env: Env,
    spec: FeedSpec,
    window: () => Window<unknown>,
  ) {
    this.tail = new LogTail(regionAt(env, spec.region), spec.region, spec.reader.id);
    this.history = new HistoryReader(storage, env);
    this.#window = window;
    this.#followed = new Document<readonly Followed[] | null>(storage, "followed", null);
    this.#spec = spec;
  }

  get spec(): FeedSpec {
    return this.#spec;
  }

  /** Which lane carries each discovered name; null without a discovery. */
  get followed(): readonly Followed[] | null {
    return this.#followed.value;
  }

  get readsLog(): boolean {
    return this.#spec.reader.followsLog && !this.tail.gone;
  }

  hasMoreIn(lane: Lane): boolean {
    if (hasHistoryToRead(lane)) return !this.stalls.has(lane.id);
    return this.readsLog && lane.next <= this.tail.lastIndex;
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
  async cut(lane: Lane, looking: Looking): Promise<Item | Rejected | null> {
    const { id, next } = lane;
    if (hasHistoryToRead(lane)) {
      const { step, cursor: from } = lane.history;
      const read = (): Promise<Item | Rejected> => this.#readHistory({ lane: id, step, from });
      return id === MAIN_LANE ? read() : this.stalls.attempt(id, read);
    }
    if (!this.readsLog) return null;
    const { tail } = this;
    let entry = tail.at(next);
    if (!entry) {
      if (tail.watch.isWaitingFor(next) && !looking.fresh) return null;
      tail.retain(this.#window().lanes.map((it) => it.next));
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

  async reread(span: Span): Promise<Item | null> {
    const found = span.kind === "log" ? await this.#rereadLog(span) : await this.#readHistory(span);
    return found?.content ? found : null;
  }

  exportFile(fileId: number, lane: number): Promise<Uint8Array | null> {
    const found = this.#window().lanes.find(({ id }) => id === lane);
    const scope = found
      ? this.#scopeAt(lane, 0)
      : this.#scopeAt(MAIN_LANE, Number.POSITIVE_INFINITY);
    return this.history.export(this.#spec, found?.history ? lane : null, fileId, scope);
  }

  #scopeAt(lane: number, index: number): Scope {
    const { reader, principal } = this.#spec;
    this.#scopes ??= new LaneScopes(
      selectedWithin(reader.selection, readScope(principal)),
      reader.selection.model,
      this.#followed.value,
    );
    return this.#scopes.at(lane, index);
  }

  #readHistory(place: Place): Promise<Item | Rejected> {
    const { catalogVersion = 0 } = laneOf(this.#window(), place.lane).history ?? {};
    return this.history.read(this.#spec, place, this.#scopeAt(place.lane, 0), catalogVersion);
  }

  async #rereadLog(span: LogSpan): Promise<Item | null> {
    const lane = this.#window().lanes.some(({ id }) => id === span.lane) ? span.lane : MAIN_LANE;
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
