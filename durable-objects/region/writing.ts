import { declaredBy } from "../../core/catalog/series.ts";
import { assert, fail, quoted } from "../../core/errors.ts";
import type { Offer } from "../../core/reader.ts";
import { contradicts } from "../../core/reader.ts";
import { refuseRestoredLeader } from "../../delivery/pipes/consensus.ts";
import { framesOfPacked, type PackedTablets, packEntries } from "../../formats/log-entry.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { headersOfPacked } from "../../formats/tablet/pack.ts";
import type { StoredShare } from "../../rpc/growth.ts";
import type {
  Addressed,
  AppendRequest,
  AppendResult,
  SettleRequest,
  SettleResult,
} from "../../rpc/region.ts";
import { ConflictCheck } from "./conflict-check.ts";
import { withoutShares } from "./growth/earlier-writes.ts";
import type { RegionState } from "./state.ts";

export function isStale({ lastBarrier }: RegionState, { catalogVersion }: Addressed): boolean {
  return lastBarrier.dropsDatabase || catalogVersion < lastBarrier.version;
}

export function settle(state: RegionState, request: SettleRequest): SettleResult {
  const { devices, mode, deadline = Number.POSITIVE_INFINITY } = request;
  if (isStale(state, request) || Date.now() > deadline) return { status: "stale" };
  if (mode === "fit") {
    for (const device of devices) state.series.requireFree(device);
    return { status: "settled" };
  }
  if (mode === "create") refuseExisting(state, request);
  const { missing, conflicts } = state.series.compare(devices, state.database);
  if (conflicts.length > 0) return { status: "conflict", devices: conflicts };
  if (mode === "check")
    return missing.length > 0 ? { status: "incomplete", missing } : { status: "settled" };
  state.clock.observe(request.clock);
  state.createSeries(missing, request);
  return { status: "settled" };
}

function refuseExisting(state: RegionState, { devices }: SettleRequest): void {
  for (const { device, series } of devices) {
    const known = state.series.find(device);
    const taken = series.find(({ name }) => known?.series.has(name) || known?.aliases?.has(name));
    if (taken) fail("SERIES_EXISTS", `Series ${quoted(`${device}.${taken.name}`)} already exists.`);
  }
}

/** Something to wait for, after which the write is to be tried again. */
export class Postponed {
  readonly until: Promise<unknown>;

  constructor(until: Promise<unknown>) {
    this.until = until;
  }
}

/** A write that may be stored, in the same turn: what is left of it, and how many cells are not. */
export class Admitted {
  readonly entries: readonly PackedTablets[];
  readonly superseded: number | undefined;

  constructor(entries: readonly PackedTablets[], superseded: number | undefined) {
    this.entries = entries;
    this.superseded = superseded;
  }
}

// Kept for a write that is postponed, so that it asks for nothing twice.
const checks = new WeakMap<AppendRequest, ConflictCheck>();
const synced = new WeakSet<AppendRequest>();

/** Null when the write is newer than all that the region has, as it is when one site writes alone. */
function conflictCheckFor(state: RegionState, request: AppendRequest): ConflictCheck | null {
  if (request.oldest === undefined || request.oldest > state.clock.reading) return null;
  const check =
    checks.get(request) ??
    new ConflictCheck(state, request.entries.flatMap(framesOfPacked).map(decodeTablet));
  checks.set(request, check);
  return check;
}

/** Checks a write and creates its series, without an await, so that they share the transaction of its entry. */
export function admit(
  state: RegionState,
  request: AppendRequest,
  syncSchema: () => Promise<void>,
): AppendResult | Postponed | Admitted {
  assert(!state.fence.isUp, "no write is stamped while a removal is being decided");
  const { once, catalogVersion } = request;
  const earlier = once && state.applied.recall(once);
  // What was stored after a switch lacks the devices that this caller still takes to be here.
  if (earlier && !state.switches.hasSwitchedBy(earlier.last, catalogVersion))
    return { status: "stored", ...earlier };
  if (isStale(state, request)) return { status: "stale" };
  // Which device a row belongs to depends on its table's tags.
  if (request.oldest !== undefined && state.database.version < catalogVersion) {
    if (synced.has(request)) return { status: "stale" };
    synced.add(request);
    return new Postponed(syncSchema());
  }
  const check = conflictCheckFor(state, request);
  const reading = check?.readFiles();
  if (reading) return new Postponed(reading);
  const winners = check?.winners();
  const entries = winners ? packEntries(winners.tablets) : request.entries;
  state.clock.observe(request.clock);
  if (state.database.model === "tree") {
    const headers = entries.flatMap(({ tablets }) => headersOfPacked(tablets));
    const { missing, conflicts } = state.series.compare(declaredBy(headers), state.database);
    if (conflicts.length > 0) return { status: "conflict", devices: conflicts };
    // Only the other regions can tell whether these paths are free.
    if (missing.length > 0 && state.database.regionCount > 1)
      return { status: "incomplete", missing };
    state.createSeries(missing, request);
  }
  return new Admitted(entries, winners?.superseded);
}

/**
 * On a follower: takes those of the leader's entries that are new to it, and gives its last index.
 * It takes none after a gap. Its files cannot forget entries, so it cannot follow a leader that has.
 */
export function replicate(state: RegionState, { first, entries, previous }: Offer): number {
  const { log, ref } = state;
  const known = log.lastIndex - first + 1;
  if (known < 0) return log.lastIndex;
  const held = known === 0 ? previous : state.decode(first, entries.slice(0, known)).at(-1);
  if (held && contradicts(held, log.hot.last)) refuseRestoredLeader(ref);
  for (const bytes of entries.slice(known)) state.replay(bytes);
  return log.lastIndex;
}

/** A write without what old regions have stored of it, and where they did. */
export interface Rest {
  readonly request: AppendRequest;
  readonly earlier: readonly StoredShare[];
}

export async function restOf(
  state: RegionState,
  request: AppendRequest,
  syncSchema: () => Promise<void>,
): Promise<Rest> {
  const { once, stored = [], catalogVersion } = request;
  const earlier = once ? await state.earlierWrites.find(once) : [];
  const shares = [...stored, ...earlier];
  // Which device a row belongs to depends on its table's tags.
  if (shares.length > 0 && state.database.version < catalogVersion) await syncSchema();
  const entries = withoutShares(state.switches.database, request.entries, shares);
  return { request: { ...request, entries }, earlier };
}
