/** Queries as they were written. Nothing here knows the schema, so nothing has a type yet. */
import type { Duration } from "../local-time.ts";
import type { DataType } from "../tablet.ts";

export interface Page {
  /** Null when there is no LIMIT. */
  readonly limit: number | null;
  readonly offset: number;
}

/** A value as it was written. Its type may depend on what it meets. */
export interface Literal {
  readonly kind: "null" | "boolean" | "integer" | "decimal" | "string" | "blob" | "instant";
  /**
   * By kind: "null"; "true" or "false"; digits with any minus sign; a number with a point or an
   * exponent, "NaN", "Infinity" or "-Infinity"; the text without its quoting; pairs of hex digits;
   * and, for a bare date-time or `now()`, the timestamp in decimal.
   */
  readonly text: string;
}

// Expressions of both dialects.

export type Comparison = "=" | "!=" | "<" | "<=" | ">" | ">=";
export type Arithmetic = "+" | "-" | "*" | "/" | "%";
/** The tests that NOT can stand in. "like" has the escape character as a third operand, if any. */
export type Test = "between" | "in" | "like" | "regexp" | "is null" | "is distinct";
export type Operator = Comparison | Arithmetic | Test | "||" | "negate" | "not" | "and" | "or";

interface Composite {
  readonly operands: readonly Expression[];
}

export interface Operation extends Composite {
  readonly kind: "operation";
  readonly operator: Operator;
  readonly isNegated?: boolean;
}

export interface FunctionCall extends Composite {
  readonly kind: "call";
  /** In lower case. */
  readonly name: string;
  readonly written: string;
  /** The tree dialect's `'key'='value'` arguments. */
  readonly options: readonly (readonly [key: string, value: string])[];
  readonly isDistinct?: boolean;
  /** `substring(s FROM 1 FOR 2)`, which the tree dialect repeats in the heading. */
  readonly hasKeywords?: boolean;
  readonly ignoresNulls?: boolean;
  readonly over?: WindowSpecification;
}

export interface Subquery extends Composite {
  readonly kind: "subquery";
  readonly query: Query;
  /** With ANY or ALL, the one operand is what is compared. IN is `= ANY`. */
  readonly use: "scalar" | "exists" | { readonly operator: Comparison; readonly all: boolean };
}

export interface ColumnName {
  readonly kind: "column";
  readonly qualifier: string | null;
  readonly name: string;
  /** In the case in which it was written, which heads its column. */
  readonly written: string;
  /** Where a star has been spelled out: its place in FROM, whose columns may lack or share a name. */
  readonly place?: number;
}

export type Expression =
  | { readonly kind: "literal"; readonly literal: Literal }
  | { readonly kind: "duration"; readonly duration: Duration }
  /** The tree dialect's `time`. */
  | { readonly kind: "time" }
  /** A canonical pattern of series: below each FROM path, unless it starts at `root`. */
  | { readonly kind: "path"; readonly path: string }
  /** KEEP in `count_if(x, KEEP > 2)`, and the star of `count(*)`. */
  | { readonly kind: "word"; readonly word: string }
  | ColumnName
  | Operation
  | FunctionCall
  | Subquery
  /** Each condition and its result, and then any ELSE. */
  | (Composite & { readonly kind: "case" })
  | (Composite & {
      readonly kind: "cast";
      readonly type: DataType;
      readonly written: string;
      readonly isTry: boolean;
    });

export interface SelectItem {
  readonly expression: Expression;
  readonly alias: string | null;
}

export interface SortItem {
  readonly expression: Expression;
  readonly descending: boolean;
  readonly nullsFirst: boolean;
}

export type FillMethod =
  | { readonly kind: "previous" | "next"; readonly bound: Duration | null }
  | { readonly kind: "linear" }
  | { readonly kind: "constant"; readonly literal: Literal };

// The tree dialect.

/** Window k starts at `start + k·step` and is cut short at `end`. */
export interface TimeWindows {
  readonly kind: "time";
  readonly start: bigint;
  readonly end: bigint;
  readonly interval: Duration;
  readonly step: Duration;
  readonly isLeftOpen: boolean;
}

/** How many rows in a run make it count. */
export interface Keep {
  readonly operator: Comparison;
  readonly rows: number;
}

interface Controlled {
  readonly control: Expression;
  readonly ignoresNulls: boolean;
}

/** Groups of consecutive rows. */
export type Segments =
  | { readonly kind: "session"; readonly gap: bigint }
  | (Controlled & { readonly kind: "variation"; readonly delta: number })
  | (Controlled & { readonly kind: "condition"; readonly keep: Keep })
  | (Controlled & { readonly kind: "count"; readonly rows: number });

/** Groups of series. */
export type Pooling =
  | { readonly kind: "level"; readonly levels: readonly number[] }
  | { readonly kind: "tags"; readonly keys: readonly string[] };

/** As written, so with the placeholders `::` and `${n}`. */
export interface IntoTarget {
  readonly device: string;
  readonly measurements: readonly string[];
  readonly aligned: boolean;
}

export interface TreeSelect extends Page {
  readonly kind: "select";
  readonly model: "tree";
  readonly last: boolean;
  readonly items: readonly SelectItem[];
  readonly into: readonly IntoTarget[] | null;
  readonly from: readonly string[];
  readonly where: Expression | null;
  readonly groups: TimeWindows | Segments | null;
  readonly pooling: Pooling | null;
  readonly having: Expression | null;
  readonly fill: FillMethod | null;
  /** DEVICE, and the columns of SELECT LAST, are paths here. */
  readonly orderBy: readonly SortItem[];
  /** SLIMIT and SOFFSET. */
  readonly columnPage: Page;
  readonly alignByDevice: boolean;
}

// The table dialect. Its names are canonical.

/** Rows before the current one are negative, and UNBOUNDED is null. */
export type FrameBound = { readonly sign: -1 | 0 | 1; readonly offset: Expression | null };

export interface WindowFrame {
  readonly unit: "rows" | "range" | "groups";
  readonly start: FrameBound;
  readonly end: FrameBound;
}

export interface WindowSpecification {
  /** The named window that this one extends. */
  readonly base: string | null;
  readonly partitionBy: readonly Expression[];
  readonly orderBy: readonly SortItem[];
  readonly frame: WindowFrame | null;
}

export interface Join {
  readonly kind: "join";
  readonly type: "inner" | "left" | "right" | "full";
  readonly left: Relation;
  readonly right: Relation;
  /** A cross join has neither. */
  readonly on: Expression | null;
  readonly using: readonly string[];
  readonly asOf: { readonly tolerance: Duration | null } | null;
}

export interface TableFunction {
  readonly kind: "function";
  readonly name: string;
  readonly data: Relation;
  readonly partitionBy: readonly Expression[];
  readonly orderBy: readonly SortItem[];
  /** Those after the data. One without a name is known by its place. */
  readonly settings: readonly { readonly name: string | null; readonly value: Expression }[];
}

export interface Renaming {
  readonly name: string;
  readonly columns: readonly string[] | null;
}

export type Relation =
  | { readonly kind: "table"; readonly database: string | null; readonly name: string }
  | { readonly kind: "query"; readonly query: Query }
  | (Renaming & { readonly kind: "alias"; readonly relation: Relation })
  | Join
  | TableFunction;

export interface SelectBlock {
  readonly kind: "block";
  readonly isDistinct: boolean;
  readonly items: readonly (SelectItem | { readonly allOf: string | null })[];
  readonly from: Relation | null;
  readonly where: Expression | null;
  readonly groupBy: readonly Expression[] | "all";
  readonly having: Expression | null;
  readonly windows: readonly (readonly [name: string, window: WindowSpecification])[];
}

export type QueryBody =
  | SelectBlock
  | Query
  | {
      readonly kind: "union" | "intersect" | "except";
      readonly all: boolean;
      readonly left: QueryBody;
      readonly right: QueryBody;
    };

export interface TableFill {
  readonly method: FillMethod;
  /** Places in the select list, from 1. */
  readonly timeColumn: number | null;
  readonly groups: readonly number[];
}

export interface Query extends Page {
  readonly kind: "query";
  readonly with: readonly (Renaming & { readonly query: Query })[];
  readonly body: QueryBody;
  readonly fill: TableFill | null;
  readonly orderBy: readonly SortItem[];
}

export interface TableSelect {
  readonly kind: "select";
  readonly model: "table";
  /** Where table names without a database are looked for. */
  readonly database: string | null;
  readonly query: Query;
}

export type Select = TreeSelect | TableSelect;
