/**
 * Devices as text that sorts in `compareDevices` order, in JavaScript and in SQLite alike, so that an
 * index can give them a page at a time. Regions store these keys, so their form never changes.
 */
import type { DeviceId } from "./device.ts";
import { firstWhere } from "./search.ts";

const NULL = "\x01";
const TEXT = "\x02";
/** No segment holds a lesser character, so this sorts after all that follows a segment's end. */
const ESCAPE = "\x03";
/** UTF-16 puts U+E000 to U+FFFF last and UTF-8 does not, so the last character goes before them. */
const LAST = "\u{10ffff}";
const SPECIAL = new RegExp(`[\0-${ESCAPE}\ue000-\uffff${LAST}]`, "gu");
const ESCAPED = new RegExp(`([${ESCAPE}${LAST}])(.)`, "gsu");
const SEGMENT_START = new RegExp(`(?=[${NULL}${TEXT}])`);
const LONE_SURROGATE = /\p{Surrogate}/u;

const shifted = (character: string, by: number): string =>
  String.fromCharCode(character.charCodeAt(0) + by);

function escaped(character: string): string {
  if (character === LAST) return LAST + ESCAPE;
  return character <= ESCAPE ? ESCAPE + shifted(character, 3) : LAST + character;
}

function unescaped(_: string, mark: string, character: string): string {
  if (mark === ESCAPE) return shifted(character, -3);
  return character === ESCAPE ? LAST : character;
}

function segmentOf(value: string | null): string {
  return value === null ? NULL : TEXT + value.replace(SPECIAL, escaped);
}

export function sortKeyOf(device: DeviceId): string {
  return device.map(segmentOf).join("");
}

export function deviceOfSortKey(key: string): DeviceId {
  return key
    .split(SEGMENT_START)
    .map((segment) => (segment === NULL ? null : segment.slice(1).replace(ESCAPED, unescaped)));
}

/** No key lies between `key` and this. */
export const keyAfter = (key: string): string => key + NULL;

/** It sorts after `key` and after those of the devices that add segments to it. */
export const keyPast = (key: string): string => key + ESCAPE;

/** Gives a key itself if it is wanted, else the least later one that may be, or null if none is. */
export type Seek = (key: string) => string | null;

/** For each of a table's first tags, in order, the values that are wanted. Null takes any. */
export type TagValues = readonly (readonly (string | null)[] | null)[];

/** The narrowest that takes every one of a table's `devices`. */
export function tagValuesOf(devices: readonly DeviceId[]): TagValues {
  // One more than any of them has, which keeps out the devices that only begin like one.
  const length = devices.reduce((most, { length }) => Math.max(most, length), 1);
  return Array.from({ length }, (_, at) => [...new Set(devices.map((id) => id[at + 1] ?? null))]);
}

/** Takes all that any of them does, and perhaps more. */
export function joinTagValues(all: readonly TagValues[]): TagValues {
  return (all[0] ?? []).map((_, at) =>
    all.every((one) => one[at]) ? [...new Set(all.flatMap((one) => one[at] ?? []))] : null,
  );
}

/** Leads from one of the table's devices that have these tags to the next, past all the others. */
export function seekTags(table: string, tags: TagValues = []): Seek {
  const first = sortKeyOf([table]);
  const past = keyPast(first);
  const wanted = tags.map((values) =>
    values
      ?.filter((value) => !LONE_SURROGATE.test(value ?? ""))
      .map(segmentOf)
      .sort(),
  );
  const isAll = wanted.every((segments) => !segments);
  return (key) => {
    if (key < first) return first;
    if (key >= past) return null;
    if (isAll) return key;
    const [, ...own] = key.split(SEGMENT_START);
    let prefix = first;
    for (const [at, segments] of wanted.entries()) {
      const segment = own[at] ?? NULL;
      const least = segments
        ? segments[firstWhere(0, segments.length - 1, (it) => segments[it] >= segment)]
        : segment;
      if (least === undefined) return at === 0 ? null : keyPast(prefix);
      prefix += least;
      if (least !== segment) return prefix;
    }
    return key;
  };
}
