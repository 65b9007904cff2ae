import {
  requireCommon,
  requireManage,
  requirePattern,
  requireTable,
  seesDatabase,
} from "../../core/auth/checks.ts";
import { databaseOfPath, INFORMATION_SCHEMA, requireDatabase } from "../../core/catalog/lookup.ts";
import type { Change, Database } from "../../core/catalog/schema.ts";
import { fail, hasCode, quoted, withIotdbCode } from "../../core/errors.ts";
import { compilePattern } from "../../core/pattern/path-pattern.ts";
import type { RegionRef } from "../../core/region.ts";
import type { ResultColumn } from "../../core/result.ts";
import type { DatabaseStatement } from "../../core/statement.ts";
import type { Model } from "../../core/tablet.ts";
import { allSettled } from "../../platform/async.ts";
import { regionCatalog, schemaCatalog } from "../../rpc/catalog.ts";
import { regionAt } from "../../rpc/region.ts";
import { growthOf } from "../regions.ts";
import { isInformationSchema, PARTITION_INTERVAL_MS } from "./information-schema.ts";
import {
  byName,
  changeCatalog,
  type Executors,
  listing,
  type Session,
  type StatementOf,
  tableDatabase,
  ttlText,
} from "./session.ts";

/** IoTDB's codes for databases that would nest. */
const INSIDE_A_DATABASE = 501;
const AROUND_A_DATABASE = 529;

const FACTORS: ResultColumn[] = [
  { name: "SchemaReplicationFactor", type: "INT32" },
  { name: "DataReplicationFactor", type: "INT32" },
];
const INTERVAL: ResultColumn = { name: "TimePartitionInterval", type: "INT64" };
const DETAILS = [
  { name: "DataRegionGroupNum", type: "INT32" } as const,
  "Location",
  "Jurisdiction",
  "Replicas",
  "Growth",
];

async function visible(
  { env, principal }: Session,
  model: Model,
  patterns: readonly string[],
): Promise<Database[]> {
  const compiled = model === "tree" ? patterns.map(compilePattern) : null;
  return byName(await schemaCatalog(env).databases()).filter(
    (it) =>
      it.model === model &&
      seesDatabase(principal, model, it.name) &&
      (compiled?.some((pattern) => pattern.matches(it.name)) ?? true),
  );
}

/** Leaders and followers alike. */
async function regionsNamed(
  { model, databases: names }: StatementOf<"flush" | "compact">,
  session: Session,
): Promise<RegionRef[]> {
  requireCommon(session.principal, "SYSTEM");
  const all = await schemaCatalog(session.env).databases();
  const chosen = names.length > 0 ? names.map((name) => requireDatabase(all, model, name)) : all;
  const ids = new Set(chosen.map(({ id }) => id));
  return (await regionCatalog(session.env).regions()).flatMap(({ databaseId, ref }) =>
    ids.has(databaseId) ? ref : [],
  );
}

export const databaseExecutors: Executors<DatabaseStatement["kind"]> = {
  async "create-database"({ model, database, options, ifNotExists }, session) {
    requireManage(session.principal, "CREATE", { model, database });
    const change: Change = { kind: "create-database", model, database, options };
    try {
      await changeCatalog(session, [change], ifNotExists ? ["DATABASE_EXISTS"] : []);
    } catch (error) {
      if (!hasCode(error, "PATH_CONFLICT")) throw error;
      const above = databaseOfPath(await schemaCatalog(session.env).databases(), database);
      throw withIotdbCode(error, above ? INSIDE_A_DATABASE : AROUND_A_DATABASE);
    }
  },

  async "alter-database"({ model, database, ttlMs, regionCount, ifExists }, session) {
    const { env, principal } = session;
    const changes: Change[] = [];
    if (model === "table" || regionCount !== undefined)
      requireManage(principal, "ALTER", { model, database });
    if (regionCount !== undefined)
      changes.push({ kind: "grow-database", model, database, regionCount });
    if (ttlMs !== undefined && model === "table")
      changes.push({ kind: "set-database-ttl", database, ttlMs });
    if (ttlMs !== undefined && model === "tree") {
      requirePattern(principal, "WRITE_SCHEMA", `${database}.**`);
      const names = [{ model, name: database }];
      if (!ifExists) requireDatabase(await schemaCatalog(env).databases(names), model, database);
      changes.push({ kind: "set-ttl", path: database, ttlMs });
    }
    await changeCatalog(session, changes, ifExists ? ["DATABASE_NOT_FOUND"] : []);
  },

  async "drop-database"({ model, databases, ifExists }, session) {
    requireManage(session.principal, "DROP", { model, database: databases[0] });
    const names =
      model === "table"
        ? databases
        : (await visible(session, model, databases)).map(({ name }) => name);
    if (names.length === 0 && !ifExists) {
      fail("DATABASE_NOT_FOUND", `No database matches ${quoted(databases.join(", "))}.`, {
        iotdbCode: 508,
      });
    }
    const changes = names.map((database): Change => ({ kind: "drop-database", model, database }));
    await changeCatalog(session, changes, ifExists ? ["DATABASE_NOT_FOUND"] : []);
  },

  async "show-databases"(statement, session) {
    const { model, pattern, details } = statement;
    const columns =
      model === "tree"
        ? [
            "Database",
            ...FACTORS,
            { name: "TimePartitionOrigin", type: "INT64" } as const,
            INTERVAL,
          ]
        : ["Database", "TTL(ms)", ...FACTORS, INTERVAL];
    const databases = await visible(session, model, [pattern]);
    const growths = await Promise.all(
      databases.map((it) => (details ? growthOf(session.env, it) : null)),
    );
    const rows = databases.map((it, at) => {
      const factors = [1, 1 + it.replicas.length];
      const row =
        model === "tree" ? [it.name, ...factors, 0n] : [it.name, ttlText(it.ttlMs), ...factors];
      const more = [
        it.regionCount,
        it.location ?? null,
        it.jurisdiction ?? null,
        it.replicas.join(","),
        growths[at],
      ];
      return [...row, PARTITION_INTERVAL_MS, ...(details ? more : [])];
    });
    const all = [...columns, ...(details ? DETAILS : [])];
    if (model === "table" && (await isInformationSchema(session, INFORMATION_SCHEMA))) {
      const after = rows.filter(([name]) => String(name) < INFORMATION_SCHEMA).length;
      rows.splice(after, 0, [INFORMATION_SCHEMA, "INF", ...all.slice(2).map(() => null)]);
    }
    return listing(all, rows, statement);
  },

  async "count-databases"({ pattern }, session) {
    return listing(
      [{ name: "count", type: "INT32" }],
      [[(await visible(session, "tree", [pattern])).length]],
    );
  },

  /** Requests keep no state, so this only checks. A shell then sends the database with each one. */
  async use({ database }, session) {
    const { env, principal } = session;
    if (await isInformationSchema(session, database)) return;
    if (!seesDatabase(principal, "table", database))
      requireTable(principal, "SELECT", database, null);
    await tableDatabase(env, database);
  },

  async flush(statement, session) {
    const regions = await regionsNamed(statement, session);
    await allSettled(regions.map((region) => regionAt(session.env, region).flush(region)));
  },

  async compact(statement, session) {
    const regions = await regionsNamed(statement, session);
    await allSettled(regions.map((region) => regionAt(session.env, region).compact(region)));
  },
};
