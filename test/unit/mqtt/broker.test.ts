import { generate } from "mqtt-packet";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import {
  KIB,
  MIB,
  MQTT_BACKLOG_BYTES_MAX,
  MQTT_HELD_BYTES_MAX,
  MQTT_WINDOW_MESSAGES,
} from "../../../core/limits.ts";
import { Broker } from "../../../formats/mqtt/broker.ts";
import { connectPacket } from "../../support/mqtt.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const PUBACK = 0x40;
const packet = (payload, qos = 1) =>
  generate({ cmd: "publish", topic: "t", qos, messageId: 1, payload });

/** A broker over a store that takes 10 ms, and can be switched off. */
function stage() {
  const store = { isDown: false, writes: 0, payloads: [] as string[] };
  const broker = new Broker(async (shares) => {
    await new Promise((resolve) => setTimeout(resolve, 10));
    if (store.isDown) throw new Error("It is down.");
    store.writes++;
    for (const { messages } of shares)
      store.payloads.push(...messages.map((it) => Buffer.from(it.payload).toString()));
    return shares.map(() => ({}));
  });
  const connect = (clientId: string, canPause = true) => {
    const peer = { sent: [] as number[], isPaused: false, isClosed: false, resting: null };
    const connection = broker.connect({
      address: null,
      logIn: async () => ({ ticket: "ticket", gatherMs: 250 }),
      send: (bytes) => peer.sent.push(bytes[0]),
      close: () => Object.assign(peer, { isClosed: true }),
      save: (resting) => Object.assign(peer, { resting }),
      setPaused: canPause ? (isPaused) => Object.assign(peer, { isPaused }) : undefined,
    });
    connection.receive(generate(connectPacket(4, { clientId })));
    return Object.assign(peer, { connection });
  };
  return { store, broker, connect };
}

test("5,000 devices that send every 10 s make four writes a second, and then set no timer", async () => {
  const { store, connect } = stage();
  const peers = Array.from({ length: 5000 }, (_, at) => connect(`d${at}`));
  for (const [at, { connection }] of peers.entries()) {
    if (at % 10 === 0) await vi.advanceTimersByTimeAsync(20);
    connection.receive(packet("x"));
  }
  await vi.advanceTimersByTimeAsync(300);
  expect(store.payloads).toHaveLength(5000);
  expect(store.writes).toBeLessThanOrEqual(42);
  expect(peers.every(({ sent, resting }) => sent.at(-1) === PUBACK && resting)).toBe(true);
  expect(vi.getTimerCount()).toBe(0);
});

test("a lone device waits for nobody", async () => {
  const { store, connect } = stage();
  const { connection } = connect("d");
  for (let count = 1; count <= 5; count++) {
    connection.receive(packet("x"));
    await vi.advanceTimersByTimeAsync(12);
    expect(store.writes).toBe(count);
  }
});

test("while the store is down a device is left unread, and then all is stored in order", async () => {
  const { store, connect } = stage();
  const peer = connect("d");
  await vi.advanceTimersByTimeAsync(0);
  store.isDown = true;
  const payloads = [];
  while (!peer.isPaused)
    peer.connection.receive(packet(payloads[payloads.push(`${payloads.length}`) - 1], 0));
  await vi.advanceTimersByTimeAsync(600_000);
  expect([payloads.length, peer.isPaused, peer.isClosed]).toEqual([
    MQTT_WINDOW_MESSAGES,
    true,
    false,
  ]);
  store.isDown = false;
  await vi.advanceTimersByTimeAsync(6000);
  expect([store.payloads, peer.isPaused]).toEqual([payloads, false]);
});

test("a device that cannot be left unread is closed at its bound, and what it had sent is stored", async () => {
  const { store, connect } = stage();
  const peer = connect("d", false);
  await vi.advanceTimersByTimeAsync(0);
  let taken = -1;
  for (; !peer.isClosed; taken++) peer.connection.receive(packet("x".repeat(MIB / 2), 0));
  expect(taken).toBe((2 * MQTT_BACKLOG_BYTES_MAX) / MIB - 1);
  await vi.advanceTimersByTimeAsync(1000);
  expect(store.payloads.filter((it) => it !== "")).toHaveLength(taken);
});

test("half packets cannot fill the memory, or keep a small message out", async () => {
  const { store, connect } = stage();
  const peers = Array.from({ length: 200 }, (_, at) => connect(`d${at}`));
  const small = connect("small");
  await vi.advanceTimersByTimeAsync(0);
  const half = packet("x".repeat(900 * KIB)).subarray(0, MIB / 2);
  for (const { connection } of peers) connection.receive(half);
  expect(peers.filter(({ isClosed }) => !isClosed).length).toBeLessThanOrEqual(
    (4 * MQTT_HELD_BYTES_MAX) / MIB,
  );
  small.connection.receive(packet("small"));
  await vi.advanceTimersByTimeAsync(60_000);
  expect([store.payloads.includes("small"), small.isClosed, small.isPaused]).toEqual([
    true,
    false,
    false,
  ]);
  expect(peers.every(({ isClosed }) => isClosed)).toBe(true);
});

test("a device that comes back is let in only after its earlier messages are stored", async () => {
  const { store, connect } = stage();
  const first = connect("d");
  await vi.advanceTimersByTimeAsync(0);
  store.isDown = true;
  first.connection.receive(packet("old"));
  connect("d");
  await vi.advanceTimersByTimeAsync(1000);
  const second = connect("d");
  second.connection.receive(packet("new"));
  await vi.advanceTimersByTimeAsync(3000);
  expect([first.isClosed, second.sent]).toEqual([true, []]);
  store.isDown = false;
  await vi.advanceTimersByTimeAsync(6000);
  expect([store.payloads, second.sent.at(-1)]).toEqual([["old", "new"], PUBACK]);
});
