import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { ThriftClient } from "../../support/thrift.ts";
import { finish, launch, scratch } from "./run.ts";

const NOWHERE = "http://127.0.0.1:1";

async function started(url, ...args) {
  const run = launch(url, "--json", ...args);
  return { run, ...(await eventually(() => JSON.parse(run.stdout.split("\n")[0]), 50_000)) };
}

test.for([
  [["gateway"], 2, "Give --thrift-port"],
  [["gateway", "--thrift-port", "65536"], 2, "A port is a whole number"],
  [["gateway", "--thrift-port", "0", "--tls-cert", "a.pem"], 2, "Give both"],
  [["serve", "--tls-cert", "a.pem", "--tls-key", "b.pem"], 2, "--tls-cert is for --thrift-port"],
  [
    ["gateway", "--thrift-port", "0", "--tls-cert", "LICENSE", "--tls-key", "LICENSE"],
    1,
    "must be PEM files",
  ],
  [["gateway", "--thrift-port", "0", "--url", "localhost:8787"], 1, "must start with http://"],
])("%j is refused", async ([args, code, message]) => {
  expect(await finish(NOWHERE, ...args)).toMatchObject({
    code,
    stderr: expect.stringContaining(message),
  });
});

test("a gateway whose deployment is down says so, refuses logins, and ends on SIGTERM", async () => {
  const { run, ports } = await started(NOWHERE, "gateway", "--thrift-port", "0");
  await eventually(() => expect(run.stderr).toContain("does not answer"));
  expect(await (await ThriftClient.connect(ports.thrift)).logIn()).toBe(602);
  expect((await finish(NOWHERE, "gateway", "--thrift-port", `${ports.thrift}`)).stderr).toContain(
    "choose another with --thrift-port",
  );
  run.child.kill("SIGTERM");
  expect(await run.ended).toEqual([0, null]);
});

test("serve opens a port only when asked, and several gateways share a deployment", async () => {
  const serve = (name, ...flags) =>
    started(NOWHERE, "serve", "--port", "0", "--data", join(scratch, name), ...flags);
  expect((await serve("plain")).ports).toEqual({});
  const server = await serve("thrift", "--thrift-port", "0");
  const gateway = await started(server.url, "gateway", "--thrift-port", "0");
  const [one, other] = await Promise.all(
    [server, gateway].map(({ ports }) => ThriftClient.connect(ports.thrift)),
  );
  expect([await one.logIn(), await other.logIn()]).toEqual([200, 200]);
  await one.sql("CREATE DATABASE root.shared");
  expect((await other.sql("CREATE DATABASE root.shared")).status.code).toBe(501);
});
