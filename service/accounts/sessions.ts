/** A console's login. Its secret lives in the browser's cookie, and only a digest of it here. */
import type { Principal } from "../../core/auth/grants.ts";
import { fail } from "../../core/errors.ts";
import { toBase64Url } from "../../core/opaque.ts";
import { digestOf } from "../../platform/digest.ts";
import type { Env } from "../../platform/env.ts";
import { accountsOf } from "../../rpc/accounts.ts";
import type { Caller } from "../caller.ts";
import { type Credentials, proofOf, requireRootPassword } from "./authenticate.ts";

const SECRET_BYTES = 32;

/** For credentials that have been checked. Gives the secret. */
export async function openSession(env: Env, credentials: Credentials): Promise<string> {
  const secret = toBase64Url(crypto.getRandomValues(new Uint8Array(SECRET_BYTES)));
  await accountsOf(env).openSession(await digestOf(secret), await proofOf(env, credentials));
  return secret;
}

/**
 * Never cached, so a logout holds in every isolate at once. A session that has ended is not counted
 * as a failed login: a forgotten tab is no guess, and guessing a secret is hopeless.
 */
export async function resumeSession(env: Env, secret: string): Promise<Principal> {
  requireRootPassword(env);
  return (
    (await accountsOf(env).sessionHolder(await digestOf(secret))) ??
    fail("CREDENTIALS_WRONG", "Your session has ended. Log in again.")
  );
}

export async function closeSession({ env, principal }: Caller): Promise<void> {
  if (principal.sessionId !== undefined) await accountsOf(env).closeSession(principal.sessionId);
}
