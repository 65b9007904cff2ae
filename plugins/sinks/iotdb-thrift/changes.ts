/** Schema, deletions and privileges, as SQL. IoTDB's own formats for them change with each release. */

import { type AuthChange, isAuthChange } from "../../../core/auth/change.ts";
import { printAuthChange } from "../../../core/auth/print.ts";
import { devicesOfChange } from "../../../core/catalog/change.ts";
import type { Change } from "../../../core/catalog/schema.ts";
import { isDecorated } from "../../../core/catalog/series-edit.ts";
import type { DeletionClause } from "../../../core/deletion.ts";
import { quoted } from "../../../core/errors.ts";
import { canRetype } from "../../../core/retype.ts";
import type { DataType } from "../../../core/tablet.ts";
import { printChange, quoteString } from "../../../formats/sql/print.ts";
import type { Status } from "../../../formats/thrift/calls.ts";
import { SinkError } from "../sink.ts";
import type { Types } from "./catalog.ts";
import type { Receiver } from "./receiver.ts";
import { CODE, expectSuccess, failuresOf, Rejection } from "./status.ts";

type ChangeOf<Kind> = Extract<Change, { kind: Kind }>;

const NO_TEMPLATE = 513;
const TEMPLATE_IN_USE = 515;
const UNDER_TEMPLATE = 516;
const NO_SUCH_THING = [CODE.noDatabase, CODE.noPath, CODE.noTable, 616];
/** The receiver lacks what the statement names, or does not allow such a name or privilege. */
const INAPPLICABLE = [
  ...NO_SUCH_THING,
  300,
  303,
  UNDER_TEMPLATE,
  551,
  613,
  804,
  808,
  813,
  814,
  816,
];

/** The codes by which IoTDB says that a change has nothing left to do. */
const ALREADY_DONE: Record<(Change | AuthChange)["kind"], readonly number[]> = {
  "create-database": [501],
  "create-table": [551],
  "add-columns": [552],
  "create-series": [503, 505, TEMPLATE_IN_USE, UNDER_TEMPLATE],
  "alter-series": [],
  "set-column-type": [],
  // Early 2.0 releases have no COMMENT.
  "set-comment": [...NO_SUCH_THING, CODE.syntax],
  "set-view": [CODE.noDatabase],
  "drop-devices": NO_SUCH_THING,
  // IoTDB says 507 of a template that exists, does not, or is set already or still.
  "create-template": [507],
  "extend-template": [507, 527],
  "drop-template": [507],
  "set-template": [CODE.noDatabase, 507, UNDER_TEMPLATE],
  "unset-template": [...NO_SUCH_THING, 507, NO_TEMPLATE, TEMPLATE_IN_USE],
  "drop-database": NO_SUCH_THING,
  "drop-table": NO_SUCH_THING,
  "drop-column": NO_SUCH_THING,
  "drop-series": [...NO_SUCH_THING, NO_TEMPLATE, 524],
  delete: NO_SUCH_THING,
  "set-database-ttl": [],
  "grow-database": [],
  "set-table-ttl": [],
  "set-ttl": [],
  "unset-ttl": NO_SUCH_THING,
  "create-user": [805],
  "alter-user": [],
  "drop-user": [804],
  "create-role": [809],
  "drop-role": [808],
  "grant-role": [806],
  "revoke-role": [804, 807, 808],
  grant: [810],
  revoke: [804, 808, 811],
};

/** Nobody learns it. The prefix meets IoTDB's rule of four kinds of character, within 32. */
function lockingPassword(): string {
  const random = crypto.getRandomValues(new Uint8Array(14));
  return `Aa1_${Array.from(random, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

/** Returns whether every statement had something to do. */
async function apply(receiver: Receiver, change: Change | AuthChange): Promise<boolean> {
  // Users and roles are common to both dialects, and only the tree's has had them in every release.
  const dialect =
    isAuthChange(change) && !("permissions" in change) ? "tree" : receiver.identity.dialect;
  const statements = isAuthChange(change)
    ? printAuthChange(change, dialect)
    : printChange(change, receiver.identity.precision);
  let wasNeeded = true;
  for (const sql of statements) {
    const secret = change.kind === "create-user" ? ` ${quoteString(lockingPassword())}` : "";
    const { status } = await receiver.execute(sql + secret, dialect);
    const isDone = ({ code }: Status): boolean => ALREADY_DONE[change.kind].includes(code);
    // Its open edition takes a view's statement and then fails on it, every time.
    const isInapplicable =
      INAPPLICABLE.includes(status.code) || /View is not supported/.test(status.message);
    if (!isDone(status) && isInapplicable) {
      throw new Rejection(status, quoted(sql), "refused");
    }
    expectSuccess(status, quoted(sql), isDone);
    wasNeeded &&= failuresOf(status).length === 0;
  }
  return wasNeeded;
}

/** Early 2.0 releases have no COMMENT, and a table matters more than its comments. */
async function applyCommented(receiver: Receiver, change: Change, bare: Change): Promise<void> {
  try {
    await apply(receiver, change);
  } catch (error) {
    if (!(error instanceof Rejection && error.code === CODE.syntax)) throw error;
    await apply(receiver, bare);
  }
}

function uncommented<T extends { readonly comment?: string }>(commented: T): T {
  return { ...commented, comment: undefined };
}

async function addColumns(receiver: Receiver, change: ChangeOf<"add-columns">): Promise<void> {
  await applyCommented(receiver, change, { ...change, columns: change.columns.map(uncommented) });
}

/** Data may have come first and made the table, with only the columns that it had. */
async function createTable(receiver: Receiver, change: ChangeOf<"create-table">): Promise<void> {
  const { database, schema } = change;
  await apply(receiver, { kind: "create-database", model: "table", database, options: {} });
  const bare = {
    ...uncommented(schema),
    timeComment: undefined,
    columns: schema.columns.map(uncommented),
  };
  await applyCommented(receiver, change, { ...change, schema: bare });
  const present = await receiver.catalog.table(database, schema.name);
  const columns = schema.columns.filter(({ name }) => !present.has(name));
  await addColumns(receiver, { kind: "add-columns", database, table: schema.name, columns });
}

/** Gives false if the receiver refuses the change with one of `codes`. */
async function attempt(
  receiver: Receiver,
  change: Change,
  codes: readonly number[],
): Promise<boolean> {
  try {
    await apply(receiver, change);
    return true;
  } catch (error) {
    if (error instanceof Rejection && codes.includes(error.code)) return false;
    throw error;
  }
}

/** One statement makes all of an aligned device's series, and none if one of them exists. */
async function createSeries(receiver: Receiver, change: ChangeOf<"create-series">): Promise<void> {
  for (const { mount, ...device } of change.devices) {
    // The receiver may not have taken the template, as when it had series there already.
    if (mount && (await attempt(receiver, { ...change, devices: [{ ...device, mount }] }, [507])))
      continue;
    if (await apply(receiver, { ...change, devices: [device] })) continue;
    if (device.aligned) {
      const devices = device.series.map((one) => ({ ...device, series: [one] }));
      await apply(receiver, { ...change, devices });
    }
    // One that was there already has not been given its alias, tags and attributes.
    for (const after of device.series.filter(isDecorated)) {
      const before = { ...after, alias: undefined, tags: undefined, attributes: undefined };
      await apply(receiver, { ...change, ...device, kind: "alter-series", before, after });
    }
  }
}

/** A type that cannot become ours stays, and values are converted to it as for any other. */
function typeToAlter(theirs: DataType | null, ours: DataType): DataType {
  return theirs !== null && canRetype(theirs, ours) ? theirs : ours;
}

async function alterSeries(receiver: Receiver, change: ChangeOf<"alter-series">): Promise<void> {
  const { database, device, before, after } = change;
  const types = await receiver.catalog.series([`${device}.${after.name}`]);
  const theirs = types.get(device)?.get(after.name);
  if (theirs === undefined)
    return createSeries(receiver, {
      kind: "create-series",
      database,
      devices: devicesOfChange(change),
    });
  const type = before.type === after.type ? after.type : typeToAlter(theirs, after.type);
  await apply(receiver, { ...change, before: { ...before, type } });
}

async function retypeColumn(
  receiver: Receiver,
  change: ChangeOf<"set-column-type">,
): Promise<void> {
  const theirs = (await receiver.catalog.table(change.database, change.table)).get(change.column);
  if (typeToAlter(theirs ?? null, change.type) !== change.type) await apply(receiver, change);
}

/** The other statement fits where the receiver holds them otherwise than we did. */
async function dropSeries(receiver: Receiver, change: ChangeOf<"drop-series">): Promise<void> {
  const wasNeeded = await apply(receiver, change);
  if (change.of === "template" && !wasNeeded) await apply(receiver, { ...change, of: undefined });
}

async function dropDevices(receiver: Receiver, change: ChangeOf<"drop-devices">): Promise<void> {
  const present = await receiver.catalog.table(change.database, change.table);
  const devices = change.devices.flatMap((tags) => knownTags(tags, present));
  if (present.size > 0) await apply(receiver, { ...change, devices });
}

/** IoTDB refuses a condition on a tag that it has never been sent. There, that tag is null. */
function knownTags(tags: DeletionClause["tags"], present: Types): DeletionClause["tags"][] {
  const isPossible = tags.every(([name, value]) => present.has(name) || value === null);
  return isPossible ? [tags.filter(([name]) => present.has(name))] : [];
}

async function deleteRows(receiver: Receiver, change: ChangeOf<"delete">): Promise<void> {
  let { deletion } = change;
  if (deletion.model === "table") {
    const present = await receiver.catalog.table(deletion.database, deletion.table);
    if (present.size === 0) return;
    const clauses = deletion.clauses.flatMap(({ tags: all, range }) =>
      knownTags(all, present).map((tags) => ({ tags, range })),
    );
    deletion = { ...deletion, clauses };
  }
  await apply(receiver, { ...change, deletion });
}

export async function sendChange(receiver: Receiver, change: Change | AuthChange): Promise<void> {
  receiver.catalog.forget();
  switch (change.kind) {
    case "create-table":
      return createTable(receiver, change);
    case "add-columns":
      return addColumns(receiver, change);
    case "create-series":
      return createSeries(receiver, change);
    case "alter-series":
      return alterSeries(receiver, change);
    case "set-column-type":
      return retypeColumn(receiver, change);
    case "drop-series":
      return dropSeries(receiver, change);
    case "drop-devices":
      return dropDevices(receiver, change);
    case "set-view":
      if (change.schema) {
        await apply(receiver, {
          kind: "create-database",
          model: "table",
          database: change.database,
          options: {},
        });
      }
      await apply(receiver, change);
      return;
    case "drop-table":
      // A database's drop that goes as drops of its tables names its views too.
      if (!(await attempt(receiver, change, [701])))
        await apply(receiver, { ...change, kind: "set-view", schema: null });
      return;
    case "extend-template":
      // One statement is refused for any one series that the template has.
      for (const one of change.series) await apply(receiver, { ...change, series: [one] });
      return;
    case "delete":
      return deleteRows(receiver, change);
    case "revoke":
      // A statement stops at the first privilege that is not held, and would leave the rest.
      for (const one of change.sweeping
        ? [change.permissions]
        : change.permissions.map((p) => [p])) {
        await apply(receiver, { ...change, permissions: one });
      }
      return;
    case "alter-user":
      throw new SinkError(
        "refused",
        `The new password of ${quoted(change.name)} cannot be sent, since only its hash is kept. Set it on the receiver, and exclude auth.user.alter from the pipe.`,
      );
    default:
      await apply(receiver, change);
  }
}
