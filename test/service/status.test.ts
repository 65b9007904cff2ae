/** What the service tells an operator is what is so. */
import { once } from "node:events";
import { connect } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startGateway } from "../../cli/gateway/gateway.ts";
import { refuseEvents } from "../support/recorder.ts";
import { eventually, type Service, startRecorder, startService } from "../support/service.ts";
import { StreamDevice } from "../support/write-stream.ts";

const KEY = "a-gateway-key-of-some-length";

let service: Service;

beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_GATEWAY_KEY: KEY } });
});
afterAll(() => service.stop());

async function recorder(respond) {
  const started = await startRecorder(respond);
  onTestFinished(started.stop);
  return started;
}
const put = (database, time = 1) =>
  service.tree(`INSERT INTO root.${database}.d(time, v) VALUES (${time}, 1)`);
const parkedIds = async (base) =>
  (await service.ok("GET", `${base}/parked`)).messages.map(({ id }) => id);
const expectOutcomes = (base, ids, outcomes) =>
  eventually(async () =>
    expect((await service.ok("POST", `${base}/parked/outcomes`, { ids })).outcomes).toMatchObject(
      outcomes,
    ),
  );

test("a redriven event is parked again, waits, or is done, and says why", async () => {
  const receiver = await recorder(refuseEvents);
  const base = "/v1/pipes/hook";
  const sink = { sink: "http-sink", url: receiver.url };
  await service.ok("POST", "/v1/pipes", { name: "hook", source: { path: "root.hook.**" }, sink });
  await put("hook");
  await eventually(async () =>
    expect(await service.ok("GET", base)).toMatchObject({ parked: 1, failure: null }),
  );
  const ids = await parkedIds(base);

  receiver.respond = ({ body }) => (body.events.length > 0 ? 422 : 200);
  await service.ok("POST", `${base}/parked/redrive`, { ids });
  await expectOutcomes(
    base,
    [...ids, "of.no.pipe"],
    [{ id: ids[0], state: "parked", reason: expect.stringContaining("422") }],
  );

  await service.ok("POST", `${base}/stop`);
  await service.ok("POST", `${base}/parked/redrive`, { ids });
  await expectOutcomes(base, ids, [{ state: "pending", reason: "The pipe is stopped." }]);
  receiver.respond = () => 503;
  await service.ok("POST", `${base}/start`);
  await expectOutcomes(base, ids, [{ state: "pending", reason: expect.stringContaining("503") }]);
  receiver.respond = () => 200;
  await expectOutcomes(base, ids, [{ state: "done" }]);
});

test("an event that is split as it is redriven stands as the worst of its parts", async () => {
  const receiver = await recorder(refuseEvents);
  const base = "/v1/pipes/split";
  const source = { path: "root.split.**", inclusion: "data" };
  await put("split");
  await service.ok("POST", "/v1/pipes", {
    name: "split",
    source: { ...source, "history.enable": "false" },
    sink: { sink: "http-sink", url: receiver.url },
  });
  // The insert is parked whole, behind the deletion that was refused.
  await service.tree("DELETE FROM root.split.d.v WHERE time < 9");
  await eventually(async () => expect(await parkedIds(base)).toHaveLength(1));
  await service.tree("INSERT INTO root.split.d(time, v) VALUES (2, 222), (3, 333)");
  await eventually(async () => expect(await parkedIds(base)).toHaveLength(2));
  const ids = await parkedIds(base);
  receiver.respond = ({ body }) =>
    JSON.stringify(body.events.map((it) => it.tablets ?? it.tablet)).includes("333") ? 400 : 200;
  await service.ok("POST", `${base}/parked/redrive`, {});
  await expectOutcomes(base, ids, [
    { state: "done" },
    { state: "parked", reason: expect.stringContaining("400") },
  ]);
  expect(await parkedIds(base)).toEqual([expect.not.stringMatching(`^${ids[1]}$`)]);
});

test("a redriven message waits for a consumer, and is parked again or done by it", async () => {
  const base = "/v1/groups/g/subscriptions/jobs";
  await service.tree("CREATE TOPIC jobs WITH ('path'='root.jobs.**')");
  await service.ok("PUT", base, { maxAttempts: 1 });
  await put("jobs");
  const settle = async (verb) => {
    const { messages } = await service.ok("POST", `${base}/poll`, {
      consumer: "c",
      waitMs: 20_000,
    });
    await service.ok("POST", `${base}/${verb}`, { ids: messages.map(({ id }) => id) });
  };
  await settle("nack");
  for (const [verb, state] of [
    ["nack", "parked"],
    ["commit", "done"],
  ]) {
    const { accepted } = await service.ok("POST", `${base}/parked/redrive`, {});
    await expectOutcomes(base, accepted, [{ state: "pending" }]);
    await settle(verb);
    await expectOutcomes(base, accepted, [{ state }]);
  }
});

test("a pipe names the databases that it selects now", async () => {
  await Promise.all([put("before"), put("after")]);
  await service.tree(
    "CREATE PIPE moved WITH SOURCE ('path'='root.before.**') WITH SINK ('sink'='do-nothing-sink')",
  );
  expect((await service.ok("GET", "/v1/pipes/moved")).databases).toEqual(["root.before"]);
  const altered = await service.ok("PATCH", "/v1/pipes/moved", {
    source: { path: "root.after.**" },
  });
  expect(altered.databases).toEqual(["root.after"]);
});

test("a discoverer's failure is that of the pipe and the group that follow it", async () => {
  await Promise.all([put("listed"), put("unlisted")]);
  const headers = { "Content-Type": "application/json" };
  const list = await recorder(() => ({ status: 200, headers, body: '["root.listed.**"]' }));
  const keys = `('table.discoverer.type'='http', 'table.discoverer.http.url'='${list.url}', 'table.discoverer.interval-ms'='100')`;
  await service.tree(`CREATE TOPIC found WITH ${keys}`);
  await service.tree(`CREATE PIPE found WITH SOURCE ${keys} WITH SINK ('sink'='do-nothing-sink')`);
  const group = "/v1/groups/g/subscriptions/found";
  expect(await service.ok("PUT", group, {})).toMatchObject({
    lastError: null,
    databases: ["root.listed"],
  });
  list.respond = () => 500;
  const cause = expect.stringMatching(/discoverer failed.*500/);
  await eventually(async () => {
    expect((await service.ok("GET", group)).lastError).toEqual(cause);
    expect(await service.ok("GET", "/v1/pipes/found")).toMatchObject({
      failure: cause,
      lastError: cause,
    });
  });
  await service.ok("DELETE", group);
  for (const kind of ["TOPIC", "PIPE"]) await service.tree(`DROP ${kind} found`);
});

test("a double-living pipe is previewed in both dialects, with the half that would stop", async () => {
  await put("both");
  await service.table("CREATE DATABASE both_tables");
  await service.table("CREATE TABLE t (v INT32 FIELD)", "both_tables");
  const attributes = { "mode.double-living": "true", path: "root.both.**" };
  expect(
    await service.ok("POST", "/v1/preview", { kind: "pipe", dialect: "tree", attributes }),
  ).toMatchObject({
    matches: ["root.both.d.v"],
    otherHalf: {
      dialect: "table",
      matches: ["both_tables.t"],
      warnings: [expect.stringContaining("STOPPED")],
    },
  });
});

test("spaces around a list's id make no second list, and one that exists is still reached", async () => {
  const ids = async () => (await service.ok("GET", "/v1/discovery")).subscribeIds;
  await service.ok("PUT", "/v1/discovery/farm/tables/farm.a");
  await service.ok("PUT", "/v1/discovery/farm%20/tables/farm.b");
  expect(await ids()).toEqual([{ subscribeId: "farm", tables: ["farm.a", "farm.b"] }]);
  await service.d1Sql(
    "INSERT INTO cdc_subscriptions (subscribe_id, subscribe_table_name) VALUES ('farm ', 'farm.a')",
  );
  await service.ok("DELETE", "/v1/discovery/farm%20/tables/farm.a");
  expect(await ids()).toEqual([{ subscribeId: "farm", tables: ["farm.a", "farm.b"] }]);
});

test("a tail says when it is behind", async () => {
  await service.tree("CREATE TOPIC busy WITH ('path'='root.busy.**')");
  const tail = (body) => service.ok("POST", "/v1/topics/busy/tail", { waitMs: 0, ...body });
  const { cursor } = await tail({});
  for (const time of [1, 2]) await put("busy", time);
  expect((await tail({ cursor, maxMessages: 1 })).behind).toBe(true);
  expect((await tail({ cursor })).behind).toBe(false);
});

test("hubs and gateways are listed with their connections while they last, and write no row", async () => {
  const expectListed = (listed) =>
    eventually(async () =>
      expect(await service.ok("GET", "/v1/connections")).toMatchObject(listed),
    );
  const open = async (key) => {
    const options = {
      url: service.url,
      host: "127.0.0.1",
      thriftPort: 0,
      timeouts: { reportMs: 20 },
    };
    const gateway = await startGateway({ ...options, key });
    onTestFinished(gateway.stop);
    return gateway;
  };
  const [gateway] = await Promise.all([open(KEY), open("not-the-key"), open(undefined)]);
  const port = gateway.ports.thrift;
  const having = (connections) => ({
    gateways: [{ ports: [{ protocol: "thrift", port, connections }] }],
  });
  await expectListed(having(0));
  const device = await StreamDevice.open(service.url);
  await service.resetCounters();
  const socket = connect(port, "127.0.0.1").on("error", () => {});
  await once(socket, "connect");
  const hubs = (connections) => [
    { protocol: "mqtt", connections: 0 },
    { protocol: "write-stream", connections },
  ];
  await expectListed({ ...having(1), hubs: hubs(1) });
  await service.evict("GatewayHub");
  await expectListed(having(1));
  socket.destroy();
  device.socket.close();
  await expectListed({ ...having(0), hubs: hubs(0) });
  const { objects } = await service.counters();
  expect(objects.filter((it) => it.className === "GatewayHub").map((it) => it.rowsWritten)).toEqual(
    [0],
  );
  await service.restart();
  await expectListed(having(0));
  await gateway.stop();
  await expectListed({ gateways: [] });
});
