/** The addresses of things that several pages point to. */
import { href } from "./address.ts";
import type { Database } from "./api/databases.ts";
import type { PipeName, SubscriptionName } from "./api/deployment.ts";

export function pipeLink({ name, dialect }: PipeName, tab?: string): string {
  return href("/pipes/view", { dialect, name, tab });
}

export function subscriptionLink({ group, topic }: SubscriptionName, tab?: string): string {
  return href("/subscriptions/view", { group, topic, tab });
}

export function regionsLink({ model, name }: Database): string {
  return href("/regions/view", { model, database: name });
}

export function followerLink(name: string): string {
  return href("/discovery", { "followers.q": name });
}
