import { quoted } from "../../core/errors.ts";
import { type Column, cellAt, type Tablet } from "../../core/tablet.ts";
import { type BulkObject, type Members, readMembers } from "../json/members.ts";
import { readValue } from "../json/parse.ts";
import { type JsonOptions, NATIVE_CELLS, valueJson } from "./cells.ts";
import { ColumnReader, WriteBody } from "./column-reader.ts";
import {
  assembleTablet,
  categoryOf,
  describeTablet,
  deviceIn,
  nameAndType,
  refuseShape,
} from "./shape.ts";

export { type JsonOptions, valueJson } from "./cells.ts";
export { tabletFromJson } from "./from-objects.ts";

interface Reading {
  readonly body: WriteBody;
  /** The tablet's row count, once its timestamps or a column have told. */
  rows: number | null;
}

const COLUMN: BulkObject<Reading> = {
  what: "a column",
  bulkKey: "values",
  needs: ["name", "type"],
  readMember: (_, { body }) => readValue(body.scanner),
  readBulk(members, { body, rows }) {
    const { name, type } = nameAndType(members, body.where);
    const reader = new ColumnReader(body, name, type, rows ?? body.scanner.countPlainElements());
    reader.readAll();
    return reader;
  },
};

function readColumn(reading: Reading): Column {
  const { scanner, where } = reading.body;
  const members = readMembers(scanner, COLUMN, reading);
  const reader = members.get("values") as ColumnReader | null | undefined;
  const name = reader?.name ?? nameAndType(members, where).name;
  const category = categoryOf(members, name, where);
  if (!reader) refuseShape(where(), `the "values" of column ${quoted(name)} must be an array`);
  const column = reader.finish(category);
  reading.rows = column.values.length;
  return column;
}

const TABLET: BulkObject<Reading> = {
  what: "a tablet",
  bulkKey: "columns",
  needs: [],
  readMember(key, reading) {
    if (key !== "timestamps") return readValue(reading.body.scanner);
    const timestamps = reading.body.timestamps();
    reading.rows = timestamps.length;
    return timestamps;
  },
  readBulk(_, reading) {
    const { scanner } = reading.body;
    const columns: Column[] = [];
    for (let more = scanner.firstElement('"columns"'); more; more = scanner.nextElement()) {
      columns.push(readColumn(reading));
    }
    return columns;
  },
};

const REQUEST: BulkObject<WriteBody> = {
  what: 'the request, {"tablets":[...]},',
  bulkKey: "tablets",
  needs: [],
  readMember: (key) =>
    refuseShape(
      "the request",
      `${quoted(key)} is not a key here. Send {"tablets":[...]}, or a reading with "device", "measurements" and "values"`,
    ),
  readBulk(_, body) {
    const tablets: Tablet[] = [];
    for (
      let more = body.scanner.firstElement('"tablets"');
      more;
      more = body.scanner.nextElement()
    ) {
      const label = `tablets[${tablets.length}]`;
      const members: Members = new Map();
      body.device = () => deviceIn(members);
      body.where = () => describeTablet(label, members);
      const read = (): Tablet =>
        assembleTablet(readMembers(body.scanner, TABLET, { body, rows: null }, members), label);
      tablets.push(body.tablet(read));
    }
    return tablets;
  },
};

/** The checked tablets of `{"tablets":[...]}`. */
export function parseWriteBody(bytes: Uint8Array): Tablet[] {
  const body = new WriteBody(bytes, NATIVE_CELLS);
  const tablets = readMembers(body.scanner, REQUEST, body).get("tablets") as Tablet[] | undefined;
  body.scanner.end();
  return tablets ?? refuseShape("the request", '"tablets" must be an array');
}

/** The fast path out: null unless the runtime's own writer spells every cell as `valueJson` does. */
function plainNumbersJson({ type, values, nulls }: Column): string | null {
  if (type !== "DOUBLE" && type !== "INT32") return null;
  const cells: (number | null)[] = [];
  for (let row = 0; row < values.length; row++) {
    const cell = nulls?.[row] ? null : (values[row] as number);
    if (cell !== null && (!Number.isFinite(cell) || Object.is(cell, -0))) return null;
    cells.push(cell);
  }
  return JSON.stringify(cells);
}

function cellsJson(column: Column, options: JsonOptions): string {
  const plain = plainNumbersJson(column);
  if (plain !== null) return plain;
  const cells = new Array<string>(column.values.length);
  for (let row = 0; row < cells.length; row++) {
    cells[row] = valueJson(column.type, cellAt(column, row), options);
  }
  return `[${cells.join(",")}]`;
}

export function tabletJson(tablet: Tablet, options: JsonOptions): string {
  const text = JSON.stringify;
  const target =
    tablet.model === "tree"
      ? `"model":"tree","device":${text(tablet.device)}${tablet.aligned ? ',"aligned":true' : ""}`
      : `"model":"table","database":${text(tablet.database)},"table":${text(tablet.table)}`;
  const quote = options.int64 === "string" && tablet.timestamps.length > 0 ? '"' : "";
  const timestamps = `[${quote}${tablet.timestamps.join(`${quote},${quote}`)}${quote}]`;
  const columns = tablet.columns.map((column) => {
    const category = tablet.model === "table" ? `"category":"${column.category}",` : "";
    return `{"name":${text(column.name)},"type":"${column.type}",${category}"values":${cellsJson(column, options)}}`;
  });
  return `{${target},"timestamps":${timestamps},"columns":[${columns.join(",")}]}`;
}
