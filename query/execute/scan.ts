/** Reads the rows of a scan, skipping all that its filter, its statistics or its reader rule out. */
import { ALL_TIME, intersectRanges, type TimeRange } from "../../core/time.ts";
import { type Batch, type Batches, pick, rowsBetween } from "../batch.ts";
import { timeRangeOf } from "../expression/bounds.ts";
import { isNever, substitute } from "../expression/typed.ts";
import { orderCells } from "../order.ts";
import type { OrderKey, Scan } from "../plan/plan.ts";
import { devicesOf } from "./devices.ts";
import { mergeOnTime } from "./merge-on-time.ts";
import { type DevicePass, Piece } from "./pieces.ts";
import { piecesAhead } from "./read-ahead.ts";
import { type Demand, holding, type Run } from "./run.ts";

/** Unread pieces that are ranked together, so that the best are read first. */
const RANKED_PIECES_MAX = 2048;
/** About what a device takes that waits for its turn. */
const DEVICE_BYTES = 600;

export async function* passesOf(scan: Scan, run: Run, demand: Demand): AsyncGenerator<DevicePass> {
  const filter = substitute(scan.filter, run.outer);
  const range = intersectRanges(timeRangeOf(filter, scan.time), demand.range ?? ALL_TIME);
  if (range.start > range.end) return;
  const names = new Map(scan.fields.map(({ column, name }) => [column.id, name]));
  for await (const device of devicesOf(scan, filter, range, run)) {
    await run.context.governor.pace();
    const own = substitute(filter, device.labels);
    if (!isNever(own)) yield { ...device, scan, names, filter: own };
  }
}

/** Those in which some row may pass. */
export async function* piecesOf(
  pass: DevicePass,
  run: Run,
  within: TimeRange = ALL_TIME,
): AsyncGenerator<Piece> {
  const { scan, fields, filter } = pass;
  const range = intersectRanges(timeRangeOf(filter, scan.time), within);
  if (range.start > range.end) return;
  for await (const stretch of pass.data.stretches({ fields, range, descending: scan.descending })) {
    const pause = run.context.governor.pace();
    if (pause) await pause;
    const piece = new Piece(pass, stretch);
    if (piece.passing === "none") run.counts.skipped++;
    else yield piece;
  }
}

export async function* allPieces(
  passes: AsyncIterable<DevicePass> | Iterable<DevicePass>,
  run: Run,
  range?: TimeRange,
): AsyncGenerator<Piece> {
  for await (const pass of passes) yield* piecesOf(pass, run, range);
}

/** Its pages in which some row may pass, or else itself. */
export async function finerPieces(piece: Piece, run: Run): Promise<Piece[]> {
  const pages = (await piece.pages()) ?? [piece];
  const passing = pages.filter((page) => page.passing !== "none");
  run.counts.skipped += pages.length - passing.length;
  return passing;
}

/** In the scan's direction. */
export async function decode(piece: Piece, run: Run): Promise<Batch> {
  const batch = await piece.read();
  run.counts.decoded++;
  return piece.pass.scan.descending ? pick(batch, rowsBetween(0, batch.length).reverse()) : batch;
}

async function* readAhead(pieces: AsyncIterable<Piece>, run: Run): Batches {
  const read = async (piece: Piece): Promise<Batch[]> => {
    const parts = piece.passing === "all" ? [piece] : await finerPieces(piece, run);
    return Promise.all(parts.map((part) => decode(part, run)));
  };
  for await (const batches of piecesAhead(pieces, run.context.governor, read)) yield* batches;
}

/** A copy, since a view would keep the whole piece in memory. */
async function shareOf(
  piece: Piece,
  from: number,
  share: number,
  run: Run,
): Promise<[Batch, total: number]> {
  const batch = await decode(piece, run);
  return [
    batch.length <= share
      ? batch
      : pick(batch, rowsBetween(from, Math.min(from + share, batch.length))),
    batch.length,
  ];
}

/** Page by page. A page that is larger than the `share` is read again for each part, rather than held. */
async function* readAsNeeded(
  pieces: AsyncIterable<Piece>,
  run: Run,
  share = Number.POSITIVE_INFINITY,
): Batches {
  for await (const piece of pieces) {
    for (const page of await finerPieces(piece, run)) {
      for (let from = 0, total = 1; from < total; from += share) {
        const [batch, length] = await shareOf(page, from, share, run);
        total = length;
        yield batch;
      }
    }
  }
}

type Best = NonNullable<Demand["best"]>;

/** The value of the piece that would come first; undefined when that is not known. */
function promiseOf(piece: Piece, best: Best): ReturnType<Best["threshold"]> | null {
  const { mayBeNull, mayHaveValue, min, max } = piece.boundsOf(best.column);
  if (!mayHaveValue || (mayBeNull && best.nullsFirst)) return null;
  return best.descending ? max : min;
}

function isBeaten(piece: Piece, best: Best): boolean {
  const [promise, threshold] = [promiseOf(piece, best), best.threshold()];
  return (
    promise !== undefined && threshold !== undefined && orderCells(promise, threshold, best) > 0
  );
}

function ranked(pieces: Piece[], best: Best): Piece[] {
  return pieces
    .map((piece) => ({ piece, promise: promiseOf(piece, best) }))
    .sort(({ promise: x }, { promise: y }) =>
      x === undefined || y === undefined
        ? Number(y === undefined) - Number(x === undefined)
        : orderCells(x, y, best),
    )
    .map(({ piece }) => piece);
}

async function* readUnbeaten(pieces: Piece[], best: Best, run: Run): Batches {
  // Once a piece is beaten, so are all that are ranked after it.
  const open = ranked(
    pieces.filter((piece) => !isBeaten(piece, best)),
    best,
  );
  let visited = 0;
  for (; visited < open.length && !isBeaten(open[visited], best); visited++) {
    for (const page of ranked(await finerPieces(open[visited], run), best)) {
      if (isBeaten(page, best)) run.counts.skipped++;
      else yield await page.read().finally(() => run.counts.decoded++);
    }
  }
  run.counts.skipped += pieces.length - visited;
}

/** For a top-N. By time, a device is left at its first piece that is too late. */
async function* readBest(scan: Scan, run: Run, demand: Demand, best: Best): Batches {
  const isByTime = best.column.id === scan.time.id;
  const waiting: Piece[] = [];
  for await (const pass of passesOf(
    isByTime ? { ...scan, descending: best.descending } : scan,
    run,
    demand,
  )) {
    for await (const piece of piecesOf(pass, run, demand.range)) {
      if (isByTime && isBeaten(piece, best)) break;
      if (waiting.push(piece) === RANKED_PIECES_MAX || isByTime)
        yield* readUnbeaten(waiting.splice(0), best, run);
    }
  }
  yield* readUnbeaten(waiting, best, run);
}

function read(
  passes: AsyncIterable<DevicePass> | Iterable<DevicePass>,
  run: Run,
  { range, rows, share }: Demand,
): Batches {
  const pieces = allPieces(passes, run, range);
  return rows === undefined && share === undefined
    ? readAhead(pieces, run)
    : readAsNeeded(pieces, run, share);
}

function compareBy(keys: readonly OrderKey[], a: DevicePass, b: DevicePass): number {
  for (const key of keys) {
    const [x, y] = [a, b].map(({ labels }) => labels.get(key.column.id)?.value ?? null);
    const order = orderCells(x, y, key);
    if (order !== 0) return order;
  }
  return 0;
}

function readInOrder(
  scan: Scan,
  { keys, merged }: NonNullable<Scan["deviceOrder"]>,
  run: Run,
  demand: Demand,
): Batches {
  return holding(run, "Ordering the devices", async function* (held) {
    const passes: DevicePass[] = [];
    for await (const pass of passesOf(scan, run, demand)) {
      held.add(DEVICE_BYTES);
      passes.push(pass);
    }
    passes.sort((a, b) => compareBy(keys, a, b));
    if (merged === null) return yield* read(passes, run, demand);
    const leading = keys.slice(0, merged);
    const order = { column: scan.time, descending: scan.descending, nullsFirst: false };
    for (let from = 0, to = 1; to <= passes.length; to++) {
      if (to < passes.length && compareBy(leading, passes[from], passes[to]) === 0) continue;
      const together = passes.slice(from, to);
      const open = (at: number, share?: number): Batches =>
        read([together[at]], run, { ...demand, share });
      yield* mergeOnTime(
        { count: together.length, cells: together.length * scan.columns.length, open },
        order,
        run,
      );
      from = to;
    }
  });
}

/** Some of its batches may be empty. */
export function executeScan(scan: Scan, run: Run, demand: Demand): Batches {
  const { best } = demand;
  if (scan.deviceOrder) return readInOrder(scan, scan.deviceOrder, run, demand);
  const isRanked =
    best &&
    [scan.time, ...scan.fields.map(({ column }) => column)].some(({ id }) => id === best.column.id);
  return isRanked
    ? readBest(scan, run, demand, best)
    : read(passesOf(scan, run, demand), run, demand);
}
