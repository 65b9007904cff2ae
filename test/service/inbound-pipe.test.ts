/** An IoTDB pipe's requests in orders that the real one shows only by chance. It is in test/interop/iotdb-source/. */
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Gateway, startGateway } from "../../cli/gateway/gateway.ts";
import { treeDeviceId } from "../../core/device.ts";
import { columnOf, type Tablet } from "../../core/tablet.ts";
import { writeBinary, writeI16, writePairs } from "../../formats/thrift/buffers.ts";
import { TYPE } from "../../formats/thrift/pipe/envelope.ts";
import {
  filePieceRequest,
  handshakeRequest,
  type PipeRequest,
  receivedLength,
  sealRequest,
  tabletsRequest,
} from "../../formats/thrift/pipe-requests.ts";
import { serializeTablet } from "../../formats/thrift/tablet.ts";
import { ByteWriter } from "../../formats/tsfile/bytes.ts";
import { TsFileWriter } from "../../formats/tsfile/writer.ts";
import { eventually, type Service, startService } from "../support/service.ts";
import { frameOf, ThriftClient } from "../support/thrift.ts";

const LONG_AGO = 1_000_000;

let service: Service;
let gateway: Gateway;
beforeAll(async () => {
  service = await startService();
  gateway = await startGateway({ url: service.url, host: "127.0.0.1", thriftPort: 0 });
});
afterAll(async () => {
  await gateway.stop();
  await service.stop();
});

function request(type: number, write: (out: ByteWriter) => void): PipeRequest {
  const out = new ByteWriter();
  write(out);
  return { type, body: out.written() };
}

/** A sender whose cluster and database have this name. Its cells are values by time. */
function cluster(name: string) {
  const device = `root.${name}.d`;
  const tabletOf = (cells: Record<number, number>): Tablet => ({
    model: "tree",
    device,
    aligned: false,
    timestamps: BigInt64Array.from(Object.keys(cells), BigInt),
    columns: [columnOf({ name: "v", type: "INT32", category: "FIELD" }, Object.values(cells))],
  });
  return {
    write: (cells) => tabletsRequest([serializeTablet(tabletOf(cells))]),
    file(kind: string, version: number, begunAt: number, cells): PipeRequest[] {
      const writer = new TsFileWriter();
      writer.write(treeDeviceId(device), tabletOf(cells), false);
      const bytes = writer.finish();
      const file = `${kind}-root.${name}-1-0-${begunAt}-${version}-0-0.tsfile`;
      return [filePieceRequest(file, 0, bytes), sealRequest(file, bytes.length, null)];
    },
    deletion: (time: number) =>
      request(TYPE.plan, (out) => {
        writeI16(out, 44);
        out.i32(1);
        out.bytes(Uint8Array.of(2, 0, 0, 0));
        out.i32(4);
        for (const node of ["root", name, "d", "v"]) out.text(node);
        out.offset(time);
        out.offset(time);
        out.text("");
        out.i32(0);
      }),
    stored: async () => Object.fromEntries((await service.tree(`SELECT v FROM ${device}`)).rows),
    async connect(more = {}) {
      const client = await ThriftClient.connect(gateway.ports.thrift);
      const ask = (req: PipeRequest) =>
        client.call("pipeTransfer", { req: { version: 1, ...req } });
      const login = {
        clusterID: name,
        timestampPrecision: "ms",
        username: "root",
        password: "root",
        ...more,
      };
      const { status } = await ask(handshakeRequest(login));
      const send = async (...requests: (PipeRequest | PipeRequest[])[]) => {
        for (const one of requests.flat())
          expect((await ask(one)).status).toMatchObject({ code: 200 });
      };
      return { client, status, ask, send };
    },
  };
}

const rejections = async () => (await service.ok("GET", "/v1/rejections")).rejections;

test("history comes in any order, and loses to live writes and deletions that came first", async () => {
  const { connect, write, file, deletion, stored } = cluster("history");
  const { send } = await connect();
  await send(deletion(5), write({ 4: 9 }));
  await send(file("unsequence", 3, LONG_AGO + 1, { 3: 3, 4: 3, 5: 3 }));
  await send(file("sequence", 4, LONG_AGO + 2, { 1: 1, 2: 1, 3: 1, 4: 1, 5: 1 }));
  await send(file("unsequence", 2, LONG_AGO, { 2: 2, 3: 2 }));
  expect(await stored()).toEqual({ 1: 1, 2: 2, 3: 3, 4: 9 });
});

test("a later file beats earlier writes, but no file that outranks it, and not twice", async () => {
  const { connect, write, file, stored } = cluster("live");
  const { send } = await connect();
  await service.advanceClock(10);
  const begunAt = await service.now();
  const first = file("unsequence", 1, begunAt, { 1: 2, 2: 2, 3: 2 });
  await send(write({ 1: 1 }), file("unsequence", 2, begunAt, { 2: 3 }), first);
  await service.advanceClock(10);
  await send(write({ 3: 4 }), first);
  expect(await stored()).toEqual({ 1: 2, 2: 3, 3: 4 });
});

test("a file from before a restart beats the writes before that, and loses to those after", async () => {
  const { connect, write, file, stored } = cluster("restart");
  const before = await connect();
  await service.advanceClock(10);
  const unsent = file("sequence", 1, await service.now(), { 1: 2, 2: 2 });
  await before.send(write({ 1: 1, 2: 1 }));
  await service.resetCounters();
  before.client.socket.end();
  await eventually(async () =>
    expect(JSON.stringify(await service.counters())).toContain("hangUpSender"),
  );
  await service.advanceClock(5000);
  const after = await connect();
  await service.advanceClock(10);
  await after.send(write({ 2: 3 }), unsent);
  expect(await stored()).toEqual({ 1: 2, 2: 3 });
});

test("a copy that was dropped here is filled again", async () => {
  const { connect, file, stored } = cluster("trial");
  const { send } = await connect();
  const history = file("sequence", 1, LONG_AGO, { 1: 1 });
  await send(history);
  await service.tree("DELETE DATABASE root.trial");
  await send(history);
  expect(await stored()).toEqual({ 1: 1 });
});

test("a deletion waits for a write that has begun to arrive", async () => {
  const { connect, write, deletion, stored } = cluster("overtaken");
  const [slow, quick, other] = [await connect(), await connect(), await connect()];
  const frame = frameOf("pipeTransfer", { req: { version: 1, ...write({ 1: 1, 2: 1 }) } });
  slow.client.socket.write(frame.subarray(0, 20));
  await other.send(write({ 3: 1 }));
  const deleted = quick.send(deletion(1));
  for (let round = 0; round < 20; round++) await stored();
  slow.client.socket.write(frame.subarray(20));
  await deleted;
  expect(await stored()).toEqual({ 2: 1, 3: 1 });
});

test("a request is held while the deployment is away", async () => {
  const { connect, write, stored } = cluster("away");
  const { send } = await connect();
  await service.kill();
  const sent = send(write({ 1: 1 }));
  await service.restart();
  await sent;
  expect(await stored()).toEqual({ 1: 1 });
});

test("pieces and slices must follow on each other", async () => {
  const { connect, write, stored } = cluster("pieces");
  const { ask, send } = await connect();
  await send(filePieceRequest("../a", 0, new Uint8Array(3)));
  const gap = await ask(filePieceRequest("../a", 9, new Uint8Array(3)));
  expect([gap.status.code, receivedLength(gap.body as Uint8Array)]).toEqual([1803, 3]);
  expect((await ask(sealRequest("../a", 12, null))).status.code).toBe(1804);

  const { type, body } = write({ 1: 1 });
  const slice = (index: number, wholeBytes = body.length) =>
    request(TYPE.slice, (out) => {
      out.i32(7);
      writeI16(out, type);
      out.i32(wholeBytes);
      writeBinary(out, index === 0 ? body.subarray(0, 9) : body.subarray(9));
      out.i32(index);
      out.i32(2);
    });
  expect((await ask(slice(1))).status.message).toContain("does not follow");
  expect((await ask(slice(0, 2 ** 30))).status.message).toContain("may have 128 MiB");
  await send(slice(0), slice(1));
  expect(await stored()).toEqual({ 1: 1 });
});

test("a refusal has a code after which IoTDB keeps the request, and is listed", async () => {
  const { connect, write, file, deletion } = cluster("refused");
  for (const [more, cause] of [
    [{ password: "wrong" }, "password"],
    [{ timestampPrecision: "us" }, "precision"],
  ] as const) {
    const { status, ask } = await connect(more);
    expect(status).toMatchObject({ code: 1802, message: expect.stringContaining(cause) });
    expect((await ask(write({ 1: 1 }))).status.code).toBe(1802);
  }
  await service.tree("CREATE USER reader 'a long password'");
  const { ask, send } = await connect({ username: "reader", password: "a long password" });
  const [piece, seal] = file("sequence", 1, LONG_AGO, { 1: 1 });
  await send(piece);
  const accounts = request(TYPE.configPlan, (out) => {
    writeI16(out, 621);
    writePairs(out, {});
  });
  for (const [refused, cause] of [
    [seal, "WRITE_DATA"],
    [write({ 1: 1 }), "WRITE_DATA"],
    [deletion(1), "WRITE_DATA"],
    [{ type: TYPE.batchV2, body: Uint8Array.of(0, 0) }, "cut short"],
    [accounts, "'inclusion'='data,schema'"],
  ] as const) {
    const message = expect.stringContaining(cause);
    expect((await ask(refused)).status).toMatchObject({ code: 1107, message });
    await eventually(async () =>
      expect(await rejections()).toContainEqual(
        expect.objectContaining({ user: "reader", message }),
      ),
    );
  }
});

test("a deletion by a tag's place is refused while the order of the tags is in doubt", async () => {
  const tags = (name: string, values: string[]) => ({
    name,
    type: "STRING",
    category: "TAG",
    values,
  });
  const columns = [tags("line", ["x", "a"]), tags("site", ["a", "b"])];
  await service.write({
    model: "table",
    database: "tagged",
    table: "m",
    timestamps: [1, 2],
    columns,
  });
  const named = { database: "tagged", table: "m" };
  const apply = (step: object) =>
    service.request("POST", "/v1/inbound/steps?sender=s", { steps: [{ ...named, ...step }] });
  const deletion = {
    kind: "delete-rows",
    matches: [{ equal: [[0, "a"]], present: [] }],
    range: { start: "0", end: "9" },
  };
  expect((await apply(deletion)).body.error.message).toContain("by its place");
  await apply({ kind: "note-tags", tags: ["site", "line"], as: "created" });
  await apply(deletion);
  expect((await service.table("SELECT site FROM tagged.m")).rows).toEqual([["b"]]);
});
