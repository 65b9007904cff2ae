/**
 * Holds the WebSockets of many devices, so that their messages can share writes. It stores nothing.
 * A connection at rest is all in its socket's attachment, and outlasts hibernation. One that was not
 * at rest when the object lost its memory is closed, and its device sends again what was not
 * acknowledged.
 */
import { StoredObject } from "../../platform/stored-object.ts";
import { PEER_HEADER } from "../../service/gather/login.ts";

const NORMAL_CLOSURE = 1000;
const SERVICE_RESTART = 1012;

/** A socket as its protocol uses it. Nothing here throws. */
export interface HeldSocket<Resting> {
  send(data: string | Uint8Array): void;
  close(code?: number): void;
  /** What the connection is to be made from after hibernation, or null while it is not at rest. */
  save(resting: Resting | null): void;
}

export interface HeldConnection {
  receive(data: string | ArrayBuffer): void;
  end(): void;
}

/** `peer` is what the Worker has told of the socket. With `resting`, an earlier life has held it. */
export type Connect<Peer, Resting> = (
  socket: HeldSocket<Resting>,
  peer: Peer,
  resting?: Resting,
) => HeldConnection;

export interface Attachment<Peer, Resting> {
  readonly peer: Peer;
  readonly resting: Resting | null;
}

export function isOpen(socket: WebSocket): boolean {
  return socket.readyState === WebSocket.OPEN;
}

/** The other side can close a socket at any moment, and using it then throws. */
function unlessClosed(use: () => void): void {
  try {
    use();
  } catch {
    // Its close event is on the way.
  }
}

export abstract class Hub<Peer, Resting> extends StoredObject {
  /** A field, since any method could be called from outside. */
  protected abstract readonly onConnect: Connect<Peer, Resting>;
  readonly #connections = new WeakMap<WebSocket, HeldConnection>();
  #isAwake = false;

  override fetch(request: Request): Response {
    this.#wake();
    const [client, socket] = Object.values(new WebSocketPair());
    const attachment = {
      peer: JSON.parse(decodeURIComponent(request.headers.get(PEER_HEADER) ?? "")),
      resting: null,
    };
    this.ctx.acceptWebSocket(socket);
    socket.serializeAttachment(attachment);
    this.#connect(socket, attachment);
    return new Response(null, { status: 101, webSocket: client });
  }

  connections(): number {
    return this.ctx.getWebSockets().filter(isOpen).length;
  }

  override webSocketMessage(socket: WebSocket, data: string | ArrayBuffer): void {
    this.#wake();
    this.#connections.get(socket)?.receive(data);
  }

  override webSocketClose(socket: WebSocket): void {
    const connection = this.#connections.get(socket);
    if (connection) connection.end();
    else unlessClosed(() => socket.close(NORMAL_CLOSURE));
  }

  override webSocketError(socket: WebSocket): void {
    this.webSocketClose(socket);
  }

  /** Takes up the sockets of an earlier life. */
  #wake(): void {
    if (this.#isAwake) return;
    this.#isAwake = true;
    for (const socket of this.ctx.getWebSockets()) {
      const attachment: Attachment<Peer, Resting> | null = socket.deserializeAttachment();
      if (attachment?.resting) this.#connect(socket, attachment);
      else unlessClosed(() => socket.close(SERVICE_RESTART));
    }
  }

  #connect(socket: WebSocket, { peer, resting }: Attachment<Peer, Resting>): void {
    const held: HeldSocket<Resting> = {
      send: (data) => unlessClosed(() => socket.send(data)),
      close: (code = NORMAL_CLOSURE) => unlessClosed(() => socket.close(code)),
      save: (now) => unlessClosed(() => socket.serializeAttachment({ peer, resting: now })),
    };
    this.#connections.set(socket, this.onConnect(held, peer, resting ?? undefined));
  }
}
