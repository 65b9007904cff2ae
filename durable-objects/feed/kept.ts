import { and, asc, count, eq, gt, gte, isNotNull, isNull, lte, type SQL } from "drizzle-orm";
import { MIB } from "../../core/limits.ts";
import type { IndexRange } from "../../core/reader.ts";
import { kept, keptPieces } from "../../schema/kept.ts";
import migrations from "../../schema/migrations/kept/index.ts";
import { type Db, openDatabase } from "../common/database.ts";
import { Document } from "../common/document.ts";

export interface KeptRecord<Details> {
  readonly key: number;
  /** Null when it is not parked: it is being delivered, or waits to be. */
  readonly parkedAt: number | null;
  /** The log entries that it came from. For history, all up to the handover. */
  readonly range: IndexRange;
  readonly details: Details;
}

const PIECE_BYTES = MIB;

/**
 * Content that a reader keeps by itself, above all what it has parked, so that its progress can
 * move on. Most readers never keep anything, so the tables are made on first use.
 */
export class Kept<Details> {
  readonly #ctx: DurableObjectState;
  readonly #used: Document<boolean>;
  #opened: Db | null = null;

  constructor(ctx: DurableObjectState) {
    this.#ctx = ctx;
    this.#used = new Document(ctx.storage, "keeps", false);
  }

  put({ key, parkedAt, range, details }: KeptRecord<Details>, bytes: Uint8Array): void {
    this.remove(key);
    this.#used.set(true);
    const row = { key, parkedAt, firstIndex: range.first, lastIndex: range.last, details };
    this.#db.insert(kept).values(row).run();
    for (let piece = 0; piece * PIECE_BYTES < bytes.length; piece++) {
      const part = bytes.subarray(piece * PIECE_BYTES, (piece + 1) * PIECE_BYTES);
      this.#db.insert(keptPieces).values({ key, piece, bytes: part }).run();
    }
  }

  find(key: number): KeptRecord<Details> | undefined {
    return this.#select(eq(kept.key, key), 1)[0];
  }

  bytes(key: number): Uint8Array {
    const where = eq(keptPieces.key, key);
    const pieces = this.#db
      .select()
      .from(keptPieces)
      .where(where)
      .orderBy(asc(keptPieces.piece))
      .all();
    const joined = new Uint8Array(pieces.reduce((sum, { bytes }) => sum + bytes.length, 0));
    for (const { piece, bytes } of pieces) joined.set(bytes, piece * PIECE_BYTES);
    return joined;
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
        .set({ parkedAt: null })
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
    return rows.map(({ key, parkedAt, firstIndex, lastIndex, details }) => ({
      key,
      parkedAt,
      range: { first: firstIndex, last: lastIndex },
      details: details as Details,
    }));
  }
}
