/** Headrace and IoTDB side by side, asked the same questions through IoTDB's REST routes. */
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { Client } from "../../support/client.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { type SharedIotdb, sharedIotdb } from "../support/iotdb.ts";

const ROWS_MAX = 1_000_000;
/** IoTDB reserves memory for each series of a query. */
const DEVICES_PER_QUERY = 50;
const DRAIN_MS = 90_000;

export const peers = {} as { service: Service; iotdb: SharedIotdb; theirs: Client; url: string };

export function startPeers(): void {
  beforeAll(async () => {
    [peers.service, peers.iotdb] = await Promise.all([startService(), sharedIotdb()]);
    peers.theirs = new Client(peers.iotdb.restUrl);
    peers.url = `127.0.0.1:${peers.iotdb.thriftPort}`;
  });
  afterAll(() => peers.service?.stop());
}

/** With a database the table dialect, and without one the tree's. */
function rest(client: Client, route: string, body: object, database?: string) {
  const base = database === undefined ? "/rest/v2" : "/rest/table/v1";
  return client.ok("POST", `${base}/${route}`, { database, ...body });
}

export async function execute(client: Client, sql: string, database?: string): Promise<void> {
  const { code, message } = await rest(client, "nonQuery", { sql }, database);
  expect(code, `${sql}: ${message}`).toBe(200);
}

/** IoTDB's REST service gives a DATE as yyyymmdd, and a BLOB as if it were text. */
function asIotdbSpells(type: string, cell: unknown) {
  if (typeof cell !== "string") return cell;
  if (type === "DATE") return Number(cell.replaceAll("-", ""));
  const isHex = type === "BLOB" && cell.startsWith("0x");
  return isHex ? String(Buffer.from(cell.slice(2), "hex")) : cell;
}

/** The result's columns by name. The two differ in the order of a tree's columns. */
export async function query(client: Client, sql: string, database?: string) {
  const reply = await rest(client, "query", { sql, row_limit: ROWS_MAX }, database);
  if (reply.code !== undefined) throw new Error(`${sql} gave ${reply.code}: ${reply.message}`);
  const names: string[] = reply.expressions ?? reply.column_names ?? [];
  const columns = names.map((name, at) => {
    const cells = database === undefined ? reply.values[at] : reply.values.map((row) => row[at]);
    return [name, (cells ?? []).map((cell) => asIotdbSpells(reply.data_types?.[at], cell))];
  });
  return Object.fromEntries(reply.timestamps ? [["Time", reply.timestamps], ...columns] : columns);
}

/** Gives the result, so that the caller can check that it is not empty. */
export async function expectSameResult(sql: string, database?: string) {
  const [ours, theirs] = await Promise.all(
    [peers.service, peers.theirs].map((client) => query(client, sql, database)),
  );
  expect(theirs, sql).toEqual(ours);
  return theirs;
}

/** The shared IoTDB has room for only so many regions. The database may be gone already. */
export function dropAfterTest(database: string): void {
  const dialect = database.startsWith("root.") ? undefined : "";
  const sql = `DROP DATABASE ${database}`;
  onTestFinished(async () => void (await rest(peers.theirs, "nonQuery", { sql }, dialect)));
}

const pairs = (attributes) => Object.entries(attributes).map(([key, to]) => `'${key}'='${to}'`);

/** A pipe of one database, which lasts for the test. A tree's name starts with `root.`. */
export async function createPipe(database: string, source = {}, sink = {}) {
  const isTree = database.startsWith("root.");
  const name = database.replace(".", "_");
  dropAfterTest(database);
  const run = isTree ? peers.service.tree : peers.service.table;
  const selection = isTree ? { path: `${database}.**` } : { "database-name": database };
  await run(`CREATE PIPE ${name} WITH SOURCE (${pairs({ ...selection, ...source })})
    WITH SINK (${pairs({ "node-urls": peers.url, ...sink })})`);
  onTestFinished(async () => void (await run(`DROP PIPE IF EXISTS ${name}`)));
  const state = () => peers.service.ok("GET", `/v1/pipes/${name}`);
  const reaches = (wanted) =>
    eventually(async () => {
      const now = await state();
      expect(now, JSON.stringify(now)).toMatchObject(wanted);
    }, DRAIN_MS);
  return {
    name,
    state,
    reaches,
    drained: (parked = 0) => reaches({ remainingEvents: 0, parked }),
    parked: async () => (await peers.service.ok("GET", `/v1/pipes/${name}/parked`)).messages,
  };
}

const CELLS = {
  BOOLEAN: [true, false],
  INT32: [-(2 ** 31), 2 ** 31 - 1, 0],
  INT64: [-(2n ** 63n), 2n ** 63n - 1n, 2n ** 53n + 1n],
  FLOAT: [1.5, "NaN", -0.25, "Infinity"],
  DOUBLE: [Math.PI, "NaN", 5e-324, "-Infinity"],
  TEXT: ["", "风机 😀", "it's"],
  STRING: ["größe", "", "long ".repeat(20)],
  BLOB: ["AAF/", "", "yv66vg=="],
  DATE: ["1000-01-01", "2026-02-28", "9999-12-31"],
  TIMESTAMP: [0, 1_700_000_000_123, -5],
};

/** A column of every type, with edge values and nulls. Another `shift` gives other cells. */
export function everyType(rows: number, shift: number) {
  return Object.entries(CELLS).map(([type, cells], column) => ({
    name: type === "DOUBLE" ? "温度" : `v_${type.toLowerCase()}`,
    type,
    values: Array.from({ length: rows }, (_, row) =>
      (row + column + shift) % 5 === 0 ? null : cells[(row + shift) % cells.length],
    ),
  }));
}

const TAGS = ["p1", null, "", "北京.a`b"];

/** Rows at `timestamps` for each of some devices, aligned and not, or tagged in awkward ways. */
export function sampleTablets(database: string, timestamps: number[], shift: number, devices = 4) {
  return Array.from({ length: devices }, (_, at) => {
    const columns = everyType(timestamps.length, shift + at);
    if (database.startsWith("root.")) {
      const node = ["p1", "风机", "`a.b`", "`7`"][at] ?? `line.d${at}`;
      const device = `${database}.${node}`;
      return { model: "tree", device, aligned: at % 2 === 1, timestamps, columns };
    }
    const tag = (name, value) => ({
      name,
      type: "STRING",
      category: "TAG",
      values: timestamps.map(() => value),
    });
    const tags = [tag("site", at < TAGS.length ? TAGS[at] : `s${at}`), tag("unit", TAGS[at % 3])];
    const fields = columns.map((column) => ({ ...column, category: "FIELD" }));
    return { model: "table", database, table: "t", timestamps, columns: [...tags, ...fields] };
  });
}

/** Compares all that `sampleTablets` wrote, and gives the number of rows. */
export async function expectSameSamples(database: string): Promise<number> {
  if (database.startsWith("root.")) {
    const { rows } = await peers.service.tree(`SHOW DEVICES ${database}.**`);
    const times = new Set();
    for (let at = 0; at < rows.length; at += DEVICES_PER_QUERY) {
      const devices = rows.slice(at, at + DEVICES_PER_QUERY).map(([device]) => device);
      for (const time of (await expectSameResult(`SELECT * FROM ${devices}`)).Time) times.add(time);
    }
    return times.size;
  }
  const names = everyType(0, 0).map(({ name }) => `"${name}"`);
  const sql = `SELECT time, site, unit, ${names} FROM t ORDER BY site, unit, time`;
  return (await expectSameResult(sql, database)).time.length;
}
