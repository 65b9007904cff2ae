/** What any operator takes and gives. */
import { type Column, isOrdered } from "../expression/typed.ts";
import type { Apply, Plan, Scan } from "./plan.ts";

export function columnsOf(plan: Plan): readonly Column[] {
  if ("columns" in plan) return plan.columns;
  switch (plan.kind) {
    case "project":
      return plan.assignments.map(([column]) => column);
    case "group":
      return [...plan.keys, ...plan.calls.map(({ column }) => column)];
    case "time-windows":
      return [plan.time, plan.endTime, ...plan.calls.map(({ column }) => column)];
    case "join":
      return [...columnsOf(plan.left), ...columnsOf(plan.right)];
    case "time-join":
      return [
        plan.time,
        ...plan.inputs.flatMap((scan) => scan.columns.filter(({ id }) => id !== plan.time.id)),
      ];
    case "window":
      return [...columnsOf(plan.input), ...plan.calls.map(({ column }) => column)];
    case "repeat":
      return [...columnsOf(plan.input), plan.ordinal];
    case "apply":
      return [...columnsOf(plan.input), plan.subquery.result];
    default:
      return columnsOf(plan.input);
  }
}

/** A copy with other inputs. Subqueries count as inputs; the plans of "each-device" do not. */
export function mapInputs(plan: Plan, change: (input: Plan) => Plan): Plan {
  if ("feeds" in plan)
    return { ...plan, feeds: plan.feeds.map((feed) => ({ ...feed, input: change(feed.input) })) };
  if ("subquery" in plan) {
    return {
      ...plan,
      input: change(plan.input),
      subquery: { ...plan.subquery, plan: change(plan.subquery.plan) },
    };
  }
  if ("input" in plan) return { ...plan, input: change(plan.input) };
  if (plan.kind === "join") return { ...plan, left: change(plan.left), right: change(plan.right) };
  return "inputs" in plan ? { ...plan, inputs: plan.inputs.map(change) as Scan[] } : plan;
}

export function inputsOf(plan: Plan): Plan[] {
  const inputs: Plan[] = [];
  mapInputs(plan, (input) => {
    inputs.push(input);
    return input;
  });
  return inputs;
}

export function scansIn(plan: Plan): Scan[] {
  return plan.kind === "scan" ? [plan] : inputsOf(plan).flatMap(scansIn);
}

export function labelsOf({ tags, attributes }: Scan): Column[] {
  return [...tags, ...attributes];
}

/** As in `diff(x) IN (…)`, whose answer changes with the rows before it. */
export function hasOrderedOperand({ subquery: { use } }: Apply): boolean {
  return typeof use !== "string" && isOrdered(use.operand);
}
