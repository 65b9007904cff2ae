import { index, integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { SeriesSchema } from "../core/catalog/schema.ts";
import { bytes } from "./columns.ts";

/** The hot log. Reading the columns before the bytes leaves those on disk. */
export const log = sqliteTable("log", {
  index: integer("idx").primaryKey(),
  writtenAt: integer("written_at").notNull(),
  /** Bytes appended up to and including this entry, so that any stretch's size is a difference. */
  endOffset: integer("end_offset").notNull(),
  bytes: bytes("bytes").notNull(),
  /** The reading of the region's clock after this entry, from which it goes on after a restart. */
  clock: integer("clock").notNull().default(0),
  /** As `endOffset`, of tablets. Release 0.1.0 did not count them. */
  endTablets: integer("end_tablets").notNull().default(0),
  /** The keys and producers' sequences of the entry's writes, if any (formats/applied-writes.ts). */
  ids: text("ids"),
});

/** Log that has moved to R2. */
export const segments = sqliteTable(
  "segments",
  {
    key: text("key").primaryKey(),
    first: integer("first_index").notNull(),
    last: integer("last_index").notNull(),
    lastWrittenAt: integer("last_written_at").notNull(),
    /** Of its entries once they are unpacked, by which a read is sized. */
    unpackedBytes: integer("unpacked_bytes").notNull(),
    /** False before the object is whole and after it is trimmed: such an object is to be deleted. */
    live: integer("live", { mode: "boolean" }).notNull(),
  },
  (table) => [index("segments_in_order").on(table.live, table.last)],
);

/** Tree-model series, a row per device, since a write needs all of a device's at once. */
export const devices = sqliteTable(
  "devices",
  {
    path: text("path").primaryKey(),
    aligned: integer("aligned", { mode: "boolean" }).notNull(),
    series: text("series", { mode: "json" }).$type<readonly SeriesSchema[]>().notNull(),
    /** See core/device-order.ts. Both are null in a row of release 0.1.0 until they are first needed. */
    sortKey: text("sort_key"),
    /** Equal for devices whose series have the same names and types. */
    shape: text("shape"),
  },
  (table) => [
    index("devices_in_order").on(table.sortKey),
    index("devices_by_shape").on(table.shape, table.sortKey),
  ],
);
