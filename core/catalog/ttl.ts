import { isUnder } from "../path.ts";
import { type Precision, TICKS_PER_MS, TIME_MIN } from "../time.ts";
import type { Database, TtlRule } from "./schema.ts";

export function ttlOfPath(rules: readonly TtlRule[], path: string): number | null {
  let best: TtlRule | undefined;
  for (const rule of rules) {
    if (isUnder(path, rule.path) && rule.path.length > (best?.path.length ?? 0)) best = rule;
  }
  return best?.ttlMs ?? null;
}

export function ttlOfTable(database: Database, name: string): number | null {
  const own = database.tables.find((table) => table.name === name)?.ttlMs;
  return own === undefined ? database.ttlMs : own;
}

/** Every distinct TTL that bears on some of the database's data. */
export function ttlsOf(database: Database): number[] {
  const ttls = [database, ...database.tables, ...database.ttlRules].map(({ ttlMs }) => ttlMs);
  return [...new Set(ttls)].filter((ttl) => typeof ttl === "number");
}

/** The first time that is still alive. */
export interface Expiry {
  ofDevice(path: string): bigint;
  ofTable(name: string): bigint;
}

export function expiryOf(database: Database, nowMs: number, precision: Precision): Expiry {
  const firstAlive = (ttlMs: number | null): bigint => {
    if (ttlMs === null) return TIME_MIN;
    const time = BigInt(nowMs - ttlMs) * TICKS_PER_MS[precision];
    return time < TIME_MIN ? TIME_MIN : time;
  };
  return {
    ofDevice: (path) => firstAlive(ttlOfPath(database.ttlRules, path)),
    ofTable: (name) => firstAlive(ttlOfTable(database, name)),
  };
}

/** The rules that can decide the TTL of something in the database at `path`. */
export function rulesFor(rules: readonly TtlRule[], path: string): TtlRule[] {
  return rules.filter((rule) => isUnder(path, rule.path) || isUnder(rule.path, path));
}
