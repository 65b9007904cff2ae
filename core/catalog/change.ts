import type { Deletion } from "../deletion.ts";
import type { DataType, Model } from "../tablet.ts";
import { ALL_TIME, storeRange } from "../time.ts";
import type { Change, DeviceSchema, SeriesChange } from "./schema.ts";

export function modelOfChange(change: Change): Model {
  switch (change.kind) {
    case "create-database":
    case "grow-database":
    case "drop-database":
      return change.model;
    case "delete":
      return change.deletion.model;
    case "set-ttl":
    case "unset-ttl":
    case "create-series":
    case "alter-series":
    case "drop-series":
      return "tree";
    default:
      return "template" in change ? "tree" : "table";
  }
}

export function isSeriesChange(change: { readonly kind: string }): change is SeriesChange {
  return change.kind === "create-series" || change.kind === "alter-series";
}

/** The series that a change makes or alters, as they then are. */
export function devicesOfChange(change: SeriesChange): readonly DeviceSchema[] {
  if (change.kind === "create-series") return change.devices;
  return [{ device: change.device, aligned: change.aligned, series: [change.after] }];
}

const WITHOUT_BARRIER: readonly Change["kind"][] = [
  "create-database",
  "create-table",
  "add-columns",
  "set-comment",
  "set-view",
  "create-template",
  "drop-template",
];

/**
 * Whether a change of the catalog must take a place in its regions' logs: it removes data, or it
 * can make a write invalid that a stale cache would let through.
 */
export function isBarrier(change: Change): boolean {
  if (change.kind === "grow-database") return change.switchFrom !== undefined;
  return !WITHOUT_BARRIER.includes(change.kind);
}

const EVER = storeRange(ALL_TIME);

/** The stored points that a change removes from a database that lives on. */
export function deletionOf(change: Change): Deletion | null {
  switch (change.kind) {
    case "delete":
      return change.deletion;
    case "drop-series":
      return { model: "tree", patterns: change.patterns, range: EVER };
    case "drop-devices": {
      const { database, table, devices } = change;
      const clauses = devices.map((tags) => ({ tags, range: EVER }));
      return { model: "table", database, table, clauses, forgets: true };
    }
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

/** The one series or column whose stored cells a change converts, and their new type. */
export interface Retype {
  readonly deletion: Deletion;
  readonly into: DataType;
}

export function seriesRetype(path: string, into: DataType): Retype {
  return { deletion: { model: "tree", patterns: [path], range: EVER }, into };
}

export function retypeOf(change: Change): Retype | null {
  if (change.kind === "alter-series") {
    const { device, before, after } = change;
    const isRetyped = before.type !== after.type && after.view === undefined;
    return isRetyped ? seriesRetype(`${device}.${after.name}`, after.type) : null;
  }
  if (change.kind !== "set-column-type") return null;
  const { database, table, column, type: into } = change;
  const clauses = [{ tags: [], range: EVER }];
  return { deletion: { model: "table", database, table, clauses, column }, into };
}
