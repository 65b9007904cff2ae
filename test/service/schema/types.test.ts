/** Changing the type of a series or a column that has data. */
import { describe, expect, test } from "vitest";
import { eventually } from "../../support/service.ts";
import { sqlOn, useService } from "../sql/support.ts";

const service = useService({ secondIsolate: true });
let count = 0;

/** One series or column `v` of a new database, and the statements about it in either dialect. */
async function subject(dialect: "tree" | "table", type: string, properties = "") {
  const name = `t${count++}`;
  const isTree = dialect === "tree";
  const sql = sqlOn(service(), isTree ? undefined : name);
  await sql.play(
    `CREATE DATABASE ${isTree ? `root.${name}` : name} WITH (DATA_REGION_GROUP_NUM=2${properties})`,
    isTree ? `CREATE TIMESERIES root.${name}.d.v ${type}` : `CREATE TABLE t (id TAG, v ${type})`,
  );
  const from = isTree ? `root.${name}.d` : "t";
  return {
    ...sql,
    name,
    insert: (time, value) =>
      isTree
        ? `INSERT INTO ${from}(time, v) VALUES (${time}, ${value})`
        : `INSERT INTO t(time, id, v) VALUES (${time}, 'd${time % 5}', ${value})`,
    alter: (to) =>
      `ALTER ${isTree ? `TIMESERIES ${from}.v` : "TABLE t ALTER COLUMN v"} SET DATA TYPE ${to}`,
    select: `SELECT ${isTree ? "" : "time, "}v FROM ${from} ORDER BY time`,
    aggregates: `SELECT count(v), sum(v), ${isTree ? "max_value" : "max"}(v) FROM ${from}`,
    remove: (time) => `DELETE FROM ${isTree ? `${from}.v` : from} WHERE time = ${time}`,
  };
}

describe.for(["tree", "table"] as const)("%s", (dialect) => {
  test("flushed and unflushed values are read in the new type, also after compaction and at a replica", async () => {
    const { play, insert, alter, select, aggregates, name } = await subject(
      dialect,
      "INT32",
      ", REPLICAS='weur'",
    );
    const numbers = [
      [1, 1],
      [2, 2.5],
      [3, 3],
    ];
    const texts = [
      [1, "1.0"],
      [2, "2.5"],
      [3, "3.0"],
      [4, "x"],
    ];
    await play(
      insert(1, 1),
      insert(2, 2),
      "FLUSH",
      insert(3, 3),
      [insert(2, 2.5), "TYPE_MISMATCH"],
      alter("DOUBLE"),
      [aggregates, [[3, 6, 3]]],
      insert(2, 2.5),
      [select, numbers],
      [alter("INT32"), "TYPE_MISMATCH"],
      alter("TEXT"),
      insert(4, "'x'"),
      [select, texts],
      "FLUSH",
      [select, texts],
      "COMPACT",
      [select, texts],
    );
    await eventually(async () => {
      const request = { dialect, database: name, sql: select, replica: "weur" };
      expect((await service().ok("POST", "/v1/sql", request)).rows).toEqual(texts);
    });
    const what = dialect === "tree" ? `path=root.${name}.**` : `database=${name}&table=t`;
    expect(await service().ok("GET", `/v1/export?${what}`)).toMatch(/3\.0/);
  });

  test.for([
    ["INT32", "FLOAT", "16777217", "16777216", 16777216],
    ["INT64", "DOUBLE", "9007199254740993", "5", 5],
    ["BLOB", "TEXT", "X'FF'", "X'41'", "A"],
  ])(
    "%s does not become %s while a value would be changed by that",
    async ([from, to, misfit, fit, read]) => {
      const { play, insert, alter, select, remove } = await subject(dialect, from as string);
      const refused: [string, string] = [alter(to), "TYPE_MISMATCH"];
      await play(insert(1, fit), insert(2, misfit), refused, "FLUSH", refused);
      await play(insert(3, misfit), remove(2), refused, insert(3, fit), alter(to));
      await play([
        select,
        [
          [1, read],
          [3, read],
        ],
      ]);
    },
  );

  test("of a write that would be rounded and an ALTER that race, exactly one is refused", async () => {
    for (let round = 0; round < 8; round++) {
      const { play, outcome, insert, alter, select } = await subject(dialect, "INT32");
      await play(insert(0, 0), insert(1, 1), "FLUSH");
      const altering = outcome(alter("FLOAT"));
      const others = [2, 3, 4].map((time) => outcome(insert(time, time)));
      await Promise.all(others.slice(0, round % 4));
      const outcomes = await Promise.all([altering, outcome(insert(9, 16777217))]);
      expect(outcomes.filter((it) => it === "TYPE_MISMATCH")).toHaveLength(1);
      expect(await Promise.all(others)).toEqual([[], [], []]);
      const times = [0, 1, 2, 3, 4].map((time) => [time, time]);
      await play([select, outcomes[0] === "TYPE_MISMATCH" ? [...times, [9, 16777217]] : times]);
    }
  });

  test("it takes the privilege to change schema", async () => {
    const { play, alter, name } = await subject(dialect, "INT32");
    const [user, password] = [`user_${name}`, "a-long-password"];
    const grant = (tree, table) =>
      dialect === "tree"
        ? `GRANT ${tree} ON root.${name}.** TO USER ${user}`
        : `GRANT ${table} ON TABLE t TO USER ${user}`;
    const own = sqlOn(service(), dialect === "tree" ? undefined : name, { user, password });
    await play(`CREATE USER ${user} '${password}'`, grant("WRITE_DATA", "INSERT"));
    await own.play([alter("INT64"), "PERMISSION_DENIED"]);
    await play(grant("WRITE_SCHEMA", "ALTER"));
    await own.play(alter("INT64"));
  });
});

test("only what exists, and of a table only a FIELD, can change its type", async () => {
  const { play } = await subject("table", "INT32");
  await play(
    ["ALTER TABLE t ALTER COLUMN id SET DATA TYPE TEXT", "SQL_SEMANTIC"],
    ["ALTER TABLE t ALTER COLUMN time SET DATA TYPE INT64", "SQL_SEMANTIC"],
    ["ALTER TABLE t ALTER COLUMN no SET DATA TYPE TEXT", "COLUMN_NOT_FOUND"],
    "ALTER TABLE t ALTER COLUMN IF EXISTS no SET DATA TYPE TEXT",
    "ALTER TABLE IF EXISTS no ALTER COLUMN v SET DATA TYPE TEXT",
  );
  await sqlOn(service()).play([
    "ALTER TIMESERIES root.no.d.v SET DATA TYPE TEXT",
    "SERIES_NOT_FOUND",
  ]);
});

test("an isolate that has cached the old type writes the new one", async () => {
  const { play, alter, select, name } = await subject("table", "INT32");
  const write = (time, type, value) =>
    service().second.write({
      model: "table",
      database: name,
      table: "t",
      timestamps: [time],
      columns: [{ name: "v", type, values: [value] }],
    });
  await write(1, "INT32", 1);
  await play(alter("DOUBLE"));
  await write(2, "INT32", 2);
  await write(3, "DOUBLE", 3.5);
  await play([
    select,
    [
      [1, 1],
      [2, 2],
      [3, 3.5],
    ],
  ]);
});

test("a message never spans a change of type, since it may be fetched as one file", async () => {
  const { play, insert, alter, name } = await subject("tree", "INT32");
  await play(`CREATE TOPIC ${name} WITH ('path'='root.${name}.**')`);
  const path = `/v1/groups/g/subscriptions/${name}`;
  await service().ok("PUT", path, {});
  await play(insert(1, 1), alter("TEXT"), insert(2, "'x'"));
  const types: string[][] = [];
  await eventually(async () => {
    const { messages } = await service().ok("POST", `${path}/poll`, { consumer: "c", waitMs: 500 });
    types.push(...messages.map(({ tablets }) => tablets.map(({ columns }) => columns[0].type)));
    expect(types).toEqual([["INT32"], ["TEXT"]]);
  });
});
