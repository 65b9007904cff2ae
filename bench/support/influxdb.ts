/** Debian's InfluxDB 1.x. By default it syncs its write-ahead log before it answers. */
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { freePort } from "../../cli/serve/ports.ts";
import { eventually } from "../../test/support/eventually.ts";
import { Contender, checked, type FileWork, sumOf, withDataDir } from "./contender.ts";
import { debianProgram, HOST, withDaemon } from "./daemon.ts";
import { HttpClient } from "./http.ts";
import { LINES_DATABASE, LINES_TABLE } from "./sensors.ts";

interface Reply {
  readonly results: { series: { values: [time: string, ...counts: number[]][] }[] }[];
}

interface Statistic {
  readonly name?: string;
  readonly values: Record<string, number>;
}

class Influxdb extends Contender {
  query(q: string): Promise<Reply> {
    return this.http.json("POST", `/query?${new URLSearchParams({ db: LINES_DATABASE, q })}`);
  }

  /** Each shard counts its snapshots of the cache, and its merges by level. */
  override async fileWork(): Promise<FileWork> {
    const statistics = await this.http.json<Record<string, Statistic>>("GET", "/debug/vars");
    const counts = Object.values(statistics)
      .filter((statistic) => statistic?.name === "tsm1_engine")
      .flatMap(({ values }) => Object.entries(values));
    const total = (names: RegExp): number =>
      sumOf(counts.filter(([name]) => names.test(name)).map(([, count]) => count));
    return { flushes: total(/^cacheCompactions$/), compactions: total(/^tsm\w+Compactions$/) };
  }

  async pointsStored(): Promise<number> {
    const { results } = await this.query(`SELECT count(*) FROM ${LINES_TABLE}`);
    return sumOf(results[0].series[0].values[0].slice(1));
  }
}

export async function withInfluxdb<T>(work: (influxdb: Contender) => Promise<T>): Promise<T> {
  const program = await debianProgram("influxdb", "usr/bin/influxd");
  return withDataDir(async (dataDir) => {
    const address = `${HOST}:${await freePort()}`;
    const config = {
      "reporting-enabled": false,
      "bind-address": `${HOST}:${await freePort()}`,
      meta: { dir: join(dataDir, "meta") },
      data: { dir: join(dataDir, "data"), "wal-dir": join(dataDir, "wal") },
      monitor: { "store-enabled": false },
      http: { "bind-address": address, "log-enabled": false },
    };
    const file = join(dataDir, "influxdb.conf");
    await writeFile(file, stringify(config));
    return withDaemon([program, "run", "-config", file], async () => {
      const influxdb = new Influxdb(new HttpClient(`http://${address}`));
      await eventually(() => influxdb.query(`CREATE DATABASE ${LINES_DATABASE}`));
      return checked(influxdb, work);
    });
  });
}
