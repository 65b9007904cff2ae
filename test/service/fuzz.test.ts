/** Sends damaged requests as root. None may get a 5xx, and what was taken must do no harm later. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { BINARY_TYPE } from "../../formats/message.ts";
import {
  mutateBytes,
  mutateText,
  mutateValue,
  pick,
  randomFor,
  SCALE,
  SEED,
  UNDAMAGED,
} from "../fuzz/mutate.ts";
import * as samples from "../fuzz/samples.ts";
import type { Json } from "../support/client.ts";
import { stringifyJson } from "../support/json.ts";
import { type Service, startService } from "../support/service.ts";
import type { Random } from "../unit/tsfile/samples.ts";

const CASES = 12 * SCALE;
const S = "/v1/groups/g/subscriptions/all";
const BACKUP = "00000000-0000-4000-8000-000000000000";
/** Frozen, so that no damage makes it a sink that connects somewhere. */
const SINK = Object.freeze({ sink: "do-nothing-sink" });
const RANGE = { start: "0", end: "100" };
const CURSOR = { databaseId: 1, table: "", region: 0, device: ["root.farm", "d"], through: "1" };
const SELECTION = {
  model: "tree",
  include: { patterns: ["root.**"], prefixes: ["root.f"] },
  exclude: { patterns: [], prefixes: [] },
  range: RANGE,
};

interface Request {
  readonly path: string;
  readonly body?: unknown;
  readonly headers?: Record<string, string>;
}
type Make = (random: Random, round: number) => Request;

let service: Service;
/** What the service itself has handed out. */
let given: { restore: string; receipt: string; id: string; cursor: string; file: string };

const queryOf = (query: unknown): string => `?${new URLSearchParams(Object.entries(query ?? {}))}`;
const inBody =
  (path: string, ...bodies: ((round: number) => unknown)[]): Make =>
  (random, round) => ({
    path,
    body: stringifyJson(mutateValue(random, pick(random, bodies)(round))),
  });
const inQuery =
  (path: string, query: object, body?: string): Make =>
  (random) => ({ path: path + queryOf(mutateValue(random, query)), body });
const inPath =
  (prefix: string, rest: () => string): Make =>
  (random) => {
    const parts = rest().split("/");
    const at = random(parts.length);
    const changed = mutateText(random, parts[at]).slice(0, 1000).toWellFormed();
    return { path: prefix + parts.with(at, encodeURIComponent(changed)).join("/") };
  };
const savedPipe = (round: number) => ({
  name: `restored${round}`,
  dialect: "tree",
  attributes: { source: { path: "root.none.**" }, processor: {}, sink: SINK },
  creator: "root",
  user: "root",
  resolvedAt: 5,
});
const restoreStep =
  (...steps: ((round: number) => unknown)[]): Make =>
  (random, round) =>
    inBody(`/v1/restore/${given.restore}`, ...steps)(random, round);

const TARGETS: [name: string, method: string, make: Make][] = [
  ["JSON tablets", "POST", inBody("/v1/write", () => ({ tablets: samples.TABLETS }))],
  [
    "binary tablets",
    "POST",
    (random) => ({
      path: "/v1/write",
      body: mutateBytes(random, pick(random, samples.BINARY_TABLETS)),
      headers: { "Content-Type": BINARY_TYPE },
    }),
  ],
  ["REST tablets", "POST", inBody("/rest/table/v1/insertTablet", () => samples.REST_TABLE_TABLET)],
  ["REST records", "POST", inBody("/rest/v2/insertRecords", () => samples.REST_RECORDS)],
  [
    "REST queries",
    "POST",
    inBody("/rest/v2/query", () => ({ sql: samples.SQL.tree[1], row_limit: 100 })),
  ],
  [
    "line protocol",
    "POST",
    (random) => ({ path: "/write?db=farm", body: mutateText(random, samples.LINE_PROTOCOL[0]) }),
  ],
  ["InfluxQL", "GET", inQuery("/query", { q: 'CREATE DATABASE "farm"' })],
  [
    "CSV",
    "POST",
    (random) => {
      const { query, text } = pick(random, samples.CSV);
      return { path: `/v1/import${queryOf(query)}`, body: mutateText(random, text) };
    },
  ],
  [
    "import options",
    "POST",
    inQuery(
      "/v1/import",
      {
        ...samples.CSV[2].query,
        encoding: "latin1",
        header: "3",
        skip: "1",
        types: "flow:DOUBLE",
        null: "-",
        time: "time",
      },
      samples.CSV[2].text,
    ),
  ],
  [
    "TsFiles",
    "POST",
    (random) => {
      const at = random(2);
      return {
        path: `/v1/import?database=${["root.db", "db"][at]}`,
        body: mutateBytes(random, samples.TSFILES[at]),
      };
    },
  ],
  [
    "exports",
    "GET",
    inQuery("/v1/export", { path: "root.farm.**", start: "0", end: "2026-01-02T03:04:05Z" }),
  ],
  ...(["tree", "table"] as const).flatMap((dialect) =>
    [0, 1].map((half): [string, string, Make] => [
      `${dialect} ${["queries", "statements"][half]}`,
      "POST",
      (random) => {
        const all = samples.SQL[dialect];
        const sql = pick(
          random,
          all.filter((it) => it.startsWith("SELECT") === (half === 0)),
        );
        return { path: "/v1/sql", body: { dialect, sql: mutateText(random, sql, all) } };
      },
    ]),
  ),
  [
    "replicated changes",
    "POST",
    (random, round) => {
      const change = pick(random, samples.CHANGES);
      const changed = JSON.parse(stringifyJson(mutateValue(random, change)));
      return {
        path: "/v1/replicate",
        body: samples.batchOf([{ kind: change.kind, ...changed }], `s${round}`),
      };
    },
  ],
  ["subscribing", "PUT", inBody(S, () => ({ ordered: false, maxAttempts: 5, from: "earliest" }))],
  ["verdicts", "POST", inBody(`${S}/nack`, () => ({ ids: [given.id], delayMs: 1 }))],
  ["redrives", "POST", inBody(`${S}/parked/redrive`, () => ({ ids: [given.id] }))],
  ["polls", "POST", inBody(`${S}/poll`, () => ({ consumer: "c", maxMessages: 1, leaseMs: 1000 }))],
  [
    "seeks",
    "POST",
    inBody(
      `${S}/seek`,
      () => ({ writtenAt: 5 }),
      () => ({ indexes: { [given.file.split("/")[0]]: 1 } }),
    ),
  ],
  [
    "parked pages",
    "GET",
    (random, round) => inQuery(`${S}/parked`, { after: given.id })(random, round),
  ],
  [
    "tails",
    "POST",
    inBody("/v1/topics/all/tail", () => ({ cursor: given.cursor, maxMessages: 1 })),
  ],
  ["group names", "PUT", inPath("/v1/groups/", () => "h/subscriptions/all")],
  ["receipts", "GET", inPath("/v1/receipts/", () => given.receipt)],
  ["files", "GET", inPath("/v1/files/", () => given.file)],
  ["discovery lists", "PUT", inPath("/v1/discovery/", () => "list/tables/farm.t")],
  [
    "previews",
    "POST",
    inBody(
      "/v1/preview",
      () => ({ dialect: "tree", kind: "pipe", attributes: samples.SOURCE }),
      () => ({ dialect: "table", attributes: { database: "f.*", table: "t|u" } }),
    ),
  ],
  [
    "pipes",
    "PATCH",
    inBody(
      "/v1/pipes/p",
      () => ({ source: samples.SOURCE }),
      ...samples.PROCESSORS.map((processor) => () => ({ processor })),
    ),
  ],
  [
    "digests",
    "POST",
    inBody("/v1/verify/digests", () => ({
      selection: SELECTION,
      names: ["root.farm.**"],
      after: CURSOR,
      parts: 4,
      only: { device: { path: "root.farm.d" }, column: "v_int32" },
    })),
  ],
  ["backups", "POST", inBody("/v1/backup/data", () => ({ after: CURSOR }))],
  [
    "restored data",
    "POST",
    restoreStep(
      () => ({ kind: "changes", changes: samples.CHANGES.slice(0, 3) }),
      () => ({
        kind: "devices",
        database: "farm",
        table: "t",
        devices: [{ tags: ["a"], attributes: [["note", "n"]], time: "1" }],
      }),
    ),
  ],
  [
    "restored definitions",
    "POST",
    restoreStep(
      () => ({ kind: "discovery", subscribeId: "list", tables: ["farm.t"] }),
      (round) => ({
        kind: "topic",
        topic: {
          name: `t${round}`,
          dialect: "tree",
          attributes: { path: "root.**" },
          range: RANGE,
        },
      }),
      (round) => ({ kind: "pipe", pipe: savedPipe(round), number: round }),
    ),
  ],
];

beforeAll(async () => {
  service = await startService();
  const restore = await service.ok("POST", "/v1/restore", {
    backup: BACKUP,
    precision: "ms",
    topics: [],
    pipes: [],
  });
  const { receipt } = await service.write(...samples.TABLETS);
  for (const sql of ["FLUSH", "CREATE TOPIC all", "CREATE ROLE crew"]) await service.tree(sql);
  await service.ok("POST", "/v1/pipes", { name: "p", sink: SINK });
  await service.ok("PUT", S);
  const { messages } = await service.ok("POST", `${S}/poll`, { consumer: "c", waitMs: 10_000 });
  const { cursor } = await service.ok("POST", "/v1/topics/all/tail", {});
  const { files } = await service.ok("GET", "/v1/files");
  const file = files[0].url.split("/").slice(-3).join("/");
  given = { restore: restore.id, receipt, id: messages[0].id, cursor, file };
});
afterAll(() => service.stop());

test("the requests are valid as they stand", async () => {
  for (const dialect of ["tree", "table"] as const)
    for (const sql of samples.SQL[dialect]) await service[dialect](sql);
  for (const [, method, make] of TARGETS) {
    const { path, body, headers } = make(UNDAMAGED, CASES);
    await service.ok(method, path, body, { headers });
  }
});

test.for(TARGETS)("%s", { timeout: 60_000 * SCALE }, async ([, method, make]) => {
  const faults: string[] = [];
  for (let round = 0; round < CASES; round++) {
    const { path, body, headers } = make(randomFor(round), round);
    const logged = service.logs.length;
    const reply = await service.request(method, path, body, { headers });
    if (reply.status < 500) continue;
    const request = `${path} ${stringifyJson(body ?? "")}`.slice(0, 500);
    faults.push(`FUZZ_SEED=${SEED}, case ${round}: ${request} ${service.logs.slice(logged)}`);
  }
  expect(faults.slice(0, 5)).toEqual([]);
});

test("all that was taken can be flushed, read and backed up", {
  timeout: 60_000 * SCALE,
}, async () => {
  for (const sql of ["FLUSH", "COMPACT"])
    for (const run of [service.tree, service.table]) await run(sql);
  for (const path of ["regions", "pipes", "groups", "topics"])
    await service.ok("GET", `/v1/${path}`);
  await service.ok("GET", "/metrics");
  await service.ok("POST", "/v1/backup/definitions");
  let part: Json = { next: null };
  do part = await service.ok("POST", "/v1/backup/data", { after: part.next });
  while (part.next);
  expect(service.logs.filter((line) => /"level":"error"|Uncaught/.test(line))).toEqual([]);
});
