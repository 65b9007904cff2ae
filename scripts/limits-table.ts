/** `npm run limits`: writes the manual's table of limits from `core/limits.ts`. */
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import * as limits from "../core/limits.ts";

export const PAGE = "docs/guides/operations.md";
const TABLE = /^\| of .*\n(?:\|.*\n)+/m;

/** What is limited, and to how much. `{NAME}` stands for a limit's value. */
export const ROWS: readonly (readonly [of: string, atMost: string])[] = [
  ["A request's body, also after decompression", "{BODY_BYTES_MAX}"],
  [
    "An imported file",
    "{IMPORT_BYTES_MAX}, within Cloudflare's limit on a request, from 100 MB by plan",
  ],
  [
    "The [memory](#memory) of an isolate's writes and queries; the wait for it",
    "{REQUESTS_BYTES_MAX}, in which a body counts {BODY_MEMORY_FACTOR} times; {MEMORY_WAIT_MS_MAX} ms. Then 429.",
  ],
  [
    "The part of that for queries and deliveries; for reading ahead, unflushed log and batches; for one query's unflushed log",
    "{READS_BYTES_MAX}; {OPTIONAL_BYTES_MAX}; {QUERY_LOG_BYTES_MAX}",
  ],
  [
    "The memory of an isolate's flushes and merges; of its scan cache; of prefetched log",
    "{FILE_WORK_BYTES_MAX}; {SCAN_CACHE_BYTES_MAX}; {PREFETCH_BYTES_MAX}",
  ],
  [
    "A pause in a body; a result that is left unread while others need memory",
    "{STALL_MS_MAX} ms; {UNREAD_MS_MAX} ms",
  ],
  ["Nesting of JSON; of parentheses in SQL", "{JSON_DEPTH_MAX}; {NESTING_MAX}"],
  ["A record of a CSV file", "{CSV_CELLS_MAX} cells and {CSV_RECORD_CHARACTERS_MAX} characters"],
  [
    "Line protocol: a measurement with its tags; a string",
    "{LINE_KEY_BYTES_MAX}; {LINE_STRING_BYTES_MAX}",
  ],
  ["A body of plain readings, or an MQTT packet", "{READINGS_BYTES_MAX}"],
  [
    "MQTT: a CONNECT; bad readings of one message, after which the rest is refused",
    "{MQTT_CONNECT_BYTES_MAX}; {MQTT_REFUSALS_MAX}",
  ],
  [
    "MQTT: messages that wait to be stored",
    "{MQTT_WINDOW_MESSAGES} for a TCP connection, {MQTT_BACKLOG_BYTES_MAX} for a WebSocket, and {MQTT_HELD_BYTES_MAX} for a gateway or a hub",
  ],
  [
    "Write streams: a message; what waits for its answer",
    "{WRITE_MESSAGE_BYTES_MAX}; {WRITE_WINDOW_MESSAGES} messages and {WRITE_WINDOW_BYTES} for a stream, and {WRITE_HUB_BYTES_MAX} for a hub",
  ],
  [
    "A write",
    "{REGIONS_PER_WRITE_MAX} regions, {WRITE_BYTES_MAX} in binary form for each, {WRITE_COLUMNS_MAX} columns in JSON, and {CHANGES_PER_WRITE_MAX} databases and tables that it creates or widens",
  ],
  [
    "One region, before its database should [grow](monitoring.md#load)",
    "About {OBJECT_REQUESTS_PER_SECOND_MAX} calls and {REGION_BYTES_PER_SECOND_MAX} of log a second, and {OBJECT_BYTES_MAX} in SQLite",
  ],
  [
    "A write that [shares a row](writing.md#small-writes); its wait, if set longer",
    "{SMALL_WRITE_BYTES} in binary form; {GATHER_MS_MAX} ms",
  ],
  ["An `Idempotency-Key`", "{IDEMPOTENCY_KEY_CHARACTERS_MAX} characters"],
  [
    "A `Producer-Id`; producers whose messages are stored as one write",
    "{PRODUCER_ID_CHARACTERS_MAX} characters; {PRODUCERS_PER_WRITE_MAX}",
  ],
  [
    "A producer's latest writes that a region [remembers](writing.md#producers)",
    "Those of {PRODUCER_HISTORY_MS_MAX} ms of writing: at least {PRODUCER_WRITES_MIN}, and at most {PRODUCER_WRITES_MAX}",
  ],
  ["A row", "{ENTRY_BYTES_MAX} in binary form, and {TAG_CHARACTERS_MAX} characters in its tags"],
  ["Columns of a tablet or a table", "{COLUMNS_MAX}, and {TABLE_BYTES_MAX} for a table's schema"],
  [
    "Series of a device",
    "{DEVICE_BYTES_MAX} of names and types, which is 40,000 with names of 20 characters. Devices are not limited.",
  ],
  ["The tags, attributes and expression of a series", "{SERIES_BYTES_MAX}, as JSON"],
  [
    "A name or a label; a path",
    "{NAME_CHARACTERS_MAX} characters; {PATH_CHARACTERS_MAX}, in {PATH_NODES_MAX} nodes",
  ],
  [
    "A regular expression",
    "{REGEX_CHARACTERS_MAX} characters, and {REGEX_UNROLLED_MAX} when multiplied by its counts",
  ],
  ["A LIKE pattern", "{LIKE_CHARACTERS_MAX} characters"],
  [
    "A statement",
    "{TOKENS_MAX} tokens, {INSERT_CELLS_MAX} values in an INSERT, {DELETE_CLAUSES_MAX} alternatives in a DELETE, and {FILTER_TESTS_MAX} comparisons in a query. See [SQL](../reference/sql.md#errors-and-limits).",
  ],
  [
    "An expression; a query",
    "{EXPRESSION_DEPTH_MAX} operators deep; {RELATIONS_MAX} tables, joins, subqueries, set operations and different windows; {PLANNED_PARTS_MAX} parts of expressions, each use of an alias or a WITH counted anew",
  ],
  [
    "The series that one query names, and the rows of a tree's SHOW or of a preview; the devices that LEVEL or TAGS pools",
    "{QUERY_SERIES_MAX}; {POOLED_DEVICES_MAX}",
  ],
  ["A text that a function makes", "{TEXT_CHARACTERS_MAX} characters"],
  [
    "A query's memory; that of its sorts, groups and joins; its time",
    "{QUERY_BYTES_MAX}; {OPERATORS_BYTES_MAX}; {QUERY_MS_MAX}",
  ],
  [
    "A result on IoTDB's routes",
    "It counts as its query's memory. `/v1/sql` streams, and has no limit.",
  ],
  [
    "A deletion; all TTL rules; all device templates; a user's privileges with its roles'",
    "{DEFINITION_BYTES_MAX} each, as JSON",
  ],
  [
    "All databases and table schemas; all users and roles",
    "{CATALOG_BYTES_MAX} each, as JSON, which is about 250,000 columns",
  ],
  [
    "Privileges of a user or a role; a password",
    "{GRANTS_MAX}; {PASSWORD_CHARACTERS_MAX} characters",
  ],
  [
    "Attributes of a source, processor, sink or topic",
    "{ATTRIBUTES_MAX}, with {ATTRIBUTE_CHARACTERS_MAX} characters in all",
  ],
  ["A sink's batch; a processor's memory", "{SINK_BATCH_BYTES_MAX}; {PROCESSOR_BYTES_MAX}"],
  [
    "A discovered list",
    "{DISCOVERY_ROWS_MAX} rows and {DISCOVERY_CHARACTERS_MAX} characters. Then the last good list stays.",
  ],
  [
    "Regions of a database",
    "{REGIONS_PER_DATABASE_MAX}. The count can be raised, and never lowered.",
  ],
  ["Waiting polls; streams of a subscription", "{WAITING_POLLS_MAX}; {STREAMS_MAX}. Then 429."],
  ["A poll's wait", "{WAIT_MS_MAX} ms. A longer one is cut to that."],
  ["A stream's credits; a frame sent to it", "{CREDITS_MAX}; {FRAME_CHARACTERS_MAX} characters"],
  ["A lease; the delay of a nack", "{LEASE_MS_MAX} ms; {NACK_DELAY_MS_MAX} ms"],
  ["Ids in one commit, nack, redrive or discard", "{IDS_MAX}"],
  ["A page of parked messages", "{PARKED_PAGE_MAX}. `next` leads to the rest."],
  [
    "Connections to a port of the [gateway](gateway.md)",
    "{GATEWAY_CONNECTIONS_MAX}. Further ones are closed.",
  ],
  [
    "Time to log in there; a Thrift frame or reply that makes no headway",
    "{LOGIN_MS_MAX} ms; {STALL_MS_MAX} ms. Then the connection is closed.",
  ],
  [
    "A Thrift frame; the large ones that a gateway works on at once",
    "{THRIFT_FRAME_BYTES_MAX}, and its rows as much as a request's body; {THRIFT_FRAMES_BYTES_MAX}, and further ones wait",
  ],
  ["A Thrift call's wait for its deployment", "{OUTAGE_MS_MAX} ms"],
  [
    "Results with pages left, of a gateway; of one connection; the time that one may go unread",
    "{GATEWAY_QUERIES_MAX}, then 719; {OPEN_QUERIES_MAX}, then the oldest is closed; {QUERY_IDLE_MS_MAX} ms",
  ],
  [
    "A request or snapshot of [an IoTDB pipe](iotdb-source.md); its wait for the deployment; unfinished files at a gateway",
    "{PIPE_REQUEST_BYTES_MAX}; {PIPE_PATIENCE_MS} ms; {PIPE_SPOOL_BYTES_MAX}",
  ],
  ["A Java consumer's hold on a message", "{CONSUMER_HOLD_MS_MAX} ms"],
  ["A Thrift connection's prepared statements", "{PREPARED_CHARACTERS_MAX} characters"],
  [
    "A console's login; such logins of one user",
    "{SESSION_MS} ms; {SESSIONS_PER_USER_MAX}, then the oldest ends",
  ],
  [
    "[Failed logins](#failed-logins)",
    "{FAILURES_PER_CREDENTIAL_MAX}, {FAILURES_PER_USER_MAX} and {FAILURES_PER_CLIENT_MAX} a minute. Then 429.",
  ],
  [
    "A region's log that is not yet in files",
    "{UNFLUSHED_BYTES_HIGH}, from where writers wait for the flush. While R2 is down, {UNFLUSHED_BYTES_MAX}, and then 503.",
  ],
];

function spelled(name: string): string {
  const value = (limits as Record<string, number>)[name];
  if (value === undefined) throw new Error(`core/limits.ts has no ${name}.`);
  if (!name.includes("BYTES")) return value.toLocaleString("en");
  const [unit, size] =
    value >= 1024 * limits.MIB
      ? ["GiB", 1024 * limits.MIB]
      : value >= limits.MIB
        ? ["MiB", limits.MIB]
        : ["KiB", limits.KIB];
  return `${Math.floor((10 * value) / size) / 10} ${unit}`;
}

export function withLimitsTable(page: string): string {
  const rows = ROWS.map(
    ([of, atMost]) =>
      `| ${of} | ${atMost.replaceAll(/\{(\w+)\}/g, (_, name) => spelled(name))} |\n`,
  );
  const at = page.indexOf("## Limits");
  return (
    page.slice(0, at) +
    page.slice(at).replace(TABLE, () => `| of | at most |\n| --- | --- |\n${rows.join("")}`)
  );
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(PAGE, withLimitsTable(readFileSync(PAGE, "utf8")));
}
