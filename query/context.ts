import type { DeviceSchema, TableSchema } from "../core/catalog/schema.ts";
import type { SeriesOptions } from "../core/catalog/series.ts";
import type { QueryReader } from "../core/data-source.ts";
import type { Clock } from "../core/local-time.ts";
import type { ResultColumn } from "../core/result.ts";
import type { Cell } from "./batch.ts";

/** A table of `information_schema`. */
export interface ListedTable {
  readonly columns: readonly ResultColumn[];
  rows(): Promise<readonly (readonly Cell[])[]>;
}

/** Keeps a query within its time and memory. Either call throws to end it. */
export interface Governor {
  /** Called between pieces of work, with the size of a large one. Now and then it gives a pause to await, which lets others in. */
  pace(cells?: number): Promise<void> | undefined;
  /** Negative bytes are given back. `holder` names the operator in the error. */
  hold(bytes: number, holder: string): void;
  /** The same for the pieces that scans have in hand. Gives what all of them now hold. */
  holdPieces(bytes: number): number;
}

/** The schema as one user may see it. */
export interface Catalog extends Clock {
  readonly user: string;
  /** The series that match any pattern by name or alias, sorted. Those that the user may not read are left out. */
  series(patterns: readonly string[]): Promise<DeviceSchema[]>;
  /** As `series`, but only of the first `count` devices in this order. */
  firstSeries?(
    patterns: readonly string[],
    count: number,
    order: SeriesOptions["order"],
  ): Promise<{ devices: DeviceSchema[]; isAll: boolean }>;
  /** Throws when there is no such table, or the user may not read it. */
  table(database: string, table: string): TableSchema | ListedTable;
  /** The first time that the TTL of a table or a view lets through. */
  firstAlive(database: string, table: string): bigint;
}

/** All that a query needs from outside. */
export interface QueryContext extends Catalog {
  readonly reader: QueryReader;
  readonly governor: Governor;
}
