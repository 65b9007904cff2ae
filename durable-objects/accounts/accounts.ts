import { Mutex } from "async-mutex";
import type { AuthChange } from "../../core/auth/change.ts";
import { type Principal, ROOT, type UserId } from "../../core/auth/grants.ts";
import {
  type AuthState,
  applyAuthChange,
  findUser,
  ownerById,
  principalOf,
} from "../../core/auth/state.ts";
import { effectiveAuthChanges } from "../../core/catalog/batch.ts";
import { hasCode, type Outcome, outcomeOf } from "../../core/errors.ts";
import { type Backoff, backOff } from "../../core/retry.ts";
import { settingsOf } from "../../core/settings.ts";
import { Document, loadLongText, saveDocument, saveLongText } from "../../platform/documents.ts";
import { logFailure } from "../../platform/log.ts";
import { StoredObject } from "../../platform/stored-object.ts";
import type { AccountsApi, Proof, Token } from "../../rpc/accounts.ts";
import { accountLog, type ChangeOptions } from "../../rpc/catalog.ts";
import type { Served } from "../../rpc/stub.ts";
import { AccountStore } from "./account-store.ts";
import { Sessions } from "./sessions.ts";
import { Tickets } from "./tickets.ts";

/** A change that has been checked, and may or may not be in the catalog's log. */
interface Pending {
  /** At least the time in ms, so that it still rises after this object is restored. */
  readonly sequence: number;
  readonly changes: readonly AuthChange[];
  readonly options: ChangeOptions;
}

const LAST = "last-change";
/** How long a request has to finish its change before the alarm tries. */
const HEAD_START_MS = 2000;

export class Accounts extends StoredObject implements Served<AccountsApi> {
  readonly #mutex = new Mutex();
  readonly #isMigrated = new Document(this.ctx.storage, "moved-in", false);
  #last: Pending | { sequence: number } = JSON.parse(
    loadLongText(this.ctx.storage, LAST) ?? '{"sequence":0}',
  );
  #backoff: Backoff | null = null;
  #store = new AccountStore(this.ctx.storage);
  readonly #tickets = new Tickets(this.ctx.storage, () => settingsOf(this.env).rootPassword);
  readonly #sessions = new Sessions(this.ctx.storage, this.#tickets);

  change(
    given: readonly AuthChange[],
    options: ChangeOptions,
    session?: string,
  ): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      await this.#mutex.runExclusive(async () => {
        await this.#catchUp();
        const changes = await this.#check(given, options);
        const sequence = Math.max(Date.now(), this.#last.sequence + 1);
        this.#setLast({ sequence, changes, options });
        await this.ctx.storage.setAlarm(Date.now() + HEAD_START_MS);
        const asker = session && this.#sessions.holder(session, this.#store);
        await this.#finishPending();
        if (asker) this.#sessions.keepThrough(session, changes);
      });
      // Outside the mutex, since the readers come here for their privileges.
      if (given.length > 0) await accountLog(this.env).refreshReaders();
    });
  }

  login(name: string): Promise<Outcome<{ verifier: string; principal: Principal } | null>> {
    return this.#with(({ state }) => {
      const user = state.users.find((it) => it.name === name);
      const principal = principalOf(state, name);
      return user && principal ? { verifier: user.verifier, principal } : null;
    });
  }

  bearer(digest: string): Promise<Outcome<Principal | null>> {
    return this.#with((store) => {
      const token = store.token(digest);
      const principal = token && principalOf(store.state, token.user);
      return token && principal ? { ...principal, tokenId: token.id } : null;
    });
  }

  ticket(proof: Proof): Promise<Outcome<string>> {
    return this.#with(() => this.#tickets.issue(proof));
  }

  holders(tickets: readonly string[]): Promise<Outcome<(Principal | null)[]>> {
    return this.#with((store) => tickets.map((ticket) => this.#tickets.holder(ticket, store)));
  }

  openSession(digest: string, proof: Proof): Promise<Outcome<void>> {
    return this.#with((store) => this.#sessions.open(digest, proof, store));
  }

  sessionHolder(digest: string): Promise<Outcome<Principal | null>> {
    return this.#with((store) => this.#sessions.holder(digest, store));
  }

  closeSession(digest: string): Promise<Outcome<void>> {
    return this.#with(() => this.#sessions.close(digest));
  }

  edition(): Promise<Outcome<string>> {
    return this.#with((store) => this.#tickets.edition(store));
  }

  owner(id: UserId): Promise<Outcome<Principal>> {
    return this.#with(({ state }) => ownerById(state, id));
  }

  list(): Promise<Outcome<AuthState>> {
    return this.#with(({ state: { users, roles } }) => ({
      users: users.map((user) => ({ ...user, verifier: "" })),
      roles,
    }));
  }

  withVerifiers(): Promise<Outcome<AuthState>> {
    return this.#with(({ state }) => state);
  }

  tokens(): Promise<Outcome<Token[]>> {
    return this.#with((store) => store.tokens());
  }

  addToken(digest: string, token: Token): Promise<Outcome<void>> {
    return this.#with((store) => {
      if (token.user !== ROOT.name) findUser(store.state, token.user);
      store.addToken(digest, token);
    });
  }

  removeToken(id: string, user: string | null): Promise<Outcome<boolean>> {
    return this.#with(
      (store) => store.removeTokens((it) => it.id === id && (user ?? it.user) === it.user) > 0,
    );
  }

  override async alarm(): Promise<void> {
    try {
      await this.#mutex.runExclusive(() => this.#catchUp());
      this.#backoff = null;
    } catch (error) {
      logFailure("step failed", error, { step: "accounts" });
      this.#backoff = backOff(this.#backoff, error, Date.now());
      await this.ctx.storage.setAlarm(this.#backoff.retryAt);
    }
  }

  #with<T>(work: (store: AccountStore) => T): Promise<Outcome<T>> {
    return outcomeOf(() =>
      this.#mutex.runExclusive(async () => {
        await this.#catchUp();
        return work(this.#store);
      }),
    );
  }

  /**
   * The changes that have an effect. An error is ignored if the request is a repeat or outdated,
   * since its first attempt may be why it no longer applies.
   */
  async #check(changes: readonly AuthChange[], options: ChangeOptions): Promise<AuthChange[]> {
    try {
      return effectiveAuthChanges(this.#store.state, changes, options);
    } catch (error) {
      if (await accountLog(this.env).isUnapplied(options)) throw error;
      return [];
    }
  }

  /** Brings the store in line with the catalog's log. */
  async #catchUp(): Promise<void> {
    if (!this.#isMigrated.value) await this.#migrateFromCatalog();
    // The refusal of an earlier change is not this caller's. It is final, so a second try ends it.
    await this.#finishPending().catch((error) => {
      if (hasCode(error, "STREAM_MISMATCH")) return this.#finishPending();
      throw error;
    });
  }

  async #finishPending(): Promise<void> {
    while ("changes" in this.#last) {
      const { sequence, changes, options } = this.#last;
      const logged = await accountLog(this.env).logAccountChanges(sequence, changes, options);
      if (logged.sequence > sequence) {
        // This object has been put back, and its clock with it.
        this.#setLast({ sequence: logged.sequence + 1, changes, options });
        continue;
      }
      const { firstVersion } = logged;
      if (firstVersion !== null) {
        const apply = (state: AuthState, change: AuthChange, at: number): AuthState =>
          applyAuthChange(state, change, firstVersion + at);
        this.#store.save(changes.reduce(apply, this.#store.state));
      }
      this.#setLast({ sequence });
      await this.ctx.storage.deleteAlarm();
    }
  }

  /** The changes of one restore step may outgrow a row. */
  #setLast(last: Pending | { sequence: number }): void {
    saveLongText(this.ctx.storage, LAST, JSON.stringify(last));
    this.#last = last;
  }

  /** Takes over what release 0.1.0 kept in the catalog, which deletes a page only once it is here. */
  async #migrateFromCatalog(): Promise<void> {
    let taken: string[] = [];
    do {
      const page = await accountLog(this.env).handOverAccounts(taken);
      for (const [key, value] of page) saveDocument(this.ctx.storage, key, value);
      taken = page.map(([key]) => key);
    } while (taken.length > 0);
    this.#store = new AccountStore(this.ctx.storage);
    this.#isMigrated.set(true);
  }
}
