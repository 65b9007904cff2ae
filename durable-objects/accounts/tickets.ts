/**
 * A ticket stands for a login that has been checked: `kind:seal:subject`. The seal covers what the
 * credentials matched, so a new password ends it. Only this object has the key, so a ticket gives
 * nothing to guess passwords by, and none is stored.
 */
import { createHash, createHmac } from "node:crypto";
import { type Principal, ROOT } from "../../core/auth/grants.ts";
import { equalsInConstantTime } from "../../core/auth/password.ts";
import { type AuthState, principalOf } from "../../core/auth/state.ts";
import { Document } from "../../platform/documents.ts";
import type { Proof } from "../../rpc/accounts.ts";
import type { AccountStore } from "./account-store.ts";

export class Tickets {
  readonly #key: Document<string | null>;
  readonly #rootPassword: () => string | null;
  /** Finding a user takes a pass through all, and thousands are asked for every few seconds. */
  readonly #known = new WeakMap<AuthState, Map<string, Principal>>();

  constructor(storage: DurableObjectStorage, rootPassword: () => string | null) {
    this.#key = new Document<string | null>(storage, "ticket-key", null);
    this.#rootPassword = rootPassword;
  }

  issue(proof: Proof): string {
    if (this.#key.value === null) this.#key.set(crypto.randomUUID() + crypto.randomUUID());
    const [subject, secret] =
      proof.kind === "password"
        ? [proof.user, proof.verifier]
        : proof.kind === "token"
          ? [proof.digest, ""]
          : [ROOT.name, this.#rootPassword()];
    const seal = createHmac("sha256", this.#key.value as string)
      .update(JSON.stringify([proof.kind, subject, secret]))
      .digest("base64url");
    return `${proof.kind}:${seal}:${subject}`;
  }

  /**
   * While it stays the same, so does every holder. Root's password is in no store, and a Worker's
   * isolate may outlive a change of it.
   */
  edition(store: AccountStore): string {
    const basis = JSON.stringify([store.edition, this.#rootPassword()]);
    return createHash("sha256").update(basis).digest("base64url");
  }

  holder(ticket: string, store: AccountStore): Principal | null {
    const { state } = store;
    const known = this.#known.get(state) ?? new Map<string, Principal>();
    this.#known.set(state, known);
    const [, kind, subject] = /^(\w+):[^:]*:(.*)$/s.exec(ticket) ?? [];
    const token = kind === "token" ? store.token(subject) : undefined;
    if (this.#key.value === null || (kind === "token" && !token)) return null;
    const earlier = known.get(ticket);
    if (earlier) return earlier;
    const verifier = state.users.find(({ name }) => name === subject)?.verifier;
    let proof: Proof = { kind: "root" };
    if (token) proof = { kind: "token", digest: subject };
    else if (verifier) proof = { kind: "password", user: subject, verifier };
    if (!equalsInConstantTime(ticket, this.issue(proof))) return null;
    const principal = proof.kind === "root" ? ROOT : principalOf(state, token?.user ?? subject);
    if (principal) known.set(ticket, principal);
    return principal ?? null;
  }
}
