/** Points the clock, chance and the network of this process at a world, for the product and its clients. */
import type { Turn } from "../scheduler.ts";
import { seededCrypto } from "./crypto.ts";
import { FixedLengthStream, hasWriteId, type Init, Request, Response } from "./http.ts";
import { socketPair } from "./sockets.ts";
import type { World } from "./world.ts";

/** A receiver that drops repeats by itself must bear them. A webhook cannot. */
const REPEATABLE_PATH = "/v1/replicate";

function fetchIn(world: World, url: string | URL, init: Init = {}): Promise<Response> {
  const { origin, pathname, href } = new URL(url);
  const caller = world.scheduler.current.machine?.url ?? "";
  const request = new Request(href, init);
  const isJson = request.headers.get("Content-Type") === "application/json";
  const call = {
    link: "HTTP",
    target: origin,
    what: `${request.method} ${pathname}`,
    details:
      isJson && init.body instanceof Uint8Array ? Buffer.from(init.body).toString() : init.body,
    isRepeatable: pathname === REPEATABLE_PATH || hasWriteId(request),
    signal: init.signal,
    mishap: world.partitionBetween(caller, origin),
  } as const;
  // Looked up on arrival, since a deployment may be replaced while a request is on its way.
  return world.exchange(call, (depth) => {
    const serve = world.servers.get(origin);
    if (!serve) throw new Error(`There is no ${origin} in this world.`);
    return serve(request.clone(), depth);
  });
}

/** Gives the function that puts everything back. */
export function install(world: World): () => void {
  const { scheduler, random } = world;
  const setTimeout = (run: () => void, ms = 0): Turn => scheduler.after(ms, run, scheduler.current);
  const log = (line: string): void => {
    if (scheduler.current.isAlive) world.record(`${scheduler.current.name} logs`, line);
  };
  const undos = [
    replace(Date, { now: () => scheduler.now + (scheduler.current.machine?.skewMs ?? 0) }),
    replace(Math, { random: () => random.fraction() }),
    replace(console, {
      info: log,
      warn: log,
      error(line: string) {
        log(line);
        if (scheduler.current.isAlive) world.errors.push(line);
      },
    }),
    replace(globalThis, {
      $actor: () => scheduler.current,
      setTimeout,
      clearTimeout: (turn?: Turn) => scheduler.cancel(turn),
      scheduler: { wait: (ms: number) => new Promise<void>((wake) => setTimeout(wake, ms)) },
      crypto: seededCrypto(random),
      fetch: (url: string, init?: Init) => fetchIn(world, url, init),
      Request,
      Response,
      FixedLengthStream,
      WebSocketPair: new Proxy(Object, { construct: () => socketPair(world) }),
      WebSocketRequestResponsePair: Object,
    }),
  ];
  return () => {
    for (const undo of undos) undo();
  };
}

function replace(owner: object, values: Record<string, unknown>): () => void {
  const before = Object.keys(values).map(
    (name) => [name, Object.getOwnPropertyDescriptor(owner, name)] as const,
  );
  for (const [name, value] of Object.entries(values)) {
    Object.defineProperty(owner, name, { value, configurable: true, writable: true });
  }
  return () => {
    for (const [name, descriptor] of before) {
      if (descriptor) Object.defineProperty(owner, name, descriptor);
      else Reflect.deleteProperty(owner, name);
    }
  };
}
