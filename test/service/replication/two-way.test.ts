import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import { agreed, drained, pipe, recorderFor, sinkTo } from "./support.ts";

// The second site's clock is behind or ahead as each test leaves it, so none relies on it being right.

let a: Service;
let b: Service;
beforeAll(async () => {
  [a, b] = await Promise.all([startService(), startService()]);
});
afterAll(() => Promise.all([a?.stop(), b?.stop()]));

const rows = async (site: Service, sql: string) =>
  (await (sql.includes(" root.") ? site.tree(sql) : site.table(sql))).rows;

/** Double-living pipes both ways for the databases `name` and `root.name`. */
async function link(name: string, limits = {}) {
  const source = {
    inclusion: "data,schema",
    "mode.double-living": "true",
    path: `root.${name}.**`,
    database: name,
    ...limits,
  };
  const [ab, ba] = [await pipe(a, name, source, sinkTo(b)), await pipe(b, name, source, sinkTo(a))];
  const turn = async (action: string) => {
    for (const site of [a, b]) {
      for (const isTable of [false, true]) {
        await site.ok("POST", `/v1/pipes/${name}/${action}?isTableModel=${isTable}`, {});
      }
    }
  };
  return {
    ab,
    ba,
    /** Does `work` with the pipes stopped, and waits until the sites agree. */
    async apart(work: () => Promise<unknown>) {
      await drained(a, b);
      await turn("stop");
      await work();
      await turn("start");
      await drained(a, b);
    },
  };
}

/** Moves the site's clock past the other's, so that what it does next is the later. */
async function later(site: Service): Promise<Service> {
  const [own, other] = [await site.now(), await (site === a ? b : a).now()];
  await site.advanceClock(Math.max(0, other - own) + 1000);
  return site;
}

async function expectBoth(sql: string, expected: unknown[][]) {
  expect({ a: await rows(a, sql), b: await rows(b, sql) }).toEqual({ a: expected, b: expected });
}

const settle = async (site: Service) => {
  await site.tree("FLUSH");
  await site.tree("COMPACT");
};

describe.for([
  { stored: "in the log", name: "logged", store: async () => {} },
  { stored: "in compacted files", name: "filed", store: settle },
])("with the rival $stored", ({ name, store }) => {
  test("the later write or deletion of each cell wins at both sites", async () => {
    const { ab, ba, apart } = await link(name);
    const put = (site: Service, time: number, value: number, column = "v") =>
      site.tree(`INSERT INTO root.${name}.d(time, ${column}) VALUES (${time}, ${value})`);
    for (const time of [1, 2, 3, 4]) await put(a, time, 0);
    await store(a);
    await apart(async () => {
      await put(await later(a), 1, 10);
      await put(a, 1, 11, "w");
      await put(a, 2, 10);
      await a.tree(`DELETE FROM root.${name}.d.v WHERE time >= 3`);
      await put(await later(b), 1, 20);
      await b.tree(`DELETE FROM root.${name}.d.v WHERE time = 2`);
      await put(b, 3, 20);
      await Promise.all([store(a), store(b)]);
    });
    const expected = [
      [1, 20, 11],
      [3, 20, null],
    ];
    await expectBoth(`SELECT v, w FROM root.${name}.d`, expected);
    expect((await ab.status()).supersededCells).toBe(2);
    expect((await ba.status()).supersededCells).toBe(0);
    await Promise.all([settle(a), settle(b)]);
    await expectBoth(`SELECT v, w FROM root.${name}.d`, expected);
  });

  test("a table's cells, rows and attributes each go by their own stamp", async () => {
    const db = `${name}_table`;
    const { apart } = await link(db);
    await a.table(`CREATE DATABASE ${db}`);
    await a.table(`CREATE TABLE ${db}.t (id STRING TAG, note STRING ATTRIBUTE, x INT32, y INT32)`);
    await a.table(`INSERT INTO ${db}.t(time, id, note, x, y) VALUES (1, 'p', 'same', 0, 0)`);
    await a.table(`INSERT INTO ${db}.t(time, id, note, x) VALUES (1, 'q', 'old', 0)`);
    await store(a);
    await apart(async () => {
      await (await later(b)).table(`UPDATE ${db}.t SET note = 'b' WHERE id = 'p'`);
      await b.table(`INSERT INTO ${db}.t(time, id, x, y) VALUES (1, 'p', 2, 2)`);
      await b.table(`INSERT INTO ${db}.t(time, id, note, x) VALUES (5, 'q', 'new', 2)`);
      await (await later(a)).table(
        `INSERT INTO ${db}.t(time, id, note, x) VALUES (1, 'p', 'same', 1)`,
      );
      await a.table(`DELETE FROM ${db}.t WHERE id = 'q' AND time = 5`);
      await Promise.all([store(a), store(b)]);
    });
    await expectBoth(`SELECT time, id, note, x, y FROM ${db}.t ORDER BY id, time`, [
      [1, "p", "same", 1, 2],
      [1, "q", "new", 0, null],
    ]);
  });

  test("an attribute outlives an earlier deletion of its device that arrives later", async () => {
    const db = `${name}_device`;
    const { apart } = await link(db);
    await a.table(`CREATE DATABASE ${db}`);
    await a.table(`CREATE TABLE ${db}.t (id STRING TAG, note STRING ATTRIBUTE, x INT32)`);
    await a.table(`INSERT INTO ${db}.t(time, id, note, x) VALUES (1, 'p', 'old', 0)`);
    await apart(async () => {
      await (await later(b)).table(`DELETE DEVICES FROM ${db}.t WHERE id = 'p'`);
      await (await later(a)).table(
        `INSERT INTO ${db}.t(time, id, note, x) VALUES (2, 'p', 'new', 1)`,
      );
      await a.table("FLUSH");
      await store(a);
    });
    await expectBoth(`SELECT time, id, note, x FROM ${db}.t`, [[2, "p", "new", 1]]);
  });
});

test("a site's own write or deletion beats what it has seen, though its clock is an hour behind", async () => {
  await link("skew");
  await (await later(b)).advanceClock(3_600_000);
  await b.tree("INSERT INTO root.skew.d(time, v) VALUES (1, 1), (2, 1)");
  await b.tree("DELETE FROM root.skew.d.v WHERE time = 3");
  await drained(a, b);
  await a.restart();
  await a.tree("INSERT INTO root.skew.d(time, v) VALUES (1, 2), (3, 2)");
  await a.tree("DELETE FROM root.skew.d.v WHERE time = 2");
  await agreed("skew", a, b);
  await expectBoth("SELECT v FROM root.skew.d", [
    [1, 2],
    [3, 2],
  ]);
});

test("pipes that are created late bring both histories together, deletions included", async () => {
  await (await later(a)).tree("INSERT INTO root.late.d(time, v) VALUES (1, 1), (2, 1), (3, 1)");
  await (await later(b)).tree("INSERT INTO root.late.d(time, v) VALUES (1, 2), (2, 2), (4, 2)");
  await b.tree("DELETE FROM root.late.d.v WHERE time = 3");
  await settle(a);
  await (await later(a)).tree("INSERT INTO root.late.d(time, v) VALUES (2, 3)");
  await Promise.all([settle(a), settle(b)]);
  await link("late");
  await agreed("late", a, b);
  await expectBoth("SELECT v FROM root.late.d", [
    [1, 2],
    [2, 3],
    [4, 2],
  ]);
});

test("a drop from before its site had a pipe takes nothing from the other site", async () => {
  await (await later(b)).tree("INSERT INTO root.prior.d(time, v) VALUES (1, 1)");
  await (await later(a)).tree("INSERT INTO root.prior.d(time, v, w) VALUES (2, 2, 2)");
  await a.tree("FLUSH");
  await a.tree("DELETE TIMESERIES root.prior.d.v");
  await link("prior");
  await drained(a, b);
  await expectBoth("SELECT v FROM root.prior.d", [[1, 1]]);
});

test("attributes that have outlived their rows come with a new pipe's history", async () => {
  await a.table("CREATE DATABASE rowless");
  await a.table("CREATE TABLE rowless.t (id STRING TAG, note STRING ATTRIBUTE, x INT32)");
  await a.table("INSERT INTO rowless.t(time, id, note, x) VALUES (1, 'p', 'kept', 0)");
  await a.table("DELETE FROM rowless.t");
  await link("rowless");
  await drained(a, b);
  await expectBoth("SELECT time FROM rowless.t", []);
  await a.table("INSERT INTO rowless.t(time, id, x) VALUES (2, 'p', 1)");
  await drained(a, b);
  await expectBoth("SELECT time, note FROM rowless.t", [[2, "kept"]]);
});

test.for([
  { drop: "DROP TABLE told1.t", name: "told1", sql: /^DROP TABLE/ },
  { drop: "ALTER TABLE told2.t DROP COLUMN x", name: "told2", sql: /DROP COLUMN/ },
])("a webhook gets $drop and then the cells that outlive it", async ({ drop, name, sql }) => {
  const { apart } = await link(name);
  await b.table(`CREATE DATABASE ${name}`);
  await b.table(`CREATE TABLE ${name}.t (x INT32)`);
  await b.table(`INSERT INTO ${name}.t(time, x) VALUES (1, 1)`);
  const hook = await recorderFor();
  const source = { "__system.sql-dialect": "table", database: name, inclusion: "data,schema" };
  await pipe(b, "hook", source, { sink: "http-sink", url: hook.url });
  await apart(async () => {
    await (await later(a)).table(drop);
    await (await later(b)).table(`INSERT INTO ${name}.t(time, x) VALUES (2, 2)`);
  });
  const events = hook.accepted().flatMap(({ body }) => body.events);
  expect(events.slice(-2).map((it) => it.sql ?? it.tablet.timestamps)).toEqual([
    expect.stringMatching(sql),
    [2],
  ]);
  await b.table("DROP PIPE hook");
});

test("a query of a whole tree shows the unflushed cells that outlive a deletion", async () => {
  const { apart } = await link("outlive");
  await apart(async () => {
    await (await later(a)).tree("INSERT INTO root.outlive.d(time, v) VALUES (1, 1)");
    await a.tree("DELETE FROM root.outlive.d.v");
    await (await later(b)).tree("INSERT INTO root.outlive.d(time, v) VALUES (2, 2)");
  });
  await expectBoth("SELECT * FROM root.outlive.**", [[2, 2]]);
});

test("a reader gets no cell that lost, and gets again those that outlive a deletion", async () => {
  const { apart } = await link("read");
  const hook = await recorderFor();
  const source = { path: "root.read.**", inclusion: "data" };
  await pipe(b, "hook", source, { sink: "http-sink", url: hook.url });
  await apart(async () => {
    await (await later(a)).tree("INSERT INTO root.read.d(time, v) VALUES (1, 1)");
    await a.tree("DELETE FROM root.read.d.v WHERE time = 2");
    await (await later(b)).tree("INSERT INTO root.read.d(time, v) VALUES (1, 2), (2, 2)");
  });
  await eventually(() =>
    expect(
      hook
        .accepted()
        .flatMap(({ body }) => body.events)
        .map(({ type, tablet }) => (tablet ? [tablet.timestamps, tablet.columns[0].values] : type)),
    ).toEqual([
      [
        [1, 2],
        [2, 2],
      ],
      "delete",
      [[2], [2]],
    ]),
  );
});

test.for([
  { drop: "DROP TABLE drops.t", kept: [[2, 2]] },
  { drop: "DROP DATABASE drops", kept: [[2, 2]] },
  {
    drop: "ALTER TABLE drops.t DROP COLUMN x",
    kept: [
      [1, null],
      [2, 2],
    ],
  },
])("$drop takes older cells at both sites, and leaves newer ones", async ({ drop, kept }) => {
  const { apart } = await link("drops");
  const put = (site: Service, time: number) =>
    site.write({
      model: "table",
      database: "drops",
      table: "t",
      timestamps: [time],
      columns: [{ name: "x", type: "INT32", values: [time] }],
    });
  await apart(async () => {
    await put(await later(b), 1);
    await put(a, 1);
    await (await later(a)).table(drop);
    await put(await later(b), 2);
  });
  await expectBoth("SELECT time, x FROM drops.t ORDER BY time", kept);

  await apart(async () => {
    await put(await later(b), 3);
    await (await later(a)).table("DROP DATABASE drops");
  });
  for (const site of [a, b]) {
    expect((await site.table("SHOW DATABASES")).rows.map(([name]) => name)).not.toContain("drops");
  }
});

test("under pipes for one table, a database's drop takes no table that its site never had", async () => {
  const { apart } = await link("partial", { table: "t" });
  await apart(async () => {
    await (await later(b)).table("CREATE DATABASE partial");
    await b.table("CREATE TABLE partial.t (x INT32)");
    await b.table("INSERT INTO partial.t(time, x) VALUES (1, 1)");
    await (await later(a)).table("CREATE DATABASE partial");
    await a.table("DROP DATABASE partial");
  });
  await expectBoth("SELECT time, x FROM partial.t", [[1, 1]]);
});

test("under pipes for one table, a database's drop takes a table that had outlived another drop", async () => {
  const { apart } = await link("outlived", { table: "t" });
  await a.table("CREATE DATABASE outlived");
  await a.table("CREATE TABLE outlived.t (x INT32)");
  await apart(async () => {
    await (await later(b)).table("DROP TABLE outlived.t");
    await (await later(a)).table("INSERT INTO outlived.t(time, x) VALUES (1, 1)");
  });
  await expectBoth("SELECT time, x FROM outlived.t", [[1, 1]]);
  await (await later(a)).table("DROP DATABASE outlived");
  await drained(a, b);
  expect(await rows(b, "SHOW TABLES FROM outlived")).toEqual([]);
});

test("a drop that has let a table in does not take it at the other site once its pipe is widened", async () => {
  const { ab } = await link("widened", { table: "t" });
  await a.table("STOP PIPE widened");
  await b.table("STOP PIPE widened");
  await (await later(b)).table("CREATE DATABASE widened");
  await b.table("CREATE TABLE widened.t (x INT32)");
  await b.table("INSERT INTO widened.t(time, x) VALUES (1, 1)");
  await (await later(a)).table("CREATE DATABASE widened");
  await a.table("DROP DATABASE widened");
  await b.table("START PIPE widened");
  await drained(b);
  await a.ok("PATCH", `${ab.path}?isTableModel=true`, { source: { table: ".*" } });
  await a.table("START PIPE widened");
  await drained(a, b);
  await expectBoth("SELECT time, x FROM widened.t", [[1, 1]]);
});

test("the later of two TTLs holds at both sites", async () => {
  const { apart } = await link("ttls");
  await a.tree("CREATE DATABASE root.ttls");
  await apart(async () => {
    await (await later(a)).tree("SET TTL TO root.ttls.** 1000000000");
    await (await later(b)).tree("SET TTL TO root.ttls.** 2000000000");
  });
  const contents = await agreed("ttls", a, b);
  expect(contents["tree: SHOW ALL TTL"]).toEqual([expect.stringContaining("2000000000")]);
});

test("a series of two types is shown, and what does not fit is parked", async () => {
  const { ab, ba } = await link("types");
  await Promise.all([ab.post("stop"), ba.post("stop")]);
  await a.tree("CREATE TIMESERIES root.types.d.v INT32");
  await b.tree("CREATE TIMESERIES root.types.d.v DOUBLE");
  await a.tree("INSERT INTO root.types.d(time, v) VALUES (1, 5)");
  await b.tree("INSERT INTO root.types.d(time, v) VALUES (2, 2.5)");
  await Promise.all([ab.post("start"), ba.post("start")]);
  await ab.reaches({
    typeDifference: '"root.types.d.v" is INT32 here and DOUBLE at the receiver.',
  });
  await ba.reaches({ parked: 1, lastError: expect.stringContaining("TYPE_MISMATCH") });
});

test("a receiver's own drop is no bar to a pipe that is created afterwards", async () => {
  await (await later(a)).tree("INSERT INTO root.again.d(time, v) VALUES (1, 1)");
  const source = { path: "root.again.**" };
  await (await pipe(a, "first", source, sinkTo(b))).reaches({ remainingEvents: 0 });
  await (await later(b)).tree("DROP DATABASE root.again");
  await (await pipe(await later(a), "second", source, sinkTo(b))).reaches({ remainingEvents: 0 });
  expect(await rows(b, "SELECT v FROM root.again.d")).toEqual([[1, 1]]);
});

test("nor is it when the receiver's clock is an hour ahead", async () => {
  await (await later(a)).tree("INSERT INTO root.ahead.d(time, v) VALUES (1, 1)");
  await (await later(b)).advanceClock(3_600_000);
  await b.tree("CREATE DATABASE root.ahead");
  await b.tree("DROP DATABASE root.ahead");
  await link("ahead");
  await drained(a, b);
  await expectBoth("SELECT v FROM root.ahead.d", [[1, 1]]);
});
