import { get } from "node:http";
import { afterAll, beforeAll, beforeEach, describe, expect, onTestFinished, test } from "vitest";
import { CONSOLE_HEADER } from "../../core/auth/console.ts";
import { FAILURE_WINDOW_MS } from "../../core/auth/failures.ts";
import {
  FAILURES_PER_CLIENT_MAX,
  FAILURES_PER_CREDENTIAL_MAX,
  FAILURES_PER_USER_MAX,
} from "../../core/limits.ts";
import { AUTHORIZATION_PROTOCOL } from "../../core/message.ts";
import { type Auth, authorization } from "../support/client.ts";
import { type Service, startService } from "../support/service.ts";

const ROOT = { user: "root", password: "root" };
const GATEWAY = { user: "gateway", password: "a long password" };
const STRANGER = { "X-Forwarded-For": "192.0.2.1" };

let service: Service;
let token: string;

const logIn = (auth: Auth, headers: Record<string, string>) =>
  service.request("GET", "/v1/session", undefined, { auth, headers });
const statusOf = async (auth: Auth, headers: Record<string, string>) =>
  (await logIn(auth, headers)).status;

/** Sends them all at once, and counts the replies by status. */
async function tally(count: number, send: (at: number) => Promise<{ status: number }>) {
  const counts: Record<number, number> = {};
  for (const { status } of await Promise.all(Array.from({ length: count }, (_, at) => send(at))))
    counts[status] = (counts[status] ?? 0) + 1;
  return counts;
}

const guess = (user: string, headers: Record<string, string>) =>
  tally(FAILURES_PER_USER_MAX + 5, (at) => logIn({ user, password: `guess ${at}` }, headers));

beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_CLIENT_ADDRESS_HEADER: "X-Forwarded-For" } });
  await service.tree(`CREATE USER gateway '${GATEWAY.password}'`);
  ({ token } = await service.ok("POST", "/v1/tokens", { user: "gateway" }));
});
beforeEach(() => service.advanceClock(FAILURE_WINDOW_MS));
afterAll(() => service.stop());

test("guesses past the limit are refused unseen, until the time that they are told", async () => {
  expect(await guess("gateway", STRANGER)).toEqual({ 401: FAILURES_PER_USER_MAX, 429: 5 });
  await service.resetCounters();
  const { body, headers } = await logIn(GATEWAY, STRANGER);
  expect(body.error).toMatchObject({ code: "TOO_MANY_FAILED_LOGINS", retryable: true });
  expect((await service.counters()).objects).toEqual([]);

  expect(await statusOf(ROOT, STRANGER)).toBe(200);
  expect(await statusOf(GATEWAY, { "X-Forwarded-For": "192.0.2.2" })).toBe(200);
  expect(await statusOf(GATEWAY, { "X-Forwarded-For": "192.0.2.2, 192.0.2.1" })).toBe(429);

  await service.advanceClock(Number(headers.get("Retry-After")) * 1000);
  expect(await statusOf(GATEWAY, STRANGER)).toBe(200);
});

test("many first logins at once are no failures", async () => {
  const headers = { "X-Forwarded-For": "192.0.2.3" };
  await service.tree(`CREATE USER fleet '${GATEWAY.password}'`);
  expect(await tally(40, () => logIn({ ...GATEWAY, user: "fleet" }, headers))).toEqual({ 200: 40 });
});

test("a device with an old password shuts out only itself", async () => {
  const plant = { "X-Forwarded-For": "192.0.2.4" };
  const counts = await tally(40, () => logIn({ ...ROOT, password: "old" }, plant));
  expect(counts).toEqual({ 401: FAILURES_PER_CREDENTIAL_MAX, 429: 30 });
  expect(await statusOf(ROOT, plant)).toBe(200);
});

test("one network has a limit over all users, and its working devices go on", async () => {
  const from = (host: number) => ({ "X-Forwarded-For": `2001:db8::${host}` });
  const device = { ...from(1), "User-Agent": "pump" };
  expect(await statusOf(GATEWAY, device)).toBe(200);
  await guess("root", from(2));
  await tally(FAILURES_PER_USER_MAX, (at) => logIn({ token: `guess${at}` }, from(at)));
  const left = FAILURES_PER_CLIENT_MAX - 2 * FAILURES_PER_USER_MAX;
  expect(await tally(left + 5, (at) => logIn({ ...GATEWAY, user: `user${at}` }, from(at)))).toEqual(
    {
      401: left,
      429: 5,
    },
  );
  expect(await statusOf(GATEWAY, from(3))).toBe(429);
  expect(await statusOf(GATEWAY, device)).toBe(200);
});

test("every way of logging in has the one limit", async () => {
  await guess("root", STRANGER);
  const wrong = { ...ROOT, password: "wrong" };
  const carried = AUTHORIZATION_PROTOCOL + Buffer.from(authorization(wrong)).toString("base64url");
  for (const [method, path, headers] of [
    ["POST", "/v1/write", { Authorization: authorization(wrong) }],
    ["POST", "/rest/v2/query", { Authorization: authorization(wrong) }],
    ["POST", "/write?db=a&u=root&p=wrong", {}],
    ["POST", "/api/v2/write?bucket=a", { Authorization: "Token root:wrong" }],
    ["GET", "/v1/groups/g/subscriptions/t/stream", { "Sec-WebSocket-Protocol": carried }],
  ] as const) {
    const reply = await service.request(method, path, undefined, {
      auth: null,
      headers: { ...STRANGER, ...headers },
    });
    expect(reply.status, path).toBe(path.startsWith("/write") ? 503 : 429);
    expect(Number(reply.headers.get("Retry-After")), path).toBeGreaterThan(1);
  }
});

test("a ticket stands for the login that was checked, whatever else the request carries", async () => {
  const unchecked = Buffer.from(authorization({ ...ROOT, password: "wrong" }));
  const carried = {
    "Sec-WebSocket-Protocol": AUTHORIZATION_PROTOCOL + unchecked.toString("base64url"),
  };
  const login = await service.ok("GET", "/v1/write/login", undefined, {
    auth: GATEWAY,
    headers: carried,
  });
  const body = '{"device": "root.other.d", "measurements": ["v"], "values": [1]}';
  const messages = [{ payload: btoa(body), isBinary: false }];
  const share = { ticket: login.ticket, clientId: "", address: null, messages };
  const { verdicts } = await service.ok("POST", "/v1/write/gathered", { shares: [share] });
  expect(verdicts).toMatchObject([{ refused: [{ code: "PERMISSION_DENIED" }] }]);

  const page = { [CONSOLE_HEADER]: service.url };
  const opened = await service.request("POST", "/v1/session", {}, { auth: GATEWAY, headers: page });
  const headers = { ...page, ...carried, Cookie: opened.headers.get("Set-Cookie").split(";")[0] };
  expect(await statusOf(null, headers)).toBe(200);
  for (const path of ["/v1/write/login", "/v1/mqtt/login"]) {
    const reply = await service.request("GET", path, undefined, { auth: null, headers });
    expect(reply.body.error?.code, path).toBe("CREDENTIALS_MISSING");
  }
});

test("a pipe's attributes are no way to guess a password", async () => {
  const counts = await tally(FAILURES_PER_USER_MAX + 5, (at) =>
    service.request("POST", "/v1/pipes", {
      name: "guess",
      source: { user: "root", password: `guess ${at}` },
      sink: { sink: "do-nothing-sink" },
    }),
  );
  expect(counts).toEqual({ 401: FAILURES_PER_USER_MAX, 429: 5 });
});

describe("with no header to trust", () => {
  beforeAll(() => service.restart({ HEADRACE_CLIENT_ADDRESS_HEADER: "none" }));

  test("a stranger gains nothing by claiming one, and locks out no working device", async () => {
    const device = { "User-Agent": "pump" };
    expect(await statusOf(ROOT, device)).toBe(200);
    const claiming = (at: number) => ({ "CF-Connecting-IP": `192.0.2.${at}` });
    expect(
      await tally(FAILURES_PER_USER_MAX + 5, (at) =>
        logIn({ ...ROOT, password: `guess ${at}` }, claiming(at)),
      ),
    ).toEqual({ 401: FAILURES_PER_USER_MAX, 429: 5 });
    expect(await statusOf(ROOT, claiming(99))).toBe(429);
    expect(await statusOf(ROOT, device)).toBe(200);
  });

  test("callers are told apart by the address that they connect from", async () => {
    const from = (localAddress: string, auth: NonNullable<Auth>, headers = {}) =>
      new Promise<{ status: number }>((resolve, reject) => {
        const options = {
          localAddress,
          headers: { Authorization: authorization(auth), ...headers },
        };
        get(`${service.url}/v1/session`, options, (reply) =>
          resolve({ status: reply.resume().statusCode ?? 0 }),
        ).on("error", reject);
      });
    // The header is the one from which miniflare has workerd take `request.cf`.
    const claiming = (at: number) => ({ "MF-CF-Blob": `{"clientIp":"192.0.2.${at}:1"}` });
    expect(
      await tally(FAILURES_PER_USER_MAX + 5, (at) =>
        from("127.0.0.2", { ...GATEWAY, password: `guess ${at}` }, claiming(at)),
      ),
    ).toEqual({ 401: FAILURES_PER_USER_MAX, 429: 5 });
    expect(await from("127.0.0.2", GATEWAY)).toEqual({ status: 429 });
    expect(await from("127.0.0.3", GATEWAY)).toEqual({ status: 200 });
  });

  test("a valid token always gets in", async () => {
    expect(await tally(FAILURES_PER_USER_MAX + 5, (at) => logIn({ token: `x${at}` }, {}))).toEqual({
      401: FAILURES_PER_USER_MAX,
      429: 5,
    });
    expect(await statusOf({ token }, {})).toBe(200);
  });
});

test("one call vouches for a fleet's tokens, and a revocation still reaches another isolate", async () => {
  const site = await startService({ secondIsolate: true });
  onTestFinished(() => site.stop());
  await site.tree(`CREATE USER gateway '${GATEWAY.password}'`);
  const tokens = [];
  while (tokens.length < 20) tokens.push(await site.ok("POST", "/v1/tokens", { user: "gateway" }));
  const statuses = async () => {
    await site.advanceClock(5000);
    await site.resetCounters();
    const seen = [];
    for (const { token } of tokens)
      seen.push(
        (await site.second.request("GET", "/v1/session", undefined, { auth: { token } })).status,
      );
    return seen;
  };
  await statuses();
  await site.evict("Accounts");
  expect(await statuses()).toEqual(Array(20).fill(200));
  const { calls } = (await site.counters()).objects.find((it) => it.className === "Accounts");
  expect(Object.keys(calls)).toEqual(["edition"]);
  expect(calls.edition).toBeLessThan(3);
  await site.ok("DELETE", `/v1/tokens/${tokens[7].id}`);
  expect(await statuses()).toEqual(Array(20).fill(200).with(7, 401));
  await site.tree("DROP USER gateway");
  expect(await statuses()).toEqual(Array(20).fill(401));
});
