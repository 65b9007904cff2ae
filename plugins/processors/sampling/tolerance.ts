import type { AttributeReader } from "../../../core/attributes/reader.ts";
import { formatValue, parseInt64 } from "../../../core/convert.ts";
import type { DataType } from "../../../core/tablet.ts";
import { TIME_MAX } from "../../../core/time.ts";
import type { Scalar } from "../device-states.ts";

/** How far a series may move, in value and in time, from the point last stored. */
export interface Tolerance {
  readonly deviation: number;
  /** Points this near, or nearer, never pass. */
  readonly minInterval: bigint;
  /** Points this far, or farther, always pass. */
  readonly maxInterval: bigint;
}

export function readTolerance(attributes: AttributeReader, prefix: string): Tolerance {
  const interval = (key: string, fallback: bigint): bigint => {
    const text = attributes.text(key);
    const ticks = text === null ? fallback : parseInt64(text.trim());
    return ticks !== undefined && ticks >= 0n
      ? ticks
      : attributes.refuse(key, "must be a whole number of timestamp units, from 0 to 2^63 - 1");
  };
  const [minKey, maxKey] = [`${prefix}.min-time-interval`, `${prefix}.max-time-interval`];
  const minInterval = interval(minKey, 0n);
  const maxInterval = interval(maxKey, TIME_MAX);
  if (minInterval > maxInterval) attributes.refuse(minKey, `may not be above "${maxKey}"`);
  const deviation = attributes.number(`${prefix}.compression-deviation`, 0, { min: 0 });
  return { deviation, minInterval, maxInterval };
}

export function distance(a: bigint, b: bigint): bigint {
  return a < b ? b - a : a - b;
}

/** A FLOAT counts as the decimal that it prints as, so 0.3 is 0.3 and not 0.30000001. */
export function readingOf(value: Scalar, type: DataType): Scalar {
  return type === "FLOAT" ? Number(formatValue(type, value)) : value;
}

/** Whether a reading has a distance from others. One that has none is only the same or not. */
export function isMeasurable(reading: Scalar, type: DataType): boolean {
  if (typeof reading !== "number") return typeof reading === "bigint";
  return type !== "BOOLEAN" && type !== "DATE" && Number.isFinite(reading);
}

/** Of two measurable readings of one type. Exact for 64-bit integers. */
export function difference(a: Scalar, b: Scalar): number | bigint {
  return typeof a === "bigint" ? a - (b as bigint) : (a as number) - (b as number);
}
