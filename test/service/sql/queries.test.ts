/** What a query does beside computing: its parameters, zone, privileges, writes and limits. */

import { beforeAll, describe, expect, test } from "vitest";
import { Headrace } from "../../../clients/typescript/index.ts";
import { eventually } from "../../support/eventually.ts";
import { sqlOn, useService } from "./support.ts";

const service = useService({ vars: { HEADRACE_TIME_ZONE: "+05:30" } });
const client = () => new Headrace({ url: service().url, password: "root" });
const ask = (sql, more = {}, options = {}) =>
  service().request("POST", "/v1/sql", { dialect: "table", database: "q", sql, ...more }, options);

const ROWS = 100_000;
/** Far more work than any test waits for. */
const ENDLESS = "SELECT count(*) FROM big a, big b WHERE a.v < b.v";

beforeAll(async () => {
  await sqlOn(service(), "q").play(
    "CREATE DATABASE q WITH (DATA_REGION_GROUP_NUM=3)",
    "CREATE TABLE t (id TAG, v INT32, note STRING)",
    "INSERT INTO t VALUES (1, 'a', 1, 'x'), (2, 'b', 2, null), (3, 'a', 3, 'y')",
  );
  const timestamps = Array.from({ length: ROWS }, (_, at) => at);
  const columns = [{ name: "v", type: "INT32", category: "FIELD", values: timestamps }];
  await service().write({ model: "table", database: "q", table: "big", timestamps, columns });
  await sqlOn(service()).play(
    "FLUSH",
    "INSERT INTO root.q.open(time, v) VALUES (1, 1), (2, 2)",
    "INSERT INTO root.q.secret(time, v) VALUES (1, 9)",
  );
});

describe("parameters", () => {
  test("are values, whatever they spell", async () => {
    const sly = "x'); DROP TABLE t; --?";
    const database = "q";
    const when = new Date("2026-01-02T03:04:05.678Z");
    await client().sql("CREATE TABLE p (id TAG, n INT64, b BLOB, d DOUBLE)", { database });
    const parameters = [when, sly, -(2n ** 63n), Uint8Array.of(0, 255), Number.NEGATIVE_INFINITY];
    await client().sql("INSERT INTO p VALUES (?, ?, ?, ?, ?)", { database, parameters });
    const { rows } = await client().sql(
      "SELECT *, '?', 7 / ?, 7 / ?, ? IS NULL FROM p WHERE id = ? AND time >= ? LIMIT ?",
      {
        database,
        parameters: [2, { double: 2 }, null, sly, when, 1],
      },
    );
    expect(rows).toEqual([[BigInt(when.getTime()), ...parameters.slice(1), "?", 3, 3.5, true]]);
    expect(
      (await client().sql("SELECT v FROM root.q.open WHERE v > ?", { parameters: [1] })).rows,
    ).toEqual([[2n, 2]]);
  });

  test.for([
    ["SELECT ?, ?", [1], /2 of the marker \?, and 1 parameters/],
    ["SELECT ?", [[1]], /parameters/],
    ["SELECT v FROM ?", ["t"], /found a string/],
    ["SELECT v FROM t LIMIT ?", [-1], /cannot be -1/],
  ])("%s with %j is refused", async ([sql, parameters, message]) => {
    expect((await ask(sql, { parameters })).body.error.message).toMatch(message);
  });
});

describe("the time zone", () => {
  const MIDNIGHT = "SELECT 1970-01-02T00:00:00";
  const DAY = 86_400_000;
  const HOUR = 3_600_000;
  const headers = { "Time-Zone": "+02:00" };

  test("is the key's, or else the header's, or else the deployment's", async () => {
    expect((await ask(MIDNIGHT)).body.rows).toEqual([[DAY - 5.5 * HOUR]]);
    expect((await ask(MIDNIGHT, {}, { headers })).body.rows).toEqual([[DAY - 2 * HOUR]]);
    expect((await ask(MIDNIGHT, { timezone: "Europe/Oslo" }, { headers })).body.rows).toEqual([
      [DAY - HOUR],
    ]);
    const rest = await service().request(
      "POST",
      "/rest/table/v1/query",
      { sql: MIDNIGHT },
      { headers },
    );
    expect(rest.body.values).toEqual([[DAY - 2 * HOUR]]);
    expect((await ask(MIDNIGHT, { timezone: "Mars/Base" })).body.error.message).toMatch(
      /not a time zone/,
    );
  });

  test("holds for quoted times in INSERT and DELETE too", async () => {
    const inOslo = async (sql) => (await ask(sql, { timezone: "Europe/Oslo" })).body.rows;
    await inOslo("CREATE TABLE z (at TIMESTAMP)");
    await inOslo("INSERT INTO z VALUES ('1970-01-02 00:00', '1970-01-02 01:00'), (5, 5)");
    expect(await inOslo("SELECT * FROM z WHERE time = '1970-01-02'")).toEqual([[DAY - HOUR, DAY]]);
    await inOslo("DELETE FROM z WHERE time = '1970-01-02'");
    expect(await inOslo("SELECT time FROM z")).toEqual([[5]]);
  });

  test("is kept by a client after SET TIME ZONE", async () => {
    const own = client();
    await own.sql("SET TIME ZONE '-01:00'");
    expect((await own.sql(MIDNIGHT, { dialect: "table" })).rows).toEqual([[BigInt(DAY + HOUR)]]);
    await own.sql("SET TIME ZONE LOCAL");
    expect((await own.sql(MIDNIGHT, { dialect: "table" })).rows).toEqual([
      [BigInt(DAY - 5.5 * HOUR)],
    ]);
  });
});

describe("privileges", () => {
  const auth = { user: "anna", password: "anna-password" };
  beforeAll(async () => {
    await sqlOn(service()).play(
      "CREATE USER anna 'anna-password'",
      "GRANT READ_DATA ON root.q.open.** TO USER anna",
      "GRANT WRITE ON root.q.copy.** TO USER anna",
    );
    await sqlOn(service(), "q").play(
      "CREATE VIEW seen (id TAG, v DOUBLE FIELD) AS root.q.**",
      "GRANT SELECT ON TABLE t TO USER anna",
      "GRANT SELECT ON TABLE seen TO USER anna",
    );
  });

  test.for([
    "SELECT * FROM t JOIN big USING (time)",
    "SELECT * FROM t WHERE v IN (SELECT v FROM big)",
    "SELECT (SELECT max(v) FROM big WHERE big.v = t.v) FROM t",
    "WITH t AS (SELECT * FROM big) SELECT * FROM t",
    "SELECT v FROM t UNION SELECT v FROM big",
    "SELECT * FROM TUMBLE(DATA => big, SIZE => 1s)",
    "EXPLAIN ANALYZE SELECT * FROM big",
    "INSERT INTO t SELECT * FROM t",
  ])("%s is denied", async (sql) => {
    expect(await sqlOn(service(), "q", auth).outcome(sql)).toBe("PERMISSION_DENIED");
  });

  test("a series that may not be read cannot be seen, probed, sorted by or copied", async () => {
    await sqlOn(service(), "q", auth).play([
      "SELECT id, count(*) FROM seen GROUP BY id",
      [["open", 2]],
    ]);
    await sqlOn(service(), undefined, auth).play(
      ["SELECT sum(v) FROM root.q.* GROUP BY LEVEL = 1", [[3]]],
      ["SELECT v FROM root.q.open WHERE root.q.secret.v = 9", []],
      ["SELECT v FROM root.q.open ORDER BY root.q.secret.v", "SQL_SEMANTIC"],
      ["SELECT v INTO root.q.copy(v) FROM root.q.secret", []],
      ["SELECT v INTO root.q.secret(w) FROM root.q.open", "PERMISSION_DENIED"],
      ["SELECT v INTO root.q.copy(v) FROM root.q.open", [["root.q.open.v", "root.q.copy.v", 2]]],
    );
  });
});

describe("a query that writes", () => {
  test("reads none of its own rows, however many parts it writes", async () => {
    await sqlOn(service(), "q").play(
      "CREATE TABLE grown (v INT32, note STRING)",
      `INSERT INTO grown SELECT time, v, '${"x".repeat(60)}' FROM big`,
      `INSERT INTO grown SELECT time + ${ROWS}, v, note FROM grown UNION ALL SELECT time + ${2 * ROWS}, v, note FROM grown`,
      ["SELECT count(*), sum(v) FROM grown", [[3 * ROWS, (3 * ROWS * (ROWS - 1)) / 2]]],
    );
  });

  test("takes effect once under an Idempotency-Key", async () => {
    await sqlOn(service()).play("INSERT INTO root.q.once(time, v) VALUES (1, 1)");
    const body = { dialect: "tree", sql: "SELECT v + 1 INTO root.q.once(v) FROM root.q.once" };
    for (const _ of [1, 2]) {
      const { rows } = await service().ok("POST", "/v1/sql", body, {
        headers: { "Idempotency-Key": "once" },
      });
      expect(rows).toEqual([["root.q.once.v + 1", "root.q.once.v", 1]]);
    }
    await sqlOn(service()).play(["SELECT v FROM root.q.once", [[1, 2]]]);
  });

  test("follows the value rule, stores a small result whole or not at all, and says what a large one left", async () => {
    await sqlOn(service(), "q").play(
      "CREATE TABLE whole (v INT32, note STRING)",
      ["INSERT INTO whole(time, v) SELECT time, v / 2.0 FROM t", "TYPE_MISMATCH"],
      ["INSERT INTO whole(time, v) SELECT time, note FROM t", "TYPE_MISMATCH"],
      ["INSERT INTO whole(v) SELECT v FROM t", "SQL_SEMANTIC"],
      ["SELECT * FROM whole", []],
    );
    const { error } = (
      await ask(
        `INSERT INTO whole SELECT time, 1 / (time - ${3 * ROWS - 1} - CAST(0 AS TIMESTAMP)), note FROM grown`,
      )
    ).body;
    const [, points] = /by zero\. Before that, (\d+) points were written/.exec(error.message);
    expect((await ask("SELECT count(v) + count(note) FROM whole")).body.rows).toEqual([
      [Number(points)],
    ]);
  });
});

describe("limits", () => {
  test("a result of over a million rows is streamed", async () => {
    const sql = "SELECT v FROM HOP(DATA => big, SIZE => 11ms, SLIDE => 1ms)";
    expect((await ask(sql)).body.rows).toHaveLength(11 * ROWS);
    expect((await ask(sql, { rowLimit: 10 })).body.error.code).toBe("TOO_MANY_ROWS");
  });

  test("a failure after the first rows have gone out cannot pass for a result", async () => {
    const sql = `SELECT time, time, 1 / (v - ${ROWS - 1}) FROM (SELECT * FROM big ORDER BY v + 0)`;
    const response = await fetch(`${service().url}/v1/sql`, {
      method: "POST",
      headers: { Authorization: `Basic ${btoa("root:root")}` },
      body: JSON.stringify({ dialect: "table", database: "q", sql }),
    });
    const text = await response.text();
    expect(response.status).toBe(200);
    expect(() => JSON.parse(text)).toThrow();
    expect(JSON.parse(text.split("\n")[1]).error.code).toBe("ARITHMETIC_ERROR");
    await expect(client().sql(sql, { database: "q" })).rejects.toMatchObject({
      code: "ARITHMETIC_ERROR",
    });
  });

  test("too much memory names the operator, and leaves the next query its own", async () => {
    const rows = "HOP(DATA => big, SIZE => 90ms, SLIDE => 1ms)";
    for (const _ of [1, 2]) {
      expect((await ask(`SELECT * FROM ${rows} ORDER BY v + 0`)).body.error).toMatchObject({
        code: "TOO_LARGE",
        message: expect.stringMatching(/^Sorting takes the query past its 40 MiB/),
      });
    }
  });

  test("a query ends at its time limit", async () => {
    expect((await ask(ENDLESS, { timeoutMs: 200 })).body.error.code).toBe("QUERY_TIMEOUT");
  });
});

test("EXPLAIN ANALYZE tells the rows of each operator, and the files and bytes read", async () => {
  const { columns, rows } = (await ask("EXPLAIN ANALYZE SELECT count(*) FROM big WHERE v % 2 = 0"))
    .body;
  expect(columns).toEqual([{ name: "Explain Analyze", type: "TEXT" }]);
  expect(rows.join("\n")).toMatch(
    /^Aggregate count\(\*\) \(1 rows\)\n {2}Scan q\.big; fields v; where .*\nRead: 1 regions, 1 files, [1-9]\d+ bytes of files, 0 bytes of log\nChunks and pages: [1-9]\d* decoded/,
  );
});

describe("a slow query", () => {
  const impatient = useService({ vars: { HEADRACE_TUNING: '{"wholeReplyMs":100}' } });

  test("lets writes go on, keeps its memory from others, and ends when its client leaves", async () => {
    const own = new Headrace({ url: impatient().url, password: "root", retryMs: 0 });
    const timestamps = Array.from({ length: 30_000 }, (_, at) => at);
    const columns = [{ name: "note", type: "TEXT", values: timestamps.map(() => "x") }];
    await own.write([{ model: "table", database: "q", table: "t", timestamps, columns }]);
    // It holds over half of what an isolate's queries share.
    const sorted = `(SELECT time, note || '${"x".repeat(1000)}' AS wide FROM t ORDER BY time + 0)`;
    const leaving = new AbortController();
    const slow = own
      .sql(`SELECT count(wide) FROM HOP(DATA => ${sorted}, SIZE => 1d, SLIDE => 1ms)`, {
        database: "q",
        signal: leaving.signal,
      })
      .catch((error) => error.name);
    for (let time = 0; time < 30; time++)
      await own.sql(`INSERT INTO root.q.d(time, v) VALUES (${time}, 1)`);
    const another = () => own.sql(`SELECT count(wide) FROM ${sorted}`, { database: "q" });
    await expect(another()).rejects.toMatchObject({ code: "OVERLOADED" });
    leaving.abort();
    expect(await slow).toBe("AbortError");
    await eventually(async () => expect((await another()).rows).toEqual([[30_000n]]));
  });
});
