/** The data of the query benchmarks: the same numbers for every engine, made a batch at a time. */
import type { Column } from "../../core/tablet.ts";
import { seeded } from "../../test/unit/tsfile/samples.ts";

export const DEVICES = 200;
export const SENSORS = 10;
/** Of each device, in the data of the usual size. */
export const ROWS = 10_000;
export const ROW_MS = 10_000;
export const HOUR_MS = 3_600_000;
export const FIRST_TIME = 472_222 * HOUR_MS;
/** About the mean of every sensor. */
export const LEVEL = 50;
const ROWS_PER_DAY = (24 * HOUR_MS) / ROW_MS;

/** Some rows of one device. */
export interface Batch {
  readonly device: number;
  readonly firstRow: number;
  readonly rows: number;
  /** Sensor after sensor. */
  readonly values: Float64Array;
}

export const deviceName = (device: number): string => `d${String(device).padStart(3, "0")}`;
export const timeOf = (row: number): number => FIRST_TIME + row * ROW_MS;

/** A sensor has its own level, a daily swing and more noise than either, and gives two decimals. */
function batchOf(device: number, firstRow: number, rows: number): Batch {
  const own = seeded(device);
  const noise = seeded(Math.imul(firstRow * DEVICES + device + 1, 0x2c1b3c6d));
  const values = new Float64Array(SENSORS * rows);
  for (let sensor = 0; sensor < SENSORS; sensor++) {
    const [level, phase] = [100 * LEVEL - 500 + own(1000), own(ROWS_PER_DAY)];
    for (let row = 0; row < rows; row++) {
      const swing = 500 * Math.sin((2 * Math.PI * (firstRow + row + phase)) / ROWS_PER_DAY);
      const error = noise(1000) + noise(1000) + noise(1000) - 1500;
      values[sensor * rows + row] = Math.round(level + swing + error) / 100;
    }
  }
  return { device, firstRow, rows, values };
}

/** Rows `from` up to `to` in the order of their arrival: every device in turn, then the next rows. */
export function* batches(
  from: number,
  to: number,
  rows = 1000,
  devices = DEVICES,
): Generator<Batch> {
  for (let row = from; row < to; row += rows) {
    for (let device = 0; device < devices; device++) {
      yield batchOf(device, row, Math.min(rows, to - row));
    }
  }
}

export function columnsOf({ rows, values }: Batch): Column[] {
  return Array.from({ length: SENSORS }, (_, sensor) => ({
    name: `s${sensor}`,
    type: "DOUBLE",
    category: "FIELD",
    values: values.subarray(sensor * rows, (sensor + 1) * rows),
    nulls: null,
  }));
}
