import { quoted } from "../errors.ts";
import type { Model } from "../tablet.ts";
import { type AttributeReader, closestTo } from "./reader.ts";

const COMMON_LEAVES = [
  "data.insert",
  "data.delete",
  "schema.database.create",
  "schema.database.alter",
  "schema.database.drop",
  "schema.ttl",
  "auth.role.create",
  "auth.role.drop",
  "auth.role.grant",
  "auth.role.revoke",
  "auth.user.create",
  "auth.user.alter",
  "auth.user.drop",
  "auth.user.grant",
  "auth.user.revoke",
] as const;

const TREE_LEAVES = [
  "schema.timeseries.ordinary.create",
  "schema.timeseries.ordinary.alter",
  "schema.timeseries.ordinary.drop",
  "schema.timeseries.view.create",
  "schema.timeseries.view.alter",
  "schema.timeseries.view.drop",
  "schema.timeseries.template.create",
  "schema.timeseries.template.set",
  "schema.timeseries.template.unset",
  "schema.timeseries.template.alter",
  "schema.timeseries.template.drop",
  "schema.timeseries.template.activate",
  "schema.timeseries.template.deactivate",
] as const;

const TABLE_LEAVES = ["schema.table.create", "schema.table.alter", "schema.table.drop"] as const;

/** One kind of event that a pipe can capture. */
export type Leaf = (typeof COMMON_LEAVES | typeof TREE_LEAVES | typeof TABLE_LEAVES)[number];

const LEAVES: Record<Model, readonly Leaf[]> = {
  tree: [...COMMON_LEAVES, ...TREE_LEAVES],
  table: [...COMMON_LEAVES, ...TABLE_LEAVES],
};

const ALL_LEAVES: readonly Leaf[] = [...COMMON_LEAVES, ...TREE_LEAVES, ...TABLE_LEAVES];
const REMOVES = /\.(delete|drop|unset|deactivate|revoke)$/;

function selects(option: string, leaf: Leaf): boolean {
  if (option === "all") return true;
  if (option === "delete") return REMOVES.test(leaf);
  if (option === "schema.delete" || option === "auth.delete") {
    return REMOVES.test(leaf) && leaf.startsWith(option.slice(0, -"delete".length));
  }
  return leaf === option || leaf.startsWith(`${option}.`);
}

function readLeaves(reader: AttributeReader, key: string, legal: readonly Leaf[]): Leaf[] | null {
  const options = reader.list(key)?.map((option) => option.toLowerCase().replace(/\s/g, ""));
  if (!options) return null;
  for (const option of options) {
    if (legal.some((leaf) => selects(option, leaf))) continue;
    if (ALL_LEAVES.some((leaf) => selects(option, leaf))) {
      reader.refuse(key, `has the option ${quoted(option)}, which belongs to the other dialect`);
    }
    const meant = closestTo(option, ["all", "data", "schema", "auth", ...legal]);
    reader.refuse(
      key,
      `has the unknown option ${quoted(option)}. Try ${meant ?? "all, data, data.insert, data.delete, schema or auth"}`,
    );
  }
  return legal.filter((leaf) => options.some((option) => selects(option, leaf)));
}

export function excludesTtl(reader: AttributeReader): boolean {
  return readLeaves(reader, "inclusion.exclusion", ALL_LEAVES)?.includes("schema.ttl") ?? false;
}

/** With `bothModels`, as for a half of a double-living pipe, the other model's options are passed over. */
export function readInclusion(reader: AttributeReader, dialect: Model, bothModels = false): Leaf[] {
  const legal = bothModels ? ALL_LEAVES : LEAVES[dialect];
  const included = readLeaves(reader, "inclusion", legal) ?? ["data.insert"];
  const excluded = readLeaves(reader, "inclusion.exclusion", legal) ?? [];
  const leaves = LEAVES[dialect].filter(
    (leaf) => included.includes(leaf) && !excluded.includes(leaf),
  );
  if (leaves.length === 0) {
    reader.refuse(
      excluded.length > 0 ? "inclusion.exclusion" : "inclusion",
      `leaves nothing to capture in the ${dialect} model`,
    );
  }
  return leaves;
}
