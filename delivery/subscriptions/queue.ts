import { assert } from "../../core/errors.ts";
import { ENTRY_BYTES_MAX, READ_BYTES_MAX } from "../../core/limits.ts";
import type { Message } from "../../core/message.ts";
import { settingsOf, type Tuning } from "../../core/settings.ts";
import { earliest } from "../../platform/alarm.ts";
import type { Env } from "../../platform/env.ts";
import type { SeekTarget } from "../../rpc/region.ts";
import type { PageRequest, ParkedPage } from "../dead-letters.ts";
import type { Feed } from "../feed/feed.ts";
import type { ReadOptions } from "../feed/lane-reader.ts";
import type { BatchLimits } from "../feed/log-items.ts";
import { settle } from "../progress/window.ts";
import { Succession } from "../succession.ts";
import { printMessageId } from "./acks.ts";
import { Contents } from "./contents.ts";
import type { CommitSpec, LeaseRequest, Push } from "./contract.ts";
import {
  type Ack,
  acknowledge,
  confirmPush,
  type DeliveryRules,
  type DeliveryTag,
  exhausted,
  expireAllBut,
  hasRoom,
  isHeld,
  type Lease,
  lanesWithRoom,
  nextDeadline,
  nextDue,
  nextLease,
  type OpenLease,
  parkingAt,
  replaceLease,
} from "./lease.ts";
import { bodyOf, type MessageBody, messageOf, sizeOf } from "./message-body.ts";
import { WriteStreak } from "./shared-entries.ts";

type Look = Omit<ReadOptions, "batchLimits">;

const ONE_ENTRY: BatchLimits = { entries: 1, bytes: 0 };
const CATCHING_UP: BatchLimits = { entries: 128, bytes: ENTRY_BYTES_MAX / 4 };
const INTO_A_FILE: BatchLimits = { entries: 4096, bytes: READ_BYTES_MAX };

/**
 * The messages of one subscription in one region: which are due, leased and parked. The owner runs
 * the asynchronous methods one at a time, and the others at any moment.
 */
export class Queue {
  readonly feed: Feed<Lease>;
  readonly contents: Contents;
  readonly succession: Succession;
  readonly #tuning: Tuning;
  readonly #streak = new WriteStreak();

  constructor(ctx: DurableObjectState, env: Env, feed: Feed<Lease>) {
    this.feed = feed;
    this.#tuning = settingsOf(env).tuning;
    this.contents = new Contents(ctx, env, feed);
    this.succession = new Succession(ctx.storage, env, feed, {
      isEmpty: () => !this.contents.holdsUndelivered,
      owesSchema: () => false,
      processing: () => this.contents.processing,
      catchUp: () => this.catchUp(),
    });
  }

  get spec(): CommitSpec {
    return this.feed.spec as CommitSpec;
  }

  get #rules(): DeliveryRules {
    return { ...this.spec.delivery, openMax: this.#tuning.openMessages };
  }

  /** A snapshot that has delivered everything. */
  get isDone(): boolean {
    return !this.spec.reader.followsLog && this.feed.isDone && !this.contents.holdsUndelivered;
  }

  /** It found nothing yet only because it has more rejected entries to pass over. */
  get isSkipping(): boolean {
    const { feed } = this;
    if (this.succession.isWaiting) return false;
    return lanesWithRoom(feed.window, this.#rules, Date.now()).some((lane) => feed.hasMoreIn(lane));
  }

  get parkingAt(): number | null {
    return parkingAt(this.feed.window, this.spec.delivery, Date.now());
  }

  /** Names a parked message that has been found damaged. */
  get damage(): string | null {
    const tag = this.contents.deadLetters.firstDamaged?.details.delivery;
    if (!tag) return null;
    const id = printMessageId(this.spec.reader.id, this.spec.region.id, tag);
    return `The parked message ${id} is damaged, and its data is lost. Commit it to let it go.`;
  }

  /** When time alone may next make a message due. `time` is when the last look for one began. */
  nextChangeAfter(time: number): number | null {
    const { outputDueAt } = this.contents;
    const outputAt = outputDueAt !== null && outputDueAt > time ? outputDueAt : null;
    return earliest(
      nextDeadline(this.feed.window.open, time),
      outputAt,
      this.feed.retryAfter(time),
    );
  }

  readonly batchLimits = (backlog: number): BatchLimits => {
    if (this.spec.asFiles) return INTO_A_FILE;
    return backlog > this.#tuning.gatherBeyondEntries || this.contents.isCostlyToOpen
      ? CATCHING_UP
      : ONE_ENTRY;
  };

  /** Learns where the log ends, and passes over what gives no message. */
  catchUp(): Promise<void> {
    return this.feed.catchUp(this.batchLimits, (item) => !bodyOf(this.spec, item, ""));
  }

  /** Whether a message is ready to be leased. With `fresh`, every answered write is seen. */
  async hasDue(look: Look): Promise<boolean> {
    const { feed, contents } = this;
    const rules = this.#rules;
    for (let fruitless = 0; !nextDue(feed.window, rules, Date.now()); fruitless++) {
      const free = lanesWithRoom(feed.window, rules, Date.now());
      if (free.length === 0 || (fruitless >= this.#tuning.skipsPerLook && feed.isBehind))
        return false;
      if (this.succession.isWaiting && !(await this.succession.mayDeliver())) return false;
      // What has no span belongs to no lane, and so waits for them all.
      const isAllFree = hasRoom(feed.window, rules);
      if (isAllFree && contents.openWaiting()) continue;
      const skips = { has: (lane: number): boolean => !free.some(({ id }) => id === lane) };
      const item = await feed.peek({ ...look, skips, batchLimits: this.batchLimits });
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
        const body = due && (await this.contents.forDelivery(due));
        // An ack may have come in while its content was being read.
        if (!due || !feed.window.open.includes(due)) continue;
        if (!body) {
          this.#finish(due);
          continue;
        }
        if (this.#splits(due, body)) continue;
        assert(due.attempt < this.#rules.maxAttempts, "a message is parked after its last attempt");
        const lease = nextLease(due, request, Date.now() + request.leaseMs, messages.length);
        feed.window = replaceLease(feed.window, lease);
        if (request.push === feed.window.nextSequence) {
          feed.window = { ...feed.window, nextSequence: request.push + 1 };
        }
        leased.add(lease.sequence);
        messages.push(this.#message(body, lease, lease.attempt));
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

  /** Gives whether any lease came back. Only then is it saved: the group can be asked again. */
  confirmPush(push: number, sent: number): boolean {
    const { feed } = this;
    const isRefused = feed.window.open.some(
      ({ unconfirmed }) => unconfirmed?.push === push && unconfirmed.place >= sent,
    );
    feed.window = confirmPush(feed.window, push, sent, Date.now());
    if (isRefused) feed.save();
    return isRefused;
  }

  /** Gives whether each tag was accepted. */
  acknowledge(tags: readonly DeliveryTag[], ack: Ack): boolean[] {
    const { feed } = this;
    const now = Date.now();
    const accepted = tags.map((tag) => {
      const lease = feed.window.open.find(({ sequence }) => sequence === tag.sequence);
      if (!lease) return ack.kind === "commit" && this.#commitClosed(tag);
      const acked = acknowledge(feed.window, tag, ack, now);
      if (acked) feed.window = acked;
      if (acked && ack.kind === "commit") this.#finish(lease);
      return acked !== null;
    });
    feed.save();
    return accepted;
  }

  releaseStream(stream: string): void {
    const now = Date.now();
    const held = this.feed.window.open.filter((it) => it.stream === stream && isHeld(it, now));
    if (held.length > 0) this.acknowledge(held, { kind: "release" });
  }

  expireAllBut(streams: ReadonlySet<string>, unsent?: number): void {
    this.feed.window = expireAllBut(this.feed.window, streams, Date.now(), unsent);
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

  parked(request: PageRequest): ParkedPage<Message> {
    const { deadLetters } = this.contents;
    return deadLetters.page(request, (letter) => {
      const { delivery, label } = letter.details;
      const emptied = { label: { ...label, delete: undefined, fileName: undefined }, frames: [] };
      const body = deadLetters.bodyOf(letter, this.spec) ?? emptied;
      const message = this.#message(body, delivery, delivery.attempt);
      return [message, sizeOf(message)];
    });
  }

  /** Gives the ids of those that were parked. They are delivered with their attempts renewed. */
  redrive(tags: readonly DeliveryTag[] | null): string[] {
    const { deadLetters } = this.contents;
    return deadLetters.redrive(tags?.map(({ sequence }) => sequence) ?? null).flatMap((key) => {
      const tag = deadLetters.find(key)?.details.delivery;
      return tag ? printMessageId(this.spec.reader.id, this.spec.region.id, tag) : [];
    });
  }

  holders(): string[] {
    const now = Date.now();
    return this.feed.window.open.flatMap((lease) =>
      isHeld(lease, now) ? (lease.consumer ?? []) : [],
    );
  }

  /** Gives whether a message that is due has been replaced by one for each of its writes. */
  #splits(due: OpenLease, body: MessageBody): boolean {
    const { writes = [] } = body;
    if (due.span?.kind !== "log" || writes.length === 0) return false;
    const { openMessages, gatherBeyondEntries } = this.#tuning;
    const mayGather =
      due.attempt === 0 &&
      this.#rules.maxAttempts > 1 &&
      this.#streak.add(writes.length, due.span.writtenAt ?? 0) > gatherBeyondEntries;
    if (mayGather || this.feed.window.open.length + writes.length - 1 > openMessages) return false;
    this.contents.split(due, body, writes);
    return true;
  }

  #message(body: MessageBody, tag: DeliveryTag, attempt: number): Message {
    const { reader, region } = this.spec;
    return messageOf(this.spec, body, printMessageId(reader.id, region.id, tag), attempt);
  }

  #finish({ sequence, kept }: OpenLease): void {
    this.feed.window = settle(this.feed.window, [sequence]);
    if (kept !== undefined) this.contents.deadLetters.release(kept);
  }

  /**
   * A commit may be repeated: what was handed out and is neither open nor parked was committed.
   * It is also the way to let go of a damaged message, which no redrive can deliver.
   */
  #commitClosed({ sequence }: DeliveryTag): boolean {
    const { position, window } = this.feed;
    const { deadLetters } = this.contents;
    const record = deadLetters.find(sequence);
    if (record?.isDamaged) deadLetters.remove(sequence);
    if (record) return record.isDamaged === true;
    return sequence >= position.staleBefore && sequence < window.nextSequence;
  }
}
