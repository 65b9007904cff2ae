import type { Reader } from "../../core/reader.ts";
import type { RegionRef } from "../../core/region.ts";
import type { Model } from "../../core/tablet.ts";
import { registryOf } from "../../delivery/pipes/contract.ts";
import type { Env } from "../../platform/env.ts";
import { Outbox } from "../../platform/outbox.ts";
import { ownerOf } from "../../rpc/readers.ts";
import { regionAt } from "../../rpc/region.ts";

/** Each tells another object to come and look, so it does no harm late, twice or out of order. */
type Notice =
  | { readonly kind: "sync"; readonly region: RegionRef }
  | { readonly kind: "refresh"; readonly reader: Reader; readonly database?: string }
  | { readonly kind: "notify"; readonly dialect: Model }
  | { readonly kind: "detach"; readonly region: RegionRef; readonly readerId: string }
  | OwnWork;

/** What the catalog has yet to do by itself. */
type OwnWork = { readonly kind: "trim" } | { readonly kind: "switch"; readonly databaseId: number };

/** What the catalog has yet to tell other objects. A method that records gives keys for `run`. */
export class Notices extends Outbox<Notice> {
  constructor(storage: DurableObjectStorage, env: Env, work: (notice: OwnWork) => Promise<void>) {
    super(storage, (notice) =>
      notice.kind === "trim" || notice.kind === "switch" ? work(notice) : deliver(env, notice),
    );
  }

  /** A growth may be ready for its switch. */
  switch(databaseId: number): string {
    return this.record(switchKey(databaseId), { kind: "switch", databaseId });
  }

  switchFailure(databaseId: number): string | null {
    return this.failureOf(switchKey(databaseId));
  }

  /** The region has a barrier to fetch. */
  sync(region: RegionRef): string {
    return this.record(`sync:${region.id}`, { kind: "sync", region });
  }

  /** The readers' privileges or discovered names have changed, or only their regions in `database`. */
  refresh(readers: readonly Reader[], database?: string): string[] {
    return readers.map((reader) =>
      this.record(refreshKey(reader, database), { kind: "refresh", reader, database }),
    );
  }

  /** The catalog's own log is due for trimming. */
  trim(): void {
    this.record("trim", { kind: "trim" });
  }

  get isTrimDue(): boolean {
    return this.find("trim") !== undefined;
  }

  /** The metadata log has grown, which concerns the dialects that have pipes among `readers`. */
  notify(readers: readonly Reader[]): string[] {
    const dialects = readers.flatMap((it) => (it.kind === "pipe" && !it.replica ? it.dialect : []));
    return [...new Set(dialects)].map((dialect) =>
      this.record(`notify:${dialect}`, { kind: "notify", dialect }),
    );
  }

  /** The reader is dropped. Also gives the keys that an earlier attempt has left. */
  detach(readerId: string, regions: readonly RegionRef[]): string[] {
    const prefix = `detach:${readerId}:`;
    for (const region of regions) {
      this.record(prefix + region.id, { kind: "detach", region, readerId });
    }
    return this.keys(prefix);
  }

  runAll(kind: Notice["kind"]): Promise<void> {
    return this.run(this.keys(`${kind}:`));
  }

  /** Delivers the refreshes that are already recorded for `readers`. */
  runRefreshes(readers: readonly Reader[], database: string): Promise<void> {
    return this.run(readers.map((reader) => refreshKey(reader, database)));
  }
}

function refreshKey({ id }: Reader, database?: string): string {
  return database === undefined ? `refresh:${id}` : `refresh:${id}:${database}`;
}

function switchKey(databaseId: number): string {
  return `switch:${databaseId}`;
}

function deliver(env: Env, notice: Exclude<Notice, OwnWork>): Promise<void> {
  switch (notice.kind) {
    case "sync":
      return regionAt(env, notice.region).sync(notice.region);
    case "refresh":
      return ownerOf(env, notice.reader).refresh(notice.reader.id, notice.database);
    case "notify":
      return registryOf(env, notice.dialect).catalogChanged();
    case "detach":
      return regionAt(env, notice.region).detach(notice.region, notice.readerId);
  }
}
