import type { AttributeReader } from "../../../core/attributes/reader.ts";
import { quoted } from "../../../core/errors.ts";
import type { Login } from "../../../formats/thrift/calls.ts";
import type { Compressor } from "../../../formats/thrift/pipe-requests.ts";
import type { Address } from "./connection.ts";

export interface IotdbConfig {
  readonly nodes: readonly Address[];
  readonly balance: "round-robin" | "random" | "priority";
  readonly tls: boolean;
  readonly login: Login;
  readonly connectTimeoutMs: number;
  readonly requestTimeoutMs: number;
  readonly compressors: readonly Compressor[];
  /** Infinite when there is no limit. */
  readonly bytesPerSecond: number;
  readonly takesFiles: boolean;
  readonly marksAsPiped: boolean;
  readonly convertsTypes: boolean;
  readonly parksForbidden: boolean;
  /** How long each kind of failure is retried before its event is parked. May be infinite. */
  readonly patienceMs: { readonly conflict: number; readonly other: number };
}

/** A batch tries every node in turn, so this bounds how long one attempt takes. */
const NODES_MAX = 32;
const PORT = { min: 1, max: 65_535 };
const TIMEOUT_MS = { min: 1, max: 600_000 };
const HOST = /^([\w-]+(\.[\w-]+)*\.?|[\da-f.]*:[\da-f.]*:[\da-f:.]*)$/i;
const HOST_KEYS = ["ip", "host"];
/** No encoder for the last two runs well in a Worker. The receiver reads any, so gzip stands in. */
const COMPRESSORS = new Map<string, Compressor>([
  ["snappy", "snappy"],
  ["gzip", "gzip"],
  ["lz4", "lz4"],
  ["zstd", "gzip"],
  ["lzma2", "gzip"],
]);

/** IoTDB's own tuning, which has nothing to act on here. */
const WITHOUT_EFFECT = [
  "parallel.tasks",
  "realtime-first",
  "leader-cache.enable",
  "compressor.zstd.level",
  "enable-send-tsfile-limit",
  "exception.conflict.record-ignored-data",
  "exception.others.record-ignored-data",
  "ssl.trust-store-pwd",
];

function hostOf(text: string): string | null {
  const host = text.trim().replace(/^\[(.*)\]$/, "$1");
  return HOST.test(host) ? host : null;
}

function readNodes(attributes: AttributeReader): Address[] {
  const nodes = (attributes.list("node-urls") ?? []).map((url) => {
    const [, name = "", digits] = /^(.*):(\d+)$/.exec(url) ?? [];
    const [host, port] = [hostOf(name), Number(digits)];
    return host !== null && port >= PORT.min && port <= PORT.max
      ? { host, port }
      : attributes.refuse("node-urls", "must list host:port, as in 10.0.0.1:6667,10.0.0.2:6667");
  });
  if (attributes.has(HOST_KEYS) || attributes.has("port")) {
    const host =
      hostOf(attributes.required(HOST_KEYS)) ??
      attributes.refuse(HOST_KEYS, "must be a host name or an IP address, without a port");
    attributes.required("port");
    nodes.unshift({ host, port: attributes.integer("port", 0, PORT) });
  }
  if (nodes.length === 0) attributes.refuse("node-urls", 'is required, or else "ip" and "port"');
  if (nodes.length > NODES_MAX) attributes.refuse("node-urls", `may list ${NODES_MAX} nodes`);
  return [...new Map(nodes.map((node) => [`${node.host} ${node.port}`, node])).values()];
}

function readCompressors(attributes: AttributeReader): Compressor[] {
  const chosen = (attributes.list("compressor") ?? []).map((given) => {
    const name = given.toLowerCase();
    const compressor =
      COMPRESSORS.get(name) ??
      attributes.refuse("compressor", `may list ${[...COMPRESSORS.keys()].join(", ")}`);
    if (compressor !== name) attributes.warn(`Requests use gzip in place of ${quoted(given)}.`);
    return compressor;
  });
  return [...new Set(chosen)];
}

function readPatienceMs(attributes: AttributeReader, kind: string, seconds: number): number {
  const given = attributes.number(`exception.${kind}.retry-max-time-seconds`, seconds);
  return given < 0 ? Number.POSITIVE_INFINITY : given * 1000;
}

function warnOfDifferences(attributes: AttributeReader): void {
  attributes.accept(...WITHOUT_EFFECT);
  if (attributes.has("ssl.trust-store-path")) {
    attributes.warn(
      "The trust store is not read: the receiver's certificate must come from an authority that the platform trusts.",
    );
  }
  if (attributes.choice("load-tsfile-strategy", { sync: false, async: true }, false)) {
    attributes.warn("Files are loaded synchronously, since nothing else confirms that they load.");
  }
}

export function readIotdbConfig(attributes: AttributeReader): IotdbConfig {
  warnOfDifferences(attributes);
  const rate = attributes.number("rate-limit-bytes-per-second", -1);
  const conflictMs = readPatienceMs(attributes, "conflict", 60);
  const strategy = "exception.conflict.resolve-strategy";
  const skipIf = { "": false, "no-privileges": true };
  return {
    nodes: readNodes(attributes),
    balance: attributes.choice<IotdbConfig["balance"]>(
      "load-balance-strategy",
      { "round-robin": "round-robin", random: "random", priority: "priority" },
      "round-robin",
    ),
    tls: attributes.boolean("ssl.enable", false) || /-ssl-/i.test(attributes.text("sink") ?? ""),
    login: {
      user: attributes.text(["user", "username"]) ?? "root",
      password: attributes.text("password") ?? "root",
    },
    connectTimeoutMs: attributes.integer("connect-timeout-ms", 10_000, TIMEOUT_MS),
    requestTimeoutMs: attributes.integer("request-timeout-ms", 120_000, TIMEOUT_MS),
    compressors: readCompressors(attributes),
    bytesPerSecond: rate > 0 ? rate : Number.POSITIVE_INFINITY,
    takesFiles: attributes.choice("format", { hybrid: true, tsfile: true, tablet: false }, true),
    marksAsPiped: attributes.boolean("mark-as-pipe-request", true),
    convertsTypes: attributes.boolean("exception.data.convert-on-type-mismatch", true),
    parksForbidden: attributes.choice(["skipif", "skipIf"], skipIf, false),
    patienceMs: {
      conflict: attributes.choice(strategy, { retry: conflictMs, ignore: 0 }, conflictMs),
      other: readPatienceMs(attributes, "others", -1),
    },
  };
}
