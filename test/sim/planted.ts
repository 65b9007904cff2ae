/** Bugs that `npm run sim -- --planted` puts into the product one at a time, to show that it finds them. */
import type { Violation } from "../workload/checker.ts";
import type { Plan, ReaderPlan, Writer } from "../workload/plan.ts";
import type { SitesPlan, Step } from "../workload/sites/plan.ts";
import type { Edit } from "./program.ts";
import { readersSetupOf, type Setup, sitesSetupOf } from "./setup.ts";

interface BugIn<P> extends Edit {
  from: string;
  name: string;
  /** It counts as caught only by a violation of this kind. */
  shows: Violation["kind"];
  /** Spares the search those seeds whose workload or faults cannot meet it. */
  needs(setup: Setup<P>): boolean;
}

export type Bug =
  (BugIn<Plan> & { workload: "readers" }) | (BugIn<SitesPlan> & { workload: "sites" });

export const canMeet = (bug: Bug, seed: number): boolean =>
  bug.workload === "sites" ? bug.needs(sitesSetupOf(seed)) : bug.needs(readersSetupOf(seed));

const hasReader = ({ plan }: Setup<Plan>, test: (reader: ReaderPlan) => boolean): boolean =>
  plan.models.some(({ readers }) => readers.some(test));
const isPlainGroup = (it: ReaderPlan): boolean =>
  it.destination !== "webhook" && it.selection === "all";
const hasHistory = (it: ReaderPlan): boolean =>
  it.start === "late" || it.selection === "discovered";
const hasWriter = ({ plan }: Setup<Plan>, writer: Writer): boolean =>
  plan.models.some(({ writers }) => writers.includes(writer));
const hasTree = ({ plan }: Setup<Plan>): boolean =>
  plan.models.some(({ model }) => model === "tree");

const grows = ({ plan }: Setup<Plan>): boolean => plan.growths.length > 0;

const OF_READERS: readonly BugIn<Plan>[] = [
  {
    name: "Progress passes an open message",
    shows: "commit passed a gap",
    needs: (it) => hasReader(it, isPlainGroup),
    file: "delivery/progress/window.ts",
    from: "committed = Math.min(committed, span.first - 1);",
    to: ";",
  },
  {
    name: "A commit is answered before it is stored",
    shows: "commit went back",
    needs: (it) =>
      it.faults.has("eviction") && it.plan.paceMs <= 300 && hasReader(it, isPlainGroup),
    file: "delivery/subscriptions/queue.ts",
    from: "feed.save();\n    return accepted;",
    to: "return accepted;",
  },
  {
    name: "The log is trimmed ahead of its readers",
    shows: "lost",
    needs: (it) => it.plan.paceMs > 300,
    file: "durable-objects/region/readers.ts",
    from: "this.save({ ...record, epoch, index });",
    to: "this.save({ ...record, epoch, index: index + 1 });",
  },
  {
    name: "Progress is reported before the history has been delivered",
    shows: "commit passed a gap",
    needs: (it) => hasReader(it, (reader) => isPlainGroup(reader) && hasHistory(reader)),
    file: "delivery/progress/window.ts",
    from: "isInHistory(window, lane) ? lane.history.heldIndex : lane.next - 1",
    to: "false ? 0 : lane.next - 1",
  },
  {
    name: "History hands over to the log one entry late",
    shows: "lost",
    needs: (it) => hasReader(it, ({ start }) => start === "late"),
    file: "durable-objects/region/reading.ts",
    from: "next: handover + 1,",
    to: "next: handover + (hasHistory && handover < log.lastIndex ? 2 : 1),",
  },
  {
    name: "Unsequence files come before sequence files",
    shows: "stale",
    needs: (it) => hasReader(it, (reader) => reader.ordered && hasHistory(reader)),
    file: "storage/files/manifest.ts",
    from: "Number(b.sequence) - Number(a.sequence)",
    to: "Number(a.sequence) - Number(b.sequence)",
  },
  {
    name: "A region takes writes before it knows its readers",
    shows: "lost",
    needs: (it) => hasReader(it, ({ start }) => start === "first"),
    file: "durable-objects/catalog/catalog.ts",
    from: "return { database, readers };",
    to: "return { database, readers: [] };",
  },
  {
    name: "A region forgets the keys of its writes",
    shows: "stale",
    needs: (it) => it.faults.has("repeated") && hasWriter(it, "other"),
    file: "durable-objects/region/applied-writes.ts",
    from: "return stored === undefined ? this.#recent.keys.get(name) : decodeRange(stored);",
    to: "return undefined;",
  },
  {
    name: "The earlier of the writes that share an entry wins",
    shows: "stale",
    needs: (it) => hasWriter(it, "fleet"),
    file: "durable-objects/region/state.ts",
    from: "tablets: joinBytes(parts),",
    to: "tablets: joinBytes(parts.toReversed()),",
  },
  {
    name: "A group gets only the first of the writes that share an entry",
    shows: "lost",
    needs: (it) => hasWriter(it, "fleet") && hasReader(it, isPlainGroup),
    file: "delivery/subscriptions/shared-entries.ts",
    from: "it === lease ? parts : it",
    to: "it === lease ? parts[0] : it",
  },
  {
    name: "A sequence below a stored one is taken for a repeat",
    shows: "lost",
    needs: (it) => hasWriter(it, "fleet"),
    file: "core/write/producers.ts",
    from: "const { first, last, checksum } = wanted;",
    to: "const { first, last, checksum } = wanted; for (const run of runs) if (run.first > last) return run.range;",
  },
  {
    name: "A region that restarts forgets the sequences since its checkpoint",
    shows: "stale",
    needs: (it) =>
      it.faults.has("eviction") &&
      it.faults.has("repeated") &&
      (hasWriter(it, "fleet") || hasWriter(it, "steady")),
    file: "durable-objects/region/applied-writes.ts",
    from: "of soundOf(ids)) addTo(",
    to: 'of soundOf(ids)) if (id.kind === "key") addTo(',
  },
  {
    name: "Regions append before all agree on types",
    shows: "refused write appeared",
    needs: (it) => hasTree(it) && it.plan.regions > 1,
    file: "service/write/ingest.ts",
    from: "(await this.#settle(shares)) && (await this.#append(shares, entries))",
    to: "(!this.#lacksSeries || (await this.#settle(shares))) && (await this.#append(shares, entries).finally(() => this.#stored.size < shares.length && this.#stored.clear()))",
  },
  {
    name: "A tree reader also selects tables",
    shows: "dialects mixed",
    needs: (it) => it.plan.models.length > 1,
    file: "core/pattern/scope.ts",
    from: "return treeScopeOf(selection.include, selection.exclude);",
    to: "return EVERYTHING;",
  },
  {
    name: "A pipe redrives values that have been overwritten",
    shows: "stale",
    needs: (it) => hasReader(it, ({ destination, parks }) => destination === "webhook" && parks),
    file: "delivery/pipes/sender.ts",
    from: "if (event && redriven) event = await this.#refresh(entry, event);",
    to: "",
  },
  {
    name: "A pipe that has failed sets no alarm to try again",
    shows: "not quiet",
    needs: (it) =>
      it.faults.has("dropped") &&
      !it.faults.has("alarm lost") &&
      hasReader(it, ({ destination }) => destination === "webhook"),
    file: "delivery/task.ts",
    from: "workAt = delayedBy(backoff.value, Date.now());",
    to: "workAt = backoff.value ? null : Date.now();",
  },
  {
    name: "An idle pipe keeps its alarm",
    shows: "not quiet",
    needs: (it) => hasReader(it, ({ destination }) => destination === "webhook"),
    file: "delivery/task.ts",
    from: "else workAt = job.dueAt();",
    to: "else workAt = job.dueAt() ?? Date.now() + 3_600_000;",
  },
  {
    name: "A table that is taken off the list is still followed",
    shows: "not selected",
    needs: (it) => hasReader(it, ({ selection }) => selection === "discovered"),
    file: "delivery/feed/feed.ts",
    from: "(names ? kept.length === before?.length : !before)",
    to: "(names || !before)",
  },
  {
    name: "A reader of a new region does not wait for the old ones",
    shows: "overtaken",
    needs: (it) => grows(it) && it.plan.paceMs <= 300,
    file: "delivery/succession.ts",
    from: "return this.handover.mayDeliver();",
    to: "return true;",
  },
  {
    name: "A growth's copy passes from the files to the log one entry late",
    shows: "lost",
    needs: grows,
    file: "durable-objects/region/growth/copy-out.ts",
    from: "next: copy.handover + 1",
    to: "next: Math.min(copy.handover + 2, host.log.lastIndex + 1)",
  },
];

const hasStep = ({ plan }: Setup<SitesPlan>, kind: Step["kind"]): boolean =>
  plan.rounds.flat().some((step) => step.kind === kind);
const isTwoWay = ({ plan: { links } }: Setup<SitesPlan>): boolean =>
  links.some(({ from, to }) => links.some((back) => back.from === to && back.to === from));

const OF_SITES: readonly BugIn<SitesPlan>[] = [
  {
    name: "A restored site gives new events the ids of earlier ones",
    shows: "lost",
    needs: (it) =>
      hasStep(it, "put back") &&
      it.plan.followers.some(({ destination }) => destination === "webhook"),
    file: "delivery/pipes/events.ts",
    from: "return incarnation + nonce + placeOf(entry);",
    to: "return incarnation + placeOf(entry);",
  },
  {
    name: "A receiver that was put back is not refilled",
    shows: "lost",
    needs: (it) => hasStep(it, "put back"),
    file: "delivery/pipes/region-job.ts",
    from: "await refillRegion(this.#host.env, this.#spec, this.#feed, this.succession, refill)",
    to: "null",
  },
  {
    name: "The later arrival wins, whatever its stamp",
    shows: "diverged",
    needs: isTwoWay,
    file: "storage/conflicts.ts",
    from: "if (order < 0) return LOSES;",
    to: "",
  },
  {
    name: "A stamp is the wall clock alone",
    shows: "stale",
    needs: (it) => isTwoWay(it) && it.plan.sites.some(({ skewMs }) => Math.abs(skewMs) > 60_000),
    file: "core/stamp.ts",
    from: "return [this.#reading, this.#node];",
    to: "return [clockAt(now), this.#node];",
  },
  {
    name: "A write that arrives after a later deletion is stored",
    shows: "revived",
    needs: (it) => isTwoWay(it) && it.plan.deletionPercent > 0,
    file: "service/replication/stamped.ts",
    from: "return withoutRemoved(tablets, removals);",
    to: "return { tablets, superseded: 0 };",
  },
  {
    name: "The metadata log is trimmed of deletions that pipes have yet to send",
    shows: "revived",
    needs: (it) =>
      it.isSmall &&
      it.plan.deletionPercent > 25 &&
      it.plan.paceMs > 300 &&
      (hasStep(it, "partition") || hasStep(it, "stop")),
    file: "durable-objects/catalog/trimming.ts",
    from: "const passed = Math.min(end, slowest?.version ?? end);",
    to: `const passed = Math.min(end, slowest?.version ?? end);
      for (const { change, version } of log.after(passed, end))
        if (change.kind === "delete" && version < end) log.remove(version);`,
  },
  {
    name: "A pipe that selects part of a database sends its drop whole",
    shows: "not selected",
    needs: (it) =>
      it.plan.dropPercent > 20 &&
      !hasStep(it, "widen") &&
      it.plan.links.every(({ narrowing }) => narrowing),
    file: "delivery/pipes/scope/narrowing.ts",
    from: "if (isWhole && selectsAllTime(config)) return [change];",
    to: "return [change];",
  },
  {
    name: "A pipe sends a deletion before its regions have come up to it",
    shows: "revived",
    // Another deployment goes by stamps, so only a webhook depends on the order.
    needs: ({ plan }) =>
      plan.deletionPercent > 0 &&
      plan.followers.some(({ destination }) => destination === "webhook"),
    file: "delivery/pipes/metadata-job.ts",
    from: "if (this.#mustWait(entry, change !== null)) break;",
    to: "",
  },
];

export const BUGS: readonly Bug[] = [
  ...OF_READERS.map((bug): Bug => ({ ...bug, workload: "readers" })),
  ...OF_SITES.map((bug): Bug => ({ ...bug, workload: "sites" })),
];
