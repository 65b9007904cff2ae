import { quoted } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { Tablet } from "../../core/tablet.ts";
import { decodeText } from "../text/encoding.ts";
import { type Pieces, peekText } from "../text/pieces.ts";
import { findHeader, HEAD_CHARACTERS, type Header } from "./header.ts";
import { type CsvOptions, type Destination, refuseAt } from "./options.ts";
import { type CsvRecord, RecordReader } from "./records.ts";
import { TabletMaker } from "./tablets.ts";

export type { CsvOptions, Destination } from "./options.ts";

export interface CsvBatch {
  /** Checked, with canonical names. */
  readonly tablets: Tablet[];
  /** The line on which its last row starts. */
  readonly lastLine: number;
  readonly isLast: boolean;
  /** The header and the batch's rows as the file has them, to recognise a repeat by. */
  readonly source: string;
  /** What the whole file so far gives reason to say. */
  readonly warnings: readonly string[];
}

/** Where a batch ends. A cell takes some 50 bytes as a string, and a row or a device far more. */
const BATCH = { characters: 2 * MIB, cells: 200_000, rows: 20_000 };

async function* recordsOf(
  texts: AsyncIterable<string>,
  header: Header,
  { escape: escapes, skip }: CsvOptions,
): AsyncGenerator<Iterable<CsvRecord>> {
  const skipped = new Set(skip);
  const isSkipped = (line: number): boolean => line < header.line || skipped.has(line);
  const reader = new RecordReader(header.delimiter, escapes, isSkipped);
  function* available(): Generator<CsvRecord> {
    for (let record = reader.next(); record; record = reader.next()) yield record;
  }
  for await (const text of texts) {
    reader.push(text);
    yield available();
  }
  reader.push(null);
  yield available();
}

/** IoTDB's import takes a bare `wet\,cold` for one cell. So do we, when the row is then whole. */
function joinEscaped({ source }: CsvRecord, header: Header): CsvRecord | null {
  const reader = new RecordReader(header.delimiter, "backslash");
  reader.push(source);
  reader.push(null);
  const record = reader.next();
  return record?.cells.length === header.headings.length ? record : null;
}

/** A cell for each heading, and a heading for each value. `width` ends at the last named one. */
function fitted(record: CsvRecord, header: Header, width: number, options: CsvOptions): CsvRecord {
  const { line, cells, source } = record;
  if (cells.length > header.headings.length && !options.escape && source.includes("\\")) {
    const joined = joinEscaped(record, header);
    if (joined) return { ...joined, line };
  }
  const stray = cells.findIndex((cell, at) => cell !== "" && !header.headings[at]?.label);
  if (cells.length >= width && stray < 0) return record;
  if (stray >= 0 && stray < header.headings.length) {
    refuseAt({ line }, `cell ${stray + 1} is ${quoted(cells[stray])}, but its column has no name.`);
  }
  const remedy =
    stray < 0
      ? `Is the file cut off? Give skip=${line} if the line holds no data.`
      : `Put quotes around a value with ${quoted(header.delimiter)} in it, such as a decimal comma.`;
  refuseAt(
    { line },
    `${quoted(source)} has ${cells.length} cells, and the header in line ${header.line} has ${width}. ${remedy}`,
  );
}

/**
 * A CSV file of any size as batches of tablets, in bounded memory. The same bytes give the same
 * batches however they arrive, so a batch's number and `source` can make a retry harmless.
 */
export async function* readCsv(
  pieces: Pieces,
  options: CsvOptions,
  destination: Destination,
): AsyncGenerator<CsvBatch> {
  const { head, texts } = await peekText(decodeText(pieces, options.encoding), HEAD_CHARACTERS);
  const header = findHeader(head, options);
  const width = header.headings.findLastIndex(({ label }) => label !== "") + 1;
  const maker = new TabletMaker(header, options, destination);
  let headerSource: string | undefined;
  let records: CsvRecord[] = [];
  let characters = 0;

  const batch = async (isLast: boolean): Promise<CsvBatch> => {
    const tablets = records.length > 0 ? await maker.tablets(records) : [];
    const warnings: string[] = [];
    if (header.hasPreamble && options.header === undefined) {
      warnings.push(`Line ${header.line} was taken for the header, and what is above it left out.`);
    }
    if (maker.times.firstCutLine !== null) {
      warnings.push(
        `Times were cut to whole ${destination.precision}, first in line ${maker.times.firstCutLine}.`,
      );
    }
    const source = [headerSource, ...records.map((record) => record.source)].join("\n");
    return { tablets, lastLine: records.at(-1)?.line ?? header.line, isLast, source, warnings };
  };

  for await (const available of recordsOf(texts, header, options)) {
    for (const record of available) {
      headerSource ??= record.source;
      // Files that were joined end to end repeat their header.
      if (record.source === headerSource) continue;
      const { length } = records;
      if (characters >= BATCH.characters || length * width >= BATCH.cells || length >= BATCH.rows) {
        yield await batch(false);
        records = [];
        characters = 0;
      }
      records.push(fitted(record, header, width, options));
      characters += record.source.length;
    }
  }
  yield await batch(true);
}
