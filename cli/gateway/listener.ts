/** One TCP or TLS port. It lets go of strangers, and leaves all else to the port's protocol. */
import { once, setMaxListeners } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { createServer as createTlsServer } from "node:tls";
import { messageOf } from "../../core/errors.ts";
import { GATEWAY_CONNECTIONS_MAX } from "../../core/limits.ts";
import type { Credentials } from "./deployment.ts";
import type { Login, Logins } from "./logins.ts";

/** A peer that has lost its power or its network sends no reset, and is found out by probes. */
const KEEP_ALIVE_MS = 60_000;
/** Devices that lost the gateway all come back at once. */
const BACKLOG = 4096;

/** One accepted connection. An error on its socket only closes it. */
export interface Peer {
  readonly socket: Socket;
  readonly address: string;
  /** Aborts when the socket has closed. */
  readonly closed: AbortSignal;
  /** Whether a login has ever succeeded on it. Without one it is closed after `loginMs`. */
  readonly isKnown: boolean;
  logIn<More>(credentials: Credentials, path?: string): Promise<Login & More>;
}

/** Serves a connection. The socket is destroyed if this rejects. */
export type Protocol = (peer: Peer) => void | Promise<void>;

export interface ListenerOptions {
  /** Of the protocol, as in its flag `--thrift-port`. */
  readonly name: string;
  readonly host: string;
  readonly port: number;
  readonly tls?: { readonly cert: Buffer; readonly key: Buffer };
  readonly logins: Logins;
  readonly loginMs: number;
  /** A connection has come or gone. */
  onChange(): void;
}

export interface Listener {
  readonly port: number;
  readonly connections: number;
  close(): Promise<void>;
}

function peerOf(socket: Socket, { name, logins, loginMs }: ListenerOptions): Peer {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const deadline = setTimeout(() => socket.destroy(), loginMs);
  socket.once("close", () => {
    clearTimeout(deadline);
    closing.abort();
  });
  const peer = {
    socket,
    address: socket.remoteAddress ?? "unknown",
    closed: closing.signal,
    isKnown: false,
    async logIn<More>(credentials: Credentials, path?: string): Promise<Login & More> {
      const login = await logins.logIn<More>(credentials, name, peer.address, path);
      clearTimeout(deadline);
      peer.isKnown = true;
      return login;
    },
  };
  return peer;
}

export async function listen(options: ListenerOptions, protocol: Protocol): Promise<Listener> {
  const { name, host, port, tls, loginMs } = options;
  const accept = async (socket: Socket): Promise<void> => {
    socket.on("error", () => {});
    try {
      await protocol(peerOf(socket, options));
    } catch (error) {
      if (!socket.destroyed)
        console.error(`The ${name} connection of ${socket.remoteAddress} failed:`, error);
      socket.destroy();
    }
  };
  const tcp = { noDelay: true, keepAlive: true, keepAliveInitialDelay: KEEP_ALIVE_MS };
  const server = tls
    ? createTlsServer({ ...tcp, ...tls, handshakeTimeout: loginMs }, accept).on(
        "tlsClientError",
        (_, socket) => socket.destroy(),
      )
    : createServer(tcp, accept);
  server.maxConnections = GATEWAY_CONNECTIONS_MAX;
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => {
    sockets.add(socket);
    options.onChange();
    socket.once("close", () => {
      sockets.delete(socket);
      options.onChange();
    });
  });
  try {
    await once(server.listen({ host, port, backlog: BACKLOG }), "listening");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EADDRINUSE") throw error;
    throw new Error(
      `Port ${port} is in use. Stop what listens there, or choose another with --${name}-port.`,
    );
  }
  // Such as no file descriptor for a new connection. Those that are open go on.
  server.on("error", (error) => console.error(`The ${name} port: ${messageOf(error)}`));
  return {
    port: (server.address() as AddressInfo).port,
    get connections() {
      return sockets.size;
    },
    async close() {
      const closed = once(server.close(), "close");
      for (const socket of sockets) socket.destroy();
      await closed;
    },
  };
}
