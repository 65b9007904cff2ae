import { databaseOfPath } from "../../core/catalog/lookup.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import type { DataType } from "../../core/tablet.ts";
import { sourceOfView } from "../../core/write/redirect.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { findSeries } from "../regions.ts";

/**
 * For each device, the type that a write of text must give each name: a series' own, that of the
 * series behind an alias or a view, or its template's. With `names`, only those are looked up.
 */
export async function typesForWrite(
  env: Env,
  devices: readonly string[],
  names: readonly string[] = ["*"],
): Promise<Map<string, Map<string, DataType>>> {
  const catalog = schemaCatalog(env);
  const databases = await catalog.databases(
    devices.length === 1 ? [{ model: "tree", name: devices[0] }] : undefined,
  );
  const patterns = devices.flatMap((device) => names.map((name) => `${device}.${name}`));
  const found = await findSeries(env, databases, patterns, undefined, { byAlias: true });
  const sources = found.flatMap(({ series }) =>
    series.flatMap(({ view }) => (view && sourceOfView(view)) ?? []),
  );
  const behind =
    sources.length > 0 ? await findSeries(env, await catalog.databases(), sources) : [];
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
