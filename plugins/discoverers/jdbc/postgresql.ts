import { PATH_CHARACTERS_MAX } from "../../../core/limits.ts";
import { type Backend, type Server, subquery } from "./backend.ts";

export function postgresqlBackend(server: Server): Backend {
  return {
    dialect: "postgresql",
    async connect({ timeoutMs }) {
      const { Client } = (await import("pg")).default;
      const client = new Client({
        host: server.host,
        port: server.port,
        database: server.database ?? server.user,
        user: server.user,
        // As a function, so that an empty one never makes the driver look in the environment.
        password: () => server.password,
        ssl: server.tls,
        stream: server.socket,
        connectionTimeoutMillis: timeoutMs,
        application_name: "headrace",
      });
      // An idle connection that breaks shows it at the next query.
      client.on("error", () => {});
      const close = (): void => void client.end().catch(() => {});
      await client.connect().catch((error) => {
        close();
        throw error;
      });
      return {
        async firstColumn(query, limits) {
          await client.query(`BEGIN READ ONLY; SET LOCAL statement_timeout = ${limits.timeoutMs}`);
          const select = {
            text: `SELECT left(name::text, ${PATH_CHARACTERS_MAX + 1}) FROM ${subquery(query, "$1")} AS listed (name) LIMIT ${limits.rowsMax + 1}`,
            values: query.subscribeId === null ? [] : [query.subscribeId],
            rowMode: "array" as const,
            // In this protocol the server itself takes one statement only.
            queryMode: "extended",
          };
          const { rows } = await client.query(select);
          await client.query("ROLLBACK");
          return rows.map((row) => row[0]);
        },
        close,
      };
    },
  };
}
