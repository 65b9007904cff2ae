/** Comments, DELETE DEVICES, views over tree data and the information schema. */
import { expect, test } from "vitest";
import { sqlOn, useService } from "../sql/support.ts";

const service = useService();
const password = "a-long-password";

async function database(name: string) {
  const sql = sqlOn(service(), name);
  await sql.play(`CREATE DATABASE ${name} WITH (DATA_REGION_GROUP_NUM=2)`);
  return sql;
}

test("SHOW CREATE TABLE gives a statement that makes the table again, comments and all", async () => {
  const { play } = await database("notes");
  const creation = `CREATE TABLE "t" ("time" TIMESTAMP TIME COMMENT 'when',"id" STRING TAG,"v" INT32 FIELD COMMENT 'it''s') COMMENT 'all' WITH (ttl='INF', need_last_cache=true)`;
  await play(
    "CREATE TABLE t (id TAG COMMENT 'gone', v INT32)",
    "COMMENT ON TABLE t IS 'all'",
    "COMMENT ON COLUMN t.id IS NULL",
    "COMMENT ON COLUMN notes.t.v IS 'it''s'",
    "COMMENT ON COLUMN t.time IS 'when'",
    ["COMMENT ON COLUMN t.no IS 'x'", "COLUMN_NOT_FOUND"],
    ["SHOW CREATE VIEW t", "SQL_SEMANTIC"],
    ["SHOW CREATE TABLE t", [["t", creation]]],
    "DROP TABLE t",
    creation,
    ["SHOW CREATE TABLE t", [["t", creation]]],
    ["SHOW TABLES DETAILS", [["t", "INF", "USING", "all", "BASE TABLE", true]]],
    ["SHOW CURRENT_DATABASE", [["notes"]]],
  );
});

test.for(["SHOW VERSION", "FLUSH"])(
  "DELETE DEVICES takes rows, attributes and devices, after %s",
  async (step) => {
    const { play, outcome } = await database(`devices_${step.length}`);
    await play(
      "CREATE TABLE t (site TAG, id TAG, model ATTRIBUTE, v INT32)",
      "INSERT INTO t VALUES (1, 'n', 'a', 'm1', 1), (1, 'n', 'b', 'm2', 2), (1, 's', 'a', 'm3', 3), (1, 'e', null, 'm4', 4)",
    );
    await outcome(step);
    await play(
      ["DELETE DEVICES FROM t WHERE model LIKE '%2'", [["1"]]],
      ["DELETE DEVICES FROM t WHERE time < 5", "SQL_SEMANTIC"],
      ["DELETE DEVICES FROM t WHERE site = 'n' OR id IS NULL", [["2"]]],
      "INSERT INTO t(time, site, id, v) VALUES (2, 'n', 'a', 5)",
    );
    for (const next of ["FLUSH", "COMPACT", "FLUSH"]) {
      await play(
        [
          "SHOW DEVICES FROM t",
          [
            ["n", "a", null],
            ["s", "a", "m3"],
          ],
        ],
        ["SELECT v FROM t ORDER BY time", [[3], [5]]],
        next,
      );
    }
    await play(["DELETE DEVICES FROM t", [["2"]]], ["COUNT DEVICES FROM t", [[0]]]);
  },
);

test("a view finds its fields, can be altered and replaced, and takes no write", async () => {
  const { play } = await database("shown");
  await sqlOn(service()).play(
    "INSERT INTO root.Farm.p1(time, Temp, note) VALUES (1, 1.5, 'x')",
    "INSERT INTO root.Farm.p1.deep(time, z) VALUES (1, 1)",
    "INSERT INTO root.Farm.p2(time, note) VALUES (1, true)",
  );
  const creation = `CREATE VIEW "w" ("time" TIMESTAMP TIME,"pump" STRING TAG,"n" TEXT FIELD FROM "note","heat" DOUBLE FIELD FROM "Temp" COMMENT 'hot') COMMENT 'all' RESTRICT WITH (ttl=5000) AS root."Farm".**`;
  await play(
    ["CREATE VIEW v (id TAG) AS root.Farm.**", "TYPE_MISMATCH"],
    ["CREATE VIEW v (id TAG, no FIELD) AS root.Farm.**", "SERIES_NOT_FOUND"],
    ["CREATE VIEW v (id TAG) AS root.*.p1.**", "SQL_SEMANTIC"],
    "CREATE VIEW v () AS root.Farm.p1.**",
    [
      "DESC v",
      [
        ["time", "TIMESTAMP", "TIME"],
        ["note", "TEXT", "FIELD"],
        ["temp", "DOUBLE", "FIELD"],
      ],
    ],
    ["CREATE VIEW v () AS root.Farm.p1.**", "TABLE_EXISTS"],
    "CREATE OR REPLACE VIEW v (id TAG, Temp FIELD, spare INT32) RESTRICT AS root.Farm.**",
    "ALTER VIEW v ADD COLUMN n TEXT FIELD FROM note",
    "ALTER VIEW v DROP COLUMN spare",
    "ALTER VIEW v RENAME COLUMN temp TO heat",
    "ALTER VIEW v RENAME COLUMN id TO pump",
    ["ALTER VIEW v RENAME COLUMN pump TO n", "COLUMN_EXISTS"],
    "ALTER VIEW v SET PROPERTIES TTL=5000",
    "COMMENT ON VIEW v IS 'all'",
    "COMMENT ON COLUMN v.heat IS 'hot'",
    "ALTER VIEW v RENAME TO w",
    ["SHOW CREATE VIEW w", [["w", creation]]],
    "DROP VIEW w",
    creation,
    ["SHOW CREATE TABLE w", [["w", creation]]],
    "CREATE TABLE t (v INT32)",
    ["CREATE OR REPLACE VIEW t () AS root.Farm.**", "TABLE_EXISTS"],
    ["ALTER VIEW w RENAME TO t", "TABLE_EXISTS"],
    ...[
      "INSERT INTO w(time, heat) VALUES (now(), 1)",
      "DELETE FROM w",
      "DELETE DEVICES FROM w",
      "ALTER TABLE w ADD COLUMN x INT32",
      "ALTER TABLE w ALTER COLUMN heat SET DATA TYPE TEXT",
      "DROP TABLE w",
      "DROP VIEW t",
    ].map((sql): [string, string] => [sql, "SQL_SEMANTIC"]),
    "DROP VIEW IF EXISTS no",
    `CREATE USER viewer '${password}'`,
    "GRANT CREATE ON DATABASE shown TO USER viewer",
  );
  await sqlOn(service(), "shown", { user: "viewer", password }).play(
    ["CREATE VIEW u (id TAG, Temp FIELD) AS root.Farm.**", "PERMISSION_DENIED"],
    ["DROP VIEW w", "PERMISSION_DENIED"],
  );
});

test("the information schema is listed and described for everyone, and never written", async () => {
  const { play } = await database("first");
  await play(`CREATE USER nobody '${password}'`);
  const own = sqlOn(service(), "information_schema", { user: "nobody", password });
  await own.play(
    ["SHOW DATABASES", [["information_schema", "INF", null, null, null]]],
    "USE information_schema",
    [
      "DESC topics",
      [
        ["topic_name", "STRING", "TAG"],
        ["topic_configs", "STRING", "ATTRIBUTE"],
      ],
    ],
    ["DESC nodes", "TABLE_NOT_FOUND"],
  );
  expect(await own.outcome("SHOW TABLES")).toContainEqual(["views", "INF"]);
  await play(
    ...[
      "CREATE DATABASE information_schema",
      "DROP DATABASE information_schema",
      "CREATE TABLE information_schema.t (v INT32)",
      "INSERT INTO information_schema.tables(time) VALUES (1)",
    ].map((sql): [string, string] => [sql, "SQL_SEMANTIC"]),
  );
  const columns = [{ name: "v", type: "INT32", values: [1] }];
  await expect(
    service().write({
      model: "table",
      database: "information_schema",
      table: "t",
      timestamps: [1],
      columns,
    }),
  ).rejects.toThrow("can only be queried");
});

test("the information schema has only the rows that the user may see", async () => {
  const { play } = await database("seen");
  await play(
    "CREATE TABLE open (v INT32)",
    "CREATE TABLE shut (v INT32)",
    "CREATE TOPIC news WITH ('database'='seen')",
    "CREATE PIPE out WITH SOURCE ('database'='seen') WITH SINK ('sink'='do-nothing-sink')",
    `CREATE USER guest '${password}'`,
    "GRANT SELECT ON seen.open TO USER guest",
  );
  await service().ok("PUT", "/v1/groups/g/subscriptions/news", {});
  const guest = sqlOn(service(), "information_schema", { user: "guest", password });
  for (const [sql, all, own] of [
    ["table_name FROM tables WHERE database = 'seen'", [["open"], ["shut"]], [["open"]]],
    ["count(*) FROM columns WHERE database = 'seen'", [[4]], [[2]]],
    ["id, state FROM pipes", [["out", "RUNNING"]], []],
    ["topic_name FROM topics", [["news"]], []],
    ["topic_name, consumer_group_name FROM subscriptions", [["news", "g"]], []],
    ["plugin_type FROM pipe_plugins LIMIT 1", [["Builtin"]], []],
    ["reserved FROM keywords WHERE word = 'SELECT'", [[1]], [[1]]],
  ] as [string, unknown[][], unknown[][]][]) {
    await sqlOn(service(), "information_schema").play([`SELECT ${sql}`, all]);
    await guest.play([`SELECT ${sql}`, own]);
  }
  await guest.play(["SELECT database FROM databases", [["information_schema"], ["seen"]]]);
  expect(await guest.outcome("SHOW FUNCTIONS")).toContainEqual([
    "HOP",
    "built-in table function",
    "",
    "AVAILABLE",
  ]);
});

test("a view's TTL hides rows from the view alone", async () => {
  const { play } = await database("recent");
  await sqlOn(service()).play("INSERT INTO root.recent.d(time, v) VALUES (1, 1), (now(), 2)");
  await play(
    "CREATE VIEW v (id TAG, v DOUBLE FIELD) WITH (TTL=3600000) AS root.recent.**",
    ["SELECT count(*), min(v) FROM v", [[1, 2]]],
    "ALTER VIEW v SET PROPERTIES TTL='INF'",
    ["SELECT count(*), min(v) FROM v", [[2, 1]]],
  );
});
