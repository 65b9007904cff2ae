/** The powers of ten that a double holds exactly. */
export const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

const SPLITTER = 2 ** 27 + 1;
/** Far above the error of the correction in `divideLongDecimal`, which is about 2^-52 of it. */
const MARGIN = 2 ** -40;

/** What the rounding of `product`, the double nearest to a × b, left out. Exact (Dekker, 1971). */
function productError(a: number, b: number, product: number): number {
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
