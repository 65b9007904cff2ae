import { allocateValues, type Column, type Rows, type Values } from "../../core/tablet.ts";
import { overlaps, type TimeRange } from "../../core/time.ts";
import { asDecimals, type Floats } from "../../formats/decimals.ts";
import { POWERS_OF_TEN } from "../../formats/json/decimal.ts";
import { type FieldChunk, fieldColumn } from "../../formats/tsfile/chunk-reader.ts";
import { concatValues, scatter } from "../../formats/tsfile/columns.ts";
import { isFloating } from "../../formats/tsfile/encodings/values.ts";
import { joinPages, joinSeries, type SeriesPoints } from "../../formats/tsfile/groups.ts";
import type { IndexedChunk } from "../../formats/tsfile/index-reader.ts";
import {
  contentsOfPage,
  type OwnPage,
  type PageContents,
  rowsOfPlaces,
  splitPages,
  timesOfPage,
  timesOfPlaces,
} from "../../formats/tsfile/own-pages.ts";
import type { Statistics } from "../../formats/tsfile/statistics.ts";

/** A page's object and the arrays in it, beside their contents. */
const PAGE_BYTES = 300;
const NO_PLACES = new Uint8Array(0);

/** Short decimals, as steps of their last digit up from the least. */
interface DecimalPage {
  readonly statistics?: Statistics;
  readonly places: Uint8Array;
  readonly factor: number;
  readonly least: number;
  readonly steps: Uint8Array | Uint16Array | Uint32Array;
}

function decimalSteps(values: Floats): Pick<DecimalPage, "factor" | "least" | "steps"> | null {
  const found = asDecimals(values);
  if (!found) return null;
  const { scaled } = found;
  let least = scaled[0];
  let most = least;
  for (let at = 1; at < scaled.length; at++) {
    const value = scaled[at];
    if (value < least) least = value;
    if (value > most) most = value;
  }
  for (let at = 0; at < scaled.length; at++) scaled[at] -= least;
  const Steps =
    most - least < 2 ** 8 ? Uint8Array : most - least < 2 ** 16 ? Uint16Array : Uint32Array;
  return { factor: POWERS_OF_TEN[found.decimals], least, steps: new Steps(scaled) };
}

function fillDecimals(values: Floats, { steps, least, factor }: DecimalPage): void {
  for (let at = 0; at < steps.length; at++) values[at] = (least + steps[at]) / factor;
}

const sizeOf = (page: OwnPage | DecimalPage): number =>
  PAGE_BYTES + ("stored" in page ? page.stored.length : page.steps.byteLength + page.places.length);

/**
 * A chunk in memory. GORILLA sees noise in the low bits of a short decimal, so a page of them is kept
 * as small integers once it has been decoded: a third of the size, and far quicker to read again.
 */
export class KeptChunk {
  /** In its file. */
  readonly storedBytes: number;
  bytes = 0;
  readonly #pages: (OwnPage | DecimalPage)[];

  /** `bytes` are the chunk. */
  constructor(bytes: Uint8Array, chunk: IndexedChunk) {
    this.storedBytes = bytes.length;
    this.#pages = splitPages(bytes, chunk);
    for (const page of this.#pages) this.bytes += sizeOf(page);
  }

  /** Those of each page. */
  statistics(chunk: IndexedChunk): Statistics[] {
    return this.#pages.map((page) => page.statistics ?? chunk.statistics);
  }

  times(at: number, count: number): BigInt64Array {
    return timesOfPage(this.#pages[at] as OwnPage, count);
  }

  /** `rowCount` is that of the page's time page, if it has one. Only a page that `stays` is shrunk. */
  contents(
    at: number,
    chunk: FieldChunk,
    stays: boolean,
    count: number,
    rowCount?: number,
  ): PageContents {
    const page = this.#pages[at];
    if ("steps" in page) {
      const values = allocateValues(chunk.type, count) as Floats;
      fillDecimals(values, page);
      return { places: page.places, values };
    }
    const contents = contentsOfPage(page, chunk.type, rowCount !== undefined, count);
    const found = stays && isFloating(contents.values) && decimalSteps(contents.values);
    if (found && found.steps.byteLength < 2 * page.stored.length) {
      const places = count === rowCount ? NO_PLACES : contents.places.slice();
      this.#pages[at] = { statistics: page.statistics, places, ...found };
      this.bytes += sizeOf(this.#pages[at]) - sizeOf(page);
    }
    return contents;
  }
}

/** A chunk's entry in the index, and its pages. */
export type Loaded<Chunk extends IndexedChunk = FieldChunk> = readonly [Chunk, KeptChunk];

function cellsOf(
  [chunk, kept]: Loaded,
  page: number,
  stays: boolean,
  count: number,
  rowCount: number,
): Column {
  const { type } = chunk;
  if (count === 0) {
    return fieldColumn(chunk, scatter(type, allocateValues(type, 0), new Int32Array(0), rowCount));
  }
  const { places, values } = kept.contents(page, chunk, stays, count, rowCount);
  if (count === rowCount) return fieldColumn(chunk, { values, nulls: null });
  return fieldColumn(chunk, scatter(type, values, rowsOfPlaces(places, count), rowCount));
}

/** The rows of those pages of an aligned group that reach into `range`. */
export function alignedRows(
  [time, keptTimes]: Loaded<IndexedChunk>,
  fields: readonly Loaded[],
  range: TimeRange,
  stays: boolean,
): Rows {
  const timePages = keptTimes.statistics(time);
  const pages = [...timePages.keys()].filter((page) => overlaps(timePages[page], range));
  const columns = fields.map((field) => {
    const own = field[1].statistics(field[0]);
    const cells = pages.map((page) =>
      cellsOf(field, page, stays, own[page].count, timePages[page].count),
    );
    return joinPages(field[0], cells);
  });
  const times = pages.map((page) => keptTimes.times(page, timePages[page].count));
  return { timestamps: concatValues("TIMESTAMP", times), columns };
}

/** The same for series that have times of their own. Rows outside `range` may lack values. */
export function unalignedRows(fields: readonly Loaded[], range: TimeRange, stays: boolean): Rows {
  const series = fields.map(([chunk, kept]): SeriesPoints => {
    const times: BigInt64Array[] = [];
    const values: Values[] = [];
    kept.statistics(chunk).forEach((statistics, page) => {
      if (!overlaps(statistics, range)) return;
      const contents = kept.contents(page, chunk, stays, statistics.count);
      times.push(timesOfPlaces(contents.places, statistics.count));
      values.push(contents.values);
    });
    return {
      chunk,
      times: concatValues("TIMESTAMP", times),
      values: concatValues(chunk.type, values),
    };
  });
  return joinSeries(series);
}
