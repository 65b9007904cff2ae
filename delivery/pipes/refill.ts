import { ttlsOf } from "../../core/catalog/ttl.ts";
import type { Refill } from "../../core/replication/marks.ts";
import { covers, loadRange } from "../../core/time.ts";
import { allSettled } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import { regionsFedBy } from "../../rpc/region-data.ts";
import { refuseEarlyTask } from "../current-data.ts";
import type { Feed } from "../feed/feed.ts";
import { hasHistoryToRead } from "../progress/window.ts";
import type { Succession } from "../succession.ts";
import { keepsStamps, pipeTaskOf, type RegionTaskSpec } from "./contract.ts";
import type { Outgoing } from "./events.ts";
import type { ReceiverView } from "./receiver.ts";

export function describeGap(cause: string): string {
  return (
    `The receiver was put back, and lacks data that cannot be sent again, because ${cause}. ` +
    'Mend it with "headrace verify --repair", or accept it with "headrace pipe accept-gap".'
  );
}

/** Why nothing can be sent again, if that is so. Only stamps make it safe to send things out of their order. */
export function obstacleTo(
  { pipe }: Pick<RegionTaskSpec, "pipe">,
  derivesValues = false,
): string | null {
  if (!pipe.config.realtime) return "the pipe sends only what existed when it was created";
  if (derivesValues) return "the pipe's processor would not give the same output again";
  const sendsChanges = pipe.metadataAfter !== null;
  return sendsChanges && !keepsStamps(pipe)
    ? "the pipe has a processor, and also carries changes"
    : null;
}

/**
 * Starts sending again what a receiver has lost of one region: from the log as far as that is kept,
 * and otherwise from the files. Gives why some of it cannot be sent, or null. It may be repeated.
 */
export async function refillRegion(
  env: Env,
  spec: RegionTaskSpec,
  feed: Feed<Outgoing>,
  succession: Succession,
  refill: Refill,
): Promise<string | null> {
  const { config } = spec.pipe;
  const { start } = feed.position;
  const returning = keepsStamps(spec.pipe) && !config.forwarding ? refill.returning : [];
  // The files do not say which of their points are from before the pipe.
  const filesFit = config.history || start.next === 1;
  let after: number | null = null;
  let cause: string | null = null;
  if (refill.after !== null) {
    const next = Math.max(refill.after + 1, start.next);
    const [main, ...others] = feed.window.lanes;
    const earliest = await feed.locate({ to: "earliest" });
    const maySeek =
      earliest !== null &&
      others.length === 0 &&
      !hasHistoryToRead(main) &&
      !feed.window.open.some(({ span }) => span?.kind === "history");
    if (maySeek) {
      const open = feed.window.open.flatMap(({ span }) => (span?.kind === "log" ? span.first : []));
      await feed.seek({ index: Math.max(earliest, Math.min(next, main.next, ...open)) });
    }
    if (refill.unlogged || !maySeek || next < earliest) {
      cause = filesFit
        ? await limitOfFiles(env, spec)
        : "its log is no longer kept here, and the pipe sends no history";
      if (filesFit) after = refill.unlogged ? 0 : next - 1;
    }
  }
  if (after !== null || returning.length > 0)
    await feed.resend({ after, returning, returnedThrough: refill.returnedThrough });
  // The files no longer show the devices that have moved away, and the tasks that have those now may
  // have begun too late to know these ids.
  if (returning.length > 0 && refill.forgotten?.length)
    await refillMoved(env, spec, 0, { after: null, unlogged: false, returning: refill.forgotten });
  if (refill.after === null) return cause;
  succession.handover.forget();
  // With stamps the order does not matter, and the log still has the devices that have moved away.
  if (after !== null || !keepsStamps(spec.pipe)) {
    const all = { after: 0, unlogged: after !== null, returning: [] };
    await refillMoved(env, spec, after ?? refill.after, all);
  }
  return cause;
}

/** Has the regions that were given devices since the index `after` start `refill` too. */
async function refillMoved(
  env: Env,
  { pipe, region }: RegionTaskSpec,
  after: number,
  refill: Refill,
): Promise<void> {
  const { regions, isDropped } = await regionsFedBy(env, region, after);
  await allSettled(
    regions.map(async (it) => {
      const exists = await pipeTaskOf(env, pipe.id, it).refillMoved(refill);
      if (!exists && !isDropped) refuseEarlyTask(it);
    }),
  );
}

/**
 * An attribute that a peer has sent back may have come first on one of that peer's own rows, which
 * a pipe that does not forward passes over. So such a pipe sends all attributes once more.
 */
export async function passOnAttributes(
  { pipe, attributeReturns }: RegionTaskSpec,
  feed: Feed<Outgoing>,
  receiver: ReceiverView,
): Promise<void> {
  if (receiver.state.attributeReturns === attributeReturns) return;
  const { forwarding, realtime, history, selection } = pipe.config;
  const mayHavePassed = keepsStamps(pipe) && !forwarding && realtime && selection.model === "table";
  if (mayHavePassed && (history || feed.position.start.next === 1))
    await feed.resend({ after: null, returning: [] });
  receiver.update({ attributeReturns });
  feed.save();
}

async function limitOfFiles(env: Env, { pipe, region }: RegionTaskSpec): Promise<string | null> {
  const { historyRange, selection } = pipe.config;
  if (!covers(loadRange(historyRange), loadRange(selection.range))) {
    return "its log is no longer kept here, and the pipe's history has a narrower time range";
  }
  const database = (await schemaCatalog(env).databases()).find(
    ({ id }) => id === region.databaseId,
  );
  return database && ttlsOf(database).length > 0 ? "it may have expired here" : null;
}
