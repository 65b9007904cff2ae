/** Sensor-like writes that cost the client almost nothing to make. No two share a point. */
import { columnOf } from "../../core/tablet.ts";
import { BINARY_TYPE } from "../../formats/message.ts";
import { encodeTablet, joinFrames } from "../../formats/tablet/binary.ts";
import { typeCode } from "../../formats/tsfile/codes.ts";
import { frameOf } from "../../test/support/thrift.ts";
import { seeded } from "../../test/unit/tsfile/samples.ts";

export const DATABASE = "root.plant";
export const LINES_DATABASE = "plant";
export const LINES_TABLE = "pumps";
export const SENSORS = 10;
export const TABLET_ROWS = 1000;
/** Sets of readings, which take turns. A file's pages are too short to gain from the repeat. */
const VARIANTS = 16;
const ROW_MS = 1000;
const FIRST_TIME = 1.7e12;
const JSON_TYPE = "application/json";

/** Where a batch is posted, and as what. */
interface Route {
  readonly path: string;
  readonly contentType: string;
}

export interface Batch extends Route {
  readonly body: Uint8Array;
  readonly points: number;
}

/** Gives the next batch of a writer, which has a device to itself. */
export type Source = (writer: number) => Batch;

interface Readings {
  readonly name: string;
  readonly values: number[];
}

/** Two decimals, as sensors give; or every digit of a double, as a computation does. */
export type Digits = "two" | "all";

/** Each sensor drifts about its own level. */
function readings(rows: number, digits: Digits = "two"): Readings[][] {
  const random = seeded(1);
  const levels = Array.from({ length: SENSORS }, (_, sensor) => 2000 + 9000 * sensor);
  const next = (sensor: number): number => {
    levels[sensor] += random(11) - 5;
    return (levels[sensor] + (digits === "all" ? random(2 ** 32) / 2 ** 32 : 0)) / 100;
  };
  return Array.from({ length: VARIANTS }, () =>
    levels.map((_, sensor) => ({
      name: `s${sensor}`,
      values: Array.from({ length: rows }, () => next(sensor)),
    })),
  );
}

function sourceOf(
  rows: number,
  route: Route,
  encode: (device: string, start: number, variant: number) => Uint8Array,
): Source {
  const sent: number[] = [];
  return (writer) => {
    const count = sent[writer] ?? 0;
    sent[writer] = count + 1;
    const start = FIRST_TIME + count * rows * ROW_MS;
    const body = encode(`${DATABASE}.d${writer}`, start, (count + writer) % VARIANTS);
    return { ...route, body, points: rows * SENSORS };
  };
}

/** Whole seconds print far faster than milliseconds, which are too large for a small integer. */
function secondsFrom(start: number, rows: number): number[] {
  return Array.from({ length: rows }, (_, row) => (start / ROW_MS + row) | 0);
}

export function jsonTablets(rows = TABLET_ROWS, digits?: Digits): Source {
  const tails = readings(rows, digits).map((sensors) => {
    const columns = sensors.map(({ name, values }) => ({ name, type: "DOUBLE", values }));
    return Buffer.from(`],"columns":${JSON.stringify(columns)}}]}`);
  });
  return sourceOf(rows, { path: "/v1/write", contentType: JSON_TYPE }, (device, start, variant) => {
    const head = `{"tablets":[{"model":"tree","device":"${device}","aligned":true,"timestamps":[`;
    return Buffer.concat([
      Buffer.from(`${head}${secondsFrom(start, rows).join("000,")}000`),
      tails[variant],
    ]);
  });
}

export function binaryTablets(rows = TABLET_ROWS, digits?: Digits): Source {
  const variants = readings(rows, digits).map((sensors) =>
    sensors.map(({ name, values }) =>
      columnOf({ name, type: "DOUBLE", category: "FIELD" }, values),
    ),
  );
  const offsets = BigInt64Array.from({ length: rows }, (_, row) => BigInt(row * ROW_MS));
  return sourceOf(
    rows,
    { path: "/v1/write", contentType: BINARY_TYPE },
    (device, start, variant) => {
      const first = BigInt(start);
      const timestamps = offsets.map((offset) => first + offset);
      const columns = variants[variant];
      return joinFrames([
        encodeTablet({ model: "tree", device, aligned: true, timestamps, columns }),
      ]);
    },
  );
}

/** The same tablets as whole frames of `insertTablet`, plain as Python's client sends them. */
export function thriftTablets(rows = TABLET_ROWS): Source {
  const variants = readings(rows).map((sensors) => ({
    measurements: sensors.map(({ name }) => name),
    types: sensors.map(() => typeCode("DOUBLE")),
    values: Buffer.from(Float64Array.from(sensors.flatMap(({ values }) => values)).buffer).swap64(),
  }));
  const offsets = BigInt64Array.from({ length: rows }, (_, row) => BigInt(row * ROW_MS));
  return sourceOf(rows, { path: "", contentType: "" }, (prefixPath, start, variant) => {
    const first = BigInt(start);
    const timestamps = Buffer.from(offsets.map((offset) => first + offset).buffer).swap64();
    const req = {
      sessionId: 1n,
      prefixPath,
      timestamps,
      size: rows,
      isAligned: true,
      ...variants[variant],
    };
    return frameOf("insertTablet", { req });
  });
}

/** The same tablets in the body of IoTDB's REST API. */
export function restTablets(rows = TABLET_ROWS): Source {
  const tails = readings(rows).map((sensors) => {
    const columns = {
      measurements: sensors.map(({ name }) => name),
      data_types: sensors.map(() => "DOUBLE"),
      values: sensors.map(({ values }) => values),
    };
    return Buffer.from(`],${JSON.stringify(columns).slice(1)}`);
  });
  const route = { path: "/rest/v2/insertTablet", contentType: JSON_TYPE };
  return sourceOf(rows, route, (device, start, variant) => {
    const times = `${secondsFrom(start, rows).join("000,")}000`;
    const head = `{"device":"${device}","is_aligned":true,"timestamps":[${times}`;
    return Buffer.concat([Buffer.from(head), tails[variant]]);
  });
}

/** The same tablets in InfluxDB's line protocol, a line for each row. */
export function lines(rows = TABLET_ROWS): Source {
  const fields = readings(rows).map((sensors) =>
    Array.from({ length: rows }, (_, row) =>
      sensors.map(({ name, values }) => `${name}=${values[row]}`).join(),
    ),
  );
  const route = { path: `/write?db=${LINES_DATABASE}&precision=s`, contentType: "text/plain" };
  return sourceOf(rows, route, (device, start, variant) => {
    const text = secondsFrom(start, rows).map(
      (second, row) => `${LINES_TABLE},id=${device} ${fields[variant][row]} ${second}\n`,
    );
    return Buffer.from(text.join(""), "latin1");
  });
}
