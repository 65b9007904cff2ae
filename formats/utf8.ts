const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Up to here a loop over ASCII beats the call into the runtime's codec. Most names are shorter. */
const SHORT_TEXT_BYTES = 40;
const LONE_SURROGATE = /\p{Surrogate}/u;

/** False for text that UTF-8 cannot hold: half of a surrogate pair. */
export function isWellFormed(text: string): boolean {
  return !LONE_SURROGATE.test(text);
}

export function utf8Length(text: string): number {
  let length = text.length;
  for (let at = 0; at < text.length; at++) {
    const unit = text.charCodeAt(at);
    if (unit < 0x80) continue;
    length += unit < 0x800 ? 1 : 2;
    const isPair = (unit & 0xfc00) === 0xd800 && (text.charCodeAt(at + 1) & 0xfc00) === 0xdc00;
    if (isPair) at++;
  }
  return length;
}

export function encodeUtf8(text: string): Uint8Array {
  return encoder.encode(text);
}

/** Writes `text` at `start`, where there must be room, and gives the offset after it. */
export function writeUtf8(bytes: Uint8Array, start: number, text: string): number {
  if (text.length <= SHORT_TEXT_BYTES) {
    let at = 0;
    for (; at < text.length && text.charCodeAt(at) < 0x80; at++) {
      bytes[start + at] = text.charCodeAt(at);
    }
    if (at === text.length) return start + at;
  }
  return start + encoder.encodeInto(text, bytes.subarray(start)).written;
}

/** Keys, names and tags recur in every request, so the last few short texts are kept by hash. */
const recentTexts = new Array<string>(2048).fill("");

function readShortAscii(bytes: Uint8Array, start: number, end: number): string | null {
  let hash = 0;
  for (let at = start; at < end; at++) {
    if (bytes[at] >= 0x80) return null;
    hash = (Math.imul(hash, 31) + bytes[at]) | 0;
  }
  const slot = hash & (recentTexts.length - 1);
  const recent = recentTexts[slot];
  let same = recent.length === end - start;
  for (let at = start; same && at < end; at++) same = recent.charCodeAt(at - start) === bytes[at];
  if (same) return recent;
  const units: number[] = [];
  for (let at = start; at < end; at++) units.push(bytes[at]);
  recentTexts[slot] = String.fromCharCode(...units);
  return recentTexts[slot];
}

/** Null when the bytes are not UTF-8. */
export function readUtf8(bytes: Uint8Array, start: number, end: number): string | null {
  const short = end - start <= SHORT_TEXT_BYTES ? readShortAscii(bytes, start, end) : null;
  try {
    return short ?? decoder.decode(bytes.subarray(start, end));
  } catch {
    return null;
  }
}
