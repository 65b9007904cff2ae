import { fail, quoted } from "../../core/errors.ts";
import {
  addDuration,
  type Clock,
  type Duration,
  floorDivide,
  localTimeOf,
  multiplyDuration,
  ticksPerSecond,
} from "../../core/local-time.ts";
import { DAY_MS, TIME_MAX, TIME_MIN } from "../../core/time.ts";
import { adapt } from "../expression/literals.ts";
import { constant, type Kernel, type Typed } from "../expression/typed.ts";
import { callOf, checkArguments, constantArgument, eachRow, type ScalarFunction } from "./call.ts";
import { cast } from "./cast.ts";

/** Bins of one width, of which one starts at `origin`. */
export interface Bins {
  readonly interval: Duration;
  readonly origin: bigint;
}

/** The start of the bin that holds `time`, and that of the next. */
export function binOf(
  time: bigint,
  { interval, origin }: Bins,
  clock: Clock,
): [start: bigint, next: bigint] {
  if (interval.months === 0) {
    const width = interval.ticks || 1n;
    const start = origin + floorDivide(time - origin, width) * width;
    return [start, start + width];
  }
  const [from, to] = [origin, time].map((it) => {
    const { local } = localTimeOf(it, clock);
    return 12 * local.getUTCFullYear() + local.getUTCMonth();
  });
  const startOf = (bin: number): bigint =>
    addDuration(origin, multiplyDuration(interval, bin), clock);
  let bin = Math.floor((to - from) / interval.months);
  while (startOf(bin) > time) bin--;
  while (startOf(bin + 1) <= time) bin++;
  return [startOf(bin), startOf(bin + 1)];
}

/** The first row from `from` on whose time is not within `start` and `end`. */
function endOfRun(times: BigInt64Array, from: number, start: bigint, end: bigint): number {
  // Back within 64 bits, the ends are compared without being boxed.
  const least = BigInt.asIntN(64, start);
  const most = BigInt.asIntN(64, end);
  let row = from;
  while (row < times.length && times[row] >= least && times[row] <= most) row++;
  return row;
}

/** Neighbouring rows mostly share a bin, so it is worked out only when a time leaves it. */
function binKernel(bins: Bins, clock: Clock): Kernel {
  return ([vector]) => {
    const times = vector.values as BigInt64Array;
    const values = new BigInt64Array(times.length);
    for (let row = 0; row < times.length; ) {
      if (vector.nulls?.[row]) {
        row++;
        continue;
      }
      const [start, next] = binOf(times[row], bins, clock);
      if (start < TIME_MIN)
        fail("ARITHMETIC_ERROR", `The bin of the time ${times[row]} starts before all times.`);
      const end = endOfRun(times, row + 1, start, next > TIME_MAX ? TIME_MAX : next - 1n);
      values.fill(start, row, end);
      row = end;
    }
    return { ...vector, type: "TIMESTAMP", values };
  };
}

export function dateBin(time: Typed, bins: Bins, clock: Clock): Typed {
  const { months, ticks } = bins.interval;
  return callOf("date_bin", "TIMESTAMP", [cast(time, "TIMESTAMP", clock)], binKernel(bins, clock), {
    isRising: true,
    detail: `${months > 0 ? `${months}mo` : ticks} from ${bins.origin}`,
  });
}

/** The arguments of `date_bin` and `date_bin_gapfill`. */
export function binArguments(...[given, call, clock]: Parameters<ScalarFunction>): {
  time: Typed;
  bins: Bins;
} {
  const { interval, written } = call;
  if (!interval || given.length < 1 || given.length > 2) {
    fail(
      "SQL_SEMANTIC",
      `${written}() takes an interval such as 5m, a time, and perhaps an origin.`,
    );
  }
  if (interval.months > 0 && interval.ticks > 0n) {
    fail("SQL_SEMANTIC", `${written}() cannot mix months with smaller units.`);
  }
  const adapted = given.map((arg) => adapt(arg, "TIMESTAMP", clock));
  const [time, start = constant("TIMESTAMP", 0n)] = checkArguments(call, adapted, [
    "time",
    "time?",
  ]);
  const origin = BigInt(constantArgument(`The origin of ${written}()`, start) as bigint);
  return { time, bins: { interval, origin } };
}

function dayOfYear(local: Date): number {
  return (
    Math.floor((local.getTime() - new Date(0).setUTCFullYear(local.getUTCFullYear())) / DAY_MS) + 1
  );
}

/** `nanoseconds` are those within the second. */
const FIELDS = new Map<string, (local: Date, nanoseconds: number) => number>([
  ["year", (local) => local.getUTCFullYear()],
  ["quarter", (local) => Math.floor(local.getUTCMonth() / 3) + 1],
  ["month", (local) => local.getUTCMonth() + 1],
  // As in IoTDB, the first seven days of a year are its first week.
  ["week", (local) => Math.ceil(dayOfYear(local) / 7)],
  ["day", (local) => local.getUTCDate()],
  ["day_of_month", (local) => local.getUTCDate()],
  ["day_of_week", (local) => local.getUTCDay() || 7],
  ["dow", (local) => local.getUTCDay() || 7],
  ["day_of_year", dayOfYear],
  ["doy", dayOfYear],
  ["hour", (local) => local.getUTCHours()],
  ["minute", (local) => local.getUTCMinutes()],
  ["second", (local) => local.getUTCSeconds()],
  ["ms", (_, nanoseconds) => Math.floor(nanoseconds / 1e6)],
  ["us", (_, nanoseconds) => Math.floor(nanoseconds / 1e3) % 1000],
  ["ns", (_, nanoseconds) => nanoseconds % 1000],
]);

const bin: ScalarFunction = (args, call, clock) => {
  const { time, bins } = binArguments(args, call, clock);
  return dateBin(time, bins, clock);
};

export const TIME_FUNCTIONS: Readonly<Record<string, ScalarFunction>> = {
  date_bin: bin,
  date_bin_gapfill: bin,
  extract([field, given], call, clock) {
    const name = constantArgument("What EXTRACT takes", field) as string;
    const read =
      FIELDS.get(name) ??
      fail(
        "SQL_SEMANTIC",
        `EXTRACT knows no ${quoted(name)}. It knows ${[...FIELDS.keys()].join(", ")}.`,
      );
    const time =
      given.type === "DATE" ? cast(given, "TIMESTAMP", clock) : adapt(given, "TIMESTAMP", clock);
    const nanosecondsPerTick = 1e9 / Number(ticksPerSecond(clock));
    const compute = (value: bigint | number): bigint => {
      const { local, fraction } = localTimeOf(BigInt(value), clock);
      return BigInt(read(local, Number(fraction) * nanosecondsPerTick));
    };
    return callOf(
      "extract",
      "INT64",
      checkArguments(call, [time], ["time"]),
      eachRow("INT64", compute),
      { detail: name },
    );
  },
};
