/**
 * How one object, or the Worker, calls another. Callers know an object by the interface in this
 * folder, or in its feature's `contract.ts`, and never by its class.
 *
 * Any call may fail before or after it has taken effect, and one that has failed may still arrive
 * later, behind newer ones. So every method that changes anything can be repeated, and carries a
 * version, an epoch or an id by which a late one is ignored.
 */

import { fail, messageOf, newerFormatIn, type Outcome, unwrap } from "../core/errors.ts";
import type { RegionRef } from "../core/region.ts";
import { FRESH } from "../platform/call-depth.ts";
import type { Env } from "../platform/env.ts";

/** An interface as its object implements it. A refusal leaves as an `Outcome`, since errors lose their class. */
export type Served<Api> = {
  [Method in keyof Api]: Api[Method] extends (...args: infer Args) => Promise<infer Result>
    ? (...args: Args) => Result | Promise<Result> | Promise<Outcome<Result>>
    : never;
};

type Placement = Pick<RegionRef, "location" | "jurisdiction">;
type Binding = {
  [Name in keyof Env]-?: Env[Name] extends DurableObjectNamespace ? Name : never;
}[keyof Env];
export type Methods = Record<string, (...args: unknown[]) => Promise<unknown>>;

/** Every call comes through this one method, with its depth: see `platform/call-depth.ts`. */
export interface Receiver {
  receive(depth: number, method: string, args: unknown[]): Promise<unknown>;
}

function isOutcome(result: unknown): result is Outcome<unknown> {
  return typeof result === "object" && result !== null && "ok" in result;
}

function inJurisdiction(namespace: DurableObjectNamespace, name: string): DurableObjectNamespace {
  try {
    return namespace.jurisdiction(name as DurableObjectJurisdiction);
  } catch (error) {
    // A local workerd has no jurisdictions, and throws "not implemented".
    if (/not implemented/i.test(messageOf(error))) return namespace;
    throw error;
  }
}

/** Each call takes a fresh stub, since one that has thrown stays broken. */
export function remote<Api extends object>(
  env: Env,
  binding: Binding,
  name: string,
  { location, jurisdiction }: Placement = {},
): Api {
  const { callDepth, [binding]: namespace } = env;
  const space = jurisdiction ? inJurisdiction(namespace, jurisdiction) : namespace;
  const options = location ? { locationHint: location as DurableObjectLocationHint } : undefined;
  const call = async (method: string, args: unknown[]): Promise<unknown> => {
    let result: unknown;
    try {
      // No await may come between the last look at the depth and the call.
      while (callDepth?.holdUp) await callDepth.holdUp;
      const stub = space.get(space.idFromName(name), options) as unknown as Receiver;
      result = await stub.receive((callDepth?.value ?? FRESH) + 1, method, args);
    } catch (error) {
      const refusal = newerFormatIn(error);
      if (refusal) throw refusal;
      const { overloaded, retryable } = error as { overloaded?: boolean; retryable?: boolean };
      if (overloaded) fail("OVERLOADED", "An object has too much to do. Slow down and try again.");
      if (retryable) fail("UNAVAILABLE", `An object is restarting: ${messageOf(error)} Try again.`);
      throw error;
    }
    return isOutcome(result) ? unwrap(result) : result;
  };
  return new Proxy({} as Api, {
    get: (_, method: string) =>
      method === "then" ? undefined : (...args: unknown[]) => call(method, args),
  });
}
