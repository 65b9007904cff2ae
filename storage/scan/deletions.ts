import type { Deletion, DeletionClause } from "../../core/deletion.ts";
import { type Attribute, type DeviceId, treeDevicePath } from "../../core/device.ts";
import { partPath } from "../../core/path.ts";
import { compilePattern } from "../../core/pattern/path-pattern.ts";
import { Paths } from "../../core/pattern/paths.ts";
import { retypeColumn } from "../../core/retype.ts";
import { withNulls, withoutEmptyColumns } from "../../core/rows.ts";
import type { PathSet } from "../../core/selection.ts";
import { compareAt, compareStamps, OLDEST, type Stamp, type Stamps } from "../../core/stamp.ts";
import {
  type Column,
  type ColumnSchema,
  type DataType,
  filterRows,
  type Rows,
  stampsIn,
} from "../../core/tablet.ts";
import { ALL_TIME, covers, loadRange, overlaps, type TimeRange } from "../../core/time.ts";
import { type FileRecord, mayHoldTable, type Tombstone } from "../files/manifest.ts";

type TableDeletion = Extract<Deletion, { model: "table" }>;

/** A time range whose cells go, apart from those with a greater stamp than `through`, if it is given. */
export interface ErasedRange extends TimeRange {
  readonly through?: Stamp;
}

/** What pending deletions take from one device. */
export interface Erasure {
  /** Where whole rows go. */
  readonly rows: readonly ErasedRange[];
  /** Where the cells of one column go, besides. */
  cells(name: string): readonly ErasedRange[];
  /** The types that a column has been given since, in order. Absent when none has been. */
  types?(name: string): readonly DataType[];
}

interface Retype {
  readonly index: number;
  readonly into: DataType;
}

type PendingDeletion = TableDeletion & { readonly index: number; readonly through?: Stamp };

function selects(clause: DeletionClause, device: DeviceId, tags: readonly string[]): boolean {
  return clause.tags.every(([name, value]) => {
    const at = tags.indexOf(name);
    return (at < 0 ? null : (device[at + 1] ?? null)) === value;
  });
}

function selectsAll(clause: DeletionClause): boolean {
  return clause.tags.length === 0 && covers(loadRange(clause.range), ALL_TIME);
}

function takesDevice(
  { devices, forgets, clauses }: TableDeletion,
  device: DeviceId,
  tags: readonly string[],
): boolean {
  return devices ?? (forgets === true && clauses.some((one) => selects(one, device, tags)));
}

/** Tombstones, prepared for reading. Each question is about data as of the log index `after`. */
export class Deletions {
  readonly #tree: {
    index: number;
    range: ErasedRange;
    matches(device: string, name: string): boolean;
  }[] = [];
  readonly #tables = new Map<string, PendingDeletion[]>();
  /** By tree device or table, and then by column. */
  readonly #retypes = new Map<string, Map<string, Retype[]>>();

  /** `spares` are series that a tree deletion's patterns match and that it leaves alone. */
  constructor(tombstones: readonly (Tombstone & { readonly spares?: PathSet })[]) {
    for (const { index, deletion, stamp, contested, spares, into } of tombstones) {
      const through = contested && stamp;
      if (into) this.#addRetype(deletion, { index, into });
      else if (deletion.model === "tree") {
        const patterns = deletion.patterns.map((pattern) => compilePattern(pattern));
        const spared = spares && new Paths(spares);
        const matches = (device: string, name: string): boolean =>
          patterns.some((one) => one.matches(`${device}.${name}`)) && !spared?.has(device, name);
        this.#tree.push({ index, range: { ...loadRange(deletion.range), through }, matches });
      } else {
        const ofTable = this.#tables.get(deletion.table) ?? [];
        ofTable.push({ ...deletion, index, through });
        this.#tables.set(deletion.table, ofTable);
      }
    }
  }

  #addRetype(cells: Deletion, retype: Retype): void {
    const [owner, name] =
      cells.model === "tree" ? partPath(cells.patterns[0]) : [cells.table, cells.column as string];
    const columns = this.#retypes.get(owner) ?? new Map<string, Retype[]>();
    this.#retypes.set(owner, columns.set(name, [...(columns.get(name) ?? []), retype]));
  }

  #typesOf(owner: string, after: number): Erasure["types"] {
    const columns = this.#retypes.get(owner);
    if (!columns) return undefined;
    return (name) => columns.get(name)?.flatMap((it) => (it.index > after ? it.into : [])) ?? [];
  }

  /** A table's column with the type that it has now. */
  retyped(table: string, { name, type, category }: ColumnSchema, after: number): ColumnSchema {
    const now = category === "FIELD" ? this.#typesOf(table, after)?.(name).at(-1) : undefined;
    return { name, type: now ?? type, category };
  }

  #ofTable(table: string, after: number): PendingDeletion[] {
    return this.#tables.get(table)?.filter(({ index }) => index > after) ?? [];
  }

  dropsTable(table: string, after: number): boolean {
    return this.#ofTable(table, after).some(({ devices, through }) => devices && !through);
  }

  dropsColumn(table: string, name: string, after: number): boolean {
    return this.#ofTable(table, after).some(
      ({ column, clauses, through }) => column === name && clauses.some(selectsAll) && !through,
    );
  }

  /** Whether a table's device is gone, and not just its rows. `tags` names its tags. */
  dropsDevice(device: DeviceId, tags: readonly string[], after: number): boolean {
    return this.#ofTable(device[0] as string, after).some(
      (deletion) => !deletion.through && takesDevice(deletion, device, tags),
    );
  }

  /** Only dropping its device, its table or its column takes an attribute. */
  erasesAttribute(
    device: DeviceId,
    tags: readonly string[],
    [name, , stamp = OLDEST]: Attribute,
    after: number,
  ): boolean {
    return this.#ofTable(device[0] as string, after).some((deletion) => {
      const { column, clauses, through } = deletion;
      return (
        (takesDevice(deletion, device, tags) || (column === name && clauses.some(selectsAll))) &&
        (!through || compareStamps(stamp, through) <= 0)
      );
    });
  }

  /** `tags` names a table device's tags, and is null in the tree model. Null when nothing changes. */
  erasureOf(device: DeviceId, tags: readonly string[] | null, after: number): Erasure | null {
    const erasure = tags
      ? this.#tableErasure(device, tags, after)
      : this.#treeErasure(device, after);
    if (this.#retypes.size === 0) return erasure;
    const types = this.#typesOf(tags ? (device[0] as string) : treeDevicePath(device), after);
    return types ? { rows: [], cells: () => [], ...erasure, types } : erasure;
  }

  #tableErasure(device: DeviceId, tags: readonly string[], after: number): Erasure | null {
    if (this.#tables.size === 0) return null;
    const rows: ErasedRange[] = [];
    const cells = new Map<string, ErasedRange[]>();
    for (const { devices, clauses, column, through } of this.#ofTable(device[0] as string, after)) {
      if (devices) rows.push({ ...ALL_TIME, through });
      for (const clause of clauses) {
        if (!selects(clause, device, tags)) continue;
        const range = { ...loadRange(clause.range), through };
        if (column === undefined) rows.push(range);
        else cells.set(column, [...(cells.get(column) ?? []), range]);
      }
    }
    return rows.length + cells.size === 0 ? null : { rows, cells: (name) => cells.get(name) ?? [] };
  }

  #treeErasure(device: DeviceId, after: number): Erasure | null {
    const pending = this.#tree.filter(({ index }) => index > after);
    if (pending.length === 0) return null;
    const path = treeDevicePath(device);
    const known = new Map<string, ErasedRange[]>();
    const cells = (name: string): ErasedRange[] => {
      const ranges =
        known.get(name) ??
        pending.filter(({ matches }) => matches(path, name)).map(({ range }) => range);
      known.set(name, ranges);
      return ranges;
    };
    return { rows: [], cells };
  }
}

/** Whether the erasure may take anything from these columns in `range`, or convert it. */
export function touches(
  erasure: Erasure,
  columns: readonly { readonly name: string }[],
  range: TimeRange,
): boolean {
  const hits = (ranges: readonly TimeRange[]): boolean => ranges.some((r) => overlaps(r, range));
  return (
    hits(erasure.rows) ||
    columns.some(({ name }) => hits(erasure.cells(name)) || erasure.types?.(name).length)
  );
}

/** Whether nothing in `range` is left, whatever its stamps. */
export function erasesAll(erased: readonly ErasedRange[], range: TimeRange): boolean {
  return erased.some((gone) => !gone.through && covers(gone, range));
}

export function needsStamps(
  erasure: Erasure,
  columns: readonly { readonly name: string }[],
): boolean {
  const ranges = [erasure.rows, ...columns.map(({ name }) => erasure.cells(name))];
  return ranges.some((some) => some.some(({ through }) => through));
}

/** A byte per row, 1 where one of `ranges` takes what has these stamps. */
export function erasedBy(
  ranges: readonly ErasedRange[],
  timestamps: BigInt64Array,
  stamps: Stamps | undefined,
): Uint8Array {
  const marks = new Uint8Array(timestamps.length);
  for (const { start, end, through } of ranges) {
    for (let row = 0; row < marks.length; row++) {
      if (timestamps[row] < start || timestamps[row] > end) continue;
      if (!through || compareAt(stamps, row, through) <= 0) marks[row] = 1;
    }
  }
  return marks;
}

/** The columns without their erased cells. A row that stays may hold cells older than itself. */
export function eraseCells(rows: Rows, erasure: Erasure): Column[] {
  const contested = erasure.rows.filter(({ through }) => through);
  return rows.columns.map((column): Column => {
    const ranges = [...erasure.cells(column.name), ...contested];
    if (ranges.length === 0 || column.category !== "FIELD") return column;
    return withNulls(column, erasedBy(ranges, rows.timestamps, stampsIn(rows, column)));
  });
}

/** What is left of rows in any order. An emptied column goes, for its name may have a new type. */
export function erase(rows: Rows, erasure: Erasure): Rows {
  const { timestamps, stamps } = rows;
  const gone = erasedBy(erasure.rows, timestamps, stamps);
  const left = { timestamps, stamps, columns: eraseCells(rows, erasure) };
  const kept = withoutEmptyColumns(filterRows(left, (row) => gone[row] === 0));
  const { types } = erasure;
  if (!types) return kept;
  // Step by step, so that it comes to the same whenever a file was last rewritten.
  return { ...kept, columns: kept.columns.map((it) => types(it.name).reduce(retypeColumn, it)) };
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
