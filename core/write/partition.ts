import { requireTable, tagNames } from "../catalog/lookup.ts";
import type { Database } from "../catalog/schema.ts";
import { tableDeviceId, treeDeviceId } from "../device.ts";
import { type RegionRef, regionOf, regionRef } from "../region.ts";
import { cellAt, pickRows, type TableTablet, type Tablet } from "../tablet.ts";
import { checkRegionCount } from "./bounds.ts";
import type { PlacedTablet } from "./plan.ts";

/** One region's part of a write, in the write's own order. */
export interface Share {
  readonly region: RegionRef;
  readonly database: Database;
  readonly tablets: Tablet[];
}

export function partition(placed: readonly PlacedTablet[]): Share[] {
  const shares = new Map<string, Share>();
  for (const { tablet, database } of placed) {
    for (const [number, part] of byRegion(tablet, database)) {
      const region = regionRef(database, number);
      const share = shares.get(region.id) ?? { region, database, tablets: [] };
      shares.set(region.id, share);
      share.tablets.push(part);
    }
  }
  checkRegionCount(shares.size);
  return [...shares.values()];
}

export function byRegion(tablet: Tablet, database: Database): [number, Tablet][] {
  if (database.regionCount === 1) return [[0, tablet]];
  if (tablet.model === "tree") return [[regionOf(treeDeviceId(tablet.device), database), tablet]];
  const rows = rowsByRegion(tablet, database);
  return Array.from(rows, ([number, picks]) => [
    number,
    rows.size === 1 ? tablet : pickRows(tablet, picks),
  ]);
}

function rowsByRegion(tablet: TableTablet, database: Database): Map<number, number[]> {
  const columns = tagNames(requireTable(database, tablet.table)).map((name) =>
    tablet.columns.find((column) => column.name === name),
  );
  const rows = new Map<number, number[]>();
  for (let row = 0; row < tablet.timestamps.length; row++) {
    const tags = columns.map((column) => (column ? (cellAt(column, row) as string | null) : null));
    const number = regionOf(tableDeviceId(tablet.table, tags), database);
    const picks = rows.get(number) ?? [];
    rows.set(number, picks);
    picks.push(row);
  }
  return rows;
}
