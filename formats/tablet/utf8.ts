const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Up to here a loop over ASCII beats the call into the runtime's codec. Most names are shorter. */
const SHORT_TEXT_BYTES = 24;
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

/** Null when the bytes are not UTF-8. */
export function readUtf8(bytes: Uint8Array, start: number, end: number): string | null {
  if (end - start <= SHORT_TEXT_BYTES) {
    const units: number[] = [];
    for (let at = start; at < end && bytes[at] < 0x80; at++) units.push(bytes[at]);
    if (units.length === end - start) return String.fromCharCode(...units);
  }
  try {
    return decoder.decode(bytes.subarray(start, end));
  } catch {
    return null;
  }
}
