/** Headrace with V8's inspector attached to its isolate, for what cannot be seen from outside. */
import { once } from "node:events";
import { WebSocket } from "ws";
import { readWorkerConfig } from "../../cli/serve/config.ts";
import { freePort } from "../../cli/serve/ports.ts";
import { checked, withWorker } from "./contender.ts";
import { Headrace } from "./headrace.ts";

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
  const inspectorPort = await freePort();
  return withWorker({ inspectorPort }, async (url) => {
    const target = `ws://127.0.0.1:${inspectorPort}/core:user:${readWorkerConfig().name}`;
    const socket = new WebSocket(target);
    try {
      await once(socket, "open");
      return await checked(new Headrace(url), (headrace) => work(headrace, inspectOver(socket)));
    } finally {
      socket.terminate();
    }
  });
}
