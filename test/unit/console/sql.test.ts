import { parse } from "csv-parse/sync";
import { describe, expect, test } from "vitest";
import { HeadraceError } from "../../../clients/typescript/index.ts";
import { completionsAt } from "../../../console/pages/sql/completion.ts";
import { runScript } from "../../../console/pages/sql/run.ts";
import { isSafeToKeep } from "../../../console/pages/sql/secrets.ts";
import { keywordsIn } from "../../../console/pages/sql/words.ts";
import { csvLines } from "../../../console/result/csv.ts";
import { keywordsOf } from "../../../formats/sql/keywords.ts";

const DIALECTS = ["tree", "table"];

test.for(DIALECTS)("the keywords of %s are the grammar's", (dialect) => {
  const known = keywordsOf(dialect).map(([word]) => word);
  expect(keywordsIn(dialect).filter((word) => !known.includes(word))).toEqual([]);
});

describe("what is kept", () => {
  test.for([
    "CREATE USER bob 'hunter2'",
    "alter  user bob set password 'hunter2'",
    "CREAT USER bob hunter2",
    "CREATE UESR bob 'hunter2'",
    "CREATE /* new */ USER bob 'hunter2'",
    "SELECT 1\nCREATE USER bob 'hunter2'",
    "-- CREATE USER bob 'hunter2'\nSELECT 1",
    "SHOW PIPES; hunter2",
    "CREATE PIPE p WITH SINK ('sink.password'='hunter2')",
    "ALTER PIPE p MODIFY SINK ('header.Authorization' = 'Bearer hunter2')",
    "CREATE PIPE p ('url'='https://bob:hunter2@host/')",
    "CREATE TOPIC t WITH ('table.discoverer.jdbc.url'='jdbc:x?pwd=hunter2')",
  ])("never has a letter of the password, even while it is typed: %s", (sql) => {
    for (let end = sql.indexOf("hunter2") + 1; end <= sql.length; end++) {
      for (const dialect of DIALECTS)
        expect(isSafeToKeep(sql.slice(0, end), dialect), sql.slice(0, end)).toBe(false);
    }
  });

  test.for([
    "SELECT token_count FROM t WHERE url = 'https://host/'",
    "USE farm; -- a note\nINSERT INTO t VALUES (1, 'a')",
    "GRANT READ_DATA ON root.** TO USER bob",
    "CREATE TOPIC t WITH ('path'='root.farm.**')",
    "CREATE TABLE t (id TAG)",
  ])("has %s", (sql) => expect(isSafeToKeep(sql, "table")).toBe(true));
});

describe("completion", () => {
  const ANSWERS = {
    "tree SHOW DATABASES": ["root.farm"],
    "tree SHOW DEVICES root.farm.n*.** LIMIT 100": ["root.farm.north.p1"],
    "tree SHOW TIMESERIES root.farm.p1.r* LIMIT 100": ["root.farm.p1.rpm"],
    "tree SHOW DEVICES root.farm.* WHERE DEVICE CONTAINS 'root.farm.`a b' LIMIT 100": [
      "root.farm.`a b`",
    ],
    "table SHOW DATABASES": ["plant"],
    'table SHOW TABLES FROM "plant"': ["pumps", "order"],
    'table DESC "plant"."pumps"': ["time", "flow rate"],
    'table DESC "other"."sites"': ["city"],
  };
  const ask = async (dialect, sql) => ({
    rows: ANSWERS[`${dialect} ${sql}`].map((it) => [it, "", "", ""]),
  });

  test.for([
    ["tree", "SELECT * FROM |", ["root.farm"]],
    ["tree", "SELECT * FROM root.farm.n|", ["root.farm.north.p1"]],
    ["tree", "SELECT * FROM root.farm.`a b|", ["root.farm.`a b`"]],
    ["tree", "SHOW PIPES; SELECT avg(r|) FROM root.farm.p1", ["rpm"]],
    ["table", "SELECT * FROM p|", ["pumps", '"order"', "plant"]],
    ["table", "SELECT * FROM plant.|", ["pumps", '"order"']],
    ["table", "USE |", ["plant"]],
    ["table", "SELECT f| FROM pumps JOIN other.sites ON 1", ["time", '"flow rate"', "city"]],
    ["table", "SELECT s.| FROM pumps p, x JOIN other.sites AS s", ["city"]],
    ["table", 'SELECT "fl| FROM pumps', ['"time"', '"flow rate"']],
    ["table", "SELECT * FROM pumps WHERE id = 'f|'", null],
    ["table", "SELECT -- f|\n FROM pumps", null],
  ])("%s: %s", async ([dialect, marked, names]) => {
    const found = await completionsAt(ask, marked.replace("|", ""), marked.indexOf("|"), {
      dialect,
      database: "plant",
    });
    const offered = found?.options
      .filter(({ type }) => type !== "keyword")
      .map((it) => it.apply ?? it.label);
    expect(offered ?? null).toEqual(names);
  });
});

test("a script carries USE and the zone on, stops at a failure, and says where that is", async () => {
  const sent = [];
  const run = async (sql, session) => {
    sent.push(`${Object.values(session).filter(Boolean)}: ${sql}`);
    if (sql.includes("oops"))
      throw new HeadraceError("SQL_SYNTAX", "", { details: { line: 2, column: 3 } });
    return {
      columns: [],
      rows: [],
      ...{ U: { database: "farm" }, S: { timezone: "+02:00" } }[sql[0]],
    };
  };
  const script = "USE Farm;\nSET TIME ZONE '+02:00'; SELECT\n  oops; DROP TABLE t";
  const { span, succeeded } = await runScript(run, script, { dialect: "tree" });
  expect(sent).toEqual([
    "table: USE Farm",
    "table,farm: SET TIME ZONE '+02:00'",
    "table,farm,+02:00: SELECT\n  oops",
  ]);
  expect([script.slice(span.from, span.to), succeeded]).toEqual(["oops", 2]);
});

test("a download has every digit, names its offset, and holds no formula", () => {
  const columns = Object.entries({
    time: "TIMESTAMP",
    "=n": "INT64",
    x: "DOUBLE",
    note: "TEXT",
  }).map(([name, type]) => ({ name, type }));
  const rows = [
    [1767323045000000001n, -(2n ** 63n), 0.1 + 0.2, '=HYPERLINK("x"),\ny'],
    [0n, null, -0, ""],
  ];
  const text = csvLines({ columns, rows }, { precision: "ns", zone: "America/St_Johns" }).join("");
  expect(parse(text, { bom: true })).toEqual([
    ["time", "'=n", "x", "note"],
    [
      "2026-01-01T23:34:05.000000001-03:30",
      "-9223372036854775808",
      "0.30000000000000004",
      `'=HYPERLINK("x"),\ny`,
    ],
    ["1969-12-31T20:30:00.000000000-03:30", "", "-0.0", ""],
  ]);
});
