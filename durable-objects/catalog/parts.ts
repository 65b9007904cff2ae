import type { Env } from "../../platform/env.ts";
import type { Bindings } from "./bindings.ts";
import type { MetadataLog } from "./metadata-log.ts";
import type { Notices } from "./notices.ts";

/** What the Catalog's jobs share. */
export interface CatalogParts {
  readonly storage: DurableObjectStorage;
  readonly env: Env;
  readonly log: MetadataLog;
  readonly bindings: Bindings;
  readonly notices: Notices;
}
