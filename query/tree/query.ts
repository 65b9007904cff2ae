import type { DeviceSchema } from "../../core/catalog/schema.ts";
import { fail, quoted } from "../../core/errors.ts";
import type { Clock } from "../../core/local-time.ts";
import { splitPath } from "../../core/path.ts";
import { partsOf } from "../../core/statement/expression.ts";
import type { Expression, TreeSelect } from "../../core/statement/select.ts";
import type { DataType } from "../../core/tablet.ts";
import { ALL_TIME, intersectRanges, type TimeRange } from "../../core/time.ts";
import { headingOf } from "../../formats/sql/print-expression.ts";
import type { Catalog } from "../context.ts";
import { bind } from "../expression/bind.ts";
import { timeRangeOf } from "../expression/bounds.ts";
import { type Column, constant, logic } from "../expression/typed.ts";
import { compare } from "../functions/comparison.ts";
import { filter, type PlannedQuery } from "../plan/build.ts";
import { planByDevice } from "./by-device.ts";
import { planByTime } from "./by-time.ts";
import { planLast } from "./last.ts";
import { planByTags } from "./pooling.ts";
import { isEndTime, type Named, resultOf, type TreeQuery } from "./result.ts";
import { SeriesRows, type TreeScope } from "./rows.ts";
import { aggregates } from "./section.ts";
import { fullPatterns, type Names, pathsIn, type Series, SeriesIndex } from "./series.ts";
import { expand } from "./wildcards.ts";

/** Some of the devices that a query names, when those are enough. */
export interface DevicePart {
  readonly devices: readonly DeviceSchema[];
  /** With ALIGN BY DEVICE, those that give rows. The others only add their columns. */
  readonly read?: ReadonlySet<string>;
}

export function namesIn({ items, where, groups, having, orderBy }: TreeSelect): string[] {
  const control = groups && "control" in groups ? groups.control : null;
  const listed = [...items, ...orderBy].map(({ expression }) => expression);
  return [...listed, where, having, control].flatMap((expression) =>
    expression ? pathsIn(expression) : [],
  );
}

export function checkSelect(select: TreeSelect): void {
  const { items, groups, pooling, having, alignByDevice, into, columnPage } = select;
  const series = items.filter((item) => !isEndTime(item)).map(({ expression }) => expression);
  const fixed = series.find(
    (it) => !partsOf(it).some(({ kind }) => kind === "path" || kind === "time"),
  );
  const nested =
    alignByDevice && namesIn(select).find((name) => splitPath(name).length > 1 || name === "**");
  const mistakes: [unknown, string][] = [
    [series.length === 0, "Select at least one series beside the time."],
    [
      fixed,
      `${quoted(fixed ? headingOf(fixed) : "")} is a constant. The tree dialect selects only what has a series in it.`,
    ],
    [
      series.flatMap(pathsIn).some((path) => path.startsWith("root.")),
      "A selected name lies below FROM, and cannot start at root.",
    ],
    [
      (groups || pooling || having) && !aggregates(select),
      "GROUP BY and HAVING need aggregates, such as count(*).",
    ],
    [items.some(isEndTime) && !groups, "__endTime needs GROUP BY with windows or segments."],
    [alignByDevice && pooling, "GROUP BY LEVEL and TAGS cannot go with ALIGN BY DEVICE."],
    [
      nested,
      `ALIGN BY DEVICE takes measurements or *, not the path ${quoted(nested || "")}. Move its device to FROM.`,
    ],
    [
      into && (pooling?.kind === "tags" || columnPage.limit !== null || columnPage.offset > 0),
      "INTO cannot go with SLIMIT, SOFFSET or GROUP BY TAGS.",
    ],
  ];
  const mistake = mistakes.find(([isMade]) => isMade);
  if (mistake) fail("SQL_SEMANTIC", mistake[1]);
}

/** No scan of the query reads beyond it. */
function rangeOf({ where, groups }: TreeSelect, rows: SeriesRows): TimeRange {
  const terms =
    where?.kind === "operation" && where.operator === "and" ? where.operands : where ? [where] : [];
  const ranges = terms
    .filter((term) => pathsIn(term).length === 0)
    .map((term) => timeRangeOf(bind(term, rows.binder("WHERE")), rows.time));
  return ranges.reduce(
    intersectRanges,
    groups?.kind === "time" ? { start: groups.start, end: groups.end } : ALL_TIME,
  );
}

async function scopeOf(
  names: readonly string[],
  from: readonly string[],
  catalog: Catalog,
  part?: DevicePart,
): Promise<[SeriesIndex, TreeScope]> {
  const patterns = new Set(names.flatMap((name) => fullPatterns(name, from)));
  const named = part?.devices ?? (await catalog.series([...patterns]));
  const index = await SeriesIndex.load(named, catalog);
  return [
    index,
    {
      names: index.below(from),
      data: { paths: index.storedDevices(), range: ALL_TIME },
      clock: catalog,
    },
  ];
}

export async function planTreeSelect(
  select: TreeSelect,
  catalog: Catalog,
  part?: DevicePart,
): Promise<TreeQuery> {
  checkSelect(select);
  const [index, unbounded] = await scopeOf(namesIn(select), select.from, catalog, part);
  const scope = {
    ...unbounded,
    data: { ...unbounded.data, range: rangeOf(select, new SeriesRows(unbounded)) },
  };
  if (select.last) return planLast(select, scope);
  if (select.alignByDevice) return planByDevice(select, index, scope, part?.read);
  return select.pooling?.kind === "tags"
    ? planByTags(select, select.pooling.keys, scope)
    : planByTime(select, index, scope);
}

/** What a view of `expression` would show: one expression over full paths for each match, with its type. */
export async function viewSources(
  expression: Expression,
  from: readonly string[],
  catalog: Catalog,
): Promise<{ expression: Expression; type: DataType }[]> {
  const [, scope] = await scopeOf(pathsIn(expression), from, catalog);
  return expand(expression, scope).map((one) => ({
    expression: one,
    type: bind(one, new SeriesRows(scope).binder("a view")).type,
  }));
}

/** The rows of stored series within `range`, joined on time, as an export wants them. */
export function planSeries(
  devices: readonly DeviceSchema[],
  range: TimeRange,
  clock: Clock,
): PlannedQuery {
  const all = new Map(
    devices.flatMap(({ device, series }) =>
      series.map((it) => [`${device}.${it.name}`, { ...it, device }]),
    ),
  );
  const names: Names = { expand: (path) => [path], seriesOf: (path) => all.get(path) as Series };
  const rows = new SeriesRows({
    names,
    data: { paths: devices.map(({ device }) => device), range },
    clock,
  });
  const named = [...all.keys()].map(
    (path): Named => [path, bind({ kind: "path", path }, rows.binder("an export")) as Column],
  );
  const ends = [
    compare(">=", rows.time, constant("TIMESTAMP", range.start), clock),
    compare("<=", rows.time, constant("TIMESTAMP", range.end), clock),
  ];
  return resultOf(
    filter(rows.plan(), logic("and", ends)),
    [["Time", rows.time], ...named],
    "series",
  );
}
