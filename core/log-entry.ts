import type { Change } from "./catalog/schema.ts";
import { clockRangeOf, type Stamp, type Stamps } from "./stamp.ts";
import type { TabletHeader } from "./tablet.ts";

/** One pipe that data has crossed. `deployment` is the id of the sender. */
export interface Hop {
  readonly deployment: string;
  readonly pipe: string;
  /** The pipe has a processor, so what it sent was new, and was stamped where it arrived. */
  readonly unstamped?: true;
}

/** The pipes that something came through, oldest first; empty for a direct write. */
export type Origin = readonly Hop[];

/** A tablet in its binary form, which can be skipped or forwarded by its header alone. */
export interface TabletFrame {
  readonly header: TabletHeader;
  readonly bytes: Uint8Array;
  /** They are no part of `bytes`, so that consumers get those as they were written. */
  readonly stamps?: FrameStamps;
}

export interface FrameStamps {
  readonly rows: Stamps;
  /** By column. Absent when no column has stamps of its own. */
  readonly columns?: readonly (Stamps | undefined)[];
}

/** False when no cell of the frame can be from the write whose stamp has this clock. */
export function mayHaveClock({ stamps }: TabletFrame, clock: number): boolean {
  if (!stamps) return true;
  const { least, greatest } = clockRangeOf([stamps.rows, ...(stamps.columns ?? [])]);
  return least <= clock && clock <= greatest;
}

/** A change as a region's log holds it. */
export interface LoggedChange {
  readonly change: Change;
  readonly stamp: Stamp;
  /** The region may hold cells with greater stamps, which this deletion from a pipe leaves. */
  readonly contested?: true;
}

export type EntryBody =
  | {
      readonly kind: "insert";
      readonly frames: readonly TabletFrame[];
      /** Cells that outlived a deletion, again, for readers that applied it. Storage skips them. */
      readonly survivors?: true;
    }
  /**
   * `schema` creates or alters series in this region alone. `delete` and `barrier` come from the catalog and
   * stand in the log of every region of the database.
   */
  | ({ readonly kind: "delete" | "schema" | "barrier" } & LoggedChange);

export type LogEntry = EntryBody & {
  /** Counts from 1, with no gap. */
  readonly index: number;
  /** Epoch milliseconds. Never goes back within a region. */
  readonly writtenAt: number;
  /** The database's version when the entry was made; of the catalog's, that of its change. */
  readonly catalogVersion: number;
  readonly origin: Origin;
};
