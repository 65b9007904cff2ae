/**
 * Takes a pipe's open events to its sink, one batch at a time and in order. A batch's positions are
 * stored before it is sent and settled after it is acknowledged, so a retry after any crash repeats
 * it exactly, and the receiver can tell that it is a repeat.
 *
 * When the sink fails, its `SinkError` says whose fault that is:
 * - "outage", the receiver's. It is thrown, the task backs off, and the same batch is tried again.
 * - "refused" or "too-large", the data's. The batch is halved, and then its one event split, until
 *   the part at fault is alone. That part is parked, and the rest goes on.
 */

import { assert } from "../../core/errors.ts";
import type { IndexRange } from "../../core/reader.ts";
import { inEarlierRegion } from "../../core/reader.ts";
import type { Acknowledgement } from "../../core/replication/marks.ts";
import { settingsOf } from "../../core/settings.ts";
import { takesStamps } from "../../plugins/sinks/configure.ts";
import { type Payload, SinkError, UnconfirmedRefusal } from "../../plugins/sinks/sink.ts";
import { identityCatalog } from "../../rpc/catalog.ts";
import { handOut, rangeOfSpan, type Span } from "../progress/window.ts";
import type { Step } from "../task.ts";
import { CONTINUE } from "../task.ts";
import {
  type CapturedEvent,
  insertsOf,
  partsOf,
  refuseUnreadable,
  sizeOf,
} from "./captured-event.ts";
import type { Host, TaskSpec } from "./contract.ts";
import { EventDeadLetters, type Parking } from "./dead-letters.ts";
import {
  AFTER_ALL_PARTS,
  batchOf,
  type Entry,
  nonceAt,
  type Outgoing,
  placeOf,
  positionOf,
} from "./events.ts";
import { heldBy, type Subject, subjectOf, subjectsOverlap } from "./hold.ts";
import { OpenSink } from "./open-sink.ts";
import { type PipePosition, ReceiverView } from "./receiver.ts";
import { renameSubject } from "./rename.ts";
import type { Narrowing } from "./scope/narrowing.ts";
import { narrowingFor, noteSent } from "./scope/source-facts.ts";

/** Where a sender's events come from. */
export interface EventSource {
  readonly position: PipePosition;
  /** The index up to which its log is handed out. */
  progress(): number;
  /** Null when nothing of the span is selected any more. */
  reread(span: Span): Promise<CapturedEvent | null>;
  /** Only the cells that are still the source's latest; null when none is. It was redriven by `key`. */
  refresh(event: CapturedEvent, range: IndexRange, key?: number): Promise<CapturedEvent | null>;
  /** What changes that are parked in another task hold back. */
  holds(): readonly Subject[];
}

/** Finds a few dozen bad cells exactly, yet bounds what an event with nothing but bad cells costs. */
const ROW_SPLITS_MAX = 256;
/** More bad cells than that mean a bad series, so further splits only separate the series. */
const SPLITS_MAX = ROW_SPLITS_MAX + 512;
const NO_RANGE: IndexRange = { first: 0, last: 0 };
const HELD: Parking = {
  held: true,
  reason: "It waits behind a parked change to the same data. Redrive or discard that.",
};

export class Sender {
  readonly deadLetters: EventDeadLetters;
  readonly receiver: ReceiverView;
  readonly batchEvents: number;
  readonly #host: Host;
  readonly #source: EventSource;
  readonly #position: PipePosition;
  /** By position. Only a cache: each can be loaded again. */
  readonly #loaded = new Map<string, CapturedEvent>();
  readonly #retired: OpenSink[] = [];
  #spec: TaskSpec;
  #sink: OpenSink | null = null;
  /** Falls while a refused batch is narrowed down. */
  #eventsMax: number;
  #splits = { sequence: 0, count: 0 };

  constructor(host: Host, source: EventSource, spec: TaskSpec) {
    this.deadLetters = new EventDeadLetters(host, () => this.#spec);
    this.receiver = new ReceiverView(host.env, source.position, () => this.#spec);
    this.batchEvents = settingsOf(host.env).tuning.batchEvents;
    this.#eventsMax = this.batchEvents;
    this.#host = host;
    this.#source = source;
    this.#position = source.position;
    this.#spec = spec;
  }

  get isIdle(): boolean {
    return this.#position.window.open.length === 0;
  }

  async sink(): Promise<OpenSink> {
    if (this.#spec.upgradedAt === undefined) {
      const { upgradedAt } = await identityCatalog(this.#host.env).identity();
      this.#spec = { ...this.#spec, upgradedAt };
    }
    this.#sink ??= await OpenSink.open(this.#host, this.#spec);
    return this.#sink;
  }

  /** A batch that is on its way keeps the sink that it has. */
  change(spec: TaskSpec): void {
    this.#spec = spec;
    if (this.#sink) this.#retired.push(this.#sink);
    this.#sink = null;
    this.#loaded.clear();
  }

  /** Closes connections. Not while a batch is on its way. */
  async closeSinks(): Promise<void> {
    for (const sink of [...this.#retired.splice(0), this.#sink]) await sink?.close();
  }

  /** Queues an event that `span` can bring back. */
  add(event: CapturedEvent, span: Span): void {
    this.#open(span, { part: "" });
    this.#loaded.set(placeOf(this.#position.window.open.at(-1) as Entry), event);
  }

  /** Queues an event by storing it. The position must be saved before the next await. */
  keep(event: CapturedEvent, range = NO_RANGE): void {
    const kept = this.#position.window.nextSequence;
    this.deadLetters.putEvent(kept, event, range);
    this.#open(null, { part: "", kept });
  }

  /** Takes on a redriven event of devices that have moved here. `range` is in the log that it came from. */
  adopt(event: CapturedEvent, range: IndexRange): void {
    this.deadLetters.putEvent(this.#newKey(), event, inEarlierRegion(range));
    this.#position.save();
  }

  /** Queues the redriven dead letters. Only when idle, so that positions rise as they are sent. */
  takeRedriven(): void {
    for (const kept of this.isIdle ? this.deadLetters.unparked(this.batchEvents) : []) {
      this.#open(null, { part: "", kept, redriven: true });
    }
  }

  /** The step that sends the next batch; null when nothing is open. */
  async next(): Promise<Step | null> {
    if (this.isIdle) return null;
    const sink = await this.sink();
    const chosen = this.#seal(await this.#choose(sink));
    // A position is on record before it is sent, so a retry after any crash repeats it exactly.
    this.#position.save();
    return chosen.size > 0 ? this.#stepFor(sink, chosen) : CONTINUE;
  }

  /** The step that has the receiver check its marks, if that is wanted and no batch would do it. */
  async check(): Promise<Step | null> {
    const isWanted = this.isIdle && this.#checksMarks && this.receiver.wantsCheck;
    return isWanted ? this.#stepFor(await this.sink(), new Map()) : null;
  }

  /** Has the receiver check its marks soon. Gives whether that is news. */
  askReceiver(): boolean {
    return this.#checksMarks && this.receiver.ask();
  }

  /** Whether the receiver may lack what was sent, and has yet to say. */
  get doubtsReceiver(): boolean {
    return this.#checksMarks && this.receiver.isInDoubt;
  }

  /** For after the window has given up open events. */
  forgetLoaded(): void {
    this.#loaded.clear();
  }

  #open(span: Span | null, details: Outgoing): void {
    this.#position.window = handOut(this.#position.window, span, { ...details, nonce: null });
  }

  async #choose({ batching, spares, database }: OpenSink): Promise<Map<Entry, CapturedEvent>> {
    let narrowing: Narrowing | undefined;
    const narrower = (): Narrowing => (narrowing ??= narrowingFor(this.#host, this.#spec, spares));
    const chosen = new Map<Entry, CapturedEvent>();
    const most = batching.enabled ? this.#eventsMax : 1;
    let bytes = 0;
    for (const entry of this.#position.window.open) {
      const [first = entry] = chosen.keys();
      if (chosen.size >= most || bytes >= batching.sizeBytes || entry.nonce !== first.nonce) break;
      const event = await this.#load(entry, narrower);
      if (event === "split") break;
      if (!event) this.#finish(entry);
      else if (!(await this.#holdBack(entry, event, database))) {
        chosen.set(entry, event);
        bytes += sizeOf(event);
        continue;
      }
      this.#position.save();
      // Its parts may have taken its place, and must not be overtaken.
      if (event) break;
    }
    return chosen;
  }

  /** A change is narrowed only now, so that what was stored before an ALTER obeys it too. */
  async #load(entry: Entry, narrowing: () => Narrowing): Promise<CapturedEvent | null | "split"> {
    const { span, kept, redriven } = entry;
    let event = this.#loaded.get(placeOf(entry)) ?? null;
    if (event) return event;
    if (span) event = await this.#source.reread(span);
    else if (kept !== undefined) event = this.#loadStored(kept);
    if (event && redriven) event = await this.#refresh(entry, event);
    if (event?.payload.type === "change") {
      const changes = await narrowing().narrow(event.payload.change, event.version);
      const parts = changes.map((change): Payload => ({ type: "change", change }));
      if (parts.length > 1) return this.#replace(entry, event, parts).then(() => "split");
      for (const change of changes) noteSent(this.#host, change);
      event = parts.length > 0 ? { ...event, payload: parts[0] } : null;
    }
    if (event) this.#loaded.set(placeOf(entry), event);
    return event;
  }

  #refresh(entry: Entry, event: CapturedEvent): Promise<CapturedEvent | null> {
    return this.#source.refresh(event, this.#rangeOf(entry), this.#redrivenKeyOf(entry));
  }

  #loadStored(key: number): CapturedEvent | null {
    const kept = this.deadLetters.eventAt(key);
    if (!kept?.isCut) return kept?.event ?? null;
    if (!this.#spec.pipe.config.skipIfNoPrivileges) refuseUnreadable(this.#spec.principal);
    return sizeOf(kept.event) > 0 ? kept.event : null;
  }

  /** Parks as much of an event as must wait behind a parked change. Gives whether any must. */
  async #holdBack(
    entry: Entry,
    event: CapturedEvent,
    renamed: string | undefined,
  ): Promise<boolean> {
    const subjects = [
      ...this.#source.holds(),
      ...this.deadLetters.subjectsBefore(entry.redriven && entry.kept),
    ];
    if (subjects.length === 0) return false;
    const { payload } = event;
    if (payload.type === "file") await this.#replace(entry, event, insertsOf(payload));
    else if (payload.type === "change") {
      const subject = subjectOf(payload.change);
      if (!subjects.some((other) => subjectsOverlap(subject, other))) return false;
      this.#park(entry, event, HELD);
    } else {
      // Inserts have been through the processor, and changes still have the source's names.
      const isHeld = heldBy(renamed ? subjects.map((it) => renameSubject(it, renamed)) : subjects);
      const held = payload.frames.filter(({ header }) => isHeld(header));
      const free = payload.frames.filter(({ header }) => !isHeld(header));
      if (held.length === 0) return false;
      if (free.length === 0) this.#park(entry, event, HELD);
      else
        await this.#replace(
          entry,
          event,
          [held, free].map((frames) => ({ type: "insert", frames })),
        );
    }
    return true;
  }

  /** Fixes which events a nonce stands for, and notes any that a replay of the log would not bring. */
  #seal(chosen: ReadonlyMap<Entry, CapturedEvent>): Map<Entry, CapturedEvent> {
    if ([...chosen.keys()][0]?.nonce !== null) return new Map(chosen);
    const { window } = this.#position;
    const { state } = this.receiver;
    const sentAt = Math.max(Date.now(), state.sentAt + 1);
    const nonce = nonceAt(sentAt);
    const sealed = new Map(Array.from(chosen.keys(), (entry) => [entry, { ...entry, nonce }]));
    this.#position.window = { ...window, open: window.open.map((it) => sealed.get(it) ?? it) };
    const unlogged = [...chosen].findLast(([entry, event]) => this.#indexOf(entry, event) === null);
    const lastUnlogged = unlogged ? positionOf(this.#spec, unlogged[0]) : state.lastUnlogged;
    this.receiver.update({ sentAt, lastUnlogged });
    return new Map(Array.from(chosen, ([entry, event]) => [sealed.get(entry) ?? entry, event]));
  }

  /** Where an event begins in the region's log, or in the catalog's. Null when it is from neither. */
  #indexOf(entry: Entry, { version, isExisting }: CapturedEvent): number | null {
    return entry.redriven || isExisting ? null : (version ?? (this.#rangeOf(entry).first || null));
  }

  /** Sends the batch, which may be empty. Gives the step that takes in the answer. */
  #stepFor(sink: OpenSink, chosen: ReadonlyMap<Entry, CapturedEvent>): Step {
    const { receiver } = this;
    const spec = this.#spec;
    const entries = [...chosen.keys()];
    const endOf = (sequence: number): string =>
      positionOf(spec, { sequence, part: AFTER_ALL_PARTS });
    const { nextSequence } = this.#position.window;
    const starts = Array.from(
      chosen,
      ([entry, event]) => this.#indexOf(entry, event) ?? Number.POSITIVE_INFINITY,
    );
    const progress = Math.min(this.#source.progress(), ...starts.map((index) => index - 1));
    const sending = this.#checksMarks
      ? receiver.sending(progress, endOf(nextSequence - 1))
      : undefined;
    const batch = { ...batchOf(spec, chosen), sending };
    assert(
      batch.events.every(({ position }, at, all) => at === 0 || position > all[at - 1].position),
      "positions rise in the order that events are sent",
    );
    const sent = {
      sender: spec.deploymentId,
      before: endOf((entries[0]?.sequence ?? nextSequence) - 1),
      positions: batch.events.map(({ position }) => position),
      progress,
      doubts: receiver.doubtsNow,
    };
    return async () => {
      let answer: Acknowledgement | undefined;
      try {
        answer = await sink.send(batch);
      } catch (error) {
        // The check was only for a status request, and no delivery waits for it.
        if (chosen.size === 0 && !receiver.isInDoubt) return () => {};
        if (!(error instanceof SinkError) || error.kind === "outage" || chosen.size === 0)
          throw error;
        return this.#afterRefusal(chosen, error);
      }
      if (answer) await receiver.spread(spec.deploymentId, answer);
      return () => {
        if (answer && sending) receiver.take(sent, answer);
        for (const entry of answer?.gap ? [] : entries) this.#finish(entry);
        if (this.isIdle) this.#eventsMax = this.batchEvents;
        this.#position.save();
      };
    };
  }

  get #checksMarks(): boolean {
    return takesStamps(this.#spec.pipe.attributes.sink);
  }

  /** Gives the step that halves the batch, splits its only event, or parks that. */
  async #afterRefusal(
    chosen: ReadonlyMap<Entry, CapturedEvent>,
    error: SinkError,
  ): Promise<() => Promise<void>> {
    const [[entry, event]] = chosen;
    const parts = chosen.size === 1 ? this.#partsOf(entry, event, error) : null;
    const parks = chosen.size === 1 && !parts;
    const isFirst = this.#eventsMax === this.batchEvents && error.kind === "refused";
    // The receiver may also break while a batch is narrowed down, so it is asked before each parking.
    if (error instanceof UnconfirmedRefusal && (isFirst || parks)) await error.confirm();
    return async () => {
      this.#eventsMax = Math.ceil(chosen.size / 2);
      if (chosen.size > 1 || !this.#position.window.open.includes(entry)) return;
      if (error.kind === "refused") this.#splits.count++;
      if (parts) await this.#replace(entry, event, parts);
      else this.#park(entry, event, { reason: error.message, held: false });
      this.#position.save();
    };
  }

  /** Null when the event does not come apart, or has been split often enough. */
  #partsOf(
    { sequence }: Entry,
    { payload }: CapturedEvent,
    error: SinkError,
  ): Iterable<Payload> | AsyncIterable<Payload> | null {
    if (this.#splits.sequence !== sequence) this.#splits = { sequence, count: 0 };
    if (payload.type === "file") return insertsOf(payload);
    const splits = error.kind === "too-large" ? 0 : this.#splits.count;
    return splits < SPLITS_MAX ? partsOf(payload, splits < ROW_SPLITS_MAX ? "row" : "field") : null;
  }

  /**
   * Puts stored parts in an event's place. Their positions extend its own, so they sort after it
   * and before the next. A crash before they are all stored leaves some that look redriven, which
   * only sends those points twice.
   */
  async #replace(
    entry: Entry,
    event: CapturedEvent,
    payloads: Iterable<Payload> | AsyncIterable<Payload>,
  ): Promise<void> {
    const range = this.#rangeOf(entry);
    const partOf = this.#redrivenKeyOf(entry);
    const keys: number[] = [];
    const store = (payload: Payload): void => {
      keys.push(this.#newKey());
      this.deadLetters.putEvent(
        keys[keys.length - 1],
        { ...event, payload },
        range,
        undefined,
        partOf,
      );
    };
    if (Symbol.asyncIterator in payloads) {
      for await (const payload of payloads) {
        store(payload);
        this.#position.save();
      }
    } else for (const payload of payloads) store(payload);
    const width = String(keys.length - 1).length;
    const parts = keys.map((kept, at) => ({
      ...entry,
      span: null,
      kept,
      part: `${entry.part}.${String(at).padStart(width, "0")}`,
    }));
    this.#finish(entry, parts);
    this.#position.save();
  }

  /** A redriven event keeps its key, and so its place among what is parked. */
  #park(entry: Entry, event: CapturedEvent, parking: Parking): void {
    const partOf = entry.part === "" ? undefined : this.#redrivenKeyOf(entry);
    const key = entry.kept ?? this.#newKey();
    this.deadLetters.putEvent(key, event, this.#rangeOf(entry), parking, partOf);
    this.#remove(entry, []);
    this.#position.save();
  }

  /** The key by which an operator has redriven this entry, or what it is a part of. */
  #redrivenKeyOf({ redriven, part, kept }: Entry): number | undefined {
    if (!redriven || kept === undefined) return undefined;
    return part === "" ? kept : this.deadLetters.find(kept)?.details.partOf;
  }

  #finish(entry: Entry, successors: readonly Entry[] = []): void {
    if (entry.kept !== undefined) this.deadLetters.release(entry.kept);
    this.#remove(entry, successors);
  }

  #remove(entry: Entry, successors: readonly Entry[]): void {
    const { window } = this.#position;
    this.#position.window = {
      ...window,
      open: window.open.flatMap((it) => (it === entry ? successors : it)),
    };
    this.#loaded.delete(placeOf(entry));
  }

  #newKey(): number {
    const { window } = this.#position;
    this.#position.window = { ...window, nextSequence: window.nextSequence + 1 };
    return window.nextSequence;
  }

  #rangeOf({ span, kept }: Entry): IndexRange {
    if (span) return rangeOfSpan(this.#position.window, span);
    return (kept !== undefined && this.deadLetters.find(kept)?.range) || NO_RANGE;
  }
}
