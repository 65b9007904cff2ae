import type { Deletion } from "../deletion.ts";
import type { Model } from "../tablet.ts";
import { ALL_TIME, storeRange } from "../time.ts";
import type { Change } from "./schema.ts";

export function modelOfChange(change: Change): Model {
  switch (change.kind) {
    case "create-database":
    case "drop-database":
      return change.model;
    case "delete":
      return change.deletion.model;
    case "set-ttl":
    case "unset-ttl":
    case "create-series":
    case "drop-series":
      return "tree";
    default:
      return "table";
  }
}

/**
 * Whether a change of the catalog must take a place in its regions' logs: it removes data, or it
 * can make a write invalid that a stale cache would let through.
 */
export function isBarrier(change: Change): boolean {
  return !["create-database", "create-table", "add-columns"].includes(change.kind);
}

const EVER = storeRange(ALL_TIME);

/** The stored points that a change removes from a database that lives on. */
export function deletionOf(change: Change): Deletion | null {
  switch (change.kind) {
    case "delete":
      return change.deletion;
    case "drop-series":
      return { model: "tree", patterns: change.patterns, range: EVER };
    case "drop-column":
    case "drop-table": {
      const { database, table } = change;
      const what = "column" in change ? { column: change.column } : { devices: true as const };
      return { model: "table", database, table, clauses: [{ tags: [], range: EVER }], ...what };
    }
    default:
      return null;
  }
}
