import { readScope } from "../../core/auth/checks.ts";
import { ROOT } from "../../core/auth/grants.ts";
import type { Change } from "../../core/catalog/schema.ts";
import { inGroups } from "../../core/catalog/series.ts";
import {
  committedIndex,
  isPending,
  pass,
  rangeOfSpan,
  remainingHistory,
} from "../../core/commit/window.ts";
import { ENTRY_BYTES_MAX } from "../../core/limits.ts";
import { judgeHeader } from "../../core/pattern/filter.ts";
import { intersectScopes, scopeOfNames } from "../../core/pattern/scope.ts";
import { captureChange } from "../../core/pipe/capture.ts";
import { stillAmong } from "../../core/pipe/redrive.ts";
import type { DeliveryState, IndexRange } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { settingsOf } from "../../core/settings.ts";
import { fileName } from "../../core/storage/manifest.ts";
import { ALL_TIME } from "../../core/time.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { keepCurrentCells } from "../../storage/index.ts";
import { earliest } from "../common/alarm.ts";
import { Document } from "../common/document.ts";
import { catalogOf, metadataTaskOf, regionAt } from "../common/stubs.ts";
import { Feed } from "../feed/feed.ts";
import { type FeedSpec, type Item, takesOrigin } from "../feed/item.ts";
import type { Gathering } from "../feed/log-items.ts";
import type { Offer } from "../feed/roles.ts";
import { openSource, seriesIn } from "../region/source.ts";
import { type Cargo, framesOf, refuseUnreadable, sizeOf } from "./cargo.ts";
import { type Clearance, readerOf, type TaskSpec, type TaskStatus } from "./contract.ts";
import { BATCH_EVENTS_MAX, Courier, type Outgoing } from "./courier.ts";
import type { Errand, Host, Job } from "./job.ts";
import { LineUp } from "./line-up.ts";
import type { Outlet } from "./outlet.ts";
import { Processing } from "./processing.ts";

export type RegionTaskSpec = TaskSpec & { readonly region: RegionRef };

const ONE_ENTRY: Gathering = { entries: 1, bytes: 0 };
const ENTRIES_PER_EVENT_MAX = 4096;
const SERIES_PER_EVENT = 256;
/** Goes round again at once: something moved, but there is nothing to send yet. */
const CARRY_ON: Errand = async () => () => {};

function feedSpecOf(
  { pipe, region, principal, names }: RegionTaskSpec,
  takesFiles: boolean,
): FeedSpec {
  const { config } = pipe;
  const { orderByFlushTime, inclusion } = config;
  return {
    reader: readerOf(pipe),
    region,
    // A pipe that must not skip sees everything, so that it can stop at what it may not send.
    principal: config.skipIfNoPrivileges ? principal : ROOT,
    names,
    backfills: config.discovery?.backfill ?? false,
    beginning: config.history ? "flushed" : "now",
    rules: {
      orderByFlushTime,
      inserts: inclusion.includes("data.insert"),
      deletions: inclusion.includes("data.delete"),
    },
    historyRange: config.historyRange,
    wholeFiles: takesFiles && config.skipIfNoPrivileges && "unless-attributes",
    forwards: config.forwarding,
    changes: "all",
  };
}

/** The batch that is being put together. */
interface Filling {
  readonly since: number;
  bytes: number;
}

/** Sends one region's history and log. */
export class RegionJob implements Job {
  readonly courier: Courier;
  readonly #host: Host;
  readonly #feed: Feed<Outgoing>;
  readonly #lineUp: LineUp;
  /** Patterns whose existing series are still to be sent ahead of their data. */
  readonly #seriesOwed: Document<readonly string[]>;
  #spec: RegionTaskSpec;
  #processing: Processing | null;
  #filling: Filling | null = null;
  #lingerUntil: number | null = null;

  constructor(host: Host, spec: RegionTaskSpec, feed: Feed<Outgoing>) {
    const { storage } = host.ctx;
    this.#host = host;
    this.#spec = spec;
    this.#feed = feed;
    this.#processing = this.#openProcessing();
    this.#lineUp = new LineUp(
      storage,
      feed.position.start.catalogVersion,
      (version) => metadataTaskOf(host.env, spec.pipe.id).arrive(spec.region, version),
      () => this.courier.depot.releaseHeld(),
    );
    this.#seriesOwed = new Document<readonly string[]>(
      storage,
      "series-owed",
      feed.position.start.hasHistory ? ["root.**"] : [],
    );
    this.courier = new Courier(
      host,
      {
        get window() {
          return feed.window;
        },
        set window(window) {
          feed.window = window;
        },
        save: () => feed.save(),
        reread: async (span) => {
          const item = await feed.reread(span);
          return item && this.#cargoOf(item);
        },
        refresh: (cargo) => this.#refresh(cargo),
        holds: () => this.#lineUp.holds,
      },
      spec,
    );
  }

  static resume(host: Host, spec: RegionTaskSpec): RegionJob | null {
    const feed = Feed.resume<Outgoing>(host.ctx.storage, host.env, feedSpecOf(spec, false));
    return feed && new RegionJob(host, spec, feed);
  }

  static async begin(host: Host, spec: RegionTaskSpec): Promise<RegionJob | null> {
    const feed = await Feed.begin<Outgoing>(host.ctx.storage, host.env, feedSpecOf(spec, false));
    return feed && new RegionJob(host, spec, feed);
  }

  get isDone(): boolean {
    return (
      this.#feed.isDone && this.#seriesOwed.value.length === 0 && this.#processing?.dueAt() == null
    );
  }

  get error(): string | null {
    return this.#feed.stalls.error;
  }

  get isUntidy(): boolean {
    return this.#feed.owesReport;
  }

  async change(spec: TaskSpec): Promise<void> {
    const before = this.#spec;
    const changed = { ...spec, region: before.region };
    const added = spec.names?.filter((name) => before.names && !before.names.includes(name)) ?? [];
    if (added.length > 0 && spec.pipe.config.discovery?.backfill) {
      this.#lineUp.reset();
      if (spec.pipe.dialect === "tree")
        this.#seriesOwed.set([...new Set([...this.#seriesOwed.value, ...added])]);
    }
    await this.#feed.change(feedSpecOf(changed, false));
    this.#spec = changed;
    this.#processing = this.#openProcessing();
    this.courier.change(spec);
  }

  clear(clearance: Clearance): void {
    this.#lineUp.accept(clearance);
  }

  offer(offer: Offer, isReading: boolean): boolean {
    return this.#feed.tail.accept(offer, isReading);
  }

  async next(): Promise<Errand | null> {
    const { courier } = this;
    this.#lingerUntil = null;
    if (courier.isIdle) {
      const { passed } = this.#lineUp;
      if (this.#isGated(passed) && !(await this.#lineUp.arrive(passed))) return null;
      await this.#sendOwedSeries();
      courier.takeRedriven();
      if (courier.isIdle) this.#filling = { since: Date.now(), bytes: 0 };
    }
    const filling = this.#filling;
    if (filling) {
      const outlet = await courier.outlet();
      const lookedAt = Date.now();
      const gate = await this.#fill(filling, outlet);
      if (courier.isIdle) {
        this.#lingerUntil = this.#feed.stalls.retryAfter(lookedAt);
        const mayGoOn = gate === null ? this.#feed.isBehind : await this.#lineUp.arrive(gate);
        return mayGoOn ? CARRY_ON : null;
      }
      const until = filling.since + outlet.batching.maxDelayMs;
      if (
        gate === null &&
        this.#feed.spec.reader.followsLog &&
        !this.#isFull(filling, outlet) &&
        Date.now() < until
      ) {
        this.#lingerUntil = until;
        return this.#feed.isBehind ? CARRY_ON : null;
      }
      this.#filling = null;
    }
    return courier.next();
  }

  dueAt(): number | null {
    return earliest(this.#lingerUntil, this.#processing?.dueAt() ?? null);
  }

  tidy(): Promise<void> {
    return this.#feed.report();
  }

  async status(): Promise<Omit<TaskStatus, "parked" | "lastError">> {
    await this.#catchUp();
    const { window, tail, position, spec } = this.#feed;
    const historyRemaining = remainingHistory(window);
    const next = Math.min(...window.lanes.map((lane) => lane.next));
    const unread = spec.reader.followsLog ? Math.max(0, tail.lastIndex + 1 - next) : 0;
    const open = window.open.reduce(
      (sum, { span }) => sum + (span?.kind === "log" ? span.last - span.first + 1 : 0),
      0,
    );
    const owed = this.#owesSeries ? 1 : 0;
    return {
      remainingEvents: historyRemaining + unread + open + owed + this.courier.depot.counts.unparked,
      progressIndex: committedIndex(window),
      historyRemaining,
      historyProgressIndex: position.historyProgress,
    };
  }

  async stateOf(range: IndexRange): Promise<DeliveryState> {
    await this.#catchUp();
    return (
      this.courier.depot.stateOf(range) ??
      (isPending(this.#feed.window, range) ? "pending" : "done")
    );
  }

  get #owesSeries(): boolean {
    return (
      this.#seriesOwed.value.length > 0 &&
      this.#spec.pipe.config.inclusion.includes("schema.timeseries.ordinary.create")
    );
  }

  #isGated(catalogVersion: number): boolean {
    return this.#spec.pipe.metadataAfter !== null && !this.#lineUp.isCleared(catalogVersion);
  }

  #isFull({ bytes }: Filling, { batching }: Outlet): boolean {
    const events = this.#feed.window.open.length;
    return bytes >= batching.sizeBytes || events >= (batching.enabled ? BATCH_EVENTS_MAX : 1);
  }

  #openProcessing(): Processing | null {
    const { attributes, dialect } = this.#spec.pipe;
    const { precision } = settingsOf(this.#host.env);
    return Processing.open(this.#host.ctx.storage, attributes.processor, { dialect, precision });
  }

  /** Status must not count what the pipe will only pass over, also while it is stopped. */
  async #catchUp(): Promise<void> {
    await this.#feed.catchUp(
      () => ONE_ENTRY,
      (item) =>
        item.content.kind === "change" &&
        !this.#isGated(item.catalogVersion) &&
        this.#changeOf(item) === null,
    );
  }

  async #sendOwedSeries(): Promise<void> {
    const patterns = this.#seriesOwed.value;
    if (patterns.length === 0) return;
    const { region, pipe, principal, names } = this.#spec;
    const devices = this.#owesSeries ? await seriesIn(this.#host.env, region, patterns) : [];
    const scope = intersectScopes(
      readScope(principal),
      ...(names ? [scopeOfNames(pipe.dialect, names)] : []),
    );
    const { database } = this.#feed.position.start;
    const all = captureChange(pipe.config, { kind: "create-series", database, devices }, scope);
    for (const group of all?.kind === "create-series"
      ? inGroups(all.devices, SERIES_PER_EVENT)
      : []) {
      const change: Change = { kind: "create-series", database, devices: group };
      this.courier.keep({ payload: { type: "change", change }, origin: [] });
    }
    this.#seriesOwed.set([]);
    this.#feed.save();
  }

  /** Adds events until the batch is full or none is at hand. Gives the least version that a lane waits for. */
  async #fill(filling: Filling, outlet: Outlet): Promise<number | null> {
    const feed = this.#feed;
    const processing = this.#processing;
    const { batching, takesFiles } = outlet;
    feed.wantFiles(feedSpecOf(this.#spec, takesFiles && !processing).wholeFiles);
    const gathering = batching.enabled
      ? { entries: ENTRIES_PER_EVENT_MAX, bytes: Math.min(batching.sizeBytes, ENTRY_BYTES_MAX) }
      : ONE_ENTRY;
    const gates = new Map<number, number>();
    const processed: { cargo: Cargo; range?: IndexRange }[] = [];
    try {
      for (let items = 0; items < BATCH_EVENTS_MAX && !this.#isFull(filling, outlet); items++) {
        const item = await feed.peek({
          fresh: false,
          watch: true,
          gathering: () => gathering,
          skips: gates,
        });
        if (!item) break;
        const { span, catalogVersion } = item;
        if (this.#isGated(catalogVersion)) {
          gates.set(span.lane, catalogVersion);
          continue;
        }
        const cargo = await this.#cargoOf(item);
        filling.bytes += cargo ? sizeOf(cargo) : 0;
        if (cargo && !processing) this.courier.add(cargo, span);
        else {
          if (cargo && processing)
            processed.push({
              cargo: this.#process(processing, cargo),
              range: rangeOfSpan(feed.window, span),
            });
          feed.window = pass(feed.window, span);
        }
      }
      if ((processing?.dueAt() ?? Number.POSITIVE_INFINITY) <= Date.now()) {
        processed.push({
          cargo: { payload: { type: "insert", frames: processing?.emitDue() ?? [] }, origin: [] },
        });
      }
    } finally {
      // A processor cannot be run over the same input twice, so its output is stored, and that in
      // one transaction with its state and the progress.
      for (const { cargo, range } of processed) {
        if (cargo.payload.type !== "insert" || cargo.payload.frames.length > 0)
          this.courier.keep(cargo, range);
      }
      if (processed.length > 0) {
        processing?.save();
        feed.save();
      }
      feed.readAhead();
    }
    return gates.size > 0 && !this.#isFull(filling, outlet) ? Math.min(...gates.values()) : null;
  }

  #process(processing: Processing, cargo: Cargo): Cargo {
    if (cargo.payload.type !== "insert") return cargo;
    const frames = processing.process(cargo.payload.frames, this.#feed.position.start.database);
    return { ...cargo, payload: { type: "insert", frames } };
  }

  /** The catalog's changes are the metadata task's to send: here they only mark a place. */
  #changeOf({ span, content, origin, catalogVersion }: Item): Change | null {
    if (content.kind !== "change") return null;
    if (span.kind === "log" && content.change.kind !== "create-series") {
      this.#lineUp.pass(catalogVersion);
      return null;
    }
    const scope = intersectScopes(content.scope, readScope(this.#spec.principal));
    return takesOrigin(this.#feed.spec, origin)
      ? captureChange(this.#spec.pipe.config, content.change, scope)
      : null;
  }

  async #cargoOf(item: Item): Promise<Cargo | null> {
    const { content, origin, span } = item;
    if (content.kind === "change") {
      const change = this.#changeOf(item);
      return change && { payload: { type: "change", change }, origin };
    }
    if (content.kind === "file") {
      const bytes = await this.#feed.exportFile(content.file.id, span.lane);
      const { database } = this.#feed.position.start;
      return (
        bytes && {
          payload: { type: "file", name: fileName(content.file), database, bytes },
          origin,
        }
      );
    }
    const { pipe, principal } = this.#spec;
    const readable = readScope(principal);
    if (
      !pipe.config.skipIfNoPrivileges &&
      content.frames.some(({ header }) => judgeHeader(header, readable, ALL_TIME) !== "all")
    ) {
      refuseUnreadable(principal);
    }
    return { payload: { type: "insert", frames: content.frames }, origin };
  }

  async #refresh(cargo: Cargo): Promise<Cargo | null> {
    const { payload } = cargo;
    const { env } = this.#host;
    const { region } = this.#spec;
    if (payload.type === "change" && payload.change.kind === "create-series") {
      const patterns = payload.change.devices.map(({ device }) => `${device}.*`);
      const devices = stillAmong(payload.change.devices, await seriesIn(env, region, patterns));
      const change = { ...payload.change, devices };
      return devices.length > 0 ? { ...cargo, payload: { type: "change", change } } : null;
    }
    if (payload.type !== "insert" || this.#processing?.derivesValues) return cargo;
    // A region hears of a new table or column only when asked, and their cells would count as gone.
    const version = await catalogOf(env).version();
    const opened =
      (await regionAt(env, region).files(region)) && (await openSource(env, region, version));
    if (!opened) {
      // Its database is gone. Whether the receiver's copy is gone too depends on what the pipe carries.
      return this.#spec.pipe.config.inclusion.includes("schema.database.drop") ? null : cargo;
    }
    const frames = framesOf(
      await keepCurrentCells(payload.frames.map(decodeTablet), opened.source, opened.database),
    );
    return frames.length > 0 ? { ...cargo, payload: { type: "insert", frames } } : null;
  }
}
