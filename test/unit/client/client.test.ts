import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Headrace, HeadraceError } from "../../../clients/typescript/index.ts";
import { fromHex, vectors } from "../formats/support.ts";

const TABLET = vectors.tablets[0].tablet;
const written = () => Response.json({ points: 1, receipt: "r" });
const refused = (status, code, headers) => () =>
  Response.json({ error: { code, message: "why" } }, { status, headers });
const reset = () =>
  Promise.reject(new TypeError("fetch failed", { cause: new Error("ECONNRESET") }));
const silence = (init) => new Promise((_, reject) => init.signal.addEventListener("abort", reject));

/** A client whose requests get `replies` in turn, and the last one ever after. */
function scripted(replies, options = {}) {
  const calls = [];
  const fetch = async (url, init) => {
    calls.push({ url, at: Date.now(), ...init });
    return replies[Math.min(calls.length, replies.length) - 1](init);
  };
  return {
    calls,
    client: new Headrace({ url: "http://127.0.0.1/base/", password: "pä:ss", fetch, ...options }),
  };
}

async function outcome(promise) {
  const settled = promise.catch((error) => error);
  await vi.runAllTimersAsync();
  return settled;
}

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test.for(vectors.tablets)("a write sends the vector: $name", async ({ tablet, hex }) => {
  const { client, calls } = scripted([written]);
  expect(await client.write([tablet])).toEqual({ points: 1, receipt: "r" });
  expect(calls[0]).toMatchObject({ url: "http://127.0.0.1/base/v1/write", body: fromHex(hex) });
  expect(Object.fromEntries(calls[0].headers)).toMatchObject({
    "content-type": "application/vnd.headrace.v1",
    authorization: `Basic ${Buffer.from("root:pä:ss").toString("base64")}`,
  });
});

test("a write is tried again under one sequence, no sooner than it is told", async () => {
  const busy = refused(429, "OVERLOADED", { "retry-after": "7" });
  const proxy = () => new Response("<html>", { status: 502 });
  const { client, calls } = scripted([busy, reset, silence, proxy, written], { timeoutMs: 1000 });
  expect(await outcome(client.write([TABLET]))).toMatchObject({ points: 1 });
  expect(calls[1].at - calls[0].at).toBeGreaterThan(7000);
  expect(calls[1].at - calls[0].at).toBeLessThan(7100);
  await client.write([TABLET]);
  await client.write([TABLET], { idempotencyKey: "mine" });
  const all = (name) => calls.map((call) => call.headers.get(name));
  expect(all("producer-sequence")).toEqual(["1", "1", "1", "1", "1", "2", null]);
  expect([...new Set(all("producer-id"))]).toEqual([expect.stringMatching(/^\w{32}$/), null]);
  expect(all("idempotency-key")).toEqual([...Array(6).fill(null), "mine"]);
});

test.for([
  [400, "INVALID_VALUE"],
  [409, "IDEMPOTENCY_CONFLICT"],
  [503, "NOT_CONFIGURED"],
])("%i %s is thrown at once", async ([status, code]) => {
  const { client, calls } = scripted([refused(status, code)]);
  const error = await outcome(client.write([TABLET]));
  expect(error).toBeInstanceOf(HeadraceError);
  expect([error.code, error.status, error.retryable, calls.length]).toEqual([
    code,
    status,
    false,
    1,
  ]);
});

test("trying ends after retryMs, or when the signal aborts", async () => {
  const { client, calls } = scripted([reset], { retryMs: 10_000 });
  expect(await outcome(client.write([TABLET]))).toMatchObject({ code: "NETWORK", retryable: true });
  expect(calls.at(-1).at - calls[0].at).toBeGreaterThanOrEqual(8000);
  expect(calls.at(-1).at - calls[0].at).toBeLessThanOrEqual(10_000);

  const controller = new AbortController();
  setTimeout(() => controller.abort("enough"), 500);
  expect(await outcome(client.write([TABLET], { signal: controller.signal }))).toBe("enough");
});

test("bad input is refused before anything is sent", async () => {
  const { client, calls } = scripted([written]);
  const bad = { ...TABLET, columns: [{ name: "rpm", type: "INT32", values: [1.5] }] };
  const error = await outcome(client.write([TABLET, bad]));
  expect(error).toBeInstanceOf(HeadraceError);
  expect(error).toMatchObject({ status: null, message: expect.stringContaining("tablets[1]") });
  await expect(client.request("GET", "v1/regions")).rejects.toThrow('must start with "/"');
  await expect(client.subscribe({ topic: "..", group: "g" }).next()).rejects.toThrow("topic");
  expect(() => new Headrace({ url: "localhost:8787" })).toThrow("The url must be like");
  expect(calls).toEqual([]);
});

test("a result's cells have their types, with all 64 bits", async () => {
  const columns = ["TIMESTAMP", "INT64", "DOUBLE", "DOUBLE", "BLOB", "TEXT"].map((type) => ({
    name: "c",
    type,
  }));
  const text = `{"columns":${JSON.stringify(columns)},"rows":[[1,9007199254740993,100000000000000000000,"NaN","AP8=",null]]}`;
  const { client, calls } = scripted([reset, () => new Response(text)]);
  const { rows } = await outcome(client.sql("select * from t", { database: "farm" }));
  expect(rows).toEqual([[1n, 9007199254740993n, 1e20, Number.NaN, Uint8Array.of(0, 255), null]]);
  expect(JSON.parse(calls[1].body).dialect).toBe("table");
});

test("what may change something is not repeated", async () => {
  const { client, calls } = scripted([reset]);
  expect(await outcome(client.sql("DELETE FROM root.**"))).toMatchObject({ code: "NETWORK" });
  expect(await outcome(client.request("POST", "/v1/pipes", {}))).toMatchObject({ code: "NETWORK" });
  expect(calls).toHaveLength(2);
});
