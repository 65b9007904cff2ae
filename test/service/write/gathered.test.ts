/** Write streams, and the batches in which a hub or a gateway stores its connections' writes. */
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { type Gateway, startGateway } from "../../../cli/gateway/gateway.ts";
import { Headrace } from "../../../clients/typescript/index.ts";
import { encodeWrite } from "../../../clients/typescript/tablets.ts";
import { MIB } from "../../../core/limits.ts";
import { parseReceipt } from "../../../core/write/receipt.ts";
import { examplesOf } from "../../support/manual.ts";
import { Device, reading } from "../../support/mqtt.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { ThriftClient } from "../../support/thrift.ts";
import { StreamDevice, type StreamOptions } from "../../support/write-stream.ts";
import { drain, range, series, stored, subscribe, tableRows } from "./support.ts";

let service: Service;
let gateway: Gateway;
beforeAll(async () => {
  service = await startService();
  gateway = await startGateway({ url: service.url, host: "127.0.0.1", thriftPort: 0, mqttPort: 0 });
});
afterEach(() => service.clearFaults());
afterAll(async () => {
  await gateway?.stop();
  await service?.stop();
});

const PASSWORD = "a long password";

async function open(options?: StreamOptions): Promise<StreamDevice> {
  const device = await StreamDevice.open(service.url, options);
  onTestFinished(() => device.socket.terminate());
  return device;
}

async function writerOf(user: string, pattern: string) {
  await service.tree(`CREATE USER ${user} '${PASSWORD}'`);
  await service.tree(`GRANT WRITE_DATA ON ${pattern} TO USER ${user}`);
  return { user, password: PASSWORD };
}

async function countOf(method: string): Promise<number> {
  const { objects } = await service.counters();
  return objects.reduce((sum, { calls }) => sum + (calls[method] ?? 0), 0);
}

const loseReply = () =>
  service.failRpc({ className: "Region", method: "append", kind: "reply-lost" });
const outcomes = (answers) => answers.map(({ type, error }) => error?.code ?? type);
const byTime = (points) => points.toSorted(([a], [b]) => a - b);

describe("a write stream", () => {
  test("takes every form of a write, and answers each in order with its own result", async () => {
    await service.tree("CREATE TIMESERIES root.forms.d.v INT32");
    await service.tree("SET TTL TO root.forms.old.** 1000");
    const device = await open({ agent: "forms", query: { strings: "infer" } });
    const at = (time, value) => reading("root.forms.d", time, value);
    const answers = await device.askAll([
      { tablets: [series("root.forms.d", [1, 2, 3])] },
      [at(4, 4), at(5, 5.5)],
      encodeWrite([
        series("root.forms.d", [1], [10]),
        tableRows("forms", "t", [[1, "a", 1]]),
      ] as never),
      "{",
      [at(2, "20"), at(6, null)],
      "x".repeat(MIB + 1),
      [reading("root.forms.old.d", 1), at(1, 100)],
      { device: "root.forms.now", measurements: ["a", "b"], values: [1, true] },
    ]);
    expect(answers.map(({ sequence }) => sequence)).toEqual(range(8, 1));
    expect(answers.map(({ points, error }) => error?.code ?? points)).toEqual([
      ...[3, "TYPE_MISMATCH", 2, "INVALID_REQUEST", 1, "TOO_LARGE", 1, 2],
    ]);
    expect(answers.map(({ expiredRows }) => expiredRows ?? 0)).toEqual([0, 0, 0, 0, 0, 0, 1, 0]);
    expect(answers[1].error).toMatchObject({
      retryable: false,
      details: { device: "root.forms.d" },
    });
    expect(await stored(service, "root.forms.d")).toEqual([
      [1, 100],
      [2, 20],
      [3, 3],
    ]);
    expect(await service.ok("GET", `/v1/receipts/${answers[0].receipt}`)).toEqual({ readers: [] });
    const { rejections } = await service.ok("GET", "/v1/rejections");
    const own = rejections.filter(({ userAgent }) => userAgent === "forms");
    expect(own.map(({ code }) => code).sort()).toEqual([
      ...["INVALID_REQUEST", "OUTSIDE_TTL", "TOO_LARGE", "TYPE_MISMATCH"],
    ]);
    expect(own[0]).toMatchObject({ route: "/v1/write/stream", user: "root", address: "127.0.0.1" });
  });

  test("stores nothing twice when messages are sent again, and a refused one is not taken for stored", async () => {
    await service.tree("CREATE TIMESERIES root.again.d.v INT32");
    const subscription = await subscribe(service, "root.again");
    const bodies = range(12, 1).map((time) =>
      reading("root.again.d", time, time === 3 ? 0.5 : time),
    );
    const expected = range(12, 1).map((time) => (time === 3 ? "TYPE_MISMATCH" : "stored"));
    const first = await open();
    await loseReply();
    expect(outcomes(await first.askAll(bodies.slice(0, 6)))).toEqual(expected.slice(0, 6));
    const query = { producer: first.producer };
    const both = [await open({ query }), await open({ query })];
    for (const answers of await Promise.all(both.map((it) => it.askAll(bodies))))
      expect(outcomes(answers)).toEqual(expected);
    const headers = { "Producer-Id": first.producer, "Producer-Sequence": "12" };
    await service.ok("POST", "/v1/write", bodies[11], { headers });
    const times = (await drain(service, subscription)).map(([time]) => time);
    expect(times).toEqual(range(12, 1).filter((time) => time !== 3));
  });

  test("shares one append for each region with other users' streams, and none spoils another", async () => {
    await service.tree("CREATE DATABASE root.fleet WITH DATA_REGION_GROUP_NUM=2");
    const auth = await writerOf("meters", "root.fleet.m.**");
    const devices = await Promise.all(range(40).map((at) => open(at % 2 ? { auth } : {})));
    const round = (time, nameOf = (at) => `m.d${at}`) =>
      Promise.all(devices.map((it, at) => it.ask(reading(`root.fleet.${nameOf(at)}`, time))));
    await round(1);
    await service.resetCounters();
    const answers = await round(2);
    expect(await countOf("settle")).toBe(0);
    expect(await countOf("append")).toBeLessThan(devices.length);
    expect(answers.map(({ receipt }) => parseReceipt(receipt).size)).toEqual(Array(40).fill(1));
    expect(outcomes(await round(3, (at) => (at === 7 ? "other" : `m.d${at}`)))).toEqual(
      range(40).map((at) => (at === 7 ? "PERMISSION_DENIED" : "stored")),
    );
    const { rows } = await service.tree("SELECT count(v) FROM root.fleet.** GROUP BY LEVEL = 1");
    expect(rows).toEqual([[119]]);
  });

  test("feels a revoked privilege and a changed password", async () => {
    const auth = await writerOf("meter", "root.access.**");
    const device = await open({ auth });
    const write = (time) => device.ask(reading("root.access.d", time));
    await write(1);
    await service.tree("REVOKE WRITE_DATA ON root.access.** FROM USER meter");
    expect(await write(2)).toMatchObject({ type: "refused", error: { code: "PERMISSION_DENIED" } });
    await service.tree("GRANT WRITE_DATA ON root.access.** TO USER meter");
    await service.tree("ALTER USER meter SET PASSWORD 'another password'");
    expect(await write(3)).toMatchObject({ type: "error", error: { code: "CREDENTIALS_WRONG" } });
    expect(await device.closed).toBe(1008);
    expect(await stored(service, "root.access.d")).toEqual([[1, 1]]);
    await expect(open({ auth })).rejects.toThrow("401");
  });

  test.for([
    ['{"device":"root.rules.d"}', "starts with its sequence"],
    [Buffer.of(1, 2, 3), "starts with its sequence"],
    ["9007199254740993 {}", "below 2^53"],
    ["5 {}", "Sequence 5 came after 5"],
  ])("ends at the message %s, after answering the one before", async ([message, cause]) => {
    const device = await open();
    device.send(reading("root.rules.d", 1), 5);
    device.socket.send(message);
    expect(await device.next()).toMatchObject({ type: "stored", sequence: 5 });
    expect((await device.next()).error.message).toContain(cause);
    expect(await device.closed).toBe(1008);
  });

  test("is refused for a producer that is a name, and for a plain request", async () => {
    const refusal = async (query) =>
      (await service.request("GET", `/v1/write/stream${query}`)).body.error;
    expect((await refusal("?producer=pump-7")).message).toContain("an earlier stream was told");
    expect((await refusal("")).message).toContain("is a WebSocket");
  });

  test("outlasts hibernation at rest, is closed if a message was lost, and stores nothing in its hub", async () => {
    const [resting, busy] = [await open(), await open()];
    await resting.ask(reading("root.rest.d", 1));
    await service.resetCounters();
    resting.socket.send("ping");
    expect(await resting.next()).toBe("pong");
    expect(await countOf("webSocketMessage")).toBe(0);
    await service.failRpc({
      className: "Region",
      method: "append",
      kind: "overloaded",
      times: Infinity,
    });
    busy.send(reading("root.rest.d", 2));
    await eventually(async () => expect(await countOf("append")).toBeGreaterThan(0));
    await service.evict("WriteHub");
    await service.clearFaults();
    expect(await resting.ask(reading("root.rest.d", 3))).toMatchObject({
      type: "stored",
      sequence: 2,
    });
    expect(await busy.closed).toBe(1012);
    const hubs = (await service.counters()).objects.filter((it) => it.className === "WriteHub");
    expect(hubs).toMatchObject([{ rowsWritten: 0, alarms: 0 }]);
  });

  test("works as the manual's example shows", async () => {
    const [code] = examplesOf("docs/guides/write-stream.md", "js", service.url);
    const run = new Function("WebSocket", "console", code.replace(/^import .*/, ""));
    const printed = await new Promise((log) => run(WebSocket, { log }));
    expect(printed).toMatchObject({ type: "stored", sequence: 1, points: 1 });
  });

  test("carries the client's writer, which goes on by requests when it is cut off", async () => {
    await service.tree("CREATE TIMESERIES root.client.d.v INT32");
    const subscription = await subscribe(service, "root.client");
    const sockets: WebSocket[] = [];
    class Recorded extends WebSocket {
      constructor(url, protocols) {
        super(url, protocols);
        sockets.push(this);
      }
    }
    const client = new Headrace({
      url: service.url,
      password: "root",
      WebSocket: Recorded as never,
    });
    const writer = client.writer({ stream: true });
    const add = (timestamp, v) => writer.add({ device: "root.client.d", timestamp, values: { v } });
    await service.resetCounters();
    await Promise.all([add(1, 1), add(2, 2.5), add(3, 3)]);
    await expect(writer.flush()).rejects.toMatchObject({
      code: "TYPE_MISMATCH",
      failures: [{ write: { timestamp: 2 } }],
    });
    expect(await countOf("webSocketMessage")).toBe(5);
    sockets[0].prependOnceListener("message", () => sockets[0].emit("error", new Error("cut")));
    await add(4, 4);
    expect(await writer.close()).toEqual({ points: 3, expiredRows: 0 });
    expect((await drain(service, subscription)).map(([time]) => time)).toEqual([1, 3, 4]);
  });
});

test.for(["tcp", "ws"])("an MQTT batch over %s whose reply is lost is stored once", async (way) => {
  const database = `root.once${way}`;
  await service.tree(`CREATE TIMESERIES ${database}.d.v INT32`);
  const subscription = await subscribe(service, database);
  const device = await Device.open(way === "tcp" ? gateway.ports.mqtt : service.url);
  onTestFinished(() => void device.stream.destroy());
  await device.logIn();
  await device.ask(reading(`${database}.d`, 0));
  await service.failRpc({ className: "Region", method: "append", kind: "reply-lost", skip: 1 });
  const at = (time) => reading(`${database}.d`, time, time === 3 ? 0.5 : time);
  for (const times of [[1, 2, 3, 4, 5], [6], [7, 8]]) device.publish(times.map(at));
  for (const _ of range(3)) await device.next();
  expect((await drain(service, subscription)).map(([time]) => time)).toEqual([
    0, 1, 2, 4, 5, 6, 7, 8,
  ]);
});

describe("a gateway's Thrift connections", () => {
  async function session(login?) {
    const client = await ThriftClient.connect(gateway.ports.thrift);
    onTestFinished(() => void client.socket.destroy());
    await client.logIn(login);
    return (prefixPath: string, time: number, value = `${time}`) =>
      client.ask("insertStringRecord", {
        prefixPath,
        measurements: ["v"],
        timestamp: BigInt(time),
        values: [value],
      });
  }

  test("share appends, and each keeps its own user, status and error", async () => {
    const login = await writerOf("sessions", "root.thrift.s.**");
    const sessions = await Promise.all(range(16).map((at) => session(at % 2 ? login : undefined)));
    const round = (time) => Promise.all(sessions.map((it, at) => it(`root.thrift.s.d${at}`, time)));
    await round(1);
    await service.resetCounters();
    await round(2);
    expect(await countOf("append")).toBeLessThan(sessions.length);
    const statuses = await Promise.all([
      sessions[0]("root.thrift.own", 3),
      sessions[1]("root.thrift.own", 4),
      sessions[2]("root.thrift.s.d2", 3, "text"),
      sessions[3]("root.thrift.s.d3", 3),
    ]);
    expect(statuses.map(({ code }) => code)).toEqual([200, 803, 507, 200]);
    expect(await stored(service, "root.thrift.own")).toEqual([[3, 3]]);
    await service.tree("ALTER USER sessions SET PASSWORD 'another password'");
    const again = async () => (await sessions[1]("root.thrift.s.d1", 5)).code;
    expect([await again(), await again()]).toEqual([801, 802]);
  });

  test.for([1, 3])("store once a write whose reply is lost, when there are %i", async (count) => {
    const database = `root.lost${count}`;
    await service.tree(`CREATE TIMESERIES ${database}.d.v DOUBLE`);
    const subscription = await subscribe(service, database);
    const sessions = await Promise.all(range(count).map(() => session()));
    await loseReply();
    const statuses = await Promise.all(sessions.map((it, at) => it(`${database}.d`, at)));
    expect(statuses.map(({ code }) => code)).toEqual(Array(count).fill(200));
    expect(byTime(await drain(service, subscription))).toEqual(range(count).map((at) => [at, at]));
  });
});
