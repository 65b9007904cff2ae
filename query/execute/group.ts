import { type Accumulator, ENTRY_BYTES } from "../aggregates/accumulator.ts";
import { type Batch, type Batches, batchOf, batchRows, bytesOfCell, type Cell } from "../batch.ts";
import {
  type Column,
  type Constant,
  constant,
  substitute,
  type Typed,
  usesAny,
  usesOnly,
} from "../expression/typed.ts";
import { cellsAt, forEachRun, keyOfCells } from "../order.ts";
import type { Feed, Grouping, Scan } from "../plan/plan.ts";
import { columnsOf, labelsOf } from "../plan/shape.ts";
import { singlesOutDevice } from "../plan/use-order.ts";
import { addRows, addSummaries, type Groups, portionsOf } from "./feeds.ts";
import type { DevicePass, Piece } from "./pieces.ts";
import { type Held, holding, type Run } from "./run.ts";

const GROUP_BYTES = 2 * ENTRY_BYTES;
export const ACCUMULATOR_BYTES = 64;

interface Group {
  readonly keys: readonly Cell[];
  readonly accumulators: readonly Accumulator[];
}

/** Whether it never falls as the scan's time rises within a device. */
function risesWithTime(key: Typed, scan: Scan): boolean {
  if (key.kind !== "call") return key.kind === "column" && key.id === scan.time.id;
  const [first, ...others] = key.args;
  return (
    key.isRising === true &&
    risesWithTime(first, scan) &&
    others.every(({ kind }) => kind === "constant")
  );
}

/** The places of the keys that, once they change, never come back to an earlier value together. */
function clusteringKeys({ feeds, keys, isClustered }: Grouping): number[] | null {
  if (isClustered) return [...keys.keys()];
  const [{ input, keys: values }] = feeds;
  if (feeds.length > 1 || input.kind !== "scan" || input.deviceOrder || input.descending)
    return null;
  if (
    !singlesOutDevice(
      input,
      values.filter((it): it is Column => it.kind === "column"),
    )
  )
    return null;
  return values.flatMap((key, at) =>
    usesOnly(key, labelsOf(input)) || risesWithTime(key, input) ? at : [],
  );
}

/** The keys of a device's row at `time`; null if they depend on more than that. */
function keysAt(
  feed: Feed,
  { labels, scan }: DevicePass,
  time: bigint | null,
  run: Run,
): Cell[] | null {
  const known = new Map<number, Constant>([...run.outer, ...labels]);
  if (time !== null) known.set(scan.time.id, constant("TIMESTAMP", time));
  const keys = feed.keys.map((key) => substitute(key, known));
  return keys.every((key) => key.kind === "constant") ? keys.map(({ value }) => value) : null;
}

function keysOfPiece(feed: Feed, { pass, range }: Piece, run: Run): Cell[] | null {
  const { scan } = pass;
  if (!feed.keys.every((key) => risesWithTime(key, scan) || !usesAny(key, [scan.time])))
    return null;
  const [first, last] = [range.start, range.end].map((time) => keysAt(feed, pass, time, run));
  return first && last && keyOfCells(first) === keyOfCells(last) ? first : null;
}

async function* groupRows(plan: Grouping, run: Run, held: Held): Batches {
  const columns = columnsOf(plan);
  const clustering = clusteringKeys(plan);
  const groups = new Map<unknown, Group>();
  const finished: Batch[] = [];
  let rows: Cell[][] = [];
  let cluster: unknown;

  function* finish(): Generator<Batch> {
    for (const [key, { keys, accumulators }] of groups) {
      groups.delete(key);
      if (
        rows.push([...keys, ...accumulators.map((it) => it.result())]) < batchRows(columns.length)
      )
        continue;
      yield batchOf(columns, rows);
      rows = [];
    }
    held.set(0);
  }

  const groupOf = (keys: readonly Cell[]): readonly Accumulator[] => {
    const key = keyOfCells(keys);
    const known = groups.get(key);
    if (known) return known.accumulators;
    const next = clustering && keyOfCells(clustering.map((at) => keys[at]));
    if (next !== cluster) finished.push(...finish());
    cluster = next;
    const keyBytes = keys.reduce<number>((sum, cell) => sum + 2 * bytesOfCell(cell), 0);
    held.add(GROUP_BYTES + keyBytes + ACCUMULATOR_BYTES * plan.calls.length);
    const accumulators = plan.calls.map(({ aggregate }) => aggregate.create(held.add));
    groups.set(key, { keys, accumulators });
    return accumulators;
  };

  const pieceKeys = new WeakMap<Piece, Cell[]>();
  const isByDevice = plan.feeds.every(
    ({ input, keys }) =>
      input.kind === "scan" && keys.every((key) => usesOnly(key, labelsOf(input))),
  );
  const told: Groups = {
    areAlike(piece, feed) {
      const keys = feed.keys.length === 0 ? [] : keysOfPiece(feed, piece, run);
      if (keys) pieceKeys.set(piece, keys);
      return keys !== null;
    },
    ofDevice: isByDevice
      ? (pass, feed) => {
          const keys = keysAt(feed, pass, null, run);
          return keys ? groups.get(keyOfCells(keys))?.accumulators : undefined;
        }
      : undefined,
  };

  if (plan.keys.length === 0) groupOf([]);
  for await (const portion of portionsOf(plan, told, run)) {
    if ("piece" in portion) addSummaries(portion, groupOf(pieceKeys.get(portion.piece) as Cell[]));
    else
      forEachRun(portion.keys, portion.length, (from, to) =>
        addRows(portion, groupOf(cellsAt(portion.keys, from)), from, to),
      );
    if (finished.length > 0) yield* finished.splice(0);
  }
  yield* finish();
  if (rows.length > 0) yield batchOf(columns, rows);
}

/** Groups come in the order of their first rows. */
export function executeGrouping(plan: Grouping, run: Run): Batches {
  return holding(run, "Grouping", (held) => groupRows(plan, run, held));
}
