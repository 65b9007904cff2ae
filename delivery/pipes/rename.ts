/** What follows a processor that sends a table-model database under another name. */
import type { AuthChange } from "../../core/auth/change.ts";
import type { Change } from "../../core/catalog/schema.ts";
import type { Deletion } from "../../core/deletion.ts";
import type { Selection } from "../../core/selection.ts";
import type { Subject } from "./hold.ts";

/** A regular expression that matches one name only. */
const ONE_NAME = /^\^?[\p{L}\p{N}_]+\$?$/u;
/** These take nothing away at the receiver. */
const ADDING: readonly string[] = ["create-database", "create-table", "add-columns", "set-comment"];

/** Whether, under the new name, the change could remove what came from another database. */
export function mayReachOthers(change: Change | AuthChange, selection: Selection): boolean {
  const mayMerge = selection.model === "table" && !ONE_NAME.test(selection.database);
  return mayMerge && "database" in change && !ADDING.includes(change.kind);
}

export function renameDeletion(deletion: Deletion, database: string): Deletion {
  return deletion.model === "table" ? { ...deletion, database } : deletion;
}

/** Privileges keep their names, since one on the new name could reach what other pipes put there. */
export function renameChange(change: Change | AuthChange, database: string): Change | AuthChange {
  if (!("database" in change)) return change;
  if (change.kind !== "delete") return { ...change, database };
  return { ...change, database, deletion: renameDeletion(change.deletion, database) };
}

export function renameSubject(subject: Subject, database: string): Subject {
  return subject.kind === "table" ? { ...subject, database } : subject;
}
