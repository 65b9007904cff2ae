import { READ_BYTES_MAX } from "../../core/limits.ts";
import { joinRanges } from "../../core/rows.ts";
import type { TabletHeader } from "../../core/tablet.ts";
import { overlaps, TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";
import { headersOfEntry, sizeOfEntry } from "../../formats/log-entry.ts";
import { joinBytes } from "../../formats/text/pieces.ts";
import type { Snapshot, SnapshotRequest } from "../../rpc/region.ts";
import { hashText } from "../../storage/files/watermarks.ts";
import type { RegionContents } from "./conflict-check.ts";

/** What tells, without reading it again, whether a query needs an entry. */
interface Outline {
  readonly index: number;
  /** Once unpacked. */
  readonly bytes: number;
  readonly range: TimeRange;
  /** The hashes of its tables and tree devices. A chance match costs a query only time. */
  readonly targets: readonly number[];
  /** Attributes belong to a device, whatever the time of the row that brought them. */
  readonly setsAttributes: boolean;
}

/** A number this small is no object of its own in an array. */
const hashOf = (target: string): number => hashText(target) >>> 2;
const targetOf = (header: TabletHeader): string =>
  header.model === "table" ? header.table : header.device;

function outlineOf(index: number, entry: Uint8Array): Outline {
  const headers = headersOfEntry(entry);
  return {
    index,
    bytes: sizeOfEntry(entry),
    range: headers.map(({ range }) => range).reduce(joinRanges, { start: TIME_MAX, end: TIME_MIN }),
    targets: [...new Set(headers.map((header) => hashOf(targetOf(header))))],
    setsAttributes: headers.some(({ columns }) =>
      columns.some((it) => it.category === "ATTRIBUTE"),
    ),
  };
}

/**
 * Gives queries one moment of the region. It reads each unflushed entry's headers once, and hands on
 * the entries that a query may need as they are stored: the caller unpacks them.
 */
export class Snapshots {
  readonly #state: RegionContents;
  /** Revisions count from the object's start, and a region that was put back repeats its indexes. */
  #life: string | undefined;
  /** Of unflushed entries, with no gap. */
  #outlines: Outline[] = [];

  constructor(state: RegionContents) {
    this.#state = state;
  }

  take(request: SnapshotRequest): Snapshot {
    const { files, database, log } = this.#state;
    const { table, devices, range, held } = request;
    const names = table === undefined ? request.paths : [table];
    const targets = names && new Set(names.map(hashOf));
    const needed = this.#unflushed().filter(
      (entry) =>
        entry.targets.some((target) => targets?.has(target) ?? true) &&
        (entry.setsAttributes || overlaps(entry.range, range)),
    );
    const logBytes = needed.reduce((sum, { bytes }) => sum + bytes, 0);
    if (logBytes > (request.logBytesMax ?? logBytes)) return { logBytes, contents: null };

    const entries: Uint8Array[] = [];
    for (let first = 0, last = 0; first < needed.length; first = ++last) {
      while (needed[last + 1]?.index === needed[last].index + 1) last++;
      for (const entry of log.readStored(needed[first].index, needed[last].index))
        entries.push(entry);
    }
    this.#life ??= crypto.randomUUID();
    const edition = `${this.#life}/${files.revision}/${database.version}`;
    const isHeld = edition === held;
    const sendsDevices = table !== undefined && (devices !== undefined || !isHeld);
    return {
      logBytes,
      contents: {
        edition,
        files: isHeld ? null : { manifest: files.manifest(), database },
        devices: sendsDevices ? files.attributes(table, devices ?? null) : null,
        indexes: needed.map(({ index }) => index),
        entries: joinBytes(entries),
      },
    };
  }

  #unflushed(): readonly Outline[] {
    const { files, log } = this.#state;
    const first = files.flushedIndex + 1;
    if (this.#outlines[0]?.index < first) {
      this.#outlines = this.#outlines.filter(({ index }) => index >= first);
    }
    for (let next = first + this.#outlines.length; next <= log.lastIndex; ) {
      for (const entry of log.readStored(next, log.endOfFlush(next, READ_BYTES_MAX))) {
        this.#outlines.push(outlineOf(next++, entry));
      }
    }
    return this.#outlines;
  }
}
