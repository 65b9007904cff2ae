import type { AuthChange } from "../core/auth/change.ts";
import { deletionOf, devicesOfChange, isSeriesChange } from "../core/catalog/change.ts";
import type { Change, Database, TemplateChange } from "../core/catalog/schema.ts";
import type { Deletion } from "../core/deletion.ts";
import { type DeviceId, treeDeviceId } from "../core/device.ts";
import { rowsByDevice, tagNames } from "../core/device-rows.ts";
import { isUnder, splitPath } from "../core/path.ts";
import { withNulls } from "../core/rows.ts";
import {
  compareStamps,
  NO_ROW,
  type Stamp,
  setStamp,
  spreadStamps,
  stampAt,
} from "../core/stamp.ts";
import {
  countPoints,
  type Model,
  pickRows,
  stampsIn,
  type TableTablet,
  type Tablet,
  type TreeTablet,
  timeRangeOf,
} from "../core/tablet.ts";
import { ALL_TIME, storeRange } from "../core/time.ts";
import { remainsOf, type Winners } from "./conflicts.ts";
import { Deletions, type Erasure, eraseCells, touches } from "./scan/deletions.ts";
import { erasedBy } from "./scan/erased-times.ts";

// A removal is a DELETE or a DROP. The catalog remembers each by name and stamp, since a write that
// it beats may come through another pipe at any later time, even when its database is gone.

export type RemovingChange = Extract<
  Change,
  { kind: "delete" | `drop-${string}`; database: string }
>;

export interface Removal {
  readonly change: RemovingChange;
  readonly stamp: Stamp;
  /**
   * A DROP that was made here and that no pipe carried. No other site has to agree with it, so a
   * pipe that first comes here later may bring the data again.
   */
  readonly isPrivate?: true;
}

const REMOVING = [
  "delete",
  "drop-series",
  "drop-column",
  "drop-devices",
  "drop-table",
  "drop-database",
];
const EVERY_ROW = [{ tags: [], range: storeRange(ALL_TIME) }];

export function isRemoving(change: { readonly kind: string }): change is RemovingChange {
  return REMOVING.includes(change.kind);
}

/** What removals are filed under. Two sites may cut a tree into databases at different levels. */
export function removalKey(model: Model, name: string): string {
  return model === "tree" ? splitPath(name).slice(0, 2).join(".") : name;
}

export function removalKeyOf(tablet: Tablet): string {
  return removalKey(tablet.model, tablet.model === "tree" ? tablet.device : tablet.database);
}

/** The cells that a change removes, given the tables that its database has. */
export function deletionsOf(change: RemovingChange, tables: readonly string[]): Deletion[] {
  const deletion = deletionOf(change);
  if (deletion) return [deletion];
  const { database } = change;
  if (change.kind === "drop-database" && change.model === "tree") {
    return [{ model: "tree", patterns: [`${database}.**`], range: storeRange(ALL_TIME) }];
  }
  return tables.map((table) => ({
    model: "table",
    database,
    table,
    clauses: EVERY_ROW,
    devices: true,
  }));
}

/**
 * What a drop from another site comes to when cells here are newer than it. Those stay, and so does
 * the schema that they need; all that is older goes. `contested` tells which of its `deletionsOf`.
 */
export function sparingNewerCells(
  drop: RemovingChange,
  database: Database,
  contested: readonly boolean[],
): Change[] {
  if (!contested.includes(true)) return [drop];
  return deletionsOf(
    drop,
    database.tables.map(({ name }) => name),
  ).map((deletion, at) =>
    deletion.model === "table" && !contested[at]
      ? { kind: "drop-table", database: database.name, table: deletion.table }
      : { kind: "delete", database: database.name, deletion },
  );
}

/** The drop of a table, a column or devices that `sparingNewerCells` made into `change`, if it did. */
export function dropBehind(change: Change | AuthChange): Change | null {
  if (change.kind !== "delete" || change.deletion.model !== "table") return null;
  const { database, table, column, devices, forgets, clauses } = change.deletion;
  if (forgets)
    return { kind: "drop-devices", database, table, devices: clauses.map((it) => it.tags) };
  if (devices) return { kind: "drop-table", database, table };
  return column === undefined ? null : { kind: "drop-column", database, table, column };
}

/** An equal stamp is one of release 0.1.0, among which the later arrival wins. */
function deletionsIn(removals: readonly Removal[], tables: readonly string[]): Deletions {
  return new Deletions(
    removals.flatMap(({ change, stamp: [clock, node] }) =>
      deletionsOf(change, tables).map((deletion) => ({
        index: 1,
        deletion,
        origin: [],
        stamp: [clock, node - 1] as const,
        contested: true as const,
        spares: "spares" in change ? change.spares : undefined,
      })),
    ),
  );
}

function treeRemains(tablet: TreeTablet, deletions: Deletions): Tablet[] {
  const erasure = deletions.erasureOf(treeDeviceId(tablet.device), null, 0);
  if (!erasure || !touches(erasure, tablet.columns, timeRangeOf(tablet.timestamps)))
    return [tablet];
  return remainsOf({ ...tablet, columns: eraseCells(tablet, erasure) }, () => false);
}

function tableRemains(tablet: TableTablet, deletions: Deletions): Tablet[] {
  const { timestamps } = tablet;
  const tags = tagNames(tablet.columns);
  const erased = Array.from(rowsByDevice(tablet, tags).values()).flatMap(({ id, picks }) => {
    const erasure = deletions.erasureOf(id, tags, 0);
    return erasure ? [{ id, erasure, picks }] : [];
  });
  if (erased.length === 0) return [tablet];

  const stamps = spreadStamps(tablet.stamps, timestamps.length);
  const gone = tablet.columns.map(() => new Uint8Array(timestamps.length));
  const eraseDevice = (id: DeviceId, erasure: Erasure, picks: readonly number[]): void => {
    const own = pickRows(tablet, picks);
    const goneRows = erasedBy(erasure.rows, own.timestamps, own.stamps);
    for (const [at, column] of eraseCells(own, erasure).entries()) {
      picks.forEach((row, place) => {
        const { name, category, nulls } = column;
        const stamp = stampAt(stampsIn(own, column), place);
        const isDropped =
          category === "ATTRIBUTE" && deletions.erasesAttribute(id, tags, [name, "", stamp], 0);
        if (nulls?.[place] || isDropped) gone[at][row] = 1;
      });
    }
    for (const [place, row] of picks.entries()) if (goneRows[place]) setStamp(stamps, row, NO_ROW);
  };
  for (const { id, erasure, picks } of erased) eraseDevice(id, erasure, picks);
  const columns = tablet.columns.map((column, at) => {
    const left = withNulls(column, gone[at]);
    // DELETE leaves attributes, so theirs must not go with the stamp of their row.
    return column.category === "ATTRIBUTE" ? { ...left, stamps: stampsIn(tablet, column) } : left;
  });
  return remainsOf({ ...tablet, columns, stamps }, () => true);
}

/** Stamped tablets without the cells that removals beat. `removals` are by `removalKey`. */
export function withoutRemoved(
  tablets: readonly Tablet[],
  removals: ReadonlyMap<string, readonly Removal[]>,
): Winners {
  const tables = [...new Set(tablets.flatMap((it) => (it.model === "table" ? it.table : [])))];
  const deletions = new Map<string, Deletions>();
  for (const [key, some] of removals)
    if (some.length > 0) deletions.set(key, deletionsIn(some, tables));
  if (deletions.size === 0) return { tablets, superseded: 0 };
  const left = tablets.flatMap((tablet) => {
    const own = deletions.get(removalKeyOf(tablet));
    if (!own) return tablet;
    return tablet.model === "tree" ? treeRemains(tablet, own) : tableRemains(tablet, own);
  });
  const count = (all: readonly Tablet[]): number =>
    all.reduce((sum, it) => sum + countPoints(it), 0);
  return { tablets: left, superseded: count(tablets) - count(left) };
}

/** What is left of a change that creates or alters schema, when later drops have come before it. */
export function withoutDropped(
  change: Exclude<Change, RemovingChange | TemplateChange | { path: string }>,
  stamp: Stamp,
  removals: readonly Removal[],
): Change | null {
  const drops = removals.flatMap((it) => (compareStamps(it.stamp, stamp) > 0 ? it.change : []));
  const isGone = (name: string): boolean =>
    drops.some((it) => it.kind === "drop-database" && isUnder(name, it.database));
  if (isSeriesChange(change)) {
    const dropped = deletionsIn(
      removals.filter((it) => it.change.kind === "drop-series" && drops.includes(it.change)),
      [],
    );
    const devices = devicesOfChange(change).flatMap((one) => {
      const erasure = dropped.erasureOf(treeDeviceId(one.device), null, 0);
      const series = one.series.filter(({ name }) => !erasure?.cells(name).layers.length);
      return series.length > 0 && !isGone(one.device) ? { ...one, series } : [];
    });
    if (devices.length === 0) return null;
    return change.kind === "create-series" ? { ...change, devices } : change;
  }
  if (isGone(change.database)) return null;
  if ("model" in change || change.kind === "set-database-ttl") return change;
  const table = change.kind === "create-table" ? change.schema.name : change.table;
  if (drops.some((it) => it.kind === "drop-table" && it.table === table)) return null;
  const stays = ({ name }: { name: string }): boolean =>
    !drops.some((it) => it.kind === "drop-column" && it.table === table && it.column === name);
  if (change.kind === "add-columns") return { ...change, columns: change.columns.filter(stays) };
  if ("column" in change && change.column && !stays({ name: change.column })) return null;
  if (change.kind !== "create-table") return change;
  return { ...change, schema: { ...change.schema, columns: change.schema.columns.filter(stays) } };
}
