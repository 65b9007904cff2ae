/** An IoTDB, and for each test an empty Headrace with a gateway that it can reach. */
import { afterAll, afterEach, beforeAll, beforeEach, expect } from "vitest";
import { type Gateway, startGateway } from "../../../cli/gateway/gateway.ts";
import { eventually } from "../../support/service.ts";
import { differenceOf } from "../sql/compare.ts";
import {
  type Cell,
  type Engine,
  execute,
  type Question,
  type Result,
} from "../sql/engines/engine.ts";
import { startHeadrace } from "../sql/engines/headrace.ts";
import { connectIotdb } from "../sql/engines/peers.ts";
import type { SharedIotdb } from "../support/iotdb.ts";
import { freePort } from "../support/tools.ts";
import { startTap, type Tap } from "./tap.ts";

export const PIPE_MS = 90_000;

export const pair = {} as {
  server: SharedIotdb & { stop?(): Promise<void> };
  iotdb: Engine;
  headrace: Awaited<ReturnType<typeof startHeadrace>>;
  gateway: Gateway;
  tap: Tap;
};

let gatewayPort: number;

export async function openGateway(): Promise<void> {
  const { url } = pair.headrace.service;
  pair.gateway = await startGateway({ url, host: "127.0.0.1", thriftPort: gatewayPort });
}

/** `cleanUp` leaves IoTDB as the next test needs it. */
export function startPair(
  start: () => Promise<typeof pair.server>,
  cleanUp: () => Promise<void>,
): void {
  beforeAll(async () => {
    pair.server = await start();
    pair.iotdb = await connectIotdb(pair.server.thriftPort);
  });
  beforeEach(async () => {
    [pair.headrace, gatewayPort] = [await startHeadrace(), await freePort()];
    await openGateway();
    pair.tap = await startTap(gatewayPort);
    await pair.server.admit(pair.tap.port);
  });
  afterEach(async () => {
    await cleanUp();
    pair.tap.close();
    await pair.gateway.stop();
    await pair.headrace.stop();
  }, PIPE_MS);
  afterAll(async () => {
    await pair.iotdb?.stop();
    await pair.server?.stop?.();
  });
}

/** A database stands for the table dialect, in which `""` is none. */
function questionsOf(script: string, database?: string): Question[] {
  const dialect = database === undefined ? "tree" : "table";
  return script
    .trim()
    .split(/\s*\n\s*/)
    .map((sql) => ({ dialect, sql, database: database || undefined }));
}

/** One statement a line. Gives the rows of the last. */
export async function run(engine: Engine, script: string, database?: string) {
  let rows: unknown[][] = [];
  for (const question of questionsOf(script, database))
    ({ rows } = await execute(engine, question));
  return rows;
}

export const atIotdb = (script: string, database?: string) => run(pair.iotdb, script, database);
export const atHeadrace = (script: string, database?: string) =>
  run(pair.headrace, script, database);

export function pipeSql(name: string, source = "", sink = ""): string {
  const to = [`'node-urls'='127.0.0.1:${pair.tap.port}'`, sink].filter(Boolean);
  return `CREATE PIPE ${name} ${source && `WITH SOURCE (${source})`} WITH SINK (${to})`;
}

/** A series' tags are listed in no particular order. */
function withSortedTags({ columns, rows }: Result): Result {
  const sorted = (cell: Cell): Cell =>
    typeof cell === "string" && cell.startsWith('{"')
      ? JSON.stringify(Object.fromEntries(Object.entries(JSON.parse(cell)).sort()))
      : cell;
  return { columns, rows: rows.map((row) => row.map(sorted)) };
}

/** Waits until both give the same to each query. One that starts with `!` has no rows, and any other some. */
export async function expectSame(script: string, database?: string): Promise<void> {
  for (const { sql, ...rest } of questionsOf(script, database)) {
    const question = { ...rest, sql: sql.replace(/^!/, "") };
    await eventually(async () => {
      const [theirs, ours] = [
        withSortedTags(await execute(pair.iotdb, question)),
        withSortedTags(await execute(pair.headrace, question)),
      ];
      const difference = differenceOf(theirs, ours, { isOrdered: false, hasLooseColumns: true });
      expect(difference && `${difference} ${JSON.stringify(await rejections())}`, sql).toBeFalsy();
      expect(theirs.rows.length === 0, sql).toBe(sql.startsWith("!"));
    }, PIPE_MS);
  }
}

export async function rejections(): Promise<{ code: string; message: string }[]> {
  const listed = await pair.headrace.service.ok("GET", "/v1/rejections");
  return listed.rejections.map(({ code, message }) => ({ code, message }));
}

export async function dropPipes(): Promise<void> {
  for (const database of [undefined, ""]) {
    for (const [name] of await atIotdb("SHOW PIPES", database))
      await atIotdb(`DROP PIPE IF EXISTS ${name}`, database);
  }
}
