/** Production's clock, which moves only after I/O, plus an offset by which tests jump ahead. */
import { env } from "cloudflare:workers";
import { scopes, wrap } from "./scope.ts";

export const realNow: () => number = Date.now;

let offsetMs = Number(Reflect.get(env, "HARNESS_CLOCK_OFFSET_MS"));
let settledMs = offsetMs;
/** 0 until the first event, as in production. */
let frozenAt = 0;

export function clockOffsetMs(): number {
  return offsetMs;
}

/** The offset that every stored alarm reckons with. It trails during a jump. */
export function settledOffsetMs(): number {
  return settledMs;
}

export async function jump(ms: number, moveAlarms: () => Promise<void>): Promise<void> {
  offsetMs += ms;
  tick();
  await moveAlarms();
  settledMs = offsetMs;
}

/** Lets the clock catch up. Called where an event starts or I/O completes. */
export function tick(): void {
  frozenAt = Math.max(frozenAt, realNow() + offsetMs);
}

/** Runs I/O: the clock moves when it completes, and an evicted object never hears of it. */
export function io<T>(work: () => T | Promise<T>): Promise<T> {
  const scope = scopes.getStore();
  const never = new Promise<never>(() => {});
  if (scope?.ended) return never;
  return (async () => work())().finally(() => (scope?.ended ? never : tick()));
}

export function subrequest<T>(work: () => T | Promise<T>): Promise<T> {
  return io(() => {
    scopes.getStore()?.countSubrequest();
    return work();
  });
}

/** A subrequest that takes a connection, as one to an object does not. */
export function connection<T>(work: () => T | Promise<T>): Promise<T> {
  const scope = scopes.getStore();
  return subrequest(() => {
    scope?.depthOfCallTo("R2, D1 or a server");
    return scope ? scope.connect(() => io(work)) : work();
  });
}

export function freezeClock(): void {
  const now = (): number => frozenAt;
  Date.now = now;
  wrap(performance, "now", now);
  globalThis.Date = new Proxy(Date, {
    construct: (target, args, newTarget) =>
      Reflect.construct(target, args.length === 0 ? [frozenAt] : args, newTarget),
  });
  for (const name of ["setTimeout", "setInterval"]) {
    wrap(globalThis, name, (schedule, callback, ...rest) => {
      const scope = scopes.getStore();
      const timer = schedule(
        (...args: unknown[]) => {
          if (scope?.ended) return clearInterval(timer);
          tick();
          callback(...args);
        },
        ...rest,
      );
      return timer;
    });
  }
  wrap(scheduler, "wait", (wait, ...args) => io(() => wait(...args)));
}
