/**
 * Device templates. The catalog knows where each is set. A region gives a device there all of the
 * template's series at once, as ordinary series, so no reader of series needs to know of templates.
 */
import { fail, quoted } from "../errors.ts";
import { isUnder } from "../path.ts";
import type { DataType, Tablet } from "../tablet.ts";
import { commonType } from "../value-rule.ts";
import type { Database, SeriesSchema, Template, TemplateChange } from "./schema.ts";

/** A template, and the one of its paths that a device lies at or below. */
export interface Mount {
  readonly template: Template;
  readonly path: string;
}

export function areNested(a: string, b: string): boolean {
  return isUnder(a, b) || isUnder(b, a);
}

export function findMount(
  templates: readonly Template[] | undefined,
  matches: (path: string) => boolean,
): Mount | undefined {
  for (const template of templates ?? []) {
    const path = template.paths.find(matches);
    if (path !== undefined) return { template, path };
  }
  return undefined;
}

export function mountOf({ templates }: Database, device: string): Mount | undefined {
  return templates && findMount(templates, (path) => isUnder(device, path));
}

/** What a database at `path` is told of `templates`. */
export function templatesFor(templates: readonly Template[], path: string): Template[] | undefined {
  const own = templates
    .map((it) => ({ ...it, paths: it.paths.filter((one) => areNested(one, path)) }))
    .filter(({ paths }) => paths.length > 0);
  return own.length > 0 ? own : undefined;
}

export function requireTemplate(templates: readonly Template[], name: string): Template {
  return (
    templates.find((it) => it.name === name) ??
    fail("TEMPLATE_NOT_FOUND", `Device template ${quoted(name)} does not exist.`)
  );
}

export function changeTemplates(
  templates: readonly Template[],
  change: TemplateChange,
): readonly Template[] {
  const name = change.template;
  if (change.kind === "create-template") {
    if (templates.some((it) => it.name === name))
      fail("TEMPLATE_EXISTS", `Device template ${quoted(name)} already exists.`);
    return [...templates, { name, aligned: change.aligned, series: change.series, paths: [] }];
  }
  const template = requireTemplate(templates, name);
  const { series, paths } = template;
  const edited = (edit: Partial<Template>): Template[] =>
    templates.map((it) => (it === template ? { ...it, ...edit } : it));
  switch (change.kind) {
    case "extend-template": {
      const names = new Set(series.map((it) => it.name));
      const taken = change.series.find((it) => names.has(it.name));
      if (!taken) return edited({ series: [...series, ...change.series] });
      return fail(
        "SERIES_EXISTS",
        `Device template ${quoted(name)} already has the series ${quoted(taken.name)}.`,
        { iotdbCode: 527 },
      );
    }
    case "set-template": {
      const other = findMount(templates, (path) => areNested(path, change.at));
      if (!other) return edited({ paths: [...paths, change.at] });
      return fail(
        "TEMPLATE_EXISTS",
        `Device template ${quoted(other.template.name)} is set on ${quoted(other.path)}, and templates cannot nest.`,
      );
    }
    case "unset-template":
      if (paths.includes(change.at))
        return edited({ paths: paths.filter((path) => path !== change.at) });
      return fail(
        "TEMPLATE_NOT_FOUND",
        `Device template ${quoted(name)} is not set on ${quoted(change.at)}.`,
        { iotdbCode: 513 },
      );
    case "drop-template":
      if (paths.length === 0) return templates.filter((it) => it !== template);
      return fail(
        "TEMPLATE_IN_USE",
        `Device template ${quoted(name)} is set on ${quoted(paths[0])}. Unset it first.`,
        { iotdbCode: 507 },
      );
  }
}

/** The changes that build `templates` from nothing. */
export function snapshotTemplates(templates: readonly Template[] = []): TemplateChange[] {
  return templates.flatMap(({ name: template, aligned, series, paths }): TemplateChange[] => [
    { kind: "create-template", template, aligned, series },
    ...paths.map((at) => ({ kind: "set-template", template, at }) as const),
  ]);
}

const typesByName = new WeakMap<Template, ReadonlyMap<string, SeriesSchema>>();

export function seriesByName(template: Template): ReadonlyMap<string, SeriesSchema> {
  const series = typesByName.get(template) ?? new Map(template.series.map((it) => [it.name, it]));
  typesByName.set(template, series);
  return series;
}

/** What templates must gain for a write to their devices to fit them. */
export function extensionsFor(
  placed: readonly { readonly tablet: Tablet; readonly database: Database }[],
): Extract<TemplateChange, { kind: "extend-template" }>[] {
  const added = new Map<string, Map<string, DataType>>();
  for (const { tablet, database } of placed) {
    const template = tablet.model === "tree" && mountOf(database, tablet.device)?.template;
    if (!template) continue;
    for (const { name, type } of tablet.columns) {
      if (seriesByName(template).has(name)) continue;
      const types = added.get(template.name) ?? new Map<string, DataType>();
      added.set(template.name, types.set(name, commonType(types.get(name) ?? type, type)));
    }
  }
  return Array.from(added, ([template, types]) => ({
    kind: "extend-template",
    template,
    series: Array.from(types, ([name, type]) => ({ name, type })),
  }));
}
