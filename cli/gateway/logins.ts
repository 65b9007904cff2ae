/**
 * A deployment that has no gateway key sees all of a gateway's clients as one, and counts their
 * failed logins together. So the gateway stops each address at half of that allowance, and no one
 * client can use it up for the others.
 */

import { createHmac, randomBytes } from "node:crypto";
import { crc32 } from "node:zlib";
import QuickLRU from "quick-lru";
import {
  type LoginAttempt,
  loginWaitMs,
  networkOf,
  withFailure,
} from "../../core/auth/failures.ts";
import { assert, fail, hasCode } from "../../core/errors.ts";
import { FAILURES_PER_USER_MAX } from "../../core/limits.ts";
import type { Precision } from "../../core/time.ts";
import type { Api, Credentials, Deployment } from "./deployment.ts";

/** How many new logins of one network are judged at once. So many may pass its limit together. */
const LINES = 8;

assert(
  FAILURES_PER_USER_MAX / 2 + LINES < FAILURES_PER_USER_MAX,
  "one client cannot lock out a user",
);

export interface Login {
  readonly api: Api;
  readonly user: string;
  readonly precision: Precision;
  /** Whether the user has the privilege SYSTEM. */
  readonly system: boolean;
}

export class Logins {
  readonly #deployment: Deployment;
  readonly #salt = randomBytes(16);
  readonly #failures = new QuickLRU<string, readonly LoginAttempt[]>({ maxSize: 1000 });
  /** Digests of the pairs of a network and credentials that have logged in. */
  readonly #familiar = new QuickLRU<string, true>({ maxSize: 20_000 });
  /** The last attempt in each line of each network. */
  readonly #lines = new Map<string, Promise<unknown>>();
  #attempts = 0;

  constructor(deployment: Deployment) {
    this.#deployment = deployment;
  }

  /** `path` is a route that answers as /v1/session does, and with `More`. */
  async logIn<More>(
    credentials: Credentials,
    protocol: string,
    address: string,
    path = "/v1/session",
  ): Promise<Login & More> {
    const network = networkOf(address);
    const digest = createHmac("sha256", this.#salt)
      .update(JSON.stringify([network, credentials]))
      .digest("base64");
    const api = this.#deployment.as(credentials, protocol, address);
    const attempt = (): LoginAttempt => ({
      user: "user" in credentials ? crc32(credentials.user) : -1,
      credential: crc32(digest),
      at: Date.now(),
    });
    const ask = async (): Promise<Login & More> => {
      try {
        const caller = await api.json<Omit<Login, "api"> & More>({ method: "GET", path });
        this.#familiar.set(digest, true);
        return { ...caller, api };
      } catch (error) {
        if (hasCode(error, "CREDENTIALS_WRONG", "CREDENTIALS_MISSING")) {
          this.#familiar.delete(digest);
          const once = withFailure(this.#failures.get(network) ?? [], attempt());
          this.#failures.set(network, withFailure(once, attempt()));
        }
        throw error;
      }
    };
    const first = this.#familiar.has(digest)
      ? null
      : await this.#inLine(`${network} ${this.#attempts++ % LINES}`, () => {
          if (this.#familiar.has(digest)) return null;
          this.#requireAttemptsLeft(network, attempt());
          return ask();
        });
    return first ?? ask();
  }

  #requireAttemptsLeft(network: string, attempt: LoginAttempt): void {
    const seconds = Math.ceil(loginWaitMs(this.#failures.get(network) ?? [], attempt) / 1000);
    if (seconds === 0) return;
    fail(
      "TOO_MANY_FAILED_LOGINS",
      `Too many logins have failed. Check the user and password, and try again in ${seconds} s.`,
      { retryAfterSeconds: seconds },
    );
  }

  #inLine<T>(line: string, work: () => T | Promise<T>): Promise<T> {
    const result = (this.#lines.get(line) ?? Promise.resolve()).then(work);
    const leave = (): void => {
      if (this.#lines.get(line) === last) this.#lines.delete(line);
    };
    const last: Promise<void> = result.then(leave, leave);
    this.#lines.set(line, last);
    return result;
  }
}
