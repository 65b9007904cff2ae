import { POWERS_OF_TEN } from "./json/decimal.ts";

// A sensor's reading is mostly a short decimal, and so a small integer over a power of ten.

export type Floats = Float32Array | Float64Array;

/** More would leave no digit before the point in a 32-bit integer. */
const DECIMALS_MAX = 9;

/** It is reused, since no caller waits while it holds it. */
let scaledScratch = new Int32Array(0);

export function scaledOf(count: number): Int32Array {
  if (count > scaledScratch.length) scaledScratch = new Int32Array(count);
  return scaledScratch.subarray(0, count);
}

/** False at the first value that a division would not give back to the bit, such as -0 or a NaN. */
function scale(values: Floats, factor: number, into: Int32Array): boolean {
  const isSingle = values instanceof Float32Array;
  for (let row = 0; row < values.length; row++) {
    const value = values[row];
    const whole = Math.floor(value * factor + 0.5) | 0;
    const back = isSingle ? Math.fround(whole / factor) : whole / factor;
    if (back !== value || (whole === 0 && 1 / value < 0)) return false;
    into[row] = whole;
  }
  return true;
}

/** The values times the least power of ten that makes integers of all, good until the next call. */
export function asDecimals(values: Floats): { decimals: number; scaled: Int32Array } | null {
  const scaled = scaledOf(values.length);
  for (let decimals = 0; decimals <= DECIMALS_MAX; decimals++) {
    if (scale(values, POWERS_OF_TEN[decimals], scaled)) return { decimals, scaled };
  }
  return null;
}
