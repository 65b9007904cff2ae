/** GROUP BY LEVEL and GROUP BY TAGS, which pool the points of several series. */
import { fail } from "../../core/errors.ts";
import { splitPath } from "../../core/path.ts";
import { replaceParts } from "../../core/statement/expression.ts";
import type { Expression, FunctionCall, TreeSelect } from "../../core/statement/select.ts";
import { headingOf } from "../../formats/sql/print-expression.ts";
import { type Column, constant, newColumn } from "../expression/typed.ts";
import { keyOfCells } from "../order.ts";
import type { Unpivot } from "../plan/plan.ts";
import {
  emptyResult,
  finish,
  isEndTime,
  type Named,
  outputsOf,
  pagedColumns,
  type TreeQuery,
} from "./result.ts";
import type { TreeScope } from "./rows.ts";
import { planSection } from "./section.ts";
import { type Names, pathsIn } from "./series.ts";
import { expand, isAggregate, type PooledCall, requireColumnCount } from "./wildcards.ts";

type Pool = PooledCall & { readonly members: FunctionCall[] };

function renamed(call: FunctionCall, rename: (path: string) => string): FunctionCall {
  return replaceParts(call, (part) =>
    part.kind === "path" ? { kind: "path", path: rename(part.path) } : undefined,
  ) as FunctionCall;
}

function membersOf(call: FunctionCall, names: Names, clause: string): readonly FunctionCall[] {
  if (call.name === "count_time" || call.name === "count_if")
    fail("SQL_SEMANTIC", `${call.written}() cannot go with ${clause}.`);
  return expand(call, { names }) as readonly FunctionCall[];
}

/**
 * Calls that come to the same heading are one pool, whichever item they are from. As in IoTDB, each
 * path of FROM, which has its own of the `scopes`, gives its own columns even so.
 */
export function levelPooling(
  levels: readonly number[],
  scopes: readonly Names[],
): (call: FunctionCall) => Pool[] {
  const pools = new Map<string, Pool>();
  const pooled = new Set<string>();
  const poolsOf = (call: FunctionCall, names: Names): Pool[] => {
    const poolsMeasurements = pathsIn(call).some((path) =>
      /^\*\*?$/.test(splitPath(path).at(-1) as string),
    );
    const atLevels = (path: string): string =>
      splitPath(path)
        .map((node, level, { length }) =>
          (
            level === length - 1
              ? !poolsMeasurements || levels.includes(level)
              : level === 0 || levels.includes(level)
          )
            ? node
            : "*",
        )
        .join(".");
    const found = new Set<Pool>();
    for (const member of membersOf(call, names, "GROUP BY LEVEL")) {
      const general = renamed(member, atLevels);
      const heading = headingOf(general);
      const pool = pools.get(heading) ?? { ...general, members: [] };
      if (pooled.size < pooled.add(`${heading} ${headingOf(member)}`).size)
        pool.members.push(member);
      pools.set(heading, pool);
      found.add(pool);
    }
    return [...found];
  };
  return (call) => scopes.flatMap((names) => poolsOf(call, names));
}

/** As IoTDB spells the value of a tag that a series lacks. */
const NO_TAG = "NULL";

export function planByTags(
  select: TreeSelect,
  keys: readonly string[],
  scope: TreeScope,
): TreeQuery {
  const { names } = scope;
  const [order, ...otherOrders] = select.orderBy;
  if (select.having || otherOrders.length > 0 || (order && order.expression.kind !== "time")) {
    fail("SQL_SEMANTIC", "GROUP BY TAGS takes no HAVING, and can be ordered only by time.");
  }
  /** By the values of the tags, and then by heading. */
  const groups = new Map<unknown, { tags: string[]; pools: Map<string, Pool> }>();
  const pooled = new Set<string>();
  const outputs = select.items
    .filter((item) => !isEndTime(item))
    .flatMap((item) => {
      const { expression } = item;
      if (
        !isAggregate(expression) ||
        expression.operands.length !== 1 ||
        expression.operands[0].kind !== "path"
      ) {
        fail("SQL_SEMANTIC", "GROUP BY TAGS takes only aggregates of plain series.");
      }
      const found = new Map<string, Expression>();
      for (const member of membersOf(expression, names, "GROUP BY TAGS")) {
        const { tags: own = {}, name } = names.seriesOf(pathsIn(member)[0]);
        const tags = keys.map((key) => (Object.hasOwn(own, key) ? own[key] : NO_TAG));
        const groupKey = keyOfCells(tags);
        const group = groups.get(groupKey) ?? { tags, pools: new Map() };
        const general = { ...renamed(member, () => name), written: member.name };
        const heading = headingOf(general);
        const pool = group.pools.get(heading) ?? { ...general, members: [] };
        if (pooled.size < pooled.add(headingOf(member)).size) pool.members.push(member);
        groups.set(groupKey, group);
        group.pools.set(heading, pool);
        found.set(heading, general);
      }
      return outputsOf(item, [...found.values()]);
    });
  const selected = pagedColumns(outputs, select);
  if (selected.length === 0) return emptyResult();
  const sorted = [...groups.values()].sort((a, b) =>
    a.tags.join("\0") < b.tags.join("\0") ? -1 : 1,
  );
  const cells = sorted.map(({ pools }) =>
    selected.map(({ expression }) => pools.get(headingOf(expression))),
  );
  const pools = cells.flat().filter((pool) => pool !== undefined);
  requireColumnCount(Math.ceil(pools.length / 10));
  const section = planSection(select, pools, scope, { descending: order?.descending });
  const columnOf = new Map<Pool | undefined, Column>(
    pools.map((pool, at) => [pool, section.values[at]]),
  );
  const values = selected.map(({ heading }, at): Named => {
    const [type, other] = new Set(cells.flatMap((row) => columnOf.get(row[at])?.type ?? []));
    if (other) fail("SQL_SEMANTIC", `${heading} pools series of the types ${type} and ${other}.`);
    return [heading, newColumn(heading, type)];
  });
  const tags = keys.map((key): Named => [key, newColumn(key, "TEXT")]);
  const times = [section.time, section.endTime].filter((it) => it !== null);
  const plan: Unpivot = {
    kind: "unpivot",
    input: section.plan,
    columns: [...times, ...[...tags, ...values].map(([, column]) => column)],
    rows: sorted.map((group, at) => [
      ...times,
      ...group.tags.map((tag) => constant("TEXT", tag)),
      ...cells[at].map(
        (pool, place) => columnOf.get(pool) ?? constant(values[place][1].type, null),
      ),
    ]),
  };
  return { ...finish(plan, select, { ...section, keys: tags, values }, scope.clock), selected };
}
