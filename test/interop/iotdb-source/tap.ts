/** Stands between IoTDB and the gateway, so that a test can tell which requests were really sent. */
import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { readCompressed, readSlice, TYPE } from "../../../formats/thrift/pipe/envelope.ts";
import type { PipeRequest } from "../../../formats/thrift/pipe-requests.ts";
import { METHODS } from "../../../formats/thrift/service.ts";
import { MessageReader } from "../../../formats/thrift/wire.ts";
import { relay } from "../support/relay.ts";

export interface Tap {
  readonly port: number;
  /** A compressed request is followed by what it holds. */
  readonly requests: PipeRequest[];
  types(): Set<number>;
  close(): void;
}

export async function startTap(target: number): Promise<Tap> {
  const requests: PipeRequest[] = [];
  const sockets = new Set<Socket>();
  const note = (request: PipeRequest): void => {
    requests.push(request);
    if (request.type === TYPE.compressed) note(readCompressed(request.body).expand());
    if (request.type === TYPE.slice)
      requests.push({ type: readSlice(request.body).type, body: new Uint8Array(0) });
  };
  const server = createServer((socket) => {
    sockets.add(socket);
    let unread = Buffer.alloc(0);
    socket.on("data", (piece) => {
      unread = Buffer.concat([unread, piece]);
      while (unread.length >= 4 && unread.length >= 4 + unread.readUInt32BE(0)) {
        const end = 4 + unread.readUInt32BE(0);
        const reader = new MessageReader(unread.subarray(4, end), 100);
        if (reader.envelope.method === "pipeTransfer")
          note(reader.body(METHODS.pipeTransfer.args).req);
        unread = unread.subarray(end);
      }
    });
  });
  relay(server, target);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    requests,
    types: () => new Set(requests.map(({ type }) => type)),
    close() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}
