import { type DrizzleSqliteDODatabase, drizzle } from "drizzle-orm/durable-sqlite";
import { migrate } from "drizzle-orm/durable-sqlite/migrator";
import { requireFormat } from "../core/errors.ts";

export type Db = DrizzleSqliteDODatabase & { readonly $client: DurableObjectStorage };
export type Migrations = Parameters<typeof migrate>[1];

/** The object's database, migrated by the time this returns. A failed migration resets it. */
export function openDatabase(ctx: DurableObjectState, migrations: Migrations): Db {
  const db = drizzle(ctx.storage);
  // The migrator does all its work synchronously and only reports through its promise.
  const migrated = migrate(db, migrations);
  void ctx.blockConcurrencyWhile(() => migrated);
  // It passes over migrations that it does not know.
  const applied = ctx.storage.sql.exec("SELECT 1 FROM __drizzle_migrations").toArray().length;
  requireFormat("An object's database", applied, migrations.journal.entries.length);
  return db;
}
