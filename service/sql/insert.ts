import { requirePattern, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import {
  refuseInformationSchema,
  requireDatabase,
  requireTable,
} from "../../core/catalog/lookup.ts";
import type { TableSchema } from "../../core/catalog/schema.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import type { Insert } from "../../core/statement.ts";
import type { ColumnSchema, DataType, Tablet } from "../../core/tablet.ts";
import { columnsOfLiterals, inferType } from "../../core/write/literals.ts";
import { tabletsOfReadings } from "../../formats/readings/reading.ts";
import { checkTablet } from "../../formats/tablet/check.ts";
import { typesForWrite } from "../write/known-types.ts";
import { type SchemaView, writeBySchema } from "../write/schema-view.ts";
import { clockOf, type Session } from "./session.ts";

function requireColumn(table: TableSchema, name: string): ColumnSchema {
  return (
    table.columns.find((column) => column.name === name) ??
    fail(
      "COLUMN_NOT_FOUND",
      `Table ${quoted(table.name)} has no column ${quoted(name)}. Add it with ALTER TABLE.`,
    )
  );
}

async function tableTablets(
  { database, table, columns: names, times, rows }: Insert & { model: "table" },
  session: Session,
  schema: SchemaView,
): Promise<Tablet[]> {
  requirePrivilege(session.principal, "INSERT", database, table);
  const target = { model: "table", database, table } as const;
  const databases = await schema.databasesOf([target]);
  if (databases.length === 0) refuseInformationSchema(database);
  const stored = requireTable(requireDatabase(databases, "table", database), table);
  const schemas = names?.map((name) => requireColumn(stored, name)) ?? stored.columns;
  if (rows[0].length !== schemas.length) {
    fail(
      "SQL_SEMANTIC",
      `The table has ${schemas.length} columns besides time, and each row gives ${rows[0].length}.`,
    );
  }
  const columns = columnsOfLiterals(target, schemas, rows, clockOf(session));
  return [checkTablet({ ...target, timestamps: BigInt64Array.from(times), columns })];
}

/** Values get the types that new series would, and are read again where the region has others. */
async function treeTablets(
  { device, aligned, columns: names, times, rows }: Insert & { model: "tree" },
  session: Session,
  schema: SchemaView,
): Promise<Tablet[]> {
  for (const name of names) requirePattern(session.principal, "WRITE_DATA", `${device}.${name}`);
  const read = (known?: ReadonlyMap<string, DataType>): Tablet[] => {
    const columns = names.flatMap((name, at) => {
      const inferred = inferType(rows.map((row) => row[at]));
      if (inferred === null) return [];
      return {
        name,
        type: known?.get(name) ?? inferred,
        category: "FIELD",
        isGuessed: true,
        at,
      } as const;
    });
    const given =
      columns.length < names.length ? rows.map((row) => columns.map(({ at }) => row[at])) : rows;
    const target = { model: "tree", device, aligned } as const;
    return tabletsOfReadings([{ target, columns, times, rows: given }], clockOf(session));
  };
  try {
    return read();
  } catch (error) {
    if (!(error instanceof HeadraceError)) throw error;
    // No new series would take them, but a stored one may, as TEXT takes both 1 and 'a'.
    return read((await typesForWrite(schema, [device], names)).get(device));
  }
}

export async function insertRows(insert: Insert, session: Session): Promise<void> {
  const { env, principal, producers } = session;
  const key = producers ? undefined : session.key;
  const written = await writeBySchema(env, async (schema) => {
    const tablets = await (insert.model === "tree"
      ? treeTablets(insert, session, schema)
      : tableTablets(insert, session, schema));
    return schema.ingest(tablets, { principal, key, producers });
  }).catch(async (error) => {
    // A repeat gets its first reply, even if its table has been dropped since.
    const earlier =
      error instanceof HeadraceError && !error.retryable && (await key?.earlierReply());
    if (earlier) return earlier;
    throw error;
  });
  session.expiredRows = written.expiredRows;
}
