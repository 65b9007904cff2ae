/** IoTDB and DuckDB, each behind a bridge. */
import { fileURLToPath } from "node:url";
import { type Bridge, startBridge, startIotdbBridge } from "../../support/bridge.ts";
import { IOTDB_SQL_VERSION, iotdbClasspath, sharedIotdb } from "../../support/iotdb.ts";
import { pythonWith } from "../../support/tools.ts";
import { type Engine, NO_ANSWER, resultOf, TIMEOUT_MS } from "./engine.ts";

/** The Thrift port of an IoTDB that already runs on loopback, to use in place of the shared one. */
export const IOTDB_PORT_VARIABLE = "TEST_SQL_IOTDB_PORT";

/** IoTDB is out of memory, or out of time. */
const OVERLOAD_CODES = ["719", "720"];

/** `stop` ends the connection and leaves the server running. */
export async function connectIotdb(thriftPort?: number): Promise<Engine> {
  const port =
    thriftPort ??
    process.env[IOTDB_PORT_VARIABLE] ??
    (await sharedIotdb(IOTDB_SQL_VERSION)).thriftPort;
  return engineOf(startIotdbBridge(await iotdbClasspath(IOTDB_SQL_VERSION), Number(port)));
}

/** A question's database is a schema here, and its dialect and zone mean nothing. */
export async function startDuckdb(): Promise<Engine> {
  const python = await pythonWith("sql", ["duckdb==2.0.1"]);
  return engineOf(startBridge(python, [fileURLToPath(new URL("bridge.py", import.meta.url))]));
}

function engineOf(bridge: Bridge): Engine {
  return {
    async ask({ dialect, database, sql, zone = "UTC", timeoutMs = TIMEOUT_MS }) {
      const reply = await bridge.call({ dialect, database, sql, zone, timeoutMs });
      if (!("error" in reply)) return resultOf(reply);
      return OVERLOAD_CODES.includes(reply.error.code)
        ? { error: { ...reply.error, code: NO_ANSWER } }
        : reply;
    },
    stop: bridge.stop,
  };
}
