import { MIB } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import type { QueryStatement } from "../../core/statement.ts";
import { analyzeQuery, explainQuery, planSelect, runSelect } from "../../query/select.ts";
import { insertSelect, selectInto } from "./into.ts";
import { endingWith, queryContext } from "./query-context.ts";
import { type Executors, listing } from "./session.ts";

export const queryExecutors: Executors<QueryStatement["kind"]> = {
  async select(select, session) {
    if (select.model === "tree" && select.into) return selectInto(select, select.into, session);
    const context = await queryContext(session);
    try {
      const result = await runSelect(select, context);
      const batches = endingWith(result.batches, context);
      return {
        ...result,
        batches,
        hold: (bytes, holder) => context.memory.holdList(bytes, holder),
      };
    } catch (error) {
      context.end();
      throw error;
    }
  },

  "insert-select": insertSelect,

  /** It never writes, not even for a SELECT INTO. */
  async explain({ select, analyzes }, session) {
    const context = await queryContext(session);
    try {
      const query = await planSelect(select, context);
      if (!analyzes)
        return listing(
          ["distribution plan"],
          explainQuery(query).map((line) => [line]),
        );
      const { governor, memory } = context;
      const lines = await analyzeQuery(query, context);
      const cost = `Took: ${governor.elapsedMs} ms, and at most ${(memory.peakBytes / MIB).toFixed(1)} MiB for operators`;
      return listing(
        ["Explain Analyze"],
        [...lines, cost].map((line) => [line]),
      );
    } finally {
      context.end();
    }
  },

  async "set-time-zone"({ zone }, session) {
    session.chosenZone = zone ?? settingsOf(session.env).timeZone;
  },
};
