import { fail, messageOf } from "../../../core/errors.ts";
import type { SinkFactory } from "../sink.ts";
import { readIotdbConfig } from "./config.ts";
import { type Address, type Duplex, printAddress } from "./connection.ts";
import { IotdbSender } from "./sender.ts";

/** IoTDB's variants differ in their threads, and `-ssl` in TLS. Each has an older name too. */
const NAMES = ["", "-async", "-sync", "-ssl"].flatMap((variant) => [
  `iotdb-thrift${variant}-sink`,
  `iotdb-thrift${variant}-connector`,
]);

function ignore(): void {}

async function dialWorkerSocket(address: Address, tls: boolean): Promise<Duplex> {
  // Imported late, so that the list of sinks loads outside a Worker too.
  const { connect } = await import("cloudflare:sockets");
  const socket = connect(printAddress(address), {
    secureTransport: tls ? "on" : "off",
    allowHalfOpen: false,
  });
  // The runtime gives one message for a closed port and for a certificate that it distrusts.
  const opened = socket.opened.catch((error: unknown) => {
    const checks = tls ? "the address, and that its certificate is trusted" : "the address";
    fail("UNAVAILABLE", `No connection could be made (${messageOf(error)}). Check ${checks}.`);
  });
  // Whatever ends the socket also fails the read or write that is under way.
  opened.catch(ignore);
  socket.closed.catch(ignore);
  const reader = socket.readable.getReader();
  const writer = socket.writable.getWriter();
  return {
    write: (bytes) => opened.then(() => writer.write(bytes)),
    read: async () => (await reader.read()).value ?? null,
    close: () => void socket.close().catch(ignore),
  };
}

export const iotdbThriftSink: SinkFactory = {
  identifier: NAMES[0],
  aliases: NAMES.slice(1),
  configure(attributes) {
    const config = readIotdbConfig(attributes);
    return {
      takesFiles: config.takesFiles,
      open: (context) => new IotdbSender(config, context, dialWorkerSocket),
    };
  },
};
