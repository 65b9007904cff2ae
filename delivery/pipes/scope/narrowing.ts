/**
 * Turns a statement into what it means for the data that a pipe selects, so that it changes nothing
 * else at the receiver. `capture.ts` decides whether a change concerns the pipe at all; this runs
 * when it is about to be sent, under the selection of that moment.
 *
 * Each change that comes out of it goes through it again as one change, so parts may be stored.
 */

import { type SourceConfig, SYSTEM_PATHS } from "../../../core/attributes/pipe-source.ts";
import { type AuthChange, isAuthChange } from "../../../core/auth/change.ts";
import type { Change } from "../../../core/catalog/schema.ts";
import type { Deletion } from "../../../core/deletion.ts";
import { exactPatterns } from "../../../core/pattern/exact.ts";
import { selectedWithin } from "../../../core/pattern/filter.ts";
import { hasAllTables, scopeCovers } from "../../../core/pattern/scope.ts";
import type { Scope, Selection } from "../../../core/selection.ts";
import { narrowChange } from "./capture.ts";
import { type Limits, type SourceFacts, selectsAllTime } from "./context.ts";
import { narrowGrants } from "./narrow-grants.ts";
import { narrowTtl } from "./narrow-ttl.ts";

type ChangeOf<Kind> = Extract<Change, { kind: Kind }>;

/** Keeps a statement short enough for any receiver, and a change within one stored row. */
const PATTERNS_PER_CHANGE = 256;

/** A statement on `root` is not held back for the sake of paths that no pipe ever carries. */
function withoutSystemPaths(selection: Selection): Selection {
  if (selection.model !== "tree") return selection;
  const { patterns, prefixes } = selection.exclude;
  return {
    ...selection,
    exclude: { patterns: patterns.filter((it) => !SYSTEM_PATHS.includes(it)), prefixes },
  };
}

function withoutExclusions(selection: Selection): Selection {
  if (selection.model !== "tree") return selection;
  return { ...selection, exclude: { patterns: [], prefixes: [] } };
}

export class Narrowing {
  readonly #limits: Limits;
  /** What the patterns of a deletion must lie within. */
  readonly #deletable: Scope;
  readonly #facts: SourceFacts;

  /**
   * `scope` is what limits the pipe beyond its selection. A sink that `spares` takes a deletion
   * together with the exclusions, and so also reaches series that only the receiver has.
   */
  constructor(config: SourceConfig, scope: Scope, spares: boolean, facts: SourceFacts) {
    const selection = withoutSystemPaths(config.selection);
    this.#limits = { config, scope: selectedWithin(selection, scope) };
    this.#deletable = spares
      ? selectedWithin(withoutExclusions(selection), scope)
      : this.#limits.scope;
    this.#facts = facts;
  }

  /** `version` is the catalog version that the change made. */
  async narrow(whole: Change | AuthChange, version = 0): Promise<(Change | AuthChange)[]> {
    const limits = this.#limits;
    if (isAuthChange(whole)) return narrowGrants(whole, limits, this.#facts);
    const change = narrowChange(limits.config, whole, limits.scope);
    const isAllTime = selectsAllTime(limits.config);
    if (!change) return [];
    switch (change.kind) {
      case "drop-database":
        return this.#dropDatabase(change, version);
      case "drop-table":
        return [this.#dropTable(change.database, change.table)];
      case "drop-column":
      case "drop-devices":
        // No statement removes a column within a time range. The devices' rows go by a deletion.
        return isAllTime ? [change] : [];
      case "drop-series":
        return isAllTime ? this.#exactly(change) : this.narrow(this.#deletionOf(change));
      case "delete":
        return this.#exactly(change);
      case "create-database":
      case "create-table":
      case "set-database-ttl":
      case "set-table-ttl":
      case "set-ttl":
      case "unset-ttl":
        return narrowTtl(change, limits, this.#facts);
      default:
        return [change];
    }
  }

  async #dropDatabase(change: ChangeOf<"drop-database">, version: number): Promise<Change[]> {
    const { config, scope } = this.#limits;
    const { model, database } = change;
    const isWhole =
      model === "tree"
        ? scopeCovers(scope, `${database}.**`)
        : !(await this.#facts.isPartialDrop(version)) && hasAllTables(scope, database);
    if (isWhole && selectsAllTime(config)) return [change];
    if (model === "table") {
      const tables = await this.#facts.tablesBefore(database, version);
      return tables.flatMap((table) =>
        scope.hasTable(database, table) ? this.#dropTable(database, table) : [],
      );
    }
    const drops = await this.narrow({
      kind: "drop-series",
      database,
      patterns: [`${database}.**`],
    });
    // The database's TTLs went with it.
    return [...(drops as Change[]), ...(await narrowTtl(change, this.#limits, this.#facts))];
  }

  #dropTable(database: string, table: string): Change {
    const { config } = this.#limits;
    if (selectsAllTime(config)) return { kind: "drop-table", database, table };
    const clauses = [{ tags: [], range: config.selection.range }];
    return { kind: "delete", database, deletion: { model: "table", database, table, clauses } };
  }

  #deletionOf({ database, patterns, spares }: ChangeOf<"drop-series">): Change {
    const deletion: Deletion = {
      model: "tree",
      patterns,
      range: this.#limits.config.selection.range,
    };
    return { kind: "delete", database, deletion, ...(spares && { spares }) };
  }

  /** A pattern that reaches beyond the pipe gives way to those of the source's own series. */
  async #exactly(change: ChangeOf<"delete" | "drop-series">): Promise<Change[]> {
    const target = change.kind === "delete" ? change.deletion : change;
    if (!("patterns" in target)) return [change];
    if (target.patterns.every((pattern) => scopeCovers(this.#deletable, pattern))) return [change];
    const { spares, ...bare } = change;
    const { config, scope } = this.#limits;
    // An earlier pipe may have spared more than this one does.
    const unspared =
      spares && config.selection.model === "tree"
        ? selectedWithin(withoutSystemPaths({ ...config.selection, exclude: spares }), scope)
        : scope;
    const exact = await exactPatterns(target.patterns, unspared, (loose) =>
      this.#facts.series(loose),
    );
    return Array.from({ length: Math.ceil(exact.length / PATTERNS_PER_CHANGE) }, (_, at) => {
      const patterns = exact.slice(at * PATTERNS_PER_CHANGE, (at + 1) * PATTERNS_PER_CHANGE);
      if (bare.kind === "drop-series") return { ...bare, patterns };
      return { ...bare, deletion: { ...bare.deletion, patterns } };
    });
  }
}
