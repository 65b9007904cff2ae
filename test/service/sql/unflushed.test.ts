/** What a region sends a query of its unflushed log, and what an isolate keeps between queries. */
import { expect, test } from "vitest";
import { sqlOn, useService } from "./support.ts";

const service = useService();
const MEGABYTE_OF_TEXT = count(2, () => "x".repeat(500_000));

function count(length, value) {
  return Array.from({ length }, (_, at) => value(at));
}

/** A region sends a large log only once the query has found room for it, at a second call. */
async function callsFor(database, sql, rows) {
  await service().resetCounters();
  await sqlOn(service(), database).play([sql, rows]);
  const { objects } = await service().counters();
  const calls = (method) => objects.reduce((sum, it) => sum + (it.calls[method] ?? 0), 0);
  return {
    snapshots: calls("snapshot"),
    flushes: calls("flush"),
    others: calls("attributes") + calls("regions"),
  };
}

const notes = (start) => ({
  timestamps: [start, start + 1],
  columns: [{ name: "note", type: "TEXT", category: "FIELD", values: MEGABYTE_OF_TEXT }],
});

test("a query gets only the entries of its table and its time, in one call", async () => {
  for (const start of [0, 10, 20]) {
    await service().write({ model: "table", database: "logs", table: "large", ...notes(start) });
  }
  await sqlOn(service(), "logs").play(
    "CREATE TABLE small (id TAG, place ATTRIBUTE, v INT32)",
    "INSERT INTO small(time, id, v) VALUES (5, 'a', 1)",
    "INSERT INTO small(time, id, place) VALUES (900, 'a', 'roof')",
    ["SELECT count(*) FROM large", [[6]]],
  );
  const once = { snapshots: 1, flushes: 0, others: 0 };
  expect(
    await callsFor("logs", "SELECT place, v FROM small WHERE time < 10", [["roof", 1]]),
  ).toEqual(once);
  expect(await callsFor("logs", "SELECT count(*) FROM large WHERE time > 15", [[2]])).toEqual(once);
  expect(await callsFor("logs", "SELECT count(*) FROM large", [[6]])).toEqual({
    ...once,
    snapshots: 2,
  });
});

test("a query gets only the entries of its tree devices", async () => {
  for (const id of ["a", "b", "c"])
    await service().write({ model: "tree", device: `root.logs.${id}`, ...notes(0) });
  const snapshots = async (from, rows) =>
    (await callsFor(undefined, `SELECT count(note) FROM ${from}`, rows)).snapshots;
  expect(await snapshots("root.logs.b", [[2]])).toBe(1);
  expect(await snapshots("root.logs.*", [[2, 2, 2]])).toBe(2);
});

test("the room for a log is given back, by queries that end early too", async () => {
  for (const start of [0, 10, 20, 30, 40]) {
    await service().write({ model: "table", database: "room", table: "t", ...notes(start) });
  }
  for (const _ of count(4, () => {})) {
    expect(await callsFor("room", "SELECT time FROM t LIMIT 1", [[0]])).toMatchObject({
      flushes: 0,
    });
  }
});

test("what an isolate keeps of a region never hides a change", async () => {
  const { play } = sqlOn(service(), "kept");
  const seen = (...rows) => ["SELECT id, place, v FROM t ORDER BY id", rows];
  await play(
    "CREATE DATABASE kept",
    "CREATE TABLE t (id TAG, place ATTRIBUTE, v INT32)",
    "INSERT INTO t VALUES (1, 'a', 'roof', 1)",
    "FLUSH",
    seen(["a", "roof", 1]),
    "INSERT INTO t VALUES (1, 'a', 'cellar', 2), (1, 'b', null, 3)",
    seen(["a", "cellar", 2], ["b", null, 3]),
    "FLUSH",
    seen(["a", "cellar", 2], ["b", null, 3]),
    "DELETE FROM t WHERE id = 'a'",
    seen(["b", null, 3]),
    "COMPACT",
    seen(["b", null, 3]),
    "ALTER TABLE t SET PROPERTIES TTL=1000",
    seen(),
  );
});

test("the devices of all regions come in one order, flushed or not", async () => {
  const ids = count(60, (at) => `d\n${String(at).padStart(2, "0")}`);
  const insert = (some, time) =>
    `INSERT INTO t VALUES ${some.map((id) => `(${time}, '${id}', 'é${id}', 1)`)}`;
  await sqlOn(service(), "spread").play(
    "CREATE DATABASE spread WITH (DATA_REGION_GROUP_NUM=4)",
    "CREATE TABLE t (id TAG, place ATTRIBUTE, v INT32)",
    insert(ids.filter((_, at) => at % 3 > 0).reverse(), 1),
    "FLUSH",
    insert(
      ids.filter((_, at) => at % 3 < 2),
      1,
    ),
    ["SELECT id, place FROM t", ids.map((id) => [id, `é${id}`])],
  );
});
