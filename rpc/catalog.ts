/**
 * The Catalog: the one object that knows what exists. It has an interface for each concern, and a
 * caller takes only the one that it needs. Workers cache what it says, and a warm write never calls
 * it.
 *
 * A change takes these steps:
 * 1. If it removes data, the regions that it touches hold their writes and tell their clocks, so
 *    that its stamp is above all that it removes.
 * 2. One transaction stores the new schemas, the log entry, and a notice for each region and pipe
 *    that must hear of it.
 * 3. Each region is told, and appends a barrier to its own log. Only then does the call answer.
 *
 * A crash before step 2 leaves nothing: a region that holds its writes asks the catalog, and goes
 * on. After step 2 the change stands, and the alarm delivers the notices that are left.
 */

import type { AuthChange } from "../core/auth/change.ts";
import type { Schemas } from "../core/catalog/apply.ts";
import type { Leniency } from "../core/catalog/batch.ts";
import type { Barrier, VersionedEntry } from "../core/catalog/metadata-log.ts";
import type {
  Change,
  Database,
  DeviceSchema,
  TableSchema,
  Template,
  TtlRule,
} from "../core/catalog/schema.ts";
import type { Origin } from "../core/log-entry.ts";
import type { Editioned, Reader } from "../core/reader.ts";
import type { NamedRegion, RegionRef } from "../core/region.ts";
import type { SentFile } from "../core/replication/file-order.ts";
import type { Held, Identity } from "../core/replication/marks.ts";
import type { Stamp } from "../core/stamp.ts";
import type { Model } from "../core/tablet.ts";
import type { Topic } from "../core/topic.ts";
import type { Once } from "../core/write/once.ts";
import type { Env } from "../platform/env.ts";
import type { Removal } from "../storage/removals.ts";
import type { GrowthCatalog, ReaderGrowth } from "./growth.ts";
import { remote } from "./stub.ts";

export interface ChangeOptions extends Leniency {
  readonly origin?: Origin;
  readonly once?: Once;
  /** Given when they have been stamped elsewhere. Otherwise the catalog stamps each. */
  readonly stamp?: Stamp;
  /** The other site's original change, from which these changes were derived. */
  readonly received?: Change | AuthChange;
  /** They are refused unless these are still as their caller saw them. */
  readonly basis?: readonly TableBasis[];
}

export interface TableBasis {
  readonly database: string;
  readonly table: string;
  /** Null when there was none of that name. */
  readonly schema: TableSchema | null;
}

export interface LoggedAccountChanges {
  readonly sequence: number;
  /** Null if they were a repeat, or had lost to later ones. */
  readonly firstVersion: number | null;
}

export interface RemovalsPage {
  readonly removals: readonly Removal[];
  /** The catalog version that it reaches. */
  readonly version: number;
  readonly hasMore: boolean;
}

/** All that exists now, as changes. */
export interface CatalogSnapshot {
  readonly version: number;
  /** The greatest stamp clock of any change up to `version`. */
  readonly clock: number;
  readonly changes: readonly Change[];
  /** The stamps of the TTLs among them, by `settingOf`. */
  readonly settings: ReadonlyMap<string | null, Stamp>;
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
  /** For a new region: those that start at its switch, if that is among the barriers. */
  readonly readers?: readonly Reader[];
}

export interface RegistrationOptions {
  /** A subscription is refused unless its topic is still this one. */
  readonly topicId?: string;
  /** Asks only for the regions of this database, and for those whose order with them matters. */
  readonly database?: string;
}

/** What the catalog knows of a reader. */
export interface Registration {
  readonly isDropped?: boolean;
  readonly regions: readonly NamedRegion[];
  /** When set, `regions` are only those of the databases at or under this name. */
  readonly under?: string;
  /** What its discovery lists; null when it has none. */
  readonly names: readonly string[] | null;
  readonly growth?: ReaderGrowth;
}

export interface DiscoveredList extends Editioned {
  /** Null forgets the discovery. */
  readonly names: readonly string[] | null;
}

/** A region that has registered, which it does before its first write. */
export interface LiveRegion {
  readonly id: string;
  readonly databaseId: number;
  readonly model: Model;
  readonly database: string;
  readonly ref: RegionRef;
}

/** What a deployment's pipes need to know of it. */
export interface IdentityState extends Identity {
  /** Rises whenever a peer may have been restored. Each pipe then asks its receiver. */
  readonly doubts: number;
  /** Rises whenever a peer has sent back attributes, some of which may have been set here. */
  readonly attributeReturns?: number;
  /** The clock at which this release first opened what release 0.1.0 had stored; 0 if it never did. */
  readonly upgradedAt: number;
}

/** One stream of another deployment. Both names are within the user that it logs in as. */
export interface Contact {
  readonly sender: string;
  readonly stream: string;
  /** The sender's region that it comes from, if any. */
  readonly region?: string;
}

/** What a sender that was restored may have forgotten. */
export interface Contacts {
  /** Those here that the stream has reached. */
  readonly stores: readonly string[];
  /** The sender's, whose streams have come here. */
  readonly regions: readonly string[];
}

/** In order. Data is not written again once TTLs may be in force. */
export const RESTORE_STAGES = ["data", "definitions", "done"] as const;

export interface Restore {
  /** New for each restore, even of the same backup after all was dropped. */
  readonly id: string;
  readonly backup: string;
  readonly stage: (typeof RESTORE_STAGES)[number];
}

/** Databases, tables and TTLs, and the one way to change them. */
export interface SchemaCatalog {
  /** All databases, or those that `names` mean. */
  databases(names?: readonly DatabaseName[]): Promise<Database[]>;
  ttlRules(): Promise<readonly TtlRule[]>;
  templates(): Promise<readonly Template[]>;
  /** All schemas at one moment, for a backup. */
  schemas(): Promise<Schemas>;
  /** Applies all of `changes` or none, and answers once every region has its barriers. */
  change(changes: readonly Change[], options?: ChangeOptions): Promise<void>;
  /** Gives whether a change was made under `once`, and then answers as its repeat would. */
  finishChange(once: Once): Promise<boolean>;
  /** Reserves the paths of new series, and gives the regions that may hold something in their way. */
  claimPaths(
    id: string,
    devices: readonly DeviceSchema[],
    databaseIds: readonly number[],
  ): Promise<RegionRef[]>;
  releasePaths(id: string): Promise<void>;
}

/**
 * The changes of schema, data deletions and accounts, in the one order that all agree on. A pipe is
 * given every one. Behind the slowest pipe, those that a later one has superseded are left out.
 */
export interface ChangeLog {
  version(): Promise<number>;
  /** A page of changes, each with only those regions that the pipe reads. */
  changesAfter(readerId: string, version: number): Promise<VersionedEntry[]>;
  /** A page of past changes, or of the removals among them. */
  pastChanges(afterVersion: number, only: "removals" | "all"): Promise<VersionedEntry[]>;
  /** A page of those that are remembered under `key`, with a clock of at least `clock`. */
  removals(key: string, clock: number, afterVersion: number): Promise<RemovalsPage>;
  /** Whether the DROP DATABASE that made `version` beats only the tables that the database had. */
  isPartialDrop(version: number): Promise<boolean>;
  tablesBefore(database: string, version: number): Promise<string[]>;
  /** The schemas as changes. Null for a pipe that has been dropped. */
  snapshot(readerId: string): Promise<CatalogSnapshot | null>;
  checkpointOf(stream: string): Promise<Held | null>;
}

/** What the Accounts object needs of the catalog. */
export interface AccountLog {
  /** False if a change with these options has been made already, or has lost to a later one. */
  isUnapplied(options: ChangeOptions): Promise<boolean>;
  /** Logs them if `sequence` is above the last. Either way it answers for the last sequence. */
  logAccountChanges(
    sequence: number,
    changes: readonly AuthChange[],
    options: ChangeOptions,
  ): Promise<LoggedAccountChanges>;

  /** Answers once every reader whose regions, privileges or names have changed has taken that on. */
  refreshReaders(): Promise<void>;
  /** Release 0.1.0 kept accounts here. Deletes the documents `taken`, and gives the next ones. */
  handOverAccounts(taken: readonly string[]): Promise<[key: string, value: unknown][]>;
}

/** Which regions exist. */
export interface RegionCatalog {
  /** Without those that a growth is still filling. */
  regions(databaseId?: number): Promise<LiveRegion[]>;
  /** The living regions among `ids`, and those whose database has been dropped. It never had the others. */
  locateRegions(ids: readonly string[]): Promise<Map<string, RegionRef | "dropped">>;
  /** Registers a region before its first write, and gives the readers that it starts with. */
  openRegion(region: RegionRef): Promise<{ database: Database; readers: Reader[] } | null>;
  /** Tells a new region's readers of it now, which the alarm would otherwise do shortly. */
  announce(region: RegionRef): Promise<void>;
  /** A region that `isFenced` is answered only once the removal that it was fenced for is decided. */
  regionView(region: RegionRef, barrierVersion: number, isFenced: boolean): Promise<RegionView>;
  /** The region's database is dropped, and its readers have drained it. */
  closeRegion(region: RegionRef): Promise<void>;
}

/** Which pipes and subscriptions exist, and what each reads. */
export interface ReaderCatalog {
  readers(): Promise<Reader[]>;
  reader(id: string): Promise<Reader | null>;
  /** Registers the reader, or brings its record up to date. A dropped one stays dropped. */
  putReader(reader: Reader, options?: RegistrationOptions): Promise<Registration>;
  removeReader(readerId: string): Promise<void>;
  /** Answers once every reader of that discovery follows `list`. An outdated one is ignored. */
  setNames(discovery: string, list: DiscoveredList): Promise<void>;
}

/** The topics of both dialects. */
export interface TopicCatalog {
  topics(): Promise<Topic[]>;
  topic(name: string): Promise<Topic>;
  createTopic(topic: Topic): Promise<void>;
  dropTopic(name: string, dialect: Model): Promise<void>;
}

/** Who this deployment is to the deployments that it exchanges data with. */
export interface IdentityCatalog {
  identity(): Promise<IdentityState>;
  /** A peer has shown that this deployment, which had the id `id`, is a copy or was restored. */
  renewIdentity(id: string): Promise<void>;
  /** It is restored from a backup of the deployment that was `identity`. */
  succeed(identity: Identity): Promise<void>;
  meetSender(id: string): Promise<void>;
  /** The clock of the last change before this pipe of another deployment first came here. */
  meetPipe(name: string): Promise<number>;
  /** Remembers that a stream is about to reach `store`, where its sender has no mark yet. */
  noteContact(contact: Contact, store: string): Promise<void>;
  contactsOf(contact: Contact): Promise<Contacts>;
  /** One task found that its receiver was restored. Makes all others check too, even idle ones. */
  doubtReceivers(): Promise<void>;
  noteAttributeReturn(): Promise<void>;
}

/** Some or all of a table's tags, in the sender's order. */
export interface SenderTags {
  readonly tags: readonly string[];
  readonly as: "created" | "added" | "seen";
}

/** The IoTDB clusters that pipe here. A sender, and a table of one, is named within its user. */
export interface SenderCatalog {
  connectSender(sender: string): Promise<void>;
  /** It has closed all its connections itself. */
  hangUpSender(sender: string): Promise<void>;
  stampFile(sender: string, file: SentFile): Promise<Stamp>;
  senderTags(table: string): Promise<string[] | null>;
  noteSenderTags(table: string, tags: SenderTags): Promise<void>;
}

/** The restore of a backup that is under way. */
export interface RestoreCatalog {
  restore(): Promise<Restore | null>;
  /** `holdsMore` tells whether the deployment has pipes or accounts, which the catalog cannot know. */
  beginRestore(backup: string, holdsMore: boolean): Promise<Restore>;
  advanceRestore(stage: Restore["stage"]): Promise<void>;
}

export type CatalogApi = SchemaCatalog &
  ChangeLog &
  AccountLog &
  RegionCatalog &
  GrowthCatalog &
  ReaderCatalog &
  TopicCatalog &
  IdentityCatalog &
  SenderCatalog &
  RestoreCatalog;

const catalogOf = (env: Env): CatalogApi => remote(env, "CATALOG", "catalog");

export const schemaCatalog: (env: Env) => SchemaCatalog = catalogOf;
export const changeLog: (env: Env) => ChangeLog = catalogOf;
export const accountLog: (env: Env) => AccountLog = catalogOf;
export const regionCatalog: (env: Env) => RegionCatalog = catalogOf;
export const growthCatalog: (env: Env) => GrowthCatalog = catalogOf;
export const readerCatalog: (env: Env) => ReaderCatalog = catalogOf;
export const topicCatalog: (env: Env) => TopicCatalog = catalogOf;
export const identityCatalog: (env: Env) => IdentityCatalog = catalogOf;
export const senderCatalog: (env: Env) => SenderCatalog = catalogOf;
export const restoreCatalog: (env: Env) => RestoreCatalog = catalogOf;
