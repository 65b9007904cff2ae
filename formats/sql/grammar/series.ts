import type { SeriesSchema } from "../../../core/catalog/schema.ts";
import { fail, quoted } from "../../../core/errors.ts";
import { splitPath } from "../../../core/path.ts";
import type { Statement } from "../../../core/statement.ts";
import { DATA_TYPES, type DataType } from "../../../core/tablet.ts";
import {
  after,
  choice,
  flag,
  list,
  many,
  optional,
  parenthesized,
  refused,
  rule,
  type Syntax,
  when,
} from "../syntax.ts";
import {
  dataType,
  exactPath,
  measurement,
  optionalPattern,
  pattern,
  requireDistinct,
  subtree,
} from "./names.ts";
import { type Property, property, propertyMap, propertyValue, ttlOf } from "./properties.ts";
import { page } from "./values.ts";

const OF_NUMBERS = ["PLAIN", "RLE", "TS_2DIFF", "GORILLA", "CHIMP", "SPRINTZ", "RLBE"];
const OF_INTEGERS = [...OF_NUMBERS, "ZIGZAG"];
/** What IoTDB takes for each type, so that a pipe can declare there any series that we accept. */
const ENCODINGS: Record<DataType, readonly string[]> = {
  BOOLEAN: ["PLAIN", "RLE"],
  INT32: OF_INTEGERS,
  INT64: OF_INTEGERS,
  TIMESTAMP: OF_INTEGERS,
  DATE: OF_INTEGERS,
  FLOAT: [...OF_NUMBERS, "GORILLA_V1"],
  DOUBLE: [...OF_NUMBERS, "GORILLA_V1", "CAMEL"],
  TEXT: ["PLAIN", "DICTIONARY"],
  STRING: ["PLAIN", "DICTIONARY"],
  BLOB: ["PLAIN"],
};
const METADATA_ERROR = 507;
const COMPRESSIONS = "UNCOMPRESSED SNAPPY GZIP LZ4 ZSTD LZMA2".split(" ");
const SERIES_KEYS = ["DATATYPE", "ENCODING", "COMPRESSION", "COMPRESSOR"];

function oneOf<T extends string>(known: readonly T[], written: string, what: string): T {
  return (
    known.find((one) => one === written.toUpperCase()) ??
    fail("SQL_SEMANTIC", `There is no ${what} ${quoted(written)}. Use one of ${known.join(", ")}.`)
  );
}

function encodingOf(type: DataType, written: string): string {
  const encoding = oneOf([...new Set(Object.values(ENCODINGS).flat())], written, "encoding");
  if (ENCODINGS[type].includes(encoding)) return encoding;
  fail(
    "SQL_SEMANTIC",
    `The encoding ${encoding} does not suit ${type}. Use one of ${ENCODINGS[type].join(", ")}.`,
    { iotdbCode: METADATA_ERROR },
  );
}

function seriesOf(name: string, written: readonly Property[]): SeriesSchema {
  const given = propertyMap(
    written.map(([key, value]) => [
      key === "COMPRESSOR" ? "COMPRESSION" : oneOf(SERIES_KEYS, key, "property"),
      value,
    ]),
  );
  const type = oneOf(
    DATA_TYPES,
    given.get("DATATYPE") ?? fail("SQL_SEMANTIC", `The series ${quoted(name)} needs a DATATYPE.`),
    "data type",
  );
  const encoding = given.get("ENCODING");
  const compression = given.get("COMPRESSION");
  return {
    name,
    type,
    ...(encoding !== undefined && { encoding: encodingOf(type, encoding) }),
    ...(compression !== undefined && {
      compression: oneOf(COMPRESSIONS, compression, "compression"),
    }),
  };
}

// A comma may also start the next series of an aligned device, so a property is known by its `=`.
const nextProperty = when(
  (peek) => peek(peek(1) === "," ? 3 : 2) === "=",
  choice(after(",", property), property),
);

const definition = rule(
  [
    optional(refused("(", "An alias of a series")),
    flag("WITH"),
    choice(
      when((peek) => peek(2) === "=", property),
      rule([dataType], (type): Property => ["DATATYPE", type]),
    ),
    many(nextProperty),
    optional(refused("TAGS|ATTRIBUTES", "A TAGS or ATTRIBUTES clause of a series")),
  ],
  (_alias, _with, first, rest) => [first, ...rest],
);

const noFilter = optional(
  choice(
    refused("WHERE", "WHERE in this statement"),
    refused("GROUP", "GROUP BY LEVEL"),
    refused("WITH", "WITH DATABASE"),
  ),
);
const listed = rule([optionalPattern, noFilter], (matching) => matching);

/** A rule covers all below its path in any case. */
const ttlPath = rule([subtree], (path) => path.replace(/\.\*\*$/, ""));

export const seriesStatements: Syntax<Statement>[] = [
  rule(["CREATE TIMESERIES", exactPath, definition], (path, given) => {
    const nodes = splitPath(path);
    if (nodes.length < 3)
      fail(
        "INVALID_PATH",
        `${quoted(path)} is not a series: one lies in a database, as in root.farm.rpm.`,
      );
    const series = [seriesOf(nodes.pop() as string, given)];
    return { kind: "create-series", device: { device: nodes.join("."), aligned: false, series } };
  }),
  rule(
    [
      "CREATE ALIGNED TIMESERIES",
      exactPath,
      parenthesized(list(rule([measurement, definition], seriesOf))),
    ],
    (device, series) => {
      requireDistinct(
        series.map(({ name }) => name),
        "series",
      );
      return { kind: "create-series", device: { device, aligned: true, series } };
    },
  ),
  rule(["DELETE|DROP TIMESERIES", list(pattern)], (patterns) => ({
    kind: "drop-series",
    patterns,
  })),
  rule(["SHOW TIMESERIES", listed, page], (matching, rows) => ({
    kind: "show-series",
    pattern: matching,
    ...rows,
  })),
  rule(["SHOW DEVICES", listed, page], (matching, rows) => ({
    kind: "show-devices",
    pattern: matching,
    ...rows,
  })),
  rule(["COUNT TIMESERIES", listed], (matching) => ({ kind: "count-series", pattern: matching })),
  rule(["COUNT DEVICES", listed], (matching) => ({ kind: "count-devices", pattern: matching })),
  rule(["SET TTL TO", ttlPath, propertyValue], (path, ttl) => ({
    kind: "set-ttl",
    path,
    ttlMs: ttlOf(ttl) ?? null,
  })),
  rule(["UNSET TTL TO|FROM", ttlPath], (path) => ({ kind: "unset-ttl", path })),
  rule(["SHOW ALL TTL"], () => ({ kind: "show-ttl" })),
];
