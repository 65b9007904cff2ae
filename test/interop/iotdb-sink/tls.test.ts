import { once } from "node:events";
import { readFile, rm } from "node:fs/promises";
import { connect } from "node:net";
import { createServer } from "node:tls";
import { afterAll, expect, onTestFinished, test, vi } from "vitest";
import { createPipe, expectSameResult, peers, startPeers } from "./peers.ts";

// Miniflare reads the variable as it loads, so the certificates are made before any import.
const directory = await vi.hoisted(async () => {
  const { mkdtemp } = await import("node:fs/promises");
  const { tmpdir } = await import("node:os");
  const { run } = await import("../support/tools.ts");
  const cwd = await mkdtemp(`${tmpdir()}/headrace-tls-`);
  for (const name of ["trusted", "unknown"]) {
    const args = `req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=${name} -addext subjectAltName=DNS:localhost -keyout ${name}.key -out ${name}.pem`;
    await run("openssl", args.split(" "), { cwd });
  }
  process.env.NODE_EXTRA_CA_CERTS = `${cwd}/trusted.pem`;
  return cwd;
});

startPeers();
afterAll(() => rm(directory, { recursive: true }));

/** Ends TLS in front of IoTDB, as a load balancer would. */
async function frontWith(name: string): Promise<string> {
  const [key, cert] = await Promise.all(
    ["key", "pem"].map((suffix) => readFile(`${directory}/${name}.${suffix}`)),
  );
  const server = createServer({ key, cert }, (secure) => {
    const plain = connect(peers.iotdb.thriftPort, "127.0.0.1");
    secure.on("error", () => plain.destroy()).pipe(plain);
    plain.on("error", () => secure.destroy()).pipe(secure);
  }).listen(0, "localhost");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  return `localhost:${server.address().port}`;
}

test("data goes over TLS to a trusted certificate, and to no other", async () => {
  const { service } = peers;
  const sink = { sink: "iotdb-thrift-ssl-sink", "node-urls": await frontWith("unknown") };
  const pipe = await createPipe("root.secured", {}, sink);
  await service.tree("INSERT INTO root.secured.d(time, s) VALUES (1, 1.5)");
  await pipe.reaches({ remainingEvents: 1, lastError: expect.stringContaining("certificate") });
  const trusted = await frontWith("trusted");
  await service.tree(`ALTER PIPE ${pipe.name} MODIFY SINK ('node-urls'='${trusted}')`);
  await pipe.drained();
  expect((await expectSameResult("SELECT s FROM root.secured.d")).Time).toEqual([1]);
});
