/** Brings rows to aggregates, and statistics in their place wherever those settle a whole piece. */

import type { TimeRange } from "../../core/time.ts";
import type { Accumulator, Summary } from "../aggregates/accumulator.ts";
import { type Batch, flatten, type Vector } from "../batch.ts";
import type { Evaluator } from "../expression/evaluate.ts";
import { areSame, columnsIn, substitute, type Typed } from "../expression/typed.ts";
import { optimize } from "../plan/optimize.ts";
import type { AggregateCall, Aggregating, Feed, Scan } from "../plan/plan.ts";
import { inputsOf } from "../windows/functions.ts";
import type { DevicePass, Piece } from "./pieces.ts";
import { chainAhead, piecesAhead } from "./read-ahead.ts";
import { evaluatorOf, type Run } from "./run.ts";
import { allPieces, finerPieces, passesOf, piecesOf } from "./scan.ts";

/** Tree queries have a feed for each device. */
const FEEDS_AHEAD = 3;

/** Rows with their keys, or a piece that need not be read. */
export type Portion = { readonly feed: Feed } & (
  | {
      readonly length: number;
      readonly keys: readonly Vector[];
      readonly args: readonly (readonly Vector[])[];
    }
  | { readonly piece: Piece; readonly summaries: readonly (readonly Summary[])[] }
);

/** What the operator that groups tells about its groups. */
export interface Groups {
  readonly range?: TimeRange;
  /** Whether any two rows of the piece are in the same groups. */
  areAlike(piece: Piece, feed: Feed): boolean;
  /** Present if each device is in one group: that group's accumulators, if it has had rows. */
  ofDevice?(pass: DevicePass, feed: Feed): readonly Accumulator[] | undefined;
}

export function addRows(
  portion: Extract<Portion, { length: number }>,
  group: readonly Accumulator[],
  from: number,
  to: number,
): void {
  const { targets } = portion.feed;
  for (let at = 0; at < targets.length; at++)
    group[targets[at].call].add(portion.args[at], from, to);
}

export function addSummaries(
  { feed, summaries }: Extract<Portion, { piece: Piece }>,
  group: readonly Accumulator[],
): void {
  for (const [at, { call }] of feed.targets.entries()) group[call].addSummary?.(summaries[at]);
}

class FeedReader {
  readonly #feed: Feed;
  readonly #calls: readonly AggregateCall[];
  readonly #groups: Groups;
  readonly #run: Run;
  readonly #args: readonly (readonly Typed[])[];
  #evaluators: { keys: Evaluator[]; args: Evaluator[][] } | undefined;

  constructor(feed: Feed, calls: readonly AggregateCall[], groups: Groups, run: Run) {
    this.#feed = feed;
    this.#calls = calls;
    this.#groups = groups;
    this.#run = run;
    this.#args = feed.targets.map(({ args }) => args.map((arg) => substitute(arg, run.outer)));
  }

  #ofRows(batch: Batch): Portion {
    const feed = this.#feed;
    const all = (list: readonly Typed[]): Evaluator[] =>
      list.map((it) => evaluatorOf(it, this.#run));
    this.#evaluators ??= { keys: all(feed.keys), args: this.#args.map(all) };
    const args = this.#evaluators.args.map((own, at) =>
      inputsOf(
        this.#calls[feed.targets[at].call].aggregate,
        own.map((arg) => flatten(arg(batch), batch.length)),
      ),
    );
    return {
      feed,
      length: batch.length,
      keys: this.#evaluators.keys.map((key) => key(batch)),
      args,
    };
  }

  #ofStatistics(piece: Piece): Portion | null {
    const feed = this.#feed;
    if (piece.passing !== "all" || !piece.hasRows) return null;
    const summaries: Summary[][] = [];
    for (const [at, args] of this.#args.entries()) {
      const own = args.map((arg) => piece.summaryOf(arg));
      const { aggregate } = this.#calls[feed.targets[at].call];
      if (!own.every((it) => it !== undefined) || !aggregate.isSettledBy?.(own)) return null;
      summaries.push(own);
    }
    return this.#groups.areAlike(piece, feed) ? { feed, piece, summaries } : null;
  }

  /** Rows are turned into portions only in their turn, since a function such as `diff` remembers. */
  async #resolve(piece: Piece, mayDivide = true): Promise<(Portion | Batch)[]> {
    const summarized = this.#ofStatistics(piece);
    if (summarized) this.#run.counts.summarized++;
    if (summarized) return [summarized];
    const parts = mayDivide ? await finerPieces(piece, this.#run) : [piece];
    if (parts[0] !== piece)
      return (await Promise.all(parts.map((part) => this.#resolve(part, false)))).flat();
    this.#run.counts.decoded++;
    return [await piece.read()];
  }

  *#portions(resolved: readonly (Portion | Batch)[]): Generator<Portion> {
    for (const one of resolved) {
      if ("feed" in one) yield one;
      else if (one.length > 0) yield this.#ofRows(one);
    }
  }

  /** "first" or "last" if every call wants only that end of the scan's own time. */
  #edgeOf(scan: Scan): "first" | "last" | undefined {
    const edges = this.#feed.targets.map(({ call, args }) => {
      const isPlain =
        args.every(({ kind }) => kind !== "call") && args[1] && areSame(args[1], scan.time);
      return isPlain ? this.#calls[call].aggregate.edge : undefined;
    });
    return new Set(edges).size === 1 ? edges[0] : undefined;
  }

  /** Reads each device from that end, and leaves it once no other row can matter. */
  async *#fromEdge(scan: Scan, edge: "first" | "last"): AsyncGenerator<Portion, void> {
    const { range } = this.#groups;
    for await (const pass of passesOf({ ...scan, descending: edge === "last" }, this.#run, {
      range,
    })) {
      for await (const piece of piecesOf(pass, this.#run, range)) {
        yield* this.#portions(await this.#resolve(piece));
        const beyond = edge === "last" ? piece.range.start - 1n : piece.range.end + 1n;
        const group = this.#groups.ofDevice?.(pass, this.#feed);
        if (group && this.#feed.targets.every(({ call }) => group[call].isFinalAt?.(beyond))) break;
      }
    }
  }

  async *read(): AsyncGenerator<Portion, void> {
    const { input } = this.#feed;
    const { range } = this.#groups;
    if (input.kind !== "scan" || input.deviceOrder || input.descending) {
      for await (const batch of this.#run.execute(input, { range })) yield this.#ofRows(batch);
      return;
    }
    const edge = this.#groups.ofDevice && this.#edgeOf(input);
    if (edge) return yield* this.#fromEdge(input, edge);
    const pieces = allPieces(passesOf(input, this.#run, { range }), this.#run, range);
    const { governor } = this.#run.context;
    for await (const resolved of piecesAhead(pieces, governor, (piece) => this.#resolve(piece))) {
      yield* this.#portions(resolved);
    }
  }
}

function optimized(feed: Feed): Feed {
  const used = columnsIn([...feed.keys, ...feed.targets.flatMap(({ args }) => args)]);
  return { ...feed, input: optimize(feed.input, [...used.values()]) };
}

export function portionsOf(
  { feeds, laterFeeds = [], calls }: Aggregating,
  groups: Groups,
  run: Run,
): AsyncGenerator<Portion, void> {
  return chainAhead(feeds.length + laterFeeds.length, FEEDS_AHEAD, (at) =>
    new FeedReader(
      feeds[at] ?? optimized(laterFeeds[at - feeds.length]()),
      calls,
      groups,
      run,
    ).read(),
  );
}
