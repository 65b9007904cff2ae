/** The bodies that IoTDB's Java consumers send with `pipeSubscribe`. */
import { fail } from "../../../core/errors.ts";
import { type Pairs, PipeReader } from "../pipe/reader.ts";

export const REQUEST = {
  handshake: 0,
  heartbeat: 1,
  poll: 2,
  commit: 3,
  close: 4,
  subscribe: 5,
  unsubscribe: 6,
  seek: 7,
};
const POLL = { messages: 0, file: 1, tablets: 2 };
const SEEK: Partial<Record<number, "earliest" | "latest">> = { 1: "earliest", 2: "latest" };
/** Since 2.0.12 a context starts with this. Before, it starts with the high byte of a small number. */
export const CONTEXT_VERSION = 2;

/** What a consumer gives back to name a message. */
export interface Context {
  readonly topic: string;
  readonly group: string;
  /** In place of IoTDB's count of restarts: tells one connection's numbers from another's. */
  readonly connection: number;
  readonly number: number;
  /** The message's id, for which only the newer form has room. */
  readonly id: string | null;
}

export type ConsumerRequest =
  | { kind: "handshake"; attributes: Partial<Pairs> }
  | { kind: "heartbeat" | "close" }
  | { kind: "subscribe" | "unsubscribe"; topics: string[] }
  | { kind: "poll"; topics: string[]; timeoutMs: number; bytesMax: number; hasIds: boolean }
  | { kind: "more"; context: Context; offset: number; bytesMax: number }
  | { kind: "commit"; contexts: Context[]; isNack: boolean }
  | { kind: "seek"; topic: string; to: "earliest" | "latest" };

function readNames(from: PipeReader): string[] {
  return from.list(Math.max(0, from.i32()), () => {
    // The kind of object, which is always a string.
    from.u8();
    return from.text();
  });
}

function readContext(from: PipeReader): Context {
  const hasId = from.buffer[from.at] === CONTEXT_VERSION;
  // The version, and the node.
  from.take(hasId ? 5 : 4);
  const named = {
    connection: from.i32(),
    topic: from.text(),
    group: from.text(),
    number: Number(from.i64()),
  };
  if (!hasId) return { ...named, id: null };
  from.i64();
  const id = from.text();
  from.i64();
  if (from.flag()) from.refuse("names a message that did not come from here");
  return { ...named, id };
}

function readPoll(from: PipeReader): ConsumerRequest {
  const kind = from.i16();
  if (kind === POLL.messages) {
    const topics = readNames(from);
    const [timeoutMs, bytesMax] = [Number(from.i64()), Number(from.i64())];
    return { kind: "poll", topics, timeoutMs, bytesMax, hasIds: from.remaining > 0 };
  }
  if (kind !== POLL.file && kind !== POLL.tablets) from.refuse("polls for an unknown thing");
  const context = readContext(from);
  const offset = kind === POLL.file ? from.offset() : from.i32();
  from.i64();
  return { kind: "more", context, offset, bytesMax: Number(from.i64()) };
}

export function readConsumerRequest(
  type: number,
  body: Uint8Array = new Uint8Array(0),
): ConsumerRequest {
  const from = new PipeReader(body, "the consumer's request");
  switch (type) {
    case REQUEST.handshake:
      return { kind: "handshake", attributes: from.pairs() };
    case REQUEST.heartbeat:
      return { kind: "heartbeat" };
    case REQUEST.poll:
      return readPoll(from);
    case REQUEST.commit:
      return { kind: "commit", contexts: from.items(() => readContext(from)), isNack: from.flag() };
    case REQUEST.close:
      return { kind: "close" };
    case REQUEST.subscribe:
      return { kind: "subscribe", topics: readNames(from) };
    case REQUEST.unsubscribe:
      return { kind: "unsubscribe", topics: readNames(from) };
    case REQUEST.seek:
      return {
        kind: "seek",
        topic: from.text(),
        to:
          SEEK[from.i16()] ??
          fail(
            "NOT_SUPPORTED",
            "A consumer can seek to the beginning or the end. The HTTP API has other targets.",
          ),
      };
    default:
      return fail("NOT_SUPPORTED", `A consumer's request of type ${type} is unknown.`);
  }
}
