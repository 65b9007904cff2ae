/** Real PostgreSQL and MariaDB from Debian's packages, on loopback and in a temporary directory. */
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync } from "node:fs";
import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { eventually } from "../../support/eventually.ts";
import { debianPackages, freePort, run } from "./tools.ts";

export interface SqlServer {
  /** Of the database `meta`, without credentials. */
  url: string;
  /** Owns `meta`, so only Headrace stands between a query and a change. */
  user: string;
  password: string;
  /** Runs statements in `meta` as the administrator, and gives the rows as lines. */
  sql(text: string): Promise<string>;
  /** Ends the server without a word to its clients. */
  crash(): Promise<void>;
  start(): Promise<void>;
  /** Also removes its data. */
  stop(): Promise<void>;
}

type Command = [program: string, ...args: string[]];

interface Recipe {
  scheme: string;
  initialize: Command;
  serve: Command;
  crashSignal: NodeJS.Signals;
  /** Reads statements from its standard input. Null is whatever database exists from the start. */
  client(database: string | null): Command;
  setUp: string;
}

const HOST = "127.0.0.1";
const USER = "cdc";
const PASSWORD = "s3cret@/pw";
const START_MS_MAX = 120_000;
const IS_ROOT = process.getuid?.() === 0;

/** Neither server runs as root, and neither may outlive a test run that is killed. */
function confined(command: Command): [string, string[]] {
  const user = IS_ROOT ? ["--reuid=nobody", "--regid=nogroup", "--clear-groups"] : [];
  return ["setpriv", [...user, "--pdeathsig=KILL", ...command]];
}

async function startServer(recipeOf: (home: string, port: number) => Recipe): Promise<SqlServer> {
  const home = await mkdtemp(join(tmpdir(), "headrace-sql-"));
  if (IS_ROOT) await run("chown", ["nobody:nogroup", home]);
  const port = await freePort();
  const recipe = recipeOf(home, port);
  const logFile = join(home, "server.log");
  let child: ChildProcess | null = null;

  const sql = async (input: string, database: string | null): Promise<string> => {
    const [program, ...args] = recipe.client(database);
    return (await run(program, args, { input })).trim();
  };
  const server: SqlServer = {
    url: `jdbc:${recipe.scheme}://${HOST}:${port}/meta`,
    user: USER,
    password: PASSWORD,
    sql: (text) => sql(text, "meta"),
    async start() {
      const log = openSync(logFile, "a");
      child = spawn(...confined(recipe.serve), { cwd: home, stdio: ["ignore", log, log] });
      closeSync(log);
      await eventually(() => sql("SELECT 1", null), START_MS_MAX).catch(async (cause) => {
        throw new Error(`The server did not start:\n${await readFile(logFile, "utf8")}`, { cause });
      });
    },
    async crash() {
      if (child?.kill(recipe.crashSignal)) await once(child, "exit");
      child = null;
    },
    async stop() {
      await server.crash();
      await rm(home, { recursive: true, force: true });
    },
  };
  try {
    await run(...confined(recipe.initialize), { cwd: home });
    await server.start();
    await sql(recipe.setUp, null);
  } catch (error) {
    await server.stop();
    throw error;
  }
  return server;
}

export async function startPostgresql(): Promise<SqlServer> {
  await debianPackages(["postgresql"]);
  const versions = (await readdir("/usr/lib/postgresql")).map(Number);
  const bin = (name: string): string => `/usr/lib/postgresql/${Math.max(...versions)}/bin/${name}`;
  return startServer((home, port) => ({
    scheme: "postgresql",
    initialize: [
      bin("initdb"),
      `--pgdata=${home}/data`,
      "--username=admin",
      "--auth-local=trust",
      "--auth-host=scram-sha-256",
      "--encoding=UTF8",
      "--no-locale",
      "--no-sync",
    ],
    serve: [bin("postgres"), "-F", `-D${home}/data`, `-h${HOST}`, `-p${port}`, `-k${home}`],
    // SIGKILL would leave the process of each connection running.
    crashSignal: "SIGQUIT",
    client: (database) => [
      bin("psql"),
      "--no-psqlrc",
      "--quiet",
      "--tuples-only",
      "--no-align",
      "--set=ON_ERROR_STOP=1",
      `host=${home} port=${port} user=admin dbname=${database ?? "postgres"}`,
    ],
    setUp: `CREATE USER ${USER} PASSWORD '${PASSWORD}' IN ROLE pg_read_all_data, pg_write_all_data;
      CREATE DATABASE meta OWNER ${USER};`,
  }));
}

export async function startMariadb(): Promise<SqlServer> {
  // The core packages bring no system service.
  await debianPackages(["mariadb-server-core", "mariadb-client-core"]);
  return startServer((home, port) => {
    const settings = ["--no-defaults", `--datadir=${home}/data`, "--innodb-log-file-size=4M"];
    return {
      scheme: "mysql",
      initialize: [
        "mariadb-install-db",
        ...settings,
        "--auth-root-authentication-method=normal",
        "--skip-name-resolve",
        "--skip-test-db",
      ],
      serve: [
        "/usr/sbin/mariadbd",
        ...settings,
        `--bind-address=${HOST}`,
        `--port=${port}`,
        `--socket=${home}/socket`,
        "--skip-name-resolve",
      ],
      crashSignal: "SIGKILL",
      client: (database) => [
        "mariadb",
        "--no-defaults",
        `--socket=${home}/socket`,
        "--user=root",
        "--default-character-set=utf8mb4",
        "--skip-column-names",
        database ?? "mysql",
      ],
      setUp: `CREATE DATABASE meta CHARACTER SET utf8mb4 COLLATE utf8mb4_bin;
        GRANT ALL ON meta.* TO ${USER}@'${HOST}' IDENTIFIED BY '${PASSWORD}';
        DROP USER root@'${HOST}';`,
    };
  });
}
