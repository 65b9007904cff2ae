/** Cuts a stream into packets. `mqtt-packet` would hold one of any size, so it gets only whole ones. */
import { generate, type Packet, type Parser, parser, writeToStream } from "mqtt-packet";
import { messageOf } from "../../core/errors.ts";

export type Version = 3 | 4 | 5;

export const CONNECT = 1;
export const PUBLISH = 3;
const LENGTH_BYTES_MAX = 4;
const NO_BYTES = Buffer.alloc(0);

// Its cache of every 16-bit number takes megabytes.
(writeToStream as unknown as { cacheNumbers: boolean }).cacheNumbers = false;

/** The peer has broken the protocol, or asks for what is left out. `reason` is MQTT 5's code. */
export class Violation extends Error {
  readonly reason: number;

  constructor(reason: number, message: string) {
    super(message);
    this.reason = reason;
  }
}

export const REASONS = {
  noSubscription: 0x11,
  malformed: 0x81,
  protocolError: 0x82,
  notImplemented: 0x83,
  badVersion: 0x84,
  badClientId: 0x85,
  badLogin: 0x86,
  notAuthorized: 0x87,
  unavailable: 0x88,
  shuttingDown: 0x8b,
  badAuthenticationMethod: 0x8c,
  keepAliveTimeout: 0x8d,
  takenOver: 0x8e,
  badTopic: 0x90,
  badTopicAlias: 0x94,
  tooLarge: 0x95,
  rateTooHigh: 0x96,
  quotaExceeded: 0x97,
  badPayload: 0x99,
  noRetain: 0x9a,
  badQos: 0x9b,
} as const;

export interface Header {
  readonly type: number;
  readonly qos: number;
  readonly headerBytes: number;
  /** With the header. */
  readonly bytes: number;
}

/** The bytes that have arrived and are not yet taken. */
export class Inbox {
  #buffer: Buffer = NO_BYTES;
  #start = 0;
  #end = 0;

  get length(): number {
    return this.#end - this.#start;
  }

  add(bytes: Uint8Array): void {
    const { length } = this;
    if (length === 0) {
      this.#buffer = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
      [this.#start, this.#end] = [0, bytes.length];
      return;
    }
    if (this.#end + bytes.length > this.#buffer.length) {
      // Doubled, so that a packet which trickles in is not copied for each byte.
      const grown = Buffer.allocUnsafe(2 * length + bytes.length);
      this.#buffer.copy(grown, 0, this.#start, this.#end);
      [this.#buffer, this.#start, this.#end] = [grown, 0, length];
    }
    this.#buffer.set(bytes, this.#end);
    this.#end += bytes.length;
  }

  /** That of the next packet, once it is whole. */
  header(): Header | null {
    const first = this.#buffer[this.#start];
    let remaining = 0;
    for (let at = 1; at < this.length; at++) {
      const byte = this.#buffer[this.#start + at];
      remaining += (byte & 0x7f) * 128 ** (at - 1);
      if (byte < 0x80) {
        const headerBytes = at + 1;
        const bytes = headerBytes + remaining;
        return { type: first >> 4, qos: (first >> 1) & 3, headerBytes, bytes };
      }
      if (at === LENGTH_BYTES_MAX) {
        throw new Violation(REASONS.malformed, "A packet's length has more than four bytes.");
      }
    }
    return null;
  }

  /** The next `count` bytes, or as many as there are. */
  take(count: number): Buffer {
    const taken = this.#buffer.subarray(this.#start, Math.min(this.#start + count, this.#end));
    this.#start += taken.length;
    if (this.length === 0) [this.#buffer, this.#start, this.#end] = [NO_BYTES, 0, 0];
    return taken;
  }
}

/** A parser holds nothing between whole packets, so all connections of a version share one. */
const parsers = new Map<Version, Parser>();
let parsed: Packet | undefined;

function newParser(protocolVersion: Version | undefined): Parser {
  return parser({ protocolVersion }).on("packet", (packet) => {
    parsed = packet;
  });
}

/** `version` is undefined for a CONNECT, which tells it. */
export function decodePacket(bytes: Buffer, version: Version | undefined): Packet {
  const own = (version && parsers.get(version)) ?? newParser(version);
  if (version) parsers.set(version, own);
  try {
    // With no listener for errors, it throws them.
    own.parse(bytes);
    if (parsed) return parsed;
    throw new Error("It ends too soon");
  } catch (error) {
    if (version) parsers.delete(version);
    const isVersion = messageOf(error) === "Invalid protocol version";
    const reason = isVersion ? REASONS.badVersion : REASONS.malformed;
    throw new Violation(reason, `A packet is malformed: ${messageOf(error)}.`);
  } finally {
    parsed = undefined;
  }
}

export function encodePacket(packet: Packet, protocolVersion: Version): Uint8Array {
  return generate(packet, { protocolVersion });
}

const ACK_TYPES = { puback: 0x40, pubrec: 0x50 };

/** The fast path out: success is spelled alike in all versions. */
export function encodeAck(cmd: keyof typeof ACK_TYPES, id: number): number[] {
  return [ACK_TYPES[cmd], 2, id >> 8, id & 0xff];
}
