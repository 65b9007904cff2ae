import type { Scalar } from "../device-states.ts";
import { samplingProcessor } from "./sampler.ts";
import { difference, distance, isMeasurable, readingOf, readTolerance } from "./tolerance.ts";

/** The doors hinge on the stored point, and are slopes. */
type Doors = [
  storedTime: bigint,
  stored: Scalar,
  lastTime: bigint,
  last: Scalar,
  upper: number,
  lower: number,
];
const STORED_TIME = 0;
const STORED = 1;
const LAST_TIME = 2;
const LAST = 3;
const UPPER = 4;
const LOWER = 5;

/** As in IoTDB the upper door starts level, not straight down, so a fall passes sooner than a rise. */
const UPPER_AT_START = Number.MIN_VALUE;
const LOWER_AT_START = Number.POSITIVE_INFINITY;

function doorsAt(time: bigint, reading: Scalar): Doors {
  return [time, reading, time, reading, UPPER_AT_START, LOWER_AT_START];
}

/** Opens the doors as far as the point needs, and tells whether they went past parallel. */
function swing(doors: Doors, time: bigint, reading: Scalar, deviation: number): boolean {
  const run = Number(time - doors[STORED_TIME]);
  const rise = Number(difference(reading, doors[STORED]));
  const upper = (rise - deviation) / run;
  const lower = (rise + deviation) / run;
  if (upper > doors[UPPER]) doors[UPPER] = upper;
  if (lower < doors[LOWER]) doors[LOWER] = lower;
  const passes = doors[UPPER] > doors[LOWER];
  if (passes) {
    doors[STORED_TIME] = doors[LAST_TIME];
    doors[STORED] = doors[LAST];
    doors[UPPER] = upper;
    doors[LOWER] = lower;
  }
  doors[LAST_TIME] = time;
  doors[LAST] = reading;
  return passes;
}

/** IoTDB's swinging-door trending: the point that leaves the trend passes, not the one before. */
export const swingingDoorProcessor = samplingProcessor<Doors>(
  "sdt-sampling-processor",
  (attributes) => {
    const { deviation, minInterval, maxInterval } = readTolerance(attributes, "sdt");
    return {
      keepsWholeRows: false,
      start: (time, value, type) => doorsAt(time, readingOf(value, type)),
      keeps(doors, time, value, type) {
        const elapsed = distance(time, doors[STORED_TIME]);
        if (elapsed <= minInterval) return false;
        const reading = readingOf(value, type);
        if (!isMeasurable(reading, type) || !isMeasurable(doors[STORED], type)) {
          if (elapsed < maxInterval && Object.is(reading, doors[STORED])) return false;
          Object.assign(doors, doorsAt(time, reading));
          return true;
        }
        if (elapsed < maxInterval) return swing(doors, time, reading, deviation);
        // The last point read stays as it was, as in IoTDB.
        doors[STORED_TIME] = time;
        doors[STORED] = reading;
        doors[UPPER] = UPPER_AT_START;
        doors[LOWER] = LOWER_AT_START;
        return true;
      },
    };
  },
);
