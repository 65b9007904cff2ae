/** Headrace with V8's inspector attached to its isolate, for what cannot be seen from outside. */
import { once } from "node:events";
import { Miniflare } from "miniflare";
import { WebSocket } from "ws";
import { bundleForServing } from "../../cli/serve/bundle.ts";
import { readWorkerConfig } from "../../cli/serve/config.ts";
import { DEFAULT_ROOT_PASSWORD } from "../../cli/serve/variables.ts";
import { checked, withDataDir } from "./contender.ts";
import { Headrace } from "./headrace.ts";

const HOST = "127.0.0.1";

/** Calls a method of the DevTools protocol. */
export type Inspect = <T>(method: string, params?: object) => Promise<T>;

function inspectOver(socket: WebSocket): Inspect {
  const waiting = new Map<number, (reply: { result?: unknown; error?: unknown }) => void>();
  let lastId = 0;
  socket.on("message", (data) => {
    const reply = JSON.parse(String(data));
    waiting.get(reply.id)?.(reply);
    waiting.delete(reply.id);
  });
  return <T>(method: string, params = {}) =>
    new Promise<T>((resolve, reject) => {
      waiting.set(++lastId, ({ result, error }) =>
        error ? reject(new Error(`${method}: ${JSON.stringify(error)}`)) : resolve(result as T),
      );
      socket.send(JSON.stringify({ id: lastId, method, params }));
    });
}

export async function withInspectedHeadrace<T>(
  work: (headrace: Headrace, inspect: Inspect) => Promise<T>,
): Promise<T> {
  const config = readWorkerConfig();
  const contents = await bundleForServing();
  return withDataDir(async (dataDir) => {
    const miniflare = new Miniflare({
      cf: false,
      host: HOST,
      inspectorPort: 0,
      defaultPersistRoot: dataDir,
      name: config.name,
      modules: [{ type: "ESModule", path: "worker.js", contents }],
      compatibilityDate: config.compatibility_date,
      compatibilityFlags: config.compatibility_flags,
      bindings: { HEADRACE_ROOT_PASSWORD: DEFAULT_ROOT_PASSWORD },
      durableObjects: Object.fromEntries(
        config.durable_objects.bindings.map((it) => [
          it.name,
          { className: it.class_name, useSQLite: true },
        ]),
      ),
      r2Buckets: config.r2_buckets.map(({ binding }) => binding),
      unsafeDirectSockets: [{ host: HOST }],
    });
    try {
      const socket = new WebSocket(
        new URL(`/core:user:${config.name}`, await miniflare.getInspectorURL()),
      );
      await once(socket, "open");
      const headrace = new Headrace(String(await miniflare.unsafeGetDirectURL()));
      return await checked(headrace, () => work(headrace, inspectOver(socket))).finally(() =>
        socket.terminate(),
      );
    } finally {
      await miniflare.dispose();
    }
  });
}
