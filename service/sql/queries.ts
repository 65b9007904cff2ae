import { MIB } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import type { QueryStatement } from "../../core/statement.ts";
import { analyzeQuery, explainQuery, planSelect, streamQuery } from "../../query/select.ts";
import { insertSelect, selectInto } from "./into.ts";
import { endingWith, queryContext } from "./query-context.ts";
import { type Executors, listing } from "./session.ts";

export const queryExecutors: Executors<QueryStatement["kind"]> = {
  async select(select, session) {
    if (select.model === "tree" && select.into) return selectInto(select, select.into, session);
    const context = await queryContext(session);
    const result = streamQuery(await planSelect(select, context), context);
    return { ...result, batches: endingWith(result.batches, context) };
  },

  "insert-select": insertSelect,

  /** It never writes, not even for a SELECT INTO. */
  async explain({ select, analyzes }, session) {
    const context = await queryContext(session);
    const query = await planSelect(select, context);
    if (!analyzes)
      return listing(
        ["distribution plan"],
        explainQuery(query).map((line) => [line]),
      );
    const { governor } = context;
    const lines = await analyzeQuery(query, context).finally(context.end);
    const cost = `Took: ${governor.elapsedMs} ms, and at most ${(governor.peakBytes / MIB).toFixed(1)} MiB for operators`;
    return listing(
      ["Explain Analyze"],
      [...lines, cost].map((line) => [line]),
    );
  },

  async "set-time-zone"({ zone }, session) {
    session.chosenZone = zone ?? settingsOf(session.env).timeZone;
  },
};
