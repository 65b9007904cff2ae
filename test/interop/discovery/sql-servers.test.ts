import { describe, expect, test } from "vitest";
import { openDiscovery } from "../../../plugins/discoverers/discovery.ts";
import { create, follow, jdbc } from "../../service/discovery/followers.ts";
import { jdbcSuite } from "../../service/discovery/jdbc-suite.ts";
import { eventually } from "../../support/service.ts";
import { startMariadb, startPostgresql } from "../support/sql-servers.ts";

const TABLE = `CREATE TABLE cdc_subscriptions (
  subscribe_id VARCHAR(64) NOT NULL,
  subscribe_table_name VARCHAR(255) NOT NULL,
  PRIMARY KEY (subscribe_id, subscribe_table_name));`;

describe.for([
  {
    name: "PostgreSQL",
    start: startPostgresql,
    quote: (name) => `"${name}"`,
    awkwardId: "'it''s \\ 泵'",
    wipe: `CREATE FUNCTION wipe() RETURNS text LANGUAGE sql
      AS $$ DELETE FROM cdc_subscriptions; SELECT 'farm.pumps' $$;`,
    sleep: "SELECT pg_sleep(60)",
    connections: "SELECT pid FROM pg_stat_activity WHERE usename = 'cdc'",
  },
  {
    name: "MariaDB",
    start: startMariadb,
    quote: (name) => `\`${name}\``,
    awkwardId: "'it''s \\\\ 泵'",
    wipe: `DELIMITER //
      CREATE FUNCTION wipe() RETURNS TEXT
      BEGIN DELETE FROM cdc_subscriptions; RETURN 'farm.pumps'; END //`,
    sleep: "SELECT sleep(60)",
    connections: "SELECT id FROM information_schema.processlist WHERE user = 'cdc'",
  },
])("$name", ({ start, quote, awkwardId, wipe, sleep, connections }) => {
  async function startDatabase() {
    const server = await start();
    await server.sql(TABLE);
    await server.sql(wipe);
    const connection = { url: server.url, username: server.user, password: server.password };
    // A plain SELECT, so that only the read-only transaction can stop it.
    return { ...server, connection, quote, writes: "SELECT wipe()" };
  }

  jdbcSuite(startDatabase, (context) => {
    const closed = () =>
      eventually(async () => expect(await context().database.sql(connections)).toBe(""));

    test("a slow query ends at the time limit, on the server too", async () => {
      const { shared, preview } = context();
      const slow = shared("x", { "subscribe-query": sleep });
      expect((await preview(slow, { "timeout-ms": "1000" })).body.error).toMatchObject({
        code: "DISCOVERY_FAILED",
        message: expect.stringMatching(/within 1000 ms|timeout|max_statement_time/),
      });
      await closed();
    });

    test("near rounds share one connection, and distant ones leave none open", async () => {
      const { service, database, shared } = context();
      await create(service, "topic", "near", jdbc(shared("x"), { "interval-ms": "100" }));
      await service.resetCounters();
      const first = await database.sql(connections);
      expect(first).toMatch(/^\d+$/);
      await eventually(async () => {
        const { objects } = await service.counters();
        expect(objects.some((it) => it.className === "Discovery" && it.alarms >= 3)).toBe(true);
      });
      expect(await database.sql(connections)).toBe(first);
      await service.table("DROP TOPIC near");
      await follow(service, "topic", "distant", jdbc(shared("x")));
      await closed();
    });

    test("a stand-in for a Hyperdrive binding gives the address and the credentials", async () => {
      const { database, shared, list } = context();
      const id = "it's \\ 泵";
      await list("other", "farm.pumps");
      await database.sql(`INSERT INTO cdc_subscriptions VALUES (${awkwardId}, 'farm.fans')`);
      const connectionString = database.url.slice("jdbc:".length);
      const { hostname: host, port } = new URL(connectionString);
      const { user, password } = database;
      const META = { connectionString, host, port: Number(port), database: "meta", user, password };
      const own = { url: "jdbc:hyperdrive:META", username: undefined, password: undefined };
      const env = { META, HEADRACE_PLUGIN_BINDINGS: "META" };
      const discovery = await openDiscovery(jdbc(shared(id, own)), { dialect: "table", env });
      expect((await discovery.discover().finally(discovery.close)).names).toEqual(["farm.fans"]);
    });

    test("a password is never shown or logged, also when it is wrong or in the URL", async () => {
      const { service, database, shared } = context();
      const wrong = await create(service, "topic", "w", jdbc(shared("x", { password: "hunter2" })));
      expect(wrong.body.error.message).toMatch(/authentication failed|Access denied/);
      const url = database.url.replace("//", `//cdc:${encodeURIComponent(database.password)}@`);
      const inUrl = shared("x", { url, username: undefined, password: undefined });
      await follow(service, "topic", "in_url", jdbc(inUrl));
      await follow(service, "topic", "in_key", jdbc(shared("x")));
      const { rows } = await service.table("SHOW TOPICS");
      expect(rows.flat().join()).toMatch(/password=\*{6}.*cdc:\*{6}@/);
      expect(JSON.stringify([wrong.body, rows, service.logs])).not.toMatch(/hunter2|s3cret/);
    });
  });
});
