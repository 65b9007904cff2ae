import type { Deletion, DeletionClause } from "../core/deletion.ts";
import { fail } from "../core/errors.ts";
import type { Message, PollReply } from "../core/message.ts";
import type { StoredRange } from "../core/time.ts";
import { decodeTablet, readFrames } from "./tablet/binary.ts";
import { type JsonOptions, tabletJson, valueJson } from "./tablet/json.ts";
import { padded } from "./tablet/layout.ts";
import { encodeUtf8, readUtf8 } from "./utf8.ts";

/** The content type of a binary write, which is frames end to end, and of a binary poll reply. */
export const BINARY_TYPE = "application/vnd.headrace.v1";

/** "HP", read as a little-endian integer. */
const POLL_MAGIC = 0x5048;
const POLL_VERSION = 1;
const POLL_PREFIX_BYTES = 8;

/** A message in a binary reply's index, where each frame stands as its length. */
type IndexedMessage = Omit<Message, "frames"> & { readonly frames: readonly number[] };

function rangeJson({ start, end }: StoredRange, options: JsonOptions): string {
  const time = (text: string): string => valueJson("TIMESTAMP", BigInt(text), options);
  return `{"start":${time(start)},"end":${time(end)}}`;
}

/** Leaves out a clause that wants two values of one tag: it selects nothing, and objects cannot say so. */
export function clausesWithTagObjects(
  clauses: readonly DeletionClause[],
): { tags: Record<string, string | null>; range: StoredRange }[] {
  return clauses.flatMap(({ tags: pairs, range }) => {
    const tags = Object.fromEntries(pairs);
    return pairs.every(([name, value]) => tags[name] === value) ? [{ tags, range }] : [];
  });
}

function deletionJson(deletion: Deletion, options: JsonOptions): string {
  if (deletion.model === "tree") {
    const patterns = JSON.stringify(deletion.patterns);
    return `{"model":"tree","patterns":${patterns},"range":${rangeJson(deletion.range, options)}}`;
  }
  const { clauses, ...target } = deletion;
  const spelled = clausesWithTagObjects(clauses).map(({ tags, range }) => {
    return `{"tags":${JSON.stringify(tags)},"range":${rangeJson(range, options)}}`;
  });
  return withMembers(target, `"clauses":[${spelled.join(",")}]`);
}

/** The JSON of `object`, which is not empty, followed by members that are JSON already. */
function withMembers(object: object, members: string): string {
  return `${JSON.stringify(object).slice(0, -1)},${members}}`;
}

function envelopeOf({
  id,
  region,
  firstIndex,
  lastIndex,
  version,
  attempt,
}: Message): Omit<Message, "frames"> {
  return { id, region, firstIndex, lastIndex, version, attempt };
}

export function messageJson(message: Message, options: JsonOptions): string {
  const envelope = envelopeOf(message);
  if (message.file) return JSON.stringify({ ...envelope, file: message.file });
  const tablets = message.frames
    .flatMap((bytes) => readFrames(bytes))
    .map((frame) => tabletJson(decodeTablet(frame), options));
  const deletion = message.delete ? `,"delete":${deletionJson(message.delete, options)}` : "";
  return withMembers(envelope, `"tablets":[${tablets.join(",")}]${deletion}`);
}

export function pollJson({ messages, done }: PollReply, options: JsonOptions): string {
  const spelled = messages.map((message) => messageJson(message, options));
  return `{"messages":[${spelled.join(",")}],"done":${done}}`;
}

/** A JSON index of the messages, then their frames just as the log holds them. */
export function encodePoll({ messages, done }: PollReply): Uint8Array {
  const indexed = messages.map(
    (message): IndexedMessage => ({
      ...envelopeOf(message),
      frames: message.frames.map((frame) => frame.length),
      delete: message.delete,
      file: message.file,
    }),
  );
  const index = encodeUtf8(JSON.stringify(indexed));
  const frames = messages.flatMap((message) => message.frames);
  let at = POLL_PREFIX_BYTES + padded(index.length);
  const bytes = new Uint8Array(frames.reduce((size, frame) => size + frame.length, at));
  const view = new DataView(bytes.buffer);
  view.setUint16(0, POLL_MAGIC, true);
  view.setUint8(2, POLL_VERSION);
  view.setUint8(3, done ? 1 : 0);
  view.setUint32(4, index.length, true);
  bytes.set(index, POLL_PREFIX_BYTES);
  for (const frame of frames) {
    bytes.set(frame, at);
    at += frame.length;
  }
  return bytes;
}

function malformed(cause: string): never {
  fail("INVALID_REQUEST", `The binary poll reply is malformed: ${cause}.`);
}

function readIndex(bytes: Uint8Array, end: number): IndexedMessage[] {
  try {
    const index: IndexedMessage[] = JSON.parse(readUtf8(bytes, POLL_PREFIX_BYTES, end) ?? "");
    const isLength = (length: number): boolean => Number.isInteger(length) && length > 0;
    if (index.every((message) => message.frames.every(isLength))) return index;
  } catch {
    // Whatever is wrong with the index, the answer is the one below.
  }
  malformed("its index is not a list of messages");
}

/** The frames are views of `bytes`. */
export function decodePoll(bytes: Uint8Array): PollReply {
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  if (bytes.length < POLL_PREFIX_BYTES || view.getUint16(0, true) !== POLL_MAGIC) {
    malformed('it does not start with "HP"');
  }
  if (bytes[2] !== POLL_VERSION) {
    fail("NOT_SUPPORTED", `The poll reply is of version ${bytes[2]}. Upgrade the client.`);
  }
  const indexEnd = POLL_PREFIX_BYTES + view.getUint32(4, true);
  if (indexEnd > bytes.length) malformed("its index is cut off");
  let at = padded(indexEnd);
  const messages = readIndex(bytes, indexEnd).map((message) => {
    const frames = message.frames.map((length) => {
      at += length;
      return bytes.subarray(at - length, at);
    });
    return { ...message, frames };
  });
  if (at !== bytes.length) malformed(`it has ${bytes.length} bytes, and its index says ${at}`);
  return { messages, done: bytes[3] === 1 };
}
