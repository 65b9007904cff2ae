/** The read-only tables that describe a deployment. Each has only the rows that its SHOW would give. */

import { printAttributes } from "../../core/attributes/mask.ts";
import { hasCommon, seesDatabase, seesTable } from "../../core/auth/checks.ts";
import { INFORMATION_SCHEMA } from "../../core/catalog/lookup.ts";
import type { Database, TableSchema } from "../../core/catalog/schema.ts";
import { ttlOfTable } from "../../core/catalog/ttl.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { ResultColumn } from "../../core/result.ts";
import { settingsOf } from "../../core/settings.ts";
import type { DataType, Value } from "../../core/tablet.ts";
import { ticksOf } from "../../core/time.ts";
import { keywordsOf } from "../../formats/sql/keywords.ts";
import { printCreation } from "../../formats/sql/print.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { listPipes, statusOf } from "../pipes/status.ts";
import { listFunctions } from "./functions.ts";
import { pipeExecutors } from "./pipes.ts";
import { byName, type Session, ttlText } from "./session.ts";
import { topicExecutors } from "./topics.ts";

type Rows = (Value | null)[][];

interface SystemTable {
  /** How many of the first columns are its tags. The others are attributes. */
  readonly tags: number;
  /** Names, each with `:TYPE` unless it is a STRING. */
  readonly columns: string;
  rows(session: Session): Promise<Rows>;
}

export const PARTITION_INTERVAL_MS = 604_800_000n;

const TABLES: Readonly<Record<string, SystemTable>> = {
  columns: {
    tags: 3,
    columns: "database table_name column_name datatype category status comment",
    rows: async (session) =>
      (await allTables(session)).flatMap(([database, { name, columns }]) =>
        columns.map((row) => [database, name, ...row]),
      ),
  },
  databases: {
    tags: 1,
    columns: `database ttl(ms) schema_replication_factor:INT32 data_replication_factor:INT32
      time_partition_interval:INT64 schema_region_group_num:INT32 max_schema_region_group_num:INT32
      data_region_group_num:INT32 max_data_region_group_num:INT32 need_last_cache:BOOLEAN`,
    rows: async (session) =>
      (await visibleDatabases(session)).map(([name, it]) =>
        it
          ? [
              name,
              ttlText(it.ttlMs),
              1,
              1 + it.replicas.length,
              PARTITION_INTERVAL_MS,
              1,
              1,
              it.regionCount,
              it.growingTo ?? it.regionCount,
              1,
            ]
          : [name, "INF", ...new Array(7).fill(null), 0],
      ),
  },
  functions: {
    tags: 1,
    columns: "function_table function_type class_name(udf) state",
    rows: async () => listFunctions("table").map((it) => [...it, null, "AVAILABLE"]),
  },
  keywords: {
    tags: 1,
    columns: "word reserved:INT32",
    rows: async () => keywordsOf("table").map(([word, isReserved]) => [word, Number(isReserved)]),
  },
  pipe_plugins: {
    tags: 1,
    columns: "plugin_name plugin_type class_name plugin_jar exception_message",
    rows: (session) =>
      forSystem(session, async () => {
        const shown = await pipeExecutors["show-pipe-plugins"](
          { kind: "show-pipe-plugins" },
          session,
        );
        return shown?.rows.map((row) => [...row, null]);
      }),
  },
  pipes: {
    tags: 1,
    columns: `id creation_time:TIMESTAMP state pipe_source pipe_processor pipe_sink exception_message
      remaining_event_count:INT64 estimated_remaining_seconds:DOUBLE is_degraded:BOOLEAN recent_failures`,
    async rows(session) {
      const isAllowed = hasCommon(session.principal, "SYSTEM");
      const pipes = isAllowed ? await listPipes(session, "table", false) : [];
      return (await Promise.all(pipes.map((pipe) => statusOf(session.env, pipe)))).map((it) => [
        it.name,
        ticksOf(it.creationTime, settingsOf(session.env).precision),
        it.state,
        ...[it.source, it.processor, it.sink].map(printAttributes),
        it.lastError ?? "",
        BigInt(it.remainingEvents),
        it.estimatedRemainingSeconds ?? null,
        null,
        null,
      ]);
    },
  },
  subscriptions: {
    tags: 2,
    columns: "topic_name consumer_group_name subscribed_consumers",
    async rows(session) {
      const all = { kind: "show-subscriptions", topic: null, details: false } as const;
      return (await topicExecutors[all.kind](all, session))?.rows.map((row) => row.slice(1)) ?? [];
    },
  },
  tables: {
    tags: 2,
    columns: "database table_name ttl(ms) status comment table_type need_last_cache:BOOLEAN",
    rows: async (session) =>
      (await allTables(session)).map(([database, { name, details }]) => [
        database,
        name,
        ...details,
      ]),
  },
  topics: {
    tags: 1,
    columns: "topic_name topic_configs",
    rows: (session) =>
      forSystem(
        session,
        async () =>
          (await topicExecutors["show-topics"]({ kind: "show-topics", name: null }, session))?.rows,
      ),
  },
  views: {
    tags: 2,
    columns: "database table_name view_definition",
    rows: async (session) =>
      (await allTables(session)).flatMap(([database, { name, definition }]) =>
        definition ? [[database, name, definition]] : [],
      ),
  },
};

async function forSystem(
  { principal }: Session,
  rows: () => Promise<Rows | undefined>,
): Promise<Rows> {
  return (hasCommon(principal, "SYSTEM") && (await rows())) || [];
}

function columnsOf({ columns }: SystemTable): ResultColumn[] {
  return columns.split(/\s+/).map((column) => {
    const [name, type = "STRING"] = column.split(":");
    return { name, type: type as DataType };
  });
}

/** A table, a view or one of these tables, as SHOW TABLES DETAILS and DESC DETAILS give it. */
export interface Description {
  readonly name: string;
  readonly details: Rows[number];
  readonly columns: Rows;
  /** The statement that makes it, if it is a view. */
  readonly definition?: string;
}

function describe(database: Database, table: TableSchema): Description {
  const ttlMs = ttlOfTable(database, table.name);
  const time = { name: "time", type: "TIMESTAMP", category: "TIME", comment: table.timeComment };
  return {
    name: table.name,
    details: [
      ttlText(ttlMs),
      "USING",
      table.comment ?? null,
      table.view ? "VIEW FROM TREE" : "BASE TABLE",
      1,
    ],
    columns: [time, ...table.columns].map((it) => [
      it.name,
      it.type,
      it.category,
      "USING",
      it.comment ?? null,
    ]),
    definition: table.view && printCreation(table, ttlMs),
  };
}

/** The tables that the user sees of a database, or with null of the information schema. */
export function describeTables({ principal }: Session, database: Database | null): Description[] {
  if (database) {
    return byName(database.tables)
      .filter(({ name }) => seesTable(principal, database.name, name))
      .map((table) => describe(database, table));
  }
  return Object.entries(TABLES).map(([name, table]) => ({
    name,
    details: ["INF", "USING", null, "SYSTEM VIEW", 0],
    columns: columnsOf(table).map((it, at) => [
      it.name,
      it.type,
      at < table.tags ? "TAG" : "ATTRIBUTE",
      "USING",
      null,
    ]),
  }));
}

/** The table-model databases that the user sees, by name. Null is the information schema. */
async function visibleDatabases({ env, principal }: Session): Promise<[string, Database | null][]> {
  const all = new Map<string, Database | null>([[INFORMATION_SCHEMA, null]]);
  for (const it of await schemaCatalog(env).databases())
    if (it.model === "table") all.set(it.name, it);
  return [...all]
    .filter(([name, it]) => !it || seesDatabase(principal, "table", name))
    .sort(([a], [b]) => (a < b ? -1 : 1));
}

/** Whether `database` names the information schema here. */
export async function isInformationSchema({ env }: Session, database: string): Promise<boolean> {
  if (database !== INFORMATION_SCHEMA) return false;
  return (await schemaCatalog(env).databases([{ model: "table", name: database }])).length === 0;
}

async function allTables(session: Session): Promise<[string, Description][]> {
  return (await visibleDatabases(session)).flatMap(([name, database]) =>
    describeTables(session, database).map((table): [string, Description] => [name, table]),
  );
}

export function informationTable(
  name: string,
  session: Session,
): { columns: ResultColumn[]; rows(): Promise<Rows> } {
  if (!Object.hasOwn(TABLES, name)) {
    fail(
      "TABLE_NOT_FOUND",
      `Table ${quoted(`${INFORMATION_SCHEMA}.${name}`)} does not exist. There are ${Object.keys(TABLES).join(", ")}.`,
    );
  }
  return { columns: columnsOf(TABLES[name]), rows: () => TABLES[name].rows(session) };
}
