import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";
import {
  callsTo,
  DAY,
  entriesIn,
  inTime,
  MINUTE,
  range,
  regionOf,
  series,
  stored,
} from "./support.ts";

let service: Service;
beforeAll(async () => {
  service = await startService({ secondIsolate: true, vars: { HEADRACE_LOG_REPLAY_MS: "0" } });
});
afterEach(() => service.clearFaults());
afterAll(() => service?.stop());

const by = (id, sequence, auth = undefined) => ({
  headers: { "Producer-Id": id, "Producer-Sequence": String(sequence) },
  auth,
});
const write = (options, tablets, client = service) =>
  client.request("POST", "/v1/write", { tablets }, options);
const spread = (database, time) => range(12).map((at) => series(`${database}.d${at}`, [time]));
const codeOf = ({ status, body }) => [status, body.error?.code];

test("a repeat gets the first reply after a crash, a flush and a trim, and so does a key", async () => {
  const ids = [by("again", 7), by("again", 3), { headers: { "Idempotency-Key": "again" } }];
  const writeAll = (client) =>
    Promise.all(
      ids.map(async (id, at) => (await write(id, [series("root.again.d", [at])], client)).body),
    );
  const first = await writeAll(service);
  await service.write(series("root.again.d", [0], [99]));
  const { lastIndex } = await regionOf(service, "root.again");
  await service.restart();
  expect(await writeAll(service.second)).toEqual(first);
  await service.tree("FLUSH");
  await inTime(service, MINUTE, async () => {
    expect((await regionOf(service, "root.again")).firstIndex).toBe(lastIndex + 1);
  });
  await service.evict();
  expect(await writeAll(service)).toEqual(first);
  expect(await entriesIn(service, "root.again")).toBe(lastIndex);

  await write(by("again", 5), [series("root.again.d", [5])]);
  expect((await stored(service, "root.again.d")).map(([, value]) => value)).toEqual([99, 1, 2, 5]);
});

test("repeats that race each other store it once", async () => {
  await service.write(series("root.racing.d", [0]));
  const before = await entriesIn(service, "root.racing");
  const replies = await Promise.all(
    range(10).map((at) =>
      write(by("racing", 1), [series("root.racing.d", [1])], at % 2 ? service : service.second),
    ),
  );
  expect(new Set(replies.map(({ body }) => body.receipt)).size).toBe(1);
  expect(await entriesIn(service, "root.racing")).toBe(before + 1);
});

test.for(["reply-lost", "retryable", "late"])(
  "a retry completes a write to several regions that failed as %s",
  async (kind) => {
    const database = `root.${kind.replace("-", "")}`;
    await service.tree(`CREATE DATABASE ${database} WITH DATA_REGION_GROUP_NUM=4`);
    await service.write(...spread(database, 0));
    const before = await entriesIn(service, database);
    await service.failRpc({ className: "Region", method: "append", kind, skip: 1 });
    expect((await write(by(kind, 0), spread(database, 1))).status).toBe(503);
    expect((await write(by(kind, 0), spread(database, 1))).body.points).toBe(12);
    await service.deliverLateCalls();
    expect(await entriesIn(service, database)).toBe(before + 4);
  },
);

test("a sequence is refused for another body, and is free after a refused write", async () => {
  await write(by("bodies", 0), [series("root.bodies.d", [0])]);
  const other = await write(by("bodies", 0), [series("root.bodies.d", [1])]);
  expect(codeOf(other)).toEqual([409, "IDEMPOTENCY_CONFLICT"]);
  const wrong = series("root.bodies.d", [2], ["x"], "TEXT");
  expect(codeOf(await write(by("bodies", 1), [wrong]))).toEqual([400, "TYPE_MISMATCH"]);
  await write(by("bodies", 1), [series("root.bodies.d", [2])]);
  expect((await stored(service, "root.bodies.d")).map(([time]) => time)).toEqual([0, 2]);
});

test("users do not share producers", async () => {
  const auth = { user: "other", password: "other-secret-1" };
  await service.tree(`CREATE USER other '${auth.password}'`);
  await service.tree("GRANT WRITE_DATA ON root.users.** TO USER other");
  await write(by("shared", 0), [series("root.users.d", [1])]);
  await write(by("shared", 0, auth), [series("root.users.d", [2])]);
  expect(await stored(service, "root.users.d")).toHaveLength(2);
});

const TABLET = { timestamps: [3], measurements: ["v"], data_types: ["INT32"], values: [[3]] };
test.for([
  ["/v1/write", { device: "root.routes.d", measurements: ["v"], values: [1] }, 0],
  ["/rest/v2/insertTablet", { device: "root.routes.d", is_aligned: false, ...TABLET }, 0],
  ["/rest/v2/nonQuery", { sql: "INSERT INTO root.routes.d(time, v) VALUES (1, 1)" }, 0],
  ["/v1/sql", { dialect: "tree", sql: "INSERT INTO root.routes.d(v) VALUES (2)" }, 0],
  ["/write?db=routes", "m v=1i", 0],
  ["/v1/sql", { dialect: "tree", sql: "DELETE FROM root.routes.d.v WHERE time = 0" }, 2],
  ["/v1/import?dialect=tree", "Time,root.routes.d.v\n9,9\n", 2],
])("%s knows a repeat: %j", async ([path, body, claims]) => {
  const database = path.includes("db=") ? "routes" : "root.routes";
  await service.write(series("root.routes.d", [0]));
  const before = await entriesIn(service, database);
  await service.resetCounters();
  for (const _ of range(2)) await service.ok("POST", path, body, by(JSON.stringify(body), 1));
  expect(await callsTo(service, "KeyShard")).toBe(claims);
  expect(await entriesIn(service, database)).toBe(before + 1);
});

test.for([
  { "Producer-Id": "alone" },
  { "Producer-Sequence": "1" },
  by("p".repeat(256), 1).headers,
  ...["-1", "1.5", "1e3", "x", String(2 ** 53)].map((sequence) => by("p", sequence).headers),
])("%j is refused", async (headers) => {
  const { status, body } = await write({ headers }, [series("root.refused.d", [1])]);
  expect([status, body.error.message]).toEqual([400, expect.stringContaining("Producer-")]);
});

test("a sequence from too far back is refused, and a silent producer is forgotten in a day", async () => {
  const send = (sequence) => write(by("slow", sequence), [series("root.slow.d", [sequence])]);
  for (const sequence of range(7)) {
    await send(sequence);
    await service.advanceClock(MINUTE);
  }
  await service.tree("FLUSH");
  const entries = await entriesIn(service, "root.slow");
  expect(codeOf(await send(1))).toEqual([409, "SEQUENCE_EXPIRED"]);
  await service.advanceClock(DAY - 5 * MINUTE);
  expect((await send(2)).status).toBe(200);
  expect(await entriesIn(service, "root.slow")).toBe(entries);
  await service.advanceClock(5 * MINUTE);
  await send(2);
  expect(await entriesIn(service, "root.slow")).toBe(entries + 1);
});
