import type { DeviceSchema } from "../../core/catalog/schema.ts";
import type { IndexRange } from "../../core/reader.ts";
import type { Tablet } from "../../core/tablet.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import type { Env } from "../../platform/env.ts";
import { seriesIn, seriesSince } from "../../rpc/region-data.ts";
import { CurrentData } from "../current-data.ts";
import { movedName } from "../dead-letters.ts";
import { framesOf } from "../feed/item.ts";
import type { CapturedEvent } from "./captured-event.ts";
import type { RegionTaskSpec } from "./contract.ts";
import { pipeTaskOf } from "./contract.ts";

/**
 * What of a parked event still holds in its region, so that sending it late undoes nothing. A
 * processor that `derivesValues` gives no cells of the source, so its output stays whole.
 */
export async function narrowToCurrent(
  env: Env,
  { region, pipe }: RegionTaskSpec,
  event: CapturedEvent,
  range: IndexRange,
  { database, derivesValues, key }: { database: string; derivesValues: boolean; key?: number },
): Promise<CapturedEvent | null> {
  const { payload } = event;
  if (payload.type === "change" && payload.change.kind === "create-series") {
    const patterns = payload.change.devices.map(({ device }) => `${device}.*`);
    const devices = stillAmong(
      payload.change.devices,
      await seriesSince(env, region, (it) => seriesIn(env, it, patterns)),
    );
    const change = { ...payload.change, devices };
    return devices.length > 0 ? { ...event, payload: { type: "change", change } } : null;
  }
  if (payload.type !== "insert" || derivesValues) return event;
  const current = await CurrentData.of(env, region, pipe.dialect, database);
  // The receiver's copy has been dropped too, or is about to be.
  if (current.isDropped && pipe.config.inclusion.includes("schema.database.drop")) return null;
  const eventOf = (tablets: readonly Tablet[]): CapturedEvent => ({
    ...event,
    payload: { type: "insert", frames: framesOf(tablets) },
  });
  const movedFrom = (event.movedFrom ?? []).concat(
    key === undefined ? [] : movedName(region.id, key),
  );
  const tablets = await current.narrow(payload.frames.map(decodeTablet), (home, moved) =>
    pipeTaskOf(env, pipe.id, home).adoptEvent({ ...eventOf(moved), movedFrom }, range),
  );
  return tablets.length > 0 ? eventOf(tablets) : null;
}

/** Those of the `created` series that still exist, as they were or altered, so that sending them late revives none. */
export function stillAmong(
  created: readonly DeviceSchema[],
  existing: readonly DeviceSchema[],
): DeviceSchema[] {
  const now = new Map(
    existing.flatMap(({ device, series }) => series.map((it) => [`${device}.${it.name}`, it])),
  );
  return created.flatMap((one) => {
    const series = one.series.filter(({ name, type }) => {
      const current = now.get(`${one.device}.${name}`);
      return current?.type === type || current?.stamps?.type !== undefined;
    });
    return series.length > 0 ? { ...one, series } : [];
  });
}
