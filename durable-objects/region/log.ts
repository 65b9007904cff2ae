import { and, asc, eq, gte, lte } from "drizzle-orm";
import { fail } from "../../core/errors.ts";
import { READ_BYTES_MAX } from "../../core/limits.ts";
import { firstWhere } from "../../core/log/retention.ts";
import { decodeEntry } from "../../formats/log-entry.ts";
import { decodeSegment, encodeSegment } from "../../formats/log-segment.ts";
import { segments } from "../../schema/region.ts";
import type { Db } from "../common/database.ts";
import { Document } from "../common/document.ts";
import { HotLog } from "./hot-log.ts";

type Segment = typeof segments.$inferSelect;

/** Keeps one trim's transaction short. */
const TRIM_ENTRIES_MAX = 50_000;
const R2_DELETE_KEYS_MAX = 1000;

/** A region's whole log: the hot part, and before it the segments that have moved to R2. */
export class RegionLog {
  readonly hot: HotLog;
  readonly #db: Db;
  readonly #bucket: R2Bucket;
  readonly #region: string;
  readonly #prefix: string;
  readonly #firstIndex: Document<number>;

  constructor(
    db: Db,
    storage: DurableObjectStorage,
    bucket: R2Bucket,
    region: string,
    prefix: string,
  ) {
    this.hot = new HotLog(db, storage);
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

  /** Entries from `first` on, at least one if there is any. Their checksums are the reader's job. */
  async read(first: number, maxBytes: number): Promise<Uint8Array[]> {
    if (first >= this.hot.firstIndex) return this.hot.read(first, maxBytes);
    const segment = this.#firstSegment(gte(segments.last, first));
    if (!segment || segment.first > first) this.refuseGone(first);
    const entries = (await this.#load(segment)).slice(first - segment.first);
    let bytes = 0;
    const fitting = entries.filter((entry, at) => {
      bytes += entry.length;
      return at === 0 || bytes <= maxBytes;
    });
    // A view would drag its whole segment along through the call.
    return fitting.map((entry) => entry.slice());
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

  /** The first kept entry written at or after `time`, or the index after the last. */
  async indexAtTime(time: number): Promise<number> {
    const segment = this.#firstSegment(gte(segments.lastWrittenAt, time));
    if (!segment) return this.hot.indexAtTime(time);
    const entries = await this.#load(segment);
    const isLater = (index: number): boolean =>
      decodeEntry(entries[index - segment.first], this.#region, index).writtenAt >= time;
    return Math.max(this.firstIndex, firstWhere(segment.first, segment.last, isLater));
  }

  /** Moves one segment's worth of the oldest hot entries, none beyond `through`, to R2. */
  async spill(through: number): Promise<void> {
    const first = this.hot.firstIndex;
    const entries = this.hot.read(first, READ_BYTES_MAX, through);
    if (entries.length === 0) return;
    const last = first + entries.length - 1;
    const key = `${this.#prefix}log/${first}-${last}-${crypto.randomUUID()}`;
    const lastWrittenAt = this.hot.markOf(last).writtenAt;
    // The key is on record before the object exists, so that a crash leaves no orphan.
    this.#db.insert(segments).values({ key, first, last, lastWrittenAt, live: false }).run();
    await this.#bucket.put(key, encodeSegment(entries));
    this.#db.update(segments).set({ live: true }).where(eq(segments.key, key)).run();
    this.hot.removeThrough(last);
  }

  /** When the oldest entry was written; for one in R2, when its segment's last entry was. */
  oldestWrittenAt(): number {
    return this.firstIndex < this.hot.firstIndex
      ? (this.#firstSegment()?.lastWrittenAt ?? 0)
      : this.hot.markOf(this.firstIndex).writtenAt;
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
    const through = Math.min(expired, this.hot.firstIndex + TRIM_ENTRIES_MAX);
    if (through < this.firstIndex) return true;
    this.#firstIndex.set(through + 1);
    this.#db.update(segments).set({ live: false }).where(lte(segments.last, through)).run();
    this.hot.removeThrough(through);
    return through === expired;
  }

  /** Keys of segments that were trimmed, or never finished. Not to be swept during a spill. */
  deadSegments(): string[] {
    const rows = this.#db
      .select({ key: segments.key })
      .from(segments)
      .where(eq(segments.live, false))
      .limit(R2_DELETE_KEYS_MAX)
      .all();
    return rows.map(({ key }) => key);
  }

  async sweep(): Promise<void> {
    for (let keys = this.deadSegments(); keys.length > 0; keys = this.deadSegments()) {
      await this.#bucket.delete(keys);
      for (const key of keys) this.#db.delete(segments).where(eq(segments.key, key)).run();
    }
  }

  #firstSegment(condition?: ReturnType<typeof gte>): Segment | undefined {
    const live = and(eq(segments.live, true), condition);
    return this.#db.select().from(segments).where(live).orderBy(asc(segments.last)).limit(1).get();
  }

  async #load({ key, first, last }: Segment): Promise<Uint8Array[]> {
    const object = await this.#bucket.get(key);
    if (!object && last < this.firstIndex) this.refuseGone(first);
    if (!object) fail("DATA_DAMAGED", `The log segment ${key} is missing from the bucket.`);
    return decodeSegment(new Uint8Array(await object.arrayBuffer()), last - first + 1, key);
  }
}
