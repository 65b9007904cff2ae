/** A device on a write stream, which sends exactly what it is told to. */
import { on, once } from "node:events";
import { WebSocket } from "ws";
import { type Auth, authorization, type Json } from "./client.ts";

export interface StreamOptions {
  readonly auth?: NonNullable<Auth>;
  readonly query?: Record<string, string>;
  readonly agent?: string;
}

export class StreamDevice {
  readonly socket: WebSocket;
  /** Gives the close code. */
  readonly closed: Promise<number>;
  producer = "";
  sequence = 0;
  readonly #frames: AsyncIterator<Buffer[]>;

  private constructor(socket: WebSocket) {
    this.socket = socket;
    this.#frames = on(socket, "message");
    this.closed = new Promise((resolve) => socket.once("close", resolve));
  }

  static async open(url: string, options: StreamOptions = {}): Promise<StreamDevice> {
    const { auth = { user: "root", password: "root" }, query, agent = "a device" } = options;
    const socket = new WebSocket(
      `${url.replace(/^http/, "ws")}/v1/write/stream?${new URLSearchParams(query)}`,
      {
        headers: { Authorization: authorization(auth), "User-Agent": agent },
        perMessageDeflate: false,
      },
    );
    const device = new StreamDevice(socket);
    await once(socket, "open");
    device.producer = (await device.next()).producer;
    return device;
  }

  /** Under the next sequence unless one is given. Anything but text and bytes is sent as JSON. */
  send(body: unknown, sequence = this.sequence + 1): void {
    this.sequence = sequence;
    if (body instanceof Uint8Array) {
      this.socket.send(
        Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(sequence)).buffer), body]),
      );
    } else
      this.socket.send(`${sequence} ${typeof body === "string" ? body : JSON.stringify(body)}`);
  }

  /** The next frame. One caller at a time. */
  async next(): Promise<Json> {
    const text = String((await this.#frames.next()).value[0]);
    return text === "pong" ? text : JSON.parse(text);
  }

  ask(body: unknown, sequence?: number): Promise<Json> {
    this.send(body, sequence);
    return this.next();
  }

  /** Sends all without waiting, and gives their answers. */
  async askAll(bodies: readonly unknown[]): Promise<Json[]> {
    for (const body of bodies) this.send(body);
    const answers = [];
    for (const _ of bodies) answers.push(await this.next());
    return answers;
  }
}
