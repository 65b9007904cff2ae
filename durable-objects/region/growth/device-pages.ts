import type { DeviceSchema } from "../../../core/catalog/schema.ts";
import type { DeviceAttributes } from "../../../core/device.ts";
import { keyPast, sortKeyOf } from "../../../core/device-order.ts";
import { ALL_PATHS } from "../../../core/pattern/path-pattern.ts";
import type { Settings } from "../../../core/settings.ts";
import { decodeDeviceList } from "../../../formats/device-list.ts";
import { survivingDevices } from "../../../storage/files/attributes.ts";
import { Deletions } from "../../../storage/scan/deletions.ts";
import type { RegionContents } from "../conflict-check.ts";
import type { SeriesStore } from "../series.ts";

/** Where a walk over a region's devices goes on: at a page of series, or at a sort key. */
export type DevicePlace = string | null;

/** What the region keeps of some devices beside their cells, as it is now. */
export interface DevicePage {
  readonly series: readonly DeviceSchema[];
  readonly attributes: readonly DeviceAttributes[];
  /** Null after the last. */
  readonly after: DevicePlace;
}

interface DeviceHost extends RegionContents {
  readonly series: SeriesStore;
  readonly settings: Settings;
}

const DEVICES_PER_ITEM = 8;

/** Of a table's devices, it has those that were flushed. No deletion is pending for any of them. */
export function devicesAfter(host: DeviceHost, after: DevicePlace): DevicePage {
  const { database, files, series, settings } = host;
  if (database.model === "tree") {
    const page = series.list([ALL_PATHS], after);
    return { series: page.devices, attributes: [], after: page.after };
  }
  const limit = DEVICES_PER_ITEM * settings.tuning.pageItems;
  const from = after ?? "";
  const [table, following] = database.tables
    .map(({ name }) => ({ name, key: sortKeyOf([name]) }))
    .filter(({ key }) => from < keyPast(key))
    .sort((a, b) => (a.key < b.key ? -1 : 1));
  if (!table) return { series: [], attributes: [], after: null };
  const page = files.devices({ table: table.name, from, limit, stamps: true });
  const stored = [...decodeDeviceList(page.devices)];
  const deletions = Deletions.of(files.tombstones);
  const attributes = survivingDevices(database, stored, deletions, files.flushedIndex);
  return { series: [], attributes, after: page.next ?? following?.key ?? null };
}
