/** MQTT over TCP. One broker gathers the messages of all the port's connections. */
import { setTimeout as sleep } from "node:timers/promises";
import { KIB } from "../../../core/limits.ts";
import type { Admission } from "../../../formats/gather/contract.ts";
import { Broker, type Transport } from "../../../formats/mqtt/broker.ts";
import type { Message } from "../../../formats/mqtt/contract.ts";
import { publishTo } from "../batches.ts";
import type { Deployment } from "../deployment.ts";
import type { Peer, Protocol } from "../listener.ts";

/** Beyond what the system buffers for a peer that does not read. A full window's answers fit. */
const UNSENT_BYTES_MAX = 512 * KIB;
/** For the peer to read the last packet, which a reset would take from it. */
const LINGER_MS = 1000;
const EXPIRE_EVERY_MS = 1000;
/** For what has arrived to be stored, when the gateway is stopped in order. */
const FINISH_MS_MAX = 3000;

function transportOf(peer: Peer): Transport {
  const { socket, address } = peer;
  return {
    address,
    async logIn(credentials): Promise<Admission> {
      const { ticket, gatherMs } = await peer.logIn<Admission>(credentials, "/v1/mqtt/login");
      return { ticket, gatherMs };
    },
    send(bytes) {
      if (socket.writableLength > UNSENT_BYTES_MAX) socket.destroy();
      else if (socket.writable) socket.write(bytes);
    },
    close() {
      socket.end().resume();
      setTimeout(() => socket.destroy(), LINGER_MS).unref();
    },
    setPaused: (isPaused) => void (isPaused ? socket.pause() : socket.resume()),
  };
}

export function mqttService(deployment: Deployment): { protocol: Protocol; stop(): Promise<void> } {
  const broker = new Broker(
    publishTo<Message>(deployment.anonymous("mqtt"), "/v1/mqtt/publish", ({ topic, refusal }) => ({
      topic,
      refusal,
    })),
  );
  let isStopping = false;
  let expiry: NodeJS.Timeout | undefined;
  return {
    protocol: (peer) =>
      new Promise((resolve, reject) => {
        if (isStopping) return void peer.socket.destroy();
        expiry ??= setInterval(() => broker.expire(), EXPIRE_EVERY_MS).unref();
        const { socket } = peer;
        const connection = broker.connect(transportOf(peer));
        // A peer that has sent its last byte may still wait for its acknowledgements.
        socket.allowHalfOpen = true;
        socket.on("data", (bytes) => {
          try {
            connection.receive(bytes);
          } catch (error) {
            reject(error);
          }
        });
        socket.on("end", () => connection.end());
        socket.on("close", () => resolve(connection.end()));
      }),
    async stop() {
      if (isStopping) return;
      isStopping = true;
      clearInterval(expiry);
      await Promise.race([broker.finish(), sleep(FINISH_MS_MAX, undefined, { ref: false })]);
      broker.stop();
    },
  };
}
