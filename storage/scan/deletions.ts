import type { Deletion } from "../../core/deletion.ts";
import { type Attribute, type DeviceId, treeDevicePath } from "../../core/device.ts";
import type { DeviceShare } from "../../core/growth.ts";
import { isInShare } from "../../core/growth.ts";
import { partPath } from "../../core/path.ts";
import { retypeColumn } from "../../core/retype.ts";
import { withNulls, withoutEmptyColumns } from "../../core/rows.ts";
import type { PathSet } from "../../core/selection.ts";
import { OLDEST } from "../../core/stamp.ts";
import {
  type Column,
  type ColumnSchema,
  type DataType,
  filterRows,
  type Rows,
  stampsIn,
} from "../../core/tablet.ts";
import { ALL_TIME, loadRange, overlaps, type TimeRange } from "../../core/time.ts";
import { type FileRecord, mayHoldTable, type Tombstone } from "../files/manifest.ts";
import { type DeviceTarget, TableTargets, TreeTargets } from "./deletion-targets.ts";
import {
  type ErasedTimes,
  erasedBy,
  erasesAll,
  erasesAny,
  erasesAt,
  isContested,
  NO_TIMES,
  timesOf,
} from "./erased-times.ts";

/** What pending deletions take from one device. */
export interface Erasure {
  /** Where whole rows go. */
  readonly rows: ErasedTimes;
  /** Where the cells of one column go, besides. */
  cells(name: string): ErasedTimes;
  /** The types that a column has been given since, in order. Absent when none has been. */
  types?(name: string): readonly DataType[];
}

const WHOLE_DEVICE: Erasure = {
  rows: { layers: [[{ ...ALL_TIME, index: Number.POSITIVE_INFINITY }]], after: 0 },
  cells: () => NO_TIMES,
};

interface Retype {
  readonly index: number;
  readonly into: DataType;
}

const prepared = new WeakMap<readonly Tombstone[], Deletions>();

/** Tombstones, prepared for reading. Each question is about data as of the log index `after`. */
export class Deletions {
  readonly #tree = new TreeTargets();
  readonly #tables = new Map<string, TableTargets>();
  readonly #shares: { index: number; keeps: DeviceShare }[] = [];
  /** By tree device or table, and then by column. */
  readonly #retypes = new Map<string, Map<string, Retype[]>>();

  /** `spares` are series that a tree deletion's patterns match and that it leaves alone. */
  constructor(tombstones: readonly (Tombstone & { readonly spares?: PathSet })[]) {
    for (const { index, deletion, stamp, contested, spares, into, keeps } of tombstones) {
      const through = contested && stamp;
      if (keeps) this.#shares.push({ index, keeps });
      else if (into) this.#addRetype(deletion, { index, into });
      else if (deletion.model === "tree") this.#tree.add(deletion, { index, through }, spares);
      else {
        const ofTable = this.#tables.get(deletion.table) ?? new TableTargets();
        ofTable.add(deletion, { index, through });
        this.#tables.set(deletion.table, ofTable);
      }
    }
  }

  /** A list that is kept, as a manifest's is, is prepared once and not for each read. */
  static of(tombstones: readonly Tombstone[]): Deletions {
    const deletions = prepared.get(tombstones) ?? new Deletions(tombstones);
    prepared.set(tombstones, deletions);
    return deletions;
  }

  #addRetype(cells: Deletion, retype: Retype): void {
    const [owner, name] =
      cells.model === "tree" ? partPath(cells.patterns[0]) : [cells.table, cells.column as string];
    const columns = this.#retypes.get(owner) ?? new Map<string, Retype[]>();
    this.#retypes.set(owner, columns.set(name, [...(columns.get(name) ?? []), retype]));
  }

  #hasMoved(device: DeviceId, after: number): boolean {
    return this.#shares.some(({ index, keeps }) => index > after && !isInShare(keeps, device));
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

  #targetsOf(device: DeviceId, tags: readonly string[], after: number): DeviceTarget[] {
    const targets = this.#tables.get(device[0] as string)?.ofDevice(device, tags) ?? [];
    return targets.filter(({ lastIndex }) => lastIndex > after);
  }

  dropsTable(table: string, after: number): boolean {
    return erasesAll(timesOf([this.#tables.get(table)?.drops], after), ALL_TIME);
  }

  dropsColumn(table: string, name: string, after: number): boolean {
    return erasesAll(timesOf([this.#tables.get(table)?.columnDrops.get(name)], after), ALL_TIME);
  }

  /** Whether a table's device is gone, and not just its rows. `tags` names its tags. */
  dropsDevice(device: DeviceId, tags: readonly string[], after: number): boolean {
    if (this.#hasMoved(device, after)) return true;
    const drops = this.#targetsOf(device, tags, after).map((it) => it.drops);
    return erasesAll(timesOf(drops, after), ALL_TIME);
  }

  /** Only dropping its device, its table or its column takes an attribute. */
  erasesAttribute(
    device: DeviceId,
    tags: readonly string[],
    [name, , stamp = OLDEST]: Attribute,
    after: number,
  ): boolean {
    const ofColumn = this.#tables.get(device[0] as string)?.columnDrops.get(name);
    const ofDevice = this.#targetsOf(device, tags, after).map((it) => it.drops);
    return erasesAt(timesOf([ofColumn, ...ofDevice], after), 0n, stamp);
  }

  /** `tags` names a table device's tags, and is null in the tree model. Null when nothing changes. */
  erasureOf(device: DeviceId, tags: readonly string[] | null, after: number): Erasure | null {
    if (this.#hasMoved(device, after)) return WHOLE_DEVICE;
    const erasure = tags
      ? this.#tableErasure(device, tags, after)
      : this.#treeErasure(device, after);
    if (this.#retypes.size === 0) return erasure;
    const types = this.#typesOf(tags ? (device[0] as string) : treeDevicePath(device), after);
    return types ? { rows: NO_TIMES, cells: () => NO_TIMES, ...erasure, types } : erasure;
  }

  #tableErasure(device: DeviceId, tags: readonly string[], after: number): Erasure | null {
    if (this.#tables.size === 0) return null;
    const targets = this.#targetsOf(device, tags, after);
    if (targets.length === 0) return null;
    const rows = targets.map((it) => it.rows);
    const ofColumn = (name: string) => targets.map(({ columns }) => columns.get(name));
    return { rows: timesOf(rows, after), cells: (name) => timesOf(ofColumn(name), after) };
  }

  #treeErasure(device: DeviceId, after: number): Erasure | null {
    if (this.#tree.lastIndex <= after) return null;
    const path = treeDevicePath(device);
    const known = new Map<string, ErasedTimes>();
    const cells = (name: string): ErasedTimes => {
      const times = known.get(name) ?? timesOf(this.#tree.ofSeries(path, name), after);
      known.set(name, times);
      return times;
    };
    return { rows: NO_TIMES, cells };
  }
}

/** Whether the erasure may take anything from these columns in `range`, or convert it. */
export function touches(
  erasure: Erasure,
  columns: readonly { readonly name: string }[],
  range: TimeRange,
): boolean {
  return (
    erasesAny(erasure.rows, range) ||
    columns.some(
      ({ name }) => erasesAny(erasure.cells(name), range) || erasure.types?.(name).length,
    )
  );
}

export function needsStamps(
  erasure: Erasure,
  columns: readonly { readonly name: string }[],
  range: TimeRange,
): boolean {
  const all = [erasure.rows, ...columns.map(({ name }) => erasure.cells(name))];
  return all.some((times) => erasesAny(times, range, true));
}

/** The columns without their erased cells. A row that stays may hold cells older than itself. */
export function eraseCells(rows: Rows, erasure: Erasure): Column[] {
  const contested = erasure.rows.layers.filter(isContested);
  return rows.columns.map((column): Column => {
    const own = erasure.cells(column.name);
    const layers = [...own.layers, ...contested];
    if (layers.length === 0 || column.category !== "FIELD") return column;
    return withNulls(column, erasedBy({ ...own, layers }, rows.timestamps, stampsIn(rows, column)));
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
