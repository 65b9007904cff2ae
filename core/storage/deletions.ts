import type { Deletion, DeletionClause } from "../deletion.ts";
import { type DeviceId, treeDevicePath } from "../device.ts";
import { compilePattern } from "../pattern/path-pattern.ts";
import { type Column, filterRows, type Rows } from "../tablet.ts";
import { ALL_TIME, covers, loadRange, overlaps, type TimeRange } from "../time.ts";
import { type FileRecord, mayHoldTable, type Tombstone } from "./manifest.ts";
import { withoutEmptyColumns } from "./rows.ts";

type TableDeletion = Extract<Deletion, { model: "table" }>;

/** What pending deletions take from one device. */
export interface Erasure {
  /** Where whole rows go. */
  readonly rows: readonly TimeRange[];
  /** Where the cells of one column go, besides. */
  cells(name: string): readonly TimeRange[];
}

function selects(clause: DeletionClause, device: DeviceId, tags: readonly string[]): boolean {
  return clause.tags.every(([name, value]) => {
    const at = tags.indexOf(name);
    return (at < 0 ? null : (device[at + 1] ?? null)) === value;
  });
}

function selectsAll(clause: DeletionClause): boolean {
  return clause.tags.length === 0 && covers(loadRange(clause.range), ALL_TIME);
}

/** Tombstones, prepared for reading. Each question is about data as of the log index `after`. */
export class Deletions {
  readonly #tree: { index: number; range: TimeRange; matches(path: string): boolean }[] = [];
  readonly #tables = new Map<string, (TableDeletion & { index: number })[]>();

  constructor(tombstones: readonly Tombstone[]) {
    for (const { index, deletion } of tombstones) {
      if (deletion.model === "tree") {
        const patterns = deletion.patterns.map((pattern) => compilePattern(pattern));
        const matches = (path: string): boolean => patterns.some((one) => one.matches(path));
        this.#tree.push({ index, range: loadRange(deletion.range), matches });
      } else {
        const ofTable = this.#tables.get(deletion.table) ?? [];
        ofTable.push({ ...deletion, index });
        this.#tables.set(deletion.table, ofTable);
      }
    }
  }

  #ofTable(table: string, after: number): TableDeletion[] {
    return this.#tables.get(table)?.filter(({ index }) => index > after) ?? [];
  }

  dropsTable(table: string, after: number): boolean {
    return this.#ofTable(table, after).some((deletion) => deletion.devices);
  }

  dropsColumn(table: string, name: string, after: number): boolean {
    return this.#ofTable(table, after).some(
      ({ column, clauses }) => column === name && clauses.some(selectsAll),
    );
  }

  /** `tags` names a table device's tags, and is null in the tree model. Null when nothing goes. */
  erasureOf(device: DeviceId, tags: readonly string[] | null, after: number): Erasure | null {
    if (tags === null) return this.#treeErasure(device, after);
    if (this.#tables.size === 0) return null;
    const rows: TimeRange[] = [];
    const cells = new Map<string, TimeRange[]>();
    for (const { devices, clauses, column } of this.#ofTable(device[0] as string, after)) {
      if (devices) rows.push(ALL_TIME);
      for (const clause of clauses) {
        if (!selects(clause, device, tags)) continue;
        if (column === undefined) rows.push(loadRange(clause.range));
        else cells.set(column, [...(cells.get(column) ?? []), loadRange(clause.range)]);
      }
    }
    return rows.length + cells.size === 0 ? null : { rows, cells: (name) => cells.get(name) ?? [] };
  }

  #treeErasure(device: DeviceId, after: number): Erasure | null {
    const pending = this.#tree.filter(({ index }) => index > after);
    if (pending.length === 0) return null;
    const path = treeDevicePath(device);
    const known = new Map<string, TimeRange[]>();
    const cells = (name: string): TimeRange[] => {
      const ranges =
        known.get(name) ??
        pending.filter(({ matches }) => matches(`${path}.${name}`)).map(({ range }) => range);
      known.set(name, ranges);
      return ranges;
    };
    return { rows: [], cells };
  }
}

/** Whether the erasure may take anything from these columns in `range`. */
export function touches(
  erasure: Erasure,
  columns: readonly { readonly name: string }[],
  range: TimeRange,
): boolean {
  const hits = (ranges: readonly TimeRange[]): boolean => ranges.some((r) => overlaps(r, range));
  return hits(erasure.rows) || columns.some(({ name }) => hits(erasure.cells(name)));
}

function marked(timestamps: BigInt64Array, ranges: readonly TimeRange[]): Uint8Array {
  const marks = new Uint8Array(timestamps.length);
  for (const { start, end } of ranges) {
    for (let row = 0; row < marks.length; row++) {
      if (timestamps[row] >= start && timestamps[row] <= end) marks[row] = 1;
    }
  }
  return marks;
}

/** What is left of rows in any order. An emptied column goes, for its name may have a new type. */
export function erase(rows: Rows, erasure: Erasure): Rows {
  const { timestamps } = rows;
  const columns = rows.columns.map((column): Column => {
    const ranges = erasure.cells(column.name);
    if (ranges.length === 0) return column;
    const nulls = marked(timestamps, ranges);
    if (column.nulls) for (let row = 0; row < nulls.length; row++) nulls[row] |= column.nulls[row];
    return { ...column, nulls };
  });
  const gone = marked(timestamps, erasure.rows);
  return withoutEmptyColumns(filterRows({ timestamps, columns }, (row) => gone[row] === 0));
}

/** Whether a tombstone is pending for a file, as far as the file's record tells. */
export function mayAffect({ index, deletion }: Tombstone, file: FileRecord): boolean {
  if (index <= file.deletionsThrough) return false;
  const range = loadRange(file.range);
  if (deletion.model === "tree") return overlaps(loadRange(deletion.range), range);
  return (
    mayHoldTable(file, deletion.table) &&
    (deletion.devices || deletion.clauses.some((one) => overlaps(loadRange(one.range), range)))
  );
}
