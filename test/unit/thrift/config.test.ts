import { expect, test } from "vitest";
import { AttributeReader } from "../../../core/attributes/reader.ts";
import { readIotdbConfig } from "../../../plugins/sinks/iotdb-thrift/config.ts";
import { iotdbThriftSink } from "../../../plugins/sinks/iotdb-thrift/index.ts";

const NODE = { "node-urls": "a.example:6667" };
const read = (attributes) => readIotdbConfig(new AttributeReader("sink", attributes));

test("answers to all of IoTDB's names", () => {
  expect(iotdbThriftSink.identifier).toBe("iotdb-thrift-sink");
  expect(iotdbThriftSink.aliases).toEqual(
    expect.arrayContaining([
      "iotdb-thrift-connector",
      "iotdb-thrift-async-sink",
      "iotdb-thrift-sync-connector",
      "iotdb-thrift-ssl-sink",
    ]),
  );
});

test.for([
  [{ "sink.ip": "10.0.0.1", "sink.port": "6668" }, { nodes: [{ host: "10.0.0.1", port: 6668 }] }],
  [
    { "connector.node-urls": "a:1, [::1]:2,a:1," },
    {
      nodes: [
        { host: "a", port: 1 },
        { host: "::1", port: 2 },
      ],
    },
  ],
  [NODE, { tls: false, takesFiles: true, login: { user: "root", password: "root" } }],
  [NODE, { patienceMs: { conflict: 60_000, other: Number.POSITIVE_INFINITY } }],
  [{ ...NODE, connector: "IOTDB-THRIFT-SSL-CONNECTOR" }, { tls: true }],
  [{ ...NODE, "ssl.enable": "true" }, { tls: true }],
  [{ ...NODE, format: "tablet" }, { takesFiles: false }],
  [{ ...NODE, compressor: "snappy,LZ4, zstd" }, { compressors: ["snappy", "lz4", "gzip"] }],
  [{ ...NODE, "exception.conflict.resolve-strategy": "ignore" }, { patienceMs: { conflict: 0 } }],
])("reads %j", ([attributes, config]) => {
  expect(read(attributes)).toMatchObject(config);
});

test.for([
  [{}, /"node-urls" is required/],
  [{ ip: "a" }, /"port" is required/],
  [{ port: "1" }, /"ip" is required/],
  [{ ip: "a:1", port: "1" }, /without a port/],
  [{ "node-urls": "a" }, /host:port/],
  [{ "node-urls": "a:70000" }, /host:port/],
  [{ "node-urls": "http://a:1" }, /host:port/],
  [{ ...NODE, compressor: "constructor" }, /may list snappy/],
  [{ ...NODE, "load-balance-strategy": "fair" }, /round-robin, random, priority/],
  [{ ...NODE, user: "a", username: "b" }, /cannot both/],
])("refuses %j", ([attributes, cause]) => {
  expect(() => read(attributes)).toThrow(cause);
});

test.for([
  [{ "realtime-first": "false", "compressor.zstd.level": "3" }, []],
  [{ "ssl.trust-store-path": "pki/trusted", "ssl.trust-store-pwd": "x" }, [/trust store/]],
  [{ "load-tsfile-strategy": "async" }, [/synchronously/]],
  [{ compressor: "lzma2" }, [/gzip in place of "lzma2"/]],
])("says what it does otherwise with %j", ([attributes, warnings]) => {
  const reader = new AttributeReader("sink", { ...NODE, ...attributes });
  readIotdbConfig(reader);
  expect(reader.warnings()).toEqual(warnings.map((warning) => expect.stringMatching(warning)));
});
