import { applyChange, type Schemas } from "../catalog/apply.ts";
import {
  databaseOfTarget,
  findTable,
  INFORMATION_SCHEMA,
  refuseInformationSchema,
  requireBaseTable,
} from "../catalog/lookup.ts";
import type { Change, Database, DeviceSchema } from "../catalog/schema.ts";
import { expiryOf } from "../catalog/ttl.ts";
import { assert, fail, quoted } from "../errors.ts";
import { splitPath } from "../path.ts";
import { NAMED_DEVICES_MAX } from "../rejections.ts";
import type { Column, ColumnSchema, DataType, TableTablet, Tablet, Target } from "../tablet.ts";
import { timeRangeOf } from "../tablet.ts";
import type { Precision } from "../time.ts";
import { TIME_MIN } from "../time.ts";
import { commonType } from "../value-rule.ts";
import { checkChangeCount, checkRegionCount, checkTags } from "./bounds.ts";
import { type Conversion, conformColumn } from "./conform.ts";
import { describeTarget, deviceNameAt, keepRows } from "./naming.ts";

export interface WriteRules {
  readonly conversion: Conversion;
  readonly now: number;
  readonly precision: Precision;
}

export interface WritePlan {
  /** The databases, tables and columns to be created first. */
  readonly changes: readonly Change[];
  /** Each tablet that has rows left, in its table's types and with its database. */
  readonly placed: readonly PlacedTablet[];
  readonly expired: ExpiredRows;
}

export interface PlacedTablet {
  readonly tablet: Tablet;
  readonly database: Database;
}

/** Every write asks for its database, and only a quoted node needs the path to be split. */
const PLAIN_DATABASE = /^root\.[^.`]+/;

/** The database that a write creates when none holds its target: in the tree model, at level 1. */
export function defaultDatabaseOf(tablet: Target): string {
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
  const expired = new ExpiredRows();
  const newTypes = lazyCommonTypes(tablets);
  const placed: PlacedTablet[] = [];
  for (const given of tablets) {
    if (
      given.model === "table" &&
      given.database === INFORMATION_SCHEMA &&
      !databaseOfTarget(databases, given)
    )
      refuseInformationSchema(given.database);
    let database =
      databaseOfTarget(schemas.databases, given) ??
      apply(
        {
          kind: "create-database",
          model: given.model,
          database: defaultDatabaseOf(given),
          options: {},
        },
        given,
      );
    const expiry = expiryOf(database, rules.now, rules.precision);
    const firstAlive =
      given.model === "tree" ? expiry.ofDevice(given.device) : expiry.ofTable(given.table);
    let tablet = expired.leaveOut(given, firstAlive);
    if (tablet !== given && tablet.timestamps.length === 0) continue;
    if (tablet.model === "table") {
      checkTags(tablet);
      if (findTable(database, tablet.table)?.view) requireBaseTable(database, tablet.table);
      const change = missingSchema(tablet, database, newTypes);
      if (change) database = apply(change, tablet);
      tablet = conformToTable(tablet, database, rules.conversion);
    }
    placed.push({ tablet, database });
  }
  return { changes, placed, expired };
}

/** Tree tablets in the types and alignment that their region has answered with. */
export function conformToSeries(
  tablets: readonly Tablet[],
  actual: readonly DeviceSchema[],
  conversion: Conversion,
): Tablet[] {
  const devices = new Map<string, { aligned: boolean; types: Map<string, DataType> }>();
  for (const { device, aligned, series } of actual) {
    const types = devices.get(device)?.types ?? new Map();
    devices.set(device, { aligned, types });
    for (const { name, type } of series) types.set(name, type);
  }
  return tablets.map((tablet) => {
    const known = tablet.model === "tree" && devices.get(tablet.device);
    if (!known) return tablet;
    const columns = tablet.columns.map((column) =>
      conformColumn(tablet, column, known.types.get(column.name) ?? column.type, conversion),
    );
    return { ...tablet, aligned: known.aligned, columns };
  });
}

type TypeOfNew = (tablet: TableTablet, column: ColumnSchema) => DataType;

/** A new column suits all the tablets that give it. They are gone through only if one is made. */
function lazyCommonTypes(tablets: readonly Tablet[]): TypeOfNew {
  const keyOf = ({ database, table }: TableTablet, { name }: ColumnSchema): string =>
    JSON.stringify([database, table, name]);
  const gather = (): Map<string, DataType> => {
    const types = new Map<string, DataType>();
    for (const tablet of tablets.filter((it) => it.model === "table")) {
      for (const column of tablet.columns) {
        const key = keyOf(tablet, column);
        types.set(key, commonType(types.get(key) ?? column.type, column.type));
      }
    }
    return types;
  };
  let types: Map<string, DataType> | undefined;
  return (tablet, column) => {
    types ??= gather();
    return commonType(column.type, types.get(keyOf(tablet, column)) ?? column.type);
  };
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

function missingSchema(tablet: TableTablet, known: Database, typeOf: TypeOfNew): Change | null {
  const { database, table, columns } = tablet;
  const schemaOf = (column: ColumnSchema): ColumnSchema => ({
    name: column.name,
    type: typeOf(tablet, column),
    category: column.category,
  });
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
  const columns = tablet.columns.map((column) => {
    const { type, category } = existing?.get(column.name) ?? column;
    if (category === column.category) return conformColumn(tablet, column, type, conversion);
    return fail(
      "CATEGORY_MISMATCH",
      `In ${describeTarget(tablet)}, column ${quoted(column.name)} is a ${category}, not a ${column.category}.`,
      { device: deviceNameAt(tablet, 0), column: column.name },
    );
  });
  return { ...tablet, columns };
}

export interface ExpiredDevice {
  /** The first of its times that was left out. */
  readonly time: bigint;
  readonly firstAlive: bigint;
  rows: number;
}

/** Takes the rows that have outlived their TTL out of a write, and counts them. */
export class ExpiredRows {
  count = 0;
  /** The first devices that had any, by name. */
  readonly devices = new Map<string, ExpiredDevice>();

  /** The tablet's rows from `firstAlive` on. */
  leaveOut(tablet: Tablet, firstAlive: bigint): Tablet {
    const { timestamps } = tablet;
    if (firstAlive === TIME_MIN || timeRangeOf(timestamps).start >= firstAlive) return tablet;
    return keepRows(tablet, (row) => {
      const time = timestamps[row];
      if (time >= firstAlive) return true;
      this.count++;
      const name = deviceNameAt(tablet, row);
      const known = this.devices.get(name);
      if (known) known.rows++;
      else if (this.devices.size < NAMED_DEVICES_MAX) {
        this.devices.set(name, { time, firstAlive, rows: 1 });
      }
      return false;
    });
  }
}
