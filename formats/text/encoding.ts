import { fail, quoted } from "../../core/errors.ts";
import { encodeUtf8 } from "../utf8.ts";
import { joinBytes, type Pieces, peek } from "./pieces.ts";

interface Decoder {
  decode(bytes: Uint8Array, options?: { stream: boolean }): string;
}

const MARKS: readonly (readonly [encoding: string, mark: readonly number[]])[] = [
  ["utf-8", [0xef, 0xbb, 0xbf]],
  ["utf-32", [0xff, 0xfe, 0, 0]],
  ["utf-32", [0, 0, 0xfe, 0xff]],
  ["utf-16le", [0xff, 0xfe]],
  ["utf-16be", [0xfe, 0xff]],
];
const SIGNATURE_BYTES = 4;
/** What a decoder puts in the place of bytes that mean nothing to it. */
const REPLACEMENT = "\ufffd";
/** How much text a message shows on either side of a bad byte. */
const CONTEXT_CHARACTERS = 20;

/** The encoding that the first bytes prove: by a byte order mark, or by the zeros of UTF-16. */
function evidentEncoding(bytes: Uint8Array): string | undefined {
  const marked = MARKS.find(([, mark]) => mark.every((byte, at) => bytes[at] === byte))?.[0];
  if (marked === "utf-32") fail("INVALID_FILE", "The text is UTF-32. Save it as UTF-8.");
  if (marked) return marked;
  if (bytes[0] && bytes[1] === 0 && bytes[2] && bytes[3] === 0) return "utf-16le";
  return bytes[0] === 0 && bytes[1] && bytes[2] === 0 && bytes[3] ? "utf-16be" : undefined;
}

/** A whole text as UTF-8 with no byte order mark. Windows tools write one, and UTF-16 too. */
export function plainUtf8(bytes: Uint8Array): Uint8Array {
  // Every write passes here, and plain text starts with two bytes of ASCII.
  if (bytes[0] > 0 && bytes[0] < 0x80 && bytes[1] > 0) return bytes;
  const encoding = evidentEncoding(bytes);
  if (encoding === undefined) return bytes;
  if (encoding === "utf-8") return bytes.subarray(3);
  try {
    return encodeUtf8(new TextDecoder(encoding, { fatal: true, ignoreBOM: false }).decode(bytes));
  } catch {
    fail("INVALID_REQUEST", "The text starts as UTF-16 but is not. Send it as UTF-8.");
  }
}

function decoderOf(encoding: string): Decoder & { readonly encoding: string } {
  try {
    return new TextDecoder(encoding, { fatal: false, ignoreBOM: true });
  } catch {
    fail(
      "INVALID_REQUEST",
      `${quoted(encoding)} is not a known encoding. Give one such as utf-8, windows-1252 or gbk.`,
    );
  }
}

/** Where the last UTF-8 character starts, which the next piece may have to complete. */
function startOfLastCharacter(bytes: Uint8Array): number {
  for (let at = bytes.length - 1; at >= 0 && at >= bytes.length - 3; at--) {
    if (bytes[at] < 0x80) break;
    if (bytes[at] >= 0xc0) return at;
  }
  return bytes.length;
}

/** Text and where in it the first undecodable byte stood, or -1. */
type Decoded = readonly [text: string, badAt: number];

/** UTF-8 can spell the replacement character itself, so only a round trip tells it from a fault. */
async function* decodeUtf8(pieces: Pieces): AsyncGenerator<Decoded> {
  const decoder = decoderOf("utf-8");
  const decode = (bytes: Uint8Array): Decoded => {
    const text = decoder.decode(bytes);
    if (!text.includes(REPLACEMENT)) return [text, -1];
    const differs = encodeUtf8(text).findIndex((byte, at) => byte !== bytes[at]);
    if (differs < 0) return [text, -1];
    const before = decoder.decode(bytes.subarray(0, differs)).length;
    return [text, text.indexOf(REPLACEMENT, before - 1)];
  };
  let rest: Uint8Array = new Uint8Array(0);
  for await (const piece of pieces) {
    const bytes = rest.length > 0 ? joinBytes([rest, piece]) : piece;
    const cut = startOfLastCharacter(bytes);
    rest = bytes.subarray(cut);
    yield decode(bytes.subarray(0, cut));
  }
  yield decode(rest);
}

async function* decodeOther(pieces: Pieces, decoder: Decoder): AsyncGenerator<Decoded> {
  const checked = (text: string): Decoded => [text, text.indexOf(REPLACEMENT)];
  for await (const piece of pieces) yield checked(decoder.decode(piece, { stream: true }));
  yield checked(decoder.decode(new Uint8Array(0)));
}

/** Counts LF, CRLF and a lone CR as one line end each. */
export function countLineEnds(text: string): number {
  let count = 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) count++;
  for (let at = text.indexOf("\r"); at >= 0; at = text.indexOf("\r", at + 1)) {
    if (text[at + 1] !== "\n") count++;
  }
  return count;
}

/**
 * A file's bytes as text. A byte order mark beats `given`. A code page is never guessed, since the
 * same byte is "é" in one and "й" in the next.
 */
export async function* decodeText(source: Pieces, given = "utf-8"): AsyncGenerator<string> {
  const { head, pieces } = await peek(source, SIGNATURE_BYTES);
  const decoder = decoderOf(evidentEncoding(head) ?? given);
  const { encoding } = decoder;
  const decoded = encoding === "utf-8" ? decodeUtf8(pieces) : decodeOther(pieces, decoder);
  let line = 1;
  let last = "";
  for await (const [text, badAt] of decoded) {
    const good = badAt < 0 ? text : text.slice(0, badAt);
    line += countLineEnds(good) - (last === "\r" && good[0] === "\n" ? 1 : 0);
    if (good !== "") yield last === "" ? good.replace(/^\ufeff+/, "") : good;
    last = good.at(-1) ?? last;
    if (badAt < 0) continue;
    const near = text.slice(Math.max(0, badAt - CONTEXT_CHARACTERS), badAt + CONTEXT_CHARACTERS);
    fail(
      "INVALID_FILE",
      `Line ${line} is not ${encoding.toUpperCase()} text, near ${quoted(near)}. Name the file's ` +
        "encoding, as in encoding=windows-1252 (Western Europe), windows-1251, gbk, shift_jis or " +
        "euc-kr, or save it as UTF-8.",
      { line, option: "encoding" },
    );
  }
}
