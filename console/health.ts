/** What is wrong with a pipe, a subscription, a database or a discovery, and where to mend it. */
import type { Database } from "./api/databases.ts";
import {
  consumersOf,
  type Follower,
  type Pipe,
  type Region,
  type Subscription,
} from "./api/deployment.ts";
import { compareNames, duration, plural, sum } from "./format.ts";
import { followerLink, pipeLink, regionsLink, subscriptionLink } from "./links.ts";

/** A reader that keeps up is still a few entries behind in a region whenever one looks. */
const LAG_TOLERATED = 20;

/** The most urgent first. */
const TONES = {
  Failing: "bad",
  Diverged: "bad",
  Overloaded: "bad",
  Parked: "warn",
  "Near limit": "warn",
  Refused: "warn",
  "Bad names": "warn",
  Behind: "warn",
  "No consumer": "warn",
  Stopped: "idle",
  Growing: "idle",
  Dropped: "idle",
  Idle: "idle",
  Healthy: "good",
} as const;

export type State = keyof typeof TONES;

export interface Trouble {
  readonly state: State;
  readonly cause: string;
  /** The words and the address of a link. */
  readonly remedy: readonly [title: string, href: string];
}

export function toneOf(state: State): (typeof TONES)[State] {
  return TONES[state];
}

export function byUrgency<T>(items: readonly T[], stateOf: (item: T) => State): T[] {
  const states = Object.keys(TONES);
  const ranked = items.map((item) => ({ item, rank: states.indexOf(stateOf(item)) }));
  return ranked.sort((a, b) => a.rank - b.rank).map(({ item }) => item);
}

/** A row with no cause is no trouble. */
function troubles(
  ...rows: [State, string | false | null | undefined, ...Trouble["remedy"]][]
): Trouble[] {
  return rows.flatMap(([state, cause, ...remedy]) => (cause ? { state, cause, remedy } : []));
}

export function pipeTroubles(pipe: Pipe): Trouble[] {
  const { failure, gap, parked, remainingEvents, estimatedRemainingSeconds: seconds } = pipe;
  const isStopped = pipe.state === "STOPPED";
  const lags = pipe.regions.map((it) => it.remainingEvents);
  // What no region accounts for is changes of schema.
  const isBehind = [...lags, remainingEvents - sum(lags, Number)].some(
    (lag) => lag > LAG_TOLERATED,
  );
  const waiting = `${plural(remainingEvents, "event")} to send`;
  const whyParked = /^Parked: (.*)/s.exec(pipe.lastError ?? "")?.[1] ?? "";
  const link = pipeLink(pipe);
  const mend: Trouble["remedy"] =
    failure === pipe.discovery?.lastError
      ? ["See its discovery", followerLink(pipe.name)]
      : ["Check its settings", pipeLink(pipe, "settings")];
  // Only a pipe that the service has stopped has an error that nothing else accounts for.
  const whyStopped = failure ?? (gap === null && parked === 0 ? pipe.lastError : null);
  return troubles(
    ["Failing", !isStopped && failure, ...mend],
    ["Diverged", gap, "Verify and repair", pipeLink(pipe, "conflicts")],
    [
      "Parked",
      parked > 0 && `${plural(parked, "event")} not delivered. ${whyParked}`,
      "Redrive or discard",
      pipeLink(pipe, "parked"),
    ],
    [
      "Behind",
      !isStopped &&
        !failure &&
        isBehind &&
        `${waiting}${seconds ? `, in about ${duration(seconds)}` : ""}.`,
      "See its progress",
      link,
    ],
    [
      "Stopped",
      isStopped && (whyStopped ?? (isBehind && `${waiting}. The log is kept until then.`)),
      "Start or drop it",
      link,
    ],
  );
}

export function pipeState(pipe: Pipe): State {
  return pipe.state === "STOPPED" ? "Stopped" : (pipeTroubles(pipe)[0]?.state ?? "Healthy");
}

export function subscriptionTroubles(subscription: Subscription): Trouble[] {
  const { lastError, parked, lagEntries, regions, discovery, topic } = subscription;
  const isBehind = regions.some((it) => it.lagEntries > LAG_TOLERATED);
  const isUnread = consumersOf(subscription).length === 0;
  const waiting = `${plural(lagEntries, "entry", "entries")} not committed`;
  const link = subscriptionLink(subscription);
  const mend: Trouble["remedy"] =
    lastError === discovery?.lastError
      ? ["See its discovery", followerLink(topic)]
      : ["See its regions", link];
  return troubles(
    ["Failing", lastError, ...mend],
    [
      "Parked",
      parked > 0 && `${plural(parked, "message")} ran out of attempts.`,
      "Redrive",
      subscriptionLink(subscription, "parked"),
    ],
    [
      "Behind",
      isBehind && !isUnread && `${waiting}. Its consumers are too slow or too few.`,
      "See its progress",
      link,
    ],
    [
      "No consumer",
      isBehind && isUnread && `${waiting}, and nobody is reading. The log is kept for it.`,
      "Seek or unsubscribe",
      link,
    ],
  );
}

export function subscriptionState(subscription: Subscription): State {
  const resting = consumersOf(subscription).length === 0 ? "Idle" : "Healthy";
  return subscriptionTroubles(subscription)[0]?.state ?? resting;
}

export interface RegionsOf extends Database {
  readonly regions: readonly Region[];
}

export function databaseKey(model: string, name: string): string {
  return `${model} ${name}`;
}

/** Those that have regions, and any `others`. */
export function byDatabase(
  regions: readonly Region[],
  others: readonly Database[] = [],
): RegionsOf[] {
  const databases = new Map<string, Database & { regions: Region[] }>(
    others.map((it) => [databaseKey(it.model, it.name), { ...it, regions: [] }]),
  );
  for (const region of regions) {
    const { model, database: name } = region;
    const database = databases.get(databaseKey(model, name)) ?? { model, name, regions: [] };
    databases.set(databaseKey(model, name), database);
    database.regions.push(region);
  }
  return [...databases.values()].sort((a, b) => compareNames(a.name, b.name));
}

export function peakLoad({ regions }: RegionsOf): number {
  return Math.max(0, ...regions.map(({ load }) => load.share));
}

export function databaseTroubles(database: RegionsOf): Trouble[] {
  const { regions } = database;
  const share = peakLoad(database);
  const errors = regions.flatMap(({ lastError, growth }) => [lastError, growth?.lastError]);
  const load = `A region is at ${Math.round(100 * share)}% of what one can take.`;
  const link = regionsLink(database);
  const relief = regions.some(({ growth }) => growth) ? "See its growth" : "Add regions";
  return troubles(
    ["Failing", errors.find(Boolean), "See its regions", link],
    [
      share >= 1 ? "Overloaded" : "Near limit",
      regions.some((it) => it.nearLimit) && load,
      relief,
      link,
    ],
  );
}

export function databaseState(database: RegionsOf): State {
  const { regions } = database;
  const [trouble] = databaseTroubles(database);
  if (trouble) return trouble.state;
  if (regions.some(({ growth }) => growth)) return "Growing";
  return regions.length > 0 && regions.every(({ dropped }) => dropped) ? "Dropped" : "Healthy";
}

export function followerTroubles({ owner, lastError, malformed }: Follower): Trouble[] {
  const link = followerLink(owner.name);
  return troubles(
    ["Failing", lastError, "See its discovery", link],
    [
      "Bad names",
      malformed.length > 0 &&
        `Its list has ${plural(malformed.length, "name")} that it cannot follow.`,
      "Mend the list",
      link,
    ],
  );
}
