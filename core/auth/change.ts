import type { AuthStatement, Grantee } from "../statement.ts";
import type { Model } from "../tablet.ts";
import { type Permission, permissionsOf } from "./grants.ts";
import { makeVerifier } from "./password.ts";

interface PrivilegeChange {
  readonly kind: "grant" | "revoke";
  readonly grantee: Grantee;
  readonly permissions: readonly Permission[];
  /** Of a grant, WITH GRANT OPTION. Of a revocation, that only the option goes. */
  readonly grantOption: boolean;
  /** The table dialect's REVOKE ALL, which reaches single databases and tables as well as ANY. */
  readonly sweeping?: true;
}

/** A change of users, roles or privileges, as the catalog logs it and pipes carry it. Plain JSON. */
export type AuthChange =
  | {
      readonly kind: "create-user" | "alter-user";
      readonly name: string;
      readonly verifier: string;
    }
  | { readonly kind: "drop-user" | "create-role" | "drop-role"; readonly name: string }
  | { readonly kind: "grant-role" | "revoke-role"; readonly role: string; readonly user: string }
  | PrivilegeChange;

export function isAuthChange(change: { readonly kind: string }): change is AuthChange {
  return /^(grant|revoke)$|-(user|role)$/.test(change.kind);
}

/** Hashes any password, so the change holds none. */
export async function authChangeOf(
  statement: Exclude<AuthStatement, { kind: `list-${string}` }>,
): Promise<AuthChange> {
  if ("password" in statement) {
    const { kind, name, password } = statement;
    return { kind, name, verifier: await makeVerifier(password) };
  }
  if (!("privileges" in statement)) return statement;
  const { kind, model, privileges, scope, grantee, grantOption } = statement;
  const change = {
    kind,
    grantee,
    permissions: permissionsOf(model, privileges, scope),
    grantOption,
  };
  const sweeping =
    kind === "revoke" && model === "table" && scope.kind === "global" && privileges.includes("ALL");
  return sweeping ? { ...change, sweeping } : change;
}

/** Users, roles and common privileges belong to both models; any other privilege to its own. */
export function trimToModel(change: AuthChange, model: Model): AuthChange | null {
  if (!("permissions" in change)) return change;
  const permissions = change.permissions.filter(
    (one) => one.model === model || one.model === "common",
  );
  if (permissions.length === 0) return null;
  const { kind, grantee, grantOption } = change;
  return model === "table"
    ? { ...change, permissions }
    : { kind, grantee, permissions, grantOption };
}
