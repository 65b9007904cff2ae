/** Runs statements. The service keeps no session, so the dialect, database and zone go with each. */
import { type Headrace, HeadraceError, type SqlResult } from "../../../clients/typescript/index.ts";
import { cellOfJson } from "../../../clients/typescript/tablets.ts";
import { MIB } from "../../../core/limits.ts";
import type { ResultTags } from "../../../core/result.ts";
import type { Model } from "../../../core/tablet.ts";
import { statementsOf } from "../../../formats/sql/script.ts";

/** The page holds a whole result, which these keep within what a tab can. */
const CUT_AT = { rows: 100_000, characters: 16 * MIB };
/** A local server notices that a query was cancelled only once its reply has started. */
const STREAM_AFTER_MS = 500;
const SET_DIALECT = /^set\s+sql_dialect\s*=\s*(tree|table)\s*$/i;

export interface SqlSession {
  readonly dialect: Model;
  readonly database?: string;
  readonly timezone?: string;
}

export interface Reply extends SqlResult {
  readonly cut?: boolean;
  readonly tags?: ResultTags;
  readonly warnings?: readonly string[];
  readonly expiredRows?: number;
  readonly database?: string;
  readonly timezone?: string;
}

/** Gives the rows of a statement that the console itself has built. */
export type Ask = (dialect: Model, sql: string) => Promise<Reply>;

export interface Span {
  readonly from: number;
  readonly to: number;
}

export async function runStatement(
  client: Headrace,
  sql: string,
  session: SqlSession,
  signal?: AbortSignal,
): Promise<Reply> {
  const body = { ...session, sql, cutAt: CUT_AT, withTags: true, streamAfterMs: STREAM_AFTER_MS };
  const reply = await client.request<Reply>("POST", "/v1/sql", body, { signal });
  const { columns } = reply;
  const rows = reply.rows.map((row) => row.map((cell, at) => cellOfJson(columns[at].type, cell)));
  return { ...reply, rows };
}

export function askerOf(client: Headrace, signal?: AbortSignal): Ask {
  return (dialect, sql) => runStatement(client, sql, { dialect }, signal);
}

/** The part of `sql` that an error is about, if the service said. */
export function spanOf(error: unknown, sql: string): Span | null {
  const { line, column, length } = (error instanceof HeadraceError && error.details) || {};
  if (typeof line !== "number" || typeof column !== "number") return null;
  const before = sql.split("\n", line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  const from = before + column - 1;
  if (typeof length === "number") return { from, to: from + length };
  const word = /^(\w+|\S)/.exec(sql.slice(from));
  if (word) return { from, to: from + word[0].length };
  // Something is missing at the end, so what comes last is marked.
  const { index, 0: last } = /\S*(?=\s*$)/.exec(sql) as RegExpExecArray;
  return { from: index, to: index + last.length };
}

export type ScriptOutcome = {
  /** As the statements that succeeded have left it. */
  readonly session: SqlSession;
  /** What USE and SET TIME ZONE have set. */
  readonly changed: Omit<SqlSession, "dialect">;
  readonly succeeded: number;
  /** The one that ran last. */
  readonly statement: string;
  readonly warnings: readonly string[];
} & ({ readonly reply: Reply } | { readonly error: unknown; readonly span: Span | null });

/** One statement after another, up to the first that fails. `prefix` goes before each. */
export async function runScript(
  run: (sql: string, session: SqlSession) => Promise<Reply>,
  script: string,
  given: SqlSession,
  prefix = "",
): Promise<ScriptOutcome> {
  const session = { ...given };
  const changed: { database?: string; timezone?: string } = {};
  const warnings: string[] = [];
  let reply: Reply = { columns: [], rows: [] };
  let [succeeded, statement] = [0, ""];
  for (const { sql, start } of statementsOf(script, session)) {
    statement = (/^explain\b/i.test(sql) ? "" : prefix) + sql;
    const switched = SET_DIALECT.exec(statement)?.[1].toLowerCase() as Model | undefined;
    const dialect = /^use\b/i.test(statement) ? "table" : (switched ?? session.dialect);
    try {
      reply = switched ? { columns: [], rows: [] } : await run(statement, { ...session, dialect });
    } catch (error) {
      const own = spanOf(error, statement);
      const shift = start - (statement.length - sql.length);
      const span = own && {
        from: Math.max(start, own.from + shift),
        to: Math.max(start, own.to + shift),
      };
      return { session, changed, succeeded, statement, warnings, error, span };
    }
    if (reply.database) changed.database = reply.database;
    if (reply.timezone) changed.timezone = reply.timezone;
    Object.assign(session, { dialect }, changed);
    warnings.push(...(reply.warnings ?? []));
    if (reply.expiredRows)
      warnings.push(`Rows left out as older than their TTL: ${reply.expiredRows}.`);
    succeeded++;
  }
  return { session, changed, succeeded, statement, warnings, reply };
}
