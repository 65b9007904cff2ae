// Work is started early, so that the reads of several files and regions overlap, and is handed on
// in order, so that a result never depends on which read came back first.

import { MIB } from "../../core/limits.ts";
import type { Governor } from "../context.ts";

/** A failure is raised when its turn comes, or never if the query ends before that. */
function started<T>(work: Promise<T>): Promise<T> {
  work.catch(() => {});
  return work;
}

/** Keeps up to `most` of the items' work under way. */
export async function* mapAhead<T, R>(
  items: AsyncIterable<T> | Iterable<T>,
  most: number,
  work: (item: T) => Promise<R>,
): AsyncGenerator<R, void> {
  const pending: Promise<R>[] = [];
  for await (const item of items) {
    if (pending.push(started(work(item))) >= most) yield await (pending.shift() as Promise<R>);
  }
  while (pending.length > 0) yield await (pending.shift() as Promise<R>);
}

const PIECES_AHEAD = 4;
/** Of all the scans of one query. Each may still have one piece, whatever the others hold. */
const AHEAD_BYTES_MAX = 3 * MIB;
const PACED_BYTES = MIB;

/** Keeps the work on a few pieces under way, and on fewer if they are large. */
export async function* piecesAhead<P extends { readonly bytes: number }, R>(
  pieces: AsyncIterable<P>,
  governor: Governor,
  work: (piece: P) => Promise<R>,
): AsyncGenerator<R, void> {
  const pending: { readonly result: Promise<R>; readonly bytes: number }[] = [];
  const dropFirst = (): unknown => governor.holdPieces(-(pending.shift()?.bytes ?? 0));
  try {
    for await (const piece of pieces) {
      const { bytes } = piece;
      const held = governor.holdPieces(bytes);
      // Where the query has to wait for memory, it does so before it takes any.
      const begin = async (): Promise<R> => {
        await governor.pace();
        return work(piece);
      };
      pending.push({ result: started(held >= PACED_BYTES ? begin() : work(piece)), bytes });
      if (pending.length < PIECES_AHEAD && held + bytes <= AHEAD_BYTES_MAX) continue;
      yield await pending[0].result;
      dropFirst();
    }
    for (; pending.length > 0; dropFirst()) yield await pending[0].result;
  } finally {
    while (pending.length > 0) dropFirst();
  }
}

/** One stream after another, with the first step of up to `most` of them under way. */
export async function* chainAhead<T>(
  count: number,
  most: number,
  open: (at: number) => AsyncGenerator<T, void>,
): AsyncGenerator<T, void> {
  const pending: { stream: AsyncGenerator<T, void>; first: Promise<IteratorResult<T, void>> }[] =
    [];
  try {
    for (let next = 0; next < count || pending.length > 0; pending.shift()) {
      while (next < count && pending.length < most) {
        const stream = open(next++);
        pending.push({ stream, first: started(stream.next()) });
      }
      const first = await pending[0].first;
      if (first.done) continue;
      yield first.value;
      yield* pending[0].stream;
    }
  } finally {
    for (const { stream } of pending) await stream.return();
  }
}
