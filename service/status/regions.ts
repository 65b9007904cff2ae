import { hasCommon, seesDatabase } from "../../core/auth/checks.ts";
import type { Principal } from "../../core/auth/grants.ts";
import type { DeliveryState, Reader } from "../../core/reader.ts";
import { inEarlierRegion, isConsensus } from "../../core/reader.ts";
import { parseReceipt } from "../../core/write/receipt.ts";
import { diskError } from "../../platform/disk.ts";
import type { LiveRegion } from "../../rpc/catalog.ts";
import { growthCatalog, regionCatalog } from "../../rpc/catalog.ts";
import { taskOf } from "../../rpc/readers.ts";
import { regionAt } from "../../rpc/region.ts";
import { regionsFedBy } from "../../rpc/region-data.ts";
import type { Caller } from "../caller.ts";

/** Of a write's states in several regions, the one that needs the most attention stands. */
export const BY_URGENCY: readonly DeliveryState[] = ["parked", "pending", "done"];

export async function visibleRegions({ env, principal }: Caller): Promise<LiveRegion[]> {
  const regions = await regionCatalog(env).regions();
  return regions.filter(({ model, database }) => seesDatabase(principal, model, database));
}

function seesReader(principal: Principal, reader: Reader): boolean {
  return reader.user === principal.id || hasCommon(principal, "SYSTEM");
}

function labelOf(reader: Reader): Record<string, string> {
  const { kind, name } = reader;
  return kind === "pipe"
    ? { kind, name, dialect: reader.dialect }
    : { kind, name, group: reader.group, topic: reader.topic };
}

export async function regionStatuses(call: Caller): Promise<{ regions: object[] }> {
  const leaders = (await visibleRegions(call)).filter(({ ref }) => !ref.replica);
  const full = await diskError(call.env);
  const regions = await Promise.all(
    leaders.map(async ({ id, ref, database, model }) => {
      const status = await regionAt(call.env, ref).status(ref);
      if (!status) return [];
      const heldBy = status.heldBy
        .filter(({ reader }) => seesReader(call.principal, reader))
        .map(({ reader, index }) => ({ ...labelOf(reader), index }));
      const lastError = full?.message ?? status.lastError;
      const growth = status.growth && {
        ...status.growth,
        lastError:
          status.growth.lastError ?? (await growthCatalog(call.env).growthObstacle(ref.databaseId)),
      };
      return { region: id, database, model, ...status, growth, lastError, heldBy };
    }),
  );
  return { regions: regions.flat() };
}

/** Where a write stands with each pipe and subscription that selects it. */
export async function receiptStatus(call: Caller, text: string): Promise<{ readers: object[] }> {
  const { env, principal } = call;
  const receipt = parseReceipt(text);
  const found = new Map<string, { reader: Reader; states: DeliveryState[] }>();
  const regions = await visibleRegions(call);
  await Promise.all(
    regions.map(async ({ id, ref }) => {
      const range = receipt.get(id);
      if (!range) return;
      const readers = (await regionAt(env, ref).readersOf(ref, range)) ?? [];
      const hasGrown = regions.some((it) => it.databaseId === ref.databaseId && it.ref.addedTo);
      // Its devices' new regions deliver it as history, or when it is redriven.
      const later = hasGrown ? (await regionsFedBy(env, ref, range.last)).regions : [];
      for (const reader of readers.filter((it) => seesReader(principal, it))) {
        const entry = found.get(reader.id) ?? { reader, states: [] };
        found.set(reader.id, entry);
        entry.states.push(await taskOf(env, reader, ref).stateOf(range));
        const others = isConsensus(reader)
          ? []
          : later.filter((it) => regions.some(({ id }) => id === it.id));
        const states = others.map((it) => taskOf(env, reader, it).stateOf(inEarlierRegion(range)));
        entry.states.push(...(await Promise.all(states)));
      }
    }),
  );
  const readers = [...found.values()].sort((a, b) => (a.reader.name < b.reader.name ? -1 : 1));
  return {
    readers: readers.map(({ reader, states }) => ({
      ...labelOf(reader),
      state: BY_URGENCY.find((state) => states.includes(state)),
    })),
  };
}
