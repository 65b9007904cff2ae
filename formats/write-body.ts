/** The body of `/v1/write`, which is also what a message of a write stream holds. */
import type { Tablet } from "../core/tablet.ts";
import type { Message } from "./gather/contract.ts";
import { holdsReadings, type PlainOptions, parsePlainReadings } from "./readings/json.ts";
import type { Reading } from "./readings/reading.ts";
import { checkFrame, readFrames } from "./tablet/binary.ts";
import { parseWriteBody } from "./tablet/json.ts";
import { plainUtf8 } from "./text/encoding.ts";

export interface BodyForm extends PlainOptions {
  readonly isBinary: boolean;
}

/** Checked tablets, or readings whose values are yet to be typed. */
export type WriteContent =
  { readonly tablets: readonly Tablet[] } | { readonly readings: readonly Reading[] };

/** One write among the gathered ones of many connections. */
export interface WriteMessage extends Message, BodyForm {
  /** Epoch milliseconds, for readings with no time. Now, unless given. */
  readonly receivedAt?: number;
  /** Where the connection numbers its writes itself. */
  readonly producer?: string;
  readonly sequence?: number;
}

/** Readings without a time get `now`. */
export function readWriteBody(bytes: Uint8Array, form: BodyForm, now: bigint): WriteContent {
  if (form.isBinary) return { tablets: readFrames(bytes).map(checkFrame) };
  const json = plainUtf8(bytes);
  return holdsReadings(json)
    ? { readings: parsePlainReadings(json, now, form) }
    : { tablets: parseWriteBody(json) };
}
