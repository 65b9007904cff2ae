import type { AuthChange } from "../auth/change.ts";
import type { Origin } from "../log/entry.ts";
import type { Change } from "./schema.ts";

/** One change in the catalog's log. Its place there is the catalog version that it made. */
export interface MetadataEntry {
  readonly change: Change | AuthChange;
  readonly origin: Origin;
  /** The regions in whose logs it stands as a barrier: those that were alive at the time. */
  readonly regions: readonly string[];
}

export interface VersionedEntry extends MetadataEntry {
  readonly version: number;
}

export interface Barrier {
  readonly version: number;
  readonly change: Change;
  readonly origin: Origin;
}
