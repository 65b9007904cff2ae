/** Statements that change the catalog. Under an Idempotency-Key, each takes effect once. */

import {
  INFORMATION_SCHEMA,
  refuseInformationSchema,
  requireDatabase,
} from "../../core/catalog/lookup.ts";
import type { Change, Database } from "../../core/catalog/schema.ts";
import type { ErrorCode } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import type { Origin } from "../../core/log-entry.ts";
import type { ResultColumn, ResultSet, ResultStream } from "../../core/result.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Page } from "../../core/statement/select.ts";
import type { Statement } from "../../core/statement.ts";
import type { Model, Value } from "../../core/tablet.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog, type TableBasis } from "../../rpc/catalog.ts";
import type { Caller } from "../caller.ts";
import type { WriteKey } from "../write/key.ts";
import type { Produced } from "../write/producer.ts";

/** Without the key, the repeat of a DROP would take whatever was written since the first. */
export async function changeCatalog(
  { env, key, origin }: Session,
  changes: readonly Change[],
  tolerate: readonly ErrorCode[] = [],
  basis?: readonly TableBasis[],
): Promise<void> {
  for (const change of changes) {
    if ("database" in change && change.database === INFORMATION_SCHEMA)
      await tableDatabase(env, change.database);
  }
  await key?.claim([], { points: 0 });
  await schemaCatalog(env).change(changes, { once: key?.once, tolerate, basis, origin });
}

/**
 * For a statement that has been refused. Its first attempt may be the reason, as when that dropped
 * the series which the repeat cannot find. Then the repeat succeeds; otherwise the key is freed.
 */
export async function isRepeatOfSuccess({ env, key }: Session): Promise<boolean> {
  if (!key) return false;
  if (await schemaCatalog(env).finishChange(key.once)) return true;
  await key.release();
  return false;
}

/** Who runs a statement, and how. */
export interface Session extends Caller {
  readonly dialect: Model;
  /** Checked. Without it, the deployment's holds. */
  readonly zone?: string;
  readonly timeoutMs?: number;
  /** Ends a query when its client has gone. */
  readonly signal?: AbortSignal;
  /** Queries read this replica's followers instead of the leaders. */
  readonly replica?: string;
  readonly key?: WriteKey;
  /** What `key` stands in for. An INSERT is one write, and goes by these instead. */
  readonly producers?: readonly Produced[];
  /** Given when a pipe brought the statement, whose changes then count as forwarded. */
  readonly origin?: Origin;
  /** A statement adds what the user should know although it succeeded. */
  readonly warnings: string[];
  /** Set by an INSERT that left out rows which had outlived their TTL. */
  expiredRows?: number;
  /** Set by SET TIME ZONE. Whoever holds the connection keeps it. */
  chosenZone?: string;
}

export function clockOf({ env, zone }: Session): Clock {
  const { precision, timeZone } = settingsOf(env);
  return { precision, zone: zone ?? timeZone };
}

export type StatementOf<Kind extends Statement["kind"]> = Statement & { kind: Kind };

/** One function for each kind of statement. A statement without a result gives nothing. */
export type Executors<Kind extends Statement["kind"]> = {
  readonly [K in Kind]: (
    statement: StatementOf<K>,
    session: Session,
  ) => Promise<K extends "select" ? ResultSet | ResultStream : ResultSet> | Promise<void>;
};

/** The result of a SHOW. A column given by its name alone is TEXT. */
export function listing(
  columns: readonly (string | ResultColumn)[],
  rows: (Value | null)[][],
  { offset, limit }: Page = { offset: 0, limit: null },
): ResultSet {
  return {
    shape: "listing",
    columns: columns.map((column) =>
      typeof column === "string" ? { name: column, type: "TEXT" } : column,
    ),
    rows: rows.slice(offset, limit === null ? undefined : offset + limit),
  };
}

export function ttlText(ttlMs: number | null): string {
  return ttlMs === null ? "INF" : String(ttlMs);
}

export function byName<T extends { name: string }>(items: readonly T[]): T[] {
  return items.toSorted((a, b) => (a.name < b.name ? -1 : 1));
}

export async function tableDatabase(env: Env, name: string): Promise<Database> {
  const databases = await schemaCatalog(env).databases([{ model: "table", name }]);
  if (databases.length === 0) refuseInformationSchema(name);
  return requireDatabase(databases, "table", name);
}
