/** Meets the limits that docs/reference/limits.md states, passes them by one, and overloads the service. */
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { gzipSync } from "node:zlib";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import WebSocket from "ws";
import { KIB, MIB } from "../../core/limits.ts";
import { authorization, type Reply } from "../support/client.ts";
import { eventually, type Service, startService } from "../support/service.ts";
import { tableTablet, treeTablet } from "../unit/sinks/support.ts";

let service: Service;

const many = <T>(count: number, make: (at: number) => T): T[] =>
  Array.from({ length: count }, (_, at) => make(at));
const x = (length: number): string => "x".repeat(length);
const post = (path: string, body: unknown, headers?: Record<string, string>) =>
  service.request("POST", path, body, { headers });
const write = (...tablets: unknown[]) => post("/v1/write", { tablets });
const sql = (dialect: string, sql: string) => post("/v1/sql", { dialect, sql });
const padded = (bytes: number): string => '{"tablets":[]}'.padEnd(bytes);
const preview = (table: string) => post("/v1/preview", { dialect: "table", attributes: { table } });
const ofLength = (length: number) => `root.d${`.${x(199)}`.repeat(10)}.`.padEnd(length, "y");

beforeAll(async () => {
  service = await startService();
  await service.write(treeTablet("root.d.d", { 1: 1 }), tableTablet("d.t", "a", { 1: 1 }));
});
afterEach(() => service.clearFaults());
afterAll(() => service.stop());

const LIMITS: [string, number, (size: number) => Promise<Reply>, RegExp][] = [
  ["bytes of a body", 16 * MIB, (n) => post("/v1/write", padded(n)), /16 MiB/],
  [
    "bytes of a body after decompression",
    16 * MIB,
    (n) => post("/v1/write", gzipSync(padded(n)), { "Content-Encoding": "gzip" }),
    /16 MiB/,
  ],
  [
    "levels of JSON",
    64,
    (n) => post("/v1/tokens", `{"a":${"[".repeat(n - 1)}${"]".repeat(n - 1)}}`),
    /64/,
  ],
  [
    "levels of parentheses",
    64,
    (n) => sql("table", `SELECT v FROM d.t WHERE ${"(".repeat(n)}v = 1${")".repeat(n)}`),
    /64/,
  ],
  [
    "columns of a tablet",
    10_000,
    (n) =>
      write({
        ...treeTablet("root.d.wide", { 1: 1 }),
        columns: many(n, (at) => ({ name: `s${at}`, type: "INT32", values: [1] })),
      }),
    /10,?000/,
  ],
  [
    "columns of a table",
    10_000,
    (n) => sql("table", `CREATE TABLE d.w${n} (${many(n, (at) => `${x(90)}${at} INT32`)})`),
    /10,?000/,
  ],
  ["characters of a name", 255, (n) => write(tableTablet(`d.${x(n)}`, "a", { 1: 1 })), /255/],
  ["characters of a path", 2048, (n) => sql("tree", `SHOW TIMESERIES ${ofLength(n)}`), /2,?048/],
  ["nodes of a path", 64, (n) => sql("tree", `SHOW TIMESERIES root${".a".repeat(n - 1)}`), /64/],
  [
    "characters of a row's tags",
    64 * KIB,
    (n) => write(tableTablet("d.t", "\u0001".repeat(n), { 1: 1 })),
    /tags/,
  ],
  [
    "regions of a database",
    256,
    (n) => sql("table", `CREATE DATABASE r${n} WITH (DATA_REGION_GROUP_NUM=${n})`),
    /256/,
  ],
  ["characters of a regular expression", 4096, (n) => preview(x(n)), /4096/],
  [
    "unrolled characters of a regular expression",
    100_000,
    (n) => preview("a{1000}".padEnd(Math.ceil(n / 1000), "b")),
    /repeats too much/,
  ],
  [
    "characters of a LIKE pattern",
    1000,
    (n) => sql("table", `SELECT v FROM d.t WHERE id LIKE '${"%".repeat(n)}'`),
    /1000/,
  ],
];

test.for(LIMITS)("%s: %i and no more", async ([, limit, send, cause]) => {
  expect((await send(limit)).body.error).toBeUndefined();
  const { status, body } = await send(limit + 1);
  expect([400, 413]).toContain(status);
  expect(body.error.message).toMatch(cause);
});

test.for([
  ["a comment", "table", `CREATE TABLE d.c (v INT32 COMMENT '${x(3 * MIB)}')`],
  ["a deletion", "table", `DELETE FROM d.t WHERE id = '${x(3 * MIB)}'`],
  [
    "a grant",
    "tree",
    `GRANT READ_DATA ON ${many(1000, (at) => `${ofLength(2040)}${at}`)} TO ROLE crew`,
  ],
])("%s that would not fit a stored row is refused", async ([, dialect, statement]) => {
  await sql("tree", "CREATE ROLE crew");
  expect((await sql(dialect, statement)).body.error.code).toBe("TOO_LARGE");
});

test("a device is refused more series than its stored row can hold", async () => {
  const series = many(8000, (at) => `${x(240)}${at} INT32`);
  expect(
    (await sql("tree", `CREATE ALIGNED TIMESERIES root.d.full(${series})`)).body.error.message,
  ).toMatch(/cannot have 8000 series/);
});

test("a pipe gets large changes in pages that fit a call", async () => {
  await service.table("CREATE DATABASE churn");
  await service.table(`CREATE PIPE churn WITH SOURCE ('database'='none', 'inclusion'='all')
    WITH SINK ('sink'='do-nothing-sink')`);
  await service.table("STOP PIPE churn");
  for (let round = 0; round < 24; round++) {
    await service.table(`CREATE TABLE churn.t (v INT32 COMMENT '${x(1500 * KIB)}')`);
    await service.table("DROP TABLE churn.t");
  }
  await service.table("START PIPE churn");
  await eventually(async () =>
    expect(await service.ok("GET", "/v1/pipes/churn")).toMatchObject({
      remainingEvents: 0,
      lastError: null,
    }),
  );
  await service.table("DROP PIPE churn");
});

test("all that was taken at a limit can be flushed", async () => {
  await service.write(
    ...many(8, (at) => tableTablet("d.t", `${at}`.padEnd(64 * KIB, "\u0001"), { 1: 1 })),
  );
  await service.tree("FLUSH");
  await service.table("FLUSH");
  expect((await service.table("SELECT count(*) FROM d.t")).rows).toEqual([[10]]);
});

describe("overload", () => {
  const S = "/v1/groups/g/subscriptions/all";
  const isTold = ({ status, headers }: Reply): boolean =>
    (status === 429 || status === 503) && Number(headers.get("Retry-After")) > 0;

  beforeAll(async () => {
    await service.write(treeTablet("root.o.d", { 1: 1 }));
    await service.tree("FLUSH");
    await service.tree("CREATE TOPIC all WITH ('path'='root.o.**')");
    await service.tree(
      "CREATE PIPE p WITH SOURCE ('path'='root.o.**') WITH SINK ('sink'='do-nothing-sink')",
    );
    await service.ok("PUT", S);
  });

  test("large bodies take turns, and one that stalls keeps no other out", async () => {
    const headers = {
      Authorization: authorization({ user: "root", password: "root" }),
      "Content-Length": 16 * MIB,
    };
    const slow = many(3, () => httpRequest(`${service.url}/v1/write`, { method: "POST", headers }));
    const replies = slow.map(
      (it) =>
        new Promise((resolve) => it.on("response", (reply) => resolve(reply.resume().statusCode))),
    );
    for (const request of slow) request.write(padded(MIB));
    const others = await Promise.all([
      post("/v1/write", padded(16 * MIB)),
      post("/v1/write", gzipSync(padded(MIB)), { "Content-Encoding": "gzip" }),
      write(treeTablet("root.o.d", { 2: 1 })),
    ]);
    expect(others.map(({ status }) => status)).toEqual([200, 200, 200]);

    for (const request of slow) request.end(" ".repeat(15 * MIB));
    expect(await Promise.all(replies)).toEqual([200, 200, 200]);
    expect((await post("/v1/write", padded(MIB))).status).toBe(200);
  });

  test("a body that finds no room is read to its end and told to come back, while small ones pass", async () => {
    const headers = { Authorization: authorization({ user: "root", password: "root" }) };
    // Uploads of unknown length each hold 18 MiB until they end.
    const uploads = many(3, () =>
      httpRequest(`${service.url}/v1/import?device=root.o.d`, { method: "POST", headers }),
    );
    const ended = uploads.map((it) => once(it, "response").then(([reply]) => reply.resume()));
    for (const upload of uploads) upload.write("time,unit\n");
    await eventually(async () => {
      const large = post("/v1/write", padded(8 * MIB));
      expect((await write(treeTablet("root.o.d", { 4: 1 }))).status).toBe(200);
      expect(isTold(await large)).toBe(true);
    });
    for (const upload of uploads) upload.end();
    await Promise.all(ended);
    expect((await post("/v1/write", padded(8 * MIB))).status).toBe(200);
  });

  test("a subscription has 256 streams, and room for another when one has closed", async () => {
    const headers = { Authorization: authorization({ user: "root", password: "root" }) };
    const open = async (at: number) => {
      const socket = new WebSocket(`${service.url}${S}/stream?consumer=c${at}&credits=0`, {
        headers,
      });
      await once(socket, "open");
      return socket;
    };
    const sockets = await Promise.all(many(256, open));
    await expect(open(256)).rejects.toThrow("429");
    sockets.pop()?.close();
    sockets.push(await eventually(() => open(256)));
    for (const socket of sockets) socket.terminate();
  });

  const REQUESTS: [method: string, path: string, body?: unknown][] = [
    ["POST", "/v1/write", { tablets: [treeTablet("root.o.d", { 3: 1 })] }],
    ["POST", "/write?db=o", "m v=1"],
    ["POST", "/v1/import", "Time,root.o.d.s\n4,1\n"],
    ["POST", "/rest/v2/query", { sql: "SELECT * FROM root.o.d" }],
    ["POST", "/v1/sql", { dialect: "tree", sql: "FLUSH root.o" }],
    ["POST", "/v1/sql", { dialect: "tree", sql: "STOP PIPE p" }],
    ["PUT", S],
    ["POST", `${S}/poll`, { consumer: "c" }],
    ["POST", `${S}/seek`, { to: "earliest" }],
    ["POST", "/v1/topics/all/tail", {}],
    ...[
      "export?path=root.o.**",
      "files",
      "regions",
      "groups",
      "pipes",
      "pipes/p/parked",
      "rejections",
    ].map((path): [string, string] => ["GET", `/v1/${path}`]),
    ["GET", "/metrics"],
  ];
  const sendAll = () =>
    Promise.all(
      REQUESTS.map(async ([method, path, body]) => {
        const headers = { "Idempotency-Key": crypto.randomUUID() };
        const reply = await service.request(method, path, body, { headers });
        if (reply.status < 300) return "served";
        return isTold(reply)
          ? "told to wait"
          : `${path}: ${reply.status} ${JSON.stringify(reply.body)}`;
      }),
    );

  test.for([
    ..."Catalog Region KeyShard PipeRegistry PipeTask ConsumerGroup CommitState Rejections".split(
      " ",
    ),
    "R2",
  ])("while %s fails, requests are served or told to wait", async (className) => {
    const outcomes = new Set<string>();
    for (const kind of ["overloaded", "retryable"] as const) {
      const fault = { kind, times: Number.POSITIVE_INFINITY };
      await (className === "R2" ? service.failR2(fault) : service.failRpc({ className, ...fault }));
      for (const outcome of await sendAll()) outcomes.add(outcome);
      await service.clearFaults();
    }
    outcomes.delete("served");
    expect([...outcomes]).toEqual(["told to wait"]);
  });

  test("a D1 that fails is worth another try", async () => {
    await service.ok("GET", "/v1/discovery");
    await service.d1Sql("ALTER TABLE cdc_subscriptions RENAME TO away");
    expect(isTold(await service.request("PUT", "/v1/discovery/a/tables/d.t"))).toBe(true);
    expect(isTold(await post("/v1/backup/definitions", {}))).toBe(true);
    await service.d1Sql("ALTER TABLE away RENAME TO cdc_subscriptions");
    await service.ok("PUT", "/v1/discovery/a/tables/d.t");
  });

  test("all are served again afterwards", async () => {
    await service.advanceClock(60_000);
    await eventually(async () => expect(new Set(await sendAll())).toEqual(new Set(["served"])));
  });
});
