import { ALL_TIME, TIME_MAX, TIME_MIN } from "../../core/time.ts";
import type { FileKey, FileQuery, FileRecord } from "./manifest.ts";

/** Part of each edition from `added` up to but not including `removed`. */
export interface Lifetime {
  readonly added: number;
  readonly removed?: number;
}

/** What has been found to take nothing from a file, so that nobody looks again. */
export interface Inspection {
  readonly deletionsThrough: number;
  /** A hash of the TTL settings under which nothing in the file had expired `at` that time. */
  readonly ttlSettings: number;
  readonly at: number;
}

/** A key that may exist in R2. Without `file`, its put has not been committed. */
export interface FileEntry extends Lifetime {
  readonly id: number;
  readonly key: string;
  readonly file?: FileRecord;
  /** When the key was reserved, or the file last stopped being current or pinned. Null while a pin alone keeps it. */
  readonly releasedAt: number | null;
  readonly inspection?: Inspection;
  readonly damaged?: boolean;
}

export type CommittedEntry = FileEntry & { readonly file: FileRecord };

export type UnusedEntry = FileEntry & { readonly releasedAt: number };

// Each statement names its index, so that one which could not use it fails rather than reads all.

const NO_LIMIT = -1;
const IN_EDITION = "added <= ?1 AND (removed IS NULL OR removed > ?1)";
const UNUSED = "(position IS NULL OR removed IS NOT NULL)";
/** Times go in as text, which keeps all their bits. */
const whole = (parameter: number): string => `CAST(?${parameter} AS INTEGER)`;

const LISTS = {
  flush: `SELECT entry FROM files INDEXED BY files_by_position
    WHERE position IS NOT NULL AND (position, id) > (${whole(3)}, ${whole(4)}) AND ${IN_EDITION}
    ORDER BY position, id LIMIT ?2`,
  progress: `SELECT entry FROM files INDEXED BY files_by_progress
    WHERE position IS NOT NULL AND ${IN_EDITION}
      AND (progress_index, position, id) > (${whole(3)}, ${whole(4)}, ${whole(5)})
    ORDER BY progress_index, position, id LIMIT ?2`,
  start: `SELECT entry FROM files INDEXED BY files_by_start
    WHERE span = ?3 AND start_time BETWEEN ${whole(4)} AND ${whole(7)} AND end_time >= ${whole(6)}
      AND (start_time > ${whole(4)} OR id > ${whole(5)}) AND ${IN_EDITION}
    ORDER BY start_time, id LIMIT ?2`,
  end: `SELECT entry FROM files INDEXED BY files_by_end
    WHERE span = ?3 AND end_time BETWEEN ${whole(6)} AND ${whole(4)} AND start_time <= ${whole(7)}
      AND (end_time < ${whole(4)} OR id < ${whole(5)}) AND ${IN_EDITION}
    ORDER BY end_time DESC, id DESC LIMIT ?2`,
};
const FIRST_KEYS = { flush: ["0", "0"], progress: ["0", "0", "0"] };
/** A length that overflows 64 bits has this many digits too. */
const SPAN_MAX = 19;

const clamped = (time: bigint): bigint =>
  time < TIME_MIN ? TIME_MIN : time > TIME_MAX ? TIME_MAX : time;

/** The rows of a region's keys in R2. No call reads many more than it gives. */
export class FileTable {
  readonly #sql: SqlStorage;

  constructor(sql: SqlStorage) {
    this.#sql = sql;
  }

  #entries<T extends FileEntry>(query: string, ...values: (string | number)[]): T[] {
    const rows = this.#sql.exec<{ entry: string }>(query, ...values).toArray();
    return rows.map(({ entry }) => JSON.parse(entry));
  }

  #records(query: string, ...values: (string | number)[]): FileRecord[] {
    return this.#entries<CommittedEntry>(query, ...values).map(({ file }) => file);
  }

  find(id: number): FileEntry | undefined {
    return this.#entries("SELECT entry FROM files WHERE id = ?", id)[0];
  }

  put(entry: FileEntry): void {
    this.#sql.exec(
      "INSERT INTO files (id, entry) VALUES (?, ?) ON CONFLICT DO UPDATE SET entry = excluded.entry",
      entry.id,
      JSON.stringify(entry),
    );
  }

  delete(id: number): void {
    this.#sql.exec("DELETE FROM files WHERE id = ?", id);
  }

  deleteAll(): void {
    this.#sql.exec("DELETE FROM files");
  }

  /** In flush order, from one position up to but not including another. */
  current(from: number, end: number, limit = NO_LIMIT): CommittedEntry[] {
    return this.#entries(
      `SELECT entry FROM files INDEXED BY files_by_position
        WHERE position >= ? AND position < ? AND removed IS NULL ORDER BY position, id LIMIT ?`,
      from,
      end,
      limit,
    );
  }

  /** Current files only. */
  damaged(limit = NO_LIMIT): CommittedEntry[] {
    return this.#entries(
      "SELECT entry FROM files INDEXED BY files_damaged WHERE damaged = 1 AND removed IS NULL LIMIT ?",
      limit,
    );
  }

  /** Keys that were never committed, and retired files that no pin holds, the oldest first. */
  unused(limit: number): UnusedEntry[] {
    return this.#entries(
      `SELECT entry FROM files INDEXED BY files_unused
        WHERE ${UNUSED} AND released_at >= 0 ORDER BY released_at LIMIT ?`,
      limit,
    );
  }

  /** Call it once pins have been deleted. */
  releaseUnpinned(now: number): void {
    this.#sql.exec(
      `UPDATE files INDEXED BY files_unused SET entry = json_set(entry, '$.releasedAt', ${whole(1)})
        WHERE ${UNUSED} AND released_at IS NULL
          AND NOT EXISTS (SELECT 1 FROM file_pins WHERE edition >= added AND edition < removed)`,
      now,
    );
  }

  list(edition: number, query: FileQuery): FileRecord[] {
    const { order, after, limit } = query;
    if (order === "flush" || order === "progress")
      return this.#records(LISTS[order], edition, limit, ...(after ?? FIRST_KEYS[order]));
    const sign = order === "start" ? 1 : -1;
    const found = [...this.#spans()].flatMap((span) => this.#ofSpan(edition, query, order, span));
    return found
      .map((file) => ({ file, time: BigInt(file.range[order]) }))
      .sort((a, b) => sign * (Number(a.time - b.time) || a.file.id - b.file.id))
      .slice(0, limit)
      .map(({ file }) => file);
  }

  /** Those that some file has. */
  *#spans(): Generator<number> {
    const query =
      "SELECT span FROM files INDEXED BY files_by_start WHERE span > ? ORDER BY span LIMIT 1";
    for (let span = 0; ; ) {
      const [row] = this.#sql.exec<{ span: number }>(query, span).toArray();
      if (!row) return;
      span = row.span;
      yield span;
    }
  }

  /**
   * A file that overlaps a range may start any time before it. But among files of about one length
   * it starts no more than that length before, which an index can find.
   */
  #ofSpan(edition: number, query: FileQuery, order: "start" | "end", span: number): FileRecord[] {
    const { after, limit, range = ALL_TIME } = query;
    const reach = span < SPAN_MAX ? 10n ** BigInt(span) : TIME_MAX - TIME_MIN;
    const edge = clamped(order === "start" ? range.start - reach : range.end + reach);
    const isPast =
      after && (order === "start" ? BigInt(after[0]) >= edge : BigInt(after[0]) <= edge);
    const from: FileKey = isPast
      ? after
      : [String(edge), order === "start" ? "0" : String(TIME_MAX)];
    const bounds = [range.start, range.end].map((time) => String(clamped(time)));
    return this.#records(LISTS[order], edition, limit, span, ...from, ...bounds);
  }
}
