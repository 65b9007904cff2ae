/** What a database holds, and what its writers are told, while it gets more regions. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { takeBackup } from "../../../cli/backup/take.ts";
import { Headrace } from "../../../clients/typescript/index.ts";
import { eventually } from "../../support/service.ts";
import { StreamDevice } from "../../support/write-stream.ts";
import { drained } from "../pipes/support.ts";
import {
  expectQuiet,
  point,
  ROOT,
  service,
  subscribed,
  useService,
} from "../subscriptions/support.ts";
import { alter, amidGrowth, DEVICES, detailsOf, grow, grown, homeOf } from "./support.ts";

useService({
  secondIsolate: true,
  vars: { HEADRACE_TUNING: JSON.stringify({ copyBytes: 200, pageItems: 1 }) },
});

const DAY_MS = 86_400_000;
const writeAll = (database, time, value = time) =>
  service.write(...DEVICES.map((device) => point(`${database}.${device}`, time, value)));
const sqlReply = (dialect, sql) => service.request("POST", "/v1/sql", { dialect, sql });
const regionsOf = async (database) =>
  (await service.ok("GET", "/v1/regions")).regions.filter((it) => it.database === database);

async function runAll(dialect, ...statements) {
  const results = [];
  for (const statement of statements) results.push(await service[dialect](statement));
  return results;
}

/** Does the same to a database that grows and to a twin that does not, which must answer alike. */
function twins(dialect, name) {
  const [one, other] = [`${name}_a`, `${name}_b`];
  const both = async (...statements) => {
    const [a, b] = await Promise.all(
      [one, other].map((it) =>
        runAll(dialect, ...statements.map((sql) => sql.replaceAll("$", it))),
      ),
    );
    expect(JSON.stringify(a).replaceAll(one, other)).toEqual(JSON.stringify(b));
  };
  return { one, both };
}

describe("the statement", () => {
  test("raises the count, refuses to lower or to change it meanwhile, and shows how far it is", async () => {
    await service.table("CREATE DATABASE s WITH (DATA_REGION_GROUP_NUM=2)");
    const statement = (count) => `ALTER DATABASE s SET PROPERTIES DATA_REGION_GROUP_NUM=${count}`;
    expect((await sqlReply("table", statement(1))).body.error.message).toMatch(/only be raised/);
    expect((await sqlReply("table", statement(257))).status).toBe(400);
    expect((await sqlReply("table", statement(3).replace(" s ", " absent "))).status).toBe(404);
    await runAll("table", statement(2), statement(3).replace(" s ", " IF EXISTS absent "));
    expect((await detailsOf(service, "s")).Growth).toBeNull();

    await amidGrowth(service, "s", 5, async () => {
      await service.table(statement(5));
      for (const count of [2, 6]) {
        expect(await sqlReply("table", statement(count))).toMatchObject({
          status: 409,
          body: { error: { code: "GROWTH_UNDER_WAY" } },
        });
      }
      expect((await regionsOf("s")).map(({ growth }) => growth)).toMatchObject(
        Array(2).fill({ regionCount: 5, stage: "waiting", lastError: expect.any(String) }),
      );
    });
    expect((await regionsOf("s")).map(({ growth }) => growth)).toEqual(Array(5).fill(null));
    await service.table(`${statement(6)}, TTL=5000`);
    await grown(service, "s", 6);
    expect((await detailsOf(service, "s"))["TTL(ms)"]).toBe("5000");
  });

  test("leaves nothing behind when the database is dropped meanwhile", async () => {
    await writeAll("gone", 1);
    await service.tree("FLUSH root.gone");
    const [{ region }] = await regionsOf("root.gone");
    const prefix = `regions/${region.split("-")[0]}-`;
    await service.failRpc({
      className: "Region",
      method: "finishCopy",
      kind: "retryable",
      times: Infinity,
    });
    await alter(service, "root.gone", 3);
    await eventually(async () => {
      expect((await detailsOf(service, "root.gone")).Growth).toMatch(
        /The switch will be tried again/,
      );
    });
    await service.tree("DROP DATABASE root.gone");
    await service.clearFaults();
    await eventually(async () => {
      expect(await regionsOf("root.gone")).toEqual([]);
      expect((await service.bucketKeys()).filter((key) => key.startsWith(prefix))).toEqual([]);
    });
  });
});

describe("what a region keeps moves with its devices", () => {
  test("tree: cells, types, aliases, tags, templates and views, through changes on the way", async () => {
    const { one, both } = twins("tree", "root.t");
    const each = (sql) => DEVICES.map((device) => sql.replaceAll("#", device));
    const check = () =>
      both(
        "SELECT * FROM $.**",
        "SHOW TIMESERIES $.**",
        "SHOW DEVICES $.**",
        "SELECT nick FROM $.*",
      );
    await service.tree("CREATE DEVICE TEMPLATE shape (m INT32)");
    await both(
      "CREATE DATABASE $",
      "SET DEVICE TEMPLATE shape TO $.plant",
      ...each("CREATE TIMESERIES $.#.v(nick) WITH DATATYPE=INT32 TAGS(unit='#')"),
      ...each("INSERT INTO $.#(time, v, w) VALUES (1, 1, 1.5), (2, 2, 2.5), (3, 3, 3.5)"),
      ...each("INSERT INTO $.plant.#(time, m) VALUES (1, 7)"),
      "CREATE VIEW $.seen.v AS SELECT v FROM $.d0",
      "FLUSH $",
      "DELETE FROM $.*.v WHERE time = 1",
      ...each("INSERT INTO $.#(time, v) VALUES (2, 20)"),
    );
    await amidGrowth(service, one, 3, async () => {
      await service.tree("ALTER DEVICE TEMPLATE shape ADD (n TEXT)");
      await both(
        ...each("ALTER TIMESERIES $.#.v SET DATA TYPE DOUBLE"),
        ...each("INSERT INTO $.#(time, v) VALUES (4, 0.25)"),
        ...each("ALTER TIMESERIES $.#.v SET DATA TYPE TEXT"),
        "DELETE TIMESERIES $.*.w",
        ...each("INSERT INTO $.#(time, w) VALUES (5, true)"),
        "DELETE FROM $.*.v WHERE time = 3",
      );
      await check();
    });
    await check();
    await grow(service, one, 7);
    await check();
    await both(...each("INSERT INTO $.#(time, nick) VALUES (2, 'last')"), "FLUSH $", "COMPACT $");
    await check();
    const { files } = await service.ok("GET", `/v1/files?database=${one}`);
    const twin = await service.ok("GET", "/v1/files?database=root.t_b");
    const pointsIn = (all) => all.reduce((sum, { points }) => sum + points, 0);
    expect(pointsIn(files)).toBe(pointsIn(twin.files));
  });

  test("table: rows, attributes and devices without rows, also at a replica", async () => {
    const { one, both } = twins("table", "tb");
    const rows = (values) => DEVICES.map((id) => `('${id}', ${values.replaceAll("#", id)})`).join();
    const queries = [
      "SELECT * FROM $.p ORDER BY id, time",
      "SHOW DEVICES FROM $.p",
      "SELECT * FROM $.q ORDER BY 2, 1",
    ];
    await both(
      "CREATE DATABASE $ WITH (DATA_REGION_GROUP_NUM=2, REPLICAS='apac')",
      "CREATE TABLE $.p (id STRING TAG, site STRING ATTRIBUTE, v INT32, w INT32)",
      "CREATE TABLE $.q (id STRING TAG, v INT32)",
      `INSERT INTO $.p(id, time, site, v, w) VALUES ${rows("1, 'at #', 1, 1")}, ${rows("2, null, null, null")}`,
      `INSERT INTO $.q(id, time, v) VALUES ${rows("1, 1")}`,
      "FLUSH $",
      "DELETE FROM $.p WHERE id = 'd1' OR id = 'd2' OR id = 'd3'",
    );
    await amidGrowth(service, one, 5, () =>
      both(
        "UPDATE $.p SET site = 'moved' WHERE id > 'd5'",
        "ALTER TABLE $.p ALTER COLUMN v SET DATA TYPE DOUBLE",
        "ALTER TABLE $.p DROP COLUMN w",
        "DELETE DEVICES FROM $.p WHERE id = 'd4'",
        "DROP TABLE $.q",
        "CREATE TABLE $.q (other STRING TAG, id STRING TAG, v TEXT)",
        `INSERT INTO $.q(id, time, v) VALUES ${rows("9, '#'")}`,
        `INSERT INTO $.p(id, time, v) VALUES ('d7', 1, 0.5), ('d8', 3, 1.5)`,
      ),
    );
    await both(...queries);
    await eventually(async () => {
      for (const sql of queries.map((it) => it.replace("$", one))) {
        const atReplica = await service.ok("POST", "/v1/sql", {
          dialect: "table",
          sql,
          replica: "apac",
        });
        expect(atReplica).toEqual(await service.table(sql));
      }
    });

    // Once nobody can look back, the old regions forget the devices that have left.
    const [{ region }] = await regionsOf(one);
    const ofDatabase = service
      .objects("Region")
      .filter(({ name }) => name.startsWith(region.slice(0, -1)));
    await both("FLUSH $");
    await eventually(async () => {
      await service.advanceClock(DAY_MS);
      const counts = await Promise.all(
        ofDatabase.map((it) => service.objectSql(it, "SELECT count(*) AS n FROM table_devices")),
      );
      expect(counts.reduce((sum, [{ n }]) => sum + Number(n), 0)).toBe(2 * (11 + 12));
    });
    await both(...queries);
    await expectQuiet(["Region", "Catalog"]);
  });

  test("a replica that is behind the switch still shows every point once", async () => {
    await service.tree("CREATE DATABASE root.lag WITH REPLICAS='apac'");
    await writeAll("lag", 1);
    const sql = "SELECT v FROM root.lag.*";
    const atReplica = () =>
      service.ok("POST", "/v1/sql", { dialect: "tree", sql, replica: "apac" });
    const expected = await service.tree(sql);
    await eventually(async () => expect(await atReplica()).toEqual(expected));
    await service.failRpc({
      className: "Region",
      method: "replicate",
      kind: "retryable",
      times: Infinity,
    });
    await grow(service, "root.lag", 3);
    expect(await atReplica()).toEqual(expected);
    await service.clearFaults();
  });

  test("a write by the old count, to a region that has not heard of the switch", async () => {
    const write = (time) =>
      service.second.write(...DEVICES.map((device) => point(`deaf.${device}`, time)));
    await write(1);
    await write(2);
    const [{ region: name }] = await regionsOf("root.deaf");
    // It is told that the growth begins, and nothing more.
    await service.failRpc({
      className: "Region",
      name,
      method: "sync",
      kind: "retryable",
      skip: 1,
      times: Infinity,
    });
    await grow(service, "root.deaf", 3);
    await write(3);
    await service.clearFaults();
    const { rows } = await service.tree("SELECT v FROM root.deaf.* ALIGN BY DEVICE");
    expect(rows).toHaveLength(3 * DEVICES.length);
  });

  test("what has expired comes back with a longer TTL, as it would have", async () => {
    await writeAll("old", 1);
    await runAll("tree", "FLUSH root.old", "SET TTL TO root.old 1000");
    await amidGrowth(service, "root.old", 3, () => service.tree("UNSET TTL FROM root.old"));
    expect((await service.tree("SELECT v FROM root.old.*")).rows).toEqual([Array(13).fill(1)]);
  });

  test("a new region that is put back during the copy is filled again", async () => {
    await writeAll("back", 1);
    await amidGrowth(service, "root.back", 2, async () => {
      const [{ region }] = await regionsOf("root.back");
      const added = { className: "Region", name: region.replace(/0$/, "1") };
      await service.objectSql(added, "DELETE FROM devices");
      await service.putValue(added, "copy-in", { format: 2, value: { sources: {}, writtenAt: 0 } });
      await service.evict("Region");
    });
    expect((await service.tree("SELECT v FROM root.back.*")).rows).toEqual([Array(13).fill(1)]);
  });
});

describe("what spans the switch sees each point once", () => {
  test("a scan in pages, whose order depends on the count", async () => {
    const devices = Array.from({ length: 1200 }, (_, at) => `root.scan.d${at}`);
    await service.tree("CREATE DATABASE root.scan WITH DATA_REGION_GROUP_NUM=2");
    await service.write(...devices.map((device) => point(device.slice(5), 1)));
    const range = { start: "0", end: "9" };
    const none = { patterns: [], prefixes: [] };
    const selection = {
      model: "tree",
      include: { ...none, patterns: ["root.scan.**"] },
      exclude: none,
      range,
    };
    const seen = [];
    for (let [after, count] = [undefined, 2]; after !== null; ) {
      const page = await service.ok("POST", "/v1/verify/digests", { selection, after });
      seen.push(...page.series.map(({ device }) => device.path));
      after = page.next;
      if (count < 4) await grow(service, "root.scan", ++count);
    }
    expect(seen.toSorted()).toEqual(devices.toSorted());
    await service.tree("DROP DATABASE root.scan");
  });

  test("a backup, and a list of files", async () => {
    await writeAll("saved", 1);
    await service.tree("FLUSH root.saved");
    const [{ url }] = (await service.ok("GET", "/v1/files?database=root.saved")).files;
    const client = new Headrace({ url: service.url, ...ROOT });
    const request = client.request.bind(client);
    const saved = [];
    client.request = async (method, path, ...rest) => {
      // The list of regions has been taken by now.
      if (path === "/v1/backup/series") await grow(service, "root.saved", 3);
      const reply = await request(method, path, ...rest);
      if (path === "/v1/backup/series" && reply.database === "root.saved")
        saved.push(...reply.devices);
      return reply;
    };
    const directory = mkdtempSync(join(tmpdir(), "headrace-growth-"));
    onTestFinished(() => rmSync(directory, { recursive: true }));
    await takeBackup(client, join(directory, "backup"));
    expect(saved).toHaveLength(DEVICES.length);

    expect((await service.request("GET", url)).body.error.message).toMatch(/list the files again/);
    const { files } = await service.ok("GET", "/v1/files?database=root.saved");
    for (const file of files) await service.ok("GET", file.url);
  });
});

describe("a write that is repeated across the switch", () => {
  const IDS = {
    key: (name) => ({ "Idempotency-Key": name }),
    producer: (name) => ({ "Producer-Id": name, "Producer-Sequence": "7" }),
  };
  const valuesOf = (messages) =>
    messages.flatMap(({ tablets }) => tablets.flatMap(({ columns }) => columns[0].values));

  test.for([
    ["key", "whole"],
    ["key", "part"],
    ["producer", "whole"],
    ["producer", "part"],
  ])("under a %s, of which a %s was stored, is stored once", async ([id, stored]) => {
    const name = `${id}_${stored}`;
    const database = `root.${name}`;
    await service.tree(`CREATE DATABASE ${database} WITH DATA_REGION_GROUP_NUM=2`);
    await writeAll(name, 0);
    const subscription = await subscribed(name, { mode: "incremental" });
    const body = { tablets: DEVICES.map((device) => point(`${name}.${device}`, 1, 1)) };
    const send = (client) => client.request("POST", "/v1/write", body, { headers: IDS[id](name) });
    const [, second] = (await regionsOf(database)).map(({ region }) => region).sort();
    if (stored === "part")
      await service.failRpc({
        className: "Region",
        name: second,
        method: "append",
        kind: "overloaded",
      });
    // This isolate goes on routing by two regions until it is refused.
    const first = await send(service.second);
    expect(first.status === 200).toBe(stored === "whole");

    await grow(service, database, 3);
    await grow(service, database, 6);
    const had = DEVICES.filter(
      (it) => stored === "whole" || homeOf(`${database}.${it}`, 2, 2) === 0,
    );
    await service.write(...had.map((device) => point(`${name}.${device}`, 1, 2)));
    const replies = [await send(service), await send(service.second)];
    await service.evict("Region");
    replies.push(await send(service), ...(stored === "whole" ? [first] : []));
    for (const { status, body } of replies)
      expect({ status, body }).toEqual({ status: 200, body: replies[0].body });

    const { rows } = await service.tree(
      `SELECT v FROM ${database}.* WHERE time = 1 ALIGN BY DEVICE`,
    );
    expect(Object.fromEntries(rows.map(([, device, value]) => [device, value]))).toEqual(
      Object.fromEntries(DEVICES.map((it) => [`${database}.${it}`, had.includes(it) ? 2 : 1])),
    );
    await eventually(async () => expect((await subscription.status()).regions).toHaveLength(6));
    expect(valuesOf(await subscription.drain()).filter((it) => it === 1)).toHaveLength(
      DEVICES.length,
    );
  });

  test("by a stream whose later messages the old region has stored overwrites no later value", async () => {
    const [stays, moves] = [0, 1].map(
      (home) => `streamed.${DEVICES.find((it) => homeOf(`root.streamed.${it}`, 1, 2) === home)}`,
    );
    const stream = await StreamDevice.open(service.url);
    await stream.ask({ tablets: [point(moves, 1, 1)] });
    await grow(service, "root.streamed", 2);
    await stream.ask({ tablets: [point(stays, 1, 1)] });
    stream.socket.terminate();
    await service.write(point(moves, 1, 2));
    await service.tree("FLUSH root.streamed");

    const again = await StreamDevice.open(service.url, { query: { producer: stream.producer } });
    onTestFinished(() => again.socket.terminate());
    expect(await again.ask({ tablets: [point(moves, 1, 1)] })).toMatchObject({ type: "stored" });
    expect((await service.tree(`SELECT v FROM root.${moves}`)).rows).toEqual([[1, 2]]);
  });

  test("by a pipe whose answer was lost overwrites no later value", async () => {
    await runAll(
      "table",
      "CREATE DATABASE copy",
      "CREATE DATABASE origin",
      "CREATE TABLE origin.p (id STRING TAG, v INT32)",
    );
    await service.table("CREATE TABLE copy.p (id STRING TAG, v INT32)");
    await service.table("INSERT INTO copy.p VALUES (0, 'd0', 0)");
    await service.table(
      "CREATE PIPE renaming WITH SOURCE ('database-name'='origin') " +
        "WITH PROCESSOR ('processor'='rename-database-processor', 'new-db-name'='copy') WITH SINK ('sink'='write-back-sink')",
    );
    const [{ region }] = await regionsOf("copy");
    const insert = (database, value) =>
      service.table(
        `INSERT INTO ${database}.p VALUES ${DEVICES.map((id) => `(1, '${id}', ${value})`)}`,
      );
    const values = async () =>
      (await service.table("SELECT v FROM copy.p WHERE time = 1")).rows.flat();
    await service.failRpc({
      className: "Region",
      name: region,
      method: "append",
      kind: "reply-lost",
      times: Infinity,
    });
    await insert("origin", 1);
    await eventually(async () => expect(await values()).toHaveLength(DEVICES.length));
    await service.table("STOP PIPE renaming");
    await service.clearFaults();

    await grow(service, "copy", 4);
    await insert("copy", 2);
    await service.table("START PIPE renaming");
    await drained(service, "renaming");
    expect(await values()).toEqual(DEVICES.map(() => 2));
  });
});
