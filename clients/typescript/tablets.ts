import { formatDate } from "../../core/calendar.ts";
import type { Category, Column, Tablet as ColumnarTablet, DataType } from "../../core/tablet.ts";
import { encodeTablet, joinFrames } from "../../formats/tablet/binary.ts";
import { fromBase64 } from "../../formats/tablet/cells.ts";
import { tabletFromJson } from "../../formats/tablet/from-objects.ts";

/** INT64 and TIMESTAMP are bigints, DATE is `yyyy-MM-dd`, and BLOB is bytes. */
export type Cell = boolean | number | bigint | string | Uint8Array | null;

type Target =
  | { readonly model: "tree"; readonly device: string; readonly aligned?: boolean }
  | { readonly model: "table"; readonly database: string; readonly table: string };

/** What `write` takes. A typed array of the column's own type is the fastest way to give values. */
export type TabletInput = Target & {
  readonly timestamps: ArrayLike<number | bigint | string>;
  readonly columns: readonly {
    readonly name: string;
    readonly type: DataType;
    /** FIELD unless given. */
    readonly category?: Category;
    readonly values: ArrayLike<Cell | undefined>;
  }[];
};

/** What a message holds. It can be written as it is. */
export type Tablet = Target & {
  readonly timestamps: bigint[];
  readonly columns: {
    readonly name: string;
    readonly type: DataType;
    readonly category: Category;
    readonly values: Cell[];
  }[];
};

export function encodeWrite(tablets: readonly TabletInput[]): Uint8Array {
  return joinFrames(
    tablets.map((tablet, at) => encodeTablet(tabletFromJson(tablet, `tablets[${at}]`))),
  );
}

function cellsOf({ type, values, nulls }: Column): Cell[] {
  const cells = new Array<Cell>(values.length);
  for (let row = 0; row < cells.length; row++) {
    if (nulls?.[row]) cells[row] = null;
    else if (type === "BOOLEAN") cells[row] = values[row] === 1;
    else cells[row] = type === "DATE" ? formatDate(values[row] as number) : values[row];
  }
  return cells;
}

export function plainTablet(tablet: ColumnarTablet): Tablet {
  const columns = tablet.columns.map((column) => {
    const { name, type, category } = column;
    return { name, type, category, values: cellsOf(column) };
  });
  return { ...tablet, timestamps: Array.from(tablet.timestamps), columns };
}

/** A cell of a JSON reply, as the same value would be in a message. */
export function cellOfJson(type: DataType, value: unknown): Cell {
  if (value === null) return null;
  if (type === "INT64" || type === "TIMESTAMP") return BigInt(value as number | bigint | string);
  if (type === "FLOAT" || type === "DOUBLE") return Number(value);
  return type === "BLOB" ? (fromBase64(value as string) ?? null) : (value as Cell);
}
