import { and, asc, between, desc, eq, gt, isNotNull, lte, sql } from "drizzle-orm";
import { assert } from "../../core/errors.ts";
import { firstWhere } from "../../core/search.ts";
import { countTablets, sizeOfEntry } from "../../formats/log-entry.ts";
import type { Db } from "../../platform/database.ts";
import { Document } from "../../platform/documents.ts";
import { log } from "../../schema/region.ts";

/** An entry's place in the log, without its bytes. */
export interface Mark {
  readonly index: number;
  readonly writtenAt: number;
  readonly endOffset: number;
  /** Absent in what release 0.1.0 stored. */
  readonly endTablets?: number;
}

const MARK = {
  index: log.index,
  writtenAt: log.writtenAt,
  endOffset: log.endOffset,
  endTablets: log.endTablets,
};
/** Every write asks for the same few marks: where the flush and the trim have got to. */
const RECENT_MARKS_MAX = 64;

function prepare(db: Db) {
  const given = sql.placeholder;
  return {
    insert: db
      .insert(log)
      .values({
        index: given("index"),
        writtenAt: given("writtenAt"),
        endOffset: given("endOffset"),
        bytes: given("bytes"),
        clock: given("clock"),
        endTablets: given("endTablets"),
        ids: given("ids"),
      })
      .prepare(),
    mark: db
      .select(MARK)
      .from(log)
      .where(eq(log.index, given("index")))
      .prepare(),
    range: db
      .select({ bytes: log.bytes })
      .from(log)
      .where(between(log.index, given("first"), given("last")))
      .orderBy(asc(log.index))
      .prepare(),
  };
}

/**
 * The newest part of a region's log, in its SQLite: a row per entry, with no gap. Entries come and
 * go as stored, packed, but every size is that of the unpacked ones, which is what takes memory.
 */
export class HotLog {
  readonly #db: Db;
  readonly #readEntries: number;
  readonly #statements: ReturnType<typeof prepare>;
  /** The last entry that has left, so that indexes and times go on rising in an empty table. */
  readonly #before: Document<Mark & { readonly clock?: number }>;
  readonly #recentMarks = new Map<number, Mark>();
  #last: Mark;
  #clock: number;

  constructor(db: Db, storage: DurableObjectStorage, readEntries: number) {
    this.#readEntries = readEntries;
    this.#db = db;
    this.#statements = prepare(db);
    this.#before = new Document<Mark>(storage, "hot-log", { index: 0, writtenAt: 0, endOffset: 0 });
    const newest = db
      .select({ ...MARK, clock: log.clock })
      .from(log)
      .orderBy(desc(log.index));
    const { clock = 0, ...last } = newest.limit(1).get() ?? this.#before.value;
    this.#last = last;
    this.#clock = clock;
  }

  /** What the last append stored of the region's clock. */
  get clock(): number {
    return this.#clock;
  }

  get firstIndex(): number {
    return this.#before.value.index + 1;
  }

  get last(): Mark {
    return this.#last;
  }

  get bytes(): number {
    return this.#last.endOffset - this.#before.value.endOffset;
  }

  bytesOf(first: number, last: number): number {
    return this.markOf(last).endOffset - this.markOf(first - 1).endOffset;
  }

  tabletsOf(first: number, last: number): number {
    return (this.markOf(last).endTablets ?? 0) - (this.markOf(first - 1).endTablets ?? 0);
  }

  /** What was given as `ids` with the entries after `index`. */
  idsAfter(index: number): string[] {
    const having = and(gt(log.index, index), isNotNull(log.ids));
    const rows = this.#db.select({ ids: log.ids }).from(log).where(having).orderBy(asc(log.index));
    return rows.all().flatMap(({ ids }) => ids ?? []);
  }

  append(bytes: Uint8Array, writtenAt: number, clock: number, ids: string | null = null): void {
    const { index, endOffset, endTablets = 0 } = this.#last;
    const mark = {
      index: index + 1,
      writtenAt,
      endOffset: endOffset + sizeOfEntry(bytes),
      endTablets: endTablets + countTablets(bytes),
    };
    this.#statements.insert.run({ ...mark, bytes, clock, ids });
    this.#clock = clock;
    this.#last = mark;
  }

  /** `index` may also be the one just before the first. */
  markOf(index: number): Mark {
    if (index === this.#before.value.index) return this.#before.value;
    if (index === this.#last.index) return this.#last;
    const mark = this.#recentMarks.get(index) ?? this.#statements.mark.get({ index });
    assert(mark, "the hot log has no gap");
    if (this.#recentMarks.size === RECENT_MARKS_MAX) this.#recentMarks.clear();
    this.#recentMarks.set(index, mark);
    return mark;
  }

  /** The last index of a run from `first` that has at most `maxBytes`, or else only one entry. */
  endOfRun(first: number, last: number, maxBytes: number): number {
    const limit = this.markOf(first - 1).endOffset + maxBytes;
    const isOver = (index: number): boolean => this.markOf(index).endOffset > limit;
    return isOver(last) ? Math.max(first, firstWhere(first, last, isOver) - 1) : last;
  }

  read(first: number, maxBytes: number, through = this.#last.index): Uint8Array[] {
    const bound = Math.min(through, this.#last.index, first + this.#readEntries - 1);
    if (first > bound) return [];
    return this.range(first, this.endOfRun(first, bound, maxBytes));
  }

  range(first: number, last: number): Uint8Array[] {
    const rows = this.#statements.range.all({ first, last });
    assert(rows.length === last - first + 1, "the hot log has no gap");
    return rows.map(({ bytes }) => bytes);
  }

  /** The first entry written at or after `time`, or the index after the last. */
  indexAtTime(time: number): number {
    const isLater = (index: number): boolean => this.markOf(index).writtenAt >= time;
    return firstWhere(this.firstIndex, this.#last.index, isLater);
  }

  removeThrough(index: number): void {
    if (index < this.firstIndex) return;
    this.#before.set({ ...this.markOf(index), clock: this.#clock });
    this.#db.delete(log).where(lte(log.index, index)).run();
  }
}
