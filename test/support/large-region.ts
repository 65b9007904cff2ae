/** A region of very many files and devices, made by SQL, and what users do with it. */
import { deepEqual } from "node:assert";
import type { Model } from "../../core/tablet.ts";
import { eventually, type Service } from "./service.ts";
import type { ObjectName } from "./worker/protocol.ts";

/** The time that each file covers. */
const FILE_MS = 1000;
const ROWS_PER_STATEMENT = 50_000;
const NUMBERS =
  "WITH RECURSIVE n(i) AS (SELECT CAST(?1 AS INTEGER) UNION ALL SELECT i + 1 FROM n WHERE i < ?2)";

/** What one step cost the objects. */
export interface Cost {
  readonly rowsRead: number;
  /** Of the calls to them, both ways, and of what they stored. */
  readonly bytes: number;
  readonly calls: number;
  readonly ms: number;
}

export class LargeRegion {
  readonly #service: Service;
  readonly #model: Model;
  readonly #name: string;
  readonly #size: number;

  /** It has `size` files and as many devices, beside one that is really written to. */
  constructor(service: Service, model: Model, size: number) {
    this.#service = service;
    this.#model = model;
    this.#name = `${model}${size}`;
    this.#size = size;
  }

  get #database(): string {
    return this.#model === "tree" ? `root.${this.#name}` : this.#name;
  }

  async #sql(sql: string): Promise<unknown[][]> {
    return (await this.#service[this.#model](sql)).rows;
  }

  #write(time: number): Promise<unknown> {
    const columns = [{ name: "v", type: "INT32", category: "FIELD", values: [7] }];
    const tag = { name: "id", type: "STRING", category: "TAG", values: ["a"] };
    return this.#service.write(
      this.#model === "tree"
        ? { model: "tree", device: `${this.#database}.a`, timestamps: [time], columns }
        : {
            model: "table",
            database: this.#name,
            table: "t",
            timestamps: [time],
            columns: [tag, ...columns],
          },
    );
  }

  async #flushAt(time: number): Promise<void> {
    await this.#write(time);
    await this.#sql(`FLUSH ${this.#database}`);
  }

  /** Every record stands for the one real file, at another time, and is too large to merge. */
  async fill(): Promise<void> {
    const service = this.#service;
    await this.#flushAt(0);
    const { regions } = await service.ok("GET", "/v1/regions");
    const name = regions.find((it: { database: string }) => it.database === this.#database).region;
    const region: ObjectName = { className: "Region", name };
    const run = (sql: string, ...values: number[]) => service.objectSql(region, sql, ...values);
    await run("UPDATE files SET entry = json_set(entry, '$.file.points', 16000000)");
    const files = `INSERT INTO files (id, entry) SELECT i + 1, json_set(entry, '$.id', i + 1,
      '$.file.id', i + 1, '$.file.version', i + 1, '$.file.range.start', '' || (i * ${FILE_MS}),
      '$.file.range.end', '' || ((i + 1) * ${FILE_MS} - 1)) FROM files, n WHERE id = 1`;
    const devices =
      this.#model === "tree"
        ? `INSERT INTO devices SELECT printf('%s.d%07d', '${this.#database}', i), aligned, series,
            printf('%s%s%sd%07d', char(2), '${this.#database}', char(2), i), shape
            FROM devices, n WHERE path = '${this.#database}.a'`
        : `INSERT INTO table_devices (key, added, part, attributes)
            SELECT printf('%st%sd%07d', char(2), char(2), i), 1, 0, '[]' FROM n`;
    for (let first = 1; first <= this.#size; first += ROWS_PER_STATEMENT) {
      const last = Math.min(this.#size, first + ROWS_PER_STATEMENT - 1);
      for (const insert of [files, devices]) await run(`${NUMBERS} ${insert}`, first, last);
    }
    const total = this.#size + 1;
    await run(`UPDATE file_state SET state =
      json_set(state, '$.lastId', ${total}, '$.lastVersion', ${total}, '$.fileCount', ${total})`);
    await service.evict("Region");
    // As after an upgrade, it goes through its files once, by its alarm.
    await service.ok("GET", "/v1/regions");
    await eventually(async () => {
      const [{ done }] = await run(
        "SELECT json_extract(state, '$.older.before[0]') AS done FROM file_state",
      );
      deepEqual(Number(done) > total - 200, true);
    }, 600_000);
  }

  /** Each checks its answer. They are to be run once and in order, each on a region that has just woken. */
  steps(): Record<string, () => Promise<unknown>> {
    const service = this.#service;
    const [database, size] = [this.#database, this.#size];
    const isTree = this.#model === "tree";
    const end = (size + 1) * FILE_MS;
    const from = isTree ? `${database}.a WHERE` : `${database}.t WHERE id = 'a' AND`;
    const all = isTree ? `${database}.**` : `FROM ${database}.t`;
    const answers =
      (sql: string, pick: (rows: unknown[][]) => unknown, expected: unknown) => async () =>
        deepEqual(pick(await this.#sql(sql)), expected);
    const length = (rows: unknown[]): number => rows.length;
    const middle = Math.floor(size / 2) * FILE_MS;
    const subscription = `/v1/groups/g/subscriptions/${this.#name}`;
    const versions = async (query: string): Promise<number[]> => {
      const { files } = await service.ok("GET", `/v1/files?database=${database}&${query}`);
      return files.map(({ name }: { name: string }) => Number(name.split("-")[1]));
    };
    return {
      "a write": () => this.#write(end),
      "a flush": () => this.#flushAt(end + 1),
      "a compaction": async () => {
        for (const time of [2, 3, 4]) await this.#flushAt(end + time);
        await service.advanceClock(61_000);
        const [{ region }] = (await service.ok("GET", `/v1/files?database=${database}&limit=1`))
          .files;
        const after = `after=${region}:${size + 1}:${size + 1}`;
        await eventually(async () => deepEqual(await versions(after), [size + 5]));
      },
      "a narrow query": answers(
        `SELECT v FROM ${from} time >= ${middle} AND time < ${middle + 2500}`,
        length,
        0,
      ),
      "a last value": answers(
        `SELECT ${isTree ? "v" : "time, v"} FROM ${from} time > 0 ORDER BY time DESC LIMIT 1`,
        (rows) => rows,
        [[end + 4, 7]],
      ),
      "LIMIT 1": answers(
        isTree ? `SELECT * FROM ${all} LIMIT 1 ALIGN BY DEVICE` : `SELECT * ${all} LIMIT 1`,
        (rows) => rows[0][0],
        0,
      ),
      "SHOW DEVICES LIMIT 10": answers(`SHOW DEVICES ${all} LIMIT 10`, length, 10),
      "ten files": async () =>
        deepEqual(await versions("limit=10"), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]),
      "a new history reader": async () => {
        const source = isTree ? `'path'='${all}'` : `'database'='${database}'`;
        await this.#sql(`CREATE TOPIC ${this.#name} WITH (${source})`);
        await service.ok("PUT", subscription, {});
        const poll = { consumer: "c", maxMessages: 1, waitMs: 30_000 };
        const { messages } = await service.ok("POST", `${subscription}/poll`, poll);
        deepEqual(messages[0].tablets[0].timestamps, [0]);
        deepEqual((await service.ok("GET", subscription)).lagEntries > size, true);
      },
    };
  }

  /** Those that must go through all devices or all files. */
  wholeSteps(): Record<string, () => Promise<unknown>> {
    const all = this.#model === "tree" ? `${this.#database}.**` : `FROM ${this.#database}.t`;
    return {
      "COUNT DEVICES": async () =>
        deepEqual(await this.#sql(`COUNT DEVICES ${all}`), [[this.#size + 1]]),
      "all files": async () => {
        const headers = { Authorization: `Basic ${btoa("root:root")}` };
        const url = `${this.#service.url}/v1/files?database=${this.#database}`;
        const { body } = await fetch(url, { headers });
        // One for each file and one for the list. The reply may be more than a string can hold.
        let objects = 0;
        for await (const piece of body ?? []) {
          for (let at = piece.indexOf(123); at >= 0; at = piece.indexOf(123, at + 1)) objects++;
        }
        deepEqual(objects - 1, this.#size + 2);
      },
    };
  }

  async costOf(step: () => Promise<unknown>): Promise<Cost> {
    const service = this.#service;
    await service.evict("Region");
    await service.resetCounters();
    const start = performance.now();
    await step();
    const ms = performance.now() - start;
    const cost = { rowsRead: 0, bytes: 0, calls: 0, ms };
    for (const { rowsRead, bytes, calls } of (await service.counters()).objects) {
      cost.rowsRead += rowsRead;
      cost.bytes += bytes;
      for (const count of Object.values(calls)) cost.calls += count;
    }
    return cost;
  }
}
