import type { DatabaseOptions } from "../../../core/catalog/schema.ts";
import { fail, quoted } from "../../../core/errors.ts";
import { REGIONS_PER_DATABASE_MAX } from "../../../core/limits.ts";
import { TIME_MAX } from "../../../core/time.ts";
import {
  after,
  choice,
  many,
  notSupported,
  optional,
  parenthesized,
  phrases,
  rule,
  token,
} from "../syntax.ts";
import { objectName, requireDistinct } from "./names.ts";

/** A key in upper case, and its value as text. */
export type Property = readonly [key: string, value: string];

/** IoTDB's settings for what Cloudflare decides here. */
const IGNORED_DATABASE_KEYS = [
  "TIME_PARTITION_INTERVAL",
  "SCHEMA_REPLICATION_FACTOR",
  "DATA_REPLICATION_FACTOR",
  "SCHEMA_REGION_GROUP_NUM",
  "MAX_SCHEMA_REGION_GROUP_NUM",
  "MAX_DATA_REGION_GROUP_NUM",
  "NEED_LAST_CACHE",
];
const DATABASE_KEYS = ["TTL", "DATA_REGION_GROUP_NUM", "LOCATION", "JURISDICTION", "REPLICAS"];

const numeral = rule(
  [choice(token("integer"), token("decimal"), token("duration"))],
  ({ text }) => text,
);

export function propertyMap(given: readonly Property[]): Map<string, string> {
  requireDistinct(
    given.map(([key]) => key),
    "property",
  );
  return new Map(given);
}

export const propertyValue = choice(
  objectName,
  numeral,
  rule(["-", numeral], (digits) => `-${digits}`),
  phrases({ TRUE: "true", FALSE: "false", TIMESTAMP: "TIMESTAMP" }),
);

export const property = rule(
  [objectName, "=", propertyValue],
  (key, value): Property => [key.toUpperCase(), value],
);

/** Properties after the first, whose commas IoTDB's tree dialect lets one leave out. */
const moreProperties = many(choice(after(",", property), property));

const bareProperties = rule([property, moreProperties], (first, rest) =>
  propertyMap([first, ...rest]),
);

export const properties = choice(parenthesized(bareProperties), bareProperties);

export const withProperties = rule(
  [optional(after("WITH", properties))],
  (given) => given ?? new Map<string, string>(),
);

/** Null is for ever, and undefined is DEFAULT. */
export function ttlOf(value: string): number | null | undefined {
  if (/^default$/i.test(value)) return undefined;
  if (/^inf$/i.test(value) || value === TIME_MAX.toString()) return null;
  if (/^\d+$/.test(value) && Number.isSafeInteger(Number(value))) return Number(value);
  fail("SQL_SEMANTIC", `A TTL is a whole number of milliseconds or 'INF', not ${quoted(value)}.`);
}

function requireKnown(
  given: ReadonlyMap<string, string>,
  known: readonly string[],
  ignored: readonly string[],
): void {
  for (const key of given.keys()) {
    if (known.includes(key) || ignored.includes(key)) continue;
    fail("SQL_SEMANTIC", `There is no property ${quoted(key)}. Use ${known.join(", ")}.`);
  }
}

/** A table's only property, with no key where it follows the database. */
export function tableTtl(given: ReadonlyMap<string, string>): { ttlMs?: number | null } {
  requireKnown(given, ["TTL"], ["NEED_LAST_CACHE"]);
  const ttlMs = ttlOf(given.get("TTL") ?? "DEFAULT");
  return ttlMs === undefined ? {} : { ttlMs };
}

/** Without its key, an ALTER would set the TTL back to the database's. */
export function alteredTableTtl(given: ReadonlyMap<string, string>): { ttlMs?: number | null } {
  const ttl = tableTtl(given);
  return given.has("TTL")
    ? ttl
    : notSupported("Changing the NEED_LAST_CACHE of a table", "Only its TTL can change.");
}

function regionCountOf(value: string): number {
  const regions = /^\d+$/.test(value) ? Number(value) : 0;
  if (regions >= 1 && regions <= REGIONS_PER_DATABASE_MAX) return regions;
  fail(
    "SQL_SEMANTIC",
    `DATA_REGION_GROUP_NUM is 1 to ${REGIONS_PER_DATABASE_MAX}, not ${quoted(value)}.`,
  );
}

export function databaseOptions(given: ReadonlyMap<string, string>): DatabaseOptions {
  requireKnown(given, DATABASE_KEYS, IGNORED_DATABASE_KEYS);
  const options: { -readonly [Key in keyof DatabaseOptions]: DatabaseOptions[Key] } = {};
  for (const [key, written] of given) {
    const value = written.toLowerCase();
    if (value === "default") continue;
    if (key === "TTL") options.ttlMs = ttlOf(written);
    if (key === "DATA_REGION_GROUP_NUM") options.regionCount = regionCountOf(written);
    if (key === "LOCATION") options.location = value;
    if (key === "JURISDICTION") options.jurisdiction = value;
    if (key === "REPLICAS")
      options.replicas = value
        .split(",")
        .map((hint) => hint.trim())
        .filter(Boolean);
  }
  return options;
}

/** These two are all that can change in a database. */
export function alteredDatabase(
  given: ReadonlyMap<string, string>,
): Pick<DatabaseOptions, "ttlMs" | "regionCount"> {
  requireKnown(given, DATABASE_KEYS, IGNORED_DATABASE_KEYS);
  const fixed = [...given.keys()].find((key) => key !== "TTL" && key !== "DATA_REGION_GROUP_NUM");
  if (fixed)
    notSupported(
      `Changing the ${fixed} of a database`,
      "Only TTL and DATA_REGION_GROUP_NUM can change.",
    );
  const [ttl, regions] = [given.get("TTL"), given.get("DATA_REGION_GROUP_NUM")];
  return {
    ...(ttl !== undefined && { ttlMs: ttlOf(ttl) ?? null }),
    ...(regions !== undefined && { regionCount: regionCountOf(regions) }),
  };
}
