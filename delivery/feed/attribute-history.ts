// History repeats a device's attributes on its rows. But they outlive those rows, and a later row
// shows them again. So a history for another deployment ends with the attributes by themselves.
import type { Database, TableSchema } from "../../core/catalog/schema.ts";
import type { DeviceAttributes } from "../../core/device.ts";
import { sortKeyOf } from "../../core/device-order.ts";
import { tagNames } from "../../core/device-rows.ts";
import { isUnique, NO_ROW, OLDEST, stampsOf } from "../../core/stamp.ts";
import type { TableTablet } from "../../core/tablet.ts";
import { batchesOf, tableTablet } from "../../storage/scan/table-tablets.ts";

/** The devices of a table from one sort key through another. */
export interface AttributeStep {
  readonly table: string;
  readonly from: string;
  readonly through: string;
  /** Its receiver was restored, and may have set some of them itself. */
  readonly isReturned?: true;
}

export const ATTRIBUTE_STEP_DEVICES = 2048;

export function hasAttributes({ columns }: TableSchema): boolean {
  return columns.some(({ category }) => category === "ATTRIBUTE");
}

/** Only those that the receiver can tell for repeats, since most have come with their rows already. */
function stampedOnly(devices: readonly DeviceAttributes[]): DeviceAttributes[] {
  return devices.flatMap(({ device, values }) => {
    const stamped = values.filter(([, , stamp = OLDEST]) => isUnique(stamp));
    return stamped.length > 0 ? { device, values: stamped } : [];
  });
}

/** For a page of devices. Null when none of them has anything to send. */
export function attributeStep(
  { table, from }: Pick<AttributeStep, "table" | "from">,
  devices: readonly DeviceAttributes[],
): AttributeStep | null {
  const last = stampedOnly(devices).at(-1);
  return last ? { table, from, through: sortKeyOf(last.device) } : null;
}

/** A device with a tag that `database` lacks is newer, and comes with the log. `time` only has to pass any TTL. */
export function attributeTablets(
  database: Database,
  { table, through }: AttributeStep,
  devices: readonly DeviceAttributes[],
  time: bigint,
): TableTablet[] {
  const tags = tagNames(database.tables.find(({ name }) => name === table)?.columns ?? []);
  const own = stampedOnly(devices).filter(
    ({ device }) => device.length <= tags.length + 1 && sortKeyOf(device) <= through,
  );
  const rows = { timestamps: BigInt64Array.of(time), columns: [], stamps: stampsOf(NO_ROW) };
  return batchesOf(own.map(({ device: id }) => ({ id, tags, rows }))).map((batch) =>
    tableTablet(database, batch, own),
  );
}
