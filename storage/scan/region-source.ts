import type { DeviceSchema } from "../../core/catalog/schema.ts";
import { type Expiry, expiryOf } from "../../core/catalog/ttl.ts";
import type {
  DataSource,
  DeviceScan,
  DevicesRequest,
  StoredDevice,
} from "../../core/data-source.ts";
import {
  type Attribute,
  compareDevices,
  type DeviceId,
  treeDeviceId,
  treeDevicePath,
} from "../../core/device.ts";
import { sortKeyOf, tagValuesOf } from "../../core/device-order.ts";
import { type DeviceShare, isInShare } from "../../core/growth.ts";
import { intersectRanges, type Precision, type TimeRange } from "../../core/time.ts";
import { type DevicePage, decodeDeviceList } from "../../formats/device-list.ts";
import { survivingDevices } from "../files/attributes.ts";
import type { DeviceQuery } from "../files/device-store.ts";
import { type FileRecord, mayHoldDevice } from "../files/manifest.ts";
import { Deletions } from "./deletions.ts";
import type { GatheredDevice } from "./devices.ts";
import { sought } from "./directory.ts";
import type { Wanted } from "./pieces.ts";
import { ScanContext } from "./scan-context.ts";
import { ScannedFile } from "./scanned-file.ts";
import { aliveRange } from "./stored-file.ts";
import { stretchesOf } from "./stretches.ts";
import { type PagedFiles, Timeline } from "./timeline.ts";
import { unflushedPieces } from "./unflushed.ts";
import {
  type LoggedRegion,
  unflushedTableDevices,
  unflushedTreeDevices,
} from "./unflushed-devices.ts";
import { WindowReader } from "./windows.ts";

/** How a reader gets what a region has too much of to hand over at once. */
export interface RegionPages extends Pick<PagedFiles, "filePage"> {
  /** Of the devices that have been flushed to a table. */
  devicePage(query: DeviceQuery): Promise<DevicePage>;
  /** The tree's devices as they are now, or those at `paths`, in the order of their sort keys. */
  treeDevices(from: string, paths?: readonly string[]): AsyncIterable<DeviceSchema>;
}

export interface RegionView extends LoggedRegion, RegionPages {
  readonly bucket: R2Bucket;
  readonly precision: Precision;
  readonly now: number;
  /** The part of a reader's memory for pages that is this region's. All, by default. */
  readonly share?: number;
  /** Its own devices, in a database that has grown. It still knows others for a while. */
  readonly own?: DeviceShare;
  /** Whether rows come with their stamps. */
  readonly stamps?: boolean;
  /** That of the query, when it reads several regions or shares a cache. */
  readonly context?: ScanContext;
  onReadFailure?(error: unknown): Promise<void>;
}

/** What one reader holds of its regions' devices at first, and once it has shown that it goes on. */
const FIRST_PAGE_DEVICES = 1024;
const LATER_PAGE_DEVICES = 16_384;
const PAGE_DEVICES_MIN = 32;

export function pageDevices(share: number, isFirst: boolean): number {
  const devices = share * (isFirst ? FIRST_PAGE_DEVICES : LATER_PAGE_DEVICES);
  return Math.max(PAGE_DEVICES_MIN, Math.floor(devices));
}

/** One consistent view of a region's files and unflushed log, for one request. */
export class RegionSource implements DataSource {
  readonly #view: RegionView;
  readonly #context: ScanContext;
  readonly #deletions: Deletions;
  readonly #expiry: Expiry;
  readonly #windows: WindowReader;
  /** A file is let go with its record, so a scan of many holds only those of its pages. */
  readonly #files = new WeakMap<FileRecord, ScannedFile>();
  /** The most files that any of its scans may read side by side. */
  #mostFiles = 0;

  constructor(view: RegionView) {
    this.#view = view;
    this.#context = view.context ?? new ScanContext(view.bucket);
    this.#deletions = Deletions.of(view.manifest.tombstones);
    this.#expiry = expiryOf(view.database, view.now, view.precision);
    const isTable = view.database.model === "table";
    this.#windows = new WindowReader(isTable, view.stamps, this.#context.keptPieces);
  }

  devices(request: DevicesRequest): AsyncGenerator<StoredDevice> {
    const { table } = request;
    return table === null ? this.#treeDevices(request) : this.#tableDevices(table, request);
  }

  /** No file is opened: the region knows each device that they hold. */
  async *#tableDevices(table: string, request: DevicesRequest): AsyncGenerator<StoredDevice> {
    const { accepts, among, tags = among && tagValuesOf(among) } = request;
    const { database, manifest, stamps, own: held, share = 1 } = this.#view;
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
    const first = sortKeyOf(request.from ?? []);
    const wanted = { table, tags, from: first };
    const log = unflushedTableDevices(this.#view, this.#deletions, this.#context.cache, wanted);
    const nextLogged = (): GatheredDevice | undefined => {
      for (let step = log.next(); !step.done; step = log.next())
        if (accepts(step.value.id)) return step.value;
      return undefined;
    };
    // A deletion from another site takes only the attributes that are older than itself.
    const needsStamps =
      stamps || manifest.tombstones.some((it) => it.contested && it.index > manifest.flushedIndex);
    let logged = nextLogged();
    for (let from: string | null = first; from !== null; ) {
      const limit = pageDevices(share, from === first);
      const query: DeviceQuery = {
        ...wanted,
        from,
        limit,
        stamps: needsStamps,
        edition: manifest.edition,
      };
      const page: DevicePage = await this.#view.devicePage(query);
      for (const stored of decodeDeviceList(page.devices)) {
        if (!accepts(stored.device) || (held && !isInShare(held, stored.device))) continue;
        const [known] =
          manifest.tombstones.length > 0
            ? survivingDevices(database, [stored], this.#deletions, manifest.flushedIndex)
            : [stored];
        if (!known) continue;
        for (; logged && compareDevices(logged.id, known.device) < 0; logged = nextLogged())
          yield deviceOf(logged.id, [], logged);
        const own = logged && compareDevices(logged.id, known.device) === 0 ? logged : undefined;
        yield deviceOf(known.device, known.values, own);
        if (own) logged = nextLogged();
      }
      from = page.next;
    }
    for (; logged; logged = nextLogged()) yield deviceOf(logged.id, [], logged);
  }

  /** Gives any tree device, or any of `paths`, which is looked up in each file that it needs. */
  treeScans(range: TimeRange, paths?: readonly string[]): (id: DeviceId) => DeviceScan {
    const timeline = this.#timeline(null, range);
    const logOf = unflushedTreeDevices(this.#view, this.#deletions, range, paths);
    return (id) => {
      const alive = aliveRange(range, this.#expiry, "tree", id);
      return { stretches: this.#scanOf(id, timeline, alive, logOf(id)) };
    };
  }

  /** Those that have something left in the range. A device with data always has series. */
  async *#treeDevices(request: DevicesRequest): AsyncGenerator<StoredDevice> {
    const { range, accepts, among, from = [] } = request;
    const named = among?.map(treeDevicePath);
    const scanOf = this.treeScans(range, named);
    for await (const { device, aligned } of this.#view.treeDevices(sortKeyOf(from), named)) {
      const id = treeDeviceId(device);
      if (!accepts(id)) continue;
      const { stretches } = scanOf(id);
      const scan = stretches({ fields: null, range, descending: true })[Symbol.asyncIterator]();
      if ((await scan.next()).done) continue;
      const stampedAttributes = this.#view.stamps ? [] : undefined;
      yield { id, aligned, attributes: new Map(), stampedAttributes, stretches };
    }
  }

  #timeline(table: string | null, range: TimeRange): Timeline {
    return new Timeline(this.#view, table, range, (files) => {
      this.#context.files += Math.max(0, files - this.#mostFiles);
      this.#mostFiles = Math.max(this.#mostFiles, files);
    });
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
          list: timeline.within(wanted.range, descending),
          mayBeIn: ({ record }) => mayHoldDevice(record, id),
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
