/** One line of IoTDB's `line` payload: `table,tag=v [attribute=v] field=v timestamp`. */
import { parseInt64, parseNumber } from "../../core/convert.ts";
import { fail, quoted } from "../../core/errors.ts";
import { canonicalName } from "../../core/path.ts";
import type { Literal } from "../../core/statement/select.ts";
import type { Category, DataType } from "../../core/tablet.ts";
import { guessNumberType, type Reading, type ReadingColumn } from "./reading.ts";

const SUFFIXED = /^(.+?)(i32|i|u|f)$/;
const SUFFIX_TYPES: Record<string, DataType> = { i32: "INT32", i: "INT64", u: "INT64", f: "FLOAT" };
const FORM = "table,tag=value [attribute=value] field=value timestamp";

function refuse(cause: string): never {
  fail("INVALID_REQUEST", `${cause}.`);
}

/** The form has no escapes, so a quote is closed by the next one. One with no next is a character. */
function splitOutsideQuotes(text: string, separators: string): string[] {
  const parts: string[] = [];
  let start = 0;
  for (let at = 0; at <= text.length; at++) {
    if (text[at] === '"' && text[at - 1] === "=") at = Math.max(at, text.indexOf('"', at + 1));
    else if (at === text.length || separators.includes(text[at])) {
      if (at > start) parts.push(text.slice(start, at));
      start = at + 1;
    }
  }
  return parts;
}

type Cell = Pick<ReadingColumn, "type" | "isGuessed"> & { readonly literal: Literal };

function fieldOf(name: string, text: string): Cell {
  if (text.length > 1 && text.startsWith('"') && text.endsWith('"')) {
    return { type: "TEXT", isGuessed: false, literal: { kind: "string", text: text.slice(1, -1) } };
  }
  if (/^(t|true|f|false)$/i.test(text)) {
    const literal = { kind: "boolean", text: String(/^t/i.test(text)) } as const;
    return { type: "BOOLEAN", isGuessed: false, literal };
  }
  const [, digits = text, suffix] = SUFFIXED.exec(text) ?? [];
  if (parseNumber(digits) === undefined) {
    refuse(
      `The field ${quoted(name)} has ${quoted(text)}, which is no number. Put text in double quotes`,
    );
  }
  return {
    type: suffix ? SUFFIX_TYPES[suffix] : guessNumberType([digits]),
    isGuessed: !suffix,
    literal: { kind: "decimal", text: digits },
  };
}

/** `database` is canonical. */
export function readingOfLine(line: string, database: string): Reading {
  const sections = splitOutsideQuotes(line, " \t");
  const time = parseInt64(sections[sections.length - 1]);
  if (sections.length < 3 || sections.length > 4 || time === undefined) {
    refuse(`${quoted(line)} is not of the form "${FORM}"`);
  }
  const [table = "", ...tags] = splitOutsideQuotes(sections[0], ",");
  if (/["=\\]/.test(table)) refuse(`${quoted(table)} is not a table's name. A line is "${FORM}"`);
  const columns: ReadingColumn[] = [];
  const row: Literal[] = [];
  const add = (pairs: readonly string[], category: Category): void => {
    for (const pair of pairs) {
      const equals = pair.indexOf("=");
      if (equals < 1) refuse(`${quoted(pair)} is not of the form name=value`);
      const [name, text] = [pair.slice(0, equals), pair.slice(equals + 1)];
      if (text.toLowerCase() === "null") continue;
      const { type, isGuessed, literal }: Cell =
        category === "FIELD"
          ? fieldOf(name, text)
          : { type: "STRING", isGuessed: false, literal: { kind: "string", text } };
      columns.push({ name, type, category, isGuessed });
      row.push(literal);
    }
  };
  add(tags, "TAG");
  if (sections.length === 4) add(splitOutsideQuotes(sections[1], ","), "ATTRIBUTE");
  add(splitOutsideQuotes(sections[sections.length - 2], ","), "FIELD");
  if (columns.at(-1)?.category !== "FIELD") refuse(`${quoted(line)} has no field that is not null`);
  const target = { model: "table", database, table: canonicalName(table, "table") } as const;
  return { target, columns, times: [time], rows: [row] };
}
