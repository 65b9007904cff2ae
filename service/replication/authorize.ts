import { type AuthChange, isAuthChange } from "../../core/auth/change.ts";
import {
  requireCommon,
  requireManage,
  requireMayChange,
  requirePattern,
  requireTable,
} from "../../core/auth/checks.ts";
import type { Principal } from "../../core/auth/grants.ts";
import { devicesOfChange } from "../../core/catalog/change.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { Deletion } from "../../core/deletion.ts";

function requireMayDelete(principal: Principal, deletion: Deletion): void {
  if (deletion.model === "tree") {
    for (const pattern of deletion.patterns) requirePattern(principal, "WRITE_DATA", pattern);
    return;
  }
  // Only dropping the table or the column can have made these two.
  const privilege = deletion.devices ? "DROP" : deletion.column === undefined ? "DELETE" : "ALTER";
  requireTable(principal, privilege, deletion.database, deletion.table);
}

/** Asks for the privilege that the statement behind a change would need here. */
export function authorizeChange(principal: Principal, change: Change | AuthChange): void {
  if (principal.root) return;
  if (isAuthChange(change)) {
    requireMayChange(principal, change);
    return;
  }
  if ("template" in change) {
    requireCommon(principal, "SYSTEM");
    return;
  }
  switch (change.kind) {
    case "create-database":
      requireManage(principal, "CREATE", change);
      break;
    case "grow-database":
      requireManage(principal, "ALTER", change);
      break;
    case "drop-database":
      requireManage(principal, "DROP", change);
      break;
    case "set-database-ttl":
      if (change.database.includes("."))
        requirePattern(principal, "WRITE_SCHEMA", `${change.database}.**`);
      else requireManage(principal, "ALTER", { ...change, model: "table" });
      break;
    case "create-table":
      requireTable(principal, "CREATE", change.database, change.schema.name);
      break;
    case "drop-table":
      requireTable(principal, "DROP", change.database, change.table);
      break;
    case "set-ttl":
    case "unset-ttl":
      requirePattern(principal, "WRITE_SCHEMA", `${change.path}.**`);
      break;
    case "drop-devices":
      requireTable(principal, "DELETE", change.database, change.table);
      break;
    case "set-view":
      // It may replace a view as well as make one.
      requireTable(principal, change.schema ? "CREATE" : "DROP", change.database, change.table);
      if (change.schema) requireTable(principal, "ALTER", change.database, change.table);
      break;
    case "create-series":
    case "alter-series":
      for (const { device, series } of devicesOfChange(change)) {
        for (const { name } of series)
          requirePattern(principal, "WRITE_SCHEMA", `${device}.${name}`);
      }
      break;
    case "drop-series":
      for (const pattern of change.patterns) requirePattern(principal, "WRITE_SCHEMA", pattern);
      break;
    case "delete":
      requireMayDelete(principal, change.deletion);
      break;
    default:
      requireTable(principal, "ALTER", change.database, change.table);
  }
}
