import type { DeviceAttributes } from "../core/device.ts";

// A table's devices on their way to a query, a line of JSON each. As objects they would take ten
// times the memory, and a query holds a page of each of its regions at once.

/** Some of a table's devices, in `compareDevices` order. It may be empty without being the last. */
export interface DevicePage {
  readonly devices: string;
  /** The sort key from which the next page starts; null when there is none. */
  readonly next: string | null;
}

export function encodeDeviceList(devices: readonly DeviceAttributes[], stamps = false): string {
  return devices
    .map(({ device, values }) =>
      JSON.stringify([device, ...(stamps ? values : values.map((it) => it.slice(0, 2)))]),
    )
    .join("\n");
}

export function* decodeDeviceList(list: string): Generator<DeviceAttributes> {
  for (let start = 0, end = 0; start < list.length; start = end + 1) {
    end = list.indexOf("\n", start);
    if (end < 0) end = list.length;
    const [device, ...values] = JSON.parse(list.slice(start, end));
    yield { device, values };
  }
}
