import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Headrace } from "../../../clients/typescript/index.ts";
import { encodePoll } from "../../../formats/message.ts";
import { encodeTablet } from "../../../formats/tablet/binary.ts";
import { tabletFromJson } from "../../../formats/tablet/json.ts";
import { fromHex, vectors } from "../formats/support.ts";

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function batch(ids, done = false) {
  const envelope = { region: "r", firstIndex: 1, lastIndex: 1, version: "1", attempt: 1 };
  return encodePoll({ messages: ids.map((id) => ({ ...envelope, id, frames: [] })), done });
}

/** A service whose polls give each topic's replies in turn, and then wait in vain. */
function serviceWith(replies) {
  const service = { log: [], stale: [], isDown: false, refuses: null, pollMs: 10 };
  const fetch = async (url, { method, body }) => {
    const [topic, action = method] = url.split("/subscriptions/")[1].split("/");
    const { ids, waitMs } = JSON.parse(body);
    await sleep(action === "poll" ? (replies[topic].length > 0 ? service.pollMs : waitMs) : 10);
    if (service.isDown) throw new TypeError("fetch failed");
    if (action === service.refuses) {
      return Response.json(
        { error: { code: "SUBSCRIPTION_NOT_FOUND", message: "gone" } },
        { status: 404 },
      );
    }
    if (action === "poll") return new Response(replies[topic].shift() ?? batch([]));
    if (ids) service.log.push(`${action} ${topic} ${ids}`);
    return Response.json({ stale: ids?.filter((id) => service.stale.includes(id)) });
  };
  const client = new Headrace({ url: "http://127.0.0.1", fetch });
  service.subscribe = (options) =>
    client.subscribe({ group: "g", topics: Object.keys(replies), ...options });
  return service;
}

/** Runs `work` to its end on the fake clock, which also shows that no timer is left running. */
async function run(work) {
  const [result] = await Promise.all([work(), vi.runAllTimersAsync()]);
  return result;
}

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test("messages carry tablets, deletions and files, and the loop ends on done", async () => {
  const service = serviceWith({ t: vectors.polls.map(({ hex }) => fromHex(hex)) });
  const messages = [];
  await run(async () => {
    for await (const message of service.subscribe()) messages.push(message);
  });
  expect(messages[0].tablets[0]).toEqual({
    model: "tree",
    device: "root.farm.p1",
    aligned: false,
    timestamps: [10n],
    columns: [{ name: "rpm", type: "INT32", category: "FIELD", values: [5] }],
  });
  expect(messages[1].delete.clauses).toEqual([
    { tags: { id: "p1", site: null }, range: { start: -(2n ** 63n), end: 9007199254740993n } },
  ]);
  expect(messages[2]).toMatchObject({ topic: "t", firstIndex: null, file: { name: "1.tsfile" } });
});

test.for(vectors.tablets)("a received tablet can be written as it is: $name", async ({ hex }) => {
  const reply = encodePoll({ messages: [{ id: "a", frames: [fromHex(hex)] }], done: true });
  const { tablets } = await run(async () => {
    for await (const message of serviceWith({ t: [reply] }).subscribe()) return message;
  });
  expect(encodeTablet(tabletFromJson(tablets[0])).bytes).toEqual(fromHex(hex));
});

test("acknowledgements made during a commit share the next one", async () => {
  const service = serviceWith({ t: [batch(["a", "b", "c"], true)] });
  service.stale = ["c"];
  const acks = [];
  await run(async () => {
    for await (const message of service.subscribe()) {
      acks.push(message.ack());
      await sleep(1);
    }
  });
  expect(service.log).toEqual(["commit t a", "commit t b,c"]);
  expect(await Promise.all(acks)).toEqual([true, true, false]);
});

test("leaving hands back what was neither acknowledged nor nacked", async () => {
  const service = serviceWith({ t: [batch(["a", "b", "c", "d"])] });
  const late = await run(async () => {
    for await (const message of service.subscribe()) {
      if (message.id === "a") await message.ack();
      if (message.id === "b") await message.nack({ delayMs: 5 });
      if (message.id === "c") return message;
    }
  });
  expect(await late.ack()).toBe(false);
  expect(service.log).toEqual(["commit t a", "nack t b", "release t c,d"]);
});

test("waiting messages are extended too, and one whose lease was lost is passed over", async () => {
  const service = serviceWith({ t: [batch(["a", "b", "c"], true)] });
  service.stale = ["b"];
  await run(async () => {
    for await (const message of service.subscribe({ leaseMs: 3000 })) {
      if (message.id === "a") await sleep(2500);
      await message.ack();
    }
  });
  expect(service.log).toEqual(["extend t a,b,c", "extend t a,c", "commit t a", "commit t c"]);
});

test("commits and polls outlast a long outage", async () => {
  const service = serviceWith({ t: [batch(["a"]), batch(["b"], true)] });
  const outage = () => {
    service.isDown = true;
    setTimeout(() => Object.assign(service, { isDown: false }), 120_000);
  };
  await run(async () => {
    for await (const message of service.subscribe({ leaseMs: 3_000_000 })) {
      outage();
      expect(await message.ack()).toBe(true);
      outage();
    }
  });
  expect(service.log).toEqual(["commit t a", "commit t b"]);
});

test("a quiet topic does not hold up a busy one", async () => {
  const service = serviceWith({ quiet: [], busy: [batch(["a"]), batch(["b"])] });
  const start = Date.now();
  const elapsed = await run(async () => {
    for await (const message of service.subscribe())
      if (message.id === "b") return Date.now() - start;
  });
  expect(elapsed).toBe(40);
});

test("an abort ends the loop at once, and what its last poll brings is handed back", async () => {
  const service = serviceWith({ t: [batch(["a"])] });
  service.pollMs = 3000;
  const controller = new AbortController();
  setTimeout(() => controller.abort(), 100);
  const start = Date.now();
  const ending = await run(async () => [
    await service.subscribe({ signal: controller.signal }).next(),
    Date.now() - start,
  ]);
  expect(ending).toEqual([{ done: true, value: undefined }, 100]);
  expect(service.log).toEqual(["release t a"]);
});

test.for(["PUT", "poll", "commit"])("a refused %s is thrown from the loop", async (action) => {
  const service = serviceWith({ t: [batch(["a"])] });
  service.refuses = action;
  const consume = async () => {
    for await (const message of service.subscribe()) message.ack();
  };
  expect(await run(() => consume().catch((error) => error.code))).toBe("SUBSCRIPTION_NOT_FOUND");
});

test("a commit that fails as the loop is left is thrown, since nobody else may hear of it", async () => {
  const service = serviceWith({ t: [batch(["a"], true)] });
  const consume = async () => {
    for await (const message of service.subscribe()) {
      service.isDown = true;
      message.ack();
    }
  };
  expect(await run(() => consume().catch((error) => error.code))).toBe("NETWORK");
});
