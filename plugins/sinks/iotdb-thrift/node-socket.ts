/** Lets an `IotdbSender` run in Node. The Worker does not import this file. */
import { connect, isIP } from "node:net";
import { connect as connectTls } from "node:tls";
import type { Address, Duplex } from "./connection.ts";

export function dialNodeSocket({ host, port }: Address, tls: boolean): Duplex {
  const socket = tls
    ? connectTls({ host, port, servername: isIP(host) ? undefined : host })
    : connect({ host, port });
  socket.setNoDelay(true);
  // Unheard, an error would end the process. The next read or write reports it.
  socket.on("error", () => {});
  const chunks: AsyncIterator<Uint8Array> = socket[Symbol.asyncIterator]();
  return {
    write: (bytes) =>
      new Promise((resolve, reject) => {
        socket.write(bytes, (error) => (error ? reject(socket.errored ?? error) : resolve()));
      }),
    read: async () => (await chunks.next()).value ?? null,
    close: () => void socket.destroy(),
  };
}
