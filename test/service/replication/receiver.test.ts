import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { makeVerifier } from "../../../core/auth/password.ts";
import { encodeBatch } from "../../../formats/batch.ts";
import type { Auth } from "../../support/client.ts";
import { type Service, startService } from "../../support/service.ts";
import { eventsOf, tableTablet, treeTablet } from "../../unit/sinks/support.ts";

let service: Service;
let verifier: string;
let streams = 0;
beforeAll(async () => {
  [service, verifier] = await Promise.all([startService(), makeVerifier("hunter22")]);
});
afterAll(() => service.stop());

const EVER = { start: "-9223372036854775808", end: "9223372036854775807" };

const post = (body: Uint8Array, auth?: Auth) =>
  service.request("POST", "/v1/replicate", body, { auth });

const bytesOf = (events: never[], stream = `stream-${streams++}`) =>
  encodeBatch({ precision: "ms", stream, events });

async function send(events: never[], stream?: string, auth?: Auth) {
  expect((await post(bytesOf(events, stream), auth)).body).toMatchObject({ events: events.length });
}

const apply = (...contents: object[]) => send(eventsOf(contents));
const tree = async (sql: string) => (await service.tree(sql)).rows;
const table = async (sql: string) => (await service.table(sql)).rows;
const names = (rows: unknown[][]) => rows.map(([name]) => name);
const field = (name: string, type = "DOUBLE") => ({ name, type, category: "FIELD" });
const ID = { name: "id", type: "STRING", category: "TAG" };

describe("once", () => {
  test("a repeat does not undo a later write, also in a longer batch and after a crash", async () => {
    const events = eventsOf([1, 2].map((at) => treeTablet("root.once.d", { [at]: 1 })));
    await send(events.slice(0, 1), "once");
    await service.write(treeTablet("root.once.d", { 1: 9 }));
    await service.restart();
    await send(events, "once");
    expect(await tree("SELECT s FROM root.once.d")).toEqual([
      [1, 9],
      [2, 1],
    ]);
  });

  test("a repeated drop spares what was made since, though it found nothing at first", async () => {
    const drop = eventsOf([{ kind: "drop-table", database: "again", table: "t" }]);
    await send(drop, "drop");
    await service.write(tableTablet("again.t", "a", { 1: 1 }));
    await send(drop, "drop");
    expect(await table("SELECT v FROM again.t")).toEqual([[1]]);
  });

  test("one user or sender cannot move another's position", async () => {
    await service.tree("CREATE USER other 'hunter22'");
    await service.tree("GRANT WRITE_DATA ON root.own.** TO USER other");
    const point = (at: number) => [treeTablet("root.own.d", { [at]: at })];
    await send(eventsOf(point(1), 999), "shared", { user: "other", password: "hunter22" });
    await send(eventsOf(point(2), 5), "shared");
    await send(eventsOf(point(3), 1, { origin: [{ deployment: "new", pipe: "p" }] }), "shared");
    expect(names(await tree("SELECT s FROM root.own.d"))).toEqual([1, 2, 3]);
  });
});

describe("schema converges", () => {
  test("a database keeps its regions and TTL, and not its placement", async () => {
    const options = {
      regionCount: 3,
      ttlMs: 5000,
      location: "weur",
      jurisdiction: "eu",
      replicas: ["apac"],
    };
    const create = { kind: "create-database", model: "table", database: "placed", options };
    await apply(create, { ...create, options: {} });
    const row = (await table("SHOW DATABASES DETAILS")).find(([name]) => name === "placed");
    expect([row?.[1], ...(row?.slice(-5, -1) ?? [])]).toEqual(["5000", 3, null, null, ""]);
  });

  test("tables merge, and a missing one is created", async () => {
    await apply(
      { kind: "add-columns", database: "merge", table: "t", columns: [field("a")] },
      {
        kind: "create-table",
        database: "merge",
        schema: { name: "t", columns: [ID, field("a", "TEXT")] },
      },
      { kind: "add-columns", database: "merge", table: "t", columns: [ID, field("b")] },
      { kind: "set-table-ttl", database: "merge", table: "u", ttlMs: 7 },
    );
    expect((await table("DESCRIBE merge.t")).map((row) => `${row[0]} ${row[1]}`)).toEqual([
      "time TIMESTAMP",
      "a DOUBLE",
      "id STRING",
      "b DOUBLE",
    ]);
    expect(await table("SHOW TABLES FROM merge")).toContainEqual(["u", "7"]);
  });

  test("series merge across regions, keeping the types and alignment that exist", async () => {
    await service.tree("CREATE DATABASE root.ser WITH DATA_REGION_GROUP_NUM=4");
    await service.tree("CREATE TIMESERIES root.ser.d0.a WITH DATATYPE=INT32");
    const series = ["a", "b"].map((name) => ({ name, type: "TEXT" }));
    const devices = [0, 1, 2, 3, 4].map((at) => ({
      device: `root.ser.d${at}`,
      aligned: true,
      series,
    }));
    await apply({ kind: "create-series", database: "root.ser", devices });
    const types = (await tree("SHOW TIMESERIES root.ser.**")).map((row) => row[3]);
    expect(types).toEqual(["INT32", ...Array(9).fill("TEXT")]);
    expect((await tree("SHOW DEVICES root.ser.**")).map((row) => row[1]).slice(0, 2)).toEqual([
      "false",
      "true",
    ]);
  });

  test("removing what is absent does nothing", async () => {
    const at = { database: "absent", table: "t" };
    await apply(
      { kind: "drop-database", model: "table", database: "absent" },
      { kind: "drop-database", model: "tree", database: "root.absent" },
      { kind: "drop-table", ...at },
      { kind: "drop-column", ...at, column: "c" },
      { kind: "drop-series", database: "root.absent", patterns: ["root.absent.**"] },
      { kind: "unset-ttl", path: "root.absent" },
      {
        kind: "delete",
        ...at,
        deletion: { model: "table", ...at, clauses: [{ tags: [], range: EVER }] },
      },
      { kind: "drop-user", name: "absent" },
      { kind: "alter-user", name: "absent", verifier },
      { kind: "grant-role", role: "absent", user: "absent" },
    );
    const all = [
      await tree("SHOW DATABASES"),
      await table("SHOW DATABASES"),
      await tree("LIST USER"),
    ];
    expect(String(all)).not.toContain("absent");
  });

  test("a tag that the table lacks is null in every row", async () => {
    const at = { database: "tags", table: "t" };
    const clauses = [
      {
        tags: [
          ["id", "a"],
          ["site", "x"],
        ],
        range: EVER,
      },
      {
        tags: [
          ["id", "b"],
          ["site", null],
        ],
        range: EVER,
      },
    ];
    await apply(tableTablet("tags.t", "a", { 1: 1 }), tableTablet("tags.t", "b", { 1: 1 }), {
      kind: "delete",
      ...at,
      deletion: { model: "table", ...at, clauses },
    });
    expect(await table("SELECT id FROM tags.t")).toEqual([["a"]]);
  });

  test("the sender's tree database may be a part of one here", async () => {
    await service.write(treeTablet("root.wide.b.d", { 1: 1 }));
    const database = { model: "tree", database: "root.wide.a" };
    await apply(
      { kind: "create-database", ...database, options: { ttlMs: 1e15 } },
      treeTablet("root.wide.a.d", { 1: 1 }),
    );
    expect(names(await tree("SHOW ALL TTL"))).toContain("root.wide.a.**");
    await apply({ kind: "drop-database", ...database });
    expect(names(await tree("SHOW TIMESERIES root.wide.**"))).toEqual(["root.wide.b.d.s"]);
    expect(names(await tree("SHOW ALL TTL"))).not.toContain("root.wide.a.**");
  });

  test("the sender's tree database may be several here", async () => {
    await service.tree("CREATE DATABASE root.deep.a");
    const database = { model: "tree", database: "root.deep" };
    const deletion = { model: "tree", patterns: ["root.deep.**"], range: { start: "1", end: "1" } };
    await apply(
      { kind: "create-database", ...database, options: {} },
      ...["a", "b"].map((name) => treeTablet(`root.deep.${name}.d`, { 1: 1, 2: 2 })),
      { kind: "delete", database: "root.deep", deletion },
    );
    expect(names(await tree("SHOW DATABASES root.deep.**"))).toEqual([
      "root.deep.a",
      "root.deep.b",
    ]);
    expect(await tree("SELECT s FROM root.deep.**")).toEqual([[2, 2, 2]]);
    await apply({ kind: "drop-database", ...database });
    expect(await tree("SHOW DATABASES root.deep.**")).toEqual([]);
  });
});

describe("both halves of a double-living pipe", () => {
  const SYSTEM = { model: "common", privilege: "SYSTEM" };
  const AUDIT = { model: "common", privilege: "AUDIT" };
  const READ = { model: "tree", privilege: "READ_DATA", pattern: "root.**" };
  const SELECT = { model: "table", privilege: "SELECT", database: null, table: null };
  const on = (kind: string, name: string, permissions: object[], grantOption = false) => ({
    kind,
    grantee: { kind: "user", name },
    permissions,
    grantOption,
  });
  let positions = 0;
  const half = (stream: string, version: number, ...changes: object[]) => {
    positions += 10;
    return send(eventsOf(changes, positions, { version }), stream);
  };
  const held = async (name: string) => {
    const sql = `LIST PRIVILEGES OF USER ${name}`;
    const cells = [...(await tree(sql)), ...(await table(sql))].flat();
    return ["SYSTEM", "AUDIT", "READ_DATA", "SELECT"].filter((one) => cells.includes(one));
  };

  test("a late create and grant do not undo a revoke and a drop", async () => {
    const create = { kind: "create-user", name: "late", verifier };
    await half("table", 1, create);
    await half("table", 2, on("grant", "late", [SYSTEM]));
    await half("table", 3, on("revoke", "late", [SYSTEM]));
    await half("tree", 1, create);
    await half("tree", 2, on("grant", "late", [SYSTEM, READ]));
    expect(await held("late")).toEqual(["READ_DATA"]);
    await half("table", 4, { kind: "drop-user", name: "late" });
    await half("third", 1, create);
    expect(String(await tree("LIST USER"))).not.toContain("late");
  });

  test("a late grant or drop does not reach a later user of the same name", async () => {
    const create = { kind: "create-user", name: "twice", verifier };
    await half("table", 11, create);
    await half("table", 13, { kind: "drop-user", name: "twice" });
    await half("table", 14, create);
    await half("table", 15, on("grant", "twice", [SELECT]));
    await half("tree", 11, create);
    await half("tree", 12, on("grant", "twice", [READ]));
    await half("tree", 13, { kind: "drop-user", name: "twice" });
    expect(await held("twice")).toEqual(["SELECT"]);
  });

  test("snapshots of different moments add up to the later one", async () => {
    const create = { kind: "create-user", name: "snap", verifier };
    await half(
      "tree",
      20,
      create,
      on("grant", "snap", [SYSTEM]),
      on("grant", "snap", [READ], true),
    );
    await half("table", 22, create, on("grant", "snap", [AUDIT, SELECT]));
    await half("tree", 21, on("revoke", "snap", [SYSTEM]));
    expect(await held("snap")).toEqual(["AUDIT", "READ_DATA", "SELECT"]);
  });
});

describe("privileges", () => {
  const auth = { user: "edge", password: "hunter22" };
  const at = { database: "guard", table: "t" };
  const inTree = { database: "root.guard" };
  const devices = [
    { device: "root.guard.d", aligned: false, series: [{ name: "n", type: "TEXT" }] },
  ];
  const clauses = [{ tags: [], range: EVER }];
  const WRITE_SCHEMA = "WRITE_SCHEMA ON root.guard.**";
  beforeAll(() => service.tree("CREATE USER edge 'hunter22'"));

  test.for<[string, object]>([
    ["SYSTEM ON root.**", { kind: "create-database", model: "tree", ...inTree, options: {} }],
    ["WRITE_DATA ON root.guard.**", treeTablet("root.guard.d", { 1: 1 })],
    [WRITE_SCHEMA, { kind: "create-series", ...inTree, devices }],
    [WRITE_SCHEMA, { kind: "set-ttl", path: "root.guard.d", ttlMs: null }],
    [WRITE_SCHEMA, { kind: "drop-series", ...inTree, patterns: ["root.guard.d.*"] }],
    [
      "WRITE_DATA ON root.guard.**",
      {
        kind: "delete",
        ...inTree,
        deletion: { model: "tree", patterns: ["root.guard.**"], range: EVER },
      },
    ],
    ["SYSTEM ON root.**", { kind: "drop-database", model: "tree", ...inTree }],
    ["CREATE ON DATABASE guard", { kind: "create-database", model: "table", ...at, options: {} }],
    ["ALTER ON DATABASE guard", { kind: "set-database-ttl", ...at, ttlMs: null }],
    ["CREATE ON guard.t", { kind: "create-table", ...at, schema: { name: "t", columns: [] } }],
    ["INSERT ON guard.t", tableTablet("guard.t", "a", { 1: 1 })],
    ["ALTER ON guard.t", { kind: "add-columns", ...at, columns: [field("w")] }],
    ["ALTER ON guard.t", { kind: "drop-column", ...at, column: "w" }],
    ["DELETE ON guard.t", { kind: "delete", ...at, deletion: { model: "table", ...at, clauses } }],
    ["DROP ON guard.t", { kind: "drop-table", ...at }],
    ["DROP ON DATABASE guard", { kind: "drop-database", model: "table", ...at }],
    ["SECURITY ON root.**", { kind: "create-role", name: "guards" }],
  ])("%s is needed and enough", async ([privilege, content]) => {
    const sql = privilege.includes("root.") ? service.tree : service.table;
    const events = eventsOf([content]);
    expect((await post(bytesOf(events), auth)).status).toBe(403);
    await sql(`GRANT ${privilege} TO USER edge`);
    await send(events, undefined, auth);
    await sql(`REVOKE ${privilege} FROM USER edge`);
  });
});

describe("bad input", () => {
  const point = treeTablet("root.bad.d", { 1: 1 });
  const at = { database: "bad", table: "t" };
  const withSeries = (series: object) => ({
    kind: "create-series",
    database: "root.bad",
    devices: [{ device: "root.bad.d", aligned: false, series: [series] }],
  });

  test.for<[string, object]>([
    ["kind", { kind: "constructor" }],
    ["database", { kind: "drop-database", model: "table", database: "a b" }],
    ["other model", { kind: "create-database", model: "tree", database: "bad", options: {} }],
    [
      "regionCount",
      { kind: "create-database", model: "table", ...at, options: { regionCount: 0 } },
    ],
    ["ttlMs", { kind: "set-ttl", path: "root.bad", ttlMs: -1 }],
    ["path", { kind: "set-ttl", path: "root.*", ttlMs: 1 }],
    ["declared twice", { kind: "add-columns", ...at, columns: [ID, { ...ID, name: "ID" }] }],
    ["time column", { kind: "add-columns", ...at, columns: [field("time")] }],
    ["STRING", { kind: "add-columns", ...at, columns: [{ ...ID, type: "INT32" }] }],
    ["encoding", withSeries({ name: "s", type: "TEXT", encoding: "PLAIN; DROP" })],
    ["backticks", withSeries({ name: "a.b", type: "TEXT" })],
    [
      "64-bit",
      {
        kind: "delete",
        ...at,
        deletion: { model: "tree", patterns: [], range: { ...EVER, end: "1e3" } },
      },
    ],
    ["verifier", { kind: "create-user", name: "mallory", verifier: "hunter22" }],
    [
      "privilege",
      {
        kind: "grant",
        grantee: { kind: "user", name: "edge" },
        permissions: [{ model: "common", privilege: "ALL" }],
        grantOption: false,
      },
    ],
  ])(
    "a change is refused for its %s, and nothing of its batch applied",
    async ([cause, change]) => {
      const { status, body } = await post(bytesOf(eventsOf([point, change])));
      expect([status, body.error.message]).toEqual([400, expect.stringContaining(cause)]);
      expect(await tree("SHOW DATABASES root.bad")).toEqual([]);
    },
  );

  test.for<[string, () => Uint8Array]>([
    ["HRB", () => new Uint8Array(0)],
    ["cut off", () => bytesOf(eventsOf([point])).subarray(0, 20)],
    ["format 4", () => bytesOf([]).fill(4, 3, 4)],
    ["origin", () => bytesOf(eventsOf([point], 1, { origin: [] }))],
    ["does not rise", () => bytesOf(eventsOf([point, point], 1, { position: "1" }))],
    ["precision is ns", () => encodeBatch({ precision: "ns", stream: "s", events: [] })],
  ])("a batch is refused: %s", async ([cause, bytes]) => {
    const { status, body } = await post(bytes());
    expect([status, body.error.message]).toEqual([400, expect.stringContaining(cause)]);
  });

  test("no damage gives a 5xx", async () => {
    const sound = bytesOf(
      eventsOf([
        tableTablet("fuzz.t", "a", { 1: "x", 2: null }, "TEXT"),
        { kind: "add-columns", database: "fuzz", table: "t", columns: [field("w")] },
        treeTablet("root.fuzz.d", { 1: true }, "BOOLEAN"),
      ]),
    );
    const damage = fc.tuple(fc.nat(sound.length - 1), fc.nat(255));
    const statuses = new Set<number>();
    for (const [offset, byte] of fc.sample(damage, { seed: 1, numRuns: 200, unbiased: true })) {
      statuses.add((await post(sound.slice().fill(byte, offset, offset + 1))).status);
    }
    expect([...statuses].filter((status) => status !== 413).sort()).toEqual([200, 400]);
  });
});
