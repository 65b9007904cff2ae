/** The calls that run statements and queries, and those that page through their results. */
import { fail, hasCode, quoted } from "../../../core/errors.ts";
import { PREPARED_CHARACTERS_MAX } from "../../../core/limits.ts";
import type { Model } from "../../../core/tablet.ts";
import { isMarker } from "../../../formats/sql/parameters.ts";
import { scan } from "../../../formats/sql/scanner.ts";
import { dataSetOf } from "../../../formats/thrift/blocks.ts";
import { readParameters } from "../../../formats/thrift/parameters.ts";
import { OK, statusOfAll, statusOfError } from "../../../formats/thrift/replies.ts";
import type { Args, Result, Status } from "../../../formats/thrift/service.ts";
import { aggregationQuery, lastQuery, rawQuery } from "../../../formats/thrift/statements.ts";
import type { Connection, Handlers } from "./connection.ts";
import { OpenQueries } from "./open-queries.ts";
import type { OpenResult, StatementOptions } from "./results.ts";
import { nextId } from "./sessions.ts";
import { runForEffect, runStatement } from "./statements.ts";

type Executed = Result<"executeStatement">;
/** How a page travels: as blocks in the calls with `V2`, and as one data set in the others. */
type Layout = (
  blocks: Uint8Array[],
  result: OpenResult,
) => Pick<Executed, "queryResult" | "queryDataSet">;

const asBlocks: Layout = (queryResult) => ({ queryResult });
const asDataSet: Layout = (blocks, { head }) => ({
  queryDataSet: dataSetOf(blocks, head.columns?.length ?? 0),
});

/** In a batch's status, it names the database that the batch has left in use. */
const USED_DATABASE = 401;
/** The deployment itself remembers a login for this long. */
const LOGIN_CHECK_MS = 5000;
/** What a prepared statement counts for beside its text. */
const PREPARED_OVERHEAD = 64;

function describe({ head }: OpenResult): Partial<Executed> {
  const columns = head.columns ?? [];
  return {
    columns: columns.map(({ name }) => name),
    dataTypeList: columns.map(({ type }) => type),
    ignoreTimeStamp: !head.hasTime,
    // Of columns that share a name, the first is the one that the name gives.
    columnNameIndexMap: Object.fromEntries(columns.map(({ name }, at) => [name, at]).reverse()),
    columnIndex2TsBlockColumnIndexList: columns.map((_, at) => at),
    sgColumns: [],
    aliasColumns: [],
  };
}

export function queryCalls(connection: Connection): Handlers {
  const queries = new OpenQueries(connection);
  const prepared = new Map<string, string>();
  let preparedCharacters = 0;
  let loginCheckedAt = Date.now();

  async function execute(
    layout: Layout,
    sql: string,
    request: StatementOptions & { statementId: bigint },
    dialect?: Model,
  ): Promise<Executed> {
    const { reply, rows } = await runStatement(connection, sql, request, dialect);
    loginCheckedAt = Date.now();
    const queryId = nextId();
    if (!rows) return { ...reply, queryId };
    const [result, blocks] = rows;
    queries.admit(queryId, { result, statementId: request.statementId });
    return {
      ...reply,
      queryId,
      ...describe(result),
      ...layout(blocks, result),
      moreData: !result.end,
    };
  }

  const fetch =
    (layout: Layout) =>
    async ({ req }: Args<"fetchResults">): Promise<Result<"fetchResults">> => {
      const isDue = Date.now() - loginCheckedAt >= LOGIN_CHECK_MS;
      await connection.ask(
        async ({ api }) => isDue && api.bytes({ method: "GET", path: "/v1/session" }),
      );
      if (isDue) loginCheckedAt = Date.now();
      // Clients from before `moreData` fetch until they are told that there is nothing.
      if (queries.hasEnded(req.queryId))
        return { status: OK, hasResultSet: false, isAlign: true, moreData: false };
      const query = queries.take(req.queryId);
      const { result } = query;
      const blocks = await result.page(req.fetchSize);
      queries.keep(req.queryId, query);
      return {
        status: OK,
        hasResultSet: blocks.length > 0,
        isAlign: true,
        ...layout(blocks, result),
        moreData: !result.end,
      };
    };
  const statement =
    (layout: Layout) =>
    ({ req }: Args<"executeStatement">): Promise<Executed> =>
      execute(layout, req.statement, req);
  const raw =
    (layout: Layout) =>
    ({ req }: Args<"executeRawDataQuery">): Promise<Executed> =>
      execute(layout, rawQuery(req), req, "tree");
  const last =
    (layout: Layout) =>
    ({ req }: Args<"executeLastDataQuery">): Promise<Executed> =>
      execute(layout, lastQuery(req.paths, req.time), req, "tree");
  const aggregation =
    (layout: Layout) =>
    ({ req }: Args<"executeAggregationQuery">): Promise<Executed> =>
      execute(layout, aggregationQuery(req, connection.session.precision), req, "tree");

  function deallocate(name: string): void {
    const sql = prepared.get(name);
    if (sql !== undefined) preparedCharacters -= name.length + sql.length + PREPARED_OVERHEAD;
    prepared.delete(name);
  }

  return {
    executeStatement: statement(asDataSet),
    executeQueryStatement: statement(asDataSet),
    executeUpdateStatement: statement(asDataSet),
    executeStatementV2: statement(asBlocks),
    executeQueryStatementV2: statement(asBlocks),
    executeUpdateStatementV2: statement(asBlocks),
    executeRawDataQuery: raw(asDataSet),
    executeRawDataQueryV2: raw(asBlocks),
    executeLastDataQuery: last(asDataSet),
    executeLastDataQueryV2: last(asBlocks),
    executeAggregationQuery: aggregation(asDataSet),
    executeAggregationQueryV2: aggregation(asBlocks),
    executeFastLastDataQueryForOnePrefixPath: ({ req }) =>
      execute(asBlocks, lastQuery([[...req.prefixes, "**"].join(".")]), req, "tree"),
    executeFastLastDataQueryForOneDeviceV2: ({ req }) =>
      execute(
        asBlocks,
        lastQuery(req.sensors.map((name) => `${req.deviceId}.${name}`)),
        req,
        "tree",
      ),
    fetchResults: fetch(asDataSet),
    fetchResultsV2: fetch(asBlocks),

    async executeBatchStatement({ req }) {
      const { session } = connection;
      const before = session.database;
      const statuses: Status[] = [];
      for (const sql of req.statements) {
        try {
          statuses.push((await runForEffect(connection, sql)).status);
        } catch (error) {
          // Each of the rest would wait as long again, and in vain.
          const isOutage = hasCode(error, "UNAVAILABLE", "OVERLOADED");
          const status = statusOfError(error);
          do statuses.push(status);
          while (isOutage && statuses.length < req.statements.length);
          if (isOutage) break;
        }
      }
      const status = statusOfAll(statuses);
      if (session.database === before || session.database === null) return status;
      return {
        ...status,
        subStatus: [
          ...(status.subStatus ?? []),
          { code: USED_DATABASE, message: session.database },
        ],
      };
    },

    cancelOperation({ req }) {
      queries.close(req.queryId);
      return OK;
    },
    closeOperation({ req: { queryId, statementId, preparedStatementName } }) {
      if (preparedStatementName !== undefined) deallocate(preparedStatementName);
      if (queryId !== undefined) queries.close(queryId);
      else if (statementId !== undefined) queries.closeStatement(statementId);
      return OK;
    },

    prepareStatement({ req: { statementName, sql } }) {
      const parameterCount = scan(sql, connection.session.dialect).filter(isMarker).length;
      deallocate(statementName);
      const characters = statementName.length + sql.length + PREPARED_OVERHEAD;
      if (preparedCharacters + characters > PREPARED_CHARACTERS_MAX) {
        fail(
          "TOO_LARGE",
          `A connection's prepared statements have at most ${PREPARED_CHARACTERS_MAX} characters. Close some.`,
        );
      }
      prepared.set(statementName, sql);
      preparedCharacters += characters;
      return { status: OK, parameterCount };
    },
    executePreparedStatement({ req }) {
      const sql =
        prepared.get(req.statementName) ??
        fail(
          "SQL_SEMANTIC",
          `No statement ${quoted(req.statementName)} is prepared on this connection.`,
        );
      return execute(asBlocks, sql, { ...req, parameters: readParameters(req.parameters) });
    },
    deallocatePreparedStatement({ req }) {
      deallocate(req.statementName);
      return OK;
    },
  };
}
