/** Valid input of every kind, for the fuzzers to damage. */
import { encodeBatch } from "../../formats/batch.ts";
import { joinFrames } from "../../formats/tablet/binary.ts";
import { eventsOf, framesOf } from "../unit/sinks/support.ts";
import { randomSample, writeSample } from "../unit/tsfile/samples.ts";

const lines = (text: string): string[] => text.trim().split(/\s*\n\s*/);
const RANGE = { start: "1", end: "2" };

const CELLS = {
  BOOLEAN: [true, null],
  INT32: [1, -2],
  INT64: [2n ** 60n, null],
  FLOAT: [1.5, null],
  DOUBLE: [null, 2.5e-3],
  TEXT: ["a", "é"],
  STRING: ["", null],
  BLOB: ["yv4=", null],
  DATE: ["2026-01-02", null],
  TIMESTAMP: [5, null],
};
const FIELDS = Object.entries(CELLS).map(([type, values]) => ({
  name: `v_${type.toLowerCase()}`,
  type,
  values,
}));

export const TABLETS = [
  { model: "tree", device: "root.farm.d", timestamps: [1, 2], columns: FIELDS },
  {
    model: "table",
    database: "farm",
    table: "t",
    timestamps: [1, 2],
    columns: [
      { name: "id", type: "STRING", category: "TAG", values: ["a", null] },
      { name: "note", type: "STRING", category: "ATTRIBUTE", values: ["n", null] },
      ...FIELDS.map((it) => ({ ...it, category: "FIELD" })),
    ],
  },
];
export const BINARY_TABLETS = TABLETS.map((it) => joinFrames(framesOf(it)));

const CELL_ROWS = { timestamps: [1, 2], measurements: ["a", "b"] };
export const REST_TABLET = {
  ...CELL_ROWS,
  device: "root.farm.r",
  is_aligned: false,
  data_types: ["INT32", "TEXT"],
  values: [
    [1, null],
    ["x", "y"],
  ],
};
export const REST_TABLE_TABLET = {
  database: "farm",
  table: "t",
  timestamps: [1, 2],
  column_names: ["id", "v_int32"],
  column_categories: ["TAG", "FIELD"],
  data_types: ["STRING", "INT32"],
  values: [
    ["x", 1],
    ["y", null],
  ],
};
export const REST_RECORDS = {
  devices: ["root.farm.r", "root.farm.q"],
  is_aligned: false,
  timestamps: [1, 2],
  measurements_list: [["a", "b"], ["c"]],
  data_types_list: [["INT32", "TEXT"], ["DOUBLE"]],
  values_list: [[1, "x"], [2.5]],
};

export const CHANGES = [
  { kind: "create-database", model: "table", database: "copy", options: { regionCount: 1 } },
  {
    kind: "create-table",
    database: "farm",
    schema: { name: "u", columns: [{ name: "v", type: "INT32", category: "FIELD" }], ttlMs: 5 },
  },
  {
    kind: "create-series",
    database: "root.farm",
    devices: [{ device: "root.farm.e", aligned: false, series: [{ name: "y", type: "INT32" }] }],
  },
  { kind: "set-ttl", path: "root.farm.e", ttlMs: 1000 },
  { kind: "drop-series", database: "root.farm", patterns: ["root.farm.e.*"] },
  {
    kind: "delete",
    database: "farm",
    deletion: {
      model: "table",
      database: "farm",
      table: "t",
      clauses: [{ tags: [["id", "z"]], range: RANGE }],
    },
  },
  { kind: "create-role", name: "crew" },
  {
    kind: "grant",
    grantee: { kind: "role", name: "crew" },
    permissions: [{ model: "tree", privilege: "READ_DATA", pattern: "root.farm.**" }],
    grantOption: false,
  },
];

export function batchOf(contents: readonly object[], stream = "s"): Uint8Array {
  return encodeBatch({ precision: "ms", stream, events: eventsOf(contents) });
}

/** None names a pipe, since a damaged one could be aimed anywhere. */
export const SQL = {
  tree: lines(`
    SELECT v_int32, v_text AS t FROM root.farm.* WHERE time > 0 AND (v_int32 <> 5 OR NOT v_text LIKE 'a%') ORDER BY TIME DESC LIMIT 5 OFFSET 1
    SELECT count(*), max_value(v_int64), avg(v_float) FROM root.farm.d GROUP BY ([0, 100), 10ms)
    SELECT * FROM root.** WHERE v_date = '2026-01-02' OR v_double BETWEEN 1 AND 2.5 OR v_int64 IN (1, 2) ALIGN BY DEVICE
    SELECT LAST * FROM root.farm.** WHERE time >= 1970-01-01T00:00:00.001+00:00
    INSERT INTO root.farm.d(time, v_int32, v_text, v_blob) VALUES (3, 1, 'it''s', X'cafe'), (now(), null, "b", null)
    CREATE TIMESERIES root.farm.\`a b\`.s WITH DATATYPE=INT32, ENCODING=RLE
    CREATE ALIGNED TIMESERIES root.farm.al(a INT32, b TEXT)
    CREATE DATABASE root.spare WITH TTL=5, DATA_REGION_GROUP_NUM=2
    DELETE FROM root.farm.r.* WHERE time < 2 AND time >= now() - 1d
    SHOW TIMESERIES root.farm.** LIMIT 10 OFFSET 1
    COUNT DEVICES root.f*.**
    SET TTL TO root.farm.spare 1000
    GRANT READ_DATA, WRITE ON root.farm.** TO ROLE crew WITH GRANT OPTION
    CREATE TOPIC spare WITH ('path'='root.farm.**', 'start-time'='2026-01-02T03:04:05Z')`),
  table: lines(`
    SELECT time, id, v_int32 AS n FROM farm.t WHERE id IS NOT NULL AND (v_float > 1e0 OR v_text LIKE 'a\\_%' ESCAPE '\\') ORDER BY time DESC, n LIMIT 5
    SELECT date_bin(10ms, time, 0) AS b, id, count(*), sum(v_int64), last(v_text) FROM farm.t GROUP BY 1, id
    SELECT * FROM "farm"."t" WHERE v_timestamp BETWEEN 1 AND 9 OR v_int32 NOT IN (1, 2) OFFSET 1
    INSERT INTO farm.t(time, id, v_int32, v_date) VALUES (3, 'a', 1, '2026-01-02'), ('1970-01-01 00:00:01', null, 2, null)
    CREATE TABLE IF NOT EXISTS farm.w (id STRING TAG, a STRING ATTRIBUTE, v DOUBLE FIELD COMMENT 'c') WITH (TTL=1000)
    ALTER TABLE farm.w ADD COLUMN IF NOT EXISTS x INT64 FIELD
    ALTER TABLE farm.w SET PROPERTIES TTL=5000
    UPDATE farm.t SET note = 'm' WHERE id = 'a'
    DELETE FROM farm.t WHERE (id = 'z' AND time <= 5) OR (id IS NULL AND time = 7)
    SHOW DEVICES FROM farm.t WHERE id = 'a' LIMIT 3
    GRANT SELECT, INSERT ON TABLE farm.t TO ROLE crew`),
};

export const LINE_PROTOCOL = [
  'm,site=a\\ b,id=1 f=1.5e3,i=-2i,u=3u,b=true,s="x \\"y\\"" 1700000000000000000\n# note\nm f=2\r\n',
];

export const CSV = [
  { query: {}, text: 'Time,root.farm.c.a(INT32),root.farm.c.b\n1,2,"x, ""y"""\n2,,z\n' },
  { query: {}, text: "Time,Device,a,b\n2026-01-02T03:04:05.678+01:00,root.farm.k,1.5,true\n" },
  {
    query: { database: "farm", table: "sheet", tags: ["id"], timezone: "Europe/Oslo" },
    text: "Pumps\r\n\r\ntime;id;flow\r\n29.03.2026 01:30:00;p1;1.234,5\r\n30.03.2026 02:30:00;p2;7,25\r\n",
  },
];

export const TSFILES = (["tree", "table"] as const).map((model) =>
  writeSample(randomSample(2, model, { devices: 2, series: 10, rows: 12, groups: 2 })),
);

export const SOURCE = {
  path: "root.farm.**, root.b.d*.s",
  "path.exclusion": "root.farm.x.**",
  "start-time": "1970-01-01T00:00:00Z",
  "end-time": "100",
  inclusion: "data.insert, schema",
  "history.enable": "true",
};

export const PROCESSORS = [
  { processor: "sdt-sampling-processor", "sdt.compression-deviation": "0.5" },
  { processor: "tumbling-time-sampling-processor", "tumbling-time.interval-seconds": "60" },
  {
    processor: "aggregate-processor",
    operators: "avg,max",
    "sliding.seconds": "60",
    "sliding.boundary-time": "0",
    "output.database": "root.out",
  },
];
