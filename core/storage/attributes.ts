import type { Deletions } from "./deletions.ts";
import type { GatheredDevice } from "./devices.ts";
import type { DeviceAttributes, Tombstone } from "./manifest.ts";
import type { FileStore } from "./store.ts";

/** What later deletions leave of a table's devices as of the log index `after`. */
export function survivingDevices(
  table: string,
  devices: readonly DeviceAttributes[],
  deletions: Deletions,
  after: number,
): DeviceAttributes[] {
  if (deletions.dropsTable(table, after)) return [];
  return devices.map(({ device, values }) => ({
    device,
    values: values.filter(([name]) => !deletions.dropsColumn(table, name, after)),
  }));
}

/**
 * Brings the stored devices up to the end of a flush, writing only those that change. The flushed
 * deletions come first: `written` holds nothing that was written before a deletion of it.
 */
export function storeAttributes(
  store: FileStore,
  tombstones: readonly Tombstone[],
  written: readonly GatheredDevice[],
): void {
  for (const { deletion } of tombstones) {
    if (deletion.model !== "table") continue;
    if (deletion.devices) store.deleteDevices(deletion.table);
    else if (deletion.column !== undefined) {
      for (const { device, values } of store.devices(deletion.table)) {
        const left = values.filter(([name]) => name !== deletion.column);
        if (left.length < values.length) store.putDevice({ device, values: left });
      }
    }
  }
  for (const { id, attributes = [] } of written) {
    const stored = store.device(id);
    const values = new Map(stored?.values);
    if (stored && [...attributes].every(([name, value]) => values.get(name) === value)) continue;
    store.putDevice({ device: id, values: [...new Map([...values, ...attributes])] });
  }
}
