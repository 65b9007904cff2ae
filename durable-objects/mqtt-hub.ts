/**
 * Holds the WebSockets of MQTT devices, so that their messages can share writes. It stores nothing.
 * A connection at rest is all in its socket's attachment, and outlasts hibernation. One that was not
 * at rest when the object lost its memory is closed, and its device sends again what was not
 * acknowledged.
 */
import { Broker, type Connection, type Resting } from "../formats/mqtt/broker.ts";
import { REASONS } from "../formats/mqtt/packets.ts";
import { bufferRoom } from "../platform/budget.ts";
import { StoredObject } from "../platform/stored-object.ts";
import { logIn, PEER_HEADER, type Peer } from "../service/mqtt/login.ts";
import { writeMessages } from "../service/mqtt/messages.ts";

interface Attachment {
  readonly peer: Peer;
  readonly resting: Resting | null;
}

const NORMAL_CLOSURE = 1000;
const SERVICE_RESTART = 1012;
/** Keep-alives are looked at when something arrives, and not more often than this. */
const EXPIRE_EVERY_MS = 1000;

/** The other side can close a socket at any moment, and using it then throws. */
function unlessClosed(use: () => void): void {
  try {
    use();
  } catch {
    // Its close event is on the way.
  }
}

export class MqttHub extends StoredObject {
  readonly #broker = new Broker((shares) => writeMessages({ env: this.env }, shares), bufferRoom());
  readonly #connections = new WeakMap<WebSocket, Connection>();
  #expiredAt: number | null = null;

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

  override webSocketMessage(socket: WebSocket, data: string | ArrayBuffer): void {
    this.#wake();
    const connection = this.#connections.get(socket);
    if (typeof data !== "string") connection?.receive(new Uint8Array(data));
    else connection?.close(REASONS.protocolError, "MQTT is sent in binary frames.");
    if (Date.now() - (this.#expiredAt ?? 0) < EXPIRE_EVERY_MS) return;
    this.#expiredAt = Date.now();
    this.#broker.expire();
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
    if (this.#expiredAt !== null) return;
    this.#expiredAt = 0;
    for (const socket of this.ctx.getWebSockets()) {
      const attachment: Attachment | null = socket.deserializeAttachment();
      if (attachment?.resting) this.#connect(socket, attachment);
      else unlessClosed(() => socket.close(SERVICE_RESTART));
    }
  }

  #connect(socket: WebSocket, { peer, resting }: Attachment): void {
    const connection = this.#broker.connect(
      {
        address: peer.address,
        logIn: (credentials, clientId) => logIn(this.env, credentials, clientId, peer),
        send: (bytes) => unlessClosed(() => socket.send(bytes)),
        close: () => unlessClosed(() => socket.close(NORMAL_CLOSURE)),
        save: (now) => unlessClosed(() => socket.serializeAttachment({ peer, resting: now })),
      },
      resting ?? undefined,
    );
    this.#connections.set(socket, connection);
  }
}
