/** A stretch of one device's data as a scan sees it: first by its statistics, and only then by its rows. */

import type { Stretch } from "../../core/data-source.ts";
import { fail, quoted } from "../../core/errors.ts";
import { leadsTo, retypeColumn } from "../../core/retype.ts";
import { withoutEmptyRows } from "../../core/rows.ts";
import type { DataType, Column as StoredColumn } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import type { Summary } from "../aggregates/accumulator.ts";
import { type Batch, constantVector, keepMarked, narrow, type Vector } from "../batch.ts";
import { ALL_NULL, type Bounds, rowsPassing, UNBOUNDED } from "../expression/bounds.ts";
import { compile, truthsOf } from "../expression/evaluate.ts";
import type { Column, Typed } from "../expression/typed.ts";
import type { Scan } from "../plan/plan.ts";
import type { ScannedDevice } from "./run.ts";

const CELL_BYTES = 8;

/** One scan's pass over one device. */
export interface DevicePass extends ScannedDevice {
  readonly scan: Scan;
  /** The stored name of each field's column. */
  readonly names: ReadonlyMap<number, string>;
  /** What is left of the scan's filter once the device's tags and attributes are known. */
  readonly filter: Typed;
}

/** A view may show a series as a wider type, and a replica may not have heard of a change of type. */
function inPlannedType(stored: StoredColumn, type: DataType): Vector {
  if (!leadsTo(stored.type, type)) {
    fail("UNAVAILABLE", `The type of ${quoted(stored.name)} changed during the query. Try again.`);
  }
  const { values, nulls } = stored.type === type ? stored : retypeColumn(stored, type);
  return { type, values, nulls, mask: -1 };
}

export class Piece {
  readonly pass: DevicePass;
  readonly #stretch: Stretch;
  readonly passing: "none" | "some" | "all";

  constructor(pass: DevicePass, stretch: Stretch) {
    this.pass = pass;
    this.#stretch = stretch;
    this.passing = rowsPassing(pass.filter, (column) => this.boundsOf(column));
  }

  get range(): TimeRange {
    return this.#stretch.range;
  }

  /** About what it takes once it is read, as far as its statistics tell. */
  get bytes(): number {
    const { rowCount, fields = [] } = this.#stretch.summary ?? {};
    const rows = rowCount ?? fields.reduce((most, { count }) => Math.max(most, count), 0);
    return CELL_BYTES * rows * (1 + this.pass.scan.fields.length);
  }

  /** Of all its rows, whether they pass or not. Undefined where the statistics do not tell. */
  summaryOf(typed: Typed): Summary | undefined {
    const { summary, range } = this.#stretch;
    if (!summary || typed.kind === "call") return undefined;
    const name = typed.kind === "column" ? this.pass.names.get(typed.id) : undefined;
    if (name !== undefined) {
      const field = summary.fields.find((it) => it.name === name);
      return !field ? { count: 0, range } : field.type === typed.type ? field : undefined;
    }
    const count = summary.rowCount;
    if (count === undefined) return undefined;
    if (typed.kind === "column" && typed.id === this.pass.scan.time.id) {
      return { count, range, min: range.start, max: range.end, isTime: true };
    }
    const value = (typed.kind === "constant" ? typed : this.pass.labels.get(typed.id))?.value;
    if (value === undefined) return undefined;
    return value === null
      ? { count: 0, range }
      : { count, range, first: value, last: value, min: value, max: value };
  }

  /** Whether it is known to have a row. */
  get hasRows(): boolean {
    const { summary } = this.#stretch;
    return summary !== undefined && (summary.rowCount ?? summary.fields.length) > 0;
  }

  boundsOf(column: Column): Bounds {
    if (column.id === this.pass.scan.time.id) {
      return { mayBeNull: false, mayHaveValue: true, min: this.range.start, max: this.range.end };
    }
    const summary = this.summaryOf(column);
    if (!summary) return UNBOUNDED;
    const { count, min, max } = summary;
    return count === 0
      ? ALL_NULL
      : { mayBeNull: count !== this.#stretch.summary?.rowCount, mayHaveValue: true, min, max };
  }

  /** The same rows in smaller pieces, in the scan's direction; null when it is one page. */
  async pages(): Promise<Piece[] | null> {
    const pages = (await this.#stretch.pages?.())?.map((page) => new Piece(this.pass, page));
    if (!pages || pages.length < 2) return null;
    return this.pass.scan.descending ? pages.reverse() : pages;
  }

  /** The rows that pass, in ascending time, and perhaps none. */
  async read(): Promise<Batch> {
    const { scan, labels, filter } = this.pass;
    const stored = await this.#stretch.read();
    const isTable = scan.source.kind === "table" && !scan.source.schema.view;
    const rows = isTable ? stored : withoutEmptyRows(stored);
    const { length } = rows.timestamps;
    const byName = new Map(rows.columns.map((column) => [column.name, column]));
    const columns = new Map<number, Vector>([
      [scan.time.id, { type: "TIMESTAMP", values: rows.timestamps, nulls: null, mask: -1 }],
    ]);
    for (const [id, { type, value }] of labels) columns.set(id, constantVector(type, value));
    for (const { column, name } of scan.fields) {
      const found = byName.get(name);
      columns.set(
        column.id,
        found ? inPlannedType(found, column.type) : constantVector(column.type, null),
      );
    }
    const batch = { length, columns };
    const wanted = narrow(batch, scan.columns);
    return this.passing === "all" || length === 0
      ? wanted
      : keepMarked(wanted, truthsOf(compile(filter)(batch), length));
  }
}
