import {
  type Column,
  columnOf,
  type DataType,
  type Tablet,
  type TreeTablet,
} from "../../../core/tablet.ts";
import { DeviceStates, type SeriesStates } from "../device-states.ts";
import type { Overflow, Processor, ProcessorFactory } from "../processor.ts";
import { type AggregateSettings, readSettings } from "./settings.ts";
import { type Numeric, type NumericType, type SavedWindow, Window } from "./window.ts";

const IDENTIFIER = "aggregate-processor";

const NUMERIC_TYPES: Partial<Record<DataType, NumericType>> = {
  INT32: "INT32",
  INT64: "INT64",
  TIMESTAMP: "INT64",
  FLOAT: "FLOAT",
  DOUBLE: "DOUBLE",
};

interface Notes {
  /** The one that the devices are in. */
  readonly database: string;
  /** When input last came; null once the open windows have been sent as they stand. */
  readonly inputAt: number | null;
}

/** IoTDB's clients sort a tablet before they send it, so order within one makes no point late. */
function rowsInTimeOrder(times: readonly bigint[]): number[] {
  return times
    .map((_, row) => row)
    .sort((a, b) => (times[a] < times[b] ? -1 : Number(times[a] > times[b])));
}

/** Each series has one open window. A point at or past its end sends it and opens the next. */
class Aggregator implements Processor {
  readonly #settings: AggregateSettings;
  readonly #devices: DeviceStates<SavedWindow, Notes>;
  #output: Tablet[] = [];

  constructor(settings: AggregateSettings, saved: string | null, overflow?: Overflow) {
    this.#settings = settings;
    this.#devices = new DeviceStates(IDENTIFIER, settings.limitBytes, saved, overflow);
  }

  process(tablets: readonly Tablet[], database: string, now: number): Tablet[] {
    for (const tablet of tablets) {
      if (tablet.model !== "tree") continue;
      this.#devices.notes = { database, inputAt: now };
      this.#addTablet(tablet);
      // `emitDue` sees only the devices in memory, so one that leaves is reported now.
      this.#devices.trim((key, states) => this.#reportOpen(key, states));
    }
    return this.#takeOutput();
  }

  dueAt(): number | null {
    const { maxDelayMs } = this.#settings;
    const inputAt = this.#devices.notes?.inputAt ?? null;
    return maxDelayMs === null || inputAt === null ? null : inputAt + maxDelayMs;
  }

  /** The windows stay open, so what they give later overwrites this. */
  emitDue(now: number): Tablet[] {
    const { notes } = this.#devices;
    if (notes === null || now < (this.dueAt() ?? Number.POSITIVE_INFINITY)) return [];
    for (const key of this.#devices.keys()) {
      const states = this.#devices.take(key);
      this.#reportOpen(key, states);
      this.#devices.put(key, states);
    }
    this.#devices.notes = { ...notes, inputAt: null };
    return this.#takeOutput();
  }

  save(): string {
    return this.#devices.save();
  }

  release(leaves: (key: string) => boolean): [key: string, text: string][] {
    return this.#devices.release(leaves);
  }

  /** It counts as input, so that its open windows are sent in time. */
  adopt(key: string, text: string, database: string, now: number): void {
    this.#devices.notes = { database, inputAt: now };
    this.#devices.adopt(key, text);
  }

  #addTablet({ device, timestamps, columns }: TreeTablet): void {
    const key = JSON.stringify(device);
    const states = this.#devices.take(key);
    const times = Array.from(timestamps);
    const rows = rowsInTimeOrder(times);
    for (const column of columns) {
      const type = NUMERIC_TYPES[column.type];
      if (type === undefined) continue;
      const saved = states.get(column.name);
      let open = saved ? new Window(saved) : null;
      if (open && open.type !== type) {
        this.#report(device, column.name, [open]);
        open = null;
      }
      const windows = this.#fill(open, type, column, times, rows);
      const last = windows.pop();
      this.#report(device, column.name, windows);
      if (last) states.set(column.name, last.save());
      else states.delete(column.name);
    }
    this.#devices.put(key, states);
  }

  /** The windows from `open` on, of which only the last is still open. */
  #fill(
    open: Window | null,
    type: NumericType,
    { values, nulls }: Column,
    times: readonly bigint[],
    rows: readonly number[],
  ): Window[] {
    const { boundary, width } = this.#settings;
    const windows = open ? [open] : [];
    let window = open;
    for (const row of rows) {
      if (nulls?.[row]) continue;
      const time = times[row];
      const value = values[row] as Numeric;
      if (window === null || time >= window.end) {
        if (time < boundary) continue;
        const start = time - ((time - boundary) % width);
        window = Window.open(type, start, start + width, value);
        windows.push(window);
      }
      if (time >= window.start) window.add(value);
    }
    return windows;
  }

  /** Sends those of a device's open windows that have grown since they were last sent. */
  #reportOpen(key: string, states: SeriesStates<SavedWindow>): void {
    for (const [name, saved] of states) {
      const window = new Window(saved);
      if (window.reportedCount === window.count) continue;
      this.#report(JSON.parse(key), name, [window]);
      window.reportedCount = window.count;
      states.set(name, window.save());
    }
  }

  /** A series becomes a device, with a measurement for each operator and a row for each window. */
  #report(device: string, measurement: string, windows: readonly Window[]): void {
    if (windows.length === 0) return;
    const { outputs, database } = this.#settings;
    const source = this.#devices.notes?.database ?? "";
    this.#output.push({
      model: "tree",
      device: `${database ?? source}${device.slice(source.length)}.${measurement}`,
      aligned: false,
      timestamps: BigInt64Array.from(windows, ({ start }) => start),
      columns: outputs.map(({ name, operator }) =>
        columnOf(
          { name, type: operator.keepsType ? windows[0].type : "DOUBLE", category: "FIELD" },
          windows.map(operator.result),
        ),
      ),
    });
  }

  #takeOutput(): Tablet[] {
    const output = this.#output;
    this.#output = [];
    return output;
  }
}

export const aggregateProcessor: ProcessorFactory = {
  identifier: IDENTIFIER,
  configure(attributes, { dialect, precision, ends = false }) {
    if (dialect !== "tree") {
      attributes.refuse(
        "processor",
        "names a processor of the tree dialect. For tables, use a sampling processor",
      );
    }
    const settings = readSettings(attributes, precision, ends);
    return {
      derivesValues: true,
      open: (saved, overflow) => new Aggregator(settings, saved, overflow),
    };
  },
};
