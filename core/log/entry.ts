import type { Change } from "../catalog/schema.ts";
import type { TabletHeader } from "../tablet.ts";

/** One pipe that data has crossed. `deployment` is the id of the sender. */
export interface Hop {
  readonly deployment: string;
  readonly pipe: string;
}

/** The pipes that something came through, oldest first; empty for a direct write. */
export type Origin = readonly Hop[];

/** A tablet in its binary form, which can be skipped or forwarded by its header alone. */
export interface TabletFrame {
  readonly header: TabletHeader;
  readonly bytes: Uint8Array;
}

export type EntryBody =
  | { readonly kind: "insert"; readonly frames: readonly TabletFrame[] }
  /**
   * `schema` creates series in this region alone. `delete` and `barrier` come from the catalog and
   * stand in the log of every region of the database.
   */
  | { readonly kind: "delete" | "schema" | "barrier"; readonly change: Change };

export type LogEntry = EntryBody & {
  /** Counts from 1, with no gap. */
  readonly index: number;
  /** Epoch milliseconds. Never goes back within a region. */
  readonly writtenAt: number;
  /** The database's version when the entry was made; of the catalog's, that of its change. */
  readonly catalogVersion: number;
  readonly origin: Origin;
};
