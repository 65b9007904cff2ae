/**
 * SELECT INTO and INSERT … SELECT. A result is written in parts as it comes, so one of a single part
 * is stored whole or not at all. Only the last part carries the Idempotency-Key: a repeat after a
 * success writes nothing, and one after a failure writes everything again.
 */
import { requirePattern, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { requireBaseTable } from "../../core/catalog/lookup.ts";
import { fail, HeadraceError, quoted } from "../../core/errors.ts";
import { MIB } from "../../core/limits.ts";
import type { ResultSet } from "../../core/result.ts";
import { withoutEmptyColumns, withoutEmptyRows } from "../../core/rows.ts";
import type { IntoTarget, TreeSelect } from "../../core/statement/select.ts";
import { type Column, type ColumnSchema, countValues, type Tablet } from "../../core/tablet.ts";
import { checkTablet } from "../../formats/tablet/check.ts";
import {
  type Batch,
  bytesOf,
  cellOf,
  constantVector,
  flatten,
  pick,
  rowsBetween,
  slicesOf,
  type Vector,
  vectorIn,
} from "../../query/batch.ts";
import { runQuery } from "../../query/select.ts";
import { planTableSelect } from "../../query/table/query.ts";
import { type Destination, destinationsOf } from "../../query/tree/into.ts";
import { planTreeSelect } from "../../query/tree/query.ts";
import { commonType, isTime } from "../../query/types.ts";
import { ingest } from "../write/ingest.ts";
import { queryContext } from "./query-context.ts";
import { listing, type Session, type StatementOf, tableDatabase } from "./session.ts";

const PART_BYTES = 4 * MIB;

/** `tabletsOf` is asked about every row, even where a repeat writes none. */
async function writeAll(
  batches: AsyncIterable<Batch>,
  tabletsOf: (rows: Batch) => Tablet[],
  session: Session,
): Promise<void> {
  const { env, principal, key } = session;
  const isRepeat = Boolean(await key?.earlierReply());
  let part: Tablet[] = [];
  let [bytes, points] = [0, 0];
  const write = async (isLast: boolean): Promise<void> => {
    const written =
      isRepeat || part.length === 0
        ? null
        : await ingest(env, part, { principal, key: isLast ? key : undefined });
    points += written?.points ?? 0;
    if (written?.expiredRows)
      session.expiredRows = (session.expiredRows ?? 0) + written.expiredRows;
    [part, bytes] = [[], 0];
  };
  try {
    for await (const batch of batches) {
      for (const rows of slicesOf(batch)) {
        const tablets = tabletsOf(rows).map(checkTablet);
        if (bytes >= PART_BYTES && tablets.length > 0) await write(false);
        part.push(...tablets);
        bytes += bytesOf(rows);
      }
    }
    await write(true);
  } catch (error) {
    if (points === 0 || !(error instanceof HeadraceError)) throw error;
    fail(
      error.code,
      `${error.message} Before that, ${points} points were written, and they stay.`,
      error.details,
    );
  }
}

function columnOf(schema: Omit<ColumnSchema, "type">, vector: Vector, length: number): Column {
  const { type, values, nulls } = flatten(vector, length);
  return { name: schema.name, category: schema.category, type, values, nulls };
}

function groupedBy<T, K>(items: readonly T[], keyOf: (item: T) => K): Map<K, T[]> {
  const groups = new Map<K, T[]>();
  for (const item of items)
    if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return groups;
}

export async function selectInto(
  select: TreeSelect,
  targets: readonly IntoTarget[],
  session: Session,
): Promise<ResultSet> {
  const context = await queryContext(session);
  const query = await planTreeSelect(select, context);
  const destinations = destinationsOf(targets, query);
  for (const { device, measurement } of destinations)
    requirePattern(session.principal, "WRITE_DATA", `${device}.${measurement}`);
  const bySource = groupedBy(destinations, ({ sourceDevice }) => sourceDevice);
  const written = new Map<Destination, number>();
  const { outputs, selected, shape } = query;
  const values = outputs.slice(outputs.length - selected.length);

  const tabletsFor = (rows: Batch, source: string | null): Tablet[] => {
    // As in IoTDB, an aggregate over all time is written at time 0.
    const times = shape === "series" ? vectorIn(rows, outputs[0]) : constantVector("TIMESTAMP", 0n);
    const timestamps = flatten(times, rows.length).values as BigInt64Array;
    return [...groupedBy(bySource.get(source) ?? [], ({ device }) => device)].flatMap(
      ([device, own]) => {
        const columns = own.map((destination) => {
          const column = columnOf(
            { name: destination.measurement, category: "FIELD" },
            vectorIn(rows, values[destination.column]),
            rows.length,
          );
          written.set(destination, (written.get(destination) ?? 0) + countValues(column));
          return column;
        });
        const kept = withoutEmptyRows(withoutEmptyColumns({ timestamps, columns }));
        return kept.timestamps.length > 0
          ? { model: "tree", device, aligned: own[0].aligned, ...kept }
          : [];
      },
    );
  };
  const tabletsOf = (rows: Batch): Tablet[] => {
    if (!select.alignByDevice) return tabletsFor(rows, null);
    const devices = vectorIn(rows, outputs[shape === "series" ? 1 : 0]);
    const places = groupedBy(
      [...rowsBetween(0, rows.length)],
      (row) => cellOf(devices, row) as string,
    );
    return [...places].flatMap(([device, own]) =>
      tabletsFor(pick(rows, Int32Array.from(own)), device),
    );
  };
  await writeAll(runQuery(query, context), tabletsOf, session).finally(context.end);

  const rows = destinations.map((destination) => [
    ...(destination.sourceDevice === null ? [] : [destination.sourceDevice]),
    selected[destination.column].heading,
    `${destination.device}.${destination.measurement}`,
    BigInt(written.get(destination) ?? 0),
  ]);
  const columns = [
    ...(select.alignByDevice ? ["SourceDevice"] : []),
    "SourceColumn",
    "TargetTimeseries",
  ];
  return listing([...columns, { name: "Written", type: "INT64" }], rows);
}

const TIME: ColumnSchema = { name: "time", type: "TIMESTAMP", category: "FIELD" };

export async function insertSelect(
  { database, table, columns: names, select }: StatementOf<"insert-select">,
  session: Session,
): Promise<void> {
  requirePrivilege(session.principal, "INSERT", database, table);
  const all = [
    TIME,
    ...requireBaseTable(await tableDatabase(session.env, database), table).columns,
  ];
  const targets =
    names?.map(
      (name) =>
        all.find((it) => it.name === name) ??
        fail(
          "COLUMN_NOT_FOUND",
          `Table ${quoted(table)} has no column ${quoted(name)}. Add it with ALTER TABLE.`,
        ),
    ) ?? all;
  const context = await queryContext(session);
  const query = planTableSelect(select, context);
  const { outputs } = query;
  if (outputs.length !== targets.length)
    fail(
      "SQL_SEMANTIC",
      `INSERT names ${targets.length} columns, and its query gives ${outputs.length}.`,
    );
  // Without a time, all rows of a device would overwrite each other.
  if (!targets.includes(TIME) || targets.length === 1)
    fail("SQL_SEMANTIC", "INSERT with a query needs the column time, and one beside it.");
  for (const [at, target] of targets.entries()) {
    const { type } = outputs[at];
    if (target === TIME ? isTime(type) : commonType(type, target.type) !== null) continue;
    fail(
      "TYPE_MISMATCH",
      `Column ${at + 1} of the query is ${type}, and ${quoted(target.name)} is ${target.type}. Convert it with CAST.`,
    );
  }
  const tabletsOf = (rows: Batch): Tablet[] => {
    const given = targets.map((target, at) =>
      columnOf(target, vectorIn(rows, outputs[at]), rows.length),
    );
    const times = given[targets.indexOf(TIME)];
    if (times.nulls?.includes(1))
      fail("INVALID_VALUE", "A row of the query has null for its time.");
    const timestamps =
      times.values instanceof BigInt64Array
        ? times.values
        : BigInt64Array.from(times.values as Int32Array, BigInt);
    const columns = given
      .filter((column) => column !== times)
      .map((it) => (it.category === "FIELD" ? it : { ...it, type: "STRING" as const }));
    return [{ model: "table", database, table, timestamps, columns }];
  };
  await writeAll(runQuery(query, context, true), tabletsOf, session).finally(context.end);
}
