/** IoTDB's own clients against the Thrift port. IoTDB itself passes the same checks, but for those marked `ours`. */
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Gateway, startGateway } from "../../../cli/gateway/gateway.ts";
import { launch } from "../../service/cli/run.ts";
import { eventually, type Service, startService } from "../../support/service.ts";
import { scratchDir } from "../package/support.ts";
import { startBridge } from "../support/bridge.ts";
import { IOTDB_SQL_VERSION, iotdbClasspath, sharedIotdb } from "../support/iotdb.ts";
import { freePort, run } from "../support/tools.ts";
import { javaClients, OLDER_VERSION, pythonClient } from "./clients.ts";

const QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

const beside = (file) => fileURLToPath(new URL(file, import.meta.url));
const cwd = await scratchDir();
const [python, newest, older] = [
  await pythonClient(),
  await javaClients(),
  await iotdbClasspath(OLDER_VERSION),
];

let service: Service;
let gateway: Gateway;
beforeAll(async () => {
  service = await startService();
  gateway = await startGateway({ url: service.url, host: "127.0.0.1", thriftPort: 0 });
  const compile = (jars, into, ...names) =>
    run(
      "javac",
      [
        ...QUICK.map((flag) => `-J${flag}`),
        "-proc:none",
        "-cp",
        jars,
        "-d",
        into,
        ...names.map((name) => beside(`${name}.java`)),
      ],
      { cwd },
    );
  await Promise.all([
    compile(newest, "newest", "Checks", "Sessions", "Newest", "Writer"),
    compile(older, "older", "Checks", "Sessions"),
  ]);
});
afterAll(async () => {
  await gateway.stop();
  await service.stop();
});

const java = (classpath, args, input?) =>
  run("java", [...QUICK, `-Duser.home=${cwd}`, "-cp", classpath, ...args.map(String)], {
    cwd,
    input,
  });
const judge = async () => (await sharedIotdb(IOTDB_SQL_VERSION)).thriftPort;

function expectChecks(output, count) {
  const checks = output.split("\n").filter((line) => line.startsWith("check "));
  expect(checks.filter((line) => !line.endsWith(": ok"))).toEqual([]);
  expect(checks).toHaveLength(count);
}

test("Python's sessions, pools and DB-API", async () => {
  expectChecks(await run(python, [beside("sessions.py"), `${gateway.ports.thrift}`]), 16);
  expectChecks(await run(python, [beside("sessions.py"), `${await judge()}`, "iotdb"]), 13);
});

test(`Java's sessions, pools and JDBC of ${IOTDB_SQL_VERSION}`, async () => {
  expectChecks(await java(`${newest}:newest`, ["Newest", gateway.ports.thrift, "newest"]), 29);
  expectChecks(await java(`${newest}:newest`, ["Newest", await judge(), "newest", "iotdb"]), 15);
});

test(`Java's sessions and pools of ${OLDER_VERSION}`, async () => {
  const output = await java(`${older}:older`, ["Sessions", gateway.ports.thrift, "older"]);
  expectChecks(output, 9);
  expect(output).not.toMatch(/Failed to fetch data node list/);
});

test("IoTDB's CLI", async () => {
  const script = `set time_zone=+08:00
    insert into root.cli.d(time, v) values (1970-01-01T08:00:01, 2.5)
    select v from root.cli.d
    selekt
    set sql_dialect=table
    create database cli
    use cli
    create table t (id string tag, day date field)
    insert into t values (0, 'a', '2024-02-29')
    select * from t
    quit\n`;
  const output = await java(
    newest,
    ["org.apache.iotdb.cli.Cli", "-p", gateway.ports.thrift, "-u", "root", "-pw", "root"],
    script,
  );
  expect(output).toContain("(Build: Headrace)");
  expect(output).toMatch(/\|1970-01-01T08:00:01.000\+08:00\| +2.5\|/);
  expect(output).toContain("700: Line 1, column 1");
  expect(output).toMatch(/IoTDB:cli> .*\|1970-01-01T08:00:00.000\+08:00\| +a\|2024-02-29\|/s);
});

test("over TLS, clients carry on when the gateway or the server is killed, and lose no write", async () => {
  const request =
    "req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem";
  await run("openssl", request.split(" "), { cwd });
  await run(
    "keytool",
    "-importcert -noprompt -file cert.pem -keystore trust.p12 -storepass secret".split(" "),
    { cwd },
  );
  const port = `${await freePort()}`;
  const start = async () => {
    const started = launch(
      service.url,
      "gateway",
      "--thrift-port",
      port,
      "--tls-cert",
      join(cwd, "cert.pem"),
      "--tls-key",
      join(cwd, "key.pem"),
    );
    await eventually(() =>
      expect(started.stdout).toContain(`Thrift is on 127.0.0.1:${port}, with TLS.`),
    );
    return started;
  };
  let running = await start();
  const killGateway = async () => {
    running.child.kill("SIGKILL");
    await running.ended;
    running = await start();
  };
  const writers = {
    python: startBridge(python, [beside("writer.py"), port, join(cwd, "cert.pem")]),
    java: startBridge("java", [
      ...QUICK,
      "-cp",
      `${newest}:${cwd}/newest`,
      "Writer",
      port,
      join(cwd, "trust.p12"),
    ]),
  };
  onTestFinished(() => Promise.all(Object.values(writers).map((writer) => writer.stop())));
  const stored = async (name) => (await service.tree(`SELECT v FROM root.killed.${name}`)).rows;
  const during = async (name, range, fault) => {
    const writing = writers[name].call(range);
    await eventually(
      async () => expect((await stored(name)).length).toBeGreaterThan(range[0]),
      60_000,
    );
    await fault();
    expect(await writing).toBe(range[1]);
  };
  await Promise.all(Object.values(writers).map((writer) => writer.call([0, 1])));
  await during("python", [1, 300], () => service.restart());
  await during("java", [1, 300], () => service.restart());
  await during("java", [300, 600], killGateway);
  // Python connects again at its next call, but does not wait for a port that is closed.
  expect(await writers.python.call([300, 600])).toBe(600);
  const all = Array.from({ length: 600 }, (_, time) => [time, time]);
  expect([await stored("python"), await stored("java")]).toEqual([all, all]);
});
