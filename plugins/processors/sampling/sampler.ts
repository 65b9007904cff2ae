import type { AttributeReader } from "../../../core/attributes/reader.ts";
import { rowsByDevice, tagNames } from "../../../core/device-rows.ts";
import { toBase64Url } from "../../../core/opaque.ts";
import { hasValues } from "../../../core/rows.ts";
import { type Column, type DataType, filterRows, type Tablet } from "../../../core/tablet.ts";
import type { Precision } from "../../../core/time.ts";
import { DeviceStates, readMemoryLimit, type Scalar, type SeriesStates } from "../device-states.ts";
import type { Processor, ProcessorFactory } from "../processor.ts";

/** Decides which points of one series pass. The first always does. */
export interface Rule<State extends Scalar[]> {
  /** Whether a point that passes takes the rest of its row along. */
  readonly keepsWholeRows: boolean;
  start(time: bigint, value: Scalar, type: DataType): State;
  /** Updates `state`. `rowKept` tells whether an earlier column has let this row pass. */
  keeps(state: State, time: bigint, value: Scalar, type: DataType, rowKept: boolean): boolean;
}

/** A series that comes back with another type starts afresh. */
type Remembered = [type: DataType | "ATTRIBUTE", ...state: Scalar[]];

/** The last point of a series that passed. */
type Passed = [time: bigint, value: Scalar];

interface Progress {
  readonly state: Scalar[] | null;
  readonly passed: Passed | null;
}

/** Where a device's states keep that point. No column's name has a lone surrogate. */
function passedKey(column: string): string {
  return `\ud800${column}`;
}

/** An attribute holds until it is written again, so whatever the rule, each change must pass. */
const ATTRIBUTE_RULE: Rule<[value: Scalar]> = {
  keepsWholeRows: false,
  start: (_time, value) => [value],
  keeps(state, _time, value) {
    const changed = state[0] !== value;
    state[0] = value;
    return changed;
  },
};

/** Each device's key and rows. A key is the same whichever null tags a tablet spells out. */
function devicesOf(tablet: Tablet): [key: string, rows: number[]][] {
  if (tablet.model === "tree") {
    return [[JSON.stringify(tablet.device), Array.from(tablet.timestamps, (_, row) => row)]];
  }
  const tags = tagNames(tablet.columns).sort();
  return Array.from(rowsByDevice(tablet, tags).values(), ({ id: [table, ...values], picks }) => {
    const pairs = values.flatMap((value, at) => (value === null ? [] : [tags[at], value]));
    return [JSON.stringify([table, ...pairs]), picks];
  });
}

/** One tablet on its way through a sampler. */
class Sieve {
  readonly #tablet: Tablet;
  /** Made once, since every read of a BigInt64Array allocates. */
  readonly #times: bigint[];
  readonly #keptRows: Uint8Array;
  /** For each column, 1 where no value has passed. */
  readonly #dropped: Uint8Array[];

  constructor(tablet: Tablet) {
    const { length } = tablet.timestamps;
    this.#tablet = tablet;
    this.#times = Array.from(tablet.timestamps);
    this.#keptRows = new Uint8Array(length);
    this.#dropped = tablet.columns.map(() => new Uint8Array(length).fill(1));
  }

  /** Columns go in order, so that each sees which rows those before it have kept. */
  sift(rule: Rule<Scalar[]>, rows: readonly number[], states: SeriesStates<Remembered>): void {
    for (const category of ["FIELD", "ATTRIBUTE"]) {
      this.#tablet.columns.forEach((column, at) => {
        if (column.category !== category) return;
        const kind = category === "FIELD" ? column.type : "ATTRIBUTE";
        const [knownKind, ...known] = states.get(column.name) ?? [];
        const own = category === "FIELD" ? rule : (ATTRIBUTE_RULE as Rule<Scalar[]>);
        const [, ...before] = states.get(passedKey(column.name)) ?? [];
        const { state, passed } = this.#siftColumn(own, at, rows, {
          state: knownKind === kind ? known : null,
          passed: before.length > 0 ? (before as Passed) : null,
        });
        if (state) states.set(column.name, [kind, ...state]);
        if (passed && category === "FIELD") states.set(passedKey(column.name), [kind, ...passed]);
      });
    }
  }

  #siftColumn(
    rule: Rule<Scalar[]>,
    at: number,
    rows: readonly number[],
    known: Progress,
  ): Progress {
    const { type, values, nulls } = this.#tablet.columns[at];
    const dropped = this.#dropped[at];
    let { state, passed } = known;
    for (const row of rows) {
      if (nulls?.[row]) continue;
      const time = this.#times[row];
      const cell = values[row];
      const value = typeof cell === "object" ? toBase64Url(cell) : cell;
      // Were a correction dropped, the receiver would keep a value that the source no longer has.
      const corrects = passed?.[0] === time && !Object.is(passed[1], value);
      if (state === null || corrects) state = rule.start(time, value, type);
      else if (!rule.keeps(state, time, value, type, this.#keptRows[row] === 1)) continue;
      this.#keptRows[row] = 1;
      dropped[row] = 0;
      passed = [time, value];
    }
    return { state, passed };
  }

  /** What has passed; null for nothing. */
  result(wholeRows: boolean): Tablet | null {
    if (!this.#keptRows.includes(1)) return null;
    const columns = this.#tablet.columns.map(
      (column, at): Column =>
        wholeRows || column.category !== "FIELD" ? column : { ...column, nulls: this.#dropped[at] },
    );
    const kept = filterRows({ ...this.#tablet, columns }, (row) => this.#keptRows[row] === 1);
    return { ...kept, columns: kept.columns.filter((c) => c.category === "TAG" || hasValues(c)) };
  }
}

function openSampler(rule: Rule<Scalar[]>, devices: DeviceStates<Remembered>): Processor {
  return {
    process: (tablets) =>
      tablets.flatMap((tablet) => {
        const sieve = new Sieve(tablet);
        for (const [key, rows] of devicesOf(tablet)) {
          const states = devices.take(key);
          sieve.sift(rule, rows, states);
          devices.put(key, states);
        }
        devices.trim();
        return sieve.result(rule.keepsWholeRows) ?? [];
      }),
    dueAt: () => null,
    emitDue: () => [],
    save: () => devices.save(),
    release: (leaves) => devices.release(leaves),
    adopt: (key, text) => devices.adopt(key, text),
  };
}

/** A processor that passes some of each series' points unchanged, in either model. */
export function samplingProcessor<State extends Scalar[]>(
  identifier: string,
  readRule: (attributes: AttributeReader, precision: Precision) => Rule<State>,
): ProcessorFactory {
  return {
    identifier,
    configure(attributes, { precision }) {
      const rule: Rule<Scalar[]> = readRule(attributes, precision);
      const limitBytes = readMemoryLimit(attributes);
      if (!attributes.boolean("down-sampling.split-file", true)) {
        attributes.warn('History is always sampled, so "down-sampling.split-file" has no effect.');
      }
      return {
        derivesValues: false,
        open: (saved) => openSampler(rule, new DeviceStates(identifier, limitBytes, saved)),
      };
    },
  };
}
