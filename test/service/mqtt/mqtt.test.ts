import { generate } from "mqtt-packet";
import { afterAll, afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type Gateway, startGateway } from "../../../cli/gateway/gateway.ts";
import { Device, reading } from "../../support/mqtt.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { regionOf } from "../write/support.ts";

let service: Service;
let gateway: Gateway;
beforeAll(async () => {
  service = await startService();
  gateway = await startGateway({ url: service.url, host: "127.0.0.1", mqttPort: 0 });
});
afterEach(() => service.clearFaults());
afterAll(async () => {
  await gateway?.stop();
  await service?.stop();
});

const rows = async (sql: string) => (await service.tree(sql)).rows;
const PASSWORD = "a long password";

async function open(way: string, version: 4 | 5 = 4): Promise<Device> {
  const device = await Device.open(way === "tcp" ? gateway.ports.mqtt : service.url, version);
  onTestFinished(() => void device.stream.destroy());
  return device;
}

async function loggedIn(way: string, version: 4 | 5 = 4, fields = {}): Promise<Device> {
  const device = await open(way, version);
  const { returnCode, reasonCode } = await device.logIn(fields);
  expect(returnCode ?? reasonCode).toBe(0);
  return device;
}

async function user(username: string, pattern: string) {
  await service.tree(`CREATE USER ${username} '${PASSWORD}'`);
  await service.tree(`GRANT WRITE_DATA ON ${pattern} TO USER ${username}`);
  return { username, password: PASSWORD, clientId: username };
}

const rejectionsOf = async (clientId: string) =>
  (await service.ok("GET", "/v1/rejections")).rejections.filter(
    ({ userAgent }) => userAgent === `MQTT client ${clientId}`,
  );

async function appends(): Promise<number> {
  const { objects } = await service.counters();
  return objects.reduce((sum, { calls }) => sum + (calls.append ?? 0), 0);
}

describe.for(["tcp", "ws"])("over %s", (way) => {
  const db = `root.${way}`;

  test("both payloads can be read as soon as they are acknowledged", async () => {
    const device = await loggedIn(way);
    expect(await device.ask(reading(`${db}.a`, 1, `${2n ** 62n + 1n}`))).toMatchObject({
      cmd: "puback",
    });
    expect(await rows(`SELECT v FROM ${db}.a`)).toEqual([[1, 2n ** 62n + 1n]]);
    await device.ask("pumps,id=p1 model=m2 rpm=1450i32,ok=t 1000", {
      topic: `${way.toUpperCase()}/x`,
    });
    expect((await service.table(`SELECT * FROM ${way}.pumps`)).rows).toEqual([
      [1000, "p1", "m2", 1450, true],
    ]);
  });

  test("a bad reading is acknowledged and listed, and those around it are stored", async () => {
    await service.tree(`CREATE TIMESERIES ${db}.b.v INT32`);
    const device = await loggedIn(way, 5, { clientId: `${way}bad` });
    const at = (time, value) => reading(`${db}.b`, time, value);
    const payloads = [at(1, 1), "{", [at(2, 2), at(3, 3.5), at(1, 7)], at(1e15, 1), at(5, "5")];
    const ids = payloads.map((it) => device.publish(it));
    const acks = [];
    for (const _ of ids) acks.push(await device.next());
    expect(acks.map((it) => [it.messageId, it.reasonCode])).toEqual(
      ids.map((id, n) => [id, n % 4 ? 0x99 : 0]),
    );
    expect(acks[2].properties.reasonString).toContain('INT32 cannot hold "3.5" exactly');
    expect(await rows(`SELECT v FROM ${db}.b`)).toEqual([
      [1, 7],
      [2, 2],
      [5, 5],
    ]);
    const listed = await rejectionsOf(`${way}bad`);
    expect(listed.map(({ code }) => code).sort()).toEqual([
      "IMPLAUSIBLE_TIME",
      "INVALID_REQUEST",
      "TYPE_MISMATCH",
    ]);
    expect(listed[0]).toMatchObject({ route: "mqtt", user: "root", address: "127.0.0.1" });
  });

  test("nothing is acknowledged while storage fails, and nothing is lost", async () => {
    const device = await loggedIn(way);
    await device.ask(reading(`${db}.c`, 0));
    await service.resetCounters();
    await service.failRpc({
      className: "Region",
      method: "append",
      kind: "overloaded",
      times: Infinity,
    });
    for (let time = 1; time <= 3000; time++)
      device.publish(reading(`${db}.c`, time), { qos: time % 2 });
    await eventually(async () => expect(await appends()).toBeGreaterThan(1));
    expect(device.unread).toBe(0);
    await service.clearFaults();
    device.publish(reading(`${db}.c`, 1, -1));
    for (let id = 2; id <= 3002; id += 2) expect((await device.next()).messageId).toBe(id);
    expect(await rows(`SELECT count(v), min_value(v) FROM ${db}.c`)).toEqual([[3001, -1]]);
  });

  test("a changed password and a revoked privilege reach an open connection", async () => {
    const login = await user(`${way}meter`, `${db}.d.**`);
    const device = await loggedIn(way, 5, login);
    expect(await device.ask(reading(`${db}.d`, 1))).toMatchObject({ reasonCode: 0 });
    await service.tree(`REVOKE WRITE_DATA ON ${db}.d.** FROM USER ${login.username}`);
    expect(await device.ask(reading(`${db}.d`, 2))).toMatchObject({
      cmd: "puback",
      reasonCode: 0x87,
    });
    await service.tree(`GRANT WRITE_DATA ON ${db}.d.** TO USER ${login.username}`);
    await service.tree(`ALTER USER ${login.username} SET PASSWORD 'another password'`);
    expect(await device.ask(reading(`${db}.d`, 3))).toMatchObject({
      cmd: "disconnect",
      reasonCode: 0x87,
    });
    await device.closed;
    expect(await rows(`SELECT v FROM ${db}.d`)).toEqual([[1, 1]]);
    expect(await (await open(way)).logIn(login)).toMatchObject({ returnCode: 4 });
  });

  test("a token logs in until it is revoked", async () => {
    const { id, token } = await service.ok("POST", "/v1/tokens", {});
    const device = await loggedIn(way, 4, { username: "", password: token });
    expect(await device.ask(reading(`${db}.e`, 1))).toMatchObject({ cmd: "puback" });
    await service.ok("DELETE", `/v1/tokens/${id}`);
    expect(await device.ask(reading(`${db}.e`, 2))).toBeNull();
  });

  test("a client identifier is taken over only by the same login", async () => {
    const first = await loggedIn(way, 5, { clientId: "twin" });
    await loggedIn(way, 4, { ...(await user(`${way}twin`, `${db}.f.**`)), clientId: "twin" });
    expect(await first.ask(reading(`${db}.f`, 1))).toMatchObject({ cmd: "puback" });
    await loggedIn(way, 4, { clientId: "twin" });
    expect(await first.next()).toMatchObject({ cmd: "disconnect", reasonCode: 0x8e });
  });

  test("a packet may come in pieces, and one that is too large is refused at its header", async () => {
    const device = await loggedIn(way, 5, { clientId: `${way}huge` });
    const payload = JSON.stringify(reading(`${db}.g`, 1));
    const bytes = generate(
      { cmd: "publish", topic: "t", qos: 1, messageId: 1, payload },
      { protocolVersion: 5 },
    );
    for (const byte of bytes) device.stream.write(Buffer.of(byte));
    expect(await device.next()).toMatchObject({ cmd: "puback", reasonCode: 0 });
    device.stream.write(Buffer.of(0x30, 0xff, 0xff, 0xff, 0x7f));
    expect(await device.next()).toMatchObject({ cmd: "disconnect", reasonCode: 0x95 });
    await eventually(async () =>
      expect(await rejectionsOf(`${way}huge`)).toMatchObject([{ code: "TOO_LARGE" }]),
    );
  });
});

describe("a write that gathers several users", () => {
  const ticketOf = async ({ username, password }) =>
    (await service.ok("GET", "/v1/mqtt/login", undefined, { auth: { user: username, password } }))
      .ticket;
  const share = (ticket: string, clientId: string, ...payloads: object[]) => ({
    ticket,
    clientId,
    address: "10.0.0.1",
    messages: payloads.map((it) => ({ topic: "t", payload: btoa(JSON.stringify(it)) })),
  });
  const publish = async (...shares: object[]) =>
    (await service.ok("POST", "/v1/mqtt/publish", { shares }, { auth: null })).verdicts;
  const codes = (verdicts) =>
    verdicts.map(({ failure, refused }) => failure?.code ?? refused?.[0].code ?? "stored");
  let ann: string;
  let bob: string;
  beforeAll(async () => {
    ann = await ticketOf(await user("anne", "root.m.anne.**"));
    bob = await ticketOf(await user("bobby", "root.m.bobby.**"));
  });
  const fleet = (time: number) =>
    Array.from({ length: 200 }, (_, n) =>
      share(n % 2 ? ann : bob, `d${n}`, reading(`root.m.${n % 2 ? "anne" : "bobby"}.d${n}`, time)),
    );

  test("takes one append, and one more call for a device that keeps failing", async () => {
    const bad = (time) => share(ann, "bad", reading("root.m.anne.d1", time, "text"));
    await publish(...fleet(1));
    await service.resetCounters();
    await publish(...fleet(2));
    expect(await appends()).toBe(1);
    expect(codes(await publish(bad(3), ...fleet(3)))).toEqual([
      "TYPE_MISMATCH",
      ...Array(200).fill("stored"),
    ]);
    await service.resetCounters();
    await publish(bad(4), ...fleet(4));
    expect(await appends()).toBe(2);
    expect(await rows("SELECT count(v) FROM root.m.** GROUP BY LEVEL = 1")).toEqual([[800]]);
    expect(await rejectionsOf("bad")).toMatchObject([
      { user: "anne", count: 2, address: "10.0.0.1 via 127.0.0.1" },
    ]);
  });

  test("lends nobody another's privileges, through an alias or a template either", async () => {
    await service.tree("CREATE TIMESERIES root.m.bobby.own.v(nick) DOUBLE");
    await service.tree("GRANT WRITE_DATA ON root.m.bobby.own.nick TO USER anne");
    await service.tree("CREATE DEVICE TEMPLATE kit (w DOUBLE)");
    await service.tree("SET DEVICE TEMPLATE kit TO root.m.anne.kit");
    const root = await ticketOf({ username: "root", password: "root" });
    for (const [time, target] of ["bobby.own", "bobby.own", "anne.kit.d"].entries()) {
      const verdicts = await publish(
        share(root, "r", reading("root.m.root_own", time)),
        share(bob, "b", reading("root.m.bobby.own", time)),
        share(ann, `a${time}`, {
          ...reading(`root.m.${target}`, time, -1),
          measurements: [time === 1 ? "nick" : "v"],
        }),
      );
      expect(codes(verdicts), target).toEqual(["stored", "stored", "PERMISSION_DENIED"]);
    }
    expect(await rows("SELECT count(v), min_value(v) FROM root.m.bobby.own")).toEqual([[3, 0]]);
  });

  test("goes on in one database while another fails", async () => {
    const root = await ticketOf({ username: "root", password: "root" });
    const shares = [
      share(root, "r", reading("root.down.d", 1)),
      share(bob, "b", reading("root.m.bobby.x", 2)),
    ];
    await publish(...shares);
    const { region: name } = await regionOf(service, "root.down");
    await service.failRpc({ className: "Region", name, kind: "overloaded", times: Infinity });
    expect(codes(await publish(...shares))).toEqual(["OVERLOADED", "stored"]);
  });

  test("lists expired rows with their own sender", async () => {
    await service.tree("SET TTL TO root.m.anne.old.** 1000");
    const verdicts = await publish(
      share(bob, "b", reading("root.m.bobby.x", 1)),
      share(ann, "late", reading("root.m.anne.old.d", 1)),
    );
    expect(codes(verdicts)).toEqual(["stored", "stored"]);
    expect(await rejectionsOf("late")).toMatchObject([{ code: "OUTSIDE_TTL", user: "anne" }]);
  });

  test("refuses a ticket that was not issued", async () => {
    const wrong = ["", "root::root", ann.replace("anne", "bobby"), `${bob}x`].map((it) =>
      share(it, "w", reading("root.m.bobby.w", 1)),
    );
    expect(codes(await publish(share(bob, "b"), ...wrong))).toEqual([
      "stored",
      ...Array(4).fill("CREDENTIALS_WRONG"),
    ]);
    await expect(publish(...wrong)).rejects.toThrow("401");
    expect(await rows("SELECT v FROM root.m.bobby.w")).toEqual([]);
  });
});

test("a WebSocket at rest outlasts hibernation, one in the midst of a packet is closed, and the hub stores nothing", async () => {
  await service.resetCounters();
  const [resting, torn] = [await loggedIn("ws", 5), await loggedIn("ws")];
  torn.stream.write(Buffer.of(0xc0, 0, 0x30, 50, 0));
  expect(await torn.next()).toMatchObject({ cmd: "pingresp" });
  await service.evict();
  expect(await resting.ask(reading("root.ws.h", 1))).toMatchObject({
    cmd: "puback",
    reasonCode: 0,
  });
  await torn.closed;
  const hubs = (await service.counters()).objects.filter(
    ({ className }) => className === "MqttHub",
  );
  expect(hubs).toMatchObject([{ rowsWritten: 0, alarms: 0 }]);
});

test("a request to /mqtt that is no MQTT socket is told so", async () => {
  expect((await service.request("GET", "/mqtt")).body.error.message).toContain(
    'subprotocol "mqtt"',
  );
});

test("a gateway that is stopped first stores what it holds", async () => {
  const own = await startGateway({ url: service.url, host: "127.0.0.1", mqttPort: 0 });
  const device = await Device.open(own.ports.mqtt);
  await device.logIn();
  await service.failRpc({ className: "Region", method: "append", kind: "overloaded" });
  device.publish(reading("root.tcp.last", 1), { qos: 0 });
  device.send({ cmd: "pingreq" });
  await device.next();
  await own.stop();
  expect(await rows("SELECT v FROM root.tcp.last")).toEqual([[1, 1]]);
});
