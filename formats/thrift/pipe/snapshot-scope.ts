/** A snapshot holds all that its node knows. Its seal says what of that the pipe selects. */
import { canonicalPattern } from "../../../core/pattern/path-pattern.ts";
import { ANY_NAME, compileRegex } from "../../../core/pattern/regex.ts";
import {
  NOTHING,
  scopeOfNames,
  scopeOfTables,
  subtractScope,
} from "../../../core/pattern/scope.ts";
import type { Scope } from "../../../core/selection.ts";
import type { Seal } from "./envelope.ts";

export interface SnapshotScope {
  readonly tree: Scope;
  readonly table: Scope;
  /** Whether the pipe's inclusion has this kind of plan. */
  includes(kind: number): boolean;
}

function scopeOfList(list: string): Scope {
  const patterns = list.match(/(?:`[^`]*`|[^,`])+/g) ?? [];
  return scopeOfNames(
    "tree",
    patterns.map((pattern) => canonicalPattern(pattern.trim())),
  );
}

function scopeOfPaths(text: string): Scope {
  const [included, excluded] = text.slice("INCLUSION(".length, -1).split("), EXCLUSION(");
  if (!text.startsWith("INCLUSION(") || excluded === undefined) return scopeOfList(text);
  return subtractScope(scopeOfList(included), scopeOfList(excluded));
}

export function scopeOfSeal(parameters: Seal["parameters"]): SnapshotScope {
  const kinds = new Set(parameters.Type?.split(",").map(Number));
  const hasTable = compileRegex(parameters.TableName ?? ANY_NAME);
  // Releases without the table model's snapshots name neither model.
  const hasTree = parameters.tree !== undefined || parameters.table === undefined;
  return {
    tree: hasTree ? scopeOfPaths(parameters.PathPattern || "root.**") : NOTHING,
    table:
      parameters.table === undefined
        ? NOTHING
        : scopeOfTables(compileRegex(parameters.database_pattern ?? ANY_NAME), (_, table) =>
            hasTable(table),
          ),
    includes: (kind) => kinds.has(kind),
  };
}
