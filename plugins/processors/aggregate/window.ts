import type { DataType } from "../../../core/tablet.ts";

export type NumericType = Extract<DataType, "INT32" | "INT64" | "FLOAT" | "DOUBLE">;
export type Numeric = number | bigint;

export type SavedWindow = [
  type: NumericType,
  start: bigint,
  end: bigint,
  first: Numeric,
  min: Numeric,
  max: Numeric,
  count: number,
  reportedCount: number,
  sum: number,
  squares: number,
  roots: number,
  offsets1: number,
  offsets2: number,
  offsets3: number,
  offsets4: number,
];

/** The points of one series from `start` up to but not including `end`, summed up. */
export class Window {
  readonly type: NumericType;
  readonly start: bigint;
  readonly end: bigint;
  min: Numeric;
  max: Numeric;
  count: number;
  /** The count when it was last sent. */
  reportedCount: number;
  sum: number;
  squares: number;
  roots: number;
  readonly #first: Numeric;
  /**
   * Sums of the powers 1 to 4 of each value less the first. Moments taken about zero would cancel
   * to noise for a small ripple on a large level, which is what most sensors give.
   */
  readonly #offsets: number[];

  constructor(saved: SavedWindow) {
    [
      this.type,
      this.start,
      this.end,
      this.#first,
      this.min,
      this.max,
      this.count,
      this.reportedCount,
      this.sum,
      this.squares,
      this.roots,
      ...this.#offsets
    ] = saved;
  }

  /** `first` is still to be added. */
  static open(type: NumericType, start: bigint, end: bigint, first: Numeric): Window {
    return new Window([type, start, end, first, first, first, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
  }

  add(value: Numeric): void {
    let offset: number;
    if (typeof value === "bigint") {
      offset = Number(value - (this.#first as bigint));
      if (value < this.min) this.min = value;
      if (value > this.max) this.max = value;
    } else {
      offset = value - (this.#first as number);
      this.min = Math.min(this.min as number, value);
      this.max = Math.max(this.max as number, value);
    }
    const number = Number(value);
    this.count++;
    this.sum += number;
    this.squares += number * number;
    this.roots += Math.sqrt(number);
    const square = offset * offset;
    this.#offsets[0] += offset;
    this.#offsets[1] += square;
    this.#offsets[2] += square * offset;
    this.#offsets[3] += square * square;
  }

  /** The second, third and fourth moments about the mean. */
  moments(): { second: number; third: number; fourth: number } {
    const [m1, m2, m3, m4] = this.#offsets.map((sum) => sum / this.count);
    return {
      second: m2 - m1 ** 2,
      third: m3 - 3 * m1 * m2 + 2 * m1 ** 3,
      fourth: m4 - 4 * m1 * m3 + 6 * m1 ** 2 * m2 - 3 * m1 ** 4,
    };
  }

  save(): SavedWindow {
    const { type, start, end, min, max, count, reportedCount, sum, squares, roots } = this;
    const sums = [sum, squares, roots, ...this.#offsets];
    return [type, start, end, this.#first, min, max, count, reportedCount, ...sums] as SavedWindow;
  }
}
