/** One JVM of an IoTDB cluster: a ConfigNode or a DataNode. */
import type { ChildProcess } from "node:child_process";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Namespace } from "./namespace.ts";

const START_MS_MAX = 180_000;
const START_POLL_MS = 100;
const LOG_TAIL_CHARS = 6000;
const OPENED_PACKAGES = ["lang", "util", "util.concurrent", "nio", "io", "net"];

export const LOGBACK_XML = `<configuration>
  <appender name="out" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%d %level %logger{25}: %msg%n</pattern></encoder>
  </appender>
  <root level="info"><appender-ref ref="out"/></root>
</configuration>
`;

const ROLES = {
  confignode: {
    mainClass: "org.apache.iotdb.confignode.service.ConfigNode",
    prefix: "CONFIGNODE",
    memory: ["-Xmx512m"],
    readyLine: "has successfully",
  },
  datanode: {
    mainClass: "org.apache.iotdb.db.service.DataNode",
    prefix: "IOTDB",
    // Pipes get a tenth of the heap and refuse a handshake when that is small.
    memory: ["-Xmx3g", "-XX:MaxDirectMemorySize=1g"],
    readyLine: "Congratulations",
  },
};

export interface NodeSetting {
  namespace: Namespace;
  homeDir: string;
  classpath: string;
  jvmFlags: string[];
}

export class IotdbNode {
  readonly #role: keyof typeof ROLES;
  readonly #logFile: string;
  readonly #process: ChildProcess;
  readonly #exited: Promise<void>;

  constructor(role: keyof typeof ROLES, { namespace, homeDir, classpath, jvmFlags }: NodeSetting) {
    const { mainClass, prefix, memory } = ROLES[role];
    const conf = join(homeDir, "conf");
    this.#role = role;
    this.#logFile = join(homeDir, `${role}.log`);
    const log = openSync(this.#logFile, "w");
    const args = [
      ...memory,
      ...jvmFlags,
      ...OPENED_PACKAGES.map((name) => `--add-opens=java.base/java.${name}=ALL-UNNAMED`),
      ...[prefix, "TSFILE"].flatMap((name) => [
        `-D${name}_HOME=${homeDir}`,
        `-D${name}_CONF=${conf}`,
      ]),
      `-Dlogback.configurationFile=${join(conf, "logback.xml")}`,
      `-Djava.io.tmpdir=${homeDir}`,
      "-Dfile.encoding=UTF-8",
      "-Duser.timezone=UTC",
      ...["-cp", classpath, mainClass, "-s"],
    ];
    this.#process = namespace.spawn("java", args, { cwd: homeDir, stdio: ["ignore", log, log] });
    closeSync(log);
    this.#exited = new Promise((resolve) => this.#process.once("exit", () => resolve()));
  }

  /** Waits until the node's log says that it is up, and then for `condition`. */
  async ready(condition: () => Promise<boolean> = async () => true): Promise<void> {
    const deadline = Date.now() + START_MS_MAX;
    for (;;) {
      const log = readFileSync(this.#logFile, "utf8");
      if (log.includes(ROLES[this.#role].readyLine) && (await condition())) return;
      const hasEnded = this.#process.exitCode !== null || this.#process.signalCode !== null;
      if (hasEnded || Date.now() > deadline) {
        throw new Error(`IoTDB's ${this.#role} did not start:\n${log.slice(-LOG_TAIL_CHARS)}`);
      }
      await sleep(START_POLL_MS);
    }
  }

  end(signal: "SIGTERM" | "SIGKILL"): Promise<void> {
    this.#process.kill(signal);
    return this.#exited;
  }
}
