import type { AuthChange } from "../auth/change.ts";
import type { Origin } from "../log-entry.ts";
import { leadsTo } from "../retype.ts";
import type { PathSet } from "../selection.ts";
import type { Stamp } from "../stamp.ts";
import { DATA_TYPES } from "../tablet.ts";
import type { Schemas } from "./apply.ts";
import type { Change, TableSchema } from "./schema.ts";
import { snapshotTemplates } from "./templates.ts";

/** One change in the catalog's log. Its place there is the catalog version that it made. */
export interface MetadataEntry {
  readonly change: Change | AuthChange;
  readonly origin: Origin;
  /** The regions in whose logs it stands as a barrier: those that were alive at the time. */
  readonly regions: readonly string[];
  /** Absent in an entry of release 0.1.0. */
  readonly stamp?: Stamp;
  /** Another site, or an earlier copy of this one, gave it its stamp. */
  readonly isReceived?: true;
  /** Set when later arrivals are held against it. See `Removal.isPrivate`. */
  readonly removal?: "shared" | "private";
  /** It changed nothing here as it stands. Only other deployments are sent it. */
  readonly isInert?: true;
  /** What the removal that it comes from spared. Its own patterns spare only the series that are here. */
  readonly spares?: PathSet;
}

export interface VersionedEntry extends MetadataEntry {
  readonly version: number;
}

export interface Barrier {
  readonly version: number;
  readonly change: Change;
  readonly stamp?: Stamp;
  readonly origin: Origin;
}

export function creationOf(database: string, schema: TableSchema): Change {
  return schema.view
    ? { kind: "set-view", database, table: schema.name, schema }
    : { kind: "create-table", database, schema };
}

/** The changes that build `schemas` from nothing, in an order that can be applied. */
export function snapshotSchemas({ databases, ttlRules, templates }: Schemas): Change[] {
  return [
    ...databases.flatMap(({ model, name: database, regionCount, ttlMs, tables }): Change[] => [
      {
        kind: "create-database",
        model,
        database,
        options: { regionCount, ...(ttlMs !== null && { ttlMs }) },
      },
      ...tables.map((schema) => creationOf(database, schema)),
    ]),
    ...ttlRules.map((rule): Change => ({ kind: "set-ttl", ...rule })),
    ...snapshotTemplates(templates),
  ];
}

/**
 * Names the one value that a change replaces, if it does. Of two changes to the same setting the
 * greater stamp wins, as with a cell. Other changes add or remove, and need no such rule.
 */
export function settingOf(change: Change | AuthChange): string | null {
  switch (change.kind) {
    case "set-ttl":
    case "unset-ttl":
      return JSON.stringify(["ttl", change.path]);
    case "set-database-ttl":
      return JSON.stringify(["ttl", change.database]);
    case "set-table-ttl":
      return JSON.stringify(["ttl", change.database, change.table]);
    case "set-column-type": {
      // Only types that can become each other compete. Of any other two the wider wins.
      const { database, table, column, type } = change;
      const kin = DATA_TYPES.find((it) => leadsTo(it, type) && leadsTo(type, it));
      return JSON.stringify(["type", database, table, column, kin]);
    }
    case "set-comment":
      return JSON.stringify(["comment", change.database, change.table, change.column]);
    case "set-view":
      return JSON.stringify(["view", change.database, change.table]);
    case "set-template":
    case "unset-template":
      return JSON.stringify(["template", change.at]);
    case "alter-user":
      return JSON.stringify(["password", change.name]);
    default:
      return null;
  }
}
