import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { formatDate } from "../../../core/calendar.ts";
import { cellAt, DATA_TYPES } from "../../../core/tablet.ts";
import { TIME_MAX, TIME_MIN } from "../../../core/time.ts";
import { eventually, startService } from "../../support/service.ts";
import { VALUES } from "../../unit/formats/support.ts";
import { pointsOf, tableTablet, treeTablet } from "../../unit/processors/support.ts";
import { batchOf, insert, MemoryBucket, openSink } from "../../unit/r2-sink/support.ts";
import { pythonWith, run } from "../support/tools.ts";

const READ = fileURLToPath(new URL("read.py", import.meta.url));
const MANUAL = new URL("../../../docs/guides/lake.md", import.meta.url);
const ROWS = 400;
const START_MS = 1_767_225_600_000n;

let python: string;
beforeAll(async () => {
  python = await pythonWith("lake", ["pyarrow==27.0.0", "duckdb==2.0.1"]);
});

/** Sends each list of tablets as a batch, and copies the bucket to `lake/` in a new directory. */
async function land(batches, dialect, precision = "ms") {
  const bucket = new MemoryBucket();
  const sink = openSink(bucket, { format: "parquet", prefix: "lake" }, dialect, precision);
  for (const [at, tablets] of batches.entries())
    await sink.send(batchOf(insert(`${at}`, ...tablets)));
  return copyOut(bucket.objects);
}

async function copyOut(objects) {
  const directory = await mkdtemp(join(tmpdir(), "headrace-lake-"));
  onTestFinished(() => rm(directory, { recursive: true, force: true }));
  for (const [key, bytes] of objects) {
    await mkdir(dirname(join(directory, key)), { recursive: true });
    await writeFile(join(directory, key), bytes);
  }
  return directory;
}

async function read(reader, cwd, sql = "FROM read_parquet('lake/**/*.parquet')") {
  const output = await run(python, [READ, reader, reader === "duckdb" ? sql : "lake"], { cwd });
  const { types, rows } = JSON.parse(output);
  const records = rows.map((row) =>
    Object.fromEntries(row.map((cell, at) => [types[at][0], cell])),
  );
  return { types: Object.fromEntries(types), records };
}

const manualsQuery = async () => /```sql\n(SELECT[^`]*)```/.exec(await readFile(MANUAL, "utf8"))[1];

/** As read.py spells a value. */
function spell(type, value) {
  if (value === null) return null;
  if (type === "DATE") return formatDate(value);
  if (type === "BLOB") return Buffer.from(value).toString("hex");
  if (type !== "FLOAT" && type !== "DOUBLE") return String(value);
  return Number.isNaN(value)
    ? "NaN"
    : Buffer.from(Float64Array.of(value).buffer).reverse().toString("hex");
}

const sorted = (records) =>
  records.map((record) => JSON.stringify(Object.entries(record).sort())).sort();

/** A column of random values, and one of few values, which the writer makes a dictionary of. */
function everyType(precision) {
  const floats = [0, -0, Number.NaN, Number.POSITIVE_INFINITY];
  // DuckDB counts microseconds, and takes the extremes for infinity.
  const instants =
    precision === "ms" ? fc.bigInt(-(2n ** 50n), 2n ** 50n) : fc.bigInt(-(2n ** 62n), 2n ** 62n);
  const few = { FLOAT: floats, DOUBLE: floats, INT64: [TIME_MIN, TIME_MAX, 0n] };
  const sample = (cell, numRuns) => fc.sample(cell, { seed: 20261225, numRuns });
  return Object.fromEntries(
    DATA_TYPES.flatMap((type) => {
      const value = type === "TIMESTAMP" ? instants : VALUES[type];
      const repeated = fc.constantFrom(...(few[type] ?? sample(value, 3)));
      return [
        [`any_${type.toLowerCase()}`, [type, sample(fc.option(value), ROWS)]],
        [`few_${type.toLowerCase()}`, [type, sample(fc.option(repeated), ROWS)]],
      ];
    }),
  );
}

/** Over two dates, and with digits down to the last. */
function timesIn(precision) {
  const perMs = { ms: 1n, us: 1000n, ns: 1_000_000n }[precision];
  return Array.from(
    { length: ROWS },
    (_, row) => (START_MS + BigInt(row) * 300_000n) * perMs + BigInt(row),
  );
}

describe.for(["pyarrow", "duckdb"])("%s", (reader) => {
  test.for(["ms", "us", "ns"])("reads back a table of every type, in %s", async (precision) => {
    const times = timesIn(precision);
    const ids = times.map((_, row) => ["a", "温/%", null][row % 3]);
    const own = {
      id: ["STRING", ids, "TAG"],
      model: ["STRING", ids.map((id) => id && `of ${id}`), "ATTRIBUTE"],
    };
    const tablet = tableTablet(times, { ...own, ...everyType(precision) }, "a/b=温 %41");
    const { types, records } = await read(reader, await land([[tablet]], "table", precision));
    const expected = times.map((time, row) => ({
      ...Object.fromEntries(tablet.columns.map((c) => [c.name, spell(c.type, cellAt(c, row))])),
      // DuckDB gives milliseconds as microseconds.
      ...(reader === "duckdb" && precision === "ms"
        ? inMicroseconds(tablet, row)
        : { time: `${time}` }),
      _version: "0-00000",
      database: "farm",
      table: tablet.table,
      date: row < 288 ? "2026-01-01" : "2026-01-02",
    }));
    expect(sorted(records)).toEqual(sorted(expected));
    expect(types).toMatchObject({
      time: expect.stringMatching(precision === "ns" ? /^timestamp\[ns\]$/ : /^timestamp\[.s, tz=/),
      any_boolean: "bool",
      any_int32: "int32",
      any_int64: "int64",
      any_float: "float",
      any_double: "double",
      any_text: "string",
      any_date: "date32[day]",
      any_blob: "binary",
    });
  });

  test("reads back a tree of every type, a row for each point", async () => {
    const tablets = ["root.farm.p1", "root.farm.a.`b.c`"].map((device) =>
      treeTablet(timesIn("ns"), everyType("ns"), device),
    );
    const { records } = await read(reader, await land([tablets], "tree", "ns"));
    const points = records.map(({ device, measurement, time, type, ...rest }) => ({
      series: `${device}.${measurement}`,
      time,
      type,
      values: Object.entries(rest)
        .filter(([name, cell]) => name.startsWith("value_") && cell !== null)
        .map(([, cell]) => cell),
    }));
    const expected = pointsOf(tablets).map(({ series, time, type, value }) => ({
      series,
      time: `${time}`,
      type,
      values: [spell(type, value)],
    }));
    expect(sorted(points)).toEqual(sorted(expected));
  });

  test("keeps columns apart from the partitions' keys, and takes odd names", async () => {
    const names = ["date", "date_", "table", "_version", "__proto__", "a.b", "温"];
    const columns = Object.fromEntries(names.map((name, at) => [name, ["INT32", [at]]]));
    const { records } = await read(reader, await land([[tableTablet([1], columns)]], "table"));
    const spelled = ["date_", "date__", "table_", "_version_", "__proto__", "a.b", "温"];
    expect(spelled.map((name) => records[0][name])).toEqual(names.map((_, at) => `${at}`));
  });
});

function inMicroseconds({ timestamps, columns }, row) {
  const instants = columns
    .filter(({ type }) => type === "TIMESTAMP")
    .map((c) => [c.name, cellAt(c, row)]);
  return Object.fromEntries(
    [["time", timestamps[row]], ...instants].map(([name, ms]) => [
      name,
      ms === null ? null : `${ms * 1000n}`,
    ]),
  );
}

test("pyarrow reads times at both ends of 64 bits", async () => {
  const times = [TIME_MIN, -(2n ** 62n), 2n ** 62n + 1n, TIME_MAX, 0n];
  const tablet = tableTablet(times, { v: ["INT32", times.map(() => 1)] });
  const { records } = await read("pyarrow", await land([[tablet]], "table"));
  expect(records.map(({ time, date }) => [time, date]).sort()).toEqual(
    times.map((time) => [`${time}`, time === 0n ? "1970-01-01" : null]).sort(),
  );
});

test("DuckDB reads a file of several row groups", async () => {
  const times = Array.from({ length: 300_000 }, (_, row) => row);
  const directory = await land([[treeTablet(times, { s: ["INT32", times] })]], "tree");
  const sql = `SELECT count(*) AS n, count(DISTINCT time) AS times, bool_and(epoch_ms(time) = value_integer) AS equal
    FROM 'lake/**/*.parquet'`;
  expect((await read("duckdb", directory, sql)).records).toEqual([
    { n: "300000", times: "300000", equal: "1" },
  ]);
});

test("the manual's query settles overwrites, across a new column", async () => {
  const sql = await manualsQuery();
  const write = (times, columns) => [
    tableTablet(times, { id: ["STRING", times.map(() => "a"), "TAG"], ...columns }),
  ];
  const batches = [
    write([1, 2, 1], { flow: ["INT32", [9, 2, 1]] }),
    write([1, 2], { flow: ["INT32", [null, 3]], head: ["INT32", [4, null]] }),
  ];
  expect((await read("duckdb", await land(batches, "table"), sql)).records).toEqual([
    { time: "1000", id: "a", flow: "1", head: "4" },
    { time: "2000", id: "a", flow: "3", head: null },
  ]);
});

test("DuckDB's answer from a running pipe's lake equals the service's own", async () => {
  const service = await startService();
  onTestFinished(() => service.stop());
  const write = (round) => {
    const rows = Array.from({ length: 2000 }, (_, row) => row * (round + 1));
    const columns = [
      { name: "id", type: "STRING", category: "TAG", values: rows.map((row) => `p${row % 7}`) },
      {
        name: "flow",
        type: "INT64",
        values: rows.map((row) => (row % 5 === round ? null : TIME_MAX - BigInt(row + round))),
      },
      { name: "head", type: "INT32", values: rows.map(() => round) },
    ];
    const timestamps = rows.map((row) => row * 60_000);
    return service.write({ model: "table", database: "farm", table: "pumps", timestamps, columns });
  };
  await service.table("CREATE DATABASE farm WITH (DATA_REGION_GROUP_NUM=2)");
  await write(0);
  await service.table("FLUSH");
  await service.table(
    "CREATE PIPE lake WITH SINK ('sink'='r2-sink', 'format'='parquet', 'prefix'='lake')",
  );
  for (const round of [1, 2]) {
    await write(round);
    await eventually(
      async () =>
        expect(await service.ok("GET", "/v1/pipes/lake")).toMatchObject({ remainingEvents: 0 }),
      60_000,
    );
  }
  const objects = new Map();
  for (const key of await service.bucketKeys("LAKE"))
    objects.set(key, await service.readObject(key, "LAKE"));
  const { records } = await read("duckdb", await copyOut(objects), await manualsQuery());
  const { rows } = await service.table(
    "SELECT time, id, flow, head FROM pumps ORDER BY time",
    "farm",
  );
  expect(rows).toHaveLength(4000);
  expect(records.map(Object.values)).toEqual(
    rows.map(([time, ...cells]) => [time * 1000, ...cells].map((cell) => spell("STRING", cell))),
  );
});
