import type { DeviceAttributes } from "../core/device.ts";

// A table's devices on their way to a query, a line of JSON each. As objects they would take ten
// times the memory, and a query holds those of all its regions at once.

/** Stamps are left out. */
export function encodeDeviceList(devices: readonly DeviceAttributes[]): string {
  return devices
    .map(({ device, values }) =>
      JSON.stringify([device, ...values.map(([name, value]) => [name, value])]),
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
