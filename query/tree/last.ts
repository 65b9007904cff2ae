/** SELECT LAST: the latest point of each series, as text. */
import { valueText } from "../../core/convert.ts";
import { fail } from "../../core/errors.ts";
import type { Expression, TreeSelect } from "../../core/statement/select.ts";
import type { Aggregate } from "../aggregates/accumulator.ts";
import { edgeOf } from "../aggregates/extremes.ts";
import { bind, bindCondition } from "../expression/bind.ts";
import { type Column, constant, newColumn, TRUE } from "../expression/typed.ts";
import { isNull, not } from "../functions/comparison.ts";
import { filter, group, paged, sort, where } from "../plan/build.ts";
import type { EachDevice, Plan } from "../plan/plan.ts";
import { isWord, type Named, resultOf, type TreeQuery } from "./result.ts";
import { SeriesRows, type TreeScope } from "./rows.ts";
import { pathsIn } from "./series.ts";

function asText(aggregate: Aggregate): Aggregate {
  // IoTDB spells a DATE as its digits here.
  const type = aggregate.type === "DATE" ? "INT32" : aggregate.type;
  const create: Aggregate["create"] = (hold) => {
    const inner = aggregate.create(hold);
    return {
      add: (args, from, to) => inner.add(args, from, to),
      addSummary: (args) => inner.addSummary?.(args),
      isFinalAt: (time) => inner.isFinalAt?.(time) === true,
      result() {
        const value = inner.result();
        return value === null ? null : valueText(value, type);
      },
    };
  };
  return { ...aggregate, type: "TEXT", create };
}

function planDevice(
  paths: readonly string[],
  condition: Expression | null,
  columns: readonly Column[],
  scope: TreeScope,
): Plan {
  const rows = new SeriesRows(scope);
  const binder = rows.binder("WHERE");
  const series = paths.map((path) => {
    const value = bind({ kind: "path", path }, binder);
    return {
      time: {
        column: newColumn(`max_time(${path})`, "TIMESTAMP"),
        aggregate: edgeOf(rows.time, rows.time, value, "last"),
      },
      text: {
        column: newColumn(`last_value(${path})`, "TEXT"),
        aggregate: asText(edgeOf(value, rows.time, value, "last")),
      },
      type: value.type,
    };
  });
  const passes = condition ? bindCondition(condition, binder, "WHERE") : TRUE;
  const input = group(
    where(rows.plan(), passes),
    [],
    series.flatMap(({ time, text }) => [time, text]),
  );
  const cells = series.map(({ time, text, type }, at) => [
    time.column,
    constant("TEXT", paths[at]),
    text.column,
    constant("TEXT", type),
  ]);
  return { kind: "unpivot", input, columns, rows: cells };
}

export function planLast(select: TreeSelect, scope: TreeScope): TreeQuery {
  const { items, where: condition, columnPage } = select;
  const hasMore = [
    select.groups,
    select.pooling,
    select.having,
    select.fill,
    select.into,
    columnPage.limit,
  ].some((it) => it !== null);
  if (
    hasMore ||
    select.alignByDevice ||
    columnPage.offset > 0 ||
    items.some(({ expression, alias }) => expression.kind !== "path" || alias !== null)
  ) {
    fail(
      "SQL_SEMANTIC",
      "SELECT LAST takes plain series, and of the clauses only WHERE, ORDER BY, LIMIT and OFFSET.",
    );
  }
  if (condition && pathsIn(condition).length > 0)
    fail("SQL_SEMANTIC", "The WHERE of SELECT LAST may test only the time.");
  const byDevice = new Map<string, string[]>();
  for (const path of new Set(
    items.flatMap(({ expression }) => pathsIn(expression).flatMap(scope.names.expand)),
  )) {
    const { device } = scope.names.seriesOf(path);
    if (!byDevice.get(device)?.push(path)) byDevice.set(device, [path]);
  }
  const named = ["Time", "Timeseries", "Value", "DataType"].map(
    (name): Named => [name, newColumn(name, name === "Time" ? "TIMESTAMP" : "TEXT")],
  );
  const columns = named.map(([, column]) => column);
  const devices = [...byDevice.values()];
  const planOf = (at: number): Plan => planDevice(devices[at], condition, columns, scope);
  const each: EachDevice = {
    kind: "each-device",
    count: devices.length,
    planOf,
    columns,
    mergeBy: null,
  };
  const keys = select.orderBy.map(({ expression, descending, nullsFirst }) => {
    const column =
      expression.kind === "time"
        ? columns[0]
        : columns.find(({ name }) => isWord(expression, name));
    return {
      descending,
      nullsFirst,
      column:
        column ??
        fail("SQL_SEMANTIC", "SELECT LAST can be ordered by TIME, TIMESERIES, VALUE and DATATYPE."),
    };
  });
  return {
    ...resultOf(paged(sort(filter(each, not(isNull(columns[0]))), keys), select), named, "last"),
    selected: [],
  };
}
