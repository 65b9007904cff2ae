/** What a seed decides before anything runs. */
import { type Plan, randomPlan } from "../workload/plan.ts";
import { Random } from "../workload/random.ts";
import { Faults } from "./faults.ts";

export interface Setup {
  plan: Plan;
  faults: Faults;
  random: Random;
}

export function setupOf(seed: number): Setup {
  const random = new Random(new Random(seed).below(2 ** 32));
  return { plan: randomPlan(random.fork()), faults: new Faults(random.fork()), random };
}
