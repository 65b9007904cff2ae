import { z } from "zod";
import type { DeviceId } from "../../core/device.ts";
import { compareDevices } from "../../core/device.ts";
import { REGIONS_PER_DATABASE_MAX } from "../../core/limits.ts";
import type { Routing } from "../../core/region.ts";
import { regionOf } from "../../core/region.ts";
import { TIME_MAX, TIME_MIN } from "../../core/time.ts";

export const TIME = z
  .string()
  .regex(/^-?\d{1,19}$/, { error: "Give a time as a decimal string", abort: true })
  .refine((it) => BigInt(it) >= TIME_MIN && BigInt(it) <= TIME_MAX, "A time has 64 bits");

const PLACE = z.object({
  /** Of the database then. A scan goes region by region, so its order depends on that. */
  regionCount: z.int().min(1).max(REGIONS_PER_DATABASE_MAX).optional(),
  region: z.int(),
  device: z.array(z.string().nullable()),
  /** The device is done up to and including this time. */
  through: TIME.nullable(),
});

/** Where a scan goes on. It names data and not files, so a flush or a compaction cannot spoil it. */
export const CURSOR = PLACE.extend({
  databaseId: z.int(),
  table: z.string(),
  /** How far it had got in this table each time that the database grew. */
  earlier: z.array(PLACE).max(REGIONS_PER_DATABASE_MAX).optional(),
});
export type Cursor = z.infer<typeof CURSOR>;

/** After a growth a table's scan begins again, and leaves out what it had done. */
export function resumedIn({ regionCount }: Routing, cursor: Cursor): Cursor {
  const { databaseId, table, earlier = [], ...place } = cursor;
  if ((place.regionCount ?? regionCount) === regionCount) return cursor;
  const start = { regionCount, region: 0, device: [], through: null };
  return { databaseId, table, ...start, earlier: [...earlier, place] };
}

/** The time up to which a scan has done a device: null for none of it, and "all" for the whole. */
export function doneOf(routing: Routing, cursor: Cursor, device: DeviceId): string | null | "all" {
  let done: string | null = null;
  for (const place of [...(cursor.earlier ?? []), cursor]) {
    const region = place === cursor ? place.region : regionOf(device, routing, place.regionCount);
    const order = region - place.region || compareDevices(device, place.device);
    if (order < 0) return "all";
    if (order === 0) done = place.through ?? done;
  }
  return done;
}
