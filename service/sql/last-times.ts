import type { DeviceScan } from "../../core/data-source.ts";
import type { TimeRange } from "../../core/time.ts";
import type { FoundDevice } from "../regions.ts";
import { RegionReader } from "./reader.ts";
import type { Session } from "./session.ts";

async function lastTimesOf(
  scan: DeviceScan,
  fields: string[],
  range: TimeRange,
): Promise<Map<string, bigint>> {
  const times = new Map<string, bigint>();
  for await (const stretch of scan.stretches({ fields, range, descending: true })) {
    const note = (name: string, time: bigint | undefined): void => {
      if (time !== undefined && !times.has(name)) times.set(name, time);
    };
    if (stretch.summary)
      for (const field of stretch.summary.fields) note(field.name, field.range.end);
    else {
      const { timestamps, columns } = await stretch.read();
      for (const { name, nulls } of columns)
        note(name, timestamps[nulls?.lastIndexOf(0) ?? timestamps.length - 1]);
    }
    if (fields.every((name) => times.has(name))) break;
  }
  return times;
}

/** By path, the last time in `range` at which each series has a value, if it has any. */
export async function lastTimes(
  { env, replica }: Session,
  devices: readonly FoundDevice[],
  range: TimeRange,
): Promise<Map<string, bigint>> {
  const times = new Map<string, bigint>();
  const reader = new RegionReader(
    env,
    [...new Set(devices.map(({ database }) => database))],
    replica,
  );
  try {
    const scanOf = await reader.tree(
      devices.map(({ device }) => device),
      range,
    );
    for (const { device, series } of devices) {
      const fields = series.flatMap(({ name, view }) => (view ? [] : name));
      for (const [name, time] of await lastTimesOf(scanOf(device), fields, range))
        times.set(`${device}.${name}`, time);
    }
  } finally {
    reader.close();
  }
  return times;
}
