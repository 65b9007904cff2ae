import { readScope, requireTable as requirePrivilege } from "../../core/auth/checks.ts";
import { requireTable } from "../../core/catalog/lookup.ts";
import { parseValue } from "../../core/convert.ts";
import type { Stretch } from "../../core/data-source.ts";
import { type DeviceId, treeDevicePath } from "../../core/device.ts";
import { fail, quoted } from "../../core/errors.ts";
import { COLUMNS_MAX } from "../../core/limits.ts";
import { canonicalDevice, canonicalName } from "../../core/path.ts";
import { canonicalPattern } from "../../core/pattern/path-pattern.ts";
import { settingsOf } from "../../core/settings.ts";
import type { Column, ColumnSchema, Model } from "../../core/tablet.ts";
import type { TimeRange } from "../../core/time.ts";
import { ALL_TIME, type Precision } from "../../core/time.ts";
import { headerCell, textCell } from "../../formats/csv/text-cell.ts";
import {
  type ColumnContent,
  type CsvStyle,
  headerLine,
  rowLines,
} from "../../formats/csv/write.ts";
import { compileFilter } from "../../query/filter.ts";
import { type JoinInput, joinOnTime } from "../../query/join.ts";
import { deviceReader } from "../../query/table-plan.ts";
import { schemaCatalog } from "../../rpc/catalog.ts";
import type { Caller } from "../caller.ts";
import { type FoundDevice, findSeries } from "../regions.ts";
import { tableDatabase } from "../sql/session.ts";
import { tableSources, treeSources } from "../sql/sources.ts";

// Each export checks all that can be refused before it gives its header, after which the status is sent.

export interface Export extends Caller {
  readonly range: TimeRange;
  readonly style: CsvStyle;
}

/** `contentsOf` places a stretch's columns, which it gets by name, under the header. */
async function* linesOf(
  stretches: AsyncIterable<Stretch>,
  contentsOf: (columns: ReadonlyMap<string, Column>) => ColumnContent[],
  { style }: Export,
): AsyncGenerator<string> {
  for await (const stretch of stretches) {
    const { timestamps, columns } = await stretch.read();
    yield* rowLines(timestamps, contentsOf(new Map(columns.map((it) => [it.name, it]))), style);
  }
}

export async function* exportTable(
  request: Export,
  name: string,
  table: string,
): AsyncGenerator<string> {
  const { env, principal, range, style } = request;
  requirePrivilege(principal, "SELECT", name, table);
  const database = await tableDatabase(env, name);
  const schema = requireTable(database, table);
  yield headerLine(["time"], schema.columns, "table", style);
  const valuesOf = deviceReader(schema);
  for await (const source of tableSources(env, database, null)) {
    for await (const device of source.devices({ table, accepts: () => true, range })) {
      const valueNamed = valuesOf(device.id, device.attributes);
      const constants = schema.columns.map((column) => {
        const value = column.category === "FIELD" ? null : valueNamed(column.name);
        return typeof value === "string" ? { cell: textCell(value) } : undefined;
      });
      yield* linesOf(
        device.stretches({ fields: null, range, descending: false }),
        (columns) => schema.columns.map((column, at) => constants[at] ?? columns.get(column.name)),
        request,
      );
    }
  }
}

async function readableSeries({ env, principal }: Export, pattern: string): Promise<FoundDevice[]> {
  const scope = readScope(principal);
  const databases = (await schemaCatalog(env).databases()).filter(({ model, name }) =>
    scope.mayTouch(model, name),
  );
  const found = (await findSeries(env, databases, [pattern])).flatMap((device) => {
    const series = device.series.filter(
      ({ name, view }) => !view && scope.hasSeries(device.device, name),
    );
    return series.length > 0 ? { ...device, series } : [];
  });
  if (found.length > 0) return found;
  fail("SERIES_NOT_FOUND", `No series that you may read matches ${quoted(pattern)}.`);
}

async function* inputsOf(
  request: Export,
  found: readonly FoundDevice[],
  together: boolean,
): AsyncGenerator<JoinInput> {
  const byPath = new Map(found.map((it) => [it.device, it]));
  const databases = [...new Set(found.map(({ database }) => database))];
  const accepts = (id: DeviceId): boolean => byPath.has(treeDevicePath(id));
  for await (const source of treeSources(request.env, databases, {
    devices: [...byPath.keys()],
    together,
  })) {
    for await (const scan of source.devices({ table: null, accepts, range: request.range })) {
      const path = treeDevicePath(scan.id);
      yield { path, scan, fields: byPath.get(path)?.series.map(({ name }) => name) ?? [] };
    }
  }
}

/** The rows that have a value, with columns named by their full paths. */
function joined(inputs: readonly JoinInput[], { range, style }: Export): AsyncIterable<Stretch> {
  const filter = compileFilter(null, () => [], style.precision);
  return joinOnTime(inputs, { range, descending: false, filter });
}

function requireWidth(columns: readonly ColumnSchema[], remedy: string): void {
  if (columns.length <= COLUMNS_MAX) return;
  fail("TOO_LARGE", `That is ${columns.length} columns, and the most is ${COLUMNS_MAX}. ${remedy}`);
}

export async function* exportByTime(request: Export, pattern: string): AsyncGenerator<string> {
  const found = await readableSeries(request, pattern);
  const header = found.flatMap(({ device, series }) =>
    series.map(({ name, type }) => ({
      name: `${device}.${name}`,
      type,
      category: "FIELD" as const,
    })),
  );
  requireWidth(header, "Give layout=device or a narrower path.");
  yield headerLine(["Time"], header, "tree", request.style);
  const inputs: JoinInput[] = [];
  for await (const input of inputsOf(request, found, true)) inputs.push(input);
  yield* linesOf(
    joined(inputs, request),
    (columns) => header.map(({ name }) => columns.get(name)),
    request,
  );
}

export async function* exportByDevice(request: Export, pattern: string): AsyncGenerator<string> {
  const { style } = request;
  const found = await readableSeries(request, pattern);
  // Where devices give one name different types, each type has a column.
  const distinct = new Map<string, ColumnSchema>();
  for (const { name, type } of found.flatMap(({ series }) => series)) {
    distinct.set(style.types ? `${name} ${type}` : name, { name, type, category: "FIELD" });
  }
  const header = [...distinct.values()];
  requireWidth(header, "Give a narrower path.");
  yield headerLine(["Time", "Device"], header, "tree", style);
  for await (const input of inputsOf(request, found, false)) {
    const device = { cell: headerCell(input.path) };
    const contentsOf = (columns: ReadonlyMap<string, Column>): ColumnContent[] =>
      header.map(({ name, type }) => {
        const column = columns.get(`${input.path}.${name}`);
        return !style.types || column?.type === type ? column : undefined;
      });
    yield* linesOf(joined([input], request), (it) => [device, ...contentsOf(it)], request);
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

/** The header, and then the rows. */
export function exportCsv(
  { env, principal }: Caller,
  query: ExportOptions,
): AsyncGenerator<string> {
  const { dialect, database, table, device, path, times = "iso", types = true } = query;
  const { precision } = settingsOf(env);
  const range = {
    start: boundOf(query.start, ALL_TIME.start, precision),
    end: boundOf(query.end, ALL_TIME.end, precision),
  };
  const request = { env, principal, range, style: { precision, times, types } };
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
