/** What a region is asked to do, which is all that the cost model needs to know of it. */

/** Each is a rate, for one second. */
export interface Rates {
  /** Requests to the Worker that write. One that reaches several regions is shared among them. */
  readonly requests: number;
  /** Messages of MQTT, a write stream or a gateway, which are gathered before they get here. */
  readonly messages: number;
  readonly appends: number;
  /** The appends that have an `Idempotency-Key`. */
  readonly keys: number;
  readonly entries: number;
  readonly tablets: number;
  readonly logBytes: number;
  readonly queries: number;
}

export interface Traffic extends Rates {
  readonly subscriptions: number;
  readonly pipes: number;
  /** Replicas, each of which is fed by a pipe and then stores all that its leader does. */
  readonly replicas: number;
  /** What is stored now. */
  readonly fileBytes: number;
  readonly sqliteBytes: number;
}

export interface CountedTraffic extends Traffic {
  /** The time up to now over which its rates were taken. */
  readonly seconds: number;
}

/** An append's share of what brought it. */
export type Arrival = Pick<Rates, "requests" | "messages">;

/** Undefined for the usual case, one request for one region, which then adds nothing to its call. */
export function arrivalOf(messages: number, regions: number): Arrival | undefined {
  if (messages === 0 && regions === 1) return undefined;
  return { requests: 1 / regions, messages: messages / regions };
}

/** What a region's log has grown by, up to now. */
export interface LogGrowth extends Pick<Rates, "entries" | "tablets" | "logBytes"> {
  readonly seconds: number;
}

/** A first write would otherwise pass for a flood. */
const SECONDS_MIN = 10;

/**
 * Counts in memory, so that counting costs nothing, and so forgets at each eviction. The rates are
 * therefore those of the log, which is stored, and these counts only say what makes up an entry.
 */
export class TrafficMeter {
  readonly #since: number;
  readonly #firstIndex: number;
  readonly #counts = { requests: 0, messages: 0, appends: 0, keys: 0, queries: 0 };

  constructor(now: number, lastIndex: number) {
    this.#since = now;
    this.#firstIndex = lastIndex;
  }

  noteAppend(hasKey: boolean, arrival: Arrival | undefined): void {
    this.#counts.appends++;
    this.#counts.keys += Number(hasKey);
    this.#counts.requests += arrival?.requests ?? 1;
    this.#counts.messages += arrival?.messages ?? 0;
  }

  /** `share` is this region's part of it. */
  noteQuery(share: number): void {
    this.#counts.queries += share;
  }

  read(now: number, lastIndex: number, growth: LogGrowth): Rates {
    const seconds = Math.max(SECONDS_MIN, growth.seconds);
    const entries = growth.entries / seconds;
    const counted = this.#counts.appends > 0 ? lastIndex - this.#firstIndex : 0;
    const rateOf = (count: number, usual: number): number =>
      entries * (counted > 0 ? count / counted : usual);
    const { requests, messages, appends, keys, queries } = this.#counts;
    return {
      requests: rateOf(requests, 1),
      messages: rateOf(messages, 0),
      appends: rateOf(appends, 1),
      keys: rateOf(keys, 0),
      entries,
      tablets: growth.tablets / seconds,
      logBytes: growth.logBytes / seconds,
      queries: queries / Math.max(SECONDS_MIN, (now - this.#since) / 1000),
    };
  }
}
