/** The routes that Grafana's IoTDB plugin calls. Each makes one query of the tree dialect. */
import { z } from "@hono/zod-openapi";
import { fail } from "../../core/errors.ts";
import { parsePattern, splitPath } from "../../core/path.ts";
import { collectResult, type ResultSet } from "../../core/result.ts";
import { settingsOf } from "../../core/settings.ts";
import { isQuery } from "../../core/statement.ts";
import { TICKS_PER_MS } from "../../core/time.ts";
import { choicesOf, forPanel } from "../../formats/rest/grafana.ts";
import { restResultJson } from "../../formats/rest/result.ts";
import { execute, parse } from "../../service/sql/execute.ts";
import type { Session } from "../../service/sql/session.ts";
import { errorsAs } from "../http/errors.ts";
import { type App, type Call, jsonResponse, route, zoneOf } from "../http/route.ts";
import { iotdbError } from "../iotdb/errors.ts";

type Version = "v1" | "v2";

const TEXTS = z.array(z.string()).min(1);
const MS = z.union([z.number(), z.bigint().openapi({ type: "integer" })]);
const PANEL = { expression: TEXTS, condition: z.string().nullish(), control: z.string().nullish() };
const PANEL_V1 = z.object({ ...PANEL, prefixPath: TEXTS, startTime: MS, endTime: MS });
const PANEL_V2 = z.object({ ...PANEL, prefix_path: TEXTS, start_time: MS, end_time: MS });
const RESULT = z.looseObject({});
const CHOICES = z.array(z.string());

/** Whoever may edit a dashboard writes these statements, so they change nothing. */
async function query(call: Call<unknown>, sql: string): Promise<ResultSet> {
  const { env, principal, context } = call;
  const { signal } = context.req.raw;
  const session: Session = {
    env,
    principal,
    dialect: "tree",
    zone: zoneOf(call),
    signal,
    warnings: [],
  };
  const statement = parse(sql, undefined, session);
  const writes = "into" in statement && statement.into !== null;
  const stream = isQuery(statement) && !writes && (await execute(statement, session));
  if (!stream)
    fail("INVALID_REQUEST", "Only a SELECT without INTO, a SHOW or a COUNT can be used here.");
  return collectResult(stream);
}

/** Joined as text, as IoTDB does: the condition gets no parentheses, and dashboards may rely on that. */
async function panel(
  call: Call<unknown>,
  { expression, prefixPath, startTime, endTime, condition, control }: z.infer<typeof PANEL_V1>,
  version: Version,
): Promise<Response> {
  const ticksPerMs = TICKS_PER_MS[settingsOf(call.env).precision];
  const [start, end] = [startTime, endTime].map(
    (ms) => BigInt(typeof ms === "number" ? Math.trunc(ms) : ms) * ticksPerMs,
  );
  const filter = `time >= ${start} AND time <= ${end}${condition?.trim() ? ` AND ${condition}` : ""}`;
  const sql = `SELECT ${expression} FROM ${prefixPath} WHERE ${filter} ${control ?? ""}`;
  return jsonResponse(restResultJson(forPanel(await query(call, sql), ticksPerMs), version));
}

async function choices(call: Call<unknown>, sql: string): Promise<string[]> {
  const result = await query(call, sql);
  const isChildren = result.shape === "listing" && result.columns[0].name === "ChildPaths";
  return choicesOf(result).map((it) => (isChildren ? (splitPath(it).at(-1) as string) : it));
}

function versionRoutes(app: App, version: Version): void {
  const at = (name: string): string => `/grafana/${version}/${name}`;
  const status = z.object({ code: z.number(), message: z.string() });
  route(
    app,
    { method: "get", path: at("login"), summary: "Grafana: test the login", reply: status },
    async () => ({ code: 200, message: "SUCCESS_STATUS" }),
  );
  route(
    app,
    {
      method: "post",
      path: at("variable"),
      summary: "Grafana: the values of a variable",
      body: z.object({ sql: z.string() }),
      reply: CHOICES,
    },
    (call) => choices(call, call.body.sql),
  );
  route(
    app,
    {
      method: "post",
      path: at("node"),
      summary: "Grafana: the children of a path, which is given as its nodes",
      body: z.array(z.string()),
      reply: CHOICES,
    },
    (call) => choices(call, `SHOW CHILD PATHS ${call.body.join(".") || "root"}`),
  );
}

export function grafanaRoutes(app: App): void {
  app.use("/grafana/*", errorsAs(iotdbError));
  versionRoutes(app, "v1");
  versionRoutes(app, "v2");
  const spec = { method: "post", summary: "Grafana: a panel's series", reply: RESULT } as const;
  route(app, { ...spec, path: "/grafana/v1/query/expression", body: PANEL_V1 }, (call) =>
    panel(call, call.body, "v1"),
  );
  route(app, { ...spec, path: "/grafana/v2/query/expression", body: PANEL_V2 }, (call) => {
    const { prefix_path: prefixPath, start_time: startTime, end_time: endTime } = call.body;
    return panel(call, { ...call.body, prefixPath, startTime, endTime }, "v2");
  });
  route(
    app,
    {
      method: "post",
      path: "/rest/v2/fastLastQuery",
      summary: "The last value of each series under a path, which is given as its nodes",
      body: z.object({ prefix_paths: TEXTS }),
      reply: RESULT,
    },
    async (call) => {
      const path = parsePattern(call.body.prefix_paths.join(".")).join(".");
      return jsonResponse(restResultJson(await query(call, `SELECT LAST ** FROM ${path}`), "v2"));
    },
  );
}
