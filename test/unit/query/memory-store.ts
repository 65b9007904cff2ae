import { compareDevices, tableDeviceId, treeDeviceId } from "../../../core/device.ts";
import { compilePattern } from "../../../core/pattern/path-pattern.ts";
import { collectResult, limitRows } from "../../../core/result.ts";
import { columnOf } from "../../../core/tablet.ts";
import { parseStatement } from "../../../formats/sql/index.ts";
import { explainQuery, planSelect, streamQuery } from "../../../query/select.ts";

// A device is {path} or {tags, attributes}, with `types` by field and `rows` of {time, ...fields}.

function summaryOf(rows, fields, types) {
  const summaries = fields.flatMap((name) => {
    const present = rows.filter((row) => row[name] != null);
    const values = present.map((row) => row[name]);
    if (values.length === 0) return [];
    const range = { start: BigInt(present[0].time), end: BigInt(present.at(-1).time) };
    const known = {
      name,
      type: types[name],
      count: values.length,
      range,
      first: values[0],
      last: values.at(-1),
    };
    if (typeof values[0] !== "number" || values.some(Number.isNaN)) return [known];
    return [
      {
        ...known,
        min: Math.min(...values),
        max: Math.max(...values),
        sum: values.reduce((a, b) => a + b),
      },
    ];
  });
  return { rowCount: rows.length, fields: summaries };
}

/** Runs SQL over devices in memory, and counts what it touches. */
export function memoryStore(devices, { schema = null, stretchRows = 3, summaries = true } = {}) {
  const touched = { reads: 0, scans: 0 };
  const stored = devices.map((device) => ({
    id: device.path ? treeDeviceId(device.path) : tableDeviceId(schema.name, device.tags),
    aligned: true,
    attributes: new Map(Object.entries(device.attributes ?? {})),
    async *stretches({ fields, range, descending }) {
      touched.scans++;
      const names = (fields ?? Object.keys(device.types)).filter((name) => name in device.types);
      const chunks = [];
      for (let at = 0; at < device.rows.length; at += stretchRows)
        chunks.push(device.rows.slice(at, at + stretchRows));
      for (const chunk of descending ? chunks.reverse() : chunks) {
        const rows = chunk.filter(({ time }) => time >= range.start && time <= range.end);
        if (rows.length === 0) continue;
        yield {
          range: { start: BigInt(rows[0].time), end: BigInt(rows.at(-1).time) },
          summary:
            summaries && rows.length === chunk.length
              ? summaryOf(rows, names, device.types)
              : undefined,
          read: async () => {
            touched.reads++;
            return {
              timestamps: BigInt64Array.from(rows, ({ time }) => BigInt(time)),
              columns: names
                .filter((name) => rows.some((row) => row[name] != null))
                .map((name) =>
                  columnOf(
                    { name, type: device.types[name], category: "FIELD" },
                    rows.map((row) => row[name] ?? null),
                  ),
                ),
            };
          },
        };
      }
    },
  }));
  const byPath = new Map(devices.map(({ path }, at) => [path, stored[at]]));
  const memory = { bytes: 0, peak: 0 };
  const context = {
    precision: "ms",
    zone: "UTC",
    user: "root",
    governor: {
      holdPieces: () => 0,
      pace: () => undefined,
      hold(bytes) {
        memory.bytes += bytes;
        memory.peak = Math.max(memory.peak, memory.bytes);
      },
    },
    series: async (patterns) =>
      devices.map(({ path, types, schemas = {} }) => ({
        device: path,
        aligned: true,
        series: Object.entries(types)
          .map(([name, type]) => ({ name, type, ...schemas[name] }))
          .filter(({ name, alias = name }) =>
            patterns.some((pattern) =>
              [name, alias].some((it) => compilePattern(pattern).matches(`${path}.${it}`)),
            ),
          ),
      })),
    table: () => schema,
    reader: {
      reads: { regions: 0, files: 0, fileBytes: 0, logBytes: 0 },
      tree: async () => (path) => byPath.get(path),
      table: async () => ({
        async *devices({ accepts }) {
          yield* stored.filter(({ id }) => accepts(id)).sort((a, b) => compareDevices(a.id, b.id));
        },
      }),
    },
  };
  const plan = (sql, zone = "UTC") => {
    const dialect = schema ? "table" : "tree";
    const select = parseStatement(sql, {
      dialect,
      database: "farm",
      precision: "ms",
      zone,
      now: 0n,
    });
    return planSelect(select, { ...context, zone });
  };
  const run = async (sql, { zone = "UTC", rowLimit = 100_000 } = {}) =>
    collectResult(limitRows(streamQuery(await plan(sql, zone), { ...context, zone }), rowLimit));
  const explain = async (sql) => explainQuery(await plan(sql));
  return { run, explain, touched, memory, context };
}
