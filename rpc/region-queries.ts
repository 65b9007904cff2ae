/**
 * How a query opens regions. Each answers in one call with its moment: its files, its devices
 * and the unflushed entries that the query may need, less whatever this isolate holds already. Of many
 * files or devices, the query then asks for pages of that same moment as it comes to them.
 */

import { KIB, MIB, QUERY_LOG_BYTES_MAX, UNFLUSHED_BYTES_HIGH } from "../core/limits.ts";
import type { LogEntry } from "../core/log-entry.ts";
import type { RegionRef } from "../core/region.ts";
import type { DevicePage } from "../formats/device-list.ts";
import { decodedSize } from "../formats/log-entry.ts";
import { isolateMemory, refuseForMemory } from "../platform/budget.ts";
import type { Env } from "../platform/env.ts";
import type { FileRecord } from "../storage/files/manifest.ts";
import { ScanCache } from "../storage/scan/cache.ts";
import { mapFewAtOnce } from "../storage/scan/device-walk.ts";
import { pageDevices, type RegionPages, type RegionSource } from "../storage/scan/region-source.ts";
import { ScanContext } from "../storage/scan/scan-context.ts";
import {
  type Files,
  regionAt,
  type Snapshot,
  type SnapshotContents,
  type SnapshotRequest,
} from "./region.ts";
import { entriesOf, pagesOf, sourceOf } from "./region-data.ts";

/** What a query may hold over all its regions without asking for room. */
const FREE_LOG_BYTES = MIB;
/** Less than this is not worth a file, and comes to little even over all regions. */
const SMALL_LOG_BYTES = 16 * KIB;
/** For what a region takes between two calls. */
const LOG_GROWTH = 1.125;
/** A region that is written to faster than it is flushed and asked is then taken as it is. */
const ATTEMPTS_MAX = 3;
/** About the memory of a file's record, beside its checksums. */
const FILE_BYTES = 1100;
/** The files that one query takes as whole lists, over all its regions and of any one. */
const LISTED_FILES = 4096;
const LISTED_FILES_PER_REGION = 1024;

const scanCache = new ScanCache({ leaseMs: Number.POSITIVE_INFINITY });

export interface RegionQuery
  extends Omit<SnapshotRequest, "held" | "heldLog" | "logBytesMax" | "firstDevices" | "filesMax"> {
  readonly region: RegionRef;
}

/** What a region has sent, which stands for as long as its edition does. */
interface Held extends Files {
  readonly edition: string;
  readonly devices: DevicePage | null;
}

function sizeOfFiles(files: readonly FileRecord[] | null): number {
  return (files ?? []).reduce((sum, { checksums }) => sum + FILE_BYTES + checksums.length, 0);
}

const sizeOfDevices = (page: DevicePage | null): number => 2 * (page?.devices.length ?? 0);

function sizeOf({ manifest, database, devices }: Held): number {
  const text = JSON.stringify([database, manifest.tombstones]);
  return 2 * text.length + sizeOfDevices(devices) + sizeOfFiles(manifest.files);
}

/** An edition's pages never change, so the isolate keeps them. `first` came with the snapshot. */
function keptPages(pages: RegionPages, edition: string, first: DevicePage | null): RegionPages {
  async function kept<T>(
    query: object,
    get: () => Promise<T>,
    size: (page: T) => number,
  ): Promise<T> {
    const key = `page ${edition} ${JSON.stringify(query, (_, it) => (typeof it === "bigint" ? String(it) : it))}`;
    const known = scanCache.data.get(key) as T | undefined;
    const page = known ?? (await get());
    if (!known) scanCache.data.set(key, page, 2 * key.length + size(page));
    return page;
  }
  return {
    ...pages,
    filePage: (query) =>
      kept(
        query,
        () => pages.filePage(query),
        ({ files }) => sizeOfFiles(files),
      ),
    devicePage: async (query) =>
      first && query.from === "" && !query.stamps
        ? first
        : kept(query, () => pages.devicePage(query), sizeOfDevices),
  };
}

/** The unflushed entries that a region has sent since its last flush, by index. */
interface HeldLog {
  readonly edition: string;
  readonly entries: ReadonlyMap<number, LogEntry>;
  readonly bytes: number;
}

const logKeyOf = (region: RegionRef): string => `log ${region.id}`;

const frameBytes = new WeakMap<LogEntry, number>();

/** Counted once for each entry, which may have thousands of frames. */
function frameBytesOf(entries: readonly LogEntry[]): number {
  let total = 0;
  for (const entry of entries) {
    if (entry.kind !== "insert") continue;
    const bytes =
      frameBytes.get(entry) ?? entry.frames.reduce((sum, it) => sum + it.bytes.length, 0);
    frameBytes.set(entry, bytes);
    total += bytes;
  }
  return total;
}

/** The entries of a snapshot. An entry never changes, so each is fetched and unpacked once. */
function unflushedOf(
  region: RegionRef,
  contents: SnapshotContents,
  held: HeldLog | undefined,
): LogEntry[] {
  const { logEdition: edition, indexes } = contents;
  let log: HeldLog = held?.edition === edition ? held : { edition, entries: new Map(), bytes: 0 };
  const missing = indexes.filter((index) => !log.entries.has(index));
  if (log !== held || missing.length > 0) {
    const fresh = entriesOf(region, contents.entries, missing);
    const frames = fresh.flatMap((entry) => (entry.kind === "insert" ? entry.frames : []));
    const entries = new Map(log.entries);
    for (const entry of fresh) entries.set(entry.index, entry);
    log = {
      edition,
      entries,
      bytes:
        log.bytes +
        decodedSize(
          frameBytesOf(fresh),
          frames.map(({ header }) => header),
        ),
    };
    scanCache.data.set(logKeyOf(region), log, log.bytes);
  }
  return indexes.map((index) => log.entries.get(index) as LogEntry);
}

/** The regions of one query. */
export class QueriedRegions {
  readonly context: ScanContext;
  readonly #env: Env;
  #isClosed = false;
  /** The part of the query's memory for pages that each region has. */
  #share = 1;
  /** For the unflushed log. A region flushes what does not fit. */
  readonly #grant = isolateMemory.grant("optional").keepAlive();

  constructor(env: Env) {
    this.#env = env;
    this.context = new ScanContext(env.FILES, scanCache);
  }

  /** In the order asked. Null for a region whose database is gone. */
  async open(queries: readonly RegionQuery[]): Promise<(RegionSource | null)[]> {
    this.#share = Math.min(this.#share, 1 / queries.length);
    const free = Math.max(SMALL_LOG_BYTES, FREE_LOG_BYTES / queries.length);
    const answers = await Promise.all(queries.map((query) => this.#ask(query, free)));
    const sources = answers.map((answer) => (typeof answer === "number" ? null : answer));
    const large = answers
      .flatMap((answer, at) => (typeof answer === "number" ? { at, logBytes: answer } : []))
      .sort((a, b) => a.logBytes - b.logBytes);
    // The smallest logs get the room, so that the files which are made instead are worth having.
    await mapFewAtOnce(large, async ({ at, logBytes }) => {
      sources[at] = await this.#askAgain(queries[at], logBytes, free);
    });
    return sources;
  }

  /** Gives the room for its log to other queries. */
  close(): void {
    this.#isClosed = true;
    this.#grant.release();
  }

  #resizeBy(growth: number): boolean {
    const bytes = this.#grant.bytes + growth;
    return !this.#isClosed && bytes <= QUERY_LOG_BYTES_MAX && this.#grant.tryResize(bytes);
  }

  async #askAgain(
    query: RegionQuery,
    logBytes: number,
    free: number,
  ): Promise<RegionSource | null> {
    let needed = logBytes;
    for (let attempt = 1; attempt < ATTEMPTS_MAX; attempt++) {
      const room = Math.ceil(needed * LOG_GROWTH);
      const hasRoom = this.#resizeBy(room);
      if (!hasRoom) await regionAt(this.#env, query.region).flush(query.region);
      const answer = await this.#ask(query, hasRoom ? room : free);
      if (typeof answer !== "number") return answer;
      if (hasRoom) this.#resizeBy(-room);
      needed = answer;
    }
    return this.#askForAll(query);
  }

  /** Waits for room for the most that a region leaves unflushed, and keeps what it then needs of that. */
  async #askForAll(query: RegionQuery): Promise<RegionSource | null> {
    const { reads } = this.context;
    const room = isolateMemory.grant("query").keepAlive();
    if (!(await room.awaitResize(UNFLUSHED_BYTES_HIGH))) refuseForMemory("This query");
    try {
      const before = reads.logBytes;
      const source = (await this.#ask(query, undefined)) as RegionSource | null;
      room.release();
      if (!this.#isClosed) this.#grant.force(this.#grant.bytes + reads.logBytes - before);
      return source;
    } finally {
      room.release();
    }
  }

  /** Gives the size of the log that the query needs, if that is more than `logBytesMax`. */
  async #ask(
    { region, ...request }: RegionQuery,
    logBytesMax: number | undefined,
  ): Promise<RegionSource | number | null> {
    const key = JSON.stringify([region.id, request.tags ? null : request.table]);
    const share = this.#share;
    let held = scanCache.lists.get(key) as Held | undefined;
    const log = scanCache.data.get(logKeyOf(region)) as HeldLog | undefined;
    const snapshot: Snapshot | null = await regionAt(this.#env, region).snapshot(region, {
      ...request,
      held: held?.edition,
      heldLog: log && { edition: log.edition, indexes: [...log.entries.keys()] },
      logBytesMax,
      // Those that have some tags are not kept for the next query.
      firstDevices: pageDevices(request.tags ? share / 4 : share, true),
      filesMax: Math.min(LISTED_FILES_PER_REGION, Math.floor(share * LISTED_FILES)),
    });
    if (!snapshot) return null;
    const { contents, logBytes } = snapshot;
    if (!contents) return logBytes;
    if (contents.files) {
      const devices = request.tags ? null : contents.devices;
      held = { ...contents.files, edition: contents.edition, devices };
      scanCache.lists.set(key, held, sizeOf(held));
    }
    const { manifest, database, devices } = held as Held;
    const { context } = this;
    context.reads.regions++;
    const unflushed = unflushedOf(region, contents, log);
    context.cachedBytes += logBytes;
    context.reads.logBytes += frameBytesOf(unflushed);
    return sourceOf(
      this.#env,
      { region, regionCount: request.regionCount },
      {
        manifest,
        database,
        unflushed,
        context,
        share,
        ...keptPages(pagesOf(this.#env, region), contents.edition, contents.devices ?? devices),
      },
    );
  }
}
