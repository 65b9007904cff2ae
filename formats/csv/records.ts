import { quoted } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import { countLineEnds } from "../text/encoding.ts";
import { type CsvOptions, refuseAt } from "./options.ts";
import { looksEscaped, withoutEscapes } from "./text-cell.ts";

export interface CsvRecord {
  /** Where it starts, from 1. */
  readonly line: number;
  /** Bare cells are trimmed. */
  readonly cells: string[];
  /** True for each cell that stood in quotes, which tells empty text from null. */
  readonly quoted: boolean[];
  /** As in the file, without its line end. */
  readonly source: string;
}

/** A row must fit a log entry of 1 MiB, even as hex digits. More is a quote that was never closed. */
const RECORD_CHARACTERS_MAX = 4 * MIB;
/** Above any spreadsheet's width, so that stray separators pass. */
const CELLS_MAX = 20_000;
const QUOTE = 0x22;
const LF = 0x0a;
const CR = 0x0d;
const BACKSLASH = 0x5c;

/** Cuts text into records as it arrives. Lines end in LF, CRLF or CR. */
export class RecordReader {
  readonly #delimiter: number;
  readonly #escape: CsvOptions["escape"];
  readonly #isSkipped: (line: number) => boolean;
  #text = "";
  #at = 0;
  #line = 1;
  #isComplete = false;
  /** An unfinished record is read again only when it has doubled, which keeps the work linear. */
  #wanted = 0;

  /** A skipped line is not parsed at all, so that a stray quote in a title does no harm. */
  constructor(
    delimiter: string,
    escapes: CsvOptions["escape"],
    isSkipped: (line: number) => boolean = () => false,
  ) {
    this.#delimiter = delimiter.charCodeAt(0);
    this.#escape = escapes;
    this.#isSkipped = isSkipped;
  }

  /** Null says that the file has ended. */
  push(text: string | null): void {
    this.#text = this.#text.slice(this.#at) + (text ?? "");
    this.#at = 0;
    this.#isComplete = text === null;
  }

  /** The next record that has anything in it, or null when more text is needed. */
  next(): CsvRecord | null {
    if (this.#text.length < this.#wanted && !this.#isComplete) return null;
    this.#wanted = 0;
    while (this.#at < this.#text.length) {
      const record = this.#read();
      const length = record?.source.length ?? this.#text.length - this.#at;
      if (length > RECORD_CHARACTERS_MAX) {
        refuseAt(
          { line: this.#line },
          `the row runs on for over ${RECORD_CHARACTERS_MAX} characters. Is a quote left open?`,
        );
      }
      if (!record) {
        this.#wanted = Math.min(2 * length, RECORD_CHARACTERS_MAX);
        return null;
      }
      this.#line += 1 + (record.quoted.length > 0 ? countLineEnds(record.source) : 0);
      if (record.cells.some((cell) => cell !== "")) return record;
    }
    return null;
  }

  #read(): CsvRecord | null {
    const text = this.#text;
    const delimiter = this.#delimiter;
    const escapes = this.#escape === "backslash";
    const isSkipped = this.#isSkipped(this.#line);
    const cells: string[] = [];
    const inQuotes: boolean[] = [];
    let at = this.#at;
    for (; ; at++) {
      while (text.charCodeAt(at) === 0x20 && delimiter !== 0x20) at++;
      if (text.charCodeAt(at) === QUOTE && !escapes && !isSkipped) {
        inQuotes[cells.length] = true;
        at = this.#readQuoted(at, cells);
        if (at < 0) return null;
      } else {
        const start = at;
        for (; at < text.length; at++) {
          const code = text.charCodeAt(at);
          if (code === delimiter || code === LF || code === CR) break;
          if (escapes && code === BACKSLASH && !/[\r\n]|^$/.test(text.charAt(at + 1))) at++;
        }
        const cell = text.slice(start, at).trim();
        const isWrapped = escapes && cell.length > 1 && cell[0] === '"' && cell.endsWith('"');
        if (isWrapped) inQuotes[cells.length] = true;
        if (!isSkipped) {
          cells.push(escapes ? withoutEscapes(isWrapped ? cell.slice(1, -1) : cell) : cell);
        }
      }
      if (text.charCodeAt(at) !== delimiter) break;
      if (cells.length > CELLS_MAX)
        refuseAt({ line: this.#line }, `it has over ${CELLS_MAX} cells.`);
    }
    const isCr = text.charCodeAt(at) === CR;
    if (!this.#isComplete && at + Number(isCr) >= text.length) return null;
    const source = text.slice(this.#at, at);
    this.#at = at + (isCr && text.charCodeAt(at + 1) === LF ? 2 : 1);
    return { line: this.#line, cells, quoted: inQuotes, source };
  }

  /** Adds the cell that opens at `open` and gives its end, or -1 when more text is needed. */
  #readQuoted(open: number, cells: string[]): number {
    const text = this.#text;
    const refuse = (cause: string): never =>
      refuseAt({ line: this.#line }, `cell ${cells.length + 1} ${cause}`);
    let close = text.indexOf('"', open + 1);
    let isDoubled = false;
    while (close >= 0 && text.charCodeAt(close + 1) === QUOTE) {
      isDoubled = true;
      close = text.indexOf('"', close + 2);
    }
    if (close < 0) return this.#isComplete ? refuse("opens a quote that is never closed.") : -1;
    let end = close + 1;
    while (text.charCodeAt(end) === 0x20 && this.#delimiter !== 0x20) end++;
    if (end === text.length && !this.#isComplete) return -1;
    const after = text.charCodeAt(end);
    if (end < text.length && after !== this.#delimiter && after !== LF && after !== CR) {
      refuse(
        'goes on after its closing quote. Write a quote inside text as "", or give ' +
          "escape=backslash for a file from IoTDB's export.",
      );
    }
    const content = text.slice(open + 1, close);
    if (this.#escape !== undefined || !looksEscaped(content)) {
      cells.push(isDoubled ? content.replaceAll('""', '"') : content);
    } else if (content.includes("\\,")) cells.push(withoutEscapes(content));
    else {
      refuse(
        `is ${quoted(content)}, whose backslashes may be escapes. Give escape=backslash if they ` +
          "are, as in IoTDB's export, or escape=none.",
      );
    }
    return end;
  }
}
