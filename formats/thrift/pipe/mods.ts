/** IoTDB's deletions, as it keeps them beside a TsFile that still holds what they took. */
import { fail } from "../../../core/errors.ts";
import { splitPath } from "../../../core/path.ts";
import { hasWildcard } from "../../../core/pattern/automaton.ts";
import {
  canonicalPattern,
  compilePattern,
  type PathPattern,
} from "../../../core/pattern/path-pattern.ts";
import { hasValues, withNulls } from "../../../core/rows.ts";
import {
  cellAt,
  filterRows,
  type TableTablet,
  type Tablet,
  type TreeTablet,
  timeRangeOf,
} from "../../../core/tablet.ts";
import { overlaps, type TimeRange } from "../../../core/time.ts";
import { textFrom } from "../../tsfile/bytes.ts";
import { DEPTH_MAX, PipeReader } from "./reader.ts";
import type { TagMatch } from "./steps.ts";

const ENTRY = { table: 0, tree: 1 };
const PREDICATE = { all: 0, device: 1, equal: 2, and: 3, devices: 4, present: 5 };
/** Lists of devices under an AND multiply. IoTDB never makes such a predicate. */
const MATCHES_MAX = 1_000_000;
const ANY: TagMatch = { equal: [], present: [] };

export interface TableMod {
  readonly table: string;
  /** It takes a device that any of them does. */
  readonly matches: TagMatch[];
  /** None stands for whole rows. */
  readonly columns: readonly string[];
  readonly range: TimeRange;
}

interface TreeMod {
  readonly pattern: string;
  readonly range: TimeRange;
}

export type Mod = TableMod | TreeMod;

function both(a: TagMatch, b: TagMatch): TagMatch {
  const ends = [a.nullFrom, b.nullFrom].filter((end) => end !== undefined);
  return {
    equal: [...a.equal, ...b.equal],
    present: [...a.present, ...b.present],
    nullFrom: ends.length > 0 ? Math.min(...ends) : undefined,
  };
}

function readMatches(from: PipeReader, depth: number): TagMatch[] {
  if (depth > DEPTH_MAX) from.refuse("nests too deep");
  // Segment 0 of a device is its table.
  const place = (): number => {
    const segment = from.svarint();
    return segment >= 1 ? segment - 1 : from.refuse("selects by no tag");
  };
  const device = (): TagMatch => {
    const tags = from.device().slice(1);
    return { equal: tags.map((tag, at) => [at, tag]), present: [], nullFrom: tags.length };
  };
  switch (from.u8()) {
    case PREDICATE.all:
      return [ANY];
    case PREDICATE.device:
      return [device()];
    case PREDICATE.equal: {
      const value = from.varTextOrNull();
      return [{ equal: [[place(), value]], present: [] }];
    }
    case PREDICATE.present:
      return [{ equal: [], present: [place()] }];
    case PREDICATE.devices:
      return from.list(from.svarint(), device);
    case PREDICATE.and:
      return from
        .list(from.svarint(), () => readMatches(from, depth + 1))
        .reduce(
          (all, term) => {
            if (all.length * term.length > MATCHES_MAX) from.refuse("selects too many devices");
            return all.flatMap((a) => term.map((b) => both(a, b)));
          },
          [ANY],
        );
    default:
      return from.refuse("selects devices in an unknown way");
  }
}

export function readMod(from: PipeReader): Mod {
  const kind = from.u8();
  const range = { start: from.i64(), end: from.i64() };
  if (kind === ENTRY.tree) return { pattern: canonicalPattern(from.varText()), range };
  if (kind !== ENTRY.table) from.refuse("holds an unknown kind of deletion");
  const table = from.varText().toLowerCase();
  const matches = readMatches(from, 0);
  const columns = from.list(from.svarint(), () => from.varText().toLowerCase());
  return { table, matches, columns, range };
}

/** Before 2.0 a deletion was a line: its path, a place in the file, and its first and last time. */
function modOfLine(line: string): TreeMod {
  const [, path, start, end] =
    /^DELETION,(.+),\d+,(-?\d{1,19}),(-?\d{1,19})$/.exec(line) ??
    fail("INVALID_FILE", "A line of a .mods file is no deletion.");
  return { pattern: canonicalPattern(path), range: { start: BigInt(start), end: BigInt(end) } };
}

export function readMods(name: string, bytes: Uint8Array): Mod[] {
  if (name.endsWith(".mods")) return textFrom(bytes).split(/\r?\n/).filter(Boolean).map(modOfLine);
  const from = new PipeReader(bytes, "the file of deletions");
  const mods: Mod[] = [];
  while (from.remaining > 0) mods.push(readMod(from));
  return mods;
}

export function matchesTags(
  { equal, present, nullFrom }: TagMatch,
  tags: readonly (string | null)[],
): boolean {
  return (
    equal.every(([place, value]) => (tags[place] ?? null) === value) &&
    present.every((place) => (tags[place] ?? null) !== null) &&
    tags.slice(nullFrom ?? tags.length).every((tag) => tag === null)
  );
}

/** A 1 for each of the ascending times that lies in a range. */
function within(timestamps: BigInt64Array, mods: readonly { range: TimeRange }[]): Uint8Array {
  const marks = new Uint8Array(timestamps.length);
  const span = timeRangeOf(timestamps);
  for (const { range } of mods) {
    if (!overlaps(range, span)) continue;
    for (let row = 0; row < marks.length; row++)
      if (timestamps[row] >= range.start && timestamps[row] <= range.end) marks[row] = 1;
  }
  return marks;
}

function addTo<T>(lists: Map<string, T[]>, key: string, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}

export class Mods {
  readonly #bySeries = new Map<string, TreeMod[]>();
  readonly #byPattern = new Map<string, TreeMod[]>();
  readonly #byTable = new Map<string, TableMod[]>();
  readonly #patterns: readonly PathPattern[];

  constructor(mods: readonly Mod[]) {
    for (const mod of mods) {
      if ("table" in mod) addTo(this.#byTable, mod.table, mod);
      else {
        const isPattern = splitPath(mod.pattern).some(hasWildcard);
        addTo(isPattern ? this.#byPattern : this.#bySeries, mod.pattern, mod);
      }
    }
    this.#patterns = Array.from(this.#byPattern.keys(), compilePattern);
  }

  /**
   * What is left of a tablet of `readTablets`, which has one device. A column without values is left
   * out, since it would bring back a series or column that has been dropped.
   */
  apply(tablet: Tablet): Tablet | null {
    const left = tablet.model === "tree" ? this.#inTree(tablet) : this.#inTable(tablet);
    const columns = left.columns.filter((it) => it.category === "TAG" || hasValues(it));
    const isEmpty = left.timestamps.length === 0 || (left.model === "tree" && columns.length === 0);
    return isEmpty ? null : { ...left, columns };
  }

  #inTree(tablet: TreeTablet): Tablet {
    const columns = tablet.columns.map((column) => {
      const path = `${tablet.device}.${column.name}`;
      const mods = this.#patterns
        .filter((pattern) => pattern.matches(path))
        .flatMap(({ text }) => this.#byPattern.get(text) ?? [])
        .concat(this.#bySeries.get(path) ?? []);
      return mods.length > 0 ? withNulls(column, within(tablet.timestamps, mods)) : column;
    });
    return { ...tablet, columns };
  }

  #inTable(tablet: TableTablet): Tablet {
    const { timestamps } = tablet;
    const tags = tablet.columns
      .filter(({ category }) => category === "TAG")
      .map((column) => cellAt(column, 0) as string | null);
    const mods = (this.#byTable.get(tablet.table) ?? []).filter(({ matches }) =>
      matches.some((match) => matchesTags(match, tags)),
    );
    if (mods.length === 0) return tablet;
    const columns = tablet.columns.map((column) => {
      const own = mods.filter(({ columns }) => columns.includes(column.name));
      return own.length > 0 ? withNulls(column, within(timestamps, own)) : column;
    });
    const gone = within(
      timestamps,
      mods.filter(({ columns }) => columns.length === 0),
    );
    return filterRows({ ...tablet, columns }, (row) => gone[row] === 0);
  }
}
