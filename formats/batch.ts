import { z } from "zod";
import type { AuthChange } from "../core/auth/change.ts";
import type { Change } from "../core/catalog/schema.ts";
import { fail, quoted } from "../core/errors.ts";
import { MIB, REGIONS_PER_DATABASE_MAX } from "../core/limits.ts";
import type { Origin, TabletFrame } from "../core/log-entry.ts";
import type { Acknowledgement, Mark } from "../core/replication/marks.ts";
import type { Stamp } from "../core/stamp.ts";
import { PRECISIONS, type Precision } from "../core/time.ts";
import { CHANGE, STAMP } from "./change.ts";
import { parseJson } from "./json/parse.ts";
import { encodeWrites, withStamps } from "./stamps/frames.ts";
import { readFrames } from "./tablet/binary.ts";
import { padded } from "./tablet/layout.ts";
import { joinBytes } from "./text/pieces.ts";

// What one deployment sends another. Little-endian:
//   0  "HRB"
//   3  u8   format version
//   4  u32  length of the JSON part
//   8  JSON {precision, stream, nonce?, sending?, events: [{position, origin, ..., change | frames}]},
//      padded to 8 bytes
// Then the stamps of all the tablets (stamps/frames.ts), `stampBytes` long and padded likewise, and
// the inserts' tablets as they stand in the log. `frames` says how many each event has.
// What has no stamp, as all has in format 1, is stamped where it arrives. Format 3 only added
// kinds of change and members of them, which a receiver of format 2 would park or overlook.

export const BATCH_TYPE = "application/vnd.headrace.batch";
/** How many calls deep the sender is. Cloudflare goes on counting from one Worker to the next. */
export const DEPTH_HEADER = "Headrace-Call-Depth";

const MAGIC = [0x48, 0x52, 0x42];
const FORMAT_VERSION = 3;
const FIXED_BYTES = 8;

/** Each event takes the receiver a few of the 10,000 calls that one request may make. */
const EVENTS_MAX = 1000;
/** Checking a change takes many times its size in memory. */
const JSON_BYTES_MAX = 4 * MIB;
/** An origin is stored with every log entry and file. No chain of deployments is this long. */
const HOPS_MAX = 64;
/** Checking one takes a call. A database here may be several at the receiver. */
const MARKS_MAX = 8 * REGIONS_PER_DATABASE_MAX;

export type ReplicatedEvent = {
  readonly position: string;
  readonly origin: Origin;
  readonly version?: number;
  readonly stamp?: Stamp;
  readonly isReturned?: true;
} & (
  | { readonly type: "insert"; readonly frames: readonly TabletFrame[] }
  | { readonly type: "change"; readonly change: Change | AuthChange }
);

/** What a batch says of its sender, by which either side learns that it is a copy. */
export interface Sending {
  readonly sender: string;
  /** The id under which the receiver last answered. */
  readonly receiver?: string;
  /** The pipe's id. */
  readonly pipe: string;
  readonly marks: readonly Mark[];
  /** All that the sender's log has up to this index was in earlier batches. */
  readonly progress: number;
  /** No event of the stream has had a later position. */
  readonly last: string;
  /** Asks that all the marks be checked now. */
  readonly checks: boolean;
}

export interface ReplicatedBatch {
  readonly precision: Precision;
  readonly stream: string;
  readonly nonce?: string;
  readonly sending?: Sending;
  readonly events: readonly ReplicatedEvent[];
}

/** The receiver stores these, so they are short. */
const LABEL = z.string().min(1).max(512);

const CHECKPOINT = z.object({ position: LABEL, progress: z.int() });
const MANIFEST = z.object({
  precision: z.enum(PRECISIONS),
  stream: LABEL,
  nonce: LABEL.optional(),
  sending: z
    .object({
      sender: LABEL,
      receiver: LABEL.optional(),
      pipe: z.string().max(64),
      marks: z
        .array(z.object({ store: LABEL, sender: LABEL, position: LABEL, first: CHECKPOINT }))
        .max(MARKS_MAX),
      progress: z.int(),
      last: LABEL,
      checks: z.boolean(),
    })
    .optional(),
  stampBytes: z.int().nonnegative().default(0),
  events: z.array(
    z.object({
      position: LABEL,
      origin: z
        .array(z.object({ deployment: LABEL, pipe: LABEL, unstamped: z.literal(true).optional() }))
        .min(1)
        .max(HOPS_MAX),
      version: z.int().nonnegative().optional(),
      stamp: STAMP.optional(),
      isReturned: z.literal(true).optional(),
      frames: z.int().nonnegative().default(0),
      change: CHANGE.optional(),
    }),
  ),
});

export function encodeBatch({
  precision,
  stream,
  nonce,
  sending,
  events,
}: ReplicatedBatch): Uint8Array {
  const listed = events.map((event) => {
    const { position, origin, version, stamp, isReturned } = event;
    return event.type === "insert"
      ? { position, origin, isReturned, frames: event.frames.length }
      : { position, origin, isReturned, version, stamp, change: event.change };
  });
  const frames = events.flatMap((event) => (event.type === "insert" ? event.frames : []));
  const stamps = encodeWrites(frames);
  const manifest = { precision, stream, nonce, sending, stampBytes: stamps.length, events: listed };
  const json = new TextEncoder().encode(JSON.stringify(manifest));
  const stampsStart = FIXED_BYTES + padded(json.length);
  const head = new Uint8Array(stampsStart + padded(stamps.length));
  head.set([...MAGIC, FORMAT_VERSION]);
  new DataView(head.buffer).setUint32(4, json.length, true);
  head.set(json, FIXED_BYTES);
  head.set(stamps, stampsStart);
  return joinBytes([head, ...frames.map(({ bytes }) => bytes)]);
}

function malformed(cause: string): never {
  fail("INVALID_REQUEST", `The batch is malformed: ${cause}.`);
}

function tooLarge(excess: string): never {
  fail("TOO_LARGE", `The batch has over ${excess}. Send it in parts.`);
}

function readManifest(json: Uint8Array): z.infer<typeof MANIFEST> {
  if (json.length > JSON_BYTES_MAX) tooLarge(`${JSON_BYTES_MAX / MIB} MiB of changes`);
  const { data, error } = MANIFEST.safeParse(parseJson(json));
  if (error) malformed(`at ${quoted(error.issues[0].path.join("."))}: ${error.issues[0].message}`);
  if (data.events.length > EVENTS_MAX) tooLarge(`${EVENTS_MAX} events`);
  return data;
}

/** Checks all of a batch from outside but the values in its frames, which is for `checkFrame`. */
export function decodeBatch(bytes: Uint8Array): ReplicatedBatch {
  if (bytes.length < FIXED_BYTES || MAGIC.some((byte, at) => bytes[at] !== byte)) {
    malformed('it does not start with "HRB"');
  }
  if (bytes[3] === 0 || bytes[3] > FORMAT_VERSION) {
    fail(
      "NOT_SUPPORTED",
      `The batch has format ${bytes[3]}, and this deployment reads format ${FORMAT_VERSION}. Upgrade it.`,
    );
  }
  const jsonBytes = new DataView(bytes.buffer, bytes.byteOffset).getUint32(4, true);
  const stampsStart = FIXED_BYTES + padded(jsonBytes);
  if (stampsStart > bytes.length) malformed("it is cut off");
  const { stampBytes, ...manifest } = readManifest(
    bytes.subarray(FIXED_BYTES, FIXED_BYTES + jsonBytes),
  );
  if (stampsStart + padded(stampBytes) > bytes.length) malformed("it is cut off");
  const frames = withStamps(
    readFrames(bytes.subarray(stampsStart + padded(stampBytes))),
    bytes.subarray(stampsStart, stampsStart + stampBytes),
  );
  let taken = 0;
  const events = manifest.events.map(({ frames: count, change, ...event }, at): ReplicatedEvent => {
    // The receiver would take such an event for a repeat, and pass over it without a word.
    if (at > 0 && event.position <= manifest.events[at - 1].position) {
      malformed(`the position of event ${at} does not rise`);
    }
    if (change) return { ...event, type: "change", change };
    taken += count;
    return { ...event, type: "insert", frames: frames.slice(taken - count, taken) };
  });
  if (taken !== frames.length) malformed(`it lists ${taken} tablets and holds ${frames.length}`);
  return { ...manifest, events };
}

const ACKNOWLEDGEMENT = z.object({
  events: z.int(),
  reached: z.record(LABEL, z.int().nonnegative()).default({}),
  superseded: z.int().nonnegative().default(0),
  converted: z.string().optional(),
  dropped: z.array(LABEL).optional(),
  receiver: z.object({ id: LABEL, formerIds: z.array(LABEL) }).optional(),
  gap: z.object({ since: CHECKPOINT, stores: z.array(LABEL) }).optional(),
  forked: z.literal(true).optional(),
  senderRegions: z.array(LABEL).optional(),
});

/** Null unless it is a deployment's answer to a batch of `count` events. */
export function readAcknowledgement(answer: unknown, count: number): Acknowledgement | null {
  const { data } = ACKNOWLEDGEMENT.safeParse(answer);
  return data && (data.events === count || data.gap || data.forked) ? data : null;
}
