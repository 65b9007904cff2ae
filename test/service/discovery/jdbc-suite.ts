/** What the `jdbc` discoverer must do on every database. */
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Json } from "../../support/client.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { create, discoveryOf, follow, jdbc, KINDS, literal, put } from "./followers.ts";

const OFTEN = { "interval-ms": "100" };

/**
 * `startDatabase(service)` gives a database with `cdc_subscriptions`: its `connection` attributes,
 * `sql`, `crash`, `start` and `stop`, how it `quote`s a name, and a query that `writes`. `more` adds
 * the tests that only it needs.
 */
export function jdbcSuite(startDatabase, more = (_context) => {}) {
  let service: Service;
  let database: Json;
  const shared = (id, own = {}) => ({
    ...database.connection,
    "table-name": "cdc_subscriptions",
    "subscribe-id": id,
    ...own,
  });
  const list = (id, ...names) =>
    database.sql(
      `INSERT INTO cdc_subscriptions VALUES ${names.map((it) => `(${literal(id)}, ${literal(it)})`)}`,
    );
  const preview = (own, limits = {}) =>
    service.request("POST", "/v1/preview", { dialect: "table", attributes: jdbc(own, limits) });
  const matches = async (own) => {
    const { body } = await preview(own);
    return body.matches ?? body;
  };
  const listed = (name, names) =>
    eventually(async () =>
      expect(await discoveryOf(service, name)).toMatchObject({ names, lastError: null }),
    );

  beforeAll(async () => {
    service = await startService();
    database = await startDatabase(service);
    for (const table of ["pumps", "fans", "wells"]) await put(service, `farm.${table}`, 1, 1);
  });
  afterAll(async () => {
    await service?.stop();
    await database?.stop();
  });

  test("each subscribe id has its own rows, and is only ever a value", async () => {
    const hostile = "x' OR '1'='1";
    await list("one", "farm.pumps");
    await list("two", "farm.fans", "farm.wells");
    expect(await matches(shared("one"))).toEqual(["farm.pumps"]);
    expect(await matches(shared("two"))).toEqual(["farm.fans", "farm.wells"]);
    expect(await matches(shared(hostile))).toEqual([]);
    await list(hostile, "farm.wells");
    await list("泵站", "farm.fans");
    expect(await matches(shared(hostile))).toEqual(["farm.wells"]);
    expect(await matches(shared("泵站"))).toEqual(["farm.fans"]);
  });

  test("the table and its columns may have any names, even reserved words", async () => {
    const [table, owner, name] = ["order", "group", "select"].map(database.quote);
    await database.sql(`CREATE TABLE ${table} (${owner} VARCHAR(9), ${name} VARCHAR(99))`);
    await database.sql(
      `INSERT INTO ${table} VALUES ('a', 'farm.fans'), ('a', NULL), ('b', 'farm.wells')`,
    );
    const names = {
      "table-name": "order",
      "subscribe-id-column": "group",
      "column-name": "select",
    };
    expect(await matches(shared("a", names))).toEqual(["farm.fans"]);
  });

  test("a custom query wins over the shared table, and its first column counts", async () => {
    await list("loser", "farm.pumps");
    const query = { "subscribe-query": "SELECT 'farm.wells' AS z, 'farm.fans' AS a" };
    expect(await matches(shared("loser", query))).toEqual(["farm.wells"]);
    expect(await matches({ ...database.connection, ...query })).toEqual(["farm.wells"]);
  });

  test("blank rows are skipped, names are trimmed and folded, and malformed ones are shown", async () => {
    await list("messy", "", " Farm.PUMPS ", "farm.pumps", "nodot");
    expect((await preview(shared("messy"))).body).toMatchObject({
      matches: ["farm.pumps"],
      malformed: [{ name: "nodot", reason: expect.stringContaining("farm.pumps") }],
    });
  });

  test("a list past the cap is refused, not cut short", async () => {
    await list("long", "farm.fans", "farm.pumps", "farm.wells");
    expect((await preview(shared("long"), { "max-rows": "3" })).body.matches).toHaveLength(3);
    expect((await preview(shared("long"), { "max-rows": "2" })).body.error.message).toMatch(
      /more than 2 rows/,
    );
  });

  describe.for(KINDS)("a %s", (kind) => {
    test("is refused for bad attributes or a bad query, and nothing changes", async () => {
      await list(`kept_${kind}`, "farm.pumps");
      for (const [own, cause] of [
        [{ "subscribe-id": undefined }, /subscribe-id.*required/],
        [{ "subscribe-id": " " }, /subscribe-id.*blank/],
        [{ "table-name": undefined }, /table-name.*required/],
        [{ "table-name": "cdc_subscriptions; DROP TABLE cdc_subscriptions" }, /table-name/],
        [{ "table-name": "absent" }, /absent/],
        [{ "column-name": "absent" }, /absent/],
        [{ "subscribe-query": "DELETE FROM cdc_subscriptions" }, /subscribe-query/],
        [{ "subscribe-query": "SELECT 1; DELETE FROM cdc_subscriptions" }, /subscribe-query/],
        [{ "subscribe-query": database.writes }, /subscribe-query|read.only/i],
      ]) {
        const { status, body } = await create(service, kind, "refused", jdbc(shared("x", own)));
        expect([status, body.error?.message]).toEqual([400, expect.stringMatching(cause)]);
      }
      expect(await discoveryOf(service, "refused")).toBeUndefined();
      expect(await matches(shared(`kept_${kind}`))).toEqual(["farm.pumps"]);
    });

    test("follows the rows as they change", async () => {
      const id = `rows_${kind}`;
      const [a, b] = [`${id}.a`, `${id}.b`];
      await put(service, a, 1, 10);
      await put(service, b, 1, 20);
      await list(id, a);
      const follower = await follow(service, kind, id, jdbc(shared(id), OFTEN));
      expect(await follower.drain()).toEqual({ [a]: ["1=10"] });

      await list(id, b);
      await follower.until(() => expect(follower.received[b]).toEqual(["1=20"]));
      await database.sql(`DELETE FROM cdc_subscriptions WHERE subscribe_table_name = '${a}'`);
      await eventually(async () => {
        await put(service, a, 2, 11);
        follower.points = [];
        expect(await follower.drain()).toEqual({});
      });
      await put(service, b, 2, 21);
      expect(await follower.drain()).toEqual({ [b]: ["2=21"] });
    });

    test("keeps the last good set through an outage and a restart, and then recovers", async () => {
      const id = `outage_${kind}`;
      const [a, b] = [`${id}.a`, `${id}.b`];
      await list(id, a);
      const follower = await follow(service, kind, id, jdbc(shared(id), OFTEN));
      await database.crash();
      let failed: Json;
      try {
        failed = await eventually(async () => {
          const status = await discoveryOf(service, id);
          expect(status).toMatchObject({ names: [a], lastError: expect.stringContaining("jdbc") });
          return status;
        });
        await service.restart();
        await put(service, a, 1, 10);
        await put(service, b, 1, 20);
        expect(await follower.drain()).toEqual({ [a]: ["1=10"] });
        const shown = await service.table(kind === "topic" ? `SHOW TOPIC ${id}` : "SHOW PIPES");
        expect(shown.rows.flat().join()).toContain("The jdbc discoverer failed");
        expect((await create(service, kind, "late", jdbc(shared(id)))).status).toBe(400);
      } finally {
        await database.start();
      }
      await list(id, b);
      await listed(id, [a, b]);
      await follower.until(() =>
        expect(follower.received).toEqual({ [a]: ["1=10"], [b]: ["1=20"] }),
      );
      expect((await discoveryOf(service, id)).lastSuccessAt).toBeGreaterThan(failed.lastSuccessAt);
    });
  });

  more(() => ({ service, database, shared, list, preview }));
}
