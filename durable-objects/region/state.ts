import {
  deletionOf,
  devicesOfChange,
  isSeriesChange,
  retypeOf,
} from "../../core/catalog/change.ts";
import type {
  Change,
  Database,
  DeviceSchema,
  GrowthChange,
  SeriesChange,
} from "../../core/catalog/schema.ts";
import { inGroups, type SeriesPage } from "../../core/catalog/series.ts";
import { mountOf } from "../../core/catalog/templates.ts";
import { TrafficMeter } from "../../core/cost/traffic.ts";
import { treeDeviceId } from "../../core/device.ts";
import { assert, hasCode } from "../../core/errors.ts";
import { LoadMeter } from "../../core/load.ts";
import type { LogEntry, LoggedChange, Origin } from "../../core/log-entry.ts";
import type { Reader, WrittenRange } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { requirePrecision, type Settings, settingsOf } from "../../core/settings.ts";
import { HybridClock, OLDEST } from "../../core/stamp.ts";
import type { Precision } from "../../core/time.ts";
import { isWriteId } from "../../core/write/once.ts";
import { encodeIdentified } from "../../formats/applied-writes.ts";
import {
  decodeEntry,
  type EntryDraft,
  encodeEntry,
  type PackedTablets,
} from "../../formats/log-entry.ts";
import { encodeOneWrite, encodeWholeWrites } from "../../formats/stamps/frames.ts";
import { countFrames } from "../../formats/tablet/pack.ts";
import { joinBytes } from "../../formats/text/pieces.ts";
import { openDatabase } from "../../platform/database.ts";
import {
  Document,
  loadDocument,
  loadLongText,
  saveDocument,
  saveLongText,
} from "../../platform/documents.ts";
import type { Env } from "../../platform/env.ts";
import type { RegionView } from "../../rpc/catalog.ts";
import { taskOf } from "../../rpc/readers.ts";
import type { Addressed, AppendRequest } from "../../rpc/region.ts";
import migrations from "../../schema/migrations/region/index.ts";
import type { Tombstone } from "../../storage/files/manifest.ts";
import { RegionLog } from "../../storage/log/log.ts";
import { safeDeleteIndex } from "../../storage/log/retention.ts";
import { AppliedWrites } from "./applied-writes.ts";
import { UnflushedIndex } from "./conflict-check.ts";
import { DroppedSeries } from "./dropped-series.ts";
import { Fence } from "./fence.ts";
import { SqliteRegionFiles } from "./files.ts";
import { CopyIn } from "./growth/copy-in.ts";
import { CopyOut } from "./growth/copy-out.ts";
import { EarlierWrites } from "./growth/earlier-writes.ts";
import { MovedDevices } from "./growth/moved-devices.ts";
import { Switches } from "./growth/switches.ts";
import { Offers } from "./offers.ts";
import { RegionReaders } from "./readers.ts";
import { SeriesStore } from "./series.ts";
import { Snapshots } from "./snapshots.ts";
import { Survivors } from "./survivors.ts";

/** The last barrier in the log. Before the first, the version that the region was born with. */
interface LastBarrier {
  readonly version: number;
  readonly index: number;
  readonly dropsDatabase: boolean;
}

type Insert = Pick<AppendRequest, "entries" | "catalogVersion" | "origin" | "once">;

const LAST_BARRIER = "last-barrier";
const PRECISION = "precision";
/** With the longest paths, names and tags, this many series still fit an entry. */
const SERIES_PER_ENTRY = 64;

function loadDatabase(storage: DurableObjectStorage): Database {
  return JSON.parse(loadLongText(storage, "database") ?? "");
}

function saveDatabase(storage: DurableObjectStorage, database: Database): void {
  saveLongText(storage, "database", JSON.stringify(database));
}

function barrierAtBirth({ barrierVersion }: Database): LastBarrier {
  return { version: barrierVersion, index: 0, dropsDatabase: false };
}

/** Stores what a region must know before its first write. Its readers get the whole log. */
export function found(
  storage: DurableObjectStorage,
  database: Database,
  readers: readonly Reader[],
  precision: Precision,
): void {
  saveDocument(storage, PRECISION, precision);
  saveDatabase(storage, database);
  saveDocument(storage, LAST_BARRIER, barrierAtBirth(database));
  const noEntry = { index: 0, writtenAt: 0 };
  new RegionReaders(storage).startAfter(noEntry, readers, database.name, database.version);
}

/** All that an open region holds, and the one way in which its log grows. Nothing here awaits. */
export class RegionState {
  readonly ref: RegionRef;
  readonly settings: Settings;
  readonly log: RegionLog;
  readonly series: SeriesStore;
  readonly droppedSeries: DroppedSeries;
  readonly files: SqliteRegionFiles;
  readonly readers: RegionReaders;
  readonly offers: Offers;
  /** Ahead of every stamp in the region, so a write that it stamps beats all that is here. */
  readonly clock: HybridClock;
  readonly applied: AppliedWrites;
  readonly fence: Fence;
  readonly survivors: Survivors;
  readonly switches: Switches;
  readonly copyOut: CopyOut;
  readonly copyIn: CopyIn;
  readonly movedDevices: MovedDevices;
  readonly earlierWrites: EarlierWrites;
  readonly load: LoadMeter;
  readonly traffic: TrafficMeter;
  readonly unflushedIndex: UnflushedIndex = new UnflushedIndex(this);
  readonly snapshots: Snapshots = new Snapshots(this);
  readonly #storage: DurableObjectStorage;
  readonly #lastBarrier: Document<LastBarrier>;
  #database: Database;
  #unoffered: Uint8Array[] = [];

  constructor(ctx: DurableObjectState, env: Env, ref: RegionRef) {
    const db = openDatabase(ctx, migrations);
    const prefix = `regions/${ref.id}/`;
    this.ref = ref;
    this.settings = settingsOf(env);
    const { precision } = this.settings;
    requirePrecision(loadDocument(ctx.storage, PRECISION) ?? precision, precision);
    this.#storage = ctx.storage;
    this.#database = loadDatabase(ctx.storage);
    this.#lastBarrier = new Document(ctx.storage, LAST_BARRIER, barrierAtBirth(this.#database));
    this.log = new RegionLog(db, ctx.storage, env.FILES, ref.id, prefix, settingsOf(env).tuning);
    this.clock = new HybridClock(this.log.hot.clock);
    this.load = new LoadMeter(this.settings.tuning.objectRequestsPerSecond);
    this.applied = new AppliedWrites(ctx.storage, {
      lastIndex: () => this.log.lastIndex,
      idsAfter: (index) => this.log.hot.idsAfter(Math.max(index, this.files.flushedIndex)),
      switchIndexes: () => this.switches.all.map(({ index }) => index),
      checkpointIds: this.settings.tuning.checkpointIds,
    });
    this.traffic = new TrafficMeter(Date.now(), this.log.lastIndex);
    this.fence = new Fence(ctx.storage);
    this.survivors = new Survivors(ctx.storage, this);
    this.switches = new Switches(ctx.storage, ref, () => this.#database);
    this.copyOut = new CopyOut(ctx.storage, env, this);
    this.copyIn = new CopyIn(ctx.storage, this);
    this.movedDevices = new MovedDevices(ctx.storage, this);
    this.earlierWrites = new EarlierWrites(env, this.switches);
    this.series = new SeriesStore(db);
    this.droppedSeries = new DroppedSeries(ctx.storage);
    this.readers = new RegionReaders(ctx.storage);
    this.offers = new Offers(this.readers, this.log, (reader, offer) =>
      taskOf(env, reader, ref).offer(offer),
    );
    this.files = new SqliteRegionFiles({
      db,
      bucket: env.FILES,
      prefix,
      precision,
      tuning: settingsOf(env).tuning,
      database: () => this.#database,
      logBytes: (from, through) => this.log.hot.bytesOf(from, through),
      readLog: (from, maxBytes, arena) => this.log.readForFlush(from, maxBytes, arena),
    });
  }

  get database(): Database {
    return this.#database;
  }

  get lastBarrier(): LastBarrier {
    return this.#lastBarrier.value;
  }

  get unflushedBytes(): number {
    return this.log.hot.bytesOf(this.files.flushedIndex + 1, this.log.lastIndex);
  }

  get safeDeleteIndex(): number {
    const indexes = this.readers.following().map(({ index }) => index);
    return safeDeleteIndex(this.files.flushedIndex, [...indexes, this.copyOut.heldIndex]);
  }

  /** The oldest entry that a subscription or a tail can be shown. */
  get firstReadable(): number {
    const { log, switches } = this;
    return Math.max(log.firstIndex, Math.min(switches.firstOwnIndex, log.lastIndex + 1));
  }

  decode(first: number, entries: readonly Uint8Array[]): LogEntry[] {
    return entries.map((bytes, at) => decodeEntry(bytes, this.ref.id, first + at));
  }

  /** Takes in what the catalog said. Answers may overtake each other, so older news is ignored. */
  learn({ database, barriers, readers = [] }: RegionView): void {
    for (const { version, change, origin, stamp } of barriers) {
      if (version <= this.lastBarrier.version) continue;
      const kind = change.kind === "delete" ? "delete" : "barrier";
      // Before any other removal, the catalog has made sure that nothing here is newer.
      const isContested =
        kind === "delete" && stamp && this.clock.reading >= stamp[0] && this.clock.reading > 0;
      const logged = { change, stamp: stamp ?? OLDEST, contested: isContested || undefined };
      this.clock.observe(logged.stamp[0]);
      const joins = change.kind === "grow-database" && this.switches.isFilling;
      const notBefore = joins ? this.copyIn.switchNotBefore : 0;
      this.#append({ ...this.#next(version, origin, notBefore), kind, ...logged });
      this.#passBarrier(version, logged, origin);
      if (joins) this.readers.startAfter(this.log.hot.last, readers, change.database, version);
    }
    if (!database || database.version <= this.#database.version) return;
    saveDatabase(this.#storage, database);
    const before = this.#database;
    this.#database = database;
    // A region that is being filled gets them from the old ones.
    if (!this.ref.replica && !this.switches.isFilling) this.#extendDevices(before);
  }

  /** Gives the devices that use a template the series that it has gained since `before`. */
  #extendDevices(before: Database): void {
    const { templates = [], version, clock = 0 } = this.#database;
    const known = new Set(before.templates?.map((it) => JSON.stringify(it)));
    const changed = templates.filter((it) => !known.has(JSON.stringify(it)));
    const patterns = changed.flatMap(({ paths }) => paths.map((path) => `${path}.**`));
    if (patterns.length === 0) return;
    this.clock.observe(clock);
    for (let after: string | null = null; ; ) {
      const page: SeriesPage = this.series.list(patterns, after);
      for (const device of page.devices) {
        if (!this.switches.holds(treeDeviceId(device.device))) continue;
        const series = mountOf(this.#database, device.device)?.template.series ?? [];
        const { missing } = this.series.compare([{ ...device, series }], this.#database);
        try {
          this.createSeries(missing, { catalogVersion: version, origin: [] });
        } catch (error) {
          // The barrier must pass. A write to such a series meets the same refusal, and reports it.
          if (!hasCode(error, "PATH_CONFLICT", "SERIES_EXISTS", "TOO_LARGE")) throw error;
        }
      }
      if (page.after === null) return;
      after = page.after;
    }
  }

  /** The devices, each with the path of the template that it uses. */
  withMounts(devices: readonly DeviceSchema[]): readonly DeviceSchema[] {
    if (!this.#database.templates) return devices;
    return devices.map((it) => ({ ...it, mount: mountOf(this.#database, it.device)?.path }));
  }

  alterSeries(
    changes: readonly SeriesChange[],
    { catalogVersion, origin, stamp }: Addressed,
  ): void {
    this.series.replace(changes.flatMap(devicesOfChange));
    for (const change of changes) {
      const logged = { change, stamp: stamp ?? this.clock.tick(Date.now()) };
      this.#append({ ...this.#next(catalogVersion, origin), kind: "schema", ...logged });
      this.#convertCells(change, origin);
    }
  }

  /** Call it once the change is the log's last entry. */
  #convertCells(change: Change, origin: Origin): void {
    const retype = retypeOf(change);
    if (retype) this.#recordDeletion({ ...retype, index: this.log.lastIndex, origin }, change);
  }

  #recordDeletion(tombstone: Tombstone, change: Change): void {
    this.files.recordDeletion(tombstone);
    this.copyOut.note(tombstone, isSeriesChange(change) ? change : undefined);
  }

  /** While it is being filled: series as an old region has them now. */
  adoptSeries(all: readonly DeviceSchema[], catalogVersion: number): void {
    for (const devices of inGroups(all, SERIES_PER_ENTRY))
      this.#appendCopied(
        { kind: "create-series", database: this.#database.name, devices },
        catalogVersion,
      );
    this.series.adopt(all);
  }

  /** While it is being filled: a change of type, for the cells alone. The series may be gone by now. */
  adoptRetype(change: SeriesChange, catalogVersion: number): void {
    this.#appendCopied(change, catalogVersion);
    this.#convertCells(change, []);
  }

  #appendCopied(change: SeriesChange, catalogVersion: number): void {
    this.#append({ ...this.#next(catalogVersion, []), kind: "schema", change, stamp: OLDEST });
  }

  createSeries(
    missing: readonly DeviceSchema[],
    { catalogVersion, origin, stamp }: Pick<Addressed, "catalogVersion" | "origin" | "stamp">,
  ): void {
    if (missing.length === 0) return;
    this.series.add(missing);
    for (const devices of inGroups(this.withMounts(missing), SERIES_PER_ENTRY)) {
      const change: Change = { kind: "create-series", database: this.#database.name, devices };
      this.#append({
        ...this.#next(catalogVersion, origin),
        kind: "schema",
        change,
        stamp: stamp ?? this.clock.tick(Date.now()),
      });
    }
  }

  /** Stamps each entry that has no stamps yet. The clock must have seen those of the others. */
  insert(write: Insert, survivors?: true): WrittenRange {
    const { entries, catalogVersion, origin } = write;
    const first = this.log.lastIndex + 1;
    const { writtenAt } = this.#next(catalogVersion, origin);
    let range: WrittenRange = { first, last: first - 1, writtenAt: this.log.hot.last.writtenAt };
    if (entries.length === 0) this.#remember([write], [range]);
    for (const [at, { tablets, writes }] of entries.entries()) {
      const stamped = writes ?? encodeOneWrite(this.clock.tick(Date.now()));
      const clock = writes || at > 0 ? undefined : this.clock.reading;
      range = { first, last: first + at, writtenAt, clock };
      const entry = { index: range.last, writtenAt, catalogVersion, origin, survivors };
      // The id stands for all of the write, so it goes with the last entry.
      const ending = at === entries.length - 1 ? [write] : [];
      this.#appendInsert({ ...entry, kind: "insert", tablets, writes: stamped }, ending, [range]);
    }
    return range;
  }

  /** Direct writes of one entry each, with no stamps yet, as one entry. A later one beats an earlier. */
  insertTogether(writes: readonly Insert[]): WrittenRange[] {
    const parts = writes.map(({ entries: [{ tablets }] }) => tablets);
    const stamped = parts.map((it) => ({
      frames: countFrames(it),
      stamp: this.clock.tick(Date.now()),
    }));
    const entry = this.#next(Math.max(...writes.map((it) => it.catalogVersion)), []);
    const { index, writtenAt } = entry;
    const ranges = stamped.map(({ stamp: [clock] }) => ({
      first: index,
      last: index,
      writtenAt,
      clock,
    }));
    const content = { tablets: joinBytes(parts), writes: encodeWholeWrites(stamped) };
    this.#appendInsert({ ...entry, kind: "insert", ...content }, writes, ranges);
    return ranges;
  }

  /** Appends the entry with which `writes` end, and remembers where each of them is. */
  #appendInsert(
    draft: EntryDraft,
    writes: readonly Insert[],
    ranges: readonly WrittenRange[],
  ): void {
    assert(
      [draft, ...writes].every(({ catalogVersion }) => catalogVersion >= this.lastBarrier.version),
      "no write lands behind a barrier that it did not know",
    );
    const ids = writes.flatMap(({ once }, at) =>
      once && isWriteId(once) ? { id: once, range: ranges[at] } : [],
    );
    this.#append(draft, ids.length > 0 ? encodeIdentified(ids) : undefined);
    this.#remember(writes, ranges);
  }

  #remember(writes: readonly Insert[], ranges: readonly WrittenRange[]): void {
    for (const [at, { once }] of writes.entries())
      if (once) this.applied.remember(once, ranges[at]);
  }

  /** `origin` is their deletion's, so that exactly the readers who got that get them. */
  insertSurvivors(entries: readonly PackedTablets[], origin: Origin): void {
    const catalogVersion = Math.max(this.#database.version, this.lastBarrier.version);
    this.insert({ entries, catalogVersion, origin }, true);
    this.offerAppended();
  }

  /** On a follower: takes the leader's next entry as it is, and does what the leader did for it. */
  replay(bytes: Uint8Array): void {
    const entry = decodeEntry(bytes, this.ref.id, this.log.lastIndex + 1);
    this.log.hot.append(bytes, entry.writtenAt, 0);
    if (entry.kind === "insert") return;
    const { change, origin } = entry;
    const { isFilling } = this.switches;
    if (change.kind === "create-series") this.series[isFilling ? "adopt" : "add"](change.devices);
    else if (change.kind === "alter-series") {
      if (!isFilling) this.series.replace(devicesOfChange(change));
      this.#convertCells(change, origin);
    } else this.#passBarrier(entry.catalogVersion, entry, origin);
  }

  /** The output gate holds the offers back until what they carry is durable. */
  offerAppended(): void {
    this.offers.offerAll(this.#unoffered);
    this.#unoffered = [];
  }

  #next(catalogVersion: number, origin: Origin, notBefore = 0): Omit<EntryDraft, "kind"> {
    const { index, writtenAt: last } = this.log.hot.last;
    const writtenAt = Math.max(last, Date.now(), notBefore);
    return { index: index + 1, writtenAt, catalogVersion, origin };
  }

  #append(draft: EntryDraft, ids?: string): void {
    assert(!this.ref.replica, "a replica's log is a copy of its leader's");
    const bytes = encodeEntry(draft);
    this.log.hot.append(bytes, draft.writtenAt, this.clock.reading, ids);
    this.#unoffered.push(bytes);
  }

  #dropSeries(index: number, patterns: readonly string[]): void {
    const isRead = this.readers.following().length > 0;
    this.droppedSeries.forgetBefore(this.log.firstIndex);
    this.series.remove(patterns, (device) => isRead && this.droppedSeries.add(index, device));
  }

  #passSwitch({ switchFrom: from = 0, regionCount: to }: GrowthChange, version: number): void {
    const { index, writtenAt } = this.log.hot.last;
    this.copyOut.end();
    const moved = this.switches.pass({ from, to, version, index, writtenAt });
    if (moved) this.files.recordDeletion(moved);
  }

  #passBarrier(version: number, { change, stamp, contested }: LoggedChange, origin: Origin): void {
    const index = this.log.lastIndex;
    const deletion = deletionOf(change);
    const tombstone = deletion && { index, deletion, origin, stamp, contested };
    if (tombstone) this.#recordDeletion(tombstone, change);
    const isRead = !this.ref.replica && !this.switches.isFilling;
    if (tombstone && contested && isRead) this.survivors.owe(tombstone);
    if (change.kind === "grow-database") this.#passSwitch(change, version);
    if (change.kind === "drop-database") this.copyOut.end();
    this.#convertCells(change, origin);
    if (change.kind === "drop-series") this.#dropSeries(index, change.patterns);
    this.#lastBarrier.set({ version, index, dropsDatabase: change.kind === "drop-database" });
  }
}
