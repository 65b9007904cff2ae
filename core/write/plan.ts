import { applyChange, type Schemas } from "../catalog/apply.ts";
import { databaseOfTarget, findTable } from "../catalog/lookup.ts";
import type { Change, Database, DeviceSchema } from "../catalog/schema.ts";
import { expiryOf } from "../catalog/ttl.ts";
import { convertColumn, widens } from "../convert.ts";
import { assert, fail, quoted } from "../errors.ts";
import { splitPath } from "../path.ts";
import type { Column, ColumnSchema, DataType, TableTablet, Tablet } from "../tablet.ts";
import { type Precision, TIME_MIN } from "../time.ts";
import { checkChangeCount, checkRegionCount, checkTags } from "./bounds.ts";

/** What happens to a column of another type: a write may only widen, a pipe converts if it can. */
export type Conversion = "widen" | "any";

export interface WriteRules {
  readonly conversion: Conversion;
  readonly now: number;
  readonly precision: Precision;
}

export interface WritePlan {
  /** The databases, tables and columns to be created first. */
  readonly changes: readonly Change[];
  /** Each tablet in its table's types, with its database. */
  readonly placed: readonly PlacedTablet[];
}

export interface PlacedTablet {
  readonly tablet: Tablet;
  readonly database: Database;
}

/** Every write asks for its database, and only a quoted node needs the path to be split. */
const PLAIN_DATABASE = /^root\.[^.`]+/;

/** The database that a write creates when none holds its target: in the tree model, at level 1. */
export function defaultDatabaseOf(tablet: Tablet): string {
  if (tablet.model === "table") return tablet.database;
  return PLAIN_DATABASE.exec(tablet.device)?.[0] ?? splitPath(tablet.device).slice(0, 2).join(".");
}

/** Tries the whole write on a copy of the schemas, so that one bad column creates nothing. */
export function planWrite(
  databases: readonly Database[],
  tablets: readonly Tablet[],
  rules: WriteRules,
): WritePlan {
  let schemas: Schemas = { databases, ttlRules: [] };
  const changes: Change[] = [];
  const apply = (change: Change, tablet: Tablet): Database => {
    checkChangeCount(changes.length + 1);
    schemas = applyChange(schemas, change, -changes.push(change));
    checkRegionCount(schemas.databases.length - databases.length);
    const changed = databaseOfTarget(schemas.databases, tablet);
    assert(changed, "a write's own changes keep its database");
    return changed;
  };
  const placed = tablets.map((tablet) => {
    const { model } = tablet;
    let database =
      databaseOfTarget(schemas.databases, tablet) ??
      apply(
        { kind: "create-database", model, database: defaultDatabaseOf(tablet), options: {} },
        tablet,
      );
    refuseExpired(tablet, database, rules);
    if (model === "tree") return { tablet, database };
    checkTags(tablet);
    const change = missingSchema(tablet, database);
    if (change) database = apply(change, tablet);
    return { tablet: conformToTable(tablet, database, rules.conversion), database };
  });
  return { changes, placed };
}

/** Tree tablets in the types and alignment that their region has answered with. */
export function conformToSeries(
  tablets: readonly Tablet[],
  actual: readonly DeviceSchema[],
  conversion: Conversion,
): Tablet[] {
  const devices = new Map<string, { aligned: boolean; types: Map<string, DataType> }>();
  for (const { device, aligned, series } of actual) {
    const known = devices.get(device) ?? { aligned, types: new Map() };
    devices.set(device, known);
    for (const { name, type } of series) known.types.set(name, type);
  }
  return tablets.map((tablet) => {
    const known = tablet.model === "tree" && devices.get(tablet.device);
    if (!known) return tablet;
    const where = `device ${quoted(tablet.device)}`;
    const columns = tablet.columns.map((column) =>
      conform(column, known.types.get(column.name) ?? column.type, conversion, where),
    );
    return { ...tablet, aligned: known.aligned, columns };
  });
}

function schemaOf({ name, type, category }: ColumnSchema): ColumnSchema {
  return { name, type, category };
}

const columnsByName = new WeakMap<object, ReadonlyMap<string, ColumnSchema>>();

function columnsOf(
  database: Database,
  name: string,
): ReadonlyMap<string, ColumnSchema> | undefined {
  const table = findTable(database, name);
  if (!table) return undefined;
  const columns = columnsByName.get(table) ?? new Map(table.columns.map((it) => [it.name, it]));
  columnsByName.set(table, columns);
  return columns;
}

function missingSchema({ database, table, columns }: TableTablet, known: Database): Change | null {
  const existing = columnsOf(known, table);
  if (!existing) {
    return {
      kind: "create-table",
      database,
      schema: { name: table, columns: columns.map(schemaOf) },
    };
  }
  const added = columns.filter(({ name }) => !existing.has(name)).map(schemaOf);
  return added.length > 0 ? { kind: "add-columns", database, table, columns: added } : null;
}

function conformToTable(tablet: TableTablet, database: Database, conversion: Conversion): Tablet {
  const existing = columnsOf(database, tablet.table);
  const fits = ({ name, type, category }: Column): boolean =>
    existing?.get(name)?.type === type && existing.get(name)?.category === category;
  if (tablet.columns.every(fits)) return tablet;
  const where = `table ${quoted(`${tablet.database}.${tablet.table}`)}`;
  const columns = tablet.columns.map((column) => {
    const { type, category } = existing?.get(column.name) ?? column;
    if (category === column.category) return conform(column, type, conversion, where);
    return fail(
      "CATEGORY_MISMATCH",
      `In ${where}, column ${quoted(column.name)} is a ${category}, not a ${column.category}.`,
      { column: column.name },
    );
  });
  return { ...tablet, columns };
}

function conform(column: Column, type: DataType, conversion: Conversion, where: string): Column {
  if (conversion === "any" || widens(column.type, type)) return convertColumn(column, type, where);
  fail(
    "TYPE_MISMATCH",
    `In ${where}, column ${quoted(column.name)} is ${type}, and the write gives ${column.type}. ` +
      `Send it as ${type}, or under another name.`,
    { column: column.name },
  );
}

function refuseExpired(tablet: Tablet, database: Database, { now, precision }: WriteRules): void {
  const expiry = expiryOf(database, now, precision);
  const name = tablet.model === "tree" ? tablet.device : tablet.table;
  const firstAlive = tablet.model === "tree" ? expiry.ofDevice(name) : expiry.ofTable(name);
  const row =
    firstAlive === TIME_MIN ? -1 : tablet.timestamps.findIndex((time) => time < firstAlive);
  if (row < 0) return;
  fail(
    "OUTSIDE_TTL",
    `In ${quoted(name)}, row ${row}: the time ${tablet.timestamps[row]} has outlived the TTL, ` +
      `which keeps only ${firstAlive} and later.`,
    { row },
  );
}
