/** The statements that a user has run in this browser, the latest first. */
import type { Model } from "../../../core/tablet.ts";
import { isSafeToKeep } from "./secrets.ts";

export interface HistoryEntry {
  readonly sql: string;
  readonly dialect: Model;
  readonly database?: string;
  readonly ranAt: number;
}

const ENTRIES_MAX = 100;
const CHARACTERS_MAX = 20_000;

function keyOf(user: string): string {
  return `headrace.sql-history.${user}`;
}

export function withEntry(
  history: readonly HistoryEntry[],
  entry: HistoryEntry,
): readonly HistoryEntry[] {
  const { sql, dialect, database } = entry;
  if (sql.length > CHARACTERS_MAX || !isSafeToKeep(sql, dialect)) return history;
  const others = history.filter(
    (it) => it.sql !== sql || it.dialect !== dialect || it.database !== database,
  );
  return [entry, ...others].slice(0, ENTRIES_MAX);
}

// A browser may refuse its storage, or have it full. The page then works without a history.

export function loadHistory(user: string): readonly HistoryEntry[] {
  try {
    const stored: HistoryEntry[] = JSON.parse(localStorage.getItem(keyOf(user)) ?? "[]");
    return stored.filter(({ sql }) => typeof sql === "string");
  } catch {
    return [];
  }
}

export function saveHistory(user: string, history: readonly HistoryEntry[]): void {
  try {
    localStorage.setItem(keyOf(user), JSON.stringify(history));
  } catch {}
}
