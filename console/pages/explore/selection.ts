/** What the address says of Explore, and the changes to it that go together. */
import { TIME_MAX, TIME_MIN, type TimeRange } from "../../../core/time.ts";
import type { Params } from "../../address.ts";
import { LINES_MAX } from "../../chart/lines.ts";
import type { Search } from "./source.ts";

export const DEVICES_MAX = LINES_MAX;
export const SERIES_MAX = 8;
/** Far past any listing, and within what OFFSET takes. */
const PAGE_MAX = 10_000_000;

/** The ranges that end now, by what the address calls them, in minutes. */
export const RECENT: ReadonlyMap<string, readonly [title: string, minutes: number]> = new Map([
  ["5m", ["Last 5 minutes", 5]],
  ["1h", ["Last hour", 60]],
  ["6h", ["Last 6 hours", 360]],
  ["1d", ["Last 24 hours", 1440]],
  ["7d", ["Last 7 days", 10_080]],
  ["30d", ["Last 30 days", 43_200]],
]);

export interface Selection {
  /** The first is the one whose series are listed. */
  readonly devices: readonly string[];
  /** Null until some are chosen. */
  readonly series: readonly string[] | null;
  /** With neither of these, the range is that of the data. */
  readonly last: string | null;
  readonly range: TimeRange | null;
}

/** What has no meaning in another database or table. */
export const NO_SELECTION: Params = {
  ...{ q: null, page: null, device: null, compare: null },
  ...{ series: null, "series.q": null, "series.page": null },
};

function listOf(json: string | null): string[] | null {
  try {
    const list: unknown = JSON.parse(json ?? "");
    return Array.isArray(list) ? list.filter((it) => typeof it === "string") : null;
  } catch {
    return null;
  }
}

/** An integer of 64 bits, or null. */
export function ticksIn(text: string | null): bigint | null {
  const ticks = /^-?\d{1,19}$/.test(text ?? "") ? BigInt(text as string) : null;
  return ticks !== null && ticks >= TIME_MIN && ticks <= TIME_MAX ? ticks : null;
}

export function selectionOf(params: URLSearchParams): Selection {
  const [device, last] = [params.get("device"), params.get("last")];
  const [start, end] = [ticksIn(params.get("from")), ticksIn(params.get("to"))];
  const series = listOf(params.get("series"));
  return {
    devices: device
      ? [...new Set([device, ...(listOf(params.get("compare")) ?? [])])].slice(0, DEVICES_MAX)
      : [],
    series: series && [...new Set(series)].slice(0, SERIES_MAX),
    last: RECENT.has(last ?? "") ? last : null,
    range: start !== null && end !== null && start < end ? { start, end } : null,
  };
}

/** `prefix` sets a second list's part of the address apart. */
export function searchOf(params: URLSearchParams, prefix = ""): Search {
  const page = Number.parseInt(params.get(`${prefix}page`) ?? "", 10) || 1;
  return {
    text: (params.get(`${prefix}q`) ?? "").trim(),
    page: Math.max(1, Math.min(page, PAGE_MAX)),
  };
}

export function devicesParams([device, ...others]: readonly string[]): Params {
  return { device, compare: others.length > 0 ? JSON.stringify(others) : null };
}

export function rangeParams(range: TimeRange | null, last: string | null = null): Params {
  return { from: range && String(range.start), to: range && String(range.end), last };
}

export function toggled(list: readonly string[], item: string): string[] {
  return list.includes(item) ? list.filter((it) => it !== item) : [...list, item];
}
