import type { DataType, Value } from "./tablet.ts";

export interface ResultColumn {
  readonly name: string;
  readonly type: DataType;
}

/** What a statement answers. Cells are held as in `Values`: BOOLEAN is 0 or 1, DATE yyyymmdd. */
export interface ResultSet {
  /**
   * Picks the layout of IoTDB's REST reply. In "series" and "last" the first column is `Time`, a
   * TIMESTAMP; "aggregate" is a tree result without one, and "listing" that of SHOW, COUNT or LIST.
   */
  readonly shape: "series" | "last" | "aggregate" | "listing" | "table";
  readonly columns: ResultColumn[];
  readonly rows: (Value | null)[][];
}
