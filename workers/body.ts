import { fail, HeadraceError, quoted } from "../core/errors.ts";
import { BODY_BYTES_MAX, MIB } from "../core/limits.ts";
import { joinBytes, type Pieces } from "../formats/text/pieces.ts";
import { admitBody, UNCOUNTED_BYTES } from "./admission.ts";

type Encoding = "gzip" | "deflate" | null;

function refuseSize(maxBytes: number): never {
  const size = maxBytes < MIB ? `${maxBytes} bytes` : `${maxBytes / MIB} MiB`;
  fail("TOO_LARGE", `The body is over ${size}. Send it in parts.`);
}

function encodingOf(request: Request): Encoding {
  const encoding = request.headers.get("Content-Encoding")?.trim().toLowerCase() ?? "identity";
  if (encoding === "identity" || encoding === "") return null;
  if (encoding === "gzip" || encoding === "deflate") return encoding;
  fail("NOT_SUPPORTED", `Content-Encoding ${quoted(encoding)} is not supported. Use gzip or none.`);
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

/** A stream in pieces, decompressed. It ends with an error once it passes `maxBytes`. */
export async function* limitedPieces(
  source: ReadableStream<Uint8Array>,
  encoding: Encoding,
  maxBytes: number,
): AsyncGenerator<Uint8Array> {
  const stream = encoding ? source.pipeThrough(new DecompressionStream(encoding)) : source;
  let bytes = 0;
  try {
    for await (const piece of stream) {
      bytes += piece.length;
      if (bytes > maxBytes) refuseSize(maxBytes);
      yield piece;
    }
  } catch (error) {
    if (error instanceof HeadraceError) throw error;
    fail(
      "INVALID_REQUEST",
      encoding ? `The body is not valid ${encoding}.` : "The body was cut off.",
    );
  }
}

export async function* bodyPieces(request: Request, maxBytes: number): AsyncGenerator<Uint8Array> {
  const encoding = encodingOf(request);
  if (request.body) yield* limitedPieces(request.body, encoding, maxBytes);
}

export async function readBody(request: Request, maxBytes = BODY_BYTES_MAX): Promise<Uint8Array> {
  const declared = request.headers.get("Content-Length");
  if (Number(declared) > maxBytes) refuseSize(maxBytes);
  admitBody(request, Number(declared));
  // With a length the runtime reads no more than that, and far faster than a loop here.
  if (declared !== null && !encodingOf(request)) {
    const whole = request
      .arrayBuffer()
      .catch(() => fail("INVALID_REQUEST", "The body was cut off."));
    return new Uint8Array(await whole);
  }
  const pieces: Uint8Array[] = [];
  let bytes = 0;
  for await (const piece of bodyPieces(request, maxBytes)) {
    pieces.push(piece);
    bytes += piece.length;
    admitBody(request, Math.ceil(bytes / UNCOUNTED_BYTES) * UNCOUNTED_BYTES);
  }
  return joinBytes(pieces);
}
