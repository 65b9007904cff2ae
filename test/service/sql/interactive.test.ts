/** What an editor needs of /v1/sql: where an error is, a cut result, tags, USE and cancelling. */
import { beforeAll, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { sqlOn, useService } from "./support.ts";

// So that only `streamAfterMs` makes a slow reply start.
const service = useService({ vars: { HEADRACE_TUNING: '{"wholeReplyMs":200000}' } });
const bodyOf = (sql, more = {}) => ({ dialect: "table", database: "q", sql, ...more });
const ask = async (sql, more = {}) =>
  (await service().request("POST", "/v1/sql", bodyOf(sql, more))).body;

beforeAll(async () => {
  await sqlOn(service(), "q").play(
    "CREATE DATABASE q",
    "CREATE TABLE t (site TAG, id TAG, v INT32, note STRING)",
    "INSERT INTO t VALUES (1, 'n', 'a', 1, 'x'), (2, 'n', 'b', 2, 'y'), (3, 'n', 'a', 3, 'z')",
  );
  await service().tree("INSERT INTO root.r.d(time, v) VALUES (1, 1)");
});

test.for([
  ["SELECT v,\n  'rmp', «rmp» FROM t"],
  ["SELECT a.v, b.«v» FROM t a, (SELECT id FROM t) b"],
  ["SELECT pumps FROM «pumps»"],
  ["SELECT v FROM «nowhere».t"],
  ["SELECT v AS rond, «rond»(v) FROM t"],
  ["SELECT v FROM t WHERE time > «2026-02-30T00:00:00»"],
  ["SELECT v FROM t\nWHERE time > now() - «1ns»"],
  ["SELECT «rond»(v) FROM root.r.d", "tree"],
  ["CREATE «TRIGGER» x", "tree"],
])("an error has its place: %s", async ([marked, dialect = "table"]) => {
  const [before, cause] = marked.split(/[«»]/);
  const lines = before.split("\n");
  const { error } = await ask(marked.replace(/[«»]/g, ""), { dialect });
  expect(error.details).toMatchObject({
    line: lines.length,
    column: lines.at(-1).length + 1,
    length: cause.length,
  });
});

test.for([
  [{ rows: 2 }, 2, true],
  [{ rows: 3 }, 3, undefined],
  [{ characters: 1 }, 1, true],
  [{ characters: 11 }, 3, undefined],
])("cutAt %j gives %i rows, and says whether there are more", async ([cutAt, count, cut]) => {
  const reply = await ask("SELECT v FROM t", { cutAt });
  expect([reply.rows.length, reply.cut]).toEqual([count, cut]);
});

test.for([
  ["SELECT * FROM t", [1, 2], []],
  ["SELECT time, note, id AS pump, v FROM t", [2], ["site"]],
  ["SELECT time, v FROM t WHERE site = 'n' AND id = 'a'", [], []],
  ["SELECT time, v FROM t WHERE site = 'n' ORDER BY time", [], ["id"]],
  ["SELECT date_bin(1s, time), id, last(note), avg(v) FROM t GROUP BY 1, 2", [1], []],
  ["SELECT time, site, id, v FROM t UNION ALL SELECT time, site, id, -v FROM t", [1, 2], []],
])("the tags of %s", async ([sql, columns, omitted]) => {
  expect((await ask(sql, { withTags: true })).tags).toEqual({ columns, omitted });
  expect(await ask(sql)).not.toHaveProperty("tags");
});

test("USE answers with the database to send from then on", async () => {
  expect((await ask('/* now */ USE "Q"')).database).toBe("q");
});

test.for(["", "EXPLAIN ANALYZE "])("with streamAfterMs, leaving stops %sa query", async (verb) => {
  const timestamps = Array.from({ length: 30_000 }, (_, at) => at);
  const columns = [{ name: "note", type: "TEXT", values: timestamps.map(() => "x") }];
  await service().write({ model: "table", database: "q", table: "big", timestamps, columns });
  // It holds over half of what an isolate's queries share, so a second runs only once it has ended.
  const sorted = `(SELECT time, note || '${"x".repeat(1000)}' AS wide FROM big ORDER BY time + 0)`;
  const endless = `${verb}SELECT count(wide) FROM HOP(DATA => ${sorted}, SIZE => 1d, SLIDE => 1ms)`;
  const leaving = new AbortController();
  const response = await fetch(`${service().url}/v1/sql`, {
    method: "POST",
    headers: { Authorization: `Basic ${btoa("root:root")}` },
    body: JSON.stringify(bodyOf(endless, { streamAfterMs: 500 })),
    signal: leaving.signal,
  });
  expect(response.status).toBe(200);
  leaving.abort();
  await eventually(async () =>
    expect((await ask(`SELECT count(wide) FROM ${sorted}`)).rows).toEqual([[30_000]]),
  );
});

test("a preview reads a file as an import would, and stores and lists nothing", async () => {
  const preview = async (query, text) => {
    const response = await fetch(`${service().url}/v1/import/preview${query}`, {
      method: "POST",
      headers: { Authorization: `Basic ${btoa("root:root")}` },
      body: text,
    });
    return response.json();
  };
  const rows = Array.from({ length: 50_000 }, (_, at) => `${1e12 + at},p1,9007199254740993\n`);
  // The start of a file ends anywhere.
  const start = `time,id,n\n${rows.join("")}17,"p`;
  const { format, parts } = await preview("?database=fresh&table=t", start);
  expect([format, parts.length, parts[0].rows.length]).toEqual(["csv", 1, 8]);
  expect(parts[0].rows[0]).toEqual(["1000000000000", "p1", "9007199254740993"]);
  expect(parts[0].columns).toEqual([
    { name: "id", type: "STRING", category: "TAG" },
    { name: "n", type: "INT64", category: "FIELD" },
  ]);
  expect((await preview("", start)).error.message).toContain("database=farm&table=pumps");
  expect((await ask("USE fresh")).error.code).toBe("DATABASE_NOT_FOUND");
  expect((await service().ok("GET", "/v1/rejections")).rejections).toEqual([]);
});
