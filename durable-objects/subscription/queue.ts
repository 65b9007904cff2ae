import {
  confirmPush,
  exhausted,
  expireAllBut,
  hasRoom,
  isHeld,
  judge,
  type Lease,
  lanesWithRoom,
  nextDeadline,
  nextDue,
  nextLease,
  type OpenLease,
  parkingAt,
  replaceLease,
  type Ticket,
  type Verdict,
} from "../../core/commit/lease.ts";
import { printMessageId } from "../../core/commit/message-id.ts";
import { isPending, settle } from "../../core/commit/window.ts";
import { ENTRY_BYTES_MAX, READ_BYTES_MAX } from "../../core/limits.ts";
import type { Message } from "../../core/message.ts";
import type { DeliveryState, IndexRange } from "../../core/reader.ts";
import { earliest } from "../common/alarm.ts";
import type { Env } from "../common/env.ts";
import type { Feed } from "../feed/feed.ts";
import type { Looking } from "../feed/lane-reader.ts";
import type { Gathering } from "../feed/log-items.ts";
import { Succession } from "../feed/succession.ts";
import type { SeekTarget } from "../region/contract.ts";
import { Contents } from "./contents.ts";
import type { CommitSpec, LeaseRequest, ParkedPage, Push } from "./contract.ts";
import { messageOf, type Parcel, parcelOf, sizeOf } from "./parcel.ts";

type Look = Omit<Looking, "gathering">;

/** Up to this backlog a write is a message; beyond it, writes are gathered to catch up faster. */
const GATHER_BEYOND_ENTRIES = 256;
const ONE_ENTRY: Gathering = { entries: 1, bytes: 0 };
const CATCHING_UP: Gathering = { entries: 128, bytes: ENTRY_BYTES_MAX / 4 };
const INTO_A_FILE: Gathering = { entries: 4096, bytes: READ_BYTES_MAX };

/** Items that give no message, after which one look lets other work in. */
const FRUITLESS_MAX = 64;

/**
 * The messages of one subscription in one region: which are due, leased and parked. The owner runs
 * the asynchronous methods one at a time, and the others at any moment.
 */
export class Queue {
  readonly feed: Feed<Lease>;
  readonly contents: Contents;
  readonly succession: Succession;

  constructor(ctx: DurableObjectState, env: Env, feed: Feed<Lease>) {
    this.feed = feed;
    this.contents = new Contents(ctx, env, feed);
    this.succession = new Succession(ctx.storage, env, feed, {
      isEmpty: () => !this.contents.holdsUndelivered,
      catchUp: () => this.catchUp(),
    });
  }

  get spec(): CommitSpec {
    return this.feed.spec as CommitSpec;
  }

  /** A snapshot that has delivered everything. */
  get isDone(): boolean {
    return !this.spec.reader.followsLog && this.feed.isDone && !this.contents.holdsUndelivered;
  }

  /** It found nothing yet only because it has more rejected entries to pass over. */
  get isSkipping(): boolean {
    const { feed } = this;
    if (this.succession.isWaiting) return false;
    return lanesWithRoom(feed.window, this.spec.delivery, Date.now()).some((lane) =>
      feed.hasMoreIn(lane),
    );
  }

  get parkingAt(): number | null {
    return parkingAt(this.feed.window, this.spec.delivery, Date.now());
  }

  /** Names a parked message that has been found damaged. */
  get damage(): string | null {
    const ticket = this.contents.shelf.firstDamaged()?.details.delivery;
    if (!ticket) return null;
    const id = printMessageId(this.spec.reader.id, this.spec.region.id, ticket);
    return `The parked message ${id} is damaged, and its data is lost. Commit it to let it go.`;
  }

  /** When time alone may next make a message due. `time` is when the last look for one began. */
  nextChangeAfter(time: number): number | null {
    const { outputDueAt } = this.contents;
    const outputAt = outputDueAt !== null && outputDueAt > time ? outputDueAt : null;
    return earliest(
      nextDeadline(this.feed.window.open, time),
      outputAt,
      this.feed.stalls.retryAfter(time),
    );
  }

  readonly gathering = (backlog: number): Gathering => {
    if (this.spec.asFiles) return INTO_A_FILE;
    return backlog > GATHER_BEYOND_ENTRIES || this.contents.isCostlyToOpen
      ? CATCHING_UP
      : ONE_ENTRY;
  };

  /** Learns where the log ends, and passes over what gives no message. */
  catchUp(): Promise<void> {
    return this.feed.catchUp(this.gathering, (item) => !parcelOf(this.spec, item, ""));
  }

  /** Whether a message is ready to be leased. With `fresh`, every answered write is seen. */
  async hasDue(look: Look): Promise<boolean> {
    const { feed, contents } = this;
    const rules = this.spec.delivery;
    for (let fruitless = 0; !nextDue(feed.window, rules, Date.now()); fruitless++) {
      const free = lanesWithRoom(feed.window, rules, Date.now());
      if (free.length === 0 || (fruitless >= FRUITLESS_MAX && feed.isBehind)) return false;
      if (this.succession.isWaiting && !(await this.succession.mayDeliver())) return false;
      // What has no span belongs to no lane, and so waits for them all.
      const isAllFree = hasRoom(feed.window, rules);
      if (isAllFree && contents.openWaiting()) continue;
      const skips = { has: (lane: number): boolean => !free.some(({ id }) => id === lane) };
      const item = await feed.peek({ ...look, skips, gathering: this.gathering });
      if (item) contents.open(item);
      else if (!isAllFree || feed.isBehind || !contents.openDueOutput()) return false;
    }
    return true;
  }

  /** Leases what is due, oldest first. It is stored before the reply can leave. */
  async lease(request: LeaseRequest, look: Look): Promise<Message[]> {
    const { feed } = this;
    const messages: Message[] = [];
    const leased = new Set<number>();
    let bytes = 0;
    try {
      while (messages.length < request.maxMessages && bytes < request.maxBytes) {
        if (!(await this.hasDue(look))) break;
        const due = nextDue(feed.window, this.spec.delivery, Date.now());
        // A very short lease can run out before the reply is full.
        if (due && leased.has(due.sequence)) break;
        const parcel = due && (await this.contents.forDelivery(due));
        // A verdict may have come in while its content was being read.
        if (!due || !feed.window.open.includes(due)) continue;
        if (!parcel) {
          this.#finish(due);
          continue;
        }
        const lease = nextLease(due, request, Date.now() + request.leaseMs, messages.length);
        feed.window = replaceLease(feed.window, lease);
        if (request.push === feed.window.nextSequence) {
          feed.window = { ...feed.window, nextSequence: request.push + 1 };
        }
        leased.add(lease.sequence);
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

  /** The push that a failed call or a restart has left in doubt. */
  get pushInDoubt(): Push | null {
    const { stream, unconfirmed } = this.feed.window.open.find((it) => it.unconfirmed) ?? {};
    return stream && unconfirmed ? { id: unconfirmed.push, stream, messages: [] } : null;
  }

  /** Gives whether any lease came back. Only that is worth a row: the rest can be asked again. */
  confirmPush(push: number, sent: number): boolean {
    const { feed } = this;
    const isRefused = feed.window.open.some(
      ({ unconfirmed }) => unconfirmed?.push === push && unconfirmed.place >= sent,
    );
    feed.window = confirmPush(feed.window, push, sent, Date.now());
    if (isRefused) feed.save();
    return isRefused;
  }

  /** Gives whether each ticket was accepted. */
  judge(tickets: readonly Ticket[], verdict: Verdict): boolean[] {
    const { feed } = this;
    const now = Date.now();
    const accepted = tickets.map((ticket) => {
      const lease = feed.window.open.find(({ sequence }) => sequence === ticket.sequence);
      if (!lease) return verdict.kind === "commit" && this.#commitClosed(ticket);
      const judged = judge(feed.window, ticket, verdict, now);
      if (judged) feed.window = judged;
      if (judged && verdict.kind === "commit") this.#finish(lease);
      return judged !== null;
    });
    feed.save();
    return accepted;
  }

  releaseStream(stream: string): void {
    const now = Date.now();
    const held = this.feed.window.open.filter((it) => it.stream === stream && isHeld(it, now));
    if (held.length > 0) this.judge(held, { kind: "release" });
  }

  expireAllBut(streams: ReadonlySet<string>): void {
    this.feed.window = expireAllBut(this.feed.window, streams, Date.now());
    this.feed.save();
  }

  async change(spec: CommitSpec): Promise<void> {
    const { open } = this.feed.window;
    await this.feed.change(spec);
    this.contents.forgetAbandoned(open);
  }

  /** What was redriven stays to be delivered, but its lease becomes stale like every other. */
  async seek(target: SeekTarget): Promise<void> {
    const { feed } = this;
    const { open } = feed.window;
    await feed.seek(target);
    this.succession.forget();
    if (feed.position.staleBefore < feed.window.nextSequence) return;
    feed.window = { ...feed.window, open: [] };
    feed.save();
    this.contents.forgetAbandoned(open);
    this.contents.resetProcessor();
  }

  /** Parks each message whose attempts are used up, with its data, so that progress moves on. */
  async parkExhausted(): Promise<boolean> {
    const { feed } = this;
    const going = exhausted(feed.window, this.spec.delivery, Date.now());
    for (const lease of going) {
      const park = await this.contents.prepareParking(lease);
      if (!feed.window.open.includes(lease)) continue;
      this.#finish(lease);
      park?.();
      feed.save();
    }
    return going.length > 0;
  }

  parked(after: number, limit: number, maxBytes: number): ParkedPage {
    const { shelf } = this.contents;
    const messages: Message[] = [];
    let bytes = 0;
    for (const record of shelf.parked(after, limit + 1)) {
      if (messages.length >= limit || bytes >= maxBytes) return { messages, hasMore: true };
      const { delivery, label } = record.details;
      const emptied = { label: { ...label, delete: undefined, fileName: undefined }, frames: [] };
      const parcel = shelf.parcelOf(record, this.spec) ?? emptied;
      messages.push(this.#message(parcel, delivery, delivery.attempt));
      bytes += sizeOf(messages[messages.length - 1]);
    }
    return { messages, hasMore: false };
  }

  /** Gives the ids of those that were parked. They are delivered with their attempts renewed. */
  redrive(tickets: readonly Ticket[] | null): string[] {
    const { shelf } = this.contents;
    return shelf.unpark(tickets?.map(({ sequence }) => sequence) ?? null).flatMap((key) => {
      const ticket = shelf.find(key)?.details.delivery;
      return ticket ? printMessageId(this.spec.reader.id, this.spec.region.id, ticket) : [];
    });
  }

  stateOf(range: IndexRange): DeliveryState {
    const kept = this.contents.shelf.stateOf(range);
    return kept ?? (isPending(this.feed.window, range) ? "pending" : "done");
  }

  holders(): string[] {
    const now = Date.now();
    return this.feed.window.open.flatMap((lease) =>
      isHeld(lease, now) ? (lease.consumer ?? []) : [],
    );
  }

  #message(parcel: Parcel, ticket: Ticket, attempt: number): Message {
    const { reader, region } = this.spec;
    return messageOf(this.spec, parcel, printMessageId(reader.id, region.id, ticket), attempt);
  }

  #finish({ sequence, kept }: OpenLease): void {
    this.feed.window = settle(this.feed.window, [sequence]);
    const { shelf } = this.contents;
    if (kept !== undefined && !shelf.find(kept)?.isDamaged) shelf.remove(kept);
  }

  /**
   * A commit may be repeated: what was handed out and is neither open nor parked was committed.
   * It is also the way to let go of a damaged message, which no redrive can deliver.
   */
  #commitClosed({ sequence }: Ticket): boolean {
    const { position, window } = this.feed;
    const { shelf } = this.contents;
    const record = shelf.find(sequence);
    if (record?.isDamaged) shelf.remove(sequence);
    if (record) return record.isDamaged;
    return sequence >= position.staleBefore && sequence < window.nextSequence;
  }
}
