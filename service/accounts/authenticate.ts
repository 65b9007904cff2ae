import { crc32 } from "node:zlib";
import QuickLRU from "quick-lru";
import { hasCommon } from "../../core/auth/checks.ts";
import { type LoginAttempt, loginWaitMs, withFailure } from "../../core/auth/failures.ts";
import { type Principal, ROOT } from "../../core/auth/grants.ts";
import { equalsInConstantTime, verifyPassword } from "../../core/auth/password.ts";
import { fail } from "../../core/errors.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Precision } from "../../core/time.ts";
import { digestOf } from "../../platform/digest.ts";
import type { Env } from "../../platform/env.ts";
import { accountsOf, type Proof } from "../../rpc/accounts.ts";
import type { Caller } from "../caller.ts";

export type Credentials =
  { readonly user: string; readonly password: string } | { readonly token: string };

interface Login {
  readonly principal: Principal;
  /** The verifier that the password was found to match, so that hashing is not repeated for each edition. */
  readonly verifier?: string;
  /** That of the accounts, read before this was. It holds for as long as they keep it. */
  readonly edition: string;
}

/** A revocation reaches every isolate within this time. */
const LOGIN_LIFETIME_MS = 5000;

const logins = new QuickLRU<string, Login>({ maxSize: 5000 });
const holders = new QuickLRU<string, Login>({ maxSize: 5000 });
/** The pairs of a client and credentials that have logged in. */
const familiar = new QuickLRU<string, true>({ maxSize: 10000 });

let latest: { readonly edition: string; readonly checkedAt: number } | null = null;

/** The isolate that changed an account need not wait for its own cache. */
export function expireLogins(): void {
  latest = null;
}

/** One call vouches for all logins, so a fleet with a token for each device costs no call a write. */
async function currentEdition(env: Env): Promise<string> {
  const checkedAt = Date.now();
  if (latest && checkedAt - latest.checkedAt < LOGIN_LIFETIME_MS) return latest.edition;
  const edition = await accountsOf(env).edition();
  latest = { edition, checkedAt };
  return edition;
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

/**
 * Credentials that have worked for this very client are never held up by failed logins, so a
 * stranger cannot lock out a working device. All others are refused unseen once past the limit.
 */
export async function authenticate(
  env: Env,
  credentials: Credentials,
  client: Client,
): Promise<Principal> {
  const rootPassword = requireRootPassword(env);
  const key = JSON.stringify(credentials);
  const device = `${client.network} ${crc32(client.agent)} ${key}`;
  const isFamiliar = familiar.has(device);
  const limit = (): void => {
    if (!isFamiliar) requireAttemptsLeft(client, credentials);
  };
  // Strangers behind a proxy are all one client, and could keep every new token out. Looking a
  // token up is cheap and guessing one is hopeless, so there only a wrong one is refused.
  if (!client.mayBeProxy || "user" in credentials) limit();
  const principal =
    "user" in credentials && credentials.user === ROOT.name
      ? equalsInConstantTime(credentials.password, rootPassword) && ROOT
      : await logIn(env, credentials, key, limit);
  if (principal) {
    if (!isFamiliar) familiar.set(device, true);
    return principal;
  }
  familiar.delete(device);
  limit();
  noteFailure(client, credentials);
  fail("CREDENTIALS_WRONG", "The user and password, or the token, are not valid.");
}

async function logIn(
  env: Env,
  credentials: Credentials,
  key: string,
  beforeHashing: () => void,
): Promise<Principal | null> {
  const edition = await currentEdition(env);
  const known = logins.get(key);
  if (known?.edition === edition) return known.principal;
  const login =
    "token" in credentials
      ? await checkToken(env, credentials.token)
      : await checkPassword(env, credentials, key, beforeHashing);
  if (login) logins.set(key, { ...login, edition });
  else logins.delete(key);
  return login?.principal ?? null;
}

async function checkToken(env: Env, token: string): Promise<Omit<Login, "edition"> | null> {
  const principal = await accountsOf(env).bearer(await digestOf(token));
  return principal && { principal };
}

async function checkPassword(
  env: Env,
  { user, password }: { readonly user: string; readonly password: string },
  key: string,
  beforeHashing: () => void,
): Promise<Omit<Login, "edition"> | null> {
  const login = await accountsOf(env).login(user);
  // Requests that arrived together have all waited here, and those ahead have been judged by now.
  if (login && login.verifier === logins.get(key)?.verifier) return login;
  beforeHashing();
  return (await verifyPassword(password, login?.verifier ?? null)) ? login : null;
}

// Each isolate counts by itself and in memory, so the limit costs no call and no row.

/** By network. When full it holds about 10 MB. */
const failures = new QuickLRU<string, readonly LoginAttempt[]>({ maxSize: 1000 });

/** Tokens name no user, so together they count as one. */
function attemptOf(credentials: Credentials): LoginAttempt {
  const [user, secret] =
    "token" in credentials
      ? [-1, credentials.token]
      : [crc32(credentials.user), credentials.password];
  return { user, credential: crc32(secret), at: Date.now() };
}

export function requireAttemptsLeft({ network }: Client, credentials: Credentials): void {
  const waitMs = loginWaitMs(failures.get(network ?? "") ?? [], attemptOf(credentials));
  if (waitMs === 0) return;
  const retryAfterSeconds = Math.ceil(waitMs / 1000);
  fail(
    "TOO_MANY_FAILED_LOGINS",
    `Too many logins have failed. Check the user and password, or the token, and try again in ${retryAfterSeconds} s.`,
    { retryAfterSeconds },
  );
}

export function noteFailure({ network }: Client, credentials: Credentials): void {
  const key = network ?? "";
  failures.set(key, withFailure(failures.get(key) ?? [], attemptOf(credentials)));
}

/** Who presents credentials, as far as can be told without them. */
export interface Client {
  /** Failed logins are counted under this. Null where no address can be trusted. */
  readonly network: string | null;
  /** No proxy has named the caller, so `network` may be a proxy's own, and shared by everybody. */
  readonly mayBeProxy: boolean;
  readonly agent: string;
}

/** For a password among a pipe's attributes, which is a guess of whoever wrote it there. */
export function clientFor({ id }: Principal): Client {
  return { network: `user ${id}`, mayBeProxy: false, agent: "" };
}

export async function proofOf(env: Env, credentials: Credentials): Promise<Proof> {
  if ("token" in credentials) return { kind: "token", digest: await digestOf(credentials.token) };
  const { user, password } = credentials;
  if (user === ROOT.name && equalsInConstantTime(password, requireRootPassword(env)))
    return { kind: "root" };
  // The one that this very password has matched: an old one must not be tied to its successor's.
  const matched = logins.get(JSON.stringify(credentials))?.verifier;
  if (matched) return { kind: "password", user, verifier: matched };
  const verifier = (await accountsOf(env).login(user))?.verifier;
  if (verifier && (await verifyPassword(password, verifier)))
    return { kind: "password", user, verifier };
  fail("CREDENTIALS_WRONG", "The user and password are not valid.");
}

/** Who holds those of `tickets` that still hold. However many they are, this takes two calls at most. */
export async function holdersOf(
  env: Env,
  tickets: readonly string[],
): Promise<Map<string, Principal>> {
  requireRootPassword(env);
  const edition = await currentEdition(env);
  const found = new Map<string, Principal>();
  const unknown: string[] = [];
  for (const ticket of new Set(tickets)) {
    const known = holders.get(ticket);
    if (known?.edition === edition) found.set(ticket, known.principal);
    else unknown.push(ticket);
  }
  const principals = unknown.length > 0 ? await accountsOf(env).holders(unknown) : [];
  for (const [at, principal] of principals.entries()) {
    if (!principal) continue;
    found.set(unknown[at], principal);
    holders.set(unknown[at], { principal, edition });
  }
  return found;
}

export function describeCaller({ env, principal }: Caller): {
  user: string;
  system: boolean;
  security: boolean;
  precision: Precision;
} {
  return {
    user: principal.name,
    system: hasCommon(principal, "SYSTEM"),
    security: hasCommon(principal, "SECURITY"),
    precision: settingsOf(env).precision,
  };
}
