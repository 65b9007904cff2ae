/** Failures that a test has ordered. */
import type { FailureKind, R2Fault, RpcFault } from "./protocol.ts";

export class Faults<Fault extends RpcFault | R2Fault> {
  #pending: (Fault & { kind: FailureKind; skip: number; times: number })[] = [];

  add(fault: Fault): void {
    this.#pending.push({ kind: "retryable", skip: 0, times: 1, ...fault });
  }

  clear(): void {
    this.#pending = [];
  }

  /** Does the work, unless the first unspent fault that matches says otherwise. */
  async apply<T>(
    matches: (fault: Fault) => boolean,
    work: () => T | Promise<T>,
    late: (() => unknown)[] = [],
  ): Promise<T> {
    const fault = this.#pending.find((each) => each.times > 0 && matches(each));
    if (fault === undefined || fault.skip-- > 0) return work();
    fault.times--;
    if (fault.kind === "reply-lost") await work();
    if (fault.kind === "late") late.push(work);
    throw platformError(`Injected failure: ${fault.kind}.`, fault.kind);
  }
}

export function platformError(message: string, kind: FailureKind): Error {
  return Object.assign(
    new Error(message),
    kind === "overloaded" ? { overloaded: true } : { retryable: true },
  );
}

export const rpcFaults = new Faults<RpcFault>();
export const r2Faults = new Faults<R2Fault>();
