import { readScope } from "../../core/auth/checks.ts";
import type { VersionedEntry } from "../../core/catalog/metadata-log.ts";
import { selectedWithin } from "../../core/pattern/filter.ts";
import { hasAllTables } from "../../core/pattern/scope.ts";
import { settingsOf } from "../../core/settings.ts";
import { loadDocument, saveDocument } from "../../platform/documents.ts";
import { ownerPrincipal } from "../../rpc/accounts.ts";
import type { RemovalsPage } from "../../rpc/catalog.ts";
import { isRemoving, type Removal, type RemovingChange } from "../../storage/removals.ts";
import type { CatalogParts } from "./parts.ts";
import { carriersOf } from "./stamps.ts";

const PARTIAL_DROP = "partial-drop:";

/** The deletions and drops that writes from other sites are held against. */
export class Removals {
  readonly #parts: CatalogParts;

  constructor(parts: CatalogParts) {
    this.#parts = parts;
  }

  async page(key: string, clock: number, afterVersion: number): Promise<RemovalsPage> {
    const { log, env } = this.#parts;
    const entries = log.removalsAfter(afterVersion, settingsOf(env).tuning.pageItems, {
      key,
      clock,
    });
    const last = entries.at(-1)?.version ?? 0;
    const hasMore = last > 0 && log.removalsAfter(last, 1, { key, clock }).length > 0;
    const reached = hasMore ? last : log.version;
    const removals: Removal[] = [];
    for (const entry of entries) {
      const { change, stamp, removal, version } = entry;
      if (!stamp || !isRemoving(change)) continue;
      const isPrivate = removal === "private" || undefined;
      const { database } = change;
      const changes: RemovingChange[] = (await this.#isPartial(entry))
        ? log
            .tablesBefore(database, version)
            .map((table) => ({ kind: "drop-table", database, table }))
        : [change];
      for (const it of changes) removals.push({ change: it, stamp, isPrivate });
    }
    return { removals, version: reached, hasMore };
  }

  async isPartialDrop(version: number): Promise<boolean> {
    const [entry] = this.#parts.log.after(version - 1, 1);
    return entry?.version === version && this.#isPartial(entry);
  }

  /**
   * A pipe that selects only some tables sends a database's drop as drops of those that it had. So
   * unless a pipe carries the whole drop, other sites apply it to those tables only. This site must
   * do the same. Once any has gone by that, it holds however the pipes are widened.
   */
  async #isPartial({ change, origin, removal, version }: VersionedEntry): Promise<boolean> {
    const { storage, env, bindings } = this.#parts;
    if (change.kind !== "drop-database" || change.model !== "table") return false;
    if (removal !== "shared" || origin.length > 0) return false;
    if (loadDocument(storage, PARTIAL_DROP + version)) return true;
    const scopes = await Promise.all(
      carriersOf(change, bindings.allReaders()).map(async ({ selection, user }) =>
        selectedWithin(selection, readScope(await ownerPrincipal(env, user))),
      ),
    );
    if (scopes.length === 0 || scopes.some((scope) => hasAllTables(scope, change.database)))
      return false;
    saveDocument(storage, PARTIAL_DROP + version, true);
    return true;
  }
}
