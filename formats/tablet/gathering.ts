import { COLUMNS_MAX } from "../../core/limits.ts";
import type { DataType } from "../../core/tablet.ts";

/** Rows with different measurements share a tablet only while it has at most this many slots a cell. */
const SLOTS_PER_CELL_MAX = 4;
/** Below this many slots, a tablet's header costs more than its nulls. */
const FREE_SLOTS = 64;

/** Consecutive rows of one device, on their way to being one tablet. */
export class RowGathering {
  readonly device: string;
  /** The request's row for each of the tablet's. */
  readonly rows: number[] = [];
  readonly types = new Map<string, DataType>();
  #cells = 0;
  #names: readonly string[] | null = null;
  #nameTypes: readonly DataType[] | null = null;

  constructor(device: string) {
    this.device = device;
  }

  /** Takes the row, unless it would give a column a second type or leave the tablet mostly null. */
  add(row: number, names: readonly string[], types: readonly DataType[]): boolean {
    const isRepeat = names === this.#names && types === this.#nameTypes;
    let columns = this.types.size;
    for (let at = 0; !isRepeat && at < names.length; at++) {
      const known = this.types.get(names[at]);
      if (known === undefined) columns++;
      else if (known !== types[at]) return false;
    }
    const slotsMax = SLOTS_PER_CELL_MAX * (this.#cells + names.length) + FREE_SLOTS;
    if (
      this.rows.length > 0 &&
      (columns > COLUMNS_MAX || columns * (this.rows.length + 1) > slotsMax)
    ) {
      return false;
    }
    for (let at = 0; !isRepeat && at < names.length; at++) this.types.set(names[at], types[at]);
    this.#names = names;
    this.#nameTypes = types;
    this.#cells += names.length;
    this.rows.push(row);
    return true;
  }
}
