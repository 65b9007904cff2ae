import type { TableSchema } from "../../core/catalog/schema.ts";
import type { DeviceId } from "../../core/device.ts";
import type { TagValues } from "../../core/device-order.ts";
import { fail, quoted } from "../../core/errors.ts";
import type {
  Expression,
  Query,
  QueryBody,
  SelectBlock,
  TableSelect,
} from "../../core/statement/select.ts";
import { cellOf } from "../batch.ts";
import type { Catalog } from "../context.ts";
import { labelValues } from "../execute/devices.ts";
import { namedDevices, tagsAllowed } from "../execute/sources.ts";
import { bindCondition } from "../expression/bind.ts";
import { compile } from "../expression/evaluate.ts";
import { columnsIn, isTrue, substitute, TRUE } from "../expression/typed.ts";
import type { PlannedQuery } from "../plan/build.ts";
import { labelsOf } from "../plan/shape.ts";
import { Binders } from "./binders.ts";
import { planRelation, scanOf, tableOf } from "./from.ts";
import type { Scope, Table } from "./scope.ts";
import { countRelation } from "./scope.ts";
import { type Ending, planSelect } from "./select.ts";
import { planSetOperation } from "./set-operations.ts";

const ONE_ROW: Table = { plan: { kind: "rows", columns: [], rows: async () => [[]] }, fields: [] };
const NO_ENDING: Ending = { fill: null, orderBy: [], limit: null, offset: 0 };
const EVERYTHING: SelectBlock = {
  kind: "block",
  isDistinct: false,
  items: [{ allOf: null }],
  from: null,
  where: null,
  groupBy: [],
  having: null,
  windows: [],
};

function planBody(body: QueryBody, ending: Ending, scope: Scope): Table {
  countRelation(scope);
  if (body.kind === "block") {
    const { outerNames } = scope.counts;
    const from = body.from ? planRelation(body.from, scope) : ONE_ROW;
    return planSelect(body, from, ending, scope, scope.counts.outerNames === outerNames);
  }
  const sideOf = (side: QueryBody): Table => planBody(side, NO_ENDING, scope);
  const table =
    body.kind === "query"
      ? planQuery(body, scope)
      : planSetOperation(body, sideOf(body.left), sideOf(body.right), scope.environment);
  return planSelect(EVERYTHING, table, ending, scope);
}

function planQuery(query: Query, given: Scope): Table {
  let scope = given;
  for (const [at, named] of query.with.entries()) {
    countRelation(scope);
    if (query.with.findIndex(({ name }) => name === named.name) < at)
      fail("SQL_SEMANTIC", `WITH names ${quoted(named.name)} twice.`);
    scope = { ...scope, queries: new Map(scope.queries).set(named.name, { ...named, scope }) };
  }
  return planBody(query.body, query, scope);
}

function scopeOf(catalog: Catalog, database: string | null): Scope {
  const { precision, zone } = catalog;
  return {
    catalog,
    environment: { precision, zone, dialect: "table" },
    database,
    queries: new Map(),
    outer: null,
    counts: { relations: 0, parts: 0, outerNames: 0 },
    plan: planQuery,
  };
}

export function planTableSelect({ query, database }: TableSelect, catalog: Catalog): PlannedQuery {
  const { plan, fields } = planQuery(query, scopeOf(catalog, database));
  return {
    plan,
    outputs: fields.map(({ column }) => column),
    columns: fields.map(({ heading, column }, at) => ({
      name: heading ?? `_col${at}`,
      type: column.type,
    })),
    shape: "table",
  };
}

export interface DeviceFilter {
  /** Devices among which are all that pass; null when they may be any. */
  readonly named: readonly DeviceId[] | null;
  readonly tags: TagValues;
  passes(id: DeviceId, attributes: ReadonlyMap<string, string>): boolean;
}

/** The WHERE of a statement about devices, such as UPDATE or SHOW DEVICES. */
export function deviceFilter(
  where: Expression | null,
  database: string,
  schema: TableSchema,
  catalog: Catalog,
): DeviceFilter {
  const scan = scanOf(database, schema);
  const binder = new Binders(tableOf(scan, schema.name).fields, scopeOf(catalog, database)).binder(
    "WHERE",
    null,
  );
  const filter = where ? bindCondition(where, binder, "WHERE") : TRUE;
  const stray = [...columnsIn([filter]).values()].find(
    (column) => !labelsOf(scan).includes(column),
  );
  if (stray)
    fail(
      "SQL_SEMANTIC",
      `Devices are selected by tags and attributes, and ${quoted(stray.name)} is neither.`,
    );
  return {
    named: namedDevices({ ...scan, filter }, schema.name),
    tags: tagsAllowed({ ...scan, filter }),
    passes: (id, attributes) =>
      isTrue(filter) ||
      cellOf(
        compile(substitute(filter, labelValues(scan, id, attributes)))({
          length: 1,
          columns: new Map(),
        }),
        0,
      ) === 1,
  };
}
