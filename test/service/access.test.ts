/**
 * Walks every route that the service describes, aiming each at what the caller has no right to. A
 * route with no requests of its own in `aimed` gets its parameters by name, and an empty body. One
 * that refuses this as malformed fails the walk until it is given some.
 */

import { randomUUID } from "node:crypto";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { encodeBatch } from "../../formats/batch.ts";
import { encodeTablet } from "../../formats/tablet/binary.ts";
import { parseWriteBody } from "../../formats/tablet/json.ts";
import type { Auth, Json, Reply } from "../support/client.ts";
import { parseJson, stringifyJson } from "../support/json.ts";
import { refuseEvents } from "../support/recorder.ts";
import {
  eventually,
  type Recorder,
  type Service,
  startRecorder,
  startService,
} from "../support/service.ts";
import { eventsOf, tableTablet, treeTablet } from "../unit/sinks/support.ts";

interface Probe {
  query?: string;
  body?: unknown;
  /** Over the parameters that every route gets. */
  names?: Record<string, string>;
}

/** Each name and value that is root's alone holds one of these words. */
const SECRETS = /vault|ledger|bullion|classified|hush[a-z]+/g;
const PASSWORD = "a long password";
const PAUPER = { user: "pauper", password: PASSWORD };
const TENANT = { user: "tenant", password: PASSWORD };
const S = "/v1/groups/{group}/subscriptions/{topic}";
const DIALECTS = ["tree", "table"] as const;
const EVER = { start: "-9223372036854775808", end: "9223372036854775807" };

const secrets = (time: number) => [
  treeTablet("root.vault.ledger", { [time]: "classified" }, "TEXT"),
  tableTablet("vault.ledger", "bullion", { [time]: "classified" }, "TEXT"),
];
const homely = (time: number) => [
  treeTablet("root.home.d", { [time]: "homely" }, "TEXT"),
  tableTablet("home.t", "d", { [time]: "homely" }, "TEXT"),
];

const lines = (text: string): string[] => text.trim().split(/\s*[;\n]\s*/);
const IN_BOTH = lines(`
  SHOW DATABASES DETAILS; SHOW TOPICS; SHOW TOPIC hushtree; SHOW SUBSCRIPTIONS; SHOW PIPES
  SHOW PIPE hushpipe; LIST USER; LIST ROLE; LIST USER OF ROLE hushrole; LIST ROLE OF USER hushuser
  LIST PRIVILEGES OF USER hushuser; LIST PRIVILEGES OF ROLE hushrole; FLUSH; COMPACT
  CREATE TOPIC intruder; DROP TOPIC hushspare; DROP SUBSCRIPTION hushtree_hushgroup
  CREATE PIPE intruder ('sink'='do-nothing-sink'); STOP PIPE hushpipe; DROP PIPE hushpipe
  ALTER PIPE hushpipe REPLACE SINK ('sink'='do-nothing-sink')
  CREATE USER intruder '${PASSWORD}'; ALTER USER hushuser SET PASSWORD 'taken over'
  DROP USER hushuser; CREATE ROLE intruder; DROP ROLE hushrole; REVOKE ROLE hushrole FROM hushuser
  GRANT ROLE hushrole TO tenant; GRANT ROLE hushrole TO pauper`);
const STATEMENTS = {
  tree: lines(`
    SELECT * FROM root.**; SELECT LAST * FROM root.**; SELECT count(*) FROM root.**
    SELECT * FROM root.** ALIGN BY DEVICE; SELECT s FROM root.vault.*; SHOW TIMESERIES; SHOW DEVICES
    SHOW ALL TTL; CREATE DATABASE root.intruder; DELETE DATABASE root.vault; DELETE DATABASE root.**
    CREATE TIMESERIES root.vault.x.y INT32; CREATE ALIGNED TIMESERIES root.vault.z(y INT32)
    DELETE TIMESERIES root.vault.**; DELETE TIMESERIES root.*.ledger.s
    DELETE FROM root.vault.**; DELETE FROM root.*.ledger.s; DELETE FROM root.home.no, root.vault.**
    INSERT INTO root.vault.ledger(time, s) VALUES (9, 'x'); INSERT INTO root.intruder.d(s) VALUES (1)
    SET TTL TO root.vault 1; SET TTL TO root.** 1; UNSET TTL FROM root.vault.spare
    ALTER DATABASE root.vault SET PROPERTIES TTL=1; GRANT SYSTEM ON root.** TO USER tenant
    GRANT READ_DATA ON root.vault.** TO USER tenant; GRANT READ_DATA ON root.** TO USER pauper
    REVOKE READ_DATA ON root.vault.** FROM ROLE hushrole`).concat(IN_BOTH),
  table: lines(`
    SELECT * FROM vault.ledger; SELECT count(*) FROM vault.ledger; SHOW TABLES FROM vault
    DESC vault.ledger; SHOW DEVICES FROM vault.ledger; COUNT DEVICES FROM vault.ledger
    CREATE DATABASE intruder; DROP DATABASE vault; ALTER DATABASE vault SET PROPERTIES TTL=1
    CREATE TABLE vault.x (y INT32); DROP TABLE vault.ledger; DELETE FROM vault.ledger
    ALTER TABLE vault.ledger ADD COLUMN y INT32; ALTER TABLE vault.ledger DROP COLUMN v
    ALTER TABLE vault.ledger SET PROPERTIES TTL=1; UPDATE vault.ledger SET note = 'x'
    INSERT INTO vault.ledger(time, id, v) VALUES (9, 'x', 'x'); GRANT SECURITY TO USER tenant
    GRANT SELECT ON DATABASE vault TO USER tenant; GRANT SELECT ON ANY TO USER pauper`).concat(
    IN_BOTH,
  ),
};

let service: Service;
let webhook: Recorder;
let routes: string[];
let names: Record<string, string>;
let aimed: Record<string, Probe[]>;
let untouched: unknown;

const subscription = (group: string, topic: string) => `/v1/groups/${group}/subscriptions/${topic}`;

function poll(path: string, auth?: Auth): Promise<Json[]> {
  const body = { consumer: "c", waitMs: 1000, leaseMs: 600_000, maxMessages: 100 };
  return eventually(async () => {
    const { messages } = await service.ok("POST", `${path}/poll`, body, { auth });
    expect(messages).not.toEqual([]);
    return messages;
  });
}

/** Root's data, files, accounts and readers, with something leased and something parked. */
async function furnish() {
  await service.write(...secrets(1), ...homely(1));
  await service.write(treeTablet("root.vault.hushrefused", { 1: true }, "BOOLEAN"));
  for (const sql of lines(`
    CREATE USER pauper '${PASSWORD}'; CREATE USER tenant '${PASSWORD}'
    CREATE USER hushuser '${PASSWORD}'; CREATE ROLE hushrole; GRANT ROLE hushrole TO hushuser
    GRANT READ_DATA ON root.vault.** TO ROLE hushrole; SET TTL TO root.vault.spare 1000
    GRANT READ, WRITE ON root.home.** TO USER tenant WITH GRANT OPTION; FLUSH
    CREATE TOPIC hushtree; CREATE TOPIC hushspare
    CREATE TOPIC hushfiles WITH ('format'='TsFileHandler')`))
    await service.tree(sql);
  for (const sql of lines(`
    GRANT ALL ON DATABASE home TO USER tenant WITH GRANT OPTION; FLUSH; CREATE TOPIC hushtable
    ALTER TABLE vault.ledger ADD COLUMN note STRING ATTRIBUTE`))
    await service.table(sql);
  const { receipt } = await service.write(...secrets(2));
  await service.ok("PUT", "/v1/discovery/hushlist/tables/vault.ledger");
  await service.request("POST", "/v1/write", {
    tablets: [treeTablet("root.vault.hushrefused", { 3: 1 })],
  });
  const token = await service.ok("POST", "/v1/tokens", { label: "hushlabel" });

  const group = subscription("hushgroup", "hushtree");
  await service.ok("PUT", group, { maxAttempts: 1 });
  const ids = (await poll(group)).map(({ id }) => id);
  await service.ok("POST", `${group}/nack`, { ids: ids.slice(1) });
  await service.ok("PUT", subscription("hushgroup", "hushfiles"));
  const messages = await poll(subscription("hushgroup", "hushfiles"));

  const sink = { sink: "http-sink", url: `${webhook.url}/refuse` };
  await service.ok("POST", "/v1/pipes", { name: "hushpipe", sink });
  await eventually(async () =>
    expect(await service.ok("GET", "/v1/pipes/hushpipe")).toMatchObject({ remainingEvents: 0 }),
  );
  const parked = (await service.ok("GET", "/v1/pipes/hushpipe/parked")).messages;
  const { files } = await service.ok("GET", "/v1/files");
  return { receipt, token, ids, messages, parked, files: files.filter(isSecret) };
}

function isSecret(value: unknown): boolean {
  return stringifyJson(value).search(SECRETS) >= 0;
}

function aim({ ids, messages, parked, files, token }: Json): Record<string, Probe[]> {
  const bodies = (...all: unknown[]): Probe[] => all.map((body) => ({ body }));
  const queries = (body: unknown, ...all: string[]) => all.map((query) => ({ query, body }));
  const statements = (dialect: "tree" | "table") =>
    STATEMENTS[dialect].map((sql) => ({ dialect, sql }));
  const paths = (...patterns: string[]) => ({ patterns, prefixes: [] });
  const cell = { timestamps: [9], measurements: ["s"], values: [["x"]] };
  const device = "root.vault.ledger";
  const inVault = { database: "vault", table: "ledger" };
  const sink = { sink: "write-back-sink" };
  const discovery = {
    "table.discoverer.type": "jdbc",
    "table.discoverer.jdbc.url": "jdbc:d1:METADATA",
    "table.discoverer.jdbc.table-name": "cdc_subscriptions",
    "table.discoverer.jdbc.subscribe-id": "hushlist",
  };
  const series = [{ device, aligned: false, series: [{ name: "y", type: "INT32" }] }];
  const replicated = [
    ...secrets(9),
    { kind: "drop-database", model: "tree", database: "root.vault" },
    { kind: "drop-database", model: "table", database: "vault" },
    { kind: "drop-table", ...inVault },
    { kind: "drop-column", ...inVault, column: "v" },
    { kind: "set-table-ttl", ...inVault, ttlMs: 1 },
    { kind: "set-ttl", path: "root.vault", ttlMs: 1 },
    { kind: "drop-user", name: "hushuser" },
    { kind: "grant-role", role: "hushrole", user: "tenant" },
    // The database that an event claims must not stand in for what it touches.
    ...["root.vault", "root.home"].flatMap((database) => [
      { kind: "create-series", database, devices: series },
      { kind: "drop-series", database, patterns: ["root.vault.**"] },
      {
        kind: "delete",
        database,
        deletion: { model: "tree", patterns: ["root.vault.**"], range: EVER },
      },
    ]),
    ...["vault", "home"].map((database) => ({
      kind: "delete",
      database,
      deletion: { model: "table", ...inVault, clauses: [{ tags: [], range: EVER }] },
    })),
  ];
  const ever = { start: "0", end: "99" };
  const steps = [
    ...replicated.filter((it) => "kind" in it).map((change) => ({ kind: "change", change })),
    { kind: "statement", dialect: "tree", sql: "DELETE TIMESERIES root.vault.**" },
    { kind: "expect-database", database: "root.intruder.deep" },
    { kind: "activate-template", devices: [device] },
    { kind: "delete-points", patterns: ["root.**"], range: ever },
    { kind: "note-tags", ...inVault, tags: [], as: "created" },
    { kind: "delete-rows", ...inVault, matches: [{ equal: [], present: [] }], range: ever },
    { kind: "drop-devices", ...inVault, condition: ["TRUE"] },
    { kind: "update", ...inVault, condition: ["TRUE"], values: [["a", "b"]] },
    { kind: "set-attributes", ...inVault, devices: [{ tags: [], values: [["a", "b"]] }] },
  ];
  const inbound = (...all: unknown[]): Probe[] => all.map((body) => ({ query: "sender=s", body }));
  const each = (all: string[], probes: Probe[]) =>
    Object.fromEntries(all.map((route) => [route, probes]));
  const rest = (...prefixes: string[]) =>
    prefixes.flatMap((it) => [`POST /rest/${it}/query`, `POST /rest/${it}/nonQuery`]);
  return {
    "POST /v1/rejections": bodies({
      route: "insertTablet",
      code: "INVALID_VALUE",
      message: "Bad.",
    }),
    "POST /v1/sql": bodies(...DIALECTS.flatMap(statements)),
    ...each(rest("v1", "v2"), bodies(...statements("tree"))),
    ...each(rest("table/v1"), bodies(...statements("table"))),
    "POST /v1/write": bodies(
      ...secrets(9).map((tablet) => ({ tablets: [...homely(9), tablet] })),
      { tablets: [treeTablet("root.intruder.d", { 9: 1 })] },
      { tablets: [tableTablet("intruder.t", "d", { 9: 1 })] },
    ),
    "POST /rest/v1/insertTablet": bodies({
      ...cell,
      deviceId: device,
      isAligned: false,
      dataTypes: ["TEXT"],
    }),
    "POST /rest/v2/insertTablet": bodies({
      ...cell,
      device,
      is_aligned: false,
      data_types: ["TEXT"],
    }),
    "POST /rest/v2/insertRecords": bodies({
      devices: [device],
      is_aligned: false,
      timestamps: [9],
      measurements_list: [["s"]],
      data_types_list: [["TEXT"]],
      values_list: [["x"]],
    }),
    "POST /rest/table/v1/insertTablet": bodies({
      ...inVault,
      timestamps: [9],
      column_names: ["id", "v"],
      column_categories: ["TAG", "FIELD"],
      data_types: ["STRING", "TEXT"],
      values: [["x", "x"]],
    }),
    "POST /write": queries('ledger,id=x v="x"', "db=vault", "db=intruder"),
    "POST /api/v2/write": queries('ledger,id=x v="x"', "bucket=vault", "bucket=intruder"),
    "POST /api/v3/write_lp": queries('ledger,id=x v="x"', "db=vault", "db=intruder"),
    ...each(
      ["GET /query", "POST /query"],
      queries(undefined, "q=SHOW DATABASES", "q=CREATE DATABASE intruder"),
    ),
    "POST /v1/import": [
      { body: `Time,${device}.s\n9,x\n` },
      { body: "time,id,v\n9,x,x\n", query: "database=vault&table=ledger&tags=id" },
    ],
    "POST /v1/import/preview": [
      { body: `Time,${device}.s\n9,x\n` },
      { body: "time,id,v\n9,x,x\n", query: "database=vault&table=ledger&tags=id" },
    ],
    "GET /v1/export": queries(
      undefined,
      "path=root.**",
      "path=root.**&layout=device",
      "database=root.vault",
      "database=vault&table=ledger",
    ),
    "POST /v1/replicate": replicated.map((content, at) => ({
      body: encodeBatch({ precision: "ms", stream: `s${at}`, events: eventsOf([content]) }),
    })),
    "POST /v1/groups/{group}/members": bodies(
      ...DIALECTS.flatMap((dialect) =>
        [{}, { unsubscribe: ["hushfiles"] }, { leave: ["hushfiles"] }].map((change) => ({
          consumer: "c",
          dialect,
          ...change,
        })),
      ),
    ),
    "POST /v1/inbound/connect": inbound({ precision: "ms", sendsData: true }),
    "POST /v1/inbound/hang-up": inbound({}),
    "POST /v1/inbound/file": inbound({ name: "sequence-root.vault-1-0-5-1-0-0.tsfile" }),
    "POST /v1/inbound/tablets": inbound(
      ...secrets(9).map(
        (it) =>
          encodeTablet(parseWriteBody(Buffer.from(JSON.stringify({ tablets: [it] })))[0]).bytes,
      ),
    ),
    "POST /v1/inbound/steps": inbound(...steps.map((step) => ({ steps: [step] }))),
    "POST /v1/preview": bodies(...DIALECTS.map((dialect) => ({ dialect })), {
      dialect: "table",
      attributes: discovery,
    }),
    "GET /v1/files": queries(undefined, "", "database=vault", "database=root.vault"),
    "GET /v1/files/{region}/{id}/{name}": files.map(({ url }: Json) => {
      const [region, id, name] = url.split("/").slice(-3);
      return { names: { region, id, name } };
    }),
    [`GET ${S}/files/{region}/{source}/{name}`]: messages.map(({ file }: Json) => {
      const [region, source, name] = file.url.split("/").slice(-3);
      return { names: { topic: "hushfiles", region, source, name } };
    }),
    [`POST ${S}/poll`]: bodies({ consumer: "intruder" }),
    [`POST ${S}/seek`]: bodies({ to: "latest" }),
    ...each(
      ["commit", "nack", "release", "extend", "resend"].map((it) => `POST ${S}/${it}`),
      bodies({ ids }),
    ),
    "POST /v1/pipes": bodies({ name: "intruder", sink }),
    "PATCH /v1/pipes/{name}": bodies({ sink, replace: ["sink"] }),
    ...each(
      [
        "POST /v1/pipes/{name}/parked/discard",
        "POST /v1/pipes/{name}/parked/outcomes",
        "POST /v1/groups/{group}/subscriptions/{topic}/parked/outcomes",
      ],
      bodies({ ids: parked.map(({ id }: Json) => id) }),
    ),
    ...each(
      ["PUT", "DELETE"].map((it) => `${it} /v1/discovery/{subscribeId}/tables/{name}`),
      ["vault.ledger", "home.t"].map((name) => ({ names: { name } })),
    ),
    ...each(
      ["POST /v1/verify/digests", "POST /v1/verify/rows"],
      bodies(
        { selection: { model: "table", database: ".*", table: ".*", range: EVER } },
        { selection: { model: "tree", include: paths("root.**"), exclude: paths(), range: EVER } },
        {
          selection: { model: "tree", include: paths("root.**"), exclude: paths(), range: EVER },
          only: { device: { path: device }, column: "s" },
        },
      ),
    ),
    "GET /v1/pipes/{name}/coverage": queries(undefined, "dialect=tree"),
    "POST /v1/backup/series": bodies(...files.map(({ region }: Json) => ({ region }))),
    "POST /v1/restore": bodies({ backup: randomUUID(), precision: "ms", topics: [], pipes: [] }),
    "POST /v1/restore/{id}": bodies({
      kind: "discovery",
      subscribeId: "hushlist",
      tables: ["a.b"],
    }),
    "POST /v1/restore/{id}/files": queries("x", "database=vault"),
    "POST /v1/tokens": bodies({ user: "root" }, { user: "hushuser" }),
    "DELETE /v1/tokens/{id}": [{ names: { id: token.id } }],
  };
}

/** All that root can see of what the others may not change. */
async function snapshot(): Promise<unknown> {
  const paths = [
    "pipes",
    "pipes/hushpipe/parked",
    "groups",
    "topics",
    "tokens",
    "discovery",
    "files",
  ];
  const tree = lines(`
    SHOW DATABASES DETAILS; SHOW TIMESERIES; SELECT * FROM root.**; SHOW ALL TTL; LIST USER; LIST ROLE`);
  const table = lines(`
    SHOW DATABASES DETAILS; SHOW TABLES DETAILS FROM vault; DESC vault.ledger
    SELECT * FROM vault.ledger; SELECT * FROM home.t`);
  const grants = ["USER tenant", "USER pauper", "USER hushuser", "ROLE hushrole"].map(
    (grantee) => `LIST PRIVILEGES OF ${grantee}`,
  );
  const seen = await Promise.all([
    ...paths.map((path) => service.ok("GET", `/v1/${path}`)),
    ...[...tree, ...grants].map((sql) => service.tree(sql)),
    ...[...table, ...grants].map((sql) => service.table(sql)),
    service.ok("GET", "/v1/session", undefined, { auth: { user: "hushuser", password: PASSWORD } }),
  ]);
  // These two change by themselves as time passes.
  return parseJson(
    stringifyJson(seen).replaceAll(/"(historyProgressIndex":\w+|consumers":\[.*?\]),/g, ""),
  );
}

function textOf(body: unknown): string {
  return body instanceof Uint8Array
    ? Buffer.from(body).toString("latin1")
    : stringifyJson(body ?? "");
}

interface Visit {
  route: string;
  request: string;
  reply: Reply;
  /** Secrets in the reply that the caller did not itself supply. */
  learned: string[];
}

async function visit(route: string, auth: Auth | undefined): Promise<Visit[]> {
  const [method, template] = route.split(" ");
  const visits: Visit[] = [];
  for (const probe of aimed[route] ?? [{ body: method === "GET" ? undefined : {} }]) {
    const filled = template.replaceAll(
      /\{(\w+)\}/g,
      (_, name) => probe.names?.[name] ?? names[name] ?? "1",
    );
    const path = probe.query ? `${filled}?${probe.query}` : filled;
    const reply = await service.request(method, path, probe.body, { auth });
    const request = `${method} ${path} ${textOf(probe.body)}`;
    // The list of refused writes repeats what the caller named in its other requests.
    const supplied = route === "GET /v1/rejections" ? textOf(secrets(9)) : request;
    // Repairs and backups carry their data in base64.
    const packed = [reply.body.tablets, reply.body.file].filter((it) => typeof it === "string");
    const text = [reply.body, ...packed.map((it) => Buffer.from(it, "base64"))].map(textOf).join();
    const learned = (text.match(SECRETS) ?? []).filter((it) => !supplied.includes(it));
    visits.push({ route, request, reply, learned });
  }
  return visits;
}

async function walk(auth: Auth): Promise<Visit[]> {
  return (await Promise.all(routes.map((route) => visit(route, auth)))).flat();
}

function expectOnlyOwn(value: unknown): void {
  expect(textOf(value)).toContain("homely");
  expect(textOf(value)).not.toMatch(/vault|ledger|bullion|classified/);
}

function sentTo(route: string): string {
  return webhook.requests.flatMap(({ path, text }) => (path === `/${route}` ? text : [])).join();
}

const shown = (visits: Visit[]): string[] =>
  visits.map(({ request, reply }) => `${request} gave ${reply.status} ${textOf(reply.body)}`);

beforeAll(async () => {
  [service, webhook] = await Promise.all([
    startService(),
    startRecorder((request) => (request.path === "/refuse" ? refuseEvents(request) : 200)),
  ]);
  const { paths } = await service.ok("GET", "/openapi.json");
  routes = Object.entries<object>(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path}`),
  );
  const made = await furnish();
  const { receipt, files } = made;
  names = {
    group: "hushgroup",
    topic: "hushtree",
    name: "hushpipe",
    subscribeId: "hushlist",
    receipt,
    region: files[0].region,
  };
  aimed = aim(made);
  untouched = await snapshot();
});
afterAll(() => Promise.all([service.stop(), webhook.stop()]));

test("every aimed request has its route", () => {
  expect(Object.keys(aimed).filter((route) => !routes.includes(route))).toEqual([]);
});

test("the secrets are there for root to find", async () => {
  const telling = lines(`
    GET /v1/regions; GET /v1/files; GET /v1/files/{region}/{id}/{name}; GET /v1/receipts/{receipt}
    GET /v1/pipes; GET /v1/pipes/{name}/parked; GET /v1/groups; GET /v1/topics; GET ${S}/parked
    GET /v1/discovery; GET /v1/tokens; GET /v1/rejections; GET /v1/export; GET /metrics
    GET ${S}/files/{region}/{source}/{name}; POST /v1/preview; POST /v1/backup/definitions
    POST /v1/backup/series; POST /v1/backup/data; POST /v1/verify/digests; POST /v1/verify/rows`);
  for (const route of telling) {
    const visits = await eventually(async () => {
      const all = await visit(route, undefined);
      expect(
        all.flatMap(({ learned }) => learned),
        route,
      ).not.toEqual([]);
      return all;
    });
    expect(shown(visits.filter(({ reply }) => !reply.status.toString().startsWith("2")))).toEqual(
      [],
    );
  }
});

test("nobody is let in anywhere", async () => {
  for (const auth of [null, { user: "root", password: "wrong" }]) {
    const visits = await walk(auth);
    // InfluxDB 1 has no 429.
    const isRefused = ({ route, reply }) =>
      reply.status === 401 ||
      (auth && reply.status === (/ \/(write|query)$/.test(route) ? 503 : 429));
    expect(shown(visits.filter((it) => !isRefused(it) || it.learned[0]))).toEqual([]);
  }
  expect(await snapshot()).toEqual(untouched);
});

test.for(["/", "/ping", "/health", "/openapi.json", "/console/main.js"])(
  "%s needs no login and tells nothing",
  async (path) => {
    expect(textOf(await service.ok("GET", path, undefined, { auth: null }))).not.toMatch(SECRETS);
  },
);

test.for([PAUPER, TENANT])("$user learns nothing and changes nothing", async (auth) => {
  const visits = await walk(auth);
  expect(shown(visits.filter(({ learned }) => learned.length > 0))).toEqual([]);
  expect(shown(visits.filter(({ reply }) => reply.status >= 500))).toEqual([]);
  expect(await snapshot()).toEqual(untouched);
  // A request that is refused for its form would prove nothing.
  const malformed = visits.filter(({ request, reply }) => {
    const isAimed = /^POST \/(v1\/(sql|write|import|preview|pipes )|rest\/\S*insert)/.test(request);
    return isAimed && reply.status === 400;
  });
  expect(shown(malformed)).toEqual([]);
  const isReached = (route: string): boolean =>
    visits.some((it) => it.route === route && it.reply.status !== 400);
  // That one takes only a WebSocket, and `write/gathered.test.ts` tries its privileges.
  expect(routes.filter((route) => !isReached(route))).toEqual(["GET /v1/write/stream"]);
});

describe("a user who is granted one database", () => {
  const asTenant = (method: string, path: string, body?: unknown) =>
    service.ok(method, path, body, { auth: TENANT });

  test.for(DIALECTS)("gets only that from a %s topic of everything", async (dialect) => {
    const path = subscription("own", `hush${dialect}`);
    const tail = `/v1/topics/hush${dialect}/tail`;
    await asTenant("PUT", path);
    const { cursor } = await asTenant("POST", tail, {});
    expectOnlyOwn(await poll(path, TENANT));
    await service.write(...secrets(20), ...homely(20));
    expectOnlyOwn(await poll(path, TENANT));
    expectOnlyOwn(await asTenant("POST", tail, { cursor, waitMs: 10_000 }));
    expect(textOf(await asTenant("GET", path))).not.toMatch(/vault|ledger/);
  });

  test("gets only that in the files of a topic, whichever it asks for", async () => {
    const path = subscription("own", "hushfiles");
    await asTenant("PUT", path);
    const own = await poll(path, TENANT);
    expectOnlyOwn(await asTenant("GET", own[0].file.url));
    for (const { names } of aimed[`GET ${S}/files/{region}/{source}/{name}`]) {
      const url = `${path}/files/${names.region}/${names.source}/${names.name}`;
      const { body } = await service.request("GET", url, undefined, { auth: TENANT });
      expect(textOf(body)).not.toMatch(/vault|ledger|classified/);
    }
  });

  test("cannot tell another's values by a condition on them", async () => {
    const sql = "SELECT home.d.s FROM root WHERE vault.ledger.s = 'classified'";
    expect((await service.tree(sql)).rows).not.toEqual([]);
    expect((await asTenant("POST", "/v1/sql", { dialect: "tree", sql })).rows).toEqual([]);
  });
});

async function operatorNamed(user: string) {
  const auth = { user, password: PASSWORD };
  const run = async (sql: string) => {
    for (const line of lines(sql)) await service.tree(line.replace("$", user));
  };
  const create = () =>
    run(`
      CREATE USER $ '${PASSWORD}'; GRANT SYSTEM ON root.** TO USER $
      GRANT READ_DATA ON root.home.**, root.vault.** TO USER $`);
  const call = (method: string, path: string, body?: unknown) =>
    service.ok(method, path, body, { auth });
  await create();
  return { auth, call, run, create };
}

const hookAt = (route: string) => ({ sink: "http-sink", url: `${webhook.url}/${route}` });

function pipeReaches(name: string, status: object): Promise<void> {
  return eventually(async () =>
    expect(await service.ok("GET", `/v1/pipes/${name}`)).toMatchObject(status),
  );
}

describe("a user whose privilege is revoked", () => {
  const REVOKE = "REVOKE READ_DATA ON root.vault.** FROM USER $";

  test.for(["hushtree", "hushfiles"])("loses what is parked of %s", async (topic) => {
    const { auth, call, run } = await operatorNamed(`of_${topic}`);
    const path = subscription(auth.user, topic);
    const contentOf = async (messages: Json[]) =>
      (await Promise.all(messages.map((it) => (it.file ? call("GET", it.file.url) : it))))
        .map(textOf)
        .join();
    const parked = async () => contentOf((await call("GET", `${path}/parked`)).messages);
    await call("PUT", path, { maxAttempts: 1 });
    await eventually(async () => {
      const { messages } = await call("POST", `${path}/poll`, { consumer: "c" });
      await call("POST", `${path}/nack`, { ids: messages.map(({ id }: Json) => id) });
      expect(await call("GET", path)).toMatchObject({ lagEntries: 0 });
    });
    expect(await parked()).toContain("root.vault");

    await run(REVOKE);
    expect(await parked()).not.toContain("root.vault");
    expect(await parked()).toContain("root.home");
    await call("POST", `${path}/parked/redrive`);
    expect(await contentOf(await poll(path, auth))).not.toContain("root.vault");
  });

  test.for([
    { name: "points", inclusion: "data.insert", before: ["classified"], after: "homely" },
    { name: "changes", inclusion: "all", before: ["root.vault", "hushuser"], after: "root.home" },
  ])("loses the $name that a pipe has parked", async ({ name, inclusion, before, after }) => {
    const { call, run } = await operatorNamed(name);
    const path = `/v1/pipes/${name}`;
    await run("GRANT SECURITY ON root.** TO USER $");
    await call("POST", "/v1/pipes", { name, source: { inclusion }, sink: hookAt("refuse") });
    await pipeReaches(name, { remainingEvents: 0 });
    const parked = async () => textOf(await call("GET", `${path}/parked?limit=1000`));
    for (const secret of before) expect(await parked()).toContain(secret);

    await run(`REVOKE SECURITY ON root.** FROM USER $; ${REVOKE}`);
    expect(await parked()).not.toMatch(SECRETS);
    await call("PATCH", path, { sink: hookAt(name) });
    await call("POST", `${path}/parked/redrive`);
    await pipeReaches(name, { remainingEvents: 0, parked: 0 });
    expect(sentTo(name)).toContain(after);
    expect(sentTo(name)).not.toMatch(SECRETS);
    await call("DELETE", path);
  });
});

test("a user who is made again under a dropped name inherits nothing", async () => {
  const { auth, call, run, create } = await operatorNamed("heir");
  const path = subscription("heir", "hushtree");
  const statusOf = async (method: string, path: string, body?: unknown, headers = {}) =>
    (await service.request(method, path, body, { auth, headers })).status;
  const keyed = (time: number) =>
    statusOf("POST", "/v1/write", { tablets: [homely(time)[0]] }, { "Idempotency-Key": "k" });
  await run("GRANT WRITE_DATA ON root.home.** TO USER $");
  await call("PUT", path);
  await call("POST", "/v1/pipes", { name: "heir", sink: hookAt("heir") });
  await pipeReaches("heir", { remainingEvents: 0 });
  expect([await keyed(30), await keyed(31)]).toEqual([200, 409]);
  expect((await call("GET", "/v1/rejections")).rejections).toContainEqual(
    expect.objectContaining({ user: "heir" }),
  );

  await run("DROP USER $");
  await create();
  await run("GRANT WRITE_DATA ON root.home.** TO USER $");
  expect(await statusOf("POST", `${path}/poll`, { consumer: "c" })).toBe(403);
  expect(await statusOf("PUT", path, { maxAttempts: 1 })).toBe(403);
  expect(await statusOf("PATCH", "/v1/pipes/heir", { sink: hookAt("own") })).toBe(403);
  expect(await keyed(31)).toBe(200);
  const write = (text: string) => service.write(treeTablet("root.home.d", { 32: text }, "TEXT"));
  await write("orphaned");
  await pipeReaches("heir", { user: "heir", remainingEvents: 0 });
  expect(sentTo("heir")).not.toContain("orphaned");
  await service.ok("PATCH", "/v1/pipes/heir", { source: { user: "heir" } });
  await write("adopted");
  await eventually(() => expect(sentTo("heir")).toContain("adopted"));

  await run("REVOKE SYSTEM ON root.** FROM USER $");
  expect(await call("GET", "/v1/rejections")).toEqual({ rejections: [] });
  expect(await call("GET", "/v1/groups")).toEqual({ groups: [] });
});

test("SYSTEM gives a pipe no more than its maker may read and write", async () => {
  const auth = { user: "operator", password: PASSWORD };
  for (const sql of lines(`
    CREATE USER operator '${PASSWORD}'; GRANT SYSTEM ON root.** TO USER operator
    GRANT READ_DATA ON root.home.** TO USER operator`))
    await service.tree(sql);
  const create = (name: string, source: object, sink: object) =>
    service.request("POST", "/v1/pipes", { name, source, sink }, { auth });
  const hook = hookAt("own");
  const secret = { ...hook, "header.x-key": "hushsecret" };
  await service.ok("POST", "/v1/pipes", {
    name: "hushsealed",
    source: { path: "root.no" },
    sink: secret,
  });
  const [sealed] =
    /sealed1[\w.-]+/.exec(textOf(await service.ok("POST", "/v1/backup/definitions"))) ?? [];
  const borrowing = { ...hook, "header.x-key": sealed };
  for (const [source, sink] of [
    [{ user: "root" }, hook],
    [{}, { sink: "write-back-sink", user: "root" }],
    [{}, borrowing],
    [{}, { sink: "r2-sink", binding: "FILES" }],
    [{}, { sink: "headrace-sink", binding: "CATALOG", token: "x" }],
    [{}, { sink: "r2-sink", binding: "HEADRACE_SECRET_KEY" }],
  ]) {
    const { status } = await create("borrowed", source, sink);
    expect([400, 401, 403], textOf([source, sink])).toContain(status);
  }
  for (const [method, route] of [
    ["GET", "/parked"],
    ["PATCH", ""],
  ]) {
    const body = method === "GET" ? undefined : { sink: hook };
    const reply = await service.request(method, `/v1/pipes/hushpipe${route}`, body, { auth });
    expect(reply.status).toBe(403);
  }

  await create("own", { inclusion: "all" }, hook);
  const { body } = await service.request("PATCH", "/v1/pipes/own", { sink: borrowing }, { auth });
  expect(body.error.message).toContain("encrypted secret");
  await eventually(async () =>
    expect(await service.ok("GET", "/v1/pipes/own")).toMatchObject({ remainingEvents: 0 }),
  );
  expect(sentTo("own")).toContain("homely");
  expect(sentTo("own")).not.toMatch(SECRETS);
});

test("write-back-sink writes only where its maker may", async () => {
  const { call } = await operatorNamed("writer");
  await service.table("GRANT SELECT ON DATABASE home TO USER writer");
  await call("POST", "/v1/pipes", {
    name: "back",
    source: { "__system.sql-dialect": "table" },
    processor: { processor: "rename-database-processor", "new-db-name": "vault" },
    sink: { sink: "write-back-sink" },
  });
  await eventually(async () =>
    expect(textOf(await call("GET", "/v1/pipes/back"))).toContain("PERMISSION_DENIED"),
  );
  expect((await service.table("SHOW TABLES FROM vault")).rows).toHaveLength(1);
});
