/** Each parser takes damaged input or refuses it with a cause, in bounded time and memory. */

import { getHeapStatistics } from "node:v8";
import { expect, test } from "vitest";
import { parseSource } from "../../../core/attributes/pipe-source.ts";
import { fail, HeadraceError } from "../../../core/errors.ts";
import { MIB } from "../../../core/limits.ts";
import { compilePattern, intersectPatterns } from "../../../core/pattern/path-pattern.ts";
import { compileRegex } from "../../../core/pattern/regex.ts";
import { decodeBatch } from "../../../formats/batch.ts";
import { parseLines } from "../../../formats/line-protocol/parse.ts";
import { readPayload } from "../../../formats/mqtt/payload.ts";
import { parsePlainReadings } from "../../../formats/readings/json.ts";
import { tabletsOfReadings } from "../../../formats/readings/reading.ts";
import { parseInsertRecords } from "../../../formats/rest/insert-records.ts";
import { parseInsertTablet } from "../../../formats/rest/insert-tablet.ts";
import { parseStatement } from "../../../formats/sql/index.ts";
import { checkFrame, decodeTablet, readFrames } from "../../../formats/tablet/binary.ts";
import { checkTablet } from "../../../formats/tablet/check.ts";
import { parseWriteBody } from "../../../formats/tablet/json.ts";
import { decodeReply, executeStatement } from "../../../formats/thrift/calls.ts";
import { tabletsOfRecords, tabletsOfTablet } from "../../../formats/thrift/inserts.ts";
import { readParameters } from "../../../formats/thrift/parameters.ts";
import { METHODS } from "../../../formats/thrift/service.ts";
import { createTemplate } from "../../../formats/thrift/statements.ts";
import { encodeMessage, MessageReader } from "../../../formats/thrift/wire.ts";
import { checkedSelect } from "../../../plugins/discoverers/jdbc/guard.ts";
import { configureProcessor } from "../../../plugins/processors/index.ts";
import { compileLike } from "../../../query/functions/patterns.ts";
import {
  mutateBytes,
  mutateText,
  mutateValue,
  pick,
  randomFor,
  SCALE,
  SEED,
} from "../../fuzz/mutate.ts";
import { PIPE_TARGETS } from "../../fuzz/pipe-samples.ts";
import * as samples from "../../fuzz/samples.ts";
import * as thrift from "../../fuzz/thrift.ts";
import { stringifyJson } from "../../support/json.ts";
import { read } from "../csv/support.ts";
import { message, resultOf } from "../thrift/mock-receiver.ts";
import { outcomeOfReading } from "../tsfile/damage.ts";
import { officialFile, READABLE } from "../tsfile/official/plans.ts";
import type { Random } from "../tsfile/samples.ts";

const CASES = 300 * SCALE;
/** Both are far above what any case needs, so that only a runaway trips them. */
const CPU_SECONDS_MAX = 2;
const GROWTH_BYTES_MAX = 96 * MIB;

const text = (all: readonly string[]) => (random: Random) =>
  mutateText(random, pick(random, all), all);
const binary = (all: readonly Uint8Array[]) => (random: Random) =>
  mutateBytes(random, pick(random, all));
const encoded = (all: readonly string[]) => (random: Random) =>
  random(4) ? Buffer.from(text(all)(random)) : mutateBytes(random, Buffer.from(pick(random, all)));
const json = (value: unknown) => (random: Random) =>
  random(2)
    ? Buffer.from(stringifyJson(mutateValue(random, value)))
    : encoded([stringifyJson(value)])(random);
const attributes = (all: readonly object[]) => (random: Random) => {
  const given = pick(random, all);
  const [key, value] = pick(random, Object.entries(given));
  return { ...given, [key]: mutateText(random, value) };
};

const THRIFT_CALLS = [thrift.PLAIN_TABLET, thrift.ENCODED_TABLET, thrift.COMPRESSED_TABLET].flatMap(
  (req) =>
    [false, true].map((isCompact) =>
      encodeMessage(
        { method: "insertTablet", kind: 1, sequence: 1, isCompact },
        METHODS.insertTablet.args,
        { req },
      ).subarray(4),
    ),
);
const AT = { precision: "ms", now: 100_000n } as const;
const PIPE_SQL = "CREATE PIPE IF NOT EXISTS p WITH SOURCE ('path'='root.a.**') WITH SINK ('a'='b')";
const PATTERNS = ["root.**", "root.a.*.d*1.**.`x.y`", "root.**.a.**.b*"];
const READINGS = [
  { device: "root.a.d", measurements: ["a", "b"], values: [1.5, "x"] },
  {
    device: "root.a.e",
    timestamps: [1, 2],
    measurements: ["a"],
    datatypes: ["INT64"],
    values: [[1], [null]],
  },
];
const PAYLOADS = [
  `{device:'root.a.d',"timestamp":"1",measurements:[a,'b',"c"],values:[NaN,"X'00'",'it\\'s']}`,
  't,id=a model=m a=1,b=1.5f,c=2i,d=3i32,e="x, y",f=t 1000\n# c\nt,id=b a=null,b=2u 2',
];
const NAME = "a".repeat(255);
const STATEMENT = executeStatement({ id: 1n, statementId: 2n }, "SHOW", 1000);
const ANSWER = { code: 302, message: "m", parts: [{ code: 507 }], columns: { A: ["x", "风"] } };

function target<Input>(
  name: string,
  make: (random: Random) => Input,
  parse: (input: Input) => unknown,
) {
  return { name, make, parse };
}

async function readTsFile(bytes: Uint8Array): Promise<void> {
  const outcome = await outcomeOfReading(bytes);
  if (outcome !== "read") fail("INVALID_FILE", outcome);
}

const TARGETS = [
  ...(["tree", "table"] as const).map((dialect) =>
    target(`${dialect} SQL`, text([...samples.SQL[dialect], PIPE_SQL]), (sql) =>
      parseStatement(sql, { ...AT, dialect }),
    ),
  ),
  target("JSON tablets", json({ tablets: samples.TABLETS }), (bytes) =>
    parseWriteBody(bytes).map(checkTablet),
  ),
  target("REST tablets", json(samples.REST_TABLET), (bytes) => parseInsertTablet(bytes, "v2")),
  target("REST table tablets", json(samples.REST_TABLE_TABLET), (bytes) =>
    parseInsertTablet(bytes, "table"),
  ),
  target("REST records", json(samples.REST_RECORDS), parseInsertRecords),
  target("binary tablets", binary(samples.BINARY_TABLETS), (bytes) => {
    const frames = readFrames(bytes);
    frames.forEach(checkFrame);
    frames.forEach(decodeTablet);
  }),
  target(
    "replicated batches",
    binary([samples.batchOf([...samples.TABLETS, ...samples.CHANGES])]),
    decodeBatch,
  ),
  target("line protocol", encoded(samples.LINE_PROTOCOL), (bytes) => {
    const { tablets, bad } = parseLines(bytes, {
      ...AT,
      database: "db",
      unit: "ns",
      tableOf: () => ({}),
    });
    tablets.forEach(checkTablet);
    if (bad.length > 0) fail("INVALID_VALUE", bad[0].cause);
  }),
  target("plain readings", json(READINGS), (bytes) =>
    tabletsOfReadings(parsePlainReadings(bytes, 1n), { ...AT, zone: "UTC" }),
  ),
  target("MQTT payloads", encoded(PAYLOADS), (bytes) => {
    const { readings, faults } = readPayload("db/a", bytes);
    tabletsOfReadings(readings, { ...AT, zone: "UTC" });
    if (faults.length > 0) throw faults[0];
  }),
  ...samples.CSV.map(({ query, text }, at) =>
    target(`CSV layout ${at + 1}`, encoded([text]), (bytes) =>
      read(bytes, query, { pieceBytes: 4096 }),
    ),
  ),
  target("TsFiles", binary(samples.TSFILES), readTsFile),
  target("official TsFiles", binary(Object.keys(READABLE).map(officialFile)), readTsFile),
  target(
    "Thrift replies",
    binary([message(STATEMENT.method, 1, resultOf(STATEMENT.method, ANSWER))]),
    (bytes) => decodeReply(STATEMENT, 1, bytes).texts("A"),
  ),
  target("Thrift calls", binary(THRIFT_CALLS), (frame) => {
    const reader = new MessageReader(frame, 10_000);
    tabletsOfTablet(reader.body(METHODS.insertTablet.args).req, "db");
  }),
  target(
    "Thrift tablets in any encoding",
    (random) => ({
      ...thrift.ENCODED_TABLET,
      sessionId: undefined,
      size: pick(random, [2, 2, 2, 1, 300, 500_000]),
      types: thrift.ENCODED_TABLET.types.map((code) => (random(4) ? code : random(13))),
      encodingTypes: thrift.ENCODED_TABLET.encodingTypes.map((code) =>
        random(4) ? code : random(16),
      ),
      values: random(4)
        ? mutateBytes(random, thrift.ENCODED_TABLET.values)
        : thrift.ENCODED_TABLET.values,
    }),
    (request) => tabletsOfTablet(request, null),
  ),
  target("Thrift records", binary([thrift.bytesOf(thrift.TYPED_VALUES)]), (values) =>
    tabletsOfRecords({
      prefixPaths: ["root.a.d"],
      measurementsList: [[..."abcdef"]],
      valuesList: [values],
      timestamps: [1n],
    }),
  ),
  target(
    "Thrift parameters",
    binary([thrift.bytesOf(`00000006 ${thrift.TYPED_VALUES}`)]),
    readParameters,
  ),
  target("Thrift templates", binary([thrift.TEMPLATE]), (serializedTemplate) =>
    createTemplate({ sessionId: 1n, name: "t", serializedTemplate }),
  ),
  ...PIPE_TARGETS,
  target("path patterns", text(PATTERNS), (pattern) => {
    compilePattern(pattern).matches(`root${".a".repeat(63)}`);
    for (const other of [pattern, ...PATTERNS]) intersectPatterns(pattern, other);
  }),
  target("regular expressions", text(["(a+)+b|[^x-z]{2,30}\\d?", "(?i)\\pL*(a|aa)*$"]), (source) =>
    compileRegex(source)(NAME),
  ),
  target("LIKE patterns", text(["%a%a_\\%%b"]), (pattern) => compileLike(pattern, "\\")(NAME)),
  target("source attributes", attributes([samples.SOURCE]), (given) => parseSource(given, AT)),
  target("processor attributes", attributes(samples.PROCESSORS), (given) =>
    configureProcessor(given, { dialect: "tree", precision: "ms" }),
  ),
  target(
    "discovery queries",
    text(["WITH a AS (SELECT 'x;' /* c */) SELECT $$t$$, \"n\" FROM a -- z"]),
    (sql) => checkedSelect(sql, "postgresql"),
  ),
];

function heldBytes(): number {
  const { used_heap_size, external_memory } = getHeapStatistics();
  return used_heap_size + external_memory;
}

/** "taken", "refused", or what is wrong. */
async function judge(parse: () => unknown): Promise<string> {
  const [cpu, bytes] = [process.cpuUsage(), heldBytes()];
  let outcome = "taken";
  try {
    await parse();
  } catch (error) {
    const isClear =
      error instanceof HeadraceError && !/(?<!received )undefined|\[object/.test(error.message);
    outcome = isClear ? "refused" : String(error.stack);
  }
  if (process.cpuUsage(cpu).user > CPU_SECONDS_MAX * 1e6) return "It took too long.";
  return heldBytes() - bytes > GROWTH_BYTES_MAX ? "It took too much memory." : outcome;
}

test("the judge tells a crash, a vague error and a runaway from a refusal", async () => {
  const kept: Uint8Array[] = [];
  expect(await judge(() => fail("INVALID_VALUE", "Line 1 is bad."))).toBe("refused");
  expect(await judge(() => BigInt("x"))).toContain("SyntaxError");
  expect(await judge(() => fail("INVALID_VALUE", "Line undefined is bad."))).toContain("Line");
  expect(await judge(() => kept.push(new Uint8Array(4 * GROWTH_BYTES_MAX)))).toContain("memory");
});

test.for(TARGETS)("$name", { timeout: 30_000 * SCALE }, async ({ make, parse }) => {
  const outcomes = new Map<string, string>();
  for (let round = 0; round < CASES; round++) {
    const input = make(randomFor(round));
    const outcome = await judge(() => parse(input as never));
    if (outcomes.has(outcome)) continue;
    const shown = input instanceof Uint8Array ? Buffer.from(input).toString("latin1") : input;
    outcomes.set(
      outcome,
      `FUZZ_SEED=${SEED}, case ${round}: ${JSON.stringify(shown).slice(0, 400)}`,
    );
  }
  // Damage that is always refused, or never, would reach little of a parser.
  expect(Object.fromEntries(outcomes)).toEqual({
    taken: expect.any(String),
    refused: expect.any(String),
  });
});
