/** The devices of a table, as SHOW DEVICES, COUNT DEVICES and UPDATE select them. */

import type { TableSchema } from "../../core/catalog/schema.ts";
import type { StoredDevice } from "../../core/data-source.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { ResultSet } from "../../core/result.ts";
import type { Expression, TableName } from "../../core/statement.ts";
import { ALL_TIME } from "../../core/time.ts";
import { bytesOfCell } from "../../query/batch.ts";
import { deviceFilter } from "../../query/table/query.ts";
import { endingWith, queryContext, type RunningQuery } from "./query-context.ts";
import { listing, type Session, type StatementOf } from "./session.ts";

type Selection = TableName & { where: Expression | null };

function schemaOf(context: RunningQuery, { database, table }: TableName): TableSchema {
  const schema = context.table(database, table);
  if (!("rows" in schema) && !schema.view) return schema;
  fail(
    "SQL_SEMANTIC",
    `${quoted(table)} is a view, and has no devices of its own. Use SELECT DISTINCT on its tags.`,
  );
}

async function* devicesIn(
  context: RunningQuery,
  selection: Selection,
): AsyncGenerator<StoredDevice> {
  const { database, table, where } = selection;
  const { named, tags, passes } = deviceFilter(
    where,
    database,
    schemaOf(context, selection),
    context,
  );
  const source = await context.reader.table(database, table, named, ALL_TIME, tags);
  for await (const device of source.devices({ table, accepts: () => true, range: ALL_TIME })) {
    const pause = context.governor.pace();
    if (pause) await pause;
    if (passes(device.id, device.attributes)) yield device;
  }
}

/** In the order of their tags, nulls first. */
export async function* matchingDevices(
  session: Session,
  selection: Selection,
): AsyncGenerator<StoredDevice> {
  const context = await queryContext(session);
  yield* endingWith(devicesIn(context, selection), context);
}

export async function showDevices(
  statement: StatementOf<"show-table-devices">,
  session: Session,
): Promise<ResultSet> {
  const context = await queryContext(session);
  const columns = schemaOf(context, statement).columns.filter(
    ({ category }) => category !== "FIELD",
  );
  const tags = columns.filter(({ category }) => category === "TAG");
  const wanted = statement.limit ?? Number.POSITIVE_INFINITY;
  let skipped = 0;
  const rows: (string | null)[][] = [];
  try {
    for await (const { id, attributes } of devicesIn(context, statement)) {
      if (skipped++ < statement.offset) continue;
      const row = columns.map(
        (it) =>
          (it.category === "TAG" ? id[tags.indexOf(it) + 1] : attributes.get(it.name)) ?? null,
      );
      context.governor.hold(
        row.reduce((sum, cell) => sum + bytesOfCell(cell), 0),
        "The list of devices",
      );
      if (rows.push(row) >= wanted) break;
    }
  } finally {
    context.end();
  }
  return listing(
    columns.map(({ name, type }) => ({ name, type })),
    rows,
    { ...statement, offset: 0 },
  );
}

export async function countDevices(
  statement: StatementOf<"count-table-devices">,
  session: Session,
): Promise<ResultSet> {
  let count = 0n;
  for await (const _ of matchingDevices(session, statement)) count++;
  return listing([{ name: "count(devices)", type: "INT64" }], [[count]]);
}
