import { requireTable } from "../../core/auth/checks.ts";
import { findTable } from "../../core/catalog/lookup.ts";
import { expiryOf } from "../../core/catalog/ttl.ts";
import { type ErrorCode, fail, hasCode } from "../../core/errors.ts";
import { canonicalName } from "../../core/path.ts";
import { settingsOf } from "../../core/settings.ts";
import { ticksOf } from "../../core/time.ts";
import { PLAUSIBLE_TIME_MAX } from "../../core/write/times.ts";
import {
  type LineOptions,
  type ParsedLines,
  parseLines,
} from "../../formats/line-protocol/parse.ts";
import type { Caller } from "../caller.ts";
import type { IngestOptions } from "./ingest.ts";
import { noteBadLines } from "./rejections.ts";
import { type SchemaView, writeBySchema } from "./schema-view.ts";

export type Lines = Pick<LineOptions, "database" | "unit" | "unitFrom" | "part"> & {
  readonly bytes: Uint8Array;
};

/** What `ingest` says when the schema has changed since the lines were parsed. */
const OVERTAKEN: readonly ErrorCode[] = ["TYPE_MISMATCH", "CATEGORY_MISMATCH"];
const ROUNDS_MAX = 6;

/** For a request, expired and implausible times make bad lines. Otherwise `ingest` sees to them. */
export async function parseBySchema(
  { env, principal }: Caller,
  schema: SchemaView,
  lines: Lines,
  isRequest = false,
): Promise<ParsedLines> {
  const { precision, checksTimes } = settingsOf(env);
  const database = await schema.tableDatabase(lines.database);
  const expiry = isRequest && database ? expiryOf(database, Date.now(), precision) : undefined;
  const parsed = parseLines(lines.bytes, {
    ...lines,
    precision,
    timeMax: isRequest && checksTimes ? PLAUSIBLE_TIME_MAX[precision] : undefined,
    now: ticksOf(Date.now(), precision),
    tableOf(name) {
      requireTable(principal, "INSERT", lines.database, name);
      return { schema: database && findTable(database, name), firstAlive: expiry?.ofTable(name) };
    },
  });
  if (parsed.badCount > 0 && parsed.reliedOnSchema && schema.isUnconfirmed)
    fail("TYPE_MISMATCH", "Only the catalog may say that a line does not fit.");
  return parsed;
}

/** Tells of the bad lines, and stores the good ones: with `isAllOrNothing`, only if none is bad. */
export async function writeLines(
  caller: Caller,
  given: Lines,
  newOptions: () => Promise<IngestOptions>,
  isAllOrNothing = false,
): Promise<ParsedLines> {
  const { env } = caller;
  const lines = { ...given, database: canonicalName(given.database, "database") };
  const write = async (schema: SchemaView): Promise<ParsedLines> => {
    const judged = await parseBySchema(caller, schema, lines, true);
    const parsed = isAllOrNothing && judged.badCount > 0 ? { ...judged, tablets: [] } : judged;
    const options = await newOptions();
    if (parsed.tablets.length > 0) await schema.ingest(parsed.tablets, options);
    // With nothing to store the key stays free, but its use for another body is still refused.
    else await options.key?.earlierReply();
    noteBadLines(caller, parsed.bad);
    return parsed;
  };
  for (let round = 0; round < ROUNDS_MAX; round++) {
    try {
      return await writeBySchema(env, write);
    } catch (error) {
      if (!hasCode(error, ...OVERTAKEN)) throw error;
    }
  }
  fail("UNAVAILABLE", "The schema kept changing during this write. Try again.");
}
