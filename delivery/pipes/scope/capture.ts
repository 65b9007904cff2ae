import type { Leaf } from "../../../core/attributes/inclusion.ts";
import type { SourceConfig } from "../../../core/attributes/pipe-source.ts";
import { type AuthChange, isAuthChange, trimToModel } from "../../../core/auth/change.ts";
import { readScope } from "../../../core/auth/checks.ts";
import type { Principal } from "../../../core/auth/grants.ts";
import type { Change, DeviceSchema } from "../../../core/catalog/schema.ts";
import type { Deletion } from "../../../core/deletion.ts";
import { narrowDeletion, selectedWithin } from "../../../core/pattern/filter.ts";
import { literalPrefixOf } from "../../../core/pattern/path-pattern.ts";
import { Paths } from "../../../core/pattern/paths.ts";
import {
  EVERYTHING,
  intersectScopes,
  narrowToScope,
  scopeCovers,
  scopeOfNames,
} from "../../../core/pattern/scope.ts";
import type { PathSet, Scope, Selection } from "../../../core/selection.ts";
import type { Model } from "../../../core/tablet.ts";

const LEAF_OF_KIND: Record<Exclude<(Change | AuthChange)["kind"], "grant" | "revoke">, Leaf> = {
  "create-database": "schema.database.create",
  "set-database-ttl": "schema.database.alter",
  "grow-database": "schema.database.alter",
  "drop-database": "schema.database.drop",
  "create-table": "schema.table.create",
  "add-columns": "schema.table.create",
  "set-table-ttl": "schema.table.alter",
  "drop-column": "schema.table.drop",
  "set-column-type": "schema.table.alter",
  "set-comment": "schema.table.alter",
  "drop-table": "schema.table.drop",
  "drop-devices": "schema.table.drop",
  "set-view": "schema.table.create",
  "create-template": "schema.timeseries.template.create",
  "extend-template": "schema.timeseries.template.alter",
  "drop-template": "schema.timeseries.template.drop",
  "set-template": "schema.timeseries.template.set",
  "unset-template": "schema.timeseries.template.unset",
  "alter-series": "schema.timeseries.ordinary.alter",
  "set-ttl": "schema.ttl",
  "unset-ttl": "schema.ttl",
  "create-series": "schema.timeseries.ordinary.create",
  "drop-series": "schema.timeseries.ordinary.drop",
  delete: "data.delete",
  "create-user": "auth.user.create",
  "alter-user": "auth.user.alter",
  "drop-user": "auth.user.drop",
  "create-role": "auth.role.create",
  "drop-role": "auth.role.drop",
  "grant-role": "auth.user.grant",
  "revoke-role": "auth.user.revoke",
};

/** The leaves under which a series can be created. */
export const SERIES_LEAVES = {
  ordinary: "schema.timeseries.ordinary.create",
  view: "schema.timeseries.view.create",
  template: "schema.timeseries.template.activate",
} as const;

function leafOf(change: Change | AuthChange): Leaf {
  if ("grantee" in change) return `auth.${change.grantee.kind}.${change.kind}`;
  if (change.kind === "set-view" && !change.schema) return "schema.table.drop";
  if (change.kind === "alter-series" && change.after.view) return "schema.timeseries.view.alter";
  if (change.kind !== "drop-series" || !change.of) return LEAF_OF_KIND[change.kind];
  return `schema.timeseries.${change.of === "view" ? "view.drop" : "template.deactivate"}`;
}

function includedSeries({ inclusion }: SourceConfig, device: DeviceSchema): DeviceSchema {
  const series = device.series.filter(({ view }) =>
    inclusion.includes(SERIES_LEAVES[view ? "view" : device.mount ? "template" : "ordinary"]),
  );
  return { ...device, series };
}

/**
 * History also holds what dropping a table or a column deleted. Sent as the drop, that would remove
 * a successor of the same name, which the snapshot of the schema has just created.
 */
function ofRowsOnly(deletion: Deletion): Deletion | null {
  if (deletion.model === "tree") return deletion;
  const { devices: _, forgets: __, ...rows } = deletion;
  return rows.column === undefined ? rows : null;
}

/**
 * The exclusions, if `patterns`, which are cut down to the selection, may still reach into them.
 * What an `earlier` pipe spared stays spared.
 */
function sparedBy(
  selection: Selection,
  patterns: readonly string[],
  earlier?: PathSet,
): { spares?: PathSet } {
  if (selection.model !== "tree") return {};
  const excluded = new Paths(selection.exclude);
  const mayReach = (pattern: string): boolean => {
    const prefix = literalPrefixOf(pattern);
    return prefix !== pattern && excluded.touches(prefix);
  };
  if (!patterns.some(mayReach)) return {};
  const joined = (part: keyof PathSet): string[] => [
    ...new Set([...(earlier?.[part] ?? []), ...selection.exclude[part]]),
  ];
  return { spares: { patterns: joined("patterns"), prefixes: joined("prefixes") } };
}

export function narrowChange(config: SourceConfig, change: Change, scope: Scope): Change | null {
  const selected = selectedWithin(config.selection, scope);
  const keptIf = (concerned: boolean): Change | null => (concerned ? change : null);
  // Where the receiver is not given the template, its series go as ordinary ones.
  const sendsTemplate = (mount: string | undefined): boolean =>
    mount !== undefined &&
    config.inclusion.includes("schema.timeseries.template.set") &&
    scopeCovers(selected, `${mount}.**`);
  switch (change.kind) {
    case "delete": {
      const rows = ofRowsOnly(change.deletion);
      const deletion = rows && narrowDeletion(rows, config.selection, scope);
      if (deletion?.model !== "tree") return deletion && { ...change, deletion };
      return {
        ...change,
        deletion,
        ...sparedBy(config.selection, deletion.patterns, change.spares),
      };
    }
    case "create-database":
    case "drop-database":
      return keptIf(selected.mayTouch(change.model, change.database));
    case "grow-database":
      // How many regions a site needs depends on its own load.
      return null;
    case "set-database-ttl":
      // Only a tree-model database has a dot in its name.
      return keptIf(
        selected.mayTouch(change.database.includes(".") ? "tree" : "table", change.database),
      );
    case "set-ttl":
    case "unset-ttl":
      return keptIf(selected.mayTouch("tree", literalPrefixOf(change.path)));
    case "create-table":
      return keptIf(selected.hasTable(change.database, change.schema.name));
    case "create-series": {
      const devices = change.devices.flatMap(({ mount, ...device }) => {
        const hasTemplate = sendsTemplate(mount);
        const series = device.series.filter(({ name }) => selected.hasSeries(device.device, name));
        return series.length > 0 ? [{ ...device, series, ...(hasTemplate && { mount }) }] : [];
      });
      return devices.length > 0 ? { ...change, devices } : null;
    }
    case "alter-series":
      return keptIf(selected.hasSeries(change.device, change.after.name));
    case "create-template":
    case "extend-template":
    case "drop-template":
      // Like a user, a template belongs to no path.
      return keptIf(config.dialect === "tree");
    case "set-template":
    case "unset-template":
      return keptIf(config.dialect === "tree" && scopeCovers(selected, `${change.at}.**`));
    case "drop-series": {
      const patterns = narrowToScope(change.patterns, selected);
      const { of, mount, ...ordinary } = change;
      const drop = of === "template" && !sendsTemplate(mount) ? ordinary : change;
      return patterns.length > 0
        ? { ...drop, patterns, ...sparedBy(config.selection, patterns, change.spares) }
        : null;
    }
    default:
      return keptIf(selected.hasTable(change.database, change.table));
  }
}

/** What limits a pipe beyond its selection: its user's privileges, and the names discovered. */
export function limitsOf(
  dialect: Model,
  principal: Principal,
  names: readonly string[] | null,
): Scope {
  return intersectScopes(readScope(principal), names ? scopeOfNames(dialect, names) : EVERYTHING);
}

/** The part of a change that a pipe sends within `scope`, or null for none. */
export function captureChange(config: SourceConfig, change: Change, scope?: Scope): Change | null;
export function captureChange(
  config: SourceConfig,
  change: AuthChange,
  scope?: Scope,
): AuthChange | null;
export function captureChange(
  config: SourceConfig,
  change: Change | AuthChange,
  scope?: Scope,
): Change | AuthChange | null;
export function captureChange(
  config: SourceConfig,
  change: Change | AuthChange,
  scope = EVERYTHING,
): Change | AuthChange | null {
  if (change.kind === "create-series") {
    const devices = change.devices.map((device) => includedSeries(config, device));
    return narrowChange(config, { ...change, devices }, scope);
  }
  if (!config.inclusion.includes(leafOf(change))) return null;
  return isAuthChange(change)
    ? trimToModel(change, config.dialect)
    : narrowChange(config, change, scope);
}
