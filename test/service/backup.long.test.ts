import { createHash } from "node:crypto";
import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readManifest } from "../../cli/backup/directory.ts";
import { takeBackup } from "../../cli/backup/take.ts";
import { Headrace } from "../../clients/typescript/index.ts";
import { eventually, type Service, startRecorder, startService } from "../support/service.ts";
import { finish, launch, scratch } from "./cli/run.ts";

const KEY = { HEADRACE_SECRET_KEY: "the original key" };
const SECRET = "a-header-that-stays-sealed";
const DAY_MS = 86_400_000;
const backup = join(scratch, "backup");
const alice = { user: "alice", password: "alice-password" };

let original: Service;
let copy: Service;
let hook: Awaited<ReturnType<typeof startRecorder>>;
beforeAll(async () => {
  [original, copy, hook] = await Promise.all([
    startService({ vars: KEY }),
    startService({ vars: { HEADRACE_TIMESTAMP_PRECISION: "us" } }),
    startRecorder(),
  ]);
});
afterAll(() => Promise.all([original?.stop(), copy?.stop(), hook?.stop()]));

const TREE = [
  "CREATE DATABASE root.deep.farm WITH (DATA_REGION_GROUP_NUM=3, LOCATION='weur', REPLICAS='apac')",
  "CREATE TIMESERIES root.deep.farm.idle.v WITH DATATYPE=INT32, ENCODING=RLE",
  "CREATE ALIGNED TIMESERIES root.deep.farm.gps(lat DOUBLE, n INT64)",
  "INSERT INTO root.deep.farm.gps(time, lat, n) ALIGNED VALUES (1, 1.5, 1), (2, 2.5, null), (3, 3.5, 3)",
  "FLUSH",
  "INSERT INTO root.deep.farm.gps(time, n) ALIGNED VALUES (1, 9223372036854775807)",
  "DELETE FROM root.deep.farm.gps.* WHERE time = 3",
  `INSERT INTO root.brief.\`a.b\`(time, v) VALUES (${Date.now()}, 'ages')`,
  `SET TTL TO root.brief ${DAY_MS}`,
  "CREATE USER alice 'alice-password'",
  "CREATE ROLE readers",
  "GRANT READ_DATA ON root.deep.** TO ROLE readers",
  "GRANT ROLE readers TO alice",
  "CREATE TOPIC `recent/all` WITH ('path'='root.deep.**', 'start-time'='now')",
];
const TABLE = [
  `CREATE DATABASE plant WITH (TTL=${100_000 * DAY_MS}, DATA_REGION_GROUP_NUM=2)`,
  "CREATE TABLE plant.pumps (site STRING TAG, id STRING TAG, model STRING ATTRIBUTE, rpm INT32) COMMENT 'wet' WITH (TTL='INF')",
  "CREATE TABLE plant.unused (id STRING TAG, v BLOB)",
  "INSERT INTO plant.pumps(time, site, id, model, rpm) VALUES (1,'x','p','m1',5), (0,null,'q','m2',null), (4,'x',null,'m3',1)",
  "FLUSH",
  "INSERT INTO plant.pumps(time, site, id, model, rpm) VALUES (1,'x','p','m4',6)",
  "DELETE FROM plant.pumps WHERE time = 4",
  "CREATE TABLE plant.many (id STRING TAG, label STRING ATTRIBUTE, v INT32)",
  `INSERT INTO plant.many(time, id, label, v) VALUES ${Array.from({ length: 1200 }, (_, at) => `(${at},'d${at}','l${at}',${at})`)}`,
  "DELETE FROM plant.many WHERE time >= 1000",
  "GRANT SELECT ON plant.pumps TO USER alice WITH GRANT OPTION",
  "CREATE TOPIC listed WITH ('table.discoverer.type'='jdbc', 'table.discoverer.jdbc.url'='jdbc:d1:METADATA', 'table.discoverer.jdbc.table-name'='cdc_subscriptions', 'table.discoverer.jdbc.subscribe-id'='s1')",
];

async function bigCount({ tree }: Service) {
  return (await tree("SELECT count(v) FROM root.big.d")).rows[0][0];
}

async function contentsOf({ tree, table, ok }: Service) {
  const results = await Promise.all([
    tree("SHOW DATABASES DETAILS"),
    tree("SHOW TIMESERIES"),
    tree("SHOW DEVICES"),
    tree("SELECT * FROM root.deep.farm.gps"),
    tree("LIST PRIVILEGES OF USER alice"),
    tree("SHOW TOPICS"),
    table("SHOW DATABASES DETAILS"),
    table("SHOW TABLES DETAILS FROM plant"),
    table("DESCRIBE plant.unused"),
    table("SELECT * FROM plant.pumps ORDER BY time"),
    table("SHOW DEVICES FROM plant.pumps"),
    table("SELECT * FROM plant.many ORDER BY time"),
    table("SHOW DEVICES FROM plant.many"),
    table("LIST PRIVILEGES OF USER alice"),
    table("SHOW TOPICS"),
  ]);
  const big = createHash("sha256").update(await ok("GET", "/v1/export?path=root.big.**"));
  return [
    ...results.map(({ rows }) => rows),
    big.digest("hex"),
    await ok("GET", "/v1/discovery/s1"),
  ];
}

test("root alone takes a backup, which holds no secret in the clear", async () => {
  await original.ok("PUT", "/v1/discovery/s1/tables/plant.pumps");
  for (const sql of TREE) await original.tree(sql);
  for (const sql of TABLE) await original.table(sql);
  // Text that does not compress, so that one device spans several files.
  for (let batch = 0; batch < 3; batch++) {
    const timestamps = Array.from({ length: 100 }, (_, at) => batch * 100 + at);
    const values = timestamps.map(() =>
      Buffer.from(crypto.getRandomValues(new Uint8Array(24_000))).toString("base64"),
    );
    const columns = [{ name: "v", type: "TEXT", values }];
    await original.write({ model: "tree", device: "root.big.d", timestamps, columns });
  }
  await original.ok("POST", "/v1/pipes", {
    name: "hook",
    source: { path: "root.deep.**", database: "plant", "mode.double-living": "true" },
    sink: { sink: "http-sink", url: hook.url, "header.x-key": SECRET },
  });
  await eventually(async () => {
    const { pipes } = await original.ok("GET", "/v1/pipes");
    expect(pipes.map(({ remainingEvents }) => remainingEvents)).toEqual([0, 0]);
  });

  const login = ["--user", alice.user, "--password", alice.password];
  expect((await finish(original.url, "backup", backup, ...login)).code).toBe(4);
  const run = await finish(original.url, "backup", backup);
  expect(run, run.stderr).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("1,305 points"),
  });
  const manifest = readFileSync(join(backup, "manifest.json"), "utf8");
  expect(manifest).not.toMatch(new RegExp(`${SECRET}|${alice.password}`));
  const { files } = JSON.parse(manifest);
  const big = files.filter((it) => it.database === "root.big" && it.name.endsWith(".tsfile"));
  expect(big.length).toBeGreaterThan(1);
}, 90_000);

test("a restore that cannot be whole writes nothing", async () => {
  const refusal = async (service, directory = backup) => {
    const { code, stderr } = await finish(service.url, "restore", directory);
    expect(code).toBe(1);
    return stderr;
  };
  expect(await refusal(original)).toMatch(/Restore into an empty one/);
  expect(await refusal(copy)).toMatch(/precision is ms and this deployment's is us/);
  await copy.restart({ HEADRACE_TIMESTAMP_PRECISION: "ms" });
  expect(await refusal(copy)).toMatch(/pipe "hook".*HEADRACE_SECRET_KEY/);
  await copy.restart({ HEADRACE_TIMESTAMP_PRECISION: "ms", ...KEY });
  const damaged = join(scratch, "damaged");
  cpSync(backup, damaged, { recursive: true });
  writeFileSync(
    join(
      damaged,
      readdirSync(damaged).findLast((it) => it.endsWith(".tsfile")),
    ),
    "x",
  );
  expect(await refusal(copy, damaged)).toMatch(/is damaged/);
  writeFileSync(join(damaged, "manifest.json"), '{"format":4}');
  expect(await refusal(copy, damaged)).toMatch(/format 4, from a newer release/);
  expect((await copy.tree("SHOW DATABASES")).rows).toEqual([]);
}, 90_000);

test("an interrupted restore is completed by a repeat, with its pipes stopped", async () => {
  const sent = hook.requests.length;
  // The point in root.brief outlives its TTL meanwhile, which must not stop the restore.
  await copy.advanceClock(2 * DAY_MS);
  for (const [method, isReached] of [
    ["advanceRestore", async () => expect(await bigCount(copy)).toBe(300)],
    ["putReader", async () => expect((await copy.ok("GET", "/v1/pipes")).pipes).toHaveLength(1)],
  ]) {
    await copy.failRpc({ method, kind: "overloaded", times: 1000 });
    const run = launch(copy.url, "restore", backup);
    await eventually(isReached, 60_000);
    run.child.kill("SIGKILL");
    await run.ended;
    await copy.clearFaults();
  }
  const run = await finish(copy.url, "restore", backup);
  expect(run.code, run.stderr).toBe(0);
  expect(await contentsOf(copy)).toEqual(await contentsOf(original));
  expect((await copy.tree("SELECT * FROM root.brief.**")).rows).toEqual([]);
  const query = { dialect: "tree", sql: "SELECT lat FROM root.deep.farm.gps" };
  expect((await copy.ok("POST", "/v1/sql", query, { auth: alice })).rows).toHaveLength(2);
  const [saved, restored] = await Promise.all(
    [original, copy].map((it) => it.ok("POST", "/v1/backup/definitions")),
  );
  for (const part of ["schema", "ttls", "accounts", "topics", "pipes"]) {
    expect(restored[part], part).toEqual(saved[part]);
  }

  const { pipes } = await copy.ok("GET", "/v1/pipes");
  expect(pipes.map(({ state }) => state)).toEqual(["STOPPED", "STOPPED"]);
  expect(hook.requests).toHaveLength(sent);
  await copy.tree("START PIPE hook");
  await eventually(() => expect(hook.requests[sent]?.headers["x-key"]).toBe(SECRET));

  await copy.tree("INSERT INTO root.deep.farm.gps(time, lat) ALIGNED VALUES (1, 8)");
  expect((await finish(copy.url, "restore", backup)).stdout).toMatch(/already/);
  expect((await copy.tree(query.sql)).rows[0]).toEqual([1, 8]);
}, 120_000);

test("a backup fails when a table that it has read is dropped", async () => {
  const client = new Headrace({
    url: original.url,
    password: "root",
    async fetch(url, init) {
      if (url.endsWith("/definitions")) await original.table("DROP TABLE plant.pumps");
      return fetch(url, init);
    },
  });
  const directory = join(scratch, "overtaken");
  await expect(takeBackup(client, directory)).rejects.toThrow(/dropped .* during the backup/);
  await expect(readManifest(directory)).rejects.toThrow(/no finished backup/);
}, 60_000);
