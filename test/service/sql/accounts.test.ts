import { beforeAll, describe, expect, test } from "vitest";
import { sqlOn, useService } from "./support.ts";

const service = useService({ secondIsolate: true });
const DENIED = "PERMISSION_DENIED";
const REVOCATION_MS = 5000;
const PASSWORD = "secret12";

const tree = (auth?) => sqlOn(service(), undefined, auth);
const table = (auth?) => sqlOn(service(), "farm", auth);

let users = 0;
async function newUser() {
  const user = `user${users++}`;
  await tree().play(`CREATE USER ${user} '${PASSWORD}'`);
  return { user, password: PASSWORD };
}

const newToken = (body, auth?) => service().ok("POST", "/v1/tokens", body, { auth });

beforeAll(async () => {
  await tree().play(
    "INSERT INTO root.farm.p1(time, a, b) VALUES (1, 1, 2)",
    "INSERT INTO root.farm.p2(time, a, old) VALUES (2, 3, 3)",
    "INSERT INTO root.other.p(time, a) VALUES (3, 4)",
    "CREATE ROLE crew",
    `CREATE USER guest '${PASSWORD}'`,
  );
  await table().play(
    "CREATE DATABASE farm",
    "CREATE TABLE t (id TAG, model ATTRIBUTE, v INT32)",
    "CREATE TABLE hidden (v INT32)",
    "INSERT INTO t VALUES (1, 'a', 'm', 1)",
  );
});

test("users and roles", () =>
  tree().play(
    `CREATE USER alice '${PASSWORD}'`,
    [`CREATE USER alice '${PASSWORD}'`, "USER_EXISTS"],
    [`CREATE USER root '${PASSWORD}'`, "USER_EXISTS"],
    [`CREATE USER al '${PASSWORD}'`, "SQL_SEMANTIC"],
    "CREATE ROLE readers",
    ["CREATE ROLE readers", "ROLE_EXISTS"],
    "GRANT ROLE readers TO alice",
    ["GRANT ROLE none TO alice", "ROLE_NOT_FOUND"],
    ["GRANT READ ON root.** TO USER none", "USER_NOT_FOUND"],
    "GRANT READ_DATA ON root.farm.** TO ROLE readers",
    "GRANT WRITE_DATA ON root.farm.p1.a TO USER alice WITH GRANT OPTION",
    ["LIST USER", [["alice"], ["guest"], ["root"]]],
    ["LIST ROLE", [["crew"], ["readers"]]],
    ["LIST USER OF ROLE readers", [["alice"]]],
    ["LIST ROLE OF USER alice", [["readers"]]],
    [
      "LIST PRIVILEGES OF USER alice",
      [
        ["", "root.farm.p1.a", "WRITE_DATA", true],
        ["readers", "root.farm.**", "READ_DATA", false],
      ],
    ],
    "REVOKE GRANT OPTION FOR WRITE_DATA ON root.farm.p1.a FROM USER alice",
    "DROP ROLE readers",
    ["LIST PRIVILEGES OF USER alice", [["", "root.farm.p1.a", "WRITE_DATA", false]]],
    ["DROP USER root", DENIED],
    "DROP USER alice",
    `CREATE USER alice '${PASSWORD}'`,
    ["LIST PRIVILEGES OF USER alice", []],
  ));

// Each row: the privilege, one that comes close but will not do, and what the first allows.
const GUARDED = {
  tree: [
    [
      "SYSTEM ON root.**",
      "WRITE ON root.**",
      ["CREATE DATABASE root.new", "FLUSH", "COMPACT", "DROP DATABASE root.new"],
    ],
    [
      "WRITE_SCHEMA ON root.farm.**",
      "WRITE_DATA ON root.farm.**",
      [
        "CREATE TIMESERIES root.farm.p3.a INT32",
        "CREATE ALIGNED TIMESERIES root.farm.p4(a INT32)",
        "DELETE TIMESERIES root.farm.p3.a, root.farm.p4.*, root.farm.p2.old",
        "SET TTL TO root.farm.p3 1000",
        "UNSET TTL FROM root.farm.p3",
        "ALTER DATABASE root.farm SET PROPERTIES TTL='INF'",
      ],
    ],
    [
      "WRITE_DATA ON root.farm.p1.**",
      "WRITE_DATA ON root.farm.p1.a",
      [
        "INSERT INTO root.farm.p1(time, a, b) VALUES (9, 1, 1)",
        "DELETE FROM root.farm.p1.* WHERE time = 9",
      ],
    ],
    [
      "SECURITY ON root.**",
      "SYSTEM ON root.**",
      [
        `CREATE USER made '${PASSWORD}'`,
        "CREATE ROLE made",
        "ALTER USER guest SET PASSWORD 'another1'",
        "GRANT ROLE crew TO guest",
        "GRANT READ ON root.farm.** TO USER guest",
        "LIST PRIVILEGES OF USER guest",
        "LIST PRIVILEGES OF ROLE crew",
        "LIST USER OF ROLE crew",
        "LIST ROLE OF USER guest",
        "REVOKE READ ON root.farm.** FROM USER guest",
        "REVOKE ROLE crew FROM guest",
        "DROP ROLE made",
        "DROP USER made",
      ],
    ],
  ],
  table: [
    [
      "SYSTEM",
      "ALL ON DATABASE farm",
      [
        "CREATE DATABASE new",
        "ALTER DATABASE new SET PROPERTIES TTL=1",
        "FLUSH farm",
        "DROP DATABASE new",
      ],
    ],
    ["CREATE ON DATABASE farm", "CREATE ON TABLE t", ["CREATE TABLE made (v INT32)"]],
    [
      "ALTER ON TABLE t",
      "ALTER ON TABLE hidden",
      [
        "ALTER TABLE t ADD COLUMN w INT32",
        "ALTER TABLE t DROP COLUMN w",
        "ALTER TABLE t SET PROPERTIES TTL='INF'",
      ],
    ],
    ["DROP ON farm.made", "DELETE ON farm.made", ["DROP TABLE IF EXISTS made"]],
    ["INSERT ON TABLE t", "SELECT ON ANY", ["INSERT INTO t (time, id, v) VALUES (9, 'a', 9)"]],
    ["INSERT, SELECT ON TABLE t", "SELECT ON TABLE t", ["UPDATE t SET model = 'm'"]],
    ["DELETE ON TABLE t", "INSERT ON ANY", ["DELETE FROM t WHERE time = 9"]],
    [
      "SELECT ON TABLE t",
      "SELECT ON TABLE hidden",
      ["SELECT * FROM t", "DESC t", "SHOW DEVICES FROM t", "COUNT DEVICES FROM t"],
    ],
    ["SELECT ON TABLE t", "SELECT ON DATABASE elsewhere", ["USE farm", "SHOW TABLES"]],
  ],
};

describe.each([
  ["tree", tree],
  ["table", table],
])("%s", (dialect, as) => {
  test.for(GUARDED[dialect])(
    "%s is needed, and %s is not enough",
    async ([needed, near, statements]) => {
      const { user } = await newUser();
      const { outcome, play } = as({ token: (await newToken({ user })).token });
      const allDenied = statements.map((sql) => [sql, DENIED]);
      await as().play(`GRANT ${near} TO USER ${user}`);
      await play(...allDenied);
      await as().play(`GRANT ${needed} TO USER ${user}`);
      for (const sql of statements) expect(await outcome(sql), sql).toBeInstanceOf(Array);
      await as().play(`REVOKE ${needed} FROM USER ${user}`);
      await play(...allDenied);
    },
  );
});

test("what a user may not read does not exist for it", async () => {
  const auth = await newUser();
  await tree(auth).play(
    ["SELECT * FROM root.**", []],
    ["SHOW DATABASES", []],
    ["COUNT TIMESERIES", [[0]]],
    ["SHOW ALL TTL", []],
  );
  await tree().play(
    `GRANT READ_DATA ON root.farm.p1.a TO USER ${auth.user}`,
    `GRANT READ_SCHEMA ON root.other.** TO USER ${auth.user}`,
  );
  await tree(auth).play(
    ["SELECT * FROM root.**", [[1, 1]]],
    ["SELECT a FROM root.farm.p1 WHERE b = 2", []],
    ["SELECT LAST * FROM root.**", [[1, "root.farm.p1.a", "1.0", "DOUBLE"]]],
    ["SHOW DEVICES", [["root.other.p", "false", null, "INF"]]],
    ["COUNT TIMESERIES", [[1]]],
    ["LIST USER", [[auth.user]]],
  );
  await table(auth).play(
    ["SHOW DATABASES", [["information_schema", "INF", null, null, null]]],
    ["SELECT * FROM t", DENIED],
    ["SELECT * FROM absent.t", DENIED],
  );
  await table().play(`GRANT SELECT ON TABLE t TO USER ${auth.user}`);
  await table(auth).play(
    ["SHOW TABLES", [["t", "INF"]]],
    [`LIST PRIVILEGES OF USER ${auth.user}`, [["", "farm.t", "SELECT", false]]],
  );
});

test("only what is held WITH GRANT OPTION can be passed on", async () => {
  const auth = await newUser();
  await tree().play(
    `GRANT READ_DATA ON root.farm.** TO USER ${auth.user} WITH GRANT OPTION`,
    `GRANT WRITE_DATA ON root.farm.** TO USER ${auth.user}`,
  );
  await tree(auth).play(
    "GRANT READ_DATA ON root.farm.p1.** TO USER guest",
    ["GRANT READ_DATA ON root.** TO USER guest", DENIED],
    ["GRANT WRITE_DATA ON root.farm.** TO USER guest", DENIED],
  );
});

test("a token sets no password of its user, and revokes no token but itself", async () => {
  const auth = await newUser();
  const [own, other] = [await newToken({}, auth), await newToken({}, auth)];
  const bearer = { token: own.token };
  const alter = `ALTER USER ${auth.user} SET PASSWORD 'taken over'`;
  const revoke = async ({ id }) =>
    (await service().request("DELETE", `/v1/tokens/${id}`, undefined, { auth: bearer })).status;
  await tree(bearer).play([alter, DENIED]);
  await table(bearer).play([alter, DENIED]);
  expect([await revoke(other), await revoke(own)]).toEqual([403, 200]);

  await tree().play(`GRANT SECURITY ON root.** TO USER ${auth.user}`);
  await tree({ token: other.token }).play([alter, DENIED]);
  await tree(auth).play(alter);
});

test("a revocation inside a wider grant is refused, and takes nothing", async () => {
  const auth = await newUser();
  await tree().play(`GRANT READ_DATA ON root.farm.**, root.other.** TO USER ${auth.user}`, [
    `REVOKE READ_DATA ON root.other.**, root.farm.p1.** FROM USER ${auth.user}`,
    "SQL_SEMANTIC",
  ]);
  await tree(auth).play(["SELECT a FROM root.other.p", [[3, 4]]]);
});

test("a token is listed without its secret, and makes no other", async () => {
  const [auth, other] = [await newUser(), await newUser()];
  const { token, ...listed } = await newToken({ label: "pump 1" }, auth);
  const status = async (method, path, body, as) =>
    (await service().request(method, path, body, { auth: as })).status;
  expect(await service().ok("GET", "/v1/tokens", undefined, { auth: { token } })).toEqual({
    tokens: [listed],
  });
  expect(await status("POST", "/v1/tokens", {}, { token })).toBe(403);
  expect(await status("POST", "/v1/tokens", { user: other.user }, auth)).toBe(403);
  expect(await status("POST", "/v1/tokens", { user: "none" }, undefined)).toBe(404);
  expect(await status("DELETE", `/v1/tokens/${listed.id}`, undefined, other)).toBe(404);
  expect(await status("DELETE", `/v1/tokens/${listed.id}`, undefined, auth)).toBe(200);
  expect(await status("GET", "/v1/tokens", undefined, { token })).toBe(401);
});

const WRONG = "CREDENTIALS_WRONG";
const statements =
  (...sql) =>
  ({ user }) =>
    table().play(...sql.map((one) => one.replaceAll("$", user)));

test.for([
  ["REVOKE", statements("REVOKE INSERT ON ANY FROM ROLE r$"), DENIED, DENIED],
  ["REVOKE ROLE", statements("REVOKE ROLE r$ FROM $"), DENIED, DENIED],
  ["DROP ROLE", statements("DROP ROLE r$"), DENIED, DENIED],
  ["DROP USER", statements("DROP USER $"), WRONG, WRONG],
  [
    "a successor of the same name",
    statements("DROP USER $", "CREATE USER $ 'another1'"),
    WRONG,
    WRONG,
  ],
  ["a new password", statements("ALTER USER $ SET PASSWORD 'another1'"), WRONG, []],
  ["a revoked token", ({ id }) => service().ok("DELETE", `/v1/tokens/${id}`), [], WRONG],
])("%s holds at once here, and within 5 s in another isolate", async ([, revoke, ...expected]) => {
  const auth = await newUser();
  const { user } = auth;
  await table().play(
    `CREATE ROLE r${user}`,
    `GRANT INSERT ON ANY TO ROLE r${user}`,
    `GRANT ROLE r${user} TO ${user}`,
  );
  const made = await newToken({ user });
  const outcomes = (isolate) =>
    Promise.all(
      [auth, { token: made.token }].map((as) =>
        sqlOn(isolate, "farm", as).outcome("INSERT INTO hidden VALUES (1, 1)"),
      ),
    );
  expect([await outcomes(service()), await outcomes(service().second)]).toEqual([
    [[], []],
    [[], []],
  ]);
  await revoke(made);
  expect(await outcomes(service())).toEqual(expected);
  await service().advanceClock(REVOCATION_MS);
  expect(await outcomes(service().second)).toEqual(expected);
});
