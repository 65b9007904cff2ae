/** The first of `low` to `high` that passes `test`, else `high + 1`. All later ones pass too. */
export function firstWhere(low: number, high: number, test: (index: number) => boolean): number {
  let from = low;
  let to = high + 1;
  while (from < to) {
    const middle = Math.floor((from + to) / 2);
    if (test(middle)) to = middle;
    else from = middle + 1;
  }
  return from;
}
