/** One shape for a statement and its answer, whichever engine is asked. */

export interface Question {
  dialect: "tree" | "table";
  sql: string;
  database?: string;
  /** The session's time zone; UTC unless given. */
  zone?: string;
  timeoutMs?: number;
}

/** Integers and timestamps are bigint, a DATE is `2026-01-02` and a BLOB is `0xcafe`. */
export type Cell = null | boolean | bigint | number | string;

export interface Result {
  columns: { name: string; type: string }[];
  rows: Cell[][];
}

export interface Refusal {
  error: { code: string; message: string };
}

export type Answer = Result | Refusal;

export interface Engine {
  ask(question: Question): Promise<Answer>;
  stop(): Promise<void>;
}

export const TIMEOUT_MS = 20_000;
/** The code of a time-out, a broken connection or a crash, which never counts as a refusal. */
export const NO_ANSWER = "NO_ANSWER";

/** Gives the result, and throws a refusal. */
export async function execute(engine: Engine, question: Question): Promise<Result> {
  const answer = await engine.ask(question);
  if (!("error" in answer)) return answer;
  throw new Error(`${question.sql.slice(0, 300)}\n${answer.error.code}: ${answer.error.message}`);
}

/** Reads each cell of a reply as its column's type says. */
export function resultOf(reply: { columns: Result["columns"]; rows: unknown[][] }): Result {
  const { columns, rows } = reply;
  return { columns, rows: rows.map((row) => row.map((raw, at) => cellOf(raw, columns[at].type))) };
}

function cellOf(raw: unknown, type: string): Cell {
  if (raw === null) return null;
  if (type === "DOUBLE") return Number(raw);
  if (type === "FLOAT") return Math.fround(Number(raw));
  const text = String(raw);
  // A value that does not suit its type stays text, so that it equals no proper one.
  if (type === "BOOLEAN" && /^(true|false)$/.test(text)) return text === "true";
  return /^(INT32|INT64|TIMESTAMP)$/.test(type) && /^-?\d+$/.test(text) ? BigInt(text) : text;
}
