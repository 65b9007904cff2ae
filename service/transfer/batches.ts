import { requireTable, treeScope } from "../../core/auth/checks.ts";
import { findTable } from "../../core/catalog/lookup.ts";
import { fail } from "../../core/errors.ts";
import { BODY_BYTES_MAX, MIB } from "../../core/limits.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Tablet } from "../../core/tablet.ts";
import type { Precision } from "../../core/time.ts";
import { refuseMergedTimes } from "../../core/write/times.ts";
import { type CsvOptions, type Destination, readCsv } from "../../formats/csv/read.ts";
import { readLineFile } from "../../formats/line-protocol/file.ts";
import { frameSize } from "../../formats/tablet/encode.ts";
import { parseWriteBody } from "../../formats/tablet/json.ts";
import { decodeText } from "../../formats/text/encoding.ts";
import { checkUnit, type EpochUnit, UNIT_DIGITS } from "../../formats/text/epoch.ts";
import { blocksOf, type Pieces } from "../../formats/text/pieces.ts";
import type { FileFormat } from "../../formats/text/sniff.ts";
import { readTablets, TsFileReader } from "../../formats/tsfile/index.ts";
import { encodeUtf8 } from "../../formats/utf8.ts";
import { requireDiskRoom } from "../../platform/disk.ts";
import type { Caller } from "../caller.ts";
import { typesForWrite } from "../write/known-types.ts";
import { parseBySchema } from "../write/lines.ts";
import type { SchemaView } from "../write/schema-view.ts";
import { Spool } from "./spool.ts";

export interface Import extends Caller {
  readonly options: CsvOptions;
}

/** One write of an import. The same file always gives the same batches. */
export interface Batch {
  readonly tablets: readonly Tablet[];
  /** Differs for any other file that has the same batches before this one. */
  identity(): Uint8Array;
  /** In a file of lines. */
  readonly lastLine?: number;
  readonly warnings?: readonly string[];
}

/** A few log entries: large enough that a call's cost vanishes, small beside an isolate's memory. */
const BATCH_BYTES = 4 * MIB;
const BATCH_TABLETS_MAX = 5000;

function destinationOf({ env, principal }: Import, view: SchemaView): Destination {
  return {
    precision: settingsOf(env).precision,
    async table(name, table) {
      requireTable(principal, "INSERT", name, table);
      const database = await view.tableDatabase(name);
      const schema = database && findTable(database, table);
      return schema && new Map(schema.columns.map((column) => [column.name, column]));
    },
    async devices(devices) {
      // A message may name a series' type, which only who may write it should learn.
      const writable = treeScope(principal, "WRITE_DATA");
      return new Map(
        Array.from(await typesForWrite(view, devices), ([device, types]) => [
          device,
          new Map(
            [...types]
              .filter(([name]) => writable.hasSeries(device, name))
              .map(([name, type]) => [name, { type, category: "FIELD" as const }]),
          ),
        ]),
      );
    },
  };
}

async function* csvBatches(
  call: Import,
  pieces: Pieces,
  schema: SchemaView,
): AsyncGenerator<Batch> {
  for await (const batch of readCsv(pieces, call.options, destinationOf(call, schema))) {
    yield { ...batch, identity: () => encodeUtf8(`${batch.isLast} ${batch.source}`) };
  }
}

async function* tsFileBatches({ env, options }: Import, pieces: Pieces): AsyncGenerator<Batch> {
  await requireDiskRoom(env);
  const spool = new Spool(env.FILES);
  try {
    const { source, digest } = await spool.fill(pieces);
    const identity = (): Uint8Array => encodeUtf8(digest);
    let tablets: Tablet[] = [];
    let bytes = 0;
    for await (const tablet of readTablets(await TsFileReader.open(source), options)) {
      if (bytes >= BATCH_BYTES || tablets.length >= BATCH_TABLETS_MAX) {
        yield { tablets, identity };
        tablets = [];
        bytes = 0;
      }
      tablets.push(tablet);
      bytes += frameSize(tablet, 0, tablet.timestamps.length);
    }
    yield { tablets, identity };
  } finally {
    await spool.discard();
  }
}

async function* asUtf8(pieces: Pieces, encoding: string | undefined): Pieces {
  for await (const text of decodeText(pieces, encoding)) yield encodeUtf8(text);
}

function unitOf({ precision }: CsvOptions): EpochUnit | undefined {
  if (precision === "spreadsheet") fail("INVALID_REQUEST", "Give precision as s, ms, us or ns.");
  return precision;
}

function inTicks(tablet: Tablet, unit: EpochUnit | undefined, precision: Precision): Tablet {
  if (unit === undefined) checkUnit(tablet.timestamps[0], precision);
  if (unit === undefined || unit === precision) return tablet;
  const [from, to] = [unit, precision].map((it) => 10n ** BigInt(UNIT_DIGITS[it]));
  const timestamps = tablet.timestamps.map((time) => {
    const ticks = (time * to) / from - ((time * to) % from < 0n ? 1n : 0n);
    if (BigInt.asIntN(64, ticks) === ticks) return ticks;
    return fail("INVALID_FILE", `The time ${time} ${unit} is beyond 64 bits of ${precision}.`);
  });
  return { ...tablet, timestamps };
}

async function* jsonBatches({ env, options }: Import, pieces: Pieces): AsyncGenerator<Batch> {
  for await (const bytes of blocksOf(asUtf8(pieces, options.encoding), BODY_BYTES_MAX + 1)) {
    if (bytes.length > BODY_BYTES_MAX) {
      fail(
        "TOO_LARGE",
        `A JSON file is one write of at most ${BODY_BYTES_MAX / MIB} MiB. Split it.`,
      );
    }
    const { precision } = settingsOf(env);
    const unit = unitOf(options);
    const given = parseWriteBody(bytes);
    const tablets = given.map((it) => inTicks(it, unit, precision));
    if (unit && UNIT_DIGITS[unit] > UNIT_DIGITS[precision])
      refuseMergedTimes(given, tablets, precision);
    yield { tablets, identity: () => bytes };
  }
}

function lineBatches(call: Import, pieces: Pieces, schema: SchemaView): AsyncGenerator<Batch> {
  const { database, encoding, duplicates } = call.options;
  return readLineFile(asUtf8(pieces, encoding), {
    database,
    unit: unitOf(call.options),
    precision: settingsOf(call.env).precision,
    allowsMerging: duplicates === "last",
    parse: (bytes, lines) => parseBySchema(call, schema, { ...lines, bytes }),
  });
}

export const BATCH_READERS: Record<
  FileFormat,
  (call: Import, pieces: Pieces, schema: SchemaView) => AsyncGenerator<Batch>
> = { csv: csvBatches, tsfile: tsFileBatches, json: jsonBatches, "line-protocol": lineBatches };
