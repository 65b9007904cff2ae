/** One Durable Object, through all its lives. */
import { FIRST_DEPTH } from "../../support/worker/depth.ts";
import type { Bindings, ObjectClass } from "../program.ts";
import type { Actor, Machine } from "../scheduler.ts";
import { Alarm } from "./alarm.ts";
import { Disk } from "./disk.ts";
import { copyOf, type ObjectImage } from "./image.ts";
import type { Socket } from "./sockets.ts";
import type { World } from "./world.ts";

/** An object that has been idle this long is taken out of memory, in any weather. */
const HIBERNATION_MS = 10_000;

export interface Placement {
  machine: Machine;
  /** Gives where an object's next life runs. Throws once the deployment has been stopped. */
  place(label: string): { Class: ObjectClass; actor: Actor; env: Bindings };
}

interface Life extends ReturnType<Placement["place"]> {
  instance?: Record<string, unknown>;
}

export class DurableObject {
  readonly label: string;
  readonly disk: Disk;
  readonly #world: World;
  readonly #name: string;
  readonly #placement: Placement;
  readonly #alarm: Alarm;
  readonly #sockets = new Set<Socket>();
  #life: Life | null = null;

  constructor(
    world: World,
    label: string,
    name: string,
    placement: Placement,
    image?: ObjectImage,
  ) {
    this.disk = image ? copyOf(image.disk) : new Disk();
    this.label = label;
    this.#world = world;
    this.#name = name;
    this.#placement = placement;
    this.#alarm = new Alarm(world, placement.machine, async () => {
      world.record(`${label} alarm`);
      return this.invoke("alarm", []);
    });
    if (image) this.#alarm.set(image.alarmAt);
  }

  image(): ObjectImage {
    return { disk: copyOf(this.disk), alarmAt: this.#alarm.stored };
  }

  stop(): void {
    this.#alarm.set(null);
    for (const socket of this.#sockets) socket.abandon();
  }

  invoke(method: string, args: unknown[], depth = FIRST_DEPTH): Promise<unknown> {
    const life = this.#awake();
    life.actor.depth = depth;
    return this.#world.scheduler.enter(life.actor, () => {
      life.instance ??= this.#construct(life);
      return Reflect.apply(life.instance[method] as () => unknown, life.instance, args);
    });
  }

  #awake(): Life {
    const { scheduler, faults } = this.#world;
    const known = this.#life?.actor;
    if (known && !known.isServing && scheduler.now - known.lastTurnAt > HIBERNATION_MS) known.end();
    if (this.#life?.actor.isAlive) return this.#life;
    const life = this.#placement.place(this.label);
    const { actor } = life;
    actor.afterTurn = () => {
      if (faults.strikes("eviction")) scheduler.after(0, () => this.#evict(actor));
    };
    this.#life = life;
    return life;
  }

  #evict(actor: Actor): void {
    if (!actor.isAlive) return;
    this.#world.record(`${this.label} is evicted`);
    actor.end();
    // A reset closes an object's sockets, and hibernation does not.
    if (this.#world.faults.coin()) return;
    for (const socket of this.#sockets) socket.abandon();
    this.#sockets.clear();
  }

  #construct({ Class, actor, env }: Life): Record<string, unknown> {
    const state = {
      id: { name: this.#name, toString: () => this.#name },
      storage: this.#storageFor(actor),
      blockConcurrencyWhile: (work: () => Promise<unknown>) =>
        work().catch((error) => actor.isAlive && Promise.reject(error)),
      waitUntil() {},
      setWebSocketAutoResponse() {},
      getWebSockets: () => [...this.#sockets],
      acceptWebSocket: (socket: Socket) => this.#accept(socket),
    };
    return new Class(state, env);
  }

  #accept(socket: Socket): void {
    const tell = (method: string, ...args: unknown[]): void =>
      void this.invoke(method, [socket, ...args]).catch(() => socket.terminate());
    this.#sockets.add(socket);
    socket.listen({
      message: (text) => tell("webSocketMessage", text),
      close: (code) => {
        tell("webSocketClose", code);
        this.#sockets.delete(socket);
      },
    });
  }

  #storageFor(actor: Actor): object {
    const disk = (): Disk => {
      if (!actor.isAlive) throw new Error(`${this.label} was reset.`);
      return this.disk;
    };
    const awaited =
      <Args extends unknown[]>(work: (...args: Args) => unknown) =>
      (...args: Args): Promise<unknown> => {
        if (this.#world.faults.strikes("eviction at storage")) this.#evict(actor);
        return actor.isAlive ? Promise.resolve(work(...args)) : new Promise(() => {});
      };
    return {
      get kv() {
        return disk().kv;
      },
      sql: {
        exec: (query: string, ...values: unknown[]) => disk().sqlite.exec(query, ...values),
        databaseSize: 0,
      },
      transactionSync: (work: () => unknown) => disk().transaction(work),
      getAlarm: awaited(() => this.#alarm.get()),
      setAlarm: awaited((at: number) => this.#alarm.set(at)),
      deleteAlarm: awaited(() => this.#alarm.set(null)),
      deleteAll: awaited(() => this.disk.erase()),
      sync: awaited(() => {}),
    };
  }
}
