/** The Thrift port under stress. IoTDB's own clients are in test/interop/thrift/. */
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { startGateway } from "../../cli/gateway/gateway.ts";
import {
  FAILURES_PER_CLIENT_MAX,
  GATEWAY_QUERIES_MAX,
  MIB,
  OPEN_QUERIES_MAX,
  THRIFT_FRAME_BYTES_MAX,
} from "../../core/limits.ts";
import { rowsIn } from "../../formats/thrift/blocks.ts";
import { eventually, type Service, startService } from "../support/service.ts";
import { frameOf, ThriftClient } from "../support/thrift.ts";
import { field, i32, message, struct } from "../unit/thrift/mock-receiver.ts";

const KEY = "a key of the gateways";
const PASSWORD = "Passw0rd-long";
/** A gigabyte. */
const ENDLESS = "SELECT a.s FROM wide.t a CROSS JOIN wide.t b";

let service: Service;
beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_GATEWAY_KEY: KEY } });
  const rows = Array.from({ length: 1000 }, (_, row) => row);
  const columns = [
    { name: "s", type: "STRING", category: "FIELD", values: rows.map(() => "x".repeat(1000)) },
  ];
  await service.write({ model: "table", database: "wide", table: "t", timestamps: rows, columns });
});
afterAll(() => service.stop());

async function gateway(timeouts = {}, options = {}) {
  const { ports, stop } = await startGateway({
    url: service.url,
    host: "127.0.0.1",
    thriftPort: 0,
    timeouts,
    ...options,
  });
  onTestFinished(stop);
  const stranger = (from?) => ThriftClient.connect(ports.thrift, from);
  const user = async (login?, dialect?) => {
    const client = await stranger();
    expect(await client.logIn(login, dialect)).toBe(200);
    return client;
  };
  return { stranger, user };
}

/** Stands between a gateway and the service, and sees how much each connection has brought back. */
async function meter() {
  const upstream = new Set();
  const server = createServer((socket) => {
    const onward = connect(Number(new URL(service.url).port), "127.0.0.1");
    upstream.add(onward);
    for (const [one, other] of [
      [socket, onward],
      [onward, socket],
    ]) {
      one
        .on("error", () => {})
        .on("close", () => other.destroy())
        .pipe(other);
    }
    onward.on("close", () => upstream.delete(onward));
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const large = () =>
    [...upstream].map(({ bytesRead }) => bytesRead).filter((bytes) => bytes > MIB);
  return { url: `http://127.0.0.1:${server.address().port}`, large };
}

const record = (device, time, values = Buffer.concat([Buffer.of(1), i32(time)])) => ({
  prefixPath: device,
  measurements: ["v"],
  values,
  timestamp: BigInt(time),
});
const framed = (bytes) => Buffer.concat([i32(bytes.length), bytes]);
const fetchOf = (queryId) => ({ queryId, fetchSize: 1000 });

test("an unknown, malformed or early call is refused, and the connection goes on", async () => {
  const client = await (await gateway()).stranger();
  client.socket.write(framed(message("__proto__", 1, struct(), 1)));
  expect(String(await client.frame())).toContain('Invalid method name: "__proto__"');
  client.socket.write(framed(message("insertTablet", 1, struct(field(12, 1, struct())), 1)));
  await expect(client.reply("insertTablet")).rejects.toThrow("insertTablet holds no sessionId");
  expect((await client.sql("SHOW DATABASES")).status.code).toBe(802);
  expect((await client.ask("insertRecord", record("root.early.d", 1))).code).toBe(802);
  expect((await client.ask("fetchResultsV2", fetchOf(1n))).status.code).toBe(802);
  await expect(client.call("getProperties", {})).rejects.toThrow("802");
  expect(await client.logIn()).toBe(200);
  expect((await client.call("showConfigurationTemplate", {})).status.code).toBe(300);
  expect((await client.sql("SHOW DATABASES")).status.code).toBe(200);
  await client.ask("closeSession", {});
  expect((await client.sql("SHOW DATABASES")).status.code).toBe(802);
});

test("an oversized frame is refused from its first bytes, and the connection goes on", async () => {
  const { stranger, user } = await gateway();
  const req = { sessionId: 1n, ...record("root.large.d", 1, Buffer.alloc(99)) };
  const start = frameOf("insertRecord", { req }).subarray(4);
  for (const [client, length, code] of [
    [await user(), THRIFT_FRAME_BYTES_MAX + 1, 308],
    [await stranger(), MIB, 802],
  ]) {
    client.socket.write(Buffer.concat([i32(length), start]));
    expect((await client.reply("insertRecord")).code).toBe(code);
    client.socket.write(Buffer.alloc(length - start.length));
    expect(await client.logIn()).toBe(200);
  }
});

test.for([
  ["HTTP", Buffer.from("GET / HTTP/1.1\r\n\r\n")],
  ["an empty frame", i32(0)],
  ["a reply", framed(message("openSession", 1, struct()))],
  ["half a length", Buffer.of(0, 0)],
  ["half a frame", Buffer.concat([i32(MIB), Buffer.alloc(1000)])],
])("it hangs up on %s", async ([, bytes]) => {
  const client = await (await gateway({ stallMs: 100 })).user();
  client.socket.write(bytes);
  expect(await client.frame()).toBeNull();
});

test("a client that never logs in is let go, and one that is only idle is not", async () => {
  const { stranger, user } = await gateway({ loginMs: 1000, stallMs: 50 });
  const idle = await user();
  expect(await (await stranger()).frame()).toBeNull();
  expect((await idle.sql("SHOW DATABASES")).status.code).toBe(200);
});

test("a client that never reads is let go, with its queries", async () => {
  const { url, large } = await meter();
  const client = await (await gateway({ stallMs: 2000 }, { url })).user(undefined, "table");
  const { queryId } = await client.sql(ENDLESS);
  expect(large()).toHaveLength(1);
  for (let page = 0; page < 900; page++) {
    client.socket.write(frameOf("fetchResultsV2", { req: { sessionId: 1n, ...fetchOf(queryId) } }));
  }
  await eventually(() => expect(large()).toEqual([]));
  let pages = 0;
  while (await client.frame()) pages++;
  expect(pages).toBeLessThan(50);
});

test("a result moves only as it is fetched, and is released however it is abandoned", async () => {
  const { url, large } = await meter();
  const { user } = await gateway({}, { url });
  const abandonments = [
    (client, queryId) => client.ask("closeOperation", { queryId, statementId: 7n }),
    (client) => client.ask("closeOperation", { statementId: 7n }),
    (client, queryId) => client.ask("cancelOperation", { queryId }),
    (client) => client.ask("closeSession", {}),
    (client) => client.socket.destroy(),
  ];
  for (const abandon of abandonments) {
    const client = await user(undefined, "table");
    const { queryId, moreData } = await client.sql(ENDLESS, 7n);
    const page = await client.ask("fetchResultsV2", fetchOf(queryId));
    expect([moreData, page.moreData, page.queryResult.length]).toEqual([true, true, 1]);
    expect(rowsIn(page.queryResult[0])).toBeGreaterThanOrEqual(1000);
    // What two pages and the sockets' buffers hold.
    expect(large()).toEqual([expect.toSatisfy((bytes) => bytes < 40 * MIB)]);
    await abandon(client, queryId);
    await eventually(() => expect(large()).toEqual([]));
  }
});

test("a result that is left unread is given up, and its client is told", async () => {
  const { url, large } = await meter();
  const client = await (await gateway({ queryIdleMs: 100 }, { url })).user(undefined, "table");
  const { queryId } = await client.sql(ENDLESS);
  await eventually(() => expect(large()).toEqual([]));
  expect((await client.ask("fetchResultsV2", fetchOf(queryId))).status).toMatchObject({
    code: 715,
    message: expect.stringContaining("not read for 0.1 s"),
  });
});

test("one result too many displaces the oldest, and the others still give all their rows", async () => {
  const client = await (await gateway()).user(undefined, "table");
  const statement = "SELECT b.time FROM wide.t a CROSS JOIN wide.t b LIMIT 5001";
  const ids = [];
  while (ids.length <= OPEN_QUERIES_MAX) ids.push((await client.sql(statement)).queryId);
  const fetch = (id) => client.ask("fetchResultsV2", fetchOf(id));
  expect((await fetch(ids[0])).status.code).toBe(715);
  const last = await fetch(ids[1]);
  expect([last.queryResult.map(rowsIn), last.moreData]).toEqual([[1], false]);
  expect(await fetch(ids[1])).toMatchObject({ status: { code: 200 }, hasResultSet: false });
});

test("a gateway with too many open results refuses another, until one is closed", async () => {
  const { user } = await gateway();
  const statement = "SELECT b.time FROM wide.t a CROSS JOIN wide.t b LIMIT 5001";
  const clients = [];
  for (let open = 0; open < GATEWAY_QUERIES_MAX; open++) {
    if (open % OPEN_QUERIES_MAX === 0) clients.unshift(await user(undefined, "table"));
    expect((await clients[0].sql(statement)).moreData).toBe(true);
  }
  const late = await user(undefined, "table");
  expect((await late.sql(statement)).status.code).toBe(719);
  expect((await late.sql("SELECT count(*) FROM wide.t")).status.code).toBe(200);
  await clients[0].ask("closeSession", {});
  expect((await late.sql(statement)).moreData).toBe(true);
});

test("a failure after the first pages is a status, never a short result", async () => {
  const client = await (await gateway()).user(undefined, "table");
  let page = await client.sql(
    "SELECT a.s, 1 / (CAST(a.time AS INT32) - 900) + 1 / (CAST(b.time AS INT32) - 900) FROM wide.t a CROSS JOIN (SELECT time FROM wide.t WHERE time < 20) b",
  );
  const { queryId } = page;
  expect(page.status.code).toBe(200);
  while (page.moreData) page = await client.ask("fetchResultsV2", fetchOf(queryId));
  expect(page.status.code).toBeOneOf([750, 751]);
});

test("the calls without V2 give the same rows as a data set", async () => {
  const client = await (await gateway()).user();
  await service.tree(
    "INSERT INTO root.old.d(time, b, t) VALUES (1, true, null), (2, null, 'é'), (3, false, '')",
  );
  const { queryDataSet } = await client.ask("executeQueryStatement", {
    statement: "SELECT b, t FROM root.old.d",
    statementId: 1n,
  });
  const hex = (all) => all.map((bytes) => Buffer.from(bytes).toString("hex"));
  expect(hex([queryDataSet.time])).toEqual(["000000000000000100000000000000020000000000000003"]);
  expect(hex(queryDataSet.valueList)).toEqual(["0100", "00000002c3a900000000"]);
  expect(hex(queryDataSet.bitmapList)).toEqual(["a0", "60"]);
});

test("a revoked privilege and a changed password reach an open connection", async () => {
  await service.tree(`CREATE USER mover '${PASSWORD}'`);
  await service.tree("GRANT WRITE_DATA ON root.mover.** TO USER mover");
  await service.tree("CREATE DATABASE root.mover");
  const client = await (await gateway()).user({ user: "mover", password: PASSWORD });
  const write = async (time) =>
    (await client.ask("insertRecord", record("root.mover.d", time))).code;
  expect(await write(1)).toBe(200);
  expect((await client.call("fetchAllConnectionsInfo", {})).connectionInfoList).toMatchObject([
    { userName: "mover" },
  ]);
  await service.tree("REVOKE WRITE_DATA ON root.mover.** FROM USER mover");
  expect(await write(2)).toBe(803);
  await service.tree(`ALTER USER mover SET PASSWORD '${PASSWORD}2'`);
  expect([await write(3), await write(4)]).toEqual([801, 802]);
  expect((await service.tree("SELECT v FROM root.mover.d")).rows).toEqual([[1, 1]]);
});

test("a changed password also ends a result that is being read", async () => {
  await service.table(`CREATE USER reader '${PASSWORD}'`);
  await service.table("GRANT SELECT ON DATABASE wide TO USER reader");
  const client = await (await gateway()).user({ user: "reader", password: PASSWORD }, "table");
  const { queryId } = await client.sql(ENDLESS);
  await service.table(`ALTER USER reader SET PASSWORD '${PASSWORD}2'`);
  await eventually(async () =>
    expect((await client.ask("fetchResultsV2", fetchOf(queryId))).status.code).toBe(801),
  );
});

test("what the gateway or the deployment refuses is listed under the client's address", async () => {
  const client = await (await gateway({}, { key: KEY })).stranger("127.0.0.9");
  await client.logIn();
  const insert = (time, ...bytes) =>
    client.ask("insertRecord", record("root.bad.d", time, Buffer.concat(bytes)));
  expect((await insert(1, Buffer.of(1), i32(1))).code).toBe(200);
  expect((await insert(2, Buffer.of(5), i32(1), Buffer.of(0xff))).message).toContain("not UTF-8");
  // The DOUBLE 2.5, for a series of INT32.
  expect((await insert(3, Buffer.of(4, 0x40, 4), Buffer.alloc(6))).code).toBe(507);
  await eventually(async () => {
    const { rejections } = await service.ok("GET", "/v1/rejections");
    const own = rejections.filter(({ address }) => address === "127.0.0.9");
    expect(own.map(({ route, code, user }) => [route, code, user]).sort()).toEqual([
      ["/v1/write", "TYPE_MISMATCH", "root"],
      ["insertRecord", "INVALID_VALUE", "root"],
    ]);
  });
});

test("an outage of the deployment is waited out, or else answered with 602", async () => {
  const [patient, hasty] = [
    await (await gateway()).user(),
    await (await gateway({ retryMs: 0 })).user(),
  ];
  expect((await patient.ask("insertRecord", record("root.outage.d", 1))).code).toBe(200);
  await service.kill();
  const waiting = patient.ask("insertRecord", record("root.outage.d", 2));
  expect((await hasty.ask("insertRecord", record("root.outage.d", 3))).code).toBe(602);
  await service.restart();
  expect((await waiting).code).toBe(200);
  expect((await hasty.ask("insertRecord", record("root.outage.d", 4))).code).toBe(200);
  expect((await service.tree("SELECT v FROM root.outage.d")).rows.map(([time]) => time)).toEqual([
    1, 2, 4,
  ]);
});

// Last, since it uses up half of the failed logins that this machine's address is allowed.
test("one client's wrong passwords shut out only itself, even with no gateway key", async () => {
  const { stranger } = await gateway();
  const guess = async (from, password) => {
    const client = await stranger(from);
    const req = { client_protocol: 2, zoneId: "Z", username: "root", password };
    return (await client.call("openSession", { req })).status;
  };
  const guesses = Array.from({ length: FAILURES_PER_CLIENT_MAX }, (_, n) =>
    guess("127.0.0.7", `guess ${n}`),
  );
  expect(new Set((await Promise.all(guesses)).map(({ code }) => code))).toEqual(new Set([801]));
  expect((await guess("127.0.0.7", "root")).message).toContain("Too many logins");
  expect((await guess("127.0.0.8", "root")).code).toBe(200);
});
