/** Two simulated deployments and a webhook, as the workload sees them. */
import { authorization, Client } from "../support/client.ts";
import type { Random } from "../workload/random.ts";
import type { Run } from "../workload/run.ts";
import { sleep } from "../workload/session.ts";
import type { Connection, Hearing, Stage } from "../workload/stage.ts";
import { BaseStage, DRAIN_MS, randomVars } from "./base-stage.ts";
import { Deployment } from "./platform/deployment.ts";
import { Response } from "./platform/http.ts";
import type { World } from "./platform/world.ts";
import type { Program } from "./program.ts";

/** Under faults that let little through, the storm ends after this many turns, or looks at it. */
const STORM_TURNS_MAX = 900;
const TURNS_PER_GROWTH = 1000;
const STORM_LOOKS_MAX = 150;
const NORMAL_CLOSURE = 1000;

export class SimulatedStage extends BaseStage implements Stage {
  readonly source: Client;
  readonly mirror: Client;
  readonly #changes: number;
  readonly #aftermathMs: number;
  #lastFault: Promise<void> = Promise.resolve();

  constructor(world: World, program: Program, random: Random) {
    super(world);
    this.#changes = 8 + random.below(30);
    this.#aftermathMs = random.pick([0, 500, 3000, 10_000]);
    const vars = randomVars(random);
    this.deployments.push(
      new Deployment(world, program, { name: "source", isolates: random.pick([1, 2, 2]), vars }),
      new Deployment(world, program, { name: "mirror", isolates: random.pick([1, 1, 2]), vars }),
    );
    [this.source, this.mirror] = this.deployments.map(({ url }) => new Client(url));
  }

  async connect(path: string, hearing: Hearing): Promise<Connection | null> {
    const login = authorization({ user: "root", password: "root" });
    const headers = { Upgrade: "websocket", Authorization: login };
    const response: unknown = await fetch(this.source.url + path, { headers }).catch(() => null);
    const socket = response instanceof Response ? response.webSocket : null;
    socket?.listen(hearing);
    return (
      socket && {
        send: (text) => socket.isOpen && socket.send(text),
        close: (isClean) => (isClean ? socket.close(NORMAL_CLOSURE) : socket.terminate()),
      }
    );
  }

  async storm(run: Run): Promise<void> {
    const { history, plan } = run;
    const { faults, scheduler } = this.world;
    const turnsMax = STORM_TURNS_MAX + plan.growths.length * TURNS_PER_GROWTH;
    faults.isStorming = true;
    for (
      let looks = 0;
      history.changes.length < Math.max(this.#changes, run.changesWanted);
      looks++
    ) {
      if (scheduler.turns > turnsMax || looks > STORM_LOOKS_MAX) break;
      await sleep(plan.paceMs + looks ** 2);
    }
    // They outlast the writers, since no later write makes up for what the last one loses.
    this.#lastFault = sleep(this.#aftermathMs).then(() => {
      faults.isStorming = false;
      this.world.record("The storm is over.");
    });
  }

  /** Asking for status wakes objects. Unless an alarm was lost, they must finish without that. */
  async drain(backlog: () => Promise<string[]>): Promise<string[]> {
    await this.#lastFault;
    await sleep(DRAIN_MS);
    for (let asked = 1; ; asked++) {
      const left = await backlog();
      // A reader that has yet to hear of a region shows no backlog there, so the first answer only wakes.
      const isDrained = left.length === 0 && asked > 1;
      if (isDrained || !this.world.faults.hasLostAlarms || asked === 5) return left;
      await sleep(DRAIN_MS);
    }
  }
}
