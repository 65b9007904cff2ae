import { fail, quoted } from "../../core/errors.ts";
import { BODY_BYTES_MAX, BODY_MEMORY_FACTOR, KIB, MIB, STALL_MS_MAX } from "../../core/limits.ts";
import { joinBytes } from "../../formats/text/pieces.ts";
import { type Grant, isolateMemory, refuseForMemory } from "../../platform/budget.ts";
import { type Encoding, limitedPieces, refuseSize } from "../../service/transfer/streams.ts";

/** Polls, commits and single rows need no grant, and so always get in. */
const UNCOUNTED_BYTES = 64 * KIB;
/** A larger body is read in pieces, so that a sender that stalls holds only what it has sent. */
const WHOLE_BYTES_MAX = MIB;
/** A sender that brings this much between two looks is given room for all the rest at once. */
const BRISK_BYTES = MIB;
const LOOK_MS = 250;
/** About how much of its file an import or a restore works on at a time. */
const UPLOAD_HELD_BYTES = 6 * MIB;

const grants = new WeakMap<Request, Grant>();

function grantOf(request: Request): Grant {
  const grant = grants.get(request) ?? isolateMemory.grant("write");
  grants.set(request, grant);
  return grant;
}

async function hold(grant: Grant, bytes: number): Promise<void> {
  if (!(await grant.awaitResize(bytes))) refuseForMemory("This request");
}

/** Waits until there is room to work on `bytes` of the body at a time, and keeps it until released. */
async function admitBody(request: Request, bytes: number): Promise<void> {
  if (bytes > UNCOUNTED_BYTES) await hold(grantOf(request).keepAlive(), BODY_MEMORY_FACTOR * bytes);
}

/** For a file that is stored batch by batch as it arrives. */
export function admitUpload(request: Request): Promise<void> {
  const length = encodingOf(request) ? null : request.headers.get("Content-Length");
  return admitBody(request, Math.min(Number(length ?? UPLOAD_HELD_BYTES), UPLOAD_HELD_BYTES));
}

export function releaseBody(request: Request): void {
  grants.get(request)?.release();
}

function encodingOf(request: Request): Encoding {
  const encoding = request.headers.get("Content-Encoding")?.trim().toLowerCase() ?? "identity";
  if (encoding === "identity" || encoding === "") return null;
  if (encoding === "gzip" || encoding === "deflate") return encoding;
  fail("NOT_SUPPORTED", `Content-Encoding ${quoted(encoding)} is not supported. Use gzip or none.`);
}

/** Ends with an error when the sender stalls, which would otherwise hold its memory for good. */
export async function* bodyPieces(request: Request, maxBytes: number): AsyncGenerator<Uint8Array> {
  const encoding = encodingOf(request);
  if (request.body) yield* limitedPieces(request.body, encoding, maxBytes, STALL_MS_MAX);
}

export async function readBody(request: Request, maxBytes = BODY_BYTES_MAX): Promise<Uint8Array> {
  const declared = request.headers.get("Content-Length");
  if (Number(declared) > maxBytes) refuseSize(maxBytes);
  const length = declared === null || encodingOf(request) ? null : Number(declared);
  if (length === null || length > WHOLE_BYTES_MAX) return readInPieces(request, length, maxBytes);
  // Not kept alive yet, so that it lapses if the body does not come.
  if (length > UNCOUNTED_BYTES) await hold(grantOf(request), BODY_MEMORY_FACTOR * length);
  // With a length the runtime reads no more than that, and far faster than a loop here.
  const whole = await request
    .arrayBuffer()
    .catch(() => fail("INVALID_REQUEST", "The body was cut off."));
  grants.get(request)?.keepAlive();
  return new Uint8Array(whole);
}

/** Bodies that each took room piece by piece could all come to a stop half way, so a brisk one does not. */
async function readInPieces(
  request: Request,
  length: number | null,
  maxBytes: number,
): Promise<Uint8Array> {
  const grant = grantOf(request).keepAlive();
  const pieces: Uint8Array[] = [];
  let [bytes, bytesAtLook] = [0, 0];
  let timer: ReturnType<typeof setTimeout> | undefined;
  const look = (): void => {
    if (bytes - bytesAtLook < BRISK_BYTES) grant.force(Math.min(grant.bytes, bytes));
    bytesAtLook = bytes;
    timer = setTimeout(look, LOOK_MS);
  };
  if (length !== null) look();
  let isRefused = false;
  try {
    // A refused body is still read to its end, or a sender would see only a broken connection.
    for await (const piece of bodyPieces(request, maxBytes)) {
      if (isRefused) continue;
      pieces.push(piece);
      bytes += piece.length;
      const isBrisk = length !== null && bytes - bytesAtLook >= BRISK_BYTES;
      const needed = isBrisk ? BODY_MEMORY_FACTOR * length : bytes;
      if (needed <= grant.bytes + UNCOUNTED_BYTES || (await grant.awaitResize(needed))) continue;
      isRefused = true;
      pieces.length = 0;
      grant.release();
    }
  } finally {
    clearTimeout(timer);
  }
  if (isRefused) refuseForMemory("This request");
  await admitBody(request, bytes);
  return joinBytes(pieces.splice(0));
}
