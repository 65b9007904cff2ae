/** Applies what a gateway has made of an IoTDB pipe's deletions and schema. A step may be repeated. */

import { hasCommon, requirePattern } from "../../core/auth/checks.ts";
import { databaseOfPath } from "../../core/catalog/lookup.ts";
import type { Database, Template } from "../../core/catalog/schema.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import { fail, quoted } from "../../core/errors.ts";
import { splitPath } from "../../core/path.ts";
import { literalPrefixOf } from "../../core/pattern/path-pattern.ts";
import type { Statement } from "../../core/statement.ts";
import type { Step, StepOf } from "../../formats/thrift/pipe/steps.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { parse } from "../sql/execute.ts";
import { mergeSeries } from "../write/create-series.ts";
import { applyChange, applyStatement, awaitSchema, sessionOf } from "./changes.ts";
import { deleteRows, dropDevices, noteTags, setAttributes, update } from "./devices.ts";
import type { Sender } from "./sender.ts";

const STATEMENTS: readonly Statement["kind"][] = [
  "alter-series",
  "drop-series",
  "drop-series-views",
  "deactivate-template",
  "set-comment",
  "alter-table-view",
  "drop-table-view",
];

async function runStatement(sender: Sender, { dialect, sql }: StepOf<"statement">): Promise<void> {
  const session = sessionOf(sender, dialect);
  const statement = parse(sql, null, session);
  if (!STATEMENTS.includes(statement.kind))
    fail("INVALID_REQUEST", `No pipe sends a statement like ${quoted(sql)}. Use /v1/sql.`);
  await applyStatement(statement, session);
}

/** Otherwise the first write would create one at level 1. */
async function expectDatabase(
  sender: Sender,
  { database }: StepOf<"expect-database">,
): Promise<void> {
  if (!hasCommon(sender.principal, "SYSTEM")) return;
  await applyChange(sender, { kind: "create-database", model: "tree", database, options: {} });
}

async function activateTemplate(
  { env, principal, origin }: Sender,
  { devices }: StepOf<"activate-template">,
): Promise<void> {
  for (const device of devices) requirePattern(principal, "WRITE_SCHEMA", `${device}.*`);
  const templateOf = (databases: readonly Database[], device: string): Template | undefined => {
    const database = databaseOfPath(databases, device);
    return database && mountOf(database, device)?.template;
  };
  const databases = await awaitSchema(
    () => schemaCatalog(env).databases(),
    (found) => devices.every((device) => templateOf(found, device)),
  );
  const wanted = devices.map((device) => {
    const { aligned, series } =
      templateOf(databases, device) ??
      fail(
        "TEMPLATE_NOT_FOUND",
        `IoTDB has activated a device template on ${quoted(device)}, and has not yet sent where that is set.`,
      );
    return { device, aligned, series };
  });
  await mergeSeries(env, wanted, { origin });
}

/** A deletion is remembered under the first level of its paths, even before a database lies there. */
async function deletePoints(
  sender: Sender,
  { patterns: all, range }: StepOf<"delete-points">,
): Promise<void> {
  const levelOf = (pattern: string): string =>
    splitPath(literalPrefixOf(pattern)).slice(0, 2).join(".");
  for (const database of new Set(all.map(levelOf))) {
    const patterns = all.filter((pattern) => levelOf(pattern) === database);
    await applyChange(sender, {
      kind: "delete",
      database,
      deletion: { model: "tree", patterns, range },
    });
  }
}

const APPLY: { [Kind in Step["kind"]]: (sender: Sender, step: StepOf<Kind>) => Promise<void> } = {
  change: (sender, { change }) => applyChange(sender, change),
  statement: runStatement,
  "expect-database": expectDatabase,
  "activate-template": activateTemplate,
  "delete-points": deletePoints,
  "note-tags": noteTags,
  "delete-rows": deleteRows,
  "drop-devices": dropDevices,
  "set-attributes": setAttributes,
  update,
};

/** In order. When one fails, those before it stay applied. */
export async function applySteps(sender: Sender, steps: readonly Step[]): Promise<void> {
  for (const step of steps)
    await (APPLY[step.kind] as (sender: Sender, step: Step) => Promise<void>)(sender, step);
}
