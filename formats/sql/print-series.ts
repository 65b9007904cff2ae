/** Changes of tree series, views and templates as the statements that make them. */
import type {
  Change,
  DeviceSchema,
  SeriesChange,
  SeriesSchema,
  TemplateChange,
} from "../../core/catalog/schema.ts";
import type { Labels } from "../../core/catalog/series-edit.ts";
import { partPath } from "../../core/path.ts";
import { printPath, quoteName, quoteString } from "../../core/statement/spelling.ts";
import { sourceOfView } from "../../core/write/redirect.ts";

type ChangeOf<Kind> = Extract<Change, { kind: Kind }>;

/** Text in quotes, which stays as it is, or else the `root.` that starts a path. */
const PATH_START = /('[^']*'|"[^"]*"|`[^`]*`)|(?<![\w.])root\./g;

function storageOf({ encoding, compression }: SeriesSchema): string[] {
  return [
    ...(encoding ? [`ENCODING=${encoding}`] : []),
    ...(compression ? [`COMPRESSOR=${compression}`] : []),
  ];
}

function labelClauses({ tags, attributes }: Labels): string[] {
  return Object.entries({ TAGS: tags, ATTRIBUTES: attributes }).flatMap(([word, values = {}]) => {
    const pairs = Object.entries(values).map((pair) => pair.map(quoteString).join("="));
    return pairs.length > 0 ? `${word}(${pairs.join(", ")})` : [];
  });
}

function withAlias(name: string, { alias }: SeriesSchema): string {
  return printPath(name) + (alias === undefined ? "" : `(${printPath(alias)})`);
}

function definitionsOf(series: readonly SeriesSchema[]): string {
  const definitions = series.map((one) =>
    [withAlias(one.name, one), one.type, ...storageOf(one), ...labelClauses(one)].join(" "),
  );
  return `(${definitions.join(", ")})`;
}

function viewSource(view: string): string {
  const source = sourceOfView(view);
  if (source !== null) return printPath(source);
  return `SELECT ${view.replace(PATH_START, (_, quotation = "") => quotation)} FROM root`;
}

function createSeries({ device, aligned, series: all, mount }: DeviceSchema): string[] {
  const series = all.filter(({ view }) => view === undefined);
  const views = all.flatMap((one) => {
    const { name, type, view } = one;
    if (view === undefined) return [];
    const path = `${device}.${name}`;
    const creation = `CREATE VIEW ${printPath(path)} AS ${viewSource(view)}`;
    return [creation, ...alterSeries(path, { name, type, view }, one)];
  });
  if (series.length === 0) return views;
  if (mount) return [`CREATE TIMESERIES USING DEVICE TEMPLATE ON ${printPath(device)}`, ...views];
  if (aligned)
    return [`CREATE ALIGNED TIMESERIES ${printPath(device)}${definitionsOf(series)}`, ...views];
  const creations = series.map((one) => {
    const definition = [`DATATYPE=${one.type}`, ...storageOf(one)].join(", ");
    const path = withAlias(`${device}.${one.name}`, one);
    return [`CREATE TIMESERIES ${path} WITH ${definition}`, ...labelClauses(one)].join(" ");
  });
  return [...creations, ...views];
}

function alterSeries(path: string, before: SeriesSchema, after: SeriesSchema): string[] {
  const { view, type, alias, encoding, compression } = after;
  const changed = (part: "tags" | "attributes"): Record<string, string> => {
    const earlier = new Map(Object.entries(before[part] ?? {}));
    const pairs = Object.entries(after[part] ?? {});
    return Object.fromEntries(pairs.filter(([key, value]) => earlier.get(key) !== value));
  };
  const dropped = (["tags", "attributes"] as const).flatMap((part) =>
    Object.keys(before[part] ?? {}).filter((key) => !Object.hasOwn(after[part] ?? {}, key)),
  );
  const upserts = [
    ...(alias === undefined || alias === before.alias ? [] : [`ALIAS=${printPath(alias)}`]),
    ...labelClauses({ tags: changed("tags"), attributes: changed("attributes") }),
  ];
  const storage = storageOf({
    ...after,
    encoding: encoding === before.encoding ? undefined : encoding,
    compression: compression === before.compression ? undefined : compression,
  });
  const clauses = [
    view !== undefined && view !== before.view && `AS ${viewSource(view)}`,
    view === undefined && type !== before.type && `SET DATA TYPE ${type}`,
    storage.length > 0 && `SET STORAGE_PROPERTIES ${storage.join(", ")}`,
    dropped.length > 0 && `DROP ${dropped.map(quoteString).join(", ")}`,
    upserts.length > 0 && `UPSERT ${upserts.join(" ")}`,
  ];
  const subject = `ALTER ${view === undefined ? "TIMESERIES" : "VIEW"} ${printPath(path)}`;
  return clauses.flatMap((clause) => (clause ? `${subject} ${clause}` : []));
}

function dropSeries({ patterns, of }: ChangeOf<"drop-series">): string[] {
  const statement = (words: string, paths: readonly string[]): string[] =>
    paths.length > 0 ? [`${words} ${paths.map(printPath).join(", ")}`] : [];
  if (of !== "template") return statement(of ? "DELETE VIEW" : "DELETE TIMESERIES", patterns);
  const devices = patterns.flatMap((pattern) => {
    const [device, name] = partPath(pattern);
    return name === "**" ? [device, pattern] : name === "*" ? device : [];
  });
  // A pipe may have spelled it out into single series.
  const singles = patterns.filter((pattern) => !/^\*\*?$/.test(partPath(pattern)[1]));
  return [
    ...statement("DEACTIVATE DEVICE TEMPLATE FROM", devices),
    ...statement("DELETE TIMESERIES", singles),
  ];
}

function changeTemplate(change: TemplateChange): string {
  const template = `DEVICE TEMPLATE ${quoteName(change.template, "tree")}`;
  switch (change.kind) {
    case "create-template": {
      const series = change.series.length > 0 ? ` ${definitionsOf(change.series)}` : "";
      return `CREATE ${template}${change.aligned ? " ALIGNED" : ""}${series}`;
    }
    case "extend-template":
      return `ALTER ${template} ADD ${definitionsOf(change.series)}`;
    case "drop-template":
      return `DROP ${template}`;
    case "set-template":
      return `SET ${template} TO ${printPath(change.at)}`;
    case "unset-template":
      return `UNSET ${template} FROM ${printPath(change.at)}`;
  }
}

export function printSeriesChange(
  change: SeriesChange | TemplateChange | ChangeOf<"drop-series">,
): string[] {
  if ("template" in change) return [changeTemplate(change)];
  if (change.kind === "create-series") return change.devices.flatMap(createSeries);
  if (change.kind === "drop-series") return dropSeries(change);
  return alterSeries(`${change.device}.${change.after.name}`, change.before, change.after);
}
