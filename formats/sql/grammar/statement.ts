import type { Statement } from "../../../core/statement.ts";
import type { Model } from "../../../core/tablet.ts";
import { choice, flag, refusedEach, rule, type Syntax, token } from "../syntax.ts";
import { authStatements } from "./auth.ts";
import { databaseStatements } from "./databases.ts";
import { listingStatements } from "./listings.ts";
import { queryStatements } from "./queries.ts";
import { seriesStatements } from "./series.ts";
import { seriesViewStatements } from "./series-views.ts";
import { streamStatements } from "./streams.ts";
import { tableViewStatements } from "./table-views.ts";
import { tableStatements } from "./tables.ts";
import { templateStatements } from "./templates.ts";
import { WRITES } from "./writes.ts";

/** The words that are names only in quotes. */
export const RESERVED_WORDS: Readonly<Record<Model, readonly string[]>> = {
  tree: ["ROOT", "TIME", "TIMESTAMP"],
  table: `ALTER AND AS BETWEEN BY CASE CAST CREATE CROSS CUBE DELETE DESCRIBE DISTINCT DROP ELSE END
    ESCAPE EXCEPT EXISTS EXTRACT FALSE FOR FROM FULL GROUP GROUPING HAVING IN INNER INSERT INTERSECT
    INTO IS JOIN LEFT LIKE NATURAL NOT NULL ON OR ORDER OUTER RIGHT ROLLUP SELECT TABLE THEN TRUE
    UNION USING VALUES WHEN WHERE WITH`.split(/\s+/),
};

/** IoTDB's statements that have no counterpart here, and what to do instead. */
const UNSUPPORTED: readonly (readonly [starts: string, remedy?: string])[] = [
  ["CREATE FUNCTION, DROP FUNCTION", "SHOW FUNCTIONS lists the built-in functions."],
  ["CREATE PIPEPLUGIN, DROP PIPEPLUGIN", "SHOW PIPEPLUGINS lists the built-in plugins."],
  [
    `CREATE TRIGGER, CREATE STATELESS TRIGGER, CREATE STATEFUL TRIGGER, DROP TRIGGER,
    START TRIGGER, STOP TRIGGER, SHOW TRIGGERS`,
    "To act on each write, subscribe to a topic, or create a pipe with 'sink'='http-sink'.",
  ],
  [
    `CREATE CQ, CREATE CONTINUOUS QUERY, DROP CQ, DROP CONTINUOUS QUERY, SHOW CQS,
    SHOW CONTINUOUS QUERIES`,
    "Run SELECT … INTO or INSERT INTO … SELECT on a schedule of your own.",
  ],
  ["CREATE INDEX, DROP INDEX, SHOW INDEXES", "Devices and times are always indexed."],
  ["ALTER TOPIC", "Unsubscribe its groups, drop the topic, and create it again."],
  ["SET CONFIGURATION, SHOW VARIABLES", "Settings are the deployment's HEADRACE_* variables."],
  ["SET SQL_DIALECT", "HTTP has no session, so choose the dialect with each request."],
  [
    "SHOW CLUSTER, SHOW REGIONS, SHOW DATANODES, SHOW CONFIGNODES",
    'There are no nodes to manage. GET /v1/regions and "headrace status" show the regions.',
  ],
  ["SHOW QUERIES, KILL", "To end a query, close its connection or give it a timeout."],
  ["LOAD", 'Send the TsFile to POST /v1/import, or run "headrace import".'],
  ["UNLOAD", 'To save data as TsFiles, run "headrace export".'],
  ["MERGE, SETTLE", "To merge files and remove deleted data from them, use COMPACT."],
  [
    "PREPARE, EXECUTE, DEALLOCATE",
    'Send "parameters" to /v1/sql, or use the prepared statements of your driver.',
  ],
  ["TRUNCATE", "Use DELETE FROM."],
  ["BEGIN, COMMIT, ROLLBACK", "Each statement takes effect by itself, so leave this one out."],
  [
    `CREATE MODEL, DROP MODEL, SHOW MODELS, SHOW AINODES, SET SYSTEM, SET SPACE QUOTA,
    SET THROTTLE QUOTA, START REPAIR DATA, STOP REPAIR DATA, REMOVE, CLEAR, MIGRATE, CALL`,
  ],
];

const sessionStatements: Syntax<Statement>[] = [
  rule(["SHOW VERSION"], () => ({ kind: "show-version" })),
  rule(["SHOW FUNCTIONS"], () => ({ kind: "show-functions" })),
  rule(["SHOW CURRENT_USER"], () => ({ kind: "show-current-user" })),
  rule(["SHOW CURRENT_SQL_DIALECT"], () => ({ kind: "show-current-dialect" })),
  rule(["SHOW CURRENT_DATABASE"], ({ database = null }) => ({
    kind: "show-current-database",
    database,
  })),
  rule(["SHOW CURRENT_TIMESTAMP"], ({ now }) => ({ kind: "show-current-time", time: now })),
];

export function statementSyntax(dialect: Model): Syntax<Statement> {
  const statement = choice<Statement>(
    ...queryStatements(dialect),
    ...(dialect === "tree"
      ? [...seriesStatements, ...listingStatements, ...templateStatements, ...seriesViewStatements]
      : [...tableStatements, ...tableViewStatements]),
    ...WRITES[dialect],
    ...databaseStatements(dialect),
    ...streamStatements,
    ...authStatements(dialect),
    ...sessionStatements,
    ...UNSUPPORTED.flatMap(([starts, remedy]) => refusedEach(starts, remedy)),
  );
  return rule([statement, flag(";"), token("end")], (parsed) => parsed);
}
