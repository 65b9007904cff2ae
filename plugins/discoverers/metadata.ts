import { and, eq } from "drizzle-orm";
import { drizzle } from "drizzle-orm/d1";
import { getTableConfig } from "drizzle-orm/sqlite-core";
import { fail, quoted } from "../../core/errors.ts";
import { NAME_CHARACTERS_MAX, PATH_CHARACTERS_MAX } from "../../core/limits.ts";
import { cdcSubscriptions } from "../../schema/metadata.ts";

/** Only the fact is remembered: a promise cannot safely pass from one request to another. */
const migrated = new WeakSet<D1Database>();

/** Makes the built-in database's table. Any number of callers may do so at once. */
export async function ensureMetadata(d1: D1Database): Promise<void> {
  if (migrated.has(d1)) return;
  const { name, columns, primaryKeys } = getTableConfig(cdcSubscriptions);
  const definitions = columns.map((column) => `${column.name} ${column.getSQLType()} NOT NULL`);
  const key = primaryKeys[0].columns.map((column) => column.name);
  await d1
    .prepare(`CREATE TABLE IF NOT EXISTS ${name} (${definitions}, PRIMARY KEY (${key}))`)
    .run();
  migrated.add(d1);
}

function checked(text: string, what: string, max: number): string {
  if (text.trim() === "" || text.length > max) {
    fail(
      "INVALID_REQUEST",
      `The ${what} ${quoted(text)} must be 1 to ${max} characters, and not blank.`,
    );
  }
  return text;
}

export async function listSubscribedTables(d1: D1Database, subscribeId: string): Promise<string[]> {
  await ensureMetadata(d1);
  const rows = await drizzle(d1)
    .select({ name: cdcSubscriptions.tableName })
    .from(cdcSubscriptions)
    .where(eq(cdcSubscriptions.subscribeId, subscribeId))
    .orderBy(cdcSubscriptions.tableName);
  return rows.map((row) => row.name);
}

/** May be repeated. The name is stored as given: which dialect it is of depends on who follows it. */
export async function addSubscribedTable(
  d1: D1Database,
  subscribeId: string,
  name: string,
): Promise<void> {
  const row = {
    subscribeId: checked(subscribeId, "subscribe id", NAME_CHARACTERS_MAX),
    tableName: checked(name, "name", PATH_CHARACTERS_MAX),
  };
  await ensureMetadata(d1);
  await drizzle(d1).insert(cdcSubscriptions).values(row).onConflictDoNothing();
}

/** Whether there was such a row. */
export async function removeSubscribedTable(
  d1: D1Database,
  subscribeId: string,
  name: string,
): Promise<boolean> {
  await ensureMetadata(d1);
  const removed = await drizzle(d1)
    .delete(cdcSubscriptions)
    .where(and(eq(cdcSubscriptions.subscribeId, subscribeId), eq(cdcSubscriptions.tableName, name)))
    .returning();
  return removed.length > 0;
}
