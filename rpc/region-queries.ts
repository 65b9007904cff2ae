/**
 * How a query opens regions. Each answers in one call with its moment: its files, its devices
 * and the unflushed entries that the query may need, less whatever this isolate holds already.
 */

import { KIB, MIB, QUERY_LOG_BYTES_MAX } from "../core/limits.ts";
import type { LogEntry } from "../core/log-entry.ts";
import type { RegionRef } from "../core/region.ts";
import type { TabletHeader } from "../core/tablet.ts";
import { decodeDeviceList } from "../formats/device-list.ts";
import { decodedSize } from "../formats/log-entry.ts";
import { isolateMemory } from "../platform/budget.ts";
import type { Env } from "../platform/env.ts";
import { ScanCache } from "../storage/scan/cache.ts";
import { mapFewAtOnce } from "../storage/scan/device-walk.ts";
import type { RegionSource } from "../storage/scan/region-source.ts";
import { ScanContext } from "../storage/scan/scan-context.ts";
import {
  type Files,
  regionAt,
  type Snapshot,
  type SnapshotContents,
  type SnapshotRequest,
} from "./region.ts";
import { entriesOf, sourceOf } from "./region-data.ts";

/** What a query may hold over all its regions without asking for room. */
const FREE_LOG_BYTES = MIB;
/** Less than this is not worth a file, and comes to little even over all regions. */
const SMALL_LOG_BYTES = 16 * KIB;
/** For what a region takes between two calls. */
const LOG_GROWTH = 1.125;
/** A region that is written to faster than it is flushed and asked is then taken as it is. */
const ATTEMPTS_MAX = 3;
/** About the memory of a file's record, beside its checksums. */
const FILE_BYTES = 900;

const scanCache = new ScanCache({ leaseMs: Number.POSITIVE_INFINITY });

export interface RegionQuery extends Omit<SnapshotRequest, "held" | "heldLog" | "logBytesMax"> {
  readonly region: RegionRef;
}

/** What a region has sent, which stands for as long as its edition does. */
interface Held extends Files {
  readonly edition: string;
  readonly devices: string;
}

function sizeOf({ manifest, database, devices }: Held): number {
  let bytes = 2 * (JSON.stringify([database, manifest.tombstones]).length + devices.length);
  for (const { checksums } of manifest.files) bytes += FILE_BYTES + checksums.length;
  return bytes;
}

/** The unflushed entries that a region has sent since its last flush, by index. */
interface HeldLog {
  readonly edition: string;
  readonly entries: ReadonlyMap<number, LogEntry>;
  readonly bytes: number;
}

const logKeyOf = (region: RegionRef): string => `log ${region.id}`;

function frameBytesOf(entries: readonly LogEntry[]): { bytes: number; headers: TabletHeader[] } {
  const frames = entries.flatMap((entry) => (entry.kind === "insert" ? entry.frames : []));
  const bytes = frames.reduce((sum, frame) => sum + frame.bytes.length, 0);
  return { bytes, headers: frames.map(({ header }) => header) };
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
    const { bytes, headers } = frameBytesOf(fresh);
    const entries = new Map(log.entries);
    for (const entry of fresh) entries.set(entry.index, entry);
    log = {
      edition,
      entries,
      bytes: log.bytes + decodedSize(bytes, headers),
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
  /** For the unflushed log. A region flushes what does not fit. */
  readonly #grant = isolateMemory.grant("optional").keepAlive();

  constructor(env: Env) {
    this.#env = env;
    this.context = new ScanContext(env.FILES, scanCache);
  }

  /** In the order asked. Null for a region whose database is gone. */
  async open(queries: readonly RegionQuery[]): Promise<(RegionSource | null)[]> {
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
    let answer: RegionSource | number | null = logBytes;
    for (let attempt = 1; typeof answer === "number"; attempt++) {
      const room: number = Math.ceil(answer * LOG_GROWTH);
      const hasRoom = this.#resizeBy(room);
      if (!hasRoom) await regionAt(this.#env, query.region).flush(query.region);
      answer = await this.#ask(query, attempt === ATTEMPTS_MAX ? undefined : hasRoom ? room : free);
      if (typeof answer === "number" && hasRoom) this.#resizeBy(-room);
    }
    return answer;
  }

  /** Gives the size of the log that the query needs, if that is more than `logBytesMax`. */
  async #ask(
    { region, ...request }: RegionQuery,
    logBytesMax: number | undefined,
  ): Promise<RegionSource | number | null> {
    const key = JSON.stringify([region.id, request.devices ? null : request.table]);
    let held = scanCache.lists.get(key) as Held | undefined;
    const log = scanCache.data.get(logKeyOf(region)) as HeldLog | undefined;
    const snapshot: Snapshot | null = await regionAt(this.#env, region).snapshot(region, {
      ...request,
      held: held?.edition,
      heldLog: log && { edition: log.edition, indexes: [...log.entries.keys()] },
      logBytesMax,
    });
    if (!snapshot) return null;
    const { contents, logBytes } = snapshot;
    if (!contents) return logBytes;
    if (contents.files) {
      const devices = (!request.devices && contents.devices) || "";
      held = { ...contents.files, edition: contents.edition, devices };
      scanCache.lists.set(key, held, sizeOf(held));
    }
    const { manifest, database, devices } = held as Held;
    const known = contents.devices ?? devices;
    const { context } = this;
    context.reads.regions++;
    const unflushed = unflushedOf(region, contents, log);
    context.cachedBytes += logBytes;
    context.reads.logBytes += frameBytesOf(unflushed).bytes;
    return sourceOf(this.#env, region, {
      manifest,
      database,
      unflushed,
      context,
      attributes: async () => decodeDeviceList(known),
    });
  }
}
