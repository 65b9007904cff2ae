/** Views of the tree model, after the examples of IoTDB's manual. */
import { expect, test } from "vitest";
import { sqlOn, useService } from "../sql/support.ts";

const service = useService();
const play: ReturnType<typeof sqlOn>["play"] = (...lines) => sqlOn(service()).play(...lines);
const viewsIn = async (pattern: string) =>
  (await service().tree(`SHOW VIEW ${pattern}`)).rows.map(
    (row) => `${row[0]} ${row[2]} = ${row[6]}`,
  );

test("views are made one by one, in lists and by placeholders", async () => {
  await play(
    "CREATE DATABASE root.v WITH (DATA_REGION_GROUP_NUM=3)",
    "CREATE ALIGNED TIMESERIES root.db.d1(a(al) INT32, b FLOAT)",
    "CREATE TIMESERIES root.db.d2.a INT64",
    "INSERT INTO root.db.d1(time, a, b) VALUES (1, 2, 4)",
    "CREATE VIEW root.db.d1.mean AS SELECT (a + b) / 2 FROM root.db.d1",
    "CREATE VIEW root.v.x.one, root.v.y(two, sub.three) AS root.db.d1(al, b), root.db.d2.a",
    `CREATE VIEW root.v.all(\${2}_\${3}) AS SELECT a FROM root.db.*`,
    `CREATE VIEW root.v.\${2}.text AS SELECT CAST(a AS TEXT) FROM root.db.*`,
    ["SELECT mean FROM root.db.d1", [[1, 3]]],
    ["SELECT * FROM root.v.all", [[1, 2, null]]],
    ["CREATE VIEW root.v.n.new, root.v.x.one AS root.db.d1(a, b)", "SERIES_EXISTS"],
    ["CREATE VIEW root.db.d1.al AS root.db.d2.a", "SERIES_EXISTS"],
    ["CREATE VIEW root.db.d1.a.below AS root.db.d2.a", "PATH_CONFLICT"],
    ["CREATE VIEW root.v.n.n AS root.db.no.a", "SERIES_NOT_FOUND"],
    ["CREATE VIEW root.n AS root.db.d1.a", "INVALID_PATH"],
    ...[
      "root.v.n.n AS root.db.d1.mean",
      "root.v.n.n AS root.db.*.a",
      "root.v.n(n, n) AS root.db.*.a",
      "root.v.n.n AS SELECT avg(a) FROM root.db.d1",
      "root.v.n.n AS SELECT 1 FROM root.db.d1",
      "root.v.n.n AS SELECT a FROM root.db.d1 WHERE a > 1",
      "root.v.n.n AS SELECT a FROM root.db.d1 LIMIT 1",
      `root.v.n(\${2}) AS SELECT a + b FROM root.db.d1`,
    ].map((rest): [string, string] => [`CREATE VIEW ${rest}`, "SQL_SEMANTIC"]),
  );
  expect(await viewsIn("root.**")).toEqual([
    "root.db.d1.mean DOUBLE = (root.db.d1.a + root.db.d1.b) / 2",
    "root.v.all.d1_a INT32 = root.db.d1.a",
    "root.v.all.d2_a INT64 = root.db.d2.a",
    "root.v.d1.text TEXT = CAST(root.db.d1.a AS TEXT)",
    "root.v.d2.text TEXT = CAST(root.db.d2.a AS TEXT)",
    "root.v.x.one INT32 = root.db.d1.a",
    "root.v.y.two FLOAT = root.db.d1.b",
    "root.v.y.sub.three INT64 = root.db.d2.a",
  ]);
});

test("a view is altered and dropped apart from its source, and follows that one's type", async () => {
  await play(
    "CREATE ALIGNED TIMESERIES root.e.d(a INT32, b INT32)",
    "INSERT INTO root.e.d(time, a, b) VALUES (1, 1, 2)",
    "CREATE VIEW root.e.d(v, w) AS root.e.d(a, a)",
    "ALTER VIEW root.e.d.v AS root.e.d.b",
    "ALTER VIEW root.e.d.v UPSERT TAGS(k=1)",
    ["ALTER VIEW root.e.d.v UPSERT ALIAS=x", "SQL_SEMANTIC"],
    ["ALTER TIMESERIES root.e.d.v SET DATA TYPE TEXT", "SQL_SEMANTIC"],
    ["ALTER VIEW root.e.d.a AS root.e.d.b", "SERIES_NOT_FOUND"],
    ["ALTER VIEW root.e.d.a ADD TAGS k=1", "SERIES_NOT_FOUND"],
    "ALTER TIMESERIES root.e.d.b SET DATA TYPE TEXT",
    [
      "SHOW TIMESERIES root.e.** WHERE TAGS(k) = 1",
      [["root.e.d.v", null, "root.e", "TEXT", null, null, '{"k":"1"}', null, null, null, "VIEW"]],
    ],
    "INSERT INTO root.e.d(time, v) VALUES (2, 'text')",
    "DELETE TIMESERIES root.e.d.a",
    [
      "SELECT * FROM root.e.d",
      [
        [1, "2", "2"],
        [2, "text", "text"],
      ],
    ],
    "DELETE VIEW root.e.**",
    ["DELETE VIEW root.e.**", "SERIES_NOT_FOUND"],
    [
      "SELECT * FROM root.e.d",
      [
        [1, "2"],
        [2, "text"],
      ],
    ],
  );
});

test("a write through a view goes to its source, and needs the privilege there", async () => {
  await play(
    "CREATE ALIGNED TIMESERIES root.source.d(a INT32)",
    "CREATE VIEW root.front.d(same, twice) AS SELECT a, a * 2 FROM root.source.d",
    "INSERT INTO root.front.d(time, same, own) VALUES (1, 1, 7)",
    ["INSERT INTO root.front.d(time, same, own) VALUES (2, 1.5, 7)", "TYPE_MISMATCH"],
    ["INSERT INTO root.front.d(time, twice, own) VALUES (2, 1, 7)", "SQL_SEMANTIC"],
    "CREATE USER front 'a-long-password'",
    "GRANT WRITE_DATA, WRITE_SCHEMA ON root.front.** TO USER front",
  );
  const tablets = [
    {
      model: "tree",
      device: "root.front.d",
      timestamps: [3],
      columns: [{ name: "same", type: "DOUBLE", values: [3] }],
    },
  ];
  const write = () =>
    service().ok("POST", "/v1/write", { tablets }, { headers: { "Idempotency-Key": "once" } });
  expect(await write()).toEqual(await write());
  await sqlOn(service(), undefined, { user: "front", password: "a-long-password" }).play(
    ["INSERT INTO root.front.d(time, same) VALUES (4, 4)", "PERMISSION_DENIED"],
    ["CREATE VIEW root.front.d.more AS root.source.d.a", "SERIES_NOT_FOUND"],
    ["CREATE VIEW root.source.d.more AS root.front.d.own", "PERMISSION_DENIED"],
    ["SELECT * FROM root.front.d", [[1, 7]]],
  );
  await play(
    [
      "SELECT a FROM root.source.d",
      [
        [1, 1],
        [3, 3],
      ],
    ],
    [
      "SELECT own, twice FROM root.front.d",
      [
        [1, 7, 2],
        [3, null, 6],
      ],
    ],
  );
  expect(await service().ok("GET", "/v1/export?path=root.front.**")).not.toMatch(/same|twice/);
});
