import { covers, loadRange, overlaps, type TimeRange } from "../../core/time.ts";
import {
  type FileKey,
  type FilePage,
  type FileQuery,
  type FileRecord,
  type Manifest,
  mayHoldTable,
  PAGE_FILES_MAX,
  positionOf,
} from "../files/manifest.ts";
import type { Candidate, FileList } from "./stretches.ts";

export interface PagedFiles {
  readonly manifest: Manifest;
  /** It is asked only when the manifest does not list the files. */
  filePage(query: FileQuery): Promise<FilePage>;
  readonly share?: number;
}

export interface ListedFile extends Candidate {
  readonly record: FileRecord;
}

type List = FileList<ListedFile>;

/** A last value or a `LIMIT` seldom needs more. */
const FIRST_PAGE_FILES = 32;
const PAGE_GROWTH = 4;
/** What a reader keeps of its regions' lists for its next device. The rest is asked for again. */
const KEPT_FILES = 4096;

const listed = (record: FileRecord): ListedFile => ({
  record,
  precedence: positionOf(record),
  range: loadRange(record.range),
});

/** A list that an isolate keeps is sorted once, and not for each query. */
const sorted = new WeakMap<readonly FileRecord[], ListedFile[][]>();

function inBothOrders(records: readonly FileRecord[]): ListedFile[][] {
  let orders = sorted.get(records);
  if (!orders) {
    const files = records.map(listed);
    orders = [
      files.toSorted((a, b) => Number(a.range.start - b.range.start)),
      files.toSorted((a, b) => Number(b.range.end - a.range.end)),
    ];
    sorted.set(records, orders);
  }
  return orders;
}

/** The files that the scans of one table or tree may need, in the order in which they come to them. */
export class Timeline {
  readonly #region: PagedFiles;
  readonly #table: string | undefined;
  readonly #range: TimeRange;
  readonly #onFiles: (count: number) => void;
  /** Ascending and descending. */
  readonly #lists: readonly List[];
  /** Those of the last scan that asked for less than `range`. The next mostly asks for the same. */
  #narrower: { readonly key: string; readonly list: List } | undefined;

  /** `onFiles` is told how many files a scan may hold open. */
  constructor(
    region: PagedFiles,
    table: string | null,
    range: TimeRange,
    onFiles: (count: number) => void,
  ) {
    this.#region = region;
    this.#table = table ?? undefined;
    this.#range = range;
    this.#onFiles = onFiles;
    const { files } = region.manifest;
    const matters = (file: ListedFile): boolean =>
      overlaps(file.range, range) && (table === null || mayHoldTable(file.record, table));
    this.#lists = files
      ? inBothOrders(files).map((all) => ({ files: all.filter(matters) }))
      : [this.#paged(range, false), this.#paged(range, true)];
    onFiles(this.#lists[0].files.length);
  }

  /** It has all that overlap `range`, and perhaps others. */
  within(range: TimeRange, descending: boolean): List {
    const all = this.#lists[Number(descending)];
    const { more } = all;
    if (!more || covers(range, this.#range)) return all;
    const key = [range.start, range.end, descending].join();
    if (this.#narrower?.key !== key) this.#narrower = { key, list: this.#paged(range, descending) };
    const { list } = this.#narrower;
    // When the wider list is short, it serves every device with no further call.
    return { files: [], more: () => more().then((first) => (first.more ? list : first)) };
  }

  #paged(range: TimeRange, descending: boolean): List {
    const { manifest, share = 1 } = this.#region;
    const order = descending ? "end" : "start";
    const query = { edition: manifest.edition, order, range, table: this.#table } as const;
    const most = Math.max(FIRST_PAGE_FILES, Math.floor(share * PAGE_FILES_MAX));
    const pageAfter = (after: FileKey | null, limit: number, before: number): List["more"] => {
      const get = async (): Promise<List> => {
        const { files, next } = await this.#region.filePage({ ...query, after, limit });
        const count = before + files.length;
        this.#onFiles(Math.min(count, share * KEPT_FILES + limit));
        const more = next && pageAfter(next, Math.min(most, PAGE_GROWTH * limit), count);
        return { files: files.map(listed), more: more ?? undefined };
      };
      let kept: Promise<List> | undefined;
      return before < share * KEPT_FILES ? () => (kept ??= get()) : get;
    };
    return { files: [], more: pageAfter(null, FIRST_PAGE_FILES, 0) };
  }
}
