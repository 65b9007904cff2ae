/**
 * Every limit that a user can meet, and the platform's limits that they come from. To add one, name
 * it here with its unit and its reason, assert what it must fit in, and give it a row in
 * `scripts/limits-table.ts`, which writes the manual's table. A bound that only paces work inside
 * the product belongs beside that work, or in `DEFAULT_TUNING` if tests must lower it.
 */

import { assert } from "./errors.ts";

export const KIB = 1024;
export const MIB = 1024 * KIB;

/** Cloudflare's ceiling on one row in a SQLite Durable Object. */
export const SQLITE_ROW_BYTES_MAX = 2_000_000;
/** Cloudflare's ceiling on the arguments or the result of one call between objects. */
export const RPC_BYTES_MAX = 32 * MIB;
/** Cloudflare's ceiling on one object's SQLite. */
export const OBJECT_BYTES_MAX = 10 * 1024 * MIB;
/** Cloudflare's soft limit for one object, past which calls queue and are then refused. */
export const OBJECT_REQUESTS_PER_SECOND_MAX = 1000;
/** About the log that one thread was measured to take in and flush. Nothing enforces it. */
export const REGION_BYTES_PER_SECOND_MAX = 24 * MIB;

/** A request body, also after decompression. IoTDB's REST service has the same ceiling. */
export const BODY_BYTES_MAX = 16 * MIB;
/** The binary form of one write. A region takes its share in one call and one transaction. */
export const WRITE_BYTES_MAX = 24 * MIB;
/** The tablets of one log entry, which is one stored row. A larger write becomes several. */
export const ENTRY_BYTES_MAX = MIB;
/** Room for an entry's header beside its tablets. */
export const ENTRY_HEADER_BYTES_MAX = 512 * KIB;
/** What one read of the log returns, unless a single entry is larger. */
export const READ_BYTES_MAX = 4 * MIB;
/** Unflushed log at which a region flushes, and the most that one flush takes in. */
export const FLUSH_BYTES = 8 * MIB;

export const COLUMNS_MAX = 10_000;
export const NAME_CHARACTERS_MAX = 255;
export const PATH_CHARACTERS_MAX = 2048;
export const PATH_NODES_MAX = 64;
export const REGIONS_PER_DATABASE_MAX = 256;

// Memory: `platform/budget.ts` shares it out

/** Cloudflare's ceiling on an isolate, which any requests and objects may share. */
export const ISOLATE_BYTES = 128_000_000;
/** The code, which takes about 25 MB, and schemas, logins, small requests, and what lives only between two awaits. */
const UNCOUNTED_BYTES = 34 * MIB;
export const MEMORY_BUDGET_BYTES = 88 * MIB;
/** Flushes and merges. */
export const FILE_WORK_BYTES_MAX = 28 * MIB;
/** A flush holds its entries, their rows once merged, and the file. */
export const FLUSH_MEMORY_FACTOR = 3;
/** Writes, queries and deliveries together. */
export const REQUESTS_BYTES_MAX = 56 * MIB;
/** A body is held as it came, as tablets, and as entries on their way to the log. */
export const BODY_MEMORY_FACTOR = 3;
/** The part of that for queries and deliveries, which so can never shut out all writes. */
export const READS_BYTES_MAX = 54 * MIB;
/** Writes have this much however much is read. What reads do not leave of it is lent by the merges. */
export const WRITES_RESERVE_BYTES = 6 * MIB;
/** The part of the reads' for what can do with less: gets that read ahead, unflushed log, sinks' batches. */
export const OPTIONAL_BYTES_MAX = 24 * MIB;
/** One query's operators, its series, its open scans, and its result if that is not streamed. */
export const QUERY_BYTES_MAX = 46 * MIB;
/** The part of that for sorts, groups and joins. */
export const OPERATORS_BYTES_MAX = 40 * MIB;
/** The least that a query's open scans count as: blocks, gets and a few decoded pieces. */
export const SCAN_BYTES = 6 * MIB;
/** The unflushed log that one query holds beside all that. Its regions flush what is more. */
export const QUERY_LOG_BYTES_MAX = 8 * MIB;
/** Caches have these while nothing else needs the room. */
export const SCAN_CACHE_BYTES_MAX = 30 * MIB;
export const PREFETCH_BYTES_MAX = 24 * MIB;
/** With less, a scan would fetch its files' indexes again for each device. */
export const SCAN_CACHE_BYTES_MIN = 4 * MIB;
/** How long a request waits for memory before it is refused. */
export const MEMORY_WAIT_MS_MAX = 5000;
/** How long a client may leave a query's result unread while others are short of memory. */
export const UNREAD_MS_MAX = 10_000;

// Requests and files

/** After decompression. wrangler.toml raises a request's CPU time and calls to suit. */
export const IMPORT_BYTES_MAX = 1024 * MIB;
/** Far beyond any request or reply of ours, and far within the stack. */
export const JSON_DEPTH_MAX = 64;
/** A row must fit a log entry of 1 MiB, even as hex digits. More is a quote that was never closed. */
export const CSV_RECORD_CHARACTERS_MAX = 4 * MIB;
/** Above any spreadsheet's width, so that stray separators pass. */
export const CSV_CELLS_MAX = 20_000;
/** InfluxDB's own ceiling on a measurement with its tags. */
export const LINE_KEY_BYTES_MAX = 64 * KIB;
/** A value must fit one log entry, beside its series key. */
export const LINE_STRING_BYTES_MAX = 900 * KIB;

/** An MQTT packet, as in IoTDB, or a body of plain readings. Each value is an object until it is typed. */
export const READINGS_BYTES_MAX = MIB;

// MQTT

/** With its will. Whoever sends one has not logged in yet. */
export const MQTT_CONNECT_BYTES_MAX = 64 * KIB;
/** A connection with this many messages that are not stored yet is not read from. */
export const MQTT_WINDOW_MESSAGES = 1024;
/** A WebSocket cannot be left unread, so one that is this far ahead of storage is closed. */
export const MQTT_BACKLOG_BYTES_MAX = 8 * MIB;
/** What all connections of one gateway or hub hold, from which on none may add to its backlog. */
export const MQTT_HELD_BYTES_MAX = 32 * MIB;
/** Finding each bad reading takes calls, for which the other devices of its write wait. */
export const MQTT_REFUSALS_MAX = 100;

// Write streams

/** Anything larger gains nothing from sharing a call. */
export const WRITE_MESSAGE_BYTES_MAX = MIB;
/** What a stream may have unanswered. A WebSocket cannot be left unread, so one that has more is closed. */
export const WRITE_WINDOW_MESSAGES = 1024;
export const WRITE_WINDOW_BYTES = 4 * MIB;
/** What all streams of one hub hold. */
export const WRITE_HUB_BYTES_MAX = 24 * MIB;

// Writes

/** A row's tags are its device's key, which a flush must fit in a stored row even when escaped. */
export const TAG_CHARACTERS_MAX = 64 * KIB;
/** Each takes a few of the 10,000 calls that a request may make. */
export const REGIONS_PER_WRITE_MAX = 1024;
/** Each is tried on all that came before it, so the cost grows with the square. */
export const CHANGES_PER_WRITE_MAX = 5000;
/** Each column is a few hundred bytes of objects, however few its rows. Time columns count too. */
export const WRITE_COLUMNS_MAX = 200_000;
export const IDEMPOTENCY_KEY_CHARACTERS_MAX = 255;
export const PRODUCER_ID_CHARACTERS_MAX = 255;
/** Of a producer's latest writes to it, a region remembers this many at most: all that may be in flight. */
export const PRODUCER_WRITES_MAX = 1024;
/** And of those, only what the producer wrote in this long, so that a fleet's checkpoints stay small. */
export const PRODUCER_HISTORY_MS_MAX = 120_000;
/** But this many, however slowly it writes. Kafka keeps as many. */
export const PRODUCER_WRITES_MIN = 5;
/** Those whose messages are gathered into one write. Each takes about 110 bytes in its entry's row. */
export const PRODUCERS_PER_WRITE_MAX = 2048;
/** Writes up to this size share rows and calls. For a larger one, those are a small part of the price. */
export const SMALL_WRITE_BYTES = 8 * KIB;
/** Longer settings are cut to this, since a write that waits holds its request and its memory. */
export const GATHER_MS_MAX = 1000;
/** Writers wait for the flush from here on, and a query's snapshot stays within one call. */
export const UNFLUSHED_BYTES_HIGH = 2 * FLUSH_BYTES;
/** With R2 out of reach, writes are taken until this much waits in SQLite. */
export const UNFLUSHED_BYTES_MAX = 128 * FLUSH_BYTES;

// Schema and accounts

/** Enough for 10,000 columns with names of 100 characters. */
export const TABLE_BYTES_MAX = 1536 * KIB;
/** Any other change, all TTL rules, all templates, or one user's privileges with those of its roles. */
export const DEFINITION_BYTES_MAX = 512 * KIB;
/** All of it travels in one call, and is held by every isolate that has asked. */
export const CATALOG_BYTES_MAX = 16 * MIB;
/** Leaves room in a device's row for its path. */
export const DEVICE_BYTES_MAX = SQLITE_ROW_BYTES_MAX - 16_384;
/** One series with its tags, attributes and expression. A hundred of them travel in one row. */
export const SERIES_BYTES_MAX = 8 * KIB;
/** A user's grants are stored in one row, and travel with its requests. */
export const GRANTS_MAX = 1000;
export const PASSWORD_CHARACTERS_MAX = 32;
/** Lower than the next, so that a device with an old password cannot shut out its user. */
export const FAILURES_PER_CREDENTIAL_MAX = 10;
/** Lower than the next, so that guessing at one user does not shut out the others. */
export const FAILURES_PER_USER_MAX = 30;
/** Each costs a password hash, so this bounds what a client can take of the CPU. */
export const FAILURES_PER_CLIENT_MAX = 100;

// Statements

/** Tokens cost about 150 bytes each. Plain rows of an INSERT are one token, and do not count. */
export const TOKENS_MAX = 200_000;
/** IoTDB's ceiling on one write. It also keeps a statement's literals within an isolate. */
export const INSERT_CELLS_MAX = 1_000_000;
/** Keeps the parser, and whatever walks its result, far from the end of the stack. */
export const NESTING_MAX = 64;
/** AND over OR multiplies, and every read of the data tests every clause. */
export const DELETE_CLAUSES_MAX = 1024;
/** Matching costs the text's length times, at worst, the pattern's. */
export const LIKE_CHARACTERS_MAX = 1000;
/** Wildcards multiply a condition's tests, and each is run on every row. */
export const FILTER_TESTS_MAX = 50_000;
/** Room for a few hundred alternatives. A longer list belongs in a discoverer. */
export const REGEX_CHARACTERS_MAX = 4096;
/** `{n}` is unrolled before the program can be measured, at some 150 bytes an instruction. */
export const REGEX_UNROLLED_MAX = 100_000;
/** Of a chain such as `a + b + c`, which nests without parentheses. */
export const EXPRESSION_DEPTH_MAX = 500;
/** Of what a query's expressions come to, since an alias or a WITH is planned anew at each use. */
export const PLANNED_PARTS_MAX = 3 * TOKENS_MAX;
/** Of a text that a function makes. No stored one is longer. */
export const TEXT_CHARACTERS_MAX = MIB;
/** Tables, subqueries and windows of one query, each use of a WITH counted anew. */
export const RELATIONS_MAX = 256;
/** A tree query holds the list of its series, at up to 600 bytes each, beside its operators. */
export const QUERY_SERIES_MAX = 200_000;
/** Each device that is pooled takes as much again. */
export const POOLED_DEVICES_MAX = 50_000;
/** Below the CPU time that wrangler.toml allows, so that the error which ends a query is ours. */
export const QUERY_MS_MAX = 240_000;
/** With these, a pipe's three maps fit one stored row even when all is encrypted. */
export const ATTRIBUTES_MAX = 256;
export const ATTRIBUTE_CHARACTERS_MAX = 64 * KIB;
/** A batch is held in memory, and as JSON is several times its size. Larger settings are cut to this. */
export const SINK_BATCH_BYTES_MAX = 8 * MIB;
/** Saving holds the state twice over, in an isolate of 128 MB that other objects share. */
export const PROCESSOR_BYTES_MAX = 32 * MIB;
/** Every reader of a topic or pipe holds the whole list in memory. */
export const DISCOVERY_ROWS_MAX = 10_000;
/** Each reader stores the list in one row, at up to two bytes a character and with its own notes. */
export const DISCOVERY_CHARACTERS_MAX = 500_000;

// Subscriptions

export const WAITING_POLLS_MAX = 1000;
/** Every CommitState stores the list of them in one row, and gets it with each reply. */
export const STREAMS_MAX = 256;
export const CREDITS_MAX = 1_000_000;
/** Room for the most ids that a frame may carry. */
export const FRAME_CHARACTERS_MAX = 1024 * 1024;
/** Longer waits are cut to this: proxies close a silent connection soon after. */
export const WAIT_MS_MAX = 90_000;

/** In one acknowledgement, redrive or discard. */
export const IDS_MAX = 10_000;
export const LEASE_MS_MAX = 86_400_000;
export const NACK_DELAY_MS_MAX = 365 * 86_400_000;
export const PARKED_PAGE_MAX = 1000;

// The gateway

/** Each takes a file descriptor and some tens of KiB. */
export const GATEWAY_CONNECTIONS_MAX = 20_000;
/** Until then a connection is a stranger's, and holds a place that a client may need. */
export const LOGIN_MS_MAX = 10_000;
/** How long a client may leave a frame or a body half sent, or a reply unread. */
export const STALL_MS_MAX = 30_000;
/** IoTDB's own ceiling, up to which its pipes send. */
export const THRIFT_FRAME_BYTES_MAX = 64 * MIB;
/** The large frames that one gateway works on at once. Further ones wait in their sockets. */
export const THRIFT_FRAMES_BYTES_MAX = 2 * THRIFT_FRAME_BYTES_MAX;
/** How long a Thrift call, or a message of a write stream, waits for a deployment that is down or overloaded. */
export const OUTAGE_MS_MAX = 30_000;
/** Results with pages left. Each holds a request to the deployment, and some MiB of its memory. */
export const GATEWAY_QUERIES_MAX = 64;
/** Those of one connection, so that a program which forgets to close them leaves room for others. */
export const OPEN_QUERIES_MAX = 16;
/** Of one connection. */
export const PREPARED_CHARACTERS_MAX = 4 * MIB;
/** A result that is not read for this long is given up. */
export const QUERY_IDLE_MS_MAX = 60_000;
/** A request of an IoTDB pipe, expanded or put together from slices. Also a snapshot, and a file's deletions. */
export const PIPE_REQUEST_BYTES_MAX = THRIFT_FRAMES_BYTES_MAX;
/** The files that IoTDB's pipes have begun to send, on the gateway's disk. One may have some GiB. */
export const PIPE_SPOOL_BYTES_MAX = 32 * 1024 * MIB;
/** How long a pipe's request is held while the deployment is away. IoTDB waits 15 minutes. */
export const PIPE_PATIENCE_MS = 600_000;
/** How long a Java consumer may hold a message without committing it, as in IoTDB. */
export const CONSUMER_HOLD_MS_MAX = 600_000;

// Each limit must fit within those that it relies on.
assert(MEMORY_BUDGET_BYTES + UNCOUNTED_BYTES <= ISOLATE_BYTES, "the budget fits an isolate");
assert(
  FILE_WORK_BYTES_MAX + REQUESTS_BYTES_MAX + SCAN_CACHE_BYTES_MIN <= MEMORY_BUDGET_BYTES,
  "what cannot give way fits the budget all at once",
);
assert(FLUSH_MEMORY_FACTOR * FLUSH_BYTES <= FILE_WORK_BYTES_MAX, "a flush can always go on");
assert(BODY_MEMORY_FACTOR * BODY_BYTES_MAX <= REQUESTS_BYTES_MAX, "the largest body finds room");
assert(MQTT_HELD_BYTES_MAX <= REQUESTS_BYTES_MAX, "a hub finds room");
assert(
  READS_BYTES_MAX + WRITES_RESERVE_BYTES + FLUSH_MEMORY_FACTOR * FLUSH_BYTES <=
    REQUESTS_BYTES_MAX + FILE_WORK_BYTES_MAX,
  "queries leave room for writes and their flush",
);
assert(QUERY_BYTES_MAX + QUERY_LOG_BYTES_MAX <= READS_BYTES_MAX, "the largest query finds room");
assert(UNFLUSHED_BYTES_HIGH <= READS_BYTES_MAX, "a query finds room for the log of a busy region");
assert(OPERATORS_BYTES_MAX + SCAN_BYTES <= QUERY_BYTES_MAX, "the largest sort can read files");
assert(
  QUERY_LOG_BYTES_MAX + SINK_BATCH_BYTES_MAX <= OPTIONAL_BYTES_MAX,
  "a query leaves room for a full batch",
);

assert(
  ENTRY_BYTES_MAX + ENTRY_HEADER_BYTES_MAX + 128 * PRODUCERS_PER_WRITE_MAX <= SQLITE_ROW_BYTES_MAX,
  "an entry and its producers fit a row",
);
assert(WRITE_BYTES_MAX + 4 * MIB <= RPC_BYTES_MAX, "a write and its envelope fit one call");

assert(TABLE_BYTES_MAX + 256 * KIB <= SQLITE_ROW_BYTES_MAX, "a table and its origin fit a row");
assert(2 * CATALOG_BYTES_MAX <= RPC_BYTES_MAX, "the catalog fits a call at two bytes a character");
assert(READ_BYTES_MAX >= ENTRY_BYTES_MAX + ENTRY_HEADER_BYTES_MAX, "one read can give any entry");
assert(
  LINE_STRING_BYTES_MAX + LINE_KEY_BYTES_MAX < ENTRY_BYTES_MAX,
  "the longest line fits an entry",
);
assert(
  UNFLUSHED_BYTES_HIGH + 4 * MIB <= RPC_BYTES_MAX,
  "a query gets the unflushed log in one call",
);
assert(FLUSH_BYTES <= UNFLUSHED_BYTES_HIGH, "a flush is due before writers wait for one");
assert(SINK_BATCH_BYTES_MAX + ENTRY_BYTES_MAX <= BODY_BYTES_MAX, "a receiver takes a full batch");
assert(REGIONS_PER_DATABASE_MAX <= REGIONS_PER_WRITE_MAX, "one write can reach a whole database");
assert(COLUMNS_MAX <= WRITE_COLUMNS_MAX, "one write can hold the widest tablet");
assert(COLUMNS_MAX < CSV_CELLS_MAX, "the widest table's export can be imported");
assert(6 * TAG_CHARACTERS_MAX <= SQLITE_ROW_BYTES_MAX, "a device's key fits a row when escaped");
assert(DISCOVERY_CHARACTERS_MAX * 2 <= SQLITE_ROW_BYTES_MAX, "a discovered list fits a row");
assert(FAILURES_PER_CREDENTIAL_MAX < FAILURES_PER_USER_MAX, "one device cannot lock out its user");
assert(FAILURES_PER_USER_MAX < FAILURES_PER_CLIENT_MAX, "one user cannot lock out its network");

/**
 * An object this many calls deep makes none until a shallower request or its alarm comes. Cloudflare
 * allows 16, which leaves room for a pipe's hop to another deployment, and for Workers in front.
 */
export const CALL_DEPTH_MAX = 10;

/** A console's login lasts a working day of any length, and a forgotten one does not last. */
export const SESSION_MS = 24 * 3_600_000;
/** A user's further login ends its oldest, so that logins cannot fill the accounts' storage. */
export const SESSIONS_PER_USER_MAX = 100;
