import type { AuthChange } from "../../core/auth/change.ts";
import { readScope } from "../../core/auth/checks.ts";
import type { Schemas } from "../../core/catalog/apply.ts";
import { requireConfinedFiles } from "../../core/catalog/apply.ts";
import { applySchemaChanges } from "../../core/catalog/batch.ts";
import { findTable, requireDatabase } from "../../core/catalog/lookup.ts";
import type { VersionedEntry } from "../../core/catalog/metadata-log.ts";
import { settingOf, snapshotSchemas } from "../../core/catalog/metadata-log.ts";
import { PathClaims } from "../../core/catalog/path-claims.ts";
import type {
  Change,
  Database,
  DeviceSchema,
  Template,
  TtlRule,
} from "../../core/catalog/schema.ts";
import { fail, type Outcome, outcomeOf, quoted } from "../../core/errors.ts";
import { isUnder } from "../../core/path.ts";
import { selectedWithin } from "../../core/pattern/filter.ts";
import { hasAllTables } from "../../core/pattern/scope.ts";
import type { Reader } from "../../core/reader.ts";
import { isOutdated } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { SentFile } from "../../core/replication/file-order.ts";
import type { Held, Identity } from "../../core/replication/marks.ts";
import { requirePrecision, settingsOf } from "../../core/settings.ts";
import { clockAt, type Stamp } from "../../core/stamp.ts";
import type { Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import type { Topic } from "../../core/topic.ts";
import type { Once } from "../../core/write/once.ts";
import { openDatabase } from "../../platform/database.ts";
import { Document, listDocuments, loadDocument, saveDocument } from "../../platform/documents.ts";
import { OnceStore } from "../../platform/once.ts";
import { StoredObject } from "../../platform/stored-object.ts";
import { ownerPrincipal } from "../../rpc/accounts.ts";
import type {
  CatalogApi,
  CatalogSnapshot,
  ChangeOptions,
  Contact,
  Contacts,
  DatabaseName,
  DiscoveredList,
  IdentityState,
  LiveRegion,
  LoggedAccountChanges,
  RegionView,
  Registration,
  RemovalsPage,
  Restore,
  SenderTags,
  TableBasis,
} from "../../rpc/catalog.ts";
import type { Served } from "../../rpc/stub.ts";
import migrations from "../../schema/migrations/catalog/index.ts";
import { isRemoving, type Removal, type RemovingChange } from "../../storage/removals.ts";
import { Bindings, keepConsensusPipes } from "./bindings.ts";
import { claimStore } from "./claim-store.ts";
import { Fences } from "./fences.ts";
import { IdentityStore } from "./identity.ts";
import { MetadataLog } from "./metadata-log.ts";
import { Notices } from "./notices.ts";
import { loadSchemas, saveSchemas } from "./schemas.ts";
import { Senders } from "./senders.ts";
import { ChangeStamps, carriersOf } from "./stamps.ts";
import { Topics } from "./topics.ts";

const NAMES = "names:";
const PARTIAL_DROP = "partial-drop:";
/**
 * How many users, roles and tokens each go in one page. Release 0.1.0 kept all users and roles
 * within 16 MiB, so a page fits one call.
 */
const HANDOVER_PAGE = 1000;
/** The one place that knows what exists. Workers cache it, and a warm write never asks it. */
export class Catalog extends StoredObject implements Served<CatalogApi> {
  readonly #pageItems = settingsOf(this.env).tuning.pageItems;
  readonly #db = openDatabase(this.ctx, migrations);
  readonly #log = new MetadataLog(this.#db);
  readonly #bindings = new Bindings(this.#db);
  readonly #topics = new Topics(this.ctx.storage);
  readonly #applied = new OnceStore<true>(this.ctx.storage);
  readonly #notices = new Notices(this.ctx.storage, this.env);
  readonly #identity = new IdentityStore(this.ctx.storage);
  readonly #senders = new Senders(this.ctx.storage);
  readonly #stamps = new ChangeStamps(this.ctx.storage, this.#log);
  readonly #fences = new Fences(this.env, this.#stamps.clock, {
    databases: () => this.#schemas.databases,
    leaders: (id) => this.#leaders(id),
  });
  readonly #claims = new PathClaims(claimStore(this.ctx.storage));
  readonly #precision = new Document<Precision | null>(this.ctx.storage, "precision", null);
  readonly #restore = new Document<Restore | null>(this.ctx.storage, "restore", null);
  readonly #accountChanges = new Document<LoggedAccountChanges>(
    this.ctx.storage,
    "account-changes",
    { sequence: 0, firstVersion: null },
  );
  #schemas: Schemas = this.#load();

  identity(): IdentityState {
    return this.#identity.state;
  }

  renewIdentity(id: string): Promise<void> {
    return this.#tellPipesIf(this.#identity.renew(id));
  }

  succeed(identity: Identity): Promise<void> {
    const isDone = this.#identity.state.formerIds.includes(identity.id);
    return this.#tellPipesIf(!isDone && this.#identity.succeed(identity));
  }

  meetSender(id: string): Promise<void> {
    return this.#tellPipesIf(this.#identity.meet(id));
  }

  meetPipe(name: string): number {
    return this.#identity.meetPipe(name, () => this.#log.clock);
  }

  noteContact(contact: Contact, store: string): void {
    this.#identity.noteContact(contact, store);
  }

  contactsOf(contact: Contact): Contacts {
    return this.#identity.contactsOf(contact);
  }

  doubtReceivers(): Promise<void> {
    return this.#tellPipesIf(this.#identity.doubt());
  }

  noteAttributeReturn(): Promise<void> {
    return this.#tellPipesIf(this.#identity.noteAttributeReturn());
  }

  connectSender(sender: string): void {
    this.#senders.connect(sender);
  }

  hangUpSender(sender: string): void {
    this.#senders.hangUp(sender);
  }

  stampFile(sender: string, file: SentFile): Stamp {
    return this.#senders.stampFile(sender, file);
  }

  senderTags(table: string): string[] | null {
    return this.#senders.tags(table);
  }

  noteSenderTags(table: string, tags: SenderTags): void {
    this.#senders.noteTags(table, tags);
  }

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

  templates(): readonly Template[] {
    return this.#schemas.templates ?? [];
  }

  change(changes: readonly Change[], options: ChangeOptions = {}): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      this.#checkPrecision();
      if (!this.#isRepeat(options)) {
        const news = this.#stamps.newsAmong(changes, options, this.#schemas);
        await this.#fences.around(news, options.stamp, (settled) => {
          if (this.#isRepeat(options)) return;
          this.ctx.storage.transactionSync(() => this.#apply(settled, options));
        });
      }
      // Pipes are told at once, but nobody waits for them.
      void this.#notices.runAll("notify").catch(() => {});
      // A repeat waits too: the caller's next write must land after the barrier, not before it.
      await this.#notices.runAll("sync");
      if (changes.some((it) => it.kind === "create-database" && it.options.replicas?.length)) {
        await this.refreshReaders();
      }
    });
  }

  schemas(): Schemas {
    return this.#schemas;
  }

  isUnapplied(options: ChangeOptions): Promise<Outcome<boolean>> {
    return outcomeOf(() => !this.#isRepeat(options) && !this.#stamps.isOutdated(options));
  }

  logAccountChanges(
    sequence: number,
    changes: readonly AuthChange[],
    options: ChangeOptions,
  ): Promise<Outcome<LoggedAccountChanges>> {
    return outcomeOf(async () => {
      if (sequence > this.#accountChanges.value.sequence) {
        // Stored first, so that a repeat of a refused sequence gets null and logs nothing.
        this.#accountChanges.set({ sequence, firstVersion: null });
        if (!this.#isRepeat(options)) {
          this.ctx.storage.transactionSync(() => {
            const firstVersion = this.#log.version + 1;
            const logged = changes.map((change) => ({ change, barred: [] }));
            if (!this.#append(logged, options) || changes.length === 0) return;
            this.#notices.refresh(this.#readers().filter(({ user }) => user !== "root"));
            this.#accountChanges.set({ sequence, firstVersion });
          });
        }
      }
      const logged = this.#accountChanges.value;
      void this.#notices.runAll("notify").catch(() => {});
      await this.#notices.arm();
      return logged;
    });
  }

  refreshReaders(): Promise<void> {
    return this.#notices.runAll("refresh");
  }

  handOverAccounts(taken: readonly string[]): [key: string, value: unknown][] {
    const { storage } = this.ctx;
    for (const key of taken) storage.kv.delete(key);
    return ["user:", "role:", "token:"].flatMap((prefix) =>
      listDocuments(storage, prefix, { startAfter: prefix, limit: HANDOVER_PAGE }).map(
        ([rest, value]): [string, unknown] => [prefix + rest, value],
      ),
    );
  }

  async finishChange(once: Once): Promise<Outcome<boolean>> {
    if (!this.#isRepeat({ once })) return outcomeOf(() => false);
    const outcome = await this.change([], { once });
    return outcome.ok ? { ok: true, value: true } : outcome;
  }

  checkpointOf(stream: string): Held | null {
    return this.#applied.checkpointOf(stream);
  }

  locateRegions(ids: readonly string[]): Map<string, RegionRef | "dropped"> {
    const living = new Map(this.#bindings.refsOf(ids).map((ref) => [ref.id, ref]));
    return new Map(
      ids.flatMap((id): [string, RegionRef | "dropped"][] => {
        const found = this.#log.hasDropped(Number.parseInt(id, 10) || 0)
          ? "dropped"
          : living.get(id);
        return found ? [[id, found]] : [];
      }),
    );
  }

  removals(key: string, clock: number, afterVersion: number): Promise<Outcome<RemovalsPage>> {
    return outcomeOf(async () => {
      const entries = this.#log.removalsAfter(afterVersion, this.#pageItems, { key, clock });
      const last = entries.at(-1)?.version ?? 0;
      const hasMore = last > 0 && this.#log.removalsAfter(last, 1, { key, clock }).length > 0;
      const reached = hasMore ? last : this.#log.version;
      const removals: Removal[] = [];
      for (const entry of entries) {
        const { change, stamp, removal, version } = entry;
        if (!stamp || !isRemoving(change)) continue;
        const isPrivate = removal === "private" || undefined;
        const { database } = change;
        const changes: RemovingChange[] = (await this.#isPartial(entry))
          ? this.#log
              .tablesBefore(database, version)
              .map((table) => ({ kind: "drop-table", database, table }))
          : [change];
        for (const it of changes) removals.push({ change: it, stamp, isPrivate });
      }
      return { removals, version: reached, hasMore };
    });
  }

  pastChanges(afterVersion: number, only: "removals" | "all"): VersionedEntry[] {
    return only === "all"
      ? this.#log.after(afterVersion, this.#pageItems)
      : this.#log.removalsAfter(afterVersion, this.#pageItems);
  }

  version(): number {
    return this.#log.version;
  }

  changesAfter(readerId: string, version: number): VersionedEntry[] {
    const bound = new Set(this.#bindings.reader(readerId)?.regions);
    return this.#log
      .after(version, this.#pageItems)
      .map((entry) => ({ ...entry, regions: entry.regions.filter((id) => bound.has(id)) }));
  }

  isPartialDrop(version: number): Promise<Outcome<boolean>> {
    return outcomeOf(async () => {
      const [entry] = this.#log.after(version - 1, 1);
      return entry?.version === version && this.#isPartial(entry);
    });
  }

  tablesBefore(database: string, version: number): string[] {
    return this.#log.tablesBefore(database, version);
  }

  snapshot(readerId: string): CatalogSnapshot | null {
    if (!this.#bindings.reader(readerId)) return null;
    const changes = snapshotSchemas(this.#schemas);
    const settings = changes.flatMap((change) => {
      const stamp = this.#stamps.ofSetting(change);
      return stamp ? [[settingOf(change), stamp] as const] : [];
    });
    return {
      version: this.#log.version,
      clock: this.#log.clock,
      changes,
      settings: new Map(settings),
    };
  }

  restore(): Restore | null {
    return this.#restore.value;
  }

  beginRestore(backup: string, holdsMore: boolean): Promise<Outcome<Restore>> {
    return outcomeOf(() => {
      const isEmpty =
        !holdsMore &&
        this.#schemas.databases.length + this.templates().length + this.#topics.all().length === 0;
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

  claimPaths(
    id: string,
    devices: readonly DeviceSchema[],
    databaseIds: readonly number[],
  ): Promise<Outcome<RegionRef[]>> {
    return outcomeOf(() => {
      this.#claims.claim(id, devices, Date.now());
      return databaseIds.flatMap((databaseId) => this.#leaders(databaseId));
    });
  }

  releasePaths(id: string): void {
    this.#claims.release(id);
  }

  async openRegion(region: RegionRef): Promise<{ database: Database; readers: Reader[] } | null> {
    const database = this.#schemas.databases.find(({ id }) => id === region.databaseId);
    if (!database) return null;
    this.#precision.set(this.#precision.value ?? settingsOf(this.env).precision);
    this.#notices.refresh(this.#bindings.addRegion(region, database));
    const readers = this.#bindings.readersOf(region.id).filter(({ followsLog }) => followsLog);
    await this.#notices.arm();
    return { database, readers };
  }

  async announce(region: RegionRef): Promise<void> {
    await this.#notices.runRefreshes(this.#bindings.readersOf(region.id));
  }

  async regionView(
    region: RegionRef,
    barrierVersion: number,
    isFenced: boolean,
  ): Promise<RegionView> {
    if (isFenced) await this.#fences.decided();
    return {
      database: this.#schemas.databases.find(({ id }) => id === region.databaseId) ?? null,
      barriers: this.#log.barriersAfter(region.databaseId, barrierVersion),
    };
  }

  async closeRegion(region: RegionRef): Promise<void> {
    this.#notices.refresh(this.#bindings.removeRegion(region.id));
    this.#keepConsensusPipes(this.#schemas);
    await this.#notices.arm();
  }

  async readers(): Promise<Reader[]> {
    // In case the alarm was lost. Listing groups and asking for metrics come this way.
    await this.#notices.arm();
    return this.#readers();
  }

  reader(id: string): Reader | null {
    return this.#bindings.reader(id)?.reader ?? null;
  }

  putReader(reader: Reader, topicId?: string): Promise<Outcome<Registration>> {
    return outcomeOf(() => {
      const known = this.#bindings.reader(reader.id);
      if (reader.kind === "subscription" && this.#topics.require(reader.topic).id !== topicId) {
        fail("TOPIC_NOT_FOUND", `Topic ${quoted(reader.topic)} was dropped meanwhile. Try again.`);
      }
      const isNews = JSON.stringify(known?.reader) !== JSON.stringify(reader);
      if (known !== null && isNews && !isOutdated(reader, known?.reader)) {
        this.#bindings.putReader(reader, this.#schemas.databases);
      }
      const { discovery } = reader;
      return {
        isDropped: known === null,
        regions: this.#bindings.refsOf(this.#bindings.reader(reader.id)?.regions ?? []),
        names: discovery === null ? null : (this.#listOf(discovery)?.names ?? []),
      };
    });
  }

  async removeReader(readerId: string): Promise<void> {
    const regions = this.#bindings.removeReader(readerId);
    await this.#notices.run(this.#notices.detach(readerId, regions));
  }

  async setNames(discovery: string, list: DiscoveredList): Promise<void> {
    if (isOutdated(list, this.#listOf(discovery))) return;
    if (list.names) saveDocument(this.ctx.storage, NAMES + discovery, list);
    else this.ctx.storage.kv.delete(NAMES + discovery);
    await this.#notices.run(
      this.#notices.refresh(this.#readers().filter((it) => it.discovery === discovery)),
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
    return outcomeOf(() => this.#topics.remove(name, dialect, this.#readers()));
  }

  override alarm(): Promise<void> {
    return this.#notices.runDue();
  }

  /** Everything that release 0.1.0 had stored is older than the moment of the upgrade. */
  #load(): Schemas {
    const schemas = loadSchemas(this.#db, this.ctx.storage);
    const isUpgrade =
      this.#identity.upgradedAt === 0 && this.#log.clock === 0 && this.#log.version > 0;
    if (isUpgrade) this.#identity.noteUpgrade(clockAt(Date.now()));
    const { upgradedAt } = this.#identity;
    this.#stamps.clock.observe(upgradedAt);
    return { ...schemas, databases: schemas.databases.map((it) => ({ clock: upgradedAt, ...it })) };
  }

  /** Nobody waits for the pipes, since the caller may be one of them. */
  async #tellPipesIf(hasNews: boolean): Promise<void> {
    // A repeat has no news, but the first call may have stopped before it set the alarm.
    if (!hasNews) return this.#notices.arm();
    const keys = this.#notices.refresh(
      this.#readers().filter((it) => it.kind === "pipe" && !it.replica),
    );
    void this.#notices.run(keys).catch(() => {});
    await this.#notices.arm();
  }

  /**
   * A pipe that selects only some tables sends a database's drop as drops of those that it had. So
   * unless a pipe carries the whole drop, other sites apply it to those tables only. This site must
   * do the same. Once any has gone by that, it holds however the pipes are widened.
   */
  async #isPartial({ change, origin, removal, version }: VersionedEntry): Promise<boolean> {
    if (change.kind !== "drop-database" || change.model !== "table") return false;
    if (removal !== "shared" || origin.length > 0) return false;
    if (loadDocument(this.ctx.storage, PARTIAL_DROP + version)) return true;
    const scopes = await Promise.all(
      carriersOf(change, this.#readers()).map(async ({ selection, user }) =>
        selectedWithin(selection, readScope(await ownerPrincipal(this.env, user))),
      ),
    );
    if (scopes.length === 0 || scopes.some((scope) => hasAllTables(scope, change.database)))
      return false;
    saveDocument(this.ctx.storage, PARTIAL_DROP + version, true);
    return true;
  }

  #leaders(databaseId: number): RegionRef[] {
    return this.#bindings.regions(databaseId).flatMap(({ ref }) => (ref.replica ? [] : ref));
  }

  #listOf(discovery: string): DiscoveredList | undefined {
    return loadDocument(this.ctx.storage, NAMES + discovery);
  }

  #readers(): Reader[] {
    return this.#bindings.readers().map(({ reader }) => reader);
  }

  #isRepeat({ once }: ChangeOptions): boolean {
    return once !== undefined && this.#applied.recall(once) === true;
  }

  /** Runs in a transaction, and so changes memory last. */
  #apply(changes: readonly Change[], options: ChangeOptions): void {
    const before = this.#schemas;
    for (const basis of options.basis ?? []) requireBasis(before, basis);
    const lastVersion = this.#log.version;
    const news = this.#stamps.newsAmong(changes, options, before);
    const { schemas: after, applied } = applySchemaChanges(before, lastVersion, news, options);
    for (const { change } of applied) {
      if (change.kind !== "create-database") continue;
      requireConfinedFiles(change.options, settingsOf(this.env).filesJurisdiction);
    }
    this.#append(applied, options);
    const { reading: clock } = this.#stamps.clock;
    const databases = after.databases.map((it) =>
      it.version > lastVersion ? { ...it, clock } : it,
    );
    const schemas = { ...after, databases };
    saveSchemas(this.#db, this.ctx.storage, before, schemas);
    this.#keepConsensusPipes(schemas);
    this.#schemas = schemas;
  }

  /** Stamps and logs changes, and records whom to tell. Gives false if they have lost to later ones. */
  #append(
    applied: readonly { change: Change | AuthChange; barred: readonly number[] }[],
    options: ChangeOptions,
  ): boolean {
    if (options.once) this.#applied.remember(options.once, true);
    if (this.#stamps.isOutdated(options)) return false;
    const changes = applied.map(({ change }) => change);
    const firstVersion = this.#log.version + 1;
    for (const [at, entry] of this.#stamps
      .entriesFor(changes, options, this.#readers())
      .entries()) {
      const barred = applied[at]?.barred ?? [];
      const regions = barred.flatMap((id) => this.#leaders(id));
      this.#log.append(
        firstVersion + at,
        { ...entry, regions: regions.map(({ id }) => id) },
        barred,
      );
      for (const region of regions) this.#notices.sync(region);
    }
    this.#notices.notify(this.#readers());
    return true;
  }

  #keepConsensusPipes({ databases }: Schemas): void {
    this.#notices.refresh(keepConsensusPipes(this.#bindings, this.#schemas.databases, databases));
  }

  #checkPrecision(): void {
    const stored = this.#precision.value;
    const { precision } = settingsOf(this.env);
    requirePrecision(stored ?? precision, precision);
  }
}

function requireBasis({ databases }: Schemas, { database, table, schema }: TableBasis): void {
  const now = findTable(requireDatabase(databases, "table", database), table) ?? null;
  if (JSON.stringify(now) === JSON.stringify(schema)) return;
  const name = quoted(`${database}.${table}`);
  if (!schema) fail("TABLE_EXISTS", `Table ${name} already exists.`);
  fail("UNAVAILABLE", `${name} was changed meanwhile. Try again.`);
}

/** The restore that a request for `backup` belongs to, after `last`. */
function restoreFor(backup: string, last: Restore | null, isEmpty: boolean): Restore {
  if (isEmpty) return { id: crypto.randomUUID(), backup, stage: "data" };
  if (last?.backup === backup) return last;
  fail(
    "DATABASE_EXISTS",
    "This deployment has databases, templates, users, roles, topics or pipes. Restore into an empty one.",
  );
}
