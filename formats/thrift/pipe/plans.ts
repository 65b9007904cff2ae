/** What a DataNode sends one by one apart from writes: deletions, and changes of series and devices. */
import type { DeviceSchema, SeriesSchema } from "../../../core/catalog/schema.ts";
import { canonicalDevice, partPath, splitPath } from "../../../core/path.ts";
import { storeRange } from "../../../core/time.ts";
import { quoteString } from "../../sql/print.ts";
import { compressionOf, encodingOf } from "../../tsfile/codes.ts";
import { readAssignment, readFilters, readRest } from "./conditions.ts";
import { readMod } from "./mods.ts";
import { type Pairs, PipeReader, unsupported } from "./reader.ts";
import { changing, type Step, type StepOf, treeStatement } from "./steps.ts";

export const NODE = {
  createSeries: 19,
  alterSeries: 21,
  createAligned: 22,
  createMany: 39,
  deletePoints: 44,
  createOnWrite: 52,
  activate: 53,
  activateManyOnWrite: 68,
  createManyOnWrite: 69,
  activateMany: 72,
  createView: 73,
  alterView: 78,
  setAttributes: 902,
  update: 907,
  deleteRows: 2003,
};
const OBJECT = { binary: 4, string: 6, null: 8, none: 9 };
const OF_VIEW = 255;
/** Keeps a step within what one region stores at once. */
export const ITEMS_PER_STEP = 500;

export function refuseViews(): never {
  unsupported(
    "a view of series",
    "Create the views here with SQL, and give the pipe 'inclusion.exclusion'='schema.timeseries.view'",
  );
}

export function* inParts<T>(items: readonly T[], size = ITEMS_PER_STEP): Generator<T[]> {
  for (let at = 0; at < items.length; at += size) yield items.slice(at, at + size);
}

function unlessEmpty(pairs: Pairs | null | undefined): Pairs | undefined {
  return pairs && Object.keys(pairs).length > 0 ? pairs : undefined;
}

export function labelled(
  series: SeriesSchema,
  alias?: string | null,
  tags?: Pairs | null,
  attributes?: Pairs | null,
): SeriesSchema {
  return {
    ...series,
    alias: alias ?? undefined,
    tags: unlessEmpty(tags),
    attributes: unlessEmpty(attributes),
  };
}

/** Gathers series into steps of a bounded size. */
export function* creating(devices: Iterable<DeviceSchema>): Generator<Step> {
  let held: DeviceSchema[] = [];
  let count = 0;
  const step = (): Step => {
    const database = splitPath(held[0].device).slice(0, 2).join(".");
    return changing({ kind: "create-series", database, devices: held });
  };
  for (const device of devices) {
    for (const series of inParts(device.series)) {
      if (count + series.length > ITEMS_PER_STEP) {
        yield step();
        [held, count] = [[], 0];
      }
      held.push({ ...device, series });
      count += series.length;
    }
  }
  if (held.length > 0) yield step();
}

/** Behind a byte that is 1 when it is there, and tells null from empty otherwise. */
function optional<T>(from: PipeReader, read: () => T): T | undefined {
  return from.flag() ? read() : undefined;
}

function readGroup(from: PipeReader): SeriesSchema[] {
  const names = from.items(() => from.text());
  const types = names.map(() => from.type());
  const encodings = names.map(() => encodingOf(from.u8()));
  const compressions = names.map(() => compressionOf(from.u8()));
  const aliases = optional(from, () => names.map(() => from.textOrNull()));
  const tags = optional(from, () => names.map(() => from.pairs()));
  const attributes = optional(from, () => names.map(() => from.pairs()));
  return names.map((name, at) => {
    const series = {
      name,
      type: types[at],
      encoding: encodings[at],
      compression: compressions[at],
    };
    return labelled(series, aliases?.[at], tags?.[at], attributes?.[at]);
  });
}

function readOneSeries(from: PipeReader): DeviceSchema {
  const [device, name] = partPath(from.text());
  const type = from.type();
  const storage = { encoding: encodingOf(from.u8()), compression: compressionOf(from.u8()) };
  const alias = optional(from, () => from.text());
  const [, tags, attributes] = from.list(3, () => optional(from, () => from.pairs()));
  return {
    device,
    aligned: false,
    series: [labelled({ name, type, ...storage }, alias, tags, attributes)],
  };
}

function printPairs(pairs: readonly [string, string | null][]): string {
  return pairs.map(([key, value]) => `${quoteString(key)}=${quoteString(value ?? "")}`).join(", ");
}

function readAlteration(from: PipeReader): Step {
  const path = canonicalDevice(from.text());
  const kind = from.u8();
  if (kind === OF_VIEW) refuseViews();
  const alias = optional(from, () => from.text());
  const [pairs, tags, attributes] = from.list(3, () => optional(from, () => from.entries()) ?? []);
  // In earlier releases the length of the node's id comes here, whose first byte is 0.
  const type = optional(from, () => from.type());
  const [[key, renamed] = ["", ""]] = pairs;
  const upserts = [
    alias === undefined ? "" : `ALIAS=${alias}`,
    tags.length > 0 ? `TAGS(${printPairs(tags)})` : "",
    attributes.length > 0 ? `ATTRIBUTES(${printPairs(attributes)})` : "",
  ];
  // What is added goes as an upsert, so that a repeat does no harm.
  const edit =
    [
      `RENAME ${quoteString(key)} TO ${quoteString(renamed ?? "")}`,
      `SET ${printPairs(pairs)}`,
      `DROP ${pairs.map(([name]) => quoteString(name)).join(", ")}`,
      `UPSERT TAGS(${printPairs(pairs)})`,
      `UPSERT ATTRIBUTES(${printPairs(pairs)})`,
      `UPSERT ${upserts.join(" ")}`,
      `SET DATA TYPE ${type}`,
    ][kind] ?? from.refuse("alters a series in an unknown way");
  return treeStatement(`ALTER TIMESERIES ${path} ${edit}`);
}

function readObject(from: PipeReader): string | null {
  const kind = from.u8();
  if (kind === OBJECT.null || kind === OBJECT.none) return null;
  if (kind === OBJECT.binary || kind === OBJECT.string) return from.text();
  return from.refuse("holds a tag or an attribute that is no text");
}

export function settingAttributes(
  database: string,
  table: string,
  all: StepOf<"set-attributes">["devices"],
): Step[] {
  const some = all.filter(({ values }) => values.length > 0);
  return Array.from(inParts(some), (devices) => ({
    kind: "set-attributes",
    database,
    table,
    devices,
  }));
}

function readAttributes(from: PipeReader): Step[] {
  const [database, table] = [from.text(), from.text()];
  const ids = from.items(() => from.items(() => readObject(from)));
  const names = from.items(() => from.text());
  const devices = ids.map((tags) => ({
    tags,
    values: names.flatMap((name): [string, string][] => {
      const value = readObject(from);
      return value === null ? [] : [[name, value]];
    }),
  }));
  return settingAttributes(database, table, devices);
}

function readRowDeletions(from: PipeReader): Step[] {
  const mods = from.list(from.svarint(), () => readMod(from));
  const database = from.varText();
  return mods.flatMap((mod) => {
    if (!("table" in mod) || mod.columns.length > 0) from.refuse("deletes other things than rows");
    const { table } = mod;
    const range = storeRange(mod.range);
    return Array.from(
      inParts(mod.matches),
      (matches): Step => ({ kind: "delete-rows", database, table, matches, range }),
    );
  });
}

export function activating(all: readonly string[]): Step[] {
  return Array.from(inParts(all), (devices) => ({ kind: "activate-template", devices }));
}

function readNode(from: PipeReader, kind: number): Step[] {
  const create = (devices: readonly DeviceSchema[]): Step[] => [...creating(devices)];
  // The numbers of the template and of its level mean something only at the sender.
  const activated = (): string => {
    const device = from.path();
    from.take(8);
    return device;
  };
  switch (kind) {
    case NODE.deletePoints: {
      const all = from.items(() => from.path());
      const range = storeRange({ start: from.i64(), end: from.i64() });
      return Array.from(inParts(all, 200), (patterns) => ({
        kind: "delete-points",
        patterns,
        range,
      }));
    }
    case NODE.deleteRows:
      return readRowDeletions(from);
    case NODE.createSeries:
      return create([readOneSeries(from)]);
    case NODE.createAligned:
      return create([{ device: from.text(), aligned: true, series: readGroup(from) }]);
    case NODE.createMany:
      return create(
        from.items(() => ({ device: from.path(), aligned: false, series: readGroup(from) })),
      );
    case NODE.createOnWrite:
      return create([{ device: from.path(), series: readGroup(from), aligned: from.flag() }]);
    case NODE.createManyOnWrite:
      return create(
        from.items(() => ({ device: from.path(), aligned: from.flag(), series: readGroup(from) })),
      );
    case NODE.activate:
      return activating([activated()]);
    case NODE.activateMany:
    case NODE.activateManyOnWrite:
      return activating(from.items(activated));
    case NODE.setAttributes:
      return readAttributes(from);
    case NODE.createView:
    case NODE.alterView:
      return refuseViews();
    default:
      return unsupported(`a change of kind ${kind}`, "Leave schema out of the pipe's inclusion");
  }
}

/** The body of a request of the type `plan`. */
export function readPlan(body: Uint8Array): Step[] {
  const from = new PipeReader(body, "the change");
  const kind = from.i16();
  // What follows these two differs between releases, and has no bearing here.
  if (kind === NODE.alterSeries) return [readAlteration(from)];
  if (kind === NODE.update) {
    const [database, table] = [from.text(), from.text()];
    const condition = readRest(from, readFilters(from));
    const values = from.items(() => readAssignment(from));
    return [{ kind: "update", database, table, condition, values }];
  }
  const steps = readNode(from, kind);
  from.endOfNode();
  return steps;
}
