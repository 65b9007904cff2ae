import type {
  DatabaseOptions,
  DeviceSchema,
  TableColumn,
  TableSchema,
  TemplateChange,
} from "./catalog/schema.ts";
import type { SeriesEdit } from "./catalog/series-edit.ts";
import type { Deletion, DeletionClause } from "./deletion.ts";
import type { Expression, Literal, Page, Select, TableSelect } from "./statement/select.ts";
import type { DataType, Model } from "./tablet.ts";
import type { TimeRange } from "./time.ts";

// Names and patterns are canonical (core/path.ts), and times are in the deployment's precision.

export type * from "./statement/select.ts";

export interface TableName {
  readonly database: string;
  readonly table: string;
}

export type DatabaseStatement =
  | {
      kind: "create-database";
      model: Model;
      database: string;
      options: DatabaseOptions;
      ifNotExists: boolean;
    }
  | {
      kind: "alter-database";
      model: Model;
      database: string;
      /** What is absent stays as it is. */
      ttlMs?: number | null;
      regionCount?: number;
      ifExists: boolean;
    }
  /** `databases` are patterns in the tree model, and one name in the table model. */
  | { kind: "drop-database"; model: Model; databases: string[]; ifExists: boolean }
  /** `pattern` is `root.**` when none is given, and in the table model. */
  | ({ kind: "show-databases"; model: Model; pattern: string; details: boolean } & Page)
  | { kind: "count-databases"; pattern: string }
  | { kind: "use"; database: string }
  /** `databases` is empty for all of them. */
  | { kind: "flush" | "compact"; model: Model; databases: string[] };

export type SeriesStatement =
  | { kind: "create-series"; device: DeviceSchema }
  /** Only a change of storage takes wildcards. `ofView` is set for ALTER VIEW. */
  | {
      kind: "alter-series";
      patterns: string[];
      edit: SeriesEdit;
      ifExists: boolean;
      ofView: boolean;
    }
  | { kind: "drop-series" | "drop-series-views"; patterns: string[] }
  /** `path` is as in a `TtlRule`: exact, and without the final `.**` that may have been written. */
  | { kind: "set-ttl"; path: string; ttlMs: number | null }
  | { kind: "unset-ttl"; path: string }
  /** `patterns` is null for all. */
  | { kind: "show-ttl"; patterns: string[] | null };

/** What views show: each expression, with its names below each path of `from`. */
export interface ViewSources {
  expressions: Expression[];
  from: readonly string[];
}

/** `targets` are the views' paths as written, so with any placeholders. */
export type SeriesViewStatement = ViewSources & {
  kind: "create-series-views" | "redefine-series-views";
  targets: string[];
};

/** The WHERE of a SHOW or a COUNT of series or devices. */
export type SchemaFilter =
  | { kind: "path"; contains: string }
  | { kind: "tag"; key: string; value: string; isExact: boolean }
  | { kind: "type"; type: DataType }
  /** A null `name` stands for no template. */
  | { kind: "template"; name: string | null; isEqual: boolean }
  /** Those that have a value at such a time. */
  | { kind: "time"; range: TimeRange };

interface Listed {
  pattern: string;
  filter: SchemaFilter | null;
}

export type ListingStatement =
  | (Listed & Page & { kind: "show-series"; order: "ascending" | "descending" | "latest" })
  | (Listed & Page & { kind: "show-series-views" })
  | (Listed & Page & { kind: "show-devices"; withDatabase: boolean })
  | (Listed & { kind: "count-series"; level: number | null })
  | (Listed & { kind: "count-devices" })
  | { kind: "show-child-paths" | "show-child-nodes"; pattern: string }
  | { kind: "count-nodes"; pattern: string; level: number };

export type TemplateStatement =
  | { kind: "change-template"; change: TemplateChange }
  | { kind: "activate-template"; device: string }
  /** `patterns` are of devices. A null `template` is whichever they use. */
  | { kind: "deactivate-template"; template: string | null; patterns: string[] }
  | { kind: "show-templates" }
  | { kind: "show-template-series" | "show-template-paths"; template: string }
  | { kind: "show-template-devices"; template: string; pattern: string };

/** A FIELD without a type takes that of the series which it shows. */
export type ViewColumn = Omit<TableColumn, "type"> & { readonly type: DataType | null };

export type ViewAlteration =
  | { kind: "rename"; to: string }
  | { kind: "add-column"; column: ViewColumn; ifNotExists: boolean }
  | { kind: "rename-column"; column: string; to: string; ifExists: boolean }
  | { kind: "drop-column"; column: string; ifExists: boolean }
  | { kind: "ttl"; ttlMs?: number | null }
  | { kind: "comment"; column?: string; comment: string | null };

/** For a table that is a view over tree data. */
export type TableViewStatement =
  | {
      kind: "create-table-view";
      database: string;
      schema: Omit<TableSchema, "columns"> & Required<Pick<TableSchema, "view">>;
      columns: ViewColumn[];
      replaces: boolean;
    }
  | (TableName & { kind: "alter-table-view"; alteration: ViewAlteration; ifExists: boolean })
  | (TableName & { kind: "drop-table-view"; ifExists: boolean });

/** What the request itself settles: its user, its dialect and so on. */
export type SessionStatement =
  | { kind: "show-version" | "show-functions" | "show-current-user" | "show-current-dialect" }
  | { kind: "show-current-database"; database: string | null }
  | { kind: "show-current-time"; time: bigint };

export type TableStatement =
  | { kind: "create-table"; database: string; schema: TableSchema; ifNotExists: boolean }
  /** `ifExists` is about the table throughout. */
  | (TableName & {
      kind: "add-column";
      column: TableColumn;
      ifExists: boolean;
      ifColumnNotExists: boolean;
    })
  | (TableName & {
      kind: "drop-column";
      column: string;
      ifExists: boolean;
      ifColumnExists: boolean;
    })
  /** `ttlMs` is null for `'INF'`, and absent for DEFAULT, which follows the database. */
  | (TableName & { kind: "set-table-ttl"; ttlMs?: number | null; ifExists: boolean })
  | (TableName & {
      kind: "set-column-type";
      column: string;
      type: DataType;
      ifExists: boolean;
      ifColumnExists: boolean;
    })
  | (TableName & { kind: "set-comment"; column?: string; comment: string | null })
  | (TableName & { kind: "drop-table"; ifExists: boolean })
  /** `clauses` are the condition's, where it only compares columns with `=`, IN and IS NULL. */
  | (TableName & {
      kind: "drop-devices";
      where: Expression | null;
      clauses: readonly DeletionClause[] | null;
    })
  | (TableName & { kind: "show-creation"; ofView: boolean })
  | { kind: "show-tables"; database: string; details: boolean }
  | (TableName & { kind: "describe"; details: boolean })
  /** Here and in "update", `deviceFilter` of query/ evaluates `where`. */
  | (TableName & Page & { kind: "show-table-devices"; where: Expression | null })
  | (TableName & { kind: "count-table-devices"; where: Expression | null });

interface InsertedRows {
  kind: "insert";
  /** One per row; the present moment where the statement gives none. */
  times: bigint[];
  /** Without the time. Every row is as long as the others, and as `columns`. */
  rows: Literal[][];
}

export type Insert =
  | (InsertedRows & { model: "tree"; device: string; aligned: boolean; columns: string[] })
  /** `columns` is null when the statement lists none: the table's, in schema order. */
  | (InsertedRows & TableName & { model: "table"; columns: string[] | null });

export type QueryStatement =
  | Select
  | { kind: "explain"; select: Select; analyzes: boolean }
  /** `columns` has the time too, and is null for all of the table's. */
  | (TableName & { kind: "insert-select"; columns: string[] | null; select: TableSelect })
  /** Null is the deployment's. */
  | { kind: "set-time-zone"; zone: string | null };

export type DataStatement =
  | Insert
  | (TableName & {
      kind: "update";
      assignments: { column: string; value: string | null }[];
      where: Expression | null;
    })
  /** The parser knows no schema: whether the names in `tags` are TAG columns is still to check. */
  | { kind: "delete"; deletion: Deletion };

/** Every key is an own property, `__proto__` too. Look one up with `Object.hasOwn`. */
export type Attributes = Record<string, string>;

export interface AttributeChange {
  mode: "modify" | "replace";
  attributes: Attributes;
}

export type TopicStatement =
  | { kind: "create-topic"; name: string; attributes: Attributes; ifNotExists: boolean }
  | { kind: "drop-topic"; name: string; ifExists: boolean }
  | { kind: "show-topics"; name: string | null }
  | { kind: "show-subscriptions"; topic: string | null; details: boolean }
  | { kind: "drop-subscription"; id: string; ifExists: boolean };

export type PipeStatement =
  | {
      kind: "create-pipe";
      name: string;
      source: Attributes;
      processor: Attributes;
      sink: Attributes;
      ifNotExists: boolean;
    }
  | {
      kind: "alter-pipe";
      name: string;
      source: AttributeChange | null;
      processor: AttributeChange | null;
      sink: AttributeChange | null;
      ifExists: boolean;
    }
  | { kind: "start-pipe" | "stop-pipe"; name: string }
  | { kind: "drop-pipe"; name: string; ifExists: boolean }
  /** `sinkUsedBy` names a pipe: only those with the same sink are shown. */
  | { kind: "show-pipes"; name: string | null; sinkUsedBy: string | null }
  | { kind: "show-pipe-plugins" };

export interface Grantee {
  kind: "user" | "role";
  name: string;
}

/** "global" is a statement without ON. A tree path is exact or ends in `.**`. */
export type GrantScope =
  | { kind: "global" }
  | { kind: "paths"; patterns: string[] }
  | { kind: "any" }
  | { kind: "database"; database: string }
  | (TableName & { kind: "table" });

export type AuthStatement =
  | { kind: "create-user" | "alter-user"; name: string; password: string }
  | { kind: "create-role" | "drop-user" | "drop-role"; name: string }
  | { kind: "grant-role" | "revoke-role"; role: string; user: string }
  | {
      kind: "grant" | "revoke";
      model: Model;
      /** In upper case and unchecked, `ALL`, `READ` and `WRITE` unexpanded. */
      privileges: string[];
      scope: GrantScope;
      grantee: Grantee;
      /** WITH GRANT OPTION; or REVOKE GRANT OPTION FOR, which leaves the privilege itself. */
      grantOption: boolean;
    }
  | { kind: "list-users"; ofRole: string | null }
  | { kind: "list-roles"; ofUser: string | null }
  | { kind: "list-privileges"; grantee: Grantee };

export type Statement =
  | DatabaseStatement
  | SeriesStatement
  | TableStatement
  | QueryStatement
  | DataStatement
  | TopicStatement
  | PipeStatement
  | AuthStatement
  | SeriesViewStatement
  | ListingStatement
  | TemplateStatement
  | TableViewStatement
  | SessionStatement;

/** Whether the statement gives rows, and so belongs on IoTDB's `query` route, not `nonQuery`. */
export function isQuery(statement: Statement): boolean {
  return /^(select$|explain$|describe$|show-|count-|list-)/.test(statement.kind);
}
