/** What a run does. The chaos run has one plan with everything, and each simulation a small one. */
import type { Model } from "./history.ts";
import type { Random } from "./random.ts";

export const MODELS = ["tree", "table"] as const;
/** It is never dropped, and may have a replica. */
export const SHARED = { tree: "root.shared", table: "shared" };
/** It is dropped and made again. */
export const SCRATCH = { tree: "root.scratch", table: "scratch" };
export const REPLICA = "apac";

/**
 * Each writer has a path or a table of its own name. `steady` and `fleet` repeat their writes as
 * producers, `other` and `dropping` under keys, and `careless` never does.
 */
export const WRITERS = ["steady", "other", "dropping", "fleet", "careless"] as const;
export type Writer = (typeof WRITERS)[number];

export interface ReaderPlan {
  destination: "poll" | "stream" | "webhook";
  /** All but `first` begin amid the writes, and are dropped and made again under the same name. */
  start: "first" | "late" | "incremental" | "snapshot";
  selection: "all" | "discovered" | "sampled";
  /** A pipe always is. */
  ordered: boolean;
  /** It gives up on some messages, and redrives them later. */
  parks: boolean;
  seeks: boolean;
}

export interface ModelPlan {
  model: Model;
  writers: readonly Writer[];
  readers: readonly ReaderPlan[];
  /** A pipe to the second deployment. A discovered one gains its tables one by one. */
  mirror: "none" | "one-way" | "two-way" | "discovered";
  hasReplica: boolean;
}

export interface Plan {
  models: readonly ModelPlan[];
  regions: number;
  /** By how many regions a database grows, each time that one does. */
  growths: readonly number[];
  /** The longest pause before each, in multiples of the pace. */
  growthPaces: number;
  chores: readonly ("FLUSH" | "COMPACT")[];
  /** The longest pause between two writes of one writer. All other pauses are multiples of it. */
  paceMs: number;
  /** The chance that a write is followed by a DELETE. A DROP has a third of it. */
  removalPercent: number;
}

function reader(
  destination: ReaderPlan["destination"],
  more: Partial<ReaderPlan> = {},
): ReaderPlan {
  return {
    destination,
    start: "first",
    selection: "all",
    ordered: true,
    parks: false,
    seeks: false,
    ...more,
  };
}

export const FULL_PLAN: Plan = {
  models: MODELS.map((model) => ({
    model,
    writers: WRITERS,
    readers: [
      reader("poll", { seeks: model === "tree", parks: model === "table" }),
      reader("poll", { ordered: false, parks: true }),
      reader("stream", { ordered: model === "tree" }),
      reader("poll", { start: "late", selection: model === "tree" ? "all" : "discovered" }),
      reader("webhook", { parks: true, selection: model === "tree" ? "all" : "sampled" }),
      reader("webhook", { start: "late", selection: model === "tree" ? "discovered" : "all" }),
    ],
    mirror: model === "tree" ? "two-way" : "discovered",
    hasReplica: true,
  })),
  regions: 2,
  growths: [1, 2, 1, 1],
  growthPaces: 100,
  chores: ["FLUSH", "COMPACT"],
  paceMs: 300,
  removalPercent: 10,
};

const MIRRORS = ["one-way", "one-way", "two-way", "discovered"] as const;

function randomReader(random: Random): ReaderPlan {
  const destination = random.pick(["poll", "poll", "stream", "webhook", "webhook"] as const);
  const start = random.pick([
    "first",
    "first",
    "first",
    "late",
    "late",
    "incremental",
    "snapshot",
  ] as const);
  const isLive = start === "first" || start === "late";
  const selection = isLive
    ? random.pick(["all", "all", "all", "discovered", "discovered", "sampled"] as const)
    : "all";
  const isGroup = destination !== "webhook";
  return {
    destination,
    start,
    selection,
    ordered: !isGroup || random.percent(60),
    parks: random.percent(35),
    seeks: isGroup && start === "first" && selection === "all" && random.percent(50),
  };
}

export function randomPlan(random: Random): Plan {
  const models = random.percent(30) ? MODELS : [random.pick(MODELS)];
  return {
    models: models.map((model) => {
      const count = 1 + random.below(models.length > 1 ? 1 : 3);
      const readers = Array.from({ length: count }, () => randomReader(random));
      const chosen = [random.pick(WRITERS.slice(0, -1)), ...random.some(WRITERS, 30)];
      // A sampler must pass all that this writer sends, whose every value is new.
      if (readers.some(({ selection }) => selection === "sampled")) chosen.push("careless");
      const writers = [...new Set(chosen)];
      return {
        model,
        writers,
        readers,
        mirror: random.percent(35) ? random.pick(MIRRORS) : "none",
        hasReplica: random.percent(15),
      };
    }),
    regions: random.pick([1, 1, 2, 3]),
    chores: random.some(["FLUSH", "COMPACT"] as const, 60),
    paceMs: random.pick([20, 300, 300, 5000, 60_000]),
    removalPercent: random.pick([0, 10, 30]),
    growths: random.pick([[], [], [], [], [], [1], [3], [2, 1]]),
    growthPaces: random.pick([2, 6, 15]),
  };
}
