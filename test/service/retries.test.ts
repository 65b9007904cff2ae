/** A request that failed half-way is repeated. Whatever the repeat answers must be wholly true. */
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../support/service.ts";
import { eventsOf, point, sinkTo, storyOf } from "./pipes/support.ts";

let service: Service;
let recorder: Recorder;
beforeAll(async () => {
  [service, recorder] = await Promise.all([startService(), startRecorder()]);
});
afterEach(() => service.clearFaults());
afterAll(() => Promise.all([service?.stop(), recorder?.stop()]));

const keyed = (dialect, sql, key = sql) =>
  service.request("POST", "/v1/sql", { dialect, sql }, { headers: { "Idempotency-Key": key } });
const failOnce = (className, method) =>
  service.failRpc({ className, method, kind: "retryable", times: 1 });
const statusOf = async (...request) => (await service.request(...request)).status;

test.for([
  ["tree", "DELETE TIMESERIES root.a.d.*"],
  ["tree", "DROP DATABASE root.a"],
  ["table", "ALTER TABLE a.t DROP COLUMN v"],
  ["table", "DROP TABLE a.t"],
  ["table", "DROP DATABASE a"],
])("under its key, %s %s is done once", async ([dialect, sql]) => {
  const write = (time) =>
    service.write(
      dialect === "tree"
        ? point("root.a.d", time, time)
        : {
            model: "table",
            database: "a",
            table: "t",
            timestamps: [time],
            columns: [{ name: "v", type: "INT32", category: "FIELD", values: [time] }],
          },
    );
  await write(1);
  expect((await keyed(dialect, sql)).status).toBe(200);
  expect((await keyed(dialect, sql)).status).toBe(200);
  await write(2);
  expect((await keyed(dialect, sql)).status).toBe(200);
  const select =
    dialect === "tree" ? "SELECT s FROM root.a.d" : "SELECT time, v FROM a.t WHERE v > 0";
  expect((await service[dialect](select)).rows).toEqual([[2, 2]]);
});

test("a refused statement frees its key, and one that was done keeps it", async () => {
  expect((await keyed("table", "DROP DATABASE absent", "k")).status).toBe(404);
  expect((await keyed("table", "CREATE DATABASE present", "k")).status).toBe(200);
  expect((await keyed("table", "CREATE DATABASE present", "k")).status).toBe(200);
  expect((await keyed("table", "DROP DATABASE present", "k")).body.error.code).toBe(
    "IDEMPOTENCY_CONFLICT",
  );
});

test.for([
  [true, 200],
  [false, 409],
])(
  "a pipe that a repeat finds, with ifNotExists %s, gets every later write",
  async ([ifNotExists, status]) => {
    const name = `found_${status}`;
    await service.write(point(`root.${name}.d`, 1, 1));
    const source = { path: `root.${name}.**`, "history.enable": "false" };
    const create = [
      "POST",
      "/v1/pipes",
      { name, ifNotExists, source, sink: sinkTo(recorder, name) },
    ];
    await failOnce("Catalog", "putReader");
    expect(await statusOf(...create)).toBe(503);
    expect(await statusOf(...create)).toBe(status);
    await service.write(point(`root.${name}.d`, 2, 2));
    await eventually(() => expect(storyOf(eventsOf(recorder, name))).toEqual(["2=2"]));
  },
);

test("a pipe that a repeated drop cannot find has let go of the log", async () => {
  await service.write(point("root.gone.d", 1, 1));
  await service.ok("POST", "/v1/pipes", { name: "gone", sink: sinkTo(recorder, "gone") });
  await failOnce("Catalog", "removeReader");
  expect(await statusOf("DELETE", "/v1/pipes/gone")).toBe(503);
  expect(await statusOf("DELETE", "/v1/pipes/gone")).toBe(404);
  const { regions } = await service.ok("GET", "/v1/regions");
  expect(regions.flatMap(({ heldBy }) => heldBy.map(({ name }) => name))).not.toContain("gone");
});

test("a subscription that a repeated drop cannot find has let go of its topic", async () => {
  const path = "/v1/groups/g/subscriptions/left";
  await service.tree("CREATE TOPIC left");
  await service.ok("PUT", path);
  await failOnce("Catalog", "removeReader");
  expect(await statusOf("DELETE", path)).toBe(503);
  expect(await statusOf("DELETE", path)).toBe(404);
  await service.tree("DROP TOPIC left");
  expect((await service.tree("SHOW TOPICS")).rows).toEqual([]);
});
