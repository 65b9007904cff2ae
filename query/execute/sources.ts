import type { DataSource, DeviceScan, QueryReader } from "../../core/data-source.ts";
import { type DeviceId, tableDeviceId } from "../../core/device.ts";
import { joinTagValues, type TagValues } from "../../core/device-order.ts";
import { hull, timeRangeOf, valuesAllowed } from "../expression/bounds.ts";
import type { Plan, Scan, TreeData } from "../plan/plan.ts";
import { scansIn } from "../plan/shape.ts";
import type { Sources } from "./run.ts";

/** So many devices are likely to be spread over every region in any case. */
const NAMED_DEVICES_MAX = 1024;

/** What the scan's filter leaves of each tag. */
export function tagsAllowed({ tags, filter }: Pick<Scan, "tags" | "filter">): TagValues {
  return tags.map((tag) => {
    const values = valuesAllowed(filter, tag);
    return values?.every((it) => it === null || typeof it === "string") ? values : null;
  });
}

/** Devices among which are all that the scan selects; null unless its filter settles every tag. */
export function namedDevices(
  { tags, filter }: Pick<Scan, "tags" | "filter">,
  table: string,
): DeviceId[] | null {
  let tuples: (string | null)[][] = [[]];
  for (const tag of tags) {
    const values = valuesAllowed(filter, tag);
    if (!values || tuples.length * values.length > NAMED_DEVICES_MAX) return null;
    tuples = tuples.flatMap((tuple) => values.map((value) => [...tuple, value as string | null]));
  }
  return tuples.map((tuple) => tableDeviceId(table, tuple));
}

function tableOf({ source }: Scan): [database: string, table: string] | null {
  return source.kind === "table" && !source.schema.view
    ? [source.database, source.schema.name]
    : null;
}

export class OpenSources implements Sources {
  readonly #reader: QueryReader;
  /** By table. */
  readonly #scans = new Map<string, Scan[]>();
  readonly #tables = new Map<string, Promise<DataSource>>();
  readonly #trees = new Map<TreeData, Promise<(path: string) => DeviceScan>>();

  constructor(reader: QueryReader, plan: Plan) {
    this.#reader = reader;
    for (const scan of scansIn(plan).filter(tableOf)) {
      const key = JSON.stringify(tableOf(scan));
      this.#scans.set(key, [...(this.#scans.get(key) ?? []), scan]);
    }
  }

  table(scan: Scan): Promise<DataSource> {
    const [database, table] = tableOf(scan) as [string, string];
    const key = JSON.stringify([database, table]);
    const open = (): Promise<DataSource> => {
      const scans = this.#scans.get(key) as Scan[];
      const named = scans.map((it) => namedDevices(it, table));
      const range = hull(scans.map(({ filter, time }) => timeRangeOf(filter, time)));
      return this.#reader.table(
        database,
        table,
        named.every((it) => it !== null) ? named.flat() : null,
        range,
        joinTagValues(scans.map(tagsAllowed)),
      );
    };
    const source = this.#tables.get(key) ?? open();
    this.#tables.set(key, source);
    return source;
  }

  async device({ source }: Scan): Promise<DeviceScan> {
    const { path, data } = source as Extract<Scan["source"], { kind: "device" }>;
    const devices = this.#trees.get(data) ?? this.#reader.tree(data.paths, data.range);
    this.#trees.set(data, devices);
    return (await devices)(path);
  }

  /** For a statement that writes, so that it never reads a row of its own. */
  async openTables(): Promise<void> {
    for (const [scan] of this.#scans.values()) await this.table(scan);
  }
}
