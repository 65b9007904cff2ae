import type { Stretch } from "../../core/data-source.ts";
import {
  clipRows,
  GROUP_BYTES_MAX,
  GROUP_CELLS_MAX,
  joinRanges,
  sizeOfRows,
  withoutEmptyColumns,
  withoutEmptyRows,
} from "../../core/rows.ts";
import { pickRows, type Rows } from "../../core/tablet.ts";
import { intersectRanges, overlaps, type TimeRange } from "../../core/time.ts";
import { Merge, type Part } from "./merge.ts";

/** A chunk group, or a slice of the unflushed log, as one scan sees it. */
export interface Piece {
  /** Within the scan's range. */
  readonly range: TimeRange;
  /** About how many rows it has; a row of large text counts as several. */
  readonly weight: number;
  readonly fields: readonly string[];
  readonly origin: number;
  readonly summary?: Stretch["summary"];
  /** Strictly ascending, with deletions applied. May reach beyond `range`. */
  read(): Promise<Rows>;
  /** The same rows in smaller pieces. */
  pages?(): Promise<Piece[]>;
}

/** A stretch of time and the pieces that have rows in it, the winning one last. */
export interface Window<P extends Piece = Piece> {
  readonly range: TimeRange;
  readonly pieces: readonly P[];
}

const WINDOW_CELLS_MAX = 2 * GROUP_CELLS_MAX;
/** Decoded pieces kept for the windows that they reach into. */
const KEPT_BYTES_MAX = 2 * GROUP_BYTES_MAX;

function lengthOf(range: TimeRange): bigint {
  return range.end - range.start + 1n;
}

/** Cuts a window that is too full, on the guess that each piece's rows are evenly spread. */
function* divide<P extends Piece>(
  { range, pieces }: Window<P>,
  rowsMax: number,
): Generator<Window<P>> {
  let rows = 0;
  for (const piece of pieces) {
    const share = Number(lengthOf(intersectRanges(piece.range, range)));
    rows += (piece.weight * share) / Number(lengthOf(piece.range));
  }
  const length = lengthOf(range);
  const wanted = BigInt(pieces.length === 1 ? 1 : Math.max(1, Math.ceil(rows / rowsMax)));
  const count = wanted < length ? wanted : length;
  for (let at = 0n; at < count; at++) {
    const start = range.start + (length * at) / count;
    const end = range.start + (length * (at + 1n)) / count - 1n;
    const part = { start, end };
    yield { range: part, pieces: pieces.filter((piece) => overlaps(piece.range, part)) };
  }
}

/**
 * Covers one device's pieces, given the winning one last, with ascending windows that do not
 * overlap and that each fit in memory. A piece that overlaps no other is a window by itself.
 */
export function planWindows<P extends Piece>(pieces: readonly P[]): Window<P>[] {
  // Fast path: a device that is written in the order of time.
  if (pieces.every(({ range }, at) => at === 0 || pieces[at - 1].range.end < range.start)) {
    return pieces.map((piece) => ({ range: piece.range, pieces: [piece] }));
  }
  const width = new Set(pieces.flatMap((piece) => piece.fields)).size;
  const rowsMax = Math.ceil(WINDOW_CELLS_MAX / Math.max(1, width));
  const byStart = pieces
    .map((piece, rank) => ({ piece, rank, ...piece.range }))
    .sort((a, b) => Number(a.start - b.start));
  const windows: Window<P>[] = [];
  let open: typeof byStart = [];
  let at = 0;
  while (at < byStart.length) {
    let range: TimeRange = byStart[at];
    for (const carried of open) range = joinRanges(range, { ...range, end: carried.end });
    for (let rows = 0; at < byStart.length && byStart[at].start <= range.end; at++) {
      const next = byStart[at];
      if (rows + next.piece.weight > rowsMax && next.start > range.start) {
        range = { start: range.start, end: next.start - 1n };
        break;
      }
      rows += next.piece.weight;
      range = joinRanges(range, next);
      open.push(next);
    }
    const inside = open.sort((a, b) => a.rank - b.rank).map(({ piece }) => piece);
    for (const window of divide({ range, pieces: inside }, rowsMax)) windows.push(window);
    open = open.filter(({ end }) => end > range.end);
  }
  return windows;
}

export type KeptPieces = Map<Piece, { readonly rows: Rows; readonly bytes: number }>;

/** Reads windows, in any order. Readers that are given the same `kept` share its bound. */
export class WindowReader {
  readonly #keepsEmptyRows: boolean;
  readonly #keepsStamps: boolean;
  readonly #kept: KeptPieces;

  constructor(keepsEmptyRows: boolean, keepsStamps = false, kept: KeptPieces = new Map()) {
    this.#keepsStamps = keepsStamps;
    this.#keepsEmptyRows = keepsEmptyRows;
    this.#kept = kept;
  }

  /** The settled rows. Those of a piece that is alone are handed on as they were decoded. */
  async rows(window: Window): Promise<Rows> {
    if (window.pieces.length !== 1) return (await this.merge(window)).rows();
    const [piece] = window.pieces;
    const whole = this.#kept.get(piece)?.rows ?? (await piece.read());
    const rows = withoutEmptyColumns(clipRows(whole, intersectRanges(window.range, piece.range)));
    return this.#keepsEmptyRows ? rows : withoutEmptyRows(rows);
  }

  #keptBytes(): number {
    let total = 0;
    for (const { bytes } of this.#kept.values()) total += bytes;
    return total;
  }

  async merge({ range, pieces }: Window): Promise<Merge> {
    const own = new Set(pieces);
    for (const piece of this.#kept.keys()) if (!own.has(piece)) this.#kept.delete(piece);
    const parts: Part[] = [];
    for (const piece of pieces) {
      const whole = this.#kept.get(piece)?.rows ?? (await piece.read());
      let rows = clipRows(whole, intersectRanges(range, piece.range));
      const reachesOut = piece.range.start < range.start || piece.range.end > range.end;
      if (reachesOut && !this.#kept.has(piece)) {
        const bytes = sizeOfRows(whole);
        if (this.#keptBytes() + bytes <= KEPT_BYTES_MAX) {
          this.#kept.set(piece, { rows: whole, bytes });
        } else {
          // A view would hold the whole piece in memory.
          rows = pickRows(rows, [...rows.timestamps.keys()]);
        }
      }
      parts.push({ rows, origin: piece.origin });
    }
    return new Merge(parts, this.#keepsEmptyRows, this.#keepsStamps);
  }
}
