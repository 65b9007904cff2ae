/** How near a region is to what one Durable Object can do, and the statement that relieves it. */
import {
  OBJECT_BYTES_MAX,
  REGION_BYTES_PER_SECOND_MAX,
  REGIONS_PER_DATABASE_MAX,
} from "./limits.ts";
import { printPath, quoteName } from "./statement/spelling.ts";
import type { Model } from "./tablet.ts";

/** Leaves room for bursts, and for the copying that a growth adds. */
export const NEAR_LIMIT_SHARE = 0.7;
/** What a region should be left with, so that the next growth is not due at once. */
const RELIEVED_SHARE = 0.35;
const SAMPLE_MS = 10_000;
const WINDOW_MS = 60_000;

export interface Load {
  /** Both rates are of about the last minute. */
  readonly requestsPerSecond: number;
  readonly logBytesPerSecond: number;
  readonly sqliteBytes: number;
  /** Of the limit that is nearest. 1 is at it. */
  readonly share: number;
}

interface Sample {
  readonly at: number;
  readonly requests: number;
  readonly logBytes: number;
}

/** Kept in memory alone, so it costs no row: a region that was evicted had no load to speak of. */
export class LoadMeter {
  readonly #requestsPerSecondMax: number;
  #samples: Sample[] = [];
  #requests = 0;

  constructor(requestsPerSecondMax: number) {
    this.#requestsPerSecondMax = requestsPerSecondMax;
  }

  /** `logBytes` is all that was ever appended. */
  noteRequest(now: number, logBytes: number): void {
    const last = this.#samples.at(-1);
    if (!last || now - last.at >= SAMPLE_MS)
      this.#samples = [...this.#recent(now), { at: now, requests: this.#requests, logBytes }];
    this.#requests++;
  }

  read(now: number, logBytes: number, sqliteBytes: number): Load {
    const [first = { at: now, requests: this.#requests, logBytes }] = this.#recent(now);
    // One large write is not a rate.
    const seconds = Math.max(now - first.at, SAMPLE_MS) / 1000;
    const requestsPerSecond = (this.#requests - first.requests) / seconds;
    const logBytesPerSecond = (logBytes - first.logBytes) / seconds;
    const share = Math.max(
      requestsPerSecond / this.#requestsPerSecondMax,
      logBytesPerSecond / REGION_BYTES_PER_SECOND_MAX,
      sqliteBytes / OBJECT_BYTES_MAX,
    );
    return {
      requestsPerSecond: Math.round(requestsPerSecond),
      logBytesPerSecond: Math.round(logBytesPerSecond),
      sqliteBytes,
      share: Math.round(1000 * share) / 1000,
    };
  }

  #recent(now: number): Sample[] {
    return this.#samples.filter(({ at }) => now - at <= WINDOW_MS);
  }
}

/** The regions among which a load leaves each well under its limit. `share` is that of one of `count`. */
export function regionsFor(share: number, count = 1): number {
  if (share < NEAR_LIMIT_SHARE) return count;
  return Math.min(REGIONS_PER_DATABASE_MAX, Math.ceil((count * share) / RELIEVED_SHARE));
}

/** Null unless a region with this share is near its limit, and its database can still grow. */
export function growthStatement(
  database: { readonly model: Model; readonly name: string; readonly regionCount: number },
  share: number,
): string | null {
  const wanted = regionsFor(share, database.regionCount);
  return wanted === database.regionCount ? null : regionsStatement(database, wanted);
}

export function regionsStatement(
  { model, name }: { readonly model: Model; readonly name: string },
  wanted: number,
): string {
  const spelled = model === "tree" ? printPath(name) : quoteName(name);
  return `ALTER DATABASE ${spelled} SET PROPERTIES DATA_REGION_GROUP_NUM=${wanted}`;
}
