/** Counts an object's rows as they are billed, and keeps its alarm on the harness's clock. */
import { clockOffsetMs, realNow, settledOffsetMs } from "./clock.ts";
import { bytesOf } from "./counters.ts";
import type { ObjectCounters } from "./protocol.ts";
import { type Method, scopes, wrap } from "./scope.ts";

const ROW_BYTES_MAX = 2_000_000;

/** Gives a function that moves the alarm after the clock has jumped. */
export function wrapStorage(
  storage: DurableObjectStorage,
  counters: () => ObjectCounters,
): () => Promise<void> {
  /** How far the stored alarm is behind the time that the object asked for. */
  let offsetMs = settledOffsetMs();
  /** The harness's own use goes straight through, and an evicted instance is shut out. */
  const intercept = (target: object, name: string, wrapper: Method): void =>
    wrap(target, name, (original, ...args) => {
      const scope = scopes.getStore();
      if (scope === undefined) return original(...args);
      if (scope.ended) throw new Error("This instance of the object has been evicted.");
      return wrapper(original, ...args);
    });

  intercept(storage.sql, "exec", (exec, ...args) => {
    limitRow(args.slice(1));
    counters().bytes += bytesOf(args.slice(1));
    const cursor = exec(...args);
    // A cursor's counts grow while it is read, and none may be held over an `await`.
    queueMicrotask(() => {
      counters().rowsRead += cursor.rowsRead;
      counters().rowsWritten += cursor.rowsWritten;
    });
    return cursor;
  });
  for (const store of [storage, storage.kv]) {
    for (const name of ["get", "put", "delete"]) {
      intercept(store, name, (original, keys, ...rest) => {
        const rows = typeof keys === "string" ? 1 : Object.keys(keys).length;
        counters()[name === "get" ? "rowsRead" : "rowsWritten"] += rows;
        counters().bytes += bytesOf(rest);
        return original(keys, ...rest);
      });
    }
  }
  intercept(storage, "setAlarm", (set, time, ...rest) => {
    counters().rowsWritten++;
    // A time that the platform refuses stays as it is, so that it is refused here too.
    return set(Number(time) > 0 ? notPast(Number(time) - offsetMs) : time, ...rest);
  });
  intercept(storage, "getAlarm", async (get, ...args) => {
    const time = await get(...args);
    return time === null ? null : time + offsetMs;
  });
  for (const name of ["deleteAlarm", "deleteAll"]) {
    intercept(storage, name, (original, ...args) => original(...args));
  }

  return async () => {
    const time = await storage.getAlarm();
    const jumpMs = clockOffsetMs() - offsetMs;
    offsetMs += jumpMs;
    if (time !== null) await storage.setAlarm(notPast(time - jumpMs));
  };
}

/** By the largest value, since an upsert names one twice. A local SQLite allows a tenth more. */
function limitRow(values: readonly unknown[]): void {
  for (const value of values) {
    const bytes = typeof value === "string" ? Buffer.byteLength(value) : Object(value).byteLength;
    if (bytes > ROW_BYTES_MAX) throw new Error("string or blob too big: SQLITE_TOOBIG");
  }
}

function notPast(realTime: number): number {
  return Math.max(realTime, realNow());
}
