import { FRESH, ObjectDepth } from "../platform/call-depth.ts";
import type { Env } from "../platform/env.ts";
import type { Methods, Receiver } from "./stub.ts";

/** The events that do not come through `remote`. An object has those that it needs. */
interface Handlers {
  alarm?(info?: AlarmInvocationInfo): void | Promise<void>;
  fetch?(request: Request): Response | Promise<Response>;
  webSocketMessage?(socket: WebSocket, data: string | ArrayBuffer): void | Promise<void>;
}

type ObjectClass = new (ctx: DurableObjectState, env: Env) => Handlers;

/** An object's class as it is exported: it takes the calls of `remote`, and counts their depth. */
export function counted(Class: ObjectClass): ObjectClass {
  return class extends Class implements Receiver {
    readonly #depth: ObjectDepth;

    constructor(ctx: DurableObjectState, env: Env) {
      const callDepth = new ObjectDepth(ctx.storage);
      super(ctx, { ...env, callDepth });
      this.#depth = callDepth;
    }

    receive(depth: number, method: string, args: unknown[]): Promise<unknown> {
      this.#depth.enter(depth);
      return (this as unknown as Methods)[method](...args);
    }

    override alarm(info?: AlarmInvocationInfo): Promise<void> {
      return this.#depth.alarm(() => super.alarm?.(info));
    }

    override fetch(request: Request): Response | Promise<Response> {
      this.#depth.enter(FRESH + 1);
      return super.fetch?.(request) ?? new Response(null, { status: 404 });
    }

    override webSocketMessage(socket: WebSocket, data: string | ArrayBuffer): void | Promise<void> {
      this.#depth.enter(FRESH);
      return super.webSocketMessage?.(socket, data);
    }
  };
}
