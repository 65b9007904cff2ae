/** The pieces from which both dialects build their plans. */

import type { ResultColumn, ResultSet } from "../../core/result.ts";
import type { Page } from "../../core/statement/select.ts";
import type { Aggregate } from "../aggregates/accumulator.ts";
import { describe } from "../expression/describe.ts";
import {
  type Column,
  conjunctsOf,
  isOrdered,
  isTrue,
  logic,
  newColumn,
  type Typed,
  usesOnly,
} from "../expression/typed.ts";
import type { Assignment, Grouping, OrderKey, Plan } from "./plan.ts";
import { columnsOf, labelsOf } from "./shape.ts";

/** A plan, and which of its columns the user gets under which names. */
export interface PlannedQuery {
  readonly plan: Plan;
  readonly outputs: readonly Column[];
  readonly columns: ResultColumn[];
  readonly shape: ResultSet["shape"];
}

export function noRows(columns: readonly Column[]): Plan {
  return { kind: "rows", columns, rows: async () => [] };
}

export function filter(input: Plan, condition: Typed): Plan {
  return isTrue(condition)
    ? input
    : { kind: "filter", input, condition, columns: columnsOf(input) };
}

/** A WHERE clause. As in IoTDB, a `diff` in it sees only the times and devices that the rest selects. */
export function where(input: Plan, condition: Typed): Plan {
  if (!isOrdered(condition) || (input.kind !== "scan" && input.kind !== "time-join"))
    return filter(input, condition);
  const known = [input.time, ...(input.kind === "scan" ? labelsOf(input) : [])];
  const first = conjunctsOf(condition).filter((term) => usesOnly(term, known) && !isOrdered(term));
  return filter(filter(input, logic("and", first)), condition);
}

/** A column needs no new one. */
export function assign(value: Typed, name = describe(value)): Assignment {
  return [value.kind === "column" ? value : newColumn(name, value.type), value];
}

export function project(input: Plan, assignments: readonly Assignment[]): Plan {
  return {
    kind: "project",
    input,
    assignments: [...new Map(assignments.map((it) => [it[0].id, it])).values()],
  };
}

/** Adds columns, or gives existing ones other values. */
export function extend(input: Plan, assignments: readonly Assignment[]): Plan {
  const added = assignments.filter(([column, value]) => column !== value);
  if (added.length === 0) return input;
  return project(input, [
    ...columnsOf(input).map((column): Assignment => [column, column]),
    ...added,
  ]);
}

export function sort(input: Plan, keys: readonly OrderKey[]): Plan {
  return keys.length === 0 ? input : { kind: "sort", input, keys, limit: null };
}

export function paged(input: Plan, { limit, offset }: Page): Plan {
  if (limit === null && offset === 0) return input;
  const limited =
    input.kind === "sort" && limit !== null ? { ...input, limit: limit + offset } : input;
  return { kind: "limit", input: limited, limit, offset };
}

export function group(
  input: Plan,
  keys: readonly Assignment[],
  calls: readonly { readonly column: Column; readonly aggregate: Aggregate }[],
): Grouping {
  const targets = calls.map(({ aggregate }, call) => ({ call, args: aggregate.args }));
  return {
    kind: "group",
    keys: keys.map(([column]) => column),
    calls,
    feeds: [{ input, keys: keys.map(([, value]) => value), targets }],
  };
}

export function distinctRows(input: Plan, columns: readonly Column[]): Plan {
  return group(
    input,
    [...new Set(columns)].map((column) => assign(column)),
    [],
  );
}
