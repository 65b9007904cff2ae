import type { TableSchema } from "../../core/catalog/schema.ts";
import { quoted } from "../../core/errors.ts";
import { COLUMNS_MAX, KIB, NAME_CHARACTERS_MAX } from "../../core/limits.ts";
import type { DataType, Tablet } from "../../core/tablet.ts";
import { type Precision, TIME_MIN } from "../../core/time.ts";
import { readUtf8 } from "../utf8.ts";
import { type LineColumn, Points, type Series } from "./points.ts";
import { type FieldKind, LineScanner, type TimeUnit } from "./scanner.ts";

export interface LineOptions {
  /** A canonical name. */
  readonly database: string;
  readonly unit: TimeUnit;
  readonly precision: Precision;
  /** The time of a line that has none, in ticks. */
  readonly now: bigint;
  /** Asked once for each table. What it throws ends the parse. */
  tableOf(name: string): { readonly schema?: TableSchema; readonly firstAlive?: bigint };
  /** For a part of a file: the number of its first line, and whether more bytes follow. */
  readonly firstLine?: number;
  readonly continues?: boolean;
}

export interface BadLine {
  readonly line: number;
  readonly text: string;
  readonly cause: string;
  /** True when the line is well formed, but does not fit its table. */
  readonly clashes: boolean;
}

export interface ParsedLines {
  /** Checked, with canonical names, in the types of `tableOf`'s schemas. */
  readonly tablets: Tablet[];
  /** The first `BAD_LINES_MAX` of `badCount`. */
  readonly bad: readonly BadLine[];
  readonly badCount: number;
  /** Whether a schema refused or converted anything, so that it matters if it was out of date. */
  readonly reliedOnSchema: boolean;
  /** Where reading stopped. With `continues`, that is before a line that may be incomplete. */
  readonly consumed: number;
  readonly nextLine: number;
}

/** The largest batch that InfluxDB's clients send by default. */
const BAD_LINES_MAX = 5000;
/** InfluxDB's own ceiling on a measurement with its tags. */
const SERIES_KEY_BYTES_MAX = 64 * KIB;
/** A value must fit one log entry, beside its series key. */
const STRING_BYTES_MAX = 900 * KIB;
const SHOWN_BYTES_MAX = 120;

const TYPES: Record<FieldKind, DataType> = {
  float: "DOUBLE",
  integer: "INT64",
  boolean: "BOOLEAN",
  string: "STRING",
};

/** One spelling of a field's key. Lines repeat their keys in order, so each predicts the next. */
interface FieldKey {
  readonly start: number;
  /** With the "=". */
  readonly length: number;
  readonly column: KeyedColumn;
  next: FieldKey | null;
}

interface KeyedColumn extends LineColumn {
  /** The line and the key that last gave it a value. */
  line: number;
  key: FieldKey | null;
}

interface Table {
  readonly name: string;
  readonly rows: number[];
  readonly schema: TableSchema | undefined;
  readonly firstAlive: bigint | null;
  readonly columns: Map<string, KeyedColumn>;
  readonly keys: Map<string, FieldKey>;
  width: number;
}

interface KnownSeries extends Series {
  readonly table: Table;
  readonly start: number;
  readonly length: number;
  next: FieldKey | null;
}

function unescaped(name: string): string {
  return name.includes("\\") ? name.replaceAll(/\\([, =])/g, "$1") : name;
}

/** The good lines as tablets, and the bad ones by number. The bytes are UTF-8. */
export function parseLines(bytes: Uint8Array, options: LineOptions): ParsedLines {
  return new LineParser(bytes, options).parse();
}

class LineParser {
  readonly #options: LineOptions;
  readonly #scanner: LineScanner;
  readonly #points = new Points();
  readonly #tables = new Map<string, Table>();
  /** By hash. A collision only costs a second reading of the key. */
  readonly #series = new Map<number, KnownSeries>();
  /** The columns that the current line would create. */
  #proposed: KeyedColumn[] = [];
  #line: number;
  #cause = "";
  #clashes = false;
  #reliedOnSchema = false;

  constructor(bytes: Uint8Array, options: LineOptions) {
    this.#options = options;
    this.#scanner = new LineScanner(bytes, options.unit, options.precision);
    this.#line = options.firstLine ?? 1;
  }

  parse(): ParsedLines {
    const scanner = this.#scanner;
    const { bytes } = scanner;
    const bad: BadLine[] = [];
    let badCount = 0;
    while (scanner.at < bytes.length) {
      scanner.skipBlanks();
      const start = scanner.at;
      scanner.innerLines = 0;
      if (bytes[start] === 0x23) scanner.skipToLineEnd();
      else if (!scanner.isAtLineEnd && !this.#readLine()) {
        this.#points.dropUnfinishedRow();
        if (!this.#skipBadLine(start) && this.#options.continues) {
          scanner.at = start;
          break;
        }
        if (badCount++ < BAD_LINES_MAX) bad.push(this.#badLine(start));
      }
      if (this.#proposed.length > 0) this.#proposed = [];
      scanner.skipLineEnd();
      this.#line += 1 + scanner.innerLines;
    }
    return {
      tablets: this.#points.tablets(this.#options.database, this.#tables.values()),
      bad,
      badCount,
      reliedOnSchema: this.#reliedOnSchema,
      consumed: Math.min(scanner.at, bytes.length),
      nextLine: this.#line,
    };
  }

  #badLine(start: number): BadLine {
    const { bytes, at } = this.#scanner;
    const shown = new TextDecoder().decode(
      bytes.subarray(start, Math.min(at, start + SHOWN_BYTES_MAX)),
    );
    const text = at > start + SHOWN_BYTES_MAX ? `${shown}…` : shown;
    return { line: this.#line, text, cause: this.#cause, clashes: this.#clashes };
  }

  /**
   * Passes a bad line with its strings, whose content must not be taken for lines. A string that is
   * never closed ends with its line, and then this gives false.
   */
  #skipBadLine(start: number): boolean {
    const scanner = this.#scanner;
    let isWhole = true;
    scanner.at = start;
    scanner.innerLines = 0;
    scanner.scanSeriesKey();
    while (!scanner.isAtLineEnd) {
      const opens = scanner.bytes[scanner.at] === 0x22 && scanner.bytes[scanner.at - 1] === 0x3d;
      if (opens && scanner.skipString()) continue;
      if (opens && scanner.fault === "unclosed") isWhole = false;
      scanner.at++;
    }
    return isWhole;
  }

  #refuse(cause: string, clashes = false): null {
    this.#cause = cause;
    this.#clashes = clashes;
    this.#reliedOnSchema ||= clashes;
    return null;
  }

  #readLine(): true | null {
    const scanner = this.#scanner;
    const start = scanner.at;
    const hash = scanner.scanSeriesKey();
    const length = scanner.at - start;
    scanner.skipBlanks();
    if (scanner.isAtLineEnd) return this.#refuse("it has no fields. Write measurement field=value");
    let series = this.#series.get(hash) ?? null;
    const isKnown = series?.length === length && scanner.repeats(start, series.start, length);
    if (!isKnown) series = this.#readSeries(start, length);
    if (!series || !this.#readFields(series) || !this.#readTime(series.table)) return null;
    if (this.#proposed.length > 0 && !this.#settle(series.table)) return null;
    if (!isKnown) {
      this.#points.build("series");
      this.#points.build("tag", series.tags.length);
      this.#series.set(hash, series);
    }
    this.#points.addRow(series, scanner.halves);
    return true;
  }

  #settle(table: Table): true | null {
    const width = table.width + this.#proposed.length;
    if (width > COLUMNS_MAX)
      return this.#refuse(`a table has at most ${COLUMNS_MAX} columns`, true);
    table.width = width;
    for (const column of this.#proposed) column.isSettled = true;
    return true;
  }

  #nameOf(spelled: string, what: string): string | null {
    const name = spelled.toLowerCase();
    if (name === "") return this.#refuse(`a ${what} is empty`);
    if (name.length <= NAME_CHARACTERS_MAX) return name;
    return this.#refuse(`a ${what} has at most ${NAME_CHARACTERS_MAX} characters`);
  }

  #tableNamed(name: string): Table {
    let table = this.#tables.get(name);
    if (!table) {
      const { schema, firstAlive = TIME_MIN } = this.#options.tableOf(name);
      this.#points.build("column");
      table = {
        name,
        rows: [],
        schema,
        firstAlive: firstAlive === TIME_MIN ? null : firstAlive,
        columns: new Map(),
        keys: new Map(),
        width: schema?.columns.length ?? 0,
      };
      this.#tables.set(name, table);
    }
    return table;
  }

  #columnOf(table: Table, spelled: string, what: string): KeyedColumn | null {
    const name = this.#nameOf(unescaped(spelled), what);
    if (name === null) return null;
    if (name === "time") return this.#refuse(`"time" cannot be a ${what}`);
    let column = table.columns.get(name);
    if (!column) {
      const stored = table.schema?.columns.find((it) => it.name === name);
      this.#points.build("name");
      column = {
        id: this.#points.columns.length,
        name,
        type: stored?.type ?? "STRING",
        category: stored?.category ?? "FIELD",
        isStored: stored !== undefined,
        isSettled: stored !== undefined,
        line: 0,
        key: null,
      };
      this.#points.columns.push(column);
      table.columns.set(name, column);
    }
    return column;
  }

  #readSeries(start: number, length: number): KnownSeries | null {
    if (length > SERIES_KEY_BYTES_MAX) {
      return this.#refuse(`the measurement and tags are over ${SERIES_KEY_BYTES_MAX} bytes`);
    }
    const text = readUtf8(this.#scanner.bytes, start, start + length);
    if (text === null) return this.#refuse("it is not UTF-8 text");
    const [measurement, ...pairs] = text.split(text.includes("\\") ? /(?<!\\),/ : ",");
    const name = this.#nameOf(measurement.replaceAll(/\\([, ])/g, "$1"), "measurement");
    if (name === null) return null;
    const table = this.#tableNamed(name);
    const tags: Series["tags"][number][] = [];
    for (const pair of pairs) {
      const [key, value, extra] = pair.split(pair.includes("\\") ? /(?<!\\)=/ : "=");
      if (!value) return this.#refuse(`the tag ${quoted(key)} has no value`);
      if (extra !== undefined) return this.#refuse(`the tag ${quoted(key)} has an unescaped "="`);
      const column = this.#columnOf(table, key, "tag key");
      if (!column) return null;
      if (column.line === this.#line) return this.#refuse(`the tag ${quoted(key)} is given twice`);
      column.line = this.#line;
      column.key = null;
      if (!column.isSettled) this.#propose(column, "STRING", "TAG");
      else if (column.category === "FIELD") {
        return this.#refuse(`${quoted(column.name)} is a FIELD, and the line gives a tag`, true);
      }
      this.#reliedOnSchema ||= column.category === "ATTRIBUTE";
      tags.push({ column, value: unescaped(value) });
    }
    return { table, tags, start, length, next: null };
  }

  #propose(column: KeyedColumn, type: DataType, category: "TAG" | "FIELD"): void {
    column.type = type;
    column.category = category;
    this.#proposed.push(column);
  }

  #readFields(series: KnownSeries): true | null {
    const scanner = this.#scanner;
    for (let previous: { next: FieldKey | null } = series; ; scanner.at++) {
      let key = previous.next;
      if (key && scanner.repeats(scanner.at, key.start, key.length)) scanner.at += key.length;
      else key = this.#readKey(series.table);
      if (!key || !this.#readValue(key)) return null;
      previous.next = key;
      previous = key;
      if (scanner.bytes[scanner.at] !== 0x2c) return true;
    }
  }

  #readKey(table: Table): FieldKey | null {
    const scanner = this.#scanner;
    const start = scanner.at;
    scanner.scanFieldKey();
    const spelled = readUtf8(scanner.bytes, start, scanner.at);
    if (spelled === null) return this.#refuse("it is not UTF-8 text");
    if (scanner.bytes[scanner.at++] !== 0x3d) {
      return this.#refuse(`expected field=value, but found ${quoted(spelled)}`);
    }
    let key = table.keys.get(spelled);
    if (!key) {
      const column = this.#columnOf(table, spelled, "field key");
      if (!column) return null;
      this.#points.build("name");
      key = { start, length: scanner.at - start, column, next: null };
      table.keys.set(spelled, key);
    }
    return key;
  }

  #readValue(key: FieldKey): true | null {
    const scanner = this.#scanner;
    const { column } = key;
    const start = scanner.at;
    const kind = scanner.scanValue();
    if (!kind) return this.#refuseValue(column, start);
    if (column.line !== this.#line) {
      if (!column.isSettled) this.#propose(column, TYPES[kind], "FIELD");
      column.line = this.#line;
      column.key = key;
    } else if (column.key !== key) {
      return this.#refuse(`two keys name the column ${quoted(column.name)}. Rename one`);
    }
    if (column.category !== "FIELD") {
      const cause = `${quoted(column.name)} is a ${column.category}, and the line gives a field`;
      return this.#refuse(cause, true);
    }
    if (kind === "float" && column.type === "DOUBLE") {
      this.#points.addNumber(column, scanner.number);
      return true;
    }
    if (scanner.at - start > STRING_BYTES_MAX) {
      return this.#refuse(`the field ${quoted(column.name)} is over ${STRING_BYTES_MAX} bytes`);
    }
    this.#reliedOnSchema ||= column.isStored && column.type !== TYPES[kind];
    if (this.#store(column, kind)) return true;
    return this.#refuse(
      `field type conflict: ${quoted(column.name)} is ${column.type}, which cannot hold this ${kind}`,
      true,
    );
  }

  /** Stores the scanner's value if the column can hold it. Only a float is ever rounded. */
  #store(column: LineColumn, kind: FieldKind): boolean {
    const { number, text, halves, whole } = this.#scanner;
    const { type } = column;
    if (kind === "integer" && (type === "INT64" || type === "TIMESTAMP")) {
      this.#points.addInteger(column, halves);
      return true;
    }
    if (kind === "string") {
      this.#points.addText(column, text);
      return type === "STRING" || type === "TEXT";
    }
    this.#points.addNumber(column, number);
    if (kind === "boolean") return type === "BOOLEAN";
    if (kind === "float") return type === "FLOAT" && Number.isFinite(Math.fround(number));
    if (type === "INT32") return (number | 0) === number;
    if (type === "FLOAT") return BigInt(Math.fround(number)) === whole[0];
    return type === "DOUBLE" && (Number.isSafeInteger(number) || BigInt(number) === whole[0]);
  }

  #refuseValue({ name }: LineColumn, start: number): null {
    const scanner = this.#scanner;
    const field = `the field ${quoted(name)}`;
    if (scanner.fault === "encoding") return this.#refuse(`${field} is not UTF-8 text`);
    if (scanner.bytes[start] === 0x22) {
      return this.#refuse(`the string of ${field} is not closed. Write a quote in it as \\"`);
    }
    scanner.at = start;
    const found = quoted(scanner.word());
    return this.#refuse(
      scanner.fault === "range"
        ? `${field} is ${found}, which is beyond a signed 64-bit number`
        : `${field} is ${found}, which is no number, boolean or quoted string`,
    );
  }

  /** Leaves the line's time in the scanner. */
  #readTime({ firstAlive }: Table): true | null {
    const scanner = this.#scanner;
    scanner.skipBlanks();
    const start = scanner.at;
    if (scanner.isAtLineEnd) scanner.whole[0] = this.#options.now;
    else if (!scanner.scanTime()) {
      scanner.at = start;
      const { unit } = this.#options;
      const fault = scanner.fault === "range" ? `out of range in ${unit}` : "not an integer";
      return this.#refuse(`the timestamp ${quoted(scanner.word())} is ${fault}`);
    }
    scanner.skipBlanks();
    if (!scanner.isAtLineEnd) return this.#refuse("more follows the timestamp");
    if (firstAlive === null || scanner.whole[0] >= firstAlive) return true;
    return this.#refuse("points beyond retention policy: its time has outlived the TTL", true);
  }
}
