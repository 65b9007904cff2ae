/** A schema region as it was when a pipe began: its series, or its tables' devices. */
import type { DeviceSchema, SeriesSchema } from "../../../core/catalog/schema.ts";
import { SERIES_BYTES_MAX } from "../../../core/limits.ts";
import { canonicalDevice, canonicalMeasurement } from "../../../core/path.ts";
import type { Seal } from "./envelope.ts";
import {
  activating,
  creating,
  ITEMS_PER_STEP,
  labelled,
  NODE,
  refuseViews,
  settingAttributes,
} from "./plans.ts";
import { DEPTH_MAX, type Pairs, PipeReader } from "./reader.ts";
import { type SnapshotScope, scopeOfSeal } from "./snapshot-scope.ts";
import type { Step, StepOf } from "./steps.ts";

const KIND = {
  inner: 0,
  database: 1,
  series: 2,
  device: 3,
  databaseDevice: 4,
  view: 5,
  tableDevice: 6,
};
/** IoTDB's `tag_attribute_total_size`. Labels that take more go on in further blocks. */
const LABEL_BLOCK_BYTES = 700;
const LABEL_BYTES_MAX = 2 * SERIES_BYTES_MAX;
/** Devices whose steps are made together. */
const DEVICES_AT_ONCE = ITEMS_PER_STEP;

export interface SeriesSnapshot {
  readonly tree: Uint8Array;
  /** Reads the file of tags and attributes, which is many times as large. It may give fewer bytes. */
  labels(offset: number, length: number): Uint8Array;
  readonly attributes: Uint8Array;
}

interface Node {
  /** Below the database. A table's null tag has no name. */
  readonly path: readonly (string | null)[];
  readonly aligned?: boolean;
  readonly usesTemplate?: boolean;
  /** The place of a table device's attributes in their file, or -1. */
  readonly attributesAt?: number;
  readonly series: SeriesSchema[];
  childrenLeft: number;
}

function readLabels({ labels }: SeriesSnapshot, offset: number): [Pairs, Pairs] {
  const what = "the file of tags";
  let from = new PipeReader(labels(offset, LABEL_BYTES_MAX), what);
  const blocks = -from.i32();
  if (blocks > 1) {
    if (blocks * LABEL_BLOCK_BYTES > LABEL_BYTES_MAX) from.refuse("holds too many for one series");
    const whole = new Uint8Array(blocks * LABEL_BLOCK_BYTES);
    whole.set(from.buffer.subarray(0, LABEL_BLOCK_BYTES));
    from = new PipeReader(whole, what);
    from.i32();
    for (let block = 1; block < blocks; block++)
      whole.set(labels(from.offset(), LABEL_BLOCK_BYTES), block * LABEL_BLOCK_BYTES);
  } else from.at = 0;
  return [from.pairs(), from.pairs()];
}

/** Null for one that is being dropped. */
function readSeries(from: PipeReader, snapshot: SeriesSnapshot): SeriesSchema | null {
  const name = from.text();
  const series = { ...from.measurement(), name };
  const [alias, offset, isDropped] = [from.textOrNull(), Number(from.i64()), from.flag()];
  if (isDropped) return null;
  return offset < 0
    ? labelled(series, alias)
    : labelled(series, alias, ...readLabels(snapshot, offset));
}

function readNode(from: PipeReader, kind: number, parent: Node | undefined): Node {
  const childrenLeft = from.count();
  const name = from.textOrNull();
  if (parent && parent.path.length > DEPTH_MAX) from.refuse("nests too deep");
  const node = { path: parent ? [...parent.path, name] : [], series: [], childrenLeft };
  if (kind === KIND.tableDevice) return { ...node, attributesAt: from.i32() };
  if (kind > KIND.tableDevice) from.refuse("holds an unknown kind of node");
  // A template's number is below -1 while it is being deactivated.
  const usesTemplate = [from.i32() >= -1, from.flag()].every(Boolean);
  const isDevice = kind === KIND.device || kind === KIND.databaseDevice;
  return isDevice ? { ...node, usesTemplate, aligned: from.flag() } : node;
}

/** Each node with its series, after all below it. */
function* nodesOf(snapshot: SeriesSnapshot): Generator<Node> {
  const from = new PipeReader(snapshot.tree, "the snapshot of series");
  // Its version.
  from.u8();
  const open = [readNode(from, from.u8(), undefined)];
  for (let node = open.at(-1); node; node = open.at(-1)) {
    if (node.childrenLeft-- === 0) {
      open.pop();
      yield node;
      continue;
    }
    const kind = from.u8();
    if (kind === KIND.view) refuseViews();
    if (kind !== KIND.series) open.push(readNode(from, kind, node));
    else {
      const series = readSeries(from, snapshot);
      if (series) node.series.push(series);
    }
  }
}

function* inGroups<T>(items: Iterable<T>): Generator<T[]> {
  let group: T[] = [];
  for (const item of items) {
    if (group.push(item) < DEVICES_AT_ONCE) continue;
    yield group;
    group = [];
  }
  yield group;
}

function* treeSteps(
  snapshot: SeriesSnapshot,
  database: string,
  { tree, includes }: SnapshotScope,
): Generator<Step> {
  for (const nodes of inGroups(nodesOf(snapshot))) {
    const devices: DeviceSchema[] = [];
    const activated: string[] = [];
    for (const { path, aligned = false, usesTemplate, series: all } of nodes) {
      const device = canonicalDevice([database, ...path].join("."));
      const series = all.filter(({ name }) => tree.hasSeries(device, canonicalMeasurement(name)));
      devices.push({ device, aligned, series });
      if (usesTemplate && tree.mayTouch("tree", device)) activated.push(device);
    }
    if (includes(NODE.createSeries)) yield* creating(devices);
    if (includes(NODE.activate)) yield* activating(activated);
  }
}

function* tableSteps(
  snapshot: SeriesSnapshot,
  database: string,
  scope: SnapshotScope,
): Generator<Step> {
  if (!scope.includes(NODE.setAttributes) || snapshot.attributes.length === 0) return;
  const from = new PipeReader(snapshot.attributes, "the snapshot of attributes");
  const starts = from.items(() => {
    const start = from.at;
    from.entries();
    return start;
  });
  for (const nodes of inGroups(nodesOf(snapshot))) {
    const tables = new Map<string, StepOf<"set-attributes">["devices"]>();
    for (const { path, attributesAt = -1 } of nodes) {
      const [table, ...tags] = path;
      if (attributesAt < 0 || !table || !scope.table.hasTable(database, table)) continue;
      from.at = starts[attributesAt] ?? from.refuse("lacks a device");
      const devices = tables.get(table) ?? [];
      tables.set(table, devices);
      devices.push({ tags, values: Object.entries(from.pairs()) });
    }
    for (const [table, devices] of tables) yield* settingAttributes(database, table, devices);
  }
}

export function* readSeriesSnapshot(
  snapshot: SeriesSnapshot,
  parameters: Seal["parameters"],
): Generator<Step> {
  const scope = scopeOfSeal(parameters);
  const { Database: database = "" } = parameters;
  if (database.startsWith("root.")) yield* treeSteps(snapshot, database, scope);
  else yield* tableSteps(snapshot, database, scope);
}
