import { createHash } from "node:crypto";
import type { AttributeReader } from "../../../core/attributes/reader.ts";
import { assert } from "../../../core/errors.ts";
import { splitPath } from "../../../core/path.ts";
import type { Target } from "../../../core/tablet.ts";
import { DAY_MS } from "../../../core/time.ts";
import { encodeUtf8, isWellFormed, utf8Length } from "../../../formats/utf8.ts";

/** R2's ceiling on a key. */
const KEY_BYTES_MAX = 1024;
const PREFIX_BYTES_MAX = 256;
/** With its key, a partition's name still fits a file system that the lake is copied to. */
const PARTITION_BYTES_MAX = 200;
/** A file's name is a stream and a position. */
const NAME_PART_BYTES_MAX = 120;
/** `database=`, `table=`, `date=` with its value, an ordinal, an extension and the slashes. */
const FIXED_BYTES_MAX = 100;
const DIGEST_CHARACTERS = 32;

assert(
  PREFIX_BYTES_MAX + 2 * PARTITION_BYTES_MAX + 2 * NAME_PART_BYTES_MAX + FIXED_BYTES_MAX <=
    KEY_BYTES_MAX,
  "the longest key fits",
);

/** 0001-01-01 and 9999-12-31: the days that every reader takes as a date. */
const FIRST_DAY = -719_162n;
const LAST_DAY = 2_932_896n;
/** Hive's word for null. */
const NO_DATE = "__HIVE_DEFAULT_PARTITION__";

/** Empty, or ending in a slash. */
export function readPrefix(attributes: AttributeReader): string {
  const parts = (attributes.text("prefix") ?? "").split("/").filter((part) => part !== "");
  const prefix = parts.map((part) => `${part}/`).join("");
  if (utf8Length(prefix) > PREFIX_BYTES_MAX) {
    attributes.refuse("prefix", `may have at most ${PREFIX_BYTES_MAX - 1} bytes`);
  }
  if (/\p{Cc}|\\|(^|\/)\.\.?\//u.test(prefix) || !isWellFormed(prefix)) {
    attributes.refuse(
      "prefix",
      'may hold no control character, no backslash, and no "." or ".." as a level',
    );
  }
  return prefix;
}

/** Percent-encoded, which readers undo. What is too long is cut, and ends in `~` and its digest. */
function escaped(text: string, bytesMax: number, unsafe = /[^\w.-]/gu): string {
  const whole = text.replace(unsafe, (character) =>
    Array.from(encodeUtf8(character), (byte) => `%${byte.toString(16).padStart(2, "0")}`)
      .join("")
      .toUpperCase(),
  );
  if (whole.length <= bytesMax) return whole;
  const digest = createHash("sha256").update(text).digest("hex").slice(0, DIGEST_CHARACTERS);
  // Whole characters only: a lead byte is %C0 or above, and those that follow it are %80 to %BF.
  const characters = whole.match(/%..(%[89AB].)*|./g) ?? [];
  let kept = "";
  for (const character of characters) {
    if (kept.length + character.length >= bytesMax - DIGEST_CHARACTERS) break;
    kept += character;
  }
  return `${kept}~${digest}`;
}

/** `day` counts from 1970-01-01. */
export function dateOf(day: bigint): string {
  if (day < FIRST_DAY || day > LAST_DAY) return NO_DATE;
  return new Date(Number(day) * DAY_MS).toISOString().slice(0, 10);
}

/** A tree device goes under its first two nodes, which is its database unless that was made deeper. */
export function directoryOf(target: Target, date: string): string {
  const name = (text: string): string => escaped(text, PARTITION_BYTES_MAX);
  return target.model === "tree"
    ? `database=${name(splitPath(target.device).slice(0, 2).join("."))}/date=${date}/`
    : `database=${name(target.database)}/table=${name(target.table)}/date=${date}/`;
}

/** What the names of a stream's objects start with. No other stream's do, as `~` is escaped. */
export function streamPart(stream: string): string {
  return `part-${escaped(stream, NAME_PART_BYTES_MAX)}~`;
}

/** Ends in its only `-`, which sorts before digits, letters and dots: a position precedes its extensions. */
export function positionPart(position: string): string {
  return `${escaped(position, NAME_PART_BYTES_MAX, /[^\w.]/gu)}-`;
}
