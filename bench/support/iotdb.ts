/** Real IoTDB. By default it answers before its write-ahead log is synced. */
import { spawn } from "node:child_process";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import {
  type Iotdb as Instance,
  IOTDB_VERSION,
  iotdbClasspath,
  startIotdb,
} from "../../test/interop/support/iotdb.ts";
import type { Group } from "./consume.ts";
import { Contender, checked, expectPoints, type FileWork, sumOf } from "./contender.ts";
import { HttpClient } from "./http.ts";
import { DATABASE } from "./sensors.ts";

export const IOTDB = `IoTDB ${IOTDB_VERSION}`;
const CONSUMER_SOURCE = fileURLToPath(new URL("Consumer.java", import.meta.url));
const TOPIC = "everything";
/** By default it looks once a minute for 30 files, and so would not compact during a run. */
const COMPACTION = {
  compaction_schedule_interval_in_ms: 3000,
  inner_compaction_candidate_file_num: 4,
};

export class Iotdb extends Contender {
  readonly instance: Instance;

  constructor(instance: Instance) {
    super(new HttpClient(instance.restUrl, { Authorization: `Basic ${btoa("root:root")}` }));
    this.instance = instance;
  }

  async sql(sql: string): Promise<void> {
    const reply = await this.http.json<{ code: number }>("POST", "/rest/v2/nonQuery", { sql });
    if (reply.code !== 200) throw new Error(`${sql} gave ${JSON.stringify(reply)}`);
  }

  /** This release's pipes and subscriptions send only what has been flushed. */
  override release(): Promise<void> {
    return this.sql("FLUSH");
  }

  override async fileWork(): Promise<FileWork> {
    const log = await readFile(join(this.instance.homeDir, "datanode.log"), "utf8");
    const count = (line: RegExp): number => log.match(line)?.length ?? 0;
    return {
      flushes: count(/Async close tsfile/g),
      compactions: count(/Compaction task finishes successfully/g),
    };
  }

  async pointsStored(): Promise<number> {
    const sql = `SELECT count(*) FROM ${DATABASE}.**`;
    const reply = await this.http.json<{ values?: number[][] }>("POST", "/rest/v2/query", { sql });
    return sumOf(reply.values?.flat() ?? []);
  }

  /** Checks what has been written, and then removes it. */
  async empty(): Promise<void> {
    expectPoints(await this.pointsStored(), this.pointsWritten, "stored");
    await this.sql(`DELETE DATABASE ${DATABASE}`);
    this.pointsWritten = 0;
  }

  /** Runs its Java client, subscribed to all that the benchmark writes. */
  async withGroup<T>(work: (group: Group) => Promise<T>): Promise<T> {
    await this.sql(`CREATE TOPIC ${TOPIC} WITH ('path'='${DATABASE}.**')`);
    const { thriftPort, homeDir } = this.instance;
    const java = ["java", "-cp", await iotdbClasspath(), CONSUMER_SOURCE, `${thriftPort}`, TOPIC];
    const consumer = spawn("setpriv", ["--pdeathsig", "KILL", ...java], {
      cwd: homeDir,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const lines = createInterface({ input: consumer.stdout })[Symbol.asyncIterator]();
    const next = async (word: string): Promise<number> => {
      for (let line = await lines.next(); !line.done; line = await lines.next()) {
        if (line.value.startsWith(word)) return Number(line.value.slice(word.length));
      }
      throw new Error("IoTDB's consumer has ended.");
    };
    try {
      await next("subscribed");
      const poll = async () => ({
        points: await next("received"),
        commit: () => next("committed"),
      });
      return await work({ consumers: 1, poll });
    } finally {
      consumer.kill("SIGKILL");
    }
  }
}

export async function withIotdb<T>(work: (iotdb: Iotdb) => Promise<T>): Promise<T> {
  const instance = await startIotdb({ jvmFlags: [], properties: COMPACTION });
  try {
    return await checked(new Iotdb(instance), work);
  } finally {
    await instance.stop();
  }
}
