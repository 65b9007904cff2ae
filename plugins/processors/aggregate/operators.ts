import type { Numeric, Window } from "./window.ts";

export interface Operator {
  /** Whether its result has the series' own type. Otherwise it is a DOUBLE. */
  readonly keepsType: boolean;
  result(window: Window): Numeric;
}

const INT32_MAX = 2 ** 31 - 1;
const INT64_MAX = 2n ** 63n - 1n;

const mean = ({ sum, count }: Window): number => sum / count;
const rootMeanSquare = ({ squares, count }: Window): number => Math.sqrt(squares / count);
const peak = ({ min, max }: Window): number => Math.max(-Number(min), Number(max));

/** The least integer of a type has no opposite in it, and gives the greatest. */
function typedPeak(window: Window): Numeric {
  const { type, min, max } = window;
  if (type === "INT32") return Math.min(peak(window), INT32_MAX);
  if (type !== "INT64") return peak(window);
  const greatest = -min > max ? -min : max;
  return greatest > INT64_MAX ? INT64_MAX : greatest;
}

function skewness(window: Window): number {
  const { second, third } = window.moments();
  return third / second ** 1.5;
}

function kurtosis(window: Window): number {
  const { second, fourth } = window.moments();
  return fourth / second ** 2;
}

const double = (result: Operator["result"]): Operator => ({ keepsType: false, result });
const typed = (result: Operator["result"]): Operator => ({ keepsType: true, result });

export const OPERATORS: ReadonlyMap<string, Operator> = new Map([
  ["avg", double(mean)],
  ["max", typed(({ max }) => max)],
  ["min", typed(({ min }) => min)],
  ["peak", typed(typedPeak)],
  ["rms", double(rootMeanSquare)],
  ["var", double((window) => window.moments().second)],
  ["skew", double(skewness)],
  ["kurt", double(kurtosis)],
  // The form, crest, pulse and clearance factors.
  ["ff", double((window) => rootMeanSquare(window) / mean(window))],
  ["cf", double((window) => peak(window) / rootMeanSquare(window))],
  ["pf", double((window) => peak(window) / mean(window))],
  ["ce", double((window) => peak(window) / (window.roots / window.count) ** 2)],
]);
