import type { Attributes } from "../../core/attributes/keys.ts";
import type { Deletion } from "../../core/deletion.ts";
import type { Message } from "../../core/message.ts";
import type { IndexRange, SubscriptionReader } from "../../core/reader.ts";
import type { NamedRegion, RegionRef } from "../../core/region.ts";
import type { TopicConfig } from "../../core/topic.ts";
import type { Env } from "../../platform/env.ts";
import type { Proof } from "../../rpc/accounts.ts";
import { type ReaderOwnerApi, type ReaderTaskApi, taskName } from "../../rpc/readers.ts";
import type { SeekTarget } from "../../rpc/region.ts";
import { remote } from "../../rpc/stub.ts";
import type { LetterName, PageRequest, ParkedPage, RedriveOutcome } from "../dead-letters.ts";
import type { FeedSpec } from "../feed/item.ts";
import type { ReadGrants } from "../progress/read-grants.ts";
import type { Span } from "../progress/window.ts";
import type { Ack, DeliveryRules, DeliveryTag, Holder } from "./lease.ts";

/** What a ConsumerGroup tells a CommitState. */
export interface CommitSpec extends FeedSpec {
  readonly reader: SubscriptionReader;
  /** Rises whenever the subscription changes, so that an older spec or cache is recognised. */
  readonly revision: number;
  readonly delivery: DeliveryRules;
  /** Whether messages carry files in place of tablets. */
  readonly asFiles: boolean;
  /** The topic's `processor` and `processor.*` attributes. */
  readonly processor: Attributes;
}

/** What a Worker needs in order to go straight to a subscription's CommitStates. */
export interface SubscriptionView {
  readonly reader: SubscriptionReader;
  readonly revision: number;
  readonly delivery: DeliveryRules;
  readonly regions: readonly NamedRegion[];
}

export interface SubscribeOptions extends Partial<Omit<DeliveryRules, "openMax">> {
  readonly from?: "earliest" | "latest";
}

export interface LeaseRequest extends Holder {
  readonly maxMessages: number;
  readonly maxBytes: number;
  readonly leaseMs: number;
}

export interface WatchRequest {
  /** The subscription's revision as the caller has cached it. */
  readonly revision: number;
  readonly consumer: string;
  readonly waitMs: number;
}

/** With no `maxMessages` it leases nothing, and only tells whether it could. */
export interface PollRequest extends LeaseRequest, WatchRequest {
  /** Its consumer will not wait, so it cannot count on an offer that is still on its way. */
  readonly fresh: boolean;
}

/** What a Worker asks of a ConsumerGroup, in the header `STREAM_HEADER` of an upgrade. */
export interface StreamRequest {
  readonly readerId: string;
  readonly consumer: string;
  readonly leaseMs: number;
  readonly credits: number;
  readonly format: "json" | "binary";
  readonly int64: "number" | "string";
  readonly proof: Proof;
}

export const STREAM_HEADER = "Headrace-Stream";

export interface StreamTerms {
  readonly stream: string;
  readonly consumer: string;
  readonly leaseMs: number;
}

/** A stream, and how many messages one region may lease to it. */
export interface StreamCredits extends StreamTerms {
  readonly credits: number;
}

/**
 * Messages for one stream. A repeated push needs no messages and sends nothing: it only learns how
 * many went out the first time.
 */
export interface Push {
  /** A sequence that the push uses up, so each of a region's is above the one before. */
  readonly id: number;
  readonly stream: string;
  readonly messages: readonly Message[];
}

export interface PushReply {
  /** How many of the messages went out, counted from the first. */
  readonly sent: number;
  /** Every stream of the subscription. */
  readonly streamCredits: readonly StreamCredits[];
}

export type PollResult =
  /** The caller's view is out of date. */
  | { readonly status: "stale" }
  | {
      readonly status: "ready" | "empty" | "done";
      readonly messages: readonly Message[];
    };

export interface CommitStatus {
  readonly region: string;
  readonly committedIndex: number;
  readonly lastIndex: number;
  readonly inFlight: number;
  readonly lagEntries: number;
  /** Files of existing data that are not committed yet. */
  readonly historyFiles: number;
  readonly parked: number;
  /** Those that hold a lease or have polled lately. */
  readonly consumers: readonly string[];
  /** Why it cannot go on, such as a damaged entry; null when all is well. */
  readonly lastError: string | null;
}

/** One group's subscriptions and WebSockets. Polls do not pass through it. */
export interface ConsumerGroupApi extends ReaderOwnerApi {
  /** May be repeated: options that are given replace the earlier ones, and `from` counts once. */
  subscribe(
    group: string,
    topicName: string,
    user: string,
    options: SubscribeOptions,
  ): Promise<SubscriptionView>;
  unsubscribe(topic: string, readerId: string): Promise<void>;
  /** These three are for IoTDB's consumers: see members.ts. */
  join(readerId: string, consumer: string): Promise<void>;
  /** Gives whether no other is left. */
  leave(readerId: string, consumer: string): Promise<boolean>;
  /** The subscriptions that it has joined. Asking is its heartbeat. */
  joined(consumer: string): Promise<{ reader: SubscriptionReader; config: TopicConfig }[]>;
  /** Waits up to `waitMs` for a view other than `known`, as a poll with no region yet must. */
  view(
    topic: string,
    known?: { readonly readerId: string; readonly revision: number } | null,
    waitMs?: number,
    ended?: () => Promise<void>,
  ): Promise<SubscriptionView>;
  /** From a CommitState: sends what it has leased, if anything, and tells it who takes more. */
  push(readerId: string, regionId: string, push: Push | null, isDone: boolean): Promise<PushReply>;
}

/**
 * Settles when the caller has stopped listening. Calling it costs a round trip, so only a poll that
 * waits does.
 */
export type Ended = () => Promise<void>;

/** The part of a late message that is of devices which have moved. `range` is in the log that it came from. */
export interface MovedMessage {
  readonly bytes: Uint8Array;
  readonly range: IndexRange;
  readonly clearance?: ReadGrants;
  readonly movedFrom: readonly string[];
}

/** Where the bytes behind a file message's URL come from. */
export type FileSource =
  | { readonly file: number; readonly lane: number }
  | { readonly span: Span & { kind: "log" } }
  | { readonly kept: number };

/**
 * What a stream keeps of its credentials in order to check them again: no secret. Root's password
 * needs none, since changing it restarts the Worker and so ends every stream.
 */
/** A method gives null when there is no such subscription in the region. */
export interface CommitStateApi extends ReaderTaskApi {
  /** Creates it, or brings it up to date. Once its subscription is dropped, this does nothing. */
  configure(spec: CommitSpec): Promise<void>;
  /** Answers as soon as there is a message. Nothing is leased to a consumer that has `ended`. */
  poll(request: PollRequest, ended?: Ended): Promise<PollResult>;
  /** Calls `signal` whenever a poll is worth making, until `waitMs` is over. It leases nothing. */
  watch(request: WatchRequest, signal: () => void, ended: Ended): Promise<void>;
  /** Gives whether each tag was accepted. That is stored before it answers. */
  acknowledge(tags: readonly DeliveryTag[], ack: Ack): Promise<boolean[] | null>;
  /** A stream has opened, closed or been given credit. */
  streamsChanged(): Promise<void>;
  releaseStream(stream: string): Promise<void>;
  isDone(): Promise<boolean>;
  status(): Promise<CommitStatus | null>;
  /** With `dryRun`, only checks that the target exists. */
  seek(target: SeekTarget, dryRun: boolean): Promise<null>;
  parked(request: PageRequest): Promise<ParkedPage<Message> | null>;
  redrive(tags: readonly DeliveryTag[] | null): Promise<string[] | null>;
  outcomes(names: readonly LetterName[]): Promise<RedriveOutcome[] | null>;
  /** Null unless the tag is that of a deletion that is not yet settled. */
  deletionOf(tag: DeliveryTag): Promise<Deletion | null>;
  /** Delivers once more the points that were written in the deletion's range after it. */
  resend(deletion: Deletion): Promise<boolean | null>;
  /** From a region whose devices have moved here. */
  adopt(message: MovedMessage): Promise<boolean | null>;
  file(source: FileSource): Promise<Uint8Array | null>;
}

export function groupNamed(env: Env, group: string): ConsumerGroupApi {
  return remote(env, "CONSUMER_GROUP", group);
}

/** Placed with its region, whose data it buffers and parks. */
export function commitStateOf(env: Env, readerId: string, region: RegionRef): CommitStateApi {
  return remote(env, "COMMIT_STATE", taskName(readerId, region), region);
}
