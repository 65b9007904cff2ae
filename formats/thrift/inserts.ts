/** The tablets and records of a session's insert calls, as our tablets. Names are not checked here. */
import { fail, hasCode, quoted } from "../../core/errors.ts";
import { BODY_BYTES_MAX, MIB } from "../../core/limits.ts";
import {
  allocateValues,
  CATEGORIES,
  type Category,
  type Column,
  type DataType,
  setValue,
  type Tablet,
  type Target,
  type Value,
} from "../../core/tablet.ts";
import { deviceName } from "../tablet/check.ts";
import { RowGathering } from "../tablet/gathering.ts";
import { SLOT_BYTES } from "../tablet/layout.ts";
import { compressionOf, encodingOf } from "../tsfile/codes.ts";
import { decompress } from "../tsfile/compression.ts";
import { RequestReader } from "./buffers.ts";
import { readColumn } from "./encoded-columns.ts";
import type { Request } from "./service.ts";
import { dataTypeOf, nullsOf, readTypedValue } from "./values.ts";

type TabletRequest = Omit<Request<"insertTablet">, "sessionId">;
type RecordsRequest = Omit<Request<"insertRecords">, "sessionId">;

function malformed(cause: string): never {
  fail("INVALID_REQUEST", `The request is malformed: ${cause}.`);
}

/** For the parallel lists of a request. One that is left out is not judged. */
export function requireSameLengths(
  lists: Readonly<Record<string, { readonly length: number } | undefined>>,
): void {
  const given = Object.entries(lists).flatMap(([name, list]) =>
    list ? [{ name, length: list.length }] : [],
  );
  const other = given.find(({ length }) => length !== given[0].length);
  if (other)
    malformed(`it has ${given[0].length} ${given[0].name}, but ${other.length} ${other.name}`);
}

/** Counts what a request unfolds to before that is made, since an encoding or a null can take no bytes at all. */
class Allowance {
  #left = BODY_BYTES_MAX;

  require(bytes: number): void {
    if (bytes <= this.#left) return;
    fail(
      "TOO_LARGE",
      `A write has at most ${BODY_BYTES_MAX / MIB} MiB of times and values. Send fewer rows at once.`,
    );
  }

  spend(bytes: number): void {
    this.require(bytes);
    this.#left -= bytes;
  }

  spendOnSlots(types: Iterable<DataType>, rows: number): void {
    this.spend(8 * rows);
    for (const type of types) this.spend(SLOT_BYTES[type] * rows);
  }
}

function targetOf(
  name: string,
  isTable: boolean,
  aligned: boolean,
  database: string | null,
): Target {
  if (!isTable) return { model: "tree", device: name, aligned };
  if (database !== null) return { model: "table", database, table: name };
  fail(
    "SQL_SEMANTIC",
    `No database is set for the table ${quoted(name)}. Give the session one, or run USE.`,
  );
}

function categoryOf(code: number): Category {
  return (
    CATEGORIES[code] ?? malformed(`${code} is not the category of a TAG, FIELD or ATTRIBUTE column`)
  );
}

function unpacked(
  bytes: Uint8Array,
  code: number,
  what: string,
  allowance: Allowance,
): RequestReader {
  const compression = compressionOf(code);
  const reader = new RequestReader(bytes, what);
  if (compression === "UNCOMPRESSED") return reader;
  const packed = reader.bytes(bytes.length - 4);
  const size = reader.i32();
  // An encoding may be larger than its values.
  allowance.require(size / 2);
  return new RequestReader(
    decompress(compression, packed, size) ?? reader.refuse(`is not ${compression}`),
    what,
  );
}

function readTablet(request: TabletRequest, database: string | null, allowance: Allowance): Tablet {
  const { prefixPath, measurements, size: rows, isCompressed, writeToTable = false } = request;
  const target = targetOf(prefixPath, writeToTable, request.isAligned ?? false, database);
  const categories = writeToTable ? (request.columnCategories ?? []) : undefined;
  const encodings = isCompressed ? (request.encodingTypes ?? []) : undefined;
  requireSameLengths({
    measurements,
    types: request.types,
    categories,
    encodings: encodings?.slice(1),
  });
  if (rows < 0) malformed(`a tablet has ${rows} rows`);
  if (rows === 0) return { ...target, timestamps: new BigInt64Array(0), columns: [] };
  const types = request.types.map(dataTypeOf);
  allowance.spendOnSlots(types, rows);

  const open = (bytes: Uint8Array, what: string): RequestReader =>
    unpacked(
      bytes,
      isCompressed ? (request.compressType ?? 0) : 0,
      `the buffer of ${what} of ${quoted(prefixPath)}`,
      allowance,
    );
  const read = (from: RequestReader, type: DataType, at: number): Column["values"] =>
    readColumn(from, type, encodingOf(encodings?.[at] ?? 0), rows);
  const timestamps = read(open(request.timestamps, "times"), "INT64", 0) as BigInt64Array;
  const reader = open(request.values, "values");
  const slots = types.map((type, at) => read(reader, type, at + 1));
  const hasBitmaps = reader.remaining > 0;
  const columns = slots.map((values, at): Column => {
    if (Array.isArray(values)) for (const value of values) allowance.spend(value.length);
    const nulls =
      hasBitmaps && reader.u8() !== 0 ? nullsOf(reader.bytes((rows >> 3) + 1), rows) : null;
    const category = categories ? categoryOf(categories[at]) : "FIELD";
    return { name: measurements[at], type: types[at], category, values, nulls };
  });
  // More bytes than the types account for would mean that every value was misread.
  if (reader.remaining > 0) reader.refuse(`is longer than its ${rows} rows`);
  return { ...target, timestamps, columns };
}

/** TsFile's decoders speak of a file. */
function asRequest<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!hasCode(error, "INVALID_FILE", "NOT_SUPPORTED")) throw error;
    const [, cause] = /^The TsFile is damaged: (.*)\. Copy/s.exec(error.message) ?? [];
    if (cause) malformed(cause);
    fail(
      error.code,
      error.message
        .replace("The TsFile uses", "The tablet uses")
        .replace("Write the file", "Send it"),
    );
  }
}

/** `database` is the session's, which a table lies in. */
export function tabletsOfTablet(request: TabletRequest, database: string | null): Tablet[] {
  return asRequest(() => [readTablet(request, database, new Allowance())]);
}

export function tabletsOfTablets(request: Omit<Request<"insertTablets">, "sessionId">): Tablet[] {
  const {
    prefixPaths,
    measurementsList,
    valuesList,
    timestampsList,
    typesList,
    sizeList,
    isAligned,
  } = request;
  requireSameLengths({
    prefixPaths,
    measurementsList,
    valuesList,
    timestampsList,
    typesList,
    sizeList,
  });
  const allowance = new Allowance();
  return prefixPaths.map((prefixPath, at) =>
    readTablet(
      {
        prefixPath,
        measurements: measurementsList[at],
        values: valuesList[at],
        timestamps: timestampsList[at],
        types: typesList[at],
        size: sizeList[at],
        isAligned,
      },
      null,
      allowance,
    ),
  );
}

/** The cells of one record that are not null. */
interface Cells {
  readonly names: string[];
  readonly types: DataType[];
  readonly values: Value[];
}

function readCells(device: string, measurements: readonly string[], bytes: Uint8Array): Cells {
  const reader = new RequestReader(bytes, `a record of ${quoted(device)}`);
  const cells: Cells = { names: [], types: [], values: [] };
  if (new Set(measurements).size < measurements.length) reader.refuse("has a measurement twice");
  for (const name of measurements) {
    const cell = readTypedValue(reader);
    if (cell === null) continue;
    cells.names.push(name);
    cells.types.push(
      cell.type === "untyped" ? reader.refuse("has a value without a type") : cell.type,
    );
    cells.values.push(cell.value);
  }
  if (reader.remaining > 0) reader.refuse("has more values than measurements");
  return cells;
}

function columnsOf({ types, rows }: RowGathering, records: readonly Cells[]): Column[] {
  const columns = new Map(
    Array.from(types, ([name, type]) => {
      const [values, nulls] = [
        allocateValues(type, rows.length),
        new Uint8Array(rows.length).fill(1),
      ];
      return [name, { name, type, category: "FIELD" as const, values, nulls }];
    }),
  );
  for (const [row, given] of rows.entries()) {
    const { names, values } = records[given];
    for (const [at, name] of names.entries()) {
      const column = columns.get(name);
      if (!column) continue;
      setValue(column.values, row, values[at]);
      column.nulls[row] = 0;
    }
  }
  return [...columns.values()];
}

/** A device's rows keep their order, however its name is spelled. */
export function tabletsOfRecords(request: RecordsRequest): Tablet[] {
  const { prefixPaths, measurementsList, valuesList, timestamps, isAligned = false } = request;
  requireSameLengths({ prefixPaths, measurementsList, valuesList, timestamps });
  const gatherings: RowGathering[] = [];
  const open = new Map<string, RowGathering>();
  const records = prefixPaths.map((path, row) => {
    const device = deviceName(path);
    const cells = readCells(device, measurementsList[row], valuesList[row]);
    if (cells.names.length === 0 || open.get(device)?.add(row, cells.names, cells.types))
      return cells;
    const gathering = new RowGathering(device);
    gathering.add(row, cells.names, cells.types);
    gatherings.push(gathering);
    open.set(device, gathering);
    return cells;
  });
  const allowance = new Allowance();
  return gatherings.map((gathering) => {
    const { device, types, rows } = gathering;
    allowance.spendOnSlots(types.values(), rows.length);
    const times = BigInt64Array.from(rows, (row) => timestamps[row]);
    return {
      model: "tree",
      device,
      aligned: isAligned,
      timestamps: times,
      columns: columnsOf(gathering, records),
    };
  });
}
