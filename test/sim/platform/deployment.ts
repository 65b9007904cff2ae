/** One deployment of the Worker, with the bindings of wrangler.toml, in isolates that come and go. */
import { readWorkerConfig } from "../../../cli/serve/config.ts";
import { FIRST_DEPTH } from "../../support/worker/depth.ts";
import type { Isolate } from "../isolates.ts";
import type { Bindings, ObjectClass, Program } from "../program.ts";
import { Actor, type Machine, platformError } from "../scheduler.ts";
import { Bucket } from "./bucket.ts";
import { D1 } from "./d1.ts";
import type { Disk } from "./disk.ts";
import { hasWriteId, type Request, type Response } from "./http.ts";
import { copyOf, type Image } from "./image.ts";
import { Namespace } from "./namespace.ts";
import type { DurableObject } from "./object.ts";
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
  /** What it starts with. Without one, it is empty. */
  image?: Image;
  skewMs?: number;
}

const mapValues = <From, To>(
  map: Map<string, From>,
  change: (value: From) => To,
): Map<string, To> => new Map(Array.from(map, ([key, value]) => [key, change(value)]));

export class Deployment implements Machine {
  readonly url: string;
  skewMs: number;
  readonly #world: World;
  readonly #program: Program;
  readonly #name: string;
  readonly #bindings: Bindings;
  readonly #hosts: (Host | null)[];
  readonly #namespaces = new Map<string, Namespace>();
  readonly #buckets = new Map<string, Bucket>();
  readonly #databases = new Map<string, D1>();
  readonly #copiedDisks: Disk[] = [];
  #requests = 0;
  #isStopped = false;

  constructor(world: World, program: Program, options: DeploymentOptions) {
    const { name, isolates, vars, image, skewMs = 0 } = options;
    this.url = `https://${name}.invalid`;
    this.skewMs = skewMs;
    this.#world = world;
    this.#program = program;
    this.#name = name;
    this.#hosts = Array.from({ length: isolates }, () => null);
    for (const { name: binding, class_name } of config.durable_objects.bindings) {
      const Class = program.worker[class_name] as ObjectClass;
      const place = (label: string) => ({ Class, ...this.#place(label, true) });
      const objects = image?.objects.get(binding);
      const namespace = new Namespace(
        world,
        `${name}:${class_name}`,
        { machine: this, place },
        objects,
      );
      this.#namespaces.set(binding, namespace);
    }
    for (const { binding } of config.r2_buckets) {
      const original = image?.buckets.get(binding);
      this.#buckets.set(binding, new Bucket(world, `${name}:${binding}`, original));
    }
    for (const { binding } of config.d1_databases) {
      const disk = image?.databases.get(binding);
      this.#databases.set(binding, new D1(world, `${name}:${binding}`, disk && copyOf(disk)));
    }
    const stores = [...this.#namespaces, ...this.#buckets, ...this.#databases];
    this.#bindings = { ...program.vars, ...vars, ...Object.fromEntries(stores) };
    world.servers.set(this.url, (request, depth) => this.serve(request, depth));
  }

  /** The image lasts until this deployment is disposed of. */
  copy(): Image {
    const objects = mapValues(this.#namespaces, (it) => [
      ...mapValues(it.objects, (object) => object.image()),
    ]);
    const databases = mapValues(this.#databases, ({ disk }) => copyOf(disk));
    const buckets = mapValues(this.#buckets, (it) => new Bucket(this.#world, "image", it));
    const objectDisks = [...objects.values()].flat().map(([, { disk }]) => disk);
    this.#copiedDisks.push(...objectDisks, ...databases.values());
    return { objects, buckets, databases };
  }

  /** For good. What it has sent may still arrive. */
  stop(): void {
    this.#isStopped = true;
    for (const host of this.#hosts) for (const actor of host?.actors ?? []) actor.end();
    for (const object of this.#objects()) object.stop();
  }

  /** SQLite's memory is not the garbage collector's. */
  dispose(): void {
    for (const { disk } of [...this.#objects(), ...this.#databases.values()]) disk.erase();
    for (const disk of this.#copiedDisks) disk.erase();
  }

  #objects(): DurableObject[] {
    return [...this.#namespaces.values()].flatMap(({ objects }) => [...objects.values()]);
  }

  #place(name: string, isRepeatable: boolean): { actor: Actor; env: Bindings } {
    if (this.#isStopped) throw platformError(`${this.#name} has been stopped.`, "retryable");
    const slot = this.#world.random.below(this.#hosts.length);
    const host = this.#hosts[slot] ?? {
      isolate: this.#program.startIsolate(),
      env: { ...this.#bindings },
      actors: [],
    };
    this.#hosts[slot] = host;
    const actor = new Actor(name, isRepeatable, host.isolate, this);
    host.actors.push(actor);
    return { actor, env: host.env };
  }

  #restartIsolate(): void {
    const slot = this.#world.random.below(this.#hosts.length);
    this.#world.record(`${this.#name} restarts isolate ${slot}`);
    for (const actor of this.#hosts[slot]?.actors ?? []) actor.end();
    this.#hosts[slot] = null;
  }

  serve(request: Request, depth = FIRST_DEPTH): Promise<Response> {
    const { scheduler, faults } = this.#world;
    const isRepeatable = hasWriteId(request) || REPEATABLE_PATH.test(request.url);
    const { actor, env } = this.#place(`${this.#name}:request ${++this.#requests}`, isRepeatable);
    actor.depth = depth;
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
