import { DurableObject } from "cloudflare:workers";
import { type AuthChange, isAuthChange } from "../../core/auth/change.ts";
import type { Principal } from "../../core/auth/grants.ts";
import {
  type AuthState,
  applyAuthChange,
  findUser,
  principalOf,
  reconcileAuthChange,
  snapshotAuth,
} from "../../core/auth/state.ts";
import { applyChange, type Schemas } from "../../core/catalog/apply.ts";
import { isBarrier } from "../../core/catalog/change.ts";
import type { Barrier, MetadataEntry, VersionedEntry } from "../../core/catalog/metadata-log.ts";
import type { Change, Database, TtlRule } from "../../core/catalog/schema.ts";
import { snapshotSchemas } from "../../core/catalog/snapshot.ts";
import {
  type ErrorCode,
  fail,
  HeadraceError,
  type Outcome,
  outcomeOf,
  quoted,
} from "../../core/errors.ts";
import type { Origin } from "../../core/log/entry.ts";
import { isUnder } from "../../core/path.ts";
import { consensusReader } from "../../core/pipe/consensus.ts";
import type { Reader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import type { Once } from "../../core/write/once.ts";
import { requirePrecision } from "../../core/write/precision.ts";
import migrations from "../../schema/migrations/catalog/index.ts";
import { openDatabase } from "../common/database.ts";
import { Document, loadDocument, saveDocument } from "../common/document.ts";
import type { Env } from "../common/env.ts";
import { OnceStore } from "../common/once.ts";
import { Outbox } from "../common/outbox.ts";
import { ownerOf, regionAt, registryOf } from "../common/stubs.ts";
import { Accounts, type Token } from "./accounts.ts";
import { Bindings, type LiveRegion } from "./bindings.ts";
import { MetadataLog } from "./metadata-log.ts";
import { type Restore, restoreFor } from "./restore.ts";
import { loadSchemas, saveSchemas } from "./schemas.ts";
import { type Topic, Topics } from "./topics.ts";

/** Each tells another object to come and look, so it does no harm late, twice or out of order. */
type Step =
  | { readonly kind: "sync"; readonly region: RegionRef }
  | { readonly kind: "refresh"; readonly reader: Reader }
  | { readonly kind: "notify"; readonly dialect: Model }
  | { readonly kind: "detach"; readonly region: RegionRef; readonly readerId: string };

export interface ChangeOptions {
  readonly origin?: Origin;
  readonly once?: Once;
  /** A change that fails with one of these is left out, as IF EXISTS and its like ask. */
  readonly tolerate?: readonly ErrorCode[];
  /** For changes from another deployment: one of users or privileges that is already so is left out. */
  readonly reconcile?: boolean;
}

export interface DatabaseName {
  readonly model: Model;
  /** In the tree model, a path: the databases at, above and below it are meant. */
  readonly name: string;
}

export interface RegionView {
  /** Null once it is dropped. */
  readonly database: Database | null;
  readonly barriers: readonly Barrier[];
}

export interface ReaderView {
  readonly isDropped?: boolean;
  readonly regions: readonly RegionRef[];
  readonly principal: Principal;
  /** What its discovery lists; null when it has none. */
  readonly names: readonly string[] | null;
}

const NAMES = "names:";
const CHANGES_PAGE = 256;

/** The one place that knows what exists. Workers cache it, and a warm write never asks it. */
export class Catalog extends DurableObject<Env> {
  readonly #db = openDatabase(this.ctx, migrations);
  readonly #log = new MetadataLog(this.#db);
  readonly #bindings = new Bindings(this.#db);
  readonly #accounts = new Accounts(this.ctx.storage);
  readonly #topics = new Topics(this.ctx.storage);
  readonly #applied = new OnceStore<true>(this.ctx.storage);
  readonly #outbox = new Outbox<Step>(this.ctx.storage, (step) => this.#perform(step));
  readonly #deploymentId = new Document<string | null>(this.ctx.storage, "deployment-id", null);
  readonly #precision = new Document<Precision | null>(this.ctx.storage, "precision", null);
  readonly #restore = new Document<Restore | null>(this.ctx.storage, "restore", null);
  #schemas: Schemas = loadSchemas(this.#db, this.ctx.storage);

  deploymentId(): string {
    const id = this.#deploymentId.value ?? crypto.randomUUID();
    this.#deploymentId.set(id);
    return id;
  }

  /** All databases, or those that `names` mean. */
  databases(names?: readonly DatabaseName[]): Promise<Outcome<Database[]>> {
    const means = ({ model, name }: DatabaseName, database: Database): boolean =>
      model === database.model &&
      (name === database.name ||
        (model === "tree" && (isUnder(name, database.name) || isUnder(database.name, name))));
    return outcomeOf(() => {
      this.#checkPrecision();
      return this.#schemas.databases.filter((it) => names?.some((name) => means(name, it)) ?? true);
    });
  }

  ttlRules(): readonly TtlRule[] {
    return this.#schemas.ttlRules;
  }

  /** Applies all of `changes` or none, and answers once every region has its barriers. */
  change(
    changes: readonly (Change | AuthChange)[],
    options: ChangeOptions = {},
  ): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      this.#checkPrecision();
      const { once } = options;
      if (!once || !this.#applied.recall(once)) {
        this.ctx.storage.transactionSync(() => this.#record(changes, options));
      }
      // Pipes are told at once, but nobody waits for them.
      void this.#outbox.run(this.#outbox.keys("notify:")).catch(() => {});
      // A repeat waits too: the caller's next write must land after the barrier, not before it.
      await this.#outbox.run(this.#outbox.keys("sync:"));
      const makesReplicas = changes.some(
        (it) => it.kind === "create-database" && it.options.replicas?.length,
      );
      if (makesReplicas || changes.some(isAuthChange))
        await this.#outbox.run(this.#outbox.keys("refresh:"));
    });
  }

  version(): number {
    return this.#log.version;
  }

  /** A page of changes, each with only those regions that the pipe reads. */
  changesAfter(readerId: string, version: number): VersionedEntry[] {
    const bound = new Set(this.#bindings.reader(readerId)?.regions);
    return this.#log
      .after(version, CHANGES_PAGE)
      .map((entry) => ({ ...entry, regions: entry.regions.filter((id) => bound.has(id)) }));
  }

  /** All that exists now, as changes. Null for a pipe that has been dropped. */
  snapshot(readerId: string): { version: number; changes: (Change | AuthChange)[] } | null {
    if (!this.#bindings.reader(readerId)) return null;
    return {
      version: this.#log.version,
      changes: [...snapshotSchemas(this.#schemas), ...snapshotAuth(this.#accounts.state)],
    };
  }

  /** For a backup, and so with the verifiers. */
  contents(): { schemas: Schemas; accounts: AuthState } {
    return { schemas: this.#schemas, accounts: this.#accounts.state };
  }

  restore(): Restore | null {
    return this.#restore.value;
  }

  beginRestore(backup: string, hasPipes: boolean): Promise<Outcome<Restore>> {
    return outcomeOf(() => {
      const { users, roles } = this.#accounts.state;
      const held = [this.#schemas.databases, users, roles, this.#topics.all()];
      const isEmpty = !hasPipes && held.every(({ length }) => length === 0);
      const restore = restoreFor(backup, this.#restore.value, isEmpty);
      this.#restore.set(restore);
      return restore;
    });
  }

  advanceRestore(stage: Restore["stage"]): void {
    const restore = this.#restore.value;
    if (restore && restore.stage !== "done") this.#restore.set({ ...restore, stage });
  }

  regions(databaseId?: number): LiveRegion[] {
    return this.#bindings.regions(databaseId);
  }

  /** Registers a region before its first write, and gives the readers that it starts with. */
  async openRegion(region: RegionRef): Promise<{ database: Database; readers: Reader[] } | null> {
    const database = this.#schemas.databases.find(({ id }) => id === region.databaseId);
    if (!database) return null;
    this.#precision.set(this.#precision.value ?? settingsOf(this.env).precision);
    this.#refresh(this.#bindings.addRegion(region, database));
    const readers = this.#bindings.readersOf(region.id).filter(({ followsLog }) => followsLog);
    await this.#outbox.arm();
    return { database, readers };
  }

  /** Tells a new region's readers of it now, which the alarm would otherwise do shortly. */
  async announce(region: RegionRef): Promise<void> {
    await this.#outbox.run(this.#bindings.readersOf(region.id).map(({ id }) => `refresh:${id}`));
  }

  regionView(region: RegionRef, barrierVersion: number): RegionView {
    return {
      database: this.#schemas.databases.find(({ id }) => id === region.databaseId) ?? null,
      barriers: this.#log.barriersAfter(region.databaseId, barrierVersion),
    };
  }

  /** The region's database is dropped, and its readers have drained it. */
  async closeRegion(region: RegionRef): Promise<void> {
    this.#refresh(this.#bindings.removeRegion(region.id));
    this.#keepConsensusPipes(this.#schemas, this.#schemas);
    await this.#outbox.arm();
  }

  readers(): Reader[] {
    return this.#bindings.readers().map(({ reader }) => reader);
  }

  reader(id: string): Reader | null {
    return this.#bindings.reader(id)?.reader ?? null;
  }

  /** Registers the reader, or brings its record up to date. A dropped one stays dropped. */
  putReader(reader: Reader, topicId?: string): Promise<Outcome<ReaderView>> {
    return outcomeOf(() => {
      const known = this.#bindings.reader(reader.id);
      if (reader.kind === "subscription" && this.#topics.require(reader.topic).id !== topicId) {
        fail("TOPIC_NOT_FOUND", `Topic ${quoted(reader.topic)} was dropped meanwhile. Try again.`);
      }
      if (known !== null && JSON.stringify(known?.reader) !== JSON.stringify(reader)) {
        this.#bindings.putReader(reader, this.#schemas.databases);
      }
      const { user, discovery } = reader;
      return {
        isDropped: known === null,
        regions: this.#bindings.refsOf(this.#bindings.reader(reader.id)?.regions ?? []),
        principal: principalOf(this.#accounts.state, user) ?? {
          name: user,
          root: false,
          grants: [],
        },
        names:
          discovery === null ? null : (loadDocument(this.ctx.storage, NAMES + discovery) ?? []),
      };
    });
  }

  async removeReader(readerId: string): Promise<void> {
    const prefix = `detach:${readerId}:`;
    for (const region of this.#bindings.removeReader(readerId)) {
      this.#outbox.record(prefix + region.id, { kind: "detach", region, readerId });
    }
    await this.#outbox.run(this.#outbox.keys(prefix));
  }

  /** Answers once every reader of that discovery follows `names`. Null forgets the discovery. */
  async setNames(discovery: string, names: readonly string[] | null): Promise<void> {
    if (names) saveDocument(this.ctx.storage, NAMES + discovery, names);
    else this.ctx.storage.kv.delete(NAMES + discovery);
    await this.#outbox.run(
      this.#refresh(this.readers().filter((it) => it.discovery === discovery)),
    );
  }

  topics(): Topic[] {
    return this.#topics.all();
  }

  topic(name: string): Promise<Outcome<Topic>> {
    return outcomeOf(() => this.#topics.require(name));
  }

  createTopic(topic: Topic): Promise<Outcome<void>> {
    return outcomeOf(() => this.#topics.add(topic));
  }

  dropTopic(name: string, dialect: Model): Promise<Outcome<void>> {
    return outcomeOf(() => {
      this.#topics.require(name, dialect);
      const groups = this.readers().flatMap((reader) =>
        reader.kind === "subscription" && reader.topic === name ? quoted(reader.group) : [],
      );
      if (groups.length > 0) {
        fail(
          "TOPIC_IN_USE",
          `Topic ${quoted(name)} is subscribed by ${groups.join(", ")}. Drop those subscriptions first.`,
        );
      }
      this.#topics.remove(name);
    });
  }

  /** The Worker checks the password, since hashing would hold up this one thread. */
  login(name: string): { verifier: string; principal: Principal } | null {
    const { state } = this.#accounts;
    const user = state.users.find((it) => it.name === name);
    const principal = principalOf(state, name);
    return user && principal ? { verifier: user.verifier, principal } : null;
  }

  bearer(digest: string): Principal | null {
    const token = this.#accounts.token(digest);
    return token ? principalOf(this.#accounts.state, token.user) : null;
  }

  /** Without the verifiers. */
  accounts(): AuthState {
    const { users, roles } = this.#accounts.state;
    return { users: users.map((user) => ({ ...user, verifier: "" })), roles };
  }

  tokens(): Token[] {
    return this.#accounts.tokens();
  }

  addToken(digest: string, token: Token): Promise<Outcome<void>> {
    return outcomeOf(() => {
      if (token.user !== "root") findUser(this.#accounts.state, token.user);
      this.#accounts.addToken(digest, token);
    });
  }

  /** Only a token of `user`, unless that is null. Gives whether there was one. */
  removeToken(id: string, user: string | null): boolean {
    return this.#accounts.removeTokens((it) => it.id === id && (user ?? it.user) === it.user) > 0;
  }

  override alarm(): Promise<void> {
    return this.#outbox.runDue();
  }

  /** Runs in a transaction, and so changes memory last. */
  #record(changes: readonly (Change | AuthChange)[], options: ChangeOptions): void {
    const { origin = [], once, tolerate = [], reconcile } = options;
    let schemas = this.#schemas;
    let auth = this.#accounts.state;
    for (const given of changes) {
      const version = this.#log.version + 1;
      const before = schemas;
      let change: Change | AuthChange | null = given;
      try {
        if (reconcile && isAuthChange(given)) change = reconcileAuthChange(auth, given);
        if (!change) continue;
        if (isAuthChange(change)) auth = applyAuthChange(auth, change);
        else schemas = applyChange(schemas, change, version);
      } catch (error) {
        if (error instanceof HeadraceError && tolerate.includes(error.code)) continue;
        throw error;
      }
      const barred = isAuthChange(change) || !isBarrier(change) ? [] : changedIds(before, schemas);
      const regions = barred
        .flatMap((id) => this.#bindings.regions(id))
        .filter(({ ref }) => !ref.replica);
      const entry: MetadataEntry = { change, origin, regions: regions.map(({ id }) => id) };
      this.#log.append(version, entry, barred);
      for (const { id, ref } of regions)
        this.#outbox.record(`sync:${id}`, { kind: "sync", region: ref });
    }
    if (once) this.#applied.remember(once, true);
    saveSchemas(this.#db, this.ctx.storage, this.#schemas, schemas);
    this.#keepConsensusPipes(this.#schemas, schemas);
    for (const dialect of new Set(
      this.readers().flatMap((it) => (it.kind === "pipe" && !it.replica ? it.dialect : [])),
    )) {
      this.#outbox.record(`notify:${dialect}`, { kind: "notify", dialect });
    }
    if (auth !== this.#accounts.state) {
      this.#refresh(this.readers().filter(({ user }) => user !== "root"));
      this.#accounts.save(auth);
    }
    this.#schemas = schemas;
  }

  /** A replica's pipe is made with its database, and goes when a dropped one's regions have drained. */
  #keepConsensusPipes(before: Schemas, after: Schemas): void {
    for (const database of after.databases) {
      if (database.replicas.length === 0 || before.databases.some(({ id }) => id === database.id))
        continue;
      const readers = database.replicas.map((location) =>
        consensusReader(crypto.randomUUID(), database, location),
      );
      for (const reader of readers) this.#bindings.putReader(reader, []);
      this.#refresh(readers);
    }
    for (const { reader, regions } of this.#bindings.readers()) {
      const replica = reader.kind === "pipe" ? reader.replica : undefined;
      if (
        !replica ||
        regions.length > 0 ||
        after.databases.some(({ id }) => id === replica.databaseId)
      )
        continue;
      this.#bindings.removeReader(reader.id);
      this.#refresh([reader]);
    }
  }

  #refresh(readers: readonly Reader[]): string[] {
    return readers.map((reader) =>
      this.#outbox.record(`refresh:${reader.id}`, { kind: "refresh", reader }),
    );
  }

  #perform(step: Step): Promise<void> {
    switch (step.kind) {
      case "sync":
        return regionAt(this.env, step.region).sync(step.region);
      case "refresh":
        return ownerOf(this.env, step.reader).refresh(step.reader.id);
      case "notify":
        return registryOf(this.env, step.dialect).catalogChanged();
      case "detach":
        return regionAt(this.env, step.region).detach(step.region, step.readerId);
    }
  }

  #checkPrecision(): void {
    const stored = this.#precision.value;
    const { precision } = settingsOf(this.env);
    requirePrecision(stored ?? precision, precision);
  }
}

function changedIds(before: Schemas, after: Schemas): number[] {
  const unchanged = new Set(after.databases);
  return before.databases.filter((database) => !unchanged.has(database)).map(({ id }) => id);
}
