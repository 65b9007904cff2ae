/** Schema, deletions and privileges, as SQL. IoTDB's own formats for them change with each release. */
import { type AuthChange, isAuthChange } from "../../../core/auth/change.ts";
import { printAuthChange } from "../../../core/auth/print.ts";
import type { Change } from "../../../core/catalog/schema.ts";
import { quoted } from "../../../core/errors.ts";
import { printChange, quoteString } from "../../../formats/sql/print.ts";
import type { Status } from "../../../formats/thrift/calls.ts";
import { SinkError } from "../sink.ts";
import type { Receiver } from "./receiver.ts";
import { CODE, expectSuccess, failuresOf, Rejection } from "./status.ts";

type ChangeOf<Kind> = Extract<Change, { kind: Kind }>;

const NO_SUCH_THING = [CODE.noDatabase, CODE.noPath, CODE.noTable, 616];
/** The receiver lacks what the statement names, or does not allow such a name or privilege. */
const INAPPLICABLE = [...NO_SUCH_THING, 300, 303, 613, 804, 808, 813, 814, 816];

/** The codes by which IoTDB says that a change has nothing left to do. */
const ALREADY_DONE: Record<(Change | AuthChange)["kind"], readonly number[]> = {
  "create-database": [501],
  "create-table": [551],
  "add-columns": [552],
  "create-series": [503],
  "drop-database": NO_SUCH_THING,
  "drop-table": NO_SUCH_THING,
  "drop-column": NO_SUCH_THING,
  "drop-series": NO_SUCH_THING,
  delete: NO_SUCH_THING,
  "set-database-ttl": [],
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
    if (!isDone(status) && INAPPLICABLE.includes(status.code)) {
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
  const bare = { ...uncommented(schema), columns: schema.columns.map(uncommented) };
  await applyCommented(receiver, change, { ...change, schema: bare });
  const present = await receiver.catalog.table(database, schema.name);
  const columns = schema.columns.filter(({ name }) => !present.has(name));
  await addColumns(receiver, { kind: "add-columns", database, table: schema.name, columns });
}

/** One statement makes all of an aligned device's series, and none if one of them exists. */
async function createSeries(receiver: Receiver, change: ChangeOf<"create-series">): Promise<void> {
  for (const device of change.devices) {
    if ((await apply(receiver, { ...change, devices: [device] })) || !device.aligned) continue;
    const devices = device.series.map((one) => ({ ...device, series: [one] }));
    await apply(receiver, { ...change, devices });
  }
}

/** IoTDB refuses a condition on a tag that it has never been sent. There, that tag is null. */
async function deleteRows(receiver: Receiver, change: ChangeOf<"delete">): Promise<void> {
  let { deletion } = change;
  if (deletion.model === "table") {
    const present = await receiver.catalog.table(deletion.database, deletion.table);
    if (present.size === 0) return;
    const clauses = deletion.clauses
      .filter(({ tags }) => tags.every(([name, value]) => present.has(name) || value === null))
      .map(({ tags, range }) => ({ tags: tags.filter(([name]) => present.has(name)), range }));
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
