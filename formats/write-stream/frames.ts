/**
 * The messages of a write stream. A device sends text, `SEQUENCE BODY`, or bytes: the sequence as a
 * little-endian u64, then binary tablets, which so keep their alignment. It is answered in JSON.
 */
import { fail } from "../../core/errors.ts";
import type { Stored } from "../gather/contract.ts";
import type { ErrorJson } from "../json/error.ts";
import { joinBytes } from "../text/pieces.ts";

const SEQUENCE_BYTES = 8;
const TEXT_SEQUENCE = /^\s*(\d{1,16})\s/;

/** Random, and hard to mistake for a device's name, under which a restart would lose writes. */
export const PRODUCER_PATTERN = /^[0-9a-f]{32}$/;

export type Answer =
  | {
      readonly type: "ready";
      readonly producer: string;
      readonly messageBytes: number;
      readonly windowMessages: number;
      readonly windowBytes: number;
    }
  | ({ readonly type: "stored"; readonly sequence: number } & Stored)
  | { readonly type: "refused"; readonly sequence: number; readonly error: ErrorJson }
  /** The stream closes after this. What has had no answer may or may not be stored. */
  | { readonly type: "error"; readonly error: ErrorJson };

export function encodeWriteFrame(sequence: number, tablets: Uint8Array): Uint8Array {
  const frame = joinBytes([new Uint8Array(SEQUENCE_BYTES), tablets]);
  new DataView(frame.buffer).setBigUint64(0, BigInt(sequence), true);
  return frame;
}

function split(data: string | ArrayBuffer): [sequence: number, body: string | Uint8Array] | null {
  if (typeof data === "string") {
    const found = TEXT_SEQUENCE.exec(data);
    return found && [Number(found[1]), data.slice(found[0].length)];
  }
  if (data.byteLength < SEQUENCE_BYTES) return null;
  return [Number(new DataView(data).getBigUint64(0, true)), new Uint8Array(data, SEQUENCE_BYTES)];
}

/** `previous` is the sequence of the connection's last message, or -1. */
export function decodeWriteFrame(
  data: string | ArrayBuffer,
  previous: number,
): { sequence: number; body: string | Uint8Array } {
  const [sequence, body] = split(data) ?? [Number.NaN, ""];
  if (!Number.isSafeInteger(sequence)) {
    fail(
      "INVALID_REQUEST",
      "A message starts with its sequence, a whole number below 2^53: in text with a space after " +
        'it, as in 1 {"device":...}, and in binary as 8 bytes, little-endian.',
    );
  }
  if (sequence <= previous) {
    fail(
      "INVALID_REQUEST",
      `Sequence ${sequence} came after ${previous}. On one connection sequences must rise: ` +
        "to send a message again, connect again.",
    );
  }
  return { sequence, body };
}
