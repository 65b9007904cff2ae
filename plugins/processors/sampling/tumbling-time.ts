import { ticksOf } from "../../../core/time.ts";
import { samplingProcessor } from "./sampler.ts";
import { distance } from "./tolerance.ts";

/** A row passes once one of its series has gone an interval without. Not aligned to the clock. */
export const tumblingTimeProcessor = samplingProcessor<[storedTime: bigint]>(
  "tumbling-time-sampling-processor",
  (attributes, precision) => {
    const seconds = attributes.integer("tumbling-time.interval-seconds", 60, { min: 1 });
    const interval = BigInt(seconds) * ticksOf(1000, precision);
    return {
      keepsWholeRows: true,
      start: (time) => [time],
      keeps(state, time, _value, _type, rowKept) {
        if (!rowKept && distance(time, state[0]) < interval) return false;
        state[0] = time;
        return true;
      },
    };
  },
);
