import { assert, fail, quoted } from "../errors.ts";
import { grown } from "../growth.ts";
import { COLUMNS_MAX, REGIONS_PER_DATABASE_MAX } from "../limits.ts";
import { isUnder } from "../path.ts";
import { ROUTING_VERSION } from "../region.ts";
import { requireRetypable } from "../retype.ts";
import type { DataType } from "../tablet.ts";
import { isBarrier, isSeriesChange, modelOfChange } from "./change.ts";
import {
  findDatabase,
  findTable,
  requireBaseTable,
  requireDatabase,
  requireTable,
} from "./lookup.ts";
import type {
  Change,
  Database,
  DatabaseOptions,
  TableColumn,
  TableSchema,
  Template,
  TtlRule,
} from "./schema.ts";
import { areNested, changeTemplates, templatesFor } from "./templates.ts";
import { rulesFor } from "./ttl.ts";

/** Everything that DDL changes. A database that a change leaves alone stays the same object. */
export interface Schemas {
  readonly databases: readonly Database[];
  readonly ttlRules: readonly TtlRule[];
  readonly templates?: readonly Template[];
}

const LOCATIONS = ["wnam", "enam", "sam", "weur", "eeur", "apac", "oc", "afr", "me"];
const JURISDICTIONS = ["eu", "fedramp"];

/** The schemas after `change`, which gets the catalog version `version`. */
export function applyChange(schemas: Schemas, change: Change, version: number): Schemas {
  const stamp = (database: Database): Database => ({
    ...database,
    version,
    barrierVersion: isBarrier(change) ? version : database.barrierVersion,
  });
  if (change.kind === "create-database") return createDatabase(schemas, change, version);
  if ("template" in change) {
    const templates = changeTemplates(schemas.templates ?? [], change);
    const databases = schemas.databases.map((database) => {
      const own = database.model === "tree" ? templatesFor(templates, database.name) : undefined;
      const isSame = JSON.stringify(own) === JSON.stringify(database.templates);
      return isSame ? database : stamp({ ...database, templates: own });
    });
    return { ...schemas, databases, templates };
  }
  if (change.kind === "set-ttl" || change.kind === "unset-ttl") {
    const ttlRules = schemas.ttlRules.filter(({ path }) => path !== change.path);
    if (change.kind === "set-ttl") ttlRules.push({ path: change.path, ttlMs: change.ttlMs });
    const databases = schemas.databases.map((database) =>
      database.model === "tree" && areNested(database.name, change.path)
        ? stamp({ ...database, ttlRules: rulesFor(ttlRules, database.name) })
        : database,
    );
    return { ...schemas, databases, ttlRules };
  }
  const target = requireDatabase(schemas.databases, modelOfChange(change), change.database);
  if (change.kind === "drop-database") {
    return {
      databases: schemas.databases.filter((database) => database !== target),
      ttlRules: schemas.ttlRules.filter(
        ({ path }) => target.model !== "tree" || !isUnder(path, target.name),
      ),
      templates: schemas.templates?.map((it) => ({
        ...it,
        paths: it.paths.filter((path) => !isUnder(path, target.name)),
      })),
    };
  }
  const changed = stamp(changeDatabase(target, change));
  const databases = schemas.databases.map((database) => (database === target ? changed : database));
  return { ...schemas, databases };
}

function createDatabase(
  schemas: Schemas,
  { model, database: name, options }: Extract<Change, { kind: "create-database" }>,
  version: number,
): Schemas {
  if (findDatabase(schemas.databases, model, name)) {
    fail("DATABASE_EXISTS", `Database ${quoted(name)} already exists.`);
  }
  checkOptions(options);
  let { ttlRules } = schemas;
  if (model === "tree") {
    if (name === "root") fail("INVALID_PATH", "A database lies below root, as in root.farm.");
    const other = schemas.databases.find((it) => it.model === model && areNested(it.name, name));
    if (other) {
      fail(
        "PATH_CONFLICT",
        `${quoted(name)} overlaps the database ${quoted(other.name)}, and databases cannot nest.`,
      );
    }
    if (options.ttlMs !== undefined) {
      const others = ttlRules.filter(({ path }) => path !== name);
      ttlRules = [...others, { path: name, ttlMs: options.ttlMs }];
    }
  }
  const database: Database = {
    id: version,
    model,
    name,
    regionCount: options.regionCount ?? 1,
    routingVersion: ROUTING_VERSION,
    location: options.location,
    jurisdiction: options.jurisdiction,
    replicas: [...new Set(options.replicas)],
    ttlMs: model === "table" ? (options.ttlMs ?? null) : null,
    ttlRules: model === "tree" ? rulesFor(ttlRules, name) : [],
    templates: templatesFor(model === "tree" ? (schemas.templates ?? []) : [], name),
    tables: [],
    version,
    barrierVersion: version,
  };
  return { ...schemas, databases: [...schemas.databases, database], ttlRules };
}

function checkOptions({
  regionCount = 1,
  location,
  jurisdiction,
  replicas,
}: DatabaseOptions): void {
  if (!Number.isInteger(regionCount) || regionCount < 1 || regionCount > REGIONS_PER_DATABASE_MAX) {
    fail(
      "SQL_SEMANTIC",
      `DATA_REGION_GROUP_NUM must be from 1 to ${REGIONS_PER_DATABASE_MAX}, not ${regionCount}.`,
    );
  }
  const oneOf = (property: string, value: string | undefined, known: readonly string[]): void => {
    if (value === undefined || known.includes(value)) return;
    fail("SQL_SEMANTIC", `${property} cannot be ${quoted(value)}. Use ${known.join(", ")}.`);
  };
  oneOf("LOCATION", location, LOCATIONS);
  oneOf("JURISDICTION", jurisdiction, JURISDICTIONS);
  for (const replica of replicas ?? []) oneOf("REPLICAS", replica, LOCATIONS);
}

function changeDatabase(database: Database, change: Change): Database {
  const withTable = (name: string, edit: (table: TableSchema) => TableSchema[]): Database => {
    const target = (change.kind === "drop-table" ? requireTable : requireBaseTable)(database, name);
    const tables = database.tables.flatMap((table) => (table === target ? edit(table) : table));
    return { ...database, tables };
  };
  switch (change.kind) {
    case "set-database-ttl":
      return { ...database, ttlMs: change.ttlMs };
    case "grow-database":
      checkOptions(change);
      return grown(database, change);
    case "create-table": {
      const { schema } = change;
      if (findTable(database, schema.name)) {
        fail("TABLE_EXISTS", `Table ${quoted(`${database.name}.${schema.name}`)} already exists.`);
      }
      const table = addColumns({ ...schema, columns: [] }, schema.columns);
      return { ...database, tables: [...database.tables, table] };
    }
    case "add-columns":
      return withTable(change.table, (table) => [addColumns(table, change.columns)]);
    case "drop-column":
      return withTable(change.table, (table) => [dropColumn(table, change.column)]);
    case "set-table-ttl":
      return withTable(change.table, (table) => [{ ...table, ttlMs: change.ttlMs }]);
    case "drop-table":
      return withTable(change.table, () => []);
    case "set-column-type":
      return withTable(change.table, (table) => [retypeColumn(table, change.column, change.type)]);
    case "set-comment":
      return withTable(change.table, (table) => [withComment(table, change)]);
    case "drop-devices":
      return withTable(change.table, (table) => [table]);
    case "delete": {
      const { deletion } = change;
      if (deletion.model === "table" && findTable(database, deletion.table))
        requireBaseTable(database, deletion.table);
      return database;
    }
    case "set-view": {
      const { table: name, schema } = change;
      const others = database.tables.filter((table) => table.name !== name || !table.view);
      if (others.some((table) => table.name === name))
        fail("TABLE_EXISTS", `Table ${quoted(`${database.name}.${name}`)} already exists.`);
      const view = schema ? [addColumns({ ...schema, columns: [] }, schema.columns)] : [];
      return { ...database, tables: [...others, ...view] };
    }
    default:
      assert(!isSeriesChange(change), "series are kept by regions, not by the catalog");
      return database;
  }
}

export function addColumns(table: TableSchema, added: readonly TableColumn[]): TableSchema {
  const names = new Set(["time", ...table.columns.map(({ name }) => name)]);
  for (const { name } of added) {
    if (names.has(name)) {
      fail("COLUMN_EXISTS", `Table ${quoted(table.name)} already has a column ${quoted(name)}.`);
    }
    names.add(name);
  }
  if (table.columns.length + added.length > COLUMNS_MAX) {
    fail("TOO_LARGE", `Table ${quoted(table.name)} cannot have more than ${COLUMNS_MAX} columns.`);
  }
  return { ...table, columns: [...table.columns, ...added] };
}

export function requireColumn(table: TableSchema, name: string): TableColumn {
  return (
    table.columns.find((it) => it.name === name) ??
    fail("COLUMN_NOT_FOUND", `Table ${quoted(table.name)} has no column ${quoted(name)}.`)
  );
}

export function withColumn(
  table: TableSchema,
  name: string,
  edit: Partial<TableColumn>,
): TableSchema {
  const column = requireColumn(table, name);
  return {
    ...table,
    columns: table.columns.map((it) => (it === column ? { ...it, ...edit } : it)),
  };
}

export function dropColumn(table: TableSchema, name: string): TableSchema {
  const column = name === "time" ? null : requireColumn(table, name);
  if (!column || column.category === "TAG") {
    fail("SQL_SEMANTIC", `Column ${quoted(name)} identifies rows, so it cannot be dropped.`);
  }
  return { ...table, columns: table.columns.filter((it) => it !== column) };
}

function retypeColumn(table: TableSchema, name: string, type: DataType): TableSchema {
  const column = name === "time" ? null : requireColumn(table, name);
  if (column?.category !== "FIELD")
    fail("SQL_SEMANTIC", `Only a FIELD can change its type, and ${quoted(name)} is none.`);
  requireRetypable(`Column ${quoted(name)}`, column.type, type);
  return withColumn(table, name, { type });
}

export function withComment(
  table: TableSchema,
  given: { readonly column?: string; readonly comment: string | null },
): TableSchema {
  const comment = given.comment ?? undefined;
  if (given.column === undefined) return { ...table, comment };
  if (given.column === "time") return { ...table, timeComment: comment };
  return withColumn(table, given.column, { comment });
}

/** All databases keep their files in one bucket, so none can be confined where that is not. */
export function requireConfinedFiles(
  { jurisdiction }: DatabaseOptions,
  filesJurisdiction: string | null,
): void {
  if (jurisdiction === undefined || jurisdiction === filesJurisdiction) return;
  fail(
    "NOT_SUPPORTED",
    `JURISDICTION '${jurisdiction}' cannot be kept, since the database's files would go to the bucket FILES, ` +
      `which ${filesJurisdiction ? `is in '${filesJurisdiction}'` : "has no jurisdiction"}. Use a new deployment ` +
      `whose wrangler.toml gives that bucket jurisdiction = "${jurisdiction}", or leave JURISDICTION out.`,
  );
}
