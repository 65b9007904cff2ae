import { generate, parser } from "mqtt-packet";
import { expect, test } from "vitest";
import { LOGIN_MS_MAX, MIB, MQTT_WINDOW_MESSAGES, STALL_MS_MAX } from "../../../core/limits.ts";
import { Session } from "../../../formats/mqtt/session.ts";
import { mutateBytes, pick, randomFor, SCALE, SEED } from "../../fuzz/mutate.ts";
import { connectPacket } from "../../support/mqtt.ts";

const bytesOf = (version, ...packets) =>
  Buffer.concat(
    packets.map((it) => (it.cmd ? generate(it, { protocolVersion: version }) : Buffer.from(it))),
  );
const publish = (messageId, fields = {}) => ({
  cmd: "publish",
  topic: "t",
  qos: 1,
  messageId,
  payload: `m${messageId}`,
  ...fields,
});

/** What the session has sent since it was last asked, such as `puback 7` or `disconnect 0x95`. */
function said(session: Session, protocolVersion): string[] {
  const packets = [];
  parser({ protocolVersion })
    .on("packet", (it) => packets.push(it))
    .parse(Buffer.from(session.takeOutput() ?? []));
  return packets.map(({ cmd, messageId, reasonCode, returnCode, granted = [] }) => {
    const codes = [reasonCode, returnCode, ...granted].filter(Boolean);
    return [cmd, messageId ?? [], codes.map((it) => `0x${it.toString(16)}`)].flat().join(" ");
  });
}

function opened(version, fields = {}): Session {
  const session = new Session(0);
  session.receive(bytesOf(version, connectPacket(version, fields)), 0);
  expect(session.takeLogin()).toEqual({ user: "root", password: "root" });
  session.admit(0);
  expect(said(session, version)).toEqual(["connack"]);
  return session;
}

test.for([3, 4, 5])("version %i acknowledges only what is settled, in order", (version) => {
  const session = opened(version);
  session.receive(bytesOf(version, publish(7), publish(0, { qos: 0 }), publish(3), publish(9)), 0);
  expect(said(session, version)).toEqual([]);
  session.settle(3, [{ at: 0, code: "TYPE_MISMATCH", message: "No." }], 0);
  expect(said(session, version)).toEqual([
    version === 5 ? "puback 7 0x99" : "puback 7",
    "puback 3",
  ]);
  expect(session.isAtRest).toBe(false);
  session.settle(1, undefined, 0);
  expect([said(session, version), session.isAtRest, session.heldBytes]).toEqual([
    ["puback 9"],
    true,
    0,
  ]);
});

const WILL = { topic: "w", payload: "gone" };
test.for([
  ["no password", 4, connectPacket(4, { password: undefined }), "connack 0x5"],
  ["no password", 5, connectPacket(5, { password: undefined }), "connack 0x87"],
  ["a long name", 4, connectPacket(4, { clientId: "x".repeat(256) }), "connack 0x2"],
  ["a will", 5, connectPacket(5, { will: WILL }), "connack 0x83"],
  [
    "another way to log in",
    5,
    connectPacket(5, { properties: { authenticationMethod: "x" } }),
    "connack 0x8c",
  ],
  ["version 6", 4, bytesOf(4, connectPacket(4)).fill(6, 8, 9), "connack 0x1"],
  ["a PUBLISH first", 4, publish(1)],
  ["HTTP", 4, "GET / HTTP/1.1\r\n"],
  ["the header of a huge CONNECT", 4, [0x10, 0xff, 0xff, 0x7f]],
])("a start with %s is refused in version %i", ([, version, packet, ...answers]) => {
  const session = new Session(0);
  session.receive(bytesOf(version, packet), 0);
  expect([said(session, version), session.isDone, session.takeLogin()]).toEqual([
    answers,
    true,
    null,
  ]);
});

const SUBSCRIBE = { cmd: "subscribe", messageId: 4, subscriptions: [{ topic: "#", qos: 1 }] };
test.for([
  [4, { cmd: "pingreq" }, "pingresp"],
  [4, SUBSCRIBE, "suback 4 0x80"],
  [5, SUBSCRIBE, "suback 4 0x83"],
  [4, { cmd: "unsubscribe", messageId: 4, unsubscriptions: ["#"] }, "unsuback 4"],
  [5, { cmd: "unsubscribe", messageId: 4, unsubscriptions: ["#"] }, "unsuback 4 0x11"],
  [4, { cmd: "pubrel", messageId: 4 }, "pubcomp 4"],
])("version %i answers %j and goes on", ([version, packet, answer]) => {
  const session = opened(version);
  session.receive(bytesOf(version, packet), 0);
  expect([said(session, version), session.isAtRest]).toEqual([[answer], true]);
});

test.for([
  ["a retained message", publish(2, { retain: true }), "0x9a"],
  ["QoS 2", publish(2, { qos: 2 }), "0x9b"],
  ["an alias", publish(2, { properties: { topicAlias: 1 } }), "0x94"],
  ["a wildcard", publish(2, { topic: "a/#" }), "0x90"],
  ["no identifier", [0x32, 6, 0, 1, 0x74, 0, 0, 0], "0x81"],
  ["a second CONNECT", connectPacket(5), "0x82"],
  ["a server's packet", { cmd: "pingresp" }, "0x82"],
  ["a length that never ends", [0x30, 0x80, 0x80, 0x80, 0x80], "0x81"],
  ["the header of a huge packet", [0x30, 0xff, 0xff, 0x7f], "0x95"],
])(
  "%s ends a connection of version 5, is listed, and loses nothing before it",
  ([, packet, code]) => {
    const session = opened(5);
    session.receive(bytesOf(5, publish(1), packet, publish(3)), 0);
    expect([said(session, 5), session.isClosed]).toEqual([[`disconnect ${code}`], true]);
    expect(session.messages).toMatchObject([
      { topic: "t" },
      { refusal: { message: expect.any(String) } },
    ]);
  },
);

test("version 3.1.1 may send a will, a retained message and QoS 2", () => {
  const session = opened(4, { will: WILL, clean: false });
  session.receive(bytesOf(4, publish(1, { retain: true }), publish(2, { qos: 2 })), 0);
  session.settle(2, undefined, 0);
  expect(said(session, 4)).toEqual(["puback 1", "pubrec 2"]);
});

test("a message that is too large for version 3.1.1 is passed in bounded memory, and acknowledged", () => {
  const session = opened(4);
  const bytes = bytesOf(4, publish(5, { payload: Buffer.alloc(3 * MIB) }), publish(6));
  for (let at = 0; at < bytes.length; at += 10_000) {
    session.receive(bytes.subarray(at, at + 10_000), 0);
    expect(session.heldBytes).toBeLessThan(MIB / 8);
  }
  expect(session.messages).toMatchObject([{ refusal: { code: "TOO_LARGE" } }, { topic: "t" }]);
  session.settle(2, undefined, 0);
  expect(said(session, 4)).toEqual(["puback 5", "puback 6"]);
});

test("what follows a CONNECT waits for the login, even when the peer has gone", () => {
  const [admitted, denied] = [new Session(0), new Session(0)];
  for (const session of [admitted, denied]) {
    session.receive(bytesOf(4, connectPacket(4), publish(1), { cmd: "disconnect" }), 0);
    session.finish();
    expect(session.messages).toEqual([]);
  }
  admitted.admit(0);
  denied.deny({ code: "CREDENTIALS_WRONG", message: "No." });
  expect([admitted.messages.length, said(denied, 4), denied.isDone]).toEqual([
    1,
    ["connack 0x4"],
    true,
  ]);
});

test("packets beyond the window are decoded as room is made, after a close too", () => {
  const session = opened(4);
  const count = 2 * MQTT_WINDOW_MESSAGES + 5;
  session.receive(bytesOf(4, ...Array.from({ length: count }, (_, at) => publish(at + 1))), 0);
  session.close(0x8e, "Taken over.");
  const sizes = [];
  while (!session.isDone)
    session.settle(sizes[sizes.push(session.messages.length) - 1], undefined, 0);
  expect([sizes, said(session, 4)]).toEqual([[MQTT_WINDOW_MESSAGES, MQTT_WINDOW_MESSAGES, 5], []]);
});

test.for([
  { name: "no CONNECT", make: () => new Session(0), endsAt: LOGIN_MS_MAX },
  { name: "half a packet", make: () => opened(4), bytes: [0x30, 9, 0], endsAt: STALL_MS_MAX },
  { name: "a keep-alive of 2 s", make: () => opened(4, { keepalive: 2 }), endsAt: 3001 },
])("silence after $name ends the connection", ({ make, bytes = [], endsAt }) => {
  const session = make();
  session.receive(Buffer.from(bytes), 0);
  session.expire(endsAt - 1);
  expect(session.isClosed).toBe(false);
  session.expire(endsAt);
  expect(session.isClosed).toBe(true);
});

test("a flood of pings is cut off", () => {
  const session = opened(5);
  session.receive(bytesOf(5, ...Array(5000).fill({ cmd: "pingreq" })), 0);
  expect(said(session, 5).slice(999)).toEqual(["pingresp", "disconnect 0x96"]);
});

test("a reason in words is left out for a client that takes none, or no packet so large", () => {
  for (const properties of [{ requestProblemInformation: false }, { maximumPacketSize: 20 }]) {
    const session = opened(5, { properties });
    session.receive(bytesOf(5, publish(1)), 0);
    session.settle(1, [{ at: 0, code: "PERMISSION_DENIED", message: "x".repeat(50) }], 0);
    expect([...session.takeOutput()].slice(0, 5)).toEqual([0x40, 4, 0, 1, 0x87]);
  }
});

test("damaged streams never crash it, and where they are cut changes nothing", () => {
  const properties = { userProperties: { a: ["b", "c"] }, contentType: "json" };
  const streams = [4, 5].map((version) =>
    bytesOf(
      version,
      connectPacket(version, { clientId: "c", properties: { sessionExpiryInterval: 5 } }),
      publish(1, { properties }),
      SUBSCRIBE,
      publish(2, { payload: "x".repeat(200) }),
      { cmd: "unsubscribe", messageId: 4, unsubscriptions: ["a"] },
      { cmd: "pubrel", messageId: 4 },
      { cmd: "disconnect" },
    ),
  );
  const counts = new Set();
  for (let round = 0; round < 2000 * SCALE; round++) {
    const random = randomFor(round);
    const bytes = mutateBytes(random, pick(random, streams));
    const [whole, cut] = [bytes.length, 1 + random(9)].map((step) => {
      const session = new Session(0);
      for (let at = 0; at < bytes.length; at += step) {
        session.receive(bytes.slice(at, at + step), 0);
        if (session.takeLogin()) session.admit(0);
      }
      session.finish();
      const messages = session.messages.map(
        ({ payload, refusal }) => refusal?.message ?? String(payload),
      );
      session.settle(messages.length, undefined, 0);
      return {
        messages,
        length: session.takeOutput()?.length,
        isDone: session.isDone,
        held: session.heldBytes,
      };
    });
    expect(cut, `FUZZ_SEED=${SEED}, case ${round}`).toEqual({ ...whole, isDone: true, held: 0 });
    counts.add(whole.messages.length);
  }
  expect([...counts]).toEqual(expect.arrayContaining([0, 1, 2, 3]));
});
