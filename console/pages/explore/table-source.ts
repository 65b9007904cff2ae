import type { Cell, DataType } from "../../../clients/typescript/index.ts";
import { quoted } from "../../../core/errors.ts";
import { printTable, quoteName, quoteString } from "../../../core/statement/spelling.ts";
import type { Category, ColumnSchema } from "../../../core/tablet.ts";
import type { Ask } from "../sql/run.ts";
import { foundOf, PAGE_ITEMS, pageClause, type Source, timeCondition } from "./source.ts";

export interface TableEntry {
  readonly name: string;
  readonly isView: boolean;
}

export async function listTables(ask: Ask, database: string): Promise<TableEntry[]> {
  const { columns, rows } = await ask("table", `SHOW TABLES DETAILS FROM ${quoteName(database)}`);
  const kind = columns.findIndex(({ name }) => name === "TableType");
  return rows.map((row) => ({ name: String(row[0]), isView: row[kind] !== "BASE TABLE" }));
}

export async function listColumns(
  ask: Ask,
  database: string,
  table: string,
): Promise<ColumnSchema[]> {
  const { rows } = await ask("table", `DESC ${printTable(database, table)}`);
  return rows.map(([name, type, category]) => ({
    name: String(name),
    type: type as DataType,
    category: category as Category,
  }));
}

/** Its tags as JSON, without nulls at the end, so that an address outlasts the adding of a tag. */
function deviceOf(tags: readonly Cell[]): string {
  return JSON.stringify(tags.slice(0, tags.findLastIndex((tag) => tag !== null) + 1));
}

function tagsOf(device: string): (string | null)[] | null {
  try {
    const tags: unknown = JSON.parse(device);
    return Array.isArray(tags) && tags.every((it) => it === null || typeof it === "string")
      ? tags
      : null;
  } catch {
    return null;
  }
}

export function tableSource(
  database: string,
  { name: table, isView }: TableEntry,
  columns: readonly ColumnSchema[],
): Source {
  const target = printTable(database, table);
  const namesOf = (...categories: Category[]): string[] =>
    columns
      .filter(({ category }) => categories.includes(category))
      .map(({ name }) => quoteName(name));
  const tags = namesOf("TAG");
  const fields = columns.filter(({ category }) => category === "FIELD");
  /** Each word is in some tag or attribute, whatever its case. */
  const containing = (text: string): string => {
    const tests = text
      .split(/\s+/)
      .filter(Boolean)
      .map((word) =>
        namesOf("TAG", "ATTRIBUTE")
          .map((it) => `strpos(lower(${it}), lower(${quoteString(word)})) > 0`)
          .join(" OR "),
      );
    return tests.length > 0 ? `WHERE (${tests.join(") AND (")})` : "";
  };
  const where = (device: string, ...more: string[]): string => {
    const values = tagsOf(device);
    if (!values || values.length > tags.length)
      throw new Error(
        `${quoted(device)} does not name a device of this table. Choose one from the list.`,
      );
    const tests = tags.map((tag, at) =>
      typeof values[at] === "string" ? `${tag} = ${quoteString(values[at])}` : `${tag} IS NULL`,
    );
    return tests.length + more.length > 0 ? `WHERE ${[...tests, ...more].join(" AND ")}` : "";
  };
  // A view has no devices of its own to list.
  const distinct = (text: string): string =>
    `SELECT DISTINCT ${tags.join(", ")} FROM ${target} ${containing(text)}`;
  return {
    dialect: "table",
    id: `table ${target} ${tags}`,
    labelOf(device) {
      const values = tagsOf(device);
      if (!values) return device;
      if (tags.length === 0) return table;
      return tags.map((_, at) => (values[at] === "" ? '""' : (values[at] ?? "null"))).join(" · ");
    },
    async devices(ask, search) {
      if (tags.length === 0)
        return { items: search.page === 1 ? [deviceOf([])] : [], hasMore: false };
      const all = isView
        ? `${distinct(search.text)} ORDER BY ${tags.join(", ")}`
        : `SHOW DEVICES FROM ${target} ${containing(search.text)}`;
      const result = await ask("table", `${all} ${pageClause(search)}`);
      const places = tags.map((tag) =>
        result.columns.findIndex(({ name }) => quoteName(name) === tag),
      );
      return foundOf(result.rows, (row) => deviceOf(places.map((at) => row[at])));
    },
    async countDevices(ask, text) {
      if (tags.length === 0) return 1n;
      const sql = isView
        ? `SELECT count(*) FROM (${distinct(text)})`
        : `COUNT DEVICES FROM ${target} ${containing(text)}`;
      return (await ask("table", sql)).rows[0][0] as bigint;
    },
    async series(_ask, _device, { text, page }) {
      const found = fields.filter(({ name }) => name.includes(text.toLowerCase()));
      const end = page * PAGE_ITEMS;
      return { items: found.slice(end - PAGE_ITEMS, end), hasMore: found.length > end };
    },
    typeOf: async (_ask, _device, name) => fields.find((it) => it.name === name)?.type ?? null,
    extentSql(device, names) {
      const ends = names.map(
        (name) => `first_by(time, ${quoteName(name)}), last_by(time, ${quoteName(name)})`,
      );
      return `SELECT ${ends.join(", ")} FROM ${target} ${where(device)}`;
    },
    pointsSql(device, name, range, limit) {
      const tests = where(device, timeCondition(range), `${quoteName(name)} IS NOT NULL`);
      return `SELECT time, ${quoteName(name)} FROM ${target}\n${tests}\nORDER BY time DESC LIMIT ${limit}`;
    },
    windowsSql(device, name, range, width) {
      const calls = ["count", "avg", "min", "max"].map((it) => `${it}(${quoteName(name)})`);
      const items = [`date_bin(${width}, time, ${range.start}) AS time`, ...calls].join(", ");
      return `SELECT ${items} FROM ${target}\n${where(device, timeCondition(range))}\nGROUP BY 1 ORDER BY 1`;
    },
  };
}
