import { hasCommon, requireCommon, requirePattern, treeScope } from "../../core/auth/checks.ts";
import { databaseOfPath } from "../../core/catalog/lookup.ts";
import type { Database, Template, TemplateChange } from "../../core/catalog/schema.ts";
import { changeTemplates, mountOf, requireTemplate } from "../../core/catalog/templates.ts";
import { fail, hasCode, quoted } from "../../core/errors.ts";
import { narrowPattern } from "../../core/pattern/path-pattern.ts";
import type { ResultSet } from "../../core/result.ts";
import type { TemplateStatement } from "../../core/statement.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { firstMatch, seriesPages } from "../series-pages.ts";
import { createSeries } from "../write/create-series.ts";
import { listedDevices, shownStorage } from "./listings.ts";
import { dropsOf, pathsOf } from "./series.ts";
import { byName, changeCatalog, type Executors, listing, type Session } from "./session.ts";

/** All of them to SYSTEM. Anyone else sees one, and its paths, where they may read some schema. */
async function visibleTemplates({ env, principal }: Session): Promise<readonly Template[]> {
  const templates = await schemaCatalog(env).templates();
  if (hasCommon(principal, "SYSTEM")) return templates;
  const scope = treeScope(principal, "READ_SCHEMA");
  return templates
    .map((it) => ({ ...it, paths: it.paths.filter((path) => scope.mayTouch("tree", path)) }))
    .filter(({ paths }) => paths.length > 0);
}

/** A template is set on a path, and unset from it, only while no series lies there. */
async function requireNoSeries(
  { env }: Session,
  change: Extract<TemplateChange, { at: string }>,
): Promise<void> {
  const { databases, templates = [] } = await schemaCatalog(env).schemas();
  const { at } = change;
  changeTemplates(templates, change);
  const isSetting = change.kind === "set-template";
  if (isSetting && !databaseOfPath(databases, at))
    fail("DATABASE_NOT_FOUND", `${quoted(at)} lies in no database. Create that first.`);
  const found = await firstMatch(env, databases, [at, `${at}.**`]);
  const [path] = pathsOf(found ? [found] : []);
  if (path === undefined) return;
  const remedy = isSetting
    ? "Set the template on a path without series"
    : "Deactivate it there first";
  fail("TEMPLATE_IN_USE", `${quoted(at)} has series, such as ${quoted(path)}. ${remedy}.`, {
    iotdbCode: isSetting ? 516 : 515,
  });
}

const column = (name: string, values: readonly string[]): ResultSet =>
  listing(
    [name],
    values.map((value) => [value]),
  );

export const templateExecutors: Executors<TemplateStatement["kind"]> = {
  async "change-template"({ change }, session) {
    requireCommon(session.principal, "SYSTEM");
    if ("at" in change) await requireNoSeries(session, change);
    await changeCatalog(session, [change]);
  },

  async "activate-template"({ device }, { env, principal }) {
    requirePattern(principal, "WRITE_SCHEMA", `${device}.*`);
    const database = databaseOfPath(
      await schemaCatalog(env).databases([{ model: "tree", name: device }]),
      device,
    );
    const template = database && mountOf(database, device)?.template;
    if (!template)
      fail("TEMPLATE_NOT_FOUND", `No device template is set on ${quoted(device)} or above it.`);
    const { name, aligned, series } = template;
    if (series.length === 0)
      fail(
        "SQL_SEMANTIC",
        `Device template ${quoted(name)} has no series yet. Add some, or write to the device.`,
      );
    await createSeries(env, { device, aligned, series }, "create").catch((error) => {
      if (!hasCode(error, "SERIES_EXISTS")) throw error;
      fail(
        "TEMPLATE_IN_USE",
        `${quoted(device)} already uses the device template ${quoted(name)}.`,
      );
    });
  },

  async "deactivate-template"({ template, patterns }, session) {
    const { env, principal } = session;
    const wanted = patterns.map((pattern) => `${pattern}.*`);
    for (const pattern of wanted) requirePattern(principal, "WRITE_SCHEMA", pattern);
    const { databases, templates = [] } = await schemaCatalog(env).schemas();
    if (template !== null) requireTemplate(templates, template);
    const mounts = new Map<string, Database>();
    for await (const found of seriesPages(env, databases, wanted)) {
      for (const { database, device, mount } of found) {
        const used = mountOf(database, device)?.template.name;
        if (used !== undefined && used === (template ?? used))
          mounts.set(mount as string, database);
      }
    }
    if (mounts.size === 0) {
      const which = template === null ? "a device template" : quoted(template);
      fail(
        "TEMPLATE_NOT_FOUND",
        `No device that matches ${quoted(patterns.join(", "))} uses ${which}.`,
        { iotdbCode: 524 },
      );
    }
    const changes = [...mounts].flatMap(([mount, database]) => {
      const within = wanted.flatMap((pattern) => narrowPattern(pattern, mount));
      return dropsOf(database, within, { of: "template", mount });
    });
    await changeCatalog(session, changes, ["DATABASE_NOT_FOUND"]);
  },

  "show-templates": async (_, session) =>
    column(
      "TemplateName",
      byName(await visibleTemplates(session)).map(({ name }) => name),
    ),

  async "show-template-series"({ template }, session) {
    const { series } = requireTemplate(await visibleTemplates(session), template);
    const rows = byName(series).map((one) => [one.name, one.type, ...shownStorage(one)]);
    return listing(["ChildNodes", "DataType", "Encoding", "Compression"], rows);
  },

  "show-template-paths": async ({ template }, session) =>
    column("Paths", requireTemplate(await visibleTemplates(session), template).paths.toSorted()),

  async "show-template-devices"({ template: name, pattern }, session) {
    requireTemplate(await visibleTemplates(session), name);
    const devices = await listedDevices(session, {
      pattern,
      filter: { kind: "template", name, isEqual: true },
    });
    return column(
      "Paths",
      devices.map(({ device }) => device),
    );
  },
};
