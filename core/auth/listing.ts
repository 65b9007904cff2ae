import type { ResultSet } from "../result.ts";
import type { AuthStatement, Grantee } from "../statement.ts";
import type { Model, Value } from "../tablet.ts";
import { hasCommon, requireCommon } from "./checks.ts";
import { type Grants, type Principal, permissionsOf, printTarget, ROOT } from "./grants.ts";
import { type AuthState, findRole, findUser } from "./state.ts";

function names(column: string, list: readonly string[]): ResultSet {
  const rows = list.toSorted().map((name) => [name]);
  return { shape: "listing", columns: [{ name: column, type: "TEXT" }], rows };
}

function rolesOf(state: AuthState, user: string): readonly string[] {
  return user === ROOT.name ? [] : findUser(state, user).roles;
}

/** Rows of Role, Scope, Privileges and GrantOption: the common ones and the dialect's own. */
export function privilegeRows(state: AuthState, grantee: Grantee, dialect: Model): Value[][] {
  const rows = (role: string, grants: Grants): Value[][] =>
    grants
      .filter((grant) => grant.model === dialect || grant.model === "common")
      .map((grant) => [role, printTarget(grant), grant.privilege, grant.grantOption ? 1 : 0]);
  const ofRole = (role: string): Value[][] => rows(role, findRole(state, role).grants);
  if (grantee.kind === "role") return ofRole(grantee.name);
  if (grantee.name === ROOT.name) {
    const all = permissionsOf(dialect, ["ALL"], { kind: "global" });
    return rows(
      "",
      all.map((permission) => ({ ...permission, grantOption: true })),
    );
  }
  const user = findUser(state, grantee.name);
  return [...rows("", user.grants), ...user.roles.flatMap(ofRole)];
}

/** Answers a LIST statement. Without SECURITY, a user learns only of itself and its own roles. */
export function listAuth(
  state: AuthState,
  statement: Extract<AuthStatement, { kind: `list-${string}` }>,
  principal: Principal,
  dialect: Model,
): ResultSet {
  const requireOwn = ({ kind, name }: Grantee): void => {
    const own = kind === "user" ? [principal.name] : rolesOf(state, principal.name);
    if (!own.includes(name)) requireCommon(principal, "SECURITY");
  };
  const seesAll = hasCommon(principal, "SECURITY");
  switch (statement.kind) {
    case "list-users": {
      if (statement.ofRole === null) {
        return names(
          "User",
          seesAll ? [ROOT.name, ...state.users.map((user) => user.name)] : [principal.name],
        );
      }
      requireCommon(principal, "SECURITY");
      const { name } = findRole(state, statement.ofRole);
      return names(
        "User",
        state.users.filter((user) => user.roles.includes(name)).map((user) => user.name),
      );
    }
    case "list-roles": {
      if (statement.ofUser === null && seesAll)
        return names(
          "Role",
          state.roles.map((role) => role.name),
        );
      const name = statement.ofUser ?? principal.name;
      requireOwn({ kind: "user", name });
      return names("Role", rolesOf(state, name));
    }
    case "list-privileges":
      requireOwn(statement.grantee);
      return {
        shape: "listing",
        columns: [
          { name: "Role", type: "TEXT" },
          { name: "Scope", type: "TEXT" },
          { name: "Privileges", type: "TEXT" },
          { name: "GrantOption", type: "BOOLEAN" },
        ],
        rows: privilegeRows(state, statement.grantee, dialect),
      };
  }
}
