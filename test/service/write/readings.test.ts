import { afterAll, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../../support/service.ts";

let service: Service;
beforeAll(async () => {
  service = await startService();
  const columns =
    "i INT32, l INT64, f FLOAT, d DOUBLE, s STRING, b BOOLEAN, day DATE, t TIMESTAMP, raw BLOB";
  await service.tree(`CREATE ALIGNED TIMESERIES root.r.typed(${columns})`);
});
afterAll(() => service?.stop());

const write = (body: unknown, headers = {}) =>
  service.request("POST", "/v1/write", body, { headers });
const one = (device: string, name: string, value: string) =>
  `{"device":"root.r.${device}","timestamp":1,"measurements":["${name}"],"values":[${value}]}`;

test("a reading needs no types and no time, and its repeat under a key is stored once", async () => {
  const before = await service.now();
  const body = `{"measurements":["rpm","ok","serial","count","none"],"device":"root.r.p1","values":[1450,true,"12",9007199254740993,null]}`;
  const first = await write(body, { "Idempotency-Key": "k" });
  expect(first.body.points).toBe(4);
  await service.advanceClock(50);
  expect((await write(body, { "Idempotency-Key": "k" })).body).toEqual(first.body);
  const { columns, rows } = await service.tree("SELECT rpm, ok, serial, count FROM root.r.p1");
  expect(columns.slice(1).map(({ type }) => type)).toEqual(["DOUBLE", "BOOLEAN", "TEXT", "INT64"]);
  expect(rows).toEqual([[expect.any(Number), 1450, true, "12", 9007199254740993n]]);
  expect(rows[0][0]).toBeGreaterThanOrEqual(before);
});

test.for([
  ["i", "21.0", 21],
  ["i", '"22"', 22],
  ["l", "9007199254740993.0", 9007199254740993n],
  ["l", '"-9223372036854775808"', -(2n ** 63n)],
  ["f", "20.123456789", 20.123457],
  ["d", '"1.5"', 1.5],
  ["s", "1.50", "1.50"],
  ["b", "1", true],
  ["day", '"2026-01-02"', "2026-01-02"],
  ["t", '"1970-01-01T00:00:01Z"', 1000],
  ["raw", '"hi"', "aGk="],
])("the series %s reads %s as its own type", async ([name, value, stored]) => {
  expect((await write(one("typed", name as string, value as string))).status).toBe(200);
  expect((await service.tree(`SELECT ${name} FROM root.r.typed`)).rows).toEqual([[1, stored]]);
});

test.for(
  [
    [one("typed", "i", "20.9"), 'INT32 cannot hold "20.9" exactly. Widen the column: ALTER'],
    [one("typed", "f", "16777217"), 'FLOAT cannot hold "16777217"'],
    [one("typed", "d", "1700000000123456789"), "DOUBLE cannot hold"],
    [one("typed", "d", "true"), '"true" is not a valid DOUBLE'],
    [one("x", "v", "123456789012345678901234567891"), "DOUBLE cannot hold"],
    [one("x", "v", "1").replace("timestamp", "time"), '"time" is not a key of a reading'],
    [one("x", "v", "1,2"), '"root.r.x": There are 1 measurements and 2 values'],
    ['{"measurements":["v"],"values":[1]}', 'needs "device"'],
    ['{"rpm":5}', 'or a reading with "device"'],
    [`[${one("x", "v", "1")},${one("typed", "i", "0.5")}]`, "INT32 cannot hold"],
    [
      `[${one("x", "v", "1")},${one("x", "v", "2")}]`.replaceAll('"timestamp":1,', ""),
      "one would replace the other",
    ],
    [one("x", "v", `"${"x".repeat(2 ** 20)}"`), "at most 1 MiB"],
  ].map(([body, cause]) => ({ body, cause })),
)("refused whole: $cause", async ({ body, cause }) => {
  expect((await write(body)).body.error.message).toContain(cause);
  expect((await service.tree("SELECT v FROM root.r.x")).rows).toEqual([]);
});

test("rows that are left after a TTL keep their own values, under an alias too", async () => {
  await service.tree("CREATE TIMESERIES root.r.aged.v(speed) INT32");
  await service.tree("SET TTL TO root.r.aged.** 3600000");
  const now = await service.now();
  const reading = {
    device: "root.r.aged",
    timestamps: [1, now],
    measurements: ["speed"],
    values: [[0.5], [7]],
  };
  expect((await write(reading)).body).toMatchObject({ points: 1, expiredRows: 1 });
  expect((await service.tree("SELECT v FROM root.r.aged")).rows).toEqual([[now, 7]]);
});

test('"NaN" is a number, and a null time is that of arrival', async () => {
  const before = await service.now();
  await write(one("nan", "v", '"NaN"').replace(":1,", ":null,"));
  const { columns, rows } = await service.tree("SELECT v FROM root.r.nan");
  expect([columns[1].type, rows[0][1], rows[0][0] >= before]).toEqual(["DOUBLE", "NaN", true]);
});
