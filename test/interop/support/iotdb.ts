/** A real Apache IoTDB, run from its Maven artifacts. The user and the password are `root`. */
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "../../support/client.ts";
import { startIotdbBridge } from "./bridge.ts";
import { IotdbNode, LOGBACK_XML, type NodeSetting } from "./iotdb-node.ts";
import { Namespace } from "./namespace.ts";
import { freePort, mavenClasspath } from "./tools.ts";

/** A release with both models, REST and subscription, whose artifacts all resolve from Maven. */
export const IOTDB_VERSION = "2.0.1-beta";
/** The judge of SQL. Maven has no REST service for it, so it is reached over Thrift alone. */
export const IOTDB_SQL_VERSION = "2.0.12";
/** Where the test run's instances are asked for; see shared-iotdb.ts. */
export const SHARED_IOTDB_VARIABLE = "TEST_SHARED_IOTDB_URL";

/** The judge reserves 32 MiB for each sort, however small, and would soon refuse queries. */
export const JUDGE_OPTIONS: IotdbOptions = {
  version: IOTDB_SQL_VERSION,
  properties: { enable_query_memory_estimation: false, degree_of_query_parallelism: 1 },
};

const READY_TRIES = 50;
const READY_POLL_MS = 200;
/** Only the quick compiler: it starts sooner, and tests are over before the other would pay. */
const QUICK_START_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

export type IotdbVersion = typeof IOTDB_VERSION | typeof IOTDB_SQL_VERSION;

export interface IotdbOptions {
  version?: IotdbVersion;
  /** Lines of iotdb-system.properties, over ours. */
  properties?: Record<string, string | number | boolean>;
  /** In place of the flags for a quick start, which slow a long run. A benchmark must give its own. */
  jvmFlags?: string[];
  restPort?: number;
  thriftPort?: number;
}

export interface SharedIotdb {
  restUrl: string;
  thriftPort: number;
  /** As `restUrl`, only of the release that has such a service. */
  mqttPort: number;
  /** Holds its configuration and data, and confignode.log and datanode.log. */
  homeDir: string;
  /** Shuts the DataNode down in order and starts it again, with the same ports and data. */
  restart(): Promise<void>;
  /** Lets IoTDB connect to a loopback port of this machine, such as a pipe's receiver. */
  admit(port: number): Promise<void>;
}

export interface Iotdb extends SharedIotdb {
  /** Also removes its data. */
  stop(): Promise<void>;
}

/** The server's jars, among which are its Java session and subscription clients. */
export function iotdbClasspath(version = IOTDB_VERSION): Promise<string> {
  return mavenClasspath(
    "iotdb",
    [`org.apache.iotdb:iotdb-confignode:${version}`],
    ["org.slf4j:slf4j-reload4j"],
  );
}

export async function startIotdb(options: IotdbOptions = {}): Promise<Iotdb> {
  const { version = IOTDB_VERSION } = options;
  const hasRest = version === IOTDB_VERSION;
  const classpath = await iotdbClasspath(version);
  const restPort = options.restPort ?? (await freePort());
  const thriftPort = options.thriftPort ?? (await freePort());
  const mqttPort = await freePort();
  const restUrl = `http://127.0.0.1:${restPort}`;
  // Its REST service has no address setting, so only a namespace keeps it off the network.
  const namespace = await Namespace.create();
  const homeDir = await mkdtemp(join(tmpdir(), "headrace-iotdb-"));
  const jvmFlags = options.jvmFlags ?? QUICK_START_FLAGS;
  const setting: NodeSetting = { namespace, homeDir, classpath, jvmFlags };
  let configNode: IotdbNode | undefined;
  let dataNode: IotdbNode | undefined;

  const startDataNode = (): Promise<void> => {
    dataNode = new IotdbNode("datanode", setting);
    return dataNode.ready(() => (hasRest ? isRunning(restUrl) : isRunningByThrift(thriftPort)));
  };
  const stop = async (): Promise<void> => {
    await Promise.all([configNode?.end("SIGKILL"), dataNode?.end("SIGKILL")]);
    await namespace.close();
    await rm(homeDir, { recursive: true, force: true });
  };
  try {
    await namespace.publish(restPort);
    await namespace.publish(thriftPort);
    await namespace.publish(mqttPort);
    const ports = { rest_service_port: restPort, dn_rpc_port: thriftPort, mqtt_port: mqttPort };
    const services = { enable_rest_service: hasRest, enable_mqtt_service: hasRest };
    await configure(homeDir, { ...ports, ...services, ...options.properties });
    configNode = new IotdbNode("confignode", setting);
    await configNode.ready();
    await startDataNode();
  } catch (error) {
    await stop();
    throw error;
  }
  return {
    restUrl,
    thriftPort,
    mqttPort,
    homeDir,
    stop,
    admit: (port) => namespace.admit(port),
    async restart() {
      await dataNode?.end("SIGTERM");
      await startDataNode();
    },
  };
}

/** The instance that all files of a test run share. Give your databases names of their own. */
export async function sharedIotdb(version: IotdbVersion = IOTDB_VERSION): Promise<SharedIotdb> {
  const url = process.env[SHARED_IOTDB_VARIABLE];
  if (url === undefined) throw new Error("Only tests under test/interop share an IoTDB.");
  await iotdbClasspath(version); // A first download may outlast a request.
  const owner = new Client(`${url}/${version}`);
  return {
    ...(await owner.ok("POST", "/start")),
    restart: () => owner.ok("POST", "/restart"),
    admit: (port) => owner.ok("POST", `/admit/${port}`),
  };
}

async function configure(homeDir: string, own: IotdbOptions["properties"]): Promise<void> {
  const properties = {
    cn_seed_config_node: "127.0.0.1:10710",
    dn_seed_config_node: "127.0.0.1:10710",
    cn_internal_address: "127.0.0.1",
    dn_internal_address: "127.0.0.1",
    dn_rpc_address: "127.0.0.1",
    mqtt_host: "127.0.0.1",
    subscription_enabled: true,
    // It would turn read-only with 5% of a large disk still free.
    disk_space_warning_threshold: 0.001,
    ...own,
  };
  const lines = Object.entries(properties).map(([key, value]) => `${key}=${value}\n`);
  await mkdir(join(homeDir, "conf"));
  await writeFile(join(homeDir, "conf", "iotdb-system.properties"), lines.join(""));
  await writeFile(join(homeDir, "conf", "logback.xml"), LOGBACK_XML);
}

async function isRunningByThrift(port: number): Promise<boolean> {
  const bridge = startIotdbBridge(await iotdbClasspath(IOTDB_SQL_VERSION), port);
  try {
    // A bridge takes seconds to start, so each is used for several tries.
    for (let tries = 0; tries < READY_TRIES; tries++) {
      const reply = await bridge.call({
        dialect: "tree",
        sql: "SHOW CLUSTER",
        zone: "UTC",
        timeoutMs: 5000,
      });
      if (reply.rows?.filter((row: string[]) => row.includes("Running")).length === 2) return true;
      await sleep(READY_POLL_MS);
    }
    return false;
  } finally {
    await bridge.stop();
  }
}

async function isRunning(restUrl: string): Promise<boolean> {
  try {
    const reply = await new Client(restUrl).ok("POST", "/rest/v2/query", { sql: "SHOW CLUSTER" });
    const statuses: string[] = reply.values[reply.column_names.indexOf("Status")];
    return statuses.length === 2 && statuses.every((status) => status === "Running");
  } catch {
    return false;
  }
}
