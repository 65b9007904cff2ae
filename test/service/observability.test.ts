import { once } from "node:events";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import WebSocket from "ws";
import { readWorkerConfig } from "../../cli/serve/config.ts";
import { eventually, type Service, startService } from "../support/service.ts";

let service: Service;
const HOSTILE = 'a"b\\c{x="1"} <b>';
const AS_ANN = { auth: { user: "anna", password: "ann-password-1" } };

const tablet = (device, value = 1, type = "INT32") => ({
  model: "tree",
  device,
  timestamps: [1],
  columns: [{ name: "v", type, values: [value] }],
});
const rejections = async (options) =>
  (await service.ok("GET", "/v1/rejections", undefined, options)).rejections;
const logLines = () =>
  service.logs.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
const journalCounters = async () =>
  (await service.counters()).objects.find(({ className }) => className === "Rejections");

/** Parses strictly, so that a badly escaped label fails every test that scrapes. */
async function scrape(options) {
  const text = await service.ok("GET", "/metrics", undefined, options);
  const label = /(\w+)="((?:[^"\\\n]|\\["\\n])*)"/g;
  const sample = new RegExp(`^(\\w+)(?:\\{(?:${label.source},?)+\\})? (\\d+(?:\\.\\d+)?)$`);
  const lines = text.split("\n").slice(0, -1);
  const samples = lines.flatMap((line) => {
    if (line.startsWith("#")) return [];
    expect(line).toMatch(sample);
    const [, name, , , value] = sample.exec(line);
    expect(text).toContain(`# TYPE ${name} ${name.endsWith("_total") ? "counter" : "gauge"}\n`);
    const labels = Array.from(line.matchAll(label), ([, key, it]) => [key, JSON.parse(`"${it}"`)]);
    return { name, labels: Object.fromEntries(labels), value: Number(value) };
  });
  const value = (name, wanted = {}) =>
    samples.find(
      (it) =>
        it.name === `headrace_${name}` &&
        Object.entries(wanted).every(([key, text]) => it.labels[key] === text),
    )?.value;
  return { text, value };
}

beforeAll(async () => {
  service = await startService({
    secondIsolate: true,
    vars: { HEADRACE_CLIENT_ADDRESS_HEADER: undefined },
  });
  await service.tree("CREATE USER anna 'ann-password-1'");
  await service.tree("GRANT WRITE_DATA ON root.anns.** TO USER anna");
  await service.write(tablet("root.typed.d"), tablet("root.anns.d"));
});
afterAll(() => service?.stop());

test("a region near its limit says so, with the statement, until the load has passed", async () => {
  const busy = await startService({ vars: { HEADRACE_TUNING: '{"objectRequestsPerSecond":1}' } });
  onTestFinished(() => busy.stop());
  const statusOf = async (name) =>
    (await busy.ok("GET", "/v1/regions")).regions.find(({ database }) => database === name);
  await busy.write(tablet("root.calm.d"));
  for (let value = 0; value < 60; value++) await busy.write(tablet("root.`a b`.d", value));
  const status = await statusOf("root.`a b`");
  expect(status.nearLimit).toBe(true);
  expect(status.growStatement).toMatch(
    /^ALTER DATABASE root.`a b` SET PROPERTIES DATA_REGION_GROUP_NUM=\d+$/,
  );
  expect(await statusOf("root.calm")).toMatchObject({ nearLimit: false, growStatement: null });
  const text = await busy.ok("GET", "/metrics");
  expect(text).toMatch(/^headrace_region_near_limit\{.*root.`a b`.*\} 1$/m);
  expect(text.match(/^headrace_region_grow_info.*/gm)).toEqual([
    expect.stringContaining('statement="ALTER DATABASE root.`a b` SET'),
  ]);
  await busy.advanceClock(61_000);
  expect((await statusOf("root.`a b`")).nearLimit).toBe(false);
});

test("Cloudflare is told to keep the Worker's own lines, and no line for each request", () => {
  expect(readWorkerConfig().observability).toEqual({
    enabled: true,
    logs: { invocation_logs: false },
  });
});

describe("metrics", () => {
  test("need a login", async () => {
    expect((await service.request("GET", "/metrics", undefined, { auth: null })).status).toBe(401);
  });

  test("count writes, lag, parked messages and errors, and outlive an eviction", async () => {
    await service.tree("CREATE TOPIC lagging WITH ('path'='root.rates.**')");
    const path = `/v1/groups/${encodeURIComponent(HOSTILE)}/subscriptions/lagging`;
    await service.ok("PUT", path, { maxAttempts: 1 });
    await service.write(tablet("root.rates.d"));
    const { messages } = await service.ok("POST", `${path}/poll`, { consumer: "c", waitMs: 5000 });
    await service.ok("POST", `${path}/nack`, { ids: messages.map(({ id }) => id) });
    const before = await scrape();
    for (const value of [2, 3]) await service.write(tablet("root.rates.d", value));
    const source = { path: "root.rates.**" };
    const sink = { sink: "http-sink", url: `${service.url}/nowhere` };
    await service.ok("POST", "/v1/pipes", { name: "stuck", source, sink });
    await service.evict();

    const [database, group] = [{ database: "root.rates" }, { group: HOSTILE }];
    await eventually(async () => {
      const { value } = await scrape();
      expect(value("log_entries_total", database)).toBe(
        before.value("log_entries_total", database) + 2,
      );
      expect(value("log_hot_bytes", database)).toBeGreaterThan(0);
      expect(value("subscription_lag_entries", group)).toBe(2);
      expect(value("subscription_parked_messages", group)).toBe(1);
      expect(value("pipe_failing", { pipe: "stuck" })).toBe(1);
      expect(value("pipe_remaining_events", { pipe: "stuck" })).toBeGreaterThan(0);
      expect(value("scrape_errors")).toBe(0);
    });

    const { text, value } = await scrape(AS_ANN);
    expect(value("log_entries_total", { database: "root.anns" })).toBeGreaterThan(0);
    expect(text).not.toMatch(/root\.rates|stuck|lagging|rejected/);
    await service.ok("DELETE", "/v1/pipes/stuck");
    await service.ok("DELETE", path);
  });

  test("leave out an object that cannot be asked, and say so", async () => {
    await service.failRpc({ className: "Region", method: "status", kind: "overloaded" });
    const { value } = await scrape();
    expect(value("scrape_errors")).toBe(1);
    expect(value("log_entries_total")).toBeGreaterThan(0);
  });
});

describe("rejections", () => {
  const insert = { dialect: "tree", sql: "\n insert INTO root.typed.d(time, v) VALUES (1, 'x')" };
  const WRITES = [
    ["/v1/write", { tablets: [tablet("root.typed.d", "x", "TEXT")] }, "TYPE_MISMATCH"],
    ["/v1/sql", insert, "TYPE_MISMATCH"],
    ["/rest/v2/nonQuery", insert, "TYPE_MISMATCH"],
    ["/rest/v1/insertTablet", "{", "INVALID_REQUEST"],
    ["/rest/v2/insertRecords", "{", "INVALID_REQUEST"],
    ["/rest/table/v1/insertTablet", "{", "INVALID_REQUEST"],
    ["/v1/import?nonsense=1", "a,b", "INVALID_REQUEST"],
    ["/v1/replicate", "nonsense", expect.any(String)],
    ["/write?db=lines", "m v=1\nm v= 2", "INVALID_VALUE"],
    ["/api/v2/write?bucket=lines", "m v=", "INVALID_VALUE"],
  ];

  test.for(WRITES)("%s is listed with its sender and cause", async ([path, body, code]) => {
    const headers = { "User-Agent": "pump/7", "CF-Connecting-IP": "192.0.2.7" };
    const sender = { route: path.split("?")[0], userAgent: "pump/7", address: "192.0.2.7" };
    const wrong = { user: "pump7", password: "hunter2" };
    for (const [options, expected] of [
      [{ headers }, { user: "root", authenticated: true, code }],
      [
        { headers, auth: wrong },
        { user: "pump7", authenticated: false, code: "CREDENTIALS_WRONG" },
      ],
    ]) {
      const reply = await service.request("POST", path, body, options);
      const requestId = reply.headers.get("X-Request-Id");
      await eventually(async () =>
        expect((await rejections())[0]).toMatchObject({ ...sender, ...expected, requestId }),
      );
    }
  });

  test("name the bad lines of line protocol", async () => {
    await service.request("POST", "/write?db=lines", "m v=1\nm first\nm second");
    await eventually(async () => {
      const [{ badLines, device, message }] = await rejections();
      expect([badLines, device]).toEqual([2, "lines.m"]);
      expect(message).toMatch(/^Line 2: expected field=value/);
    });
  });

  test("leave out what is no write", async () => {
    const before = await rejections();
    const query = { dialect: "tree", sql: "SELECT insert FROM" };
    await service.request("POST", "/v1/sql", query);
    await service.request("POST", "/v1/sql", query, { auth: null });
    await service.request("GET", "/v1/regions", undefined, { auth: null });
    expect(await rejections()).toEqual(before);
  });

  test("still answer a large statement whose login failed", async () => {
    const body = { dialect: "tree", sql: `INSERT ${"x".repeat(8_000_000)}` };
    expect((await service.request("POST", "/v1/sql", body, { auth: null })).status).toBe(401);
  });

  test("show a user only its own, and never those that claimed its name", async () => {
    const body = { tablets: [tablet("root.typed.d")] };
    await service.request("POST", "/v1/write", body, { auth: { user: "anna", password: "no" } });
    await service.second.request("POST", "/v1/write", body, AS_ANN);
    await eventually(async () =>
      expect(await rejections(AS_ANN)).toMatchObject([{ code: "PERMISSION_DENIED", user: "anna" }]),
    );
  });

  test("a good write never reaches the journal", async () => {
    await rejections();
    await service.resetCounters();
    await service.write(tablet("root.typed.d"));
    await service.ok("POST", "/write?db=lines", "m v=1");
    await service.tree("INSERT INTO root.typed.d(time, v) VALUES (1, 1)");
    expect(await journalCounters()).toBeUndefined();
  });

  test("a flood is counted whole, costs few calls and rows, and hides nobody", async () => {
    const missing = { code: "CREDENTIALS_MISSING" };
    const before = (await scrape()).value("rejected_writes_total", missing);
    await service.resetCounters();
    const startedAt = await service.now();
    for (let at = 0; at < 300; at++) {
      const headers = { "User-Agent": `flood/${Math.min(at, 250)}` };
      await service.request("POST", "/v1/write", "{}", { auth: null, headers });
    }
    const seconds = ((await service.now()) - startedAt) / 1000;
    const { calls, rowsWritten } = await eventually(async () => {
      const counters = await journalCounters();
      expect(counters).toBeDefined();
      return counters;
    });
    expect(calls.record).toBeLessThanOrEqual(seconds / 2 + 2);
    expect(rowsWritten).toBeLessThanOrEqual(seconds / 5 + 2);

    const listed = await rejections();
    expect(listed).toHaveLength(200);
    expect(listed[0]).toMatchObject({ userAgent: "flood/250", count: 50 });
    expect(await rejections(AS_ANN)).toHaveLength(1);
    await service.evict();
    expect((await scrape()).value("rejected_writes_total", missing)).toBe(before + 300);
    expect(logLines().filter(({ code }) => code === missing.code).length).toBeLessThan(
      10 * (seconds + 3),
    );
  });

  test("a journal that is down changes no reply", async () => {
    await service.failRpc({ className: "Rejections", method: "record", kind: "overloaded" });
    const reply = await service.request("POST", "/v1/write", "{");
    expect(reply.body.error.code).toBe("INVALID_REQUEST");
    await eventually(() => expect(service.logs.join()).toContain("rejections not recorded"));
  });
});

describe("logs", () => {
  test("every reply has an id of its own", async () => {
    const paths = ["/ping", "/", "/v1/regions", "/missing", "/query?q=x", "/ping"];
    const replies = await Promise.all(paths.map((path) => service.request("GET", path)));
    const ids = replies.map(({ headers }) => headers.get("X-Request-Id"));
    for (const id of ids) expect(id).toMatch(/^[\da-f-]{36}$/);
    expect(new Set(ids).size).toBe(paths.length);
  });

  test("so has the upgrade to a stream, which an object answers", async () => {
    const path = "/v1/groups/streamers/subscriptions/streamed";
    await service.tree("CREATE TOPIC streamed");
    await service.ok("PUT", path, {});
    const socket = new WebSocket(`${service.url}${path}/stream`, { auth: "root:root" });
    const [[{ headers }]] = await Promise.all([once(socket, "upgrade"), once(socket, "message")]);
    socket.close();
    expect(headers["x-request-id"]).toMatch(/^[\da-f-]{36}$/);
  });

  test("a failure is logged under its reply's id, and counted", async () => {
    const fault = { className: "Region", method: "append", times: Number.POSITIVE_INFINITY };
    await service.failRpc({ ...fault, kind: "retryable" });
    const reply = await service.request("POST", "/v1/write", { tablets: [tablet("root.typed.d")] });
    await service.clearFaults();
    await eventually(async () => {
      const requestId = reply.headers.get("X-Request-Id");
      expect(logLines().find((line) => line.requestId === requestId)).toMatchObject({
        event: "request failed",
        route: "/v1/write",
        status: 503,
        code: "UNAVAILABLE",
      });
      expect((await scrape()).value("server_errors_total", { code: "UNAVAILABLE" })).toBe(1);
    });
  });

  test("no secret reaches the log or the list, even with every request logged", async () => {
    await service.restart({ HEADRACE_LOG_REQUESTS: "true" });
    const { token } = await service.ok("POST", "/v1/tokens", {});
    await service.request("POST", "/write?db=lines&u=anna&p=hunter2", "m v=1", { auth: null });
    await service.request("POST", "/v1/write", "{}", { auth: { user: token, password: "" } });
    await service.request("POST", "/v1/sql", { dialect: "tree", sql: "CREATE USER 'hunter2'" });
    const { headers } = await service.request("GET", "/ping?p=hunter2");
    await eventually(async () => {
      const requestId = headers.get("X-Request-Id");
      expect(logLines()).toContainEqual(expect.objectContaining({ requestId, status: 200 }));
      expect((await rejections())[0].user).toBe("******");
    });
    const everything = JSON.stringify([service.logs, await rejections()]);
    for (const secret of ["hunter2", token, "ann-password-1"])
      expect(everything).not.toContain(secret);
  });
});
