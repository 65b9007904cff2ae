import { isBadCell, quoted, withIotdbCode } from "../../core/errors.ts";
import { countValues, type DataType, type Tablet } from "../../core/tablet.ts";
import { keepRows } from "../../core/write/naming.ts";
import { type BulkObject, type Members, readMembers } from "../json/members.ts";
import { build, readValue } from "../json/parse.ts";
import { checkTablet, deviceName, measurementName } from "../tablet/check.ts";
import { ColumnReader, readRow, WriteBody } from "../tablet/column-reader.ts";
import { RowGathering } from "../tablet/gathering.ts";
import {
  checkSameSize,
  illegalParameter,
  RECORD_CELLS,
  readPlainMember,
  required,
  requiredFlag,
  textList,
  typeList,
} from "./request.ts";

const METADATA_ERROR = 507;

/** What a gathering weighs in memory, counted in columns. */
const GATHERING_COLUMNS = 3;

/** A gathering that reads its values from JSON. */
class Gathering extends RowGathering {
  readonly #readers = new Map<string, ColumnReader>();
  #rowNames: string[] | null = null;
  #rowReaders: ColumnReader[] = [];
  #absent: ColumnReader[] = [];
  #rowsRead = 0;

  /** Reads the values of the next of its rows, once all have been added. */
  readRow(body: WriteBody, names: string[]): void {
    if (this.#rowsRead === 0) {
      for (const [name, type] of this.types) {
        this.#readers.set(name, new ColumnReader(body, name, type, this.rows.length));
      }
    }
    if (names !== this.#rowNames) {
      const present = new Set(names);
      this.#rowNames = names;
      this.#rowReaders = names.map((name) => this.#readers.get(name) as ColumnReader);
      this.#absent = [...this.#readers.values()].filter((reader) => !present.has(reader.name));
    }
    const row = this.#rowsRead++;
    for (const reader of this.#absent) reader.setNull(row);
    if (!readRow(body.scanner, this.#rowReaders, row, this.rows[row])) {
      illegalParameter(
        `row ${this.rows[row]} of values_list should have one value for each of its ${names.length} measurements`,
      );
    }
  }

  /** Without the rows and columns that are all null, as IoTDB drops them; null when nothing is left. */
  finish(times: BigInt64Array, aligned: boolean): Tablet | null {
    const timestamps = new BigInt64Array(this.rows.length);
    for (let row = 0; row < timestamps.length; row++) timestamps[row] = times[this.rows[row]];
    const columns = [...this.#readers.values()]
      .map((reader) => reader.finish("FIELD"))
      .filter((column) => countValues(column) > 0);
    if (columns.length === 0) return null;
    const checked = checkTablet({
      model: "tree",
      device: this.device,
      aligned,
      timestamps,
      columns,
    });
    const isRegrouped = this.rows.at(-1) !== this.rows.length - 1;
    const tablet = isRegrouped ? { ...checked, givenRows: this.rows } : checked;
    if (columns.some((column) => !column.nulls)) return tablet;
    return keepRows(tablet, (row) => columns.some((column) => !column.nulls?.[row]));
  }
}

/** Reads a list with an element for each row. One that repeats the row before is the same object. */
function readPerRow<T>(
  { scanner }: WriteBody,
  key: string,
  check: (value: unknown, row: number) => T,
): T[] {
  const elements: T[] = [];
  let start = 0;
  let end = 0;
  for (let more = scanner.firstElement(key); more; more = scanner.nextElement()) {
    build(scanner, "element");
    if (end > 0 && scanner.skipRepeat(start, end)) elements.push(elements[elements.length - 1]);
    else {
      start = scanner.at;
      elements.push(check(readValue(scanner), elements.length));
      end = scanner.at;
    }
  }
  return elements;
}

// Names become canonical before rows are gathered, or two spellings could overtake each other.
function checkDevice(value: unknown): string {
  return deviceName(textList([value], "devices")[0]);
}

function checkMeasurements(value: unknown, row: number): string[] {
  const names = textList(value, `row ${row} of measurements_list`).map(measurementName);
  const seen = new Set<string>();
  for (const name of names) {
    if (seen.has(name))
      illegalParameter(`row ${row} of measurements_list has ${quoted(name)} twice`);
    seen.add(name);
  }
  return names;
}

function readValuesList(members: Members, body: WriteBody): Gathering[] {
  const devices = required(members, "devices") as string[];
  const names = required(members, "measurements_list") as string[][];
  const types = required(members, "data_types_list") as DataType[][];
  checkSameSize("devices", devices.length, "measurements_list", names.length);
  checkSameSize("devices", devices.length, "data_types_list", types.length);

  const gatherings: Gathering[] = [];
  const open = new Map<string, Gathering>();
  const gatheringOfRow = devices.map((device, row) => {
    if (names[row].length !== types[row].length) {
      checkSameSize(
        `row ${row} of measurements_list`,
        names[row].length,
        "of data_types_list",
        types[row].length,
      );
    }
    let gathering = open.get(device);
    if (!gathering?.add(row, names[row], types[row])) {
      body.spend(0, GATHERING_COLUMNS);
      gathering = new Gathering(device);
      gathering.add(row, names[row], types[row]);
      gatherings.push(gathering);
      open.set(device, gathering);
    }
    return gathering;
  });

  const { scanner } = body;
  let row = 0;
  body.device = () => devices[row];
  body.where = () => `device ${quoted(devices[row])}`;
  for (let more = scanner.firstElement("values_list"); more; more = scanner.nextElement(), row++) {
    if (row === devices.length) {
      illegalParameter(
        `values_list should have one row for each of the ${row} devices, but has more`,
      );
    }
    try {
      gatheringOfRow[row].readRow(body, names[row]);
    } catch (error) {
      throw isBadCell(error) ? withIotdbCode(error, METADATA_ERROR) : error;
    }
  }
  body.where = () => "the request";
  checkSameSize("devices", devices.length, "values_list", row);
  return gatherings;
}

const REQUEST: BulkObject<WriteBody> = {
  what: "the request",
  bulkKey: "values_list",
  needs: ["devices", "measurements_list", "data_types_list"],
  readMember(key, body) {
    if (key === "devices") return readPerRow(body, key, checkDevice);
    if (key === "measurements_list") return readPerRow(body, key, checkMeasurements);
    if (key !== "data_types_list") return readPlainMember(key, body);
    return readPerRow(body, key, (value, row) => typeList(value, `row ${row} of ${key}`));
  },
  readBulk: readValuesList,
};

/** The rows of an `insertRecords` body as checked tablets. A device's rows keep their order. */
export function parseInsertRecords(bytes: Uint8Array): Tablet[] {
  const body = new WriteBody(bytes, RECORD_CELLS);
  const members = readMembers(body.scanner, REQUEST, body);
  body.scanner.end();
  const times = required(members, "timestamps") as BigInt64Array;
  const aligned = requiredFlag(members, "is_aligned");
  const gatherings = required(members, "values_list") as Gathering[];
  checkSameSize("devices", (members.get("devices") as string[]).length, "timestamps", times.length);
  const tablets = gatherings.flatMap((gathering) => gathering.finish(times, aligned) ?? []);
  if (tablets.length === 0) illegalParameter("values_list should have a value that is not null");
  return tablets;
}
