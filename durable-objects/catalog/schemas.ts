import { and, eq } from "drizzle-orm";
import type { Schemas } from "../../core/catalog/apply.ts";
import type { Database, TableSchema, Template, TtlRule } from "../../core/catalog/schema.ts";
import type { Db } from "../../platform/database.ts";
import { loadDocument, saveDocument } from "../../platform/documents.ts";
import { databases, tables } from "../../schema/catalog.ts";

const TTL_RULES = "ttl-rules";
const TEMPLATES = "templates";

export function loadSchemas(db: Db, storage: DurableObjectStorage): Schemas {
  const byDatabase = new Map<number, TableSchema[]>();
  for (const { databaseId, schema } of db.select().from(tables).all()) {
    const list = byDatabase.get(databaseId) ?? [];
    byDatabase.set(databaseId, list);
    list.push(schema);
  }
  const rows = db.select().from(databases).all();
  return {
    databases: rows.map(({ id, database }) => ({ ...database, tables: byDatabase.get(id) ?? [] })),
    ttlRules: loadDocument<readonly TtlRule[]>(storage, TTL_RULES) ?? [],
    templates: loadDocument<readonly Template[]>(storage, TEMPLATES),
  };
}

/** Writes only the rows that differ. What a change leaves alone is the same object in both. */
export function saveSchemas(
  db: Db,
  storage: DurableObjectStorage,
  before: Schemas,
  after: Schemas,
): void {
  if (after.ttlRules !== before.ttlRules) saveDocument(storage, TTL_RULES, after.ttlRules);
  if (after.templates !== before.templates) saveDocument(storage, TEMPLATES, after.templates);
  const earlier = new Map(before.databases.map((database) => [database.id, database]));
  for (const database of after.databases) {
    const old = earlier.get(database.id);
    earlier.delete(database.id);
    if (database !== old) saveDatabase(db, old?.tables ?? [], database);
  }
  for (const id of earlier.keys()) {
    db.delete(databases).where(eq(databases.id, id)).run();
    db.delete(tables).where(eq(tables.databaseId, id)).run();
  }
}

function saveDatabase(db: Db, oldTables: readonly TableSchema[], full: Database): void {
  const { tables: newTables, ...database } = full;
  const databaseId = database.id;
  db.insert(databases)
    .values({ id: databaseId, database })
    .onConflictDoUpdate({ target: databases.id, set: { database } })
    .run();
  const earlier = new Map(oldTables.map((table) => [table.name, table]));
  for (const schema of newTables) {
    if (earlier.get(schema.name) !== schema) {
      db.insert(tables)
        .values({ databaseId, name: schema.name, schema })
        .onConflictDoUpdate({ target: [tables.databaseId, tables.name], set: { schema } })
        .run();
    }
    earlier.delete(schema.name);
  }
  for (const name of earlier.keys()) {
    db.delete(tables)
      .where(and(eq(tables.databaseId, databaseId), eq(tables.name, name)))
      .run();
  }
}
