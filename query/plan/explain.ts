import { describe } from "../expression/describe.ts";
import { isTrue, type Typed } from "../expression/typed.ts";
import { optimize } from "./optimize.ts";
import type { OrderKey, Plan, Scan } from "./plan.ts";
import { inputsOf } from "./shape.ts";

/** A wildcard can make thousands of either. */
const ITEMS_MAX = 12;
const INPUTS_MAX = 4;

function listed(items: readonly string[]): string {
  const more = items.length > ITEMS_MAX ? ` and ${items.length - ITEMS_MAX} more` : "";
  return items.slice(0, ITEMS_MAX).join(", ") + more;
}

function all(expressions: readonly Typed[]): string {
  return listed(expressions.map(describe));
}

function order(keys: readonly OrderKey[]): string {
  return listed(keys.map(({ column, descending }) => `${column.name}${descending ? " DESC" : ""}`));
}

function scanLine({ source, fields, filter, descending, deviceOrder }: Scan): string {
  const name = source.kind === "table" ? `${source.database}.${source.schema.name}` : source.path;
  return [
    `Scan ${name}`,
    fields.length > 0 && `fields ${listed(fields.map((field) => field.name))}`,
    !isTrue(filter) && `where ${describe(filter)}`,
    deviceOrder?.keys.length && `devices by ${order(deviceOrder.keys)}`,
    typeof deviceOrder?.merged === "number" && "merged on time",
    descending && "latest first",
  ]
    .filter(Boolean)
    .join("; ");
}

function lineOf(plan: Plan): string {
  switch (plan.kind) {
    case "scan":
      return scanLine(plan);
    case "rows":
      return `Rows ${all(plan.columns)}`;
    case "filter":
      return `Filter ${describe(plan.condition)}`;
    case "project":
      return `Project ${all(plan.assignments.map(([, value]) => value))}`;
    case "group":
      return `Aggregate ${all(plan.calls.map(({ column }) => column))}${plan.keys.length > 0 ? ` by ${all(plan.keys)}` : ""}`;
    case "time-windows":
      return `Aggregate ${all(plan.calls.map(({ column }) => column))} by time windows`;
    case "sort":
      return `${plan.limit === null ? "Sort" : `Top ${plan.limit}`} by ${order(plan.keys)}`;
    case "limit":
      return `Limit ${plan.limit ?? "ALL"}${plan.offset > 0 ? ` offset ${plan.offset}` : ""}`;
    case "window":
      return `Window ${all(plan.calls.map(({ column }) => column))}`;
    case "join": {
      const on = [
        ...plan.keys.map(([a, b]) => `${a.name} = ${b.name}`),
        ...(isTrue(plan.condition) ? [] : [describe(plan.condition)]),
      ];
      return `${plan.asOf ? "ASOF join" : plan.isMerged ? "Merge join" : "Join"} (${plan.type})${on.length > 0 ? ` on ${listed(on)}` : ""}`;
    }
    case "time-join":
      return `Join ${plan.inputs.length} devices on time`;
    case "union":
      return "Union";
    case "each-device":
      return `For each of ${plan.count} devices${plan.mergeBy ? ", merged on time" : ""}, such as`;
    case "repeat":
      return `Repeat each row ${describe(plan.count)} times`;
    case "unpivot":
      return `Unpivot into ${plan.rows.length} rows`;
    case "fill":
      return `Fill ${plan.method.kind}`;
    case "gap-fill":
      return `Fill the gaps in ${plan.time.name}`;
    case "apply":
      return `Subquery${plan.subquery.outer.length > 0 ? ` for each ${all(plan.subquery.outer)}` : ""}`;
    case "let":
      return "Subquery, run first";
    case "lookup":
      return `Look up by ${all(plan.keys.map(([inner]) => inner))}`;
  }
}

/** One line for each operator, above its inputs. `rowsOf` is what each gave, once it has run. */
export function explainPlan(plan: Plan, rowsOf?: ReadonlyMap<Plan, number>, indent = ""): string[] {
  const isEach = plan.kind === "each-device";
  const inputs =
    isEach && plan.count > 0 ? [optimize(plan.planOf(0), plan.columns)] : inputsOf(plan);
  const rows = rowsOf?.get(plan);
  return [
    `${indent}${lineOf(plan).trimEnd()}${rows === undefined ? "" : ` (${rows} rows)`}`,
    ...inputs.slice(0, INPUTS_MAX).flatMap((input) => explainPlan(input, rowsOf, `${indent}  `)),
    ...(inputs.length > INPUTS_MAX ? [`${indent}  and ${inputs.length - INPUTS_MAX} more`] : []),
  ];
}
