/** Aliases, tags, attributes and templates of tree series, and the statements that list them. */
import { expect, test } from "vitest";
import { sqlOn, useService } from "../sql/support.ts";

const service = useService({ secondIsolate: true });
const play: ReturnType<typeof sqlOn>["play"] = (...lines) => sqlOn(service()).play(...lines);

/** Some columns of a listing, joined. */
async function shown(sql: string, ...columns: number[]): Promise<string[]> {
  const { rows } = await service().tree(sql);
  return rows.map((row) =>
    (columns.length > 0 ? columns : [0]).map((at) => String(row[at])).join(" "),
  );
}

async function userWith(user: string, ...grants: string[]) {
  await play(
    `CREATE USER ${user} 'a-long-password'`,
    ...grants.map((it) => `GRANT ${it} TO USER ${user}`),
  );
  return sqlOn(service(), undefined, { user, password: "a-long-password" });
}

test("tags and attributes are created, added, renamed, set, dropped and upserted", async () => {
  const alter = "ALTER TIMESERIES root.l.d.s";
  await play(
    "CREATE TIMESERIES root.l.d.s(al) WITH DATATYPE=INT32, ENCODING=RLE TAGS(a=1, 'b c'='x') ATTRIBUTES(unit=rpm)",
    `${alter} ADD TAGS d=4, data=5`,
    `${alter} ADD ATTRIBUTES e=5`,
    `${alter} RENAME a TO z`,
    `${alter} SET data=6, unit=hz`,
    `${alter} DROP d, e, absent`,
    `${alter} UPSERT ALIAS=speed TAGS(z=9) ATTRIBUTES(f=1)`,
    ...[
      "ADD TAGS z=1",
      "ADD TAGS unit=1",
      "RENAME no TO y",
      "RENAME z TO unit",
      "SET z=0, no=1",
      "UPSERT TAGS(f=1)",
    ].map((it): [string, string] => [`${alter} ${it}`, "SQL_SEMANTIC"]),
    [`${alter} ADD TAGS long='${"x".repeat(9000)}'`, "TOO_LARGE"],
    ["ALTER TIMESERIES root.l.d.no DROP a", "SERIES_NOT_FOUND"],
    ["ALTER TIMESERIES root.l.*.s DROP a", "INVALID_PATH"],
    "ALTER TIMESERIES root.l.** SET STORAGE_PROPERTIES COMPRESSOR=GZIP",
    ["ALTER TIMESERIES root.l.** SET STORAGE_PROPERTIES ENCODING=DICTIONARY", "SQL_SEMANTIC"],
    `${alter} SET DATA TYPE TEXT`,
  );
  await service().restart();
  expect(await shown("SHOW TIMESERIES root.l.**", 1, 3, 4, 5, 6, 7)).toEqual([
    'speed TEXT PLAIN GZIP {"b c":"x","data":"6","z":"9"} {"f":"1","unit":"hz"}',
  ]);
});

test.for([1, 3])(
  "with %d regions, an alias names its series in every kind of write",
  async (regions) => {
    const d = `root.a${regions}.d`;
    await play(
      `CREATE DATABASE root.a${regions} WITH (DATA_REGION_GROUP_NUM=${regions})`,
      `CREATE ALIGNED TIMESERIES ${d}(s(al) INT32, day(dd) DATE)`,
      [`CREATE TIMESERIES ${d}.al INT32`, "SERIES_EXISTS"],
      [`CREATE TIMESERIES ${d}.t(s) INT32`, "SERIES_EXISTS"],
      [`ALTER TIMESERIES ${d}.day UPSERT ALIAS=al`, "SERIES_EXISTS"],
      `INSERT INTO ${d}(time, al, dd) VALUES (1, 1, '2026-01-02')`,
      [`INSERT INTO ${d}(time, al) VALUES (1, 1.5)`, "TYPE_MISMATCH"],
    );
    const columns = [
      { name: "al", type: "DOUBLE", values: [2] },
      { name: "n", type: "INT32", values: [7] },
    ];
    await service().write({ model: "tree", device: d, timestamps: [2], columns });
    await service().ok("POST", "/v1/import?precision=ms", `Time,${d}.al\n3,3\n`);
    await play([
      `SELECT s, day, n FROM ${d}`,
      [
        [1, 1, "2026-01-02", null],
        [2, 2, null, 7],
        [3, 3, null, null],
      ],
    ]);
    const byAliasAlone = await userWith(`alias${regions}`, `WRITE_DATA, WRITE_SCHEMA ON ${d}.al`);
    await byAliasAlone.play(
      [`INSERT INTO ${d}(time, al) VALUES (4, 4)`, "PERMISSION_DENIED"],
      [`DELETE TIMESERIES ${d}.al`, "PERMISSION_DENIED"],
    );
    await play(`DELETE TIMESERIES ${d}.al`);
    expect(await shown(`SHOW TIMESERIES ${d}.*`)).toEqual([`${d}.day`, `${d}.n`]);
  },
);

test("SHOW and COUNT take conditions, levels and orders, within what the user may see", async () => {
  await play(
    "CREATE DATABASE root.s.f WITH (DATA_REGION_GROUP_NUM=2)",
    "CREATE TIMESERIES root.s.f.a.x INT32 TAGS(k=north)",
    "CREATE TIMESERIES root.s.f.a.y FLOAT TAGS(k=northeast)",
    "INSERT INTO root.s.f.a(time, x) VALUES (5, 1)",
    "FLUSH",
    "INSERT INTO root.s.f.g.b(time, x) VALUES (9, 1)",
    "SET TTL TO root.s.f.g.** 99999999999999",
  );
  const [x, y, deep] = ["root.s.f.a.x", "root.s.f.a.y", "root.s.f.g.b.x"];
  for (const [sql, expected] of Object.entries({
    "SHOW TIMESERIES root.s.** WHERE TAGS(k) = 'north'": [x],
    "SHOW TIMESERIES root.s.** WHERE TAGS(k) CONTAINS 'north'": [x, y],
    "SHOW TIMESERIES root.s.** WHERE TAGS(constructor) CONTAINS ''": [],
    "SHOW TIMESERIES root.s.** WHERE TIMESERIES CONTAINS 'G.B'": [deep],
    "SHOW TIMESERIES root.s.** WHERE DATATYPE = FLOAT": [y],
    "SHOW TIMESERIES root.s.** WHERE time > 1 AND time < 9": [x],
    "SHOW TIMESERIES root.s.** ORDER BY TIMESERIES DESC LIMIT 2": [deep, y],
    "SHOW LATEST TIMESERIES root.s.**": [deep, x, y],
    "SHOW DEVICES root.s.** WHERE time >= 9": ["root.s.f.g.b"],
    "SHOW DEVICES root.s.** WHERE DEVICE CONTAINS '.a'": ["root.s.f.a"],
    "SHOW CHILD NODES root.s.f.*": ["b", "x", "y"],
    "SHOW TTL ON root.s.**": ["root.s.f.g.**"],
    "SHOW TTL ON root.s.f.a": [],
    "COUNT DEVICES root.s.** WHERE time < 6": ["1"],
    "COUNT NODES root.s.** LEVEL = 3": ["2"],
    "SHOW CURRENT_USER": ["root"],
    "SHOW CURRENT_SQL_DIALECT": ["TREE"],
  }))
    expect(await shown(sql), sql).toEqual(expected);
  await play(
    ["SHOW CHILD PATHS root.s", [["root.s.f", "DATABASE"]]],
    [
      "SHOW CHILD PATHS root.s.f",
      [
        ["root.s.f.a", "DEVICE"],
        ["root.s.f.g", "INTERNAL"],
      ],
    ],
    [
      "COUNT TIMESERIES root.s.** GROUP BY LEVEL = 3",
      [
        ["root.s.f.a", 2],
        ["root.s.f.g", 1],
      ],
    ],
    ["SHOW DEVICES root.s.f.a WITH DATABASE", [["root.s.f.a", "root.s.f", "false", null, "INF"]]],
    ["SHOW TIMESERIES WHERE x > 1", "SQL_SEMANTIC"],
  );
  await (await userWith("lister", "READ_SCHEMA ON root.s.f.g.**")).play(
    ["SHOW CHILD PATHS root", [["root.s", "SG INTERNAL"]]],
    ["SHOW CHILD NODES root.s.f", [["g"]]],
    ["COUNT NODES root.** LEVEL = 4", [[1]]],
    ["COUNT TIMESERIES root.** GROUP BY LEVEL = 1", [["root.s", 1]]],
  );
});

test.for([1, 3])(
  "with %d regions, a template gives its devices their series and types",
  async (regions) => {
    const [db, t] = [`root.p${regions}`, `t${regions}`];
    await play(
      `CREATE DEVICE TEMPLATE ${t} ALIGNED (rpm INT32 ENCODING=RLE, day DATE)`,
      [`CREATE DEVICE TEMPLATE ${t}`, "TEMPLATE_EXISTS"],
      [`SET DEVICE TEMPLATE ${t} TO ${db}.m`, "DATABASE_NOT_FOUND"],
      `CREATE DATABASE ${db} WITH (DATA_REGION_GROUP_NUM=${regions})`,
      `INSERT INTO ${db}.other(time, v) VALUES (1, 1)`,
      [`SET DEVICE TEMPLATE ${t} TO ${db}`, "TEMPLATE_IN_USE"],
    );
    const write = (device, name, value) =>
      service().second.write({
        model: "tree",
        device,
        timestamps: [1],
        columns: [{ name, type: "DOUBLE", values: [value] }],
      });
    await write(`${db}.other`, "v", 1);
    await play(
      `SET DEVICE TEMPLATE ${t} TO ${db}.m`,
      [`SET DEVICE TEMPLATE ${t} TO ${db}.m.n`, "TEMPLATE_EXISTS"],
      [`CREATE TIMESERIES ${db}.m.a.x INT32`, "TEMPLATE_IN_USE"],
      `CREATE TIMESERIES USING DEVICE TEMPLATE ON ${db}.m.a`,
      [`CREATE TIMESERIES USING DEVICE TEMPLATE ON ${db}.m.a`, "TEMPLATE_IN_USE"],
      [`CREATE TIMESERIES USING DEVICE TEMPLATE ON ${db}.other`, "TEMPLATE_NOT_FOUND"],
      `INSERT INTO ${db}.m.b(time, day) VALUES (1, '2026-01-02')`,
    );
    await expect(write(`${db}.m.c`, "rpm", 1.5)).rejects.toThrow("TYPE_MISMATCH");
    await write(`${db}.m.c`, "rpm", 2);
    await write(`${db}.m.c`, "auto", 2);
    await play(`ALTER DEVICE TEMPLATE ${t} ADD (note TEXT)`, [
      `ALTER DEVICE TEMPLATE ${t} ADD (note TEXT)`,
      "SERIES_EXISTS",
    ]);
    await service().restart();
    const series = ["auto DOUBLE", "day DATE", "note TEXT", "rpm INT32"];
    expect(await shown(`SHOW NODES IN DEVICE TEMPLATE ${t}`, 0, 1)).toEqual(series);
    expect(await shown(`SHOW TIMESERIES ${db}.m.**`, 0, 3)).toEqual(
      ["a", "b", "c"].flatMap((device) => series.map((it) => `${db}.m.${device}.${it}`)),
    );
    await (await userWith(`writer${regions}`, `WRITE_DATA, WRITE_SCHEMA ON ${db}.m.b.**`)).play(
      `INSERT INTO ${db}.m.b(time, rpm) VALUES (2, 2)`,
      [`INSERT INTO ${db}.m.b(time, more) VALUES (2, 2)`, "PERMISSION_DENIED"],
      [`ALTER DEVICE TEMPLATE ${t} ADD (more TEXT)`, "PERMISSION_DENIED"],
      [`DEACTIVATE DEVICE TEMPLATE FROM ${db}.m.*`, "PERMISSION_DENIED"],
      ["SHOW DEVICE TEMPLATES", [[t]]],
      [`SHOW PATHS USING DEVICE TEMPLATE ${t}`, [[`${db}.m.b`]]],
    );
    await play(
      [`SHOW DEVICES ${db}.** WHERE TEMPLATE = '${t}' LIMIT 1`, [[`${db}.m.a`, "true", t, "INF"]]],
      [`SHOW PATHS SET DEVICE TEMPLATE ${t}`, [[`${db}.m`]]],
      [`ALTER TIMESERIES ${db}.m.a.rpm ADD TAGS k=v`, "TEMPLATE_IN_USE"],
      `DELETE TIMESERIES ${db}.**`,
      [`DELETE TIMESERIES ${db}.**`, "SERIES_NOT_FOUND"],
      [`SELECT rpm FROM ${db}.m.c`, [[1, 2]]],
      [`UNSET DEVICE TEMPLATE ${t} FROM ${db}.m`, "TEMPLATE_IN_USE"],
      [`DROP DEVICE TEMPLATE ${t}`, "TEMPLATE_IN_USE"],
      `DELETE TIMESERIES OF DEVICE TEMPLATE ${t} FROM ${db}.m.c`,
      `CREATE TIMESERIES USING DEVICE TEMPLATE ON ${db}.m.c`,
      [`SELECT rpm FROM ${db}.m.c`, []],
      `DEACTIVATE DEVICE TEMPLATE FROM ${db}.**`,
      [`DEACTIVATE DEVICE TEMPLATE FROM ${db}.**`, "TEMPLATE_NOT_FOUND"],
      `UNSET DEVICE TEMPLATE ${t} FROM ${db}.m`,
      `INSERT INTO ${db}.m.a(time, rpm) VALUES (1, 1.5)`,
      [`COUNT TIMESERIES ${db}.**`, [[1]]],
      `SET DEVICE TEMPLATE ${t} TO ${db}.z`,
      `DELETE DATABASE ${db}`,
      `DROP DEVICE TEMPLATE ${t}`,
      [`DROP DEVICE TEMPLATE ${t}`, "TEMPLATE_NOT_FOUND"],
    );
  },
);
