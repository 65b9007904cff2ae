/** One region with a backlog in files, in a segment and in the hot log, and readers at each. */
import { deepStrictEqual, equal, ok } from "node:assert";
import type { Json } from "../support/client.ts";
import { eventually } from "../support/service.ts";
import { receivedFrom } from "./archive.ts";
import { pointsOf } from "./notes.ts";
import { createPipe, isDrained, isFailing, pipeComesTo, post, subscribe } from "./readers.ts";
import { answered, readings, type Scene, without } from "./scene.ts";

const LONG_LEASE_MS = 600_000;

/** Readings that are large and regular enough for the log to pack them. */
function steady(from: number): Json {
  const timestamps = Array.from({ length: 200 }, (_, at) => from + at);
  const column = (type: string, value: (time: number) => number) => {
    return { name: `a_${type.toLowerCase()}`, type, values: timestamps.map(value) };
  };
  const columns = [
    column("INT32", (time) => time % 7),
    column("INT64", (time) => 3 * time),
    column("FLOAT", (time) => (time % 16) / 4),
    column("DOUBLE", (time) => (2000 + (time % 50)) / 100),
  ];
  return { model: "tree", device: "root.flow.steady", timestamps, columns };
}

export async function storeBacklog(scene: Scene): Promise<void> {
  const { service, receiver, notes } = scene;
  const at = (time: number): Json => readings("root.flow.d", [time]);
  const inFiles = [1, 2, 3].map(at);
  const inSegment = [...[4, 5, 6, 7].map(at), ...[1000, 2000, 3000, 4000].map(steady)];
  const inHotLog = [at(8), steady(5000), at(9)];
  const everything = pointsOf([...inFiles, ...inSegment, ...inHotLog]);
  const ofDevice = everything.filter((point) => point.startsWith("v@"));
  const all = { path: "root.flow.**" };
  const device = { path: "root.flow.d.**" };

  for (const tablet of inFiles) {
    await service.write(tablet);
    await service.tree("FLUSH root.flow");
  }
  const gaps = await subscribe(scene, "gaps", { ...all, mode: "incremental" }, { maxAttempts: 1 });
  const leases = await subscribe(scene, "leases", device, { ordered: true });
  const history = await subscribe(scene, "history", all);
  const asFiles = { ...device, format: "TsFileHandler" };
  const files = await subscribe(scene, "files", asFiles, { maxAttempts: 1 });
  await service.ok("DELETE", (await subscribe(scene, "departed", all)).path);

  let isDown = false;
  receiver.respond = ({ path, body }) => {
    const points = pointsOf(body.events.flatMap(({ tablet }: Json) => tablet ?? []));
    if (path === "/parking") return points.includes("v@5=50") ? 400 : 200;
    if (path === "/history") return points.includes("v@1=10") ? 200 : 503;
    return path === "/running" && isDown ? 503 : 200;
  };
  await createPipe(scene, "running", { ...all, inclusion: "all" });
  await createPipe(scene, "stopped", all);
  await createPipe(scene, "history", device, { sink: { "batch.enable": "false" } });
  await createPipe(scene, "parking", device);
  await pipeComesTo(scene, "stopped", isDrained);
  await service.tree("STOP PIPE stopped");

  for (const tablet of inSegment) await service.write(tablet);
  await eventually(async () => {
    ok((await service.bucketKeys()).some((key) => key.includes("/log/")));
  }, 60_000);
  await pipeComesTo(scene, "running", isDrained);
  isDown = true;
  const { cursor } = await service.ok("POST", "/v1/topics/leases/tail", {});
  await service.tree("DELETE FROM root.flow.d.v WHERE time = 99");
  const receipts = [];
  for (const tablet of inHotLog) receipts.push((await service.write(tablet)).receipt);
  await pipeComesTo(scene, "running", isFailing);
  await pipeComesTo(scene, "history", isFailing);
  await pipeComesTo(scene, "parking", (status) => isDrained(status) && status.parked === 1);

  const [four, five, six, seven] = await gaps.take(4, LONG_LEASE_MS);
  await gaps.judge("commit", four, six);
  await gaps.judge("nack", seven);
  await leases.judge("commit", ...(await leases.take(1)));
  await leases.take(1);
  await history.judge("commit", ...(await history.take(1)));
  const [parkedFile, leasedFile] = await files.take(2, LONG_LEASE_MS);
  await files.judge("nack", parkedFile);

  const { regions } = await service.ok("GET", gaps.path);
  const [{ region, committedIndex }] = regions;
  equal(committedIndex, four.lastIndex);
  const tail = { messages: [8, 9].map((time) => ({ tablets: [at(time)] })), missed: 0 };
  notes.steps.push(
    answered(
      { method: "GET", path: gaps.path },
      { regions: [{ region, committedIndex, inFlight: 1, parked: 1 }] },
    ),
    answered({ method: "GET", path: `${gaps.path}/parked` }, { messages: [seven] }),
    answered(post(`${gaps.path}/commit`, { ids: [five.id] }), { accepted: [five.id] }),
    answered(post(`${gaps.path}/parked/redrive`), { accepted: [seven.id] }),
    answered({ method: "GET", path: leasedFile.file.url }),
    answered(post(`${files.path}/release`, { ids: [leasedFile.id] }), { stale: [] }),
    answered(post(`${files.path}/parked/redrive`), { accepted: [parkedFile.id] }),
    answered(post("/v1/topics/leases/tail", { cursor }), tail),
    answered({ method: "GET", path: `/v1/receipts/${receipts[0]}` }),
    answered({ method: "GET", path: "/v1/pipes/stopped" }, { state: "STOPPED" }),
    answered(post("/v1/pipes/stopped/start")),
    answered(
      { method: "GET", path: "/v1/pipes/parking/parked" },
      { messages: [{ tablets: [at(5)] }] },
    ),
    answered(post("/v1/pipes/parking/parked/redrive")),
  );
  notes.groups.push(
    { name: "gaps", owed: without(everything, pointsOf([1, 2, 3, 4, 5, 6].map(at))) },
    { name: "leases", owed: ofDevice.slice(1), inOrder: true },
    { name: "history", owed: everything.slice(1) },
    { name: "files", owed: ofDevice },
  );
  notes.pipes.push(
    { name: "running", owed: ["delete", ...pointsOf(inHotLog)], inOrder: true },
    { name: "stopped", owed: pointsOf([...inSegment, ...inHotLog]), inOrder: true },
    { name: "history", owed: ofDevice.slice(1), inOrder: true },
    { name: "parking", owed: pointsOf([at(5)]) },
  );
  deepStrictEqual(receivedFrom(receiver, "history"), ofDevice.slice(0, 1));
}
