import { seriesRetype } from "../../core/catalog/change.ts";
import type { SeriesChange } from "../../core/catalog/schema.ts";
import { editedSeries } from "../../core/catalog/series-edit.ts";
import { fail, quoted } from "../../core/errors.ts";
import { mayLoseValues } from "../../core/retype.ts";
import type { AlterRequest, AlterResult } from "../../rpc/region.ts";
import { RetypeCheck } from "./retype-check.ts";
import type { RegionState } from "./state.ts";
import { isStale, Postponed } from "./writing.ts";

// Kept for a request that is postponed, so that it reads nothing twice.
const checks = new WeakMap<AlterRequest, Map<string, RetypeCheck>>();

/**
 * Alters series, all of them or none. Each write is held against the series in its own transaction,
 * so it lies before a change of type and is checked and converted, or after it and has the new type.
 */
export function alterSeries(state: RegionState, request: AlterRequest): AlterResult | Postponed {
  if (isStale(state, request)) return { status: "stale" };
  const { clock, series, database } = state;
  const begun = checks.get(request) ?? new Map<string, RetypeCheck>();
  checks.set(request, begun);
  clock.observe(request.clock);
  const changes: Extract<SeriesChange, { kind: "alter-series" }>[] = [];
  for (const { device, name, edit } of request.edits) {
    const path = `${device}.${name}`;
    const known = series.find(device);
    const before = known?.series.get(name);
    if (!known || !before) {
      if (edit.kind === "merge") continue;
      fail("SERIES_NOT_FOUND", `Series ${quoted(path)} does not exist.`);
    }
    for (const [reading] of Object.values(before.stamps ?? {})) clock.observe(reading);
    const after = editedSeries(path, before, edit, clock.tick(Date.now()));
    if (!after) continue;
    if (after.view === undefined && mayLoseValues(before.type, after.type)) {
      const check = begun.get(path) ?? new RetypeCheck(state, seriesRetype(path, after.type));
      begun.set(path, check);
      const reading = check.readStored();
      if (reading) return new Postponed(reading);
      check.finish();
    }
    const { aligned } = known;
    changes.push({ kind: "alter-series", database: database.name, device, aligned, before, after });
  }
  state.alterSeries(changes, request);
  return { status: "altered" };
}
