import { type DeviceId, deviceKey, tableDeviceId, treeDeviceId } from "./device.ts";
import { type ColumnSchema, cellAt, type TableTablet, type Tablet } from "./tablet.ts";

export function tagNames(columns: readonly ColumnSchema[]): string[] {
  return columns.filter(({ category }) => category === "TAG").map(({ name }) => name);
}

/** A table as a TsFile declares it: its TAG columns in order, then FIELD columns. */
export interface FileTable {
  readonly name: string;
  readonly columns: ColumnSchema[];
}

/** Collects the tables that a file must declare. Tags keep the order of their first mention. */
export class TableLayouts {
  readonly #tables = new Map<string, Map<string, ColumnSchema>>();

  add(table: string, columns: readonly ColumnSchema[]): void {
    const known = this.#tables.get(table) ?? new Map<string, ColumnSchema>();
    this.#tables.set(table, known);
    for (const { name, type, category } of columns) {
      if (category !== "ATTRIBUTE") known.set(name, { name, type, category });
    }
  }

  tagsOf(table: string): string[] {
    return tagNames([...(this.#tables.get(table)?.values() ?? [])]);
  }

  list(): FileTable[] {
    const rank = (column: ColumnSchema): number => Number(column.category !== "TAG");
    return [...this.#tables].map(([name, columns]) => ({
      name,
      columns: [...columns.values()].sort((a, b) => rank(a) - rank(b)),
    }));
  }
}

/** The rows of each device in a tablet, by `deviceKey`. `tags` are the table's, in order. */
export function rowsByDevice(
  tablet: TableTablet,
  tags: readonly string[],
): Map<string, { id: DeviceId; picks: number[] }> {
  const columns = tags.map((name) => tablet.columns.find((column) => column.name === name));
  const present = columns.filter((column) => column !== undefined);
  const repeats = (row: number): boolean => {
    for (const { values, nulls } of present) {
      if (values[row] !== values[row - 1] || (nulls && nulls[row] !== nulls[row - 1])) return false;
    }
    return true;
  };
  const devices = new Map<string, { id: DeviceId; picks: number[] }>();
  let picks: number[] = [];
  for (let row = 0; row < tablet.timestamps.length; row++) {
    if (row === 0 || !repeats(row)) {
      const values = columns.map((tag) => (tag ? (cellAt(tag, row) as string | null) : null));
      const id = tableDeviceId(tablet.table, values);
      const key = deviceKey(id);
      const device = devices.get(key) ?? { id, picks: [] };
      devices.set(key, device);
      picks = device.picks;
    }
    picks.push(row);
  }
  return devices;
}

/** One device's rows in one tablet. */
export interface DevicePart {
  /** Which of the tablets. */
  readonly at: number;
  readonly picks: readonly number[];
}

export interface WrittenDevice {
  readonly id: DeviceId;
  /** In the order written. */
  readonly parts: DevicePart[];
}

/** The rows of one database's tablets by `deviceKey`. `tagsOf` names a table's tags in order. */
export function writtenDevices(
  tablets: readonly Tablet[],
  tagsOf: (tablet: TableTablet) => readonly string[],
): Map<string, WrittenDevice> {
  const devices = new Map<string, WrittenDevice>();
  const add = (key: string, id: DeviceId, part: DevicePart): void => {
    if (!devices.get(key)?.parts.push(part)) devices.set(key, { id, parts: [part] });
  };
  tablets.forEach((tablet, at) => {
    if (tablet.model === "table") {
      for (const [key, { id, picks }] of rowsByDevice(tablet, tagsOf(tablet)))
        add(key, id, { at, picks });
      return;
    }
    const id = treeDeviceId(tablet.device);
    const picks = new Array<number>(tablet.timestamps.length);
    for (let row = 0; row < picks.length; row++) picks[row] = row;
    add(deviceKey(id), id, { at, picks });
  });
  return devices;
}
