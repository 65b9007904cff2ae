import type { Principal } from "../../core/auth/grants.ts";
import type { Leniency } from "../../core/catalog/batch.ts";
import type { Barrier } from "../../core/catalog/metadata-log.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { NamedRegion } from "../../core/commit/succession.ts";
import type { Editioned } from "../../core/edition.ts";
import type { Origin } from "../../core/log/entry.ts";
import type { Model } from "../../core/tablet.ts";
import type { Once } from "../../core/write/once.ts";

export interface ChangeOptions extends Leniency {
  readonly origin?: Origin;
  readonly once?: Once;
  /** Streams that end with these changes: every position of theirs counts as applied. */
  readonly ends?: readonly string[];
}

export interface DatabaseName {
  readonly model: Model;
  /** In the tree model, a path: the databases at, above and below it are meant. */
  readonly name: string;
}

export interface RegionView {
  /** Null once it is dropped. */
  readonly database: Database | null;
  readonly barriers: readonly Barrier[];
}

export interface ReaderView {
  readonly isDropped?: boolean;
  readonly regions: readonly NamedRegion[];
  readonly principal: Principal;
  /** What its discovery lists; null when it has none. */
  readonly names: readonly string[] | null;
}

export interface DiscoveredList extends Editioned {
  /** Null forgets the discovery. */
  readonly names: readonly string[] | null;
}
