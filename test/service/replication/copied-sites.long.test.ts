import { cp, mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { examplesOf } from "../../support/manual.ts";
import {
  eventually,
  type Service,
  type ServiceOptions,
  startService,
} from "../../support/service.ts";
import { finish, scratch } from "../cli/run.ts";
import { agreed, drained, range, recorderFor, sinkTo, TABLE, timesTaken } from "./support.ts";

const NO_LOG = { vars: { HEADRACE_LOG_REPLAY_MS: "0" } };

async function site(options?: ServiceOptions): Promise<Service> {
  const service = await startService(options);
  onTestFinished(() => service.stop());
  return service;
}

/** Stops the service, copies its data directory as a backup would, and starts it again. */
async function copyOf(service: Service): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), "headrace-copy-"));
  onTestFinished(() => rm(directory, { recursive: true, force: true }));
  await service.kill();
  await cp(service.dataDir, directory, {
    recursive: true,
    filter: (path) => !path.endsWith("lock"),
  });
  await service.restart();
  return directory;
}

async function putBack(service: Service, copy: string): Promise<void> {
  await service.kill();
  for (const name of await readdir(service.dataDir)) {
    if (!name.endsWith("lock")) await rm(join(service.dataDir, name), { recursive: true });
  }
  await cp(copy, service.dataDir, { recursive: true });
  await service.restart();
}

/** Puts back only some regions' objects, as Cloudflare's point-in-time recovery does. */
async function putBackRegions(service: Service, copy: string, which: "leaders" | "followers") {
  await service.kill();
  const filesIn = async (directory: string) =>
    (await readdir(directory, { recursive: true })).filter((path) =>
      /-Region.*\.sqlite/.test(path),
    );
  const objectOf = (path: string) => path.replace(/\.sqlite.*/, "");
  const leaders = new Set<string>();
  for (const path of await filesIn(copy)) {
    if ((await readFile(join(copy, path))).includes("reader:")) leaders.add(objectOf(path));
  }
  const isChosen = (path: string) => leaders.has(objectOf(path)) === (which === "leaders");
  for (const path of (await filesIn(service.dataDir)).filter(isChosen))
    await rm(join(service.dataDir, path));
  for (const path of (await filesIn(copy)).filter(isChosen))
    await cp(join(copy, path), join(service.dataDir, path));
  await service.restart();
}

const put = (service: Service, time: number, device = "root.f.d") =>
  service.tree(`INSERT INTO ${device}(time, v) VALUES (${time}, ${time})`);
const times = async (service: Service, device = "root.f.d") =>
  (await service.tree(`SELECT v FROM ${device}`)).rows.map(([time]) => time);
const create = (from: Service, sink: object, source = {}, processor = {}) =>
  from.ok("POST", "/v1/pipes", { name: "p", source, processor, sink });
const statusOf = (service: Service) => service.ok("GET", "/v1/pipes/p");

async function trimmed(service: Service): Promise<void> {
  await service.tree("FLUSH");
  await eventually(async () => {
    await service.advanceClock(10_000);
    const { regions } = await service.ok("GET", "/v1/regions");
    expect(regions.map(({ firstIndex, lastIndex }) => lastIndex - firstIndex)).toEqual([-1]);
  });
}

test.for([
  { kind: "a plain pipe", processor: {} },
  {
    kind: "a pipe with a processor",
    processor: {
      processor: "changing-value-sampling-processor",
      "processor.changing-value.compression-deviation": "0",
    },
  },
])("what a restored sender writes arrives, through $kind", async ({ processor }) => {
  const [a, b] = await Promise.all([site(), site()]);
  await create(a, sinkTo(b), {}, processor);
  await put(a, 1);
  await drained(a);
  const copy = await copyOf(a);
  await put(a, 2);
  await drained(a);
  await putBack(a, copy);
  await put(a, 3);
  await eventually(async () => expect(await times(b)).toEqual([1, 2, 3]));
  await drained(a);
});

test("clones that run at once all get through, with their accounts, and to each other", async () => {
  const [a, hub] = await Promise.all([site(), site()]);
  await create(a, sinkTo(hub), { inclusion: "all" });
  await put(a, 1);
  await drained(a);
  const clone = await site({ dataDir: await copyOf(a) });
  for (let time = 2; time < 8; time += 2) await Promise.all([put(a, time), put(clone, time + 1)]);
  await a.tree("CREATE USER anna 'a-long-password-1'");
  await clone.tree("CREATE USER boris 'a-long-password-2'");
  await drained(a, clone);
  expect(await times(hub)).toEqual([1, 2, 3, 4, 5, 6, 7]);
  expect((await hub.tree("LIST USER")).rows.flat()).toEqual(
    expect.arrayContaining(["anna", "boris"]),
  );
});

test("two clones that pipe to each other take neither's writes for an echo", async () => {
  const a = await site();
  await create(a, { sink: "do-nothing-sink" }, { inclusion: "all" });
  await put(a, 1);
  const b = await site({ dataDir: await copyOf(a) });
  await a.ok("PATCH", "/v1/pipes/p", { sink: sinkTo(b), replace: ["sink"] });
  await b.ok("PATCH", "/v1/pipes/p", { sink: sinkTo(a), replace: ["sink"] });
  await Promise.all([put(a, 2), put(b, 3)]);
  await b.tree("DELETE FROM root.f.d.v WHERE time = 1");
  await agreed("f", a, b);
  expect(await times(a)).toEqual([2, 3]);
});

test.for([
  { from: "its log, at its next batch", options: {}, isIdle: false },
  { from: "its files, when asked for its status", options: NO_LOG, isIdle: true },
])("a sender fills the gap of a restored receiver from $from", async ({ options, isIdle }) => {
  const [a, b] = await Promise.all([site(options), site()]);
  await create(a, sinkTo(b), { inclusion: "all" });
  await put(a, 1);
  await put(a, 2);
  await drained(a);
  const copy = await copyOf(b);
  await put(a, 3);
  await a.tree("DELETE FROM root.f.d.v WHERE time = 1");
  await a.tree("CREATE USER anna 'a-long-password-1'");
  await drained(a);
  if (isIdle) await trimmed(a);
  await putBack(b, copy);
  expect(await times(b)).toEqual([1, 2]);

  if (isIdle) await drained(a);
  else await put(a, 4, "root.g.d");
  await eventually(async () => {
    expect(await times(b)).toEqual([2, 3]);
    expect((await b.tree("LIST USER")).rows.flat()).toContain("anna");
  });
  await drained(a);
});

test("a restored sender fills a gap that it had passed over before its restore", async () => {
  const [a, b] = await Promise.all([site(NO_LOG), site()]);
  await create(a, sinkTo(b));
  await put(a, 1);
  await drained(a);
  const ofReceiver = await copyOf(b);
  await put(a, 2);
  await drained(a);
  await trimmed(a);
  const ofSender = await copyOf(a);
  await putBack(b, ofReceiver);
  await a.tree("DELETE FROM root.f.d.v WHERE time = 2");
  await put(a, 3);
  await eventually(async () => expect(await times(b)).toEqual([1, 3]));
  await putBack(a, ofSender);
  await drained(a);
  await eventually(async () => expect(await times(b)).toEqual([1, 2, 3]));
});

test("what lost to a deletion is sent again when a restore takes that back", async () => {
  const [a, b] = await Promise.all([site(), site()]);
  await create(a, sinkTo(b));
  await put(a, 1);
  await drained(a);
  const copy = await copyOf(b);
  await b.advanceClock(60_000);
  await b.tree("DELETE FROM root.f.d.v WHERE time = 2");
  await put(a, 2);
  await drained(a);
  expect(await times(b)).toEqual([1]);
  await putBack(b, copy);
  await eventually(async () => {
    await drained(a);
    expect(await times(b)).toEqual([1, 2]);
  });
});

test("a gap that cannot be filled is shown until it is accepted", async () => {
  const [a, b] = await Promise.all([site(NO_LOG), site()]);
  await put(a, 1);
  await create(a, sinkTo(b), { "history.enable": "false" });
  const copy = await copyOf(b);
  await put(a, 2);
  await drained(a);
  await trimmed(a);
  await putBack(b, copy);
  await put(a, 3);
  await eventually(async () => expect(await times(b)).toEqual([3]));
  await a.restart();
  expect((await statusOf(a)).lastError).toMatch(/^The receiver was put back.*sends no history/);
  expect(await a.ok("DELETE", "/v1/pipes/p/gap")).toMatchObject({ lastError: null });
});

test("a restored site of a pair gets back its own lost writes and deletions", async () => {
  const [a, b] = await Promise.all([site(), site()]);
  const source = { inclusion: "all", "mode.double-living": "true" };
  await Promise.all([create(a, sinkTo(b), source), create(b, sinkTo(a), source)]);
  await put(b, 1);
  await put(b, 2);
  await drained(a, b);
  const copy = await copyOf(b);
  await put(b, 3);
  await put(b, 1, "root.fresh.d");
  await b.tree("DELETE FROM root.f.d.v WHERE time = 1");
  await drained(a, b);
  await putBack(b, copy);
  await put(b, 4);
  await eventually(async () => expect(await times(b)).toEqual([2, 3, 4]), 30_000);
  await eventually(async () => expect(await times(b, "root.fresh.d")).toEqual([1]));
  await agreed("f", a, b);
});

test.for([
  { lost: "in a database that it no longer has", devices: ["root.fresh.d"], next: [] },
  {
    lost: "at regions of the peer that its pipe had not reached before",
    devices: range(1, 6).map((at) => `root.f.d${at}`),
    next: [2, 3],
  },
])("a restored site notices, though all that it lost is $lost", async ({ devices, next }) => {
  const [a, b] = await Promise.all([site(), site()]);
  await a.tree("CREATE DATABASE root.f WITH DATA_REGION_GROUP_NUM=16");
  const source = { "forwarding-pipe-requests": "false" };
  await Promise.all([create(a, sinkTo(b), source), create(b, sinkTo(a), source)]);
  await put(b, 1);
  await drained(a, b);
  const copy = await copyOf(b);
  const columns = [{ name: "v", type: "DOUBLE", values: [1] }];
  await b.write(...devices.map((device) => ({ model: "tree", device, timestamps: [1], columns })));
  await drained(a, b);
  await putBack(b, copy);
  for (const time of next) {
    await put(b, time);
    await eventually(async () => expect(await times(a)).toContain(time));
  }
  await eventually(async () => {
    await drained(a, b);
    for (const device of devices) expect(await times(b, device)).toEqual([1]);
  }, 30_000);
});

test("a restored site gets back a write that landed at its peer only after the others had been returned", async () => {
  const [a, b] = await Promise.all([site(), site()]);
  const source = { "forwarding-pipe-requests": "false" };
  await Promise.all([create(a, sinkTo(b), source), create(b, sinkTo(a), source)]);
  await put(b, 1);
  await drained(a, b);
  const copy = await copyOf(b);
  await put(b, 2);
  await drained(a, b);
  await a.failRpc({ className: "Region", method: "append", kind: "late", times: Infinity });
  await put(b, 3);
  await eventually(async () => expect((await statusOf(b)).lastError).not.toBeNull());
  await b.kill();
  await a.clearFaults();
  await putBack(b, copy);
  await eventually(async () => {
    await drained(a, b);
    expect(await times(b)).toEqual([1, 2]);
  });
  await a.deliverLateCalls();
  expect(await times(a)).toEqual([1, 2, 3]);
  await a.advanceClock(121_000);
  await eventually(async () => expect(await times(b)).toEqual([1, 2, 3]));
});

test.for([
  { shape: "mesh", links: ["ab", "ac", "ba", "bc", "ca", "cb"] },
  { shape: "star", links: ["ab", "ac", "ba", "ca"] },
])(
  "an attribute that a restored site had sent to one peer reaches the other, in a $shape that does not forward",
  async ({ links }) => {
    const [a, b, c] = await Promise.all([site(NO_LOG), site(NO_LOG), site(NO_LOG)]);
    const sites = { a, b, c };
    const source = { ...TABLE, inclusion: "all", "forwarding-pipe-requests": "false" };
    for (const name of links) {
      const sink = sinkTo(sites[name[1]]);
      await sites[name[0]].ok("POST", "/v1/pipes", { name, source, sink });
    }
    await a.table("CREATE DATABASE f");
    await a.table("CREATE TABLE f.t (id STRING TAG, label STRING ATTRIBUTE, v INT32)");
    await drained(a);
    for (const peer of [b, c])
      await peer.table("INSERT INTO f.t(time, id, v) VALUES (1, 'p', 1), (1, 'q', 1)");
    await drained(a, b, c);
    await a.table("STOP PIPE ac");
    const copy = await copyOf(a);
    // One comes back on a row of the peer's own, and the other on no row at all.
    await a.table(
      "INSERT INTO f.t(time, id, label, v) VALUES (2, 'p', 'new', 2), (2, 'q', 'new', 2)",
    );
    await a.table("DELETE FROM f.t WHERE time = 2");
    await eventually(async () =>
      expect((await b.table("SELECT label FROM f.t")).rows).toEqual([["new"], ["new"]]),
    );
    await b.table("INSERT INTO f.t(time, id, v) VALUES (3, 'p', 3)");
    await drained(b);
    await trimmed(b);
    await putBack(a, copy);
    await a.table("START PIPE ac");
    await eventually(async () => {
      await drained(a, b, c);
      for (const it of [a, c]) {
        const { rows } = await it.table("SELECT label FROM f.t WHERE time = 1");
        expect(rows).toEqual([["new"], ["new"]]);
      }
    }, 30_000);
  },
);

test("a restored site of a forwarding pair gets back an attribute that has no row", async () => {
  const [a, b] = await Promise.all([site(), site()]);
  const source = { ...TABLE, inclusion: "all" };
  await Promise.all([create(a, sinkTo(b), source), create(b, sinkTo(a), source)]);
  await a.table("CREATE DATABASE f");
  await a.table("CREATE TABLE f.t (id STRING TAG, label STRING ATTRIBUTE, v INT32)");
  await a.table("INSERT INTO f.t(time, id, v) VALUES (1, 'p', 1)");
  await drained(a, b);
  await a.table("STOP PIPE p");
  const copy = await copyOf(a);
  await a.table(
    "INSERT INTO f.t(time, id, label, v) VALUES (2, 'p', 'new', 2), (3, 'q', 'new', 3)",
  );
  await b.advanceClock(60_000);
  await b.table("DELETE FROM f.t WHERE time = 2");
  await b.table("STOP PIPE p");
  await a.table("START PIPE p");
  await drained(a);
  await putBack(a, copy);
  await Promise.all([a.table("START PIPE p"), b.table("START PIPE p")]);
  await drained(a, b);
  expect((await a.table("SELECT time, label FROM f.t ORDER BY time")).rows).toEqual([
    [1, "new"],
    [3, "new"],
  ]);
});

test("a deletion that spares some series goes on through a site that has none of them", async () => {
  const [a, b, c] = await Promise.all([site(), site(), site()]);
  await create(a, sinkTo(b), { inclusion: "all", "path.exclusion": "root.f.kept.**" });
  await create(b, sinkTo(c), { inclusion: "all" });
  await put(c, 1);
  await put(c, 1, "root.f.kept");
  await a.advanceClock(60_000);
  await put(a, 1, "root.f.kept");
  await a.tree("DELETE FROM root.f.**");
  await drained(a, b);
  expect([await times(c), await times(c, "root.f.kept")]).toEqual([[], [1]]);
});

test("a restored sender uses no webhook id and no lake object again", async () => {
  const [a, hook] = [await site(), await recorderFor()];
  await create(a, { sink: "http-sink", url: hook.url });
  const lake = { sink: "r2-sink", format: "parquet", "batch.max-delay-ms": "0" };
  await a.ok("POST", "/v1/pipes", { name: "lake", sink: lake });
  await put(a, 1);
  await drained(a);
  const copy = await copyOf(a);
  await put(a, 2);
  await drained(a);
  const before = await a.bucketKeys("LAKE");
  await putBack(a, copy);
  await put(a, 3);
  await drained(a);
  expect(new Set(hook.accepted().map(({ body }) => body.id)).size).toBe(3);
  const newest = (await a.bucketKeys("LAKE")).sort().at(-1) as string;
  expect(before).toHaveLength(2);
  expect(before.filter((key) => key < newest)).toEqual(before);
});

const GROUP = "/v1/groups/g/subscriptions/t";

async function subscribed(service: Service): Promise<void> {
  await service.tree("CREATE TOPIC t");
  await service.ok("PUT", GROUP, {});
}

const poll = async (service: Service) =>
  (await service.ok("POST", `${GROUP}/poll`, { consumer: "c", waitMs: 5000 })).messages;
const commit = (service: Service, messages: { id: string }[]) =>
  service.ok("POST", `${GROUP}/commit`, { ids: messages.map(({ id }) => id) });
const timesOf = (messages) =>
  messages.flatMap(({ tablets }) => tablets.flatMap((it) => it.timestamps));
const write = async (service: Service, time: number) =>
  (
    await service.ok("POST", "/v1/write", {
      tablets: [
        {
          model: "tree",
          device: "root.f.d",
          timestamps: [time],
          columns: [{ name: "v", type: "DOUBLE", values: [time] }],
        },
      ],
    })
  ).receipt;

test("versions, message ids, receipts and cursors from before a restore mistake nothing after it", async () => {
  const a = await site();
  await subscribed(a);
  const kept = await write(a, 1);
  await commit(a, await poll(a));
  const copy = await copyOf(a);
  const lost = await write(a, 2);
  const [before] = await poll(a);
  const { cursor } = await a.ok("POST", "/v1/topics/t/tail", {});
  await putBack(a, copy);
  const fresh = await write(a, 3);
  await write(a, 4);

  const [after, ...rest] = await poll(a);
  expect([after.lastIndex, timesOf([after])]).toEqual([before.lastIndex, [3]]);
  expect(after.version > before.version).toBe(true);
  expect(await commit(a, [before])).toEqual({ accepted: [], stale: [before.id] });
  await commit(a, [after, ...rest]);
  for (const receipt of [kept, fresh]) {
    expect((await a.ok("GET", `/v1/receipts/${receipt}`)).readers).toMatchObject([
      { state: "done" },
    ]);
  }
  expect((await a.request("GET", `/v1/receipts/${lost}`)).body.error).toMatchObject({
    code: "INDEX_UNAVAILABLE",
    message: expect.stringContaining("put back"),
  });
  expect(
    timesOf((await a.ok("POST", "/v1/topics/t/tail", { cursor, waitMs: 2000 })).messages),
  ).toEqual([3, 4]);
});

test.for([1, 4])(
  "readers that are ahead of a restored region miss none of its next %i writes",
  async (count) => {
    const [a, hook] = [await site(), await recorderFor()];
    await subscribed(a);
    await create(a, { sink: "http-sink", url: hook.url });
    await write(a, 1);
    await drained(a);
    const copy = await copyOf(a);
    for (const time of [2, 3]) await write(a, time);
    await drained(a);
    await commit(a, await poll(a));
    await putBackRegions(a, copy, "leaders");

    const later = range(10, 9 + count);
    for (const time of later) await write(a, time);
    expect(await times(a)).toEqual([1, ...later]);
    await eventually(() => expect([...new Set(timesTaken(hook))]).toEqual([1, 2, 3, ...later]));
    expect(timesOf(await poll(a))).toEqual(later);
  },
);

test.for([
  { restored: "followers", options: {}, error: null },
  { restored: "followers", options: NO_LOG, error: /no longer keeps the log/ },
  { restored: "leaders", options: {}, error: /its leader has lost/ },
] as const)(
  "a replica whose $restored are put back catches up, or says $error",
  async ({ restored, options, error }) => {
    const a = await site(options);
    const copied = async () =>
      (
        await a.ok("POST", "/v1/sql", {
          dialect: "tree",
          sql: "SELECT v FROM root.f.d",
          replica: "weur",
        })
      ).rows.map(([time]) => time);
    await a.tree("CREATE DATABASE root.f WITH (REPLICAS='weur')");
    await put(a, 1);
    await eventually(async () => expect(await copied()).toEqual([1]));
    const copy = await copyOf(a);
    await put(a, 2);
    await eventually(async () => expect(await copied()).toEqual([1, 2]));
    if (options === NO_LOG) await trimmed(a);
    await eventually(async () => {
      const [{ heldBy, lastIndex }] = (await a.ok("GET", "/v1/regions")).regions;
      expect(heldBy).toMatchObject([{ index: lastIndex }]);
    });
    await putBackRegions(a, copy, restored);
    for (const time of [3, 4]) await put(a, time);

    await eventually(async () => {
      const [{ lastError }] = (await a.ok("GET", "/v1/pipes?consensus=true")).pipes;
      if (error) expect(lastError).toMatch(error);
      else expect(await copied()).toEqual([1, 2, 3, 4]);
    });
  },
);

test("the manual's two-way recipe joins two sites that both hold data", async () => {
  const [a, b] = await Promise.all([site(), site()]);
  await a.tree("INSERT INTO root.f.d(time, v) VALUES (1, 1), (2, 1)");
  await b.advanceClock(1000);
  await b.tree("INSERT INTO root.f.d(time, v) VALUES (2, 2), (3, 2)");
  await b.table("CREATE DATABASE f");
  await b.table("CREATE TABLE f.t (id STRING TAG, v INT32)");
  for (const [from, to] of [
    [a, b],
    [b, a],
  ]) {
    const [recipe] = examplesOf("docs/guides/replication.md", "sql", from.url);
    await from.tree(recipe.replace("https://other.example.com", to.url).replace("'...'", "'root'"));
  }
  await drained(a, b);
  await a.table("INSERT INTO f.t(time, id, v) VALUES (1, 'p', 7)");
  await agreed("f", a, b);
  expect((await a.tree("SELECT v FROM root.f.d")).rows).toEqual([
    [1, 1],
    [2, 2],
    [3, 2],
  ]);
  expect((await b.table("SELECT v FROM f.t")).rows).toEqual([[7]]);
});

test("a backup keeps stamps and deletions, so what is restored wins and loses as it did", async () => {
  const [a, b, restored] = await Promise.all([site(), site(), site()]);
  await b.tree("INSERT INTO root.f.d(time, v) VALUES (1, 10), (3, 10)");
  await a.advanceClock(60_000);
  await a.tree("INSERT INTO root.f.d(time, v) VALUES (1, 20), (2, 20)");
  await a.tree("DELETE FROM root.f.d.v WHERE time = 3");
  await b.advanceClock(120_000);
  await b.tree("INSERT INTO root.f.d(time, v) VALUES (2, 30)");
  await restored.advanceClock(600_000);
  const backup = join(scratch, "stamped");
  expect((await finish(a.url, "backup", backup)).code).toBe(0);
  expect((await finish(restored.url, "restore", backup)).code).toBe(0);

  await create(b, sinkTo(restored));
  await drained(b);
  expect((await restored.tree("SELECT v FROM root.f.d")).rows).toEqual([
    [1, 20],
    [2, 30],
  ]);
});

test("a repair that makes the ends equal clears the gap", async () => {
  const [a, b] = await Promise.all([site(NO_LOG), site()]);
  await a.tree("CREATE DATABASE root.f WITH TTL=9000000000000");
  await create(a, sinkTo(b));
  const copy = await copyOf(b);
  await put(a, 2);
  await drained(a);
  await trimmed(a);
  await putBack(b, copy);
  await eventually(async () => expect((await statusOf(a)).lastError).toMatch(/put back/));
  expect((await finish(a.url, "status", "--check")).code).toBe(5);
  expect((await finish(a.url, "verify", "p", "--to-password=root", "--repair")).code).toBe(0);
  expect(await times(b)).toEqual([2]);
  expect((await statusOf(a)).lastError).toBeNull();
});
