import { HALVES, WHOLE, wordsOf } from "../../core/hot-loops.ts";

/** The powers of ten that a double holds exactly. */
export const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/** Far above the error of the correction in `divideLongDecimal`, which is about 2^-52 of it. */
const MARGIN = 2 ** -40;

/** What the rounding of `product`, the double nearest to a × b, left out. Exact (Dekker, 1971). */
function productError(a: number, b: number, product: number): number {
  const SPLITTER = 2 ** 27 + 1;
  const aHigh = SPLITTER * a - (SPLITTER * a - a);
  const bHigh = SPLITTER * b - (SPLITTER * b - b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
}

/**
 * The double nearest to (head × 10^tailDigits + tail) / 10^scale, or NaN when that lies too near
 * the middle of two doubles to tell. A computed reading prints with 16 or 17 digits, and this
 * spares making a string of each.
 */
export function divideLongDecimal(
  head: number,
  tail: number,
  tailDigits: number,
  scale: number,
): number {
  const shift = POWERS_OF_TEN[tailDigits];
  const divisor = POWERS_OF_TEN[scale];
  const high = head * shift;
  const low = productError(head, shift, high) + tail;
  const quotient = high / divisor;
  const product = quotient * divisor;
  const correction = (high - product - productError(quotient, divisor, product) + low) / divisor;
  const nearest = quotient + correction * (1 + MARGIN);
  return nearest === quotient + correction * (1 - MARGIN) ? nearest : Number.NaN;
}

/**
 * The fast path for what sensors send: decimals of up to nine digits, each followed by a comma. Their
 * digits make one 32-bit integer. It stores and stops as `storeDecimalRun` does, but after a comma.
 */
function storeShortDecimals(
  cursor: { readonly bytes: Uint8Array; at: number },
  into: Float64Array | Float32Array,
  firstRow: number,
  endRow: number,
): number {
  const { bytes } = cursor;
  const powers = POWERS_OF_TEN;
  let next = cursor.at;
  let row = firstRow;
  for (; row < endRow; row++) {
    const isNegative = bytes[next] === 0x2d; // "-"
    const first = isNegative ? next + 1 : next;
    let at = first;
    let digits = 0;
    let byte = bytes[at];
    for (; byte >= 0x30 && byte <= 0x39; byte = bytes[++at])
      digits = (Math.imul(digits, 10) + byte - 0x30) | 0;
    const wholeDigits = at - first;
    let scale = 0;
    if (byte === 0x2e) {
      for (byte = bytes[++at]; byte >= 0x30 && byte <= 0x39; byte = bytes[++at], scale++)
        digits = (Math.imul(digits, 10) + byte - 0x30) | 0;
      if (scale === 0) break;
    }
    if (byte !== 0x2c || wholeDigits === 0 || wholeDigits + scale > 9) break; // ","
    if (bytes[first] === 0x30 && wholeDigits > 1) break;
    const size = digits / powers[scale];
    into[row] = isNegative ? -size : size;
    if (digits > 2 ** 24 && scale === 0 && Math.abs(into[row]) !== size) break;
    next = at + 1;
  }
  cursor.at = next;
  return row;
}

/**
 * The fast path for computed readings too: decimals of up to 18 digits with no exponent, separated by
 * commas. Stores them from `firstRow` and gives the row after the last. It stops before anything
 * else, such as an integer that may have been rounded, which the scanner then reads or refuses.
 */
export function storeDecimalRun(
  cursor: { readonly bytes: Uint8Array; at: number },
  into: Float64Array | Float32Array,
  firstRow: number,
  endRow: number,
): number {
  // Local, since a bundler turns a module's constants into variables that each digit would load.
  const SPACE = 0x20;
  const COMMA = 0x2c;
  const MINUS = 0x2d;
  const DOT = 0x2e;
  const ZERO = 0x30;
  const NINE = 0x39;
  const LETTER_E = 0x65;
  const { bytes } = cursor;
  const powers = POWERS_OF_TEN;
  // The last row is left to the loop below, which stops before the comma that follows it.
  let row = storeShortDecimals(cursor, into, firstRow, endRow - 1);
  let end = row > firstRow ? cursor.at - 1 : cursor.at;
  for (let at = cursor.at; row < endRow; at++) {
    if (bytes[at] === SPACE) at++;
    const isNegative = bytes[at] === MINUS;
    if (isNegative) at++;
    const first = at;
    // Two 32-bit halves of nine digits each, since integer arithmetic is the quicker.
    let head = 0;
    let tail = 0;
    let dot = -1;
    let byte = bytes[at];
    for (; head < 1e8; byte = bytes[++at]) {
      if (byte >= ZERO && byte <= NINE) head = (Math.imul(head, 10) + byte - ZERO) | 0;
      else if (byte === DOT && dot < 0) dot = at;
      else break;
    }
    const tailStart = at;
    for (; byte >= ZERO && byte <= NINE; byte = bytes[++at])
      tail = (Math.imul(tail, 10) + byte - ZERO) | 0;
    const tailDigits = at - tailStart;
    const wholeDigits = (dot < 0 ? at : dot) - first;
    const scale = dot < 0 ? 0 : at - dot - 1;
    if (byte === DOT || (byte | 0x20) === LETTER_E || tailDigits > 9 || scale >= powers.length)
      break;
    if (wholeDigits === 0 || dot === at - 1 || (wholeDigits > 1 && bytes[first] === ZERO)) break;
    const digits = head * powers[tailDigits] + tail;
    const size =
      digits < 2 ** 53 ? digits / powers[scale] : divideLongDecimal(head, tail, tailDigits, scale);
    if (Number.isNaN(size)) break;
    into[row] = isNegative ? -size : size;
    if (dot < 0 && (digits >= 2 ** 53 || Math.abs(into[row]) !== size)) break;
    row++;
    end = at;
    if (byte !== COMMA) break;
  }
  cursor.at = end;
  return row;
}

/**
 * The fast path for times in ms and us: positive integers that a double holds exactly, separated by
 * commas. It stores and stops as `storeDecimalRun` does.
 */
export function storeIntegerRun(
  cursor: { readonly bytes: Uint8Array; at: number },
  into: BigInt64Array,
  firstRow: number,
  endRow: number,
): number {
  const { bytes } = cursor;
  const powers = POWERS_OF_TEN;
  // Views cost more than a lone cell does, and a long run gains by them.
  const words = endRow - firstRow > 1 ? wordsOf(into) : null;
  let end = cursor.at;
  let row = firstRow;
  for (let at = end; row < endRow; at++) {
    const first = at;
    // Two parts of up to nine digits each, since integer arithmetic is the quicker.
    let head = 0;
    let tail = 0;
    let byte = bytes[at];
    for (; byte >= 0x30 && byte <= 0x39 && at - first < 9; byte = bytes[++at])
      head = (Math.imul(head, 10) + byte - 0x30) | 0;
    const tailStart = at;
    for (; byte >= 0x30 && byte <= 0x39; byte = bytes[++at])
      tail = (Math.imul(tail, 10) + byte - 0x30) | 0;
    const isLast = byte === 0x5d; // "]"
    if ((!isLast && byte !== 0x2c) || at - tailStart > 7) break; // ","
    const value = head * powers[at - tailStart] + tail;
    if (at === first || value >= 2 ** 53 || (at - first > 1 && bytes[first] === 0x30)) break;
    if (words) {
      words[2 * row] = value;
      words[2 * row + 1] = value / 2 ** 32;
    } else {
      HALVES[0] = value;
      HALVES[1] = value / 2 ** 32;
      into[row] = WHOLE[0];
    }
    row++;
    end = at;
    if (isLast) break;
  }
  cursor.at = end;
  return row;
}
