import { ENCODINGS, requireEncoding } from "../../../core/catalog/encodings.ts";
import type { SeriesSchema } from "../../../core/catalog/schema.ts";
import type { Labels, SeriesEdit } from "../../../core/catalog/series-edit.ts";
import { fail, quoted } from "../../../core/errors.ts";
import { canonicalDevice, partPath, splitPath } from "../../../core/path.ts";
import type { Statement } from "../../../core/statement.ts";
import { DATA_TYPES } from "../../../core/tablet.ts";
import {
  after,
  choice,
  flag,
  list,
  many,
  optional,
  parenthesized,
  rule,
  type Syntax,
  when,
} from "../syntax.ts";
import { alias, labelClauses, labelEdits } from "./labels.ts";
import {
  dataType,
  exactPath,
  ifExists,
  measurement,
  pattern,
  requireDistinct,
  subtree,
} from "./names.ts";
import { type Property, property, propertyMap, propertyValue, ttlOf } from "./properties.ts";

const COMPRESSIONS = "UNCOMPRESSED SNAPPY GZIP LZ4 ZSTD LZMA2".split(" ");
const STORAGE_KEYS = ["ENCODING", "COMPRESSION", "COMPRESSOR"];

function oneOf<T extends string>(known: readonly T[], written: string, what: string): T {
  return (
    known.find((one) => one === written.toUpperCase()) ??
    fail("SQL_SEMANTIC", `There is no ${what} ${quoted(written)}. Use one of ${known.join(", ")}.`)
  );
}

const encodingOf = (written: string): string =>
  oneOf([...new Set(Object.values(ENCODINGS).flat())], written, "encoding");

function storageOf(
  written: readonly Property[],
  known: readonly string[],
): {
  given: Map<string, string>;
  storage: { encoding?: string; compression?: string };
} {
  const given = propertyMap(
    written.map(([key, value]) => [
      key === "COMPRESSOR" ? "COMPRESSION" : oneOf(known, key, "property"),
      value,
    ]),
  );
  const encoding = given.get("ENCODING");
  const compression = given.get("COMPRESSION");
  const storage = {
    ...(encoding !== undefined && { encoding: encodingOf(encoding) }),
    ...(compression !== undefined && {
      compression: oneOf(COMPRESSIONS, compression, "compression"),
    }),
  };
  return { given, storage };
}

function seriesOf(name: string, [written, labels]: [Property[], Labels]): SeriesSchema {
  const { given, storage } = storageOf(written, ["DATATYPE", ...STORAGE_KEYS]);
  const type = oneOf(
    DATA_TYPES,
    given.get("DATATYPE") ?? fail("SQL_SEMANTIC", `The series ${quoted(name)} needs a DATATYPE.`),
    "data type",
  );
  if (storage.encoding) requireEncoding(type, storage.encoding);
  return { name, type, ...storage, ...labels };
}

// A comma may also start the next series of an aligned device, so a property is known by its `=`.
const nextProperty = when(
  (peek) => peek(peek(1) === "," ? 3 : 2) === "=",
  choice(after(",", property), property),
);

const definition = rule(
  [
    optional(parenthesized(alias)),
    flag("WITH"),
    choice(
      when((peek) => peek(2) === "=", property),
      rule([dataType], (type): Property => ["DATATYPE", type]),
    ),
    many(nextProperty),
    labelClauses,
  ],
  (given, _with, first, rest, labels): [Property[], Labels] => [
    [first, ...rest],
    { ...(given !== null && { alias: given }), ...labels },
  ],
);

/** The series of an aligned device or of a template. */
export const seriesList = rule(
  [parenthesized(list(rule([measurement, definition], seriesOf)))],
  (series) => {
    requireDistinct(
      series.map(({ name }) => name),
      "series",
    );
    return series;
  },
);

function seriesPath(path: string): [device: string, name: string] {
  if (splitPath(path).length >= 3) return partPath(path);
  fail(
    "INVALID_PATH",
    `${quoted(path)} is not a series: one lies in a database, as in root.farm.rpm.`,
  );
}

const storageEdit = rule(
  ["STORAGE_PROPERTIES", property, many(nextProperty)],
  (first, rest): SeriesEdit => ({
    kind: "storage",
    ...storageOf([first, ...rest], STORAGE_KEYS).storage,
  }),
);

const seriesEdit = choice<SeriesEdit>(
  ...labelEdits(
    rule(["DATA TYPE", dataType], (type) => ({ kind: "type", type })),
    storageEdit,
  ),
);

export function alterSeries(
  patterns: string[],
  edit: SeriesEdit,
  { ifExists = false, ofView = false },
): Statement {
  if (edit.kind !== "storage") {
    if (patterns.length > 1)
      fail("SQL_SEMANTIC", "Only STORAGE_PROPERTIES can be set on several series at once.");
    seriesPath(canonicalDevice(patterns[0]));
  }
  return { kind: "alter-series", patterns, edit, ifExists, ofView };
}

/** A rule covers all below its path in any case. */
const ttlPath = rule([subtree], (path) => path.replace(/\.\*\*$/, ""));

export const seriesStatements: Syntax<Statement>[] = [
  rule(["CREATE TIMESERIES", exactPath, definition], (path, given) => {
    const [device, name] = seriesPath(path);
    return {
      kind: "create-series",
      device: { device, aligned: false, series: [seriesOf(name, given)] },
    };
  }),
  rule(["CREATE ALIGNED TIMESERIES", exactPath, seriesList], (device, series) => ({
    kind: "create-series",
    device: { device, aligned: true, series },
  })),
  rule(["ALTER TIMESERIES", ifExists, list(pattern), seriesEdit], (mayBeAbsent, patterns, edit) =>
    alterSeries(patterns, edit, { ifExists: mayBeAbsent }),
  ),
  rule(["DELETE|DROP TIMESERIES", list(pattern)], (patterns) => ({
    kind: "drop-series",
    patterns,
  })),
  rule(["SET TTL TO", ttlPath, propertyValue], (path, ttl) => ({
    kind: "set-ttl",
    path,
    ttlMs: ttlOf(ttl) ?? null,
  })),
  rule(["UNSET TTL TO|FROM", ttlPath], (path) => ({ kind: "unset-ttl", path })),
  rule(["SHOW ALL TTL"], () => ({ kind: "show-ttl", patterns: null })),
  rule(["SHOW TTL ON", list(pattern)], (patterns) => ({ kind: "show-ttl", patterns })),
];
