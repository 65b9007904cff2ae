/** A call that has failed may still arrive, after later ones have been answered. */
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { eventually, type Service, startService } from "../../support/service.ts";
import { builtIn, discoveryOf, follow, KINDS, put } from "./followers.ts";

let service: Service;
beforeAll(async () => {
  service = await startService();
});
afterEach(() => service.clearFaults());
afterAll(() => service?.stop());

/** Repeats a request until it is taken, while its first call of `method` stays on its way. */
async function withLateCall(method, ...request) {
  await service.failRpc({ method, kind: "late" });
  await eventually(() => service.ok(...request));
}

const row = (id, name) => `/v1/discovery/${id}/tables/${name}`;

test.for(KINDS)("a late list does not take a table from a %s", async (kind) => {
  const follower = await follow(service, kind, kind, builtIn(kind));
  await withLateCall("setNames", "PUT", row(kind, `${kind}s.a`));
  await service.ok("PUT", row(kind, `${kind}s.b`));
  await service.deliverLateCalls();
  await put(service, `${kind}s.b`, 1, 1);
  expect(await follower.drain()).toEqual({ [`${kind}s.b`]: ["1=1"] });
});

test("a late ALTER does not keep a pipe from a region that is born afterwards", async () => {
  const follower = await follow(service, "pipe", "born", { database: "first" });
  await withLateCall("putReader", "PATCH", "/v1/pipes/born", { source: { database: "second" } });
  await service.ok("PATCH", "/v1/pipes/born", { source: { database: "third" } });
  await service.deliverLateCalls();
  await put(service, "third.a", 1, 1);
  await follower.until(() => expect(follower.received).toEqual({ "third.a": ["1=1"] }));
});

test("a late ALTER neither brings back a pipe's old list nor stops its new one", async () => {
  const path = "/v1/pipes/lists";
  for (const id of ["old", "new"]) await service.ok("PUT", row(id, `lists.${id}`));
  await follow(service, "pipe", "lists", builtIn("none"));
  await withLateCall("adopt", "PATCH", path, { source: builtIn("old") });
  await withLateCall("stop", "POST", "/v1/sql", {
    dialect: "table",
    sql: "ALTER PIPE lists REPLACE SOURCE ('database'='lists')",
  });
  await eventually(() => service.ok("PATCH", path, { source: builtIn("new") }));
  await service.deliverLateCalls();
  expect(await discoveryOf(service, "lists")).toMatchObject({ names: ["lists.new"] });
});
