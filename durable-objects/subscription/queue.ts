import {
  exhausted,
  hasRoom,
  isHeld,
  judge,
  type Lease,
  nextDeadline,
  nextDue,
  nextLease,
  OPEN_MESSAGES_MAX,
  type OpenLease,
  replaceLease,
  type Ticket,
  UNDELIVERED,
  type Verdict,
} from "../../core/commit/lease.ts";
import { printMessageId } from "../../core/commit/message-id.ts";
import { handOut, isPending, laneOf, pass, settle, versionOf } from "../../core/commit/window.ts";
import { assert } from "../../core/errors.ts";
import { ENTRY_BYTES_MAX, READ_BYTES_MAX } from "../../core/limits.ts";
import type { Message } from "../../core/message.ts";
import type { DeliveryState, IndexRange } from "../../core/reader.ts";
import {
  decodeTablet,
  joinFrames,
  readFrames,
  splitToFrames,
} from "../../formats/tablet/binary.ts";
import { keepCurrentCells, tabletsToTsFile } from "../../storage/index.ts";
import type { Env } from "../common/env.ts";
import type { Feed } from "../feed/feed.ts";
import type { Item } from "../feed/item.ts";
import { Kept, type KeptRecord } from "../feed/kept.ts";
import type { Gathering } from "../feed/log-items.ts";
import { openSource } from "../region/source.ts";
import type { CommitSpec, ParkedPage, PollRequest } from "./contract.ts";
import { type FileSource, type Label, messageOf, type Parcel, parcelOf, sizeOf } from "./parcel.ts";

interface KeptMessage {
  readonly label: Label;
  readonly attempt: number;
  /** The delivery with which it was parked, whose id it keeps. */
  readonly ticket: Ticket;
}

/** Up to this backlog a write is a message; beyond it, writes are gathered to catch up faster. */
const GATHER_BEYOND_ENTRIES = 256;
const ONE_ENTRY: Gathering = { entries: 1, bytes: 0 };
const CATCHING_UP: Gathering = { entries: 128, bytes: ENTRY_BYTES_MAX / 4 };
const INTO_A_FILE: Gathering = { entries: 4096, bytes: READ_BYTES_MAX };

/**
 * The messages of one subscription in one region: which are due, leased and parked. The owner runs
 * the asynchronous methods one at a time, and `judge` at any moment.
 */
export class Queue {
  readonly feed: Feed<Lease>;
  readonly #env: Env;
  readonly #kept: Kept<KeptMessage>;
  /** The content of the message that was just opened, which saves reading it twice. */
  #opened: { sequence: number; parcel: Parcel } | null = null;

  constructor(ctx: DurableObjectState, env: Env, feed: Feed<Lease>) {
    this.feed = feed;
    this.#env = env;
    this.#kept = new Kept(ctx);
  }

  get spec(): CommitSpec {
    return this.feed.spec as CommitSpec;
  }

  get keptCounts(): { parked: number; unparked: number } {
    return this.#kept.counts();
  }

  get isDone(): boolean {
    return this.feed.isDone && this.#kept.unparked(1).length === 0;
  }

  /** It found nothing yet only because it has more rejected entries to pass over. */
  get isSkipping(): boolean {
    return this.feed.isBehind && hasRoom(this.feed.window, this.spec.delivery);
  }

  /** When a message is next to be parked if its consumer stays silent. */
  get parkingAt(): number | null {
    const last = this.feed.window.open.filter(
      ({ attempt }) => attempt >= this.spec.delivery.maxAttempts,
    );
    return last.length > 0 ? (nextDeadline(last, Date.now()) ?? Date.now()) : null;
  }

  readonly gathering = (backlog: number): Gathering => {
    if (this.spec.wholeFiles) return INTO_A_FILE;
    return backlog > GATHER_BEYOND_ENTRIES ? CATCHING_UP : ONE_ENTRY;
  };

  /** Whether a message is ready to be leased. With `fresh`, every answered write is seen. */
  async hasDue(fresh: boolean, watch: boolean): Promise<boolean> {
    const { feed } = this;
    const rules = this.spec.delivery;
    while (!nextDue(feed.window, rules, Date.now())) {
      if (!hasRoom(feed.window, rules)) return false;
      if (this.#openRedriven()) continue;
      const item = await feed.peek({ fresh, watch, gathering: this.gathering });
      if (!item) return false;
      this.#open(item);
    }
    return true;
  }

  /** Leases what is due, oldest first. It is stored before the reply can leave. */
  async lease(request: PollRequest, fresh: boolean): Promise<Message[]> {
    const { feed } = this;
    const messages: Message[] = [];
    let bytes = 0;
    try {
      while (messages.length < request.maxMessages && bytes < request.maxBytes) {
        const isFirst = messages.length === 0;
        if (!(await this.hasDue(fresh, isFirst && request.waitMs > 0))) break;
        const due = nextDue(feed.window, this.spec.delivery, Date.now());
        const parcel = due && (await this.#parcel(due));
        // A verdict may have come in while its content was being read.
        if (!due || !feed.window.open.includes(due)) continue;
        if (!parcel) {
          this.#finish(due);
          continue;
        }
        const lease = nextLease(due, request.consumer, Date.now() + request.leaseMs);
        feed.window = replaceLease(feed.window, lease);
        messages.push(this.#message(parcel, lease, lease.attempt));
        bytes += sizeOf(messages[messages.length - 1]);
      }
    } catch (error) {
      // What is leased must be delivered. The next poll meets the error.
      if (messages.length === 0) throw error;
    }
    if (messages.length > 0) feed.save();
    feed.readAhead();
    return messages;
  }

  /** Gives whether each ticket was accepted. */
  judge(tickets: readonly Ticket[], verdict: Verdict): boolean[] {
    const { feed } = this;
    const now = Date.now();
    const accepted = tickets.map((ticket) => {
      const lease = feed.window.open.find(({ sequence }) => sequence === ticket.sequence);
      if (!lease) return verdict.kind === "commit" && this.#wasCommitted(ticket);
      const judged = judge(feed.window, ticket, verdict, now);
      if (judged) feed.window = judged;
      if (judged && verdict.kind === "commit") this.#finish(lease);
      return judged !== null;
    });
    feed.save();
    return accepted;
  }

  /** Parks each message whose attempts are used up, with its data, so that progress moves on. */
  async parkExhausted(): Promise<boolean> {
    const { feed } = this;
    const going = exhausted(feed.window, this.spec.delivery, Date.now());
    for (const lease of going) {
      const parcel = await this.#parcel(lease);
      const bytes =
        parcel && (parcel.source ? await this.fileBytes(parcel.source) : joinFrames(parcel.frames));
      if (!feed.window.open.includes(lease)) continue;
      const range = this.#rangeOf(lease);
      this.#finish(lease);
      if (parcel && bytes) {
        const { sequence, turn, attempt } = lease;
        const details = { label: parcel.label, attempt, ticket: { sequence, turn } };
        this.#kept.put({ key: sequence, parkedAt: Date.now(), range, details }, bytes);
      }
      feed.save();
    }
    return going.length > 0;
  }

  parked(after: number, limit: number, maxBytes: number): ParkedPage {
    const messages: Message[] = [];
    let bytes = 0;
    for (const record of this.#kept.parked(after, limit + 1)) {
      if (messages.length >= limit || bytes >= maxBytes) return { messages, hasMore: true };
      const { ticket, attempt } = record.details;
      messages.push(this.#message(this.#keptParcel(record), ticket, attempt));
      bytes += sizeOf(messages[messages.length - 1]);
    }
    return { messages, hasMore: false };
  }

  /** Gives the ids of those that were parked. They are delivered with their attempts renewed. */
  redrive(tickets: readonly Ticket[] | null): string[] {
    const keys = this.#kept.unpark(tickets?.map(({ sequence }) => sequence) ?? null);
    return keys.flatMap((key) => {
      const ticket = this.#kept.find(key)?.details.ticket;
      return ticket ? printMessageId(this.spec.reader.id, this.spec.region.id, ticket) : [];
    });
  }

  stateOf(range: IndexRange): DeliveryState {
    return this.#kept.stateOf(range) ?? (isPending(this.feed.window, range) ? "pending" : "done");
  }

  holders(): string[] {
    const now = Date.now();
    return this.feed.window.open.flatMap((lease) =>
      isHeld(lease, now) ? (lease.consumer ?? []) : [],
    );
  }

  async fileBytes(source: FileSource): Promise<Uint8Array | null> {
    if ("file" in source) return this.feed.exportFile(source.file, source.lane);
    if ("kept" in source) {
      return this.#kept.find(source.kept)?.details.label.fileName
        ? this.#kept.bytes(source.kept)
        : null;
    }
    const content = (await this.feed.reread(source.span))?.content;
    return content?.kind === "tablets" ? tabletsToTsFile(content.frames.map(decodeTablet)) : null;
  }

  #open(item: Item): void {
    const { feed } = this;
    const { span } = item;
    const sequence = feed.window.nextSequence;
    const parcel = parcelOf(this.spec, item, versionOf(feed.window, { span, sequence }));
    feed.window = parcel ? handOut(feed.window, span, UNDELIVERED) : pass(feed.window, span);
    this.#opened = parcel && { sequence, parcel };
  }

  #openRedriven(): boolean {
    const { window } = this.feed;
    const open = window.open.flatMap(({ kept }) => kept ?? []);
    const limit = Math.min(open.length, OPEN_MESSAGES_MAX) + 1;
    const waiting = this.#kept.unparked(limit).find(({ key }) => !open.includes(key));
    if (waiting) this.feed.window = handOut(window, null, { ...UNDELIVERED, kept: waiting.key });
    return waiting !== undefined;
  }

  /** Null when nothing of it is left to deliver. */
  async #parcel(lease: OpenLease): Promise<Parcel | null> {
    const { span, sequence, kept } = lease;
    const opened = this.#opened;
    this.#opened = null;
    if (opened?.sequence === sequence) return opened.parcel;
    if (kept !== undefined) {
      const record = this.#kept.find(kept);
      if (!record) return null;
      const parcel = this.#keptParcel(record);
      return span === null && this.spec.delivery.ordered ? this.#stillCurrent(parcel) : parcel;
    }
    assert(span, "a message has a span unless its content is kept");
    const version = versionOf(this.feed.window, { span, sequence });
    const item = await this.feed.reread(span);
    return item && parcelOf(this.spec, item, version);
  }

  /** Later messages have been handled since it was parked, and must not be overwritten. */
  async #stillCurrent(parcel: Parcel): Promise<Parcel | null> {
    if (parcel.frames.length === 0) return parcel;
    const opened = await openSource(this.#env, this.spec.region, 0);
    if (!opened) return parcel;
    const tablets = await keepCurrentCells(
      parcel.frames.map(decodeTablet),
      opened.source,
      opened.database,
    );
    const frames = tablets.flatMap((tablet) => splitToFrames(tablet, READ_BYTES_MAX));
    return frames.length > 0 ? { ...parcel, frames } : null;
  }

  #keptParcel({ key, details: { label } }: KeptRecord<KeptMessage>): Parcel {
    return label.fileName === undefined
      ? { label, frames: readFrames(this.#kept.bytes(key)) }
      : { label, frames: [], source: { kept: key } };
  }

  #message(parcel: Parcel, ticket: Ticket, attempt: number): Message {
    const { reader, region } = this.spec;
    return messageOf(this.spec, parcel, printMessageId(reader.id, region.id, ticket), attempt);
  }

  #finish({ sequence, kept }: OpenLease): void {
    this.feed.window = settle(this.feed.window, [sequence]);
    if (kept !== undefined) this.#kept.remove(kept);
  }

  #rangeOf({ span, kept }: OpenLease): IndexRange {
    if (span?.kind === "log") return { first: span.first, last: span.last };
    const handover = span && laneOf(this.feed.window, span.lane).history?.handover;
    return (
      (kept !== undefined && this.#kept.find(kept)?.range) || { first: 0, last: handover ?? 0 }
    );
  }

  /** A commit may be repeated. What was handed out and is neither open nor parked was committed. */
  #wasCommitted({ sequence }: Ticket): boolean {
    const { position, window } = this.feed;
    return (
      sequence >= position.staleBefore &&
      sequence < window.nextSequence &&
      !this.#kept.find(sequence)
    );
  }
}
