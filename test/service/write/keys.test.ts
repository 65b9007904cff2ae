import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";
import { DAY, entriesIn, MINUTE, range, regionsOf, series, stored } from "./support.ts";

let service: Service;
beforeAll(async () => {
  service = await startService({ secondIsolate: true });
});
afterEach(() => service.clearFaults());
afterAll(() => service?.stop());

const keyed = (key, auth) => ({ headers: { "Idempotency-Key": key }, auth });
const write = (key, tablets, client = service, auth = undefined) =>
  client.request("POST", "/v1/write", { tablets }, keyed(key, auth));
const spread = (database, time) => range(12).map((at) => series(`${database}.d${at}`, [time]));

async function createSpread(database) {
  await service.tree(`CREATE DATABASE ${database} WITH DATA_REGION_GROUP_NUM=4`);
  await service.write(...spread(database, 0));
  return regionsOf(service, database);
}

test("a repeat gets the first reply and stores nothing, after a crash and in any isolate", async () => {
  await createSpread("root.again");
  const first = await write("again", spread("root.again", 1));
  await service.write(series("root.again.d0", [1], [99]));
  const entries = await entriesIn(service, "root.again");
  await service.restart();
  for (const client of [service, service.second, service]) {
    expect((await write("again", spread("root.again", 1), client)).body).toEqual(first.body);
  }
  expect(await entriesIn(service, "root.again")).toBe(entries);
  expect((await stored(service, "root.again.d0"))[1]).toEqual([1, 99]);
});

test("repeats that race each other store it once", async () => {
  await createSpread("root.racing");
  const before = await entriesIn(service, "root.racing");
  const replies = await Promise.all(
    range(10).map((at) =>
      write("racing", spread("root.racing", 1), at % 2 ? service : service.second),
    ),
  );
  expect(new Set(replies.map(({ body }) => body.receipt)).size).toBe(1);
  expect(await entriesIn(service, "root.racing")).toBe(before + 4);
});

test.for([
  { className: "Region", method: "append", kind: "reply-lost", status: 503 },
  { className: "Region", method: "append", kind: "retryable", status: 503 },
  { className: "Region", method: "append", kind: "overloaded", status: 429 },
  { className: "Region", method: "settle", kind: "reply-lost", status: 503 },
  { className: "KeyShard", method: "claim", kind: "reply-lost", status: 503 },
])("a retry completes a write whose $method was $kind", async ({ status, ...fault }) => {
  const key = `${fault.method}_${fault.kind.replace("-", "")}`;
  const database = `root.${key}`;
  const regions = await createSpread(database);
  await service.failRpc({ ...fault, skip: fault.className === "Region" ? 1 : 0 });
  const failed = await write(key, spread(database, 1));
  expect([failed.status, failed.headers.get("Retry-After")]).toEqual([status, "1"]);
  expect((await write(key, spread(database, 1))).body.points).toBe(12);
  const after = await regionsOf(service, database);
  expect(after.map(({ lastIndex }) => lastIndex)).toEqual(regions.map((it) => it.lastIndex + 1));
});

test("another body is refused wherever it would go, and creates nothing", async () => {
  await write("taken", [series("root.taken.d", [1])]);
  for (const device of ["root.taken.d", "root.elsewhere.d"]) {
    const { status, body } = await write("taken", [series(device, [2])]);
    expect([status, body.error.code]).toEqual([409, "IDEMPOTENCY_CONFLICT"]);
  }
  expect(await stored(service, "root.taken.d")).toEqual([[1, 1]]);
  expect((await service.tree("SHOW DATABASES root.elsewhere")).rows).toEqual([]);
  expect((await write("taken", [series("root.taken.d", [1])])).status).toBe(200);
});

test("a refused write leaves its key free for the corrected one", async () => {
  await service.write(series("root.corrected.d", [1]));
  const wrong = series("root.corrected.d", [2], ["x"], "TEXT");
  expect((await write("corrected", [wrong])).status).toBe(400);
  expect((await write("corrected", [series("root.corrected.d", [2])])).status).toBe(200);
});

test("users do not share keys", async () => {
  const auth = { user: "other", password: "other-secret-1" };
  await service.tree(`CREATE USER other '${auth.password}'`);
  await service.tree("GRANT WRITE_DATA ON root.users.** TO USER other");
  await write("shared", [series("root.users.d", [1])]);
  await write("shared", [series("root.users.d", [2])], service, auth);
  expect(await stored(service, "root.users.d")).toHaveLength(2);
});

test.for([
  { name: "dropped", madeAnew: false },
  { name: "anew", madeAnew: true },
])("a repeat does not bring back a database ($name)", async ({ name, madeAnew }) => {
  const database = `root.${name}`;
  if (madeAnew) {
    // The first attempt is then planned for regions that no longer take it.
    await service.write(series(`${database}.d`, [0]));
    await service.tree(`DROP DATABASE ${database}`);
  }
  const first = await write(name, [series(`${database}.d`, [1])]);
  await service.tree(`DROP DATABASE ${database}`);
  for (const client of [service, service.second]) {
    expect((await write(name, [series(`${database}.d`, [1])], client)).body).toEqual(first.body);
  }
  expect((await service.tree(`SHOW DATABASES ${database}`)).rows).toEqual([]);
});

test.for([
  ["/rest/v2/nonQuery", { sql: "INSERT INTO root.routes.d(time, v) VALUES (1, 1)" }],
  ["/v1/sql", { dialect: "tree", sql: "INSERT INTO root.routes.d(time, v) VALUES (2, 2)" }],
  ["/v1/sql", { dialect: "tree", sql: "DELETE FROM root.routes.d.v WHERE time = 0" }],
  [
    "/rest/v2/insertTablet",
    {
      device: "root.routes.d",
      is_aligned: false,
      timestamps: [3],
      measurements: ["v"],
      data_types: ["INT32"],
      values: [[3]],
    },
  ],
])("%s honours the key: %j", async ([path, body]) => {
  await service.write(series("root.routes.d", [0]));
  const before = await entriesIn(service, "root.routes");
  for (const _ of range(2)) await service.ok("POST", path, body, keyed(JSON.stringify(body)));
  expect(await entriesIn(service, "root.routes")).toBe(before + 1);
});

test.for(["", "k".repeat(256)])("a key of the wrong length is refused", async (key) => {
  expect((await write(key, [series("root.length.d", [1])])).status).toBe(400);
});

test("a key holds for 24 hours, and is then free", async () => {
  await write("daily", [series("root.daily.d", [1])]);
  await service.advanceClock(DAY - MINUTE);
  expect((await write("daily", [series("root.daily.d", [2])])).status).toBe(409);
  await service.advanceClock(2 * MINUTE);
  expect((await write("daily", [series("root.daily.d", [2])])).status).toBe(200);
});
