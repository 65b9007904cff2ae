import { primaryKey, sqliteTable, text } from "drizzle-orm/sqlite-core";

/** Which tables each subscribe id follows. The names are those of Flink CDC's table discovery. */
export const cdcSubscriptions = sqliteTable(
  "cdc_subscriptions",
  {
    subscribeId: text("subscribe_id").notNull(),
    tableName: text("subscribe_table_name").notNull(),
  },
  (table) => [primaryKey({ columns: [table.subscribeId, table.tableName] })],
);
