import type { Comparison, Measurement } from "./section.ts";
import { percentile } from "./support/measure.ts";

interface Summary extends Measurement {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

export interface Result extends Comparison {
  readonly ours: Summary;
  readonly against: Summary;
  readonly ratio: number;
  /** Null without a target. */
  readonly met: boolean | null;
}

function summarize(measurement: Measurement): Summary {
  const { samples } = measurement;
  const [min, max] = [Math.min(...samples), Math.max(...samples)];
  return { ...measurement, median: percentile(samples, 50), min, max };
}

export function resultOf(comparison: Comparison): Result {
  const { target } = comparison;
  const [ours, against] = [comparison.ours, comparison.against].map(summarize);
  const ratio = ours.median / against.median;
  const met = target && ("atLeast" in target ? ratio >= target.atLeast : ratio <= target.atMost);
  return { ...comparison, ours, against, ratio, met: met ?? null };
}

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

function verdictOf({ target, met }: Result): string {
  if (!target) return "";
  const bound =
    "atLeast" in target ? `at least ${digits(target.atLeast)}` : `at most ${digits(target.atMost)}`;
  return `   target ${bound}: ${met ? "met" : "MISSED"}`;
}

export function printResults(results: readonly Result[]): void {
  for (const result of results) {
    console.log(`  ${result.name.padEnd(44)} ratio ${digits(result.ratio)}${verdictOf(result)}`);
    for (const { name, median, min, max, samples } of [result.ours, result.against]) {
      const spread = samples.length > 1 ? ` (${digits(min)} to ${digits(max)})` : "";
      console.log(
        `      ${name.padEnd(32)} ${digits(median).padStart(10)} ${result.unit}${spread}`,
      );
    }
  }
}
