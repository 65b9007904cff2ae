import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";

/** Binds the port and lets it go again, giving its number. Throws what `listen` throws. */
export async function probePort(host: string, port: number): Promise<number> {
  const server = createServer().listen(port, host);
  await once(server, "listening");
  const bound = (server.address() as AddressInfo).port;
  await once(server.close(), "close");
  return bound;
}

/** A loopback port that was free a moment ago. */
export function freePort(): Promise<number> {
  return probePort("127.0.0.1", 0);
}
