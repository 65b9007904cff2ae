/** Schema, deletions and privileges, as SQL. IoTDB's own formats for them change with each release. */
import { type AuthChange, isAuthChange } from "../../../core/auth/change.ts";
import { printAuthChange } from "../../../core/auth/print.ts";
import type { Change } from "../../../core/catalog/schema.ts";
import { quoted } from "../../../core/errors.ts";
import { printChange, quoteString } from "../../../formats/sql/print.ts";
import { SinkError } from "../sink.ts";
import type { Receiver } from "./receiver.ts";
import { expectSuccess } from "./status.ts";

const NO_SUCH_THING = [500, 508, 550, 616];

/** The codes by which IoTDB says that a change has nothing left to do. */
const ALREADY_DONE: Record<(Change | AuthChange)["kind"], readonly number[]> = {
  "create-database": [501],
  "create-table": [551],
  "add-columns": [552],
  "create-series": [503],
  "drop-database": NO_SUCH_THING,
  "drop-table": NO_SUCH_THING,
  "drop-column": NO_SUCH_THING,
  "drop-series": NO_SUCH_THING,
  delete: NO_SUCH_THING,
  "set-database-ttl": [],
  "set-table-ttl": [],
  "set-ttl": [],
  "unset-ttl": NO_SUCH_THING,
  "create-user": [805],
  "alter-user": [],
  "drop-user": [804],
  "create-role": [809],
  "drop-role": [808],
  "grant-role": [806],
  "revoke-role": [804, 807, 808],
  grant: [810],
  revoke: [804, 808, 811],
};

/** Nobody learns it. The prefix meets IoTDB's rule of four kinds of character, within 32. */
function lockingPassword(): string {
  const random = crypto.getRandomValues(new Uint8Array(14));
  return `Aa1_${Array.from(random, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

export async function sendChange(receiver: Receiver, change: Change | AuthChange): Promise<void> {
  if (change.kind === "alter-user") {
    throw new SinkError(
      "refused",
      `The new password of ${quoted(change.name)} cannot be sent, since only its hash is kept. Set it on the receiver, and exclude auth.user.alter from the pipe.`,
    );
  }
  const { precision } = receiver.identity;
  // Users and roles are common to both dialects, and only the tree's has had them in every release.
  const dialect =
    isAuthChange(change) && !("permissions" in change) ? "tree" : receiver.identity.dialect;
  const statements = isAuthChange(change)
    ? printAuthChange(change, dialect)
    : printChange(change, precision);
  for (const sql of statements) {
    const secret = change.kind === "create-user" ? ` ${quoteString(lockingPassword())}` : "";
    const { status } = await receiver.execute(sql + secret, dialect);
    expectSuccess(status, quoted(sql), ({ code }) => ALREADY_DONE[change.kind].includes(code));
  }
}
