import pTimeout from "p-timeout";
import { fail, HeadraceError } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { Pieces } from "../../formats/text/pieces.ts";

export type Encoding = "gzip" | "deflate" | null;

export function refuseSize(maxBytes: number): never {
  const size = maxBytes < MIB ? `${maxBytes} bytes` : `${maxBytes / MIB} MiB`;
  fail("TOO_LARGE", `The body is over ${size}. Send it in parts.`);
}

/** A stream that asks for each piece only when its reader does. */
export function streamOf(pieces: Pieces): ReadableStream<Uint8Array> {
  const iterator = pieces[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const next = await iterator.next();
      if (next.done) controller.close();
      else controller.enqueue(next.value);
    },
    async cancel() {
      await iterator.return?.();
    },
  });
}

/**
 * A stream in pieces, decompressed. It ends with an error once it passes `maxBytes`, or when a piece
 * that is asked for takes longer than `stallMs`.
 */
export async function* limitedPieces(
  source: ReadableStream<Uint8Array>,
  encoding: Encoding,
  maxBytes: number,
  stallMs = Number.POSITIVE_INFINITY,
): AsyncGenerator<Uint8Array> {
  const stream = encoding ? source.pipeThrough(new DecompressionStream(encoding)) : source;
  const reader = stream.getReader();
  const fallback = (): never =>
    fail("UNAVAILABLE", `Nothing of the body came for ${stallMs / 1000} s. Send it again.`);
  let bytes = 0;
  try {
    for (;;) {
      const next = await pTimeout(reader.read(), { milliseconds: stallMs, fallback });
      if (next.done) return;
      bytes += next.value.length;
      if (bytes > maxBytes) refuseSize(maxBytes);
      yield next.value;
    }
  } catch (error) {
    if (error instanceof HeadraceError) throw error;
    fail(
      "INVALID_REQUEST",
      encoding ? `The body is not valid ${encoding}.` : "The body was cut off.",
    );
  } finally {
    reader.cancel().catch(() => {});
  }
}

/** Gives a file in pieces, and ends with an error once it passes `maxBytes`. */
export type ReadUpload = (maxBytes: number) => AsyncGenerator<Uint8Array>;
