import { parseInt64, parseValue } from "../../core/convert.ts";
import { quoted } from "../../core/errors.ts";
import {
  type Column,
  type ColumnSchema,
  columnOf,
  type DataType,
  type Value,
} from "../../core/tablet.ts";
import type { Header, Heading } from "./header.ts";
import { isMissing, markOf, plainNumber } from "./numbers.ts";
import { type CsvOptions, type DecimalMark, type Place, refuseAt } from "./options.ts";
import type { CsvRecord } from "./records.ts";
import { withoutGuard } from "./text-cell.ts";
import type { TimeReader } from "./times.ts";

const NUMERIC: readonly DataType[] = ["INT32", "INT64", "FLOAT", "DOUBLE"];
const WORD_OF_TRUTH = /^(true|false)$/i;
/** As in a serial number or a postcode, which would lose the zero as a number. */
const LEADING_ZERO = /^0\d+$/;
const LONG_INTEGER = /^[+-]?\d{16,}$/;

/** One column within some rows. Its type is unknown until it has been inferred. */
export interface Cells {
  readonly column: Heading;
  readonly records: readonly CsvRecord[];
  readonly type?: DataType;
}

/** Turns the cells of one file into values. What the first rows show holds for the rest. */
export class CellReader {
  readonly #options: CsvOptions;
  readonly #header: Header;
  readonly #times: TimeReader;
  /** IoTDB's tools write and read a bare `null` for no value, in a column of text too. */
  readonly #hasBareNulls: boolean;
  #mark: DecimalMark | undefined;

  constructor(options: CsvOptions, header: Header, times: TimeReader, hasBareNulls: boolean) {
    this.#options = options;
    this.#header = header;
    this.#times = times;
    this.#hasBareNulls = hasBareNulls;
    this.#mark = options.decimal;
  }

  /** Quotes say "text" only where they are not on every cell, which the time's shows. */
  #isQuotedAsText({ quoted: inQuotes }: CsvRecord, index: number): boolean {
    return inQuotes[index] === true && !inQuotes[this.#header.time.index];
  }

  /** Settles the decimal mark, as soon as any number has one. */
  learnMark(all: readonly Cells[]): void {
    if (this.#mark) return;
    const found = new Map<DecimalMark | "either", { place: Place; cell: string }>();
    for (const { column, records, type } of all) {
      if (type && !NUMERIC.includes(type)) continue;
      if (!type && this.#census({ column, records }, ["point", "comma"]).isText) continue;
      for (const record of records) {
        const cell = record.cells[column.index];
        const mark = markOf(cell);
        // Outside a file of semicolons, the mark of countries with a decimal comma, 1.234 is plain.
        const isPlain = mark === "either" && cell.includes(".") && this.#header.delimiter !== ";";
        if (isPlain) this.#mark = "point";
        else if (mark && !found.has(mark)) {
          found.set(mark, { place: { line: record.line, column }, cell });
        }
      }
    }
    const [point, comma, either] = [found.get("point"), found.get("comma"), found.get("either")];
    const remedy = "Give decimal=point or decimal=comma.";
    if (point && comma) {
      refuseAt(
        comma.place,
        `${quoted(comma.cell)} has a decimal comma, but ${quoted(point.cell)} in line ` +
          `${point.place.line} has a point. ${remedy}`,
      );
    }
    if (point || comma) this.#mark = point ? "point" : "comma";
    else if (either) {
      refuseAt(
        either.place,
        `the mark in ${quoted(either.cell)} may set off decimals or thousands. ${remedy}`,
      );
    }
  }

  #census({ column: { index }, records }: Cells, marks: readonly DecimalMark[]): Census {
    const census = { numbers: 0, truths: 0, words: 0, isText: false, isWhole: true, isLong: false };
    for (const record of records) {
      const cell = record.cells[index];
      const isQuoted =
        this.#isQuotedAsText(record, index) && !cell.includes(this.#header.delimiter);
      if (cell === this.#options.null || (!isQuoted && isMissing(cell))) continue;
      const number = plainNumber(cell, marks[0]) ?? (marks[1] && plainNumber(cell, marks[1]));
      if ((isQuoted && cell !== "") || LEADING_ZERO.test(cell)) census.isText = true;
      else if (number) {
        census.numbers++;
        census.isWhole &&= !/[^\d+-]/.test(number);
        census.isLong ||= LONG_INTEGER.test(number) && !Number.isSafeInteger(Number(number));
      } else if (WORD_OF_TRUTH.test(cell)) census.truths++;
      else if (cell !== "") census.words++;
    }
    census.isText ||= census.words > census.numbers + census.truths;
    return census;
  }

  /**
   * The type that most cells have, so that one mistyped number is refused and does not turn its
   * column into text. Undefined while the column has no value.
   */
  infer(cells: Cells, textType: DataType): DataType | undefined {
    const { numbers, truths, isText, isWhole, isLong } = this.#census(cells, [
      this.#mark ?? "point",
    ]);
    if (isText) return textType;
    if (numbers + truths === 0) return undefined;
    if (truths >= numbers) return "BOOLEAN";
    // As in IoTDB, whole numbers are DOUBLE, since a later reading may well have a fraction.
    return isWhole && isLong ? "INT64" : "DOUBLE";
  }

  read(schema: ColumnSchema, { column, records }: Cells): Column {
    const { type } = schema;
    if (type === "DATE" || type === "TIMESTAMP") {
      this.#times.learnOrder(records.map(({ cells }) => cells[column.index]));
    }
    return columnOf(
      schema,
      records.map((record) => this.#value(record, column, type)),
    );
  }

  #value(record: CsvRecord, column: Heading, type: DataType): Value | null {
    const cell = record.cells[column.index];
    const isQuoted = this.#isQuotedAsText(record, column.index);
    if (cell === this.#options.null && !isQuoted) return null;
    if (type === "TEXT" || type === "STRING" || type === "BLOB") {
      if (!isQuoted && (cell === "" || (cell === "null" && this.#hasBareNulls))) return null;
      const text = withoutGuard(cell);
      return type === "BLOB" ? (parseValue(text, type, "ms") ?? null) : text;
    }
    const word = cell.trim();
    if (isMissing(word)) return null;
    if (type === "DATE") return this.#times.date(word, { line: record.line, column });
    if (type === "TIMESTAMP") return this.#times.instant(word, { line: record.line, column });
    const value = type === "BOOLEAN" ? parseValue(word, type, "ms") : this.#number(word, type);
    if (value !== undefined) return value;
    const mark = this.#mark && markOf(word) ? ` with a decimal ${this.#mark}` : "";
    refuseAt(
      { line: record.line, column },
      `${quoted(word)} is not a valid ${type}${mark}. Correct it; or give null= if it stands for ` +
        "no value, or types=COLUMN:TYPE if the column is new and of another type.",
    );
  }

  #number(word: string, type: DataType): Value | undefined {
    const plain = plainNumber(word, this.#mark ?? "point");
    if (plain === null) return undefined;
    if (type !== "DOUBLE") return parseValue(plain, type, "ms");
    const value = Number(plain);
    if (Math.abs(value) < 2 ** 53) return value;
    if (!Number.isFinite(value)) return parseValue(plain, type, "ms");
    // An identifier or a counter must not be rounded, but a double's own shortest spelling is fine.
    const isRounded =
      LONG_INTEGER.test(plain) && String(value) !== plain && parseInt64(plain) !== BigInt(value);
    return isRounded ? undefined : value;
  }
}

interface Census {
  readonly numbers: number;
  readonly truths: number;
  readonly isText: boolean;
  readonly isWhole: boolean;
  /** Whether some integer is more than a double holds. */
  readonly isLong: boolean;
}
