import { splitPath } from "../path.ts";
import type { PathSet, Scope, Selection } from "../selection.ts";
import type { Model } from "../tablet.ts";
import { canonicalPattern, literalPrefixOf, withoutCovered } from "./path-pattern.ts";
import { Paths } from "./paths.ts";
import { compileRegex } from "./regex.ts";

/** The scopes made here also know their patterns, so that a deletion can be cut to fit them. */
interface PatternScope extends Scope {
  narrow(pattern: string): string[];
}

export const EVERYTHING: Scope = {
  mayTouch: () => true,
  hasSeries: () => true,
  hasTable: () => true,
};

const NOTHING: PatternScope = {
  mayTouch: () => false,
  hasSeries: () => false,
  hasTable: () => false,
  narrow: () => [],
};

function knowsPatterns(scope: Scope): scope is PatternScope {
  return "narrow" in scope;
}

/**
 * Canonical series patterns, cut down to `scope`. A pattern cannot leave a hole, so one that an
 * exclusion takes only a part of stays as it is.
 */
export function narrowToScope(patterns: readonly string[], scope: Scope): string[] {
  const narrowed = knowsPatterns(scope) ? patterns.flatMap(scope.narrow) : patterns;
  return withoutCovered(narrowed).filter((pattern) => {
    if (literalPrefixOf(pattern) !== pattern) return true;
    const nodes = splitPath(pattern);
    return scope.hasSeries(nodes.slice(0, -1).join("."), nodes[nodes.length - 1]);
  });
}

const NO_PATHS: PathSet = { patterns: [], prefixes: [] };

function treeScopeOf(include: PathSet, exclude: PathSet): PatternScope {
  const included = new Paths(include);
  const excluded = new Paths(exclude);
  return {
    ...NOTHING,
    mayTouch: (model, database) =>
      model === "tree" && included.touches(database) && !excluded.covers(`${database}.**`),
    hasSeries: (device, measurement) =>
      included.has(device, measurement) && !excluded.has(device, measurement),
    narrow: (pattern) => included.narrow(pattern).filter((part) => !excluded.covers(part)),
  };
}

/** The tables that both tests accept, and nothing of the tree model. */
export function scopeOfTables(
  mayTouch: (database: string) => boolean,
  hasTable: (database: string, table: string) => boolean,
): Scope {
  return {
    ...NOTHING,
    mayTouch: (model, database) => model === "table" && mayTouch(database),
    hasTable: (database, table) => mayTouch(database) && hasTable(database, table),
  };
}

/** All of a selection but its time range. */
export function scopeOf(selection: Selection): Scope {
  if (selection.model === "tree") return treeScopeOf(selection.include, selection.exclude);
  const hasTable = compileRegex(selection.table);
  return scopeOfTables(compileRegex(selection.database), (_, table) => hasTable(table));
}

/** Names are lower-case `database.table`, or path patterns. No names select nothing. */
export function scopeOfNames(model: Model, names: readonly string[]): Scope {
  if (model === "tree") {
    return treeScopeOf({ patterns: names.map(canonicalPattern), prefixes: [] }, NO_PATHS);
  }
  // A database's name holds no dot, so the joined name is unambiguous.
  const tables = new Set(names);
  const databases = new Set(names.map((name) => name.split(".", 1)[0]));
  return scopeOfTables(
    (database) => databases.has(database),
    (database, table) => tables.has(`${database}.${table}`),
  );
}

export function intersectScopes(...scopes: readonly Scope[]): Scope {
  const limits = scopes.filter((scope) => scope !== EVERYTHING);
  if (limits.length <= 1) return limits[0] ?? EVERYTHING;
  const intersection: PatternScope = {
    mayTouch: (model, database) => limits.every((scope) => scope.mayTouch(model, database)),
    hasSeries: (device, name) => limits.every((scope) => scope.hasSeries(device, name)),
    hasTable: (database, table) => limits.every((scope) => scope.hasTable(database, table)),
    narrow: (pattern) => limits.reduce(narrowToScope, [pattern]),
  };
  return intersection;
}

export function uniteScopes(...scopes: readonly Scope[]): Scope {
  const union: PatternScope = {
    mayTouch: (model, database) => scopes.some((scope) => scope.mayTouch(model, database)),
    hasSeries: (device, name) => scopes.some((scope) => scope.hasSeries(device, name)),
    hasTable: (database, table) => scopes.some((scope) => scope.hasTable(database, table)),
    narrow: (pattern) => scopes.flatMap((scope) => narrowToScope([pattern], scope)),
  };
  return union;
}

/** What is in `a` and not in `b`. */
export function subtractScope(a: Scope, b: Scope): Scope {
  const difference: PatternScope = {
    mayTouch: (model, database) => a.mayTouch(model, database),
    hasSeries: (device, name) => a.hasSeries(device, name) && !b.hasSeries(device, name),
    hasTable: (database, table) => a.hasTable(database, table) && !b.hasTable(database, table),
    narrow: (pattern) => narrowToScope([pattern], a),
  };
  return difference;
}
