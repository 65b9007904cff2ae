/** Each kind of schema through pipes, both ways, to replicas, and into a backup. */
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import { finish, scratch } from "../cli/run.ts";
import { eventsOf, storyOf, sinkTo as webhookAt } from "../pipes/support.ts";
import {
  agreed,
  contentsOf,
  drained,
  pipe,
  recorderFor,
  sinkTo,
  TABLE,
} from "../replication/support.ts";
import { everyKind } from "./scripts.ts";

let a: Service;
let b: Service;
beforeAll(async () => {
  [a, b] = await Promise.all([startService(), startService()]);
});
afterAll(() => Promise.all([a?.stop(), b?.stop()]));

async function run(site: Service, name: string, part: "first" | "second") {
  const [tree, table] = everyKind(name);
  for (const sql of tree[part]) await site.tree(sql);
  for (const sql of table[part]) await site.table(sql);
}

const both = (name: string) => ({
  inclusion: "data,schema",
  "mode.double-living": "true",
  path: `root.${name}.**`,
  database: name,
});

const creations = (site: Service, name: string) =>
  Promise.all(
    [`SHOW DEVICES FROM ${name}.t`, `SHOW CREATE VIEW ${name}.shown`].map(
      async (sql) => (await site.table(sql)).rows,
    ),
  );

test.for(["live", "midway", "history"])(
  "a pipe that starts %s brings all of it, and verifies",
  async (name) => {
    if (name === "live") await pipe(a, name, both(name), sinkTo(b));
    await run(a, name, "first");
    if (name === "midway") await pipe(a, name, both(name), sinkTo(b));
    await run(a, name, "second");
    if (name === "history") await pipe(a, name, both(name), sinkTo(b));
    const contents = await agreed(name, a, b);
    expect(contents[`tree: SHOW NODES IN DEVICE TEMPLATE ${name}_t`]).toHaveLength(3);
    expect((await b.tree(`SELECT s FROM root.${name}.d`)).rows).toEqual([
      [1, "1.0"],
      [2, "2.0"],
      [3, "3.5"],
      [4, "x"],
    ]);
    expect(await creations(b, name)).toEqual(await creations(a, name));
    expect((await b.table(`SHOW DEVICES FROM ${name}.t`)).rows).toEqual([["a", "m1"]]);
    const verified = await finish(a.url, "verify", name, "--to-password", "root");
    expect(verified.code, verified.stdout + verified.stderr).toBe(0);
  },
);

test("a copy that was dropped is filled again by a new pipe, views and templates too", async () => {
  await run(a, "again", "first");
  await run(a, "again", "second");
  const first = await pipe(a, "again", both("again"), sinkTo(b));
  await drained(a);
  for (const isTable of [false, true])
    await a.ok("DELETE", `${first.path}?isTableModel=${isTable}`);
  await b.tree("DELETE DATABASE root.again");
  await b.table("DROP DATABASE again");
  await pipe(a, "again", both("again"), sinkTo(b));
  await agreed("again", a, b);
});

test("a webhook's statements, run in order, make the same schema", async () => {
  const recorder = await recorderFor();
  await pipe(
    a,
    "hook_tree",
    { inclusion: "schema", path: "root.hook.**" },
    webhookAt(recorder, "tree"),
  );
  await pipe(
    a,
    "hook_table",
    { ...TABLE, inclusion: "schema", database: "hook" },
    webhookAt(recorder, "table"),
  );
  await run(a, "hook", "first");
  await run(a, "hook", "second");
  await drained(a);
  for (const dialect of ["tree", "table"] as const) {
    for (const sql of storyOf(eventsOf(recorder, dialect))) {
      const { body } = await b.request("POST", "/v1/sql", { dialect, sql });
      // A template that grows is activated again, and the other tests' are there already.
      expect([undefined, "TEMPLATE_IN_USE", "TEMPLATE_EXISTS"], sql).toContain(body.error?.code);
    }
  }
  const schemaOf = async (site: Service) =>
    Object.entries(await contentsOf(site, "hook")).filter(
      ([sql]) => !/SELECT|SHOW DATABASES/.test(sql),
    );
  expect(await schemaOf(b)).toEqual(await schemaOf(a));
});

test("a pipe that selects part of a template's devices sends their series as ordinary ones", async () => {
  const recorder = await recorderFor();
  const source = { inclusion: "schema.timeseries", path: "root.part.m.b.**,root.part.g.y" };
  await pipe(a, "part", source, webhookAt(recorder, "part"));
  await run(a, "part", "first");
  await run(a, "part", "second");
  await drained(a);
  expect(
    storyOf(eventsOf(recorder, "part"))
      .filter((sql) => sql.includes("root."))
      .sort(),
  ).toEqual([
    "ALTER TIMESERIES root.part.g.y UPSERT ALIAS=yy ATTRIBUTES('q'='1')",
    "CREATE ALIGNED TIMESERIES root.part.g(y INT64)",
    "CREATE TIMESERIES root.part.m.b.auto WITH DATATYPE=DOUBLE",
    "CREATE TIMESERIES root.part.m.b.note WITH DATATYPE=TEXT",
    "CREATE TIMESERIES root.part.m.b.rpm WITH DATATYPE=INT32",
    "DELETE TIMESERIES root.part.m.b.*",
  ]);
});

test("two sites that alter the same things while apart come to agree", async () => {
  await pipe(a, "two", both("two"), sinkTo(b));
  await pipe(b, "two", both("two"), sinkTo(a));
  const turn = async (action: string) => {
    for (const site of [a, b])
      for (const isTable of [false, true])
        await site.ok("POST", `/v1/pipes/two/${action}?isTableModel=${isTable}`, {});
  };
  await run(a, "two", "first");
  await drained(a, b);
  await turn("stop");
  for (const [site, sql] of [
    [a, "ALTER TIMESERIES root.two.d.s UPSERT TAGS(a=first, own=a)"],
    [b, "ALTER TIMESERIES root.two.d.s UPSERT TAGS(a=second, other=b)"],
    [a, "ALTER TIMESERIES root.two.d.s DROP b"],
    [b, "DELETE VIEW root.two.v.twice"],
    [b, "ALTER VIEW root.two.v.same AS root.two.d.s"],
    [a, "ALTER VIEW root.two.v.same AS root.two.g.y"],
    [a, "ALTER TIMESERIES root.two.g.y SET DATA TYPE TEXT"],
    [b, "ALTER TIMESERIES root.two.g.y SET DATA TYPE TIMESTAMP"],
    [a, "ALTER TIMESERIES root.two.d.s SET DATA TYPE TEXT"],
    [b, "INSERT INTO root.two.d(time, s) VALUES (7, 7)"],
    [b, "ALTER TIMESERIES root.two.d.s SET DATA TYPE STRING"],
    [a, "ALTER DEVICE TEMPLATE two_t ADD (p INT32)"],
    [b, "ALTER DEVICE TEMPLATE two_t ADD (q INT32)"],
    [a, "ALTER TABLE two.t ALTER COLUMN v SET DATA TYPE STRING"],
    [b, "ALTER TABLE two.t ALTER COLUMN v SET DATA TYPE TEXT"],
    [b, "COMMENT ON TABLE two.t IS 'first'"],
    [a, "COMMENT ON TABLE two.t IS 'second'"],
    [a, "ALTER VIEW two.old ADD COLUMN p INT32"],
    [b, "DROP VIEW two.old"],
    [a, "DELETE DEVICES FROM two.t"],
    [b, "INSERT INTO two.t(time, id, v) VALUES (9, 'b', 'newer')"],
  ] as const)
    await (/TIMESERIES|TEMPLATE|root\./.test(sql) ? site.tree(sql) : site.table(sql));
  await turn("start");
  const contents = await agreed("two", a, b);
  const series = (await a.tree("SHOW TIMESERIES root.two.*.* LIMIT 3")).rows.map((row) => [
    row[3],
    row[6],
  ]);
  expect(series).toEqual([
    ["STRING", '{"a":"second","other":"b","own":"a"}'],
    ["FLOAT", '{"k":"v"}'],
    ["TEXT", null],
  ]);
  expect((await b.tree("SHOW VIEW root.two.v.same")).rows[0].at(-1)).toBe("root.two.g.y");
  expect(contents["table: SHOW TABLES DETAILS FROM two"]).toEqual([
    "t INF USING second BASE TABLE true",
  ]);
  expect(contents["table: DESCRIBE two.t DETAILS"]).toContain("v TEXT FIELD USING null");
  expect(contents["table: SELECT * FROM two.t"]).toEqual(["9 b null newer"]);
});

test("another site's drops of a table and its column spare a later view of that name", async () => {
  await a.table("CREATE DATABASE spare");
  await b.table("CREATE DATABASE spare");
  const link = await pipe(
    a,
    "spare",
    { ...TABLE, inclusion: "schema", database: "spare" },
    sinkTo(b),
  );
  await a.table("CREATE TABLE spare.t (id TAG, v INT32, w INT32)");
  await drained(a);
  await a.ok("POST", "/v1/pipes/spare/stop?isTableModel=true", {});
  await a.table("ALTER TABLE spare.t DROP COLUMN v");
  await a.table("DROP TABLE spare.t");
  await b.table("DROP TABLE spare.t");
  await b.table("CREATE VIEW spare.t (id TAG, v INT32) AS root.spare.**");
  await a.ok("POST", "/v1/pipes/spare/start?isTableModel=true", {});
  await drained(a);
  expect((await b.table("DESC spare.t")).rows.map(([name]) => name)).toEqual(["time", "id", "v"]);
  expect(await a.ok("GET", `${link.path}/parked?isTableModel=true`)).toMatchObject({
    messages: [],
  });
});

test("a change of type that would round the receiver's own value is parked, until that is mended", async () => {
  const link = await pipe(
    a,
    "round",
    { inclusion: "data,schema", path: "root.round.**" },
    sinkTo(b),
  );
  await a.tree("CREATE TIMESERIES root.round.d.v INT32");
  await drained(a);
  await b.tree("INSERT INTO root.round.d(time, v) VALUES (1, 16777217)");
  await a.tree("ALTER TIMESERIES root.round.d.v SET DATA TYPE FLOAT");
  await a.tree("INSERT INTO root.round.d(time, v) VALUES (2, 2.5)");
  await eventually(async () => expect(await link.parked()).toHaveLength(2));
  expect((await link.parked())[0].reason).toMatch(/16777217.*FLOAT cannot hold/);
  await b.tree("DELETE FROM root.round.d.v WHERE time = 1");
  await link.post("parked/redrive");
  await eventually(async () =>
    expect((await b.tree("SELECT v FROM root.round.d")).rows).toEqual([[2, 2.5]]),
  );
});

test("a replica and a restored backup hold the same schema and data", async () => {
  const [original, copy] = await Promise.all([startService(), startService()]);
  try {
    const [tree, table] = everyKind("kept");
    tree.first[0] += ", REPLICAS='weur'";
    table.first[0] += " WITH (REPLICAS='weur')";
    for (const sql of [...tree.first, ...tree.second]) await original.tree(sql);
    for (const sql of [...table.first, ...table.second]) await original.table(sql);
    for (const [dialect, sql] of [
      ["tree", "SHOW TIMESERIES"],
      ["tree", "SELECT * FROM root.**"],
      ["table", "SELECT * FROM kept.t"],
      ["table", "SHOW DEVICES FROM kept.t"],
    ]) {
      const rowsAt = async (replica?: string) =>
        (await original.ok("POST", "/v1/sql", { dialect, sql, replica })).rows;
      await eventually(async () => expect(await rowsAt("weur")).toEqual(await rowsAt()));
    }
    const directory = join(scratch, "backup");
    expect(await finish(original.url, "backup", directory)).toMatchObject({ code: 0 });
    expect(await finish(copy.url, "restore", directory)).toMatchObject({ code: 0 });
    expect(await contentsOf(copy, "kept")).toEqual(await contentsOf(original, "kept"));
    expect(await creations(copy, "kept")).toEqual(await creations(original, "kept"));
  } finally {
    await Promise.all([original.stop(), copy.stop()]);
  }
});
