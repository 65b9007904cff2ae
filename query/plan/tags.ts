import type { ResultTags } from "../../core/result.ts";
import { valuesAllowed } from "../expression/bounds.ts";
import type { PlannedQuery } from "./build.ts";
import { optimize } from "./optimize.ts";
import type { Plan, Scan } from "./plan.ts";
import { inputsOf, scansIn } from "./shape.ts";

/** Those whose rows reach the result as they are, and not pooled into groups or tested against. */
function rowSources(plan: Plan): Scan[] {
  if (plan.kind === "scan") return [plan];
  if ("feeds" in plan) return [];
  if (plan.kind === "join") return rowSources(plan.left);
  return "input" in plan ? rowSources(plan.input) : inputsOf(plan).flatMap(rowSources);
}

export function resultTags({ plan, outputs }: PlannedQuery): ResultTags {
  const tags = scansIn(plan).flatMap((scan) => scan.tags);
  // A set operation or a USING gives a tag a new column of the same name.
  const columns = outputs.flatMap((output, at) =>
    output.type === "STRING" && tags.some(({ name }) => name === output.name) ? at : [],
  );
  const shown = new Set(columns.map((at) => outputs[at].name));
  const omitted = rowSources(optimize(plan, outputs)).flatMap(({ tags: own, filter }) =>
    own.filter((tag) => !shown.has(tag.name) && valuesAllowed(filter, tag)?.length !== 1),
  );
  return { columns, omitted: [...new Set(omitted.map(({ name }) => name))] };
}
