/** One SELECT, in the order in which its clauses take effect. */
import { fail, quoted } from "../../core/errors.ts";
import { partsOf } from "../../core/statement/expression.ts";
import type {
  Expression,
  FunctionCall,
  Query,
  SelectBlock,
  TableFill,
} from "../../core/statement/select.ts";
import { type Binder, bind, bindCondition } from "../expression/bind.ts";
import {
  areSame,
  type Column,
  conjunctsOf,
  isFixed,
  isNullLiteral,
  isOrdered,
  logic,
  rewrite,
  TRUE,
  type Typed,
  usesOnly,
} from "../expression/typed.ts";
import { ascending } from "../order.ts";
import { assign, distinctRows, extend, filter, paged, sort, where } from "../plan/build.ts";
import { planFill } from "../plan/fill.ts";
import type { Assignment, Plan, Subquery } from "../plan/plan.ts";
import { columnsOf, labelsOf } from "../plan/shape.ts";
import { applied, Binders, isAggregateCall, isWindowCall } from "./binders.ts";
import { Groups } from "./groups.ts";
import { type Item, itemAt, itemsOf, positionIn, withAliases } from "./items.ts";
import type { Scope, Table } from "./scope.ts";
import { Windows } from "./windows.ts";

export type Ending = Pick<Query, "fill" | "orderBy" | "limit" | "offset">;

/**
 * In a correlated subquery, `inner = outer` becomes a look-up in rows that are read once. A
 * condition on tags alone stays, since the scan then reads only that device.
 */
function lookUp(input: Plan, condition: Typed): { plan: Plan; rest: Typed } {
  const own = columnsOf(input);
  const terms = conjunctsOf(condition);
  const isKey = (term: Typed): boolean =>
    term.kind === "call" &&
    term.name === "=" &&
    usesOnly(term.args[0], own) &&
    isFixed(term.args[1]) &&
    !usesOnly(term, own);
  const pairs = terms.filter(isKey).map((term) => (term.kind === "call" ? term.args : []));
  const labels = input.kind === "scan" ? labelsOf(input) : [];
  if (isOrdered(condition) || pairs.every(([inner]) => usesOnly(inner, labels)))
    return { plan: input, rest: condition };
  const local = terms.filter((term) => usesOnly(term, own));
  const inner = pairs.map(([value]) => assign(value));
  return {
    plan: {
      kind: "lookup",
      input: extend(filter(input, logic("and", local)), inner),
      keys: pairs.map(([, outer], at) => [inner[at][0], outer]),
    },
    rest: logic(
      "and",
      terms.filter((term) => !isKey(term) && !local.includes(term)),
    ),
  };
}

function groupKeys(
  { groupBy }: SelectBlock,
  items: readonly Item[],
  { fields }: Table,
): Expression[] {
  if (groupBy !== "all") {
    return groupBy.map((key) => {
      const position = positionIn(key);
      return position === null
        ? withAliases(key, items, fields)
        : itemAt(items, position, "GROUP BY").expression;
    });
  }
  const isKey = (parts: Expression[]): boolean =>
    parts.some(({ kind }) => kind === "column") &&
    !parts.some((part) => isAggregateCall(part) || isWindowCall(part));
  return items
    .map(({ expression }) => expression)
    .filter((expression) => isKey(partsOf(expression)));
}

/** In ORDER BY, a name is first that of a result column. */
function orderValues(
  { orderBy }: Ending,
  items: readonly Item[],
  values: readonly Typed[],
  binder: Binder,
): Typed[] {
  const resolve = (part: Expression): Typed | undefined => {
    if (part.kind !== "column" || part.qualifier !== null) return binder.resolve(part);
    const [first, ...others] = values.filter((_, at) => items[at].name === part.name);
    if (others.every((other) => areSame(other, first))) return first ?? binder.resolve(part);
    fail(
      "SQL_SEMANTIC",
      `ORDER BY ${quoted(part.written)} is ambiguous: several result columns have that name.`,
    );
  };
  return orderBy.map(({ expression }) => {
    const position = positionIn(expression);
    return position === null
      ? bind(expression, { ...binder, resolve })
      : itemAt(values, position, "ORDER BY");
  });
}

function filled(
  input: Plan,
  { method, timeColumn, groups: places }: TableFill,
  outputs: readonly Column[],
  scope: Scope,
): Plan {
  const groups = places.map((place) => itemAt(outputs, place, "FILL_GROUP"));
  const needsTime =
    method.kind === "linear" ||
    groups.length > 0 ||
    (method.kind !== "constant" && method.bound !== null);
  const time =
    timeColumn === null
      ? outputs.find(({ type }) => type === "TIMESTAMP")
      : itemAt(outputs, timeColumn, "TIME_COLUMN");
  if ((needsTime || timeColumn !== null) && time?.type !== "TIMESTAMP") {
    fail(
      "SQL_SEMANTIC",
      "This FILL needs a TIMESTAMP in the select list, which TIME_COLUMN may name by its place.",
    );
  }
  const sorted = time && groups.length > 0 ? sort(input, [...groups, time].map(ascending)) : input;
  return planFill(
    sorted,
    method,
    { targets: outputs, time: needsTime ? (time ?? null) : null, groups },
    scope.environment,
  );
}

/** `isFromFixed` tells that the rows of FROM depend on no enclosing query. */
export function planSelect(
  block: SelectBlock,
  from: Table,
  ending: Ending,
  scope: Scope,
  isFromFixed = false,
): Table {
  const binders = new Binders(from.fields, scope);
  const [perRow, inHaving, inWindows, inResult]: Subquery[][] = [[], [], [], []];
  const items = itemsOf(block.items, from.fields);

  const outerNames = scope.counts.outerNames;
  const condition = block.where
    ? bindCondition(block.where, binders.binder("WHERE", perRow), "WHERE")
    : TRUE;
  const isCorrelated = isFromFixed && scope.counts.outerNames > outerNames;
  const { plan: source, rest } = isCorrelated
    ? lookUp(from.plan, condition)
    : { plan: from.plan, rest: condition };
  let plan = where(applied(source, perRow), rest);

  const groups = new Groups(binders.binder("GROUP BY or within an aggregate", perRow), from.fields);
  for (const key of groupKeys(block, items, from)) groups.addKey(key);
  const ofAggregates = (call: FunctionCall): Typed | undefined =>
    isAggregateCall(call) ? groups.addCall(call) : undefined;
  const windows = new Windows(block.windows, scope);
  const inWindow = binders.binder("a window", inWindows, ofAggregates);
  const binder = binders.binder(
    "SELECT",
    inResult,
    (call) => ofAggregates(call) ?? windows.add(call, inWindow),
  );
  const having =
    block.having &&
    bindCondition(
      withAliases(block.having, items, from.fields),
      binders.binder("HAVING", inHaving, ofAggregates),
      "HAVING",
    );
  const values = items.map(({ expression }) => bind(expression, binder));
  const sortValues = orderValues(ending, items, values, binder);

  const isGrouped = !groups.isEmpty || having !== null;
  const regroup = (typed: Typed): Typed => (isGrouped ? groups.regroup(typed) : typed);
  if (isGrouped) plan = groups.plan(applied(plan, perRow));
  const restated = ({ use, outer, ...subquery }: Subquery): Subquery => ({
    ...subquery,
    outer: outer.map(regroup) as Column[],
    use: typeof use === "string" ? use : { ...use, operand: regroup(use.operand) },
  });
  plan = filter(applied(plan, inHaving.map(restated)), regroup(having ?? TRUE));
  plan = groups.fillGaps(plan, condition);
  plan = windows.plan(applied(plan, inWindows.map(restated)), regroup);
  plan = applied(plan, inResult.map(restated));

  const selected = values.map((value, at) =>
    assign(regroup(value), items[at].heading ?? undefined),
  );
  const outputs = selected.map(([column]) => column);
  plan = extend(plan, selected);
  if (block.isDistinct) plan = distinctRows(plan, outputs);
  if (ending.fill) plan = filled(plan, ending.fill, outputs, scope);

  const sortKeys = sortValues.map((value): Assignment => {
    const reused = rewrite(
      regroup(value),
      (part) => selected.find(([, it]) => areSame(it, part) && part.kind === "call")?.[0],
    );
    if (block.isDistinct && !usesOnly(reused, outputs)) {
      fail("SQL_SEMANTIC", "With SELECT DISTINCT, ORDER BY takes only what is selected.");
    }
    return assign(reused);
  });
  plan = sort(
    extend(plan, sortKeys),
    ending.orderBy.map(({ descending, nullsFirst }, at) => ({
      column: sortKeys[at][0],
      descending,
      nullsFirst,
    })),
  );
  const untyped = new Set<Typed>(from.fields.flatMap((it) => (it.isUntyped ? it.column : [])));
  return {
    plan: binders.finish(paged(plan, ending)),
    fields: items.map(({ name, heading }, at) => ({
      name,
      heading,
      qualifier: null,
      column: outputs[at],
      isUntyped: !ending.fill && (isNullLiteral(values[at]) || untyped.has(values[at])),
    })),
  };
}
