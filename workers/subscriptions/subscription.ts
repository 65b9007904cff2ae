import type { Principal } from "../../core/auth/grants.ts";
import type { Verdict } from "../../core/commit/lease.ts";
import type { DiscoveryStatus } from "../../core/discovery/status.ts";
import { checkName } from "../../core/names.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Env } from "../../durable-objects/common/env.ts";
import { commitStateOf, groupNamed, type Remote } from "../../durable-objects/common/stubs.ts";
import { discoveryStatus } from "../../durable-objects/discovery/control.ts";
import { mayUse, requireUse } from "../../durable-objects/subscription/access.ts";
import type { CommitState } from "../../durable-objects/subscription/commit-state.ts";
import type {
  CommitStatus,
  SubscriptionView,
} from "../../durable-objects/subscription/contract.ts";
import { type Judged, judgedOf, sendVerdict } from "../../durable-objects/subscription/verdicts.ts";
import { BoundedCache } from "../bounded-cache.ts";

export interface Caller {
  readonly env: Env;
  readonly principal: Principal;
}

/** Never expires: a CommitState recognises an old revision, and sends the caller back to the group. */
const views = new BoundedCache<SubscriptionView>(10_000);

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

  /** For showing its status, to which SYSTEM is entitled even where it may not take messages. */
  static async listed(caller: Caller, { group, topic }: SubscriptionReader): Promise<Subscription> {
    return new Subscription(caller, await groupNamed(caller.env, group).view(topic));
  }

  /** For the busy routes. Whoever uses it must `refresh` when the view proves out of date. */
  static async cached(caller: Caller, group: string, topic: string): Promise<Subscription> {
    const view = views.get(JSON.stringify([group, topic]));
    return view && mayUse(caller.principal, view.reader)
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
      { readerId: reader.id, revision },
      waitMs,
      ended,
    );
    this.#view = admit(this.#caller, view);
    return view.reader.id !== reader.id || view.revision !== revision;
  }

  at(region: RegionRef): Remote<CommitState> {
    return commitStateOf(this.#caller.env, this.#view.reader.id, region);
  }

  async discoveryStatus(): Promise<DiscoveryStatus | null> {
    const { discovery } = this.#view.reader;
    return discovery === null ? null : discoveryStatus(this.#caller.env, discovery);
  }

  async regionStatuses(): Promise<CommitStatus[]> {
    const statuses = await Promise.all(
      this.#view.regions.map((region) => this.at(region).status()),
    );
    return statuses.filter((status) => status !== null);
  }

  async judge(ids: readonly string[], verdict: Verdict): Promise<Judged> {
    const { env } = this.#caller;
    const answers = await sendVerdict(env, this.#view, ids, verdict);
    const unknown = ids.filter((id) => !answers.has(id));
    if ((unknown.length > 0 || ids.length === 0) && (await this.refresh())) {
      for (const answer of await sendVerdict(env, this.#view, unknown, verdict))
        answers.set(...answer);
    }
    return judgedOf(ids, answers);
  }
}

function admit({ principal }: Caller, view: SubscriptionView): SubscriptionView {
  const { group, topic } = view.reader;
  views.set(JSON.stringify([group, topic]), view);
  requireUse(principal, view.reader);
  return view;
}
