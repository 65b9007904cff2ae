/** Moves each condition as near to the data as its meaning allows. */
import { isComparison } from "../../core/statement/expression.ts";
import { ALL_NULL, rowsPassing, UNBOUNDED } from "../expression/bounds.ts";
import {
  type Column,
  columnsIn,
  conjunctsOf,
  isOrdered,
  logic,
  substitute,
  type Typed,
  usesAny,
  usesOnly,
} from "../expression/typed.ts";
import { assign, extend, filter } from "./build.ts";
import type { Assignment, Join, Plan, Scan, TimeJoin } from "./plan.ts";
import { columnsOf, hasOrderedOperand, mapInputs } from "./shape.ts";

function split<T>(items: readonly T[], test: (item: T) => boolean): [passing: T[], others: T[]] {
  return [items.filter(test), items.filter((item) => !test(item))];
}

/** Whether a row fails it in which all of `columns` are null. */
function rejectsNulls(term: Typed, columns: readonly Column[]): boolean {
  const ids = new Set(columns.map(({ id }) => id));
  return rowsPassing(term, ({ id }) => (ids.has(id) ? ALL_NULL : UNBOUNDED)) === "none";
}

/**
 * A device may drop the rows that fail a test of its own series only if the nulls that they become
 * fail it too. The test is then made again on the joined rows.
 */
function intoTimeJoin(plan: TimeJoin, terms: readonly Typed[]): Plan {
  const [ofTime, others] = split(terms, (term) => usesOnly(term, [plan.time]));
  const byColumn = new Map<number, Typed[]>();
  for (const term of others) {
    const [id] = [...columnsIn([term]).keys()].filter((it) => it !== plan.time.id);
    byColumn.set(id, [...(byColumn.get(id) ?? []), term]);
  }
  const inputs = plan.inputs.map((scan) => {
    const fields = scan.fields.map(({ column }) => column);
    const own = fields
      .flatMap(({ id }) => byColumn.get(id) ?? [])
      .filter((term) => usesOnly(term, [plan.time, ...fields]) && rejectsNulls(term, fields));
    return pushFilters(scan, [...ofTime, ...own]) as Scan;
  });
  return filter({ ...plan, inputs }, logic("and", others));
}

/** `left = right`, with each operand from its own side; otherwise null. */
function equalityOf(
  term: Typed,
  left: readonly Column[],
  right: readonly Column[],
): [Typed, Typed] | null {
  if (term.kind !== "call" || term.name !== "=") return null;
  const isOf = (arg: Typed, own: readonly Column[], other: readonly Column[]): boolean =>
    usesAny(arg, own) && !usesAny(arg, other);
  const [a, b] = term.args;
  if (isOf(a, left, right) && isOf(b, right, left)) return [a, b];
  return isOf(b, left, right) && isOf(a, right, left) ? [b, a] : null;
}

/** Each join of a chain could otherwise double them. */
const CARRIED_TERMS_MAX = 32;
const PLAIN_TESTS = ["and", "or", "not", "in", "is null", "like"];

/** Any other term might fail on a row of the partner that joins nothing. */
function cannotFail(term: Typed): boolean {
  if (term.kind !== "call") return true;
  return (
    (isComparison(term.name) || PLAIN_TESTS.includes(term.name)) && term.args.every(cannotFail)
  );
}

/** What holds of one key holds of its partner, so that `a.time > 5` narrows the scan of b too. */
function carried(terms: readonly Typed[], pairs: readonly (readonly Typed[])[]): Typed[] {
  const all = pairs.flatMap(([from, to]) => {
    const isExact =
      from.kind === "column" &&
      from.type === to.type &&
      from.type !== "DOUBLE" &&
      from.type !== "FLOAT";
    if (!isExact) return [];
    return terms
      .filter((term) => usesOnly(term, [from]) && cannotFail(term))
      .map((term) => substitute(term, new Map([[from.id, to]])));
  });
  return all.slice(0, CARRIED_TERMS_MAX);
}

function intoJoin(plan: Join, terms: readonly Typed[]): Plan {
  const [left, right] = [columnsOf(plan.left), columnsOf(plan.right)];
  const keepsLeft = plan.type === "left" || plan.type === "full";
  const keepsRight = plan.type === "right" || plan.type === "full";
  // In an ASOF join, a right row that is filtered out first would make another the nearest.
  const [whereLeft, notLeft] = split(terms, (term) => !keepsRight && !usesAny(term, right));
  const [whereRight, rest] = split(
    notLeft,
    (term) => !keepsLeft && !plan.asOf && !usesAny(term, left),
  );
  const [joining, above] = split(rest, () => plan.type === "inner" && !plan.asOf);
  const on = [...conjunctsOf(plan.condition), ...joining];
  const [onLeft, notOnLeft] = split(on, (term) => !keepsLeft && !usesAny(term, right));
  const [onRight, both] = split(notOnLeft, (term) => !keepsRight && !usesAny(term, left));
  const [equalities, residual] = split(both, (term) => equalityOf(term, left, right) !== null);
  const pairs = equalities.map((term) => equalityOf(term, left, right) as [Typed, Typed]);
  const [forLeft, forRight] = [
    [...whereLeft, ...onLeft],
    [...whereRight, ...onRight],
  ];
  const fromRight = keepsLeft
    ? []
    : carried(
        forRight,
        pairs.map((pair) => pair.toReversed()),
      );
  const fromLeft = keepsRight ? [] : carried(forLeft, pairs);
  const keys = pairs.map(([a, b]): [Assignment, Assignment] => [assign(a), assign(b)]);
  const joined: Join = {
    ...plan,
    left: extend(
      pushFilters(plan.left, [...forLeft, ...fromRight]),
      keys.map(([it]) => it),
    ),
    right: extend(
      pushFilters(plan.right, [...forRight, ...fromLeft]),
      keys.map(([, it]) => it),
    ),
    keys: keys.map(([[a], [b]]) => [a, b]),
    condition: logic("and", residual),
  };
  return filter(joined, logic("and", above));
}

/** `term` as it reads below an operator that makes `assignments`; null if it cannot be told there. */
function beneath(
  term: Typed,
  assignments: readonly Assignment[],
  hidden: readonly Column[] = [],
): Typed | null {
  const used = columnsIn([term]);
  const own = assignments.filter(([{ id }]) => used.has(id));
  if (own.some(([, value]) => value.kind === "call") || usesAny(term, hidden)) return null;
  return substitute(term, new Map(own.map(([{ id }, value]) => [id, value])));
}

/** For an operator with one input: each term as it reads there, or null where it must stay above. */
function lowering(plan: Plan): ((term: Typed) => Typed | null) | null {
  switch (plan.kind) {
    case "project":
      return plan.assignments.some(([, value]) => isOrdered(value))
        ? null
        : (term) => beneath(term, plan.assignments);
    case "group": {
      if (plan.feeds.length !== 1 || plan.keys.length === 0) return null;
      const [{ keys, targets }] = plan.feeds;
      if ([...keys, ...targets.flatMap(({ args }) => args)].some(isOrdered)) return null;
      const calls = plan.calls.map(({ column }) => column);
      return (term) =>
        beneath(
          term,
          plan.keys.map((key, at) => [key, keys[at]]),
          calls,
        );
    }
    case "window":
      return (term) => (usesOnly(term, plan.partitionBy) ? term : null);
    case "repeat":
      return (term) => beneath(term, [], [plan.ordinal]);
    case "sort":
      return plan.limit === null ? (term) => term : null;
    case "let":
      return (term) => term;
    case "apply":
      return hasOrderedOperand(plan) ? null : (term) => beneath(term, [], [plan.subquery.result]);
    default:
      return null;
  }
}

/** The plan's rows that pass all of `terms`. */
export function pushFilters(plan: Plan, terms: readonly Typed[] = []): Plan {
  if (plan.kind === "scan") return { ...plan, filter: logic("and", [plan.filter, ...terms]) };
  if (plan.kind === "time-join") return intoTimeJoin(plan, terms);
  if (plan.kind === "join") return intoJoin(plan, terms);
  if (plan.kind === "union") return mapInputs(plan, (input) => pushFilters(input, terms));
  if (plan.kind === "filter" && !isOrdered(plan.condition)) {
    return pushFilters(plan.input, [...conjunctsOf(plan.condition), ...terms]);
  }
  const lower = lowering(plan);
  const lowered = terms.map((term) => lower?.(term) ?? null);
  const inner = "subquery" in plan ? plan.subquery.plan : null;
  const below = mapInputs(plan, (input) =>
    pushFilters(input, input === inner ? [] : lowered.filter((it) => it !== null)),
  );
  return filter(
    below,
    logic(
      "and",
      terms.filter((_, at) => lowered[at] === null),
    ),
  );
}
