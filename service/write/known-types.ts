import { databaseOfPath } from "../../core/catalog/lookup.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import { partPath } from "../../core/path.ts";
import type { DataType, Target } from "../../core/tablet.ts";
import { sourceOfView } from "../../core/write/redirect.ts";
import { findSeries } from "../regions.ts";
import type { SchemaView } from "./schema-view.ts";

function targetOf(device: string): Target {
  return { model: "tree", device, aligned: false };
}

/**
 * For each device, the type that a write of text must give each name: a series' own, that of the
 * series behind an alias or a view, or its template's. With `names`, only those are looked up.
 */
export async function typesForWrite(
  schema: SchemaView,
  devices: readonly string[],
  names: readonly string[] = ["*"],
): Promise<Map<string, Map<string, DataType>>> {
  const { env } = schema;
  const databases = await schema.databasesOf(devices.map(targetOf));
  const patterns = devices.flatMap((device) => names.map((name) => `${device}.${name}`));
  const found = await findSeries(env, databases, patterns, undefined, { byAlias: true });
  const sources = found.flatMap(({ series }) =>
    series.flatMap(({ view }) => (view && sourceOfView(view)) ?? []),
  );
  const homes = sources.map((path) => targetOf(partPath(path)[0]));
  const behind =
    sources.length > 0 ? await findSeries(env, await schema.databasesOf(homes), sources) : [];
  const sourceTypes = new Map<string | null | undefined, DataType>(
    behind.flatMap(({ device, series }) => series.map((it) => [`${device}.${it.name}`, it.type])),
  );
  const types = new Map<string, Map<string, DataType>>();
  for (const device of devices) {
    const database = databaseOfPath(databases, device);
    const template = database && mountOf(database, device)?.template;
    if (template) types.set(device, new Map(template.series.map((it) => [it.name, it.type])));
  }
  for (const { device, series } of found) {
    const own = types.get(device) ?? new Map<string, DataType>();
    for (const { name, alias, type, view } of series) {
      own.set(name, sourceTypes.get(view && sourceOfView(view)) ?? type);
      if (alias !== undefined) own.set(alias, type);
    }
    types.set(device, own);
  }
  return types;
}
