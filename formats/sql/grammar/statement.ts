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

/** IoTDB's statements that have no counterpart here. */
function unsupportedStatements(): Syntax<never>[] {
  const objects = "FUNCTION, TRIGGER, INDEX, MODEL, PIPEPLUGIN, CQ, CONTINUOUS QUERY";
  return [
    ...refusedEach("CREATE", `${objects}, STATELESS TRIGGER, STATEFUL TRIGGER`),
    ...refusedEach("DROP", objects),
    ...refusedEach("ALTER", "TOPIC"),
    ...refusedEach("SET", "CONFIGURATION, SYSTEM, SQL_DIALECT, SPACE QUOTA, THROTTLE QUOTA"),
    ...refusedEach("START", "REPAIR DATA, TRIGGER"),
    ...refusedEach("STOP", "REPAIR DATA, TRIGGER"),
    ...refusedEach(
      "SHOW",
      `TRIGGERS, INDEXES, MODELS, CQS, CONTINUOUS QUERIES, CLUSTER, REGIONS, DATANODES,
      CONFIGNODES, AINODES, VARIABLES, QUERIES`,
    ),
    ...refusedEach(
      "",
      `LOAD, UNLOAD, REMOVE, MERGE, SETTLE, CLEAR, KILL, MIGRATE,
      PREPARE, EXECUTE, DEALLOCATE, TRUNCATE, CALL, BEGIN, COMMIT, ROLLBACK`,
    ),
  ];
}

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
    ...unsupportedStatements(),
  );
  return rule([statement, flag(";"), token("end")], (parsed) => parsed);
}
