import { assert } from "../../core/errors.ts";
import type { TabletFrame } from "../../core/log-entry.ts";
import {
  type Column,
  countValues,
  type Tablet,
  type TabletHeader,
  timeRangeOf,
} from "../../core/tablet.ts";
import { utf8Length, writeUtf8 } from "../utf8.ts";
import {
  AT,
  CATEGORY_CODES,
  DESCRIPTOR_BYTES,
  KIND,
  MAGIC,
  padded,
  SLOT_BYTES,
  TYPE_CODES,
  VERSION,
} from "./layout.ts";

function namesOf(tablet: Tablet): string[] {
  const names = tablet.model === "tree" ? [tablet.device] : [tablet.database, tablet.table];
  for (const column of tablet.columns) names.push(column.name);
  return names;
}

function headerSize(tablet: Tablet): number {
  let size = AT.descriptors + DESCRIPTOR_BYTES * tablet.columns.length;
  for (const name of namesOf(tablet)) size += 2 + utf8Length(name);
  return padded(size);
}

function columnSize({ type, values, nulls }: Column, start: number, end: number): number {
  const rows = end - start;
  const size =
    padded(rows * SLOT_BYTES[type]) + (nulls?.subarray(start, end).includes(1) ? padded(rows) : 0);
  if (!Array.isArray(values)) return size;
  let content = 0;
  for (let row = start; row < end; row++) {
    const value = values[row];
    if (!nulls?.[row]) content += typeof value === "string" ? utf8Length(value) : value.length;
  }
  return size + padded(content);
}

/** The exact size of the frame that holds rows `start` up to but not including `end`. */
export function frameSize(tablet: Tablet, start: number, end: number): number {
  let size = headerSize(tablet) + 8 * (end - start);
  for (const column of tablet.columns) size += columnSize(column, start, end);
  return size;
}

/** Fills a frame section by section. It makes each kind of view once, which one-row tablets feel. */
class FrameWriter {
  readonly bytes: Uint8Array;
  readonly view: DataView;
  at = 0;
  #int32: Int32Array | undefined;
  #int64: BigInt64Array | undefined;
  #float32: Float32Array | undefined;
  #float64: Float64Array | undefined;

  /** `bytes` are zeros, at the start of their buffer. */
  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }

  name(name: string): void {
    const end = writeUtf8(this.bytes, this.at + 2, name);
    assert(end - this.at - 2 <= 0xffff, "a checked name fits its length field");
    this.view.setUint16(this.at, end - this.at - 2, true);
    this.at = end;
  }

  fixed(values: Exclude<Column["values"], unknown[]>, nulls: Uint8Array | null): void {
    const { at, bytes } = this;
    if (values instanceof Float64Array) {
      this.#float64 ??= new Float64Array(bytes.buffer);
      this.#float64.set(values, at / 8);
    } else if (values instanceof BigInt64Array) {
      this.#int64 ??= new BigInt64Array(bytes.buffer);
      this.#int64.set(values, at / 8);
    } else if (values instanceof Float32Array) {
      this.#float32 ??= new Float32Array(bytes.buffer);
      this.#float32.set(values, at / 4);
    } else if (values instanceof Int32Array) {
      this.#int32 ??= new Int32Array(bytes.buffer);
      this.#int32.set(values, at / 4);
    } else bytes.set(values, at);
    const width = values.BYTES_PER_ELEMENT;
    // A null's slot may still hold a value that was deleted or filtered out, which must not travel.
    for (let row = 0; nulls && row < nulls.length; row++) {
      if (nulls[row]) for (let byte = 0; byte < width; byte++) bytes[at + row * width + byte] = 0;
    }
    this.at += padded(values.length * width);
  }

  variable(values: string[] | Uint8Array[], nulls: Uint8Array | null): void {
    const content = this.at + padded(4 * values.length);
    let end = content;
    for (let row = 0; row < values.length; row++) {
      const value = nulls?.[row] ? "" : values[row];
      if (typeof value === "string") end = writeUtf8(this.bytes, end, value);
      else {
        this.bytes.set(value, end);
        end += value.length;
      }
      this.view.setUint32(this.at + 4 * row, end - content, true);
    }
    this.at = padded(end);
  }
}

/** Equal tablets give equal bytes. */
export function writeFrame(tablet: Tablet, room?: (size: number) => Uint8Array): TabletFrame {
  const rowCount = tablet.timestamps.length;
  const size = frameSize(tablet, 0, rowCount);
  const writer = new FrameWriter(room?.(size) ?? new Uint8Array(size));
  const { bytes, view } = writer;

  writer.at = AT.descriptors + DESCRIPTOR_BYTES * tablet.columns.length;
  for (const name of namesOf(tablet)) writer.name(name);
  writer.at = padded(writer.at);
  view.setUint32(AT.headerBytes, writer.at, true);
  writer.fixed(tablet.timestamps, null);

  let points = 0;
  const columns = tablet.columns.map((column, index) => {
    const { name, type, category, values } = column;
    assert(values.length === rowCount, "a column has a slot for every row");
    const present = countValues(column);
    const nulls = present < rowCount ? column.nulls : null;
    if (category === "FIELD") points += present;
    const descriptor = AT.descriptors + DESCRIPTOR_BYTES * index;
    bytes[descriptor] = TYPE_CODES[type];
    bytes[descriptor + 1] = CATEGORY_CODES[category];
    bytes[descriptor + 2] = nulls ? 1 : 0;
    if (nulls) writer.fixed(nulls, null);
    if (Array.isArray(values)) writer.variable(values, nulls);
    else writer.fixed(values, nulls);
    return { name, type, category };
  });
  assert(writer.at === bytes.length, "a frame is as long as was reckoned");

  const range = timeRangeOf(tablet.timestamps);
  view.setUint16(AT.magic, MAGIC, true);
  bytes[AT.version] = VERSION;
  bytes[AT.kind] = KIND[tablet.model === "tree" && tablet.aligned ? "alignedTree" : tablet.model];
  view.setUint32(AT.frameBytes, bytes.length, true);
  view.setUint32(AT.rows, rowCount, true);
  view.setUint32(AT.points, points, true);
  view.setUint32(AT.columns, columns.length, true);
  view.setBigInt64(AT.start, range.start, true);
  view.setBigInt64(AT.end, range.end, true);
  const header: TabletHeader =
    tablet.model === "tree"
      ? {
          model: "tree",
          device: tablet.device,
          aligned: tablet.aligned,
          columns,
          rowCount,
          points,
          range,
        }
      : {
          model: "table",
          database: tablet.database,
          table: tablet.table,
          columns,
          rowCount,
          points,
          range,
        };
  if (!tablet.stamps) return { header, bytes };
  const own = tablet.columns.map((column) => column.stamps);
  return {
    header,
    bytes,
    stamps: { rows: tablet.stamps, columns: own.some(Boolean) ? own : undefined },
  };
}
