/** What the harness in Node and its half in workerd say to each other. */

/** Requests under this path go to the harness and never reach the Worker under test. */
export const CONTROL_PATH = "/__harness/";

export interface ObjectName {
  className: string;
  name: string;
}

export interface ObjectCounters extends ObjectName {
  /** By method; `fetch` and the WebSocket handlers count as methods. */
  calls: Record<string, number>;
  alarms: number;
  /** How many calls deep its deepest request was. A Worker's call is 2 deep. */
  depth: number;
  /** As billed: index entries, key-value writes and each `setAlarm` count. */
  rowsWritten: number;
  rowsRead: number;
  /** About what its calls brought and took away, and what it stored. */
  bytes: number;
  /** Wall time with at least one call or alarm under way. */
  activeMs: number;
}

export interface Counters {
  objects: ObjectCounters[];
  /** By operation: `put`, `get`, `head`, `list`, `delete`, `uploadPart` and so on. */
  r2: Record<string, number>;
}

/**
 * `retryable` and `overloaded` fail before anything is done, with that property on the error.
 * `reply-lost` does the work and then fails as retryable. `late`, for calls to objects, fails as
 * retryable and leaves the work to `deliverLateCalls`.
 */
export type FailureKind = "retryable" | "overloaded" | "reply-lost" | "late";

interface FaultPlan {
  kind?: FailureKind;
  /** Matching calls to let through first. */
  skip?: number;
  /** Matching calls to fail: 1 unless given, and `Infinity` for all until `clearFaults`. */
  times?: number;
}

/** Whatever is left out matches anything. The method `alarm` is the alarm handler. */
export interface RpcFault extends FaultPlan, Partial<ObjectName> {
  method?: string;
}

export interface R2Fault extends FaultPlan {
  binding?: string;
  operation?: string;
  keyIncludes?: string;
}

export type SqlParameter = string | number | null | Uint8Array;
export type SqlRow = Record<string, SqlParameter>;

/** Each takes and gives plain data, in which bytes may appear. */
export interface Controls {
  evict(objects: ObjectName[]): void;
  advanceClock(ms: number, objects: ObjectName[]): void;
  loseAlarms(objects: ObjectName[]): void;
  deliverLateCalls(objects: ObjectName[]): void;
  now(): number;
  counters(): Counters;
  resetCounters(): void;
  failRpc(fault: RpcFault): void;
  failR2(fault: R2Fault): void;
  clearFaults(): void;
  bucketKeys(binding: string, prefix: string): string[];
  readObject(binding: string, key: string): Uint8Array | null;
  writeObject(binding: string, key: string, bytes: Uint8Array): void;
  deleteObject(binding: string, key: string): void;
  objectSql(object: ObjectName, query: string, parameters: SqlParameter[]): SqlRow[];
  putValue(object: ObjectName, key: string, value: unknown): void;
  d1Sql(query: string, parameters: SqlParameter[]): SqlRow[];
}

/** JSON that also carries bytes, and `Infinity` as the largest safe integer. */
export function encode(value: unknown): string {
  return JSON.stringify(value ?? null, function (this: Record<string, unknown>, key, replaced) {
    const original = this[key]; // Before a Buffer's `toJSON`.
    if (original === Number.POSITIVE_INFINITY) return Number.MAX_SAFE_INTEGER;
    const bytes = original instanceof ArrayBuffer ? new Uint8Array(original) : original;
    return bytes instanceof Uint8Array
      ? { $bytes: Buffer.from(bytes).toString("base64") }
      : replaced;
  });
}

export function decode<T>(text: string): T {
  return JSON.parse(text, (_, value) =>
    typeof value?.$bytes === "string" ? new Uint8Array(Buffer.from(value.$bytes, "base64")) : value,
  );
}
