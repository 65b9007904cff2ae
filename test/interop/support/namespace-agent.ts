/** The first process in a network namespace. It relays ports, and ends with its parent. */
import { createServer, type Server } from "node:net";
import { relay } from "./relay.ts";

/** With a server, relays it to the port in here. Without, sends back one that listens on it. */
process.on("message", (port: number, server) => {
  if (server) {
    relay(server as Server, port);
    process.send?.(port);
    return;
  }
  const inner = createServer().listen(port, "127.0.0.1", () =>
    process.send?.(port, inner, () => inner.close()),
  );
});
process.on("disconnect", () => process.exit());
process.send?.("ready");
