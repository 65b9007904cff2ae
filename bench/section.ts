/** What a section of the benchmark is given, and what it gives back. */

/** A warm-up, and then rounds that give a sample each. */
export interface Rounds {
  readonly warmUpMs: number;
  readonly rounds: number;
  readonly roundMs: number;
}

/** How long to measure. Its own rounds are for comparisons of Headrace with itself. */
export interface Effort extends Rounds {
  readonly quick: boolean;
  /** For writes beside another system, which must meet flushes, compaction and a full hot log. */
  readonly sustained: Rounds;
  /** In each round of a delay. */
  readonly trips: number;
}

/** One contender's result, with a sample for each round. */
export interface Measurement {
  readonly name: string;
  readonly samples: readonly number[];
  /** What the samples took in, such as how many flushes. */
  readonly note?: string;
}

/** Two measurements from the same run. The target is for the ratio of their medians. */
export interface Comparison {
  readonly name: string;
  readonly unit: string;
  readonly ours: Measurement;
  readonly against: Measurement;
  readonly target?: { readonly atLeast: number } | { readonly atMost: number };
}

/** Figures with nothing to set them against, by row and then by column. */
export interface Table {
  readonly name: string;
  readonly rows: Readonly<Record<string, Readonly<Record<string, number>>>>;
}

export interface Section {
  /** Selects it on the command line. */
  readonly name: string;
  readonly summary: string;
  /** Left out by `--quick` unless it is named, since it is long or needs an outside peer. */
  readonly fullOnly?: boolean;
  /** Throws if a point went missing, since the speed of a wrong answer means nothing. */
  run(effort: Effort): Promise<(Comparison | Table)[]>;
}
