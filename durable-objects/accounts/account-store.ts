import type { AuthState, RoleRecord, UserRecord } from "../../core/auth/state.ts";
import { listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import type { Token } from "../../rpc/accounts.ts";

const USER = "user:";
const ROLE = "role:";
const TOKEN = "token:";
const EDITION = "edition";

/** Users, roles and tokens, a row each. */
export class AccountStore {
  readonly #storage: DurableObjectStorage;
  #state: AuthState;

  constructor(storage: DurableObjectStorage) {
    this.#storage = storage;
    this.#state = {
      users: listDocuments<UserRecord>(storage, USER).map(([, user]) => user),
      roles: listDocuments<RoleRecord>(storage, ROLE).map(([, role]) => role),
    };
  }

  get state(): AuthState {
    return this.#state;
  }

  /** Random, so that a store which is put back never repeats the edition of other contents. */
  get edition(): string {
    return loadDocument(this.#storage, EDITION) ?? "";
  }

  /** A dropped user's tokens go with it, so that they are not valid for its successor. */
  save(state: AuthState): void {
    const dropped = this.#saveChanged(USER, this.#state.users, state.users);
    this.#saveChanged(ROLE, this.#state.roles, state.roles);
    if (dropped.length > 0) this.removeTokens(({ user }) => dropped.includes(user));
    this.#state = state;
    this.#renewEdition();
  }

  token(digest: string): Token | undefined {
    return loadDocument(this.#storage, TOKEN + digest);
  }

  tokens(): Token[] {
    return listDocuments<Token>(this.#storage, TOKEN).map(([, token]) => token);
  }

  addToken(digest: string, token: Token): void {
    saveDocument(this.#storage, TOKEN + digest, token);
    this.#renewEdition();
  }

  /** Gives how many went. */
  removeTokens(goes: (token: Token) => boolean): number {
    const going = listDocuments<Token>(this.#storage, TOKEN).filter(([, token]) => goes(token));
    for (const [digest] of going) this.#storage.kv.delete(TOKEN + digest);
    if (going.length > 0) this.#renewEdition();
    return going.length;
  }

  #renewEdition(): void {
    saveDocument(this.#storage, EDITION, crypto.randomUUID());
  }

  /** Gives the names that are gone. */
  #saveChanged(
    prefix: string,
    before: readonly RoleRecord[],
    after: readonly RoleRecord[],
  ): string[] {
    const earlier = new Map(before.map((record) => [record.name, record]));
    for (const record of after) {
      if (earlier.get(record.name) !== record)
        saveDocument(this.#storage, prefix + record.name, record);
      earlier.delete(record.name);
    }
    for (const name of earlier.keys()) this.#storage.kv.delete(prefix + name);
    return [...earlier.keys()];
  }
}
