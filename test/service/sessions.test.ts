import { afterAll, beforeAll, expect, test } from "vitest";
import { SESSION_MS, SESSIONS_PER_USER_MAX } from "../../core/limits.ts";
import type { Auth, Client } from "../support/client.ts";
import { type Service, startService } from "../support/service.ts";

const PAGE = "http://console.test:8787";
const PASSWORD = "a-long-password-1";

let service: Service;

beforeAll(async () => {
  service = await startService({ secondIsolate: true });
});
afterAll(() => service.stop());

async function logIn(auth?: Auth, origin = PAGE) {
  const own = { "Headrace-Console": origin };
  const reply = await service.request("POST", "/v1/session", undefined, { auth, headers: own });
  const setCookie = reply.headers.get("Set-Cookie");
  const headers = { ...own, Cookie: setCookie.split(";")[0] };
  const send = (method, path, body?, at: Client = service) =>
    at.request(method, path, body, { auth: null, headers });
  return {
    setCookie,
    headers,
    send,
    sql: (sql) => send("POST", "/v1/sql", { dialect: "tree", sql }),
    /** In the isolate that has had no part in ending it. */
    status: async () => (await send("GET", "/v1/session", undefined, service.second)).status,
  };
}

async function newUser(user: string) {
  await service.tree(`CREATE USER ${user} '${PASSWORD}'`);
  return { user, password: PASSWORD };
}

test.for([
  [
    "http://localhost:8787",
    /^headrace-session-8787=[\w-]{43}; Max-Age=86400; Path=\/; HttpOnly; SameSite=Strict$/,
  ],
  ["http://[::1]:8788", /^headrace-session-8788=/],
  ["https://data.example", /^__Host-headrace-session=.*HttpOnly; Secure; SameSite=Strict$/],
] as const)("the cookie of a page at %s", async ([origin, cookie]) => {
  const session = await logIn(undefined, origin);
  expect(session.setCookie).toMatch(cookie);
  expect(await session.status()).toBe(200);
});

test("a logout ends that session in every isolate, and no other", async () => {
  const [ended, other] = [await logIn(), await logIn()];
  expect(await ended.status()).toBe(200);
  const { headers } = await ended.send("DELETE", "/v1/session");
  expect(headers.get("Set-Cookie")).toMatch(/=; Max-Age=0/);
  expect([await ended.status(), await other.status()]).toEqual([401, 200]);
});

test("the cookie counts only from the console's own page, and makes no other", async () => {
  const session = await logIn();
  const { Cookie } = session.headers;
  const statusWith = async (headers, path = "/v1/session") =>
    (await service.request("GET", path, undefined, { auth: null, headers })).status;
  expect(await statusWith({ Cookie })).toBe(401);
  expect(await statusWith({ Cookie }, "/v1/write/stream")).toBe(401);
  expect(await statusWith({ ...session.headers, Origin: "http://console.test:9000" })).toBe(403);
  expect(await statusWith({ ...session.headers, "Sec-Fetch-Site": "same-site" })).toBe(403);
  expect(await statusWith({ ...session.headers, Origin: PAGE })).toBe(200);
  expect((await session.send("POST", "/v1/session")).status).toBe(401);
  const preflight = await service.request("OPTIONS", "/v1/sql", undefined, {
    auth: null,
    headers: { Origin: "http://other.test", "Access-Control-Request-Method": "POST" },
  });
  expect(preflight.headers.get("Access-Control-Allow-Origin")).toBe("*");
  expect(preflight.headers.get("Access-Control-Allow-Credentials")).toBeNull();
});

test("a new password ends every session but the one that set its own", async () => {
  const auth = await newUser("changer");
  const [own, other] = [await logIn(auth), await logIn(auth)];
  expect((await own.sql("ALTER USER changer SET PASSWORD 'a-long-password-2'")).status).toBe(200);
  expect([await own.status(), await other.status()]).toEqual([200, 401]);
  const root = await logIn();
  await root.sql("ALTER USER changer SET PASSWORD 'a-long-password-3'");
  expect(await own.status()).toBe(401);
  expect((await root.send("GET", "/v1/session")).body.user).toBe("root");
});

test("a session has its user's privileges of now, and does not pass to a namesake", async () => {
  const session = await logIn(await newUser("leaver"));
  expect((await session.send("GET", "/v1/pipes")).status).toBe(403);
  await service.tree("GRANT SYSTEM ON root.** TO USER leaver");
  expect((await session.send("GET", "/v1/pipes")).status).toBe(200);
  await service.tree("DROP USER leaver");
  await newUser("leaver");
  expect(await session.status()).toBe(401);
});

test("a token's session may do no more than the token, and ends with it", async () => {
  await newUser("bearer");
  const { token, id } = await service.ok("POST", "/v1/tokens", { user: "bearer" });
  const session = await logIn({ token });
  expect((await session.send("POST", "/v1/tokens", {})).status).toBe(403);
  expect((await session.sql("ALTER USER bearer SET PASSWORD 'a-long-password-2'")).status).toBe(
    403,
  );
  await service.ok("DELETE", `/v1/tokens/${id}`);
  expect(await session.status()).toBe(401);
});

test("past the limit, a user's oldest session ends and nobody else's", async () => {
  const auth = await newUser("frequent");
  const [others, oldest] = [await logIn(), await logIn(auth)];
  await service.advanceClock(10);
  await Promise.all(Array.from({ length: SESSIONS_PER_USER_MAX - 1 }, () => logIn(auth)));
  expect(await oldest.status()).toBe(200);
  await logIn(auth);
  expect([await oldest.status(), await others.status()]).toEqual([401, 200]);
});

test("a session outlasts a restart, but neither its day nor root's password", async () => {
  const first = await logIn();
  await service.advanceClock(SESSION_MS - 600_000);
  const second = await logIn();
  await service.restart();
  expect(await first.status()).toBe(200);
  await service.advanceClock(600_000);
  expect([await first.status(), await second.status()]).toEqual([401, 200]);
  await service.restart({ HEADRACE_ROOT_PASSWORD: "another" });
  expect(await second.status()).toBe(401);
});
