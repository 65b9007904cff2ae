/** `npm run limits`: writes the manual's tables of limits from `core/limits.ts`. */
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import * as limits from "../core/limits.ts";

export const PAGE = "docs/reference/limits.md";

/** What is limited, and to how much. `{NAME}` stands for a limit's value. */
type Row = readonly [of: string, atMost: string];

/** The rows of each table, by the heading that it stands under. */
export const TABLES: Record<string, readonly Row[]> = {
  "Requests and writes": [
    ["A request's body, also after decompression", "{BODY_BYTES_MAX}"],
    ["A pause in sending a body", "{STALL_MS_MAX}. Then 503."],
    [
      "An imported file",
      "{IMPORT_BYTES_MAX}. Cloudflare also limits a request, to 100 MB or more by plan.",
    ],
    ["A body of plain readings, or an MQTT packet", "{READINGS_BYTES_MAX}"],
    ["Nesting of JSON", "{JSON_DEPTH_MAX}"],
    ["A record of a CSV file", "{CSV_CELLS_MAX} cells and {CSV_RECORD_CHARACTERS_MAX} characters"],
    [
      "Line protocol",
      "{LINE_KEY_BYTES_MAX} for a measurement with its tags, and {LINE_STRING_BYTES_MAX} for a string",
    ],
    [
      "A write",
      "{REGIONS_PER_WRITE_MAX} regions, {WRITE_BYTES_MAX} in binary form for each, and {WRITE_COLUMNS_MAX} columns in JSON",
    ],
    ["Databases and tables that one write creates or widens", "{CHANGES_PER_WRITE_MAX}"],
    ["A row", "{ENTRY_BYTES_MAX} in binary form, and {TAG_CHARACTERS_MAX} characters in its tags"],
    [
      "A write that [shares a stored row](../internals/batching.md#small-writes)",
      "{SMALL_WRITE_BYTES} in binary form. Its wait can be set to {GATHER_MS_MAX}.",
    ],
    ["An `Idempotency-Key`", "{IDEMPOTENCY_KEY_CHARACTERS_MAX} characters"],
    ["A `Producer-Id`", "{PRODUCER_ID_CHARACTERS_MAX} characters"],
    [
      "A producer's writes that a region [remembers](write-api.md#producers)",
      "Its last {PRODUCER_HISTORY_MS_MAX} of writing: at least {PRODUCER_WRITES_MIN}, and at most {PRODUCER_WRITES_MAX}",
    ],
    [
      "One region, before its database should [grow](../guides/growth.md)",
      "About {OBJECT_REQUESTS_PER_SECOND_MAX} calls and {REGION_BYTES_PER_SECOND_MAX} of log a second, and {OBJECT_BYTES_MAX} in SQLite",
    ],
    [
      "A region's log that is not yet in files",
      "{UNFLUSHED_BYTES_HIGH}, and then writers wait for the flush. While R2 is down, {UNFLUSHED_BYTES_MAX}, and then 503.",
    ],
  ],
  "Schema and accounts": [
    ["Regions of a database", "{REGIONS_PER_DATABASE_MAX}"],
    ["A name or a label", "{NAME_CHARACTERS_MAX} characters"],
    ["A path", "{PATH_CHARACTERS_MAX} characters, in {PATH_NODES_MAX} nodes"],
    ["Columns of a tablet or a table", "{COLUMNS_MAX}, and {TABLE_BYTES_MAX} for a table's schema"],
    [
      "Series of a device",
      "{DEVICE_BYTES_MAX} of names and types, which is 40,000 with names of 20 characters. The number of devices is not limited.",
    ],
    ["The tags, attributes and expression of a series", "{SERIES_BYTES_MAX}, as JSON"],
    [
      "One deletion, all TTL rules, all device templates, or a user's privileges with its roles'",
      "{DEFINITION_BYTES_MAX} each, as JSON",
    ],
    [
      "All databases and table schemas, or all users and roles",
      "{CATALOG_BYTES_MAX} each, as JSON, which is about 250,000 columns",
    ],
    ["Privileges of a user or a role", "{GRANTS_MAX}"],
    ["A password", "{PASSWORD_CHARACTERS_MAX} characters"],
    [
      "A login to the console",
      "{SESSION_MS}. A user may have {SESSIONS_PER_USER_MAX}, and then the oldest ends.",
    ],
    [
      "[Failed logins](../guides/users.md#failed-logins) from one address in a minute",
      "{FAILURES_PER_CREDENTIAL_MAX} with one password, {FAILURES_PER_USER_MAX} as one user, and {FAILURES_PER_CLIENT_MAX} in all. Then 429.",
    ],
  ],
  SQL: [
    [
      "A statement",
      "{TOKENS_MAX} tokens, {INSERT_CELLS_MAX} values in an INSERT, {DELETE_CLAUSES_MAX} alternatives in a DELETE, and {FILTER_TESTS_MAX} comparisons in a query",
    ],
    ["Nesting", "{NESTING_MAX} parentheses, and {EXPRESSION_DEPTH_MAX} operators in an expression"],
    [
      "A query's tables, joins, subqueries, set operations and different windows",
      "{RELATIONS_MAX}",
    ],
    [
      "The parts of a query's expressions, counting each use of an alias or a WITH",
      "{PLANNED_PARTS_MAX}",
    ],
    [
      "The series that a query names, or the rows of a tree's SHOW or of a preview",
      "{QUERY_SERIES_MAX}",
    ],
    ["The devices that GROUP BY LEVEL or TAGS combines", "{POOLED_DEVICES_MAX}"],
    [
      "A regular expression",
      "{REGEX_CHARACTERS_MAX} characters, and {REGEX_UNROLLED_MAX} with its repeat counts written out",
    ],
    ["A LIKE pattern", "{LIKE_CHARACTERS_MAX} characters"],
    ["A text that a function returns", "{TEXT_CHARACTERS_MAX} characters"],
    [
      "A query's memory",
      "{QUERY_BYTES_MAX}, of which {OPERATORS_BYTES_MAX} for sorts, groups and joins",
    ],
    ["A query's time", "{QUERY_MS_MAX}"],
    [
      "A result",
      "No limit on `/v1/sql`, which streams. On IoTDB's REST routes it counts as the query's memory.",
    ],
  ],
  "Pipes and subscriptions": [
    [
      "Attributes of a source, processor, sink or topic",
      "{ATTRIBUTES_MAX}, with {ATTRIBUTE_CHARACTERS_MAX} characters in all",
    ],
    ["A sink's batch", "{SINK_BATCH_BYTES_MAX}"],
    ["A processor's memory", "{PROCESSOR_BYTES_MAX}"],
    [
      "A discoverer's list",
      "{DISCOVERY_ROWS_MAX} rows and {DISCOVERY_CHARACTERS_MAX} characters. Then the last good list stays.",
    ],
    ["Waiting polls of a subscription, in one isolate or region", "{WAITING_POLLS_MAX}. Then 429."],
    ["A poll's wait", "{WAIT_MS_MAX}. A longer one is cut to that."],
    ["Streams of a subscription", "{STREAMS_MAX}. Then 429."],
    ["A stream's credits", "{CREDITS_MAX}"],
    ["A frame that a consumer sends", "{FRAME_CHARACTERS_MAX} characters"],
    ["A lease", "{LEASE_MS_MAX}"],
    ["The delay of a nack", "{NACK_DELAY_MS_MAX}"],
    ["Ids in one commit, nack, redrive or discard", "{IDS_MAX}"],
    ["A page of parked messages", "{PARKED_PAGE_MAX}. `next` leads to the rest."],
  ],
  "MQTT and write streams": [
    ["An MQTT CONNECT", "{MQTT_CONNECT_BYTES_MAX}"],
    ["Bad readings in one MQTT message", "{MQTT_REFUSALS_MAX}. Then the rest of it is refused."],
    [
      "MQTT messages that wait to be stored",
      "{MQTT_WINDOW_MESSAGES} for a TCP connection, {MQTT_BACKLOG_BYTES_MAX} for a WebSocket, and {MQTT_HELD_BYTES_MAX} for a gateway or a hub",
    ],
    ["A message on a write stream", "{WRITE_MESSAGE_BYTES_MAX}"],
    [
      "Unanswered messages on write streams",
      "{WRITE_WINDOW_MESSAGES} and {WRITE_WINDOW_BYTES} for a stream, and {WRITE_HUB_BYTES_MAX} for a hub",
    ],
    ["Producers whose messages are stored as one write", "{PRODUCERS_PER_WRITE_MAX}"],
  ],
  "The gateway": [
    ["Connections to a port", "{GATEWAY_CONNECTIONS_MAX}. Further ones are closed."],
    ["The time to log in", "{LOGIN_MS_MAX}. Then the connection is closed."],
    [
      "A pause in sending a Thrift frame or reading a reply",
      "{STALL_MS_MAX}. Then the connection is closed.",
    ],
    ["A Thrift frame", "{THRIFT_FRAME_BYTES_MAX}. Its rows must fit in a request's body."],
    ["Large frames in progress at once", "{THRIFT_FRAMES_BYTES_MAX}. Further ones wait."],
    ["A Thrift call's wait for the deployment", "{OUTAGE_MS_MAX}"],
    ["Open results of a gateway", "{GATEWAY_QUERIES_MAX}. Then status 719."],
    ["Open results of one connection", "{OPEN_QUERIES_MAX}. Then the oldest is closed."],
    ["The time that a result may go unread", "{QUERY_IDLE_MS_MAX}"],
    ["A connection's prepared statements", "{PREPARED_CHARACTERS_MAX} characters"],
    [
      "A request or snapshot of [an IoTDB pipe](../guides/iotdb-source.md)",
      "{PIPE_REQUEST_BYTES_MAX}. It waits {PIPE_PATIENCE_MS} for the deployment.",
    ],
    ["Unfinished files of IoTDB pipes", "{PIPE_SPOOL_BYTES_MAX}"],
    ["A Java consumer's hold on a message", "{CONSUMER_HOLD_MS_MAX}"],
  ],
  Memory: [
    [
      "Writes, imports, queries and deliveries together",
      "{REQUESTS_BYTES_MAX}, in which a body counts {BODY_MEMORY_FACTOR} times",
    ],
    ["Of that, queries and deliveries", "{READS_BYTES_MAX}"],
    [
      "Of that, reading ahead, unflushed log and batches",
      "{OPTIONAL_BYTES_MAX}, and {QUERY_LOG_BYTES_MAX} for one query's unflushed log",
    ],
    ["Flushes and merges", "{FILE_WORK_BYTES_MAX}"],
    ["Kept for writes, however much is read", "{WRITES_RESERVE_BYTES}"],
    [
      "Caches, while there is room",
      "{SCAN_CACHE_BYTES_MAX} for scans, and {PREFETCH_BYTES_MAX} for prefetched log",
    ],
    ["A request's wait for memory", "{MEMORY_WAIT_MS_MAX}. Then 429."],
    [
      "The time that a result may go unread while others need memory",
      "{UNREAD_MS_MAX}. Then it ends with `OVERLOADED`.",
    ],
  ],
};

const DURATIONS = [
  ["day", 86_400_000],
  ["minute", 60_000],
  ["second", 1000],
] as const;

function durationText(ms: number): string {
  const [unit, size] = DURATIONS.find(([, it]) => ms % it === 0) ?? ["millisecond", 1];
  return (ms / size).toLocaleString("en", { style: "unit", unit, unitDisplay: "long" });
}

function spelled(name: string): string {
  const value = (limits as Record<string, number>)[name];
  if (value === undefined) throw new Error(`core/limits.ts has no ${name}.`);
  if (/_MS(_|$)/.test(name)) return durationText(value);
  if (!name.includes("BYTES")) return value.toLocaleString("en");
  const [unit, size] =
    value >= 1024 * limits.MIB
      ? ["GiB", 1024 * limits.MIB]
      : value >= limits.MIB
        ? ["MiB", limits.MIB]
        : ["KiB", limits.KIB];
  return `${Math.floor((10 * value) / size) / 10} ${unit}`;
}

function tableOf(rows: readonly Row[]): string {
  const lines = rows.map(
    ([of, atMost]) =>
      `| ${of} | ${atMost.replaceAll(/\{(\w+)\}/g, (_, name) => spelled(name))} |\n`,
  );
  return `| of | at most |\n| --- | --- |\n${lines.join("")}`;
}

export function withLimitsTables(page: string): string {
  return Object.entries(TABLES).reduce((text, [heading, rows]) => {
    const at = text.indexOf(`\n## ${heading}\n`);
    if (at < 0) throw new Error(`${PAGE} needs a section "${heading}" with a table.`);
    return text.slice(0, at) + text.slice(at).replace(/^(?:\|.*\n)+/m, () => tableOf(rows));
  }, page);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  writeFileSync(PAGE, withLimitsTables(readFileSync(PAGE, "utf8")));
}
