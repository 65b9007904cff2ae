import { type Principal, ROOT } from "../core/auth/grants.ts";
import { equalsInConstantTime, verifyPassword } from "../core/auth/password.ts";
import { fail } from "../core/errors.ts";
import { settingsOf } from "../core/settings.ts";
import type { Env } from "../durable-objects/common/env.ts";
import { catalogOf } from "../durable-objects/common/stubs.ts";
import { BoundedCache } from "./bounded-cache.ts";
import { digestOf } from "./digest.ts";

export type Credentials =
  { readonly user: string; readonly password: string } | { readonly token: string };

interface Login {
  readonly principal: Principal;
  /** The verifier that the password was found to match, so that hashing is done once and not every 5 s. */
  readonly verifier?: string;
  readonly checkedAt: number;
}

/** A revocation reaches every isolate within this time. */
const LOGIN_LIFETIME_MS = 5000;

const logins = new BoundedCache<Login>(10_000);

/** The isolate that changed an account need not wait for its own cache. */
export function expireLogins(): void {
  for (const [key, login] of [...logins]) logins.set(key, { ...login, checkedAt: 0 });
}

export function credentialsOf(authorization: string | undefined): Credentials {
  const [, scheme = "", value] = /^(\w+) +(\S+)\s*$/.exec(authorization ?? "") ?? [];
  if (scheme.toLowerCase() === "bearer") return { token: value };
  if (scheme.toLowerCase() !== "basic") {
    fail(
      "CREDENTIALS_MISSING",
      'Send "Authorization: Basic" with a user and password, or "Bearer" with a token.',
    );
  }
  const pair = Buffer.from(value, "base64").toString();
  const colon = pair.indexOf(":");
  if (colon >= 0) return { user: pair.slice(0, colon), password: pair.slice(colon + 1) };
  const details = { iotdbStatus: 400, iotdbCode: 303 };
  fail("CREDENTIALS_WRONG", "Basic credentials are user:password in base64.", details);
}

export function requireRootPassword(env: Env): string {
  return (
    settingsOf(env).rootPassword ??
    fail(
      "NOT_CONFIGURED",
      "No root password is set, so every request is refused. Set HEADRACE_ROOT_PASSWORD: in the " +
        'environment of "headrace serve", or with "wrangler secret put HEADRACE_ROOT_PASSWORD".',
    )
  );
}

export async function authenticate(env: Env, credentials: Credentials): Promise<Principal> {
  const rootPassword = requireRootPassword(env);
  if ("user" in credentials && credentials.user === ROOT.name) {
    return equalsInConstantTime(credentials.password, rootPassword) ? ROOT : refuse();
  }
  const key = JSON.stringify(credentials);
  const known = logins.get(key);
  const checkedAt = Date.now();
  if (known && checkedAt - known.checkedAt < LOGIN_LIFETIME_MS) return known.principal;
  const login = await check(env, credentials, known);
  if (!login) {
    logins.delete(key);
    refuse();
  }
  logins.set(key, { ...login, checkedAt });
  return login.principal;
}

async function check(
  env: Env,
  credentials: Credentials,
  known?: Login,
): Promise<Omit<Login, "checkedAt"> | null> {
  if ("token" in credentials) {
    const principal = await catalogOf(env).bearer(await digestOf(credentials.token));
    return principal && { principal };
  }
  const login = await catalogOf(env).login(credentials.user);
  if (login && login.verifier === known?.verifier) return login;
  return (await verifyPassword(credentials.password, login?.verifier ?? null)) ? login : null;
}

function refuse(): never {
  fail("CREDENTIALS_WRONG", "The user and password, or the token, are not valid.");
}
