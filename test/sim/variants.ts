/** The forms of the product that seeds run. */
import { compile, type Edit, type Program } from "./program.ts";

const shrunk = (file: string, name: string, value: number): Edit => ({
  file,
  from: new RegExp(`(?<=const ${name} = )[^;]+`),
  to: String(value),
});

/** A run is short, so half the seeds lower the sizes at which work is paged, gathered or held back. */
const SMALL: readonly Edit[] = [
  shrunk("core/commit/lease.ts", "OPEN_MESSAGES_MAX", 4),
  shrunk("core/log/retention.ts", "FLUSH_ENTRIES", 6),
  shrunk("core/storage/compaction-plan.ts", "AUTOMATIC_GENERATIONS_MIN", 2),
  shrunk("core/storage/rows.ts", "GROUP_CELLS_MAX", 12),
  shrunk("durable-objects/catalog/catalog.ts", "CHANGES_PAGE", 2),
  shrunk("durable-objects/feed/feed.ts", "PASSES_MAX", 2),
  shrunk("durable-objects/pipe/courier.ts", "BATCH_EVENTS_MAX", 3),
  shrunk("durable-objects/pipe/depot.ts", "PAGE", 2),
  shrunk("durable-objects/pipe/pipe-task.ts", "ERRANDS_PER_RUN", 3),
  shrunk("durable-objects/region/hot-log.ts", "READ_ENTRIES_MAX", 3),
  shrunk("durable-objects/region/log.ts", "TRIM_ENTRIES_MAX", 4),
  shrunk("durable-objects/subscription/queue.ts", "FRUITLESS_MAX", 2),
  shrunk("durable-objects/subscription/queue.ts", "GATHER_BEYOND_ENTRIES", 3),
];

const programs = new Map<string, Promise<Program>>();

export function programFor(seed: number, planted?: Edit): Promise<Program> {
  const edits = [...(seed % 2 === 0 ? SMALL : []), ...(planted ? [planted] : [])];
  const key = JSON.stringify(edits);
  const program = programs.get(key) ?? compile(edits);
  programs.set(key, program);
  return program;
}
