/** Whether two answers agree, and if not, the first thing that differs. */
import { type Answer, type Cell, NO_ANSWER, type Result } from "./engines/engine.ts";

export interface Comparison {
  /** The statement fixes the order of its rows. Otherwise they are compared as multisets. */
  isOrdered?: boolean;
  /** It sums floating-point numbers or calls a transcendental function, so the last digits vary. */
  isApproximate?: boolean;
  /** The order of the columns is open, as it is for the matches of a wildcard. */
  hasLooseColumns?: boolean;
  /** Names and types are not compared, as against another dialect. */
  isValuesOnly?: boolean;
}

const TOLERANCE = 1e-9;
/** Rows are sorted by fewer digits than are compared, so that noise does not reorder them. */
const SORT_DIGITS = 6;

/** Null if they agree, as two refusals do. */
export function differenceOf(
  expected: Answer,
  actual: Answer,
  how: Comparison = {},
): string | null {
  if ("error" in expected || "error" in actual) {
    const bothRefuse = [expected, actual].every(
      (it) => "error" in it && it.error.code !== NO_ANSWER,
    );
    return bothRefuse ? null : `expected ${outcome(expected)}, got ${outcome(actual)}`;
  }
  const [want, got] = [expected, actual].map((result) => arranged(result, how));
  const [wantHead, gotHead] = [want, got].map(({ columns }) =>
    columns.map(({ name, type }) => (how.isValuesOnly ? "a column" : `${name}:${type}`)),
  );
  for (let at = 0; at < Math.max(wantHead.length, gotHead.length); at++) {
    if (wantHead[at] === gotHead[at]) continue;
    return `column ${at}: expected ${wantHead[at] ?? "none"}, got ${gotHead[at] ?? "none"}`;
  }
  const counts = `${want.rows.length} rows expected, ${got.rows.length} given`;
  for (let at = 0; at < Math.max(want.rows.length, got.rows.length); at++) {
    const [left, right] = [want.rows[at], got.rows[at]];
    const column = left && right ? left.findIndex((it, i) => !isSame(it, right[i], how)) : 0;
    if (column < 0) continue;
    const place = `row ${at}, ${want.columns[column].name} (${counts})`;
    return `${place}: expected ${shown(left, column)}, got ${shown(right, column)}`;
  }
  return null;
}

function outcome(answer: Answer): string {
  if (!("error" in answer)) return `${answer.rows.length} rows`;
  return `${answer.error.code} "${answer.error.message.replace(/\s+/g, " ").slice(0, 200)}"`;
}

/** The row around its differing cell, which is marked. */
function shown(row: Cell[] | undefined, column: number): string {
  if (row === undefined) return "no row";
  const cells = row.map((cell, at) => {
    const text = typeof cell === "string" ? JSON.stringify(cell) : String(cell);
    return at === column ? `«${text}»` : text;
  });
  return `[${cells.filter((_, at) => at < 2 || Math.abs(at - column) < 3).join(", ")}]`;
}

/** JSON drops the sign of zero, so the two zeros are equal here. */
function isSame(left: Cell, right: Cell, how: Comparison): boolean {
  if (left === right || Object.is(left, right)) return true;
  if (typeof left !== "number" || typeof right !== "number") return false;
  if (!how.isApproximate || !Number.isFinite(left - right)) return false;
  return Math.abs(left - right) <= TOLERANCE * Math.max(1, Math.abs(left), Math.abs(right));
}

function arranged(result: Result, how: Comparison): Result {
  const order = Array.from(result.columns.keys());
  const columns = how.hasLooseColumns ? sortedBy(order, (at) => result.columns[at].name) : order;
  const untyped = (cell: Cell): Cell =>
    how.isValuesOnly && typeof cell === "bigint" && Number.isSafeInteger(Number(cell))
      ? Number(cell)
      : cell;
  const rows = result.rows.map((row) => columns.map((at) => untyped(row[at])));
  return {
    columns: columns.map((at) => result.columns[at]),
    rows: how.isOrdered ? rows : sortedBy(rows, sortKey),
  };
}

function sortKey(row: Cell[]): string {
  const numbers = row.filter((cell) => typeof cell === "number");
  const rounded = row.map((cell) =>
    // The offset keeps round numbers, which are common, off the edges of the rounding.
    typeof cell === "number" ? (cell + Math.E).toPrecision(SORT_DIGITS) : String(cell),
  );
  return [...rounded, ...numbers].join("\0");
}

function sortedBy<T>(items: T[], keyOf: (item: T) => string): T[] {
  return items
    .map((item) => ({ item, key: keyOf(item) }))
    .sort((a, b) => Number(a.key > b.key) - Number(a.key < b.key))
    .map(({ item }) => item);
}
