/** The objects of one class, and the stubs by which they are called. */
import { meantBy } from "../../support/worker/depth.ts";
import { clone } from "./clone.ts";
import { type Init, Request } from "./http.ts";
import type { ObjectImage } from "./image.ts";
import { DurableObject, type Placement } from "./object.ts";
import type { World } from "./world.ts";

export class Namespace {
  readonly objects = new Map<string, DurableObject>();
  readonly #world: World;
  readonly #label: string;
  readonly #placement: Placement;

  constructor(
    world: World,
    label: string,
    placement: Placement,
    images: Iterable<[name: string, ObjectImage]> = [],
  ) {
    this.#world = world;
    this.#label = label;
    this.#placement = placement;
    for (const [name, image] of images) this.#add(name, image);
  }

  idFromName(name: string): string {
    return name;
  }

  getByName(name: string): object {
    return this.get(name);
  }

  get(name: string): object {
    const object = this.objects.get(name) ?? this.#add(name);
    const methodOf =
      (method: string) =>
      (...args: unknown[]) =>
        method === "fetch" ? this.#fetch(object, args) : this.#call(object, method, args);
    return new Proxy({}, { get: (_, it: string) => (it === "then" ? undefined : methodOf(it)) });
  }

  #add(name: string, image?: ObjectImage): DurableObject {
    const label = `${this.#label}(${name.replace(/(?<=^\w{4})[\w-]{32}(?=\/|$)/, "")})`;
    const object = new DurableObject(this.#world, label, name, this.#placement, image);
    this.objects.set(name, object);
    return object;
  }

  #fetch(object: DurableObject, [url, init]: unknown[]): Promise<unknown> {
    const call = { link: "object", target: object.label, what: "fetch" } as const;
    const request = new Request(url as string, init as Init);
    return this.#world.exchange(call, (depth) => object.invoke("fetch", [request], depth));
  }

  #call(object: DurableObject, method: string, args: unknown[]): Promise<unknown> {
    const world = this.#world;
    const caller = world.scheduler.current;
    const sent = clone(args, (callback) => (...given) => {
      const call = { link: "object", target: caller.name, what: "callback" } as const;
      return world.exchange({ ...call, isRepeatable: false }, () =>
        world.scheduler.enter(caller, () => callback(...clone(given))).then(clone),
      );
    });
    const [what, details] = meantBy(method, sent);
    const call = { link: "object", target: object.label, what, details } as const;
    return world.exchange(call, (depth) =>
      object
        .invoke(
          method,
          clone(sent, (stub) => stub),
          depth,
        )
        .then(clone, (error) => {
          throw asReceived(error);
        }),
    );
  }
}

/** An error loses its class on the way. */
function asReceived({ message, stack, retryable, overloaded }: Record<string, string>): Error {
  return Object.assign(new Error(message), { stack, retryable, overloaded });
}
