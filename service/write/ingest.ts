import { hasCommon, requirePattern, requireTable, treeScope } from "../../core/auth/checks.ts";
import type { Principal } from "../../core/auth/grants.ts";
import type { Database, DeviceSchema } from "../../core/catalog/schema.ts";
import { extensionsFor } from "../../core/catalog/templates.ts";
import { arrivalOf } from "../../core/cost/traffic.ts";
import { type ErrorCode, fail, HeadraceError, messageOf, quoted } from "../../core/errors.ts";
import type { FormerShare } from "../../core/growth.ts";
import type { Origin } from "../../core/log-entry.ts";
import type { WrittenRange } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import { regionRef } from "../../core/region.ts";
import { settingsOf } from "../../core/settings.ts";
import { clockRangeOf, type Stamp } from "../../core/stamp.ts";
import { allStampsOf, countPoints, type Tablet } from "../../core/tablet.ts";
import type { Conversion } from "../../core/write/conform.ts";
import type { Once, WriteOnce } from "../../core/write/once.ts";
import { partition, type Share } from "../../core/write/partition.ts";
import { planWrite, type WritePlan } from "../../core/write/plan.ts";
import type { Written } from "../../core/write/receipt.ts";
import { Redirects } from "../../core/write/redirect.ts";
import { refuseImplausibleTimes } from "../../core/write/times.ts";
import { type PackedTablets, packEntries } from "../../formats/log-entry.ts";
import { allSettled } from "../../platform/async.ts";
import { isolateMemory } from "../../platform/budget.ts";
import { requireDiskRoom } from "../../platform/disk.ts";
import type { Env } from "../../platform/env.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import type { StoredShare } from "../../rpc/growth.ts";
import type { Addressed, AppendRequest, AppendResult, SettleResult } from "../../rpc/region.ts";
import { regionAt } from "../../rpc/region.ts";
import type { Winners } from "../../storage/conflicts.ts";
import { withFreePaths } from "./free-paths.ts";
import type { WriteKey } from "./key.ts";
import { holdColumns } from "./memory.ts";
import { onceOfProducers, type Produced } from "./producer.ts";
import { noteExpired } from "./rejections.ts";
import { cachedDatabases, freshDatabases } from "./schema-cache.ts";
import { conformToKnown, rememberSeries } from "./series-cache.ts";
import { appendInCompany } from "./shared-calls.ts";

export interface IngestOptions {
  readonly principal: Principal;
  readonly key?: WriteKey;
  /** Instead of a key. A region takes its part for a repeat if it has all of these, and refuses a mix. */
  readonly producers?: readonly Produced[];
  /** Given by a request of the Worker, whose write may then share a call with those of others. */
  readonly waitUntil?: (work: Promise<unknown>) => void;
  /** How many messages were gathered into this write. The cost estimate counts them. */
  readonly messages?: number;
  /** The times were accepted once already, as a backup's were. What a pipe brings always is. */
  readonly trustsTimes?: boolean;
  /** Asked of each plan before it is carried out. If it answers true, nothing is stored. */
  isObsolete?(plan: WritePlan): Promise<boolean>;
  /** The rest is for pipes and restores. */
  once?(region: RegionRef): Promise<Once>;
  readonly origin?: Origin;
  readonly conversion?: Conversion;
  /** Given when the tablets have stamps. */
  readonly stamped?: Stamped;
  /** Told of the plan that has been carried out, and of how many cells lost to greater stamps. */
  onDone?(plan: WritePlan, superseded: { removed: number; overwritten: number }): void;
}

export interface Stamped {
  /** For the schema that they create. */
  readonly stamp: Stamp;
  /** What removals leave of them, for a plan on these schemas from the cache, or else on the latest. */
  remains(cached?: readonly Database[]): Promise<Winners>;
}

/** Each round is caused by someone else's change of the same schema at the same moment. */
const ROUNDS_MAX = 16;
/** These are about what one region remembers, and say nothing of the others. */
const OF_ONE_REGION: readonly ErrorCode[] = [
  "STREAM_MISMATCH",
  "SEQUENCE_EXPIRED",
  "IDEMPOTENCY_CONFLICT",
];

/**
 * The one way in for checked tablets. When it refuses them, it has stored no point. Rows that have
 * outlived their TTL are left out, counted, and listed among the rejections.
 */
export async function ingest(
  env: Env,
  tablets: readonly Tablet[],
  options: IngestOptions,
): Promise<Written> {
  authorize(options.principal, tablets);
  await requireDiskRoom(env);
  const write = new Write(env, tablets, options);
  const grant = holdColumns(tablets);
  try {
    return await write.run();
  } catch (error) {
    if (!(error instanceof HeadraceError) || error.retryable || OF_ONE_REGION.includes(error.code))
      throw error;
    if (write.hasStored) {
      fail(
        "UNAVAILABLE",
        `The schema changed when part of this write was stored: ${messageOf(error)}`,
      );
    }
    await options.key?.release();
    throw error;
  } finally {
    grant?.release();
  }
}

/** A tablet with a `writer` is that user's, in a write that gathers those of several. */
export function authorize(
  own: Principal,
  tablets: readonly (Tablet & { writer?: Principal })[],
): void {
  for (const tablet of tablets) {
    const principal = tablet.writer ?? own;
    if (principal.root) continue;
    if (tablet.model === "table") requireTable(principal, "INSERT", tablet.database, tablet.table);
    else {
      const writable = treeScope(principal, "WRITE_DATA");
      const denied = tablet.columns.find(({ name }) => !writable.hasSeries(tablet.device, name));
      if (denied) requirePattern(principal, "WRITE_DATA", `${tablet.device}.${denied.name}`);
    }
  }
}

class Write {
  readonly #env: Env;
  readonly #options: IngestOptions;
  readonly #conversion: Conversion;
  readonly #stored = new Map<string, WrittenRange>();
  /** By region id, the shares that need no further append, and the count that each was cut by. */
  readonly #done = new Map<string, RegionRef & FormerShare>();
  readonly #given: readonly Tablet[];
  readonly #producers: WriteOnce | undefined;
  #redirects = new Redirects();
  /** Series whose stored type or alignment differs from the write's. A later entry wins. */
  #actual: readonly DeviceSchema[] = [];
  #trustsCache = true;
  #lacksSeries = false;
  /** Cells that lost to removals, by the latest plan, and to cells of the regions that have answered. */
  readonly #superseded = { removed: 0, overwritten: 0 };

  constructor(env: Env, tablets: readonly Tablet[], options: IngestOptions) {
    this.#env = env;
    this.#options = options;
    this.#given = tablets.filter(
      ({ model, timestamps, columns }) =>
        timestamps.length > 0 && (model === "table" || columns.length > 0),
    );
    this.#producers = options.producers && onceOfProducers(options.producers);
    this.#conversion = options.conversion ?? "same-kind";
  }

  get hasStored(): boolean {
    return this.#stored.size > 0;
  }

  get #tablets(): readonly Tablet[] {
    return this.#redirects.apply(this.#given);
  }

  async run(): Promise<Written> {
    const { key, origin, stamped } = this.#options;
    for (let round = 0; round < ROUNDS_MAX; round++) {
      let plan = await this.#planFromCache();
      if (!plan) {
        // A repeat must get its first reply, and create nothing, whatever was dropped since.
        const earlier = await key?.earlierReply();
        if (earlier) return earlier;
        const databases = await freshDatabases(this.#env, this.#tablets);
        plan = this.#plan(databases, await stamped?.remains());
      }
      if (await this.#options.isObsolete?.(plan)) return { points: 0, receipt: this.#stored };
      if (plan.changes.length > 0) {
        await schemaCatalog(this.#env).change(plan.changes, {
          origin,
          stamp: stamped?.stamp,
          tolerate: [
            "DATABASE_EXISTS",
            "DATABASE_NOT_FOUND",
            "TABLE_EXISTS",
            "TABLE_NOT_FOUND",
            "COLUMN_EXISTS",
            "SERIES_EXISTS",
            "TEMPLATE_NOT_FOUND",
          ],
        });
        this.#trustsCache = false;
        continue;
      }
      const allShares = partition(plan.placed);
      const shares = allShares.filter(({ region }) => !this.#done.has(region.id));
      const entries = shares.map(({ tablets }) => packEntries(tablets));
      const points = plan.placed.reduce((sum, { tablet }) => sum + countPoints(tablet), 0);
      const counts = { points, expiredRows: plan.expired.count || undefined };
      const earlier = await key?.claim(allShares, counts);
      if (earlier) return earlier;
      if ((await this.#settle(shares)) && (await this.#append(shares, entries))) {
        await key?.conclude([...this.#stored.keys()]);
        rememberSeries(plan.placed, this.#actual);
        noteExpired(this.#env, this.#options.principal, plan.expired);
        this.#options.onDone?.(plan, this.#superseded);
        return { ...counts, receipt: this.#stored };
      }
    }
    fail("UNAVAILABLE", "The schema kept changing during this write. Try again.");
  }

  #plan(databases: readonly Database[], remains: Winners | undefined): WritePlan {
    this.#superseded.removed = remains?.superseded ?? 0;
    const conversion = this.#conversion;
    const { precision, checksTimes } = settingsOf(this.#env);
    if (checksTimes && !this.#options.trustsTimes && !this.#options.origin) {
      for (const tablet of this.#tablets) refuseImplausibleTimes(tablet, precision);
    }
    const left = this.#redirects.apply(remains?.tablets ?? this.#given);
    if (!this.#redirects.isEmpty) authorize(this.#options.principal, left);
    const plan = this.#extended(
      planWrite(databases, left, { conversion, precision, now: Date.now() }),
    );
    return { ...plan, placed: conformToKnown(plan.placed, this.#actual, conversion) };
  }

  /** A template reaches other devices, so what a pipe or a restore brings never adds to one. */
  #extended(plan: WritePlan): WritePlan {
    const { origin, stamped, principal } = this.#options;
    const extensions = origin || stamped ? [] : extensionsFor(plan.placed);
    if (extensions.length === 0) return plan;
    if (!hasCommon(principal, "SYSTEM")) {
      const [{ template, series }] = extensions;
      fail(
        "PERMISSION_DENIED",
        `Device template ${quoted(template)} has no series ${quoted(series[0].name)}, and adding one takes the privilege SYSTEM.`,
      );
    }
    return { ...plan, changes: [...plan.changes, ...extensions] };
  }

  /** Only the catalog may say that something is missing, wrong or expired. */
  async #planFromCache(): Promise<WritePlan | null> {
    const databases = this.#trustsCache && cachedDatabases(this.#tablets);
    if (!databases) return null;
    const remains = await this.#options.stamped?.remains(databases);
    try {
      const plan = this.#plan(databases, remains);
      return plan.changes.length === 0 && plan.expired.count === 0 ? plan : null;
    } catch (error) {
      if (error instanceof HeadraceError) return null;
      throw error;
    }
  }

  #address({ region, database }: Share): Addressed {
    const { version: catalogVersion, barrierVersion, clock = 0 } = database;
    const { origin = [], stamped } = this.#options;
    return { region, catalogVersion, barrierVersion, origin, clock, stamp: stamped?.stamp };
  }

  /**
   * With several regions, each agrees to the series before any takes a point. One region alone
   * does both in a single transaction, unless it has said that it may not create them by itself.
   */
  async #settle(shares: readonly Share[]): Promise<boolean> {
    if (shares.length === 1 && !this.#lacksSeries) return true;
    const ask = (
      asked: readonly Share[],
      mode: "check" | "ensure",
      deadline?: number,
    ): Promise<SettleResult[]> =>
      allSettled(
        asked.map((share) =>
          regionAt(this.#env, share.region).settle({
            ...this.#address(share),
            devices: devicesOf(share),
            mode,
            deadline,
          }),
        ),
      );
    const trees = shares.filter(({ database }) => database.model === "tree");
    const checks = await ask(trees, "check");
    if (!this.#heed(checks)) return false;
    const lacking = trees.flatMap((share, at) => {
      const check = checks[at];
      return check.status === "incomplete" ? { share, missing: check.missing } : [];
    });
    const wanted = lacking
      .filter(({ share }) => share.database.regionCount > 1)
      .map(({ share, missing }) => ({ address: this.#address(share), missing }));
    const create = (deadline?: number): Promise<SettleResult[]> =>
      ask(
        lacking.map(({ share }) => share),
        "ensure",
        deadline,
      );
    return this.#heed(await withFreePaths(this.#env, wanted, create));
  }

  async #append(shares: readonly Share[], entries: readonly PackedTablets[][]): Promise<boolean> {
    const { key, stamped, waitUntil, messages = 0 } = this.#options;
    const arrival = arrivalOf(messages, shares.length);
    const results = await allSettled(
      shares.map(async (share, at) => {
        const once = key?.once ?? this.#producers ?? (await this.#options.once?.(share.region));
        const address = this.#address(share);
        const clocks = stamped && clockRangeOf(share.tablets.flatMap(allStampsOf));
        const clock = Math.max(address.clock, clocks?.greatest ?? 0);
        const request = {
          ...address,
          clock,
          oldest: clocks?.least,
          entries: entries[at],
          once,
          arrival,
          ...this.#pastOf(share),
          countedIn: isolateMemory.id,
        };
        const result = await (waitUntil
          ? appendInCompany(this.#env, request, waitUntil)
          : regionAt(this.#env, share.region).append(request));
        if (result.status === "stored" || result.status === "stored-earlier")
          this.#noteDone(share, result.earlier ?? []);
        if (result.status === "stored") {
          const { first, last, writtenAt, clock, superseded = 0 } = result;
          this.#stored.set(share.region.id, { first, last, writtenAt, clock });
          this.#superseded.overwritten += superseded;
        }
        return result;
      }),
    );
    this.#lacksSeries = results.some(({ status }) => status === "incomplete");
    return this.#heed(results) && !this.#lacksSeries;
  }

  /** What a region that a growth has added must know of this write's earlier rounds and attempts. */
  #pastOf({ region }: Share): Pick<AppendRequest, "isNew" | "stored"> {
    const { databaseId, addedTo } = region;
    if (addedTo === undefined) return {};
    const stored = [...this.#done.values()]
      .filter((it) => it.databaseId === databaseId && it.regionCount <= addedTo)
      .map(({ number, regionCount }) => ({ number, regionCount }));
    return { isNew: this.#options.key?.isNew, stored };
  }

  #noteDone({ region, database }: Share, earlier: readonly StoredShare[]): void {
    this.#done.set(region.id, { ...region, regionCount: database.regionCount });
    for (const { number, range } of earlier)
      this.#stored.set(regionRef(database, number).id, range);
  }

  /** Adapts to what regions refused, for another round. Gives whether none did. */
  #heed(results: readonly (AppendResult | SettleResult)[]): boolean {
    const conflicts = results.flatMap((result) =>
      result.status === "conflict" ? result.devices : [],
    );
    const isStale = results.some(({ status }) => status === "stale");
    if (isStale) this.#trustsCache = false;
    if (isStale) this.#redirects = new Redirects();
    else this.#redirects.learn(conflicts);
    this.#actual = isStale ? [] : this.#actual.concat(conflicts);
    return !isStale && conflicts.length === 0;
  }
}

function devicesOf({ tablets }: Share): DeviceSchema[] {
  return tablets.flatMap((tablet) => {
    if (tablet.model !== "tree") return [];
    const series = tablet.columns.map(({ name, type }) => ({ name, type }));
    return { device: tablet.device, aligned: tablet.aligned, series };
  });
}
