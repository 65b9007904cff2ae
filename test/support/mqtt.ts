/** An MQTT device that sends exactly the bytes that it is told to, over TCP or a WebSocket. */
import { once } from "node:events";
import { connect } from "node:net";
import type { Duplex } from "node:stream";
import { generate, type Packet, parser } from "mqtt-packet";
import { createWebSocketStream, WebSocket } from "ws";
import type { Json } from "./client.ts";

/** `target` is a TCP port, or the URL of a service. */
export async function dial(target: number | string): Promise<Duplex> {
  if (typeof target === "number") {
    const socket = connect({ port: target, host: "127.0.0.1", noDelay: true });
    await once(socket, "connect");
    return socket;
  }
  const socket = new WebSocket(`${target.replace(/^http/, "ws")}/mqtt`, "mqtt", {
    perMessageDeflate: false,
  });
  await once(socket, "open");
  return createWebSocketStream(socket);
}

export class Device {
  readonly stream: Duplex;
  /** Settles when the connection has ended, in whatever way. */
  readonly closed: Promise<void>;
  readonly #version: 3 | 4 | 5;
  readonly #packets: Packet[] = [];
  #onChange = (): void => {};
  #isClosed = false;
  #lastId = 0;

  constructor(stream: Duplex, version: 3 | 4 | 5) {
    this.stream = stream;
    this.#version = version;
    const reader = parser({ protocolVersion: version }).on("packet", (packet) => {
      this.#packets.push(packet);
      this.#onChange();
    });
    stream.on("data", (bytes) => reader.parse(bytes)).on("error", () => {});
    this.closed = new Promise<void>((resolve) =>
      stream.on("end", resolve).on("close", resolve),
    ).then(() => {
      this.#isClosed = true;
      stream.destroy();
      this.#onChange();
    });
  }

  static async open(target: number | string, version: 3 | 4 | 5 = 4): Promise<Device> {
    return new Device(await dial(target), version);
  }

  /** How many packets have arrived that `next` has not given. */
  get unread(): number {
    return this.#packets.length;
  }

  send(packet: object): void {
    this.stream.write(generate(packet as Packet, { protocolVersion: this.#version }));
  }

  /** The next packet, or null once the connection has ended. One caller at a time. */
  async next(): Promise<Json> {
    while (this.#packets.length === 0 && !this.#isClosed) {
      await new Promise<void>((resolve) => {
        this.#onChange = resolve;
      });
    }
    return this.#packets.shift() ?? null;
  }

  /** As root unless `fields` say otherwise. Gives the CONNACK. */
  logIn(fields: object = {}): Promise<Json> {
    this.send(connectPacket(this.#version, fields));
    return this.next();
  }

  /** At QoS 1 unless `fields` say otherwise. Anything but text is sent as JSON. Gives its id. */
  publish(payload: unknown, fields: object = {}): number {
    this.#lastId = (this.#lastId % 0xffff) + 1;
    const text = typeof payload === "string" ? payload : JSON.stringify(payload);
    this.send({
      cmd: "publish",
      topic: "t",
      qos: 1,
      messageId: this.#lastId,
      payload: text,
      ...fields,
    });
    return this.#lastId;
  }

  /** Publishes, and gives the answer. */
  ask(payload: unknown, fields: object = {}): Promise<Json> {
    this.publish(payload, fields);
    return this.next();
  }
}

export function connectPacket(version: 3 | 4 | 5, fields: object = {}): Packet {
  return {
    cmd: "connect",
    protocolId: version === 3 ? "MQIsdp" : "MQTT",
    protocolVersion: version,
    clientId: crypto.randomUUID(),
    username: "root",
    password: Buffer.from("root"),
    ...fields,
  };
}

/** One value of the series `v`. */
export function reading(device: string, timestamp: number, value: unknown = timestamp): object {
  return { device, timestamp, measurements: ["v"], values: [value] };
}
