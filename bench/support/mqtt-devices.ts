/** Many MQTT devices in one process. They spell their packets themselves, to leave the cores to the server. */
import { generate } from "mqtt-packet";
import { connectPacket, dial } from "../../test/support/mqtt.ts";
import { stepsPerSecond } from "./measure.ts";

/** CONNACK and PUBACK alike, in MQTT 3.1.1. */
const ANSWER_BYTES = 4;
const CONNECTING = 16;

export interface MqttDevices {
  /** Publishes at QoS 1, and settles at the PUBACK. A device has one message in flight. */
  publish(device: number, payload: string): Promise<void>;
}

type Ask = (packet: Buffer) => Promise<Buffer>;

function publishPacket(payload: string): Buffer {
  const length = 5 + payload.length;
  const header = length < 128 ? [0x32, length] : [0x32, 0x80 | (length & 0x7f), length >> 7];
  return Buffer.from(`${String.fromCharCode(...header, 0, 1, 0x74, 0, 1)}${payload}`, "latin1");
}

/** `target` is a TCP port, or the URL of a service that takes WebSockets. */
export async function withMqttDevices<T>(
  target: number | string,
  size: number,
  work: (devices: MqttDevices) => Promise<T>,
): Promise<T> {
  const asks: Ask[] = [];
  const closers: (() => void)[] = [];
  const add = async (): Promise<void> => {
    const stream = await dial(target);
    closers.push(() => stream.destroy());
    let waiting: { resolve(answer: Buffer): void; reject(error: Error): void } | undefined;
    let answer: Buffer | null = null;
    stream.on("data", (bytes: Buffer) => {
      answer = answer ? Buffer.concat([answer, bytes]) : bytes;
      if (answer.length < ANSWER_BYTES) return;
      waiting?.resolve(answer);
      answer = null;
    });
    stream
      .on("error", () => {})
      .on("close", () => waiting?.reject(new Error("A device was cut off.")));
    const ask: Ask = (packet) =>
      new Promise((resolve, reject) => {
        waiting = { resolve, reject };
        stream.write(packet);
      });
    const [, , , code] = await ask(generate(connectPacket(4)));
    if (code !== 0) throw new Error(`A device's login was refused with ${code}.`);
    asks.push(ask);
  };
  try {
    await stepsPerSecond(CONNECTING, (started) => started < size, add);
    return await work({
      publish: async (device, payload) => void (await asks[device](publishPacket(payload))),
    });
  } finally {
    for (const close of closers) close();
  }
}
