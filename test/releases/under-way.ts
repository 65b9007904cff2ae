/** Work of every other kind, each left in the middle. */
import { equal } from "node:assert";
import { once } from "node:events";
import WebSocket from "ws";
import { authorization } from "../support/client.ts";
import { eventually } from "../support/service.ts";
import { createPipe, isDrained, pipeComesTo, post, subscribe } from "./readers.ts";
import { answered, pairs, readings, type Scene, sql, write } from "./scene.ts";

/** What these give for later writes is right only if they remember the earlier ones. */
export async function storeProcessors(scene: Scene): Promise<void> {
  const { service, notes } = scene;
  const path = "root.steps.**";
  const sampler = { path, mode: "incremental", processor: "changing-value-sampling-processor" };
  const sampled = await subscribe(scene, "sampled", sampler);
  const processor = { processor: "aggregate-processor", operators: "avg", "sliding.seconds": "10" };
  await createPipe(scene, "averaging", { path }, { processor });
  await service.write(readings("root.steps.d", [1, 2], [1, 1]));
  await service.write(readings("root.steps.d", [3], [2]));
  await sampled.judge("commit", (await sampled.take(2))[0]);
  await pipeComesTo(scene, "averaging", isDrained);
  notes.steps.push(answered(write(readings("root.steps.d", [4, 5, 20_000], [2, 4, 4]))));
  notes.groups.push({ name: "sampled", owed: ["v@3=2", "v@5=4"] });
  notes.pipes.push({ name: "averaging", owed: ["avg@0=2"] });
}

/** Of three tables, one is listed from the start, one is being backfilled, and one comes later. */
export async function storeDiscovery(scene: Scene): Promise<void> {
  const { service, notes } = scene;
  const listing = (table: string): string => `/v1/discovery/list/tables/lists.${table}`;
  await service.table("CREATE DATABASE lists");
  for (const [at, table] of ["a", "b", "c"].entries()) {
    await service.table(`CREATE TABLE lists.${table} (id TAG, v INT32)`);
    await service.table(`INSERT INTO lists.${table} VALUES (${at}, 'x', ${at})`);
  }
  await service.ok("PUT", listing("a"));
  const discoverer = {
    "table.discoverer.type": "jdbc",
    "table.discoverer.jdbc.url": "jdbc:d1:METADATA",
    "table.discoverer.jdbc.table-name": "cdc_subscriptions",
    "table.discoverer.jdbc.subscribe-id": "list",
  };
  const listed = await subscribe(scene, "listed", discoverer, {}, "table");
  await service.table(`CREATE PIPE copying WITH SOURCE ${pairs(discoverer)}
    WITH PROCESSOR ('processor'='rename-database-processor', 'new-db-name'='copies')
    WITH SINK ('sink'='write-back-sink')`);
  await listed.judge("commit", ...(await listed.take(1)));
  await service.ok("PUT", listing("b"));
  await eventually(() => service.table("SELECT * FROM copies.b"), 60_000);
  notes.facts.push(answered({ method: "GET", path: "/v1/discovery/other" }, { tables: ["x.y"] }));
  await service.ok("PUT", "/v1/discovery/other/tables/x.y");
  notes.steps.push(answered({ method: "PUT", path: listing("c") }));
  notes.groups.push({ name: "listed", owed: ["v@1=1", "v@2=2"] });
  for (const [at, table] of ["a", "b", "c"].entries()) {
    notes.outcomes.push(answered(sql("table", `SELECT v FROM copies.${table}`), { rows: [[at]] }));
  }
}

/** A parked deletion, and a write that is held back behind it. */
export async function storeHold(scene: Scene): Promise<void> {
  const { service, receiver, notes } = scene;
  const { respond } = receiver;
  receiver.respond = (request) =>
    request.path === "/holding" && request.text.includes("DELETE") ? 400 : respond(request);
  await createPipe(scene, "holding", { path: "root.held.**", inclusion: "data" });
  await service.write(readings("root.held.d", [1]));
  await service.tree("DELETE FROM root.held.d.v");
  await service.write(readings("root.held.d", [2]));
  await pipeComesTo(scene, "holding", ({ parked }) => parked === 2);
  notes.steps.push(answered(post("/v1/pipes/holding/parked/redrive")));
  notes.pipes.push({ name: "holding", owed: ["delete", "v@2=20"], inOrder: true });
}

/** A message that is leased to a WebSocket, which ends only with the deployment. */
export async function storeStream(scene: Scene): Promise<void> {
  const { service, notes } = scene;
  const { path } = await subscribe(scene, "streamed", { path: "root.streamed.**" });
  await service.write(readings("root.streamed.d", [1]));
  const headers = { Authorization: authorization({ user: "root", password: "root" }) };
  const socket = new WebSocket(`${service.url}${path}/stream`, { headers });
  await once(socket, "message");
  socket.on("error", () => {});
  notes.groups.push({ name: "streamed", owed: ["v@1=10"] });
}

/**
 * A database that is dropped and not drained, a deletion that no region has heard of, and a pair
 * of pipes of which one is made.
 */
export async function storeUnfinishedChanges(scene: Scene): Promise<void> {
  const { service, notes } = scene;
  await subscribe(scene, "dropped", { path: "root.dropped.**" });
  await subscribe(scene, "late", { path: "root.late.**", inclusion: "data" }, { ordered: true });
  await service.write(readings("root.dropped.d", [1]), readings("root.late.d", [1]));
  await service.tree("DROP DATABASE root.dropped");
  await service.failRpc({ className: "Region", method: "sync", times: Infinity });
  const { method, path, body } = sql("tree", "DELETE FROM root.late.d.v");
  equal((await service.request(method, path, body)).status, 503);
  await service.failRpc({ className: "PipeRegistry", method: "conclude", times: Infinity });
  const source = { "mode.double-living": "true", "history.enable": "false" };
  const pair = { name: "pair", source, sink: { sink: "do-nothing-sink" } };
  equal((await service.request("POST", "/v1/pipes", pair)).status, 503);
  for (const isTableModel of [false, true]) {
    const half = { method: "GET", path: `/v1/pipes/pair?isTableModel=${isTableModel}` };
    notes.outcomes.push(answered(half, { state: "RUNNING" }));
  }
  notes.groups.push(
    { name: "dropped", owed: ["v@1=10"] },
    { name: "late", owed: ["v@1=10", "delete"], inOrder: true },
  );
}
