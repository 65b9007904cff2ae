import { authChangeOf } from "../../core/auth/change.ts";
import { isOwnPassword, requireMayChange } from "../../core/auth/checks.ts";
import { listAuth } from "../../core/auth/listing.ts";
import { fail } from "../../core/errors.ts";
import type { ResultSet } from "../../core/result.ts";
import type { AuthStatement } from "../../core/statement.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import { expireLogins } from "../accounts/authenticate.ts";
import type { Executors, Session } from "./session.ts";

async function change(
  statement: Parameters<typeof authChangeOf>[0],
  session: Session,
): Promise<void> {
  const change = await authChangeOf(statement);
  const { principal } = session;
  if (principal.tokenId !== undefined && isOwnPassword(principal, change)) {
    fail(
      "PERMISSION_DENIED",
      "A token cannot set its user's password. Log in with the password, or ask an administrator.",
    );
  }
  requireMayChange(principal, change);
  const { env, key } = session;
  await key?.claim([], { points: 0 });
  await accountsOf(env)
    .change([change], { once: key?.once }, principal.sessionId)
    .finally(expireLogins);
}

async function list(
  statement: Parameters<typeof listAuth>[1],
  { env, principal, dialect }: Session,
): Promise<ResultSet> {
  return listAuth(await accountsOf(env).list(), statement, principal, dialect);
}

export const accountExecutors: Executors<AuthStatement["kind"]> = {
  "create-user": change,
  "alter-user": change,
  "drop-user": change,
  "create-role": change,
  "drop-role": change,
  "grant-role": change,
  "revoke-role": change,
  grant: change,
  revoke: change,
  "list-users": list,
  "list-roles": list,
  "list-privileges": list,
};
