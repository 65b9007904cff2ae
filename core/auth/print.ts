import { ALL_PATHS } from "../pattern/path-pattern.ts";
import type { Model } from "../tablet.ts";
import { type AuthChange, trimToModel } from "./change.ts";
import type { Permission } from "./grants.ts";

/** The words that either of IoTDB's dialects keeps from being a bare name. */
const RESERVED = new Set(
  `all alter and any as between by case cast constraint create cross cube current_catalog
  current_database current_date current_path current_role current_schema current_time
  current_timestamp current_user database deallocate delete describe distinct drop else end escape
  except execute exists extract false for from full grant group grouping having in inner insert
  intersect into is join json_array json_exists json_object json_query json_table json_value left
  like listagg localtime localtimestamp natural normalize not null on or order outer prepare
  recursive revoke right role rollup root select skip table then time timestamp to trim true uescape
  union unnest user using values when where with`.split(/\s+/),
);

function printName(name: string, dialect: Model): string {
  if (/^[a-z_][a-z0-9_]*$/.test(name) && !RESERVED.has(name)) return name;
  const quote = dialect === "tree" ? "`" : '"';
  return quote + name.replaceAll(quote, quote + quote) + quote;
}

function printOn(permission: Permission, dialect: Model): string {
  if (permission.model === "common") return dialect === "tree" ? ` ON ${ALL_PATHS}` : "";
  if (permission.model === "tree") return ` ON ${permission.pattern}`;
  if (permission.database === null) return " ON ANY";
  const database = printName(permission.database, dialect);
  return permission.table === null
    ? ` ON DATABASE ${database}`
    : ` ON ${database}.${printName(permission.table, dialect)}`;
}

function printPrivileges(
  change: Extract<AuthChange, { kind: "grant" | "revoke" }>,
  dialect: Model,
): string[] {
  const grantee = `${change.grantee.kind.toUpperCase()} ${printName(change.grantee.name, dialect)}`;
  const statement = (what: string): string =>
    change.kind === "grant"
      ? `GRANT ${what} TO ${grantee}${change.grantOption ? " WITH GRANT OPTION" : ""}`
      : `REVOKE ${change.grantOption ? "GRANT OPTION FOR " : ""}${what} FROM ${grantee}`;
  if (change.sweeping) return [statement("ALL")];
  const byTarget = new Map<string, string[]>();
  for (const permission of change.permissions) {
    const on = printOn(permission, dialect);
    byTarget.set(on, [...(byTarget.get(on) ?? []), permission.privilege]);
  }
  return [...byTarget].map(([on, privileges]) => statement(privileges.join(", ") + on));
}

/**
 * The dialect's share of a change, as IoTDB's SQL. CREATE USER and ALTER USER end where the password
 * would stand: with a placeholder there, whoever ran them would set a password that everyone knows.
 */
export function printAuthChange(change: AuthChange, dialect: Model): string[] {
  const own = trimToModel(change, dialect);
  if (own === null) return [];
  if ("permissions" in own) return printPrivileges(own, dialect);
  if ("role" in own) {
    const [verb, preposition] = own.kind === "grant-role" ? ["GRANT", "TO"] : ["REVOKE", "FROM"];
    return [
      `${verb} ROLE ${printName(own.role, dialect)} ${preposition} ${printName(own.user, dialect)}`,
    ];
  }
  const statement = `${own.kind.replace("-", " ").toUpperCase()} ${printName(own.name, dialect)}`;
  return [own.kind === "alter-user" ? `${statement} SET PASSWORD` : statement];
}
