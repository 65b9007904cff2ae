import type { Deletion } from "../../core/deletion.ts";
import { assert, messageOf } from "../../core/errors.ts";
import type { IndexRange } from "../../core/reader.ts";
import { inEarlierRegion } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Tablet } from "../../core/tablet.ts";
import { decodeTablet, joinFrames } from "../../formats/tablet/binary.ts";
import { Document } from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import { regionsFedBy } from "../../rpc/region-data.ts";
import { tabletsToTsFile } from "../../storage/scan/export.ts";
import { CurrentData, refuseEarlyTask } from "../current-data.ts";
import { movedName } from "../dead-letters.ts";
import type { Feed } from "../feed/feed.ts";
import type { Item } from "../feed/item.ts";
import { renameDeletion } from "../pipes/rename.ts";
import { Processing } from "../processing.ts";
import { readGrantsOf } from "../progress/read-grants.ts";
import {
  handOut,
  pass,
  rangeOfSpan,
  type Span,
  versionAfterAll,
  versionOf,
} from "../progress/window.ts";
import type { CommitSpec, CommitStateApi, FileSource, MovedMessage } from "./contract.ts";
import { commitStateOf } from "./contract.ts";
import { MessageDeadLetters, packTablets, restorationsOf } from "./dead-letters.ts";
import { type Lease, type OpenLease, UNDELIVERED } from "./lease.ts";
import { bodyOf, type MessageBody, madeFileName, partOfBody } from "./message-body.ts";
import { splitLease } from "./shared-entries.ts";

/**
 * What a subscription's messages hold. Most are read again from their span whenever they are
 * needed; the rest are dead letters, under the sequence that they were first given.
 */
export class Contents {
  readonly deadLetters: MessageDeadLetters;
  readonly processing: Processing | null;
  readonly #env: Env;
  readonly #feed: Feed<Lease>;
  /** Stored, since a processor runs only when the group reads, and status must tell at any time. */
  readonly #processorError: Document<string | null>;
  /** By sequence, the content of the messages that were opened last, which saves reading it twice. */
  #opened = new Map<number, MessageBody | null>();

  constructor(ctx: DurableObjectState, env: Env, feed: Feed<Lease>) {
    this.deadLetters = new MessageDeadLetters(ctx);
    this.#env = env;
    this.#processorError = new Document<string | null>(ctx.storage, "processor-error", null);
    this.#feed = feed;
    this.processing = Processing.open(ctx.storage, env, feed, this.#spec.processor);
  }

  get outputDueAt(): number | null {
    return this.#notingFailure(() => this.processing?.dueAt ?? null);
  }

  get processorError(): string | null {
    return this.#processorError.value;
  }

  get isCostlyToOpen(): boolean {
    return this.processing?.hasLargeState ?? false;
  }

  /** Whether anything is owed that the feed does not know of. */
  get holdsUndelivered(): boolean {
    return this.outputDueAt !== null || this.deadLetters.unparked(1).length > 0;
  }

  /**
   * `owed` counts the dead letters that wait for delivery and are not already counted as unsettled
   * log or history.
   */
  get counts(): { parked: number; owed: number } {
    const { parked, unparked } = this.deadLetters.counts;
    const spanned = this.#feed.window.open.filter(({ span, kept }) => span && kept !== undefined);
    return { parked, owed: unparked - spanned.length };
  }

  /** Moves the window past the item, which becomes a message unless nothing is left of it. */
  open(item: Item): void {
    const feed = this.#feed;
    const { span, content } = item;
    if (this.processing && content.kind === "tablets") {
      const bytes = this.#step((it) => it.process(content.frames));
      const kept = bytes && this.#store(bytes, span, false);
      feed.window =
        kept === null
          ? pass(feed.window, span)
          : handOut(feed.window, span, { ...UNDELIVERED, kept });
      feed.save();
      return;
    }
    const sequence = feed.window.nextSequence;
    const body = bodyOf(this.#spec, item, versionOf(feed.window, { span, sequence }));
    feed.window = body ? handOut(feed.window, span, UNDELIVERED) : pass(feed.window, span);
    this.#opened = new Map(body && [[sequence, body]]);
  }

  /** Makes each write of an open message, whose content is `body`, a message of its own. */
  split(lease: OpenLease, body: MessageBody, writes: readonly number[]): void {
    const feed = this.#feed;
    feed.window = splitLease(feed.window, lease, writes);
    const parts = feed.window.open.filter(({ span }) => span === lease.span);
    this.#opened = new Map(parts.map((it, at) => [it.sequence, partOfBody(body, writes[at])]));
  }

  /** Opens the oldest dead letter that is neither parked nor open. Gives whether there was one. */
  openWaiting(): boolean {
    const { window } = this.#feed;
    const open = new Set(window.open.flatMap(({ kept }) => kept ?? []));
    if (this.deadLetters.counts.unparked <= open.size) return false;
    const waiting = this.deadLetters.unparked(open.size + 1).find((key) => !open.has(key));
    if (waiting !== undefined)
      this.#feed.window = handOut(window, null, { ...UNDELIVERED, kept: waiting });
    return waiting !== undefined;
  }

  /**
   * Takes the processor's output that is due by the clock, and gives whether there was any. Only
   * for when all input has been read: output that came earlier would lack what is still to be read.
   */
  openDueOutput(): boolean {
    const feed = this.#feed;
    const dueAt = this.outputDueAt;
    const now = Date.now();
    // No more input comes to a snapshot, so it has nothing to wait for.
    if (dueAt === null || (dueAt > now && this.#spec.reader.followsLog)) return false;
    const bytes = this.#step((it) => it.emitDue(Math.max(now, dueAt)));
    if (!bytes) return false;
    const kept = this.#store(bytes, null, false);
    feed.window = handOut(feed.window, null, { ...UNDELIVERED, kept });
    feed.save();
    return true;
  }

  /** Null when nothing of it is left to deliver. */
  async forDelivery(lease: OpenLease): Promise<MessageBody | null> {
    const isLate = lease.span === null && this.#spec.delivery.ordered;
    const record =
      isLate && lease.kept !== undefined ? this.deadLetters.find(lease.kept) : undefined;
    // Later messages have been handled since it was parked, and it must not undo them.
    if (record?.details.label.delete) {
      const deletion = this.deadLetters.bodyOf(record, this.#spec)?.label.delete;
      if (deletion && lease.turn === 0) {
        await this.restoreAfter(deletion);
        await this.#restoreMoved(deletion, record.range);
      }
    } else if (record?.details.mayBeOvertaken) {
      const { database } = this.#feed.position.start;
      const { range, details } = record;
      const { clearance } = details;
      const movedFrom = [...(details.movedFrom ?? []), movedName(this.#spec.region.id, record.key)];
      const passOn = async (home: RegionRef, bytes: Uint8Array): Promise<boolean> =>
        (await this.#stateIn(home).adopt({ bytes, range, clearance, movedFrom })) ?? false;
      const current = await this.#current();
      if (!(await this.deadLetters.narrowToCurrent(current, record, database, passOn))) return null;
    }
    const body = await this.#read(lease);
    const renamed = this.processing?.database;
    if (!renamed || !body?.label.delete) return body;
    const label = { ...body.label, delete: renameDeletion(body.label.delete, renamed) };
    return { ...body, label };
  }

  /** The deletion that an open message holds, under the source's names. */
  async deletionOf(sequence: number): Promise<Deletion | null> {
    const lease = this.#feed.window.open.find((it) => it.sequence === sequence);
    return (lease && (await this.#read(lease))?.label.delete) ?? null;
  }

  /** Reads the message, and gives the step that parks it; null when nothing of it is left. */
  async prepareParking(lease: OpenLease): Promise<(() => void) | null> {
    const clearance = readGrantsOf(this.#spec.principal);
    const body = await this.#read(lease);
    const bytes =
      body && (body.source ? await this.fileBytes(body.source) : joinFrames(body.frames));
    if (!body || !bytes || !this.#feed.window.open.includes(lease)) return null;
    const { sequence, turn, attempt, kept, span } = lease;
    const record = kept === undefined ? undefined : this.deadLetters.find(kept);
    const range = record?.range ?? this.#rangeOf(span);
    const details = {
      label: body.label,
      clearance,
      mayBeOvertaken: !this.processing?.derivesValues,
      clock: lease.clock ?? record?.details.clock,
      delivery: { sequence, turn, attempt },
      partOf: kept,
      movedFrom: record?.details.movedFrom,
    };
    return () =>
      this.deadLetters.put({ key: sequence, parkedAt: Date.now(), range, details }, bytes);
  }

  async fileBytes(source: FileSource): Promise<Uint8Array | null> {
    if ("file" in source) {
      return this.#spec.wholeFiles ? this.#feed.exportFile(source.file, source.lane) : null;
    }
    if ("kept" in source) {
      return this.deadLetters.fileBytes(
        source.kept,
        this.#spec,
        this.#feed.position.start.database,
      );
    }
    const content = this.#spec.wholeFiles ? (await this.#feed.reread(source.span))?.content : null;
    return content?.kind === "tablets" ? tabletsToTsFile(content.frames.map(decodeTablet)) : null;
  }

  /** After a change: drops the output of those of `before` whose spans the feed has given up. */
  forgetAbandoned(before: readonly OpenLease[]): void {
    // It was read under privileges and names that may no longer hold.
    this.#opened.clear();
    const open = new Set(this.#feed.window.open.map(({ sequence }) => sequence));
    for (const { sequence, span, kept } of before) {
      if (span && kept !== undefined && !open.has(sequence)) this.deadLetters.remove(kept);
    }
  }

  resetProcessor(): void {
    this.processing?.reset();
    this.#processorError.set(null);
  }

  get #spec(): CommitSpec {
    return this.#feed.spec as CommitSpec;
  }

  #step(work: (processing: Processing) => Tablet[]): Uint8Array | null {
    const bytes = this.#notingFailure(() => this.processing?.step((it) => this.#pack(work(it))));
    this.#processorError.set(null);
    return bytes ?? null;
  }

  #notingFailure<T>(work: () => T): T {
    try {
      return work();
    } catch (error) {
      this.#processorError.set(`The topic's processor has failed: ${messageOf(error)}`);
      throw error;
    }
  }

  #current(): Promise<CurrentData> {
    const { region, reader } = this.#spec;
    return CurrentData.of(
      this.#env,
      region,
      reader.selection.model,
      this.#feed.position.start.database,
    );
  }

  readonly #pack = (tablets: readonly Tablet[]): Uint8Array | null =>
    packTablets(tablets, this.#spec.asFiles);

  async #read({ span, sequence, kept, clock }: OpenLease): Promise<MessageBody | null> {
    const opened = this.#opened.get(sequence);
    this.#opened.delete(sequence);
    if (opened) return opened;
    if (kept !== undefined) {
      const record = this.deadLetters.find(kept);
      return record ? this.deadLetters.bodyOf(record, this.#spec) : null;
    }
    assert(span, "a message has a span unless its content is kept");
    const version = versionOf(this.#feed.window, { span, sequence });
    const item = await this.#feed.reread(span);
    const body = item && bodyOf(this.#spec, item, version);
    return body && clock !== undefined ? partOfBody(body, clock) : body;
  }

  /** A deletion cannot be cut around single points, so they follow it once more. */
  async restoreAfter(deletion: Deletion): Promise<void> {
    const feed = this.#feed;
    for await (const tablet of restorationsOf(await this.#current(), this.#spec, deletion)) {
      const bytes = this.#pack(this.processing?.processApart([tablet]) ?? [tablet]);
      if (!bytes) continue;
      const key = this.#store(bytes, null, !this.processing?.derivesValues);
      feed.window = { ...feed.window, nextSequence: key + 1 };
      feed.save();
    }
  }

  /** Takes on a late message of devices that have moved here. */
  adopt({ bytes, range, ...moved }: MovedMessage): void {
    const feed = this.#feed;
    const key = this.#store(bytes, null, true, { ...moved, range: inEarlierRegion(range) });
    feed.window = { ...feed.window, nextSequence: key + 1 };
    feed.save();
  }

  /** The deletion takes what this region once delivered of devices that have since moved, too. */
  async #restoreMoved(deletion: Deletion, { first }: IndexRange): Promise<void> {
    const { regions, isDropped } = await regionsFedBy(this.#env, this.#spec.region, first);
    for (const region of regions) {
      if (!(await this.#stateIn(region).resend(deletion)) && !isDropped) refuseEarlyTask(region);
    }
  }

  #stateIn(region: RegionRef): CommitStateApi {
    return commitStateOf(this.#env, this.#spec.reader.id, region);
  }

  /** Keeps `bytes` under the next sequence, which the caller then uses up, and gives that. */
  #store(
    bytes: Uint8Array,
    span: Span | null,
    mayBeOvertaken: boolean,
    moved?: Omit<MovedMessage, "bytes">,
  ): number {
    const { window } = this.#feed;
    const sequence = window.nextSequence;
    const label = {
      firstIndex: span?.kind === "log" ? span.first : null,
      lastIndex: span?.kind === "log" ? span.last : null,
      version: span ? versionOf(window, { span, sequence }) : versionAfterAll(window),
      fileName: this.#spec.asFiles ? madeFileName(Date.now(), sequence) : undefined,
    };
    const details = {
      label,
      clearance: moved?.clearance ?? readGrantsOf(this.#spec.principal),
      mayBeOvertaken,
      movedFrom: moved?.movedFrom,
      delivery: { sequence, turn: 0, attempt: 0 },
    };
    this.deadLetters.put(
      { key: sequence, parkedAt: null, range: moved?.range ?? this.#rangeOf(span), details },
      bytes,
    );
    return sequence;
  }

  /** What has no span counts as part of the last entry that was read. */
  #rangeOf(span: Span | null): IndexRange {
    const { window } = this.#feed;
    if (span) return rangeOfSpan(window, span);
    const last = window.lanes[0].next - 1;
    return { first: last, last };
  }
}
