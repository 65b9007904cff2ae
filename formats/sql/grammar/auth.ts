import type { Grantee, GrantScope, Statement } from "../../../core/statement.ts";
import type { Model } from "../../../core/tablet.ts";
import {
  after,
  choice,
  flag,
  list,
  optional,
  phrases,
  refused,
  rule,
  type Syntax,
  token,
  when,
} from "../syntax.ts";
import { databaseName, objectName, subtree, tableName, text } from "./names.ts";

/** `root` is a reserved word of the tree dialect, and a user. */
const principal = choice(
  rule(["ROOT"], () => "root"),
  objectName,
);

const grantee = rule(
  [phrases({ USER: "user", ROLE: "role" }), principal],
  (kind, name): Grantee => ({ kind, name }),
);

const privilege = choice(
  rule(["ALL", flag("PRIVILEGES")], () => "ALL"),
  ...["CREATE", "DROP", "ALTER", "SELECT", "INSERT", "DELETE"].map((word) =>
    rule([word], () => word),
  ),
  rule([token("name")], (word) => word.text.toUpperCase()),
);

const SCOPES: Readonly<Record<Model, Syntax<GrantScope>>> = {
  tree: rule([list(subtree)], (patterns) => ({ kind: "paths", patterns })),
  table: choice<GrantScope>(
    when(
      (peek) => peek(2) !== ".",
      rule(["ANY"], () => ({ kind: "any" })),
    ),
    when(
      (peek) => peek(2) !== ".",
      rule(["DATABASE", databaseName], (database) => ({ kind: "database", database })),
    ),
    rule([flag("TABLE"), tableName], (_, table) => ({ kind: "table", ...table })),
  ),
};

export function authStatements(model: Model): Syntax<Statement>[] {
  const granted = rule(
    [list(privilege), optional(after("ON", SCOPES[model]))],
    (privileges, scope) => ({
      model,
      privileges,
      scope: scope ?? ({ kind: "global" } as const),
    }),
  );
  const change = choice(
    after("SET PASSWORD", text),
    refused(
      "RENAME",
      "ALTER USER RENAME",
      "Create a user with the new name, and grant it the same.",
    ),
  );
  return [
    rule(["CREATE USER", principal, text], (name, password) => ({
      kind: "create-user",
      name,
      password,
    })),
    rule(["ALTER USER", principal, change], (name, password) => ({
      kind: "alter-user",
      name,
      password,
    })),
    rule(["DROP USER", principal], (name) => ({ kind: "drop-user", name })),
    rule(["CREATE ROLE", principal], (name) => ({ kind: "create-role", name })),
    rule(["DROP ROLE", principal], (name) => ({ kind: "drop-role", name })),
    rule(["GRANT ROLE", principal, "TO", principal], (role, user) => ({
      kind: "grant-role",
      role,
      user,
    })),
    rule(["REVOKE ROLE", principal, "FROM", principal], (role, user) => ({
      kind: "revoke-role",
      role,
      user,
    })),
    rule(["GRANT", granted, "TO", grantee, flag("WITH GRANT OPTION")], (what, to, grantOption) => ({
      kind: "grant",
      ...what,
      grantee: to,
      grantOption,
    })),
    rule(
      ["REVOKE", flag("GRANT OPTION FOR"), granted, "FROM", grantee],
      (grantOption, what, from) => ({ kind: "revoke", ...what, grantee: from, grantOption }),
    ),
    rule(["LIST USER", optional(after("OF ROLE", principal))], (ofRole) => ({
      kind: "list-users",
      ofRole,
    })),
    rule(["LIST ROLE", optional(after("OF USER", principal))], (ofUser) => ({
      kind: "list-roles",
      ofUser,
    })),
    rule(["LIST PRIVILEGES OF", grantee], (of) => ({ kind: "list-privileges", grantee: of })),
  ];
}
