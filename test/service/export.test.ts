import { afterAll, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../support/service.ts";

let service: Service;
beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_TIMESTAMP_PRECISION_CHECK_ENABLED: "false" } });
  const device = (name, timestamps, ...columns) => ({
    model: "tree",
    device: `root.farm.${name}`,
    timestamps,
    columns,
  });
  await service.write(
    device(
      "p1",
      [10, 30],
      { name: "rpm", type: "INT32", values: [1, 3] },
      { name: "note", type: "TEXT", values: ["=A1", null] },
    ),
    device("p2", [20, 30], { name: "rpm", type: "DOUBLE", values: [2.5, 3.5] }),
  );
});
afterAll(() => service.stop());

const get = (query, options) => service.request("GET", `/v1/export?${query}`, undefined, options);
const csv = async (query, options) => (await get(query, options)).body;

test.for([
  [
    "database=root.farm&times=integer",
    'Time,root.farm.p1.note(TEXT),root.farm.p1.rpm(INT32),root.farm.p2.rpm(DOUBLE)\n10,"\'=A1",1,\n20,,,2.5\n30,,3,3.5\n',
  ],
  [
    "path=root.farm.*.rpm&layout=device&times=integer&start=20",
    "Time,Device,rpm(INT32),rpm(DOUBLE)\n30,root.farm.p1,3,\n20,root.farm.p2,,2.5\n30,root.farm.p2,,3.5\n",
  ],
  [
    "device=root.farm.p2&types=false&end=1970-01-01T01:00:00.020+01:00",
    "Time,root.farm.p2.rpm\n1970-01-01T00:00:00.020Z,2.5\n",
  ],
  ["device=root.farm.p2&start=99", "Time,root.farm.p2.rpm(DOUBLE)\n"],
])("?%s", async ([query, expected]) => {
  expect(await csv(query)).toBe(expected);
});

const VALUES = {
  BOOLEAN: [true, false, null, true],
  INT32: [-2147483648, 0, null, 1],
  INT64: [2n ** 63n - 1n, -(2n ** 63n), null, 0],
  FLOAT: [0.1, "NaN", null, "-Infinity"],
  DOUBLE: [5e-324, "Infinity", null, 1.2345678901234567e19],
  TEXT: ["", 'a,"b"\r\nc', null, "null"],
  STRING: ["-1", " x\\,y", null, "C:\\new"],
  TIMESTAMP: [-1, 2n ** 63n - 1n, null, 1_767_323_045],
  DATE: ["1000-01-01", "9999-12-31", null, "2026-01-02"],
  BLOB: ["", "AP8=", null, "MHg="],
};
const timestamps = [-(2n ** 63n) + 1n, 0, 1_767_323_045_006, 2n ** 63n - 1n];
const fields = (odd) => [
  ...Object.entries(VALUES).map(([type, values]) => ({ name: `v_${type}`, type, values })),
  { name: odd, type: "DOUBLE", values: [1, 2, 3, 4] },
];

test.for(["time", "device", "table"])("the layout by %s imports back unchanged", async (layout) => {
  const isTable = layout === "table";
  const database = isTable ? "back" : `root.back_${layout}`;
  const sql = (text) => (isTable ? service.table(text, database) : service.tree(text));
  const select = isTable ? "SELECT * FROM t" : `SELECT * FROM ${database}.**`;
  const labels = [
    { name: "id", type: "STRING", category: "TAG", values: ["", null, "@a", "007"] },
    { name: "model", type: "STRING", category: "ATTRIBUTE", values: ["m", null, "", "n"] },
  ];
  await service.write(
    isTable
      ? {
          model: "table",
          database,
          table: "t",
          timestamps,
          columns: [...labels, ...fields("=odd, (name)")],
        }
      : {
          model: "tree",
          device: `${database}.\`a,b\``,
          timestamps,
          columns: fields("`=odd, (name)`"),
        },
  );
  await sql("FLUSH");
  const zero = `INSERT INTO ${isTable ? "t" : `${database}.\`a,b\``}(time, v_DOUBLE) VALUES (5, -0.0)`;
  await sql(zero);
  const before = await sql(select);
  const target = isTable ? "database=back&table=t" : "";
  const query = target || `database=${database}&layout=${layout}`;
  const file = await csv(query);
  expect(file).toContain(",-0.0,");
  await sql(`DROP DATABASE ${database}`);
  await service.ok("POST", `/v1/import?${target}`, file);
  expect(await sql(select)).toEqual(before);
  expect(await csv(query)).toBe(file);
});

test("a table is exported from every region, without what was deleted", async () => {
  await service.table("CREATE DATABASE wide WITH (DATA_REGION_GROUP_NUM=3)");
  const lines = Array.from({ length: 30_000 }, (_, row) => `${row},"d${row % 10}",${row}`);
  await service.ok("POST", "/v1/import?database=wide&table=t", `time,id,v\n${lines.join("\n")}`);
  await service.table("FLUSH");
  await service.table("DELETE FROM t WHERE time < 100", "wide");
  const [header, ...rest] = (await csv("database=wide&table=t&times=integer")).trim().split("\n");
  expect(header).toBe("time,id(STRING TAG),v(DOUBLE FIELD)");
  expect(rest.sort()).toEqual(lines.slice(100).sort());

  // A new isolate has none of the files in its cache.
  await service.restart();
  await service.failR2({ operation: "get", times: 99 });
  const broken = await csv("database=wide&table=t");
  await service.clearFaults();
  expect(broken).toMatch(/\n"The export failed here[^"]*$/);
});

test("a user gets only what they may read", async () => {
  const auth = { user: "reader", password: "secret" };
  await service.tree("CREATE USER reader 'secret'");
  await service.tree("GRANT READ_DATA ON root.farm.p1.note TO USER reader");
  expect(await csv("path=root.**&times=integer", { auth })).toBe(
    'Time,root.farm.p1.note(TEXT)\n10,"\'=A1"\n',
  );
  expect((await get("device=root.farm.p2", { auth })).status).toBe(404);
  expect((await get("database=wide&table=t", { auth })).status).toBe(403);
});

test.for([
  ["", 400],
  ["table=t", 400],
  ["database=root.farm&start=yesterday", 400],
  ["database=none&table=t", 404],
])("?%s gets %i", async ([query, status]) => {
  expect((await get(query)).status).toBe(status);
});

test("the API's description has the options", async () => {
  const { paths } = await service.ok("GET", "/openapi.json");
  expect(paths["/v1/import"].post.parameters).toContainEqual(
    expect.objectContaining({ name: "timezone", required: false }),
  );
});
