/** What Explore needs of a tree database or of a table, so that its page knows neither dialect. */
import type { Cell, DataType } from "../../../clients/typescript/index.ts";
import type { Model } from "../../../core/tablet.ts";
import type { Precision, TimeRange } from "../../../core/time.ts";
import type { Ask } from "../sql/run.ts";

export const PAGE_ITEMS = 50;

export interface Search {
  readonly text: string;
  /** From 1. */
  readonly page: number;
}

export interface Found<Item> {
  readonly items: Item[];
  readonly hasMore: boolean;
}

export interface Series {
  readonly name: string;
  readonly type: DataType;
}

/**
 * A device is named by text that can stand in an address. Devices and series may come from one, so
 * a source checks or quotes each before it goes into a statement.
 */
export interface Source {
  readonly dialect: Model;
  /** Tells it from any other, in the keys of what is loaded. */
  readonly id: string;
  labelOf(device: string): string;
  devices(ask: Ask, search: Search): Promise<Found<string>>;
  countDevices(ask: Ask, text: string): Promise<bigint>;
  series(ask: Ask, device: string, search: Search): Promise<Found<Series>>;
  /** Null if the device has no such series. */
  typeOf(ask: Ask, device: string, name: string): Promise<DataType | null>;
  /** One row: the first and the last time of each series. */
  extentSql(device: string, names: readonly string[]): string;
  /** Rows of time and value, the latest first. */
  pointsSql(device: string, name: string, range: TimeRange, limit: number): string;
  /** Rows of a window's start, and the count, mean, least and greatest of its values. */
  windowsSql(
    device: string,
    name: string,
    range: TimeRange,
    width: `${bigint}${Precision}`,
  ): string;
}

/** One more than a page, which tells whether there is a next. `ahead` items come before the listing. */
export function pageClause({ page }: Search, ahead = 0): string {
  return `LIMIT ${PAGE_ITEMS + 1} OFFSET ${(page - 1) * PAGE_ITEMS - ahead}`;
}

export function foundOf<Item>(rows: readonly Cell[][], itemOf: (row: Cell[]) => Item): Found<Item> {
  return { items: rows.slice(0, PAGE_ITEMS).map(itemOf), hasMore: rows.length > PAGE_ITEMS };
}

export function timeCondition({ start, end }: TimeRange): string {
  return `time >= ${start} AND time <= ${end}`;
}
