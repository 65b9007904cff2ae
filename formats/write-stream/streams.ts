/**
 * The write streams of one hub. Each message is answered once, in the order of arrival, and as
 * stored only when it is durable. Nothing else is promised, so a hub may be killed at any moment: a
 * device sends again what has had no answer, and the regions know its sequences.
 *
 * A Worker cannot leave a WebSocket unread. So a device must keep within a window of unanswered
 * messages. One that does not, or that breaks the protocol, gets the answers to what came before,
 * then an error, and is closed.
 */
import { fail, HeadraceError } from "../../core/errors.ts";
import {
  KIB,
  MIB,
  OUTAGE_MS_MAX,
  WRITE_HUB_BYTES_MAX,
  WRITE_MESSAGE_BYTES_MAX,
  WRITE_WINDOW_BYTES,
  WRITE_WINDOW_MESSAGES,
} from "../../core/limits.ts";
import {
  BATCH_BYTES,
  errorOf,
  type Failure,
  failureOf,
  type Origin,
  type Publish,
  type Verdict,
  weightOf,
} from "../gather/contract.ts";
import { Gatherer, type Source } from "../gather/gatherer.ts";
import { errorJson } from "../json/error.ts";
import type { PlainOptions } from "../readings/json.ts";
import { encodeUtf8 } from "../utf8.ts";
import type { WriteMessage } from "../write-body.ts";
import { type Answer, decodeWriteFrame } from "./frames.ts";

/** Streams that hold more than this get only half of the hub's room, so they cannot crowd out the rest. */
const SMALL_BYTES = 4 * KIB;
const NO_BYTES = new Uint8Array(0);
const CLOSE = { policyViolation: 1008, tryAgainLater: 1013 };

const TOO_LARGE: Failure = {
  code: "TOO_LARGE",
  message: `A message of a stream has at most ${WRITE_MESSAGE_BYTES_MAX / MIB} MiB. Send less at a time, or POST it to /v1/write.`,
};

/** What is settled when a stream opens. Plain data. */
export interface StreamTerms extends Origin, PlainOptions {
  readonly producer: string;
}

/** All else that there is to a stream with no unanswered message. Plain data. */
export interface RestingStream {
  readonly lastSequence: number;
}

export interface StreamSocket {
  send(text: string): void;
  close(code?: number): void;
  /** Told whenever the stream comes to rest, and with null when it stops resting. */
  save(resting: RestingStream | null): void;
}

/** What the streams of a hub share. */
interface Commons {
  readonly gatherer: Gatherer<WriteMessage>;
  /** Notes how much they hold, and tells whether the isolate has room for that. */
  hasRoom(bytes: number): boolean;
  heldBytes: number;
}

export class WriteStream implements Source<WriteMessage> {
  readonly ticket: string;
  readonly clientId: string;
  readonly address: string | null;
  /** The last has no sequence if it stands for the fault that ends the stream. */
  readonly messages: WriteMessage[] = [];
  readonly #terms: StreamTerms;
  readonly #socket: StreamSocket;
  readonly #commons: Commons;
  #lastSequence: number;
  #payloadBytes = 0;
  #takesMessages = true;
  #isOpen = true;

  constructor(socket: StreamSocket, terms: StreamTerms, commons: Commons, resting?: RestingStream) {
    ({ ticket: this.ticket, clientId: this.clientId, address: this.address } = terms);
    this.#terms = terms;
    this.#socket = socket;
    this.#commons = commons;
    this.#lastSequence = resting?.lastSequence ?? -1;
    commons.gatherer.pace.connections++;
    if (resting) return;
    this.#rest();
    this.#answer({
      type: "ready",
      producer: terms.producer,
      messageBytes: WRITE_MESSAGE_BYTES_MAX,
      windowMessages: WRITE_WINDOW_MESSAGES,
      windowBytes: WRITE_WINDOW_BYTES,
    });
  }

  get isFull(): boolean {
    return (
      2 * this.messages.length >= WRITE_WINDOW_MESSAGES || this.#payloadBytes >= BATCH_BYTES / 4
    );
  }

  receive(data: string | ArrayBuffer): void {
    if (!this.#takesMessages) return;
    if (this.messages.length === 0) this.#socket.save(null);
    let message: WriteMessage;
    try {
      message = this.#read(data);
    } catch (error) {
      if (!(error instanceof HeadraceError)) throw error;
      this.#takesMessages = false;
      message = { payload: NO_BYTES, isBinary: false, refusal: failureOf(error) };
    }
    this.messages.push(message);
    this.#count(message, 1);
    this.#commons.gatherer.offer(this);
  }

  /** The peer has gone. What it has sent is still stored. */
  end(): void {
    this.#close();
  }

  patienceMs({ code }: Failure): number {
    return code === "CREDENTIALS_WRONG" ? 0 : OUTAGE_MS_MAX;
  }

  settle(count: number, { failure, refused = [], stored = [] }: Verdict): void {
    const settled = this.messages.splice(0, failure ? this.messages.length : count);
    for (const message of settled) this.#count(message, -1);
    this.#commons.hasRoom(this.#commons.heldBytes);
    if (failure) {
      this.#fail(failure);
      return;
    }
    // Saved first: a peer that hears its answer may find this hub gone the next moment.
    if (this.messages.length === 0 && this.#takesMessages) this.#rest();
    const refusals = new Map(refused.map((it) => [it.at, it]));
    for (const [at, { sequence }] of settled.entries()) {
      const [written, refusal] = [stored[at], refusals.get(at) as Failure];
      if (sequence === undefined) this.#fail(refusal);
      else if (written) this.#answer({ type: "stored", sequence, ...written });
      else this.#answer({ type: "refused", sequence, error: errorJson(errorOf(refusal)) });
    }
    this.#commons.gatherer.offer(this);
  }

  #read(data: string | ArrayBuffer): WriteMessage {
    const { sequence, body } = decodeWriteFrame(data, this.#lastSequence);
    this.#lastSequence = sequence;
    const isBinary = typeof body !== "string";
    const bytes = isBinary || body.length > WRITE_MESSAGE_BYTES_MAX ? body : encodeUtf8(body);
    const fits = typeof bytes !== "string" && bytes.length <= WRITE_MESSAGE_BYTES_MAX;
    const payload = fits ? bytes : NO_BYTES;
    this.#requireRoom(payload.length);
    const { producer, strings, aligned } = this.#terms;
    const refusal = fits ? undefined : TOO_LARGE;
    return {
      payload,
      isBinary,
      strings,
      aligned,
      receivedAt: Date.now(),
      producer,
      sequence,
      refusal,
    };
  }

  #requireRoom(bytes: number): void {
    const own = this.#payloadBytes + bytes;
    if (this.messages.length >= WRITE_WINDOW_MESSAGES || own > WRITE_WINDOW_BYTES) {
      fail(
        "OVERLOADED",
        `A stream may have ${WRITE_WINDOW_MESSAGES} messages and ${WRITE_WINDOW_BYTES / MIB} MiB ` +
          "unanswered. Connect again, send what has had no answer, and wait for answers before going further.",
      );
    }
    const room = own > SMALL_BYTES ? WRITE_HUB_BYTES_MAX / 2 : WRITE_HUB_BYTES_MAX;
    const all = this.#commons.heldBytes + bytes;
    if (all <= room && (this.#commons.hasRoom(all) || own <= SMALL_BYTES)) return;
    fail(
      "OVERLOADED",
      "Too much waits to be stored. Connect again shortly, and send what has had no answer.",
    );
  }

  #count(message: WriteMessage, sign: 1 | -1): void {
    this.#payloadBytes += sign * message.payload.length;
    this.#commons.heldBytes += sign * weightOf(message);
  }

  #rest(): void {
    this.#socket.save({ lastSequence: this.#lastSequence });
  }

  #answer(answer: Answer): void {
    if (this.#isOpen) this.#socket.send(JSON.stringify(answer));
  }

  #fail(failure: Failure): void {
    const error = errorJson(errorOf(failure));
    this.#answer({ type: "error", error });
    const isOwnFault = error.code === "INVALID_REQUEST" || error.code === "CREDENTIALS_WRONG";
    this.#close(isOwnFault ? CLOSE.policyViolation : CLOSE.tryAgainLater);
  }

  #close(code?: number): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.#takesMessages = false;
    this.#commons.gatherer.pace.connections--;
    this.#socket.close(code);
  }
}

export class WriteStreams {
  readonly #commons: Commons;

  constructor(publish: Publish<WriteMessage>, gatherMs: number, hasRoom: Commons["hasRoom"]) {
    this.#commons = { gatherer: new Gatherer(publish), hasRoom, heldBytes: 0 };
    this.#commons.gatherer.pace.gatherMs = gatherMs;
  }

  /** With `resting`, it is one that an earlier life of the hub has saved. */
  open(socket: StreamSocket, terms: StreamTerms, resting?: RestingStream): WriteStream {
    return new WriteStream(socket, terms, this.#commons, resting);
  }
}
