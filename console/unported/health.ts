import type { Pipe, Subscription } from "./api.ts";
import type { Health } from "./ui/layout.tsx";

/** A reader that keeps up is still a few entries behind whenever one looks. */
const LAG_TOLERATED = 20;

function healthOf(error: string | null, parked: number, lag: number): Health {
  if (error) return { tone: "bad", label: "Failing" };
  if (parked > 0) return { tone: "warn", label: "Parked" };
  return lag > LAG_TOLERATED
    ? { tone: "warn", label: "Behind" }
    : { tone: "good", label: "Healthy" };
}

export function pipeHealth({ state, lastError, parked, remainingEvents }: Pipe): Health {
  if (state === "STOPPED") return { tone: "idle", label: "Stopped" };
  return healthOf(lastError, parked, remainingEvents);
}

export function errorOf(owner: {
  regions: readonly { lastError: string | null }[];
}): string | null {
  return owner.regions.find(({ lastError }) => lastError)?.lastError ?? null;
}

export function subscriptionHealth(subscription: Subscription): Health {
  const { parked, lagEntries, regions } = subscription;
  const health = healthOf(errorOf(subscription), parked, lagEntries);
  const isUnread = lagEntries > 0 && regions.every(({ consumers }) => consumers.length === 0);
  return health.tone === "good" && isUnread ? { tone: "idle", label: "No consumer" } : health;
}
