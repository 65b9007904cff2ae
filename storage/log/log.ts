import { and, asc, eq, gte, lte, min } from "drizzle-orm";
import type { Arena } from "../../core/arena.ts";
import { fail, isDamage } from "../../core/errors.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import type { Offer } from "../../core/reader.ts";
import { firstWhere } from "../../core/search.ts";
import type { Tuning } from "../../core/settings.ts";
import { checkEntry, decodeEntry, sizeOfEntry } from "../../formats/log-entry.ts";
import { decodeSegmentTable, encodeSegment, segmentTableBytes } from "../../formats/log-segment.ts";
import type { Db } from "../../platform/database.ts";
import { Document } from "../../platform/documents.ts";
import { segments } from "../../schema/region.ts";
import { r2Failed, readRange } from "../bucket.ts";
import { GRACE_MS } from "../files/version-set.ts";
import { LogDamage } from "./damage.ts";
import { HotLog } from "./hot-log.ts";

type Segment = typeof segments.$inferSelect;

/** Keeps what is trimmed at a time small beside the hot budget, however well it packs. */
const SEGMENT_READS_MAX = 8;
const R2_DELETE_KEYS_MAX = 1000;

/** A region's whole log: the hot part, and before it the segments that have moved to R2. */
export class RegionLog {
  readonly hot: HotLog;
  readonly damage: LogDamage;
  readonly #db: Db;
  readonly #bucket: R2Bucket;
  readonly #region: string;
  readonly #prefix: string;
  readonly #tuning: Tuning;
  readonly #firstIndex: Document<number>;
  /** Of the first segment. Every write asks, in order to set the alarm. */
  #oldest: { readonly firstIndex: number; readonly writtenAt: number } | undefined;

  constructor(
    db: Db,
    storage: DurableObjectStorage,
    bucket: R2Bucket,
    region: string,
    prefix: string,
    tuning: Tuning,
  ) {
    this.#tuning = tuning;
    this.hot = new HotLog(db, storage, tuning.readEntries);
    this.damage = new LogDamage(storage, region);
    this.#db = db;
    this.#bucket = bucket;
    this.#region = region;
    this.#prefix = prefix;
    this.#firstIndex = new Document(storage, "first-index", 1);
  }

  get firstIndex(): number {
    return this.#firstIndex.value;
  }

  get lastIndex(): number {
    return this.hot.last.index;
  }

  /** Entries from `first` on, at least one if there is any. They stop short of a damaged one. */
  async read(first: number, maxBytes: number): Promise<Uint8Array[]> {
    if (first >= this.hot.firstIndex) return this.readHot(first, maxBytes);
    const segment = this.#firstSegment(gte(segments.last, first));
    if (!segment || segment.first > first) this.refuseGone(first);
    return this.checked(first, await this.#load(segment, first, maxBytes), maxBytes);
  }

  /** `entries`, which start at `first`, with what a reader needs to tell that this is the log it knows. */
  offerOf(first: number, entries: readonly Uint8Array[]): Offer {
    const { index: lastIndex, writtenAt: lastWrittenAt } = this.hot.last;
    const index = Math.min(first - 1, lastIndex);
    const isHot = index >= this.hot.firstIndex - 1;
    const previous = isHot ? { index, writtenAt: this.hot.markOf(index).writtenAt } : undefined;
    return { first, entries, lastIndex, lastWrittenAt, previous };
  }

  /** Undefined for an entry that is not kept, or not written yet. */
  async writtenAtOf(index: number): Promise<number | undefined> {
    if (index > this.lastIndex) return undefined;
    if (index >= this.hot.firstIndex - 1) return this.hot.markOf(index).writtenAt;
    const segment = this.#firstSegment(gte(segments.last, index));
    if (!segment || segment.first > index) return undefined;
    const [bytes] = await this.#load(segment, index, 0);
    return decodeEntry(bytes, this.#region, index).writtenAt;
  }

  /** As `read`, for entries that are known to be hot. */
  readHot(first: number, maxBytes: number): Uint8Array[] {
    return this.checked(first, this.hot.read(first, maxBytes), maxBytes);
  }

  /** Hot entries. It fails unless all are sound. */
  readStored(first: number, last: number): Uint8Array[] {
    const entries = this.hot.range(first, last);
    entries.forEach((bytes, at) => {
      try {
        checkEntry(bytes, this.#region, first + at);
      } catch (error) {
        if (isDamage(error)) this.damage.found(first + at, error);
        throw error;
      }
    });
    this.damage.sound(first, last);
    return entries;
  }

  /** The last entry that a flush takes in when it starts at `first`. */
  endOfFlush(first: number, maxBytes: number): number {
    const { flushEntries, flushTablets } = this.#tuning;
    const bound = Math.min(this.lastIndex, first + flushEntries - 1);
    const last = this.hot.endOfRun(first, bound, maxBytes);
    const isFull = (index: number): boolean => this.hot.tabletsOf(first, index) >= flushTablets;
    return isFull(last) ? firstWhere(first, last, isFull) : last;
  }

  /**
   * A damaged entry has no other copy to wait for, and would keep all after it out of the files
   * until the log is full. So it is put on record as lost, and flushed as an empty one.
   */
  readForFlush(first: number, maxBytes: number, arena?: Arena): LogEntry[] {
    return this.hot.range(first, this.endOfFlush(first, maxBytes)).map((bytes, at) => {
      const index = first + at;
      try {
        return decodeEntry(bytes, this.#region, index, arena);
      } catch (error) {
        if (!isDamage(error)) throw error;
        this.damage.lose(index, error);
        const { writtenAt } = this.hot.markOf(index);
        return { kind: "insert", frames: [], index, writtenAt, catalogVersion: 0, origin: [] };
      }
    });
  }

  /** As many as are sound and unpack to `maxBytes`, which the read of a segment could only estimate. */
  checked(first: number, stored: readonly Uint8Array[], maxBytes: number): Uint8Array[] {
    const entries: Uint8Array[] = [];
    let room = maxBytes;
    try {
      for (const bytes of stored) {
        checkEntry(bytes, this.#region, first + entries.length);
        room -= sizeOfEntry(bytes);
        if (room < 0 && entries.length > 0) break;
        entries.push(bytes);
      }
    } catch (error) {
      if (isDamage(error)) this.damage.found(first + entries.length, error);
      if (entries.length === 0) throw error;
    }
    this.damage.sound(first, first + entries.length - 1);
    return entries;
  }

  refuseGone(index: number): never {
    const { firstIndex: earliest } = this;
    fail(
      "INDEX_UNAVAILABLE",
      `Index ${index} of region ${this.#region} is no longer kept. The earliest is ${earliest}. ` +
        "Raise HEADRACE_LOG_REPLAY_MS to keep more.",
      { region: this.#region, earliest },
    );
  }

  /** The first entry written at or after `time`, or the index after the last. An error if it is gone. */
  async indexAtTime(time: number): Promise<number> {
    const index = await this.#keptIndexAtTime(time);
    if (index === 1 || index > this.firstIndex) return index;
    const earliestWrittenAt = (await this.#trimmedWrittenAt()) + 1;
    if (time >= earliestWrittenAt) return index;
    fail(
      "INDEX_UNAVAILABLE",
      `Region ${this.#region} no longer keeps all that was written since that time. Seek to ` +
        `${new Date(earliestWrittenAt).toISOString()} (${earliestWrittenAt}) or later, or to ` +
        '"earliest". Raise HEADRACE_LOG_REPLAY_MS to keep more.',
      { region: this.#region, earliest: this.firstIndex, earliestWrittenAt },
    );
  }

  /** No trimmed entry was written after this. Where its segment has gone, the next entry tells. */
  async #trimmedWrittenAt(): Promise<number> {
    const last = this.firstIndex - 1;
    const segment = this.#firstSegment();
    if (!segment) return this.hot.markOf(last).writtenAt;
    const index = Math.max(last, segment.first);
    const [bytes] = await this.#load(segment, index, 0);
    return decodeEntry(bytes, this.#region, index).writtenAt;
  }

  async #keptIndexAtTime(time: number): Promise<number> {
    const segment = this.#firstSegment(gte(segments.lastWrittenAt, time));
    if (!segment) return this.hot.indexAtTime(time);
    const entries = await this.#load(segment, segment.first, Number.POSITIVE_INFINITY);
    const isLater = (index: number): boolean =>
      decodeEntry(entries[index - segment.first], this.#region, index).writtenAt >= time;
    return Math.max(this.firstIndex, firstWhere(segment.first, segment.last, isLater));
  }

  /** Moves one segment's worth of the oldest hot entries, none beyond `through`, to R2. */
  async spill(through: number): Promise<void> {
    const first = this.hot.firstIndex;
    const entries = this.#nextSegment(through);
    if (entries.length === 0) return;
    const last = first + entries.length - 1;
    const key = `${this.#prefix}log/${first}-${last}-${crypto.randomUUID()}`;
    const lastWrittenAt = this.hot.markOf(last).writtenAt;
    // The key is on record before the object exists, so that a crash leaves no orphan.
    // Until it is live, its time is that of the put, which a sweep must not overtake.
    const reserved = { key, first, last, lastWrittenAt: Date.now(), live: false };
    const unpackedBytes = this.hot.bytesOf(first, last);
    this.#db
      .insert(segments)
      .values({ ...reserved, unpackedBytes })
      .run();
    await this.#bucket.put(key, encodeSegment(entries)).catch(r2Failed);
    this.#db.update(segments).set({ live: true, lastWrittenAt }).where(eq(segments.key, key)).run();
    this.hot.removeThrough(last);
  }

  /** Several reads' worth if it is packed, since a put costs much the same whatever its size. */
  #nextSegment(through: number): Uint8Array[] {
    const entries: Uint8Array[] = [];
    let room = READ_BYTES_MAX;
    for (let reads = 0; reads < SEGMENT_READS_MAX && room > READ_BYTES_MAX / 2; reads++) {
      const run = this.hot.read(this.hot.firstIndex + entries.length, room, through);
      room -= run.reduce((sum, entry) => sum + entry.length, 0);
      if (entries.push(...run) >= this.#tuning.readEntries) break;
    }
    return entries;
  }

  /** When the oldest entry was written; for one in R2, when its segment's last entry was. */
  oldestWrittenAt(): number {
    const { firstIndex } = this;
    if (firstIndex >= this.hot.firstIndex) return this.hot.markOf(firstIndex).writtenAt;
    if (this.#oldest?.firstIndex !== firstIndex)
      this.#oldest = { firstIndex, writtenAt: this.#firstSegment()?.lastWrittenAt ?? 0 };
    return this.#oldest.writtenAt;
  }

  /**
   * Lets go of the entries up to `safeIndex` that were written no later than `writtenBy`. Gives
   * false when there were too many for one go.
   */
  trim(safeIndex: number, writtenBy: number): boolean {
    const younger =
      this.#firstSegment(gte(segments.lastWrittenAt, writtenBy + 1))?.first ??
      this.hot.indexAtTime(writtenBy + 1);
    const expired = Math.min(safeIndex, younger - 1);
    const through = Math.min(expired, this.hot.firstIndex + this.#tuning.trimEntries);
    if (through < this.firstIndex) return true;
    this.#firstIndex.set(through + 1);
    const passed = and(eq(segments.live, true), lte(segments.last, through));
    this.#db.update(segments).set({ live: false }).where(passed).run();
    this.hot.removeThrough(through);
    return through === expired;
  }

  /** When the first of the segments that were trimmed, or never finished, can be deleted. */
  sweepDueAt(): number | null {
    const dead = eq(segments.live, false);
    const oldest = this.#db
      .select({ at: min(segments.lastWrittenAt) })
      .from(segments)
      .where(dead);
    const at = oldest.get()?.at ?? null;
    return at === null ? null : at + GRACE_MS;
  }

  /** Not to be run during a spill. */
  async sweep(now: number): Promise<void> {
    const rows = this.#db
      .select({ key: segments.key })
      .from(segments)
      .where(and(eq(segments.live, false), lte(segments.lastWrittenAt, now - GRACE_MS)))
      .limit(R2_DELETE_KEYS_MAX)
      .all();
    await this.#bucket.delete(rows.map(({ key }) => key)).catch(r2Failed);
    for (const { key } of rows) this.#db.delete(segments).where(eq(segments.key, key)).run();
  }

  #firstSegment(condition?: ReturnType<typeof gte>): Segment | undefined {
    const live = and(eq(segments.live, true), condition);
    return this.#db.select().from(segments).where(live).orderBy(asc(segments.last)).limit(1).get();
  }

  async #load(segment: Segment, from: number, maxBytes: number): Promise<Uint8Array[]> {
    try {
      return await readSegment(this.#bucket, segment, from, maxBytes);
    } catch (error) {
      // It may have been trimmed and swept meanwhile.
      if (segment.last < this.firstIndex) this.refuseGone(from);
      if (isDamage(error)) this.damage.found(from, error);
      throw error;
    }
  }
}

/** A run of the log in R2. */
export interface StoredSegment {
  readonly key: string;
  readonly first: number;
  readonly last: number;
  readonly unpackedBytes: number;
}

/**
 * The entries from `from` on that unpack to about `maxBytes`, and at least one, unchecked. Only
 * those are fetched, since a reader that is short of memory takes a segment in many small reads.
 */
export async function readSegment(
  bucket: R2Bucket,
  { key, first, last, unpackedBytes }: StoredSegment,
  from: number,
  maxBytes: number,
): Promise<Uint8Array[]> {
  const read = async (offset: number, length: number): Promise<Uint8Array> =>
    (await readRange(bucket, key, offset, Math.max(1, length))) ??
    fail("DATA_DAMAGED", `The log segment ${key} is missing from the bucket.`);
  const count = last - first + 1;
  const table = decodeSegmentTable(await read(0, segmentTableBytes(count)), count, key);
  const [start, ...later] = table.slice(from - first);
  const packedShare = (table[count] - table[0]) / unpackedBytes;
  const over = later.findIndex((end) => end - start > maxBytes * packedShare);
  const ends = over < 0 ? later : later.slice(0, Math.max(1, over));
  const bytes = await read(start, Math.max(...ends) - start);
  // Copies, since a view would drag all that was fetched along through a call.
  return ends.map((end, at) => bytes.slice((ends[at - 1] ?? start) - start, end - start));
}
