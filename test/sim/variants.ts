/** The forms of the product that seeds run. */
import type { Tuning } from "../../core/settings.ts";
import { compile, type Edit, type Program } from "./program.ts";
import { isSmall } from "./setup.ts";

/** A run is short, so half the seeds lower the sizes at which work is paged, gathered or held back. */
const SMALL: Tuning = {
  openMessages: 4,
  batchEvents: 3,
  stepsPerRun: 3,
  skipsPerLook: 2,
  gatherBeyondEntries: 3,
  pageItems: 2,
  trimChanges: 1,
  flushEntries: 6,
  flushTablets: 12,
  checkpointIds: 3,
  readEntries: 3,
  trimEntries: 4,
  mergeGenerations: 2,
  windowFiles: 4,
  pageFiles: 2,
  pageDevices: 2,
  groupCells: 12,
  copyBytes: 300,
  wholeReplyMs: 10_000,
  objectRequestsPerSecond: 1,
};

const programs = new Map<string, Promise<Program>>();

export async function programFor(seed: number, planted?: Edit): Promise<Program> {
  const key = JSON.stringify(planted ?? null);
  const program = programs.get(key) ?? compile(planted ? [planted] : []);
  programs.set(key, program);
  return {
    ...(await program),
    vars: { HEADRACE_TUNING: JSON.stringify(isSmall(seed) ? SMALL : {}) },
  };
}
