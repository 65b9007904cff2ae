import { compareDevices, type DeviceId, deviceKey } from "../../core/device.ts";
import { firstWhere } from "../../core/search.ts";
import { ByteReader } from "../../formats/tsfile/bytes.ts";
import { type GroupChunks, groupChunks } from "../../formats/tsfile/groups.ts";
import { TsFileReader } from "../../formats/tsfile/index.ts";
import { type IndexEntry, readSomeSeries } from "../../formats/tsfile/index-reader.ts";
import type { Span } from "../../formats/tsfile/source.ts";
import type { FileRecord } from "../files/manifest.ts";
import { BLOCK_BYTES } from "./blocks.ts";
import { identityOf } from "./cache.ts";
import { Directory, type SoughtDevice } from "./directory.ts";
import type { ScanContext } from "./scan-context.ts";

/** Every field, when absent. */
export type FieldFilter = ((name: string) => boolean) | undefined;

/** What a file's index says of some fields of one device. */
export interface IndexedDevice {
  readonly rank: number;
  readonly groups: readonly GroupChunks[];
  /** Whether it has other fields too. */
  readonly isNarrowed: boolean;
  /** The names of a table device's tags; null in the tree model. */
  readonly tags: readonly string[] | null;
}

/** A leaf of a file's device index, by its first device. */
interface Leaf {
  readonly id: DeviceId;
  readonly rank: number;
}

interface Opened {
  /** For a file of many devices only its leaves, each of which has a directory of its own. */
  readonly index: Directory | readonly Leaf[];
  readonly serial: number;
}

/** A whole directory of more would take too long to make for one device. */
const DIRECTORY_DEVICES_MAX = 1024;
const LEAF_BYTES = 120;

/**
 * One query's way into the index of one file. Devices are looked up, in any order. It keeps only its
 * share of the index, from the last device on, and takes the rest from the cache or from R2.
 */
export class FileIndex {
  /** Stands for the file in the cache, once a device has been found. */
  serial = 0;
  readonly #record: FileRecord;
  readonly #identity: string;
  readonly #context: ScanContext;
  #directory: Directory | undefined;
  #opening: Promise<Opened> | undefined;
  #lastLeaf: { readonly at: number; readonly directory: Promise<Directory> } | undefined;
  /** Index entries, and where they start in the file. */
  #window = new ByteReader(new Uint8Array(0), "");
  #windowAt = 0;

  constructor(record: FileRecord, context: ScanContext) {
    this.#record = record;
    this.#identity = identityOf(record);
    this.#context = context;
    context.reads.files++;
  }

  /** One that can tell of the device. */
  async #directoryFor(id: DeviceId): Promise<Directory> {
    const { cache, gets } = this.#context;
    const kept = cache.lists.get(this.#identity) as Opened | undefined;
    const { index, serial } = kept ?? (await this.#openOnce());
    this.serial ||= serial;
    if (index instanceof Directory) return index;
    const at = firstWhere(1, index.length - 1, (it) => compareDevices(index[it].id, id) > 0) - 1;
    const key = `leaf ${at}/${this.#identity}`;
    const known = cache.data.get(key) as Directory | undefined;
    if (known) return known;
    // Devices that are read side by side mostly share a leaf.
    if (this.#lastLeaf?.at === at) return this.#lastLeaf.directory;
    const loading = { at, directory: gets.runExclusive(() => this.#readLeaf(index, at)) };
    this.#lastLeaf = loading;
    const directory = await loading.directory.finally(() => {
      if (this.#lastLeaf === loading) this.#lastLeaf = undefined;
    });
    cache.data.set(key, directory, directory.bytes);
    return directory;
  }

  #reader(): Promise<TsFileReader> {
    return TsFileReader.openOwn(this.#context.blocks.sourceOf(this.#record));
  }

  async #readLeaf(leaves: readonly Leaf[], at: number): Promise<Directory> {
    const reader = await this.#reader();
    const { id, rank: first } = leaves[at];
    const run = { first, next: leaves.at(at + 1)?.id ?? null };
    return Directory.of(reader, this.#record.tables !== undefined, await reader.leafOf(id), run);
  }

  #openOnce(): Promise<Opened> {
    this.#opening ??= this.#context.gets
      .runExclusive(() => this.#open())
      .finally(() => {
        this.#opening = undefined;
      });
    return this.#opening;
  }

  async #open(): Promise<Opened> {
    const { cache } = this.#context;
    const reader = await this.#reader();
    const leaves: Leaf[] = [];
    const few: IndexEntry<DeviceId>[] = [];
    let [rank, bytes] = [0, 0];
    for await (const entries of reader.leaves()) {
      leaves.push({ id: entries[0].key, rank });
      rank += entries.length;
      bytes += LEAF_BYTES + 2 * deviceKey(entries[0].key).length;
      if (rank <= DIRECTORY_DEVICES_MAX) few.push(...entries);
    }
    const whole =
      rank <= DIRECTORY_DEVICES_MAX &&
      (await Directory.of(reader, this.#record.tables !== undefined, few));
    const opened = { index: whole || leaves, serial: cache.nextSerial() };
    cache.lists.set(this.#identity, opened, whole ? whole.bytes : bytes);
    return opened;
  }

  /** Null when the file does not have the device. It waits only when it must, being called often. */
  find(
    device: SoughtDevice,
    field: FieldFilter,
  ): IndexedDevice | null | Promise<IndexedDevice | null> {
    const rank = this.#directory?.rankOf(device);
    if (rank === -1) return null;
    const span = rank === undefined ? undefined : this.#directory?.seriesOf(rank);
    if (rank === undefined || !span || !this.#holds(span)) return this.#load(device, field);
    return this.#describe(device, rank, span, field);
  }

  async #load(device: SoughtDevice, field: FieldFilter): Promise<IndexedDevice | null> {
    const { placeBytes, blocks, gets } = this.#context;
    let directory = this.#directory;
    if (directory?.rankOf(device) === undefined) {
      directory = (await this.#directoryFor(device.id)).runFrom(device.id, placeBytes);
      this.#directory = directory;
    }
    const rank = directory.rankOf(device) as number;
    const span = directory.seriesOf(rank);
    if (!span) return null;
    // A window within one block needs no copy.
    const blockEnd = Math.min(
      this.#record.bytes,
      (Math.floor(span.start / BLOCK_BYTES) + 1) * BLOCK_BYTES,
    );
    const end = Math.max(span.end, Math.min(blockEnd, span.start + placeBytes));
    const place = [this.#record, span.start, end - span.start] as const;
    const bytes = blocks.peek(...place) ?? (await gets.runExclusive(() => blocks.read(...place)));
    // A view would hold more than its share.
    const own = bytes.buffer.byteLength <= placeBytes ? bytes : bytes.slice();
    this.#window = new ByteReader(own, "the series index");
    this.#windowAt = span.start;
    const found = this.#describe(device, rank, span, field);
    // The entries of a wide device, or of long texts, are more than a file may keep.
    if (own.length > placeBytes) this.#window = new ByteReader(new Uint8Array(0), "");
    return found;
  }

  #holds({ start, end }: Span): boolean {
    return start >= this.#windowAt && end <= this.#windowAt + this.#window.buffer.length;
  }

  #describe(device: SoughtDevice, rank: number, span: Span, field: FieldFilter): IndexedDevice {
    this.#context.reads.fileBytes += span.end - span.start;
    const { series, isNarrowed } = this.#parse(this.#window, this.#windowAt, span, field);
    const tags = this.#directory?.tags.get(device.id[0] as string) ?? null;
    return { rank, groups: groupChunks(series), isNarrowed, tags };
  }

  #parse(
    input: ByteReader,
    at: number,
    span: Span,
    field: FieldFilter,
  ): ReturnType<typeof readSomeSeries> {
    input.at = span.start - at;
    return readSomeSeries(input, span.end - at, (this.#directory as Directory).dataEnd, field);
  }

  /** The groups of the device that has `rank`, if they can be had without a get. */
  peek(rank: number, field: FieldFilter): GroupChunks[] | undefined {
    const span = this.#directory?.seriesOf(rank);
    if (!span) return undefined;
    if (this.#holds(span))
      return groupChunks(this.#parse(this.#window, this.#windowAt, span, field).series);
    const bytes = this.#context.blocks.peek(this.#record, span.start, span.end - span.start);
    const input = bytes && new ByteReader(bytes, "the series index");
    return input && groupChunks(this.#parse(input, span.start, span, field).series);
  }
}
