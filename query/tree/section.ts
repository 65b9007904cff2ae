/** Series that share their rows: all that a query names, or with ALIGN BY DEVICE those of one device. */
import { fail, quoted } from "../../core/errors.ts";
import { partsOf } from "../../core/statement/expression.ts";
import type { Expression, TreeSelect } from "../../core/statement/select.ts";
import { headingOf } from "../../formats/sql/print-expression.ts";
import { bind, bindCondition } from "../expression/bind.ts";
import { type Column, logic, TRUE } from "../expression/typed.ts";
import { isNull, not } from "../functions/comparison.ts";
import { STEP_FUNCTIONS } from "../functions/sequence.ts";
import { assign, extend, filter, where } from "../plan/build.ts";
import { type Aggregated, TreeAggregation } from "./aggregation.ts";
import { SeriesRows, type TreeScope } from "./rows.ts";
import { type Expansion, expand, expandCondition, isAggregate } from "./wildcards.ts";

export interface Section extends Aggregated {
  /** One for each expression. */
  readonly values: readonly Column[];
}

export function aggregates({ items }: TreeSelect): boolean {
  return items.some(({ expression }) => partsOf(expression).some(isAggregate));
}

/** For a clause that takes one expression. Null when a name in it matches no series. */
export function expandToOne(
  expression: Expression,
  expansion: Expansion,
  clause: string,
): Expression | null {
  const [one = null, ...others] = expand(expression, expansion);
  if (others.length === 0) return one;
  fail(
    "SQL_SEMANTIC",
    `${quoted(headingOf(expression))} in ${clause} matches several series, and must match one.`,
  );
}

function groupsOf({ groups }: TreeSelect, expansion: Expansion): TreeSelect["groups"] {
  if (!groups || !("control" in groups)) return groups;
  const control = expandToOne(groups.control, expansion, "GROUP BY");
  return {
    ...groups,
    control:
      control ??
      fail("SQL_SEMANTIC", `${quoted(headingOf(groups.control))} in GROUP BY matches no series.`),
  };
}

function isStep(expression: Expression): boolean {
  return partsOf(expression).some(
    (part) => part.kind === "call" && Object.hasOwn(STEP_FUNCTIONS, part.name),
  );
}

/** `expressions` are over single series. The rows come in the order of their time. */
export function planSection(
  select: TreeSelect,
  expressions: readonly Expression[],
  scope: TreeScope,
  { descending = false, pool }: { descending?: boolean; pool?: Expansion["pool"] },
): Section {
  const { names } = scope;
  const condition = select.where && expandCondition(select.where, { names });
  if (!aggregates(select)) {
    const rows = new SeriesRows(scope);
    const binder = rows.binder("a query of raw series");
    const assignments = expressions.map((expression) => assign(bind(expression, binder)));
    const passes = condition ? bindCondition(condition, rows.binder("WHERE"), "WHERE") : TRUE;
    const values = assignments.map(([column]) => column);
    const hasValue = expressions.every(isStep)
      ? logic(
          "or",
          values.map((value) => not(isNull(value))),
        )
      : TRUE;
    return {
      plan: filter(extend(where(rows.plan(descending), passes), assignments), hasValue),
      time: rows.time,
      endTime: null,
      values,
    };
  }
  const having = select.having && expandCondition(select.having, { names, pool });
  const clauses = { where: condition, groups: groupsOf(select, { names }), descending };
  const aggregation = new TreeAggregation(
    scope,
    clauses,
    having ? [...expressions, having] : expressions,
  );
  const binder = aggregation.binder();
  const assignments = expressions.map((expression) => assign(bind(expression, binder)));
  const passes = having ? bindCondition(having, binder, "HAVING") : TRUE;
  const { plan, ...times } = aggregation.plan();
  return {
    plan: extend(filter(plan, passes), assignments),
    ...times,
    values: assignments.map(([column]) => column),
  };
}
