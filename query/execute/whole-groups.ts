import { type Batch, type Batches, bytesOf, concatenate, slice } from "../batch.ts";
import { comparatorOf, firstWhere, type SortKey } from "../order.ts";
import type { Held } from "./run.ts";

/** Cuts rows that are sorted by `keys` anew, so that those with equal keys are in one batch. */
export async function* wholeGroups(
  batches: Batches,
  keys: readonly SortKey[],
  held: Held,
): Batches {
  const open: Batch[] = [];
  let bytes = 0;
  for await (const batch of batches) {
    const compare = comparatorOf(keys, batch);
    const cut = firstWhere(0, batch.length, (row) => compare(row, batch.length - 1) === 0);
    const previous = open.at(-1);
    const goesOn =
      cut === 0 && (!previous || comparatorOf(keys, previous, batch)(previous.length - 1, 0) === 0);
    if (!goesOn) {
      if (cut > 0) open.push(slice(batch, 0, cut));
      yield concatenate(open);
      held.add(-bytes);
      bytes = 0;
    }
    const rest = slice(batch, cut);
    open.push(rest);
    const added = bytesOf(rest);
    bytes += added;
    held.add(added);
  }
  if (open.length > 0) yield concatenate(open);
  held.add(-bytes);
}
