import { HeadraceError } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { SubscriptionReader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { ALL_TIME, storeRange } from "../../core/time.ts";
import { Wakeup } from "../common/async.ts";
import type { Env } from "../common/env.ts";
import { regionAt } from "../common/stubs.ts";
import type { Offer } from "../feed/roles.ts";

/**
 * The one reader of a region that all tails share. Since it does not follow the log, it holds none
 * of it, and no status or receipt shows it. Its CommitState stores nothing, and only hears offers.
 */
export const ONLOOKER: SubscriptionReader = {
  kind: "subscription",
  id: "onlooker",
  name: "tail",
  user: "root",
  selection: { model: "table", database: "", table: "", range: storeRange(ALL_TIME) },
  followsLog: false,
  discovery: null,
  group: "",
  topic: "",
  takesDeletions: false,
  createdAt: 0,
};

/** Lets tails read a region's log, and wait for more of it. */
export class Lookout {
  readonly #env: Env;
  readonly #wakeup = new Wakeup();
  #isAttached = false;

  constructor(env: Env) {
    this.#env = env;
  }

  /** Gives whether anyone was waiting, and so whether further offers are wanted. */
  hear(): boolean {
    const { waiting } = this.#wakeup;
    this.#wakeup.wakeAll();
    return waiting > 0;
  }

  /** From `from`, or from the earliest that is kept. Null when the region is gone. */
  async read(
    region: RegionRef,
    from: number,
    maxBytes = MIB,
    watch = false,
  ): Promise<Offer | null> {
    const stub = regionAt(this.#env, region);
    this.#isAttached ||= (await stub.attach(region, ONLOOKER, "now")) !== null;
    try {
      return await stub.read({ region, readerId: ONLOOKER.id, from, maxBytes, watch });
    } catch (error) {
      const earliest = error instanceof HeadraceError && error.details?.earliest;
      if (typeof earliest !== "number" || earliest <= from) throw error;
      return this.read(region, earliest, maxBytes, watch);
    }
  }

  /** Until the log reaches `index`, for `waitMs` at most. */
  async wait(
    region: RegionRef,
    index: number,
    waitMs: number,
    ended: () => Promise<void>,
  ): Promise<void> {
    const since = this.#wakeup.count;
    const end = await this.read(region, Number.MAX_SAFE_INTEGER, 0, true);
    if (!end || end.lastIndex < index) await this.#wakeup.wait(since, waitMs, ended());
  }
}
