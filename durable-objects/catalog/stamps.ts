import { type AuthChange, isAuthChange } from "../../core/auth/change.ts";
import type { Schemas } from "../../core/catalog/apply.ts";
import { modelOfChange } from "../../core/catalog/change.ts";
import { findDatabase, findTable } from "../../core/catalog/lookup.ts";
import type { MetadataEntry } from "../../core/catalog/metadata-log.ts";
import { settingOf } from "../../core/catalog/metadata-log.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { Origin } from "../../core/log-entry.ts";
import { scopeOf } from "../../core/pattern/scope.ts";
import type { Reader } from "../../core/reader.ts";
import { isSame } from "../../core/same.ts";
import { compareStamps, HybridClock, isUnique, type Stamp } from "../../core/stamp.ts";
import { loadDocument, saveDocument } from "../../platform/documents.ts";
import type { ChangeOptions } from "../../rpc/catalog.ts";
import { isRemoving } from "../../storage/removals.ts";
import type { IdentityStore } from "./identity.ts";
import type { MetadataLog } from "./metadata-log.ts";
import type { Trimming } from "./trimming.ts";

type AnyChange = Change | AuthChange;

const SETTING = "setting:";

/** The pipes that take some of a drop to another deployment. */
export function carriersOf(drop: Change, readers: readonly Reader[]): Reader[] {
  return readers.filter(
    (it) =>
      it.kind === "pipe" &&
      !it.replica &&
      it.sendsDrops !== false &&
      "database" in drop &&
      scopeOf(it.selection).mayTouch(modelOfChange(drop), drop.database),
  );
}

/** Stamps the catalog's own changes, and tells which from other sites are yet to be applied. */
export class ChangeStamps {
  readonly clock: HybridClock;
  readonly #storage: DurableObjectStorage;
  readonly #log: MetadataLog;
  readonly #identity: IdentityStore;
  readonly #trimming: Trimming;

  constructor(
    storage: DurableObjectStorage,
    log: MetadataLog,
    identity: IdentityStore,
    trimming: Trimming,
  ) {
    this.clock = new HybridClock(log.clock);
    this.#storage = storage;
    this.#log = log;
    this.#identity = identity;
    this.#trimming = trimming;
  }

  /** Of the change that last set a TTL or a password, if `change` sets one. */
  ofSetting(change: AnyChange): Stamp | undefined {
    const setting = settingOf(change);
    return setting === null ? undefined : loadDocument<Stamp>(this.#storage, SETTING + setting);
  }

  /** Whether it was made here, has come by another way already, or sets what a later one has set. */
  isOutdated({ received, stamp, origin = [] }: ChangeOptions): boolean {
    if (!received || !stamp) return false;
    const order = compareStamps(stamp, this.ofSetting(received) ?? [-1, 0]);
    if (!isUnique(stamp)) return order < 0;
    const isCopy = (entry: MetadataEntry): boolean =>
      !entry.isReceived || (isRemoving(received) && isSame(entry.change, received));
    // A database's drop takes these with it, and a new pipe may bring them again.
    const mayRecur = received.kind === "set-view" || received.kind === "set-template";
    if (order < 0 || (order === 0 && !mayRecur)) return true;
    return this.#log.stamped(stamp).some(isCopy) || this.#wasTrimmed(received, stamp, origin);
  }

  /** A copy whose original has left the log is known by the entry that superseded that. */
  #wasTrimmed(change: AnyChange, stamp: Stamp, origin: Origin): boolean {
    const isOwn = origin.length > 0 && this.#identity.hasHad(origin[0].deployment);
    const remembered = isRemoving(change) && ({ removal: "shared", isInert: true } as const);
    return this.#trimming.isSuperseded({
      change,
      stamp,
      origin: isOwn ? [] : origin,
      ...remembered,
    });
  }

  /** Those of `changes` that are yet to be applied. */
  newsAmong(changes: readonly Change[], options: ChangeOptions, schemas: Schemas): Change[] {
    if (this.isOutdated(options)) return [];
    return changes.filter((change) => !this.#isBeforeView(change, options, schemas));
  }

  /** Whether it is another site's drop of a table, and a view of that name was made after it. */
  #isBeforeView(change: Change, { stamp }: ChangeOptions, { databases }: Schemas): boolean {
    if (change.kind !== "drop-table" || !stamp) return false;
    const database = findDatabase(databases, "table", change.database);
    if (!database || !findTable(database, change.table)?.view) return false;
    const made = this.ofSetting({ ...change, kind: "set-view", schema: null });
    return made !== undefined && compareStamps(stamp, made) < 0;
  }

  /**
   * The entries for `applied`. A removal that came to something else here gets one of its own after
   * them, by which it is remembered, and passed on to other deployments, as it was made.
   */
  entriesFor(
    applied: readonly AnyChange[],
    options: ChangeOptions,
    readers: readonly Reader[],
  ): Omit<MetadataEntry, "regions">[] {
    const { origin = [], received } = options;
    this.clock.observe(options.stamp?.[0] ?? 0);
    const next = (): Stamp => options.stamp ?? this.clock.tick(Date.now());
    const isReceived = options.stamp ? (true as const) : undefined;
    const isAsReceived =
      !received || !isRemoving(received) || (applied.length === 1 && isSame(applied[0], received));
    const entries = applied.map((change): Omit<MetadataEntry, "regions"> => {
      const spares = received && "spares" in received ? received.spares : undefined;
      const entry = { change, origin, stamp: next(), isReceived, spares };
      this.#noteSetting(change, entry.stamp);
      if (isAuthChange(change) || !isRemoving(change) || !isAsReceived) return entry;
      const isOwn = !options.stamp && origin.length === 0;
      const isPrivate =
        change.kind !== "delete" && isOwn && carriersOf(change, readers).length === 0;
      return { ...entry, removal: isPrivate ? "private" : "shared" };
    });
    if (received && options.stamp) this.#noteSetting(received, options.stamp);
    if (isAsReceived) return entries;
    return [
      ...entries,
      { change: received, origin, stamp: next(), isReceived, removal: "shared", isInert: true },
    ];
  }

  #noteSetting(change: AnyChange, stamp: Stamp): void {
    const setting = settingOf(change);
    const known = this.ofSetting(change);
    if (setting === null || (known && compareStamps(known, stamp) >= 0)) return;
    saveDocument(this.#storage, SETTING + setting, stamp);
  }
}
