import QuickLRU from "quick-lru";
import { databaseOfTarget } from "../../core/catalog/lookup.ts";
import type { Database } from "../../core/catalog/schema.ts";
import type { Target } from "../../core/tablet.ts";
import { defaultDatabaseOf } from "../../core/write/plan.ts";
import type { Env } from "../../platform/env.ts";
import type { DatabaseName } from "../../rpc/catalog.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";

// It never expires and nobody invalidates it. A region refuses a write that was planned before its
// last barrier, and whatever does not fit the cache is tried again on what the catalog says.

const cache = new QuickLRU<string, readonly Database[]>({ maxSize: 500 });

function namesOf(targets: readonly Target[]): Map<string, DatabaseName> {
  const names = new Map<string, DatabaseName>();
  for (const target of targets) {
    const name = defaultDatabaseOf(target);
    names.set(`${target.model}:${name}`, { model: target.model, name });
  }
  return names;
}

/** Null unless it knows a database for every target. */
export function cachedDatabases(targets: readonly Target[]): Database[] | null {
  const databases = [...namesOf(targets).keys()].flatMap((key) => cache.get(key) ?? []);
  return targets.every((target) => databaseOfTarget(databases, target)) ? databases : null;
}

export async function freshDatabases(env: Env, targets: readonly Target[]): Promise<Database[]> {
  const names = namesOf(targets);
  const databases = await schemaCatalog(env).databases([...names.values()]);
  for (const [key, { model, name }] of names) {
    const isMeant = (it: Database): boolean =>
      it.model === model && `${it.name}.`.startsWith(`${name}.`);
    cache.set(key, databases.filter(isMeant));
  }
  return databases;
}
