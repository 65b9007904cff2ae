/** Consumer groups and pipes, and an operator who keeps changing them. */
import type { Json } from "../support/client.ts";
import type { Recorder } from "../support/recorder.ts";
import type { Model, Reader, Span } from "./history.ts";
import { pointsOf } from "./points.ts";
import type { Random, Run } from "./run.ts";
import { MODELS } from "./writers.ts";

const LEASE_MS = 2000;
const NEVER_PARK = 1_000_000;

function spanOf({ region, firstIndex, lastIndex }: Json): Span | null {
  return firstIndex === null ? null : { region, first: firstIndex, last: lastIndex };
}

const pathOf = ({ name, model }: Reader): string => `/v1/groups/${name}/subscriptions/${model}_all`;

export class Readers {
  /** Loops that end when the run is over. */
  readonly consumers: Promise<void>[] = [];
  readonly #run: Run;
  readonly #random: Random;
  readonly #webhook: Recorder;
  readonly #groups: Reader[] = [];

  constructor(run: Run, random: Random, webhook: Recorder) {
    this.#run = run;
    this.#random = random;
    this.#webhook = webhook;
    const moods = random.fork();
    webhook.respond = ({ body }) => {
      const isFaulty = run.phase === "storm" && moods.percent(10);
      if (isFaulty && moods.percent(50)) return 503;
      const points = pointsOf(body.events.flatMap((event: Json) => event.tablet ?? []));
      const reader = run.history.readers.find(({ name }) => name === body.pipe);
      reader?.events.push({ kind: "delivered", span: null, points });
      return isFaulty ? "drop-connection" : 200;
    };
  }

  /** The readers that are there before the first write, and so are owed every one. */
  async prepare(): Promise<void> {
    for (const model of MODELS) {
      await this.#run.sql(model, `CREATE TOPIC ${model}_all WITH ('inclusion'='data')`);
      await this.#subscribe(this.#add("ordered", model, "every write", true), NEVER_PARK);
      await this.#subscribe(this.#add("unordered", model, "every write", false), NEVER_PARK);
      await this.#subscribe(this.#add("parking", model, "every write", false), 2);
      await this.#hook(this.#add("hook", model, "every write", true));
    }
  }

  /** Flushes, compacts, and stops, alters, drops and makes readers, until the storm ends. */
  async operate(model: Model): Promise<void> {
    const run = this.#run;
    const random = this.#random.fork();
    const mirror = `/v1/pipes/mirror_${model}`;
    let group: Reader | undefined;
    let hook: Reader | undefined;
    const retire = async (reader: Reader, path: string): Promise<void> => {
      reader.owed = "nothing";
      await run.insist(["DELETE", path], [404]);
    };
    const steps = {
      flushes: () => run.sql(model, "FLUSH"),
      compactions: () => run.sql(model, "COMPACT"),
      "pipe restarts": async () => {
        await run.insist(["POST", `${mirror}/stop`]);
        await random.pause(1500);
        await run.insist(["POST", `${mirror}/start`]);
      },
      "pipe alterations": () => {
        const sink = { "batch.enable": random.percent(70), "batch.max-delay-ms": random.below(50) };
        return run.insist(["PATCH", mirror, { sink }]);
      },
      "late subscriptions": async () => {
        if (group) await retire(group, pathOf(group));
        group = this.#add("late_group", model, "survivors", true);
        await this.#subscribe(group, NEVER_PARK);
      },
      "late pipes": async () => {
        if (hook) await retire(hook, `/v1/pipes/${hook.name}`);
        hook = this.#add("late_hook", model, "survivors", true);
        await this.#hook(hook);
      },
    };
    // The mirror starts late too, so that it begins with history.
    await random.pause(8000);
    const sink = { sink: "headrace-sink", url: run.mirror.url, user: "root", password: "root" };
    await this.#pipe(`mirror_${model}`, model, "all", sink);
    while (run.phase === "storm") {
      const [name, step] = random.pick(Object.entries(steps));
      await step();
      run.count(name);
      await random.pause(2000);
    }
  }

  /** Notes what the groups have parked. */
  async collectParked(): Promise<void> {
    for (const reader of this.#groups.filter(({ owed }) => owed !== "nothing")) {
      for (let query = ""; ; ) {
        const { body: page } = await this.#run.insist(["GET", `${pathOf(reader)}/parked${query}`]);
        for (const message of page.messages) {
          reader.parked.push({ span: spanOf(message), points: pointsOf(message.tablets) });
          this.#run.count("messages parked");
        }
        if (page.next === null) break;
        query = `?after=${encodeURIComponent(page.next)}`;
      }
    }
  }

  #add(kind: string, model: Model, owed: Reader["owed"], ordered: boolean): Reader {
    const name = `${kind}_${model}_${this.#run.serial()}`;
    const reader = { name, model, owed, ordered, events: [], parked: [] };
    this.#run.history.readers.push(reader);
    return reader;
  }

  #hook({ name, model }: Reader): Promise<unknown> {
    return this.#pipe(name, model, "data.insert", { sink: "http-sink", url: this.#webhook.url });
  }

  #pipe(name: string, model: Model, inclusion: string, sink: object): Promise<unknown> {
    const source = { "__system.sql-dialect": model, inclusion };
    return this.#run.insist(["POST", "/v1/pipes", { name, ifNotExists: true, source, sink }]);
  }

  async #subscribe(reader: Reader, maxAttempts: number): Promise<void> {
    await this.#run.insist(["PUT", pathOf(reader), { ordered: reader.ordered, maxAttempts }]);
    this.#groups.push(reader);
    this.consumers.push(this.#watch(reader, this.#random.fork()));
    // With two, the order of the replies would not be the order of the deliveries.
    for (const consumer of reader.ordered ? ["c1"] : ["c1", "c2"])
      this.consumers.push(this.#consume(reader, consumer, this.#random.fork()));
  }

  #isReading({ owed }: Reader): boolean {
    return this.#run.phase !== "over" && owed !== "nothing";
  }

  async #watch(reader: Reader, random: Random): Promise<void> {
    while (this.#isReading(reader)) {
      const reply = await this.#run.attempt("GET", pathOf(reader));
      for (const { region, committedIndex } of reply?.body.regions ?? [])
        reader.events.push({ kind: "progress", region, index: committedIndex });
      await random.pause(3000);
    }
  }

  /** Commits most messages. In the storm it nacks some, and lets the lease of others run out. */
  async #consume(reader: Reader, consumer: string, random: Random): Promise<void> {
    const run = this.#run;
    const path = pathOf(reader);
    const poll = { consumer, waitMs: 1000, leaseMs: LEASE_MS, maxMessages: 64 };
    while (this.#isReading(reader)) {
      const reply = await run.attempt("POST", `${path}/poll`, poll);
      const verdicts = { commit: [] as string[], nack: [] as string[] };
      for (const message of reply?.body.messages ?? []) {
        const span = spanOf(message);
        const isHandled = run.phase !== "storm" || random.percent(93);
        // What is not handled does not count as delivered: it must come again, or be parked.
        const points = isHandled ? pointsOf(message.tablets) : [];
        reader.events.push({ kind: "delivered", span, points });
        if (isHandled && span) reader.events.push({ kind: "committing", span });
        if (isHandled) verdicts.commit.push(message.id);
        else if (random.percent(70)) verdicts.nack.push(message.id);
        run.count("messages delivered");
      }
      for (const [verdict, ids] of Object.entries(verdicts)) {
        if (ids.length > 0) await run.attempt("POST", `${path}/${verdict}`, { ids });
      }
      if (!reply?.body.messages) await random.pause(400);
      else if (!reader.ordered) await random.pause(600);
    }
  }
}
