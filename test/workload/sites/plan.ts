/** What a run over several sites does. */
import type { Model } from "../history.ts";
import { MODELS } from "../plan.ts";
import type { Random } from "../random.ts";
import type { Scope } from "./cells.ts";
import { columnOf, DATA_TYPES, type DataType } from "./tablets.ts";

/** A pipe selects less than all by its attributes, or because its user may read no more. */
export interface Narrowing {
  by: "attributes" | "user";
  scope: Scope;
}

export interface LinkPlan {
  from: string;
  to: string;
  narrowing: Narrowing | null;
}

export interface SitePlan {
  name: string;
  /** Null leaves the database to be made by the first write or by a pipe. */
  regions: number | null;
  skewMs: number;
}

export interface FollowerPlan {
  site: string;
  model: Model;
  destination: "poll" | "webhook";
}

/** What an operator does amid one round of writing. */
export type Step =
  | { kind: "none" | "link" | "widen" | "follow" | "heal" }
  | {
      kind: "copy" | "put back" | "partition" | "stop" | "step clock" | "flush" | "compact";
      site: string;
    }
  | { kind: "grow"; site: string; by: number }
  /** A joined clone gets pipes from every site, and one to its original. */
  | { kind: "clone"; site: string; isJoined: boolean };

export interface SitesPlan {
  models: readonly Model[];
  types: readonly DataType[];
  sites: readonly SitePlan[];
  links: readonly LinkPlan[];
  /** A double-living pipe does not forward. */
  pipes: "forwarding" | "direct" | "double-living";
  /** Pipes with no history are made before the first write. */
  hasHistory: boolean;
  followers: readonly FollowerPlan[];
  rounds: readonly (readonly Step[])[];
  /** Whether writers and pipes log in as users other than root. */
  hasUsers: boolean;
  paceMs: number;
  deletionPercent: number;
  dropPercent: number;
}

export const CLONE = "clone";

/** Each link is two letters: from, and to. */
const TOPOLOGIES = {
  pair: ["ab", "ba"],
  mesh: ["ab", "ac", "ba", "bc", "ca", "cb"],
  ring: ["ab", "bc", "ca"],
  "one way": ["ab"],
  hub: ["ab", "cb"],
  star: ["ab", "ba", "bc", "cb"],
};
type Topology = keyof typeof TOPOLOGIES;

const TOPOLOGY_ODDS: Topology[] = [
  "pair",
  "pair",
  "pair",
  "pair",
  "pair",
  "mesh",
  "ring",
  "ring",
  "one way",
  "one way",
  "hub",
  "star",
];
const SKEWS_MS = [0, 0, 5, 2000, 600_000, 86_400_000];

function randomNarrowing(random: Random, model: Model, types: readonly DataType[]): Narrowing {
  const include = { table: "t0" };
  if (random.percent(25)) return { by: "user", scope: { include } };
  const inTree: Scope[] = [
    { include },
    { include: { table: "t0", device: "d1" } },
    { include: {}, exclude: { table: "t1" } },
    { include: {}, exclude: { table: "t0", device: "d0" } },
    { include, exclude: { table: "t0", device: "d1", column: columnOf(types[0]) } },
  ];
  return { by: "attributes", scope: model === "tree" ? random.pick(inTree) : { include } };
}

/** A copy is used before the next change to pipes, so that no pipe is lost with it. */
function randomRounds(random: Random, names: string[], isScoped: boolean): Step[][] {
  const site = random.pick(names);
  const copying = (last: Step & { site: string }): Step[] => [
    { kind: "copy", site: last.site },
    ...random.some<Step>([{ kind: "none" }], 60),
    last,
  ];
  const putBack = (): Step[] => copying({ kind: "put back", site: random.pick(names) });
  const clone = (): Step[] =>
    copying({ kind: "clone", site, isJoined: !isScoped && random.percent(50) });
  const fates = [[], [], [], [putBack], [putBack], [clone], [putBack, putBack]];
  const steps: Step[] = [
    ...random.some<Step>([{ kind: "none" }, { kind: "none" }], 40),
    { kind: "link" },
    ...(isScoped && random.percent(50)
      ? [{ kind: "none" } as const, { kind: "widen" } as const]
      : []),
    ...random.pick(fates).flatMap((fate) => fate()),
  ];
  do steps.push({ kind: "none" });
  while (steps.length < 4);

  const troubles = random.some(
    ["partition", "stop", "step clock", "flush", "compact"] as const,
    55,
  );
  const rounds = steps.map((step): Step[] => [
    ...random.some(troubles, 35).map((kind) => ({ kind, site: random.pick(names) })),
    ...random.some<Step>([{ kind: "heal" }], 25),
    step,
  ]);
  const firstCopy = steps.findIndex(({ kind }) => kind === "copy");
  rounds[random.below(firstCopy < 0 ? rounds.length : firstCopy)].unshift({ kind: "follow" });
  return rounds;
}

export function randomSitesPlan(random: Random): SitesPlan {
  const topology = random.pick(TOPOLOGY_ODDS);
  const names = [...new Set(TOPOLOGIES[topology].join(""))].sort();
  const isScoped = random.percent(["one way", "hub"].includes(topology) ? 75 : 20);
  const isComplete = topology === "pair" || topology === "mesh";
  const pipes =
    isComplete && !isScoped
      ? random.pick(["forwarding", "direct", "double-living", "double-living"] as const)
      : "forwarding";
  const models = pipes === "double-living" && random.percent(30) ? MODELS : [random.pick(MODELS)];
  const types = [...new Set([random.pick(DATA_TYPES), random.pick(DATA_TYPES)])];
  const narrowing = isScoped ? randomNarrowing(random, models[0], types) : null;
  const isSkewed = random.percent(50);
  const rounds = randomRounds(random, names, isScoped);
  const steps = rounds.flat().map(({ kind }) => kind);
  const hasHistory = isScoped || !steps.includes("put back") || random.percent(80);
  const plan: SitesPlan = {
    models,
    types,
    sites: names.map((name) => ({
      name,
      regions: random.pick([null, 1, 1, 2, 3]),
      skewMs: isSkewed ? random.pick(SKEWS_MS) * random.pick([1, -1]) : 0,
    })),
    links: TOPOLOGIES[topology].map(([from, to], at) => ({
      from,
      to,
      narrowing: at === 0 || random.percent(60) ? narrowing : null,
    })),
    pipes,
    hasHistory,
    followers: random.some(["poll", "webhook"] as const, 35).map((destination) => ({
      destination,
      site: random.pick(names),
      model: random.pick(models),
    })),
    rounds: hasHistory ? rounds : rounds.map((it) => it.filter(({ kind }) => kind !== "link")),
    hasUsers: narrowing?.by === "user" || random.percent(20),
    paceMs: random.pick([20, 300, 300, 5000, 60_000]),
    deletionPercent: random.pick([0, 25, 50]),
    dropPercent: random.pick(isScoped ? [0, 20, 40] : [0, 0, 20]),
  };
  const growthPercent = random.pick([0, 0, 0, 20, 60]);
  const growth = (): Step[] =>
    random.percent(growthPercent)
      ? [{ kind: "grow", site: random.pick(names), by: random.pick([1, 3]) }]
      : [];
  return { ...plan, rounds: plan.rounds.map((round) => [...growth(), ...round]) };
}
