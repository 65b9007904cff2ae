/** The six queries in three dialects. Each repeat has other constants, or reads another sensor. */
import {
  DEVICES,
  deviceName,
  FIRST_TIME,
  HOUR_MS,
  LEVEL,
  ROW_MS,
  ROWS,
  SENSORS,
  timeOf,
} from "./readings.ts";

export const DATABASE = "bench";
export const TABLE = "readings";
export const TREE = "root.readings";

export type Dialect = "table" | "tree" | "duckdb";

export interface Query {
  readonly name: string;
  /** `rows` is how many each device has. */
  sql(repeat: number, rows: number): Record<Dialect, string>;
  /** Only the last column is compared, since the others depend on how ties are broken. */
  readonly hasTies?: boolean;
}

const sensor = (number: number): string => `s${number % SENSORS}`;

export const LAST: Query = {
  name: "last value of each device",
  sql: (repeat) => ({
    table: `SELECT device, last(${sensor(repeat)}) FROM ${TABLE} GROUP BY device`,
    tree: `SELECT LAST ${sensor(repeat)} FROM ${TREE}.*`,
    duckdb: `SELECT device, arg_max(${sensor(repeat)}, time) FROM ${TABLE} GROUP BY device`,
  }),
};

export const COUNT: Query = {
  name: "count",
  sql(repeat) {
    const table = `SELECT count(${sensor(repeat)}) FROM ${TABLE}`;
    const tree = `SELECT count(${sensor(repeat)}) FROM ${TREE}.* GROUP BY LEVEL = 1`;
    return { table, tree, duckdb: table };
  },
};

/** `firstSensor` gives the first of the sensors that a repeat reads. */
function hourly(name: string, firstSensor: (repeat: number) => number): Query {
  return {
    name,
    sql(repeat, rows) {
      const averages = [0, 1, 2].map((at) => `avg(${sensor(firstSensor(repeat) + at)})`).join(", ");
      const end = timeOf(rows - 1 - repeat);
      const grouped = (hour: string): string =>
        `SELECT device, ${hour} AS h, ${averages} FROM ${TABLE} WHERE time < ${end} GROUP BY 1, 2`;
      return {
        table: grouped("date_bin(1h, time)"),
        tree: `SELECT ${averages} FROM ${TREE}.* GROUP BY ([${FIRST_TIME}, ${end}), 1h) ALIGN BY DEVICE`,
        duckdb: grouped(`time // ${HOUR_MS} * ${HOUR_MS}`),
      };
    },
  };
}

function filtered(name: string, firstSensor: (repeat: number) => number): Query {
  return {
    name,
    sql(repeat) {
      const [one, other] = [sensor(firstSensor(repeat)), sensor(firstSensor(repeat) + 1)];
      const filter = `${one} > ${LEVEL + repeat / 16} AND ${other} < ${LEVEL - repeat / 32}`;
      const table = `SELECT count(*) FROM ${TABLE} WHERE ${filter}`;
      const tree = `SELECT count(${one}) FROM ${TREE}.* WHERE ${filter} ALIGN BY DEVICE`;
      return { table, tree, duckdb: table };
    },
  };
}

export const HOURLY = hourly("hourly averages of 3 columns", () => 0);
export const FILTERED = filtered("count under a filter", () => 0);

export const narrow = (devices: number): Query => ({
  name: "one device, one hour",
  sql(repeat, rows) {
    const device = deviceName((repeat * 37) % devices);
    // Among the latest rows, so that as much is in a cache however many rows there are.
    const start = timeOf(rows - ROWS + ((repeat * 977) % (ROWS - HOUR_MS / ROW_MS)));
    const hour = `time >= ${start} AND time < ${start + HOUR_MS}`;
    const sensors = Array.from({ length: SENSORS }, (_, at) => sensor(at)).join(", ");
    const table = `SELECT time, ${sensors} FROM ${TABLE} WHERE device = '${device}' AND ${hour}`;
    return { table, tree: `SELECT ${sensors} FROM ${TREE}.${device} WHERE ${hour}`, duckdb: table };
  },
});

export const NARROW = narrow(DEVICES);

export const TOP: Query = {
  name: "top 10 by value",
  hasTies: true,
  sql(repeat) {
    const by = sensor(repeat);
    const table = `SELECT time, device, ${by} FROM ${TABLE} ORDER BY ${by} DESC LIMIT 10`;
    const tree = `SELECT ${by} FROM ${TREE}.* ORDER BY ${by} DESC LIMIT 10 ALIGN BY DEVICE`;
    return { table, tree, duckdb: table };
  },
};

export const QUERIES: readonly Query[] = [LAST, COUNT, HOURLY, FILTERED, NARROW, TOP];

/** The two scans over other sensors each time, so that an isolate has none of them in its cache. */
export const ROVING_SCANS: readonly Query[] = [
  hourly(HOURLY.name, (repeat) => 3 * repeat),
  filtered(FILTERED.name, (repeat) => 2 * repeat),
];
