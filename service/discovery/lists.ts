import { requireCommon } from "../../core/auth/checks.ts";
import { rowOfName } from "../../core/discovery/names.ts";
import { fail, HeadraceError, messageOf } from "../../core/errors.ts";
import type { Env } from "../../platform/env.ts";
import {
  addSubscribedTable,
  listSubscribedTables,
  listSubscribeIds,
  removeSubscribedTable,
} from "../../plugins/discoverers/metadata.ts";
import { discoveryOwners, discoveryStatus, rediscover } from "../../rpc/discovery.ts";
import type { Caller } from "../caller.ts";
import { byName } from "../sql/session.ts";

/** Runs `work` on the built-in D1 database, whose every failure is worth another try. */
export async function withMetadata<T>(env: Env, work: (d1: D1Database) => Promise<T>): Promise<T> {
  try {
    return await work(env.METADATA);
  } catch (error) {
    if (error instanceof HeadraceError) throw error;
    // drizzle's own message is the statement; D1's is its cause.
    const cause = messageOf((error as Error).cause ?? error);
    fail("UNAVAILABLE", `The METADATA database failed: ${cause}. Try again.`);
  }
}

async function inMetadata<T>(call: Caller, work: (d1: D1Database) => Promise<T>): Promise<T> {
  requireCommon(call.principal, "SYSTEM");
  return withMetadata(call.env, work);
}

function spellingOrNull(row: string): string | null {
  try {
    return rowOfName(row);
  } catch (error) {
    if (error instanceof HeadraceError) return null;
    throw error;
  }
}

/** Rows written by other means may spell the name otherwise, or be no name at all. */
async function removeRows(d1: D1Database, subscribeId: string, name: string): Promise<void> {
  const rows = await listSubscribedTables(d1, subscribeId);
  const wanted = rows.includes(name) ? spellingOrNull(name) : rowOfName(name);
  for (const row of rows) {
    if (row === name || (wanted !== null && spellingOrNull(row) === wanted)) {
      await removeSubscribedTable(d1, subscribeId, row);
    }
  }
}

/**
 * Spaces around an id are a slip, and make no list of their own. A list that has come by such an id
 * in another way is still reached by it.
 */
async function listIdOf(d1: D1Database, given: string): Promise<string> {
  const isOwnId = given === given.trim() || (await listSubscribedTables(d1, given)).length > 0;
  return isOwnId ? given : given.trim();
}

/** Followers are asked even when no row changed, so that a repeat completes a failed request. */
async function changeRows(
  caller: Caller,
  givenId: string,
  change: (d1: D1Database, subscribeId: string) => Promise<void>,
): Promise<{ tables: string[] }> {
  const { subscribeId, tables } = await inMetadata(caller, async (d1) => {
    const subscribeId = await listIdOf(d1, givenId);
    await change(d1, subscribeId);
    return { subscribeId, tables: await listSubscribedTables(d1, subscribeId) };
  });
  await rediscover(caller.env, subscribeId);
  return { tables };
}

export function addName(caller: Caller, id: string, name: string): Promise<{ tables: string[] }> {
  return changeRows(caller, id, (d1, list) => addSubscribedTable(d1, list, rowOfName(name)));
}

export function removeName(
  caller: Caller,
  id: string,
  name: string,
): Promise<{ tables: string[] }> {
  return changeRows(caller, id, (d1, list) => removeRows(d1, list, name));
}

export function listedNames(caller: Caller, id: string): Promise<string[]> {
  return inMetadata(caller, async (d1) => listSubscribedTables(d1, await listIdOf(d1, id)));
}

/** Every list in the built-in table, and every running discovery. */
export async function discoveries(call: Caller): Promise<object> {
  requireCommon(call.principal, "SYSTEM");
  // Status matters most while the built-in database is down.
  const builtIn = await inMetadata(call, listSubscribeIds).then(
    (subscribeIds) => ({ subscribeIds, metadataError: null }),
    (error) => ({ subscribeIds: [], metadataError: messageOf(error) }),
  );
  const owners = Array.from(await discoveryOwners(call.env), ([id, it]) => ({ id, ...it }));
  const discoveries = await Promise.all(
    byName(owners).map(async ({ id, ...owner }) => {
      const status = await discoveryStatus(call.env, id);
      return status ? { owner, ...status } : [];
    }),
  );
  return { ...builtIn, discoveries: discoveries.flat() };
}
