/** One deployment of the Worker, with the bindings of wrangler.toml, in isolates that come and go. */
import { readWorkerConfig } from "../../../cli/serve/config.ts";
import type { Isolate } from "../isolates.ts";
import type { Bindings, ObjectClass, Program } from "../program.ts";
import { Actor } from "../scheduler.ts";
import { Bucket } from "./bucket.ts";
import { D1 } from "./d1.ts";
import type { Disk } from "./disk.ts";
import type { Request, Response } from "./http.ts";
import { Namespace } from "./namespace.ts";
import type { World } from "./world.ts";

const config = readWorkerConfig();

/** Requests that may take effect twice or late. A client must not expect that of any other. */
const REPEATABLE_PATH = /\/(replicate|poll|commit|nack)$/;

interface Host {
  isolate: Isolate;
  env: Bindings;
  actors: Actor[];
}

export interface DeploymentOptions {
  name: string;
  isolates: number;
  vars: Record<string, string>;
}

export class Deployment {
  readonly url: string;
  readonly #world: World;
  readonly #program: Program;
  readonly #name: string;
  readonly #bindings: Bindings;
  readonly #hosts: (Host | null)[];
  readonly #disks: (() => Disk[])[] = [];
  #requests = 0;

  constructor(world: World, program: Program, { name, isolates, vars }: DeploymentOptions) {
    this.url = `https://${name}.invalid`;
    this.#world = world;
    this.#program = program;
    this.#name = name;
    this.#hosts = Array.from({ length: isolates }, () => null);
    this.#bindings = { ...vars };
    for (const { name: binding, class_name } of config.durable_objects.bindings) {
      const Class = program.worker[class_name] as ObjectClass;
      const namespace = new Namespace(world, `${name}:${class_name}`, (label) => ({
        Class,
        ...this.#place(label, true),
      }));
      this.#bindings[binding] = namespace;
      this.#disks.push(() => Array.from(namespace.objects.values(), ({ disk }) => disk));
    }
    for (const { binding } of config.r2_buckets) {
      this.#bindings[binding] = new Bucket(world, `${name}:${binding}`);
    }
    for (const { binding } of config.d1_databases) {
      const database = new D1(world, `${name}:${binding}`);
      this.#bindings[binding] = database;
      this.#disks.push(() => [database.disk]);
    }
    world.servers.set(this.url, (request) => this.#serve(request));
  }

  /** SQLite's memory is not the garbage collector's. */
  dispose(): void {
    for (const disk of this.#disks.flatMap((list) => list())) disk.erase();
  }

  #place(name: string, isRepeatable: boolean): { actor: Actor; env: Bindings } {
    const slot = this.#world.random.below(this.#hosts.length);
    const host = this.#hosts[slot] ?? {
      isolate: this.#program.startIsolate(),
      env: { ...this.#bindings },
      actors: [],
    };
    this.#hosts[slot] = host;
    const actor = new Actor(name, isRepeatable, host.isolate);
    host.actors.push(actor);
    return { actor, env: host.env };
  }

  #restartIsolate(): void {
    const slot = this.#world.random.below(this.#hosts.length);
    this.#world.record(`${this.#name} restarts isolate ${slot}`);
    for (const actor of this.#hosts[slot]?.actors ?? []) actor.end();
    this.#hosts[slot] = null;
  }

  #serve(request: Request): Promise<Response> {
    const { scheduler, faults } = this.#world;
    const isRepeatable =
      request.headers.has("Idempotency-Key") || REPEATABLE_PATH.test(request.url);
    const { actor, env } = this.#place(`${this.#name}:request ${++this.#requests}`, isRepeatable);
    actor.afterTurn = () => {
      if (faults.strikes("request killed")) scheduler.after(0, () => actor.end());
      if (faults.strikes("isolate restarted")) scheduler.after(0, () => this.#restartIsolate());
    };
    const background: Promise<unknown>[] = [];
    const context = { waitUntil: (work: Promise<unknown>) => background.push(work) };
    const answered = scheduler.enter(actor, async () => {
      const response = await this.#program.worker.default.fetch(request, env, context);
      await response.body?.bytes;
      return response;
    });
    // What a request has not asked to wait for ends with it.
    void Promise.allSettled([answered])
      .then(() => Promise.allSettled(background))
      .then(() => scheduler.after(0, () => actor.end()));
    return answered;
  }
}
