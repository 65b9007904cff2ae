import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import { KIB, MIB } from "../../core/limits.ts";
import { CATEGORIES, type Category, type DataType } from "../../core/tablet.ts";
import { dataTypeNamed } from "../tablet/cells.ts";
import { spelledDate } from "./dates.ts";
import type { CsvOptions } from "./options.ts";
import { RecordReader } from "./records.ts";
import { withoutGuard } from "./text-cell.ts";

/** Holds a header of as many columns as a tablet may have. */
export const HEAD_CHARACTERS = MIB;
/** How far down a header is looked for. `header=` reaches further. */
const HEAD_LINES_MAX = 100;
/** Enough of the row below a header to find its time. */
const ROW_CHARACTERS_MAX = 256 * KIB;
const DELIMITERS = [",", ";", "\t", "|"];
/** The likeliest first, for a file that has several. */
const TIME_NAMES = [
  "time",
  "timestamp",
  "_time",
  "datetime",
  "date_time",
  "date time",
  "ts",
  "date",
];
const DECLARED = /^(.*)[(（] *(\w+)(?: +(\w+))? *[)）]$/s;
const CLOCK_ALONE = /^\d\d?:\d\d/;

/** A cell of the header: `rpm`, `rpm(INT32)` or `id(STRING TAG)`. */
export interface Heading {
  readonly index: number;
  readonly label: string;
  readonly type?: DataType;
  readonly category?: Category;
}

export interface Header {
  readonly delimiter: string;
  readonly line: number;
  /** Whether lines above it hold anything, such as a title. */
  readonly hasPreamble: boolean;
  readonly headings: readonly Heading[];
  readonly time: Heading;
  /** The column of days, where the time column has only the time of day. */
  readonly day?: Heading;
}

function headingOf(cell: string, index: number): Heading {
  const text = withoutGuard(cell);
  const [, label, typeName, categoryName] = DECLARED.exec(text) ?? [];
  const type = dataTypeNamed(typeName);
  const category = CATEGORIES.find((it) => it === categoryName?.toUpperCase());
  if (type && (category || !categoryName)) return { index, label: label.trim(), type, category };
  return { index, label: text.trim() };
}

/** The first record of `text`, or none where this delimiter makes no sense of it. */
function firstCells(text: string, delimiter: string, options: CsvOptions): string[] {
  const reader = new RecordReader(delimiter, options.escape ?? "none");
  reader.push(text);
  reader.push(null);
  try {
    return reader.next()?.cells ?? [];
  } catch (error) {
    if (error instanceof HeadraceError) return [];
    throw error;
  }
}

function isTime(cell = ""): boolean {
  return /^[+-]?\d+([.,]\d+)?$/.test(cell) || spelledDate(cell) !== null;
}

/** `rank` is 0 when the row below has a time where the header says, and higher for weaker signs. */
type Candidate = Pick<Header, "headings" | "time" | "day"> & { readonly rank: number };

function candidateOf(cells: string[], below: string[], options: CsvOptions): Candidate | null {
  const headings = cells.map(headingOf);
  const named = (name: string): Heading | undefined =>
    headings.find(({ label }) => label.toLowerCase() === name.toLowerCase());
  if (headings.filter(({ label }) => label !== "").length < 2) return null;
  const isData = headings.some(({ label }) => spelledDate(label));
  if (isData && options.header === undefined) return null;
  const names = options.time === undefined ? TIME_NAMES : [options.time];
  const byName = names.flatMap((name) => named(name) ?? []);
  const dated = headings.filter(({ index }) => spelledDate(below[index] ?? ""));
  const clock = headings.find(({ index }) => CLOCK_ALONE.test(below[index] ?? ""));
  const day = dated.find(({ index }) => !below[index].includes(":"));
  if (clock && day && (byName.length === 0 || byName[0] === clock || byName[0] === day)) {
    if (options.time === undefined || byName[0] === clock) {
      return { headings, time: clock, day, rank: byName.length > 0 ? 0 : 1 };
    }
  }
  if (byName.length > 0) {
    return { headings, time: byName[0], rank: isTime(below[byName[0].index]) ? 0 : 2 };
  }
  const isOnlyDate = options.time === undefined && dated.length === 1;
  return isOnlyDate && below.length <= cells.length ? { headings, time: dated[0], rank: 1 } : null;
}

/** Finds the delimiter, the header and its time column in the start of a file. */
export function findHeader(head: string, options: CsvOptions): Header {
  const starts = [0];
  const linesMax = (options.header ?? 0) + HEAD_LINES_MAX;
  for (const match of head.matchAll(/\r\n?|\n/g)) {
    if (starts.push(match.index + match[0].length) > linesMax) break;
  }
  const lineAt = (at: number): string => head.slice(starts[at], starts[at + 1]);
  const filled = [...starts.keys()].filter(
    (at) => /[^\s,;|"]/.test(lineAt(at)) && !options.skip?.includes(at + 1),
  );
  if (filled.length === 0) fail("INVALID_FILE", "The file is empty.");
  const hint = /^"?sep=(.)"?\s*$/i.exec(lineAt(filled[0]))?.[1];
  const given = options.delimiter ?? hint;
  let best: (Header & Candidate) | null = null;
  for (const [place, at] of filled.entries()) {
    if ((options.header ?? at + 1) !== at + 1) continue;
    const next = starts[filled[place + 1]] ?? head.length;
    for (const delimiter of given === undefined ? DELIMITERS : [given]) {
      const cells = firstCells(head.slice(starts[at]), delimiter, options);
      const below = firstCells(head.slice(next, next + ROW_CHARACTERS_MAX), delimiter, options);
      const found = candidateOf(cells, below, options);
      // A row of units, between a header and its data, has no name above the times.
      const isUnits = best && found?.rank === 1 && found.headings.length === best.headings.length;
      if (!found || isUnits) continue;
      // On one line the delimiter that gives the most columns wins, since names may hold the others.
      const isWider = best?.line === at + 1 && found.headings.length > best.headings.length;
      if (best && (found.rank === best.rank ? !isWider : found.rank > best.rank)) continue;
      best = { ...found, delimiter, line: at + 1, hasPreamble: place > (hint ? 1 : 0) };
    }
    // Nothing below the first row of data can be the header.
    if (best && best.rank < 2) break;
    const { delimiter = "", time = null } = best ?? {};
    if (time && isTime(firstCells(lineAt(at), delimiter, options)[time.index])) break;
  }
  if (best) return best;
  const line = options.header ?? filled[0] + 1;
  const wanted =
    options.time === undefined ? "a time column" : `the column ${quoted(options.time)}`;
  fail(
    "INVALID_FILE",
    `Found no header with ${wanted} and one more; line ${line} is ${quoted(lineAt(line - 1).trim())}. ` +
      "Name the time column with time=NAME, the header's line with header=N, or the delimiter=.",
    { line },
  );
}
