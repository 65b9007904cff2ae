import { fail, quoted } from "../errors.ts";
import { canonicalName } from "../path.ts";
import { ALL_PATHS, canonicalPattern, isExactOrSubtree } from "../pattern/path-pattern.ts";
import type { GrantScope } from "../statement.ts";
import type { Model } from "../tablet.ts";

const COMMON_PRIVILEGES = ["SYSTEM", "SECURITY", "AUDIT"] as const;
const TREE_PRIVILEGES = ["READ_DATA", "WRITE_DATA", "READ_SCHEMA", "WRITE_SCHEMA"] as const;
const TABLE_PRIVILEGES = ["CREATE", "DROP", "ALTER", "SELECT", "INSERT", "DELETE"] as const;

export type CommonPrivilege = (typeof COMMON_PRIVILEGES)[number];
export type TreePrivilege = (typeof TREE_PRIVILEGES)[number];
export type TablePrivilege = (typeof TABLE_PRIVILEGES)[number];

/** A privilege and what it is on. */
export type Permission =
  | { readonly model: "common"; readonly privilege: CommonPrivilege }
  /** `pattern` is canonical, and exact or `prefix.**`. */
  | { readonly model: "tree"; readonly privilege: TreePrivilege; readonly pattern: string }
  /** A null `database` is ANY, and a null `table` is the whole database. */
  | {
      readonly model: "table";
      readonly privilege: TablePrivilege;
      readonly database: string | null;
      readonly table: string | null;
    };

export type Grant = Permission & { readonly grantOption: boolean };

/** Plain JSON. Never changed in place, so what is compiled from one can be kept beside it. */
export type Grants = readonly Grant[];

/** Whoever makes a request. */
export interface Principal {
  readonly id: UserId;
  readonly name: string;
  readonly root: boolean;
  /** The user's own and those of its roles. */
  readonly grants: Grants;
  /** The id of the token that it came with, if it did. */
  readonly tokenId?: string;
  /** Set where a console's cookie was shown in place of credentials. */
  readonly sessionId?: string;
}

export const ROOT: Principal = { id: "root", name: "root", root: true, grants: [] };

const FORMER_SYSTEM_PRIVILEGES = [
  "USE_PIPE",
  "MANAGE_DATABASE",
  "MAINTAIN",
  "EXTEND_TEMPLATE",
  "USE_UDF",
  "USE_TRIGGER",
  "USE_CQ",
  "USE_MODEL",
];

const SHORTHANDS = new Map<string, readonly string[]>([
  ["READ", ["READ_DATA", "READ_SCHEMA"]],
  ["WRITE", ["WRITE_DATA", "WRITE_SCHEMA"]],
  ["MANAGE_USER", ["SECURITY"]],
  ["MANAGE_ROLE", ["SECURITY"]],
  ...FORMER_SYSTEM_PRIVILEGES.map((name): [string, string[]] => [name, ["SYSTEM"]]),
]);

function isOneOf<T extends string>(names: readonly T[], name: string): name is T {
  return (names as readonly string[]).includes(name);
}

function refuse(message: string): never {
  fail("SQL_SEMANTIC", message);
}

function grantPattern(pattern: string): string {
  const canonical = canonicalPattern(pattern);
  if (!isExactOrSubtree(canonical)) {
    fail(
      "INVALID_PATH",
      `A privilege cannot be on ${quoted(pattern)}. Give an exact path, or one that ends in ".**".`,
    );
  }
  return canonical;
}

function isEverywhere(scope: GrantScope): boolean {
  if (scope.kind !== "paths") return scope.kind === "global";
  return scope.patterns.every((pattern) => canonicalPattern(pattern) === ALL_PATHS);
}

function expandAll(model: Model, scope: GrantScope): Permission[] {
  const on = (names: readonly string[], where: GrantScope): Permission[] =>
    names.flatMap((name) => permissionsNamed(name, model, where));
  if (model === "table" && scope.kind !== "global") return on(TABLE_PRIVILEGES, scope);
  if (!isEverywhere(scope)) refuse("ALL can only be on root.**. On a path, use READ and WRITE.");
  return [
    ...on(COMMON_PRIVILEGES, scope),
    ...(model === "tree"
      ? on(TREE_PRIVILEGES, { kind: "paths", patterns: [ALL_PATHS] })
      : on(TABLE_PRIVILEGES, { kind: "any" })),
  ];
}

function permissionsNamed(privilege: string, model: Model, scope: GrantScope): Permission[] {
  if (privilege === "ALL") return expandAll(model, scope);
  if (isOneOf(COMMON_PRIVILEGES, privilege)) {
    if (isEverywhere(scope)) return [{ model: "common", privilege }];
    refuse(
      `${privilege} is a global privilege. ${model === "tree" ? "Put it on root.**" : "Leave out ON"}.`,
    );
  }
  if (model === "tree" && isOneOf(TREE_PRIVILEGES, privilege)) {
    if (scope.kind !== "paths") refuse(`${privilege} needs a path, as in ON root.farm.**.`);
    return scope.patterns.map((pattern) => ({ model, privilege, pattern: grantPattern(pattern) }));
  }
  if (model === "table" && isOneOf(TABLE_PRIVILEGES, privilege)) {
    if (scope.kind === "global" || scope.kind === "paths") {
      refuse(`${privilege} needs ON ANY, ON DATABASE or ON TABLE.`);
    }
    const database = scope.kind === "any" ? null : canonicalName(scope.database, "database");
    const table = scope.kind === "table" ? canonicalName(scope.table, "table") : null;
    return [{ model, privilege, database, table }];
  }
  const own = model === "tree" ? [...TREE_PRIVILEGES, "READ", "WRITE"] : TABLE_PRIVILEGES;
  return refuse(
    `${quoted(privilege)} is not a privilege of the ${model} dialect, which has ${[...own, ...COMMON_PRIVILEGES].join(", ")} and ALL.`,
  );
}

/** What a GRANT or REVOKE names, with IoTDB's shorthands and former names expanded. */
export function permissionsOf(
  model: Model,
  privileges: readonly string[],
  scope: GrantScope,
): Permission[] {
  const permissions = [...new Set(privileges.map((name) => name.toUpperCase()))]
    .flatMap((name) => SHORTHANDS.get(name) ?? name)
    .flatMap((name) => permissionsNamed(name, model, scope));
  return [...new Map(permissions.map((one) => [permissionKey(one), one])).values()];
}

/** The same permission in canonical form, refused if no statement could have made it. */
export function checkedPermission(permission: Permission): Permission {
  const { model, privilege } = permission;
  const [checked, ...others] = permissionsNamed(
    privilege,
    model === "tree" ? "tree" : "table",
    scopeOfPermission(permission),
  );
  if (others.length > 0) refuse(`${quoted(privilege)} is not a single privilege.`);
  return checked;
}

function scopeOfPermission(permission: Permission): GrantScope {
  if (permission.model === "common") return { kind: "global" };
  if (permission.model === "tree") return { kind: "paths", patterns: [permission.pattern] };
  const { database, table } = permission;
  if (database === null) return { kind: "any" };
  return table === null ? { kind: "database", database } : { kind: "table", database, table };
}

/** What a permission is on, as LIST PRIVILEGES shows it. */
export function printTarget(permission: Permission): string {
  if (permission.model === "common") return "";
  if (permission.model === "tree") return permission.pattern;
  return `${permission.database ?? "*"}.${permission.table ?? "*"}`;
}

/** A map key that no two permissions share. */
export function permissionKey(permission: Permission): string {
  return JSON.stringify([permission.privilege, scopeOfPermission(permission)]);
}

/** Whether `inner` is on the same thing as `outer`, or on a part of it. */
export function liesWithin(inner: Permission, outer: Permission): boolean {
  if (inner.model === "tree" && outer.model === "tree") {
    const subtree = outer.pattern.endsWith(".**");
    return subtree
      ? inner.pattern.startsWith(outer.pattern.slice(0, -2))
      : inner.pattern === outer.pattern;
  }
  if (inner.model === "table" && outer.model === "table") {
    if (outer.database === null) return true;
    return (
      outer.database === inner.database && (outer.table === null || outer.table === inner.table)
    );
  }
  return inner.model === outer.model;
}

/** Each permission once, with the grant option if any of the lists has it. */
export function uniteGrants(...lists: readonly Grants[]): Grants {
  const united = new Map<string, Grant>();
  for (const grant of lists.flat()) {
    const key = permissionKey(grant);
    if (!united.get(key)?.grantOption) united.set(key, grant);
  }
  return [...united.values()];
}

/**
 * What a user owns is recorded under this id, so that a user who is made again under the same name
 * inherits nothing. It is `name:incarnation`, as no name holds a colon. Root's is its name.
 */
export type UserId = string;

export function userIdOf(name: string, incarnation: number | "dropped"): UserId {
  return `${name}:${incarnation}`;
}

export function userNameOf(id: UserId): string {
  return id.split(":")[0];
}
