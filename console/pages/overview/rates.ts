/** The service keeps counters, so a rate is the difference between two looks. */
import type { Region } from "../../api/deployment.ts";
import { databaseKey } from "../../health.ts";

const KEPT_MS = 15 * 60_000;
/** Over a shorter time, one write would pass for a rate. */
const STEP_MS_MIN = 1000;
/** Over a longer time, nobody was looking, and the mean would pass for the present. */
const STEP_MS_MAX = 45_000;

export interface Rates {
  readonly at: number;
  /** Log entries a second, by `databaseKey`. */
  readonly byDatabase: ReadonlyMap<string, number>;
  readonly followsGap: boolean;
}

// These outlive the page, so that the chart is still there after a visit to another.
let last: { at: number; indexes: ReadonlyMap<string, number> } | undefined;
let history: readonly Rates[] = [];

/** Gives the rates so far, oldest first. */
export function noteRegions(regions: readonly Region[]): readonly Rates[] {
  const at = Date.now();
  const stepMs = last ? at - last.at : Number.POSITIVE_INFINITY;
  if (stepMs < STEP_MS_MIN) return history;
  history = history.filter((it) => at - it.at < KEPT_MS);
  if (last && stepMs <= STEP_MS_MAX) {
    const byDatabase = new Map<string, number>();
    for (const { region, model, database, lastIndex } of regions) {
      const entries = Math.max(0, lastIndex - (last.indexes.get(region) ?? 0));
      const key = databaseKey(model, database);
      byDatabase.set(key, (byDatabase.get(key) ?? 0) + (1000 * entries) / stepMs);
    }
    history = [...history, { at, byDatabase, followsGap: history.at(-1)?.at !== last.at }];
  }
  last = { at, indexes: new Map(regions.map(({ region, lastIndex }) => [region, lastIndex])) };
  return history;
}

/** Undefined until two looks have followed each other. */
export function currentRates(rates: readonly Rates[]): Rates["byDatabase"] | undefined {
  const latest = rates.at(-1);
  return latest?.at === last?.at ? latest?.byDatabase : undefined;
}
