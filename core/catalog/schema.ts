import type { Deletion, DeletionClause } from "../deletion.ts";
import type { PathSet } from "../selection.ts";
import type { Stamp } from "../stamp.ts";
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
  readonly timeComment?: string;
  /** Makes it a view of the tree devices below `prefix`, whose further nodes are its tags. */
  readonly view?: { readonly prefix: string; readonly restrict?: true };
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
  /** When each of its aspects was last altered. See `series-edit.ts`. */
  readonly stamps?: Readonly<Record<string, Stamp>>;
}

export interface DeviceSchema {
  readonly device: string;
  readonly aligned: boolean;
  readonly series: readonly SeriesSchema[];
  /** The path at which the template that it uses is set. */
  readonly mount?: string;
}

/** The series that every device gets at or below one of `paths`. */
export interface Template {
  readonly name: string;
  readonly aligned: boolean;
  readonly series: readonly SeriesSchema[];
  readonly paths: readonly string[];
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
  /** The counts that it has grown from, in order. Absent if it never has. */
  readonly earlierCounts?: readonly number[];
  /** Set while further regions are being filled. They take no write and answer no query yet. */
  readonly growingTo?: number;
  /** Which device-to-region function this database uses. */
  readonly routingVersion: number;
  readonly location?: string;
  readonly jurisdiction?: string;
  readonly replicas: readonly string[];
  /** The default of a table-model database's tables. */
  readonly ttlMs: number | null;
  /** The rules that bear on a tree-model database. */
  readonly ttlRules: readonly TtlRule[];
  /** The templates that are set in a tree-model database, each with only its paths there. */
  readonly templates?: readonly Template[];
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

/** Tells the drop of views, and that of the series of the template at `mount`, from any other. */
export interface SeriesKind {
  readonly of?: "view" | "template";
  readonly mount?: string;
}

export type TemplateChange = { readonly template: string } & (
  | { kind: "create-template"; aligned: boolean; series: readonly SeriesSchema[] }
  | { kind: "extend-template"; series: readonly SeriesSchema[] }
  | { kind: "drop-template" }
  | { kind: "set-template"; at: string }
  | { kind: "unset-template"; at: string }
);

/** A change of schema, or a deletion, as logs record it and pipes carry it. Plain JSON. */
export type Change =
  | (InDatabase & { kind: "create-database"; model: Model; options: DatabaseOptions })
  | (InDatabase & { kind: "set-database-ttl"; ttlMs: number | null })
  | (InDatabase & { kind: "drop-database"; model: Model })
  /** Begins a growth or, with `switchFrom`, ends it. A count is each site's own, so no pipe sends it. */
  | (InDatabase & { kind: "grow-database"; model: Model; regionCount: number; switchFrom?: number })
  | (InDatabase & { kind: "create-table"; schema: TableSchema })
  | (InTable & { kind: "add-columns"; columns: readonly TableColumn[] })
  | (InTable & { kind: "drop-column"; column: string })
  | (InTable & { kind: "set-table-ttl"; ttlMs?: number | null })
  | (InTable & { kind: "set-column-type"; column: string; type: DataType })
  /** Of the table itself, unless it names a column. Null takes it away. */
  | (InTable & { kind: "set-comment"; column?: string; comment: string | null })
  | (InTable & { kind: "drop-table" })
  /** The devices that have all the tags of any one of `devices`. */
  | (InTable & { kind: "drop-devices"; devices: readonly DeletionClause["tags"][] })
  /** A view holds no data, so it is made, altered and, with null, dropped whole. */
  | (InTable & { kind: "set-view"; schema: TableSchema | null })
  | TemplateChange
  | { kind: "set-ttl"; path: string; ttlMs: number | null }
  | { kind: "unset-ttl"; path: string }
  | (InDatabase & { kind: "create-series"; devices: readonly DeviceSchema[] })
  | (InDatabase & {
      kind: "alter-series";
      device: string;
      aligned: boolean;
      before: SeriesSchema;
      after: SeriesSchema;
    })
  | (InDatabase & Sparing & SeriesKind & { kind: "drop-series"; patterns: readonly string[] })
  | (InDatabase & Sparing & { kind: "delete"; deletion: Deletion });

/** A change that one region makes and logs by itself. All others are the catalog's. */
export type SeriesChange = Extract<Change, { kind: "create-series" | "alter-series" }>;

export type GrowthChange = Extract<Change, { kind: "grow-database" }>;
