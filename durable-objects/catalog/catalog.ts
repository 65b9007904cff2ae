import type { AuthChange } from "../../core/auth/change.ts";
import type { Schemas } from "../../core/catalog/apply.ts";
import type { VersionedEntry } from "../../core/catalog/metadata-log.ts";
import { PathClaims } from "../../core/catalog/path-claims.ts";
import type {
  Change,
  Database,
  DeviceSchema,
  Template,
  TtlRule,
} from "../../core/catalog/schema.ts";
import { type Outcome, outcomeOf } from "../../core/errors.ts";
import { isUnder } from "../../core/path.ts";
import type { Reader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { SentFile } from "../../core/replication/file-order.ts";
import type { Held, Identity } from "../../core/replication/marks.ts";
import { requirePrecision, settingsOf } from "../../core/settings.ts";
import type { Stamp } from "../../core/stamp.ts";
import type { Model } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import type { Topic } from "../../core/topic.ts";
import type { Once } from "../../core/write/once.ts";
import { openDatabase } from "../../platform/database.ts";
import { Document } from "../../platform/documents.ts";
import { StoredObject } from "../../platform/stored-object.ts";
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
  RegistrationOptions,
  RemovalsPage,
  Restore,
  SenderTags,
} from "../../rpc/catalog.ts";
import type { Served } from "../../rpc/stub.ts";
import migrations from "../../schema/migrations/catalog/index.ts";
import { AccountChanges } from "./account-changes.ts";
import { Bindings } from "./bindings.ts";
import { Changes } from "./changes.ts";
import { claimStore } from "./claim-store.ts";
import { Growths } from "./growths.ts";
import { IdentityStore } from "./identity.ts";
import { MetadataLog } from "./metadata-log.ts";
import { Notices } from "./notices.ts";
import type { CatalogParts } from "./parts.ts";
import { Registrations } from "./registrations.ts";
import { Removals } from "./removals.ts";
import { Restores } from "./restores.ts";
import { Senders } from "./senders.ts";
import { Topics } from "./topics.ts";
import { Trimming } from "./trimming.ts";

/**
 * The one place that knows what exists. Workers cache it, and a warm write never asks it. Each of its
 * jobs has a file beside this one, which only passes the calls on.
 */
export class Catalog extends StoredObject implements Served<CatalogApi> {
  readonly #pageItems = settingsOf(this.env).tuning.pageItems;
  readonly #db = openDatabase(this.ctx, migrations);
  readonly #log = new MetadataLog(this.#db, this.ctx.storage);
  readonly #bindings: Bindings = new Bindings(
    this.#db,
    (id) => this.#changes.database(id)?.regionCount,
  );
  readonly #notices: Notices = new Notices(this.ctx.storage, this.env, (work) =>
    work.kind === "trim" ? this.#trimming.runRound() : this.#growths.trySwitch(work.databaseId),
  );
  readonly #parts: CatalogParts = {
    storage: this.ctx.storage,
    env: this.env,
    log: this.#log,
    bindings: this.#bindings,
    notices: this.#notices,
  };
  readonly #topics = new Topics(this.ctx.storage);
  readonly #identity = new IdentityStore(this.ctx.storage);
  readonly #senders = new Senders(this.ctx.storage);
  readonly #restores = new Restores(this.ctx.storage);
  readonly #claims = new PathClaims(claimStore(this.ctx.storage));
  readonly #precision = new Document<Precision | null>(this.ctx.storage, "precision", null);
  readonly #trimming = new Trimming(this.#parts);
  readonly #changes: Changes = new Changes(
    this.#parts,
    this.#db,
    this.#identity,
    this.#trimming,
    (database) => this.#growths.begin(database),
  );
  readonly #growths: Growths = new Growths(this.#parts, this.#changes);
  readonly #accountChanges = new AccountChanges(this.#parts, this.#changes);
  readonly #removals = new Removals(this.#parts);
  readonly #registrations = new Registrations(
    this.#parts,
    this.#changes,
    this.#topics,
    this.#growths,
  );

  identity(): IdentityState {
    return this.#identity.state;
  }

  renewIdentity(id: string): Promise<void> {
    return this.#registrations.tellPipesIf(this.#identity.renew(id));
  }

  succeed(identity: Identity): Promise<void> {
    const isDone = this.#identity.state.formerIds.includes(identity.id);
    return this.#registrations.tellPipesIf(!isDone && this.#identity.succeed(identity));
  }

  meetSender(id: string): Promise<void> {
    return this.#registrations.tellPipesIf(this.#identity.meet(id));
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
    return this.#registrations.tellPipesIf(this.#identity.doubt());
  }

  noteAttributeReturn(): Promise<void> {
    return this.#registrations.tellPipesIf(this.#identity.noteAttributeReturn());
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
      return this.#changes.schemas.databases.filter(
        (it) => names?.some((name) => means(name, it)) ?? true,
      );
    });
  }

  ttlRules(): readonly TtlRule[] {
    return this.#changes.schemas.ttlRules;
  }

  templates(): readonly Template[] {
    return this.#changes.schemas.templates ?? [];
  }

  change(changes: readonly Change[], options: ChangeOptions = {}): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      this.#checkPrecision();
      await this.#changes.make(changes, options);
    });
  }

  schemas(): Schemas {
    return this.#changes.schemas;
  }

  isUnapplied(options: ChangeOptions): Promise<Outcome<boolean>> {
    return outcomeOf(() => this.#changes.isUnapplied(options));
  }

  logAccountChanges(
    sequence: number,
    changes: readonly AuthChange[],
    options: ChangeOptions,
  ): Promise<Outcome<LoggedAccountChanges>> {
    return outcomeOf(() => this.#accountChanges.log(sequence, changes, options));
  }

  refreshReaders(): Promise<void> {
    return this.#notices.runAll("refresh");
  }

  handOverAccounts(taken: readonly string[]): [key: string, value: unknown][] {
    return this.#accountChanges.handOver(taken);
  }

  async finishChange(once: Once): Promise<Outcome<boolean>> {
    if (!this.#changes.isRepeat({ once })) return outcomeOf(() => false);
    const outcome = await this.change([], { once });
    return outcome.ok ? { ok: true, value: true } : outcome;
  }

  checkpointOf(stream: string): Held | null {
    return this.#changes.checkpointOf(stream);
  }

  locateRegions(ids: readonly string[]): Map<string, RegionRef | "dropped"> {
    return this.#registrations.locateRegions(ids);
  }

  removals(key: string, clock: number, afterVersion: number): Promise<Outcome<RemovalsPage>> {
    return outcomeOf(() => this.#removals.page(key, clock, afterVersion));
  }

  pastChanges(afterVersion: number, only: "removals" | "all"): VersionedEntry[] {
    return only === "all"
      ? this.#log.after(afterVersion, this.#pageItems)
      : this.#log.removalsAfter(afterVersion, this.#pageItems);
  }

  version(): number {
    return this.#log.version;
  }

  async changesAfter(readerId: string, version: number): Promise<VersionedEntry[]> {
    await this.#trimming.notePassed(readerId, version);
    const isRead = (id: string): boolean => this.#bindings.isBound(readerId, id);
    return this.#log
      .after(version, this.#pageItems)
      .map((entry) => ({ ...entry, regions: entry.regions.filter(isRead) }));
  }

  isPartialDrop(version: number): Promise<Outcome<boolean>> {
    return outcomeOf(() => this.#removals.isPartialDrop(version));
  }

  tablesBefore(database: string, version: number): string[] {
    return this.#log.tablesBefore(database, version);
  }

  snapshot(readerId: string): CatalogSnapshot | null {
    return this.#bindings.reader(readerId) ? this.#changes.snapshot() : null;
  }

  restore(): Restore | null {
    return this.#restores.last;
  }

  beginRestore(backup: string, holdsMore: boolean): Promise<Outcome<Restore>> {
    return outcomeOf(() => {
      const isEmpty =
        !holdsMore &&
        this.#changes.schemas.databases.length +
          this.templates().length +
          this.#topics.all().length ===
          0;
      return this.#restores.begin(backup, isEmpty);
    });
  }

  advanceRestore(stage: Restore["stage"]): void {
    this.#restores.advance(stage);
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
      return databaseIds.flatMap((databaseId) => this.#bindings.leaders(databaseId));
    });
  }

  releasePaths(id: string): void {
    this.#claims.release(id);
  }

  async openRegion(region: RegionRef): Promise<{ database: Database; readers: Reader[] } | null> {
    const database = this.#changes.database(region.databaseId);
    if (!database) return null;
    this.#precision.set(this.#precision.value ?? settingsOf(this.env).precision);
    const readers = await this.#registrations.openRegion(region, database);
    return { database, readers };
  }

  announce(region: RegionRef): Promise<void> {
    return this.#registrations.announce(region);
  }

  async regionView(
    region: RegionRef,
    barrierVersion: number,
    isFenced: boolean,
  ): Promise<RegionView> {
    const view = await this.#changes.viewFor(region, barrierVersion, isFenced);
    const hasSwitch = view.barriers.some(({ change }) => change.kind === "grow-database");
    return hasSwitch ? { ...view, readers: this.#growths.readersAddedTo(region) } : view;
  }

  async noteCopied(databaseId: number): Promise<void> {
    // The region does not wait for the switch, which calls it.
    void this.#notices.run([this.#notices.switch(databaseId)]).catch(() => {});
    await this.#notices.arm();
  }

  settleReader(readerId: string, token: string): void {
    this.#growths.settle(readerId, token);
  }

  async growthObstacle(databaseId: number): Promise<string | null> {
    // In case the alarm was lost.
    await this.#notices.arm();
    const failure = this.#notices.switchFailure(databaseId);
    return failure && `The switch will be tried again: ${failure}`;
  }

  closeRegion(region: RegionRef): Promise<void> {
    return this.#registrations.closeRegion(region);
  }

  async readers(): Promise<Reader[]> {
    // In case the alarm was lost. Listing groups and asking for metrics come this way.
    await this.#notices.arm();
    return this.#bindings.allReaders();
  }

  reader(id: string): Reader | null {
    return this.#bindings.reader(id) ?? null;
  }

  putReader(reader: Reader, options: RegistrationOptions = {}): Promise<Outcome<Registration>> {
    return outcomeOf(() => this.#registrations.putReader(reader, options));
  }

  async removeReader(readerId: string): Promise<void> {
    await this.#trimming.notePassed(readerId);
    await this.#registrations.removeReader(readerId);
  }

  setNames(discovery: string, list: DiscoveredList): Promise<void> {
    return this.#registrations.setNames(discovery, list);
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
    return outcomeOf(() => this.#topics.remove(name, dialect, this.#bindings.allReaders()));
  }

  override alarm(): Promise<void> {
    return this.#notices.runDue();
  }

  #checkPrecision(): void {
    const stored = this.#precision.value;
    const { precision } = settingsOf(this.env);
    requirePrecision(stored ?? precision, precision);
  }
}
