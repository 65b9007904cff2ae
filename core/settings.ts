import { fail, quoted } from "./errors.ts";
import { GATHER_MS_MAX, MIB, OBJECT_REQUESTS_PER_SECOND_MAX } from "./limits.ts";
import { GROUP_CELLS_MAX } from "./rows.ts";
import { PRECISIONS, type Precision } from "./time.ts";
import { isZone } from "./zone.ts";

/**
 * The sizes at which work is paged, gathered or held back. They change no result, only how it is
 * reached. Tests lower them with the variable `HEADRACE_TUNING`, a JSON object, to meet each in a short run.
 */
export const DEFAULT_TUNING = {
  /** A commit window is one stored row, and this many leases, or events of a batch, keep it small. */
  openMessages: 1024,
  batchEvents: 256,
  /** One invocation has a budget of calls and of CPU time, so a long backlog goes on in the next alarm. */
  stepsPerRun: 50,
  /** Spans that give a reader nothing, after which it lets other work in. */
  skipsPerLook: 64,
  /** Up to this backlog a write is a message. Beyond it, writes are gathered to catch up faster. */
  gatherBeyondEntries: 256,
  /** Of the catalog's changes, and of dead letters. */
  pageItems: 256,
  /** The metadata log is trimmed each time that it has grown by this many entries. */
  trimChanges: 256,
  /** Every query reads the unflushed log, and tiny entries cost it more than their bytes. */
  flushEntries: 10_000,
  /** The same for tiny tablets, of which an entry may hold thousands. Decoded, each takes about 1 KiB. */
  flushTablets: 20_000,
  /** Keys and producers' writes that a region holds in memory before it stores them apart from its log. */
  checkpointIds: 10_000,
  /** What one read of the log returns, and what one trim deletes. */
  readEntries: 4096,
  trimEntries: 50_000,
  /** Fewer generations of files than this are not worth merging unasked. */
  mergeGenerations: 4,
  /** How many neighbouring files compaction looks at together. */
  windowFiles: 128,
  /** The most that a region lists in one call. With their checksums, so many files take 2 MB. */
  pageFiles: 1024,
  pageDevices: 4096,
  /** Rows times columns of one chunk group in a region's files. */
  groupCells: GROUP_CELLS_MAX,
  /** Of files or of log, what a growth copies in one step. */
  copyBytes: 2 * MIB,
  /** How long a query's reply is held back, so that a failure can still set its status. */
  wholeReplyMs: 10_000,
  /** What a region's load is reckoned against. */
  objectRequestsPerSecond: OBJECT_REQUESTS_PER_SECOND_MAX,
};

/** IoTDB's own default: a quiet region still gets its files, and few small ones. */
export const FLUSH_AGE_MS = 600_000;

export type Tuning = Readonly<typeof DEFAULT_TUNING>;

export interface Settings {
  readonly tuning: Tuning;
  readonly rootPassword: string | null;
  readonly secretKey: string | null;
  /** The header that something trusted sets to the caller's address. */
  readonly addressHeader: string | null;
  /** A gateway that presents this is believed about its clients' addresses. */
  readonly gatewayKey: string | null;
  /** That of the bucket `FILES`, which a Worker cannot ask its binding for. */
  readonly filesJurisdiction: string | null;
  readonly precision: Precision;
  /** That of SQL which names none. */
  readonly timeZone: string;
  /** Whether writes with times that are implausible for the precision are refused. */
  readonly checksTimes: boolean;
  readonly logReplayMs: number;
  readonly logHotBytes: number;
  readonly splitFullPipes: boolean;
  /** The longest that a small write waits in its region for others to share a row with. */
  readonly writeGatherMs: number;
  /** How many objects share the WebSockets of MQTT devices. */
  readonly mqttHubs: number;
  /** The longest that an MQTT message waits for others to be written with. */
  readonly mqttGatherMs: number;
  /** The same two for write streams. A gateway's Thrift connections wait as long as these do. */
  readonly streamHubs: number;
  readonly streamGatherMs: number;
}

type Variables = { readonly [name: `HEADRACE_${string}`]: unknown };

const known = new WeakMap<Variables, Settings>();

export function settingsOf(variables: Variables): Settings {
  const settings = known.get(variables) ?? parseSettings(variables);
  known.set(variables, settings);
  return settings;
}

function parseSettings(variables: Variables): Settings {
  const text = (name: string): string | null => String(variables[`HEADRACE_${name}`] ?? "") || null;
  const refuse = (name: string, expected: string): never =>
    fail(
      "NOT_CONFIGURED",
      `HEADRACE_${name} is ${quoted(text(name) ?? "")}. Set it to ${expected}.`,
    );
  const count = (name: string, fallback: number): number => {
    const value = text(name);
    if (value === null) return fallback;
    return /^\d{1,15}$/.test(value) ? Number(value) : refuse(name, "a whole number");
  };
  const oneOf = <T extends string>(name: string, choices: readonly T[]): T => {
    const value = text(name)?.toLowerCase() ?? choices[0];
    return choices.find((choice) => choice === value) ?? refuse(name, choices.join(" or "));
  };
  const addressHeader = text("CLIENT_ADDRESS_HEADER") ?? "CF-Connecting-IP";
  if (!/^[\w-]+$/.test(addressHeader)) refuse("CLIENT_ADDRESS_HEADER", "a header's name, or none");
  const timeZone = text("TIME_ZONE") ?? "UTC";
  if (!isZone(timeZone))
    refuse("TIME_ZONE", "an offset such as +08:00, or a name such as Europe/Oslo");
  return {
    tuning: { ...DEFAULT_TUNING, ...JSON.parse(text("TUNING") ?? "{}") },
    rootPassword: text("ROOT_PASSWORD"),
    secretKey: text("SECRET_KEY"),
    addressHeader: addressHeader.toLowerCase() === "none" ? null : addressHeader,
    gatewayKey: text("GATEWAY_KEY"),
    filesJurisdiction: text("FILES_JURISDICTION"),
    precision: oneOf("TIMESTAMP_PRECISION", PRECISIONS),
    timeZone,
    checksTimes: oneOf("TIMESTAMP_PRECISION_CHECK_ENABLED", ["true", "false"]) === "true",
    logReplayMs: count("LOG_REPLAY_MS", 86_400_000),
    logHotBytes: count("LOG_HOT_BYTES", 256 * MIB),
    splitFullPipes: oneOf("PIPE_AUTO_SPLIT_FULL", ["false", "true"]) === "true",
    writeGatherMs: Math.min(count("WRITE_GATHER_MS", 50), GATHER_MS_MAX),
    mqttHubs: count("MQTT_HUBS", 1) || refuse("MQTT_HUBS", "1 or more"),
    mqttGatherMs: count("MQTT_GATHER_MS", 250),
    streamHubs: count("STREAM_HUBS", 1) || refuse("STREAM_HUBS", "1 or more"),
    streamGatherMs: count("STREAM_GATHER_MS", 100),
  };
}

/** Under another precision every stored time means another moment, and a TTL would delete it. */
export function requirePrecision(stored: Precision, configured: Precision): void {
  if (stored === configured) return;
  fail(
    "NOT_CONFIGURED",
    `HEADRACE_TIMESTAMP_PRECISION is ${configured}, but the stored data is in ${stored}. ` +
      `Set it back to ${stored}.`,
  );
}
