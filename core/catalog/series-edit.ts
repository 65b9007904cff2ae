/**
 * Altering a series. Its aspects (the type, the alias, each tag and so on) are stamped one by one,
 * so two sites that alter different ones keep both, and agree on any that both have altered.
 */
import { fail, quoted } from "../errors.ts";
import { KIB, SERIES_BYTES_MAX } from "../limits.ts";
import { leadsTo, requireRetypable } from "../retype.ts";
import { compareStamps, OLDEST, type Stamp } from "../stamp.ts";
import type { DataType } from "../tablet.ts";
import { ENCODINGS, requireEncoding } from "./encodings.ts";
import type { SeriesSchema } from "./schema.ts";

export type Labels = Pick<SeriesSchema, "alias" | "tags" | "attributes">;

export type SeriesEdit =
  | { kind: "type"; type: DataType }
  | { kind: "storage"; encoding?: string; compression?: string }
  | { kind: "view"; view: string; type: DataType }
  | ({ kind: "add" | "upsert" } & Labels)
  /** These three take a tag or an attribute, whichever has the key. */
  | { kind: "rename"; from: string; to: string }
  | { kind: "set"; values: Readonly<Record<string, string>> }
  | { kind: "drop"; keys: readonly string[] }
  /** Takes what is newer in another site's version of it. */
  | { kind: "merge"; series: SeriesSchema };

type Aspects = Map<string, string | undefined>;

const TAG = "tag:";
const ATTRIBUTE = "attribute:";
/** How many dropped tags and attributes are remembered, to beat an older value that comes late. */
const DROPPED_KEYS_MAX = 32;
const METADATA_ERROR = 507;

function labelsOf({ alias, tags = {}, attributes = {} }: Labels): Aspects {
  const under = (prefix: string, values: object): [string, string][] =>
    Object.entries(values).map(([key, value]) => [prefix + key, value]);
  return new Map([
    ...(alias === undefined ? [] : [["alias", alias] as const]),
    ...under(TAG, tags),
    ...under(ATTRIBUTE, attributes),
  ]);
}

function aspectsOf(series: SeriesSchema): Aspects {
  const { type, encoding, compression, view } = series;
  return new Map([...Object.entries({ type, encoding, compression, view }), ...labelsOf(series)]);
}

function seriesOf(name: string, aspects: Aspects, stamps: Map<string, Stamp>): SeriesSchema {
  const under = (prefix: string): Record<string, string> | undefined => {
    const pairs = [...aspects]
      .filter(([key, value]) => key.startsWith(prefix) && value !== undefined)
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([key, value]) => [key.slice(prefix.length), value]);
    return pairs.length > 0 ? Object.fromEntries(pairs) : undefined;
  };
  const dropped = [...stamps]
    .filter(([key]) => aspects.get(key) === undefined)
    .sort(([, a], [, b]) => compareStamps(b, a));
  for (const [key] of dropped.slice(DROPPED_KEYS_MAX)) stamps.delete(key);
  const type = aspects.get("type") as DataType;
  const series: SeriesSchema = {
    name,
    type,
    encoding: ENCODINGS[type].find((it) => it === aspects.get("encoding")),
    compression: aspects.get("compression"),
    alias: aspects.get("alias"),
    tags: under(TAG),
    attributes: under(ATTRIBUTE),
    view: aspects.get("view"),
    stamps: Object.fromEntries(stamps),
  };
  // As it will be read back from its row.
  return JSON.parse(JSON.stringify(series));
}

/** Whether it has anything that a write which creates it would not give it. */
export function isDecorated({ alias, tags, attributes, view, stamps }: SeriesSchema): boolean {
  return (alias ?? tags ?? attributes ?? view ?? stamps) !== undefined;
}

export function checkSeriesSize(path: string, series: SeriesSchema): void {
  if (new TextEncoder().encode(JSON.stringify(series)).length <= SERIES_BYTES_MAX) return;
  fail(
    "TOO_LARGE",
    `The tags, attributes and expression of ${quoted(path)} may take ${SERIES_BYTES_MAX / KIB} KiB. Use fewer or shorter ones.`,
  );
}

function refuse(path: string, cause: string): never {
  fail("SQL_SEMANTIC", `Series ${quoted(path)} ${cause}.`, { iotdbCode: METADATA_ERROR });
}

/** The aspects that a statement sets, and with undefined those that it takes away. */
function settingsOf(
  path: string,
  series: SeriesSchema,
  edit: Exclude<SeriesEdit, { kind: "merge" }>,
): Aspects {
  const own = labelsOf(series);
  const find = (key: string): string | undefined =>
    [TAG + key, ATTRIBUTE + key].find((aspect) => own.has(aspect));
  const require = (key: string): string =>
    find(key) ?? refuse(path, `has no tag or attribute ${quoted(key)}`);
  const refuseTaken = (key: string): never =>
    refuse(path, `already has a tag or an attribute ${quoted(key)}`);
  const isStored = edit.kind === "type" || edit.kind === "storage" || "alias" in edit;
  if (isStored && series.view)
    refuse(path, "is a view, which has no type, storage or alias of its own");
  switch (edit.kind) {
    case "type":
      requireRetypable(`Series ${quoted(path)}`, series.type, edit.type);
      return new Map([["type", edit.type]]);
    case "storage": {
      const { encoding, compression } = edit;
      if (encoding) requireEncoding(series.type, encoding);
      return new Map(Object.entries({ encoding, compression }).filter(([, value]) => value));
    }
    case "view":
      if (!series.view) refuse(path, "is not a view");
      return new Map(Object.entries({ view: edit.view, type: edit.type }));
    case "rename": {
      const from = require(edit.from);
      if (find(edit.to)) refuseTaken(edit.to);
      const to = (from.startsWith(TAG) ? TAG : ATTRIBUTE) + edit.to;
      return new Map([
        [from, undefined],
        [to, own.get(from)],
      ]);
    }
    case "set":
      return new Map(Object.entries(edit.values).map(([key, value]) => [require(key), value]));
    case "drop":
      return new Map(edit.keys.flatMap((key) => find(key) ?? []).map((it) => [it, undefined]));
    default: {
      const given = labelsOf(edit);
      for (const key of Object.keys({ ...edit.tags, ...edit.attributes })) {
        const taken = find(key);
        if (taken && (edit.kind === "add" || !given.has(taken))) refuseTaken(key);
      }
      return given;
    }
  }
}

/** Null when `theirs` has nothing newer. */
function merged(own: SeriesSchema, theirs: SeriesSchema): SeriesSchema | null {
  if (!own.view !== !theirs.view) return null;
  const [aspects, others] = [aspectsOf(own), aspectsOf(theirs)];
  const stamps = new Map(Object.entries(own.stamps ?? {}));
  const otherStamps = new Map(Object.entries(theirs.stamps ?? {}));
  const wins = (key: string): boolean => {
    const order = compareStamps(otherStamps.get(key) ?? OLDEST, stamps.get(key) ?? OLDEST);
    if (key === "type" && theirs.view) return wins("view");
    // No site can go back to a narrower type, so the wider wins whatever its stamp.
    if (key === "type") {
      const isWider = !leadsTo(theirs.type, own.type);
      return otherStamps.has(key) && leadsTo(own.type, theirs.type) && (isWider || order > 0);
    }
    if (order !== 0 || key === "encoding" || key === "compression") return order > 0;
    // Both sites gave it at creation. Any rule will do that both apply.
    const [ours, other] = [aspects.get(key), others.get(key)];
    return other !== undefined && (ours === undefined || other > ours);
  };
  const won = [...new Set([...others.keys(), ...otherStamps.keys()])].filter(wins);
  for (const key of won) {
    const stamp = otherStamps.get(key);
    aspects.set(key, others.get(key));
    if (stamp) stamps.set(key, stamp);
  }
  return won.length > 0 ? seriesOf(own.name, aspects, stamps) : null;
}

/** The series at `path` after an edit made at `stamp`; null when that changes nothing. */
export function editedSeries(
  path: string,
  series: SeriesSchema,
  edit: SeriesEdit,
  stamp: Stamp,
): SeriesSchema | null {
  if (edit.kind === "merge") return merged(series, edit.series);
  const settings = settingsOf(path, series, edit);
  if (settings.size === 0) return null;
  const stamps = new Map(Object.entries(series.stamps ?? {}));
  for (const key of settings.keys()) stamps.set(key, stamp);
  return seriesOf(series.name, new Map([...aspectsOf(series), ...settings]), stamps);
}
