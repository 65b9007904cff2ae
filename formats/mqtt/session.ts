/**
 * One MQTT connection, with no socket and no clock. Its owner gives it the bytes that arrive, checks
 * the `login` that it asks for, stores the `messages` that it holds, and sends `takeOutput()`.
 *
 * A message is acknowledged only by `settle`, and in the order of arrival. Whatever ends the
 * connection, the messages that have arrived whole are still there to be stored.
 *
 * MQTT 5 is told what is left out, and refused when it asks for that. MQTT 3 has no way to be told
 * of retained messages, wills or QoS 2, so they are taken, and mean nothing without subscribers.
 */
import type { IConnectPacket, IPublishPacket, Packet } from "mqtt-packet";
import type { ErrorCode } from "../../core/errors.ts";
import {
  BODY_BYTES_MAX,
  KIB,
  LOGIN_MS_MAX,
  MQTT_CONNECT_BYTES_MAX,
  MQTT_WINDOW_MESSAGES,
  NAME_CHARACTERS_MAX,
  READINGS_BYTES_MAX,
  STALL_MS_MAX,
} from "../../core/limits.ts";
import { type Failure, type Verdict, weightOf } from "../gather/contract.ts";
import { joinBytes } from "../text/pieces.ts";
import type { Credentials, Message } from "./contract.ts";
import {
  CONNECT,
  decodePacket,
  encodeAck,
  encodePacket,
  type Header,
  Inbox,
  PUBLISH,
  REASONS,
  type Version,
  Violation,
} from "./packets.ts";

/** A WebSocket buffers without limit for a peer that never reads, so idle questions are bounded. */
const QUESTIONS_PER_SECOND_MAX = 1000;
/** A PUBLISH's topic and id lie within this many bytes. */
const PUBLISH_HEAD_BYTES = 65 * KIB;
const REASON_CHARACTERS_MAX = 300;
const NO_BYTES = new Uint8Array(0);

/** MQTT 3's codes for a refused CONNECT, by MQTT 5's. For any other cause it just closes. */
const RETURN_CODES: Record<number, number | undefined> = {
  [REASONS.badVersion]: 1,
  [REASONS.badClientId]: 2,
  [REASONS.unavailable]: 3,
  [REASONS.badLogin]: 4,
  [REASONS.notAuthorized]: 5,
};
const REFUSAL_REASONS: Partial<Record<ErrorCode, number>> = {
  PERMISSION_DENIED: REASONS.notAuthorized,
};

/** What a CONNECT settles. It is all there is to a connection that holds nothing. Plain data. */
export interface Terms {
  readonly version: Version;
  readonly clientId: string;
  readonly keepAliveMs: number;
  /** The largest packet with a reason in words that the client takes. */
  readonly wordsBytesMax: number;
}

interface Held extends Message {
  readonly qos: number;
  readonly id: number;
}

export class Session {
  /** In "over" there is nothing more to decode. */
  #phase: "new" | "logging-in" | "open" | "over";
  #takesBytes = true;
  #isClosed = false;
  #terms: Terms | undefined;
  #login: Credentials | null = null;
  #assignedId: string | undefined;
  #heardAt: number;
  readonly #inbox = new Inbox();
  readonly #messages: Held[] = [];
  #messageBytes = 0;
  #output: Uint8Array[] = [];
  /** What is left to pass of a packet that is too large, and the message that then stands for it. */
  #skipping: { bytes: number; readonly message: Held } | null = null;
  #questions = { second: 0, count: 0 };

  /** With `terms`, it is one that had logged in, was last heard at `now`, and held nothing. */
  constructor(now: number, terms?: Terms) {
    this.#heardAt = now;
    this.#terms = terms;
    this.#phase = terms ? "open" : "new";
  }

  get terms(): Terms | undefined {
    return this.#terms;
  }

  get heardAt(): number {
    return this.#heardAt;
  }

  get isLoggingIn(): boolean {
    return this.#phase === "logging-in";
  }

  /** It will send nothing more, though it may still have messages to be stored. */
  get isClosed(): boolean {
    return this.#isClosed || this.isDone;
  }

  get isDone(): boolean {
    return this.#phase === "over" && this.#messages.length === 0;
  }

  get messages(): readonly Message[] {
    return this.#messages;
  }

  get heldBytes(): number {
    return this.#messageBytes + this.#inbox.length;
  }

  /** Whether it waits for a CONNECT, or for the rest of a packet. */
  get isOwedBytes(): boolean {
    if (this.#phase !== "open") return this.#phase === "new";
    return this.#hasRoom && (this.#inbox.length > 0 || this.#skipping !== null);
  }

  /** Beyond the window, packets stay the bytes that they came as, which take far less memory. */
  get #hasRoom(): boolean {
    return this.#messages.length < MQTT_WINDOW_MESSAGES;
  }

  /** Whether `terms` and `heardAt` are all that it knows. */
  get isAtRest(): boolean {
    return this.#phase === "open" && !this.isOwedBytes && this.#messages.length === 0;
  }

  /** The credentials of its CONNECT, once. The answer is `admit` or `deny`. */
  takeLogin(): Credentials | null {
    const login = this.#login;
    this.#login = null;
    return login;
  }

  takeOutput(): Uint8Array | null {
    const output = this.#output;
    if (output.length === 0) return null;
    this.#output = [];
    return output.length === 1 ? output[0] : joinBytes(output);
  }

  receive(bytes: Uint8Array, now: number): void {
    if (!this.#takesBytes) return;
    this.excuse(now);
    this.#inbox.add(bytes);
    this.#read();
  }

  /** For a peer that has not been read from, whose silence is not its own. A CONNECT gets no more time. */
  excuse(now: number): void {
    if (this.#phase !== "new") this.#heardAt = now;
  }

  /** Ends a connection that has been silent for too long. */
  expire(now: number): void {
    const silentMs = now - this.#heardAt;
    const keepAliveMs = this.#terms?.keepAliveMs || Number.POSITIVE_INFINITY;
    if (this.isOwedBytes && silentMs >= (this.#phase === "new" ? LOGIN_MS_MAX : STALL_MS_MAX)) {
      this.#refuse(new Violation(REASONS.malformed, "The rest of a packet did not arrive."));
    } else if (this.isAtRest && silentMs > 1.5 * keepAliveMs) {
      this.close(REASONS.keepAliveTimeout, "Nothing has arrived within the keep-alive.");
    }
  }

  admit(now: number): void {
    if (!this.isLoggingIn) return;
    this.#phase = "open";
    this.#heardAt = now;
    const properties = {
      sessionExpiryInterval: 0,
      receiveMaximum: MQTT_WINDOW_MESSAGES,
      maximumQoS: 1,
      retainAvailable: false,
      maximumPacketSize: READINGS_BYTES_MAX,
      ...(this.#assignedId && { assignedClientIdentifier: this.#assignedId }),
    };
    this.#send({ cmd: "connack", sessionPresent: false, returnCode: 0, reasonCode: 0, properties });
    this.#read();
  }

  deny({ code, message }: Failure): void {
    const isWrong = code === "CREDENTIALS_WRONG" || code === "CREDENTIALS_MISSING";
    this.close(isWrong ? REASONS.badLogin : REASONS.unavailable, message);
  }

  /** The first `count` messages are durable, or else `refused` for good. */
  settle(count: number, refused: Verdict["refused"], now: number): void {
    const failures = refused && new Map(refused.map((it) => [it.at, it]));
    const acks: number[] = [];
    const flush = (): void => this.#emit(Uint8Array.from(acks.splice(0)));
    for (const [at, message] of this.#messages.splice(0, count).entries()) {
      this.#messageBytes -= weightOf(message) + message.topic.length;
      if (message.qos === 0) continue;
      const failure = this.#terms?.version === 5 && failures?.get(at);
      if (!failure) acks.push(...encodeAck(message.qos === 1 ? "puback" : "pubrec", message.id));
      else {
        flush();
        const reasonCode = REFUSAL_REASONS[failure.code] ?? REASONS.badPayload;
        this.#sendWithWords({ cmd: "puback", messageId: message.id, reasonCode }, failure.message);
      }
    }
    flush();
    this.excuse(now);
    this.#read();
  }

  /** Its login has ended. Nothing that it holds is stored, or acknowledged. */
  revoke({ message }: Failure): void {
    this.#sayClosing(REASONS.notAuthorized, message);
    this.#stopDecoding();
    this.#messages.length = 0;
    this.#messageBytes = 0;
  }

  /** Closes a peer that is too far ahead of storage. */
  overflow(): void {
    const message =
      "The device sent more than could be held until it is stored, and was disconnected. " +
      "Use QoS 1, and limit the messages in flight.";
    if (!this.#takesBytes) return;
    if (this.#phase === "open") this.#hold(refusedMessage(REASONS.quotaExceeded, message));
    this.close(REASONS.quotaExceeded, message);
  }

  /** Takes no more bytes, and closes once the packets that it has are answered. */
  finish(): void {
    this.#takesBytes = false;
    this.#read();
  }

  /** Closes at once, and says why if the protocol has a way. */
  close(reason: number, words: string): void {
    this.#sayClosing(reason, words);
    if (this.#phase === "open") this.finish();
    else this.#stopDecoding();
  }

  #sayClosing(reasonCode: number, words: string): void {
    const is5 = this.#terms?.version === 5;
    if (this.#phase === "new" || this.#phase === "logging-in") {
      const returnCode = RETURN_CODES[reasonCode];
      const connack = { cmd: "connack", sessionPresent: false, reasonCode, returnCode } as const;
      if (is5 || returnCode !== undefined) this.#sendWithWords(connack, words);
    } else if (is5) this.#sendWithWords({ cmd: "disconnect", reasonCode }, words);
    this.#isClosed = true;
  }

  #stopDecoding(): void {
    this.#phase = "over";
    this.#takesBytes = false;
    this.#inbox.take(this.#inbox.length);
  }

  /** What a device that has logged in did wrong is listed, as its messages' faults are. */
  #refuse({ reason, message }: Violation): void {
    if (this.#phase === "open") this.#hold(refusedMessage(reason, message));
    this.#sayClosing(reason, message);
    this.#stopDecoding();
  }

  #read(): void {
    try {
      while ((this.#phase === "new" || this.#phase === "open") && this.#hasRoom) {
        if (this.#readNext()) continue;
        if (!this.#takesBytes) this.#stopDecoding();
        return;
      }
    } catch (error) {
      if (!(error instanceof Violation)) throw error;
      this.#refuse(error);
    }
  }

  /** Gives whether there was enough to go on. */
  #readNext(): boolean {
    if (this.#skipping) {
      this.#skipping.bytes -= this.#inbox.take(this.#skipping.bytes).length;
      if (this.#skipping.bytes > 0) return false;
      this.#hold(this.#skipping.message);
      this.#skipping = null;
    }
    const header = this.#inbox.header();
    if (!header) return false;
    const isNew = this.#phase === "new";
    if (isNew !== (header.type === CONNECT)) {
      throw new Violation(
        REASONS.protocolError,
        "A CONNECT must be the first packet, and no other.",
      );
    }
    const bytesMax = isNew ? MQTT_CONNECT_BYTES_MAX : READINGS_BYTES_MAX;
    if (header.bytes > bytesMax) return this.#skip(header, bytesMax);
    if (this.#inbox.length < header.bytes) return false;
    this.#handle(decodePacket(this.#inbox.take(header.bytes), this.#terms?.version));
    return true;
  }

  /** MQTT 3 cannot be told the limit, and would send the same message at each reconnection. */
  #skip({ type, qos, headerBytes, bytes }: Header, bytesMax: number): boolean {
    const cause = `A packet has ${bytes} bytes, and the most is ${bytesMax}. Send less at a time.`;
    if (type !== PUBLISH || qos > 2 || this.#terms?.version === 5 || bytes > BODY_BYTES_MAX) {
      throw new Violation(REASONS.tooLarge, cause);
    }
    if (this.#inbox.length < PUBLISH_HEAD_BYTES) return false;
    const head = this.#inbox.take(PUBLISH_HEAD_BYTES);
    const id = head.readUInt16BE(headerBytes + 2 + head.readUInt16BE(headerBytes));
    const message = { ...refusedMessage(REASONS.tooLarge, cause), qos, id };
    this.#skipping = { bytes: bytes - head.length, message };
    return true;
  }

  #handle(packet: Packet): void {
    if (packet.messageId !== undefined && packet.messageId < 1) {
      throw new Violation(REASONS.malformed, "A packet lacks its identifier.");
    }
    const { cmd, messageId } = packet;
    if (cmd === "publish") this.#publish(packet);
    else if (cmd === "connect") this.#connect(packet);
    else if (cmd === "disconnect") this.#stopDecoding();
    else if (cmd === "pubrel") this.#send({ cmd: "pubcomp", messageId });
    else if (cmd === "pingreq") this.#answer({ cmd: "pingresp" });
    else if (cmd === "subscribe" && packet.subscriptions.length > 0) {
      const code = this.#terms?.version === 5 ? REASONS.notImplemented : 0x80;
      this.#answer({ cmd: "suback", messageId, granted: packet.subscriptions.map(() => code) });
    } else if (cmd === "unsubscribe" && packet.unsubscriptions.length > 0) {
      const granted = packet.unsubscriptions.map(() => REASONS.noSubscription);
      this.#answer({ cmd: "unsuback", messageId, granted });
    } else
      throw new Violation(REASONS.protocolError, `This ${cmd.toUpperCase()} has no place here.`);
  }

  #connect(packet: IConnectPacket): void {
    const { protocolVersion: version = 4, username, password, properties = {} } = packet;
    if (packet.clientId === "") this.#assignedId = crypto.randomUUID();
    const clientId = this.#assignedId ?? packet.clientId;
    const takesWords = properties.requestProblemInformation !== false;
    this.#terms = {
      version,
      clientId,
      keepAliveMs: 1000 * (packet.keepalive ?? 0),
      wordsBytesMax: takesWords ? Number(properties.maximumPacketSize ?? READINGS_BYTES_MAX) : 0,
    };
    const wantsSession = version < 5 && !packet.clean;
    if (clientId.length > NAME_CHARACTERS_MAX || (this.#assignedId && wantsSession)) {
      const cause = `A client identifier has 1 to ${NAME_CHARACTERS_MAX} characters.`;
      throw new Violation(REASONS.badClientId, cause);
    }
    if (properties.authenticationMethod !== undefined) {
      throw new Violation(REASONS.badAuthenticationMethod, "Log in with a user and a password.");
    }
    if (version === 5 && packet.will) {
      throw new Violation(REASONS.notImplemented, "Wills are not supported. Connect without one.");
    }
    const secret = password?.toString();
    if (!secret) {
      const cause = "Give a user and its password, or a token as the password of an empty user.";
      throw new Violation(REASONS.notAuthorized, cause);
    }
    this.#login = username ? { user: username, password: secret } : { token: secret };
    this.#phase = "logging-in";
  }

  #publish({ topic, payload, qos, retain, messageId = 0, properties }: IPublishPacket): void {
    if (properties?.topicAlias !== undefined) {
      throw new Violation(REASONS.badTopicAlias, "Topic aliases are not supported.");
    }
    if (topic === "" || /[#+\0]/.test(topic)) {
      throw new Violation(REASONS.badTopic, "A topic must not be empty or have a wildcard.");
    }
    if (this.#terms?.version === 5) {
      if (retain) throw new Violation(REASONS.noRetain, "Retained messages are not supported.");
      if (qos === 2) throw new Violation(REASONS.badQos, "QoS 2 is not supported. Use QoS 1.");
    }
    // A copy, since a slice would keep all that arrived with it in memory. Only the topic's start is read.
    const own = new Uint8Array(payload as Buffer);
    this.#hold({ topic: topic.slice(0, NAME_CHARACTERS_MAX), payload: own, qos, id: messageId });
  }

  #hold(message: Held): void {
    this.#messages.push(message);
    this.#messageBytes += weightOf(message) + message.topic.length;
  }

  #answer(packet: Packet): void {
    const second = Math.floor(this.#heardAt / 1000);
    if (second !== this.#questions.second) this.#questions = { second, count: 0 };
    if (++this.#questions.count > QUESTIONS_PER_SECOND_MAX) {
      throw new Violation(REASONS.rateTooHigh, "There are too many pings or subscriptions.");
    }
    this.#send(packet);
  }

  #emit(bytes: Uint8Array): void {
    if (!this.#isClosed && bytes.length > 0) this.#output.push(bytes);
  }

  #send(packet: Packet): void {
    this.#emit(encodePacket(packet, this.#terms?.version ?? 4));
  }

  #sendWithWords(packet: Packet, words: string): void {
    const properties = { reasonString: words.slice(0, REASON_CHARACTERS_MAX) };
    const bytes = encodePacket({ ...packet, properties } as Packet, this.#terms?.version ?? 4);
    if (bytes.length <= (this.#terms?.wordsBytesMax ?? 0)) this.#emit(bytes);
    else this.#send(packet);
  }
}

function refusedMessage(reason: number, message: string): Held {
  const isSize = reason === REASONS.tooLarge || reason === REASONS.quotaExceeded;
  const refusal: Failure = { code: isSize ? "TOO_LARGE" : "INVALID_REQUEST", message };
  return { topic: "", payload: NO_BYTES, refusal, qos: 0, id: 0 };
}
