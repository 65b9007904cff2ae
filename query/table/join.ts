import { fail } from "../../core/errors.ts";
import { MIRRORED } from "../../core/statement/expression.ts";
import type { Join as Written } from "../../core/statement/select.ts";
import { bindCondition } from "../expression/bind.ts";
import { conjunctsOf, isOrdered, logic, TRUE, type Typed, usesAny } from "../expression/typed.ts";
import { cast } from "../functions/cast.ts";
import { compare } from "../functions/comparison.ts";
import { callScalar } from "../functions/index.ts";
import { assign, extend } from "../plan/build.ts";
import type { AsOf, Join } from "../plan/plan.ts";
import { columnsOf } from "../plan/shape.ts";
import { isTime } from "../types.ts";
import { Binders } from "./binders.ts";
import { type Field, findField, noSuchColumn, type Scope, type Table } from "./scope.ts";

const COALESCE = { name: "coalesce", written: "USING", options: [] };

/** Takes the comparison of times out of the condition. */
function asOfJoin(join: Join, { tolerance }: NonNullable<Written["asOf"]>, scope: Scope): Join {
  if (join.type !== "inner" && join.type !== "left")
    fail("SQL_SEMANTIC", "An ASOF join is INNER or LEFT.");
  const [left, right] = [columnsOf(join.left), columnsOf(join.right)];
  const terms = conjunctsOf(join.condition);
  const [main, ...more] = terms.filter(
    (term) =>
      usesAny(term, left) && usesAny(term, right) && !(term.kind === "call" && term.name === "="),
  );
  const isOfTimes =
    main?.kind === "call" &&
    /^[<>]=?$/.test(main.name) &&
    main.args.every((arg) => isTime(arg.type) && usesAny(arg, left) !== usesAny(arg, right));
  if (!isOfTimes || more.length > 0) {
    fail(
      "SQL_SEMANTIC",
      "An ASOF join compares the two times once, as in a.time >= b.time, and beside that takes only equalities.",
    );
  }
  const isMirrored = usesAny(main.args[0], right);
  const [own, theirs] = (isMirrored ? main.args.toReversed() : main.args).map((arg) =>
    assign(cast(arg, "TIMESTAMP", scope.environment)),
  );
  const written = main.name as AsOf["operator"];
  return {
    ...join,
    left: extend(join.left, [own]),
    right: extend(join.right, [theirs]),
    condition: logic(
      "and",
      terms.filter((term) => term !== main),
    ),
    asOf: {
      left: own[0],
      right: theirs[0],
      operator: isMirrored ? (MIRRORED[written] as AsOf["operator"]) : written,
      tolerance,
    },
  };
}

function joinUsing(
  join: Join,
  using: readonly string[],
  left: Table,
  right: Table,
  { environment }: Scope,
): Table {
  const pairs = using.map((name) =>
    [left, right].map(
      ({ fields }) =>
        findField(fields, { qualifier: null, name }) ?? noSuchColumn({ qualifier: null, name }),
    ),
  );
  const condition = logic(
    "and",
    pairs.map(([a, b]) => compare("=", a.column, b.column, environment)),
  );
  const sharedOf = ([a, b]: Field[]): Typed => {
    if (join.type === "full") return callScalar(COALESCE, [a.column, b.column], environment);
    return join.type === "right" ? b.column : a.column;
  };
  const shared = pairs.map((pair) => assign(sharedOf(pair)));
  return {
    plan: extend({ ...join, condition }, shared),
    fields: [
      ...pairs.map(([a], at) => ({ ...a, qualifier: null, column: shared[at][0] })),
      ...[...left.fields, ...right.fields].map((field) =>
        pairs.flat().includes(field) ? { ...field, isHidden: true } : field,
      ),
    ],
  };
}

export function planJoin(
  { type, on, using, asOf }: Written,
  left: Table,
  right: Table,
  scope: Scope,
): Table {
  const join: Join = {
    kind: "join",
    type,
    left: left.plan,
    right: right.plan,
    keys: [],
    condition: TRUE,
    asOf: null,
  };
  if (using.length > 0 && !asOf) return joinUsing(join, using, left, right, scope);
  const fields = [...left.fields, ...right.fields];
  const binders = new Binders(fields, scope);
  const conditioned = {
    ...join,
    condition: on ? bindCondition(on, binders.binder("ON", null), "ON") : TRUE,
  };
  if (isOrdered(conditioned.condition))
    fail("SQL_SEMANTIC", "diff() cannot stand in ON. Compute it in a subquery of FROM.");
  return { plan: binders.finish(asOf ? asOfJoin(conditioned, asOf, scope) : conditioned), fields };
}
