import type { Comparison, Measurement, Table } from "./section.ts";
import { percentile } from "./support/measure.ts";

interface Summary extends Measurement {
  readonly median: number;
  readonly min: number;
  readonly max: number;
}

export type Result = Judged | Table;

interface Judged extends Comparison {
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

export function resultOf(comparison: Comparison | Table): Result {
  if ("rows" in comparison) return comparison;
  const { target } = comparison;
  const [ours, against] = [comparison.ours, comparison.against].map(summarize);
  const ratio = ours.median / against.median;
  const met = target && ("atLeast" in target ? ratio >= target.atLeast : ratio <= target.atMost);
  return { ...comparison, ours, against, ratio, met: met ?? null };
}

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

function verdictOf({ target, met }: Judged): string {
  if (!target) return "";
  const bound =
    "atLeast" in target ? `at least ${digits(target.atLeast)}` : `at most ${digits(target.atMost)}`;
  return `   target ${bound}: ${met ? "met" : "MISSED"}`;
}

function printTable({ name, rows }: Table): void {
  const columns = [...new Set(Object.values(rows).flatMap(Object.keys))];
  const line = (label: string, cells: string[]): void =>
    console.log(
      `      ${label.padEnd(32)}${cells.map((cell, at) => cell.padStart(columns[at].length + 4)).join("")}`,
    );
  console.log(`  ${name}`);
  line("", columns);
  for (const [label, row] of Object.entries(rows)) {
    line(
      label,
      columns.map((column) => digits(row[column] ?? 0)),
    );
  }
}

export function printResults(results: readonly Result[]): void {
  for (const result of results) {
    if ("rows" in result) {
      printTable(result);
      continue;
    }
    console.log(`  ${result.name.padEnd(44)} ratio ${digits(result.ratio)}${verdictOf(result)}`);
    for (const { name, median, min, max, samples, note } of [result.ours, result.against]) {
      const spread = samples.length > 1 ? ` (${digits(min)} to ${digits(max)})` : "";
      console.log(
        `      ${name.padEnd(32)} ${digits(median).padStart(10)} ${result.unit}${spread}${note ? `, ${note}` : ""}`,
      );
    }
  }
}
