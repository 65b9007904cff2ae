import { ByteBudget } from "../../core/budget.ts";
import { ISOLATE_BUDGET_BYTES } from "../../core/limits.ts";

/** Objects may share an isolate and its 128 MB, so they share this too. */
export const isolateBudget = new ByteBudget(ISOLATE_BUDGET_BYTES);
