/** IoTDB 2.0.12 pipes into Headrace. It has an instance of its own, since a pipe takes all by default. */

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { TYPE } from "../../../formats/thrift/pipe/envelope.ts";
import { finish } from "../../service/cli/run.ts";
import { examplesOf, readPage } from "../../support/manual.ts";
import { eventually } from "../../support/service.ts";
import { connectIotdb } from "../sql/engines/peers.ts";
import { JUDGE_OPTIONS, startIotdb } from "../support/iotdb.ts";
import {
  atHeadrace,
  atIotdb,
  dropPipes,
  expectSame,
  openGateway,
  PIPE_MS,
  pair,
  pipeSql,
  rejections,
  run,
  startPair,
} from "./pair.ts";

const SLICE_BYTES = 65_536;

startPair(
  () => {
    const properties = {
      ...JUDGE_OPTIONS.properties,
      pipe_sink_request_slice_threshold_bytes: SLICE_BYTES,
    };
    return startIotdb({ ...JUDGE_OPTIONS, properties });
  },
  async () => {
    await dropPipes();
    await pair.iotdb.ask({ dialect: "tree", sql: "DELETE DATABASE root.**" });
    await atIotdb("DROP DATABASE IF EXISTS plant", "");
    for (const [rule] of await atIotdb("SHOW ALL TTL"))
      await pair.iotdb.ask({ dialect: "tree", sql: `UNSET TTL FROM ${rule}` });
    for (const [name] of await atIotdb("SHOW DEVICE TEMPLATES"))
      await atIotdb(`DROP DEVICE TEMPLATE ${name}`);
  },
);

const TYPES = "BOOLEAN INT32 INT64 FLOAT DOUBLE TEXT STRING BLOB DATE TIMESTAMP".split(" ");
const NAMES = TYPES.map((type) => `c_${type.toLowerCase()}`);
const DECLARED = TYPES.map((type, at) => `${NAMES[at]} ${type}`);
const VALUES = "true, -7, 9007199254740993, 1.5, 0.1, 'größe', '', X'00ff', '2026-01-02', 5";
const SOME = "null, 8, null, null, -2.5, null, 'it''s', null, null, null";
const EVERYTHING = "'inclusion'='data,schema'";

function rows(first: number, count: number, cells: (time: number) => string): string {
  return Array.from({ length: count }, (_, at) => `(${first + at}, ${cells(first + at)})`).join(
    ", ",
  );
}

const treeWrites = (time: number) => `
  INSERT INTO root.plant.all(time, ${NAMES}) ALIGNED VALUES (${time}, ${VALUES}), (${time + 1}, ${SOME})
  INSERT INTO root.plant.\`a.b\`(time, \`1\`, 温度) VALUES (${time}, 1, 2)
  INSERT INTO root.site.north.long(time, v) VALUES ${rows(time, 9000, (at) => `${Math.sin(at)}`)}
  SELECT v INTO root.plant.copy(v) FROM root.site.north.long WHERE time >= ${time}`;
const tableWrites = (time: number) => `
  INSERT INTO m(time, line, site, ${NAMES}) VALUES (${time}, 'l1', 's1', ${VALUES}), (${time + 1}, null, 's2', ${SOME})
  INSERT INTO m(time, site, c_int32) VALUES (${time}, 's3', 3)
  INSERT INTO n SELECT time, site, c_int32 FROM m WHERE c_int32 IS NOT NULL`;
const TREE_QUERIES = `
  SELECT * FROM root.plant.all
  SELECT * FROM root.plant.\`a.b\`
  SELECT v FROM root.site.north.long, root.plant.copy`;

/** This release sends a write only once it is in a file. */
async function flush() {
  await atIotdb("FLUSH");
  await atIotdb("FLUSH", "");
}

async function createBoth() {
  await atIotdb(`
    CREATE DATABASE root.site.north
    CREATE ALIGNED TIMESERIES root.plant.all(${DECLARED})`);
  await atIotdb("CREATE DATABASE plant", "");
  await atIotdb(
    `CREATE TABLE m (site TAG, line TAG, ${DECLARED})
    CREATE TABLE n (site TAG, v INT32)`,
    "plant",
  );
}

test("a pipe with no setting brings history and live writes of every type, in both models", async () => {
  await createBoth();
  await atIotdb(`${treeWrites(0)}\nFLUSH\n${treeWrites(1)}`);
  await atIotdb(tableWrites(0), "plant");
  await atIotdb(pipeSql("plain"));
  await atIotdb(pipeSql("tables"), "");
  await expectSame(TREE_QUERIES);
  await atIotdb(treeWrites(10_000));
  await atIotdb(tableWrites(10), "plant");
  await flush();
  await expectSame(TREE_QUERIES);
  await expectSame(`SELECT time, site, line, ${NAMES} FROM m\nSELECT * FROM n`, "plant");
  expect((await atHeadrace("SHOW DATABASES")).map(([name]) => name)).toEqual([
    "root.plant",
    "root.site.north",
  ]);
  expect([...pair.tap.types()]).toEqual(
    expect.arrayContaining([TYPE.filePiece, TYPE.filesSeal, TYPE.slice]),
  );
  expect(await rejections()).toEqual([]);
});

test("every compressor and format gives the same", async () => {
  const sinks = [
    "'compressor'='snappy', 'format'='tablet'",
    "'compressor'='gzip,lz4', 'format'='tsfile', 'batch.max-delay-seconds'='1'",
    "'compressor'='zstd', 'batch.enable'='false'",
    "'compressor'='lzma2', 'sink'='iotdb-thrift-sync-sink'",
  ];
  const write = (time: number) =>
    atIotdb(
      sinks
        .map(
          (_, at) =>
            `INSERT INTO root.plant.d${at}(time, v, t) VALUES ${rows(time, 50, (it) => `${it}, 'x${it}'`)}`,
        )
        .join("\n"),
    );
  await write(0);
  for (const [at, sink] of sinks.entries())
    await atIotdb(pipeSql(`p${at}`, `'path'='root.plant.d${at}.**'`, sink));
  await expectSame("SELECT ** FROM root");
  await write(100);
  await flush();
  await expectSame("SELECT ** FROM root");
  expect([...pair.tap.types()]).toEqual(
    expect.arrayContaining([TYPE.compressed, TYPE.tabletV2, TYPE.batchV2, TYPE.filesSeal]),
  );
  expect(await rejections()).toEqual([]);
});

test("deleted rows stay away, whether they were deleted before the pipe or under it", async () => {
  const devices = ["'a', 'x'", "'a', 'y'", "'b', 'x'", "'b', null", "null, 'x'", "'x', 'a'"];
  await atIotdb("CREATE DATABASE plant", "");
  await atIotdb(
    `CREATE TABLE m (site TAG, line TAG, v INT32, gone INT32)
    ${devices.map((tags) => `INSERT INTO m(time, site, line, v, gone) VALUES ${rows(0, 20, (at) => `${tags}, ${at}, 1`)}`).join("\n")}`,
    "plant",
  );
  await atIotdb(`
    INSERT INTO root.plant.p(time, v, w, gone) VALUES ${rows(0, 20, (at) => `${at}, 1, 2`)}
    INSERT INTO root.plant.q(time, v, w) ALIGNED VALUES ${rows(0, 20, (at) => `${at}, 1`)}
    FLUSH`);
  const remove = async (time: number) => {
    await atIotdb(`
      DELETE FROM root.plant.p.v WHERE time = ${time}
      DELETE FROM root.plant.*.w WHERE time >= ${time + 1} AND time <= ${time + 2}
      DELETE FROM root.** WHERE time = ${time + 3}`);
    const conditions = [
      "site = 'a'",
      "line = 'x' AND site = 'b'",
      "line IS NULL",
      "line IS NOT NULL",
      "(site = 'x' OR line = 'y')",
      "line = 'a'",
    ];
    await atIotdb(
      `${conditions.map((it, at) => `DELETE FROM m WHERE time = ${time + at} AND ${it}`).join("\n")}
      DELETE FROM m WHERE time = ${time + 7}`,
      "plant",
    );
  };
  await remove(0);
  await atIotdb("DELETE TIMESERIES root.plant.p.gone");
  await atIotdb("ALTER TABLE m DROP COLUMN gone", "plant");
  await atIotdb(pipeSql("tree", "'inclusion'='data'"));
  await atIotdb(pipeSql("tables", "'inclusion'='data'"), "");
  for (const time of [null, 10]) {
    if (time !== null) await remove(time);
    await expectSame("SELECT ** FROM root");
    await expectSame("SELECT * FROM m", "plant");
  }
  expect([...pair.tap.types()]).toEqual(expect.arrayContaining([TYPE.filesPiece, TYPE.plan]));
  expect(await rejections()).toEqual([]);
});

const treeSchema = (name: string) => `
  CREATE DATABASE root.${name}.db WITH TTL=3600000
  CREATE TIMESERIES root.${name}.db.d.s(speed) WITH DATATYPE=INT32, ENCODING=RLE, COMPRESSOR=GZIP TAGS(unit=rpm, old=1) ATTRIBUTES(maker='O''Neil')
  CREATE TIMESERIES root.${name}.db.d.long TEXT TAGS(${Array.from({ length: 12 }, (_, at) => `k${at}='${"v".repeat(100)}'`)})
  CREATE ALIGNED TIMESERIES root.${name}.db.a(x (first) DOUBLE TAGS(axis=x), y FLOAT, gone INT32)
  CREATE DEVICE TEMPLATE ${name} ALIGNED (t1 INT64, t2 BOOLEAN)
  SET DEVICE TEMPLATE ${name} TO root.${name}.db.line
  CREATE TIMESERIES USING DEVICE TEMPLATE ON root.${name}.db.line.one
  CREATE TIMESERIES USING DEVICE TEMPLATE ON root.${name}.db.line.two
  SET TTL TO root.${name}.db.line.** 7200000
  INSERT INTO root.${name}.db.auto(time, v) VALUES (now(), 1)`;
const tableSchema = (name: string) => `
  CREATE TABLE ${name} (site TAG COMMENT 'where', line TAG, model ATTRIBUTE, colour ATTRIBUTE, v INT32, gone TEXT) COMMENT 'machines' WITH (TTL=86400000)
  INSERT INTO ${name}(time, line, site, model, v) VALUES (now(), 'l1', 's1', 'm1', 1), (now(), 'l2', 's1', 'm2', 2), (now(), 'l1', null, 'm3', 3), (now(), 'l9', 's9', 'm9', 9)
  CREATE VIEW ${name}_view (device TAG, v DOUBLE FIELD) AS root.early.db.**`;
const TREE_SCHEMA = `
  SHOW TIMESERIES root.**.s
  SHOW TIMESERIES root.**.a.*
  SHOW TIMESERIES root.**.line.**
  COUNT TIMESERIES root.** WHERE TAGS(k11) CONTAINS 'vvv'
  SHOW DEVICES
  SHOW DEVICE TEMPLATES
  SHOW PATHS SET DEVICE TEMPLATE early`;
const tableListings = (name: string) => `
  SHOW TABLES DETAILS
  DESCRIBE ${name} DETAILS
  SHOW DEVICES FROM ${name}
  SELECT * FROM ${name}`;

test("schema comes as snapshots, and then change by change", async () => {
  await atIotdb(treeSchema("early"));
  await atIotdb("CREATE DATABASE plant WITH (TTL=172800000)", "");
  await atIotdb(tableSchema("early"), "plant");
  await atIotdb(pipeSql("tree", EVERYTHING));
  await atIotdb(pipeSql("tables", EVERYTHING), "");
  await expectSame(TREE_SCHEMA);
  await expectSame(tableListings("early"), "plant");
  expect([...pair.tap.types()]).toEqual(
    expect.arrayContaining([TYPE.seriesSnapshotSeal, TYPE.configSnapshotSeal]),
  );

  await atIotdb(treeSchema("late"));
  await atIotdb(tableSchema("late"), "plant");
  await flush();
  await expectSame(TREE_SCHEMA);
  await expectSame(tableListings("late"), "plant");

  await atIotdb(`
    ALTER TIMESERIES root.late.db.d.s RENAME unit TO units
    ALTER TIMESERIES root.late.db.d.s SET units='1/min'
    ALTER TIMESERIES root.late.db.d.s DROP old
    ALTER TIMESERIES root.late.db.a.y ADD TAGS axis=y
    ALTER TIMESERIES root.late.db.a.y ADD ATTRIBUTES note='a b'
    ALTER TIMESERIES root.early.db.d.s UPSERT ALIAS=rate TAGS(unit=hz) ATTRIBUTES(maker=none)
    ALTER TIMESERIES root.early.db.a.y SET DATA TYPE DOUBLE
    ALTER TIMESERIES root.early.db.d.s SET STORAGE_PROPERTIES ENCODING=PLAIN
    DELETE TIMESERIES root.*.db.a.gone
    ALTER DEVICE TEMPLATE early ADD (t3 TEXT)
    DEACTIVATE DEVICE TEMPLATE early FROM root.early.db.line.two
    DEACTIVATE DEVICE TEMPLATE late FROM root.late.**
    UNSET DEVICE TEMPLATE late FROM root.late.db.line
    DROP DEVICE TEMPLATE late
    UNSET TTL FROM root.late.db.line.**`);
  await atIotdb(
    `ALTER TABLE late ADD COLUMN cell TAG COMMENT 'new'
    ALTER TABLE late DROP COLUMN gone
    ALTER TABLE late ALTER COLUMN v SET DATA TYPE INT64
    ALTER TABLE late SET PROPERTIES TTL='INF'
    COMMENT ON TABLE late IS NULL
    COMMENT ON COLUMN late.v IS 'speed'
    UPDATE late SET colour = 'red' WHERE site = 's1' AND line <> 'l2'
    UPDATE late SET colour = 'blue', model = 'new' WHERE model LIKE '%3' OR line IN ('l2', 'l7')
    DELETE DEVICES FROM late WHERE site = 's9'
    ALTER VIEW late_view RENAME COLUMN v TO w
    ALTER VIEW late_view ADD COLUMN s INT32 FIELD
    ALTER VIEW late_view SET PROPERTIES TTL=5000
    COMMENT ON VIEW late_view IS 'seen'
    ALTER VIEW late_view RENAME TO renamed
    DROP VIEW early_view
    DROP TABLE early
    ALTER DATABASE plant SET PROPERTIES TTL=259200000`,
    "plant",
  );
  await expectSame(TREE_SCHEMA);
  await expectSame(
    `${tableListings("late")}\nDESCRIBE renamed\nSELECT database, "ttl(ms)" FROM information_schema.databases`,
    "plant",
  );

  await atIotdb("DELETE DATABASE root.late.db");
  await atIotdb("DROP DATABASE plant", "");
  await expectSame("SHOW DEVICES");
  await expectSame("SELECT database FROM information_schema.databases", "");
  expect(await rejections()).toEqual([]);
});

test("accounts are refused with the remedy, and a default pipe is not told of deletions", async () => {
  await atIotdb(`
    INSERT INTO root.plant.p(time, v) VALUES (1, 1), (2, 2)
    FLUSH
    DELETE FROM root.plant.p.v WHERE time = 1
    ${pipeSql("plain")}
    ${pipeSql("accounts", "'inclusion'='auth'")}
    CREATE ROLE watchers
    DROP ROLE watchers`);
  await eventually(async () => {
    expect(await atHeadrace("SELECT count(v) FROM root.plant.p")).toEqual([[2n]]);
    expect(await rejections()).toEqual([
      { code: "NOT_SUPPORTED", message: expect.stringContaining("'data,schema'") },
    ]);
    expect(
      readFileSync(join(pair.server.homeDir, "confignode.log"), "utf8").includes(
        "users, roles or privileges",
      ),
    ).toBe(true);
  }, PIPE_MS);
});

test("a pipe's paths hold for its snapshots too", async () => {
  await atIotdb(`${treeSchema("early")}\n${treeSchema("late")}`);
  await atIotdb(pipeSql("tree", `${EVERYTHING}, 'path'='root.early.db.a.**,root.late.db.d.s'`));
  await eventually(async () => {
    const series = (await atHeadrace("SHOW TIMESERIES")).map(([path]) => path).sort();
    expect(series).toEqual([
      "root.early.db.a.gone",
      "root.early.db.a.x",
      "root.early.db.a.y",
      "root.late.db.d.s",
    ]);
    expect(await atHeadrace("SHOW ALL TTL")).toEqual([
      ["root.**", "INF"],
      ["root.early.db.a.**", "3600000"],
    ]);
  }, PIPE_MS);
});

test("the two are equal after overwrites, and after each has been restarted", async () => {
  const write = (value: number, first = 0) =>
    `INSERT INTO root.plant.p(time, v) VALUES ${rows(first, 30, () => `${value}`)}\nFLUSH`;
  const query = "SELECT v FROM root.plant.p";
  for (let round = 0; round < 6; round++) await atIotdb(write(round, 3 * round));
  await atIotdb(`${pipeSql("plain")}\n${write(10, 20)}`);
  await expectSame(query);

  await atIotdb(`${write(11, 10)}\n${write(12, 12)}\n${write(13, 14)}`);
  await expectSame(query);
  await pair.headrace.service.kill();
  await atIotdb(write(14, 25));
  await pair.headrace.service.restart();
  await expectSame(query);

  await pair.gateway.stop();
  await atIotdb(`${write(15, 40)}\n${write(16, 42)}`);
  await openGateway();
  await expectSame(query);

  await atIotdb(write(17, 60).replace("FLUSH", ""));
  const sent = pair.tap.requests.length;
  await pair.server.restart();
  await pair.iotdb.stop();
  pair.iotdb = await connectIotdb(pair.server.thriftPort);
  await eventually(() => atIotdb(write(18, 35)), PIPE_MS);
  await eventually(async () => {
    expect(pair.tap.requests.slice(sent).map(({ type }) => type)).toContain(TYPE.filesSeal);
    expect(new Set((await atIotdb("SHOW PIPES")).map((row) => row[7]))).toEqual(new Set(["0"]));
  }, PIPE_MS);
  await expectSame(query);
});

test("what cannot be stored is shown at both ends, and comes once it can", async () => {
  await expect(atIotdb(pipeSql("wrong", "", "'user'='root', 'password'='other'"))).rejects.toThrow(
    /1107/,
  );
  await atHeadrace("CREATE TIMESERIES root.plant.p.v INT32");
  await atIotdb(`CREATE TIMESERIES root.plant.p.v DOUBLE\n${pipeSql("plain")}`);
  await atIotdb("INSERT INTO root.plant.p(time, v) VALUES (1, 2.5)\nFLUSH");
  await eventually(async () => {
    expect(await rejections()).toEqual([
      { code: expect.any(String), message: expect.stringContaining("2.5") },
    ]);
    const [pipe] = await atIotdb("SHOW PIPE plain_realtime");
    expect(Number(pipe[7])).toBeGreaterThan(0);
    const log = readFileSync(join(pair.server.homeDir, "datanode.log"), "utf8");
    expect(log.includes((await rejections())[0].message)).toBe(true);
  }, PIPE_MS);
  await atHeadrace("ALTER TIMESERIES root.plant.p.v SET DATA TYPE DOUBLE");
  await expectSame("SELECT v FROM root.plant.p");
});

test("the steps of docs/guides/migrating.md move both models, and the way back does not echo", async () => {
  await createBoth();
  await atIotdb(`${treeWrites(0)}\nFLUSH\nDELETE FROM root.site.north.long.v WHERE time < 10`);
  await atIotdb(tableWrites(0), "plant");
  const { service } = pair.headrace;
  const [account, inward, back, ending] = examplesOf(
    "docs/guides/migrating.md",
    "sql",
    service.url,
  ).map((block) =>
    block
      .replaceAll("headrace.example.com:6667", `127.0.0.1:${pair.tap.port}`)
      .replaceAll("iotdb.example.com:6667", `127.0.0.1:${pair.server.thriftPort}`)
      .replace(/\s+/g, " ")
      .replace(/; ?/g, "\n"),
  );
  const [command] = examplesOf("docs/guides/migrating.md", "sh", service.url).filter((it) =>
    it.includes("verify"),
  );
  const verify = () =>
    eventually(async () => {
      const { code, stdout, stderr } = await finish(
        service.url,
        ...command.trim().split(" ").slice(1),
      );
      expect([code, stderr, stdout.match(/: equal; [1-9]/g)?.length], stdout).toEqual([0, "", 2]);
    }, PIPE_MS);
  await atHeadrace(account);
  const inText = (start: string) =>
    readPage("docs/guides/migrating.md")
      .split("`")
      .find((it) => it.startsWith(start)) ?? "";
  await atHeadrace(inText("GRANT ALL ON ANY"), "");
  for (const database of [undefined, ""]) await atIotdb(inward, database);
  await atHeadrace(back);
  await atIotdb(
    "INSERT INTO root.plant.p(time, v) VALUES (1, 1)\nDELETE FROM root.plant.all.* WHERE time = 1",
  );
  await flush();
  await expectSame(`${TREE_QUERIES}\nSELECT v FROM root.plant.p`);
  await verify();

  // The same Java client, with another address.
  const moved = await connectIotdb(pair.gateway.ports.thrift);
  const sent = pair.tap.requests.length;
  await atHeadrace("CREATE TOPIC series WITH ('mode'='incremental')");
  await atHeadrace("CREATE TOPIC tabular WITH ('mode'='incremental')", "");
  for (const topic of ["series", "tabular"])
    await service.ok("PUT", `/v1/groups/g/subscriptions/${topic}`);
  try {
    await run(moved, "INSERT INTO root.plant.p(time, v) VALUES (1, 2), (2, 2)");
    await run(moved, "INSERT INTO n(time, site, v) VALUES (77, 's7', 7)", "plant");
  } finally {
    await moved.stop();
  }
  await expectSame("SELECT v FROM root.plant.p");
  await expectSame("SELECT * FROM n", "plant");
  // IoTDB sends those back, in the files of these. Only one device is sure to share a region and a file.
  await atIotdb("INSERT INTO root.plant.p(time, v) VALUES (3, 1)");
  await atIotdb("INSERT INTO n(time, site, v) VALUES (78, 's7', 7)", "plant");
  await flush();
  await expectSame("SELECT v FROM root.plant.p");
  await expectSame("SELECT * FROM n", "plant");
  const pieces = pair.tap.requests.slice(sent).filter(({ type }) => type === TYPE.filePiece);
  const statistics = Buffer.from(new BigInt64Array([77n, 78n]).buffer).swap64();
  expect(pieces.some(({ body }) => Buffer.from(body).includes(statistics))).toBe(true);
  const times = async (topic: string) => {
    const { messages } = await service.ok("POST", `/v1/groups/g/subscriptions/${topic}/poll`, {
      consumer: "c",
    });
    return messages.flatMap(({ tablets }) => tablets.flatMap(({ timestamps }) => timestamps));
  };
  expect([await times("series"), await times("tabular")]).toEqual([
    [1, 2, 3],
    [77, 78],
  ]);

  for (const database of [undefined, ""]) await atIotdb(ending, database);
  expect(await atIotdb("SHOW PIPES")).toEqual([]);
  await atHeadrace(inText("ALTER PIPE"));
  await atHeadrace("DELETE FROM root.plant.p.v WHERE time = 1");
  await expectSame("SELECT v FROM root.plant.p");
  await verify();
});
