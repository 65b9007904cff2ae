import type { Deletion } from "../deletion.ts";
import type { PathSet } from "../selection.ts";
import type { ColumnSchema, DataType, Model } from "../tablet.ts";

export interface TableColumn extends ColumnSchema {
  readonly comment?: string;
  /** The measurement that a FIELD of a view shows, where that has another name. */
  readonly from?: string;
}

export interface TableSchema {
  readonly name: string;
  /** Without the time column. TAG columns are only ever appended, so device ids stay valid. */
  readonly columns: readonly TableColumn[];
  /** Null keeps data for ever; absent follows the database. */
  readonly ttlMs?: number | null;
  readonly comment?: string;
  /** Makes it a view of the tree devices below `prefix`, whose further nodes are its tags. */
  readonly view?: { readonly prefix: string };
}

export interface SeriesSchema {
  readonly name: string;
  readonly type: DataType;
  /** As declared, and shown by SHOW TIMESERIES. Files use IoTDB's defaults for the type. */
  readonly encoding?: string;
  readonly compression?: string;
  /** Another canonical name for it on its device. */
  readonly alias?: string;
  readonly tags?: Readonly<Record<string, string>>;
  readonly attributes?: Readonly<Record<string, string>>;
  /** Makes it a view, which stores nothing: the SQL of an expression over full paths. */
  readonly view?: string;
}

export interface DeviceSchema {
  readonly device: string;
  readonly aligned: boolean;
  readonly series: readonly SeriesSchema[];
}

export interface DatabaseOptions {
  readonly ttlMs?: number | null;
  readonly regionCount?: number;
  readonly location?: string;
  readonly jurisdiction?: string;
  readonly replicas?: readonly string[];
}

/** The TTL of a tree path and all below it. The longest matching path wins. */
export interface TtlRule {
  readonly path: string;
  readonly ttlMs: number | null;
}

export interface Database {
  /** The incarnation: a database made again under the same name has another id. */
  readonly id: number;
  readonly model: Model;
  /** A canonical path such as `root.farm`, or a lower-case name. */
  readonly name: string;
  readonly regionCount: number;
  /** Which device-to-region function this database uses. */
  readonly routingVersion: number;
  readonly location?: string;
  readonly jurisdiction?: string;
  readonly replicas: readonly string[];
  /** The default of a table-model database's tables. */
  readonly ttlMs: number | null;
  /** The rules that bear on a tree-model database. */
  readonly ttlRules: readonly TtlRule[];
  readonly tables: readonly TableSchema[];
  /** The catalog version of the last change to this database. */
  readonly version: number;
  /** The catalog version of the last change that put a barrier in its regions' logs. */
  readonly barrierVersion: number;
  /** The catalog's clock at `version`. Its regions stamp later writes above that. */
  readonly clock?: number;
}

interface InDatabase {
  readonly database: string;
}

interface InTable extends InDatabase {
  readonly table: string;
}

interface Sparing {
  /**
   * Series that the tree patterns may match, and that the pipe which carries the change excludes.
   * It exists only on the way: the receiver turns it into patterns, so no log holds one.
   */
  readonly spares?: PathSet;
}

/** A change of schema, or a deletion, as logs record it and pipes carry it. Plain JSON. */
export type Change =
  | (InDatabase & { kind: "create-database"; model: Model; options: DatabaseOptions })
  | (InDatabase & { kind: "set-database-ttl"; ttlMs: number | null })
  | (InDatabase & { kind: "drop-database"; model: Model })
  | (InDatabase & { kind: "create-table"; schema: TableSchema })
  | (InTable & { kind: "add-columns"; columns: readonly TableColumn[] })
  | (InTable & { kind: "drop-column"; column: string })
  | (InTable & { kind: "set-table-ttl"; ttlMs?: number | null })
  | (InTable & { kind: "drop-table" })
  | { kind: "set-ttl"; path: string; ttlMs: number | null }
  | { kind: "unset-ttl"; path: string }
  | (InDatabase & { kind: "create-series"; devices: readonly DeviceSchema[] })
  | (InDatabase & Sparing & { kind: "drop-series"; patterns: readonly string[] })
  | (InDatabase & Sparing & { kind: "delete"; deletion: Deletion });
