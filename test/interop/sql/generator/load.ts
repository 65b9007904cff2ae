/** The statements that put a dataset into each engine. */
import type { Question } from "../engines/engine.ts";
import {
  type Change,
  type Dataset,
  type Device,
  FIELD_NAMES,
  FIELDS,
  finalRows,
  quoted,
  type Row,
} from "./dataset.ts";

const TABLES = ["m", "e", "edge"];
const REGIONS = 3;
/** IoTDB would otherwise keep a file for each week. */
const PARTITION_MS = 10 * 365 * 86_400_000;
const DUCKDB_TYPES: Record<string, string> = {
  INT32: "INTEGER",
  INT64: "BIGINT",
  TIMESTAMP: "BIGINT",
};

export interface Load {
  /** Removes what an earlier load left, and is refused if there is none. */
  drop: Question[];
  schema: Question[];
  generations: Question[][];
  flush: Question[];
  compact: Question[];
}

/** The table database is `database`, and the tree's is `root.<database>`. */
export function loadOf(dataset: Dataset, database: string, engine: "iotdb" | "headrace"): Load {
  const root = `root.${database}`;
  const tree = (sql: string): Question => ({ dialect: "tree", sql });
  const table = (sql: string): Question => ({ dialect: "table", sql });
  const both = (verb: string): Question[] => [
    tree(`${verb} ${root}`),
    table(`${verb} ${database}`),
  ];
  const property =
    engine === "iotdb"
      ? `TIME_PARTITION_INTERVAL=${PARTITION_MS}`
      : `DATA_REGION_GROUP_NUM=${REGIONS}`;
  const fields = FIELD_NAMES.map((name) => `${name} ${FIELDS[name]} FIELD`).join(", ");
  return {
    drop: both("DROP DATABASE"),
    schema: [
      tree(`CREATE DATABASE ${root} WITH ${property}`),
      table(`CREATE DATABASE ${database} WITH (${property})`),
      ...TABLES.map((name) =>
        table(
          `CREATE TABLE ${database}.${name} (site STRING TAG, id STRING TAG, model STRING ATTRIBUTE, ${fields})`,
        ),
      ),
      ...dataset.devices.flatMap((device) => treeSchema(device, root)).map(tree),
    ],
    generations: dataset.generations.map((changes) =>
      changes.flatMap((change) => [
        tree(treeChange(change, root)),
        table(tableChange(change, database)),
      ]),
    ),
    flush: both("FLUSH"),
    compact: both("COMPACT"),
  };
}

function treeSchema({ path, fields, isAligned, site, model }: Device, root: string): string[] {
  const device = `${root}.${path}`;
  const series = isAligned
    ? [`CREATE ALIGNED TIMESERIES ${device}(${fields.map((name) => `${name} ${FIELDS[name]}`)})`]
    : fields.map((name) => `CREATE TIMESERIES ${device}.${name} WITH DATATYPE=${FIELDS[name]}`);
  const tags = Object.entries({ site, kind: model }).filter(([, value]) => value !== null);
  if (!path.startsWith("plant")) return series;
  const list = tags.map(([key, value]) => `${key}=${quoted(value)}`);
  return [
    ...series,
    ...["l", "d"].map((name) => `ALTER TIMESERIES ${device}.${name} ADD TAGS ${list}`),
  ];
}

function tuples(rows: Row[], names: Device["fields"], keys: string[] = []): string {
  return rows
    .map(({ time, values }) => `(${[time, ...keys, ...names.map((it) => values[it] ?? "null")]})`)
    .join(",");
}

function keysOf({ site, id, model }: Device): string[] {
  return [site, id, model].map(quoted);
}

function treeChange(change: Change, root: string): string {
  const { path, fields, isAligned } = change.device;
  if (change.kind === "delete") {
    return `DELETE FROM ${root}.${path}.* WHERE time >= ${change.from} AND time <= ${change.to}`;
  }
  const values = `${isAligned ? "ALIGNED " : ""}VALUES ${tuples(change.rows, fields)}`;
  return `INSERT INTO ${root}.${path}(time,${fields}) ${values}`;
}

function tableChange(change: Change, database: string): string {
  const { table, fields, id } = change.device;
  if (change.kind === "delete") {
    const device = id === null ? "id IS NULL" : `id = ${quoted(id)}`;
    return `DELETE FROM ${database}.${table} WHERE ${device} AND time >= ${change.from} AND time <= ${change.to}`;
  }
  const values = tuples(change.rows, fields, keysOf(change.device));
  return `INSERT INTO ${database}.${table}(time,site,id,model,${fields}) VALUES ${values}`;
}

/** DuckDB gets the final rows alone, with times as integers. */
export function duckdbLoad(dataset: Dataset, database: string): Question[] {
  const fields = FIELD_NAMES.map((name) => `${name} ${DUCKDB_TYPES[FIELDS[name]] ?? FIELDS[name]}`);
  const inserts = dataset.devices.flatMap((device) => {
    const values = tuples(finalRows(dataset, device), FIELD_NAMES, keysOf(device));
    const portable = values.replace(/X('\w*')/g, "from_hex($1)");
    return values === "" ? [] : [`INSERT INTO ${database}.${device.table} VALUES ${portable}`];
  });
  return [
    `DROP SCHEMA IF EXISTS ${database} CASCADE`,
    `CREATE SCHEMA ${database}`,
    ...TABLES.map(
      (name) =>
        `CREATE TABLE ${database}.${name} (time BIGINT, site TEXT, id TEXT, model TEXT, ${fields})`,
    ),
    ...inserts,
  ].map((sql) => ({ dialect: "table", sql }));
}
