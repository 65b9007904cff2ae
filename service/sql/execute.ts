import { HeadraceError } from "../../core/errors.ts";
import { canonicalName } from "../../core/path.ts";
import type { ResultSet } from "../../core/result.ts";
import { type ResultStream, streamResult } from "../../core/result.ts";
import type { Literal, Statement } from "../../core/statement.ts";
import { ticksOf } from "../../core/time.ts";
import { parseStatement } from "../../formats/sql/index.ts";
import { accountExecutors } from "./accounts.ts";
import { currentExecutors } from "./current.ts";
import { dataExecutors } from "./data.ts";
import { databaseExecutors } from "./databases.ts";
import { listingExecutors } from "./listings.ts";
import { pipeExecutors } from "./pipes.ts";
import { queryExecutors } from "./queries.ts";
import { seriesExecutors } from "./series.ts";
import { seriesViewExecutors } from "./series-views.ts";
import { clockOf, type Executors, isRepeatOfSuccess, type Session } from "./session.ts";
import { tableViewExecutors } from "./table-views.ts";
import { tableExecutors } from "./tables.ts";
import { templateExecutors } from "./templates.ts";
import { topicExecutors } from "./topics.ts";

const EXECUTORS: Executors<Statement["kind"]> = {
  ...databaseExecutors,
  ...seriesExecutors,
  ...tableExecutors,
  ...queryExecutors,
  ...dataExecutors,
  ...topicExecutors,
  ...pipeExecutors,
  ...accountExecutors,
  ...seriesViewExecutors,
  ...listingExecutors,
  ...templateExecutors,
  ...tableViewExecutors,
  ...currentExecutors,
};

/** These go to the regions, which see to their keys. */
const WRITES: readonly Statement["kind"][] = ["insert", "update", "select", "insert-select"];

export function parse(
  sql: string,
  database: string | null | undefined,
  session: Session,
  parameters?: readonly Literal[],
): Statement {
  const { dialect } = session;
  const clock = clockOf(session);
  return parseStatement(sql, {
    ...clock,
    dialect,
    database: dialect === "table" && database ? canonicalName(database, "database") : undefined,
    now: ticksOf(Date.now(), clock.precision),
    parameters,
  });
}

/** Null for a statement without a result. */
export async function execute(
  statement: Statement,
  session: Session,
): Promise<ResultStream | null> {
  const run = EXECUTORS[statement.kind] as (
    it: Statement,
    session: Session,
  ) => Promise<ResultSet | ResultStream | undefined>;
  try {
    const result = await run(statement, session);
    return result && "rows" in result ? streamResult(result) : (result ?? null);
  } catch (error) {
    const isRefused = error instanceof HeadraceError && !error.retryable;
    if (isRefused && !WRITES.includes(statement.kind) && (await isRepeatOfSuccess(session)))
      return null;
    throw error;
  }
}
