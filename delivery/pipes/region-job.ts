import { ENTRY_BYTES_MAX } from "../../core/limits.ts";
import type { DeliveryState, IndexRange, Offer, WrittenRange } from "../../core/reader.ts";
import type { Refill } from "../../core/replication/marks.ts";
import { withRefill } from "../../core/replication/marks.ts";
import { earliest } from "../../platform/alarm.ts";
import { isolateMemory } from "../../platform/budget.ts";
import { Feed } from "../feed/feed.ts";
import { framesOf } from "../feed/item.ts";
import type { BatchLimits } from "../feed/log-items.ts";
import { Processing } from "../processing.ts";
import {
  committedIndex,
  hasHistoryToRead,
  openEntries,
  pass,
  rangeOfSpan,
  remainingHistory,
} from "../progress/window.ts";
import { Succession } from "../succession.ts";
import type { Job, Step } from "../task.ts";
import { CONTINUE, REPORT_DELAY_MS } from "../task.ts";
import { BarrierAlignment } from "./barrier-alignment.ts";
import { type CapturedEvent, sizeOf } from "./captured-event.ts";
import type {
  BarrierPosition,
  Host,
  Progress,
  RegionTaskSpec,
  TaskSpec,
  Watermark,
} from "./contract.ts";
import { metadataTaskOf } from "./contract.ts";
import type { EventDeadLetters } from "./dead-letters.ts";
import { EventCapture, feedSpecOf } from "./event-capture.ts";
import type { Outgoing } from "./events.ts";
import { mayGainSchema } from "./gained-schema.ts";
import type { OpenSink } from "./open-sink.ts";
import { OwedSeries } from "./owed-series.ts";
import { narrowToCurrent } from "./redrive.ts";
import { describeGap, obstacleTo, passOnAttributes, refillRegion } from "./refill.ts";
import { Sender } from "./sender.ts";

/** A batch grows beyond this only while the isolate has room for it. */
const UNCOUNTED_BATCH_BYTES = ENTRY_BYTES_MAX / 4;
const ONE_ENTRY: BatchLimits = { entries: 1, bytes: 0 };
const ENTRIES_PER_EVENT_MAX = 4096;
/** The batch that is being put together. */
interface Filling {
  readonly since: number;
  bytes: number;
}

/** Sends one region's history and log. */
export class RegionJob implements Job<TaskSpec> {
  readonly sender: Sender;
  readonly succession: Succession;
  readonly #host: Host;
  readonly #feed: Feed<Outgoing>;
  readonly #alignment: BarrierAlignment;
  readonly #capture: EventCapture;
  readonly #owedSeries: OwedSeries;
  #spec: RegionTaskSpec;
  #processing: Processing | null;
  #filling: Filling | null = null;
  #lingerUntil: number | null = null;
  /** For the batch that is being filled or sent. */
  readonly #memory = isolateMemory.grant("optional");

  constructor(host: Host, spec: RegionTaskSpec, feed: Feed<Outgoing>) {
    const { storage } = host.ctx;
    this.#host = host;
    this.#spec = spec;
    this.#feed = feed;
    this.#processing = this.#openProcessing();
    this.#alignment = new BarrierAlignment(
      storage,
      feed.position.start.catalogVersion,
      (position) => metadataTaskOf(host.env, spec.pipe.id).arrive(spec.region, position),
      () => this.deadLetters.releaseHeld(),
    );
    this.#capture = new EventCapture(feed, this.#alignment, () => this.#spec);
    this.#owedSeries = new OwedSeries(storage, feed.position.start.hasHistory);
    this.succession = new Succession(storage, host.env, feed, {
      isEmpty: () => this.#owesNothing && this.deadLetters.counts.unparked === 0,
      // A task that began after a switch owes nothing of the devices that left. It may be waiting
      // at a barrier for the new regions' tasks, so they must not wait for it.
      owesSchema: (index) =>
        feed.position.start.next <= index && this.#owedSeries.areDue(this.#spec),
      processing: () => this.#processing,
      catchUp: () => this.#catchUp(),
    });
    this.sender = new Sender(
      host,
      {
        position: feed,
        progress: () => committedIndex(feed.window),
        reread: async (span) => {
          const item = await feed.reread(span);
          return item && this.#capture.eventOf(item);
        },
        refresh: (event, range, key) =>
          narrowToCurrent(host.env, this.#spec, event, range, {
            database: feed.position.start.database,
            derivesValues: this.#processing?.derivesValues ?? false,
            key,
          }),
        holds: () => this.#alignment.holds,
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
    return this.#feed.isDone && this.#owesNothing;
  }

  get settled(): number {
    const { window } = this.#feed;
    return this.#nextIndex - openEntries(window) - remainingHistory(window);
  }

  get error(): string | null {
    return this.#feed.error;
  }

  get deadLetters(): EventDeadLetters {
    return this.sender.deadLetters;
  }

  idle(): Promise<void> {
    return this.sender.closeSinks();
  }

  async change(spec: TaskSpec): Promise<void> {
    const before = this.#spec;
    const changed = { ...spec, region: before.region };
    if (mayGainSchema(before, changed)) this.#alignment.reset();
    this.#owedSeries.widen(before, changed, this.#feed.position.start.database);
    await this.#feed.change(feedSpecOf(changed, false));
    this.#spec = changed;
    this.#processing = this.#openProcessing();
    this.sender.change(spec);
  }

  acceptWatermark(watermark: Watermark): void {
    this.#alignment.accept(watermark);
  }

  /** The receiver has lost what a region sent of devices that have since moved here. */
  refillMoved(refill: Refill): void {
    const { receiver } = this.sender;
    receiver.update(withRefill(receiver.state, refill));
    this.#feed.save();
  }

  offer(offer: Offer, isReading: boolean): boolean {
    return this.#feed.prefetch.accept(offer, isReading);
  }

  async next(): Promise<Step | null> {
    const { sender } = this;
    this.#lingerUntil = null;
    await this.#refill();
    await passOnAttributes(this.#spec, this.#feed, sender.receiver);
    await this.succession.wakeSuccessors();
    const check = await sender.check();
    if (check) return check;
    if (sender.isIdle) {
      this.#memory.release();
      if (!(await this.succession.mayDeliver())) return null;
      const { passed } = this.#alignment;
      if (this.#isGated(passed) && !(await this.#alignment.arrive(passed))) return null;
      await this.#sendOwedSeries();
      sender.takeRedriven();
      if (sender.isIdle) this.#filling = { since: Date.now(), bytes: 0 };
    }
    const filling = this.#filling;
    if (filling) {
      const sink = await sender.sink();
      const lookedAt = Date.now();
      let gate: BarrierPosition | null;
      try {
        gate = await this.#fill(filling, sink);
      } catch (error) {
        if (sender.isIdle) throw error;
        // What could be read does not wait for what cannot. The next batch meets the error.
        this.#filling = null;
        return sender.next();
      }
      if (sender.isIdle) {
        this.#lingerUntil = this.#feed.retryAfter(lookedAt);
        const mayGoOn =
          gate === null
            ? this.#feed.isBehind
            : await this.#alignment.arrive(gate.wanted, gate.reached);
        return mayGoOn ? CONTINUE : null;
      }
      const until = filling.since + sink.batching.maxDelayMs;
      if (
        gate === null &&
        this.#feed.spec.reader.followsLog &&
        !this.#isFull(filling, sink) &&
        Date.now() < until
      ) {
        this.#lingerUntil = until;
        return this.#feed.isBehind ? CONTINUE : null;
      }
      this.#filling = null;
    }
    return sender.next();
  }

  dueAt(): number | null {
    const { succession } = this;
    // After a restart a successor asks anew, and its processor's output waits with it.
    const outputAt = succession.isWaiting ? null : (this.#processing?.dueAt ?? null);
    return earliest(
      this.#lingerUntil,
      outputAt,
      succession.dueAt,
      this.sender.receiver.lateRefillAt,
    );
  }

  checkpoint(): Promise<void> {
    return this.#feed.report();
  }

  checkpointAt(): number | null {
    return this.#feed.owesReport ? Date.now() + REPORT_DELAY_MS : null;
  }

  async status(): Promise<Progress> {
    await this.#catchUp();
    const { window, prefetch, position, spec } = this.#feed;
    const historyRemaining = remainingHistory(window);
    const unread = spec.reader.followsLog
      ? Math.max(0, prefetch.lastIndex + 1 - this.#nextIndex)
      : 0;
    const open = openEntries(window);
    const owed = this.#owedSeries.areDue(this.#spec) || this.sender.receiver.state.refill ? 1 : 0;
    return {
      remainingEvents: historyRemaining + unread + open + owed + this.deadLetters.counts.unparked,
      progressIndex: committedIndex(window),
      historyRemaining,
      historyProgressIndex: position.historyProgress,
    };
  }

  async stateOf(range: WrittenRange): Promise<DeliveryState> {
    await this.#catchUp();
    const { deadLetters } = this;
    const { clock } = range;
    // What a processor makes cannot be traced to one write.
    if (clock === undefined || this.#processing)
      return deadLetters.stateOf(range, this.#feed.window);
    return deadLetters.stateOf(range, this.#feed.window, (key) =>
      deadLetters.lacksWrite(key, clock),
    );
  }

  /** Of the lane that is furthest behind. */
  get #nextIndex(): number {
    return Math.min(...this.#feed.window.lanes.map(({ next }) => next));
  }

  get #owesNothing(): boolean {
    return this.#owedSeries.isEmpty && this.#processing?.dueAt == null;
  }

  #isGated(catalogVersion: number): boolean {
    return this.#spec.pipe.metadataAfter !== null && !this.#alignment.isCleared(catalogVersion);
  }

  #isFull({ bytes }: Filling, { batching }: OpenSink): boolean {
    const events = this.#feed.window.open.length;
    const lacksRoom = bytes > UNCOUNTED_BATCH_BYTES && !this.#memory.tryResize(bytes);
    return (
      lacksRoom ||
      bytes >= batching.sizeBytes ||
      events >= (batching.enabled ? this.sender.batchEvents : 1)
    );
  }

  #openProcessing(): Processing | null {
    const { ctx, env } = this.#host;
    return Processing.open(ctx.storage, env, this.#feed, this.#spec.pipe.attributes.processor);
  }

  /** Status must not count what the pipe will only pass over, also while it is stopped. */
  async #catchUp(): Promise<void> {
    await this.#feed.catchUp(
      () => ONE_ENTRY,
      (item) =>
        item.content.kind === "change" &&
        !this.#isGated(item.catalogVersion) &&
        // The region keeps the series of moved devices only for those who have yet to pass the switch.
        !(item.content.change.kind === "grow-database" && this.#owedSeries.areDue(this.#spec)) &&
        this.#capture.changeOf(item) === null,
    );
  }

  /** Starts sending again what a restored receiver has said that it lacks. */
  async #refill(): Promise<void> {
    const { receiver } = this.sender;
    const refill = receiver.dueRefill();
    const { gap } = receiver.state;
    if (!refill) return;
    const hasLost = refill.after !== null;
    const obstacle = obstacleTo(this.#spec, this.#processing?.derivesValues);
    if (hasLost && !obstacle) {
      this.#alignment.reset();
      this.#processing?.reset();
      if (this.#spec.pipe.config.history) this.#owedSeries.oweAll();
    }
    this.#filling = null;
    this.sender.forgetLoaded();
    const cause = obstacle
      ? hasLost && obstacle
      : await refillRegion(this.#host.env, this.#spec, this.#feed, this.succession, refill);
    receiver.update({ refill: undefined, gap: cause ? describeGap(cause) : gap });
    this.#feed.save();
  }

  async #sendOwedSeries(): Promise<void> {
    if (this.#owedSeries.isEmpty) return;
    const { database } = this.#feed.position.start;
    const index = this.#nextIndex - 1;
    for (const change of await this.#owedSeries.changes(
      this.#host.env,
      this.#spec,
      database,
      index,
    )) {
      this.sender.keep({ payload: { type: "change", change }, origin: [], isExisting: true });
    }
    this.#owedSeries.clear();
    this.#feed.save();
  }

  /** Adds events until the batch is full or none is at hand. Gives what its lanes wait for, if none can go on. */
  async #fill(filling: Filling, sink: OpenSink): Promise<BarrierPosition | null> {
    const feed = this.#feed;
    const processing = this.#processing;
    const { batching, takesFiles } = sink;
    feed.wantFiles(feedSpecOf(this.#spec, takesFiles && !processing).wholeFiles);
    const batchLimits = batching.enabled
      ? { entries: ENTRIES_PER_EVENT_MAX, bytes: Math.min(batching.sizeBytes, ENTRY_BYTES_MAX) }
      : ONE_ENTRY;
    const gates = new Map<number, number>();
    const processed: { event: CapturedEvent; range?: IndexRange }[] = [];
    try {
      for (let items = 0; !this.#isFull(filling, sink); items++) {
        if (items >= this.sender.batchEvents && feed.isBehind) break;
        const item = await feed.peek({
          fresh: false,
          watch: true,
          batchLimits: () => batchLimits,
          skips: gates,
        });
        if (!item) break;
        const { span, catalogVersion } = item;
        if (this.#isGated(catalogVersion)) {
          gates.set(span.lane, catalogVersion);
          continue;
        }
        const event = await this.#capture.eventOf(item);
        filling.bytes += event ? sizeOf(event) : 0;
        if (event && !processing) this.sender.add(event, span);
        else {
          if (event && processing) {
            const range = rangeOfSpan(feed.window, span);
            processed.push({ event: processEvent(processing, event), range });
          }
          feed.window = pass(feed.window, span);
        }
      }
      if (processing && (processing.dueAt ?? Number.POSITIVE_INFINITY) <= Date.now()) {
        const frames = framesOf(processing.emitDue(Date.now()));
        processed.push({ event: { payload: { type: "insert", frames }, origin: [] } });
      }
    } finally {
      // A processor cannot be run over the same input twice, so its output is stored, and that in
      // one transaction with its state and the progress.
      for (const { event, range } of processed) {
        if (event.payload.type !== "insert" || event.payload.frames.length > 0)
          this.sender.keep(event, range);
      }
      if (processed.length > 0) {
        processing?.save();
        feed.save();
      }
      feed.readAhead();
    }
    return this.#isFull(filling, sink) ? null : this.#barrierPositionAt(gates);
  }

  /** A backfill that cannot read its files has yet to send what later deletions must follow. */
  #barrierPositionAt(gates: ReadonlyMap<number, number>): BarrierPosition | null {
    const others = this.#feed.window.lanes.filter(({ id }) => !gates.has(id));
    if (gates.size === 0 || others.some((lane) => this.#feed.hasMoreIn(lane))) return null;
    const wanted = Math.min(...gates.values());
    const stalled = others.filter(hasHistoryToRead).map(({ history }) => history.catalogVersion);
    return { wanted, reached: Math.min(wanted, ...stalled) };
  }
}

function processEvent(processing: Processing, event: CapturedEvent): CapturedEvent {
  if (event.payload.type !== "insert") return event;
  const frames = framesOf(processing.process(event.payload.frames));
  return { ...event, payload: { type: "insert", frames } };
}
