/** What a fleet of mixed gateways is told, and what its operator finds under rejections. */
import { expect, test } from "vitest";
import type { Json } from "../../support/client.ts";
import { eventually } from "../../support/service.ts";
import { pipe, TABLE } from "../replication/support.ts";
import { useService } from "../sql/support.ts";

const service = useService();
const HOUR_MS = 3_600_000;

const post = async (path: string, body: unknown, key?: string): Promise<Json> =>
  (await service().request("POST", path, body, key ? { headers: { "Idempotency-Key": key } } : {}))
    .body;
const write = (...tablets: unknown[]): Promise<Json> => post("/v1/write", { tablets });
const series = (device: string, timestamps: unknown[], values: unknown[], type = "INT32") => ({
  model: "tree",
  device,
  timestamps,
  columns: [{ name: "v", type, values }],
});
const records = (rows: [device: string, time: unknown, type: string, value: number][]) =>
  post("/rest/v2/insertRecords", {
    devices: rows.map((row) => row[0]),
    timestamps: rows.map((row) => row[1]),
    measurements_list: rows.map(() => ["v"]),
    data_types_list: rows.map((row) => [row[2]]),
    values_list: rows.map((row) => [row[3]]),
    is_aligned: false,
  });
const listed = (prefix: string, expected: object[]): Promise<unknown> =>
  eventually(async () => {
    const { rejections } = await service().ok("GET", "/v1/rejections");
    const own = rejections.filter(({ device }: Json) => device?.startsWith(prefix));
    expect(
      own.sort((a: Json, b: Json) =>
        `${a.device} ${a.route}`.localeCompare(`${b.device} ${b.route}`),
      ),
    ).toMatchObject(expected);
  });

test.for([
  ["INT32", "DOUBLE", 20.5, /Widen the column: ALTER TIMESERIES \S+ SET DATA TYPE DOUBLE$/],
  ["INT32", "INT64", 2 ** 40, /SET DATA TYPE INT64$/],
  ["FLOAT", "INT32", 2 ** 24 + 1, /SET DATA TYPE DOUBLE$/],
  ["INT64", "DOUBLE", 20.5, /integers beyond 2\^53.*another name.*SET DATA TYPE DOUBLE$/],
  ["FLOAT", "INT64", 2n ** 53n + 1n, /exactly. Write it as INT64 under another name.$/],
  ["DOUBLE", "INT64", 2n ** 53n + 1n, /exactly. Write it as INT64 under another name.$/],
] as const)(
  "a series of %s that refuses the %s %s advises %s",
  async ([stored, sent, value, advice]) => {
    const device = `root.advice.${stored}_${sent}`;
    await write(series(device, [1], [20], stored));
    expect((await write(series(device, [2], [value], sent))).error.message).toMatch(advice);
    const sql = `INSERT INTO ${device}(time, v) VALUES (2, ${value})`;
    expect((await post("/v1/sql", { dialect: "tree", sql })).error.message).toMatch(advice);
  },
);

test("the advised statement lets the refused value in", async () => {
  await write(series("root.advice.`a b`.now", [1], [20]));
  const { error } = await write(series("root.advice.`a b`.now", [2], [20.5], "DOUBLE"));
  await post("/write?db=advice", "order,id=a t=20i");
  const { rejected } = await post("/write?db=advice", "order,id=b t=20.5");
  const statements = { tree: error.details.statement, table: /ALTER.*/.exec(rejected[0].cause)[0] };
  expect(statements).toEqual({
    tree: "ALTER TIMESERIES root.advice.`a b`.`now`.v SET DATA TYPE DOUBLE",
    table: 'ALTER TABLE "advice"."order" ALTER COLUMN "t" SET DATA TYPE DOUBLE',
  });
  for (const [dialect, sql] of Object.entries(statements)) await service()[dialect](sql);
  await write(series("root.advice.`a b`.now", [2], [20.5], "DOUBLE"));
  await post("/write?db=advice", "order,id=b t=20.5");
  const values = async (result) => (await result).rows.map((row) => row.at(-1));
  expect(await values(service().tree("SELECT * FROM root.advice.**"))).toEqual([20, 20.5]);
  expect(await values(service().table('SELECT t FROM advice."order" ORDER BY id'))).toEqual([
    20, 20.5,
  ]);
});

test("a new series that one write gives as INT32 and as DOUBLE keeps both values", async () => {
  const device = "root.mixed.d";
  await records([
    [device, 1, "INT32", 20],
    [device, 2, "DOUBLE", 20.5],
    [device, 3, "INT32", 21],
  ]);
  expect((await service().tree(`SELECT v FROM ${device}`)).rows).toEqual([
    [1, 20],
    [2, 20.5],
    [3, 21],
  ]);
});

test("a time in nanoseconds is refused on every route, and never becomes the last", async () => {
  const time = 1_767_323_045_006_000_000n;
  const sql = `INSERT INTO root.far.d(time, v) VALUES (${time}, 2)`;
  expect(await write(series("root.far.d", [10 ** 13], [1]))).toMatchObject({ points: 1 });
  for (const reply of [
    await write(series("root.far.d", [1, 10 ** 13 + 1], [2, 2])),
    await post("/v1/sql", { dialect: "tree", sql }),
    await post("/v1/import?precision=ms", `Time,root.far.d.v\n${time},2\n`),
  ]) {
    expect(reply.error).toMatchObject({
      code: "IMPLAUSIBLE_TIME",
      details: { device: "root.far.d" },
    });
  }
  expect(await records([["root.far.d", time, "INT32", 2]])).toMatchObject({ code: 701 });
  expect(await post("/write?db=far&precision=ms", `m v=1 ${time}\nm v=1 5`)).toMatchObject({
    error: expect.stringMatching(/^partial write.*precision=ns/),
    dropped: 1,
  });
  expect((await service().tree("SELECT v FROM root.far.d")).rows).toEqual([[10 ** 13, 1]]);
  const unchecked = await post(
    "/v1/import?precision=ms&checkTimes=false",
    `Time,root.far.d.v\n${time},2\n`,
  );
  expect(unchecked).toMatchObject({ points: 1 });
});

test("milliseconds with no precision are refused, even one to a request", async () => {
  for (const time of [1_700_000_000_000, 1_700_000_010_000]) {
    expect((await post("/write?db=unit", `m v=1 ${time}`)).error).toContain("precision=ms");
  }
});

test("a JSON file whose times are cut may not merge two rows", async () => {
  const send = (...times: number[]): Promise<Json> =>
    post("/v1/import?precision=us", { tablets: [series("root.unit.d", times, [1, 2])] });
  expect((await send(1001, 1002)).error.message).toMatch(/1001 and 1002.*precision=/);
  expect(await send(1001, 2002)).toMatchObject({ points: 2 });
});

test("a dead clock costs only its own rows, which are counted and listed", async () => {
  const now = await service().now();
  await service().tree(`CREATE DATABASE root.ttl WITH TTL=${HOUR_MS}, DATA_REGION_GROUP_NUM=2`);
  await write(series("root.ttl.dead", [now], [0]));
  const tablets = [
    series("root.ttl.dead", [1, 2], [0.5, 2], "DOUBLE"),
    series("root.ttl.live", [3, now], [3, 4]),
  ];
  const first = await post("/v1/write", { tablets }, "dead clock");
  expect(first).toMatchObject({ points: 1, expiredRows: 3 });
  expect(await post("/v1/write", { tablets }, "dead clock")).toEqual(first);
  expect(await write(series("root.ttl.dead", [4], [1]))).toMatchObject({
    points: 0,
    expiredRows: 1,
  });
  expect(
    await records([
      ["root.ttl.dead", 5, "INT32", 1],
      ["root.ttl.live", now + 1, "INT32", 5],
    ]),
  ).toMatchObject({ code: 200, expiredRows: 1 });
  const sql = `INSERT INTO root.ttl.live(time, v) VALUES (6, 1), (${now + 2}, 6)`;
  expect(await post("/v1/sql", { dialect: "tree", sql })).toMatchObject({ expiredRows: 1 });
  const { rows } = await service().tree("SELECT v FROM root.ttl.live");
  expect(rows.map((row) => row[1])).toEqual([4, 5, 6]);
  await listed("root.ttl.dead", [
    { code: "OUTSIDE_TTL", route: "/rest/v2/insertRecords", count: 1, expiredRows: 1 },
    { code: "OUTSIDE_TTL", route: "/v1/write", count: 2, expiredRows: 3 },
  ]);
  const { error } = await write(series("root.ttl.live", [1, now, now], [1, 1, 1.5], "DOUBLE"));
  expect(error.details).toMatchObject({ row: 2 });
});

test("imports and pipes leave out expired rows too", async () => {
  const now = await service().now();
  await service().table(`CREATE DATABASE brief WITH (TTL=${HOUR_MS})`);
  const lines = `m,id=dead v=1 1\nm,id=live v=2 ${now}\n`;
  expect(await post("/v1/import?database=brief&precision=ms", lines)).toMatchObject({
    points: 1,
    expiredRows: 1,
  });
  const { reaches } = await pipe(
    service(),
    "copy",
    { ...TABLE, "database-name": "long" },
    { sink: "write-back-sink" },
  );
  const processor = { processor: "rename-database-processor", "new-db-name": "brief" };
  await service().ok("PATCH", "/v1/pipes/copy", { processor });
  await post("/write?db=long&precision=ms", `m,id=dead v=3 1\nm,id=piped v=4 ${now}`);
  await reaches({ remainingEvents: 0, parked: 0 });
  expect((await service().table("SELECT id FROM brief.m")).rows).toEqual([["live"], ["piped"]]);
  await listed("brief.", [
    { device: "brief.m,id=dead", route: "/v1/import" },
    { device: "brief.m,id=dead", route: "write-back-sink" },
  ]);
});

test("rejections name their device, and repeats are counted", async () => {
  for (const value of [0.5, 1.5, 2.5]) await records([["root.fleet.noisy", 1, "INT32", value]]);
  await write(series("root.fleet.quiet", [1], ["x"]));
  await listed("root.fleet.", [
    { device: "root.fleet.noisy", column: "v", count: 3, message: expect.stringContaining("2.5") },
    { device: "root.fleet.quiet", count: 1 },
  ]);
  await post("/write?db=fleet", "m,id=a t=20i");
  await post("/write?db=fleet", "m,id=b t=20.5\nm,id=c t=1.5\nm,id=b t=21.5");
  const sql = "INSERT INTO fleet.m(time, t, id) VALUES (1, 1, 'a'), (1, 0.5, 'd')";
  await post("/v1/sql", { dialect: "table", sql });
  await post("/v1/import?database=fleet&table=m", "time,id,t\n1,e,0.5");
  await listed("fleet.", [
    { device: "fleet.m,id=b", badLines: 2 },
    { device: "fleet.m,id=c", badLines: 1 },
    { device: "fleet.m,id=d", code: "TYPE_MISMATCH" },
    { device: "fleet.m,id=e", column: "t" },
  ]);
});

const pumps = (timestamps: unknown[], values: unknown[]) => ({
  timestamps,
  columns: [
    { name: "v", type: "INT32", values },
    { name: "ID", type: "STRING", category: "TAG", values: ["a", "b", "c"] },
  ],
  model: "table",
  database: "cells",
  table: "m",
});

test.for([
  ["a JSON cell above its tags", "/v1/write", { tablets: [pumps([1, 2, 3], [1, "x", 0.5])] }],
  ["a missing time", "/v1/write", { tablets: [pumps([1, null, 3], [1, 2, 3])] }],
  ["a CSV cell", "/v1/import?database=cells&table=m&tags=id", "time,v(INT32),id\n1,1,a\n2,x,b"],
  ["a CSV time", "/v1/import?database=cells&table=m", "time,v,id\n1,1,a\nnoon,2,b"],
  [
    "a cell of annotated CSV",
    "/v1/import?database=cells",
    "#datatype,string,long,dateTime:RFC3339,double,string,string,string\n" +
      ",result,table,_time,_value,_field,_measurement,id\n,,0,2026-01-02T00:00:00Z,x,v,m,b",
  ],
  ["a line of a file", "/v1/import?database=cells", "m,id=a v=1\nm,id=b v=x"],
  [
    "a cell by device",
    "/v1/import",
    "Time,Device,v(INT32)\n1,root.c.a,1\n1,root.c.b,x",
    "root.c.b",
  ],
  ["a cell by time", "/v1/import", "Time,root.c.a.v,root.c.b.v(INT32)\n1,1,x", "root.c.b"],
  ["a time of one device", "/v1/import?device=root.c.b", "time,v\n1,1\nnoon,2", "root.c.b"],
] as const)("the refusal of %s names the device", async ([, path, body, device]) => {
  const { error } = await post(path, body);
  expect(error.details.device, error.message).toBe(device ?? "cells.m,id=b");
});

test("a bad cell in IoTDB's table tablet is listed under its device", async () => {
  const reply = await post("/rest/table/v1/insertTablet", {
    database: "rows",
    table: "m",
    column_names: ["v", "id"],
    column_categories: ["FIELD", "TAG"],
    data_types: ["INT32", "STRING"],
    timestamps: [1, 2],
    values: [
      [1, "a"],
      [0.5, "b"],
    ],
  });
  expect(reply.code).toBe(606);
  await listed("rows.", [{ device: "rows.m,id=b", column: "v" }]);
});
