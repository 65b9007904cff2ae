import { fail } from "./errors.ts";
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

/** Some rows of a result: for each column, its cells. */
export type ColumnBatch = readonly (readonly (Value | null)[])[];

/** Which device a row of a table query is of, as far as the result shows. */
export interface ResultTags {
  /** The places, from 0, of the columns that are a table's tags. */
  readonly columns: readonly number[];
  /** The tags that are left out although rows may differ in them. */
  readonly omitted: readonly string[];
}

/** A result as protocols get it. They take the batches one by one, and need not hold them all. */
export interface ResultStream extends Omit<ResultSet, "rows"> {
  readonly batches: AsyncIterable<ColumnBatch>;
  /** Counts rows that a protocol keeps as the query's memory. Absent when they exist already. */
  hold?(bytes: number, holder: string): Promise<void> | undefined;
  tags?(): ResultTags;
}

const BATCH_ROWS = 4096;

export function streamResult({ shape, columns, rows }: ResultSet): ResultStream {
  async function* batches(): AsyncGenerator<ColumnBatch> {
    for (let start = 0; start < rows.length; start += BATCH_ROWS) {
      const some = rows.slice(start, start + BATCH_ROWS);
      yield columns.map((_, at) => some.map((row) => row[at]));
    }
  }
  return { shape, columns, batches: batches() };
}

/** The same result, failing as soon as it has more than `rowLimit` rows. */
export function limitRows(result: ResultStream, rowLimit = Number.POSITIVE_INFINITY): ResultStream {
  async function* batches(): AsyncGenerator<ColumnBatch> {
    let rows = 0;
    for await (const batch of result.batches) {
      rows += batch[0]?.length ?? 0;
      if (rows > rowLimit) {
        fail("TOO_MANY_ROWS", `Dataset row size exceeded the given max row size (${rowLimit})`);
      }
      yield batch;
    }
  }
  return { ...result, batches: batches() };
}

/** About what a cell takes in its row and again as JSON, beside any text. */
const CELL_BYTES = 32;

/** For a protocol that answers with the whole result. */
export async function collectResult(result: ResultStream): Promise<ResultSet> {
  const { shape, columns, batches } = result;
  const rows: ResultSet["rows"] = [];
  for await (const batch of batches) {
    let bytes = 0;
    for (const cell of batch.flat()) {
      bytes +=
        CELL_BYTES + (typeof cell === "string" || cell instanceof Uint8Array ? cell.length : 0);
    }
    await result.hold?.(bytes, "The result, which only /v1/sql streams,");
    for (const row of batch[0]?.keys() ?? []) rows.push(batch.map((cells) => cells[row]));
  }
  return { shape, columns, rows };
}
