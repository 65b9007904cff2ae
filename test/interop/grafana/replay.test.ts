/** Grafana cannot be installed here, so the requests that its plugin makes go to IoTDB and to Headrace. */
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startGateway } from "../../../cli/gateway/gateway.ts";
import { Client } from "../../support/client.ts";
import { type Service, startService } from "../../support/service.ts";
import { sharedIotdb } from "../support/iotdb.ts";
import { run } from "../support/tools.ts";
import { pythonClient } from "../thrift/clients.ts";

/** A dashboard's range starts at any millisecond. */
const [FROM, TO] = [1_700_000_000_123, 1_700_000_060_123];
const SERIES = "rpm INT32, heat DOUBLE, duty FLOAT, total INT64, ok BOOLEAN, note TEXT";

let service: Service;
let iotdb: Client;
beforeAll(async () => {
  service = await startService();
  iotdb = new Client((await sharedIotdb()).restUrl);
  const statements = ["p1", "p2"].flatMap((name, device) => {
    const rows = Array.from({ length: 70 }, (_, n) => n - 5)
      .filter((n) => n < 20 || n > 32)
      .map(
        (n) =>
          `(${FROM + 1000 * n}, ${100 * device + n}, ${n % 3 ? n / 4 : null}, ${n / 2}, ${n * 1e10}, ${n % 2 === 0}, 'n${n}')`,
      );
    const path = `root.dash.line1.${name}`;
    return [
      `CREATE ALIGNED TIMESERIES ${path}(${SERIES})`,
      `INSERT INTO ${path}(time, rpm, heat, duty, total, ok, note) ALIGNED VALUES ${rows}`,
    ];
  });
  for (const sql of statements) {
    for (const client of [service, iotdb]) {
      expect(await client.ok("POST", "/rest/v2/nonQuery", { sql })).toMatchObject({ code: 200 });
    }
  }
});
afterAll(() => service?.stop());

/** The plugin reads the body, whatever the status. */
function both(method: string, path: string, body?: unknown, auth?) {
  return Promise.all(
    [service, iotdb].map(async (it) => (await it.request(method, path, body, { auth })).body),
  );
}

/** What the plugin makes of a reply: an error, or a field for each expression, in no set order. */
function fieldsOf({ code, message, expressions, timestamps, values }) {
  if (code > 0) return { error: message };
  const fields = (values?.length > 0 ? (expressions ?? []) : []).map((name, at) => {
    const cells = values[at].map((it) => (typeof it === "boolean" ? Number(it) : it));
    return [name, cells.map((it) => (typeof it === "number" ? Number(it.toPrecision(12)) : it))];
  });
  return { times: timestamps ?? [], fields: Object.fromEntries(fields) };
}

function customized(select: string, from = "root.dash.line1.p1", condition = "", control = "") {
  const [expression, prefixPath] = [select.split("; "), from.split("; ")];
  return { expression, prefixPath, startTime: FROM, endTime: TO, condition, control };
}

function dropDown({
  series = "heat",
  aggregate = "",
  interval = "",
  step = "",
  level = "",
  fill = "",
  condition = "",
}) {
  const windows = interval && ` group by([${FROM},${TO}),${interval}${step && `,${step}`})`;
  const control = `${windows}${level && ` ${level}`}${fill && ` fill${fill}`}`;
  return customized(aggregate ? `${aggregate}(${series})` : series, undefined, condition, control);
}

async function expectSamePanel(body) {
  const [ours, theirs] = (await both("POST", "/grafana/v1/query/expression", body)).map(fieldsOf);
  expect(ours).toEqual(theirs);
  expect(Object.keys(ours.fields)).not.toEqual([]);
}

test("Save & test", async () => {
  for (const auth of [undefined, { user: "root", password: "wrong" }, null]) {
    const [ours, theirs] = await both("GET", "/grafana/v1/login", undefined, auth);
    expect(ours).toEqual(theirs);
  }
});

describe("Full Customized", () => {
  const windows = `GROUP BY ([${FROM}, ${TO}), 10s)`;
  test.for([
    ["rpm; heat; duty; total; ok; note"],
    ["*", "root.dash.**"],
    ["rpm", "root.dash.line1.p1; root.dash.line1.p2"],
    ["rpm * 2 + heat AS scaled; abs(heat)"],
    ["rpm", undefined, "rpm > 50 or rpm < -3"],
    ["rpm", undefined, "ok = true", "ORDER BY time DESC LIMIT 5 OFFSET 1"],
    ["heat; rpm", undefined, "", "FILL(PREVIOUS)"],
    ["avg(rpm); max_value(heat)"],
    ["avg(rpm); count(heat)", undefined, "", windows],
    ["avg(rpm)", undefined, "", `${windows} HAVING count(rpm) > 7`],
    ["sum(rpm)", "root.dash.line1.*", "", `${windows}, LEVEL = 2`],
    ["rpm", "root.dash.line1.*", "", "LIMIT 60 ALIGN BY DEVICE"],
    ["last rpm"],
  ])("%s from %s where %s %s", (boxes) => expectSamePanel(customized(...(boxes as [string]))));

  test("a range with no data, and a mistake", async () => {
    const path = "/grafana/v1/query/expression";
    for (const body of [{ ...customized("rpm"), startTime: 1, endTime: 2 }, customized("absent")]) {
      expect((await both("POST", path, body)).map(fieldsOf)).toEqual(
        Array(2).fill({ times: [], fields: {} }),
      );
    }
    const replies = await both("POST", path, customized("rpm", undefined, "rpm >"));
    expect(replies.map(fieldsOf)).toEqual(Array(2).fill({ error: expect.any(String) }));
  });

  test("version 2 is answered key for key", async () => {
    const body = {
      expression: ["rpm", "heat"],
      prefix_path: ["root.dash.line1.p1"],
      start_time: FROM,
      end_time: TO,
    };
    const [ours, theirs] = await both("POST", "/grafana/v2/query/expression", body);
    expect({ ...ours, data_types: null }).toEqual({ ...theirs, data_types: null });
    expect(ours.timestamps).toHaveLength(48);
  });
});

describe("Drop-down List", () => {
  const AGGREGATES =
    "SUM COUNT AVG EXTREME MAX_VALUE MIN_VALUE FIRST_VALUE LAST_VALUE MAX_TIME MIN_TIME";
  test.for([
    {},
    { series: "note", condition: "rpm > 40" },
    ...AGGREGATES.split(" ").flatMap((aggregate) => [{ aggregate }, { aggregate, interval: "5s" }]),
    { aggregate: "AVG", interval: "10s", step: "5s" },
    { aggregate: "COUNT", interval: "10s", level: ",level=1" },
    { aggregate: "AVG", interval: "5s", fill: "(previous)" },
    { aggregate: "AVG", interval: "5s", fill: "(linear)" },
    { aggregate: "AVG", interval: "5s", fill: "(0)" },
  ])("%j", (choices) => expectSamePanel(dropDown(choices)));

  test.for(["root.dash", "root.dash.line1", "root.dash.line1.p1", "root.dash.line1.p1.rpm"])(
    "the children of %s",
    async (path) => {
      for (const version of ["v1", "v2"]) {
        const [ours, theirs] = await both("POST", `/grafana/${version}/node`, path.split("."));
        expect(ours.sort()).toEqual(theirs.sort());
      }
    },
  );
});

test.for([
  "show databases root.dash",
  "show timeseries root.dash.**",
  "show latest timeseries root.dash.**",
  "show devices root.dash.**",
  "show child nodes root.dash.line1",
  "show child paths root.dash.line1",
  "show all ttl",
  "count devices root.dash.**",
  "select note from root.dash.line1.p1 limit 3",
  "select rpm from root.dash.line1.p1 limit 3",
  "select heat from root.dash.line1.p1 limit 3",
])("the variable %s", async (sql) => {
  const [ours, theirs] = await both("POST", "/grafana/v1/variable", { sql });
  // Other tests leave their TTLs in the shared IoTDB.
  expect(ours.sort()).toEqual(
    sql.endsWith("ttl") ? theirs.filter((it) => it === "root.**") : theirs.sort(),
  );
  expect(ours).not.toEqual([]);
});

test("Table Model, which speaks Thrift", async () => {
  const gateway = await startGateway({ url: service.url, host: "127.0.0.1", thriftPort: 0 });
  onTestFinished(() => gateway.stop());
  await service.ok(
    "POST",
    "/write?db=dash&precision=ms",
    [0, 1000, 30_000, 61_000].map((at, n) => `pumps,id=p${n % 2} rpm=${n} ${FROM + at}`).join("\n"),
  );
  const [from, to] = [FROM, TO].map((ms) => new Date(ms).toISOString().replace("Z", "+00:00"));
  const filter = `(time >= ${from} AND time <= ${to})`;
  const statements = [
    `SELECT time, id, rpm FROM pumps WHERE ${filter} ORDER BY time`,
    `SELECT date_bin(30s, time, ${from}) AS time, avg(rpm) AS mean FROM pumps WHERE ${filter} GROUP BY 1 ORDER BY 1`,
    "SELECT DISTINCT id FROM pumps ORDER BY id",
    "SHOW TABLES",
    "DESC pumps",
  ];
  const script = fileURLToPath(new URL("table_mode.py", import.meta.url));
  const output = await run(await pythonClient(), [script, `${gateway.ports.thrift}`, "dash"], {
    input: JSON.stringify(statements),
  });
  expect(JSON.parse(output)).toMatchObject([
    {
      types: ["TIMESTAMP", "STRING", "DOUBLE"],
      rows: [
        [FROM, "p0", 0],
        [FROM + 1000, "p1", 1],
        [FROM + 30_000, "p0", 2],
      ],
    },
    {
      names: ["time", "mean"],
      types: ["TIMESTAMP", "DOUBLE"],
      rows: [
        [FROM, 0.5],
        [FROM + 30_000, 2],
      ],
    },
    { rows: [["p0"], ["p1"]] },
    { rows: [["pumps", "INF"]] },
    {
      rows: [
        ["time", "TIMESTAMP", "TIME"],
        ["id", "STRING", "TAG"],
        ["rpm", "DOUBLE", "FIELD"],
      ],
    },
  ]);
});
