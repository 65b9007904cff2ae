import type { UserId } from "./auth/grants.ts";
import type { Selection } from "./selection.ts";
import type { Model } from "./tablet.ts";

/** A pipe or a subscription, as the catalog and the regions that it reads know it. */
export type Reader = Editioned & {
  /** The incarnation: a reader made again under the same name has another id. */
  readonly id: string;
  /** As status shows it. */
  readonly name: string;
  /** Whose privileges bound what it is given. */
  readonly user: UserId;
  readonly selection: Selection;
  /** False for a snapshot, which takes the files as they are and nothing later. */
  readonly followsLog: boolean;
  /** The id of the discovery whose names narrow the selection. */
  readonly discovery: string | null;
} & (
    | {
        readonly kind: "subscription";
        readonly group: string;
        readonly topic: string;
        readonly takesDeletions: boolean;
        readonly createdAt: number;
      }
    | {
        readonly kind: "pipe";
        readonly dialect: Model;
        /** Whether it carries drops to another deployment. Release 0.1.0 did not say. */
        readonly sendsDrops?: boolean;
        /** Set on a consensus pipe, which reads that database alone. */
        readonly replica?: { readonly databaseId: number; readonly location: string };
      }
  );

export type SubscriptionReader = Extract<Reader, { kind: "subscription" }>;
export type PipeReader = Extract<Reader, { kind: "pipe" }>;

/** Whether it is the system pipe that feeds a replica. */
export function isConsensus(reader: Reader): boolean {
  return reader.kind === "pipe" && reader.replica !== undefined;
}

/** Where one write stands with one reader. */
export type DeliveryState = "pending" | "done" | "parked";

/** Log entries `first` to `last`, inclusive. */
export interface IndexRange {
  readonly first: number;
  readonly last: number;
}

/**
 * Stands, in a region that a growth has added, for entries of a region that its devices came from.
 * Their indexes are negated, so that they meet none of its own.
 */
export function inEarlierRegion(range: IndexRange): IndexRange {
  return range.first < 0 ? range : { first: -range.last, last: -range.first };
}

/**
 * Names one log entry. Its index alone does not: a region that has been put back to an earlier
 * state gives the same indexes to new entries. Those are written later than the ones that it lost.
 */
export interface EntryId {
  readonly index: number;
  /** Epoch milliseconds. */
  readonly writtenAt: number;
}

/** Whether a log that holds `held` has been put back since `seen` was read from it. */
export function contradicts(held: EntryId, seen: EntryId): boolean {
  return held.index <= seen.index && held.writtenAt > seen.writtenAt;
}

/** Entries, with the time of the last. Release 0.1.0 stored no such time. */
export interface WrittenRange extends IndexRange {
  readonly writtenAt?: number;
  /** Of one write's stamp, which tells it from the others in its one entry. Absent for all in them. */
  readonly clock?: number;
}

/** New log, from a region to a reader that asked for it. Either part may be all that arrives. */
export interface Offer {
  /** The index of the first of `entries`. */
  readonly first: number;
  /** As they rest in the log, packed. */
  readonly entries: readonly Uint8Array[];
  readonly lastIndex: number;
  /** The entry before `first`, or the log's last if that is earlier. Absent once it has left SQLite. */
  readonly previous?: EntryId;
  /** When the entry at `lastIndex` was written. */
  readonly lastWrittenAt: number;
}

/** The lane whose history is pinned when a reader attaches. */
export const MAIN_LANE = 0;

/** A call between objects may arrive after a later one, so one that replaces a value says how new that is. */
export interface Editioned {
  /** Rises with each change. Absent means 0. */
  readonly edition?: number;
}

export function isOutdated(given: Editioned, held: Editioned | null | undefined): boolean {
  return (given.edition ?? 0) < (held?.edition ?? 0);
}
