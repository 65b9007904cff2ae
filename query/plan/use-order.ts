/** Does without a sort, or without holding one side of a join, where a scan can give the order. */
import { valuesAllowed } from "../expression/bounds.ts";
import { type Column, isOrdered } from "../expression/typed.ts";
import { ascending } from "../order.ts";
import type { Join, OrderKey, Plan, Scan, Sort } from "./plan.ts";
import { columnsOf, hasOrderedOperand, labelsOf, mapInputs } from "./shape.ts";

/** Whether the scan's rows that agree in `columns` are all of one device. */
export function singlesOutDevice({ tags, filter }: Scan, columns: readonly Column[]): boolean {
  return tags.every(
    (tag) => columns.some(({ id }) => id === tag.id) || valuesAllowed(filter, tag)?.length === 1,
  );
}

function orderedScan(scan: Scan, keys: readonly OrderKey[], mayMerge: boolean): Scan | null {
  const labels = labelsOf(scan).map(({ id }) => id);
  const isLabel = ({ column }: OrderKey): boolean => labels.includes(column.id);
  const timeAt = keys.findIndex(({ column }) => column.id === scan.time.id);
  const leading = timeAt < 0 ? keys : keys.slice(0, timeAt);
  if (scan.deviceOrder || !leading.every(isLabel)) return null;
  if (timeAt < 0) return { ...scan, deviceOrder: { keys, merged: null } };
  const { descending } = keys[timeAt];
  if (
    singlesOutDevice(
      scan,
      leading.map(({ column }) => column),
    )
  ) {
    return {
      ...scan,
      descending,
      deviceOrder: leading.length > 0 ? { keys: leading, merged: null } : undefined,
    };
  }
  const others = keys.filter((_, at) => at !== timeAt);
  return mayMerge && others.every(isLabel)
    ? { ...scan, descending, deviceOrder: { keys: others, merged: timeAt } }
    : null;
}

/** The plan, changed to give its rows in the order of `keys`; null where that takes a sort. */
function ordered(plan: Plan, keys: readonly OrderKey[], mayMerge: boolean): Plan | null {
  const through = (input: Plan | null): Plan | null => input && ({ ...plan, input } as Plan);
  switch (plan.kind) {
    case "scan":
      return orderedScan(plan, keys, mayMerge);
    case "filter":
      return isOrdered(plan.condition) ? null : through(ordered(plan.input, keys, mayMerge));
    case "apply":
      return hasOrderedOperand(plan) ? null : through(ordered(plan.input, keys, mayMerge));
    case "let":
      return through(ordered(plan.input, keys, mayMerge));
    case "project": {
      const values = new Map(plan.assignments.map(([{ id }, value]) => [id, value]));
      const below = keys.map((key) => ({ ...key, column: values.get(key.column.id) as Column }));
      const isPlain =
        below.every(({ column }) => column?.kind === "column") &&
        ![...values.values()].some(isOrdered);
      return isPlain ? through(ordered(plan.input, below, mayMerge)) : null;
    }
    default:
      return null;
  }
}

/** Only a join on time has small groups of equal keys, which a merge must hold. */
function merged(join: Join): Join {
  const isTime = ([left, right]: Join["keys"][number]): boolean =>
    left.type === "TIMESTAMP" && right.type === "TIMESTAMP";
  if (join.asOf || join.keys.filter(isTime).length !== 1) return join;
  const keys = join.keys.toSorted((a, b) => Number(isTime(a)) - Number(isTime(b)));
  const left = ordered(
    join.left,
    keys.map(([column]) => ascending(column)),
    true,
  );
  const right = ordered(
    join.right,
    keys.map(([, column]) => ascending(column)),
    true,
  );
  return left && right ? { ...join, left, right, keys, isMerged: true } : join;
}

/** The scan whose rows come, in its order, out of `plan`. */
function scanBelow(plan: Plan): Scan | null {
  if (plan.kind === "scan") return plan;
  const isPlain = plan.kind === "filter" || plan.kind === "project" || plan.kind === "let";
  return isPlain ? scanBelow(plan.input) : null;
}

/**
 * A top-N reads the most promising pages first. So that where a row lies does not decide a tie,
 * the order in which the scan would have given the rows becomes further keys.
 */
function withTiesSettled(sort: Sort): Sort {
  const scan = sort.limit === null ? null : scanBelow(sort.input);
  if (!scan || scan.deviceOrder || sort.keys[0].column.id === scan.time.id) return sort;
  const open = new Set(columnsOf(sort.input).map(({ id }) => id));
  for (const { column } of sort.keys) open.delete(column.id);
  const ties = [
    ...scan.tags.map((column) => ({ column, descending: false, nullsFirst: true })),
    { column: scan.time, descending: scan.descending, nullsFirst: false },
  ];
  return { ...sort, keys: [...sort.keys, ...ties.filter(({ column }) => open.has(column.id))] };
}

export function useOrder(given: Plan): Plan {
  const plan = mapInputs(given, useOrder);
  if (plan.kind === "join") return merged(plan);
  if (plan.kind !== "sort") return plan;
  // For a few rows, keeping the best is cheaper than opening every device at once.
  return ordered(plan.input, plan.keys, plan.limit === null) ?? withTiesSettled(plan);
}
