import { Broker, type Resting } from "../../formats/mqtt/broker.ts";
import { REASONS } from "../../formats/mqtt/packets.ts";
import { bufferRoom } from "../../platform/budget.ts";
import { logIn, type Peer } from "../../service/mqtt/login.ts";
import { writeMessages } from "../../service/mqtt/messages.ts";
import { type Connect, Hub } from "./hub.ts";

/** Keep-alives are looked at when something arrives, and not more often than this. */
const EXPIRE_EVERY_MS = 1000;

/** The WebSockets of MQTT devices. */
export class MqttHub extends Hub<Peer, Resting> {
  readonly #broker = new Broker((shares) => writeMessages({ env: this.env }, shares), bufferRoom());
  #expiredAt = 0;

  protected readonly onConnect: Connect<Peer, Resting> = (socket, peer, resting) => {
    const connection = this.#broker.connect(
      {
        ...socket,
        address: peer.address,
        logIn: (credentials, clientId) => logIn(this.env, credentials, clientId, peer),
      },
      resting,
    );
    return {
      receive: (data) => {
        if (typeof data !== "string") connection.receive(new Uint8Array(data));
        else connection.close(REASONS.protocolError, "MQTT is sent in binary frames.");
        this.#expire();
      },
      end: () => connection.end(),
    };
  };

  #expire(): void {
    if (Date.now() - this.#expiredAt < EXPIRE_EVERY_MS) return;
    this.#expiredAt = Date.now();
    this.#broker.expire();
  }
}
