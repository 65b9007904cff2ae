import { READ_BYTES_MAX } from "../../core/limits.ts";
import { joinRanges } from "../../core/rows.ts";
import { firstWhere } from "../../core/search.ts";
import type { TabletHeader } from "../../core/tablet.ts";
import { overlaps, TIME_MAX, TIME_MIN, type TimeRange } from "../../core/time.ts";
import { decodedSize, headersOfEntry, sizeOfEntry } from "../../formats/log-entry.ts";
import { joinBytes } from "../../formats/text/pieces.ts";
import type { Snapshot, SnapshotRequest } from "../../rpc/region.ts";
import { hashText } from "../../storage/files/watermarks.ts";
import type { RegionContents } from "./conflict-check.ts";

/** What tells, without reading it again, whether a query needs an entry. */
interface Outline {
  readonly index: number;
  /** In memory, once decoded. */
  readonly bytes: number;
  readonly range: TimeRange;
  /** The hashes of its tables and tree devices, in order. A chance match costs a query only time. */
  readonly targets: readonly number[];
  /** Attributes belong to a device, whatever the time of the row that brought them. */
  readonly setsAttributes: boolean;
}

/** A number this small is no object of its own in an array. */
const hashOf = (target: string): number => hashText(target) >>> 2;
const targetOf = (header: TabletHeader): string =>
  header.model === "table" ? header.table : header.device;

/** It goes through whichever has fewer. */
function meets(sorted: readonly number[], wanted: ReadonlySet<number>): boolean {
  if (sorted.length <= wanted.size) return sorted.some((hash) => wanted.has(hash));
  for (const hash of wanted) {
    if (sorted[firstWhere(0, sorted.length - 1, (at) => sorted[at] >= hash)] === hash) return true;
  }
  return false;
}

function outlineOf(index: number, entry: Uint8Array): Outline {
  const headers = headersOfEntry(entry);
  return {
    index,
    bytes: decodedSize(sizeOfEntry(entry), headers),
    range: headers.map(({ range }) => range).reduce(joinRanges, { start: TIME_MAX, end: TIME_MIN }),
    targets: [...new Set(headers.map((header) => hashOf(targetOf(header))))].sort((a, b) => a - b),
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
    const { files, database } = this.#state;
    const { table, tags, firstDevices, range, held, heldLog } = request;
    const names = table === undefined ? request.paths : [table];
    const targets = names && new Set(names.map(hashOf));
    const needed = this.#unflushed().filter(
      (entry) =>
        (targets ? meets(entry.targets, targets) : entry.targets.length > 0) &&
        (entry.setsAttributes || overlaps(entry.range, range)),
    );
    const logBytes = needed.reduce((sum, { bytes }) => sum + bytes, 0);
    if (logBytes > (request.logBytesMax ?? logBytes)) return { logBytes, contents: null };

    this.#life ??= crypto.randomUUID();
    const logEdition = `${this.#life}/${files.flushedIndex}`;
    const indexes = needed.map(({ index }) => index);
    const had = new Set(heldLog?.edition === logEdition ? heldLog.indexes : []);
    const edition = `${this.#life}/${files.revision}/${database.version}`;
    const isHeld = edition === held;
    const sendsDevices = table !== undefined && (tags !== undefined || !isHeld);
    return {
      logBytes,
      contents: {
        edition,
        files: isHeld ? null : { manifest: files.manifest(request.filesMax), database },
        devices: sendsDevices
          ? files.devices({ table, tags, from: "", limit: firstDevices })
          : null,
        logEdition,
        indexes,
        entries: this.#read(indexes.filter((index) => !had.has(index))),
      },
    };
  }

  #read(indexes: readonly number[]): Uint8Array {
    const runs: Uint8Array[][] = [];
    for (let first = 0, last = 0; first < indexes.length; first = ++last) {
      while (indexes[last + 1] === indexes[last] + 1) last++;
      runs.push(this.#state.log.readStored(indexes[first], indexes[last]));
    }
    return joinBytes(runs.flat());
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
