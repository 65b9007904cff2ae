import { type Batch, cellOf, markedRows, nullsOfAny, type Vector, vectorIn } from "../batch.ts";
import type { Column } from "../expression/typed.ts";
import { ascending, comparatorOf, firstWhere, inTurn, vectorComparator } from "../order.ts";

/**
 * Rows that can be found by their keys. It is their places in sorted order, not a hash table,
 * because that takes 4 bytes a row and also finds the nearest time.
 */
export class JoinIndex {
  readonly rows: Batch;
  readonly #keys: readonly Column[];
  /** Without the rows that have a null key, which match nothing. */
  readonly places: Int32Array;

  private constructor(rows: Batch, keys: readonly Column[], places: Int32Array) {
    this.rows = rows;
    this.#keys = keys;
    this.places = places;
  }

  /** Rows with equal `keys` are ordered by `then`. */
  static async of(
    rows: Batch,
    keys: readonly Column[],
    then: readonly Column[],
    sort: (places: Int32Array, compare: (a: number, b: number) => number) => Promise<Int32Array>,
  ): Promise<JoinIndex> {
    const all = [...keys, ...then];
    const nulls =
      nullsOfAny(
        all.map((key) => vectorIn(rows, key)),
        rows.length,
      ) ?? new Uint8Array(rows.length);
    const places = markedRows(nulls.map((isNull) => isNull ^ 1));
    return new JoinIndex(rows, keys, await sort(places, comparatorOf(all.map(ascending), rows)));
  }

  /** For each row of `probes`, which range of `places` has its keys. */
  finder(probes: readonly Vector[]): (row: number) => readonly [from: number, to: number] {
    const { places } = this;
    const compare = inTurn(
      this.#keys.map((key, at) =>
        vectorComparator(vectorIn(this.rows, key), probes[at], ascending(key)),
      ),
    );
    let found: readonly [number, number] = [0, 0];
    return (row) => {
      if (probes.some((probe) => Number.isNaN(cellOf(probe, row) ?? Number.NaN))) return [0, 0];
      const [last, next] = found;
      if (last < next && compare(places[last], row) === 0) return found;
      // Probes often come in order, and then each match follows the one before.
      const follows =
        next < places.length &&
        compare(places[next], row) === 0 &&
        (next === 0 || compare(places[next - 1], row) < 0);
      const from = follows
        ? next
        : firstWhere(0, places.length, (at) => compare(places[at], row) >= 0);
      const isPast = (at: number): boolean => at >= places.length || compare(places[at], row) > 0;
      found = [
        from,
        isPast(from)
          ? from
          : isPast(from + 1)
            ? from + 1
            : firstWhere(from + 1, places.length, isPast),
      ];
      return found;
    };
  }
}
