import type { Ticket, Verdict } from "../../core/commit/lease.ts";
import { incarnationOf, parseMessageId } from "../../core/commit/message-id.ts";
import type { NamedRegion } from "../../core/commit/succession.ts";
import { allSettled } from "../common/async.ts";
import type { Env } from "../common/env.ts";
import { commitStateOf } from "../common/stubs.ts";
import type { SubscriptionView } from "./contract.ts";

export interface Judged {
  readonly accepted: string[];
  readonly stale: string[];
}

/** The ids of this subscription, by region. Any other id is left out. */
export function ticketsByRegion(
  { reader, regions }: SubscriptionView,
  ids: readonly string[],
): Map<NamedRegion, Map<string, Ticket>> {
  const byRegion = new Map<NamedRegion, Map<string, Ticket>>();
  for (const id of ids) {
    const parsed = parseMessageId(id);
    const region = regions.find((it) => it.id === parsed?.region);
    if (!region || parsed?.subscription !== incarnationOf(reader.id)) continue;
    byRegion.set(region, (byRegion.get(region) ?? new Map()).set(id, parsed));
  }
  return byRegion;
}

/** Gives whether each id was accepted, leaving out those that no CommitState answered for. */
export async function sendVerdict(
  env: Env,
  view: SubscriptionView,
  ids: readonly string[],
  verdict: Verdict,
): Promise<Map<string, boolean>> {
  const answers = new Map<string, boolean>();
  await allSettled(
    Array.from(ticketsByRegion(view, ids), async ([region, tickets]) => {
      const state = commitStateOf(env, view.reader.id, region);
      const results = await state.judge([...tickets.values()], verdict);
      if (results)
        for (const [at, id] of [...tickets.keys()].entries()) answers.set(id, results[at]);
    }),
  );
  return answers;
}

export function judgedOf(ids: readonly string[], answers: ReadonlyMap<string, boolean>): Judged {
  return {
    accepted: ids.filter((id) => answers.get(id)),
    stale: ids.filter((id) => !answers.get(id)),
  };
}
