/** Does to the sites what the plan's steps say, one step at a time. */
import { grow, isGrowing, type Sql } from "../growth.ts";
import type { Random } from "../random.ts";
import { DATABASES } from "./cells.ts";
import { Followers } from "./followers.ts";
import { Links } from "./links.ts";
import { CLONE, type Step } from "./plan.ts";
import type { Site, SitesRun } from "./run.ts";

const CLOCK_STEPS_MS = [-600_000, -5000, -50, 5000];
const GROWTH_LOOKS_MAX = 8;

export class Operator {
  readonly #run: SitesRun;
  readonly #random: Random;
  readonly #links: Links;
  readonly #followers: Followers;
  /** The sites whose pipes may be stopped. */
  readonly #stopped = new Set<string>();
  #startCopy: ((name: string) => Site) | null = null;

  constructor(run: SitesRun, random: Random) {
    this.#run = run;
    this.#random = random;
    this.#links = new Links(run);
    this.#followers = new Followers(run, random.fork());
  }

  async perform(steps: readonly Step[]): Promise<void> {
    for (const step of steps.filter(({ kind }) => kind !== "none")) {
      await this.#run.pause(this.#random, 2);
      await this.#take(step);
      if ("site" in step) this.#run.count(`at several sites: step "${step.kind}"`);
    }
  }

  /** Ends partitions, and starts every pipe. */
  async heal(): Promise<void> {
    this.#run.stage.heal();
    await Promise.all(Array.from(this.#stopped, (site) => this.#links.switch(site, "start")));
    this.#stopped.clear();
  }

  finish(): Promise<void> {
    return this.#followers.stop();
  }

  async #take(step: Step): Promise<unknown> {
    const [run, random] = [this.#run, this.#random];
    switch (step.kind) {
      case "link":
        return this.#links.create();
      case "widen":
        return this.#links.widen();
      case "follow":
        return this.#followers.start();
      case "heal":
        return this.heal();
      case "stop":
        this.#stopped.add(step.site);
        return this.#links.switch(step.site, "stop");
      case "partition":
        return this.#isolate(run.sites[step.site]);
      case "step clock": {
        const [{ life, host }, ms] = [run.sites[step.site], random.pick(CLOCK_STEPS_MS)];
        // What has had no answer may be stamped only now.
        for (const it of run.history.operations) {
          if (it.life === life && it.ended === Number.POSITIVE_INFINITY)
            it.stampMs[0] = Math.min(it.stampMs[0], host.nowMs() + ms);
        }
        return host.stepClock(ms);
      }
      case "flush":
        return this.#keepHouse(run.sites[step.site], ["FLUSH"]);
      case "compact":
        return this.#keepHouse(run.sites[step.site], ["FLUSH", "COMPACT"]);
      case "grow":
        return this.#grow(run.sites[step.site], step.by);
      case "copy":
        return this.#copy(run.sites[step.site]);
      case "put back":
        return this.#start(step.site);
      case "clone":
        this.#start(CLONE);
        return this.#links.addClone(step.site, step.isJoined);
    }
  }

  /** In one direction or in both. */
  #isolate(site: Site): void {
    const { sites, stage } = this.#run;
    const way = this.#random.pick(["both", "both", "in", "out"]);
    for (const { host } of Object.values(sites).filter((it) => it !== site)) {
      if (way !== "in") stage.cut(site.host, host);
      if (way !== "out") stage.cut(host, site.host);
    }
  }

  /** Half the time the next step, such as a copy, comes amid the growth. */
  async #grow(site: Site, by: number): Promise<void> {
    const model = this.#random.pick(this.#run.plan.models);
    const sql: Sql = (...args) => this.#run.sql(site, model, ...args);
    if (!(await grow(sql, DATABASES[model], by)) || this.#random.percent(50)) return;
    for (
      let looks = 0;
      looks < GROWTH_LOOKS_MAX && (await isGrowing(sql, DATABASES[model]));
      looks++
    )
      await this.#run.backOff(looks);
  }

  async #keepHouse(site: Site, chores: string[]): Promise<void> {
    for (const model of this.#run.plan.models)
      for (const chore of chores) await this.#run.sql(site, model, chore);
  }

  #copy({ life, host }: Site): void {
    const origin = { life, at: this.#run.serial() };
    const start = host.copy();
    const wasStopped = this.#stopped.has(life.site);
    this.#startCopy = (site) => {
      if (wasStopped) this.#stopped.add(site);
      return { life: { site, origin }, host: start(site) };
    };
  }

  #start(name: string): void {
    if (!this.#startCopy) throw new Error("The plan uses a copy before it makes one.");
    this.#run.sites[name] = this.#startCopy(name);
  }
}
