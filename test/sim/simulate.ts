/** One seed, from its plan to its verdict. */
import { setImmediate as eventLoopTurned } from "node:timers/promises";
import { check, type Violation } from "../workload/checker.ts";
import { drive } from "../workload/drive.ts";
import { Run } from "../workload/run.ts";
import { install } from "./platform/globals.ts";
import { type Tracer, World } from "./platform/world.ts";
import type { Program } from "./program.ts";
import { setupOf } from "./setup.ts";
import { SimulatedStage } from "./stage.ts";

/** Several times what the busiest sound run takes. */
const TURNS_MAX = 300_000;

export interface Verdict {
  seed: number;
  violations: Violation[];
  tally: [what: string, count: number][];
  digest: string;
}

/** It replaces the process's globals while it runs, so only one can run at a time. */
export async function simulate(program: Program, seed: number, tracer?: Tracer): Promise<Verdict> {
  const { plan, faults, random } = setupOf(seed);
  const world = new World(faults, random.fork(), tracer);
  const stage = new SimulatedStage(world, program, random.fork());
  const run = new Run(stage, plan);
  tracer?.("The plan is", plan);

  const { unrest, surprises } = run.history;
  const noteUnhandled = (error: unknown): void =>
    void surprises.push(`Nothing handled ${(error as Error).stack}`);
  process.on("unhandledRejection", noteUnhandled);
  const uninstall = install(world);
  try {
    await world.scheduler.run(() => drive(run, random.fork()), TURNS_MAX);
  } catch (error) {
    unrest.push(`${(error as Error).stack}\nLast: ${world.latest.line}`);
  } finally {
    uninstall();
    stage.dispose();
    await eventLoopTurned();
    process.off("unhandledRejection", noteUnhandled);
  }
  surprises.push(...world.errors);

  // A run that was cut short has writes under way, which would pass for invented or lost ones.
  const isWhole = run.history.stores.length > 0;
  const history = isWhole ? run.history : { ...run.history, readers: [] };
  const struck = Array.from(faults.counts, ([it, count]) => [`faults: ${it}`, count]);
  const tally = [...run.tally, ...struck, ["turns", world.scheduler.turns]] as Verdict["tally"];
  return { seed, violations: check(history), tally, digest: world.digest() };
}
