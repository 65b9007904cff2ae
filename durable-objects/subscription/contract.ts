import type { Attributes } from "../../core/attributes/keys.ts";
import type { DeliveryRules } from "../../core/commit/lease.ts";
import type { Message } from "../../core/message.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { FeedSpec } from "../feed/item.ts";

/** What a ConsumerGroup tells a CommitState. */
export interface CommitSpec extends FeedSpec {
  readonly reader: SubscriptionReader;
  /** Rises whenever the subscription changes, so that an older spec or cache is recognised. */
  readonly revision: number;
  readonly delivery: DeliveryRules;
  /** The topic's, with secrets sealed. */
  readonly attributes: Attributes;
}

/** What a Worker needs in order to go straight to a subscription's CommitStates. */
export interface SubscriptionView {
  readonly reader: SubscriptionReader;
  readonly revision: number;
  readonly delivery: DeliveryRules;
  readonly regions: readonly RegionRef[];
}

export interface SubscribeOptions extends Partial<DeliveryRules> {
  readonly from?: "earliest" | "latest";
}

export interface PollRequest {
  /** Of the caller's view of the subscription. */
  readonly revision: number;
  readonly consumer: string;
  /** With 0 it leases nothing, and only tells whether it could. */
  readonly maxMessages: number;
  readonly maxBytes: number;
  readonly leaseMs: number;
  readonly waitMs: number;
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
