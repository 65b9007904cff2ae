import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Headrace } from "../../clients/typescript/index.ts";
import { examplesOf } from "../support/manual.ts";
import { startService } from "../support/service.ts";

let service: Awaited<ReturnType<typeof startService>>;
let client: Headrace;

beforeAll(async () => {
  service = await startService();
  client = new Headrace({ url: service.url, password: "root" });
});
afterAll(() => service?.stop());

const point = (name, time) => ({
  model: "tree",
  device: `root.${name}.p1`,
  timestamps: [time],
  columns: [{ name: "v", type: "INT32", values: [time] }],
});

/** Makes a topic over `root.<name>`, and gives a function that joins a group on it. */
async function topicOver(name) {
  await client.sql(`CREATE TOPIC ${name} WITH ('path' = 'root.${name}.**')`);
  return (options) => client.subscribe({ topic: name, group: "g", waitMs: 500, ...options });
}

test.for([
  { at: 0, expected: [5, 7] },
  { at: 1, expected: { points: 1000, expiredRows: 0 } },
])("the manual's example $at runs", async ({ at, expected }) => {
  const code = examplesOf("docs/guides/clients.md", "ts", service.url)[at].replace(
    /^import .*/,
    "",
  );
  const printed = [];
  const example = new Function("Headrace", "console", `return (async () => {${code}})()`);
  await example(Headrace, { log: (value) => printed.push(value) });
  expect(printed).toEqual([expected]);
});

test("every type reaches a query and a consumer", async () => {
  const cells = {
    BOOLEAN: true,
    INT32: -5,
    INT64: 2n ** 63n - 1n,
    FLOAT: 0.5,
    DOUBLE: Number.NEGATIVE_INFINITY,
    TEXT: "水车",
    TIMESTAMP: 2n ** 53n + 1n,
    DATE: "2024-02-29",
    BLOB: Uint8Array.of(0, 255),
    STRING: "",
  };
  const columns = Object.entries(cells).map(([type, cell]) => ({
    name: `v_${type}`,
    type,
    category: "FIELD",
    values: [cell],
  }));
  const tablet = {
    model: "tree",
    device: "root.kinds.p1",
    aligned: false,
    timestamps: [10n],
    columns,
  };
  expect(await client.write([tablet])).toMatchObject({ points: 10 });
  const { rows } = await client.sql(`SELECT ${columns.map(({ name }) => name)} FROM root.kinds.p1`);
  expect(rows).toEqual([[10n, ...Object.values(cells)]]);
  const messages = (await topicOver("kinds"))();
  expect((await messages.next()).value.tablets).toEqual([tablet]);
  await messages.return();
});

test("a write whose reply is lost is stored once", async () => {
  let tries = 0;
  const lossy = async (url, init) => {
    const response = await fetch(url, init);
    return ++tries === 1 ? Promise.reject(new TypeError("fetch failed")) : response;
  };
  const writer = new Headrace({ url: service.url, password: "root", fetch: lossy });
  const subscribe = await topicOver("lossy");
  await writer.write([point("lossy", 1)]);
  await client.write([point("lossy", 2)]);
  const times = [];
  for await (const message of subscribe()) {
    times.push(...message.tablets.flatMap((tablet) => tablet.timestamps));
    await message.ack();
    if (times.includes(2n)) break;
  }
  expect([tries, times]).toEqual([2, [1n, 2n]]);
});

test("the service's errors keep their code and status", async () => {
  const stranger = new Headrace({ url: service.url, password: "wrong" });
  await expect(stranger.write([point("denied", 1)])).rejects.toMatchObject({
    code: "CREDENTIALS_WRONG",
    status: 401,
  });
  await expect(client.subscribe({ topic: "absent", group: "g" }).next()).rejects.toMatchObject({
    code: "TOPIC_NOT_FOUND",
    status: 404,
  });
});

test("leaving costs no attempt, a nack costs one, and a lease outlasts slow work", async () => {
  const subscribe = await topicOver("slow");
  await client.write([point("slow", 1)]);
  const attempts = [];
  for await (const message of subscribe()) {
    attempts.push(message.attempt);
    break;
  }
  for await (const message of subscribe({ leaseMs: 1500 })) {
    if (attempts.push(message.attempt) === 2) {
      expect(await message.nack()).toBe(true);
      continue;
    }
    await sleep(2500);
    const poll = "/v1/groups/g/subscriptions/slow/poll";
    expect(await client.request("POST", poll, { consumer: "other" })).toMatchObject({
      messages: [],
    });
    expect(await message.ack()).toBe(true);
    break;
  }
  expect(attempts).toEqual([1, 1, 2]);
});

test("a writer and a consumer carry on when the service is killed", async () => {
  const subscribe = await topicOver("killed");
  await client.write([point("killed", 1)]);
  const times = [];
  let recovery: Promise<unknown> | undefined;
  for await (const message of subscribe({ leaseMs: 3000 })) {
    times.push(...message.tablets.flatMap((tablet) => tablet.timestamps));
    await message.ack();
    if (recovery) break;
    await service.kill();
    recovery = Promise.all([client.write([point("killed", 2)]), service.restart()]);
  }
  await recovery;
  expect(times).toEqual([1n, 2n]);
});

test("it follows several topics by stream, with no poll, and hears when one is dropped", async () => {
  await topicOver("left");
  await topicOver("right");
  await service.resetCounters();
  const messages = client.subscribe({ topics: ["left", "right"], group: "g", maxMessages: 1 });
  for (const [time, topic] of ["left", "right", "right", "left"].entries()) {
    const [{ value }] = await Promise.all([messages.next(), client.write([point(topic, time)])]);
    expect([value.topic, value.tablets[0].timestamps, await value.ack()]).toEqual([
      topic,
      [BigInt(time)],
      true,
    ]);
  }
  const calls = (await service.counters()).objects.flatMap((object) => Object.keys(object.calls));
  expect([calls.includes("push"), calls.includes("poll")]).toEqual([true, false]);
  await client.request("DELETE", "/v1/groups/g/subscriptions/left");
  await expect(messages.next()).rejects.toMatchObject({ code: "SUBSCRIPTION_NOT_FOUND" });
});

test("a snapshot ends the loop, by stream and by poll", async () => {
  await client.write([point("still", 1)]);
  await client.sql("CREATE TOPIC still WITH ('path' = 'root.still.**', 'mode' = 'snapshot')");
  const polling = new Headrace({ url: service.url, password: "root", WebSocket: null });
  for (const [group, each] of Object.entries({ client, polling })) {
    const acks = [];
    for await (const message of each.subscribe({ topic: "still", group })) acks.push(message.ack());
    expect(await Promise.all(acks)).toEqual([true]);
  }
});
