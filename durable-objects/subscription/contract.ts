import type { Attributes } from "../../core/attributes/keys.ts";
import type { DeliveryRules, Holder } from "../../core/commit/lease.ts";
import type { NamedRegion } from "../../core/commit/succession.ts";
import type { Message } from "../../core/message.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { FeedSpec } from "../feed/item.ts";
import type { Proof } from "./access.ts";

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

export interface SubscribeOptions extends Partial<DeliveryRules> {
  readonly from?: "earliest" | "latest";
}

export interface LeaseRequest extends Holder {
  readonly maxMessages: number;
  readonly maxBytes: number;
  readonly leaseMs: number;
}

export interface WatchRequest {
  /** Of the caller's view of the subscription. */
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
export interface Taker extends StreamTerms {
  readonly credits: number;
}

/** A repeat of one sends nothing and needs no messages: it learns how many went out the first time. */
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
  readonly takers: readonly Taker[];
}

export type PollResult =
  /** The caller's view is out of date. */
  | { readonly status: "stale" }
  | {
      readonly status: "ready" | "empty" | "done";
      readonly messages: readonly Message[];
    };

export interface ParkedPage {
  readonly messages: readonly Message[];
  readonly hasMore: boolean;
}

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
