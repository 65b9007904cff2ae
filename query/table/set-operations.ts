import { fail } from "../../core/errors.ts";
import type { QueryBody } from "../../core/statement/select.ts";
import { countOf } from "../aggregates/sums.ts";
import { type Column, newColumn, TRUE, type Typed } from "../expression/typed.ts";
import { callOf, type Environment, eachRow } from "../functions/call.ts";
import { cast } from "../functions/cast.ts";
import { distinctRows, project } from "../plan/build.ts";
import type { Grouping, Plan } from "../plan/plan.ts";
import { commonType } from "../types.ts";
import type { Table } from "./scope.ts";

type SetOperation = Extract<QueryBody, { all: boolean }>;

/** How often a row is given that the left has `a` times and the right `b` times. */
function copies({ kind, all }: SetOperation, a: bigint, b: bigint): bigint {
  if (!all) return BigInt(a > 0n && b > 0n === (kind === "intersect"));
  return kind === "except" ? a - b : a < b ? a : b;
}

function compared(
  operation: SetOperation,
  inputs: readonly Plan[],
  values: readonly Typed[][],
  keys: readonly Column[],
): Plan {
  const calls = inputs.map(() => ({
    column: newColumn("count(*)", "INT64"),
    aggregate: countOf(TRUE),
  }));
  const feeds = inputs.map((input, call) => ({
    input,
    keys: values[call],
    targets: [{ call, args: [TRUE] }],
  }));
  const counted: Grouping = { kind: "group", keys, calls, feeds };
  const count = callOf(
    operation.kind,
    "INT64",
    calls.map(({ column }) => column),
    eachRow("INT64", (a, b) => copies(operation, a, b)),
  );
  return { kind: "repeat", input: counted, count, ordinal: newColumn("ordinal", "INT64") };
}

export function planSetOperation(
  operation: SetOperation,
  left: Table,
  right: Table,
  environment: Environment,
): Table {
  const name = operation.kind.toUpperCase();
  if (left.fields.length !== right.fields.length) {
    fail(
      "SQL_SEMANTIC",
      `The two sides of ${name} have ${left.fields.length} and ${right.fields.length} columns.`,
    );
  }
  const columns = left.fields.map(({ column, isUntyped }, at) => {
    const other = right.fields[at].column.type;
    if (isUntyped || right.fields[at].isUntyped)
      return newColumn(column.name, isUntyped ? other : column.type);
    const type =
      commonType(column.type, other) ??
      fail(
        "SQL_SEMANTIC",
        `Column ${at + 1} of ${name} is ${column.type} on one side and ${other} on the other.`,
      );
    return newColumn(column.name, type);
  });
  const sides = [left, right];
  const values = sides.map(({ fields }) =>
    fields.map(({ column }, at) => cast(column, columns[at].type, environment)),
  );
  const fields = left.fields.map((field, at) => ({
    ...field,
    column: columns[at],
    isUntyped: field.isUntyped && right.fields[at].isUntyped,
  }));
  if (operation.kind !== "union")
    return {
      plan: compared(
        operation,
        sides.map(({ plan }) => plan),
        values,
        columns,
      ),
      fields,
    };
  const inputs = sides.map(({ plan }, side) =>
    project(
      plan,
      columns.map((column, at) => [column, values[side][at]]),
    ),
  );
  const union: Plan = { kind: "union", inputs, columns };
  return { plan: operation.all ? union : distinctRows(union, columns), fields };
}
