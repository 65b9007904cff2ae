import { sql } from "drizzle-orm";
import { index, integer, primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";

// Every change to a region's set of files or tombstones has a number, its edition. A row is part
// of each edition from `added` up to but not including `removed`, so a pin is one number.

/** One row: counters, and what is known of the files as a whole. */
export const fileState = sqliteTable("file_state", {
  id: integer("id").primaryKey(),
  state: text("state").notNull(),
});

/** A column that SQLite works out from the others. It takes room only in indexes. */
const derived = (name: string, expression: string) =>
  integer(name).generatedAlwaysAs(sql.raw(expression), { mode: "virtual" });
const member = (path: string): string => `json_extract(entry, '$.${path}')`;

export const files = sqliteTable(
  "files",
  {
    id: integer("id").primaryKey(),
    entry: text("entry").notNull(),
    added: derived("added", member("added")),
    removed: derived("removed", member("removed")),
    releasedAt: derived("released_at", member("releasedAt")),
    damaged: derived("damaged", member("damaged")),
    /** Null, as are those that follow, until the file is committed. */
    position: derived(
      "position",
      `${member("file.version")} + (1 - ${member("file.sequence")}) * ${2 ** 40}`,
    ),
    progressIndex: derived("progress_index", member("file.progressIndex")),
    /** All 64 bits, which are compared only within SQLite. */
    startTime: derived("start_time", `CAST(${member("file.range.start")} AS INTEGER)`),
    endTime: derived("end_time", `CAST(${member("file.range.end")} AS INTEGER)`),
    /** The digits of its length in time, which tell how far from a range its start can lie. */
    span: derived("span", "length(CAST(end_time - start_time AS INTEGER))"),
  },
  (table) => [
    index("files_by_position").on(table.position).where(sql`position IS NOT NULL`),
    index("files_by_progress")
      .on(table.progressIndex, table.position)
      .where(sql`position IS NOT NULL`),
    index("files_by_start").on(table.span, table.startTime).where(sql`span IS NOT NULL`),
    index("files_by_end").on(table.span, table.endTime).where(sql`span IS NOT NULL`),
    index("files_unused").on(table.releasedAt).where(sql`position IS NULL OR removed IS NOT NULL`),
    index("files_damaged").on(table.damaged).where(sql`damaged = 1 AND removed IS NULL`),
  ],
);

export const tombstones = sqliteTable("tombstones", {
  logIndex: integer("log_index").primaryKey(),
  entry: text("entry").notNull(),
});

export const filePins = sqliteTable("file_pins", {
  id: text("id").primaryKey(),
  edition: integer("edition").notNull(),
  flushedIndex: integer("flushed_index").notNull(),
  fileCount: integer("file_count").notNull().default(0),
  flushedAt: integer("flushed_at"),
});

/** The greatest flushed time of each device in one time partition, devices hashed into buckets. */
export const watermarks = sqliteTable(
  "watermarks",
  {
    bucket: integer("bucket").notNull(),
    partition: text("partition").notNull(),
    /** Bytes, which SQLite keeps as they are in a column of text. */
    marks: text("marks").notNull(),
  },
  (table) => [primaryKey({ columns: [table.bucket, table.partition] })],
);

/**
 * The known devices of each table, with their ATTRIBUTE values, which TsFile does not hold. Its
 * migration makes it WITHOUT ROWID, so that a new device costs one written row.
 */
export const tableDevices = sqliteTable(
  "table_devices",
  {
    /** See core/device-order.ts. */
    key: text("key").notNull(),
    added: integer("added").notNull(),
    /** Attributes that are too long for one row go on in further ones. */
    part: integer("part").notNull(),
    removed: integer("removed"),
    removedAt: integer("removed_at"),
    attributes: text("attributes").notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.key, table.added, table.part] }),
    index("table_devices_removed").on(table.removed).where(sql`removed IS NOT NULL`),
  ],
);

/** The stamps of attributes that were written again unchanged, devices hashed into buckets. */
export const attributeStamps = sqliteTable("attribute_stamps", {
  bucket: integer("bucket").primaryKey(),
  stamps: text("stamps").notNull(),
});
