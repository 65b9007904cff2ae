import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { type Service, startRecorder, startService } from "../../support/service.ts";
import { BUILT_IN, builtIn, discoveryOf, follow, jdbc, put } from "./followers.ts";

const auth = { user: "reader", password: "reader-password-1" };
const row = (id, name) => `/v1/discovery/${id}/tables/${encodeURIComponent(name)}`;

let service: Service;
beforeAll(async () => {
  service = await startService();
  const series = ["root.farm.p1.rpm", "root.farm.p2.rpm", "root.farm.w1.level", "root.lab.d.s"];
  for (const name of ["farm.pumps", "farm.fans", "lab.pumps", ...series]) {
    await put(service, name, 1, 1);
  }
  await service.tree(`CREATE USER ${auth.user} '${auth.password}'`);
  await service.tree(`GRANT READ_DATA ON root.farm.p1.** TO USER ${auth.user}`);
  await service.table(`GRANT SELECT ON farm.fans TO USER ${auth.user}`);
});
afterAll(() => service?.stop());

describe("the built-in table", () => {
  test("holds a name once, in one spelling", async () => {
    expect(await service.ok("GET", "/v1/discovery/spelt")).toEqual({ tables: [] });
    for (const name of ["Farm.Pumps", " farm.pumps", "root.Farm.**", 'farm."A.b/c"']) {
      await service.ok("PUT", row("spelt", name));
    }
    const tables = ['farm."a.b/c"', "farm.pumps", "root.Farm.**"];
    expect(await service.ok("GET", "/v1/discovery/spelt")).toEqual({ tables });
    expect((await service.ok("GET", "/v1/discovery")).subscribeIds).toContainEqual({
      subscribeId: "spelt",
      tables,
    });
  });

  test("DELETE removes every spelling and a malformed row, and may be repeated", async () => {
    await service.ok("PUT", row("foreign", "farm.fans"));
    for (const name of ["FARM.pumps ", "farm.Pumps", "nodot"]) {
      await service.d1Sql("INSERT INTO cdc_subscriptions VALUES ('foreign', ?)", name);
    }
    for (const name of ["nodot", "farm.pumps", "farm.pumps"]) {
      await service.ok("DELETE", row("foreign", name));
    }
    expect(await service.ok("GET", "/v1/discovery/foreign")).toEqual({ tables: ["farm.fans"] });
  });

  test.for(["nodot", "a.b.c", "farm.*", "root", "root.a b", " ", `a.${"b".repeat(300)}`])(
    "refuses name %#",
    async (name) => {
      for (const method of ["PUT", "DELETE"]) {
        const { status, body } = await service.request(method, row("bad", name));
        expect([status, body.error.code]).toEqual([400, "INVALID_PATH"]);
      }
    },
  );

  test("a change reaches custom queries too, and spares other ids", async () => {
    const query = "SELECT subscribe_table_name FROM cdc_subscriptions WHERE subscribe_id = 'wide'";
    await follow(service, "topic", "by_id", builtIn("wide"));
    await follow(service, "topic", "by_query", jdbc({ ...BUILT_IN, "subscribe-query": query }));
    await follow(service, "topic", "other", builtIn("other"));
    const before = await discoveryOf(service, "other");
    await service.ok("PUT", row("wide", "farm.fans"));
    for (const name of ["by_id", "by_query"]) {
      expect(await discoveryOf(service, name)).toEqual({
        owner: { kind: "topic", name, dialect: "table" },
        names: ["farm.fans"],
        malformed: [],
        lastError: null,
        lastSuccessAt: expect.any(Number),
      });
    }
    expect(await discoveryOf(service, "other")).toEqual(before);
  });

  test("PUT does not succeed until its followers have the name", async () => {
    const follower = await follow(
      service,
      "topic",
      "strict",
      builtIn("strict", { "max-rows": "1" }),
    );
    await service.failRpc({ className: "CommitState", method: "configure" });
    expect((await service.request("PUT", row("strict", "farm.fans"))).status).toBe(503);
    await service.ok("PUT", row("strict", "farm.fans"));
    await follower.pull();
    expect(follower.received).toEqual({ "farm.fans": ["1=1"] });
    const { status, body } = await service.request("PUT", row("strict", "farm.pumps"));
    expect([status, body.error.message]).toEqual([
      503,
      expect.stringMatching(/"strict".*max-rows/),
    ]);
  });

  test("an outage of it is worth a retry", async () => {
    await service.d1Sql("ALTER TABLE cdc_subscriptions RENAME TO away");
    const { status, body } = await service.request("PUT", row("down", "farm.fans"));
    const { metadataError } = await service.ok("GET", "/v1/discovery");
    await service.d1Sql("ALTER TABLE away RENAME TO cdc_subscriptions");
    expect([status, body.error.message]).toEqual([503, expect.stringContaining("no such table")]);
    expect(metadataError).toContain("no such table");
  });

  test.for([
    ["GET", "/v1/discovery"],
    ["GET", "/v1/discovery/x"],
    ["PUT", row("x", "farm.fans")],
    ["DELETE", row("x", "farm.fans")],
  ])("%s %s needs SYSTEM", async ([method, path]) => {
    expect((await service.request(method, path, undefined, { auth })).status).toBe(403);
  });
});

describe("preview", () => {
  const preview = (body, options = {}) => service.request("POST", "/v1/preview", body, options);
  const [P1, P2, W1] = ["p1.rpm", "p2.rpm", "w1.level"].map((it) => `root.farm.${it}`);
  const BOTH = { path: "root.farm.w1.*", pattern: "root.farm.p1" };

  test.for([
    ["table", {}, undefined, ["farm.fans", "farm.pumps", "lab.pumps"]],
    ["table", { database: "f.*", table: "pumps" }, undefined, ["farm.pumps"]],
    ["table", { "source.table-name": "pumps" }, undefined, ["farm.pumps", "lab.pumps"]],
    ["table", { inclusion: "all", table: "fans" }, undefined, ["farm.fans"]],
    ["tree", {}, undefined, [P1, P2, W1, "root.lab.d.s"]],
    ["tree", { PATH: "root.**.rpm" }, undefined, [P1, P2]],
    ["tree", { pattern: "root.farm.p", "path.exclusion": "root.*.p2.*" }, undefined, [P1]],
    ["tree", { path: "root.absent.**" }, undefined, []],
    ["tree", BOTH, "topic", [P1]],
    ["tree", BOTH, "pipe", [P1, W1]],
  ])("%s %o as %s", async ([dialect, attributes, kind, matches]) => {
    expect((await preview({ dialect, attributes, kind })).body).toMatchObject({ matches });
  });

  test.for([
    { dialect: "table", attributes: { table: "(" } },
    { dialect: "tree", attributes: { path: "farm" } },
    { dialect: "tree", attributes: { path: 5 } },
    { dialect: "table", attributes: { path: "root.**" }, kind: "topic" },
    { attributes: {} },
  ])("refuses %o", async (body) => {
    expect((await preview(body)).status).toBe(400);
  });

  test("narrows by a discovery, to what exists, and starts none", async () => {
    for (const name of ["farm.pumps", "farm.later", "lab.pumps", "root.farm.*.rpm"]) {
      await service.ok("PUT", row("seen", name));
    }
    const before = service.objects("Discovery");
    const attributes = builtIn("seen");
    expect((await preview({ dialect: "tree", attributes })).body.matches).toEqual([P1, P2]);
    const narrowed = { dialect: "table", attributes: { ...attributes, database: "farm" } };
    expect((await preview(narrowed)).body).toMatchObject({
      matches: ["farm.pumps"],
      malformed: [{ name: "root.farm.*.rpm" }],
    });
    expect(service.objects("Discovery")).toEqual(before);
  });

  test("shows a user only their own, and connects nowhere for them", async () => {
    expect((await preview({ dialect: "tree" }, { auth })).body.matches).toEqual([P1]);
    expect((await preview({ dialect: "table" }, { auth })).body.matches).toEqual(["farm.fans"]);
    const server = await startRecorder();
    onTestFinished(() => server.stop());
    const attributes = { "table.discoverer.type": "http", "table.discoverer.http.url": server.url };
    expect((await preview({ dialect: "table", attributes }, { auth })).status).toBe(403);
    expect(server.requests).toEqual([]);
  });
});
