import { once } from "node:events";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import WebSocket from "ws";
import { decodePoll } from "../../../formats/message.ts";
import { authorization } from "../../support/client.ts";
import { parseJson } from "../../support/json.ts";
import { eventually, type Service, startService } from "../../support/service.ts";

export const ROOT = { user: "root", password: "root" };
export const PASSWORD = "A-long-passw0rd";
/** Longer than any test: a wait that ends was ended by something. */
export const LONG_MS = 50_000;
const WATCH_MS = 25_000;

/** The file's one service, once its tests run. */
export let service: Service;

export function useService(options = {}) {
  beforeAll(async () => {
    service = await startService(options);
  });
  afterAll(() => service?.stop());
}

export const point = (device, time, value = time) => ({
  model: "tree",
  device: `root.${device}`,
  timestamps: [time],
  columns: [{ name: "v", type: "INT32", values: [value] }],
});

export const timesOf = (messages) =>
  messages.flatMap(({ tablets }) => tablets.flatMap(({ timestamps }) => timestamps));
export const idsOf = (messages) => messages.map(({ id }) => id);
export const upTo = (count) => Array.from({ length: count }, (_, at) => at + 1);
export const sorted = (numbers) => numbers.toSorted((a, b) => a - b);

export function withClause(attributes) {
  return `WITH (${Object.entries(attributes).map(([key, value]) => `'${key}' = '${value}'`)})`;
}

/** The routes of one subscription. */
export function handle(topic, group = "g", { auth = ROOT, client = service } = {}) {
  const path = `/v1/groups/${group}/subscriptions/${topic}`;
  const call = (method, suffix, body) => client.ok(method, path + suffix, body, { auth });
  const post = (action, body) => call("POST", `/${action}`, body);
  const verdict = (action) => (messages, terms) => post(action, { ids: idsOf(messages), ...terms });
  const self = {
    path,
    post,
    put: (options = {}) => call("PUT", "", options),
    status: () => call("GET", ""),
    drop: () => call("DELETE", ""),
    poll: async (options) => (await post("poll", { consumer: "c", ...options })).messages,
    commit: verdict("commit"),
    nack: verdict("nack"),
    extend: verdict("extend"),
    parked: async () => (await call("GET", "/parked")).messages,
    redrive: (ids) => post("parked/redrive", { ids }),
    write: (...times) => writeEach(`${topic}.d`, times),
    stream: (query, options) => connect(client, path, query, { auth, ...options }),
    /** Commits and gives all that there is now. */
    async drain() {
      const all = [];
      for (let some = await self.poll(); some.length > 0; some = await self.poll()) {
        all.push(...some);
        await self.commit(some);
      }
      return all;
    },
  };
  return self;
}

export async function writeEach(device, times) {
  const receipts = [];
  for (const time of times) receipts.push((await service.write(point(device, time))).receipt);
  return receipts;
}

/** Makes the topic `name` over `root.<name>`, and subscribes the group `g`. */
export async function subscribed(name, attributes = {}, options = {}) {
  await service.tree(
    `CREATE TOPIC ${name} ${withClause({ path: `root.${name}.**`, ...attributes })}`,
  );
  const subscription = handle(name);
  await subscription.put(options);
  return subscription;
}

export async function makeUser(user, pattern) {
  await service.tree(`CREATE USER ${user} '${PASSWORD}'`);
  if (pattern) await service.tree(`GRANT READ_DATA ON ${pattern} TO USER ${user}`);
  return { user, password: PASSWORD };
}

export async function callsOf(className, method) {
  const { objects } = await service.counters();
  const ofClass = objects.filter((object) => object.className === className);
  return ofClass.reduce((sum, { calls }) => sum + (calls[method] ?? 0), 0);
}

/** Starts a long poll, and gives it once it has reached an object. */
export async function waiting(subscription, options = {}) {
  const reached = async () =>
    (await callsOf("CommitState", "poll")) +
    (await callsOf("CommitState", "watch")) +
    (await callsOf("ConsumerGroup", "view"));
  await subscription.poll({ waitMs: 0, ...options }).then((found) => expect(found).toEqual([]));
  // Over several regions it would call nobody while an earlier poll's watches last.
  if ((await subscription.status?.())?.regions.length > 1) await service.advanceClock(WATCH_MS);
  const before = await reached();
  const reply = subscription.poll({ waitMs: LONG_MS, ...options });
  reply.catch(() => {});
  await eventually(async () => expect(await reached()).toBeGreaterThan(before));
  return { reply };
}

/** A raw stream. It rejects with the HTTP status when the upgrade is refused. */
async function connect(client, path, query, { auth, protocols = [], headers }) {
  const url = `${client.url.replace("http", "ws")}${path}/stream?${new URLSearchParams(query)}`;
  const socket = new WebSocket(url, protocols, {
    headers: { ...(auth && { Authorization: authorization(auth) }), ...headers },
  });
  onTestFinished(() => socket.terminate());
  const messages = [];
  const frames = [];
  let taken = 0;
  let refs = 0;
  socket.on("message", (data, isBinary) => {
    if (isBinary) return messages.push(...decodePoll(new Uint8Array(data)).messages);
    const frame = `${data}` === "pong" ? { type: "pong" } : parseJson(`${data}`);
    return frame.type === "messages" ? messages.push(...frame.messages) : frames.push(frame);
  });
  const closed = new Promise((resolve) => socket.on("close", resolve));
  await once(socket, "open");
  socket.on("error", () => {});
  const send = (frame) => socket.send(JSON.stringify(frame));
  return {
    socket,
    messages,
    frames,
    /** A local workerd keeps the connection of a socket that never spoke for 10 s after closing it. */
    async closeCode() {
      await eventually(() => expect(socket.readyState).not.toBe(WebSocket.OPEN));
      socket.terminate();
      return closed;
    },
    send,
    /** The next `count` messages. */
    async take(count = 1) {
      await eventually(() => expect(messages.length).toBeGreaterThanOrEqual(taken + count));
      taken += count;
      return messages.slice(taken - count, taken);
    },
    async ask(type, some, terms) {
      const ref = ++refs;
      send({ type, ids: idsOf(some), ref, ...terms });
      const find = () => frames.find((frame) => frame.ref === ref);
      await eventually(() => expect(find()).toBeDefined());
      return find();
    },
  };
}

/** Lets every pending alarm fire, and then shows that a further day costs nothing. */
export async function expectQuiet(classNames = ["CommitState", "ConsumerGroup"]) {
  await eventually(async () => {
    await service.resetCounters();
    for (let hop = 0; hop < 3; hop++) {
      await service.advanceClock(3_600_000);
      await service.request("GET", "/ping");
    }
    const busy = (await service.counters()).objects.filter(
      ({ className, calls, alarms, rowsWritten }) =>
        classNames.includes(className) && Object.keys(calls).length + alarms + rowsWritten > 0,
    );
    expect(busy).toEqual([]);
  });
}
