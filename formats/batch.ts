import { z } from "zod";
import type { AuthChange } from "../core/auth/change.ts";
import type { Change } from "../core/catalog/schema.ts";
import { fail, quoted } from "../core/errors.ts";
import { MIB, REGIONS_PER_DATABASE_MAX } from "../core/limits.ts";
import type { Origin, TabletFrame } from "../core/log/entry.ts";
import { PRECISIONS, type Precision } from "../core/time.ts";
import { CHANGE } from "./change.ts";
import { parseJson } from "./json/parse.ts";
import { readFrames } from "./tablet/binary.ts";
import { padded } from "./tablet/layout.ts";

// What one deployment sends another. Little-endian:
//   0  "HRB"
//   3  u8   format version
//   4  u32  length of the JSON part
//   8  JSON {precision, stream, events: [{position, origin, version?, ends?, change | frames}]},
//      padded to 8 bytes
// Then the inserts' tablets as they stand in the log. `frames` says how many each event has.

export const BATCH_TYPE = "application/vnd.headrace.batch";

const MAGIC = [0x48, 0x52, 0x42];
const FORMAT_VERSION = 1;
const FIXED_BYTES = 8;

/** Each event takes the receiver a few of the 10,000 calls that one request may make. */
const EVENTS_MAX = 1000;
/** Checking a change takes many times its size in memory. */
const JSON_BYTES_MAX = 4 * MIB;
/** An origin is stored with every log entry and file. No chain of deployments is this long. */
const HOPS_MAX = 64;

export type ReplicatedEvent = {
  readonly position: string;
  readonly origin: Origin;
  readonly version?: number;
  readonly ends?: readonly string[];
} & (
  | { readonly type: "insert"; readonly frames: readonly TabletFrame[] }
  | { readonly type: "change"; readonly change: Change | AuthChange }
);

export interface ReplicatedBatch {
  readonly precision: Precision;
  readonly stream: string;
  readonly events: readonly ReplicatedEvent[];
}

/** The receiver stores these, so they are short. */
const LABEL = z.string().min(1).max(512);

const MANIFEST = z.object({
  precision: z.enum(PRECISIONS),
  stream: LABEL,
  events: z.array(
    z.object({
      position: LABEL,
      origin: z
        .array(z.object({ deployment: LABEL, pipe: LABEL }))
        .min(1)
        .max(HOPS_MAX),
      version: z.int().nonnegative().optional(),
      ends: z.array(LABEL).max(REGIONS_PER_DATABASE_MAX).optional(),
      frames: z.int().nonnegative().default(0),
      change: CHANGE.optional(),
    }),
  ),
});

export function encodeBatch({ precision, stream, events }: ReplicatedBatch): Uint8Array {
  const listed = events.map((event) => {
    const { position, origin, version, ends } = event;
    return event.type === "insert"
      ? { position, origin, frames: event.frames.length }
      : { position, origin, version, ends, change: event.change };
  });
  const json = new TextEncoder().encode(JSON.stringify({ precision, stream, events: listed }));
  const frames = events.flatMap((event) => (event.type === "insert" ? event.frames : []));
  let at = FIXED_BYTES + padded(json.length);
  const bytes = new Uint8Array(frames.reduce((size, frame) => size + frame.bytes.length, at));
  bytes.set([...MAGIC, FORMAT_VERSION]);
  new DataView(bytes.buffer).setUint32(4, json.length, true);
  bytes.set(json, FIXED_BYTES);
  for (const frame of frames) {
    bytes.set(frame.bytes, at);
    at += frame.bytes.length;
  }
  return bytes;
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
  if (bytes[3] !== FORMAT_VERSION) {
    fail(
      "NOT_SUPPORTED",
      `The batch has format ${bytes[3]}, and this deployment reads format ${FORMAT_VERSION}. Upgrade it.`,
    );
  }
  const jsonBytes = new DataView(bytes.buffer, bytes.byteOffset).getUint32(4, true);
  const framesStart = FIXED_BYTES + padded(jsonBytes);
  if (framesStart > bytes.length) malformed("it is cut off");
  const manifest = readManifest(bytes.subarray(FIXED_BYTES, FIXED_BYTES + jsonBytes));
  const frames = readFrames(bytes.subarray(framesStart));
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
