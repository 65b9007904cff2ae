import type { TableSchema } from "../../core/catalog/schema.ts";
import type { Attribute } from "../../core/device.ts";
import { compareDevices, type DeviceId, treeDeviceId } from "../../core/device.ts";
import { rowsByDevice, TableLayouts } from "../../core/device-rows.ts";
import { hasValues } from "../../core/rows.ts";
import { compareAt, NO_ROW, stampAt } from "../../core/stamp.ts";
import {
  type Column,
  pickRows,
  type Rows,
  stampsIn,
  type TableTablet,
  type Tablet,
  timeRangeOf,
} from "../../core/tablet.ts";
import { type Deletions, erase, touches } from "./deletions.ts";
import type { Part } from "./merge.ts";

const DEVICE_BYTES = 400;
const PART_BYTES = 130;

export interface LogPart extends Part {
  readonly index: number;
}

export interface GatheredDevice {
  readonly id: DeviceId;
  aligned: boolean;
  /** In the order written, later deletions applied. */
  parts: LogPart[];
  /** By name. */
  attributes?: Map<string, Attribute>;
}

/** As `rowsByDevice` gives them. */
export type PickedRows = Iterable<readonly [key: string, rows: { id: DeviceId; picks: number[] }]>;

function lastValue(
  tablet: Tablet,
  column: Column,
  picks: readonly number[],
): Attribute | undefined {
  const row = picks.findLast((pick) => !column.nulls?.[pick]);
  if (row === undefined) return undefined;
  return [column.name, column.values[row] as string, stampAt(stampsIn(tablet, column), row)];
}

/** Sorts tablets out by device without copying a value, unless a deletion touches it. */
export class DeviceGatherer {
  readonly layouts = new TableLayouts();
  readonly #schemas: ReadonlyMap<string, Pick<TableSchema, "columns">>;
  readonly #deletions: Deletions;
  readonly #devices = new Map<string, GatheredDevice>();
  #partCount = 0;

  constructor(tables: readonly Pick<TableSchema, "name" | "columns">[], deletions: Deletions) {
    this.#schemas = new Map(tables.map((table) => [table.name, table]));
    this.#deletions = deletions;
  }

  /** Tablets come in the order of their log `index`. Of a table's, it takes `only` these rows. */
  add(tablet: Tablet, index: number, origin: number, only?: PickedRows): void {
    if (tablet.timestamps.length === 0) return;
    if (tablet.model === "table") this.#addTable(tablet, index, origin, only);
    else {
      const device = this.#device(tablet.device, () => treeDeviceId(tablet.device));
      device.aligned = tablet.aligned;
      this.#addPart(device, { rows: tablet, index, origin }, null);
    }
  }

  #addTable(tablet: TableTablet, index: number, origin: number, only?: PickedRows): void {
    const { table, timestamps, stamps } = tablet;
    if (this.#deletions.dropsTable(table, index)) return;
    const columns = tablet.columns.filter(
      (column) =>
        (column.category === "TAG" || hasValues(column)) &&
        !this.#deletions.dropsColumn(table, column.name, index),
    );
    const schemaTags = this.#schemas.get(table)?.columns.filter((c) => c.category === "TAG");
    const declared = columns.map((column) => this.#deletions.retyped(table, column, index));
    this.layouts.add(table, [...(schemaTags ?? []), ...declared]);
    const tags = this.layouts.tagsOf(table);
    const rows: Rows = {
      timestamps,
      stamps,
      columns: columns.filter((c) => c.category === "FIELD"),
    };
    const attributes = columns.filter((column) => column.category === "ATTRIBUTE");
    const devices = only ?? rowsByDevice({ ...tablet, columns }, tags);
    const hasNonRows = stamps?.includes(NO_ROW[0]);
    for (const [key, { id, picks }] of devices) {
      if (this.#deletions.dropsDevice(id, tags, index)) continue;
      const device = this.#device(key, () => id);
      for (const column of attributes) {
        const value = lastValue(tablet, column, picks);
        if (!value || this.#deletions.erasesAttribute(id, tags, value, index)) continue;
        device.attributes ??= new Map();
        device.attributes.set(column.name, value);
      }
      const real = hasNonRows ? picks.filter((row) => compareAt(stamps, row, NO_ROW) > 0) : picks;
      if (real.length === 0) continue;
      // A copy has none of the spare room that a grown array keeps.
      const shared = real.length < timestamps.length ? real.slice() : undefined;
      this.#addPart(device, { rows, picks: shared, index, origin }, tags);
    }
  }

  #device(key: string, idOf: () => DeviceId): GatheredDevice {
    let device = this.#devices.get(key);
    if (!device) {
      device = { id: idOf(), aligned: true, parts: [] };
      this.#devices.set(key, device);
    }
    return device;
  }

  #addPart(device: GatheredDevice, part: LogPart, tags: readonly string[] | null): void {
    const erasure = this.#deletions.erasureOf(device.id, tags, part.index);
    if (!erasure) {
      this.#keep(device, part);
      return;
    }
    const own = part.picks ? pickRows(part.rows, part.picks) : part.rows;
    const touched = touches(erasure, own.columns, timeRangeOf(own.timestamps));
    const rows = touched ? erase(own, erasure) : own;
    if (rows.timestamps.length > 0 && (tags !== null || rows.columns.length > 0)) {
      this.#keep(device, touched ? { ...part, rows, picks: undefined } : part);
    }
  }

  #keep(device: GatheredDevice, part: LogPart): void {
    // Where devices are many, most have one part, and a first push makes room for seventeen.
    if (device.parts.length === 0) device.parts = [part];
    else device.parts.push(part);
    this.#partCount++;
  }

  /** About the memory taken beside the tablets, which rows that each name a device can dwarf. */
  get overheadBytes(): number {
    return this.#devices.size * DEVICE_BYTES + this.#partCount * PART_BYTES;
  }

  /** In TsFile's order. A device whose rows were all deleted is here too, with no parts. */
  devices(): GatheredDevice[] {
    return [...this.#devices.values()].sort((a, b) => compareDevices(a.id, b.id));
  }
}
