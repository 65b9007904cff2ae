import { compareDevices, type DeviceId } from "../../core/device.ts";
import type { DataType } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import { WRITTEN_VERSION } from "./codes.ts";
import { DEVICE_READERS, type FileTable, type Footer, readFooter, type Version } from "./footer.ts";
import { type ChunkGroup, hullOf, openGroups } from "./groups.ts";
import {
  type IndexEntry,
  type IndexedSeries,
  leavesOf,
  readDeviceSeries,
  readNode,
  readSeriesSpan,
} from "./index-reader.ts";
import { type ByteSource, type Span, WindowedSource } from "./source.ts";

export interface FileDevice {
  readonly id: DeviceId;
  /** The device's position among all the devices of the file, from 0. */
  readonly rank: number;
  describe(): Promise<DeviceIndex>;
}

export interface DeviceIndex {
  readonly aligned: boolean;
  readonly series: readonly { readonly name: string; readonly type: DataType }[];
  readonly range: TimeRange;
  /** In file order. Those of another writer's file may overlap in time. */
  readonly groups: readonly ChunkGroup[];
}

export interface DeviceFilter {
  /** Only the devices whose id starts with this segment. */
  readonly table?: string;
  readonly fromRank?: number;
  readonly accepts?: (id: DeviceId) => boolean;
}

/** One request brings the whole index of a file of some hundreds of series. */
const INDEX_WINDOW_BYTES = 64 * 1024;
/** A walk moves through device nodes, series nodes and series at once. */
const INDEX_WINDOWS = 4;

/** Reads a TsFile of version 3 or 4 by byte range, holding only its footer and a few windows. */
export class TsFileReader {
  readonly version: Version;
  readonly tables: readonly FileTable[];
  /** @internal */
  readonly source: ByteSource;
  /** @internal */
  readonly footer: Footer;
  readonly #index: WindowedSource;
  /** The number of devices under each root that has been walked to its end. */
  readonly #deviceCounts = new Map<object, number>();

  private constructor(source: ByteSource, index: WindowedSource, footer: Footer) {
    this.version = footer.version;
    this.tables = footer.tables;
    this.source = source;
    this.footer = footer;
    this.#index = index;
  }

  static async open(source: ByteSource): Promise<TsFileReader> {
    const index = new WindowedSource(source, INDEX_WINDOW_BYTES, INDEX_WINDOWS);
    const tail = { start: Math.max(0, source.size - INDEX_WINDOW_BYTES), end: source.size };
    if (source.size > 0) await index.prefetch([{ start: 0, end: Math.min(64, source.size) }, tail]);
    return new TsFileReader(source, index, await readFooter(index, source.size));
  }

  /** @internal For a file that `TsFileWriter` wrote, whose head need not be fetched. */
  static async openOwn(source: ByteSource): Promise<TsFileReader> {
    const index = new WindowedSource(source, INDEX_WINDOW_BYTES, INDEX_WINDOWS);
    await index.prefetch([
      { start: Math.max(0, source.size - INDEX_WINDOW_BYTES), end: source.size },
    ]);
    return new TsFileReader(source, index, await readFooter(index, source.size, WRITTEN_VERSION));
  }

  /** In `compareDevices` order for version 4, and in order of path for version 3. */
  async *devices(filter: DeviceFilter = {}): AsyncGenerator<FileDevice> {
    for await (const { id, rank, readSeries } of this.entries(filter)) {
      yield { id, rank, describe: async () => this.#describe(await readSeries()) };
    }
  }

  /** @internal As `devices`, with the index as it is stored. */
  async *entries({ table, fromRank = 0, accepts }: DeviceFilter = {}): AsyncGenerator<{
    id: DeviceId;
    rank: number;
    readSeries(): Promise<IndexedSeries[]>;
  }> {
    const { roots, dataEnd } = this.footer;
    const isWanted = (name: string | null): boolean => table === undefined || name === table;
    const last = roots.findLastIndex((root) => root.table === null || isWanted(root.table));
    let rank = 0;
    for (const root of roots.slice(0, last + 1)) {
      const first = rank;
      const count = this.#deviceCounts.get(root);
      if (count !== undefined && (rank + count <= fromRank || (root !== roots[last] && table))) {
        rank += count;
        continue;
      }
      const leaves = leavesOf(this.#index, root.node, "device", DEVICE_READERS[this.version]);
      for await (const entries of leaves) {
        for (const entry of entries) {
          const id = entry.key;
          if (rank >= fromRank && isWanted(id[0]) && (accepts?.(id) ?? true)) {
            yield {
              id,
              rank,
              readSeries: () => readDeviceSeries(this.#index, entry, dataEnd),
            };
          }
          rank++;
        }
      }
      this.#deviceCounts.set(root, rank - first);
    }
  }

  /** @internal The leaves of the device index, in order. */
  async *leaves(): AsyncGenerator<readonly IndexEntry<DeviceId>[]> {
    for (const { node } of this.footer.roots)
      yield* leavesOf(this.#index, node, "device", DEVICE_READERS[this.version]);
  }

  /** @internal The one of `leaves` that starts with `first`. */
  async leafOf(first: DeviceId): Promise<readonly IndexEntry<DeviceId>[]> {
    const isBefore = ({ key }: IndexEntry<DeviceId>): boolean => compareDevices(key, first) <= 0;
    let node = this.footer.roots.find(({ table }) => table === first[0])?.node;
    while (node && !node.leaf) {
      const entry = node.entries.findLast(isBefore) ?? node.entries[0];
      const input = await this.#index.read(entry, "the index node");
      node = readNode(input, "device", DEVICE_READERS[this.version]);
    }
    return node?.entries ?? [];
  }

  /** @internal Where the series of a leaf's device lie. */
  seriesSpanOf(entry: IndexEntry<DeviceId>): Promise<Span> {
    return readSeriesSpan(this.#index, entry);
  }

  #describe(series: readonly IndexedSeries[]): DeviceIndex {
    const groups = openGroups(this.source, this.footer.dataEnd, series);
    return {
      aligned: series.some(({ role }) => role === "time"),
      series: series.flatMap(({ name, type, role }) =>
        role === "time" || type === "VECTOR" ? [] : { name, type },
      ),
      range: hullOf(groups.map((group) => group.range)),
      groups,
    };
  }
}
