/** Runs seeds in a process of their own, since a simulation takes over that process's globals. */
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import type { Job } from "./child.ts";
import type { Verdict } from "./simulate.ts";

const NODE_FLAGS = ["--import=tsx", "--max-semi-space-size=64"];
/** A seed takes under a second. This is for a loop that never yields, which no turn can count. */
const HANG_MS = 300_000;

export class Simulator {
  readonly #child: ChildProcess = fork(new URL("child.ts", import.meta.url), {
    execArgv: NODE_FLAGS,
  });
  readonly #ready = this.#reply("The simulator did not start.");

  async run(job: Job): Promise<Verdict> {
    await this.#ready;
    this.#child.send(job);
    return (await this.#reply(`Seed ${job.seed} hung, or ended its process.`)) as Verdict;
  }

  stop(): void {
    this.#child.kill();
  }

  async #reply(failure: string): Promise<unknown> {
    const abort = new AbortController();
    const giveUp = (): void => abort.abort();
    const timer = setTimeout(giveUp, HANG_MS);
    this.#child.once("exit", giveUp);
    try {
      return (await once(this.#child, "message", { signal: abort.signal }))[0];
    } catch {
      this.stop();
      throw new Error(failure);
    } finally {
      clearTimeout(timer);
      this.#child.off("exit", giveUp);
    }
  }
}
