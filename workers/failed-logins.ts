/** Each isolate counts by itself and in memory, so the limit costs no call and no row. */
import { crc32 } from "node:zlib";
import { type LoginAttempt, loginWaitMs, withFailure } from "../core/auth/failures.ts";
import { fail } from "../core/errors.ts";
import type { Credentials } from "./authenticate.ts";
import { BoundedCache } from "./bounded-cache.ts";
import type { Client } from "./client.ts";

/** By network. When full it holds about 10 MB. */
const failures = new BoundedCache<readonly LoginAttempt[]>(2000);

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
