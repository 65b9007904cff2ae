import type { DeviceSchema } from "../catalog/schema.ts";

/** Those of the `created` series that still exist as they were, so that sending them late revives none. */
export function stillAmong(
  created: readonly DeviceSchema[],
  existing: readonly DeviceSchema[],
): DeviceSchema[] {
  const types = new Map(
    existing.flatMap(({ device, series }) => series.map((it) => [`${device}.${it.name}`, it.type])),
  );
  return created.flatMap((one) => {
    const series = one.series.filter(
      ({ name, type }) => types.get(`${one.device}.${name}`) === type,
    );
    return series.length > 0 ? { ...one, series } : [];
  });
}
