/**
 * The one store for data that a reader holds by itself, so that its progress can move on and the
 * region can let go of the log. A dead letter is either parked, because it could not be delivered,
 * or waits to be delivered: it has been redriven, or it is a processor's output or a part of a
 * split event, which the log cannot give again.
 *
 * The caller stores a letter and moves its window past the data with no await between. Both are
 * then one transaction, so after a crash the data is in exactly one of the two places.
 */

import { crc32 } from "node:zlib";
import {
  and,
  asc,
  count,
  eq,
  gt,
  gte,
  isNotNull,
  isNull,
  like,
  lte,
  or,
  type SQL,
} from "drizzle-orm";
import { MIB } from "../core/limits.ts";
import type { DeliveryState, IndexRange } from "../core/reader.ts";
import { joinBytes } from "../formats/text/pieces.ts";
import { type Db, openDatabase } from "../platform/database.ts";
import { Document } from "../platform/documents.ts";
import { log } from "../platform/log.ts";
import { deadLetterPieces as pieces, deadLetters as rows } from "../schema/dead-letters.ts";
import migrations from "../schema/migrations/dead-letters/index.ts";
import type { ReadGrants } from "./progress/read-grants.ts";
import { isPending, type Window } from "./progress/window.ts";

/** What a pipe or a subscription says about a dead letter's content. Plain JSON. */
export interface LetterDetails {
  /** The grants that the content was read under. */
  readonly clearance?: ReadGrants;
  /** The key of the redriven letter that this one is, or is a part of, under a new key. */
  readonly partOf?: number;
  /** The `movedName` of each letter in an earlier region that this one continues. */
  readonly movedFrom?: readonly string[];
}

/** A task's own key, or the `movedName` of a letter whose devices may have moved to it. */
export type LetterName = number | string;

export function movedName(regionId: string, key: number): string {
  return `${regionId}.${key}`;
}

export interface DeadLetter<Details> {
  readonly key: number;
  /** Null while it waits to be delivered. */
  readonly parkedAt: number | null;
  /** The log entries that it came from. For history, all up to the handover. */
  readonly range: IndexRange;
  readonly details: Details;
  /** Its content is known to be lost, and `details` may be only a stand-in. */
  readonly isDamaged?: boolean;
}

export interface ParkedPage<Item> {
  readonly items: readonly Item[];
  readonly hasMore: boolean;
}

/** What has become of a letter that was redriven. */
export interface RedriveOutcome {
  /** "done" once nothing of it is kept: it was delivered, overwritten meanwhile, or discarded. */
  readonly state: DeliveryState;
  /** Why it is parked again, or still waits, where that is known. */
  readonly reason: string | null;
}

const PIECE_BYTES = MIB;
/** More than one event is ever split into. Beyond it, a write counts as among the letters. */
const INSPECTED_MAX = 1024;

export class DeadLetters<Details extends LetterDetails> {
  readonly #ctx: DurableObjectState;
  /** Most readers never park anything, so the tables are made on first use. */
  readonly #isUsed: Document<boolean>;
  readonly #standIn: (key: number) => Details;
  #opened: Db | null = null;

  /** `standIn` gives placeholder details for a dead letter whose own are damaged. */
  constructor(ctx: DurableObjectState, standIn: (key: number) => Details) {
    this.#ctx = ctx;
    this.#isUsed = new Document(ctx.storage, "keeps", false);
    this.#standIn = standIn;
  }

  get counts(): { parked: number; unparked: number } {
    const totals = this.#isUsed.value
      ? this.#db
          .select({ all: count(), parked: count(rows.parkedAt) })
          .from(rows)
          .get()
      : undefined;
    const { all = 0, parked = 0 } = totals ?? {};
    return { parked, unparked: all - parked };
  }

  /** The oldest that has been found damaged. */
  get firstDamaged(): DeadLetter<Details> | undefined {
    return this.#select(eq(rows.damaged, true), 1)[0];
  }

  put({ key, parkedAt, range, details }: DeadLetter<Details>, bytes: Uint8Array): void {
    const json = JSON.stringify(details);
    this.#delete(key);
    this.#isUsed.set(true);
    const row = { key, parkedAt, firstIndex: range.first, lastIndex: range.last, details: json };
    const checksums = { detailsChecksum: crc32(json), contentChecksum: crc32(bytes) };
    this.#db
      .insert(rows)
      .values({ ...row, ...checksums })
      .run();
    for (let piece = 0; piece * PIECE_BYTES < bytes.length; piece++) {
      const part = bytes.subarray(piece * PIECE_BYTES, (piece + 1) * PIECE_BYTES);
      this.#db.insert(pieces).values({ key, piece, bytes: part }).run();
    }
  }

  find(key: number): DeadLetter<Details> | undefined {
    return this.#select(eq(rows.key, key), 1)[0];
  }

  /**
   * Null when it is gone or damaged. There is no other copy to wait for, so what is damaged is
   * parked, where it is seen and holds up nothing.
   */
  bytes(key: number): Uint8Array | null {
    const row = this.#db.select().from(rows).where(eq(rows.key, key)).get();
    if (!row) return null;
    const parts = this.#db.select().from(pieces).where(eq(pieces.key, key));
    const bytes = joinBytes(
      parts
        .orderBy(asc(pieces.piece))
        .all()
        .map((it) => it.bytes),
    );
    if (crc32(row.details) === row.detailsChecksum && crc32(bytes) === row.contentChecksum)
      return bytes;
    if (row.damaged) return null;
    const { firstIndex, lastIndex } = row;
    log("warn", "parked data damaged", { code: "DATA_DAMAGED", key, firstIndex, lastIndex });
    const marked = { damaged: true, parkedAt: row.parkedAt ?? Date.now() };
    this.#db.update(rows).set(marked).where(eq(rows.key, key)).run();
    return null;
  }

  /** Removes what has been delivered. What could not be read has not, and stays parked. */
  release(key: number): void {
    if (!this.find(key)?.isDamaged) this.remove(key);
  }

  remove(key: number): void {
    this.#delete(key);
  }

  parked(afterKey: number, limit: number): DeadLetter<Details>[] {
    return this.#select(and(isNotNull(rows.parkedAt), gt(rows.key, afterKey)), limit);
  }

  /** The parked ones after a key, as `show` gives each with its size. */
  page<Item>(
    { after, limit, maxBytes }: PageRequest,
    show: (letter: DeadLetter<Details>) => [item: Item, bytes: number],
  ): ParkedPage<Item> {
    const items: Item[] = [];
    let total = 0;
    for (const letter of this.parked(after, limit + 1)) {
      if (items.length >= limit || total >= maxBytes) return { items, hasMore: true };
      const [item, bytes] = show(letter);
      items.push(item);
      total += bytes;
    }
    return { items, hasMore: false };
  }

  /** The keys of those that wait to be delivered, oldest first. */
  unparked(limit: number): number[] {
    return this.#select(isNull(rows.parkedAt), limit).map(({ key }) => key);
  }

  /** Lets them be delivered again, all when `keys` is null. Gives the keys that were parked. */
  redrive(keys: readonly number[] | null): number[] {
    if (!this.#isUsed.value) return [];
    return (keys?.map((key) => eq(rows.key, key)) ?? [undefined]).flatMap((among) => {
      const update = this.#db.update(rows).set({ parkedAt: null, damaged: false });
      const taken = update.where(and(isNotNull(rows.parkedAt), among)).returning({ key: rows.key });
      return taken.all().map(({ key }) => key);
    });
  }

  /** A letter that has been split stands as the worst of its parts. */
  outcomes(
    names: readonly LetterName[],
    reasonOf: (parked: DeadLetter<Details>) => string | null = () => null,
  ): RedriveOutcome[] {
    const isPart = or(like(rows.details, '%"partOf":%'), like(rows.details, '%"movedFrom":%'));
    const parts = this.#select(isPart, Number.MAX_SAFE_INTEGER);
    const lettersOf = (name: LetterName): DeadLetter<Details>[] => {
      if (typeof name === "string")
        return parts.filter(({ details }) => details.movedFrom?.includes(name));
      const whole = this.find(name);
      return whole ? [whole] : parts.filter(({ details }) => details.partOf === name);
    };
    return names.map((name) => {
      const letters = lettersOf(name);
      const parked = letters.find(({ parkedAt }) => parkedAt !== null);
      if (parked) return { state: "parked", reason: reasonOf(parked) };
      return { state: letters.length > 0 ? "pending" : "done", reason: null };
    });
  }

  /** Gives them up for good. Gives the keys that were parked. */
  discard(keys: readonly number[]): number[] {
    const parked = keys.filter((key) => this.find(key)?.parkedAt);
    for (const key of parked) this.remove(key);
    return parked;
  }

  /**
   * Where the log entries in `range` stand, for a reader that has this `window`. A letter from those
   * entries counts unless it `isOfOthers`: other writes in them.
   */
  stateOf(
    range: IndexRange,
    window: Window<unknown>,
    isOfOthers?: (key: number) => boolean,
  ): DeliveryState {
    // A history holds what was written in an earlier region too.
    const inHistory =
      range.first < 0 ? and(eq(rows.firstIndex, 0), gt(rows.lastIndex, 0)) : undefined;
    const overlapping = or(
      and(lte(rows.firstIndex, range.last), gte(rows.lastIndex, range.first)),
      inHistory,
    );
    const holdsSome = (where: SQL): boolean => {
      const letters = this.#select(and(overlapping, where), isOfOthers ? INSPECTED_MAX : 1);
      return letters.length === INSPECTED_MAX || letters.some(({ key }) => !isOfOthers?.(key));
    };
    if (holdsSome(isNotNull(rows.parkedAt))) return "parked";
    return isPending(window, range) || holdsSome(isNull(rows.parkedAt)) ? "pending" : "done";
  }

  get #db(): Db {
    this.#opened ??= openDatabase(this.#ctx, migrations);
    return this.#opened;
  }

  #delete(key: number): void {
    if (!this.#isUsed.value) return;
    this.#db.delete(rows).where(eq(rows.key, key)).run();
    this.#db.delete(pieces).where(eq(pieces.key, key)).run();
  }

  #select(where: SQL | undefined, limit: number): DeadLetter<Details>[] {
    if (!this.#isUsed.value) return [];
    const found = this.#db
      .select()
      .from(rows)
      .where(where)
      .orderBy(asc(rows.key))
      .limit(limit)
      .all();
    return found.map(
      ({ key, parkedAt, firstIndex, lastIndex, details, detailsChecksum, damaged }) => ({
        key,
        parkedAt,
        range: { first: firstIndex, last: lastIndex },
        details: crc32(details) === detailsChecksum ? JSON.parse(details) : this.#standIn(key),
        isDamaged: damaged,
      }),
    );
  }
}

export interface PageRequest {
  /** The key of the dead letter after which the page starts. */
  readonly after: number;
  readonly limit: number;
  readonly maxBytes: number;
}
