/**
 * Each thing in the catalog is stored as one row, there and in the objects that it is sent to. One
 * that fitted here and not there would stop that object for good, so all leave room to spare.
 */

import type { AuthChange } from "../auth/change.ts";
import type { AuthState } from "../auth/state.ts";
import { fail, quoted } from "../errors.ts";
import { CATALOG_BYTES_MAX, DEFINITION_BYTES_MAX, KIB, TABLE_BYTES_MAX } from "../limits.ts";
import type { Schemas } from "./apply.ts";
import type { Change, Database } from "./schema.ts";

const utf8 = new TextEncoder();
/** What a change leaves alone stays the same object, so only what is new gets measured. */
const measured = new WeakMap<object, number>();

function bytesOf(value: object): number {
  const bytes = measured.get(value) ?? utf8.encode(JSON.stringify(value)).length;
  measured.set(value, bytes);
  return bytes;
}

function sum<T>(items: readonly T[], measure: (item: T) => number): number {
  return items.reduce((total, item) => total + measure(item), 0);
}

function requireWithin(max: number, bytes: number, subject: () => string, remedy: string): number {
  if (bytes <= max) return bytes;
  fail(
    "TOO_LARGE",
    `${subject()} would take ${Math.ceil(bytes / KIB)} KiB, and the most is ${max / KIB} KiB. ${remedy}.`,
  );
}

function checkedBytesOf(database: Database): number {
  const { tables, ...own } = database;
  const bytes =
    measured.get(database) ??
    bytesOf(own) +
      sum(tables, (table) =>
        requireWithin(
          TABLE_BYTES_MAX,
          bytesOf(table),
          () => `The schema of table ${quoted(table.name)}`,
          "Use fewer columns, or shorter names and comments",
        ),
      );
  measured.set(database, bytes);
  return bytes;
}

export function checkChangeSize(change: Change | AuthChange): void {
  const isOfColumns = ["create-table", "add-columns", "set-view"].includes(change.kind);
  requireWithin(
    isOfColumns ? TABLE_BYTES_MAX : DEFINITION_BYTES_MAX,
    bytesOf(change),
    () => `This change (${change.kind})`,
    "Make it in several smaller statements",
  );
}

export function checkAccountsSize({ users, roles }: AuthState): void {
  const ofRole = new Map(roles.map((role) => [role.name, bytesOf(role)]));
  for (const user of users) {
    requireWithin(
      DEFINITION_BYTES_MAX,
      bytesOf(user) + sum(user.roles, (name) => ofRole.get(name) ?? 0),
      () => `The privileges of user ${quoted(user.name)} and its roles`,
      "Grant on a wider scope",
    );
  }
  for (const [name, bytes] of ofRole) {
    const subject = (): string => `The privileges of role ${quoted(name)}`;
    requireWithin(DEFINITION_BYTES_MAX, bytes, subject, "Grant on a wider scope");
  }
  requireWithin(
    CATALOG_BYTES_MAX,
    sum([...users, ...roles], bytesOf),
    () => "All users and roles together",
    "Drop some, or grant on wider scopes",
  );
}

export function checkSchemasSize({ ttlRules, databases, templates = [] }: Schemas): void {
  requireWithin(
    DEFINITION_BYTES_MAX,
    bytesOf(templates),
    () => "The device templates",
    "Drop some, or set them on wider paths",
  );
  requireWithin(
    DEFINITION_BYTES_MAX,
    bytesOf(ttlRules),
    () => "The TTL rules",
    "Set a TTL on a wider path",
  );
  requireWithin(
    CATALOG_BYTES_MAX,
    sum(databases, checkedBytesOf) + bytesOf(ttlRules),
    () => "All databases and table schemas together",
    "Drop some, or use another deployment",
  );
}
