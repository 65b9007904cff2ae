/** IoTDB's own clients, from their registries. */
import { IOTDB_SQL_VERSION } from "../support/iotdb.ts";
import { mavenClasspath, pythonWith } from "../support/tools.ts";

/** The oldest of IoTDB 2, which sends plain tablets and finds nodes with SHOW DATANODES. */
export { IOTDB_VERSION as OLDER_VERSION } from "../support/iotdb.ts";

/** The CLI brings JDBC, the sessions and the IDL. */
export function javaClients(): Promise<string> {
  return mavenClasspath("iotdb-clients", [`org.apache.iotdb:iotdb-cli:${IOTDB_SQL_VERSION}`]);
}

export function pythonClient(): Promise<string> {
  return pythonWith("iotdb", ["apache-iotdb==2.0.11"]);
}
