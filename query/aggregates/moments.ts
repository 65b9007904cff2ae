/** Variances and their kin, by Welford's updates, which lose no precision to a large mean. */

import type { Cell, Vector } from "../batch.ts";
import { checkArguments } from "../functions/call.ts";
import { cast } from "../functions/cast.ts";
import type { Accumulator, AggregateFunction } from "./accumulator.ts";

/** The sums of the second to fourth powers of the distances from the mean. */
class Moments implements Accumulator {
  readonly #finish: (moments: Moments) => Cell;
  n = 0;
  mean = 0;
  m2 = 0;
  m3 = 0;
  m4 = 0;

  constructor(finish: (moments: Moments) => Cell) {
    this.#finish = finish;
  }

  add([{ values, nulls }]: readonly Vector[], from: number, to: number): void {
    let { n, mean, m2, m3, m4 } = this;
    for (let row = from; row < to; row++) {
      if (nulls?.[row]) continue;
      const distance = (values as Float64Array)[row] - mean;
      const step = distance / ++n;
      const added = distance * step * (n - 1);
      m4 += added * step * step * (n * n - 3 * n + 3) + 6 * step * step * m2 - 4 * step * m3;
      m3 += added * step * (n - 2) - 3 * step * m2;
      m2 += added;
      mean += step;
    }
    Object.assign(this, { n, mean, m2, m3, m4 });
  }

  result(): Cell {
    return this.#finish(this);
  }
}

/** Of the rows that have both values. The first argument is `y`. */
class Covariance implements Accumulator {
  readonly #finish: (pairs: Covariance) => Cell;
  n = 0;
  meanX = 0;
  meanY = 0;
  xx = 0;
  yy = 0;
  xy = 0;

  constructor(finish: (pairs: Covariance) => Cell) {
    this.#finish = finish;
  }

  add([ys, xs]: readonly Vector[], from: number, to: number): void {
    for (let row = from; row < to; row++) {
      if (xs.nulls?.[row] || ys.nulls?.[row]) continue;
      const x = (xs.values as Float64Array)[row];
      const y = (ys.values as Float64Array)[row];
      const dx = x - this.meanX;
      const dy = y - this.meanY;
      this.n++;
      this.meanX += dx / this.n;
      this.meanY += dy / this.n;
      this.xx += dx * (x - this.meanX);
      this.yy += dy * (y - this.meanY);
      this.xy += dx * (y - this.meanY);
    }
  }

  result(): Cell {
    return this.#finish(this);
  }
}

function ofNumbers(count: number, create: () => Accumulator): AggregateFunction {
  return (given, call, clock) => {
    const numbers = given.map((arg) =>
      arg.type === "TIMESTAMP" && count === 2 ? cast(arg, "INT64", clock) : arg,
    );
    const args = checkArguments(call, numbers, new Array(count).fill("number"));
    return { type: "DOUBLE", args, takesDoubles: true, create };
  };
}

function ofMoments(finish: (moments: Moments) => Cell): AggregateFunction {
  return ofNumbers(1, () => new Moments(finish));
}

function ofPairs(finish: (pairs: Covariance) => Cell): AggregateFunction {
  return ofNumbers(2, () => new Covariance(finish));
}

const sampleVariance = ofMoments(({ n, m2 }) => (n < 2 ? null : m2 / (n - 1)));
const sampleDeviation = ofMoments(({ n, m2 }) => (n < 2 ? null : Math.sqrt(m2 / (n - 1))));

export const MOMENT_AGGREGATES: Readonly<Record<string, AggregateFunction>> = {
  variance: sampleVariance,
  var_samp: sampleVariance,
  var_pop: ofMoments(({ n, m2 }) => (n < 1 ? null : m2 / n)),
  stddev: sampleDeviation,
  stddev_samp: sampleDeviation,
  stddev_pop: ofMoments(({ n, m2 }) => (n < 1 ? null : Math.sqrt(m2 / n))),
  skewness: ofMoments(({ n, m2, m3 }) =>
    n < 3 || m2 === 0 ? null : (n * m3) / ((n - 1) * (n - 2) * (m2 / (n - 1)) ** 1.5),
  ),
  kurtosis: ofMoments(({ n, m2, m4 }) =>
    n < 4 || m2 === 0
      ? null
      : ((n - 1) * ((n * (n + 1) * m4) / (m2 * m2) - 3 * (n - 1))) / ((n - 2) * (n - 3)),
  ),
  covar_pop: ofPairs(({ n, xy }) => (n < 1 ? null : xy / n)),
  covar_samp: ofPairs(({ n, xy }) => (n < 2 ? null : xy / (n - 1))),
  corr: ofPairs(({ xx, yy, xy }) => (xx === 0 || yy === 0 ? null : xy / Math.sqrt(xx * yy))),
  regr_slope: ofPairs(({ xx, xy }) => (xx === 0 ? null : xy / xx)),
  regr_intercept: ofPairs(({ xx, xy, meanX, meanY }) =>
    xx === 0 ? null : meanY - (xy / xx) * meanX,
  ),
};
