import type { Schemas } from "../../core/catalog/apply.ts";
import { findDatabase, findTable } from "../../core/catalog/lookup.ts";
import type {
  Change,
  DatabaseOptions,
  SeriesChange,
  TableSchema,
  Template,
  TemplateChange,
} from "../../core/catalog/schema.ts";
import { areNested, findMount, seriesByName } from "../../core/catalog/templates.ts";
import type { Deletion, DeletionClause } from "../../core/deletion.ts";
import { fail, quoted } from "../../core/errors.ts";
import { isUnder } from "../../core/path.ts";
import { narrowPattern } from "../../core/pattern/path-pattern.ts";
import { canRetype, leadsTo } from "../../core/retype.ts";
import { isSame } from "../../core/same.ts";
import { ALL_TIME, storeRange } from "../../core/time.ts";

export type CatalogChange = Exclude<Change, SeriesChange>;

/**
 * What another deployment's change comes to in these schemas. What adds or alters creates whatever
 * it needs; what removes passes over whatever is absent.
 */
export function converge(schemas: Schemas, change: CatalogChange): Change[] {
  if ("template" in change) return convergeTemplate(schemas.templates ?? [], change);
  switch (change.kind) {
    case "create-database": {
      const { regionCount, ttlMs } = change.options;
      return change.model === "tree"
        ? createTreeDatabase(schemas, change.database, { regionCount, ttlMs })
        : createTableDatabase(schemas, change.database, { regionCount, ttlMs });
    }
    case "grow-database":
      return [];
    case "set-database-ttl": {
      const { database, ttlMs } = change;
      if (database.includes(".")) return setTtl(schemas, database, ttlMs);
      const known = findDatabase(schemas.databases, "table", database);
      if (!known) return createTableDatabase(schemas, database, { ttlMs });
      return known.ttlMs === ttlMs ? [] : [change];
    }
    case "drop-database":
      if (change.model === "tree") return dropTreeDatabase(schemas, change.database);
      return findDatabase(schemas.databases, "table", change.database) ? [change] : [];
    case "create-table":
      return mergeTable(schemas, change.database, change.schema);
    case "add-columns":
      return mergeTable(schemas, change.database, { name: change.table, columns: change.columns });
    case "set-table-ttl": {
      const { database, table: name, ttlMs } = change;
      const table = tableIn(schemas, database, name);
      if (table?.ttlMs === ttlMs) return [];
      return table ? [change] : mergeTable(schemas, database, { name, columns: [], ttlMs });
    }
    case "set-column-type": {
      const { database, table: name, type } = change;
      const column = tableIn(schemas, database, name)?.columns.find(
        (it) => it.name === change.column,
      );
      if (!column) {
        const columns = [{ name: change.column, type, category: "FIELD" as const }];
        return mergeTable(schemas, database, { name, columns });
      }
      // A type that cannot become the other stays, as when two sites create different ones.
      if (column.category !== "FIELD" || column.type === type || !leadsTo(column.type, type))
        return [];
      return canRetype(column.type, type) ? [change] : [{ ...change, type: "TEXT" }, change];
    }
    case "set-comment": {
      const { column = "time" } = change;
      const table = tableIn(schemas, change.database, change.table);
      const isThere =
        table && (column === "time" || table.columns.some((it) => it.name === column));
      return isThere ? [change] : [];
    }
    case "set-view": {
      const table = tableIn(schemas, change.database, change.table);
      if (!change.schema) return table?.view ? [change] : [];
      if (table && isSame(table, change.schema)) return [];
      if (table && !table.view) refuseOtherKind(change.database, table);
      return [...createTableDatabase(schemas, change.database, {}), change];
    }
    case "drop-devices": {
      const table = tableIn(schemas, change.database, change.table);
      const range = storeRange(ALL_TIME);
      const clauses =
        table && !table.view
          ? clausesIn(
              table,
              change.devices.map((tags) => ({ tags, range })),
            )
          : [];
      return clauses.length > 0 ? [{ ...change, devices: clauses.map(({ tags }) => tags) }] : [];
    }
    case "drop-column": {
      const table = tableIn(schemas, change.database, change.table);
      // A view loses a column by being set anew, so this one was a table's.
      const isThere = !table?.view && table?.columns.some(({ name }) => name === change.column);
      return isThere ? [change] : [];
    }
    case "drop-table":
      return tableIn(schemas, change.database, change.table) ? [change] : [];
    case "set-ttl":
      return setTtl(schemas, change.path, change.ttlMs);
    case "unset-ttl":
      return schemas.ttlRules.some(({ path }) => path === change.path) ? [change] : [];
    case "drop-series":
      return dropSeries(schemas, change.patterns).map((it) => ({
        ...it,
        of: change.of,
        mount: change.mount,
      }));
    case "delete":
      return deleteData(schemas, change.deletion);
  }
}

function tableIn({ databases }: Schemas, database: string, name: string): TableSchema | undefined {
  const known = findDatabase(databases, "table", database);
  return known && findTable(known, name);
}

function refuseOtherKind(database: string, { name, view }: TableSchema): never {
  const [here, there] = view ? ["a view", "a table"] : ["a table", "a view"];
  fail(
    "SQL_SEMANTIC",
    `${quoted(`${database}.${name}`)} is ${here} here and ${there} at the sender. Drop one of them.`,
  );
}

/** Series come as such in any case, so a template that does not fit here loses nothing. */
function convergeTemplate(templates: readonly Template[], change: TemplateChange): Change[] {
  const { template: name } = change;
  const own = templates.find((it) => it.name === name);
  if (!own) return change.kind === "create-template" ? [change] : [];
  switch (change.kind) {
    case "create-template":
    case "extend-template": {
      const series = change.series.filter((it) => !seriesByName(own).has(it.name));
      return series.length > 0 ? [{ kind: "extend-template", template: name, series }] : [];
    }
    case "drop-template":
      return own.paths.length === 0 ? [change] : [];
    default: {
      const { at } = change;
      const other = findMount(templates, (path) => areNested(path, at));
      if (change.kind === "unset-template") return own.paths.includes(at) ? [change] : [];
      if (!other) return [change];
      if (other.path !== at || other.template === own) return [];
      return [{ kind: "unset-template", template: other.template.name, at }, change];
    }
  }
}

function createTableDatabase(
  { databases }: Schemas,
  database: string,
  options: DatabaseOptions,
): Change[] {
  if (findDatabase(databases, "table", database)) return [];
  return [{ kind: "create-database", model: "table", database, options }];
}

function mergeTable(schemas: Schemas, database: string, schema: TableSchema): Change[] {
  const table = tableIn(schemas, database, schema.name);
  if (!table) {
    const change: Change = { kind: "create-table", database, schema };
    return [...createTableDatabase(schemas, database, {}), change];
  }
  if (table.view) refuseOtherKind(database, table);
  const known = new Set(table.columns.map(({ name }) => name));
  const columns = schema.columns.filter(({ name }) => !known.has(name));
  return columns.length > 0 ? [{ kind: "add-columns", database, table: table.name, columns }] : [];
}

function treeDatabases({ databases }: Schemas): string[] {
  return databases.flatMap(({ model, name }) => (model === "tree" ? name : []));
}

function setTtl({ ttlRules }: Schemas, path: string, ttlMs: number | null): Change[] {
  const isSo = ttlRules.some((rule) => rule.path === path && rule.ttlMs === ttlMs);
  return isSo ? [] : [{ kind: "set-ttl", path, ttlMs }];
}

/** Where the databases here lie above or below it, they hold its series, and only its TTL is set. */
function createTreeDatabase(
  schemas: Schemas,
  database: string,
  options: DatabaseOptions,
): Change[] {
  const names = treeDatabases(schemas);
  if (names.includes(database)) return [];
  if (names.some((name) => isUnder(name, database) || isUnder(database, name))) {
    return options.ttlMs === undefined ? [] : setTtl(schemas, database, options.ttlMs);
  }
  return [{ kind: "create-database", model: "tree", database, options }];
}

/** Removes all at and below `path`, whether that is several databases here or a part of one. */
function dropTreeDatabase(schemas: Schemas, path: string): Change[] {
  const names = treeDatabases(schemas);
  const inside = names.filter((name) => isUnder(name, path));
  const isPart = inside.length === 0 && names.some((name) => isUnder(path, name));
  if (inside.length === 0 && !isPart) return [];
  const strayRules = schemas.ttlRules.filter(
    (rule) => isUnder(rule.path, path) && !inside.some((name) => isUnder(rule.path, name)),
  );
  return [
    ...inside.map((database): Change => ({ kind: "drop-database", model: "tree", database })),
    ...(isPart ? dropSeries(schemas, [`${path}.**`]) : []),
    ...strayRules.map(({ path }): Change => ({ kind: "unset-ttl", path })),
  ];
}

function byDatabase(schemas: Schemas, patterns: readonly string[]): [string, string[]][] {
  return treeDatabases(schemas).flatMap((name): [string, string[]][] => {
    const within = new Set(patterns.flatMap((pattern) => narrowPattern(pattern, name)));
    return within.size > 0 ? [[name, [...within]]] : [];
  });
}

function dropSeries(
  schemas: Schemas,
  all: readonly string[],
): Extract<Change, { kind: "drop-series" }>[] {
  return byDatabase(schemas, all).map(([database, patterns]) => ({
    kind: "drop-series",
    database,
    patterns,
  }));
}

function deleteData(schemas: Schemas, deletion: Deletion): Change[] {
  if (deletion.model === "tree") {
    return byDatabase(schemas, deletion.patterns).map(([database, patterns]) => ({
      kind: "delete",
      database,
      deletion: { ...deletion, patterns },
    }));
  }
  const table = tableIn(schemas, deletion.database, deletion.table);
  const clauses = table && !table.view ? clausesIn(table, deletion.clauses) : [];
  if (clauses.length === 0) return [];
  return [{ kind: "delete", database: deletion.database, deletion: { ...deletion, clauses } }];
}

/** A tag that the table lacks here is null in every row. */
function clausesIn(table: TableSchema, clauses: readonly DeletionClause[]): DeletionClause[] {
  const categories = new Map(table.columns.map(({ name, category }) => [name, category]));
  return clauses.flatMap(({ tags, range }) => {
    const stray = tags.find(([name]) => (categories.get(name) ?? "TAG") !== "TAG");
    if (stray) {
      fail(
        "CATEGORY_MISMATCH",
        `The deletion selects by the tag ${quoted(stray[0])}, which in table ${quoted(table.name)} is not a TAG here.`,
      );
    }
    if (tags.some(([name, value]) => value !== null && !categories.has(name))) return [];
    return { tags: tags.filter(([name]) => categories.has(name)), range };
  });
}
