import { Mutex } from "async-mutex";
import { modelOfChange, retypeOf } from "../../core/catalog/change.ts";
import { findDatabase, findTable } from "../../core/catalog/lookup.ts";
import type { Change, Database } from "../../core/catalog/schema.ts";
import { fail } from "../../core/errors.ts";
import type { RegionRef } from "../../core/region.ts";
import { canRetype, mayLoseValues } from "../../core/retype.ts";
import type { HybridClock, Stamp } from "../../core/stamp.ts";
import { allSettled, withTimeout } from "../../platform/async.ts";
import type { Env } from "../../platform/env.ts";
import { regionAt } from "../../rpc/region.ts";
import { deletionsOf, isRemoving, sparingNewerCells } from "../../storage/removals.ts";

/** The other regions of the database take no write for this long when one does not answer. */
const FENCE_TIMEOUT_MS = 10_000;
/** Each round is caused by a region or a table that came into being meanwhile. */
const ROUNDS_MAX = 8;

export interface Layout {
  databases(): readonly Database[];
  leaders(databaseId: number): RegionRef[];
}

/** A removal, and where it must be asked about. */
interface Target {
  readonly at: number;
  readonly database: Database;
  readonly regions: readonly RegionRef[];
}

/**
 * Makes removals agree with the stamps of the writes around them, by holding the writes of their
 * regions (`region/fence.ts`) until they are stored. One that is made here is stamped above every
 * region's clock, so it removes all before it. A drop from another site has its stamp already, so
 * the regions say whether they hold anything newer. Its DELETE needs neither: storage goes by stamp.
 * A change of type holds them too, so that no value which it would round comes after its check.
 */
export class Fences {
  readonly #env: Env;
  readonly #clock: HybridClock;
  readonly #layout: Layout;
  readonly #mutex = new Mutex();
  #running: Promise<unknown> | null = null;

  constructor(env: Env, clock: HybridClock, layout: Layout) {
    this.#env = env;
    this.#clock = clock;
    this.#layout = layout;
  }

  /** Settles once the removal for which fences may be up now is stored, or has failed. */
  async decided(): Promise<void> {
    await this.#running?.catch(() => {});
  }

  /** Calls `store` with what `changes` come to. `stamp` is theirs, if they have one yet. */
  async around(
    changes: readonly Change[],
    stamp: Stamp | undefined,
    store: (changes: readonly Change[]) => void,
  ): Promise<void> {
    if (this.#targetsOf(changes, stamp).length === 0) return store(changes);
    await this.exclusively(() => this.#decide(changes, stamp, store));
  }

  /** A fence that `decide` raises stays up until it has ended. */
  async exclusively(decide: () => Promise<void>): Promise<void> {
    await this.#mutex.runExclusive(() => {
      this.#running = decide();
      return this.#running;
    });
  }

  async #decide(
    changes: readonly Change[],
    stamp: Stamp | undefined,
    store: (changes: readonly Change[]) => void,
  ): Promise<void> {
    const outline = (targets: readonly Target[]): string =>
      JSON.stringify(
        targets.map(({ at, database, regions }) => [
          regions,
          (stamp || !isRemoving(changes[at])) && database.version,
        ]),
      );
    for (let round = 0; round < ROUNDS_MAX; round++) {
      const targets = this.#targetsOf(changes, stamp);
      const outcomes = new Map(
        await allSettled(
          targets.map(async (it) => [it.at, await this.#raise(changes[it.at], it, stamp)] as const),
        ),
      );
      if (outline(targets) !== outline(this.#targetsOf(changes, stamp))) continue;
      return store(changes.flatMap((change, at) => outcomes.get(at) ?? change));
    }
    fail("UNAVAILABLE", "The database kept changing during a deletion. Try again.");
  }

  #targetsOf(changes: readonly Change[], stamp: Stamp | undefined): Target[] {
    return changes.flatMap((change, at) => {
      const isRetype = change.kind === "set-column-type";
      if (!isRetype && (!isRemoving(change) || (stamp && change.kind === "delete"))) return [];
      const database = findDatabase(
        this.#layout.databases(),
        modelOfChange(change),
        change.database,
      );
      const regions = database ? this.#layout.leaders(database.id) : [];
      return database && regions.length > 0 ? { at, database, regions } : [];
    });
  }

  /** Writes are held only for the last step, which checks what came during the long one. */
  async #checkValues(
    change: Extract<Change, { kind: "set-column-type" }>,
    database: Database,
    regions: readonly RegionRef[],
  ): Promise<void> {
    const retype = retypeOf(change);
    const from = findTable(database, change.table)?.columns.find((it) => it.name === change.column);
    if (!retype || !from || !canRetype(from.type, change.type)) return;
    if (!mayLoseValues(from.type, change.type)) return;
    const check = (region: RegionRef, after: number | null): Promise<number | null> =>
      regionAt(this.#env, region).checkRetype(region, retype, after);
    const checked = await allSettled(regions.map((region) => check(region, null)));
    await allSettled(
      regions.map((region, at) =>
        withTimeout(check(region, checked[at] ?? 0), FENCE_TIMEOUT_MS, `Region ${region.id}`),
      ),
    );
  }

  async #raise(
    change: Change,
    { database, regions }: Target,
    stamp: Stamp | undefined,
  ): Promise<Change[]> {
    if (change.kind === "set-column-type") await this.#checkValues(change, database, regions);
    if (!isRemoving(change)) return [change];
    const deletions = deletionsOf(
      change,
      database.tables.map(({ name }) => name),
    );
    const question = stamp && { database, deletions, stamp };
    const answers = await allSettled(
      regions.map((region) =>
        withTimeout(
          regionAt(this.#env, region).fence(region, question),
          FENCE_TIMEOUT_MS,
          `Region ${region.id}`,
        ),
      ),
    );
    for (const answer of answers) this.#clock.observe(answer?.clock ?? 0);
    const contested = deletions.map((_, at) => answers.some((answer) => answer?.contested[at]));
    return sparingNewerCells(change, database, contested);
  }
}
