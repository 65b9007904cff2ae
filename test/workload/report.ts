/** What the chaos run and the simulation print, and the numbers that they take. */
import { InvalidArgumentError } from "commander";
import type { Violation } from "./checker.ts";

const EXAMPLES_SHOWN = 3;

/** Each kind of violation in each place, with its first few examples. */
export function violationLines(violations: Violation[]): string[] {
  const heads = violations.map(({ kind, where }) => `${kind}, in ${where}`);
  return [...new Set(heads)].flatMap((head) => {
    const alike = violations.filter((_, at) => heads[at] === head);
    const examples = alike.slice(0, EXAMPLES_SHOWN).map(({ detail }) => `  ${detail}`);
    return [`${head}: ${alike.length}`, ...examples];
  });
}

export function tallyLines(tally: Map<string, number>): string[] {
  return [...tally].sort().map(([what, count]) => `${String(count).padStart(10)} ${what}`);
}

export function wholeNumber(text: string): number {
  if (!/^\d{1,9}$/.test(text)) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}
