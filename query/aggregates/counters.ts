/** `rate` and its kin, which follow Prometheus: resets are made up for, and the ends extrapolated. */
import { fail } from "../../core/errors.ts";
import { ticksPerSecond } from "../../core/local-time.ts";
import type { Cell } from "../batch.ts";
import { checkArguments } from "../functions/call.ts";
import { cast } from "../functions/cast.ts";
import type { Accumulator, AggregateFunction, Hold } from "./accumulator.ts";

const SAMPLE_BYTES = 72;
/** A series is taken to go on to the window's edge if it comes this near, in mean intervals. */
const EDGE_INTERVALS = 1.1;

interface Sample {
  readonly time: bigint;
  readonly value: number;
}

type Window = readonly [start: bigint, end: bigint];

function extrapolatedChange(
  samples: readonly Sample[],
  [start, end]: Window,
  isCounter: boolean,
): number {
  const [first, last] = [samples[0], samples[samples.length - 1]];
  let change = last.value - first.value;
  for (let at = 1; isCounter && at < samples.length; at++) {
    if (samples[at].value < samples[at - 1].value) change += samples[at - 1].value;
  }
  const span = Number(last.time - first.time);
  const interval = span / (samples.length - 1);
  const reach = (gap: bigint): number =>
    gap >= interval * EDGE_INTERVALS ? interval / 2 : Number(gap);
  // A counter cannot have been below zero.
  const sinceZero =
    isCounter && change > 0 ? (span * first.value) / change : Number.POSITIVE_INFINITY;
  return (
    (change * (span + Math.min(reach(first.time - start), sinceZero) + reach(end - last.time))) /
    span
  );
}

function ofSamples(
  { hasWindow = true, isCounter = true },
  finish: (samples: readonly Sample[], window: Window, perSecond: number) => number,
): AggregateFunction {
  return (given, call, clock) => {
    const [value, ...times] = checkArguments(
      call,
      given,
      hasWindow ? ["number", "time", "time", "time"] : ["number", "time"],
    );
    const refuse = (cause: string): never => fail("SQL_SEMANTIC", `${call.written}() ${cause}.`);
    const create = (hold: Hold): Accumulator => {
      const samples: Sample[] = [];
      let window: Window = [0n, 0n];
      return {
        add([values, ...instants], from, to) {
          for (let row = from; row < to; row++) {
            if (values.nulls?.[row]) continue;
            if (instants.some(({ nulls }) => nulls?.[row])) refuse("cannot take a null time");
            const [time, start = 0n, end = 0n] = instants.map((it) => it.values[row] as bigint);
            const number = values.values[row] as number;
            if (!Number.isFinite(number) || (isCounter && number < 0))
              refuse(`cannot take the value ${number}`);
            if (hasWindow && (time < start || time >= end))
              refuse(`meets the time ${time} outside its window`);
            if (samples.length > 0 && (start !== window[0] || end !== window[1]))
              refuse("needs one window for each group");
            window = [start, end];
            samples.push({ time, value: number });
            hold(SAMPLE_BYTES);
          }
        },
        result(): Cell {
          samples.sort((a, b) => Number(a.time - b.time));
          const twice = samples.find(({ time }, at) => time === samples[at - 1]?.time);
          if (twice) refuse(`meets the time ${twice.time} twice in a group. Group by the tags too`);
          return samples.length < 2 ? null : finish(samples, window, Number(ticksPerSecond(clock)));
        },
      };
    };
    const args = [
      cast(value, "DOUBLE", clock),
      ...times.map((time) => cast(time, "TIMESTAMP", clock)),
    ];
    return { type: "DOUBLE", args, create };
  };
}

export const COUNTER_AGGREGATES: Readonly<Record<string, AggregateFunction>> = {
  increase: ofSamples({}, (samples, window) => extrapolatedChange(samples, window, true)),
  delta: ofSamples({ isCounter: false }, (samples, window) =>
    extrapolatedChange(samples, window, false),
  ),
  rate: ofSamples(
    {},
    (samples, window, perSecond) =>
      (extrapolatedChange(samples, window, true) * perSecond) / Number(window[1] - window[0]),
  ),
  irate: ofSamples({ hasWindow: false }, (samples, _, perSecond) => {
    const [before, last] = samples.slice(-2);
    const change = last.value < before.value ? last.value : last.value - before.value;
    return (change * perSecond) / Number(last.time - before.time);
  }),
};
