import type { Database } from "../../core/catalog/schema.ts";
import { patternsSparing } from "../../core/pipe/spare.ts";
import type { Env } from "../../durable-objects/common/env.ts";
import { findSeries } from "../regions.ts";
import type { CatalogChange } from "./converge.ts";

/** The change with patterns that leave out the series here which its pipe excludes. */
export async function withoutSpared(
  env: Env,
  databases: readonly Database[],
  change: CatalogChange,
): Promise<CatalogChange> {
  if (change.kind !== "delete" && change.kind !== "drop-series") return change;
  const { spares, ...rest } = change;
  if (!spares) return change;
  const cut = async (patterns: readonly string[]): Promise<string[]> =>
    patternsSparing(patterns, spares, await findSeries(env, databases, patterns));
  if (rest.kind === "drop-series") return { ...rest, patterns: await cut(rest.patterns) };
  const { deletion } = rest;
  if (deletion.model !== "tree") return rest;
  return { ...rest, deletion: { ...deletion, patterns: await cut(deletion.patterns) } };
}
