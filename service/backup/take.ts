import { fail } from "../../core/errors.ts";
import { ALL_PATHS } from "../../core/pattern/path-pattern.ts";
import { changeLog, regionCatalog, schemaCatalog } from "../../rpc/catalog.ts";
import { regionAt } from "../../rpc/region.ts";
import type { Caller } from "../caller.ts";
import { acrossGrowth, regionsOf } from "../regions.ts";
import { takePart } from "./data.ts";
import { takeDefinitions } from "./definitions.ts";

export function requireRoot({ principal }: Caller): void {
  if (!principal.root) fail("PERMISSION_DENIED", "Only root may back up and restore.");
}

export async function backUpDefinitions(caller: Caller): Promise<object> {
  requireRoot(caller);
  return takeDefinitions(caller.env);
}

export async function backUpSeries(
  caller: Caller,
  { region, after }: { region: string; after?: string | null },
): Promise<object> {
  requireRoot(caller);
  const { env } = caller;
  const live = (await regionCatalog(env).regions()).find(({ id }) => id === region);
  const known = live
    ? await schemaCatalog(env).databases([{ model: "tree", name: live.database }])
    : [];
  const databases = known.filter(({ id }) => id === live?.databaseId);
  if (!live || databases.length === 0) return { devices: [], regions: [], next: null };
  return acrossGrowth(env, databases, undefined, async ([database]) => {
    const { ref } = live;
    const { name, regionCount } = database;
    const page = await regionAt(env, ref).series(ref, [ALL_PATHS], after ?? null, { regionCount });
    // A growth during the backup adds some, which then have the devices that this one no longer gives.
    const regions = (await regionsOf(env, database)).map(({ id }) => id);
    return { database: name, devices: page?.devices ?? [], regions, next: page?.after ?? null };
  });
}

export async function backUpRemovals(
  caller: Caller,
  { after }: { after?: number | null },
): Promise<object> {
  requireRoot(caller);
  const entries = await changeLog(caller.env).pastChanges(after ?? 0, "removals");
  const removals = entries.flatMap(({ change, stamp, removal }) =>
    removal === "shared" ? { change, stamp } : [],
  );
  return { removals, next: entries.at(-1)?.version ?? null };
}

export async function backUpData(
  caller: Caller,
  after: Parameters<typeof takePart>[1],
): Promise<object> {
  requireRoot(caller);
  return takePart(caller.env, after);
}
