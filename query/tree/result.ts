/** What tree queries of every kind share: their columns, and the clauses after ORDER BY. */
import { fail, quoted } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import type { ResultSet } from "../../core/result.ts";
import type { Expression, SelectItem, TreeSelect } from "../../core/statement/select.ts";
import { headingOf } from "../../formats/sql/print-expression.ts";
import { type Column, newColumn } from "../expression/typed.ts";
import { cast } from "../functions/cast.ts";
import { assign, extend, noRows, type PlannedQuery, paged } from "../plan/build.ts";
import { planFill } from "../plan/fill.ts";
import type { Plan } from "../plan/plan.ts";
import { requireColumnCount } from "./wildcards.ts";

export type Named = readonly [name: string, column: Column];

/** A selected expression over single series. */
export interface Output {
  readonly heading: string;
  readonly expression: Expression;
}

export interface TreeQuery extends PlannedQuery {
  /** For INTO: the last of the columns, and with ALIGN BY DEVICE the places among them that each device has. */
  readonly selected: readonly Output[];
  readonly devices?: ReadonlyMap<string, readonly number[]>;
}

/** Whether it is a word that the grammar takes for a series, such as DEVICE in ORDER BY. */
export function isWord(expression: Expression, word: string): boolean {
  return expression.kind === "path" && expression.path.toLowerCase() === word.toLowerCase();
}

export function isEndTime({ expression }: SelectItem): boolean {
  return isWord(expression, "__endTime");
}

export function outputsOf(
  { expression, alias }: SelectItem,
  found: readonly Expression[],
): Output[] {
  if (alias !== null && found.length > 1) {
    fail(
      "SQL_SEMANTIC",
      `The alias ${quoted(alias)} can name only one column, and ${quoted(headingOf(expression))} gives several.`,
    );
  }
  return found.map((one) => ({ heading: alias ?? headingOf(one), expression: one }));
}

/** SLIMIT and SOFFSET. */
export function pagedColumns<T>(
  all: readonly T[],
  { columnPage: { limit, offset } }: TreeSelect,
): T[] {
  const page = all.slice(offset, limit === null ? undefined : offset + limit);
  requireColumnCount(page.length);
  return page;
}

export function resultOf(
  plan: Plan,
  named: readonly Named[],
  shape: ResultSet["shape"],
): PlannedQuery {
  return {
    plan,
    outputs: named.map(([, column]) => column),
    columns: named.map(([name, { type }]) => ({ name, type })),
    shape,
  };
}

/** As IoTDB answers a query that matches no series. */
export function emptyResult(): TreeQuery {
  const time = newColumn("time", "TIMESTAMP");
  return { ...resultOf(noRows([time]), [["Time", time]], "series"), selected: [] };
}

export interface Layout {
  readonly time: Column | null;
  readonly endTime: Column | null;
  /** The device, or the tags. */
  readonly keys: readonly Named[];
  readonly values: readonly Named[];
}

/** Fills and pages rows that are in their final order. */
export function finish(
  sorted: Plan,
  select: TreeSelect,
  { time, endTime, keys, values }: Layout,
  clock: Clock,
): PlannedQuery {
  const { fill, limit, offset } = select;
  const targets = values.map(([, column]) => column);
  if (fill && !time && (fill.kind === "linear" || (fill.kind === "previous" && fill.bound))) {
    fail("SQL_SEMANTIC", "This FILL needs rows that have a time, so aggregates need GROUP BY.");
  }
  // Only a linear fill looks at later rows, which a top-N would not keep.
  const isTop = sorted.kind === "sort" && limit !== null && fill?.kind !== "linear";
  const input = isTop ? { ...sorted, limit: limit + offset } : sorted;
  const filled = fill
    ? planFill(input, fill, { targets, time, groups: [] }, { ...clock, dialect: "tree" })
    : input;
  const ends =
    endTime && select.items.some(isEndTime) ? [assign(cast(endTime, "INT64", clock))] : [];
  const named: Named[] = [
    ...(time ? [["Time", time] as const] : []),
    ...keys,
    ...ends.map(([it]) => ["__endTime", it] as const),
    ...values,
  ];
  return resultOf(extend(paged(filled, select), ends), named, time ? "series" : "aggregate");
}
