import { type Expiry, expiryOf } from "../../core/catalog/ttl.ts";
import type { DataSource, DeviceScan, StoredDevice } from "../../core/data-source.ts";
import {
  type Attribute,
  compareDevices,
  type DeviceAttributes,
  type DeviceId,
  deviceKey,
} from "../../core/device.ts";
import {
  intersectRanges,
  loadRange,
  overlaps,
  type Precision,
  type TimeRange,
} from "../../core/time.ts";
import { survivingDevices } from "../files/attributes.ts";
import { type FileRecord, inFlushOrder, type Manifest, mayHoldTable } from "../files/manifest.ts";
import { Deletions } from "./deletions.ts";
import { mapFewAtOnce } from "./device-walk.ts";
import type { GatheredDevice } from "./devices.ts";
import { sought } from "./directory.ts";
import type { Wanted } from "./pieces.ts";
import { ScanContext } from "./scan-context.ts";
import { ScannedFile } from "./scanned-file.ts";
import { aliveRange } from "./stored-file.ts";
import { type Candidate, stretchesOf } from "./stretches.ts";
import {
  type DevicesRequest,
  type LoggedRegion,
  unflushedDevices,
  unflushedPieces,
} from "./unflushed.ts";
import { WindowReader } from "./windows.ts";

export interface RegionView extends LoggedRegion {
  readonly bucket: R2Bucket;
  readonly precision: Precision;
  readonly now: number;
  /** Every device that has been flushed to the table, in `compareDevices` order. */
  attributes(table: string): Promise<Iterable<DeviceAttributes>>;
  /** Whether rows come with their stamps. */
  readonly stamps?: boolean;
  /** That of the query, when it reads several regions or shares a cache. */
  readonly context?: ScanContext;
  onReadFailure?(error: unknown): Promise<void>;
}

interface ListedFile extends Candidate {
  readonly record: FileRecord;
}

/** The files that a scan may need, in the order in which each direction comes to them. */
interface Timeline {
  readonly ascending: readonly ListedFile[];
  readonly descending: readonly ListedFile[];
}

/** A manifest that an isolate keeps is sorted once, and not for each query. */
const timelines = new WeakMap<Manifest, Timeline>();

function timelineOf(manifest: Manifest): Timeline {
  let timeline = timelines.get(manifest);
  if (!timeline) {
    const files = inFlushOrder(manifest.files).map((record, precedence) => ({
      record,
      precedence,
      range: loadRange(record.range),
    }));
    timeline = {
      ascending: files.toSorted((a, b) => Number(a.range.start - b.range.start)),
      descending: files.toSorted((a, b) => Number(b.range.end - a.range.end)),
    };
    timelines.set(manifest, timeline);
  }
  return timeline;
}

/** One consistent view of a region's files and unflushed log, for one request. */
export class RegionSource implements DataSource {
  readonly #view: RegionView;
  readonly #context: ScanContext;
  readonly #deletions: Deletions;
  readonly #expiry: Expiry;
  readonly #windows: WindowReader;
  readonly #files = new Map<FileRecord, ScannedFile>();
  /** The most files that any of its scans may read. */
  #mostFiles = 0;

  constructor(view: RegionView) {
    this.#view = view;
    this.#context = view.context ?? new ScanContext(view.bucket);
    this.#deletions = Deletions.of(view.manifest.tombstones);
    this.#expiry = expiryOf(view.database, view.now, view.precision);
    const isTable = view.database.model === "table";
    this.#windows = new WindowReader(isTable, view.stamps, this.#context.keptPieces);
  }

  async *devices(request: DevicesRequest): AsyncGenerator<StoredDevice> {
    const { table } = request;
    if (table === null) yield* this.#treeDevices(request);
    else yield* await this.tableDevices({ ...request, table });
  }

  /** In `compareDevices` order. No file is opened: the region knows each device that they hold. */
  async tableDevices(
    request: DevicesRequest & { table: string },
  ): Promise<Generator<StoredDevice>> {
    return this.#tableDevices(request, await this.#view.attributes(request.table));
  }

  *#tableDevices(
    request: DevicesRequest & { table: string },
    flushed: Iterable<DeviceAttributes>,
  ): Generator<StoredDevice> {
    const { table, accepts } = request;
    const { database, manifest, stamps } = this.#view;
    const range = aliveRange(request.range, this.#expiry, "table", [table]);
    const timeline = this.#timeline(table, range);
    const deviceOf = (
      id: DeviceId,
      values: readonly Attribute[],
      log?: GatheredDevice,
    ): StoredDevice => {
      const attributes = [...values, ...(log?.attributes?.values() ?? [])];
      return {
        id,
        aligned: true,
        attributes: new Map(attributes.map(([name, value]) => [name, value])),
        stampedAttributes: stamps
          ? [...new Map(attributes.map((it) => [it[0], it])).values()]
          : undefined,
        stretches: this.#scanOf(id, timeline, range, log),
      };
    };
    const logged = [...unflushedDevices(this.#view, this.#deletions, request).values()];
    let next = 0;
    for (const stored of flushed) {
      if (!accepts(stored.device)) continue;
      const [known] =
        manifest.tombstones.length > 0
          ? survivingDevices(database, [stored], this.#deletions, manifest.flushedIndex)
          : [stored];
      if (!known) continue;
      const order = (): number =>
        next < logged.length ? compareDevices(logged[next].id, known.device) : 1;
      for (; order() < 0; next++) yield deviceOf(logged[next].id, [], logged[next]);
      yield deviceOf(known.device, known.values, order() === 0 ? logged[next++] : undefined);
    }
    for (const log of logged.slice(next)) yield deviceOf(log.id, [], log);
  }

  /** Gives any tree device that the request accepts, which is looked up in each file that it needs. */
  treeScans(request: Omit<DevicesRequest, "table">): (id: DeviceId) => DeviceScan {
    const timeline = this.#timeline(null, request.range);
    const logged = unflushedDevices(this.#view, this.#deletions, { ...request, table: null });
    return (id) => {
      const range = aliveRange(request.range, this.#expiry, "tree", id);
      const log = logged.size > 0 ? logged.get(deviceKey(id)) : undefined;
      return { stretches: this.#scanOf(id, timeline, range, log) };
    };
  }

  async *#treeDevices(request: DevicesRequest): AsyncGenerator<StoredDevice> {
    const timeline = this.#timeline(null, request.range);
    const logged = unflushedDevices(this.#view, this.#deletions, request);
    const keys = new Set(logged.keys());
    const listing = mapFewAtOnce(timeline.ascending, async ({ record }) => {
      for (const key of (await this.#open(record).index.directory()).keys()) keys.add(key);
    });
    await this.#watch(listing);
    const ids = Array.from(keys, (key): DeviceId => JSON.parse(key)).filter((id) =>
      request.accepts(id),
    );
    for (const id of ids.sort(compareDevices)) {
      const range = aliveRange(request.range, this.#expiry, "tree", id);
      const log = logged.get(deviceKey(id));
      const aligned = log?.parts.length
        ? log.aligned
        : await this.#watch(this.#alignment(id, timeline, range));
      if (aligned === undefined) continue;
      const stampedAttributes = this.#view.stamps ? [] : undefined;
      const stretches = this.#scanOf(id, timeline, range, log);
      yield { id, aligned, attributes: new Map(), stampedAttributes, stretches };
    }
  }

  /** Undefined when nothing is left in `range`. Deleted series may have had another alignment. */
  async #alignment(
    id: DeviceId,
    timeline: Timeline,
    range: TimeRange,
  ): Promise<boolean | undefined> {
    const device = sought(id);
    for (const { record } of timeline.descending.toSorted((a, b) => b.precedence - a.precedence)) {
      const file = this.#open(record);
      if ((await file.pieces(device, { range })).length === 0) continue;
      return (await file.index.find(device, undefined))?.groups[0].time !== null;
    }
    return undefined;
  }

  #timeline(table: string | null, range: TimeRange): Timeline {
    const all = timelineOf(this.#view.manifest);
    const matters = (file: ListedFile): boolean =>
      overlaps(file.range, range) && (table === null || mayHoldTable(file.record, table));
    const ascending = all.ascending.filter(matters);
    this.#context.files += Math.max(0, ascending.length - this.#mostFiles);
    this.#mostFiles = Math.max(this.#mostFiles, ascending.length);
    if (ascending.length === all.ascending.length) return all;
    return { ascending, descending: all.descending.filter(matters) };
  }

  #open(record: FileRecord): ScannedFile {
    let file = this.#files.get(record);
    if (!file) {
      file = new ScannedFile(record, this.#deletions, this.#context);
      this.#files.set(record, file);
    }
    return file;
  }

  readonly #watch = <T>(read: Promise<T>): Promise<T> =>
    read.catch(async (error) => {
      await this.#view.onReadFailure?.(error);
      throw error;
    });

  #scanOf(
    id: DeviceId,
    timeline: Timeline,
    alive: TimeRange,
    log: GatheredDevice | undefined,
  ): DeviceScan["stretches"] {
    const { stamps, database } = this.#view;
    return ({ fields, range, descending }) => {
      const names = fields && new Set(fields);
      const field = names ? (name: string): boolean => names.has(name) : undefined;
      const wanted: Wanted = { range: intersectRanges(range, alive), field, stamps };
      const device = sought(id);
      return stretchesOf(
        {
          files: descending ? timeline.descending : timeline.ascending,
          piecesOf: ({ record }) => this.#open(record).pieces(device, wanted),
          unflushed: log ? unflushedPieces(log.parts, database.model === "table", wanted) : [],
          read: (window) => this.#windows.rows(window),
          watch: this.#watch,
        },
        wanted.range,
        descending,
      );
    };
  }
}
