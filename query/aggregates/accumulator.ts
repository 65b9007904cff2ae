import type { FieldSummary } from "../../core/data-source.ts";
import type { DataType } from "../../core/tablet.ts";
import type { Cell, Vector } from "../batch.ts";
import type { Typed } from "../expression/typed.ts";
import type { Environment, Invocation } from "../functions/call.ts";

/** Statistics of one column over rows that have not been read. */
export interface Summary extends Omit<FieldSummary, "name" | "type"> {
  /** The column is the rows' own time, of which `range` speaks. */
  readonly isTime?: boolean;
}

/** The state of one aggregate for one group. */
export interface Accumulator {
  /** Takes the rows from `from` up to `to`. Every argument has a slot for each row. */
  add(args: readonly Vector[], from: number, to: number): void;
  /** Takes rows by their statistics, if its aggregate `isSettledBy` them. */
  addSummary?(args: readonly Summary[]): void;
  /** Whether no row beyond `time`, seen from its aggregate's `edge`, can change it. */
  isFinalAt?(time: bigint): boolean;
  /** More rows may be added afterwards. */
  result(): Cell;
}

/** Tells the query's budget of memory that an accumulator has come to hold. */
export type Hold = (bytes: number) => void;

/** An aggregate function with its arguments. */
export interface Aggregate {
  readonly type: DataType;
  /** What `add` is given, which may be more than was written, such as the time. */
  readonly args: readonly Typed[];
  /** Its arguments are converted to doubles once for all groups. */
  readonly takesDoubles?: boolean;
  /** It keeps the earliest or the latest row by its second argument. */
  readonly edge?: "first" | "last";
  isSettledBy?(args: readonly Summary[]): boolean;
  create(hold: Hold): Accumulator;
}

export type AggregateFunction = (
  args: readonly Typed[],
  call: Invocation,
  environment: Environment,
) => Aggregate;

/** What one entry of a `Map` or a `Set` takes, beside its key's text. */
export const ENTRY_BYTES = 48;
