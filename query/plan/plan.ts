/**
 * The one logical plan of both dialects. An operator that does not list its columns hands on those
 * of its input, and adds any of its own.
 */
import type { TableSchema } from "../../core/catalog/schema.ts";
import type { Duration } from "../../core/local-time.ts";
import type { Comparison, FillMethod, TimeWindows } from "../../core/statement/select.ts";
import type { TimeRange } from "../../core/time.ts";
import type { Aggregate } from "../aggregates/accumulator.ts";
import type { Cell } from "../batch.ts";
import type { Column, Constant, Typed } from "../expression/typed.ts";
import type { Bins } from "../functions/time.ts";
import type { SortKey } from "../order.ts";
import type { Frame } from "../windows/frames.ts";
import type { WindowFunction } from "../windows/functions.ts";

export interface OrderKey extends SortKey {
  readonly column: Column;
}

/** All that one query can read of tree data, which is opened once for all its scans. */
export interface TreeData {
  readonly paths: readonly string[];
  readonly range: TimeRange;
}

export interface Scan {
  readonly kind: "scan";
  readonly source:
    | { readonly kind: "table"; readonly database: string; readonly schema: TableSchema }
    | { readonly kind: "device"; readonly path: string; readonly data: TreeData };
  readonly time: Column;
  /** A device's tags, in the schema's order, and its attributes. */
  readonly tags: readonly Column[];
  readonly attributes: readonly Column[];
  /** `name` is the stored one. In tree data a row exists where any of them has a value. */
  readonly fields: readonly { readonly column: Column; readonly name: string }[];
  readonly filter: Typed;
  readonly columns: readonly Column[];
  /** Within each device. */
  readonly descending: boolean;
  /** By tags and attributes. Devices that agree in the first `merged` keys are merged on time. */
  readonly deviceOrder?: { readonly keys: readonly OrderKey[]; readonly merged: number | null };
}

export interface Rows {
  readonly kind: "rows";
  readonly columns: readonly Column[];
  rows(): Promise<readonly (readonly Cell[])[]>;
}

export interface Filter {
  readonly kind: "filter";
  readonly input: Plan;
  readonly condition: Typed;
  readonly columns: readonly Column[];
}

export type Assignment = readonly [column: Column, value: Typed];

export interface Project {
  readonly kind: "project";
  readonly input: Plan;
  readonly assignments: readonly Assignment[];
}

export interface AggregateCall {
  readonly column: Column;
  readonly aggregate: Aggregate;
}

/** Rows for some of the calls. Several feeds may add to one call, as GROUP BY LEVEL has them do. */
export interface Feed {
  readonly input: Plan;
  readonly keys: readonly Typed[];
  readonly targets: readonly { readonly call: number; readonly args: readonly Typed[] }[];
}

export interface Aggregating {
  readonly calls: readonly AggregateCall[];
  readonly feeds: readonly Feed[];
  /** More of the same kind, each planned only when its turn comes. */
  readonly laterFeeds?: readonly (() => Feed)[];
}

/** Without keys it gives one row, even over none. */
export interface Grouping extends Aggregating {
  readonly kind: "group";
  readonly keys: readonly Column[];
  /** Each group's rows come together, so none need be held once the next begins. */
  readonly isClustered?: boolean;
}

/** Gives a row for every window, also an empty one. Each feed's one key is its ascending time. */
export interface TimeGrouping extends Aggregating {
  readonly kind: "time-windows";
  readonly windows: TimeWindows;
  readonly descending: boolean;
  readonly time: Column;
  readonly endTime: Column;
}

/** Stable. With a `limit` it holds only that many rows. */
export interface Sort {
  readonly kind: "sort";
  readonly input: Plan;
  readonly keys: readonly OrderKey[];
  readonly limit: number | null;
}

export interface Limit {
  readonly kind: "limit";
  readonly input: Plan;
  readonly limit: number | null;
  readonly offset: number;
}

/** Its input is sorted by the partition and then by the order. */
export interface Window {
  readonly kind: "window";
  readonly input: Plan;
  readonly partitionBy: readonly Column[];
  readonly orderBy: readonly OrderKey[];
  readonly calls: readonly {
    readonly column: Column;
    readonly function: WindowFunction;
    readonly frame: Frame;
  }[];
}

export interface AsOf {
  /** `left OPERATOR right` holds of a pair. */
  readonly left: Column;
  readonly operator: Exclude<Comparison, "=" | "!=">;
  readonly right: Column;
  readonly tolerance: Duration | null;
}

export interface Join {
  readonly kind: "join";
  readonly type: "inner" | "left" | "right" | "full";
  readonly left: Plan;
  readonly right: Plan;
  /** The optimizer takes these out of the condition. */
  readonly keys: readonly (readonly [left: Column, right: Column])[];
  readonly condition: Typed;
  readonly asOf: AsOf | null;
  /** Both sides ascend by the keys, so neither need be held whole. */
  readonly isMerged?: boolean;
}

/** The full outer join of devices on their times, which come in its direction. */
export interface TimeJoin {
  readonly kind: "time-join";
  readonly inputs: readonly Scan[];
  readonly time: Column;
  readonly descending: boolean;
}

/** Each input has these very columns. */
export interface Union {
  readonly kind: "union";
  readonly inputs: readonly Plan[];
  readonly columns: readonly Column[];
}

/** A union of one plan for each device, each made only when its turn comes. */
export interface EachDevice {
  readonly kind: "each-device";
  readonly count: number;
  planOf(device: number): Plan;
  readonly columns: readonly Column[];
  /** The plans' rows are in this order, and are merged by it. */
  readonly mergeBy: OrderKey | null;
}

/** Gives each row `count` times, numbered from 0. */
export interface Repeat {
  readonly kind: "repeat";
  readonly input: Plan;
  readonly count: Typed;
  readonly ordinal: Column;
}

/** Makes several rows of each. */
export interface Unpivot {
  readonly kind: "unpivot";
  readonly input: Plan;
  readonly columns: readonly Column[];
  readonly rows: readonly (readonly (Column | Constant)[])[];
}

export interface Fill {
  readonly kind: "fill";
  readonly input: Plan;
  readonly method: Exclude<FillMethod, { kind: "constant" }>;
  readonly targets: readonly Column[];
  readonly time: Column | null;
  /** No value passes from one group to the next. Each group's rows come together. */
  readonly groups: readonly Column[];
}

/** Its input is sorted by the groups and then by the time. */
export interface GapFill {
  readonly kind: "gap-fill";
  readonly input: Plan;
  readonly time: Column;
  readonly groups: readonly Column[];
  readonly bins: Bins;
  /** The WHERE clause and its time column, which give the range once all its values are known. */
  readonly within: { readonly condition: Typed; readonly time: Column };
}

export interface Subquery {
  readonly plan: Plan;
  readonly output: Column;
  /** The columns of enclosing queries that it uses. */
  readonly outer: readonly Column[];
  readonly use:
    | "scalar"
    | "exists"
    | { readonly operator: Comparison; readonly all: boolean; readonly operand: Typed };
  readonly result: Column;
}

/** Adds a subquery's result to each row. It runs once for each distinct value of what it uses. */
export interface Apply {
  readonly kind: "apply";
  readonly input: Plan;
  readonly subquery: Subquery;
}

/** Runs a subquery first. Within the input its result is a constant, which a scan can use. */
export interface Let {
  readonly kind: "let";
  readonly input: Plan;
  readonly subquery: Subquery;
}

/** In a correlated subquery, the rows whose keys equal outer values. Its input runs only once. */
export interface Lookup {
  readonly kind: "lookup";
  readonly input: Plan;
  readonly keys: readonly (readonly [inner: Column, outer: Typed])[];
}

export type Plan =
  | Scan
  | Rows
  | Filter
  | Project
  | Grouping
  | TimeGrouping
  | Sort
  | Limit
  | Window
  | Join
  | TimeJoin
  | Union
  | EachDevice
  | Repeat
  | Unpivot
  | Fill
  | GapFill
  | Apply
  | Let
  | Lookup;
