/**
 * The series that writers have declared otherwise than they are stored, so that a device which keeps
 * sending `21` to an INT32 series, or does not say that it is aligned, needs no second call.
 *
 * What is remembered is only a guess, which the region checks as it would the writer's own. That
 * leaves one danger: a dropped series could be made again in its former type. But a drop is a
 * barrier, and nothing is used across one.
 */
import type { Database, DeviceSchema } from "../../core/catalog/schema.ts";
import { HeadraceError } from "../../core/errors.ts";
import type { Tablet } from "../../core/tablet.ts";
import type { Conversion } from "../../core/write/conform.ts";
import { conformToSeries, type PlacedTablet } from "../../core/write/plan.ts";

/** About 5 MB. A device counts as two series. */
const CACHED_SERIES_MAX = 60_000;

const cache = new Map<number, { barrierVersion: number; devices: Map<string, DeviceSchema> }>();
let cachedSeries = 0;

function devicesOf({ id, barrierVersion }: Database): Map<string, DeviceSchema> | undefined {
  const known = cache.get(id);
  return known?.barrierVersion === barrierVersion ? known.devices : undefined;
}

function recall({ tablet, database }: PlacedTablet): DeviceSchema | [] {
  return (tablet.model === "tree" && devicesOf(database)?.get(tablet.device)) || [];
}

/** For a write that has been stored, after its regions had corrected it with `actual`. */
export function rememberSeries(
  placed: readonly PlacedTablet[],
  actual: readonly DeviceSchema[],
): void {
  if (actual.length === 0) return;
  if (cachedSeries > CACHED_SERIES_MAX) {
    cache.clear();
    cachedSeries = 0;
  }
  const homes = new Map(
    placed.map(({ tablet, database }) => [tablet.model === "tree" && tablet.device, database]),
  );
  for (const { device, aligned, series } of actual) {
    const database = homes.get(device);
    if (!database || cachedSeries > CACHED_SERIES_MAX) continue;
    const devices = devicesOf(database) ?? new Map<string, DeviceSchema>();
    cache.set(database.id, { barrierVersion: database.barrierVersion, devices });
    // Aliases and views change without a barrier, and no region would notice an outdated one.
    const own = series.flatMap(({ name, type, view }) => (view ? [] : { name, type }));
    const all = [...(devices.get(device)?.series ?? []), ...own];
    const latest = new Map(all.map((it) => [it.name, it]));
    devices.set(device, { device, aligned, series: [...latest.values()] });
    cachedSeries += 2 + own.length;
  }
}

/** The tablets in the types that regions have just told as `actual`, or else in the remembered ones. */
export function conformToKnown(
  placed: readonly PlacedTablet[],
  actual: readonly DeviceSchema[],
  conversion: Conversion,
): readonly PlacedTablet[] {
  const conform = (
    some: readonly PlacedTablet[],
    told: readonly DeviceSchema[],
  ): Tablet[] | null => {
    const known = [...new Set(some.flatMap(recall)), ...told];
    const tablets = some.map(({ tablet }) => tablet);
    return known.length > 0 ? conformToSeries(tablets, known, conversion) : null;
  };
  const withTablets = (tablets: Tablet[] | null): readonly PlacedTablet[] =>
    tablets ? placed.map((it, at) => ({ ...it, tablet: tablets[at] })) : placed;
  try {
    return withTablets(conform(placed, actual));
  } catch (error) {
    if (!(error instanceof HeadraceError)) throw error;
  }
  // Only a region may say that a value does not fit: the series may have been widened since.
  for (const one of placed) {
    try {
      conform([one], []);
    } catch {
      if (one.tablet.model === "tree") devicesOf(one.database)?.delete(one.tablet.device);
    }
  }
  return withTablets(conform(placed, actual));
}
