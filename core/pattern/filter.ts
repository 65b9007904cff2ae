import type { Deletion } from "../deletion.ts";
import type { Scope, Selection } from "../selection.ts";
import {
  type Column,
  countValues,
  filterRows,
  type Tablet,
  type TabletHeader,
  type TreeTablet,
  timeRangeOf,
} from "../tablet.ts";
import {
  covers,
  intersectRanges,
  loadRange,
  overlaps,
  type StoredRange,
  storeRange,
  TIME_MAX,
  TIME_MIN,
  type TimeRange,
} from "../time.ts";
import { intersectScopes, narrowToScope, scopeOf } from "./scope.ts";

/** Only a tablet judged "some" needs decoding and `filterTablet`, which may still find nothing. */
export function judgeHeader(
  header: TabletHeader,
  scope: Scope,
  range: TimeRange,
): "all" | "some" | "none" {
  if (header.rowCount === 0 || range.start > range.end || !overlaps(range, header.range)) {
    return "none";
  }
  const byTime = covers(range, header.range) ? "all" : "some";
  if (header.model === "table") {
    return scope.hasTable(header.database, header.table) ? byTime : "none";
  }
  let taken = 0;
  for (const column of header.columns) if (scope.hasSeries(header.device, column.name)) taken++;
  if (taken === 0) return "none";
  return taken === header.columns.length ? byTime : "some";
}

function rowsWithin<T extends Tablet>(tablet: T, range: TimeRange): T {
  const { start, end } = range;
  const { timestamps } = tablet;
  // Most readers take all time, and comparing 64-bit times is the costly part of filtering.
  if ((start === TIME_MIN && end === TIME_MAX) || covers(range, timeRangeOf(timestamps))) {
    return tablet;
  }
  return filterRows(tablet, (row) => start <= timestamps[row] && timestamps[row] <= end);
}

function withoutEmptyRows(tablet: TreeTablet): TreeTablet {
  const columns: readonly Column[] = tablet.columns;
  if (columns.some((column) => countValues(column) === tablet.timestamps.length)) return tablet;
  return filterRows(tablet, (row) => columns.some((column) => !column.nulls?.[row]));
}

/** Exactly the series and rows in scope: the tablet itself when that is all of it. */
export function filterTablet(tablet: Tablet, scope: Scope, range: TimeRange): Tablet | null {
  let kept: Tablet;
  if (tablet.model === "table") {
    if (!scope.hasTable(tablet.database, tablet.table)) return null;
    kept = rowsWithin(tablet, range);
  } else {
    const columns = tablet.columns.filter((column) => scope.hasSeries(tablet.device, column.name));
    if (columns.length === 0) return null;
    const series = columns.length === tablet.columns.length ? tablet : { ...tablet, columns };
    const rows = rowsWithin(series, range);
    kept = rows === tablet ? tablet : withoutEmptyRows(rows);
  }
  return kept.timestamps.length === 0 ? null : kept;
}

function sharedRange(a: StoredRange, b: StoredRange): StoredRange | null {
  const range = intersectRanges(loadRange(a), loadRange(b));
  return range.start <= range.end ? storeRange(range) : null;
}

const compiledSelections = new WeakMap<Selection, Scope>();

/** What is in both `selection` and `scope`. A selection is compiled once, however often it is asked. */
export function selectedWithin(selection: Selection, scope: Scope): Scope {
  const selected = compiledSelections.get(selection) ?? scopeOf(selection);
  compiledSelections.set(selection, selected);
  return intersectScopes(selected, scope);
}

/** The part of a deletion that concerns a reader, so that it removes nothing else downstream. */
export function narrowDeletion(
  deletion: Deletion,
  selection: Selection,
  scope: Scope,
): Deletion | null {
  if (deletion.model !== selection.model) return null;
  const selected = selectedWithin(selection, scope);
  if (deletion.model === "tree") {
    const range = sharedRange(deletion.range, selection.range);
    if (!range) return null;
    const patterns = narrowToScope(deletion.patterns, selected);
    return patterns.length > 0 ? { ...deletion, patterns, range } : null;
  }
  if (!selected.hasTable(deletion.database, deletion.table)) return null;
  const clauses = deletion.clauses.flatMap((clause) => {
    const range = sharedRange(clause.range, selection.range);
    return range ? [{ ...clause, range }] : [];
  });
  return clauses.length > 0 ? { ...deletion, clauses } : null;
}
