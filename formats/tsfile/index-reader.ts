import { quoted } from "../../core/errors.ts";
import type { ByteReader } from "./bytes.ts";
import type { Series } from "./chunk-writer.ts";
import { damaged, HEAD_BYTES, NODE, ROLE, SEVERAL_CHUNKS, typeOf } from "./codes.ts";
import { INDEX_DEPTH_MAX } from "./limits.ts";
import type { Span, WindowedSource } from "./source.ts";
import { readStatistics, type Statistics, skipStatistics } from "./statistics.ts";

export interface IndexEntry<Key> extends Span {
  readonly key: Key;
}

export interface IndexNode<Key> {
  readonly leaf: boolean;
  readonly entries: readonly IndexEntry<Key>[];
}

export interface IndexedChunk extends Series {
  readonly offset: number;
  readonly statistics: Statistics;
}

export interface IndexedSeries extends Series {
  readonly chunks: readonly IndexedChunk[];
}

type Level = "device" | "series";

const KINDS = {
  device: { inner: NODE.innerDevice, leaf: NODE.leafDevice },
  series: { inner: NODE.innerSeries, leaf: NODE.leafSeries },
};

export function readNode<Key>(
  input: ByteReader,
  level: Level,
  readKey: (input: ByteReader) => Key,
): IndexNode<Key> {
  const entries = input.list(input.uvarint(), () => ({
    key: readKey(input),
    start: input.offset(),
    end: 0,
  }));
  const end = Number(input.i64());
  entries.forEach((entry, index) => {
    entry.end = entries[index + 1]?.start ?? end;
    if (entry.end <= entry.start) input.refuse("lists index entries out of order");
  });
  const kind = input.u8();
  const leaf = kind === KINDS[level].leaf;
  // Java gives the empty root of a file without devices a kind of its own choosing.
  if (!leaf && kind !== KINDS[level].inner && entries.length > 0) {
    input.refuse(`is not a node of the ${level} index`);
  }
  return { leaf, entries };
}

/** The entries of each leaf under `root`, in order, read as they are asked for. */
export async function* leavesOf<Key>(
  source: WindowedSource,
  root: IndexNode<Key>,
  level: Level,
  readKey: (input: ByteReader) => Key,
): AsyncGenerator<readonly IndexEntry<Key>[]> {
  // Each level of a tree is written in order. Holding to that rules out cycles and shared nodes.
  const reached: number[] = [];
  async function* walk(node: IndexNode<Key>, depth: number): ReturnType<typeof leavesOf<Key>> {
    if (node.entries.length === 0) return;
    if (depth > INDEX_DEPTH_MAX || node.entries[0].start < (reached[depth] ?? 0)) {
      damaged(`its ${level} index runs in a circle`);
    }
    reached[depth] = node.entries[node.entries.length - 1].end;
    if (node.leaf) return yield node.entries;
    for (const entry of node.entries) {
      yield* walk(readNode(await source.read(entry, "the index node"), level, readKey), depth + 1);
    }
  }
  yield* walk(root, 0);
}

/** What follows a series' `kind` and `name`. */
function readSeries(
  input: ByteReader,
  kind: number,
  name: string,
  dataEnd: number,
  followsTime: boolean,
): IndexedSeries {
  const type = typeOf(input.u8());
  // The C++ and Python writers set no role here. Their chunks do have it, and are held to it.
  const isTime = kind & ROLE.time || (type === "VECTOR" && name === "");
  const role = isTime ? "time" : kind & ROLE.value || followsTime ? "value" : "alone";
  if (type === "VECTOR" && role !== "time") input.refuse(`gives ${quoted(name)} no type of value`);
  const listBytes = input.uvarint();
  const whole = readStatistics(input, type);
  const listEnd = input.at + listBytes;
  const chunks: IndexedChunk[] = [];
  let count = 0;
  while (input.at < listEnd) {
    const offset = input.offset();
    const statistics = kind & SEVERAL_CHUNKS ? readStatistics(input, type) : whole;
    if (offset < HEAD_BYTES || offset >= dataEnd) input.refuse("places a chunk outside the data");
    chunks.push({ name, type, role, offset, statistics });
    count += statistics.count;
  }
  if (input.at > listEnd) input.refuse("is cut short");
  if (count !== whole.count) input.refuse(`miscounts the values of ${quoted(name)}`);
  return { name, type, role, chunks };
}

const readName = (input: ByteReader): string => input.varText();

async function rootAt(source: WindowedSource, span: Span): Promise<IndexNode<string>> {
  return readNode(await source.read(span, "the index node"), "series", readName);
}

/** Where the series of the device whose root node is at `span` lie. Our writer puts them end to end. */
export async function readSeriesSpan(source: WindowedSource, span: Span): Promise<Span> {
  const root = await rootAt(source, span);
  const runs = root.leaf ? [...root.entries] : [];
  if (!root.leaf)
    for await (const leaf of leavesOf(source, root, "series", readName)) runs.push(...leaf);
  return { start: runs[0].start, end: runs[runs.length - 1].end };
}

/** The first names of the device that was read last. The next one mostly has the same. */
const LAST_NAMES = new Array<string>(256).fill("");

/** A string that is used again need not be built or hashed, which is most of a skipped series' cost. */
function readLikelyName(input: ByteReader, place: number): string {
  if (place >= LAST_NAMES.length) return input.varText();
  const likely = LAST_NAMES[place];
  const { buffer, at } = input;
  // Any byte from 0x80 on starts a longer length, or a character that is not ASCII.
  let same = buffer[at] === 2 * likely.length && buffer[at] < 0x80;
  for (let index = 0; same && index < likely.length; index++) {
    const byte = buffer[at + 1 + index];
    same = byte < 0x80 && byte === likely.charCodeAt(index);
  }
  if (same) input.at += 1 + likely.length;
  else LAST_NAMES[place] = input.varText();
  return LAST_NAMES[place];
}

/** Of a device's series, which `input` has up to `end`: its times, and the fields that are wanted. */
export function readSomeSeries(
  input: ByteReader,
  end: number,
  dataEnd: number,
  wants?: (field: string) => boolean,
): { series: IndexedSeries[]; isNarrowed: boolean } {
  const series: IndexedSeries[] = [];
  let isNarrowed = false;
  for (let place = 0; input.at < end; place++) {
    const kind = input.u8();
    const name = readLikelyName(input, place);
    if (kind & ROLE.time || !wants || wants(name)) {
      series.push(readSeries(input, kind, name, dataEnd, false));
      continue;
    }
    const type = typeOf(input.u8());
    const listBytes = input.uvarint();
    skipStatistics(input, type);
    input.take(listBytes);
    isNarrowed = true;
  }
  return { series, isNarrowed };
}

/** Every series of the device whose root node is at `span`. */
export async function readDeviceSeries(
  source: WindowedSource,
  span: Span,
  dataEnd: number,
): Promise<IndexedSeries[]> {
  const series = new Map<string, IndexedSeries>();
  for await (const runs of leavesOf(source, await rootAt(source, span), "series", readName)) {
    for (const run of runs) {
      const input = await source.read(run, "the series index");
      while (input.remaining > 0) {
        const one = readSeries(
          input,
          input.u8(),
          input.varText(),
          dataEnd,
          series.get("")?.role === "time",
        );
        if (series.has(one.name)) input.refuse(`lists ${quoted(one.name)} twice`);
        series.set(one.name, one);
      }
    }
  }
  return [...series.values()];
}
