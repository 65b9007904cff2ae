/** The devices of a scan: those of a table, those below a view's prefix, or the one of a path. */

import type { TableSchema } from "../../core/catalog/schema.ts";
import { compareDevices, type DeviceId } from "../../core/device.ts";
import { fail, quoted } from "../../core/errors.ts";
import { splitPath, textOf } from "../../core/path.ts";
import { canRetype } from "../../core/retype.ts";
import type { TimeRange } from "../../core/time.ts";
import {
  type Constant,
  constant,
  isNever,
  isTrue,
  substitute,
  type Typed,
} from "../expression/typed.ts";
import type { Scan } from "../plan/plan.ts";
import type { Run, ScannedDevice } from "./run.ts";

/** Without `attributes`, only the tags. */
export function labelValues(
  scan: Pick<Scan, "tags" | "attributes">,
  id: DeviceId,
  attributes?: ReadonlyMap<string, string>,
): Map<number, Constant> {
  const labels = new Map(
    scan.tags.map((tag, at) => [tag.id, constant(tag.type, id[at + 1] ?? null)]),
  );
  for (const { id: key, type, name } of attributes ? scan.attributes : []) {
    labels.set(key, constant(type, attributes?.get(name) ?? null));
  }
  return labels;
}

function acceptor(scan: Scan, filter: Typed): (id: DeviceId) => boolean {
  return isTrue(filter) ? () => true : (id) => !isNever(substitute(filter, labelValues(scan, id)));
}

async function* viewedDevices(
  scan: Scan,
  view: TableSchema,
  filter: Typed,
  range: TimeRange,
  { context }: Run,
): AsyncGenerator<ScannedDevice> {
  const prefix = view.view?.prefix as string;
  const depth = splitPath(prefix).length;
  const types = new Map(scan.fields.map(({ name, column }) => [name, column.type]));
  const accepts = acceptor(scan, filter);
  const found = (await context.series([`${prefix}.**`]))
    .map(({ device, series }) => ({
      path: device,
      id: [view.name, ...splitPath(device).slice(depth).map(textOf)],
      series: series.filter((one) => types.has(one.name) && one.view === undefined),
    }))
    .filter(
      ({ id, series }) => series.length > 0 && id.length <= scan.tags.length + 1 && accepts(id),
    )
    .sort((a, b) => compareDevices(a.id, b.id));
  const open = await context.reader.tree(
    found.map(({ path }) => path),
    range,
  );
  for (const { path, id, series } of found) {
    for (const { name, type } of series) {
      const shown = types.get(name) ?? type;
      if (canRetype(type, shown)) continue;
      fail(
        "TYPE_MISMATCH",
        `${quoted(`${path}.${name}`)} is ${type}, which the view ${quoted(view.name)} cannot show as ${shown}.`,
      );
    }
    yield {
      data: open(path),
      labels: labelValues(scan, id),
      fields: series.map(({ name }) => name),
    };
  }
}

/** In the order of their tags, nulls first. Those whose tags fail `filter` are left out. */
export async function* devicesOf(
  scan: Scan,
  filter: Typed,
  range: TimeRange,
  run: Run,
): AsyncGenerator<ScannedDevice> {
  const { source } = scan;
  const fields = [...new Set(scan.fields.map(({ name }) => name))];
  if (source.kind === "device")
    yield { data: await run.sources.device(scan), labels: new Map(), fields };
  else if (source.schema.view) yield* viewedDevices(scan, source.schema, filter, range, run);
  else {
    const request = { table: source.schema.name, accepts: acceptor(scan, filter), range };
    for await (const device of (await run.sources.table(scan)).devices(request)) {
      yield { data: device, labels: labelValues(scan, device.id, device.attributes), fields };
    }
  }
}
