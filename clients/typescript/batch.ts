/** What a writer holds, and how it makes one request of it. */

import type { TabletFrame } from "../../core/log-entry.ts";
import {
  type Category,
  type ColumnSchema,
  cellAt,
  columnOf,
  type DataType,
  type Target,
  type Value,
} from "../../core/tablet.ts";
import { encodeTablet, joinFrames } from "../../formats/tablet/binary.ts";
import { frameSize } from "../../formats/tablet/encode.ts";
import { tabletFromJson } from "../../formats/tablet/from-objects.ts";
import { HeadraceError } from "./errors.ts";
import type { Cell, TabletInput } from "./tablets.ts";

type Cells<T> = Readonly<Record<string, T | null | undefined>>;

/** The values of one device at one time. Null ones are left out. */
export type Row = (
  | { readonly device: string; readonly aligned?: boolean }
  | {
      readonly database: string;
      readonly table: string;
      readonly tags?: Cells<string>;
      readonly attributes?: Cells<string>;
    }
) & {
  readonly timestamp: number | bigint | string;
  readonly values: Cells<Cell>;
  /** Without one, a number is a DOUBLE and a bigint an INT64. */
  readonly types?: Readonly<Record<string, DataType>>;
};

interface CheckedRow {
  readonly target: Target;
  readonly columns: readonly ColumnSchema[];
  readonly time: bigint;
  readonly cells: readonly (Value | null)[];
}

/** A row or a tablet as it was when it was added. */
export interface Held {
  readonly given: Row | TabletInput;
  /** Its device or table, however that was spelled. */
  readonly key: string;
  readonly content: CheckedRow | TabletFrame;
  /** At least what it takes in a request. */
  readonly bytes: number;
}

function typeOf(cell: unknown, text: DataType): DataType {
  if (typeof cell === "number") return "DOUBLE";
  if (typeof cell === "bigint") return "INT64";
  if (typeof cell === "boolean") return "BOOLEAN";
  return cell instanceof Uint8Array ? "BLOB" : text;
}

function tabletOfRow({ timestamp, values, types = {}, ...rest }: Row): object {
  if (typeof values !== "object" || values === null || Array.isArray(values)) {
    throw new HeadraceError(
      "INVALID_REQUEST",
      'Give a tablet, or a row such as { device: "root.farm.p1", timestamp: 10, values: { rpm: 5 } }.',
    );
  }
  const { tags, attributes, ...target } = rest as { tags?: Cells<Cell>; attributes?: Cells<Cell> };
  const model = "device" in target ? "tree" : "table";
  const columnsOf = (cells: Cells<Cell> = {}, category: Category = "FIELD"): object[] =>
    Object.entries(cells).flatMap(([name, cell]) => {
      if (cell === null || cell === undefined) return [];
      const own = Object.hasOwn(types, name) ? types[name] : undefined;
      const type = own ?? typeOf(cell, model === "tree" ? "TEXT" : "STRING");
      return { name, type, category, values: [cell] };
    });
  const columns = [columnsOf(tags, "TAG"), columnsOf(attributes, "ATTRIBUTE"), columnsOf(values)];
  return { model, ...target, timestamps: [timestamp], columns: columns.flat() };
}

/** Checks and copies it. */
export function hold(given: Row | TabletInput): Held {
  const isTablet = "timestamps" in given;
  const tablet = tabletFromJson(isTablet ? given : tabletOfRow(given), "the write");
  const { timestamps, columns: all, ...target } = tablet;
  const key = target.model === "tree" ? target.device : `${target.database} ${target.table}`;
  const bytes = frameSize(tablet, 0, timestamps.length);
  if (isTablet) return { given, key, content: encodeTablet(tablet), bytes };
  const columns = all.map(({ name, type, category }) => ({ name, type, category }));
  const cells = all
    .map((column) => cellAt(column, 0))
    .map((cell) => (cell instanceof Uint8Array ? new Uint8Array(cell) : cell));
  return { given, key, content: { target, columns, time: timestamps[0], cells }, bytes };
}

function isAlike({ target, columns }: CheckedRow, other: CheckedRow): boolean {
  const isAligned = (it: Target): boolean => it.model === "tree" && it.aligned;
  return (
    isAligned(target) === isAligned(other.target) &&
    columns.length === other.columns.length &&
    other.columns.every(({ name, type, category }, at) => {
      const own = columns[at];
      return own.name === name && own.type === type && own.category === category;
    })
  );
}

function frameOfRows(rows: readonly CheckedRow[]): TabletFrame {
  const [{ target, columns }] = rows;
  return encodeTablet({
    ...target,
    timestamps: BigInt64Array.from(rows, ({ time }) => time),
    columns: columns.map((schema, at) =>
      columnOf(
        schema,
        rows.map(({ cells }) => cells[at]),
      ),
    ),
  });
}

/** A row joins the latest tablet of its device or table, and no earlier one, so the later value wins. */
export function encodeBatch(batch: readonly Held[]): Uint8Array {
  const parts: (CheckedRow[] | TabletFrame)[] = [];
  const latest = new Map<string, CheckedRow[] | TabletFrame>();
  for (const { key, content } of batch) {
    const open = latest.get(key);
    if ("cells" in content && Array.isArray(open) && isAlike(open[0], content)) open.push(content);
    else {
      const part = "cells" in content ? [content] : content;
      parts.push(part);
      latest.set(key, part);
    }
  }
  return joinFrames(parts.map((part) => (Array.isArray(part) ? frameOfRows(part) : part)));
}
