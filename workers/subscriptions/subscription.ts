import { hasCommon } from "../../core/auth/checks.ts";
import type { Principal } from "../../core/auth/grants.ts";
import type { Ticket, Verdict } from "../../core/commit/lease.ts";
import { incarnationOf, parseMessageId } from "../../core/commit/message-id.ts";
import { fail, quoted } from "../../core/errors.ts";
import { NAME_CHARACTERS_MAX } from "../../core/limits.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Env } from "../../durable-objects/common/env.ts";
import { commitStateOf, groupNamed, type Remote } from "../../durable-objects/common/stubs.ts";
import type { CommitState } from "../../durable-objects/subscription/commit-state.ts";
import type {
  CommitStatus,
  SubscriptionView,
} from "../../durable-objects/subscription/contract.ts";
import { BoundedCache } from "../bounded-cache.ts";

export interface Caller {
  readonly env: Env;
  readonly principal: Principal;
}

export interface Judged {
  readonly accepted: string[];
  readonly stale: string[];
}

/** Never expires: a CommitState recognises an old revision, and sends the caller back to the group. */
const views = new BoundedCache<SubscriptionView>(10_000);

export function checkName(name: string, what: "group" | "topic"): void {
  const isText = !/[\p{Cc}\p{Surrogate}]/u.test(name) && !/^\.{0,2}$/.test(name);
  if (isText && name.length <= NAME_CHARACTERS_MAX) return;
  fail(
    "INVALID_REQUEST",
    `${quoted(name)} cannot name a ${what}. Use 1 to ${NAME_CHARACTERS_MAX} printable characters.`,
  );
}

/** A subscription as a Worker reaches it: straight through its CommitStates. */
export class Subscription {
  readonly #caller: Caller;
  #view: SubscriptionView;

  private constructor(caller: Caller, view: SubscriptionView) {
    this.#caller = caller;
    this.#view = view;
  }

  static async open(caller: Caller, group: string, topic: string): Promise<Subscription> {
    checkName(group, "group");
    return new Subscription(caller, admit(caller, await groupNamed(caller.env, group).view(topic)));
  }

  /** For the busy routes. Whoever uses it must `refresh` when the view proves out of date. */
  static async cached(caller: Caller, group: string, topic: string): Promise<Subscription> {
    const view = views.get(JSON.stringify([group, topic]));
    return view && mayUse(caller, view)
      ? new Subscription(caller, view)
      : Subscription.open(caller, group, topic);
  }

  get view(): SubscriptionView {
    return this.#view;
  }

  /** With `waitMs`, waits that long for the view to change. Gives whether it has. */
  async refresh(waitMs = 0, ended?: () => Promise<void>): Promise<boolean> {
    const { reader, revision } = this.#view;
    const view = await groupNamed(this.#caller.env, reader.group).view(
      reader.topic,
      revision,
      waitMs,
      ended,
    );
    this.#view = admit(this.#caller, view);
    return view.reader.id !== reader.id || view.revision !== revision;
  }

  at(region: RegionRef): Remote<CommitState> {
    return commitStateOf(this.#caller.env, this.#view.reader.id, region);
  }

  async regionStatuses(): Promise<CommitStatus[]> {
    const statuses = await Promise.all(
      this.#view.regions.map((region) => this.at(region).status()),
    );
    return statuses.filter((status) => status !== null);
  }

  /** The ids of this subscription, by region. Any other id is left out. */
  tickets(ids: readonly string[]): Map<RegionRef, Map<string, Ticket>> {
    const byRegion = new Map<RegionRef, Map<string, Ticket>>();
    for (const id of ids) {
      const parsed = parseMessageId(id);
      const region = this.#view.regions.find((it) => it.id === parsed?.region);
      if (!region || parsed?.subscription !== incarnationOf(this.#view.reader.id)) continue;
      byRegion.set(region, (byRegion.get(region) ?? new Map()).set(id, parsed));
    }
    return byRegion;
  }

  async judge(ids: readonly string[], verdict: Verdict): Promise<Judged> {
    const accepted = new Set<string>();
    const answered = new Set<string>();
    const send = (some: readonly string[]): Promise<unknown> =>
      Promise.all(
        Array.from(this.tickets(some), async ([region, tickets]) => {
          const results = await this.at(region).judge([...tickets.values()], verdict);
          for (const [at, id] of results ? [...tickets.keys()].entries() : []) {
            answered.add(id);
            if (results?.[at]) accepted.add(id);
          }
        }),
      );
    await send(ids);
    const unknown = ids.filter((id) => !answered.has(id));
    if ((unknown.length > 0 || ids.length === 0) && (await this.refresh())) await send(unknown);
    return {
      accepted: ids.filter((id) => accepted.has(id)),
      stale: ids.filter((id) => !accepted.has(id)),
    };
  }
}

/** It delivers what its owner may read, so nobody with fewer privileges may take from it. */
function mayUse({ principal }: Caller, { reader }: SubscriptionView): boolean {
  return (
    principal.root ||
    reader.user === principal.name ||
    (hasCommon(principal, "SYSTEM") && hasCommon(principal, "SECURITY"))
  );
}

function admit(caller: Caller, view: SubscriptionView): SubscriptionView {
  const { group, topic } = view.reader;
  views.set(JSON.stringify([group, topic]), view);
  if (mayUse(caller, view)) return view;
  fail(
    "PERMISSION_DENIED",
    `The subscription of ${quoted(group)} to ${quoted(topic)} belongs to another user. Use a group of your own.`,
  );
}
