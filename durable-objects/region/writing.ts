import { declaredBy } from "../../core/catalog/series.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { IndexRange } from "../../core/reader.ts";
import { headersOfPacked } from "../../formats/tablet/pack.ts";
import type { OnceStore } from "../common/once.ts";
import type {
  Addressed,
  AppendRequest,
  AppendResult,
  SettleRequest,
  SettleResult,
} from "./contract.ts";
import type { RegionState } from "./state.ts";

function isStale({ lastBarrier }: RegionState, { catalogVersion }: Addressed): boolean {
  return lastBarrier.dropsDatabase || catalogVersion < lastBarrier.version;
}

export function settle(state: RegionState, request: SettleRequest): SettleResult {
  if (isStale(state, request)) return { status: "stale" };
  const { devices, mode } = request;
  if (mode === "create") refuseExisting(state, request);
  const { missing, conflicts } = state.series.compare(devices);
  if (conflicts.length > 0) return { status: "conflict", devices: conflicts };
  if (mode === "check") return { status: missing.length > 0 ? "incomplete" : "settled" };
  state.createSeries(missing, request.catalogVersion, request.origin);
  return { status: "settled" };
}

function refuseExisting(state: RegionState, { devices }: SettleRequest): void {
  for (const { device, series } of devices) {
    const taken = series.find(({ name }) => state.series.find(device)?.series.has(name));
    if (taken) fail("SERIES_EXISTS", `Series ${quoted(`${device}.${taken.name}`)} already exists.`);
  }
}

/** Checks, creates series and appends without an await, so all of it is one transaction. */
export function append(
  state: RegionState,
  applied: OnceStore<IndexRange>,
  request: AppendRequest,
): AppendResult {
  const { entries, once, catalogVersion, origin } = request;
  const earlier = once && applied.recall(once);
  if (earlier) return { status: "stored", ...earlier };
  if (isStale(state, request)) return { status: "stale" };
  if (state.database.model === "tree") {
    const headers = entries.flatMap(headersOfPacked);
    const { missing, conflicts } = state.series.compare(declaredBy(headers));
    if (conflicts.length > 0) return { status: "conflict", devices: conflicts };
    state.createSeries(missing, catalogVersion, origin);
  }
  const range = state.insert(entries, catalogVersion, origin);
  if (once) applied.remember(once, range);
  return { status: "stored", ...range };
}
