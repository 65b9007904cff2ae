import QuickLRU from "quick-lru";
import { seesDatabase } from "../../core/auth/checks.ts";
import type { Principal } from "../../core/auth/grants.ts";
import { userNameOf } from "../../core/auth/grants.ts";
import type { DiscoveryStatus } from "../../core/discovery/names.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import { checkName } from "../../core/names.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { NamedRegion, RegionRef } from "../../core/region.ts";
import type { Model } from "../../core/tablet.ts";
import { mayUse, requireUse } from "../../delivery/subscriptions/access.ts";
import { type Acked, ackedOf, sendAck } from "../../delivery/subscriptions/acks.ts";
import type { CommitStatus, SubscriptionView } from "../../delivery/subscriptions/contract.ts";
import {
  type CommitStateApi,
  commitStateOf,
  groupNamed,
} from "../../delivery/subscriptions/contract.ts";
import type { Ack, DeliveryRules } from "../../delivery/subscriptions/lease.ts";
import { discoveryStatus } from "../../rpc/discovery.ts";
import type { Caller } from "../caller.ts";
import { selectedDatabases } from "../status/selected.ts";

/** Never expires: a CommitState recognises an old revision, and sends the caller back to the group. */
const views = new QuickLRU<string, SubscriptionView>({ maxSize: 5000 });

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

  /** Those of the databases that the caller may know of. */
  get visibleRegions(): NamedRegion[] {
    const { reader, regions } = this.#view;
    const { model } = reader.selection;
    return regions.filter(({ database }) => seesDatabase(this.#caller.principal, model, database));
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

  at(region: RegionRef): CommitStateApi {
    return commitStateOf(this.#caller.env, this.#view.reader.id, region);
  }

  drop(): Promise<void> {
    const { group, topic, id } = this.#view.reader;
    return groupNamed(this.#caller.env, group).unsubscribe(topic, id);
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

  async acknowledge(ids: readonly string[], ack: Ack): Promise<Acked> {
    const { env } = this.#caller;
    const answers = await sendAck(env, this.#view, ids, ack);
    const unknown = ids.filter((id) => !answers.has(id));
    if ((unknown.length > 0 || ids.length === 0) && (await this.refresh())) {
      for (const answer of await sendAck(env, this.#view, unknown, ack)) answers.set(...answer);
    }
    return ackedOf(ids, answers);
  }
}

function admit({ principal }: Caller, view: SubscriptionView): SubscriptionView {
  const { group, topic } = view.reader;
  views.set(JSON.stringify([group, topic]), view);
  requireUse(principal, view.reader);
  return view;
}

export interface SubscriptionStatus extends DeliveryRules {
  readonly group: string;
  readonly topic: string;
  readonly dialect: Model;
  readonly user: string;
  readonly lagEntries: number;
  readonly parked: number;
  readonly lastError: string | null;
  readonly databases: readonly string[];
  readonly regions: readonly CommitStatus[];
  readonly discovery: DiscoveryStatus | null;
}

export async function subscriptionStatus(subscription: Subscription): Promise<SubscriptionStatus> {
  const regions = await subscription.regionStatuses();
  const discovery = await subscription.discoveryStatus();
  const { reader, delivery } = subscription.view;
  return {
    group: reader.group,
    topic: reader.topic,
    dialect: reader.selection.model,
    user: userNameOf(reader.user),
    ...delivery,
    lagEntries: regions.reduce((sum, { lagEntries }) => sum + lagEntries, 0),
    parked: regions.reduce((sum, { parked }) => sum + parked, 0),
    lastError: [...regions, discovery].find((it) => it?.lastError)?.lastError ?? null,
    databases: selectedDatabases(reader.selection, discovery, subscription.visibleRegions),
    regions,
    discovery,
  };
}

function readsAny({ root, grants }: Principal, dialect: Model): boolean {
  const reading = ["READ_DATA", "WRITE_DATA", "SELECT"];
  return (
    root || grants.some(({ model, privilege }) => model === dialect && reading.includes(privilege))
  );
}

/** Refuses a user to whom a topic could give nothing, who would otherwise just hold the log. */
export function requireReading(principal: Principal, dialect: Model): void {
  if (readsAny(principal, dialect)) return;
  fail(
    "PERMISSION_DENIED",
    `User ${quoted(principal.name)} may read no ${dialect} data, so cannot follow this topic.`,
  );
}

/** For a subscription that is dropped between being listed and being asked. */
export function unlessUnsubscribed(error: unknown): null {
  if (error instanceof HeadraceError && error.code === "SUBSCRIPTION_NOT_FOUND") return null;
  throw error;
}
