import fc from "fast-check";
import { expect, test } from "vitest";
import { TIME_MAX, TIME_MIN } from "../../../core/time.ts";
import { refusal, SEEDED } from "../formats/support.ts";
import { tableTablet, treeTablet } from "../processors/support.ts";
import { batchOf, fieldCells, insert, MemoryBucket, openSink, tabletsIn } from "./support.ts";

const DAY = 86_400_000;
const rows = (times, value = 1, table = undefined) =>
  tableTablet(times, { v: ["INT32", times.map(() => value)] }, table);
const deletion = (position) => ({
  type: "change",
  position,
  change: {
    kind: "delete",
    database: "farm",
    deletion: {
      model: "table",
      database: "farm",
      table: "pumps",
      clauses: [{ tags: [], range: { start: "1", end: "1" } }],
    },
  },
});

async function lakeOf(events, ...setting) {
  const bucket = new MemoryBucket();
  await openSink(bucket, ...setting).send(batchOf(...events));
  return bucket;
}

const cellsAt = async (bucket, key) => fieldCells(await tabletsIn(bucket.objects.get(key)));
const textAt = (bucket, key) => new TextDecoder().decode(bucket.objects.get(key));

test("a batch becomes one file for each table and date, named after its first event there", async () => {
  const events = [insert("1", rows([5, 6])), insert("2", rows([DAY, 5], 2), rows([7], 3, "fans"))];
  const bucket = await lakeOf(events, { prefix: "/plant//raw" });
  const files = await Promise.all(bucket.keys().map(async (k) => [k, await cellsAt(bucket, k)]));
  expect(Object.fromEntries(files)).toEqual({
    "plant/raw/database=farm/table=fans/date=1970-01-01/part-s~2-00000.tsfile": [["v", 7n, 3]],
    "plant/raw/database=farm/table=pumps/date=1970-01-01/part-s~1-00000.tsfile": [
      ["v", 5n, 2],
      ["v", 6n, 1],
    ],
    "plant/raw/database=farm/table=pumps/date=1970-01-02/part-s~2-00000.tsfile": [
      ["v", BigInt(DAY), 2],
    ],
  });
});

test("tree devices share the files of their database", async () => {
  const at = (device) => treeTablet([1], { s: ["INT32", [1]] }, device);
  const events = [insert("1", at("root.farm.p1"), at("root.farm.a.b"), at("root.`x.y`"))];
  expect((await lakeOf(events, { format: "Parquet" }, "tree")).keys()).toEqual([
    "database=root.%60x.y%60/date=1970-01-01/part-s~1-00000.parquet",
    "database=root.farm/date=1970-01-01/part-s~1-00000.parquet",
  ]);
});

test.for([
  ["ms", [-DAY - 1, -DAY, -1, 0], ["1969-12-30", "1969-12-31", "1970-01-01"]],
  ["us", [DAY * 1000 - 1], ["1970-01-01"]],
  ["ns", [TIME_MIN, TIME_MAX], ["1677-09-21", "2262-04-11"]],
  ["ms", [TIME_MIN, 253_402_300_799_999, TIME_MAX], ["9999-12-31", "__HIVE_DEFAULT_PARTITION__"]],
])("case %#: dates are UTC's, in the deployment's precision", async ([precision, times, dates]) => {
  const bucket = await lakeOf([insert("1", rows(times))], {}, "table", precision);
  expect(bucket.keys().map((key) => /date=([^/]*)/.exec(key)[1])).toEqual(dates);
  const cells = await Promise.all(bucket.keys().map((key) => cellsAt(bucket, key)));
  expect(cells.flat()).toHaveLength(times.length);
});

test("any table's name stays one level of a key that R2 takes, and no two share it", async () => {
  const long = "温".repeat(254);
  const names = ["../x", "a/date=1", "a%2fb", "a/b", "a b\n", "😀", `${long}a`, `${long}b`];
  const events = [insert("1", ...names.map((name) => rows([1], 1, name)))];
  const keys = (await lakeOf(events, { prefix: "p".repeat(255) })).keys();
  expect(keys).toHaveLength(names.length);
  for (const key of keys) {
    expect(key).toMatch(/^p+\/database=farm\/table=[\w.%~-]{1,200}\/date=1970-01-01\/[^/]+$/);
  }
  const decoded = keys.map((key) => decodeURIComponent(/table=([^/]*)/.exec(key)[1]));
  expect(decoded).toEqual(expect.arrayContaining(names.slice(0, -2)));
});

test("a column that changes type starts a new file", async () => {
  const text = tableTablet([1], { v: ["TEXT", ["x"]] });
  const bucket = await lakeOf([insert("1", rows([1]), text), insert("2", rows([1], 2))]);
  const cells = await Promise.all(bucket.keys().map((key) => cellsAt(bucket, key)));
  expect(cells).toEqual([[["v", 1n, 1]], [["v", 1n, "x"]], [["v", 1n, 2]]]);
});

test("the parts of an event sort after it and before the next", async () => {
  const bucket = new MemoryBucket();
  const positions = ["1", "1.0", "1.0.1", "1.1", "2"];
  for (const position of positions)
    await openSink(bucket).send(batchOf(insert(position, rows([1]))));
  expect(bucket.keys().map((key) => /~(.*)-/.exec(key)[1])).toEqual(positions);
});

test("a deletion is recorded between the files before and after it", async () => {
  const bucket = await lakeOf([insert("1", rows([1])), deletion("2"), insert("3", rows([1], 2))]);
  const [record, ...data] = bucket.keys();
  expect(record).toBe("_changes/part-s~2-00000.json");
  expect(data.map((key) => key.split("~")[1])).toEqual(["1-00000.tsfile", "3-00000.tsfile"]);
  expect(JSON.parse(textAt(bucket, record))).toMatchObject({
    type: "delete",
    version: "2-00000",
    sql: [expect.stringMatching(/^DELETE FROM .*pumps/)],
    change: deletion("2").change,
  });
});

test("a new user is recorded without the password's verifier", async () => {
  const change = { kind: "create-user", name: "ana", verifier: "pbkdf2-secret" };
  const bucket = await lakeOf([{ type: "change", position: "1", change }]);
  expect(textAt(bucket, bucket.keys()[0])).toMatch(/"type":"auth".*CREATE USER/);
  expect(textAt(bucket, bucket.keys()[0])).not.toContain("secret");
});

test("however failed attempts grouped the events, each point ends up in the lake once", async () => {
  const attempt = fc.record({
    size: fc.integer({ min: 1, max: 5 }),
    puts: fc.option(fc.nat(3), { freq: 2 }),
    /** The task crashes afterwards, and has stored its progress only up to so many batches ago. */
    forgets: fc.option(fc.nat(3), { freq: 2 }),
  });
  const days = fc.array(fc.subarray([0, 1, 2], { minLength: 1 }), { minLength: 1, maxLength: 9 });
  const property = fc.asyncProperty(days, fc.array(attempt), async (eventDays, attempts) => {
    const tablets = eventDays.map((own, at) =>
      rows(
        own.map((day) => day * DAY + at),
        at,
      ),
    );
    const events = tablets.map((tablet, at) => insert(`${at}`, tablet));
    const bucket = new MemoryBucket();
    let sink = openSink(bucket);
    const progress = [0];
    for (let turn = 0; progress.at(-1) < events.length; turn++) {
      const { size = 3, puts = null, forgets = null } = attempts[turn] ?? {};
      const done = progress.at(-1);
      bucket.putsLeft = puts ?? Number.POSITIVE_INFINITY;
      await sink.send(batchOf(...events.slice(done, done + size))).then(
        () => progress.push(done + size),
        (error) => expect(error.message).toBe("R2 is down"),
      );
      if (forgets === null) continue;
      progress.length = Math.max(1, progress.length - forgets);
      sink = openSink(bucket);
    }
    const cells = await Promise.all(bucket.keys().map((key) => cellsAt(bucket, key)));
    expect(cells.flat().sort()).toEqual(fieldCells(tablets).sort());
  });
  await fc.assert(property, { ...SEEDED, numRuns: 120 });
});

test("a retry goes on where the failure was, so a batch of many dates gets to its end", async () => {
  const bucket = new MemoryBucket();
  const sink = openSink(bucket);
  const batch = batchOf(insert("1", rows(Array.from({ length: 20 }, (_, day) => day * DAY))));
  bucket.putsLeft = 12;
  await expect(sink.send(batch)).rejects.toThrow("R2 is down");
  bucket.putsLeft = 8;
  await sink.send(batch);
  expect(bucket.keys()).toHaveLength(20);
});

test("a steady stream lists a directory once", async () => {
  const bucket = new MemoryBucket();
  const sink = openSink(bucket);
  for (const position of "1234") await sink.send(batchOf(insert(position, rows([1]))));
  expect(bucket.calls).toEqual({ put: 4, list: 1 });
});

test.for([
  ["format", "csv", "tsfile, parquet"],
  ["binding", "FILES", "own files"],
  ["sink.binding", "OTHER", "not open to plugins"],
  ["prefix", "a/../b", '".." as a level'],
  ["prefix", "a\nb", "control character"],
  ["prefix", "é".repeat(128), "at most 255 bytes"],
])("case %#: a bad attribute is refused by its key", ([key, value, cause]) => {
  expect(refusal(() => openSink(new MemoryBucket(), { [key]: value }))).toEqual({
    code: "INVALID_ATTRIBUTE",
    message: expect.stringContaining(cause),
    details: { key },
  });
});
