import { ensureMetadata } from "../metadata.ts";
import { type Backend, type Connection, subquery } from "./backend.ts";

/** D1 cannot stop a query once it runs, and a runaway one holds up the whole database. */
async function refuseEndlessRecursion(d1: D1Database, select: string): Promise<void> {
  if (!/\bwith\b/i.test(select) || /\blimit\b/i.test(select)) return;
  const plan = await d1
    .prepare(`EXPLAIN QUERY PLAN SELECT * FROM ${select}`)
    .all<{ detail: string }>();
  if (plan.results.some((step) => step.detail === "RECURSIVE STEP")) {
    throw new Error("on D1, a recursive query needs a LIMIT on its recursive part.");
  }
}

/** D1 has no read-only mode. Nothing is written because the one statement sent is a SELECT. */
export function d1Backend(d1: D1Database, isMetadata: boolean): Backend {
  const connection: Connection = {
    async firstColumn(query, { rowsMax }) {
      const select = subquery(query, "?");
      if (query.subscribeId === null) await refuseEndlessRecursion(d1, select);
      const read = async (id: string | null): Promise<unknown[]> => {
        const rows = await d1
          .prepare(`SELECT * FROM ${select} LIMIT ${rowsMax + 1}`)
          .bind(...(id === null ? [] : [id]))
          .raw();
        return rows.map((row) => row[0]);
      };
      const { subscribeId: id } = query;
      const names = await read(id);
      // As in the API, spaces around a built-in list's id count only if a list has that very id.
      const isSlip = isMetadata && names.length === 0 && id !== null && id !== id.trim();
      return isSlip ? read(id.trim()) : names;
    },
    close() {},
  };
  return {
    dialect: "sqlite",
    async connect() {
      if (isMetadata) await ensureMetadata(d1);
      return connection;
    },
  };
}
