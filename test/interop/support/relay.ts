import { connect, type Server } from "node:net";

/**
 * Joins each connection that `server` accepts to a loopback port. A listening socket stays in the
 * network namespace where it was made, so handing it to another process bridges two in one hop.
 */
export function relay(server: Server, port: number): void {
  server.on("connection", (incoming) => {
    const outgoing = connect({ host: "127.0.0.1", port, noDelay: true, allowHalfOpen: true });
    incoming.allowHalfOpen = true;
    incoming.setNoDelay(true).pipe(outgoing).pipe(incoming);
    incoming.on("error", () => outgoing.destroy());
    outgoing.on("error", () => incoming.destroy());
  });
}
