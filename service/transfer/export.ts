import type { Database, SeriesSchema } from "../../core/catalog/schema.ts";
import { parseValue } from "../../core/convert.ts";
import type { DeviceScan, Stretch } from "../../core/data-source.ts";
import { fail, quoted } from "../../core/errors.ts";
import { COLUMNS_MAX } from "../../core/limits.ts";
import { canonicalDevice, canonicalName } from "../../core/path.ts";
import { canonicalPattern } from "../../core/pattern/path-pattern.ts";
import { withoutEmptyRows } from "../../core/rows.ts";
import type { Column, ColumnSchema, Model, Rows } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import { ALL_TIME, type Precision } from "../../core/time.ts";
import { headerCell, textCell } from "../../formats/csv/text-cell.ts";
import {
  type ColumnContent,
  type CsvStyle,
  headerLine,
  rowLines,
} from "../../formats/csv/write.ts";
import { flatten, vectorIn } from "../../query/batch.ts";
import { runQuery } from "../../query/select.ts";
import { planSeries } from "../../query/tree/query.ts";
import type { Caller } from "../caller.ts";
import { type FoundDevice, keepSeries } from "../regions.ts";
import { endingWith, queryContext, type RunningQuery } from "../sql/query-context.ts";

// Each export checks all that can be refused before it gives its header, after which the status is sent.

/** More devices are listed a second time, once the header is known. */
const HELD_DEVICES_MAX = 1000;

interface Export {
  readonly context: RunningQuery;
  readonly range: TimeRange;
  readonly style: CsvStyle;
}

/** `contentsOf` places a stretch's columns, which it gets by name, under the header. */
async function* linesOf(
  stretches: AsyncIterable<Stretch>,
  contentsOf: (columns: ReadonlyMap<string, Column>) => ColumnContent[],
  { style, context }: Export,
  keep: (rows: Rows) => Rows = (rows) => rows,
): AsyncGenerator<string> {
  for await (const stretch of stretches) {
    await context.governor.pace();
    const { timestamps, columns } = keep(await stretch.read());
    yield* rowLines(timestamps, contentsOf(new Map(columns.map((it) => [it.name, it]))), style);
  }
}

async function* exportTable(
  request: Export,
  database: string,
  table: string,
): AsyncGenerator<string> {
  const { context, range, style } = request;
  const schema = context.table(database, table);
  if ("rows" in schema || schema.view) {
    fail(
      "INVALID_REQUEST",
      `${quoted(table)} is a view, which stores nothing. Export what it shows, or query it.`,
    );
  }
  const tags = schema.columns.filter(({ category }) => category === "TAG");
  const source = await context.reader.table(database, table, null, range);
  yield headerLine(["time"], schema.columns, "table", style);
  for await (const device of source.devices({ table, accepts: () => true, range })) {
    const constants = schema.columns.map((column) => {
      const value =
        column.category === "TAG"
          ? device.id[tags.indexOf(column) + 1]
          : device.attributes.get(column.name);
      return typeof value === "string" ? { cell: textCell(value) } : undefined;
    });
    yield* linesOf(
      device.stretches({ fields: null, range, descending: false }),
      (columns) => schema.columns.map((column, at) => constants[at] ?? columns.get(column.name)),
      request,
    );
  }
}

/** Views store nothing, and are left out. */
async function* storedSeries({ context }: Export, pattern: string): AsyncGenerator<FoundDevice> {
  let isEmpty = true;
  for await (const page of context.seriesPages([pattern])) {
    const found = keepSeries(page, ({ view }) => view === undefined);
    isEmpty &&= found.length === 0;
    yield* found;
  }
  if (isEmpty) fail("SERIES_NOT_FOUND", `No series that you may read matches ${quoted(pattern)}.`);
}

function requireWidth(columns: number, remedy: string): void {
  if (columns <= COLUMNS_MAX) return;
  fail(
    "TOO_LARGE",
    `That is ${columns} columns or more, and the most is ${COLUMNS_MAX}. ${remedy}`,
  );
}

async function* exportByTime(request: Export, pattern: string): AsyncGenerator<string> {
  const found: FoundDevice[] = [];
  const header: ColumnSchema[] = [];
  for await (const device of storedSeries(request, pattern)) {
    found.push(device);
    for (const { name, type } of device.series)
      header.push({ name: `${device.device}.${name}`, type, category: "FIELD" });
    requireWidth(header.length, "Give layout=device or a narrower path.");
  }
  yield headerLine(["Time"], header, "tree", request.style);
  const query = planSeries(found, request.range, request.context);
  for await (const batch of runQuery(query, request.context)) {
    const [times, ...vectors] = query.outputs.map((it) =>
      flatten(vectorIn(batch, it), batch.length),
    );
    const columns = vectors.map(({ values, nulls }, at) => ({ ...header[at], values, nulls }));
    yield* rowLines(times.values as BigInt64Array, columns, request.style);
  }
}

async function* exportByDevice(request: Export, pattern: string): AsyncGenerator<string> {
  const { style, range, context } = request;
  // Where devices give one name different types, each type has a column.
  const distinct = new Map<string, ColumnSchema>();
  const keyOf = ({ name, type }: SeriesSchema): string => (style.types ? `${name} ${type}` : name);
  const databases = new Set<Database>();
  const first: FoundDevice[] = [];
  for await (const found of storedSeries(request, pattern)) {
    for (const it of found.series)
      distinct.set(keyOf(it), { name: it.name, type: it.type, category: "FIELD" });
    requireWidth(distinct.size, "Give a narrower path.");
    databases.add(found.database);
    if (first.length <= HELD_DEVICES_MAX) first.push(found);
  }
  const header = [...distinct.values()];
  yield headerLine(["Time", "Device"], header, "tree", style);
  const isHeld = first.length <= HELD_DEVICES_MAX;
  const open: (path: string, database: Database) => DeviceScan = isHeld
    ? await context.reader.tree(
        first.map(({ device }) => device),
        range,
      )
    : await context.reader.wholeTree([...databases], range);
  for await (const { device, series, database } of isHeld
    ? first
    : storedSeries(request, pattern)) {
    const contentsOf = (columns: ReadonlyMap<string, Column>): ColumnContent[] => [
      { cell: headerCell(device) },
      ...header.map(({ name, type }) => {
        const column = columns.get(name);
        return !style.types || column?.type === type ? column : undefined;
      }),
    ];
    // A series that was made after the header has no column.
    const fields = series.flatMap((it) => (distinct.has(keyOf(it)) ? it.name : []));
    yield* linesOf(
      open(device, database).stretches({ fields, range, descending: false }),
      contentsOf,
      request,
      withoutEmptyRows,
    );
  }
}

export interface ExportOptions {
  readonly dialect?: Model;
  readonly database?: string;
  readonly table?: string;
  readonly device?: string;
  readonly path?: string;
  readonly layout?: "time" | "device";
  readonly start?: string;
  readonly end?: string;
  readonly times?: "iso" | "integer";
  readonly types?: boolean;
}

function boundOf(text: string | undefined, fallback: bigint, precision: Precision): bigint {
  if (text === undefined) return fallback;
  // A "+" in a URL arrives as a space.
  const time = parseValue(text.replace(/(:\d\d(?:\.\d+)?) (?=\d)/, "$1+"), "TIMESTAMP", precision);
  if (typeof time === "bigint") return time;
  fail(
    "INVALID_REQUEST",
    `${quoted(text)} is not a time. Give an integer or 2026-01-02T03:04:05Z.`,
  );
}

function linesFor(context: RunningQuery, query: ExportOptions): AsyncGenerator<string> {
  const { dialect, database, table, device, path, times = "iso", types = true } = query;
  const { precision } = context;
  const range = {
    start: boundOf(query.start, ALL_TIME.start, precision),
    end: boundOf(query.end, ALL_TIME.end, precision),
  };
  const request = { context, range, style: { precision, times, types } };
  if (dialect !== "tree" && database && table && !device && !path) {
    return exportTable(request, canonicalName(database, "database"), canonicalName(table, "table"));
  }
  if (dialect === "table" || table || [database, device, path].filter(Boolean).length !== 1) {
    fail(
      "INVALID_REQUEST",
      "Say what to export: database=farm&table=pumps, or one of path=root.farm.**, " +
        "device=root.farm.p1 and database=root.farm.",
    );
  }
  const pattern = path ?? `${canonicalDevice(device ?? database ?? "")}.${device ? "*" : "**"}`;
  const layout = query.layout === "device" ? exportByDevice : exportByTime;
  return layout(request, canonicalPattern(pattern));
}

/** The header, and then the rows. It takes as long as its client does. */
export async function* exportCsv(
  { env, principal }: Caller,
  query: ExportOptions,
): AsyncGenerator<string> {
  const timeoutMs = Number.POSITIVE_INFINITY;
  const context = await queryContext({ env, principal, dialect: "table", timeoutMs, warnings: [] });
  yield* endingWith(linesFor(context, query), context);
}
