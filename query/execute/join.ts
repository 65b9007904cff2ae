import { addDuration, multiplyDuration } from "../../core/local-time.ts";
import {
  type Batch,
  type Batches,
  batchOf,
  batchRows,
  bytesOf,
  cellOf,
  concatenate,
  constantVector,
  keepMarked,
  markedRows,
  pick,
  slice,
  vectorIn,
  widen,
} from "../batch.ts";
import { truthsOf } from "../expression/evaluate.ts";
import { type Column, isTrue } from "../expression/typed.ts";
import { ascending, firstWhere, inTurn, vectorComparator } from "../order.ts";
import type { AsOf, Join, Lookup } from "../plan/plan.ts";
import { columnsOf } from "../plan/shape.ts";
import { JoinIndex } from "./join-index.ts";
import { evaluatorOf, Held, holding, type Run } from "./run.ts";
import { emitRows, sortPlaces } from "./sort.ts";
import { wholeGroups } from "./whole-groups.ts";

/** A row's two places while they are sorted, and its mark. */
const INDEX_ROW_BYTES = 9;

interface Side {
  readonly columns: readonly Column[];
  readonly keys: readonly Column[];
  /** Its rows without a match are given too. */
  readonly isOuter: boolean;
}

type Finder = ReturnType<JoinIndex["finder"]>;

function sidesOf({ left, right, keys, type }: Join): [Side, Side] {
  return [
    {
      columns: columnsOf(left),
      keys: keys.map(([key]) => key),
      isOuter: type === "left" || type === "full",
    },
    {
      columns: columnsOf(right),
      keys: keys.map(([, key]) => key),
      isOuter: type === "right" || type === "full",
    },
  ];
}

function indexOf(
  parts: Batch[],
  side: Omit<Side, "isOuter">,
  then: readonly Column[],
  run: Run,
): Promise<JoinIndex> {
  const rows = parts.length > 0 ? concatenate(parts) : batchOf(side.columns, []);
  return JoinIndex.of(rows, side.keys, then, (places, compare) => sortPlaces(places, compare, run));
}

/** Narrows each match to the rows at the nearest time. */
function nearest(find: Finder, index: JoinIndex, probes: Batch, asOf: AsOf, run: Run): Finder {
  const [times, theirs] = [vectorIn(probes, asOf.left), vectorIn(index.rows, asOf.right)];
  const timeAt = (at: number): bigint => cellOf(theirs, index.places[at]) as bigint;
  const looksBack = asOf.operator.startsWith(">");
  const splitsAfterEqual = asOf.operator === ">=" || asOf.operator === "<";
  return (row) => {
    const [from, to] = find(row);
    const time = cellOf(times, row) as bigint | null;
    if (time === null) return [0, 0];
    const split = firstWhere(from, to, (at) =>
      splitsAfterEqual ? timeAt(at) > time : timeAt(at) >= time,
    );
    if (split === (looksBack ? from : to)) return [0, 0];
    const found = timeAt(looksBack ? split - 1 : split);
    const reach =
      asOf.tolerance &&
      addDuration(time, multiplyDuration(asOf.tolerance, looksBack ? -1 : 1), run.context);
    if (reach !== null && (looksBack ? found < reach : found > reach)) return [0, 0];
    return looksBack
      ? [firstWhere(from, split, (at) => timeAt(at) >= found), split]
      : [split, firstWhere(split, to, (at) => timeAt(at) > found)];
  };
}

function* unmatched(rows: Batch, matched: Uint8Array, other: Side): Generator<Batch> {
  const nulls = other.columns.map(({ id, type }) => [id, constantVector(type, null)] as const);
  yield* emitRows(widen(rows, nulls), markedRows(matched.map((isMatched) => isMatched ^ 1)));
}

/** Joins the rows of one side, as they come, with all of the other. */
async function* probe(
  plan: Join,
  probes: AsyncIterable<Batch> | Iterable<Batch>,
  own: Side,
  index: JoinIndex,
  other: Side,
  run: Run,
): Batches {
  const passes = isTrue(plan.condition) ? null : evaluatorOf(plan.condition, run);
  const step = batchRows(own.columns.length + other.columns.length);
  const [ownRows, otherRows] = [new Int32Array(step), new Int32Array(step)];
  const otherMatched = new Uint8Array(index.rows.length);
  for await (const batch of probes) {
    const ownMatched = new Uint8Array(batch.length);
    const byKeys = index.finder(own.keys.map((key) => vectorIn(batch, key)));
    const find = plan.asOf ? nearest(byKeys, index, batch, plan.asOf, run) : byKeys;
    let count = 0;
    const paired = (): Batch => {
      const pairs = widen(
        pick(batch, ownRows.subarray(0, count)),
        pick(index.rows, otherRows.subarray(0, count), own.isOuter).columns,
      );
      const marks = passes ? truthsOf(passes(pairs), count) : new Uint8Array(count).fill(1);
      for (const at of markedRows(marks)) {
        ownMatched[ownRows[at]] = 1;
        if (otherRows[at] >= 0) otherMatched[otherRows[at]] = 1;
      }
      count = 0;
      return keepMarked(pairs, marks);
    };
    for (let row = 0; row < batch.length; row++) {
      const [from, to] = find(row);
      // Where no further condition can undo a match, a row without one keeps its place.
      const isAlone = from === to && own.isOuter && !passes;
      for (let at = from; at < to + Number(isAlone); at++) {
        ownRows[count] = row;
        otherRows[count] = isAlone ? -1 : index.places[at];
        if (++count === step) yield paired();
      }
    }
    if (count > 0) yield paired();
    if (own.isOuter) yield* unmatched(batch, ownMatched, other);
  }
  if (other.isOuter) yield* unmatched(index.rows, otherMatched, own);
}

/** Both sides are read in turn until one ends. That smaller one is indexed, and the other streams past. */
async function* indexJoin(plan: Join, run: Run, held: Held): Batches {
  const sides = sidesOf(plan);
  const inputs = [plan.left, plan.right].map((it) => ({
    stream: run.execute(it),
    parts: [] as Batch[],
    bytes: 0,
  }));
  try {
    let small = 1;
    for (;;) {
      small = plan.asOf || inputs[1].bytes <= inputs[0].bytes ? 1 : 0;
      const next = await inputs[small].stream.next();
      if (next.done) break;
      const bytes = bytesOf(next.value) + INDEX_ROW_BYTES * next.value.length;
      held.add(bytes);
      inputs[small].bytes += bytes;
      inputs[small].parts.push(next.value);
    }
    const index = await indexOf(
      inputs[small].parts,
      sides[small],
      plan.asOf ? [plan.asOf.right] : [],
      run,
    );
    const large = inputs[1 - small];
    async function* rest(): Batches {
      while (large.parts.length > 0) yield large.parts.shift() as Batch;
      held.add(-large.bytes);
      yield* large.stream;
    }
    yield* probe(plan, rest(), sides[1 - small], index, sides[small], run);
  } finally {
    for (const { stream } of inputs) await stream.return();
  }
}

/** Each step joins the rows of both sides up to the keys that both have reached. */
async function* mergeJoin(plan: Join, run: Run, held: Held): Batches {
  const sides = sidesOf(plan);
  const streams = [plan.left, plan.right].map((it, at) =>
    wholeGroups(run.execute(it), sides[at].keys.map(ascending), held),
  );
  const heads: (Batch | null)[] = [null, null];
  try {
    for (;;) {
      for (const at of [0, 1]) heads[at] ??= (await streams[at].next()).value ?? null;
      const [left, right] = heads;
      if (!(left && (right || sides[0].isOuter)) && !(right && sides[1].isOuter)) return;
      const cuts = heads.map((head) => head?.length ?? 0);
      if (left && right) {
        const compare = inTurn(
          plan.keys.map(([a, b]) =>
            vectorComparator(vectorIn(left, a), vectorIn(right, b), ascending(a)),
          ),
        );
        cuts[0] = firstWhere(0, left.length, (row) => compare(row, right.length - 1) > 0);
        cuts[1] = firstWhere(0, right.length, (row) => compare(left.length - 1, row) < 0);
      }
      const [own, other] = heads.map((head, at) => {
        heads[at] = head && cuts[at] < head.length ? slice(head, cuts[at]) : null;
        return head && cuts[at] > 0 ? [slice(head, 0, cuts[at])] : [];
      });
      yield* probe(plan, own, sides[0], await indexOf(other, sides[1], [], run), sides[1], run);
    }
  } finally {
    for (const stream of streams) await stream.return();
  }
}

export function executeJoin(plan: Join, run: Run): Batches {
  return holding(run, "A join", (held) => (plan.isMerged ? mergeJoin : indexJoin)(plan, run, held));
}

export async function* executeLookup(plan: Lookup, run: Run): Batches {
  let index = run.indexes.get(plan);
  if (!index) {
    const held = new Held(run, "A correlated subquery");
    const parts: Batch[] = [];
    for await (const batch of run.execute(plan.input)) {
      held.add(bytesOf(batch) + INDEX_ROW_BYTES * batch.length);
      parts.push(batch);
    }
    index = await indexOf(
      parts,
      { columns: columnsOf(plan), keys: plan.keys.map(([inner]) => inner) },
      [],
      run,
    );
    run.indexes.set(plan, index);
  }
  const probes = plan.keys.map(([, outer]) =>
    evaluatorOf(outer, run)({ length: 1, columns: new Map() }),
  );
  yield* emitRows(index.rows, index.places.subarray(...index.finder(probes)(0)));
}
