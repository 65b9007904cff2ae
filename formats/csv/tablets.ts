import { groupBy } from "../../core/groups.ts";
import {
  type Column,
  countValues,
  type DataType,
  filterRows,
  type Tablet,
  type Target,
} from "../../core/tablet.ts";
import { tableDeviceName } from "../../core/write/naming.ts";
import { checkTablet } from "../tablet/check.ts";
import { CellReader, type Cells } from "./cells.ts";
import type { Header } from "./header.ts";
import { timeCellOf } from "./headings.ts";
import { deviceNamed, type Field, type Layout, layoutOf } from "./layout.ts";
import { type CsvOptions, type Destination, refuseAt, type StoredColumn } from "./options.ts";
import type { CsvRecord } from "./records.ts";
import { TimeReader } from "./times.ts";

/** Devices whose types are kept between batches. Any more are asked for again. */
const KNOWN_DEVICES_MAX = 20_000;

type Stored = Map<string, StoredColumn>;

/** One device's or table's part of a batch. */
interface Part {
  readonly fields: readonly Field[];
  readonly records: readonly CsvRecord[];
  /** What the destination has, and then also what earlier batches of this file made. */
  readonly stored: Stored;
}

function risesByDevice(timestamps: BigInt64Array, deviceOf: (row: number) => string): boolean {
  if (timestamps.every((time, row) => row === 0 || time > timestamps[row - 1])) return true;
  const lastRows = new Map<string, number>();
  return timestamps.every((time, row) => {
    const device = deviceOf(row);
    const last = lastRows.get(device);
    lastRows.set(device, row);
    return last === undefined || time > timestamps[last];
  });
}

/** Makes tablets of the records below one header, batch by batch. */
export class TabletMaker {
  readonly times: TimeReader;
  readonly #header: Header;
  readonly #options: CsvOptions;
  readonly #destination: Destination;
  readonly #layout: Layout;
  readonly #cells: CellReader;
  readonly #devices = new Map<string, Stored>();
  /** The canonical path for each cell of the batch's column of devices. */
  readonly #deviceNames = new Map<string, string>();
  #table: Stored | undefined;
  /** Whether rows are told apart only by a guess, which may merge rows that the file keeps apart. */
  #guessesDevices: boolean;
  #isFirst = true;

  constructor(header: Header, options: CsvOptions, destination: Destination) {
    this.#header = header;
    this.#options = options;
    this.#destination = destination;
    this.#layout = layoutOf(header, options);
    this.#guessesDevices = this.#layout.kind === "by-time" && this.#layout.isPlain;
    this.times = new TimeReader(options, destination.precision, header.zone);
    const isIotdbTree = this.#layout.kind !== "table" && !this.#guessesDevices;
    this.#cells = new CellReader(options, header, this.times, isIotdbTree);
  }

  /** Every record has a cell for each heading. */
  async tablets(records: readonly CsvRecord[]): Promise<Tablet[]> {
    const layout = this.#layout;
    const timeCells = records.map((record) => this.#timeCell(record));
    this.times.learnOrder(timeCells);
    if (this.#isFirst) {
      this.times.learnUnit(timeCells, { line: records[0].line, column: this.#header.time[0] });
    }
    const tablets =
      layout.kind === "table"
        ? [await this.#ofTable(layout, records)]
        : await this.#ofTree(records);
    this.#isFirst = false;
    return tablets.map(checkTablet);
  }

  deviceOf({ cells }: CsvRecord, index: number): string | undefined {
    const layout = this.#layout;
    if (layout.kind === "by-device")
      return this.#deviceNames.get(cells[layout.device.index].trim());
    if (layout.kind === "by-time") {
      const field = layout.fields.find((it) => it.index === index);
      const devices = new Set((field ? [field] : layout.fields).map(({ device }) => device));
      return devices.size === 1 ? [...devices][0] : undefined;
    }
    const tags = layout.fields
      .filter(({ name, category }) => (category ?? this.#table?.get(name)?.category) === "TAG")
      .map(({ name, index: at }) => [name, cells[at] || undefined] as const);
    return tableDeviceName(layout.database, layout.table, tags);
  }

  #timeCell({ cells }: CsvRecord): string {
    return timeCellOf(cells, this.#header.time);
  }

  #timestamps(records: readonly CsvRecord[], deviceOf: (row: number) => string): BigInt64Array {
    const timestamps = new BigInt64Array(records.length);
    const column = this.#header.time[0];
    // Devices are often listed time by time. Only under dst=order can one cell mean two times.
    const mayReuse = this.#options.dst !== "order";
    let above: string | undefined;
    for (let row = 0; row < records.length; row++) {
      const cell = this.#timeCell(records[row]);
      timestamps[row] =
        mayReuse && cell === above
          ? timestamps[row - 1]
          : this.times.instant(cell, { line: records[row].line, column }, () => deviceOf(row));
      above = cell;
    }
    if (!this.#guessesDevices || this.#options.duplicates) return timestamps;
    if (risesByDevice(timestamps, deviceOf)) return timestamps;
    const seen = new Map<string, CsvRecord>();
    for (const [row, record] of records.entries()) {
      const key = `${timestamps[row]} ${deviceOf(row)}`;
      const earlier = seen.get(key);
      seen.set(key, record);
      if (!earlier || earlier.source === record.source) continue;
      refuseAt(
        { line: record.line, column },
        `line ${earlier.line} has the same time, so one row would overwrite the other. Import ` +
          "into a table with tags=COLUMN to tell them apart, or give duplicates=last.",
      );
    }
    return timestamps;
  }

  #cellsOf(target: Target, { fields, records, stored }: Part): Cells[] {
    return fields.map((field) => {
      const isText = (field.category ?? "FIELD") !== "FIELD";
      const type = field.type ?? stored.get(field.name)?.type ?? (isText ? "STRING" : undefined);
      const storedIn = !field.type && stored.has(field.name) ? target : undefined;
      return { column: field, records, type, storedIn };
    });
  }

  async #ofTable(
    layout: Layout & { kind: "table" },
    records: readonly CsvRecord[],
  ): Promise<Tablet> {
    const { database, table, fields } = layout;
    if (!this.#table) {
      const found = await this.#destination.table(database, table);
      this.#guessesDevices = !found && !this.#options.tags && !fields.some((it) => it.category);
      this.#table = new Map(found);
    }
    const stored = this.#table;
    const all = this.#cellsOf({ model: "table", database, table }, { fields, records, stored });
    this.#cells.learnMark(all);
    const types = all.map((cells) => cells.type ?? this.#cells.infer(cells, "STRING"));
    // Text that every row has, beside some measurement, names what was measured.
    const guessesTags =
      this.#isFirst && this.#guessesDevices && types.some((it) => it && it !== "STRING");
    const columns = fields.flatMap(({ name, category: given }, at) => {
      const type = types[at];
      if (!type) return [];
      const column = this.#cells.read({ name, type, category: "FIELD" }, all[at]);
      const isTag =
        guessesTags &&
        type === "STRING" &&
        !column.nulls &&
        (column.values as string[]).every(Boolean);
      const category = given ?? stored.get(name)?.category ?? (isTag ? "TAG" : "FIELD");
      stored.set(name, { type, category });
      return { ...column, category };
    });
    const tags = columns.filter(({ category }) => category === "TAG");
    const timestamps = this.#timestamps(records, (row) =>
      tags.length === 1
        ? String(tags[0].values[row])
        : JSON.stringify(tags.map(({ values }) => values[row])),
    );
    return { model: "table", database, table, timestamps, columns };
  }

  async #ofTree(records: readonly CsvRecord[]): Promise<Tablet[]> {
    const layout = this.#layout;
    const parts = await this.#partsByDevice(records);
    const aligned = this.#options.aligned ?? false;
    const all = Array.from(parts, ([device, part]) =>
      this.#cellsOf({ model: "tree", device, aligned }, part),
    );
    this.#cells.learnMark(all.flat());
    const shared = layout.kind === "by-time" && this.#timestamps(records, () => "");
    // A device whose few cells are all words has them mistyped, if the others' are numbers.
    const overall = new Map<number, DataType | undefined>();
    const infer = (cells: Cells): DataType | undefined => {
      const own = this.#cells.infer(cells, "TEXT");
      if (own !== "TEXT" || cells.records === records) return own;
      const { index } = cells.column;
      if (!overall.has(index)) overall.set(index, this.#cells.infer({ ...cells, records }, own));
      return overall.get(index);
    };
    return [...parts].flatMap(([device, part], place) => {
      const timestamps = shared || this.#timestamps(part.records, () => device);
      const columns = part.fields.flatMap(({ name }, at) => {
        const cells = all[place][at];
        const type = cells.type ?? infer(cells);
        return type ? this.#series(name, type, cells, part.stored) : [];
      });
      if (columns.length === 0) return [];
      const tablet: Tablet = { model: "tree", device, aligned, timestamps, columns };
      return filterRows(tablet, (row) => columns.some(({ nulls }) => !nulls?.[row]));
    });
  }

  /** Nothing for a column with no value, which in the layout by device is another device's. */
  #series(name: string, type: DataType, cells: Cells, stored: Stored): Column[] {
    const column = this.#cells.read({ name, type, category: "FIELD" }, cells);
    if (countValues(column) === 0) return [];
    if (!stored.has(name)) stored.set(name, { type, category: "FIELD" });
    return [column];
  }

  async #partsByDevice(records: readonly CsvRecord[]): Promise<Map<string, Part>> {
    const layout = this.#layout;
    const groups =
      layout.kind === "by-device"
        ? Array.from(this.#recordsByDevice(layout, records), ([device, own]) => ({
            device,
            fields: layout.fields,
            records: own,
          }))
        : Array.from(
            groupBy(layout.fields, ({ device }) => device ?? ""),
            ([device, fields]) => ({ device, fields, records }),
          );
    if (this.#devices.size > KNOWN_DEVICES_MAX) this.#devices.clear();
    const unknown = groups.map(({ device }) => device).filter((it) => !this.#devices.has(it));
    const isDeclared = layout.fields.every(({ type }) => type);
    const found =
      unknown.length > 0 && !isDeclared ? await this.#destination.devices(unknown) : null;
    return new Map(
      groups.map(({ device, fields, records: own }) => {
        const stored = this.#devices.get(device) ?? new Map(found?.get(device));
        this.#devices.set(device, stored);
        return [device, { fields: inStoredCase(fields, stored), records: own, stored }];
      }),
    );
  }

  #recordsByDevice(
    { device: column }: Layout & { kind: "by-device" },
    records: readonly CsvRecord[],
  ): Map<string, CsvRecord[]> {
    const canonical = this.#deviceNames;
    canonical.clear();
    return groupBy(records, ({ cells, line }) => {
      const cell = cells[column.index].trim();
      if (cell === "") {
        refuseAt({ line, column }, `it is empty. Give skip=${line} if the line holds no data.`);
      }
      const device = canonical.get(cell) ?? deviceNamed(cell, this.#options, { line, column });
      canonical.set(cell, device);
      return device;
    });
  }
}

/** A header `RPM` means the series `rpm`, unless it declares a type or the file has both. */
function inStoredCase(fields: readonly Field[], stored: Stored): readonly Field[] {
  if (stored.size === 0 || fields.every(({ name, type }) => type || stored.has(name)))
    return fields;
  const folded = (name: string): string => name.toLowerCase();
  const spellings = groupBy([...stored.keys()], folded);
  const given = groupBy(fields, ({ name }) => folded(name));
  return fields.map((field) => {
    const [name, other] = spellings.get(folded(field.name)) ?? [];
    const isAlone = given.get(folded(field.name))?.length === 1;
    return name && !other && isAlone && !field.type ? { ...field, name } : field;
  });
}
