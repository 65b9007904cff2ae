/** A file as it arrives. Where one piece ends and the next begins never changes a result. */
export type Pieces = AsyncIterable<Uint8Array>;

export function joinBytes(parts: readonly Uint8Array[]): Uint8Array {
  const bytes = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    bytes.set(part, at);
    at += part.length;
  }
  return bytes;
}

/** Reads until `length` is reached or the source ends. `all` then gives everything from the start. */
async function lookAhead<Piece extends { readonly length: number }>(
  source: AsyncIterable<Piece>,
  length: number,
): Promise<{ seen: Piece[]; all: AsyncIterable<Piece> }> {
  const iterator = source[Symbol.asyncIterator]();
  const seen: Piece[] = [];
  for (let total = 0; total < length; ) {
    const next = await iterator.next();
    if (next.done) break;
    seen.push(next.value);
    total += next.value.length;
  }
  async function* all(): AsyncGenerator<Piece> {
    yield* seen;
    yield* { [Symbol.asyncIterator]: () => iterator };
  }
  return { seen, all: all() };
}

/** The first `length` bytes, or all of a shorter file, and the whole file still to be read. */
export async function peek(
  source: Pieces,
  length: number,
): Promise<{ head: Uint8Array; pieces: Pieces }> {
  const { seen, all } = await lookAhead(source, length);
  return {
    head: joinBytes(seen.map((it) => it.subarray(0, length))).slice(0, length),
    pieces: all,
  };
}

export async function peekText(
  source: AsyncIterable<string>,
  length: number,
): Promise<{ head: string; texts: AsyncIterable<string> }> {
  const { seen, all } = await lookAhead(source, length);
  return { head: seen.join("").slice(0, length), texts: all };
}

/** The same bytes in blocks of exactly `size`, but for the last, which is shorter or empty. */
export async function* blocksOf(source: Pieces, size: number): AsyncGenerator<Uint8Array> {
  let held: Uint8Array[] = [];
  let room = size;
  for await (let piece of source) {
    while (piece.length >= room) {
      const block = joinBytes([...held, piece.subarray(0, room)]);
      piece = piece.subarray(room);
      held = [];
      room = size;
      yield block;
    }
    held.push(piece);
    room -= piece.length;
  }
  yield joinBytes(held);
}
