import { isNotNull } from "drizzle-orm";
import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { MetadataEntry } from "../core/catalog/metadata-log.ts";
import type { Database, TableSchema } from "../core/catalog/schema.ts";
import type { Reader } from "../core/reader.ts";
import type { RegionRef } from "../core/region.ts";

export const databases = sqliteTable("databases", {
  id: integer("id").primaryKey(),
  database: text("database", { mode: "json" }).$type<Omit<Database, "tables">>().notNull(),
});

export const tables = sqliteTable(
  "tables",
  {
    databaseId: integer("database_id").notNull(),
    name: text("name").notNull(),
    schema: text("schema", { mode: "json" }).$type<TableSchema>().notNull(),
  },
  (table) => [primaryKey({ columns: [table.databaseId, table.name] })],
);

/** The changes that no later one has superseded, in order. Its key is the catalog version. */
export const metadataLog = sqliteTable(
  "metadata_log",
  {
    version: integer("version").primaryKey(),
    entry: text("entry", { mode: "json" }).$type<MetadataEntry>().notNull(),
    /** Of its stamp. */
    clock: integer("clock").notNull().default(0),
    /** The `removalKey` of an entry that is remembered as a removal. */
    removes: text("removes"),
    /** The key of its subject, once trimming has come to it. */
    subject: text("subject"),
  },
  (table) => [
    index("changes_by_clock").on(table.clock),
    index("changes_by_subject").on(table.subject).where(isNotNull(table.subject)),
    index("removals_by_key")
      .on(table.removes, table.version, table.clock)
      .where(isNotNull(table.removes)),
  ],
);

/** Which changes a database's regions must put in their logs. */
export const barriers = sqliteTable(
  "barriers",
  {
    databaseId: integer("database_id").notNull(),
    version: integer("version").notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.databaseId, table.version] }),
    index("barriers_by_version").on(table.version),
  ],
);

/** The regions that have come to life. One outlives its database until its log is drained. */
export const regions = sqliteTable(
  "regions",
  {
    id: text("id").primaryKey(),
    databaseId: integer("database_id").notNull(),
    model: text("model", { enum: ["tree", "table"] }).notNull(),
    database: text("database").notNull(),
    ref: text("ref", { mode: "json" }).$type<RegionRef>().notNull(),
  },
  (table) => [index("regions_by_database").on(table.databaseId)],
);

export const readers = sqliteTable("readers", {
  id: text("id").primaryKey(),
  /** Null once it is dropped. The row stays, so that a late call cannot bring it back. */
  reader: text("reader", { mode: "json" }).$type<Reader>(),
});

/** Which readers read which regions. */
export const bindings = sqliteTable(
  "bindings",
  {
    regionId: text("region_id").notNull(),
    readerId: text("reader_id").notNull(),
  },
  (table) => [primaryKey({ columns: [table.regionId, table.readerId] })],
);
