/** Bugs that `npm run sim -- --planted` puts into the product one at a time, to show that it finds them. */
import type { Violation } from "../workload/checker.ts";
import type { Edit } from "./program.ts";

export interface Bug extends Edit {
  from: string;
  name: string;
  /** It counts as caught only by a violation of this kind. */
  shows: Violation["kind"];
}

export const BUGS: readonly Bug[] = [
  {
    name: "Progress passes an open message",
    shows: "commit passed a gap",
    file: "core/commit/window.ts",
    from: "committed = Math.min(committed, span.first - 1);",
    to: ";",
  },
  {
    name: "A commit is answered before it is stored",
    shows: "commit went back",
    file: "durable-objects/subscription/queue.ts",
    from: "feed.save();\n    return accepted;",
    to: "return accepted;",
  },
  {
    name: "The log is trimmed ahead of its readers",
    shows: "lost",
    file: "durable-objects/region/readers.ts",
    from: "this.save({ ...record, epoch, index });",
    to: "this.save({ ...record, epoch, index: index + 1 });",
  },
  {
    name: "Progress is reported before the history has been delivered",
    shows: "commit passed a gap",
    file: "core/commit/window.ts",
    from: "isInHistory(window, lane) ? lane.history.heldIndex : lane.next - 1",
    to: "false ? 0 : lane.next - 1",
  },
  {
    name: "History hands over to the log one entry late",
    shows: "lost",
    file: "durable-objects/region/reading.ts",
    from: "next: handover + 1,",
    to: "next: handover + (hasHistory && handover < log.lastIndex ? 2 : 1),",
  },
  {
    name: "Unsequence files come before sequence files",
    shows: "stale",
    file: "core/storage/order.ts",
    from: "Number(b.sequence) - Number(a.sequence)",
    to: "Number(a.sequence) - Number(b.sequence)",
  },
  {
    name: "A region takes writes before it knows its readers",
    shows: "lost",
    file: "durable-objects/catalog/catalog.ts",
    from: "return { database, readers };",
    to: "return { database, readers: [] };",
  },
  {
    name: "A region forgets the keys of its writes",
    shows: "stale",
    file: "durable-objects/region/writing.ts",
    from: "if (once) applied.remember(once, range);",
    to: "",
  },
  {
    name: "Regions append before all agree on types",
    shows: "refused write appeared",
    file: "workers/write/ingest.ts",
    from: "(await this.#settle(shares)) && ",
    to: "",
  },
  {
    name: "A tree reader also selects tables",
    shows: "dialects mixed",
    file: "core/pattern/scope.ts",
    from: "return treeScopeOf(selection.include, selection.exclude);",
    to: "return EVERYTHING;",
  },
  {
    name: "A pipe sends a deletion before its regions have come up to it",
    shows: "revived",
    file: "durable-objects/pipe/metadata-job.ts",
    from: "if (change && !entry.regions.every(hasArrived)) break;",
    to: "",
  },
  {
    name: "A pipe redrives values that have been overwritten",
    shows: "stale",
    file: "durable-objects/pipe/courier.ts",
    from: "if (cargo && redriven) cargo = await this.#ledger.refresh(cargo);",
    to: "",
  },
  {
    name: "A lost offer is never made again",
    shows: "not quiet",
    file: "durable-objects/region/upkeep.ts",
    from: "this.#state.offers.owed ? now + OFFER_AGAIN_MS : null",
    to: "null",
  },
  {
    name: "An idle pipe keeps its alarm",
    shows: "not quiet",
    file: "durable-objects/pipe/pipe-task.ts",
    from: "else workAt = job.dueAt();",
    to: "else workAt = job.dueAt() ?? Date.now() + 3_600_000;",
  },
  {
    name: "A table that is taken off the list is still followed",
    shows: "not selected",
    file: "durable-objects/feed/feed.ts",
    from: "(names ? kept.length === before?.length : !before)",
    to: "(names || !before)",
  },
];
