import { afterAll, beforeAll, expect, test } from "vitest";
import { type Service, startService } from "../support/service.ts";

// In microseconds, since the plugin's times are milliseconds whatever the precision.
let service: Service;
beforeAll(async () => {
  service = await startService({ vars: { HEADRACE_TIMESTAMP_PRECISION: "us" } });
  await service.tree(`INSERT INTO root.farm.p1(time, rpm, ok, note) VALUES
    (1000000, 1450, null, 'a'), (2000500, NaN, true, null), (3000000, 1500, false, 'c'), (3000001, 1, true, 'd')`);
  await service.tree("INSERT INTO root.farm.`p.2`(time, rpm) VALUES (1000000, 7)");
});
afterAll(() => service?.stop());

const post = async (path: string, body: unknown, auth?) =>
  (await service.request("POST", path, body, { auth })).body;
const PANEL = {
  expression: ["rpm", "ok", "note"],
  prefixPath: ["root.farm.p1"],
  startTime: 1000,
  endTime: 3000,
  condition: "",
  control: "",
};
const panel = (more = {}, auth?) =>
  post("/grafana/v1/query/expression", { ...PANEL, ...more }, auth);

test("a panel has milliseconds, both ends, and no cell that would crash the plugin", async () => {
  expect(await panel()).toEqual({
    expressions: ["root.farm.p1.rpm", "root.farm.p1.ok", "root.farm.p1.note"],
    columnNames: null,
    timestamps: [1000, 2000, 3000],
    values: [
      [1450, null, 1500],
      [null, 1, 0],
      ["a", "", "c"],
    ],
  });
});

test("version 2 has its own keys", async () => {
  const body = {
    expression: ["ok"],
    prefix_path: ["root.farm.p1"],
    start_time: 2000,
    end_time: 3000,
  };
  expect(await post("/grafana/v2/query/expression", body)).toMatchObject({
    data_types: ["BOOLEAN"],
    timestamps: [2000, 3000],
    values: [[true, false]],
  });
});

test("nodes and variables", async () => {
  expect(await post("/grafana/v1/node", ["root"])).toEqual(["farm"]);
  expect((await post("/grafana/v2/node", ["root", "farm"])).sort()).toEqual(["`p.2`", "p1"]);
  expect(await post("/grafana/v1/node", ["root", "farm", "`p.2`"])).toEqual(["rpm"]);
  expect(await post("/grafana/v1/variable", { sql: "show devices root.*.p1" })).toEqual([
    "root.farm.p1",
  ]);
  expect(await post("/grafana/v2/variable", { sql: "select note, ok from root.farm.p1" })).toEqual([
    "a",
    "c",
    "d",
  ]);
  expect(await post("/grafana/v1/variable", { sql: "select absent from root.farm.p1" })).toEqual(
    [],
  );
});

test("fastLastQuery takes the nodes of one path, and keeps the precision", async () => {
  expect(await post("/rest/v2/fastLastQuery", { prefix_paths: ["root", "farm", "`p.2`"] })).toEqual(
    {
      expressions: ["Timeseries", "Value", "DataType"],
      column_names: null,
      data_types: ["TEXT", "TEXT", "TEXT"],
      timestamps: [1000000],
      values: [["root.farm.`p.2`.rpm"], ["7.0"], ["DOUBLE"]],
    },
  );
  expect(await post("/rest/v2/fastLastQuery", { prefix_paths: ["root", "none"] })).toMatchObject({
    values: [],
  });
  expect(await post("/rest/v2/fastLastQuery", { prefix_paths: ["root", "a where"] })).toMatchObject(
    { code: 509 },
  );
});

test("a dashboard changes nothing", async () => {
  const refusal = { code: 305, message: expect.stringContaining("Only a SELECT") };
  expect(await post("/grafana/v1/variable", { sql: "DELETE DATABASE root.farm" })).toEqual(refusal);
  expect(await panel({ expression: ["rpm INTO root.copy.d(rpm)"] })).toEqual(refusal);
  expect(await post("/grafana/v1/node", [])).toEqual(["farm"]);
});

test("errors have a code and a message, and a user sees only what it may read", async () => {
  expect(await service.ok("GET", "/grafana/v1/login")).toEqual({
    code: 200,
    message: "SUCCESS_STATUS",
  });
  const auth = { user: "viewer", password: "a long password" };
  expect((await service.request("GET", "/grafana/v1/login", undefined, { auth })).body).toEqual({
    code: 801,
    message: "WRONG_LOGIN_PASSWORD",
  });
  expect(await panel({ control: "nonsense" })).toMatchObject({ code: 700 });
  expect(await panel({ prefixPath: [] })).toMatchObject({
    message: expect.stringContaining("prefixPath"),
  });
  await service.tree(`CREATE USER viewer '${auth.password}'`);
  await service.tree("GRANT READ ON root.farm.p1.ok TO USER viewer");
  expect(await panel({}, auth)).toMatchObject({ expressions: ["root.farm.p1.ok"] });
  expect(await post("/grafana/v1/node", ["root", "farm"], auth)).toEqual(["p1"]);
  expect(
    (await post("/rest/v2/fastLastQuery", { prefix_paths: ["root"] }, auth)).values[0],
  ).toEqual(["root.farm.p1.ok"]);
});
