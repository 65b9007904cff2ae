import { once } from "node:events";
import { createServer } from "node:http";
import { Duplex } from "node:stream";
import { Miniflare } from "miniflare";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { openDiscovery } from "../../../plugins/discoverers/discovery.ts";
import { JdbcDiscoverer, metadataUse } from "../../../plugins/discoverers/jdbc/index.ts";
import {
  addSubscribedTable,
  ensureMetadata,
  listSubscribedTables,
  removeSubscribedTable,
} from "../../../plugins/discoverers/metadata.ts";
import { createRegistry } from "../../../plugins/registry.ts";

vi.mock(
  "../../../schema/migrations/metadata/0000_metadata.sql",
  () => import("../../../schema/migrations/metadata/0000_metadata.sql?raw"),
);

const env = {};

/** `own` keys go under the discoverer's prefix, `shared` ones under `table.discoverer.`. */
function open(type, own, shared = {}, registry = undefined) {
  const entries = [
    ...Object.entries({ type, ...shared }),
    ...Object.entries(own).map(([key, value]) => [`${type.toLowerCase()}.${key}`, value]),
  ].filter(([, value]) => value !== undefined);
  const attributes = Object.fromEntries(
    entries.map(([key, value]) => [`table.discoverer.${key}`, value]),
  );
  return openDiscovery(attributes, { dialect: "table", env }, registry);
}
const namesOf = async (...args) => (await (await open(...args)).discover()).names;

describe("jdbc on D1", () => {
  const MODE_A = {
    url: "jdbc:d1:METADATA",
    "table-name": "cdc_subscriptions",
    "subscribe-id": "a",
  };
  let miniflare: Miniflare;

  beforeAll(async () => {
    miniflare = new Miniflare({
      modules: true,
      script: "export default {}",
      d1Databases: ["METADATA"],
      cf: false,
    });
    env.METADATA = await miniflare.getD1Database("METADATA");
    await Promise.all([1, 2, 3].map(() => ensureMetadata(env.METADATA)));
    for (const name of ["Farm.Pumps", "farm.fans", "farm.fans", "oops"])
      await addSubscribedTable(env.METADATA, "a", name);
  });
  afterAll(() => miniflare.dispose());

  test("reads one subscribe id, which is only ever a value", async () => {
    const id = "' OR ''='";
    const discovery = await open("JDBC", { ...MODE_A, "subscribe-id": id });
    expect((await discovery.discover()).names).toEqual([]);
    await addSubscribedTable(env.METADATA, id, "lab.t");
    expect((await discovery.discover()).names).toEqual(["lab.t"]);
    expect(await removeSubscribedTable(env.METADATA, id, "lab.t")).toBe(true);
    expect(await listSubscribedTables(env.METADATA, id)).toEqual([]);
    expect(await (await open("jdbc", MODE_A)).discover()).toMatchObject({
      names: ["farm.fans", "farm.pumps"],
      malformed: [{ name: "oops" }],
    });
  });

  test("spaces around an id are ignored, unless a list has that very id", async () => {
    const spaced = { ...MODE_A, "subscribe-id": "a " };
    expect(await namesOf("jdbc", spaced)).toEqual(["farm.fans", "farm.pumps"]);
    await addSubscribedTable(env.METADATA, "a ", "lab.t");
    expect(await namesOf("jdbc", spaced)).toEqual(["lab.t"]);
    await removeSubscribedTable(env.METADATA, "a ", "lab.t");
    const attributes = {
      "table.discoverer.type": "jdbc",
      "table.discoverer.jdbc.url": MODE_A.url,
      "table.discoverer.jdbc.subscribe-id": "a ",
    };
    expect(["a", "a ", "b"].map((id) => metadataUse(attributes, id))).toEqual([
      "certain",
      "certain",
      null,
    ]);
  });

  test("a custom query wins, and its first column counts", async () => {
    expect(
      await namesOf("jdbc", {
        ...MODE_A,
        "subscribe-query": "SELECT 'x.y' AS z, 'a.b' AS \"1\" -- why",
      }),
    ).toEqual(["x.y"]);
  });

  test("survives an outage", async () => {
    const discovery = await open("jdbc", MODE_A);
    await discovery.discover();
    await env.METADATA.exec("ALTER TABLE cdc_subscriptions RENAME TO away");
    await expect(discovery.discover()).rejects.toMatchObject({ code: "DISCOVERY_FAILED" });
    await env.METADATA.exec("ALTER TABLE away RENAME TO cdc_subscriptions");
    expect((await discovery.discover()).names).toHaveLength(2);
  });

  test.for([
    [{ "column-name": "absent" }, {}, /no such column/],
    [{}, { "max-rows": "2" }, /more than 2 rows/],
    [
      {
        "subscribe-query":
          "WITH c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c) SELECT count(*) FROM c",
      },
      {},
      /needs a LIMIT/,
    ],
  ])("fails with %o %o", async ([own, shared, cause]) => {
    await expect(namesOf("jdbc", { ...MODE_A, ...own }, shared)).rejects.toThrow(cause);
  });

  test.for([
    ["subscribe-id", undefined],
    ["subscribe-id", " "],
    ["table-name", undefined],
    ["column-name", "a, b"],
    ["subscribe-query", "DELETE FROM cdc_subscriptions"],
    ["url", "jdbc:d1:CATALOG"],
    ["url", "jdbc:hyperdrive:METADATA"],
    ["url", "jdbc:oracle://me:hunter2@127.0.0.1/d"],
  ])("refuses %s=%s", async ([key, value]) => {
    await expect(open("jdbc", { ...MODE_A, [key]: value })).rejects.toMatchObject({
      code: "INVALID_ATTRIBUTE",
      details: { key: `table.discoverer.jdbc.${key}` },
      message: expect.not.stringContaining("hunter2"),
    });
  });

  test("points out a slip, and an unknown type", async () => {
    expect((await open("jdbc", { ...MODE_A, "colum-name": "x" })).warnings).toEqual([
      expect.stringContaining("column-name"),
    ]);
    await expect(open("zookeeper", {})).rejects.toThrow(/known ones are http, jdbc/);
  });
});

describe.for(["postgresql", "mysql"])("jdbc on a fake %s socket", (scheme) => {
  const own = { url: `jdbc:${scheme}://me:hunter2@127.0.0.1/d`, "subscribe-query": "SELECT 1" };
  const registryOver = (failure) => {
    const socket = () => {
      const fake = new Duplex({ read() {}, write: (_chunk, _encoding, done) => done() });
      if (failure) setTimeout(() => fake.destroy(new Error(failure)));
      return Object.assign(fake, { connect() {}, setNoDelay() {} });
    };
    return createRegistry("discoverer", [
      { identifier: "jdbc", createDiscoverer: () => new JdbcDiscoverer(socket) },
    ]);
  };

  test.for([
    [
      "proxy request failed, cannot connect to the specified address",
      {},
      /private addresses.*Hyperdrive.*Tunnel/,
    ],
    ["hunter2 is wrong", {}, /failed: \(The text is withheld/],
    [null, { "timeout-ms": "50" }, /no answer within 50 ms/],
  ])("explains %s", async ([failure, shared, cause]) => {
    await expect(namesOf("jdbc", own, shared, registryOver(failure))).rejects.toThrow(cause);
  });

  test("needs credentials", async () => {
    await expect(open("jdbc", { ...own, url: `jdbc:${scheme}://me@127.0.0.1/d` })).rejects.toThrow(
      /jdbc\.password/,
    );
  });
});

describe("http", () => {
  const REPLIES = {
    "/list": '["Farm.Pumps", 5]',
    "/tables": '{"tables":["a.b"]}',
    "/null": "null",
    "/huge": " ".repeat(5_000_000),
  };
  const server = createServer((request, response) => {
    if (request.url === "/slow") return;
    if (request.url === "/moved") response.writeHead(302, { location: "/list" });
    else if (request.headers.authorization !== "Bearer t0ken") response.writeHead(401);
    response.end(REPLIES[request.url]);
  });
  const at = (path, token = "t0ken") => ({
    url: `http://127.0.0.1:${server.address().port}${path}`,
    token,
  });
  beforeAll(() => once(server.listen(0, "127.0.0.1"), "listening"));
  afterAll(() => server.close().closeAllConnections());

  test("reads a list", async () => {
    expect(await namesOf("http", at("/list"))).toEqual(["farm.pumps"]);
    expect(await namesOf("http", at("/tables"))).toEqual(["a.b"]);
  });

  test.for([
    ["/list", "wrong", {}, /status 401/],
    ["/moved", "t0ken", {}, /Redirects/],
    ["/null", "t0ken", {}, /not a JSON list/],
    ["/huge", "t0ken", {}, /longer than/],
    ["/slow", "t0ken", { "timeout-ms": "50" }, /no answer/],
    ["/list", "a\nb", {}, /legal HTTP header/],
  ])("fails on %s, case %#", async ([path, token, shared, cause]) => {
    await expect(namesOf("http", at(path, token), shared)).rejects.toThrow(cause);
  });
});
