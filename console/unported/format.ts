import type { Cell, DataType } from "../../clients/typescript/index.ts";
import { formatInstant } from "../../core/calendar.ts";
import type { Precision } from "../../core/time.ts";
import type { Attributes } from "./api.ts";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const BLOB_BYTES_SHOWN = 64;

export function compact(count: number): string {
  return COMPACT.format(count);
}

export function plural(count: number, noun: string): string {
  return `${compact(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function bytes(count: number): string {
  const power = Math.floor(Math.log2(Math.max(count, 1)) / 10);
  return `${(count / 1024 ** power).toFixed(power > 0 ? 1 : 0)} ${BYTE_UNITS[power]}`;
}

export function moment(epochMs: number): string {
  return new Date(epochMs).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
}

export function sum<T>(items: readonly T[], of: (item: T) => number): number {
  return items.reduce((total, item) => total + of(item), 0);
}

export function cellText(cell: Cell, type: DataType, precision: Precision): string {
  if (type === "TIMESTAMP" && typeof cell === "bigint") return formatInstant(cell, precision);
  if (!(cell instanceof Uint8Array)) return String(cell);
  const shown = cell.subarray(0, BLOB_BYTES_SHOWN);
  const hex = Array.from(shown, (byte) => byte.toString(16).padStart(2, "0")).join("");
  return `0x${hex}${cell.length > shown.length ? "…" : ""}`;
}

export function sinkOf(sink: Attributes): string {
  return sink.sink ?? sink.connector ?? "iotdb-thrift-sink";
}

/** Leaves out what the service sets by itself. */
export function ownEntries(attributes: Attributes): [string, string][] {
  return Object.entries(attributes).filter(([key]) => !key.startsWith("__system."));
}
