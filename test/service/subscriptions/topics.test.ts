import { describe, expect, onTestFinished, test } from "vitest";
import WebSocket from "ws";
import { bytesSource, readTablets, TsFileReader } from "../../../formats/tsfile/index.ts";
import { examplesOf, runShell } from "../../support/manual.ts";
import { eventually } from "../../support/service.ts";
import {
  callsOf,
  handle,
  LONG_MS,
  makeUser,
  point,
  service,
  subscribed,
  timesOf,
  upTo,
  useService,
  waiting,
  writeEach,
} from "./support.ts";

useService();

const cellsOfTablets = (tablets) =>
  tablets.flatMap(({ device, table, timestamps, columns }) =>
    columns
      .filter(({ category = "FIELD" }) => category === "FIELD")
      .flatMap(({ name, values, nulls }) =>
        Array.from(timestamps).flatMap((time, row) =>
          values[row] === null || nulls?.[row]
            ? []
            : `${device ?? table}.${name}@${time}=${values[row]}`,
        ),
      ),
  );

/** `series@time=value` for each cell of a message, fetching its file if it has one. */
async function cellsOf({ file, tablets }) {
  if (!file) return cellsOfTablets(tablets);
  const reader = await TsFileReader.open(bytesSource(await service.ok("GET", file.url)));
  const read = [];
  for await (const tablet of readTablets(reader, { database: "db" })) read.push(tablet);
  return cellsOfTablets(read);
}

/** Commits all that there is, and gives its cells, and "delete" for a deletion. */
async function consume(subscription) {
  const cells = [];
  for (let some = await subscription.poll(); some.length > 0; some = await subscription.poll()) {
    for (const message of some)
      cells.push(...(message.delete ? ["delete"] : await cellsOf(message)));
    await subscription.commit(some);
  }
  return cells;
}

async function parkNext(subscription) {
  await subscription.nack(await subscription.poll({ maxMessages: 1 }));
}

describe("what a topic takes", () => {
  test.for([
    { mode: "live", times: [1, 2, 3] },
    { mode: "incremental", times: [3] },
    { mode: "consensus", times: [3] },
    { mode: "snapshot", times: [1, 2] },
    { mode: "live", from: "latest", times: [3] },
    { mode: "incremental", from: "earliest", times: [1, 2, 3] },
  ])("$mode from $from gives $times", async ({ mode, from, times }) => {
    const name = `${mode}_${from}`;
    await writeEach(`${name}.d`, [1]);
    await service.tree(`FLUSH root.${name}`);
    await writeEach(`${name}.d`, [2]);
    const subscription = await subscribed(name, { mode }, { from });
    await subscription.write(3);
    await subscription.put({ from: "earliest" });
    const messages = await subscription.drain();
    expect(timesOf(messages)).toEqual(times);
    expect(messages[0].firstIndex === null).toBe(times[0] === 1);
    const versions = messages.map(({ version }) => version);
    expect(versions).toEqual([...new Set(versions)].sort());
    expect((await subscription.post("poll", { consumer: "c" })).done).toBe(mode === "snapshot");
  });

  test("a tree topic filters down to the series and the row, and the rest counts as done", async () => {
    const subscription = await subscribed("narrow", {
      path: "root.narrow.*.rpm",
      "start-time": 2,
      "end-time": 3,
    });
    await service.tree(
      "INSERT INTO root.narrow.p(time, rpm, heat) VALUES (1, 1, 1), (2, 2, 2), (4, 4, 4)",
    );
    await service.tree("INSERT INTO root.narrow.p(time, heat) VALUES (3, 3)");
    expect(await consume(subscription)).toEqual(["root.narrow.p.rpm@2=2"]);
    await service.tree("INSERT INTO root.narrow.p(time, heat) VALUES (3, 4)");
    expect((await subscription.status()).lagEntries).toBe(0);
  });

  test("a table topic takes the tables that match, and nothing of the tree model", async () => {
    await service.table("CREATE TOPIC pumps WITH ('database' = 'site.*', 'table' = 'pump.')");
    const subscription = handle("pumps");
    await subscription.put();
    const { timestamps, columns } = point("x", 1);
    for (const [database, table] of [
      ["site1", "pumps"],
      ["site1", "fans"],
      ["other", "pumps"],
    ]) {
      await service.write({ model: "table", database, table, timestamps, columns });
    }
    await service.write(point("site1.pumps", 2));
    expect(await subscription.drain()).toMatchObject([
      { tablets: [{ database: "site1", table: "pumps" }] },
    ]);
    await subscription.drop();
  });

  test("existing data leaves out deleted points, and deletions come on request", async () => {
    await writeEach("erased.d", [1, 2]);
    await service.tree("DELETE FROM root.erased.d.v WHERE time = 1");
    const subscription = await subscribed("erased", { inclusion: "data", path: "root.erased.d.*" });
    expect(timesOf(await subscription.drain())).toEqual([2]);
    await service.tree("DELETE FROM root.erased.elsewhere.v");
    expect((await subscription.status()).lagEntries).toBe(0);
    await service.tree("DELETE FROM root.erased.** WHERE time >= 2 AND time <= 5");
    expect(await subscription.drain()).toMatchObject([
      { tablets: [], delete: { model: "tree", range: { start: 2, end: 5 } } },
    ]);
  });

  test("a file holds only what its topic selects, old or new, parked or not", async () => {
    const insert = (time) =>
      service.tree(`INSERT INTO root.filed.p(time, a, b) VALUES (${time}, 1, 2)`);
    await insert(1);
    const subscription = await subscribed(
      "filed",
      { path: "root.filed.p.a", format: "TsFileHandler" },
      { maxAttempts: 1 },
    );
    expect(await consume(subscription)).toEqual(["root.filed.p.a@1=1"]);
    await insert(2);
    await parkNext(subscription);
    const [parked] = await subscription.parked();
    expect([parked.tablets, await cellsOf(parked)]).toEqual([undefined, ["root.filed.p.a@2=1"]]);
  });

  test("a file holds no two types of one series", async () => {
    const subscription = await subscribed("retyped", { format: "TsFileHandler" });
    await service.tree("INSERT INTO root.retyped.d(time, v) VALUES (1, true)");
    await service.tree("DELETE TIMESERIES root.retyped.d.v");
    await service.tree("INSERT INTO root.retyped.d(time, v) VALUES (2, 'on')");
    expect(await consume(subscription)).toEqual(["root.retyped.d.v@1=1", "root.retyped.d.v@2=on"]);
  });

  test("a drained topic gets a row through each way in after every object has slept", async () => {
    const subscription = await subscribed("ways");
    const tablet = (time) => ({
      device: "root.ways.d",
      timestamps: [time],
      measurements: ["v"],
      data_types: ["INT32"],
      values: [[time]],
      is_aligned: false,
    });
    const ways = [
      (time) => subscription.write(time),
      (time) => service.tree(`INSERT INTO root.ways.d(time, v) VALUES (${time}, 1)`),
      (time) => service.ok("POST", "/rest/v2/insertTablet", tablet(time)),
      (time) =>
        service.ok("POST", "/rest/v2/nonQuery", {
          sql: `INSERT INTO root.ways.d(time, v) VALUES (${time}, 1)`,
        }),
    ];
    for (const [time, write] of ways.entries()) {
      await service.evict();
      await write(time);
      expect((await subscription.status()).lagEntries).toBeGreaterThan(0);
      expect(timesOf(await subscription.drain())).toEqual([time]);
    }
  });
});

describe("in order, a redriven message undoes nothing", () => {
  const terms = { ordered: true, maxAttempts: 1 };

  test.for(["SessionDataSetsHandler", "TsFileHandler"])("of %s", async (format) => {
    const name = `late_${format}`;
    const subscription = await subscribed(name, { format }, terms);
    await service.tree(`INSERT INTO root.${name}.d(time, v) VALUES (1, 1), (2, 1), (3, 1)`);
    await parkNext(subscription);
    await service.tree(`INSERT INTO root.${name}.d(time, v) VALUES (1, 2)`);
    await service.tree(`DELETE FROM root.${name}.d.v WHERE time = 3`);
    expect(await consume(subscription)).toEqual([`root.${name}.d.v@1=2`]);
    await subscription.redrive();
    expect(await consume(subscription)).toEqual([`root.${name}.d.v@2=1`]);
  });

  test("a deletion in the tree model is followed by what was written after it", async () => {
    const subscription = await subscribed(
      "undo",
      { inclusion: "data", path: "root.undo.*.v" },
      terms,
    );
    await subscription.write(1, 2, 9);
    await consume(subscription);
    await service.tree("DELETE FROM root.undo.** WHERE time < 5");
    await parkNext(subscription);
    await service.tree("INSERT INTO root.undo.d(time, v, unselected) VALUES (2, 20, 0)");
    await consume(subscription);
    await subscription.redrive();
    const late = await subscription.poll();
    await service.evict();
    await subscription.post("release", { ids: [late[0].id] });
    expect(await consume(subscription)).toEqual(["delete", "root.undo.d.v@2=20"]);
    expect(await subscription.status()).toMatchObject({ lagEntries: 0, parked: 0 });
  });

  test("and so is one in the table model", async () => {
    const sql = (text) => service.table(text, "undone");
    await service.table("CREATE DATABASE undone");
    await sql("CREATE TABLE t (id STRING TAG, v INT32 FIELD)");
    await sql("CREATE TOPIC undone WITH ('database' = 'undone', 'inclusion' = 'data')");
    const subscription = handle("undone");
    await subscription.put(terms);
    await sql("INSERT INTO t(time, id, v) VALUES (1, 'a', 1), (1, 'b', 2)");
    await consume(subscription);
    await sql("DELETE FROM t WHERE id = 'a'");
    await parkNext(subscription);
    await sql("INSERT INTO t(time, id, v) VALUES (2, 'a', 3)");
    await consume(subscription);
    await subscription.redrive();
    expect(await subscription.drain()).toMatchObject([
      { delete: { table: "t" } },
      { tablets: [{ timestamps: [2], columns: [{ values: ["a"] }, { values: [3] }] }] },
    ]);
  });
});

describe("processors", () => {
  const changing = { Processor: "changing-value-sampling-processor" };
  const writeValues = async (name, values, from = 1) => {
    for (const [at, value] of values.entries())
      await service.write(point(`${name}.d`, from + at, value));
  };

  test("state carries from history to the log and through a crash, and a retry repeats the output", async () => {
    await writeValues("sampled", [5, 5, 6]);
    await service.tree("FLUSH root.sampled");
    const subscription = await subscribed("sampled", changing, { maxAttempts: 2 });
    await writeValues("sampled", [6, 7], 4);
    const first = await subscription.poll();
    expect(timesOf(first)).toEqual([1, 3, 5]);
    await subscription.commit([first[0]]);
    expect((await subscription.status()).lagEntries).toBe(1);
    await service.restart();
    await subscription.nack([first[1]]);
    await writeValues("sampled", [7, 8], 6);
    const second = await subscription.poll();
    expect(timesOf(second)).toEqual([5, 7]);
    await subscription.nack([second[0]]);
    expect(timesOf(await subscription.parked())).toEqual([5]);
    await subscription.post("seek", { to: "earliest" });
    expect(timesOf(await subscription.drain())).toEqual([1, 3, 5, 7]);
  });

  test("a topic of files gives files of the output", async () => {
    await writeValues("thin", [5, 5, 6]);
    const subscription = await subscribed("thin", { ...changing, format: "TsFileHandler" });
    await writeValues("thin", [6, 7], 4);
    expect(await consume(subscription)).toEqual([
      "root.thin.d.v@1=5",
      "root.thin.d.v@3=6",
      "root.thin.d.v@5=7",
    ]);
  });

  test("one that fails shows in status, until a seek starts it afresh", async () => {
    const known = new Set(service.objects("CommitState").map(({ name }) => name));
    const subscription = await subscribed("broken", changing);
    await writeValues("broken", [5]);
    await subscription.drain();
    const state = service.objects("CommitState").find(({ name }) => !known.has(name));
    const text = `${JSON.stringify({ processor: changing.Processor })}\n[99]`;
    await service.putValue(state, "processor-state", { format: 1, value: { pieces: 1, text } });
    await service.evict("CommitState");
    await writeValues("broken", [6], 2);
    await expect(subscription.poll()).rejects.toThrow("format 99");
    await service.evict("CommitState");
    const [{ lastError }] = (await subscription.status()).regions;
    expect(lastError).toMatch(/^The topic's processor has failed: .*format 99/);
    const { regions } = await subscription.post("seek", { to: "earliest" });
    expect(regions).toMatchObject([{ lastError: null }]);
    expect(timesOf(await subscription.drain())).toEqual([1, 2]);
  });

  const summing = (name, delay) => ({
    processor: "aggregate-processor",
    "processor.operators": "max",
    "processor.sliding.seconds": 1,
    "processor.output.database": `root.${name}_out`,
    "processor.output.max-delay-seconds": delay,
  });

  test("output that falls due wakes a stream from hibernation, and a poll", async () => {
    const subscription = await subscribed("due", summing("due", 600));
    const stream = await subscription.stream();
    await subscription.write(1, 2, 1000);
    const [closed] = await stream.take();
    expect(await cellsOf(closed)).toEqual(["root.due_out.d.v.max@0=2"]);
    await stream.ask("commit", [closed]);
    await service.evict();
    await service.advanceClock(601_000);
    const [open] = await stream.take();
    expect([await cellsOf(open), open.version > closed.version]).toEqual([
      ["root.due_out.d.v.max@1000=1000"],
      true,
    ]);
    const polled = await subscribed("soon", summing("soon", 1));
    await polled.write(7);
    expect(timesOf(await polled.poll({ waitMs: LONG_MS }))).toEqual([0]);
  });

  test("a snapshot gives its last output before it is done", async () => {
    await writeEach("final.d", [1, 1000]);
    const subscription = await subscribed("final", { ...summing("final", 600), mode: "snapshot" });
    expect(timesOf(await subscription.drain())).toEqual([0, 1000]);
    expect((await subscription.post("poll", { consumer: "c" })).done).toBe(true);
  });
});

describe("privileges", () => {
  test("a subscription gives what its user may read now, and is that user's alone", async () => {
    const auth = await makeUser("partial", "root.guarded.open.**");
    await service.tree("CREATE TOPIC guarded WITH ('path' = 'root.guarded.**')");
    const own = handle("guarded", "own", { auth });
    await own.put();
    await writeEach("guarded.open", [1]);
    await writeEach("guarded.secret", [2]);
    expect(timesOf(await own.drain())).toEqual([1]);
    await service.tree("REVOKE READ_DATA ON root.guarded.open.** FROM USER partial");
    await writeEach("guarded.open", [3]);
    expect(await own.drain()).toEqual([]);
    const intruder = handle("guarded", "own", { auth: await makeUser("intruder", "root.**") });
    for (const attempt of [
      intruder.put,
      intruder.poll,
      intruder.status,
      intruder.parked,
      intruder.drop,
    ]) {
      await expect(attempt()).rejects.toThrow("PERMISSION_DENIED");
    }
    await expect(
      handle("guarded", "new", { auth: await makeUser("nobody") }).put(),
    ).rejects.toThrow("PERMISSION_DENIED");
  });

  test("a poll whose token is revoked while it waits gets nothing", async () => {
    const subscription = await subscribed("expelled");
    const { id, token } = await service.ok("POST", "/v1/tokens", {});
    const { reply } = await waiting(handle("expelled", "g", { auth: { token } }));
    await service.ok("DELETE", `/v1/tokens/${id}`);
    await subscription.write(1);
    await expect(reply).rejects.toThrow("CREDENTIALS_WRONG");
    expect(await subscription.poll()).toMatchObject([{ attempt: 1 }]);
  });

  test("groups and topics are listed to those who may see them", async () => {
    const auth = await makeUser("lister", "root.listed.**");
    const subscription = await subscribed("listed", { "sink.password": "hush" });
    await handle("listed", "theirs", { auth }).put();
    await subscription.write(1);
    const list = (what, options) => service.ok("GET", `/v1/${what}`, undefined, options);
    expect(await list("groups", { auth })).toMatchObject({
      groups: [
        { group: "theirs", subscriptions: [{ topic: "listed", user: "lister", lagEntries: 1 }] },
      ],
    });
    expect((await list("groups")).groups.map(({ group }) => group)).toEqual(
      expect.arrayContaining(["g", "theirs"]),
    );
    expect((await list("topics")).topics.find(({ name }) => name === "listed")).toMatchObject({
      dialect: "tree",
      attributes: { path: "root.listed.**", "sink.password": "******" },
    });
    expect(await list("topics", { auth })).toEqual({ topics: [] });
  });
});

describe("tail", () => {
  const tail = (topic, body, options) =>
    service.ok("POST", `/v1/topics/${topic}/tail`, body, options);

  test("shows new writes, consumes nothing and holds no log", async () => {
    const subscription = await subscribed("watched", { path: "root.watched.d.*" });
    await subscription.write(1);
    const start = await tail("watched");
    expect(start).toMatchObject({ messages: [], missed: 0 });
    await service.resetCounters();
    const pending = tail("watched", { cursor: start.cursor, waitMs: LONG_MS });
    await eventually(async () => expect(await callsOf("Region", "awaitLog")).toBeGreaterThan(0));
    await writeEach("watched.other", [9]);
    const [receipt] = await subscription.write(2);
    expect(timesOf((await pending).messages)).toEqual([2]);
    await subscription.write(3, 4);
    const page = await tail("watched", { cursor: (await pending).cursor, maxMessages: 1 });
    const rest = await tail("watched", { cursor: page.cursor });
    expect([timesOf(page.messages), timesOf(rest.messages)]).toEqual([[3], [4]]);
    expect(timesOf(await subscription.drain())).toEqual(upTo(4));
    const { regions } = await service.ok("GET", "/v1/regions");
    expect(regions.find(({ database }) => database === "root.watched").heldBy).toMatchObject([
      { name: "g/watched" },
    ]);
    expect((await service.ok("GET", `/v1/receipts/${receipt}`)).readers.length).toBe(1);
    await expect(tail("watched", { cursor: "nonsense" })).rejects.toThrow("INVALID_REQUEST");
  });

  test("finds a new database, and shows only what the caller may read", async () => {
    const auth = await makeUser("peeker", "root.unborn.open.**");
    await service.tree("CREATE TOPIC unborn WITH ('path' = 'root.unborn.**')");
    const { cursor } = await tail("unborn", {}, { auth });
    await writeEach("unborn.secret", [1]);
    await writeEach("unborn.open", [2]);
    expect(timesOf((await tail("unborn", { cursor }, { auth })).messages)).toEqual([2]);
  });
});

test("the manual's stream example runs", async () => {
  const example = (language) =>
    examplesOf("docs/guides/subscriptions.md", language, service.url)[0];
  await runShell(example("sh"), service.dataDir);
  const { token } = await service.ok("POST", "/v1/tokens", {});
  const printed = [];
  const open = new Function("WebSocket", "token", "console", `${example("js")}; return socket`);
  const socket = open(WebSocket, token, { log: (messages) => printed.push(...messages) });
  onTestFinished(() => socket.terminate());
  await eventually(async () =>
    expect((await handle("farm", "alerts").status()).lagEntries).toBe(0),
  );
  expect(timesOf(printed)).toEqual([10]);
});
