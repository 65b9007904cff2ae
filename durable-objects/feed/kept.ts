import { crc32 } from "node:zlib";
import { and, asc, count, eq, gt, gte, isNotNull, isNull, lte, type SQL } from "drizzle-orm";
import { MIB } from "../../core/limits.ts";
import type { IndexRange } from "../../core/reader.ts";
import { joinBytes } from "../../formats/text/pieces.ts";
import { kept, keptPieces } from "../../schema/kept.ts";
import migrations from "../../schema/migrations/kept/index.ts";
import { type Db, openDatabase } from "../common/database.ts";
import { Document } from "../common/document.ts";
import { log } from "../common/log.ts";

export interface KeptRecord<Details> {
  readonly key: number;
  /** Null when it is not parked: it is being delivered, or waits to be. */
  readonly parkedAt: number | null;
  /** The log entries that it came from. For history, all up to the handover. */
  readonly range: IndexRange;
  readonly details: Details;
  /** Its content is known to be lost, and `details` may be only a stand-in. */
  readonly isDamaged: boolean;
}

const PIECE_BYTES = MIB;

/**
 * Content that a reader keeps by itself, above all what it has parked, so that its progress can
 * move on. Most readers never keep anything, so the tables are made on first use.
 */
export class Kept<Details> {
  readonly #ctx: DurableObjectState;
  readonly #used: Document<boolean>;
  readonly #standIn: (key: number) => Details;
  #opened: Db | null = null;

  /** `standIn` gives the details that are shown in place of damaged ones. */
  constructor(ctx: DurableObjectState, standIn: (key: number) => Details) {
    this.#standIn = standIn;
    this.#ctx = ctx;
    this.#used = new Document(ctx.storage, "keeps", false);
  }

  put(record: Omit<KeptRecord<Details>, "isDamaged">, bytes: Uint8Array): void {
    const { key, parkedAt, range } = record;
    const details = JSON.stringify(record.details);
    this.remove(key);
    this.#used.set(true);
    const row = { key, parkedAt, firstIndex: range.first, lastIndex: range.last, details };
    const checksums = { detailsChecksum: crc32(details), contentChecksum: crc32(bytes) };
    this.#db
      .insert(kept)
      .values({ ...row, ...checksums })
      .run();
    for (let piece = 0; piece * PIECE_BYTES < bytes.length; piece++) {
      const part = bytes.subarray(piece * PIECE_BYTES, (piece + 1) * PIECE_BYTES);
      this.#db.insert(keptPieces).values({ key, piece, bytes: part }).run();
    }
  }

  find(key: number): KeptRecord<Details> | undefined {
    return this.#select(eq(kept.key, key), 1)[0];
  }

  /**
   * Null when it is gone or damaged. There is no other copy to wait for, so what is damaged is
   * parked, where it is seen and holds up nothing.
   */
  bytes(key: number): Uint8Array | null {
    const row = this.#db.select().from(kept).where(eq(kept.key, key)).get();
    if (!row) return null;
    const pieces = this.#db
      .select({ bytes: keptPieces.bytes })
      .from(keptPieces)
      .where(eq(keptPieces.key, key))
      .orderBy(asc(keptPieces.piece))
      .all();
    const bytes = joinBytes(pieces.map((piece) => piece.bytes));
    if (hasSoundDetails(row) && crc32(bytes) === row.contentChecksum) return bytes;
    if (!row.damaged) {
      const { firstIndex, lastIndex } = row;
      log("warn", "parked data damaged", { code: "DATA_DAMAGED", key, firstIndex, lastIndex });
      const marked = { damaged: true, parkedAt: row.parkedAt ?? Date.now() };
      this.#db.update(kept).set(marked).where(eq(kept.key, key)).run();
    }
    return null;
  }

  /** The oldest that has been found damaged. */
  firstDamaged(): KeptRecord<Details> | undefined {
    return this.#select(eq(kept.damaged, true), 1)[0];
  }

  remove(key: number): void {
    if (!this.#used.value) return;
    this.#db.delete(kept).where(eq(kept.key, key)).run();
    this.#db.delete(keptPieces).where(eq(keptPieces.key, key)).run();
  }

  parked(afterKey: number, limit: number): KeptRecord<Details>[] {
    return this.#select(and(isNotNull(kept.parkedAt), gt(kept.key, afterKey)), limit);
  }

  /** Those that are not parked, oldest first. */
  unparked(limit: number): KeptRecord<Details>[] {
    return this.#select(isNull(kept.parkedAt), limit);
  }

  counts(): { parked: number; unparked: number } {
    if (!this.#used.value) return { parked: 0, unparked: 0 };
    const totals = this.#db
      .select({ all: count(), parked: count(kept.parkedAt) })
      .from(kept)
      .get();
    const { all = 0, parked = 0 } = totals ?? {};
    return { parked, unparked: all - parked };
  }

  /** Takes them out of parking, all when `keys` is null. Gives the keys that were parked. */
  unpark(keys: readonly number[] | null): number[] {
    if (!this.#used.value) return [];
    const among = keys?.map((key) => eq(kept.key, key)) ?? [undefined];
    return among.flatMap((condition) => {
      const where = and(isNotNull(kept.parkedAt), condition);
      const rows = this.#db
        .update(kept)
        .set({ parkedAt: null, damaged: false })
        .where(where)
        .returning({ key: kept.key })
        .all();
      return rows.map(({ key }) => key);
    });
  }

  /** "parked" if anything from `range` is, else "pending" if anything from it is kept at all. */
  stateOf({ first, last }: IndexRange): "parked" | "pending" | null {
    const overlapping = and(lte(kept.firstIndex, last), gte(kept.lastIndex, first));
    if (this.#select(and(overlapping, isNotNull(kept.parkedAt)), 1).length > 0) return "parked";
    return this.#select(overlapping, 1).length > 0 ? "pending" : null;
  }

  get #db(): Db {
    this.#opened ??= openDatabase(this.#ctx, migrations);
    return this.#opened;
  }

  #select(where: SQL | undefined, limit: number): KeptRecord<Details>[] {
    if (!this.#used.value) return [];
    const rows = this.#db
      .select()
      .from(kept)
      .where(where)
      .orderBy(asc(kept.key))
      .limit(limit)
      .all();
    return rows.map((row) => ({
      key: row.key,
      parkedAt: row.parkedAt,
      range: { first: row.firstIndex, last: row.lastIndex },
      details: hasSoundDetails(row) ? JSON.parse(row.details) : this.#standIn(row.key),
      isDamaged: row.damaged,
    }));
  }
}

function hasSoundDetails({ details, detailsChecksum }: typeof kept.$inferSelect): boolean {
  return crc32(details) === detailsChecksum;
}
