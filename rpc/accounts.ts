import type { AuthChange } from "../core/auth/change.ts";
import { type Principal, ROOT, type UserId } from "../core/auth/grants.ts";
import type { AuthState } from "../core/auth/state.ts";
import type { Env } from "../platform/env.ts";
import type { ChangeOptions } from "./catalog.ts";
import { remote } from "./stub.ts";

/**
 * Accounts: the one object that holds users, roles, privileges and tokens. Pipes carry changes of
 * accounts in order with those of schema, so each change also stands in the catalog's log:
 * 1. Accounts checks the change, and stores it as pending.
 * 2. The catalog logs it. From here on it has happened.
 * 3. Accounts applies it, and clears what was pending.
 * 4. The readers whose user may be concerned fetch their privileges again.
 *
 * Accounts answers no call while a change is pending, and first repeats steps 2 and 3. So after a
 * crash at any step nobody sees privileges that the log has revoked. The catalog's alarm finishes
 * step 4.
 */

/** A bearer token, stored under a digest of its secret, which is shown once and kept nowhere. */
export interface Token {
  readonly id: string;
  readonly user: string;
  readonly label: string;
  readonly createdAt: number;
}

/** What credentials were found to match, by which a connection that stays open is checked again. */
export type Proof =
  | { readonly kind: "root" }
  | { readonly kind: "password"; readonly user: string; readonly verifier: string }
  | { readonly kind: "token"; readonly digest: string };

export interface AccountsApi {
  /**
   * Applies all of `changes` or none, and answers once every pipe and subscription obeys them.
   * The `session` that asks for them outlives a change of its own password.
   */
  change(changes: readonly AuthChange[], options: ChangeOptions, session?: string): Promise<void>;
  /** The Worker checks the password, since hashing would hold up this one thread. */
  login(name: string): Promise<{ verifier: string; principal: Principal } | null>;
  bearer(digest: string): Promise<Principal | null>;
  /** A ticket for a login that has been checked. It holds until the password or the token ends. */
  ticket(proof: Proof): Promise<string>;
  /** Who holds each ticket, with the privileges of now. Null for one that does not hold. */
  holders(tickets: readonly string[]): Promise<(Principal | null)[]>;
  /** A console's login, stored under a digest of its cookie. It also ends as a ticket does. */
  openSession(digest: string, proof: Proof): Promise<void>;
  /** Null once the session has ended. */
  sessionHolder(digest: string): Promise<Principal | null>;
  closeSession(digest: string): Promise<void>;
  /** Changes whenever a password, a token or a ticket may have ended, or come to allow something else. */
  edition(): Promise<string>;
  /** What a pipe's or a subscription's user may do now, which is nothing once it is dropped. */
  owner(id: UserId): Promise<Principal>;
  list(): Promise<AuthState>;
  /** For a backup, and for a pipe that carries accounts. */
  withVerifiers(): Promise<AuthState>;
  tokens(): Promise<Token[]>;
  addToken(digest: string, token: Token): Promise<void>;
  /** Only a token of `user`, unless that is null. Gives whether there was one. */
  removeToken(id: string, user: string | null): Promise<boolean>;
}

export function accountsOf(env: Env): AccountsApi {
  return remote(env, "ACCOUNTS", "accounts");
}

/** As `owner`, with no call for root. */
export async function ownerPrincipal(env: Env, id: UserId): Promise<Principal> {
  return id === ROOT.id ? ROOT : accountsOf(env).owner(id);
}
