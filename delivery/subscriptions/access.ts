import { hasCommon } from "../../core/auth/checks.ts";
import { type Principal, ROOT } from "../../core/auth/grants.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { Env } from "../../platform/env.ts";
import { accountsOf, type Proof } from "../../rpc/accounts.ts";

/** It delivers what its owner may read, so nobody with fewer privileges may take from it. */
export function mayUse(principal: Principal, reader: SubscriptionReader): boolean {
  return (
    principal.root ||
    reader.user === principal.id ||
    (hasCommon(principal, "SYSTEM") && hasCommon(principal, "SECURITY"))
  );
}

export function requireUse(principal: Principal, reader: SubscriptionReader): void {
  if (mayUse(principal, reader)) return;
  fail(
    "PERMISSION_DENIED",
    `The subscription of ${quoted(reader.group)} to ${quoted(reader.topic)} belongs to another user. Use a group of your own.`,
  );
}

async function principalBy(env: Env, proof: Proof): Promise<Principal | null> {
  if (proof.kind === "root") return ROOT;
  if (proof.kind === "token") return accountsOf(env).bearer(proof.digest);
  const login = await accountsOf(env).login(proof.user);
  return login?.verifier === proof.verifier ? login.principal : null;
}

export async function checkProof(
  env: Env,
  proof: Proof,
  reader: SubscriptionReader,
): Promise<void> {
  const principal = await principalBy(env, proof);
  if (!principal) fail("CREDENTIALS_WRONG", "This stream's credentials are no longer valid.");
  requireUse(principal, reader);
}
