import { HeadraceError } from "../../core/errors.ts";
import { canonicalName } from "../../core/path.ts";
import type { ResultSet } from "../../core/result.ts";
import { type ResultStream, streamResult } from "../../core/result.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Statement } from "../../core/statement.ts";
import { ticksOf } from "../../core/time.ts";
import { parseStatement } from "../../formats/sql/index.ts";
import { accountExecutors } from "./accounts.ts";
import { currentExecutors } from "./current.ts";
import { dataExecutors } from "./data.ts";
import { databaseExecutors } from "./databases.ts";
import { listingExecutors } from "./listings.ts";
import { pipeExecutors } from "./pipes.ts";
import { seriesExecutors } from "./series.ts";
import { type Executors, isRepeatOfSuccess, type Session } from "./session.ts";
import { tableViewExecutors } from "./table-views.ts";
import { tableExecutors } from "./tables.ts";
import { templateExecutors } from "./templates.ts";
import { topicExecutors } from "./topics.ts";

const EXECUTORS: Executors<Statement["kind"]> = {
  ...databaseExecutors,
  ...seriesExecutors,
  ...tableExecutors,
  ...dataExecutors,
  ...topicExecutors,
  ...pipeExecutors,
  ...accountExecutors,
  ...listingExecutors,
  ...templateExecutors,
  ...tableViewExecutors,
  ...currentExecutors,
};

/** These go to the regions, which see to their keys. */
const WRITES: readonly Statement["kind"][] = ["insert", "update"];

export function parse(
  sql: string,
  database: string | null | undefined,
  { env, dialect }: Session,
): Statement {
  const { precision } = settingsOf(env);
  return parseStatement(sql, {
    dialect,
    database: dialect === "table" && database ? canonicalName(database, "database") : undefined,
    precision,
    now: ticksOf(Date.now(), precision),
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
  ) => Promise<ResultSet | undefined>;
  try {
    const result = await run(statement, session);
    return result ? streamResult(result) : null;
  } catch (error) {
    const isRefused = error instanceof HeadraceError && !error.retryable;
    if (isRefused && !WRITES.includes(statement.kind) && (await isRepeatOfSuccess(session)))
      return null;
    throw error;
  }
}
