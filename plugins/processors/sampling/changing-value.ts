import type { DataType } from "../../../core/tablet.ts";
import type { Scalar } from "../device-states.ts";
import { samplingProcessor } from "./sampler.ts";
import { difference, distance, isMeasurable, readingOf, readTolerance } from "./tolerance.ts";

function differs(reading: Scalar, stored: Scalar, type: DataType, deviation: number): boolean {
  if (!isMeasurable(reading, type) || !isMeasurable(stored, type)) {
    return !Object.is(reading, stored);
  }
  const change = difference(reading, stored);
  return change > deviation || change < -deviation;
}

/** A dead band: a point passes when it is more than the deviation from the last that passed. */
export const changingValueProcessor = samplingProcessor<[storedTime: bigint, stored: Scalar]>(
  "changing-value-sampling-processor",
  (attributes) => {
    const { deviation, minInterval, maxInterval } = readTolerance(attributes, "changing-value");
    return {
      keepsWholeRows: false,
      start: (time, value, type) => [time, readingOf(value, type)],
      keeps(state, time, value, type) {
        const elapsed = distance(time, state[0]);
        if (elapsed <= minInterval) return false;
        const reading = readingOf(value, type);
        if (elapsed < maxInterval && !differs(reading, state[1], type, deviation)) return false;
        state[0] = time;
        state[1] = reading;
        return true;
      },
    };
  },
);
