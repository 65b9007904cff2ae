/** What a PUBLISH carries, in either of IoTDB's two forms. */

import { fail, HeadraceError } from "../../core/errors.ts";
import { MQTT_REFUSALS_MAX } from "../../core/limits.ts";
import { canonicalName } from "../../core/path.ts";
import { JsonScanner, OPEN_ARRAY, OPEN_OBJECT } from "../json/scanner.ts";
import { type ReadingObject, type ReadingRules, readingOf, readObjects } from "../readings/json.ts";
import { readingOfLine } from "../readings/line.ts";
import type { Reading } from "../readings/reading.ts";
import { spelledValue } from "../readings/spelled.ts";
import { plainUtf8 } from "../text/encoding.ts";
import { encodeUtf8, readUtf8 } from "../utf8.ts";

/** Each object of an array, and each line, is stored or refused by itself. */
export interface Payload {
  readonly readings: Reading[];
  readonly faults: HeadraceError[];
}

/** A closing quote is optional, so that text which lacks it is passed once, and then refused. */
const LOOSE_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|'([^'\\]*(?:\\.[^'\\]*)*)(')?|[^\s,:{}[\]"']+/gs;

const RULES: ReadingRules = { isStrict: false, interpret: spelledValue };

function textOf(bytes: Uint8Array): string {
  return readUtf8(bytes, 0, bytes.length) ?? fail("INVALID_REQUEST", "The payload is not UTF-8.");
}

/** IoTDB's parser also takes single quotes, bare words and raw line ends, so devices send them. */
function strictJson(loose: string): string {
  const escaped = (text: string): string =>
    text.replace(/\\'|\\.|["\p{Cc}]/gsu, (it) => {
      if (it.length === 1) return JSON.stringify(it).slice(1, -1);
      return it === "\\'" ? "'" : it;
    });
  return loose.replace(LOOSE_TOKEN, (token, inner?: string, closing?: string) => {
    if (inner !== undefined) return closing ? `"${escaped(inner)}"` : token;
    if (token[0] !== '"') return JSON.stringify(token);
    return token.length > 1 && token.endsWith('"') ? `"${escaped(token.slice(1, -1))}"` : token;
  });
}

function attempt<T>(work: () => T): T | HeadraceError {
  try {
    return work();
  } catch (error) {
    if (error instanceof HeadraceError) return error;
    throw error;
  }
}

function looseObjects(bytes: Uint8Array): ReadingObject[] {
  const strict = attempt(() => readObjects(bytes));
  if (!(strict instanceof HeadraceError)) return strict;
  const loose = attempt(() => readObjects(encodeUtf8(strictJson(textOf(bytes)))));
  // Only the first error has its place in what the device sent.
  if (loose instanceof HeadraceError) throw strict;
  return loose;
}

function readEach<T>(items: readonly T[], read: (item: T) => Reading): Payload {
  if (items.length === 0) fail("INVALID_REQUEST", "The payload holds no reading.");
  const payload: Payload = { readings: [], faults: [] };
  for (const item of items) {
    const reading = attempt(() => read(item));
    if (!(reading instanceof HeadraceError)) payload.readings.push(reading);
    else if (payload.faults.length < MQTT_REFUSALS_MAX) payload.faults.push(reading);
  }
  return payload;
}

/** A program in C often sends the NUL that ends its string. */
function withoutFinalNul(bytes: Uint8Array): Uint8Array {
  return bytes.subarray(0, bytes.findLastIndex((byte) => byte !== 0) + 1);
}

function read(topic: string, given: Uint8Array): Payload {
  const bytes = withoutFinalNul(plainUtf8(given));
  // No line starts with either, so the payload tells its form.
  const first = new JsonScanner(bytes).peek();
  if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
    return readEach(looseObjects(bytes), (object) => readingOf(object, RULES));
  }
  const lines = textOf(bytes)
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter((line) => line !== "" && !line.startsWith("#"));
  const [database] = topic.split("/", 1);
  return readEach(lines, (line) => readingOfLine(line, canonicalName(database, "database")));
}

export function readPayload(topic: string, bytes: Uint8Array): Payload {
  const payload = attempt(() => read(topic, bytes));
  return payload instanceof HeadraceError ? { readings: [], faults: [payload] } : payload;
}
