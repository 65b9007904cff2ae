/** What this isolate has done that production would bill. */
import type { Counters, ObjectCounters, ObjectName } from "./protocol.ts";

const objects = new Map<string, ObjectCounters>();
let r2: Record<string, number> = {};

export function countersOf({ className, name }: ObjectName): ObjectCounters {
  const key = `${className}:${name}`;
  let counters = objects.get(key);
  if (counters === undefined) {
    counters = {
      className,
      name,
      calls: {},
      alarms: 0,
      depth: 0,
      bytes: 0,
      rowsWritten: 0,
      rowsRead: 0,
      activeMs: 0,
    };
    objects.set(key, counters);
  }
  return counters;
}

export function countR2(operation: string): void {
  r2[operation] = (r2[operation] ?? 0) + 1;
}

export function readCounters(): Counters {
  return { objects: [...objects.values()], r2 };
}

export function resetCounters(): void {
  objects.clear();
  r2 = {};
}

/** Roughly, as it would be sent or stored. Long arrays of numbers are typed, so this is quick. */
export function bytesOf(value: unknown): number {
  if (typeof value === "string") return value.length;
  if (typeof value !== "object" || value === null) return 8;
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return value.byteLength;
  const parts = value instanceof Map || value instanceof Set ? [...value] : Object.values(value);
  return parts.reduce((sum: number, part) => sum + bytesOf(part), 0);
}
