import type { RowDataPacket } from "mysql2/promise";
import type { DiscoveryLimits } from "../../../core/discovery/config.ts";
import { type Backend, type ListQuery, type Server, subquery } from "./backend.ts";

/** MariaDB and MySQL each set a time limit in a comment that the other passes over. */
function statementOf(query: ListQuery, parameter: string, limits: DiscoveryLimits): string {
  const { timeoutMs, rowsMax } = limits;
  return `/*M! SET STATEMENT max_statement_time = ${timeoutMs / 1000} FOR */ SELECT /*+ MAX_EXECUTION_TIME(${timeoutMs}) */ * FROM ${subquery(query, parameter)} AS listed LIMIT ${rowsMax + 1}`;
}

/** Hyperdrive takes no prepared statements for MySQL. In hexadecimal, a value needs no escaping. */
function hexLiteral(text: string): string {
  const bytes = Array.from(new TextEncoder().encode(text), (byte) =>
    byte.toString(16).padStart(2, "0"),
  );
  return `_utf8mb4 X'${bytes.join("")}'`;
}

/** A VARBINARY column, or one with a binary character set, arrives as bytes. */
function textOf(cell: unknown): unknown {
  return cell instanceof Uint8Array ? new TextDecoder().decode(cell) : cell;
}

export function mysqlBackend(server: Server): Backend {
  return {
    dialect: "mysql",
    async connect({ timeoutMs }) {
      const { createConnection } = await import("mysql2/promise");
      const connection = await createConnection({
        host: server.host,
        port: server.port,
        database: server.database,
        user: server.user,
        password: server.password,
        // workerd checks the certificate's name itself, and the driver's `verifyIdentity` hangs there.
        ssl: server.tls ? { rejectUnauthorized: true } : undefined,
        stream: server.socket,
        connectTimeout: timeoutMs,
        charset: "utf8mb4",
        // Workers forbid the code that the driver would otherwise generate to parse rows.
        disableEval: true,
        multipleStatements: false,
        flags: ["-LOCAL_FILES"],
        rowsAsArray: true,
      });
      // An idle connection that breaks shows it at the next query.
      connection.on("error", () => {});
      return {
        async firstColumn(query, limits) {
          const { subscribeId } = query;
          await connection.query("START TRANSACTION READ ONLY");
          const [rows] =
            subscribeId === null || server.throughHyperdrive
              ? await connection.query<RowDataPacket[][]>(
                  statementOf(query, hexLiteral(subscribeId ?? ""), limits),
                )
              : await connection.execute<RowDataPacket[][]>(statementOf(query, "?", limits), [
                  subscribeId,
                ]);
          await connection.query("ROLLBACK");
          return rows.map((row) => textOf(row[0]));
        },
        close: () => connection.destroy(),
      };
    },
  };
}
