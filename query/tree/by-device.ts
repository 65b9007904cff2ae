/** ALIGN BY DEVICE: each device is queried by itself, and its rows follow those of the one before. */
import { fail, quoted } from "../../core/errors.ts";
import type { Expression, SortItem, TreeSelect } from "../../core/statement/select.ts";
import { headingOf } from "../../formats/sql/print-expression.ts";
import { bindCondition } from "../expression/bind.ts";
import { type Column, constant, isNever, newColumn } from "../expression/typed.ts";
import { project, sort } from "../plan/build.ts";
import type { Assignment, EachDevice, OrderKey, Plan } from "../plan/plan.ts";
import {
  emptyResult,
  finish,
  isEndTime,
  isWord,
  type Named,
  type Output,
  outputsOf,
  pagedColumns,
  type TreeQuery,
} from "./result.ts";
import { SeriesRows, type TreeScope } from "./rows.ts";
import { aggregates, expandToOne, planSection, type Section } from "./section.ts";
import type { SeriesIndex } from "./series.ts";
import { expand, expandCondition } from "./wildcards.ts";

/** Up to this many rows, keeping the earliest or latest is cheaper than reading all devices side by side. */
const TOP_ROWS_MAX = 10_000;
const BY_DEVICE: SortItem = {
  expression: { kind: "path", path: "device" },
  descending: false,
  nullsFirst: false,
};
const BY_TIME: SortItem = { ...BY_DEVICE, expression: { kind: "time" } };

/** Devices with the same measurements and types, which are planned alike. */
interface Kind {
  readonly scope: TreeScope;
  /** For each item of the select list. */
  readonly outputs: readonly (readonly Output[])[];
  /** For each column, whether selected or only sorted by; null where the device has none. */
  expressions: readonly (Expression | null)[];
}

const isDevice = ({ expression }: SortItem): boolean => isWord(expression, "device");
const isTime = ({ expression }: SortItem): boolean => expression.kind === "time";

/** As in IoTDB, a device is left out whose missing measurements make the condition fail. */
function mayPass({ where }: TreeSelect, scope: TreeScope): boolean {
  return (
    !where ||
    !isNever(
      bindCondition(expandCondition(where, scope), new SeriesRows(scope).binder("WHERE"), "WHERE"),
    )
  );
}

/** The columns of all kinds together, each with the place of its item. */
function allOutputs(select: TreeSelect, kinds: readonly Kind[]): (Output & { item: number })[] {
  return select.items.flatMap((written, item) => {
    const found = new Map(
      kinds.flatMap(({ outputs }) =>
        outputs[item].map(({ expression }) => [headingOf(expression), expression]),
      ),
    );
    return outputsOf(written, [...found.values()]).map((output) => ({ ...output, item }));
  });
}

export function planByDevice(
  select: TreeSelect,
  index: SeriesIndex,
  shared: Omit<TreeScope, "names">,
  read?: ReadonlySet<string>,
): TreeQuery {
  const scopeOf = (device: string): TreeScope => ({ ...shared, names: index.on(device) });
  const matched = new Set(select.from.flatMap((pattern) => index.devicesMatching(pattern)));
  const kinds = new Map<string, Kind>();
  const all = index
    .devicesMatching("root.**")
    .filter((path) => matched.has(path))
    .map((path) => {
      const [signature, scope] = [index.signatureOf(path), scopeOf(path)];
      const outputsOfItem = (item: TreeSelect["items"][number]): Output[] =>
        isEndTime(item) ? [] : outputsOf(item, expand(item.expression, scope));
      const kind = kinds.get(signature) ?? {
        scope,
        outputs: select.items.map(outputsOfItem),
        expressions: [],
      };
      kinds.set(signature, kind);
      return { path, kind };
    });
  const selected = pagedColumns(allOutputs(select, [...kinds.values()]), select);
  if (selected.length === 0) return emptyResult();

  const hasTime = !aggregates(select) || select.groups !== null;
  const order = [...select.orderBy, BY_DEVICE, BY_TIME].filter(
    (key, at, keys) =>
      ![isDevice, isTime].some((is) => is(key) && keys.findIndex(is) < at) &&
      (hasTime || !isTime(key)),
  );
  const byValues = order.filter((key) => !isDevice(key) && !isTime(key));
  const headings = [
    ...selected.map(({ heading }) => heading),
    ...byValues.map(({ expression }) => headingOf(expression)),
  ];
  const sectionOf = (
    { expressions }: Kind,
    scope: TreeScope,
    descending = false,
  ): Section & { columns: (Column | undefined)[] } => {
    const section = planSection(
      select,
      expressions.filter((it) => it !== null),
      scope,
      { descending },
    );
    let next = 0;
    return {
      ...section,
      columns: expressions.map((it) => (it ? section.values[next++] : undefined)),
    };
  };

  const columns: Column[] = [];
  const passing = new Set<Kind>();
  for (const kind of kinds.values()) {
    const headed = kind.outputs.map(
      (outputs) => new Map(outputs.map(({ heading, expression }) => [heading, expression])),
    );
    const own = selected.map(({ item, heading }) => headed[item].get(heading) ?? null);
    if (own.every((it) => it === null)) continue;
    const sortedBy = ({ expression }: SortItem): Expression | null =>
      expandToOne(expression, kind.scope, "ORDER BY") ??
      own[headings.indexOf(headingOf(expression))] ??
      null;
    kind.expressions = [...own, ...byValues.map(sortedBy)];
    for (const [at, column] of sectionOf(kind, kind.scope).columns.entries()) {
      if (column) columns[at] ??= newColumn(headings[at], column.type);
      if (!column || column.type === columns[at].type) continue;
      fail(
        "SQL_SEMANTIC",
        `ALIGN BY DEVICE needs one type for ${quoted(headings[at])}, but finds ${columns[at].type} and ${column.type}.`,
      );
    }
    if (mayPass(select, kind.scope)) passing.add(kind);
  }
  const unmatched = headings.find((_, at) => !columns[at]);
  if (unmatched) fail("SQL_SEMANTIC", `${quoted(unmatched)} in ORDER BY matches no series.`);

  const [time, endTime, device] = [
    newColumn("time", "TIMESTAMP"),
    newColumn("__endTime", "TIMESTAMP"),
    newColumn("device", "TEXT"),
  ];
  const keys = order.map(
    (key): OrderKey => ({
      ...key,
      column: isDevice(key)
        ? device
        : isTime(key)
          ? time
          : columns[selected.length + byValues.indexOf(key)],
    }),
  );
  const devices = all.filter(({ path, kind }) => passing.has(kind) && (read?.has(path) ?? true));
  if (order.find(isDevice)?.descending) devices.reverse();
  const isTop =
    !aggregates(select) && select.limit !== null && select.limit + select.offset <= TOP_ROWS_MAX;
  const isByDevice = isDevice(order[0]);
  const isMerged = isTime(order[0]) && isDevice(order[1]) && !isTop;
  const within = order.filter((key) => !isDevice(key));
  const descending = within.length > 0 && isTime(within[0]) && within[0].descending;

  const planOf = (at: number): Plan => {
    const { path, kind } = devices[at];
    const section = sectionOf(kind, scopeOf(path), descending);
    const assignments: Assignment[] = [
      [device, constant("TEXT", path)],
      ...(section.time ? [[time, section.time] as const] : []),
      ...(section.endTime ? [[endTime, section.endTime] as const] : []),
      ...columns.map(
        (column, place): Assignment => [
          column,
          section.columns[place] ?? constant(column.type, null),
        ],
      ),
    ];
    return sort(
      project(section.plan, assignments),
      isByDevice && within.length > 0 && !isTime(within[0]) ? keys.slice(1) : [],
    );
  };
  const times = [...(hasTime ? [time] : []), ...(select.groups ? [endTime] : [])];
  const each: EachDevice = {
    kind: "each-device",
    count: devices.length,
    planOf,
    columns: [device, ...times, ...columns],
    mergeBy: isMerged ? keys[0] : null,
  };
  const layout = {
    time: hasTime ? time : null,
    endTime: select.groups ? endTime : null,
    keys: [["Device", device] as const],
    values: selected.map(({ heading }, at): Named => [heading, columns[at]]),
  };
  const places = new Map(
    [...passing].map((kind) => [
      kind,
      selected.flatMap((_, at) => (kind.expressions[at] ? at : [])),
    ]),
  );
  return {
    ...finish(isByDevice || isMerged ? each : sort(each, keys), select, layout, shared.clock),
    selected,
    devices: new Map(devices.map(({ path, kind }) => [path, places.get(kind) ?? []])),
  };
}
