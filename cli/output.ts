/** Everything that the command prints goes through here, so no stored text can drive a terminal. */
import stringWidth from "string-width";
import { stringifyJson } from "../formats/json/stringify.ts";

/** Controls, which a terminal obeys, and the marks that reorder or break a line. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;
/** One long cell would otherwise pad every other row to its width. */
const PADDED_WIDTH_MAX = 120;

/** On one line, with each control spelled as in JSON. */
export function printable(text: string): string {
  return text.replace(UNPRINTABLE, (character) =>
    character === "\n" ? "\\n" : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function printLine(text: string): void {
  process.stdout.write(`${printable(text)}\n`);
}

/** To standard error, which keeps it out of piped results. */
export function printNote(text: string): void {
  process.stderr.write(`${printable(text)}\n`);
}

/** One line, with every digit of a bigint. */
export function printJson(value: unknown): void {
  printLine(stringifyJson(value));
}

export function cellText(cell: unknown): string {
  if (cell instanceof Uint8Array) return `0x${Buffer.from(cell).toString("hex")}`;
  return typeof cell === "object" ? stringifyJson(cell) : String(cell ?? "");
}

/** Columns line up by display width. Those of numbers are set to the right. */
export function printTable(header: readonly string[], rows: readonly (readonly unknown[])[]): void {
  const lines = [header, ...rows].map((row) => row.map((cell) => printable(cellText(cell))));
  const widths = header.map((_, at) =>
    Math.min(
      PADDED_WIDTH_MAX,
      lines.reduce((most, line) => Math.max(most, stringWidth(line[at])), 0),
    ),
  );
  const isNumeric = header.map((_, at) =>
    rows.some((row) => typeof row[at] === "number" || typeof row[at] === "bigint"),
  );
  const padded = (text: string, at: number): string => {
    const padding = " ".repeat(Math.max(0, widths[at] - stringWidth(text)));
    return isNumeric[at] ? padding + text : text + padding;
  };
  const rule = widths.map((width) => "-".repeat(width));
  const table = lines.toSpliced(1, 0, rule).map((line) => line.map(padded).join("  ").trimEnd());
  process.stdout.write(`${table.join("\n")}\n`);
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}
