/**
 * The consoles' logins, a row each. A session holds a ticket, so it ends with its user, its token
 * or its password. No alarm removes the rows of those that have ended: the next login does.
 */
import type { AuthChange } from "../../core/auth/change.ts";
import type { Principal } from "../../core/auth/grants.ts";
import { fail } from "../../core/errors.ts";
import { SESSION_MS, SESSIONS_PER_USER_MAX } from "../../core/limits.ts";
import { listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import type { Proof } from "../../rpc/accounts.ts";
import type { AccountStore } from "./account-store.ts";
import type { Tickets } from "./tickets.ts";

const SESSION = "session:";

interface Session {
  readonly user: string;
  readonly ticket: string;
  /** A login by token may do no more than the token itself. */
  readonly tokenId?: string;
  readonly expiresAt: number;
}

export class Sessions {
  readonly #storage: DurableObjectStorage;
  readonly #tickets: Tickets;

  constructor(storage: DurableObjectStorage, tickets: Tickets) {
    this.#storage = storage;
    this.#tickets = tickets;
  }

  open(digest: string, proof: Proof, store: AccountStore): void {
    const ticket = this.#tickets.issue(proof);
    const user =
      this.#tickets.holder(ticket, store)?.name ??
      fail("CREDENTIALS_WRONG", "These credentials have just ended. Log in with the new ones.");
    this.#makeRoom(user);
    const tokenId = proof.kind === "token" ? store.token(proof.digest)?.id : undefined;
    this.#save(digest, { user, ticket, tokenId, expiresAt: Date.now() + SESSION_MS });
  }

  holder(digest: string, store: AccountStore): Principal | null {
    const session = this.#load(digest);
    if (!session || session.expiresAt <= Date.now()) return null;
    const principal = this.#tickets.holder(session.ticket, store);
    return principal && { ...principal, tokenId: session.tokenId, sessionId: digest };
  }

  /** Ties a session to the password that it has just set for its own user, if it has. */
  keepThrough(digest: string, changes: readonly AuthChange[]): void {
    const session = this.#load(digest);
    for (const change of changes) {
      if (change.kind !== "alter-user" || change.name !== session?.user) continue;
      const proof: Proof = { kind: "password", user: change.name, verifier: change.verifier };
      this.#save(digest, { ...session, ticket: this.#tickets.issue(proof) });
    }
  }

  close(digest: string): void {
    this.#storage.kv.delete(SESSION + digest);
  }

  #makeRoom(user: string): void {
    const newestFirst = listDocuments<Session>(this.#storage, SESSION).sort(
      ([, a], [, b]) => b.expiresAt - a.expiresAt,
    );
    let own = 0;
    for (const [digest, session] of newestFirst) {
      const isSurplus = session.user === user && ++own >= SESSIONS_PER_USER_MAX;
      if (isSurplus || session.expiresAt <= Date.now()) this.close(digest);
    }
  }

  #load(digest: string): Session | undefined {
    return loadDocument(this.#storage, SESSION + digest);
  }

  #save(digest: string, session: Session): void {
    saveDocument(this.#storage, SESSION + digest, session);
  }
}
