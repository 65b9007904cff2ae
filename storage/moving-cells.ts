/** The cells that a region hands to another, which came by one way. Each keeps its stamp. */

import { requireTable } from "../core/catalog/lookup.ts";
import type { Database } from "../core/catalog/schema.ts";
import type { DeviceAttributes, DeviceId } from "../core/device.ts";
import { treeDevicePath } from "../core/device.ts";
import { tagNames } from "../core/device-rows.ts";
import { assert } from "../core/errors.ts";
import { groupBy } from "../core/groups.ts";
import type { Origin } from "../core/log-entry.ts";
import { withoutEmptyColumns } from "../core/rows.ts";
import { NO_ROW, stampsOf } from "../core/stamp.ts";
import type { Tablet } from "../core/tablet.ts";
import type { PackedTablets } from "../formats/log-entry.ts";
import { packEntries } from "../formats/log-entry.ts";
import { OriginNumbers } from "./files/outputs.ts";
import type { Deletions } from "./scan/deletions.ts";
import { DeviceGatherer } from "./scan/devices.ts";
import { Merge } from "./scan/merge.ts";
import type { DeviceRows } from "./scan/table-tablets.ts";
import { batchesOf, tableTablet } from "./scan/table-tablets.ts";

export interface MovingCells {
  readonly origin: Origin;
  readonly entries: readonly PackedTablets[];
}

/** Any will do, since such a row is none. */
const NO_TIME = BigInt64Array.of(0n);

interface Load {
  readonly tablets: Tablet[];
  readonly tableRows: DeviceRows[];
}

/**
 * Sorts out by new region what an old one has read of its files, its log and its devices. All that
 * is added goes through `deletions`, so the result fits the schema as it is now.
 */
export class MovingDevices {
  readonly #database: Database;
  readonly #gatherer: DeviceGatherer;
  readonly #origins = new OriginNumbers();
  readonly #known: DeviceAttributes[] = [];

  constructor(database: Database, deletions: Deletions) {
    this.#database = database;
    this.#gatherer = new DeviceGatherer(database.tables, deletions);
  }

  /** In the order written. Deletions up to `index` have been applied, or came before it. */
  add(tablet: Tablet, index: number, origin: Origin): void {
    this.#gatherer.add(tablet, index, this.#origins.numberOf(origin));
  }

  /** A table's devices, which exist whether or not they have rows. No deletion is pending for them. */
  addDevices(devices: readonly DeviceAttributes[]): void {
    this.#known.push(...devices);
  }

  /** By the number of the region that `targetOf` gives. It gives null for a device that stays. */
  split(targetOf: (device: DeviceId) => number | null): Map<number, MovingCells[]> {
    const isTable = this.#database.model === "table";
    const loads = new Map<number, Map<number, Load>>();
    const loadOf = (target: number, origin: number): Load => {
      const ofTarget = loads.get(target) ?? new Map<number, Load>();
      const load = ofTarget.get(origin) ?? { tablets: [], tableRows: [] };
      loads.set(target, ofTarget.set(origin, load));
      return load;
    };
    const known = [...this.#known];
    for (const { id, aligned, parts, attributes } of this.#gatherer.devices()) {
      const target = targetOf(id);
      if (target === null) continue;
      if (isTable && (attributes || parts.length === 0))
        known.push({ device: id, values: [...(attributes?.values() ?? [])] });
      const merge = new Merge(parts, isTable, true);
      for (const [start, end] of merge.slices()) {
        for (const origin of new Set(parts.map((it) => it.origin))) {
          const rows = withoutEmptyColumns(merge.rows(start, end, origin));
          if (rows.timestamps.length === 0) continue;
          const { tablets, tableRows } = loadOf(target, origin);
          if (isTable) tableRows.push({ id, tags: this.#tagsOf(id), rows });
          else tablets.push({ model: "tree", device: treeDevicePath(id), aligned, ...rows });
        }
      }
    }
    for (const [target, devices] of groupBy(known, ({ device }) => targetOf(device))) {
      if (target === null) continue;
      loadOf(target, this.#origins.numberOf([])).tablets.push(...this.#withoutRows(devices));
    }
    return new Map(
      Array.from(loads, ([target, ofTarget]) => [
        target,
        Array.from(ofTarget, ([origin, load]) => this.#pack(origin, load)),
      ]),
    );
  }

  #tagsOf([table]: DeviceId): string[] {
    return tagNames(requireTable(this.#database, table as string).columns);
  }

  #withoutRows(devices: readonly DeviceAttributes[]): Tablet[] {
    const rows = { timestamps: NO_TIME, columns: [], stamps: stampsOf(NO_ROW) };
    const all = devices.map(({ device: id }) => ({ id, tags: this.#tagsOf(id), rows }));
    return batchesOf(all).map((batch) => tableTablet(this.#database, batch, devices));
  }

  #pack(origin: number, { tablets, tableRows }: Load): MovingCells {
    const ofTables = batchesOf(tableRows).map((batch) => tableTablet(this.#database, batch, []));
    const entries = packEntries([...ofTables, ...tablets]);
    assert(
      entries.every(({ writes }) => writes),
      "a cell is stamped once",
    );
    return { origin: this.#origins.originOf(origin), entries };
  }
}
