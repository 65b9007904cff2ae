/** The pieces of which IoTDB's internal formats are made. Numbers are big-endian. */

import type { SeriesSchema } from "../../../core/catalog/schema.ts";
import { fail } from "../../../core/errors.ts";
import { canonicalPattern } from "../../../core/pattern/path-pattern.ts";
import type { DataType } from "../../../core/tablet.ts";
import { compressionOf, encodingOf } from "../../tsfile/codes.ts";
import { RequestReader } from "../buffers.ts";
import { dataTypeOf } from "../values.ts";

const NULL_LENGTH = -1;
const MEASUREMENT_PATH = 0;
/** Far deeper than any path or condition, and far from the end of the stack. */
export const DEPTH_MAX = 200;

export type Pairs = Record<string, string>;

export function unsupported(what: string, remedy: string): never {
  fail("NOT_SUPPORTED", `The pipe sent ${what}, which Headrace cannot apply. ${remedy}.`);
}

export class PipeReader extends RequestReader {
  i16(): number {
    return this.view.getInt16(this.take(2));
  }

  flag(): boolean {
    return this.u8() === 1;
  }

  /** Every item takes at least a byte, so a count that lies allocates nothing. */
  count(count = this.i32()): number {
    if (count < 0) this.refuse("holds a negative count");
    return count <= this.remaining ? count : this.refuse("is cut short");
  }

  items<T>(item: () => T): T[] {
    return this.list(this.count(), item);
  }

  binary(): Uint8Array {
    return this.bytes(this.i32());
  }

  /** The next length and bytes as a record of their own. */
  nested(): PipeReader {
    return new PipeReader(this.binary(), this.what);
  }

  textOrNull(): string | null {
    if (this.i32() === NULL_LENGTH) return null;
    this.at -= 4;
    return this.text();
  }

  varTextOrNull(): string | null {
    const start = this.at;
    if (this.svarint() === NULL_LENGTH) return null;
    this.at = start;
    return this.varText();
  }

  /** Java's map, in which the whole and each value may be null. */
  entries(): [string, string | null][] {
    const count = this.i32();
    if (count === NULL_LENGTH) return [];
    return this.list(this.count(count), () => [this.text(), this.textOrNull()]);
  }

  /** Without the null values. */
  pairs(): Pairs {
    return Object.fromEntries(
      this.entries().filter((entry): entry is [string, string] => entry[1] !== null),
    );
  }

  type(): DataType {
    return dataTypeOf(this.u8());
  }

  /** A name, a type, an encoding and a compression. */
  series(): SeriesSchema {
    return {
      name: this.text(),
      type: this.type(),
      encoding: encodingOf(this.u8()),
      compression: compressionOf(this.u8()),
    };
  }

  /** Java's MeasurementSchema: a series, and properties that have no effect here. */
  measurement(): SeriesSchema {
    const series = this.series();
    this.entries();
    return series;
  }

  /** A path or a pattern, of whose several spellings only the nodes count. */
  path(): string {
    const kind = this.u8();
    if (this.flag()) this.text();
    if (this.flag()) this.list(this.count(this.uvarint()), () => this.varTextOrNull());
    if (this.flag()) this.text();
    const nodes = this.items(() => this.text());
    if (kind === MEASUREMENT_PATH) {
      if (this.flag()) {
        this.u8();
        this.measurement();
      }
      if (this.flag()) this.entries();
      this.u8();
      this.textOrNull();
    }
    return canonicalPattern(nodes.join("."));
  }

  /** What ends every plan node: its id, and the number of its children. */
  endOfNode(): void {
    this.text();
    if (this.i32() !== 0) this.refuse("holds a plan with children");
  }

  /** Bytes that are left over mean that a release has changed the layout, and all was misread. */
  end(): void {
    if (this.remaining > 0) this.refuse("is longer than its contents");
  }
}
