import { type Column, columnsIn } from "../expression/typed.ts";
import type { Plan } from "./plan.ts";
import { prune } from "./prune.ts";
import { pushFilters } from "./push-filters.ts";
import { useOrder } from "./use-order.ts";

/** A plan for the same rows, of which only `outputs` are wanted. */
export function optimize(plan: Plan, outputs: readonly Column[]): Plan {
  return prune(useOrder(pushFilters(plan)), columnsIn(outputs));
}
