import { json } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { WebSocket } from "ws";
import { readWorkerConfig } from "../../../cli/serve/config.ts";
import { type Service, startService } from "../../support/service.ts";
import { drain, regionOf, series, stored, subscribe } from "../write/support.ts";

// What a release finds after a rollback. Each mark is taken back, as deploying the newer release
// again would, and then nothing may have been lost.

let service: Service;
let subscription: string;
let region: { className: string; name: string };
beforeAll(async () => {
  service = await startService();
  subscription = await subscribe(service, "root.a");
  await service.write(series("root.a.d", [1]));
  await service.tree("FLUSH");
  region = { className: "Region", name: (await regionOf(service, "root.a")).region };
});
afterAll(() => service?.stop());

const write = (headers = {}) =>
  service.request("POST", "/v1/write", { tablets: [series("root.a.d", [2])] }, { headers });
const refusal = {
  status: 503,
  body: {
    error: {
      code: "NEWER_FORMAT",
      retryable: true,
      message: expect.stringMatching(/^(An?|The) .* has format \d+, from a newer release/),
    },
  },
};

function openSocket(path: string): Promise<{ status: number; body?: unknown }> {
  const socket = new WebSocket(
    `${service.url.replace("http", "ws")}${path}`,
    ["mqtt", "headrace.v1"],
    { auth: "root:root" },
  );
  return new Promise((resolve) => {
    socket.on("open", () => {
      socket.terminate();
      resolve({ status: 200 });
    });
    socket.on("unexpected-response", async (_, reply) =>
      resolve({ status: reply.statusCode, body: await json(reply) }),
    );
  });
}

test("no class of object starts on a newer release's storage", async () => {
  const discovering = `CREATE TOPIC listed WITH ('table.discoverer.type'='jdbc',
    'table.discoverer.jdbc.url'='jdbc:d1:METADATA',
    'table.discoverer.jdbc.subscribe-query'='SELECT 1 WHERE 0')`;
  await service.tree(discovering);
  const uses = {
    Catalog: () => service.request("GET", "/v1/topics"),
    Accounts: () => service.request("GET", "/v1/tokens"),
    Region: write,
    KeyShard: () => write({ "Idempotency-Key": "k" }),
    PipeRegistry: () => service.request("GET", "/v1/pipes"),
    PipeTask: () => service.request("GET", "/v1/pipes/p/parked"),
    ConsumerGroup: () => service.request("PUT", subscription, { ordered: true }),
    CommitState: () => service.request("GET", `${subscription}/parked`),
    Discovery: () => service.request("GET", "/v1/discovery"),
    Rejections: () => service.request("GET", "/v1/rejections"),
    MqttHub: () => openSocket("/mqtt"),
    GatewayHub: () => service.request("GET", "/v1/connections"),
    WriteHub: () => openSocket("/v1/write/stream"),
  };
  await service.tree("CREATE PIPE p WITH SINK ('sink'='do-nothing-sink')");
  for (const { class_name: className } of readWorkerConfig().durable_objects.bindings) {
    expect((await uses[className]()).status, className).toBe(200);
    const mark = async (format) => {
      for (const object of service.objects(className))
        await service.putValue(object, "format", format);
      await service.evict(className);
    };
    await mark(2);
    expect.soft(await uses[className](), className).toMatchObject(refusal);
    await mark(1);
  }
});

const catalog = () => service.objects("Catalog")[0];
const MIGRATE = "INSERT INTO __drizzle_migrations (hash, created_at) VALUES ('later', 9e15)";
const UNMIGRATE = "DELETE FROM __drizzle_migrations WHERE hash = 'later'";
const fileFormat = (format) =>
  `UPDATE file_state SET state = json_set(state, '$.format', ${format})`;

test.for([
  { form: "a region's tables", in: () => region, mark: MIGRATE, unmark: UNMIGRATE },
  { form: "the catalog's tables", in: catalog, mark: MIGRATE, unmark: UNMIGRATE },
  { form: "the index of files", in: () => region, mark: fileFormat(2), unmark: fileFormat(1) },
])("a newer format of $form is refused", async ({ in: object, mark, unmark }) => {
  await service.objectSql(object(), mark);
  await service.evict();
  const body = { dialect: "tree", sql: "DELETE FROM root.a.d.v WHERE time = 99" };
  expect(await service.request("POST", "/v1/sql", body)).toMatchObject(refusal);
  await service.objectSql(object(), unmark);
  await service.evict();
});

test("a document of a newer release is refused", async () => {
  await service.putValue(region, "first-index", { format: 3, value: "unknown" });
  await service.evict();
  expect(await write()).toMatchObject(refusal);
  await service.putValue(region, "first-index", { format: 1, value: 1 });
});

test("D1 tables of a newer release are refused, and hold up no data", async () => {
  await service.d1Sql("INSERT INTO headrace_migrations VALUES ('m9999')");
  await service.restart();
  expect(await service.request("PUT", "/v1/discovery/a/tables/b.c")).toMatchObject(refusal);
  expect(await service.d1Sql("SELECT * FROM cdc_subscriptions")).toEqual([]);
  expect(await stored(service, "root.a.d")).toEqual([
    [1, 1],
    [2, 2],
  ]);
  expect(new Set((await drain(service, subscription)).map(([time]) => time))).toEqual(
    new Set([1, 2]),
  );
});
