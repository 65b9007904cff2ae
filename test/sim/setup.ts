/** What a seed decides before anything runs. */
import { type Plan, randomPlan } from "../workload/plan.ts";
import { Random } from "../workload/random.ts";
import { randomSitesPlan, type SitesPlan } from "../workload/sites/plan.ts";
import { Faults } from "./faults.ts";

/** One source with its readers, or several sites that all write. */
export const WORKLOADS = ["readers", "sites"] as const;
export type Workload = (typeof WORKLOADS)[number];

export interface Case {
  seed: number;
  /** Without one, the seed decides. */
  workload?: Workload;
}

export interface Setup<P> {
  plan: P;
  faults: Faults;
  random: Random;
  isSmall: boolean;
}

/** Every third, so that both workloads meet both sizes of the product. */
export const workloadOf = ({ seed, workload }: Case): Workload =>
  workload ?? (seed % 3 === 0 ? "sites" : "readers");

/** Whether the seed runs the product with the low sizes of `variants.ts`. */
export const isSmall = (seed: number): boolean => seed % 2 === 0;

function setupOf<P>(seed: number, planOf: (random: Random) => P): Setup<P> {
  const random = new Random(new Random(seed).below(2 ** 32));
  return {
    plan: planOf(random.fork()),
    faults: new Faults(random.fork()),
    random,
    isSmall: isSmall(seed),
  };
}

export const readersSetupOf = (seed: number): Setup<Plan> => setupOf(seed, randomPlan);
export const sitesSetupOf = (seed: number): Setup<SitesPlan> => setupOf(seed, randomSitesPlan);
