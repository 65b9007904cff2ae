import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import { builtIn, create, discoveryOf, follow, KINDS, put } from "./followers.ts";

let service: Service;
beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_LOG_REPLAY_MS: "0" } });
});
afterEach(() => service.clearFaults());
afterAll(() => service?.stop());

const row = (id, name) => `/v1/discovery/${id}/tables/${encodeURIComponent(name)}`;
let scenes = 0;

/** A database, a subscribe id and a follower, all of one name, with names `a` and `b` to list. */
function scene(kind, dialect = "table") {
  const id = `s${++scenes}`;
  const database = dialect === "tree" ? `root.${id}` : id;
  const [a, b] = ["a", "b"].map((it) => `${database}.${it}${dialect === "tree" ? ".v" : ""}`);
  // Without it, each follower would also read the regions of all earlier tests.
  const selector = dialect === "tree" ? { path: `${database}.**` } : { database };
  return {
    id,
    database,
    a,
    b,
    list: (name) => service.ok("PUT", row(id, name)),
    unlist: (name) => service.ok("DELETE", row(id, name)),
    start: (attributes = {}, options = {}) =>
      follow(
        service,
        kind,
        id,
        { ...builtIn(id), ...selector, ...attributes },
        { dialect, ...options },
      ),
  };
}

/** `a` is followed, and the backfill of `b` has begun and is not being acknowledged. */
async function stuckBackfill(kind, options = {}) {
  const made = scene(kind);
  await put(service, made.b, 1, 1);
  await put(service, made.b, 2, 1);
  await made.list(made.a);
  const follower = await made.start({}, options);
  follower.refuses = made.b;
  await made.list(made.b);
  await follower.until(() => expect(follower.refusals).toBeGreaterThan(0));
  return { ...made, follower };
}

describe.for(KINDS)("a %s", (kind) => {
  describe.for(["table", "tree"])("of the %s dialect", (dialect) => {
    test("selects nothing with an empty list, then backfills and follows a new name", async () => {
      const { a, b, list, start } = scene(kind, dialect);
      await put(service, a, 1, 1);
      await service.tree("FLUSH");
      await put(service, a, 2, 1);
      const follower = await start();
      await put(service, a, 3, 1);
      await put(service, b, 1, 1);
      expect(await follower.drain()).toEqual({});
      await list(a);
      await put(service, a, 1, 2);
      expect(await follower.drain()).toEqual({ [a]: ["1=1", "2=1", "3=1", "1=2"] });
      await put(service, a, 4, 1);
      expect((await follower.drain())[a].slice(4)).toEqual(["4=1"]);
    });

    test("stops a removed name at once, and backfills it when it is listed again", async () => {
      const { a, b, list, unlist, start } = scene(kind, dialect);
      await list(a);
      await list(b);
      const follower = await start();
      await put(service, a, 1, 1);
      await follower.drain();
      await unlist(a);
      await put(service, a, 1, 2);
      await put(service, a, 2, 2);
      await put(service, b, 1, 1);
      expect(await follower.drain()).toEqual({ [a]: ["1=1"], [b]: ["1=1"] });
      await list(a);
      await put(service, a, 2, 3);
      expect((await follower.drain())[b]).toEqual(["1=1"]);
      expect(follower.state[a]).toEqual({ 1: 2, 2: 3 });
    });

    test("follows a name whose table, and even database, comes only later", async () => {
      const { a, b, list, start } = scene(kind, dialect);
      const follower = await start();
      await list(a);
      await put(service, a, 1, 1);
      expect(await follower.drain()).toEqual({ [a]: ["1=1"] });
      await list(b);
      await put(service, b, 1, 2);
      expect(await follower.drain()).toEqual({ [a]: ["1=1"], [b]: ["1=2"] });
    });

    test("takes a new name from now on only, when told not to backfill", async () => {
      const { a, b, list, start } = scene(kind, dialect);
      await put(service, a, 1, 1);
      await put(service, b, 1, 1);
      await list(a);
      const follower = await start({ "table.discoverer.backfill": "false" });
      await put(service, b, 2, 1);
      await list(b);
      await put(service, b, 3, 1);
      expect(await follower.drain()).toEqual({ [a]: ["1=1"], [b]: ["3=1"] });
    });
  });

  test("takes only what both its selectors and its list allow", async () => {
    const { a, b, list, start } = scene(kind);
    const follower = await start({ table: "a" });
    for (const name of [a, b]) {
      await put(service, name, 1, 1);
      await list(name);
      await put(service, name, 2, 1);
    }
    expect(await follower.drain()).toEqual({ [a]: ["1=1", "2=1"] });
  });

  test("backfills from every region of a database", async () => {
    const { database, list, start } = scene(kind, "tree");
    await service.tree(`CREATE DATABASE ${database} WITH DATA_REGION_GROUP_NUM=3`);
    const names = [0, 1, 2, 3, 4, 5, 6, 7].map((at) => `${database}.d${at}.v`);
    for (const name of names) await put(service, name, 1, 1);
    const follower = await start();
    await list(`${database}.**`);
    for (const name of names) await put(service, name, 1, 2);
    expect(await follower.drain()).toEqual(
      Object.fromEntries(names.map((name) => [name, ["1=1", "1=2"]])),
    );
  });

  test("delivers a series once, however many patterns match it", async () => {
    const { database, a, b, list, unlist, start } = scene(kind, "tree");
    await put(service, a, 1, 1);
    await put(service, b, 1, 1);
    await list(a);
    const follower = await start();
    await follower.drain();
    await list(`${database}.**`);
    await list(`${database}.*.v`);
    for (const name of [a, b]) await put(service, name, 2, 1);
    await follower.drain();
    expect(follower.received).toEqual({ [a]: ["1=1", "2=1"], [b]: ["1=1", "2=1"] });
    await unlist(a);
    await unlist(`${database}.**`);
    for (const name of [a, b]) await put(service, name, 3, 1);
    await follower.drain();
    const all = { 1: 1, 2: 1, 3: 1 };
    expect(follower.state).toEqual({ [a]: all, [b]: all });
  });

  test("loses nothing when a pattern gives way to a wider one that is still in backfill", async () => {
    const { database, a, b, list, unlist, start } = scene(kind, "tree");
    await put(service, b, 1, 1);
    await list(a);
    const follower = await start();
    follower.refuses = b;
    await list(`${database}.**`);
    await follower.until(() => expect(follower.refusals).toBeGreaterThan(0));
    await put(service, a, 1, 1);
    await unlist(a);
    await put(service, a, 2, 1);
    follower.refuses = null;
    await follower.drain();
    expect(follower.state).toEqual({ [a]: { 1: 1, 2: 1 }, [b]: { 1: 1 } });
  });

  test("a pattern in backfill keeps every write when one that it cannot meet is removed", async () => {
    const { database, a, b, list, unlist, start } = scene(kind, "tree");
    await put(service, b, 1, 1);
    await list(`${database}.*.w`);
    await list(a);
    const follower = await start();
    follower.refuses = b;
    await list(`${database}.b*.v`);
    await follower.until(() => expect(follower.refusals).toBeGreaterThan(0));
    await put(service, b, 2, 1);
    await put(service, b, 2, 2);
    await unlist(a);
    await unlist(`${database}.*.w`);
    follower.refuses = null;
    expect(await follower.drain()).toEqual({ [b]: ["1=1", "2=1", "2=2"] });
  });

  test.for(["true", "false"])(
    "loses nothing unacknowledged when a pattern gives way to a wider one (backfill: %s)",
    async (backfill) => {
      const { database, a, list, unlist, start } = scene(kind, "tree");
      await list(a);
      const follower = await start({ "table.discoverer.backfill": backfill });
      follower.refuses = a;
      await put(service, a, 1, 1);
      await list(`${database}.**`);
      await put(service, a, 2, 1);
      // Time for the wider pattern's backfill, which has nothing of its own, to end.
      for (let looks = 0; looks < 5; looks++) {
        await follower.backlog();
        await service.advanceClock(3000);
      }
      await unlist(a);
      await put(service, a, 3, 1);
      follower.refuses = null;
      await follower.drain();
      expect(follower.state).toEqual({ [a]: { 1: 1, 2: 1, 3: 1 } });
    },
  );

  test("goes on with other tables while a backfill's files cannot be read", async () => {
    const { a, b, list, start } = scene(kind);
    await put(service, b, 1, 1);
    await service.tree("FLUSH");
    await list(a);
    const follower = await start();
    await follower.drain();
    await service.failR2({ operation: "get", times: Number.POSITIVE_INFINITY });
    await list(b);
    for (const time of [1, 2, 3]) {
      await put(service, b, 1, 1 + time);
      await put(service, a, time, 1);
      await follower.until(() => expect(follower.received[a]).toHaveLength(time));
    }
    expect(follower.received[b]).toBeUndefined();
    await service.clearFaults();
    await service.advanceClock(60_000);
    expect((await follower.drain())[b]).toEqual(["1=1", "1=2", "1=3", "1=4"]);
  });

  test("finishes a backfill across compaction and a crash, and then frees the log", async () => {
    const { database, a, b, follower } = await stuckBackfill(kind);
    await put(service, b, 1, 2);
    await service.tree("FLUSH");
    await put(service, b, 3, 2);
    await service.tree("FLUSH");
    await service.table(`COMPACT ${database}`);
    await service.restart();
    await put(service, a, 1, 1);
    follower.refuses = null;
    await follower.drain();
    expect(follower.state).toEqual({ [a]: { 1: 1 }, [b]: { 1: 2, 2: 1, 3: 2 } });
    await expectFreed(database);
  });

  test("gives up the backfill of a name that is removed meanwhile", async () => {
    const { database, a, b, unlist, follower } = await stuckBackfill(kind);
    await unlist(b);
    await put(service, a, 1, 1);
    expect(await follower.drain()).toEqual({ [a]: ["1=1"] });
    await expectFreed(database);
  });
});

async function expectFreed(database) {
  await service.tree("FLUSH");
  await eventually(async () => {
    await service.advanceClock(3000);
    const { regions } = await service.ok("GET", "/v1/regions");
    const { firstIndex, lastIndex, safeDeleteIndex } = regions.find(
      (it) => it.database === database,
    );
    expect([safeDeleteIndex, firstIndex]).toEqual([lastIndex, lastIndex + 1]);
  });
}

test.for([true, false])(
  "a topic holds back only the live entries of a backfill that is refused (ordered: %s)",
  async (ordered) => {
    const { a, b, follower } = await stuckBackfill("topic", { ordered });
    for (const time of [1, 2, 3]) {
      await put(service, b, 1, 1 + time);
      await put(service, a, time, 1);
      await follower.until(() => expect(follower.received[a]).toHaveLength(time));
    }
    expect(follower.received[b]).toBeUndefined();
    expect(await follower.backlog()).toBeGreaterThan(0);
    follower.refuses = null;
    expect(await follower.drain()).toEqual({
      [a]: ["1=1", "2=1", "3=1"],
      [b]: ["1=1", "2=1", "1=2", "1=3", "1=4"],
    });
  },
);

test("a pipe sends a newly listed table's schema before its data, and no other table's", async () => {
  const { a, b, list, start } = scene("pipe");
  for (const name of [a, b]) await put(service, name, 1, 1);
  const follower = await start({ inclusion: "data, schema" });
  await follower.drain();
  await list(a);
  await follower.drain();
  expect(follower.events.filter((event) => !/DATABASE/.test(event))).toEqual([
    expect.stringMatching(/^CREATE TABLE .*\ba\b/),
    "insert",
  ]);
});

test("a pipe's task that begins under a later list sends the deletions that go with its data", async () => {
  const { id, a, list, start } = scene("pipe");
  const follower = await start({ inclusion: "data" });
  await service.failRpc({ className: "Region", method: "attach", times: Infinity });
  await put(service, a, 1, 1);
  await service.table(`DELETE FROM ${a} WHERE time = 1`);
  // Has the metadata task look at the deletion while the table is not listed.
  for (let looks = 0; looks < 2; looks++) await service.ok("GET", `/v1/pipes/${id}`);
  expect((await service.request("PUT", row(id, a))).status).toBe(503);
  await service.clearFaults();
  await list(a);
  await follower.drain();
  expect(follower.events).toEqual(["insert", expect.stringMatching(/^DELETE FROM/)]);
});

test("a snapshot takes the names that are listed when it starts", async () => {
  const { a, b, list, start } = scene("topic");
  for (const name of [a, b]) await put(service, name, 1, 1);
  await list(a);
  const follower = await start({ mode: "snapshot" });
  await list(b);
  expect(await follower.drain()).toEqual({ [a]: ["1=1"] });
});

test("a waiting poll wakes for a newly listed table", async () => {
  const { id, a, list, start } = scene("topic");
  await put(service, a, 1, 1);
  await start();
  await service.resetCounters();
  const body = { consumer: "c", waitMs: 30_000 };
  const polled = service.ok("POST", `/v1/groups/g/subscriptions/${id}/poll`, body);
  await eventually(async () =>
    expect((await service.counters()).objects.some(({ calls }) => calls.poll > 0)).toBe(true),
  );
  await list(a);
  expect((await polled).messages).toMatchObject([{ tablets: [{ table: "a" }] }]);
});

test("ALTER gives a pipe another list, and a refused one leaves it as it was", async () => {
  const { id, a, b, list, start } = scene("pipe");
  await list(a);
  await service.ok("PUT", row(`${id}_next`, b));
  const follower = await start();
  const alter = (source) => service.request("PATCH", `/v1/pipes/${id}`, { source });
  expect((await alter({ "table.discoverer.jdbc.table-name": "absent" })).status).toBe(400);
  expect(await discoveryOf(service, id)).toMatchObject({ names: [a], lastError: null });
  for (const name of [a, b]) await put(service, name, 1, 1);
  await follower.drain();
  expect((await alter({ "table.discoverer.jdbc.subscribe-id": `${id}_next` })).status).toBe(200);
  for (const name of [a, b]) await put(service, name, 2, 1);
  expect(await follower.drain()).toEqual({ [a]: ["1=1"], [b]: ["1=1", "2=1"] });
});

test.for([
  {
    when: "before it is stored",
    fault: { className: "PipeRegistry", method: "alter" },
    isStored: false,
  },
  { when: "once it is stored", fault: { className: "Discovery", method: "adopt" }, isStored: true },
])(
  "after an ALTER fails $when, a pipe follows the list that it shows",
  async ({ fault, isStored }) => {
    const { id, a, b, list, start } = scene("pipe");
    const key = "table.discoverer.jdbc.subscribe-id";
    await list(a);
    await service.ok("PUT", row(`${id}_next`, b));
    await start();
    await service.failRpc({ ...fault, kind: "overloaded" });
    const reply = await service.request("PATCH", `/v1/pipes/${id}`, {
      source: { [key]: `${id}_next` },
    });
    expect(reply.body.error.retryable).toBe(true);
    await eventually(async () =>
      expect(await service.ok("GET", `/v1/pipes/${id}`)).toMatchObject({
        source: { [key]: isStored ? `${id}_next` : id },
        discovery: { names: [isStored ? b : a] },
      }),
    );
  },
);

test("a pipe whose name is taken leaves the first one's list alone", async () => {
  const { id, a, list, start } = scene("pipe");
  await list(a);
  await start();
  expect((await create(service, "pipe", id, builtIn("other"))).status).toBe(409);
  expect(await discoveryOf(service, id)).toMatchObject({ names: [a] });
});
