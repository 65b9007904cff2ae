/** A process that runs the seeds that it is sent, one at a time. */
import type { Edit } from "./program.ts";
import { simulate } from "./simulate.ts";
import { programFor } from "./variants.ts";

export interface Job {
  seed: number;
  planted?: Edit;
}

process.on("message", async ({ seed, planted }: Job) => {
  process.send?.(await simulate(await programFor(seed, planted), seed));
});
process.send?.("ready");
