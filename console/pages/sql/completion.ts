/** What may come at the cursor. It asks the service only about what the statement names. */
import type { Completion } from "@codemirror/autocomplete";
import { nodeOf, partPath, splitPath, textOf } from "../../../core/path.ts";
import { printPath, printTable, quoteName, quoteString } from "../../../core/statement/spelling.ts";
import type { Model } from "../../../core/tablet.ts";
import { enclosureEnd } from "../../../formats/sql/scanner.ts";
import { statementsOf } from "../../../formats/sql/script.ts";
import type { Ask, SqlSession } from "./run.ts";
import { keywordsIn } from "./words.ts";

export interface Completions {
  /** Where the text starts that an option replaces. */
  readonly from: number;
  readonly options: Completion[];
}

/** One statement, split where the word at the cursor starts. */
interface Place {
  readonly statement: string;
  readonly before: string;
  readonly typed: string;
}

const OFFERED_MAX = 100;
/** Names come before functions, and those before keywords, where they match equally well. */
const BOOST = { name: 2, function: 1 };
const NODE = "(?:[\\w*\\u2E80-\\u9FFF]|`[^`]*`)+";
const TYPED: Readonly<Record<Model, RegExp>> = {
  tree: new RegExp(`(?:${NODE}\\.)*(?:\`[^\`]*\`?|[\\w\\u2E80-\\u9FFF]*)$`),
  table: /(?:"[^"\s]*|\w*)$/,
};
const NAME = String.raw`(?:\w+|"(?:[^"]|"")+")`;
const BEFORE_TABLE = String.raw`\b(?:from|join|into|update|table|desc|describe)\s+`;
const TABLE_USE = new RegExp(
  String.raw`${BEFORE_TABLE}(?:(${NAME})\.)?(${NAME})(?=(?:\s+(?:as\s+)?(${NAME}))?)`,
  "gi",
);

function isInString(text: string, dialect: Model): boolean {
  const nameQuote = dialect === "tree" ? "`" : '"';
  // With a character after it, so that what is closed at the cursor ends before the text does.
  const padded = `${text} `;
  for (let at = 0; at < text.length; ) {
    const end = enclosureEnd(padded, at, dialect);
    if (end < 0 || end > text.length) return text[at] !== nameQuote;
    at = Math.max(end, at + 1);
  }
  return false;
}

/** A name that does not exist, or may not be seen, has nothing to offer. */
async function rowsOf(ask: Ask, dialect: Model, sql: string): Promise<string[][]> {
  const { rows } = await ask(dialect, sql).catch(() => ({ rows: [] }));
  return rows.map((row) => row.map(String));
}

function named(label: string, type: string, detail: string): Completion {
  return { label, type, detail, boost: BOOST.name };
}

async function wordsOf(ask: Ask, dialect: Model, { before }: Place): Promise<Completion[]> {
  const keywords = keywordsIn(dialect).map((label) => ({ label, type: "keyword" }));
  if (!/\bselect\b/i.test(before)) return keywords;
  const functions = (await rowsOf(ask, dialect, "SHOW FUNCTIONS")).map(([name]) =>
    name.toLowerCase(),
  );
  return [
    ...[...new Set(functions)].map((label) => ({ label, type: "function", boost: BOOST.function })),
    ...keywords,
  ];
}

async function treeDatabases(ask: Ask): Promise<Completion[]> {
  const databases = await rowsOf(ask, "tree", "SHOW DATABASES");
  return databases.map(([name]) => named(printPath(name), "namespace", "database"));
}

/** Devices and series by their whole paths. Listing a node's children would read all below it. */
async function pathsBelow(ask: Ask, typed: string): Promise<Completion[]> {
  const databases = await treeDatabases(ask);
  if (!databases.some(({ label }) => typed.startsWith(`${label}.`))) return databases;
  const [parent, start] = partPath(typed);
  const isQuoted = start.startsWith("`");
  const pattern = `${parent}.${isQuoted ? "" : start}*`;
  const list = (what: string, of: string, subject: string): Promise<string[][]> => {
    const where = isQuoted ? ` WHERE ${subject} CONTAINS ${quoteString(typed)}` : "";
    return rowsOf(ask, "tree", `SHOW ${what} ${of}${where} LIMIT ${OFFERED_MAX}`);
  };
  const [here, deeper, series] = await Promise.all([
    list("DEVICES", pattern, "DEVICE"),
    list("DEVICES", `${pattern}.**`, "DEVICE"),
    list("TIMESERIES", pattern, "TIMESERIES"),
  ]);
  return [
    ...[...here, ...deeper].map(([path]) => named(printPath(path), "class", "device")),
    ...series.map(([path, , , type]) => named(printPath(path), "property", type)),
  ];
}

async function treeOptions(ask: Ask, place: Place): Promise<Completion[]> {
  const { statement, before, typed } = place;
  if (/^root\./i.test(typed)) return pathsBelow(ask, typed);
  if (splitPath(typed).length > 1) return [];
  if (/\b(from|into|timeseries|devices)\s+$/i.test(before)) return treeDatabases(ask);
  const source = new RegExp(`\\b(?:from|into)\\s+(root(?:\\.${NODE})+)`, "i").exec(statement)?.[1];
  const start = /^\w+$/.test(typed) ? typed : "";
  const series = source
    ? await rowsOf(ask, "tree", `SHOW TIMESERIES ${source}.${start}* LIMIT ${OFFERED_MAX}`)
    : [];
  const types = new Map(
    series.map(([path, , , type]) => [nodeOf(textOf(partPath(path)[1])), type]),
  );
  return [
    ...Array.from(types, ([name, type]) => named(printPath(name), "property", type)),
    ...(await wordsOf(ask, "tree", place)),
  ];
}

function unquoted(name: string): string {
  return name.replace(/^"|"$/g, "").replaceAll('""', '"').toLowerCase();
}

function tableModelName(name: string, type: string, detail: string): Completion {
  const isKeyword = name !== "time" && keywordsIn("table").includes(name.toUpperCase());
  const isPlain = /^[a-z_]\w*$/.test(name) && !isKeyword;
  return { ...named(name, type, detail), apply: isPlain ? name : quoteName(name) };
}

async function tableOptions(ask: Ask, place: Place, current?: string): Promise<Completion[]> {
  const { statement, before } = place;
  const listed = async (sql: string, type: string, detail: string): Promise<Completion[]> =>
    (await rowsOf(ask, "table", sql)).map(([name]) => tableModelName(name, type, detail));
  const databases = (): Promise<Completion[]> => listed("SHOW DATABASES", "namespace", "database");
  const tablesIn = (database: string): Promise<Completion[]> =>
    listed(`SHOW TABLES FROM ${quoteName(database)}`, "class", "table");
  const written = new RegExp(`(${NAME})\\.$`).exec(before)?.[1];
  const qualifier = written && unquoted(written);
  if (/\b(use|database|tables\s+from)\s+$/i.test(before)) return databases();
  // DESC is also a direction, after which no table comes.
  const isDirection = /\border\s+by\b.*\bdesc\s+$/is.test(before);
  if (!isDirection && new RegExp(`${BEFORE_TABLE}(${NAME}\\.)?$`, "i").test(before)) {
    if (qualifier) return tablesIn(qualifier);
    return [...(current ? await tablesIn(current) : []), ...(await databases())];
  }
  const described = Array.from(statement.matchAll(TABLE_USE), async ([, given, table, alias]) => {
    const database = given ? unquoted(given) : current;
    const isMeant = !qualifier || [table, alias ?? ""].map(unquoted).includes(qualifier);
    return database && isMeant
      ? rowsOf(ask, "table", `DESC ${printTable(database, unquoted(table))}`)
      : [];
  });
  const columns = new Map((await Promise.all(described)).flat().map((row) => [row[0], row]));
  return [
    ...Array.from(columns.values(), ([name, type, category]) =>
      tableModelName(name, "property", category === "TAG" ? "tag" : type),
    ),
    ...(qualifier ? [] : await wordsOf(ask, "table", place)),
  ];
}

/** Null within a string or a comment. */
export async function completionsAt(
  ask: Ask,
  script: string,
  cursor: number,
  { dialect, database }: SqlSession,
): Promise<Completions | null> {
  const own = [...statementsOf(script, { dialect })].find(
    ({ sql, start }) => start <= cursor && cursor <= start + sql.length,
  );
  const text = own ? script.slice(own.start, cursor) : "";
  const isInGapComment = !own && /--.*$/.test(script.slice(0, cursor));
  if (isInGapComment || isInString(text, dialect)) return null;
  const [typed] = TYPED[dialect].exec(text.slice(text.lastIndexOf("\n") + 1)) as RegExpExecArray;
  const place = {
    statement: own?.sql ?? "",
    before: text.slice(0, text.length - typed.length),
    typed,
  };
  const options = await (dialect === "tree"
    ? treeOptions(ask, place)
    : tableOptions(ask, place, database));
  // What is typed is matched against the labels, so after a quote those have one too.
  const inQuotes = ({ label, ...rest }: Completion): Completion[] =>
    rest.boost === BOOST.name ? [{ ...rest, label: quoteName(label), apply: undefined }] : [];
  return {
    from: cursor - typed.length,
    options: typed[0] === '"' ? options.flatMap(inQuotes) : options,
  };
}
