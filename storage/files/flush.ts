import { Arena } from "../../core/arena.ts";
import type { Database } from "../../core/catalog/schema.ts";
import { MIB } from "../../core/limits.ts";
import type { LogEntry } from "../../core/log-entry.ts";
import { decodeTablet } from "../../formats/tablet/binary.ts";
import { type Grant, isolateMemory } from "../../platform/budget.ts";
import type { Deletions } from "../scan/deletions.ts";
import { DeviceGatherer, type GatheredDevice } from "../scan/devices.ts";
import { Merge } from "../scan/merge.ts";
import type { Outputs } from "./outputs.ts";
import type { Watermarks } from "./watermarks.ts";

/** A round takes no further entry once keeping its devices apart costs this much. */
const OVERHEAD_BYTES_MAX = 12 * MIB;

/** That of the isolate's last flush, for its next. */
let spare: { readonly arena: Arena; readonly grant: Grant } | null = null;

function takeSpareArena(): Arena | undefined {
  const taken = spare;
  spare = null;
  taken?.grant.release();
  return taken?.arena;
}

/** Nothing from the arena may be used once `work` has ended. */
export async function withArena(work: (arena: Arena) => Promise<void>): Promise<void> {
  const arena = takeSpareArena() ?? new Arena();
  await work(arena);
  arena.position = 0;
  takeSpareArena();
  const grant = isolateMemory.cache("cache", takeSpareArena);
  if (grant.tryResize(arena.size)) spare = { arena, grant };
}

/**
 * Settles the cells of the entries up to `last`, which is as many as fit in memory, and writes
 * each to the output of its origin and class.
 */
export async function writeEntries(
  entries: readonly LogEntry[],
  database: Database,
  deletions: Deletions,
  watermarks: Watermarks,
  outputs: Outputs,
  arena: Arena,
): Promise<{ last: number; devices: GatheredDevice[] }> {
  const gatherer = new DeviceGatherer(database.tables, deletions);
  let last = 0;
  for (const entry of entries) {
    if (gatherer.overheadBytes >= OVERHEAD_BYTES_MAX) break;
    last = entry.index;
    if (entry.kind !== "insert" || entry.survivors) continue;
    const origin = outputs.origins.numberOf(entry.origin);
    for (const frame of entry.frames) gatherer.add(decodeTablet(frame), entry.index, origin);
  }
  outputs.tables = gatherer.layouts.list();
  const devices = gatherer.devices();
  arena.trim();
  const afterEntries = arena.position;
  for (const { id, aligned, parts } of devices) {
    arena.position = afterEntries;
    const merge = new Merge(parts, database.model === "table", true, arena.values);
    const afterTimes = arena.position;
    const lastIndexes = new Map(parts.map(({ origin, index }) => [origin, index]));
    for (const [start, end] of merge.slices(outputs.groupCells)) {
      for (const [origin, progressIndex] of lastIndexes) {
        for (const { sequence, rows } of watermarks.split(id, merge.rows(start, end, origin))) {
          await outputs.add({ origin, sequence, progressIndex }, id, aligned, rows);
        }
      }
      outputs.encodePending();
      arena.position = afterTimes;
    }
  }
  return { last, devices };
}
