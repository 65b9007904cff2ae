/**
 * Changes of a table's devices. IoTDB names a tag by its place, and a table that a write has created
 * here may have its tags in another order. So the sender's order is remembered, from its schema and
 * its files.
 */
import { requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { ROOT } from "../../core/auth/grants.ts";
import { findTable, tagNames } from "../../core/catalog/lookup.ts";
import type { DeletionClause } from "../../core/deletion.ts";
import { fail, quoted } from "../../core/errors.ts";
import { settingsOf } from "../../core/settings.ts";
import { NO_ROW, stampsOf } from "../../core/stamp.ts";
import type { Expression, TableName } from "../../core/statement.ts";
import { columnOf } from "../../core/tablet.ts";
import { ticksOf } from "../../core/time.ts";
import { quoteName } from "../../formats/sql/print.ts";
import { matchesTags } from "../../formats/thrift/pipe/mods.ts";
import { inParts } from "../../formats/thrift/pipe/plans.ts";
import type { Condition, StepOf, TagMatch } from "../../formats/thrift/pipe/steps.ts";
import { schemaCatalog, senderCatalog } from "../../rpc/catalog.ts";
import { parse } from "../sql/execute.ts";
import type { StatementOf } from "../sql/session.ts";
import { matchingDevices } from "../sql/table-devices.ts";
import { applyChange, applyStatement, awaitSchema, sessionOf, stampNow } from "./changes.ts";
import { nameIn, type Sender, store } from "./sender.ts";

type Tags = ReadonlyMap<string, string | null>;

export async function noteTags(sender: Sender, step: StepOf<"note-tags">): Promise<void> {
  const { database, table, tags, as } = step;
  requirePrivilege(sender.principal, "INSERT", database, table);
  await senderCatalog(sender.env).noteSenderTags(nameIn(sender, database, table), { tags, as });
}

/** The table's tags in the sender's order, and here. Each is null where it is not known. */
async function ordersOf(
  sender: Sender,
  { database, table }: TableName,
): Promise<{ theirs: string[] | null; ours: string[] | null }> {
  const [found] = await schemaCatalog(sender.env).databases([{ model: "table", name: database }]);
  const schema = found && findTable(found, table);
  const theirs = await senderCatalog(sender.env).senderTags(nameIn(sender, database, table));
  return { theirs, ours: schema ? tagNames(schema) : null };
}

function refuseUnknownTags({ database, table }: TableName): never {
  fail(
    "COLUMN_NOT_FOUND",
    `IoTDB names a tag of ${quoted(`${database}.${table}`)} by its place, and has not yet sent their order. ` +
      "If this lasts, add a pipe with 'inclusion'='schema'.",
  );
}

async function* devicesOf(
  sender: Sender,
  name: TableName,
  ours: readonly string[],
  where: Expression | null,
): AsyncGenerator<Tags> {
  // The right to change them has been checked, and nothing that is read is shown.
  const session = { ...sessionOf(sender, "table"), principal: ROOT };
  for await (const { id } of matchingDevices(session, { ...name, where }))
    yield new Map(ours.map((tag, at) => [tag, id[at + 1] ?? null]));
}

/** Our order stands in for the sender's while no device has a named value under another tag. */
async function guessOrder(
  sender: Sender,
  step: StepOf<"delete-rows">,
  ours: readonly string[],
): Promise<readonly string[]> {
  const places = new Map<string | null, number[]>();
  for (const { equal, present } of step.matches) {
    for (const [place, value] of [...equal, ...present.map((it) => [it, null] as const)])
      places.set(value, [...(places.get(value) ?? []), place]);
  }
  if (places.size === 0 || ours.length <= 1) return ours;
  if (places.has(null)) refuseUnknownTags(step);
  for await (const tags of devicesOf(sender, step, ours, null)) {
    if (ours.some((tag, at) => places.get(tags.get(tag) ?? null)?.some((place) => place !== at)))
      refuseUnknownTags(step);
  }
  return ours;
}

/** None if it wants a value of a tag that no row has had. */
function tagsOfMatch(
  { equal, nullFrom }: TagMatch,
  order: readonly string[],
): DeletionClause["tags"][] {
  if (equal.some(([place, value]) => place >= order.length && value !== null)) return [];
  const rest = order.slice(nullFrom ?? order.length).map((tag) => [tag, null] as const);
  const named = equal.filter(([place]) => place < order.length);
  return [[...named.map(([place, value]) => [order[place], value] as const), ...rest]];
}

function placesOf({ equal, present }: TagMatch): number[] {
  return [...equal.flatMap(([place, value]) => (value === null ? [] : place)), ...present];
}

export async function deleteRows(sender: Sender, step: StepOf<"delete-rows">): Promise<void> {
  const { database, table, matches, range } = step;
  requirePrivilege(sender.principal, "DELETE", database, table);
  const { theirs, ours } = await ordersOf(sender, step);
  const known = theirs ?? (await guessOrder(sender, step, ours ?? []));
  // Tags that have been added since the order was sent, and have come with writes.
  const added = (ours ?? []).filter((tag) => !known.includes(tag));
  const isBeyond = matches.some((it) => placesOf(it).some((place) => place >= known.length));
  if (isBeyond && added.length > 1) refuseUnknownTags(step);
  const order = [...known, ...added];
  const selected = matches.flatMap((it) => (it.present.length > 0 ? [] : tagsOfMatch(it, order)));
  // A deletion cannot say "is not null", so it names the devices of which that is true.
  const loose = matches.filter(({ present }) => present.length > 0);
  if (loose.length > 0 && ours) {
    for await (const tags of devicesOf(sender, step, ours, null)) {
      const values = order.map((tag) => tags.get(tag) ?? null);
      if (loose.some((match) => matchesTags(match, values))) selected.push([...tags]);
    }
  }
  for (const some of inParts(selected)) {
    const clauses = some.map((tags) => ({ tags, range }));
    const deletion = { model: "table", database, table, clauses } as const;
    await applyChange(sender, { kind: "delete", database, deletion });
  }
}

/** Null once the table has been dropped. A table comes by another connection than its devices. */
async function knownOrders(
  sender: Sender,
  name: TableName,
): Promise<{ theirs: string[]; ours: string[] } | null> {
  const { theirs, ours } = await awaitSchema(
    () => ordersOf(sender, name),
    (orders) => orders.theirs !== null && orders.ours !== null,
  );
  if (!theirs) refuseUnknownTags(name);
  return ours && { theirs, ours };
}

function selectionOf(
  sender: Sender,
  name: TableName,
  condition: Condition,
  order: readonly string[],
): StatementOf<"drop-devices"> {
  const where = condition.map((part) =>
    typeof part === "string" ? part : quoteName(order[part] ?? refuseUnknownTags(name)),
  );
  const sql = `DELETE DEVICES FROM ${quoteName(name.table)} WHERE ${where.join("")}`;
  return parse(sql, name.database, sessionOf(sender, "table")) as StatementOf<"drop-devices">;
}

export async function dropDevices(sender: Sender, step: StepOf<"drop-devices">): Promise<void> {
  requirePrivilege(sender.principal, "DELETE", step.database, step.table);
  const orders = await knownOrders(sender, step);
  if (!orders) return;
  const statement = selectionOf(sender, step, step.condition, orders.theirs);
  await applyStatement(statement, sessionOf(sender, "table"));
}

/** Attributes travel on a row that is none, so they need no row and add none. */
async function writeAttributes(
  sender: Sender,
  { database, table }: TableName,
  devices: readonly { tags: Tags; values: Tags }[],
): Promise<void> {
  const stamps = stampsOf(stampNow());
  const columnsOf = (category: "TAG" | "ATTRIBUTE", rows: readonly Tags[]) =>
    Array.from(new Set(rows.flatMap((row) => [...row.keys()])), (name) =>
      columnOf(
        { name, type: "STRING", category },
        rows.map((row) => row.get(name) ?? null),
      ),
    );
  const columns = [
    ...columnsOf(
      "TAG",
      devices.map(({ tags }) => tags),
    ),
    ...columnsOf(
      "ATTRIBUTE",
      devices.map(({ values }) => values),
    ).map((it) => ({ ...it, stamps })),
  ];
  const now = ticksOf(Date.now(), settingsOf(sender.env).precision);
  const timestamps = new BigInt64Array(devices.length).fill(now);
  const tablet = { model: "table", database, table, timestamps, columns } as const;
  await store(sender, [{ ...tablet, stamps: stampsOf(NO_ROW) }], "none");
}

export async function setAttributes(sender: Sender, step: StepOf<"set-attributes">): Promise<void> {
  requirePrivilege(sender.principal, "INSERT", step.database, step.table);
  const orders = await knownOrders(sender, step);
  if (!orders) return;
  const devices = step.devices.map(({ tags, values }) => ({
    tags: new Map(
      tags.flatMap((value, at) =>
        value === null ? [] : [[orders.theirs[at] ?? refuseUnknownTags(step), value] as const],
      ),
    ),
    values: new Map(values),
  }));
  await writeAttributes(sender, step, devices);
}

export async function update(sender: Sender, step: StepOf<"update">): Promise<void> {
  requirePrivilege(sender.principal, "INSERT", step.database, step.table);
  const orders = await knownOrders(sender, step);
  if (!orders) return;
  const { where } = selectionOf(sender, step, step.condition, orders.theirs);
  const values = new Map(step.values);
  const devices: { tags: Tags; values: Tags }[] = [];
  for await (const tags of devicesOf(sender, step, orders.ours, where))
    devices.push({ tags, values });
  for (const some of inParts(devices)) await writeAttributes(sender, step, some);
}
