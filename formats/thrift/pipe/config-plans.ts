/** What a ConfigNode sends one by one: changes of databases, tables, templates and TTLs. */
import type { SeriesSchema, TableColumn, TableSchema } from "../../../core/catalog/schema.ts";
import { tagNames } from "../../../core/device-rows.ts";
import { canonicalDevice, parsePath, splitPath } from "../../../core/path.ts";
import { canonicalPattern } from "../../../core/pattern/path-pattern.ts";
import { quoteName, quoteString } from "../../sql/print.ts";
import { compressionOf, encodingOf } from "../../tsfile/codes.ts";
import { readFilters, readRest } from "./conditions.ts";
import { PLAN_CATEGORIES } from "./inserts.ts";
import { inParts } from "./plans.ts";
import { DEPTH_MAX, type Pairs, PipeReader, unsupported } from "./reader.ts";
import { changing, type Step, treeStatement } from "./steps.ts";

export const PLAN = {
  createDatabase: 200,
  setTtl: 201,
  dropDatabase: 206,
  alterDatabase: 210,
  createTemplate: 800,
  dropTemplate: 811,
  setTemplate: 813,
  extendTemplate: 814,
  addColumns: 853,
  setTableProperties: 854,
  dropTable: 859,
  dropColumn: 861,
  setColumnComment: 865,
  setTableComment: 866,
  setViewComment: 869,
  addViewColumns: 870,
  dropViewColumn: 871,
  dropView: 872,
  renameView: 873,
  setViewProperties: 874,
  renameViewColumn: 877,
  setColumnType: 878,
  unsetTemplate: 1701,
  dropSeries: 1702,
  dropSeriesViews: 1703,
  deactivateTemplate: 1704,
  createTable: 1706,
  dropDevices: 1707,
  setStorage: 1708,
  setSeriesType: 1709,
};
const COMMENT = "__comment";
const UNSET_TTL = -1n;
const UNCHANGED = 255;
const MARKED = -1;
const PATTERNS_PER_STATEMENT = 200;
/** The bytes of each fixed-width type of Thrift that a database's schema has. */
const THRIFT_WIDTHS: Partial<Record<number, number>> = { 2: 1, 8: 4, 10: 8 };
const THRIFT_STRING = 11;
const DATABASE_FIELD = { name: 1, ttl: 2, isTable: 11 };

export function refuseAccounts(): never {
  unsupported(
    "users, roles or privileges",
    "IoTDB's password hashes are of no use here: create them with SQL, and give the pipe 'inclusion'='data,schema'",
  );
}

function isOfAccounts(kind: number): boolean {
  return (kind >= 600 && kind < 700) || (kind >= 2100 && kind < 2200);
}

/** IoTDB keeps data for ever with the greatest 64-bit number. */
export function ttlOf(ms: bigint): number | null {
  return ms > Number.MAX_SAFE_INTEGER ? null : Number(ms);
}

export interface SentDatabase {
  readonly model: "tree" | "table";
  readonly database: string;
  readonly ttlMs?: number | null;
}

/** A Thrift struct, of which the rest concerns only the sender's cluster. */
export function readDatabase(from: PipeReader): SentDatabase {
  let [name, isTable] = ["", false];
  let ttlMs: number | null | undefined;
  for (let type = from.u8(); type !== 0; type = from.u8()) {
    const field = from.i16();
    if (field === DATABASE_FIELD.name) name = from.text();
    else if (field === DATABASE_FIELD.ttl) ttlMs = ttlOf(from.i64());
    else if (field === DATABASE_FIELD.isTable) isTable = from.flag();
    else if (type === THRIFT_STRING) from.binary();
    else from.take(THRIFT_WIDTHS[type] ?? from.refuse("holds an unknown setting of a database"));
  }
  return isTable || !name.startsWith("root.")
    ? { model: "table", database: name.replace(/^root\./, ""), ttlMs }
    : { model: "tree", database: name, ttlMs };
}

/** A write may have made it already, so its TTL is set apart. */
export function creatingDatabase({ model, database, ttlMs }: SentDatabase): Step[] {
  const creation = changing({ kind: "create-database", model, database, options: {} });
  if (ttlMs === undefined || ttlMs === null) return [creation];
  return [creation, changing({ kind: "set-database-ttl", database, ttlMs })];
}

export interface SentTemplate {
  readonly id: number;
  readonly template: string;
  readonly aligned: boolean;
  readonly series: readonly SeriesSchema[];
}

export function readTemplate(from: PipeReader): SentTemplate {
  const [id, template, aligned] = [from.i32(), from.text(), from.flag()];
  const series = from.items(() => {
    from.text();
    from.u8();
    return from.series();
  });
  return { id, template, aligned, series };
}

export function creatingTemplate({ template, aligned, series }: SentTemplate): Step {
  return changing({ kind: "create-template", template, aligned, series });
}

function readExtension(from: PipeReader): Step {
  const template = from.text();
  const names = from.items(() => from.text());
  const types = names.map(() => from.type());
  const encodings = from.flag() ? names.map(() => encodingOf(from.u8())) : [];
  const compressions = from.flag() ? names.map(() => compressionOf(from.u8())) : [];
  const series = names.map((name, at) => ({
    name,
    type: types[at],
    encoding: encodings[at],
    compression: compressions[at],
  }));
  return changing({ kind: "extend-template", template, series });
}

type SentColumn = Omit<TableColumn, "category"> & { category: (typeof PLAN_CATEGORIES)[number] };

function readColumn(from: PipeReader): SentColumn {
  const category = PLAN_CATEGORIES[from.u8()] ?? from.refuse("holds an unknown kind of column");
  const [name, type] = [from.text(), from.type()];
  // Its encoding and compression.
  if (category === "FIELD") from.take(2);
  const properties: Partial<Pairs> = from.pairs();
  return { name, type, category, comment: properties[COMMENT], from: properties.__original_name };
}

function withoutTime(columns: readonly SentColumn[]): TableColumn[] {
  return columns.filter((column): column is TableColumn => column.category !== "TIME");
}

function ttlOfProperty(text: string | null | undefined): number | null | undefined {
  if (text === null || text === undefined) return undefined;
  return /^\d+$/.test(text) ? ttlOf(BigInt(text)) : null;
}

export function readTable(from: PipeReader): TableSchema {
  const name = from.text();
  const columns = from.items(() => readColumn(from));
  const properties: Partial<Pairs> = from.pairs();
  const pattern = properties.__tree_path_pattern;
  return {
    name,
    columns: withoutTime(columns),
    ttlMs: ttlOfProperty(properties.ttl),
    comment: properties[COMMENT],
    timeComment: columns.find(({ category }) => category === "TIME")?.comment,
    view:
      pattern === undefined
        ? undefined
        : {
            prefix: pattern.replace(/\.\*\*$/, ""),
            restrict: properties.__restrict === undefined ? undefined : true,
          },
  };
}

function commenting(
  database: string,
  table: string,
  comments: readonly { name?: string; comment?: string }[],
): Step[] {
  return comments.flatMap(({ name: column, comment }) =>
    comment === undefined
      ? []
      : changing({ kind: "set-comment", database, table, column, comment }),
  );
}

/** A write may have made it already, so its TTL and comments are set apart. */
export function creatingTable(database: string, schema: TableSchema): Step[] {
  const { name: table, columns, ttlMs, comment, timeComment } = schema;
  if (schema.view) return [changing({ kind: "set-view", database, table, schema })];
  return [
    changing({ kind: "create-table", database, schema }),
    { kind: "note-tags", database, table, tags: tagNames(columns), as: "created" },
    changing({ kind: "set-table-ttl", database, table, ttlMs }),
    ...commenting(database, table, [
      { comment },
      { name: "time", comment: timeComment },
      ...columns,
    ]),
  ];
}

/** A tree of nodes, whose leaves and marked nodes each end a pattern. */
function readPatterns(from: PipeReader, above = "", depth = 0): string[] {
  if (depth > DEPTH_MAX) from.refuse("nests too deep");
  const path = above + from.text();
  const isMarked = from.i32() === MARKED;
  const below = from.items(() => readPatterns(from, `${path}.`, depth + 1)).flat();
  const isEnd = depth > 0 && (isMarked || below.length === 0);
  return isEnd ? [canonicalPattern(path), ...below] : below;
}

function onPatterns(patterns: readonly string[], print: (list: string) => string): Step[] {
  return Array.from(inParts(patterns, PATTERNS_PER_STATEMENT), (some) =>
    treeStatement(print(some.join(", "))),
  );
}

function readStorage(from: PipeReader): Step[] {
  const patterns = readPatterns(from.nested());
  const [encoding, compression] = [from.u8(), from.u8()];
  const properties = [
    ...(encoding === UNCHANGED ? [] : [`ENCODING=${encodingOf(encoding)}`]),
    ...(compression === UNCHANGED ? [] : [`COMPRESSOR=${compressionOf(compression)}`]),
  ];
  return onPatterns(
    patterns,
    (list) => `ALTER TIMESERIES ${list} SET STORAGE_PROPERTIES ${properties.join(", ")}`,
  );
}

/** A rule covers all below its path in any case. */
export function pathOfRule(pattern: string): string {
  const nodes = splitPath(pattern);
  return parsePath((nodes.at(-1) === "**" ? nodes.slice(0, -1) : nodes).join(".")).join(".");
}

function readTtl(from: PipeReader): Step {
  const path = pathOfRule(from.items(() => from.text()).join("."));
  const ttl = from.i64();
  return changing(
    ttl === UNSET_TTL ? { kind: "unset-ttl", path } : { kind: "set-ttl", path, ttlMs: ttlOf(ttl) },
  );
}

function readViewPlan(from: PipeReader, kind: number, view: string): string[] {
  const alter = `ALTER VIEW ${view}`;
  switch (kind) {
    case PLAN.setViewComment: {
      const comment = from.textOrNull();
      return [`COMMENT ON VIEW ${view} IS ${comment === null ? "NULL" : quoteString(comment)}`];
    }
    case PLAN.addViewColumns:
      return withoutTime(from.items(() => readColumn(from))).map((column) => {
        const { name, type, category, from: series, comment } = column;
        const source = series === undefined ? "" : ` FROM ${quoteName(series)}`;
        const remark = comment === undefined ? "" : ` COMMENT ${quoteString(comment)}`;
        return `${alter} ADD COLUMN IF NOT EXISTS ${quoteName(name)} ${type} ${category}${source}${remark}`;
      });
    case PLAN.dropViewColumn:
      return [`${alter} DROP COLUMN ${quoteName(from.text())}`];
    case PLAN.dropView:
      return [`DROP VIEW ${view}`];
    case PLAN.renameView:
      return [`${alter} RENAME TO ${quoteName(from.text())}`];
    case PLAN.renameViewColumn:
      return [`${alter} RENAME COLUMN ${quoteName(from.text())} TO ${quoteName(from.text())}`];
    case PLAN.setViewProperties:
      return readTtls(from).map((ttlMs) => {
        const value = ttlMs === undefined ? "DEFAULT" : (ttlMs ?? "'INF'");
        return `${alter} SET PROPERTIES ttl=${value}`;
      });
    default:
      return unsupported(`a change of kind ${kind}`, "Leave schema out of the pipe's inclusion");
  }
}

/** The TTL among changed properties, if it is. The others tune IoTDB's caches. */
function readTtls(from: PipeReader): (number | null | undefined)[] {
  return from
    .entries()
    .filter(([key]) => key === "ttl")
    .map(([, value]) => ttlOfProperty(value));
}

function readTablePlan(from: PipeReader, kind: number): Step[] {
  const named = { database: from.text(), table: from.text() };
  const { database, table } = named;
  const inSql = (sql: string): Step => ({ kind: "statement", dialect: "table", sql });
  const name = `${quoteName(database)}.${quoteName(table)}`;
  switch (kind) {
    case PLAN.addColumns: {
      const columns = withoutTime(from.items(() => readColumn(from)));
      // IoTDB takes back in this way what it could not finish.
      if (from.flag())
        return columns.flatMap(({ name: column, category }) =>
          category === "TAG" ? [] : changing({ kind: "drop-column", ...named, column }),
        );
      return [
        changing({ kind: "add-columns", ...named, columns }),
        { kind: "note-tags", ...named, tags: tagNames(columns), as: "added" },
        ...commenting(database, table, columns),
      ];
    }
    case PLAN.setTableProperties:
      return readTtls(from).map((ttlMs) => changing({ kind: "set-table-ttl", ...named, ttlMs }));
    case PLAN.dropTable:
      return [changing({ kind: "drop-table", ...named })];
    case PLAN.dropColumn:
      return [changing({ kind: "drop-column", ...named, column: from.text() })];
    case PLAN.setColumnComment: {
      // It may be of a view, which only the statement knows how to alter.
      const column = quoteName(from.text());
      const comment = from.textOrNull();
      const remark = comment === null ? "NULL" : quoteString(comment);
      return [inSql(`COMMENT ON COLUMN ${name}.${column} IS ${remark}`)];
    }
    case PLAN.setTableComment:
      return [changing({ kind: "set-comment", ...named, comment: from.textOrNull() })];
    case PLAN.setColumnType:
      return [
        changing({ kind: "set-column-type", ...named, column: from.text(), type: from.type() }),
      ];
    case PLAN.dropDevices: {
      const filters = readFilters(from.nested());
      return [{ kind: "drop-devices", ...named, condition: readRest(from.nested(), filters) }];
    }
    default:
      return readViewPlan(from, kind, name).map(inSql);
  }
}

/** The body of a request of the type `configPlan`. */
export function readConfigPlan(body: Uint8Array): Step[] {
  const from = new PipeReader(body, "the change");
  const kind = from.i16();
  if (isOfAccounts(kind)) refuseAccounts();
  switch (kind) {
    case PLAN.createDatabase:
      return creatingDatabase(readDatabase(from));
    case PLAN.alterDatabase: {
      const { database, ttlMs } = readDatabase(from);
      return ttlMs === undefined ? [] : [changing({ kind: "set-database-ttl", database, ttlMs })];
    }
    case PLAN.dropDatabase: {
      const database = from.text();
      const model = database.startsWith("root.") ? "tree" : "table";
      return [changing({ kind: "drop-database", model, database })];
    }
    case PLAN.setTtl:
      return [readTtl(from)];
    case PLAN.createTemplate:
      return [creatingTemplate(readTemplate(from.nested()))];
    case PLAN.extendTemplate:
      return [readExtension(from)];
    case PLAN.dropTemplate:
      return [changing({ kind: "drop-template", template: from.text() })];
    case PLAN.setTemplate:
      return [changing({ kind: "set-template", template: from.text(), at: from.text() })];
    case PLAN.unsetTemplate:
      return [changing({ kind: "unset-template", template: from.text(), at: from.text() })];
    case PLAN.deactivateTemplate:
      return from
        .items(() => {
          const pattern = from.path();
          return from.items(() => {
            const name = quoteName(readTemplate(from).template, "tree");
            return treeStatement(`DEACTIVATE DEVICE TEMPLATE ${name} FROM ${pattern}`);
          });
        })
        .flat();
    case PLAN.dropSeries:
      return onPatterns(readPatterns(from.nested()), (list) => `DELETE TIMESERIES ${list}`);
    case PLAN.dropSeriesViews:
      return onPatterns(readPatterns(from.nested()), (list) => `DROP VIEW ${list}`);
    case PLAN.setStorage:
      return readStorage(from);
    case PLAN.setSeriesType: {
      const path = canonicalDevice(from.path());
      from.u8();
      return [treeStatement(`ALTER TIMESERIES ${path} SET DATA TYPE ${from.type()}`)];
    }
    case PLAN.createTable:
      return creatingTable(from.text(), readTable(from));
    default:
      return readTablePlan(from, kind);
  }
}
