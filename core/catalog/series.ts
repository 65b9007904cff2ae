import type { ColumnSchema, TabletHeader } from "../tablet.ts";
import { commonType } from "../value-rule.ts";
import type { DeviceSchema, SeriesSchema, Template } from "./schema.ts";
import { seriesByName } from "./templates.ts";

export interface SeriesComparison {
  /** The series that do not exist yet, each in a type that suits all its declarations. */
  readonly missing: readonly DeviceSchema[];
  /** For each device that was declared otherwise, how it is or is about to be. The later holds. */
  readonly conflicts: readonly DeviceSchema[];
}

export interface KnownDevice {
  readonly aligned: boolean;
  readonly series: ReadonlyMap<string, SeriesSchema>;
  /** The series that have an alias, by that. */
  readonly aliases?: ReadonlyMap<string, SeriesSchema>;
}

export function declaredBy(headers: readonly TabletHeader[]): DeviceSchema[] {
  return headers.flatMap((header) =>
    header.model === "tree"
      ? { device: header.device, aligned: header.aligned, series: header.columns }
      : [],
  );
}

/** A write to an alias or to a view is never so: its values belong under another name. */
function isAsDeclared(actual: SeriesSchema, declared: SeriesSchema): boolean {
  if (actual.name !== declared.name) return false;
  return actual.view === undefined ? actual.type === declared.type : declared.view !== undefined;
}

/** Holds what a write declares against what exists, and against its own earlier tablets. */
export function compareSeries(
  declared: readonly DeviceSchema[],
  find: (device: string) => KnownDevice | undefined,
  templateOf: (device: string) => Template | undefined = () => undefined,
): SeriesComparison {
  const missing = new Map<string, { aligned: boolean; series: Map<string, SeriesSchema> }>();
  const conflicts: DeviceSchema[] = [];
  for (const { device, aligned: declaredAligned, series } of declared) {
    const known = find(device);
    const template = templateOf(device);
    const aligned = (known ?? missing.get(device) ?? template)?.aligned ?? declaredAligned;
    const differing: SeriesSchema[] = [];
    const plan = (one: SeriesSchema): void => {
      const planned = missing.get(device) ?? { aligned, series: new Map() };
      missing.set(device, planned);
      planned.series.set(one.name, one);
    };
    // A device gets all of its template at once.
    if (template && !missing.has(device) && series.some(({ name }) => !known?.series.has(name))) {
      for (const one of template.series) if (!known?.series.has(one.name)) plan(one);
    }
    for (const one of series) {
      const stored =
        known?.series.get(one.name) ??
        known?.aliases?.get(one.name) ??
        (template && seriesByName(template).get(one.name));
      const actual = stored ?? missing.get(device)?.series.get(one.name);
      if (!actual) {
        const { category: _, ...own } = one as SeriesSchema & Partial<ColumnSchema>;
        plan(own);
      } else if (!isAsDeclared(actual, one)) {
        const settled = stored ?? { ...actual, type: commonType(actual.type, one.type) };
        if (!stored) plan(settled);
        differing.push(settled);
      }
    }
    // A view stores nothing, so it suits either alignment.
    const isMisaligned = aligned !== declaredAligned && !series.every(({ view }) => view);
    if (isMisaligned || differing.length > 0) {
      conflicts.push({ device, aligned, series: differing });
    }
  }
  return {
    missing: Array.from(missing, ([device, { aligned, series }]) => ({
      device,
      aligned,
      series: [...series.values()],
    })),
    conflicts,
  };
}

/** The same series in groups of at most `most`, each device's in order. */
export function inGroups(devices: readonly DeviceSchema[], most: number): DeviceSchema[][] {
  const groups: DeviceSchema[][] = [];
  let room = 0;
  for (const device of devices) {
    for (let at = 0; at < device.series.length; ) {
      if (room === 0) {
        groups.push([]);
        room = most;
      }
      const series = device.series.slice(at, at + room);
      groups[groups.length - 1].push({ ...device, series });
      at += series.length;
      room -= series.length;
    }
  }
  return groups;
}

export interface SeriesOptions {
  readonly byAlias?: boolean;
  /**
   * By "path" unless given, and by "device" as `compareDevices` has them. By "shape" only the first
   * such device is given of all that have the same series, and each pattern must end in one node.
   */
  readonly order?: "path" | "descending" | "device" | "shape";
  /** The most devices in a page. */
  readonly limit?: number;
  /**
   * The count of regions that the caller routes by. A first page is refused for any but the region's
   * own. Without it, devices that have moved away may be among those given.
   */
  readonly regionCount?: number;
}

/** It may be empty without being the last. */
export interface SeriesPage {
  readonly devices: readonly DeviceSchema[];
  /** Where the next page starts; null after the last. */
  readonly after: string | null;
}
