/** What a query reads, counted in calls to R2 and to regions. */
import { createHash } from "node:crypto";
import { beforeAll, describe, expect, test } from "vitest";
import { sqlOn, useService } from "./support.ts";

const service = useService();

async function costOf(database, line) {
  await service().resetCounters();
  await sqlOn(service(), database).play(line);
  const { r2, objects } = await service().counters();
  const regions = objects.filter(({ className }) => className === "Region");
  const calls = (method) => regions.reduce((sum, it) => sum + (it.calls[method] ?? 0), 0);
  return {
    gets: r2.get ?? 0,
    snapshots: calls("snapshot"),
    lookups: calls("series"),
    flushes: calls("flush"),
  };
}

describe("over three files of 5 MB", () => {
  const FILES = 3;
  const ROWS = 25_000;
  const END = FILES * ROWS;
  /** Its tail, with the index. */
  const GETS_TO_OPEN = 1;
  const INDEXES = FILES * GETS_TO_OPEN;
  // The same for a time in every run, and not to be compressed.
  const noteAt = (time) =>
    createHash("shake128", { outputLength: 150 }).update(`${time}`).digest("base64");

  beforeAll(async () => {
    for (let start = 0; start < END; start += ROWS) {
      const timestamps = Array.from({ length: ROWS }, (_, at) => start + at);
      const columns = [
        { name: "note", type: "TEXT", category: "FIELD", values: timestamps.map(noteAt) },
        { name: "v", type: "INT32", category: "FIELD", values: timestamps },
      ];
      await service().write({ model: "tree", device: "root.big.d", timestamps, columns });
      await service().write({ model: "table", database: "big", table: "t", timestamps, columns });
      await service().tree("FLUSH");
    }
  });

  describe.each([
    { database: undefined, from: "root.big.d", max: "max_value" },
    { database: "big", from: "t", max: "max" },
  ])("FROM $from", ({ database, from, max }) => {
    const cachedGets = async (sql, rows) => (await costOf(database, [sql, rows])).gets;
    const gets = async (sql, rows) => {
      await service().restart();
      return cachedGets(sql, rows);
    };
    const row = (time) => [[time, noteAt(time), time]];

    test("what nothing can prune reads every file through, and then keeps it", async () => {
      const sql = `SELECT * FROM ${from} WHERE note = '${noteAt(30_000)}'`;
      expect(await gets(sql, row(30_000))).toBeGreaterThanOrEqual(INDEXES + FILES);
      expect(await cachedGets(sql, row(30_000))).toBe(0);
    });

    test.for([
      ["WHERE time = 30000", 30_000, GETS_TO_OPEN],
      ["WHERE v = 30000", 30_000, INDEXES],
      ["LIMIT 1", 0, INDEXES],
      ["ORDER BY time DESC LIMIT 1", END - 1, INDEXES],
    ])("%s reads one stretch", async ([tail, time, opening]) => {
      const sql = `SELECT * FROM ${from} ${tail}`;
      expect(await gets(sql, row(time))).toBeLessThanOrEqual(opening + 2);
    });

    test("aggregates come from the index", async () => {
      const sql = `SELECT count(note), ${max}(v) FROM ${from}`;
      expect(await gets(sql, [[END, END - 1]])).toBe(INDEXES);
    });

    test("a time outside every file reads nothing", async () => {
      expect(await gets(`SELECT * FROM ${from} WHERE time >= ${END}`, [])).toBe(0);
    });
  });
});

describe("over eight regions", () => {
  const REGIONS = 8;
  const IDS = Array.from({ length: 40 }, (_, at) => `d${at}`);
  const tablet = (id, name, type, values) => ({
    model: "tree",
    device: `root.wide.${id}`,
    timestamps: [...values.keys()],
    columns: [{ name, type, values }],
  });

  beforeAll(async () => {
    await sqlOn(service()).play(`CREATE DATABASE root.wide WITH DATA_REGION_GROUP_NUM=${REGIONS}`);
    await service().write(...IDS.map((id) => tablet(id, "v", "INT32", [1])));
    await sqlOn(service(), "wide").play(
      `CREATE DATABASE wide WITH (DATA_REGION_GROUP_NUM=${REGIONS})`,
      "CREATE TABLE t (id TAG, v INT32)",
      `INSERT INTO t VALUES ${IDS.map((id) => `(0, '${id}', 1)`)}`,
    );
  });

  test("a named device costs only its own region", async () => {
    expect(await costOf(undefined, ["SELECT v FROM root.wide.d7", [[0, 1]]])).toMatchObject({
      snapshots: 1,
      lookups: 1,
    });
    expect(await costOf("wide", ["SELECT v FROM t WHERE id = 'd7'", [[1]]])).toMatchObject({
      snapshots: 1,
    });
  });

  test("every region is asked once", async () => {
    expect(await costOf("wide", ["SELECT count(v) FROM t", [[IDS.length]]])).toMatchObject({
      snapshots: REGIONS,
    });
  });

  test("only a query of more unflushed log than an isolate may hold has regions flush", async () => {
    // 24 MB in all, and in no region enough for it to flush by itself.
    const text = "x".repeat(600_000);
    for (const id of IDS) await service().write(tablet(id, "note", "TEXT", [text]));
    const ones = IDS.map(() => 1);
    const flushes = async (sql, rows) => (await costOf(undefined, [sql, rows])).flushes;
    expect(await flushes("SELECT v FROM root.wide.d1*", [[0, ...ones.slice(0, 11)]])).toBe(0);
    const join = ["SELECT v FROM root.wide.*", [[0, ...ones]]];
    expect(await flushes(...join)).toBeGreaterThan(0);
    expect(await flushes(...join)).toBe(0);
    expect(await flushes("SELECT count(note) FROM root.wide.*", [ones])).toBe(0);
  });
});
