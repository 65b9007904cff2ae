import type { Model } from "../../core/tablet.ts";
import { functionsOf } from "../../query/functions/index.ts";
import { TABLE_FUNCTIONS } from "../../query/table/table-functions.ts";

/** Of the tree dialect's functions of one row, those that IoTDB does not call a UDTF. */
const TREE_SCALARS = ["cast", "diff", "replace", "round", "substring"];

/** A dialect's functions in order, each with IoTDB's words for its kind. */
export function listFunctions(dialect: Model): [name: string, type: string][] {
  const all = [
    { name: "cast", kind: "scalar" },
    ...functionsOf(dialect),
    ...(dialect === "table" ? TABLE_FUNCTIONS.map((name) => ({ name, kind: "table" })) : []),
  ];
  const typeOf = (name: string, kind: string): string => {
    if (dialect === "table") return `built-in ${kind} function`;
    if (kind === "aggregate") return "native";
    return TREE_SCALARS.includes(name) ? "built-in scalar" : "built-in UDTF";
  };
  return all
    .map(({ name, kind }): [string, string] => [name.toUpperCase(), typeOf(name, kind)])
    .sort();
}
