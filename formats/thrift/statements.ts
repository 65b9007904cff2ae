/** The calls that IoTDB has beside SQL, as the statements that do the same. Names are checked, so none is read as SQL. */
import type { DeviceSchema, SeriesSchema, TemplateChange } from "../../core/catalog/schema.ts";
import { fail } from "../../core/errors.ts";
import {
  canonicalMeasurement,
  parsePath,
  parsePattern,
  partPath,
  textOf,
} from "../../core/path.ts";
import { printPath, quoteName } from "../../core/statement/spelling.ts";
import { type Precision, TIME_MAX, TIME_MIN } from "../../core/time.ts";
import { printSeriesChange } from "../sql/print-series.ts";
import { compressionOf, encodingOf } from "../tsfile/codes.ts";
import { RequestReader } from "./buffers.ts";
import { requireSameLengths } from "./inserts.ts";
import type { Request } from "./service.ts";
import { dataTypeOf, readValue } from "./values.ts";

/** A name's position is its code in `TAggregationType`. Those that follow take more than a series. */
export const AGGREGATES =
  "count avg sum first_value last_value max_time min_time max_value min_value extreme count_if time_duration mode count_time stddev stddev_pop stddev_samp variance var_pop var_samp".split(
    " ",
  );

export function pathIn(path: string): string {
  return printPath(parsePath(path).join("."));
}

export function patternsIn(patterns: readonly string[]): string {
  if (patterns.length === 0) fail("INVALID_REQUEST", "The call names no path.");
  return patterns.map((pattern) => printPath(parsePattern(pattern).join("."))).join(", ");
}

/** For a query `FROM root`. In backticks the first node cannot pass for a number or a keyword. */
function belowRoot(pattern: string): string {
  const [, first, ...rest] = parsePattern(pattern);
  if (first === undefined)
    fail("INVALID_PATH", "The path root names no series. Give root.** for all of them.");
  return [
    /^[^`]*\*/.test(first) ? first : quoteName(textOf(first), "tree"),
    ...rest.map(printPath),
  ].join(".");
}

function selected(patterns: readonly string[]): string {
  if (patterns.length === 0) fail("INVALID_REQUEST", "The call names no path.");
  return patterns.map(belowRoot).join(", ");
}

function where(start: bigint, end = TIME_MAX, comparison: "<" | "<=" = "<="): string {
  const tests = [
    ...(start === TIME_MIN ? [] : [`time >= ${start}`]),
    ...(end === TIME_MAX && comparison === "<=" ? [] : [`time ${comparison} ${end}`]),
  ];
  return tests.length > 0 ? ` WHERE ${tests.join(" AND ")}` : "";
}

export function rawQuery({ paths, startTime, endTime }: Request<"executeRawDataQuery">): string {
  return `SELECT ${selected(paths)} FROM root${where(startTime, endTime, "<")}`;
}

export function lastQuery(paths: readonly string[], since = TIME_MIN): string {
  return `SELECT LAST ${selected(paths)} FROM root${where(since)}`;
}

export function aggregationQuery(
  request: Request<"executeAggregationQuery">,
  precision: Precision,
): string {
  const { paths, aggregations, startTime, endTime, interval, slidingStep = interval } = request;
  requireSameLengths({ paths, aggregations });
  const items = aggregations.map((code, at) => {
    const name =
      AGGREGATES[code] ??
      fail("NOT_SUPPORTED", `The aggregation with the code ${code} needs a SELECT statement.`);
    return `${name}(${belowRoot(paths[at])})`;
  });
  const select = `SELECT ${items.join(", ")} FROM root`;
  if (startTime === undefined || endTime === undefined) return select;
  if (interval === undefined) return select + where(startTime, endTime, "<");
  return `${select} GROUP BY ([${startTime}, ${endTime}), ${interval}${precision}, ${slidingStep}${precision})`;
}

export function deleteData({ paths, startTime, endTime }: Request<"deleteData">): string {
  return `DELETE FROM ${patternsIn(paths)}${where(startTime, endTime)}`;
}

type Pairs = Readonly<Record<string, string>>;

interface SeriesLists {
  readonly dataTypes: readonly number[];
  readonly encodings: readonly number[];
  readonly compressors: readonly number[];
  readonly aliases?: readonly string[];
  readonly tagsList?: readonly Pairs[];
  readonly attributesList?: readonly Pairs[];
}

/** An empty list of aliases, tags or attributes stands for none. */
function requireOneEach(names: readonly string[], lists: SeriesLists): void {
  const { dataTypes, encodings, compressors } = lists;
  const [aliases, tags, attributes] = [lists.aliases, lists.tagsList, lists.attributesList].map(
    (it) => (it?.length ? it : undefined),
  );
  requireSameLengths({ names, dataTypes, encodings, compressors, aliases, tags, attributes });
}

function storageOf(
  encoding: number,
  compression: number,
): Pick<SeriesSchema, "encoding" | "compression"> {
  try {
    return { encoding: encodingOf(encoding), compression: compressionOf(compression) };
  } catch {
    fail(
      "INVALID_REQUEST",
      `${encoding} and ${compression} are not the codes of an encoding and a compression.`,
    );
  }
}

function seriesAt(name: string, lists: SeriesLists, at: number): SeriesSchema {
  const alias = lists.aliases?.[at];
  return {
    name: canonicalMeasurement(name),
    type: dataTypeOf(lists.dataTypes[at]),
    ...storageOf(lists.encodings[at], lists.compressors[at]),
    alias: alias ? canonicalMeasurement(alias) : undefined,
    tags: lists.tagsList?.[at],
    attributes: lists.attributesList?.[at],
  };
}

export function seriesList(names: readonly string[], lists: SeriesLists): SeriesSchema[] {
  requireOneEach(names, lists);
  return names.map((name, at) => seriesAt(name, lists, at));
}

function creation(device: DeviceSchema): string {
  const [statement] = printSeriesChange({ kind: "create-series", database: "", devices: [device] });
  return statement ?? fail("INVALID_REQUEST", "The call names no series.");
}

/** A function for each statement, so that a bad path fails only its own. */
export function createSeries(paths: readonly string[], lists: SeriesLists): (() => string)[] {
  requireOneEach(paths, lists);
  return paths.map((path, at) => () => {
    const [device, name] = partPath(parsePath(path).join("."));
    return creation({ device, aligned: false, series: [seriesAt(name, lists, at)] });
  });
}

export function createAligned(request: Request<"createAlignedTimeseries">): string {
  const series = seriesList(request.measurements, {
    ...request,
    aliases: request.measurementAlias,
  });
  return creation({ device: parsePath(request.prefixPath).join("."), aligned: true, series });
}

export function changeTemplate(change: TemplateChange): string {
  return printSeriesChange(
    "at" in change ? { ...change, at: parsePath(change.at).join(".") } : change,
  )[0];
}

/** A name and a flag for aligned; then for each series a prefix, its flag, a name and three codes. */
export function createTemplate({
  name,
  serializedTemplate,
}: Request<"createSchemaTemplate">): string {
  const reader = new RequestReader(serializedTemplate, "the template");
  const text = (): string => readValue(reader, "TEXT") as string;
  text();
  let aligned = reader.u8() !== 0;
  const series: SeriesSchema[] = [];
  while (reader.remaining > 0) {
    if (text() !== "")
      fail("NOT_SUPPORTED", "A device template has series only, and no inner nodes.");
    if (reader.u8() !== 0) aligned = true;
    series.push(
      seriesAt(
        text(),
        { dataTypes: [reader.u8()], encodings: [reader.u8()], compressors: [reader.u8()] },
        0,
      ),
    );
  }
  return changeTemplate({ kind: "create-template", template: name, aligned, series });
}
