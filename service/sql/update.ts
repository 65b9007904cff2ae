import { requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { requireTable } from "../../core/catalog/lookup.ts";
import type { StoredDevice } from "../../core/data-source.ts";
import { fail, quoted } from "../../core/errors.ts";
import { columnOf } from "../../core/tablet.ts";
import { ALL_TIME } from "../../core/time.ts";
import { ingest } from "../write/ingest.ts";
import { type Session, type StatementOf, tableDatabase } from "./session.ts";
import { matchingDevices } from "./table-devices.ts";

/** Each round is caused by someone else's deletion in the same database at the same moment. */
const ROUNDS_MAX = 4;

async function lastTimeOf(device: StoredDevice): Promise<bigint | undefined> {
  for await (const stretch of device.stretches({ fields: [], range: ALL_TIME, descending: true })) {
    const time = (await stretch.read()).timestamps.at(-1);
    if (time !== undefined) return time;
  }
  return undefined;
}

/**
 * Attributes reach the log, and so every reader, only on a row. Each device's last row is written
 * again with the new attributes and no field, which erases nothing and adds no row.
 */
export async function updateAttributes(
  update: StatementOf<"update">,
  session: Session,
): Promise<void> {
  for (let round = 0; round < ROUNDS_MAX; round++) {
    if (await tryUpdate(update, session)) return;
  }
  fail("UNAVAILABLE", "Rows kept being deleted during this UPDATE. Try again.");
}

/** Gives false if a deletion came between its read and its write, which would bring a row back. */
async function tryUpdate(update: StatementOf<"update">, session: Session): Promise<boolean> {
  const { env, principal, key } = session;
  const { database, table, assignments } = update;
  requirePrivilege(principal, "INSERT", database, table);
  const asRead = await tableDatabase(env, database);
  const schema = requireTable(asRead, table);
  for (const { column, value } of assignments) {
    if (schema.columns.find(({ name }) => name === column)?.category !== "ATTRIBUTE") {
      fail("SQL_SEMANTIC", `UPDATE sets only ATTRIBUTE columns, and ${quoted(column)} is none.`);
    }
    if (value === null) fail("NOT_SUPPORTED", "A null erases nothing. Set the attribute to ''.");
  }
  const rows: { device: StoredDevice["id"]; time: bigint }[] = [];
  // A follower may lag, and name a last row that has been deleted.
  for await (const device of matchingDevices({ ...session, replica: undefined }, update)) {
    const time = await lastTimeOf(device);
    if (time === undefined) {
      fail(
        "NOT_SUPPORTED",
        `Device ${quoted(device.id.join("."))} has no row to carry attributes. Set them with INSERT.`,
      );
    }
    rows.push({ device: device.id, time });
  }
  const tags = schema.columns.filter(({ category }) => category === "TAG");
  const columns = [
    ...tags.map((tag, at) =>
      columnOf(
        tag,
        rows.map(({ device }) => device[at + 1] ?? null),
      ),
    ),
    ...Array.from(
      new Map(assignments.map(({ column, value }) => [column, value])),
      ([name, value]) =>
        columnOf(
          { name, type: "STRING", category: "ATTRIBUTE" },
          rows.map(() => value),
        ),
    ),
  ];
  const timestamps = BigInt64Array.from(rows, ({ time }) => time);
  let isOvertaken = false;
  await ingest(env, [{ model: "table", database, table, timestamps, columns }], {
    principal,
    key,
    trustsTimes: true,
    // A region refuses a plan from before its last deletion, so no deletion goes unseen here.
    isObsolete: async ({ placed }) => {
      isOvertaken = placed.some((it) => it.database.barrierVersion > asRead.barrierVersion);
      return isOvertaken;
    },
  });
  return !isOvertaken;
}
