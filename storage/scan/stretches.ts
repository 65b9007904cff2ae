import type { Stretch } from "../../core/data-source.ts";
import { covers, intersectRanges, overlaps, type TimeRange } from "../../core/time.ts";
import { type Piece, planWindows, type Window } from "./windows.ts";

/** A file that may hold rows of the device. */
export interface Candidate {
  readonly range: TimeRange;
  /** Where two files hold the same cell, the one with the greater precedence has its value. */
  readonly precedence: number;
}

/** By their start, or for a descending scan by their end, the latest first. */
export interface FileList<File> {
  readonly files: readonly File[];
  /** The next page, if there is one. */
  readonly more?: () => Promise<FileList<File>>;
}

export interface DeviceFiles<File extends Candidate> {
  readonly list: FileList<File>;
  /** False when the file's record rules the device out. */
  mayBeIn(file: File): boolean;
  piecesOf(file: File): Piece[] | Promise<Piece[]>;
  /** They win over those of every file. */
  readonly unflushed: readonly Piece[];
  read(window: Window): ReturnType<Stretch["read"]>;
  /** Sees to the failure of a read. */
  watch<T>(read: Promise<T>): Promise<T>;
}

const FILES_AT_FIRST = 2;
const FILES_GROWTH = 4;
const FILES_AT_ONCE_MAX = 256;

function stretchOf(window: Window, device: Pick<DeviceFiles<never>, "read" | "watch">): Stretch {
  const { range, pieces } = window;
  const read = (): ReturnType<Stretch["read"]> => device.watch(device.read(window));
  if (pieces.length > 1) return { range, summary: undefined, read, pages: undefined };
  const [{ summary, pages, range: whole }] = pieces;
  const inPages = async (all: Promise<Piece[]>): Promise<Stretch[]> =>
    (await device.watch(all))
      .filter((page) => overlaps(page.range, range))
      .map((page) =>
        stretchOf({ range: intersectRanges(page.range, range), pieces: [page] }, device),
      );
  return {
    range,
    summary: covers(range, whole) ? summary : undefined,
    read,
    pages: pages && (() => inPages(pages())),
  };
}

/**
 * One device's stretches in `range`. Files are opened in the order of time, a few more at each step,
 * and a stretch is given once no file that is still closed can reach into it. So a scan that stops
 * early has opened about as many files as it needed, however many there are.
 */
export async function* stretchesOf<File extends Candidate>(
  device: DeviceFiles<File>,
  range: TimeRange,
  descending: boolean,
): AsyncGenerator<Stretch> {
  let { files, more } = device.list;
  let open = device.unflushed.map((piece) => ({ piece, precedence: Number.MAX_SAFE_INTEGER }));
  let left = range;
  for (let next = 0, count = FILES_AT_FIRST; left.start <= left.end; ) {
    const batch: File[] = [];
    for (; ; next++) {
      for (; next === files.length && more; next = 0) ({ files, more } = await more());
      if (next === files.length) break;
      if (!overlaps(files[next].range, left) || !device.mayBeIn(files[next])) continue;
      if (batch.length === count) break;
      batch.push(files[next]);
    }
    count = Math.min(FILES_AT_ONCE_MAX, count * FILES_GROWTH);
    const asked = batch.map((file) => device.piecesOf(file));
    const mustWait = asked.some((it) => it instanceof Promise);
    const found = mustWait ? await device.watch(Promise.all(asked)) : (asked as Piece[][]);
    batch.forEach(({ precedence }, at) => {
      for (const piece of found[at]) open.push({ piece, precedence });
    });
    const closed = files.at(next)?.range;
    open.sort((a, b) => a.precedence - b.precedence);
    const windows = planWindows(open.map(({ piece }) => piece));
    for (const window of descending ? windows.reverse() : windows) {
      const own = intersectRanges(window.range, left);
      if (own.start > own.end) continue;
      if (closed && (descending ? own.start <= closed.end : own.end >= closed.start)) break;
      const pieces = window.pieces.filter((piece) => overlaps(piece.range, own));
      if (pieces.length > 0) yield stretchOf({ range: own, pieces }, device);
      left = descending
        ? { start: left.start, end: own.start - 1n }
        : { start: own.end + 1n, end: left.end };
    }
    if (!closed) return;
    open = open.filter(({ piece }) => overlaps(piece.range, left));
  }
}
