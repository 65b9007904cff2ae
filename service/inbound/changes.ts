/** Changes that IoTDB has made, which come here in any order with the writes that they concern. */

import { devicesOfChange, isSeriesChange } from "../../core/catalog/change.ts";
import { databaseOfPath } from "../../core/catalog/lookup.ts";
import type { Change, SeriesSchema } from "../../core/catalog/schema.ts";
import { type ErrorCode, fail, hasCode } from "../../core/errors.ts";
import { isUnder } from "../../core/path.ts";
import { clockAfter } from "../../core/replication/file-order.ts";
import { HybridClock, type Stamp } from "../../core/stamp.ts";
import type { Statement } from "../../core/statement.ts";
import type { Model } from "../../core/tablet.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { isRemoving } from "../../storage/removals.ts";
import { OUTDATED, refuseOversized } from "../replication/arrival.ts";
import { authorizeChange } from "../replication/authorize.ts";
import { converge } from "../replication/converge.ts";
import { execute } from "../sql/execute.ts";
import { shownStorage } from "../sql/listings.ts";
import type { Session } from "../sql/session.ts";
import { mergeSeries } from "../write/create-series.ts";
import type { Sender } from "./sender.ts";

/** Each round is caused by someone else's change of the same schema at the same moment. */
const ROUNDS_MAX = 8;
/** What a statement would alter or drop has been dropped since, or the statement is a repeat. */
const GONE: readonly ErrorCode[] = [
  "DATABASE_NOT_FOUND",
  "TABLE_NOT_FOUND",
  "COLUMN_NOT_FOUND",
  "SERIES_NOT_FOUND",
  "TEMPLATE_NOT_FOUND",
];
/** Beats what a write gave a series that it created, and loses to any alteration. */
const AS_DECLARED: Stamp = [1, 1];

/** A ConfigNode's changes come about a second after those of a DataNode that need them. */
const LOOKS_MAX = 25;
const LOOK_EVERY_MS = 200;

const clock = new HybridClock(0);

/** Above the stamps of all that has been stored. */
export function stampNow(): Stamp {
  const now = Date.now();
  clock.observe(clockAfter(now));
  return clock.tick(now);
}

/** Gives what `look` finds once it `isThere`, or what it found last. */
export async function awaitSchema<T>(
  look: () => Promise<T>,
  isThere: (found: T) => boolean,
): Promise<T> {
  for (let looks = 1; ; looks++) {
    const found = await look();
    if (looks === LOOKS_MAX || isThere(found)) return found;
    await scheduler.wait(LOOK_EVERY_MS);
  }
}

/** IoTDB names the storage of every series. Only what is not the default is kept. */
function declared({ encoding, compression, ...series }: SeriesSchema): SeriesSchema {
  const usual = shownStorage(series);
  const own = Object.entries({ encoding, compression }).filter(
    ([, value], at) => value !== undefined && value !== usual[at],
  );
  if (own.length === 0) return series;
  const stamps = Object.fromEntries(own.map(([aspect]) => [aspect, AS_DECLARED]));
  return { ...series, ...Object.fromEntries(own), stamps };
}

export async function applyChange(
  { env, principal, origin }: Sender,
  change: Change,
): Promise<void> {
  authorizeChange(principal, change);
  if (isSeriesChange(change)) {
    const devices = devicesOfChange(change).map((it) => ({
      ...it,
      series: it.series.map(declared),
    }));
    // Without its database, a series would get one at level 1.
    await awaitSchema(
      () => schemaCatalog(env).databases([{ model: "tree", name: change.database }]),
      (databases) =>
        devices.every(
          ({ device }) => !isUnder(device, change.database) || databaseOfPath(databases, device),
        ),
    );
    return mergeSeries(env, devices, { origin });
  }
  refuseOversized(change);
  const catalog = schemaCatalog(env);
  for (let round = 0; round < ROUNDS_MAX; round++) {
    const changes = converge(await catalog.schemas(), change);
    try {
      if (changes.length > 0) await catalog.change(changes, { origin });
      // What it removes may be in a file that is still on its way.
      else if (isRemoving(change))
        await catalog.change([], { origin, received: change, stamp: stampNow() });
      return;
    } catch (error) {
      if (!hasCode(error, ...OUTDATED)) throw error;
    }
  }
  fail("UNAVAILABLE", "The schema kept changing while a change was applied. Try again.");
}

export function sessionOf({ env, principal, origin }: Sender, dialect: Model): Session {
  return { env, principal, origin, dialect, warnings: [] };
}

export async function applyStatement(statement: Statement, session: Session): Promise<void> {
  try {
    await execute(statement, session);
  } catch (error) {
    if (!hasCode(error, ...GONE)) throw error;
  }
}
