/** Production's bound on chains of calls, which the harness and the simulator both enforce. */

const DEPTH_MAX = 16;

/** Of a request from outside, an alarm and a WebSocket's event. */
export const FIRST_DEPTH = 1;
/** Carries the count from one deployment to another, as a service binding does. */
export const DEPTH_HEADER = "Harness-Depth";
export const TOO_DEEP = "Subrequest depth limit exceeded.";

/**
 * The depth of a call from code that is `depth` deep. A retry could hide the error from a test, so
 * `report` is told too.
 */
export function deeper(depth: number, target: string, report: (line: string) => void): number {
  if (depth < DEPTH_MAX) return depth + 1;
  const message = `${TOO_DEEP} The call was to ${target}.`;
  report(message);
  throw new Error(message);
}

export function isToDeployment(url: string): boolean {
  return new URL(url).pathname.endsWith("/v1/replicate");
}

/** The product sends every call between objects through one method, which names the real one. */
export function meantBy(method: string, args: unknown[]): [method: string, args: unknown[]] {
  return method === "receive" ? [args[1] as string, args[2] as unknown[]] : [method, args];
}
