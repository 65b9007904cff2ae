/**
 * A query with LIMIT or SLIMIT over very many devices needs only the first of them. It is planned on
 * those, and must give what it would give if it were planned on all.
 */
import type { DeviceSchema } from "../../core/catalog/schema.ts";
import { splitPath } from "../../core/path.ts";
import { hasWildcard } from "../../core/pattern/automaton.ts";
import { partsOf } from "../../core/statement/expression.ts";
import type { TreeSelect } from "../../core/statement/select.ts";
import type { Catalog } from "../context.ts";
import { checkSelect, namesIn, planTreeSelect } from "./query.ts";
import { isEndTime, isWord, type TreeQuery } from "./result.ts";
import { fullPatterns, pathsIn } from "./series.ts";

/** So few are listed at once, and the query is planned as any other. */
const FEW_DEVICES = 256;
const FIRST_DEVICES = 16;
const GROWTH = 8;
/** From here on, another attempt saves too little. */
const FIRST_DEVICES_MAX = 8192;
const SHAPES_MAX = 4096;

export interface Attempt {
  readonly query: TreeQuery;
  /** Otherwise it is right only if it gives all the rows that its LIMIT allows. */
  readonly isSure: boolean;
}

type Lister = Catalog & Required<Pick<Catalog, "firstSeries">>;

/** Whether its rows come device by device, and none depends on a later device. */
function goesByDevice(select: TreeSelect): boolean {
  const { last, alignByDevice, items, from, orderBy, fill, limit } = select;
  if (limit === null || fill) return false;
  if (last) return items.length === 1 && from.length === 1 && orderBy.length === 0;
  const [key] = orderBy;
  return alignByDevice && (!key || (isWord(key.expression, "device") && !key.descending));
}

/** Whether its first columns are one for each series of its first item, and nothing names others. */
function goesByColumn(select: TreeSelect): boolean {
  const { last, alignByDevice, pooling, columnPage, items } = select;
  const first = items.find((item) => !isEndTime(item))?.expression;
  if (last || alignByDevice || pooling || columnPage.limit === null || !first) return false;
  const poolsAll = partsOf(first).some((it) => it.kind === "call" && it.name === "count_time");
  return !poolsAll && pathsIn(first).length === 1 && namesIn({ ...select, items: [] }).length === 0;
}

async function* byColumn(select: TreeSelect, catalog: Lister): AsyncGenerator<Attempt> {
  const { limit, offset } = select.columnPage;
  const items = select.items.filter((item) => !isEndTime(item)).slice(0, 1);
  const first = { ...select, items, from: select.from.slice(0, 1) };
  const patterns = fullPatterns(pathsIn(items[0].expression)[0], first.from);
  // One more, so that an alias is refused for naming several columns.
  const count = offset + (limit as number) + 1;
  if (count > FIRST_DEVICES_MAX) return;
  const { devices } = await catalog.firstSeries(patterns, count, "device");
  if ((await planTreeSelect(first, catalog, { devices })).selected.length === limit)
    yield { query: await planTreeSelect(select, catalog, { devices }), isSure: true };
}

async function* byDevice(
  select: TreeSelect,
  patterns: readonly string[],
  catalog: Lister,
): AsyncGenerator<Attempt> {
  // The columns, and any conflict of their types, come of all devices. One of each shape shows them.
  const shapes = select.last ? null : await catalog.firstSeries(patterns, SHAPES_MAX, "shape");
  if (shapes && !shapes.isAll) return;
  for (let count = FIRST_DEVICES; count <= FIRST_DEVICES_MAX; count *= GROWTH) {
    const first = await catalog.firstSeries(patterns, count, "device");
    const read = new Set(first.devices.map(({ device }) => device));
    const others: DeviceSchema[] = shapes?.devices.filter(({ device }) => !read.has(device)) ?? [];
    const part = { devices: [...first.devices, ...others], read };
    yield { query: await planTreeSelect(select, catalog, part), isSure: first.isAll };
  }
}

/** Plans on more and more devices. When none of them will do, the query is to be planned on all. */
export async function* attemptsOf(select: TreeSelect, catalog: Catalog): AsyncGenerator<Attempt> {
  const isByDevice = goesByDevice(select);
  if (!catalog.firstSeries || !(isByDevice || goesByColumn(select))) return;
  checkSelect(select);
  const patterns = [...new Set(namesIn(select).flatMap((name) => fullPatterns(name, select.from)))];
  if (!patterns.some((pattern) => splitPath(pattern).some(hasWildcard))) return;
  const lister = catalog as Lister;
  const { devices, isAll } = await lister.firstSeries(patterns, FEW_DEVICES, "path");
  if (isAll) yield { query: await planTreeSelect(select, catalog, { devices }), isSure: true };
  else yield* isByDevice ? byDevice(select, patterns, lister) : byColumn(select, lister);
}
