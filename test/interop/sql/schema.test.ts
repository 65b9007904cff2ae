/** Statements of schema, each asked of IoTDB and of Headrace, and a pipe that carries them to IoTDB. */

import { afterAll, beforeAll, expect, test } from "vitest";
import { DATA_TYPES } from "../../../core/tablet.ts";
import { finish } from "../../service/cli/run.ts";
import { drained } from "../../service/replication/support.ts";
import { everyKind } from "../../service/schema/scripts.ts";
import { eventually } from "../../support/service.ts";
import { IOTDB_SQL_VERSION, sharedIotdb } from "../support/iotdb.ts";
import { differenceOf } from "./compare.ts";
import { type Engine, execute } from "./engines/engine.ts";
import { startHeadrace } from "./engines/headrace.ts";
import { connectIotdb, IOTDB_PORT_VARIABLE } from "./engines/peers.ts";

const name = `schema${Date.now()}`;
const piped = `${name}p`;
let iotdb: Engine;
let headrace: Awaited<ReturnType<typeof startHeadrace>>;

beforeAll(async () => {
  [iotdb, headrace] = await Promise.all([connectIotdb(), startHeadrace()]);
  for (const engine of [iotdb, headrace]) {
    await execute(engine, { dialect: "tree", sql: `CREATE DATABASE root.${name}` });
    await execute(engine, { dialect: "table", sql: `CREATE DATABASE ${name}` });
  }
});

afterAll(async () => {
  for (const database of [name, piped]) {
    await iotdb?.ask({ dialect: "tree", sql: `DELETE DATABASE root.${database}` });
    await iotdb?.ask({ dialect: "table", sql: `DROP DATABASE ${database}` });
    for (const template of ["t", "u", "gone"])
      await iotdb?.ask({ dialect: "tree", sql: `DROP DEVICE TEMPLATE ${database}_${template}` });
  }
  await Promise.all([iotdb, headrace].map((engine) => engine?.stop()));
});

/** One statement a line. `$` is the tree's database, `#` the name of both, and `!` marks a refusal. */
async function expectSame(dialect: "tree" | "table", script: string) {
  const differences: string[] = [];
  for (const line of script.trim().split(/\s*\n\s*/)) {
    const sql = line.replace(/^!/, "").replaceAll("$", `root.${name}`).replaceAll("#", name);
    const question = { dialect, sql, ...(dialect === "table" && { database: name }) };
    const [theirs, ours] = [await iotdb.ask(question), await headrace.ask(question)];
    const difference =
      "error" in ours === line.startsWith("!")
        ? differenceOf(theirs, ours, {
            isOrdered: /LATEST|ORDER BY|^DESC/.test(sql),
            hasLooseColumns: dialect === "tree",
          })
        : `unexpected: ${JSON.stringify("error" in ours ? ours : "success")}`;
    if (difference) differences.push(`${line}: ${difference}`);
  }
  expect(differences).toEqual([]);
}

const SAMPLES = {
  BOOLEAN: "true",
  INT32: "-16777216",
  INT64: "9007199254740992",
  FLOAT: "1.1",
  DOUBLE: "1.25E10",
  TEXT: "'größe'",
  TIMESTAMP: "1000",
  DATE: "'2020-01-02'",
  BLOB: "X'4142'",
  STRING: "'b'",
};

test("the same types can become each other, and their values read the same", async () => {
  const differences: string[] = [];
  for (const from of DATA_TYPES) {
    const device = `root.${name}.types.of_${from}`;
    const names = DATA_TYPES.map((to) => `to_${to}`);
    const statements = [
      `CREATE ALIGNED TIMESERIES ${device}(${names.map((it) => `${it} ${from}`)})`,
      `INSERT INTO ${device}(time, ${names}) ALIGNED VALUES (1, ${names.map(() => SAMPLES[from])})`,
      ...DATA_TYPES.map((to) => `ALTER TIMESERIES ${device}.to_${to} SET DATA TYPE ${to}`),
      `SELECT ${names} FROM ${device}`,
    ];
    for (const sql of statements) {
      const question = { dialect: "tree", sql } as const;
      const difference = differenceOf(await iotdb.ask(question), await headrace.ask(question));
      if (difference) differences.push(`${sql}: ${difference}`);
    }
  }
  expect(differences).toEqual([]);
});

test("aliases, tags and attributes", () =>
  expectSame(
    "tree",
    `CREATE TIMESERIES $.l.d.s(al) WITH DATATYPE=INT32, ENCODING=RLE TAGS(k=v) ATTRIBUTES('a b'=1)
    CREATE ALIGNED TIMESERIES $.l.g(x(xx) FLOAT TAGS(k=w), y DOUBLE)
    !CREATE TIMESERIES $.l.d.t(al) INT32
    !CREATE TIMESERIES $.l.d.al INT32
    !CREATE TIMESERIES $.l.d.t INT32 TAGS(k=1) ATTRIBUTES(k=2)
    SHOW TIMESERIES $.l.**
    SHOW TIMESERIES $.l.d.al
    INSERT INTO $.l.d(time, al) VALUES (1, 1)
    SELECT s FROM $.l.d
    ALTER TIMESERIES $.l.d.s RENAME k TO j
    !ALTER TIMESERIES $.l.d.s RENAME k TO j
    ALTER TIMESERIES $.l.d.al SET j=2, 'a b'=3
    !ALTER TIMESERIES $.l.d.s SET k=2
    !ALTER TIMESERIES $.l.d.s ADD TAGS j=2
    ALTER TIMESERIES $.l.g.y ADD ATTRIBUTES u=1
    ALTER TIMESERIES $.l.g.y UPSERT ALIAS=yy TAGS(n=1) ATTRIBUTES(u=2)
    !ALTER TIMESERIES $.l.g.y UPSERT ALIAS=xx
    ALTER TIMESERIES $.l.g.x DROP k, absent
    !ALTER TIMESERIES $.l.g.no DROP k
    ALTER TIMESERIES $.l.g.* SET STORAGE_PROPERTIES ENCODING=PLAIN, COMPRESSOR=GZIP
    ALTER TIMESERIES $.l.d.s SET DATA TYPE TEXT
    SHOW TIMESERIES $.l.**
    DELETE TIMESERIES $.l.g.xx
    SHOW TIMESERIES $.l.**`,
  ));

test("SHOW and COUNT", () =>
  expectSame(
    "tree",
    `CREATE TIMESERIES $.s.a.x INT32 TAGS(k=north)
    CREATE TIMESERIES $.s.a.y FLOAT TAGS(k=northeast)
    INSERT INTO $.s.a(time, x) VALUES (5, 1)
    INSERT INTO $.s.g.b(time, x) ALIGNED VALUES (9, 1)
    SHOW TIMESERIES $.s.** WHERE TAGS(k) = 'north'
    SHOW TIMESERIES $.s.** WHERE TAGS(k) CONTAINS 'east'
    SHOW TIMESERIES $.s.** WHERE TIMESERIES CONTAINS 'G.b'
    SHOW TIMESERIES $.s.** WHERE DATATYPE = FLOAT
    SHOW TIMESERIES $.s.** WHERE time > 5
    SHOW TIMESERIES $.s.** ORDER BY TIMESERIES DESC LIMIT 2 OFFSET 1
    SHOW LATEST TIMESERIES $.s.**
    COUNT TIMESERIES $.s.** WHERE time <= 9
    COUNT TIMESERIES $.s.** WHERE TAGS(k) CONTAINS 'north' GROUP BY LEVEL = 3
    COUNT TIMESERIES $.s.** GROUP BY LEVEL = 5
    SHOW DEVICES $.s.** WITH DATABASE
    SHOW DEVICES $.s.** WHERE DEVICE CONTAINS 'G.'
    SHOW DEVICES $.s.** WHERE time < 6
    COUNT DEVICES $.s.** WHERE time >= 6
    SHOW CHILD PATHS $.s
    SHOW CHILD PATHS $.s.*
    SHOW CHILD PATHS $.s.**
    SHOW CHILD NODES $.s.*
    COUNT NODES $.s.** LEVEL = 3
    COUNT NODES $.s.** LEVEL = 4
    COUNT NODES $.s.*.x LEVEL = 3
    COUNT NODES $ LEVEL = 2
    SET TTL TO $.s.g.** 99999999999999
    SHOW TTL ON $.s.**
    SHOW TTL ON $.s.a
    UNSET TTL FROM $.s.g.**
    SHOW VIEW $.**
    SHOW CURRENT_USER
    SHOW CURRENT_SQL_DIALECT`,
  ));

test("device templates", () =>
  expectSame(
    "tree",
    `CREATE DEVICE TEMPLATE #_t (a INT32 ENCODING=RLE, b DOUBLE COMPRESSION=SNAPPY)
    CREATE SCHEMA TEMPLATE #_u ALIGNED (a INT64)
    !CREATE DEVICE TEMPLATE #_t (a INT32)
    SET DEVICE TEMPLATE #_t TO $.t.p
    SET DEVICE TEMPLATE #_u TO $.t.q
    !SET DEVICE TEMPLATE #_u TO $.t.p.x
    !SET DEVICE TEMPLATE #_u TO $.t
    !CREATE TIMESERIES $.t.p.d.z INT32
    CREATE TIMESERIES USING DEVICE TEMPLATE ON $.t.p.d1
    !CREATE TIMESERIES USING DEVICE TEMPLATE ON $.t.p.d1
    !CREATE TIMESERIES OF DEVICE TEMPLATE ON $.t.r
    INSERT INTO $.t.p.d2(time, a, c) VALUES (1, 1, 2)
    INSERT INTO $.t.q(time, a) VALUES (1, 1)
    INSERT INTO $.t.plain(time, a) VALUES (1, 1)
    ALTER DEVICE TEMPLATE #_t ADD (e TEXT)
    !ALTER DEVICE TEMPLATE #_t ADD (e TEXT)
    SHOW TIMESERIES $.t.**
    SHOW DEVICES $.t.**
    SHOW DEVICES $.t.** WHERE TEMPLATE = '#_t'
    SHOW DEVICES $.t.** WHERE TEMPLATE != '#_t'
    SHOW DEVICES $.t.** WHERE TEMPLATE IS NULL
    SHOW DEVICES $.t.** WHERE TEMPLATE IS NOT NULL
    SHOW NODES IN DEVICE TEMPLATE #_t
    SHOW PATHS SET DEVICE TEMPLATE #_t
    SHOW PATHS USING DEVICE TEMPLATE #_t
    SELECT * FROM $.t.**
    !ALTER TIMESERIES $.t.p.d2.a ADD TAGS k=v
    !DELETE TIMESERIES $.t.p.d2.a
    DELETE TIMESERIES $.t.**
    !UNSET DEVICE TEMPLATE #_t FROM $.t.p
    !DROP DEVICE TEMPLATE #_t
    DEACTIVATE DEVICE TEMPLATE FROM $.t.p.d1
    !DEACTIVATE DEVICE TEMPLATE FROM $.t.p.d1
    SHOW TIMESERIES $.t.**
    DELETE TIMESERIES OF DEVICE TEMPLATE #_t FROM $.t.p.*
    UNSET DEVICE TEMPLATE #_t FROM $.t.p
    DROP DEVICE TEMPLATE #_t
    SHOW TIMESERIES $.t.**`,
  ));

test("comments, types and devices of a table", () =>
  expectSame(
    "table",
    `CREATE TABLE t (id STRING TAG COMMENT 'i', a STRING ATTRIBUTE, v INT32 FIELD COMMENT 'it''s') COMMENT 'all' WITH (TTL=99999999999999)
    INSERT INTO t(time, id, a, v) VALUES (1, 'a', 'x', 1), (2, 'b', 'y', 2), (3, null, 'z', 3), (4, 'c', 'w', 4)
    SHOW CREATE TABLE t
    !SHOW CREATE VIEW t
    COMMENT ON TABLE t IS NULL
    COMMENT ON COLUMN t.v IS 'new'
    COMMENT ON COLUMN #.t.time IS 'when'
    !COMMENT ON COLUMN t.no IS 'new'
    ALTER TABLE t ALTER COLUMN v SET DATA TYPE DOUBLE
    !ALTER TABLE t ALTER COLUMN v SET DATA TYPE INT64
    !ALTER TABLE t ALTER COLUMN a SET DATA TYPE TEXT
    ALTER TABLE t ALTER COLUMN IF EXISTS no SET DATA TYPE TEXT
    DESC t DETAILS
    SHOW TABLES DETAILS
    SHOW CREATE TABLE t
    DELETE DEVICES FROM t WHERE id = 'a'
    DELETE DEVICES FROM t WHERE id IS NULL
    !DELETE DEVICES FROM t WHERE v = 1
    DELETE DEVICES FROM t WHERE a = 'w'
    SHOW DEVICES FROM t
    SELECT * FROM t
    SHOW CURRENT_DATABASE
    DROP TABLE t`,
  ));

test("views over tree data, and the information schema", async () => {
  await expectSame(
    "tree",
    `INSERT INTO $.v.A.d1(time, Temp, hum) VALUES (1, 1, 2)
    INSERT INTO $.v.A.d1.deep(time, z) VALUES (1, 1)`,
  );
  await expectSame(
    "table",
    `CREATE VIEW v (d TAG) AS $.v.A.**
    CREATE VIEW w (d TAG, h FROM hum COMMENT 'c', "Temp" DOUBLE FIELD) COMMENT 'all' RESTRICT WITH (TTL=99999999999999) AS $.v.A.**
    !CREATE VIEW v (d TAG) AS $.v.**
    !CREATE VIEW x (d TAG, no FIELD) AS $.v.**
    !CREATE VIEW x (d TAG) AS $.v
    !CREATE VIEW x (hum DOUBLE FIELD, h FROM hum) AS $.v.A.d1.**
    SHOW CREATE VIEW v
    SHOW CREATE TABLE w
    SHOW TABLES DETAILS
    DESC w DETAILS
    ALTER VIEW v RENAME COLUMN hum TO h
    ALTER VIEW v ADD COLUMN n INT32 FIELD FROM other
    ALTER VIEW v DROP COLUMN temp
    !ALTER VIEW v DROP COLUMN d
    ALTER VIEW w SET PROPERTIES TTL=DEFAULT
    ALTER VIEW v RENAME TO u
    COMMENT ON VIEW u IS 'k'
    COMMENT ON COLUMN u.h IS 'l'
    SHOW CREATE VIEW u
    !COMMENT ON TABLE u IS 'k'
    !DELETE FROM u
    !DROP TABLE u
    CREATE OR REPLACE VIEW u (a TAG, b TAG) AS $.v.A.**
    DESC u
    DROP VIEW u
    !DROP VIEW u
    SHOW TABLES DETAILS
    ${["columns", "databases", "functions", "keywords", "pipe_plugins", "pipes", "subscriptions", "tables", "topics", "views"].map((it) => `DESC information_schema.${it} DETAILS`).join("\n")}
    SELECT * FROM information_schema.tables WHERE database = '#'
    SELECT * FROM information_schema.columns WHERE database = '#'
    SELECT * FROM information_schema.views WHERE database = '#'
    SELECT database, "ttl(ms)", time_partition_interval FROM information_schema.databases WHERE database IN ('#', 'information_schema')
    SELECT * FROM information_schema.functions WHERE function_table IN ('LN', 'AVG', 'HOP')
    SELECT * FROM information_schema.keywords WHERE word IN ('SELECT', 'ADD')
    SELECT * FROM w
    !CREATE TABLE information_schema.t (v INT32)`,
  );
});

test("a pipe carries every kind of schema to IoTDB", async () => {
  const port =
    process.env[IOTDB_PORT_VARIABLE] ?? (await sharedIotdb(IOTDB_SQL_VERSION)).thriftPort;
  const { service } = headrace;
  const [tree, table] = everyKind(piped, { seriesViews: false });
  // IoTDB converts a value from the type that it was written in, and passes over those between.
  tree.first.push(`INSERT INTO root.${piped}.d(time, s) VALUES (1, 1), (2, 2)`);
  table.first.push(`INSERT INTO ${piped}.t(time, id, v) VALUES (1, 'a', 1)`);
  const sink = `WITH SINK ('node-urls'='127.0.0.1:${port}')`;
  const included = `'inclusion'='data,schema', 'history.enable'='false'`;
  await service.tree(`CREATE PIPE up WITH SOURCE (${included}, 'path'='root.${piped}.**') ${sink}`);
  await service.table(`CREATE PIPE up WITH SOURCE (${included}, 'database'='${piped}') ${sink}`);
  for (const sql of [...tree.first, ...tree.second]) await service.tree(sql);
  for (const sql of [...table.first, ...table.second]) await service.table(sql);
  await drained(service);
  const root = `root.${piped}`;
  await expectSame(
    "tree",
    `SHOW TIMESERIES ${root}.g.*
    SHOW TIMESERIES ${root}.m.**
    COUNT TIMESERIES ${root}.** WHERE TAGS(c) = '1'
    SHOW DEVICES ${root}.**
    SHOW NODES IN DEVICE TEMPLATE ${piped}_t
    !SHOW NODES IN DEVICE TEMPLATE ${piped}_gone
    SELECT * FROM ${root}.**`,
  );
  await expectSame(
    "table",
    `SHOW TABLES DETAILS FROM ${piped}
    SHOW CREATE TABLE ${piped}.t
    SHOW CREATE VIEW ${piped}.shown
    SHOW DEVICES FROM ${piped}.t
    SELECT * FROM ${piped}.t`,
  );
  const verified = await finish(service.url, "verify", "up", "--to-password", "root");
  expect(verified.code, verified.stdout + verified.stderr).toBe(0);

  // IoTDB has no views of series. One is parked, and holds back nothing of its device.
  await service.tree(`CREATE VIEW ${root}.g.same AS ${root}.g.x`);
  await service.tree(`INSERT INTO ${root}.g(time, y) ALIGNED VALUES (5, 5)`);
  await eventually(async () => {
    const pipe = await service.ok("GET", "/v1/pipes/up?isTableModel=false");
    expect(pipe).toMatchObject({ remainingEvents: 0, parked: 1 });
  });
  await expectSame("tree", `SELECT y FROM ${root}.g`);
});
